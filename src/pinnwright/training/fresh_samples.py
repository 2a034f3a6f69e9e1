"""New points at each step of gradient descent."""

import math
from dataclasses import replace

import numpy as np

from pinnwright.arrays import load_jax
from pinnwright.errors import ProblemError
from pinnwright.training.coupled import PosedSystem
from pinnwright.training.descent import FRESH_CHUNK
from pinnwright.training.equations import Equations
from pinnwright.training.objective import Data, data_of
from pinnwright.training.posing import Posed, boundary_count


class FreshSamples:
    """Independent uniform points for many steps at once, in batches whose shapes never change."""

    def __init__(self, posed: Posed | PosedSystem, rng: np.random.Generator):
        if isinstance(posed, PosedSystem):
            raise ProblemError("`fresh_samples` are drawn only for one linear equation. Leave them out.")
        if any(posed.noisy()):
            raise ProblemError(
                "`fresh_samples` cannot be drawn from data that are known only at their samples."
            )
        self.posed, self.rng = posed, rng
        inside = posed.options.points or posed.count(inside=True)
        edge = posed.options.boundary_points or boundary_count(inside, posed.collocation.setting.dim)
        self.counts = inside * FRESH_CHUNK, edge * FRESH_CHUNK
        self.labels, self.pool = self._pool()
        # The ends of an interval and a fixed point are the same at every step.
        self.sizes = [len(part) // FRESH_CHUNK or len(part) for part in self.pool]

    def _pool(self) -> tuple[list[tuple[str, str]], list[Equations]]:
        options = replace(self.posed.options, sampling="uniform")
        constraints = options.constraints(self.posed.collocation, *self.counts, self.rng)
        posed = replace(self.posed, constraints=constraints)
        return [(constraint.kind, constraint.label) for constraint in posed.fitted], posed.system()

    def draw(self, steps: int) -> Data:
        """The data of so many steps, stacked along a first axis."""
        labels, pool = self._pool()
        if labels == self.labels:  # else a tiny part of the boundary was hit by only one of the two draws
            self.pool = pool
        parts = []
        for part, size in zip(self.pool, self.sizes, strict=True):
            shuffled = np.resize(
                self.rng.permutation(len(part)), steps * size
            )  # repeated if they are too few
            parts.append(part[shuffled].times(math.sqrt(len(part) / size)))
        return load_jax().tree.map(lambda a: a.reshape(steps, len(a) // steps, *a.shape[1:]), data_of(parts))
