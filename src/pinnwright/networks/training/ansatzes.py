"""Forms of u that meet the boundary conditions whatever the network is (Luo and Yang, 2.2 and 2.3).

Each form is affine in the network, so rows applied to u turn into other rows applied to the network:
the transformed operator. Fitting sees only those.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.errors import ProblemError
from pinnwright.networks.training.functions import apply_to_function
from pinnwright.networks.units.jets import Jet
from pinnwright.problem.rows import Rows


class Transformed(NamedTuple):
    """rows(u) = Σ terms(network) + features @ constants + offset, where the constants are trained too."""

    terms: tuple[Rows, ...]
    features: Array  # (n, constants)
    offset: Array  # (n,)


class Ansatz(Protocol):
    def transform(self, rows: Rows) -> Transformed: ...


def _power(rows: Rows, end: float, sign: int, power: float) -> Jet:
    """(sign · (x − end))^power. Derivatives that the rows do not use are left out: they may blow up."""
    jet = (Jet.coordinate(rows, 0) - end) * sign
    distance = abs(jet.value) if power % 1 else jet.value  # a point may lie outside by rounding
    slope = curvature = 0.0
    if rows.order > 0:
        slope = power * distance ** (power - 1)
    if rows.order == 2 and power != 1:
        curvature = power * (power - 1) * distance ** (power - 2)
    return jet.chain(distance**power, slope, curvature)


def _product(factors: list[Jet]) -> Jet:
    """By halves, since each multiplication costs as much as the axes of both factors."""
    half = len(factors) // 2
    return _product(factors[:half]) * _product(factors[half:]) if half else factors[0]


def _constant(rows: Rows, value: float) -> Array:
    """The rows applied to a constant."""
    return np.full(len(rows), value) * (0.0 if rows.zeroth is None else rows.zeroth)


def _parabola(rows: Rows, origin: float, value: float, slope: float, curvature: float = 0.0) -> Array:
    s = Jet.coordinate(rows, 0) - origin
    return (s * (s * (curvature / 2) + slope) + value).applied


def no_features(rows: Rows) -> Array:
    return np.zeros((len(rows), 0))


def _check_powers(kind: str, least: int, *powers: float) -> None:
    if not all(least < power <= least + 1 for power in powers):
        raise ProblemError(f"The {kind} ansatz needs a power above {least} and at most {least + 1}.")


@dataclass(frozen=True)
class DirichletInterval:
    """u(a) = left and u(b) = right: u = (x − a)^p (b − x)^q v + the line through the data."""

    a: float
    b: float
    left: float
    right: float
    powers: tuple[float, float] = (1.0, 1.0)

    def __post_init__(self) -> None:
        _check_powers("Dirichlet", 0, *self.powers)

    def transform(self, rows: Rows) -> Transformed:
        h = _power(rows, self.a, 1, self.powers[0]) * _power(rows, self.b, -1, self.powers[1])
        line = _parabola(rows, self.a, self.left, (self.right - self.left) / (self.b - self.a))
        return Transformed((h.product_rows(),), no_features(rows), line)


@dataclass(frozen=True)
class MixedInterval:
    """u'(a) = slope and u(b) = value, with a on either side of b.

    u = |x − a|^p v(x) − |b − a|^p v(b) + value + slope · (x − b).
    """

    a: float
    b: float
    slope: float
    value: float
    power: float = 2.0

    def __post_init__(self) -> None:
        _check_powers("mixed", 1, self.power)

    def transform(self, rows: Rows) -> Transformed:
        h = _power(rows, self.a, 1 if self.b > self.a else -1, self.power)
        end = Rows(0 * rows.points + self.b, zeroth=_constant(rows, -(abs(self.b - self.a) ** self.power)))
        line = _parabola(rows, self.b, self.value, self.slope)
        return Transformed((h.product_rows(), end), no_features(rows), line)


@dataclass(frozen=True)
class NeumannInterval:
    """u'(a) = left and u'(b) = right, with two trained constants.

    u = exp(p (x − a) / (a − b)) (x − a)^p ((b − x)^q v + c₂) + c₁ + the parabola with those slopes.
    """

    a: float
    b: float
    left: float
    right: float
    powers: tuple[float, float] = (2.0, 2.0)

    def __post_init__(self) -> None:
        _check_powers("Neumann", 1, *self.powers)

    def transform(self, rows: Rows) -> Transformed:
        xp, (p, q) = namespace(rows.points), self.powers
        rate = p / (self.a - self.b)
        decay = xp.exp(rate * (rows.points[:, 0] - self.a))
        exponential = Jet.coordinate(rows, 0).chain(decay, rate * decay, rate**2 * decay)
        level = exponential * _power(rows, self.a, 1, p)
        h = level * _power(rows, self.b, -1, q)
        curvature = (self.right - self.left) / (self.b - self.a)
        parabola = _parabola(rows, self.a, self.left * self.a, self.left, curvature)
        features = xp.stack([_constant(rows, 1.0), level.applied], axis=1)
        return Transformed((h.product_rows(),), features, parabola)


@dataclass(frozen=True, eq=False)
class DirichletRegion:
    """The form of a solution that meets Dirichlet data exactly.

    u = lifting on the boundary of a box or a ball: u = h v + lifting, where h vanishes there. With s = (x − centre) /
    radii, h is Π (1 − s²) on a box and 1 − |s|² on a ball or an ellipse. Coordinates beyond those of `centre`, such as
    time, are left free.
    """

    round: bool
    centre: Array
    radii: Array
    lifting: float | Callable[[Array], Array] = 0.0  # a constant, or a JAX function of points (n, d)

    def vanishing(self, rows: Rows) -> Jet:
        """h, as these rows need it."""
        parts = enumerate(zip(self.centre, self.radii, strict=True))
        scaled = [(Jet.coordinate(rows, axis) - centre) * (1 / radius) for axis, (centre, radius) in parts]
        falls = [s * s * -1.0 for s in scaled]
        if self.round:
            return sum(falls[1:], falls[0] + 1)
        return _product([fall + 1 for fall in falls])

    def transform(self, rows: Rows) -> Transformed:
        if callable(self.lifting):
            offset = namespace(rows.points).asarray(apply_to_function(self.lifting, rows))
        else:
            offset = _constant(rows, self.lifting)
        return Transformed((self.vanishing(rows).product_rows(),), no_features(rows), offset)
