"""Points that change as a network trains: drawn afresh, or drawn toward the residual.

A *pool* holds many times the points of a step. Those with a large residual are picked more often (Wu, Zhu, Tan, Kartha
and Lu, A comprehensive study of non-adaptive and residual-based adaptive sampling for physics-informed neural
networks).
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.networks.training.coupled import PosedSystem
from pinnwright.networks.training.loss import Posed
from pinnwright.networks.training.objective import Data, Residuals, data_of

POOL = 32  # times the points of a step
EVEN_SHARE = 0.5  # of the points, that are picked evenly whatever the residual
# The power of a point's chance by which its residual is divided. With 1/2 the loss would be unbiased; with less, a
# front also counts for more.
UNBIASING = 0.25


class Pool:
    """A loss on many times its points, from which those of each step are picked. Each set keeps its first shape."""

    def __init__(self, posed: Posed | PosedSystem, rng: np.random.Generator):
        self._posed, self.rng = posed, rng
        first = posed.redrawn(POOL, rng)
        self.labels = first.labels
        self.system: Sequence[Residuals] = first.system()
        # The ends of an interval and a fixed point are the same at every step.
        self.sizes = [len(part) // POOL or len(part) for part in self.system]

    def _even(self, steps: int) -> list[Residuals]:
        """Return some indices shuffled, and repeated if they are too few."""
        return [
            part[np.resize(self.rng.permutation(len(part)), steps * size)].times(np.sqrt(len(part) / size))
            for part, size in zip(self.system, self.sizes, strict=True)
        ]

    def fresh(self, steps: int) -> Data:
        """The data of so many steps, from a new pool, stacked along a first axis."""
        drawn = self._posed.redrawn(POOL, self.rng)
        # They differ if a tiny part of the boundary was hit by only one of the two draws.
        if drawn.labels == self.labels:
            self.system = drawn.system()
        return load_jax().tree.map(
            lambda a: a.reshape(steps, len(a) // steps, *a.shape[1:]), data_of(self._even(steps))
        )

    def picked(self, residuals: Array | None = None) -> list[Residuals]:
        """The equations of one step. With the residuals of the whole pool, they crowd where those are large."""
        if residuals is None:
            return self._even(1)
        found, ends = [], np.cumsum(list(map(len, self.system)))
        for part, size, own in zip(
            self.system, self.sizes, np.split(np.abs(residuals), ends[:-1]), strict=True
        ):
            chances = EVEN_SHARE + (1 - EVEN_SHARE) * np.nan_to_num(own / (own.mean() or np.inf))
            chosen = self.rng.choice(len(part), size, replace=False, p=chances / chances.sum())
            found.append(
                part[chosen].times(
                    np.sqrt(len(part) / size) * chances[chosen] ** -(UNBIASING * (size < len(part)))
                )
            )
        return found
