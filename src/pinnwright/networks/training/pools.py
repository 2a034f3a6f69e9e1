"""Points that change as a network trains: drawn afresh, or drawn toward the residual.

A *pool* holds many times the points of a step. Those with a large residual are picked more often (Wu, Zhu, Tan, Kartha
and Lu, A comprehensive study of non-adaptive and residual-based adaptive sampling for physics-informed neural
networks).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.networks.training.equations import Residuals
from pinnwright.networks.training.objective import Data, data_of

POOL = 32  # times the points of a step
EVEN_SHARE = 0.5  # of the points, that are picked evenly whatever the residual
# The power of a point's chance by which its residual is divided. With 1/2 the loss would be unbiased; with less, a
# front also counts for more.
UNBIASING = 0.25


class Pool:
    """Points from which those with the largest residual are chosen.

    `draw` gives a new pool's equations, and the name of each set. Those of the first pool keep their shapes.
    """

    def __init__(self, draw: Callable[[], tuple[list[Any], Sequence[Residuals]]], rng: np.random.Generator):
        self._draw, self.rng = draw, rng
        self.labels, self.system = draw()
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
        names, system = self._draw()
        if names == self.labels:  # else a tiny part of the boundary was hit by only one of the two draws
            self.system = system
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
