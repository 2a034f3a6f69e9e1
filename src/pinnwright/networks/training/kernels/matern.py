"""The Matérn kernel, whose space of functions is the Sobolev space of order ν + d/2."""

from __future__ import annotations

import math
from dataclasses import dataclass

from pinnwright.arrays import Array, namespace
from pinnwright.errors import ProblemError, quote
from pinnwright.networks.training.kernels.expansion import tiled
from pinnwright.networks.training.kernels.taylor import R, Taylor, spread, symbol
from pinnwright.networks.training.options import check_positive
from pinnwright.problem.rows import Rows

SMOOTHNESS = tuple(n + 0.5 for n in range(2, 21))  # from 5/2, the least with two derivatives a side
COINCIDENT = 1e-40  # squared distance; singular derivatives come with factors that vanish faster


@dataclass(frozen=True)
class MaternKernel:
    """The Matérn kernel of half-integer `smoothness` ν, with `length` in the units of its inputs."""

    smoothness: float = 4.5
    length: float = 2.0

    def __post_init__(self) -> None:
        check_positive("length", self.length)
        if self.smoothness not in SMOOTHNESS:
            raise ProblemError(f"`smoothness` must be 2.5, 3.5, ... or 20.5, not {quote(self.smoothness)}.")

    def prepared(self, points: Array) -> MaternKernel:
        return self

    def matrix(self, left: Rows, right: Rows) -> Array:
        return tiled(self._tile, left, right)

    def _tile(self, left: Rows, right: Rows) -> Array:
        """With s = sqrt(2ν) |x − y| / length, the kernel is g_n(s) / g_n(0) for n = ν − ½.

        Here g_n is exp(−s) times a reversed Bessel polynomial, and its derivative in s² is −g_(n−1) / 2.
        """
        xp, n = namespace(left.points, right.points), int(self.smoothness)
        rate = 2 * self.smoothness / self.length**2
        apart = spread(left.points, 0) - spread(right.points, 1)
        s = xp.sqrt(xp.maximum(rate * (apart * apart).sum(axis=0), COINCIDENT))
        g = {-2: (1 + s) / s**3, -1: 1 / s, 0: 1.0, 1: 1 + s}
        for k in range(2, n + 1):
            g[k] = (2 * k - 1) * g[k - 1] + s * s * g[k - 2]
        envelope = xp.exp(-s) / math.prod(range(1, 2 * n, 2))
        dz = Taylor({}, (left.order, right.order)).like({R: 1.0})  # z = |x − y|² is the only argument
        values = dz.substituted(
            [envelope * g[n - c] * (-rate / 2) ** c / math.factorial(c) for c in range(dz.degree + 1)]
        )
        chain = symbol(left, right, [(dz * 2.0, apart)], [(dz * -2.0, apart)], dz, dz, dz * -2.0)
        return values.differentiated(chain) + 0 * s  # of the full shape, even if no term is left
