"""The exact tangent kernels of infinitely wide networks.

Such a kernel is a function of x·x, y·y and x·y. It is summed as a Hermite series, or in closed form for ReLU, and is
differentiated by Taylor arithmetic in those three numbers, so no double quadrature is needed.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.networks.training.activations import check_activation
from pinnwright.networks.training.kernels.expansion import tiled
from pinnwright.networks.training.kernels.moments import gaussian_moments
from pinnwright.networks.training.kernels.taylor import P, Q, R, Taylor, spread, symbol
from pinnwright.networks.training.networks import MAX_DEPTH
from pinnwright.networks.training.options import check_count, check_positive
from pinnwright.problem.rows import Rows

HIDDEN_VARIANCE = 2.0  # past the first layer: 1 from the bias, and at most 1 from a bounded activation


def _applied(
    function: Callable[[Taylor, Taylor, Taylor], Taylor], bias: float, left: Rows, right: Rows
) -> Array:
    """The rows applied to function(bias + x·x, bias + y·y, bias + x·y)."""
    x, y = spread(left.points, 0), spread(right.points, 1)
    empty = Taylor({}, (left.order, right.order))
    dp, dq, dr = (empty.like({powers: 1.0}) for powers in (P, Q, R))
    values = function(
        dp + (bias + (x * x).sum(axis=0)),
        dq + (bias + (y * y).sum(axis=0)),
        dr + (bias + (x * y).sum(axis=0)),
    )
    chain = symbol(left, right, [(dp * 2.0, x), (dr, y)], [(dq * 2.0, y), (dr, x)], dp, dq, dr)
    return values.differentiated(chain) + 0 * values.value  # of the full shape, even if no term is left


def _largest_variance(*points: Array) -> float:
    return 1 + max(float((np.asarray(x) ** 2).sum(axis=1).max(initial=0.0)) for x in points)


@dataclass(frozen=True)
class TangentKernel:
    """The limit of the mirror-initialised network's kernel, with `depth` hidden layers.

    From K = G = 1 + x·y, each layer makes G ← 1 + E σ(u)σ(v) and K ← G + K E σ'(u)σ'(v), where u and v
    are Gaussian with covariance G. Cheng, Chen and Lin's (252) adds a further 1, counting the bias twice.
    """

    depth: int = 1
    activation: str = "tanh"
    variance: float | None = field(default=None, repr=False)  # the largest 1 + x·x; None: from the points

    def __post_init__(self) -> None:
        check_count("depth", self.depth, MAX_DEPTH)
        check_activation(self.activation)

    def prepared(self, points: Array) -> TangentKernel:
        return replace(self, variance=_largest_variance(points))

    def matrix(self, left: Rows, right: Rows) -> Array:
        check_activation(self.activation, max(left.order, right.order))
        first = gaussian_moments(
            self.activation, self.variance or _largest_variance(left.points, right.points)
        )
        layers = [first, *[gaussian_moments(self.activation, HIDDEN_VARIANCE)] * (self.depth - 1)]

        def recursion(p: Taylor, q: Taylor, r: Taylor) -> Taylor:
            kernel = r
            for index, layer in enumerate(layers):
                values, slopes = layer.moments(p, q, r)
                r = values + 1.0
                kernel = r + kernel * slopes
                if index + 1 < self.depth:
                    p, q = layer.variance(p) + 1.0, layer.variance(q) + 1.0
            return kernel

        return tiled(lambda a, b: _applied(recursion, 1.0, a, b), left, right)


@dataclass(frozen=True)
class TwoLayerKernel:
    """outer · k^(a) + inner · k^(w) of Luo and Yang's ReLU³ network, on the input (x, 1) or on x alone.

    A network of N units with outer weights of size γ has N times the kernel with outer = 1, inner = γ².
    """

    outer: float = 1.0
    inner: float = 0.0
    bias: bool = True

    def __post_init__(self) -> None:
        check_positive("outer", self.outer, zero=True)
        check_positive("inner", self.inner, zero=True)

    def prepared(self, points: Array) -> TwoLayerKernel:
        if not self.bias and not np.all(np.any(points, axis=1)):
            raise ProblemError("Without a bias the ReLU³ kernel has no derivatives at the origin.")
        return self

    def matrix(self, left: Rows, right: Rows) -> Array:
        def combined(p: Taylor, q: Taylor, r: Taylor) -> Taylor:
            values, slopes = gaussian_moments("relu3", 1.0).moments(p, q, r)
            return values * self.outer + r * slopes * self.inner

        return tiled(lambda a, b: _applied(combined, float(self.bias), a, b), left, right)
