"""Forms of u that meet the boundary conditions whatever the network is (Luo and Yang, 2.2 and 2.3).

Each form is affine in the network, so rows applied to u turn into other rows applied to the network:
the transformed operator. Fitting sees only those.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.errors import ProblemError
from pinnwright.models.functions import apply_to_function
from pinnwright.problem.rows import Rows
from pinnwright.storable import storable


class Transformed(NamedTuple):
    """rows(u) = Σ terms(network) + features @ constants + offset, where the constants are trained too."""

    terms: tuple[Rows, ...]
    features: Array  # (n, constants)
    offset: Array  # (n,)


class Ansatz(Protocol):
    def transform(self, rows: Rows) -> Transformed: ...


@dataclass(frozen=True, eq=False)
class Jet:
    """What a set of rows needs to know of a function h: h, grad(h) and A : hessian(h)."""

    rows: Rows
    value: Array  # (n,)
    gradient: Array  # (n, d)
    second: Array  # (n,)

    @staticmethod
    def along(rows: Rows, axis: int, value: Array, slope: Array, curvature: Array) -> Jet:
        """A function of one coordinate."""
        second = 0 * value if rows.diagonal is None else rows.diagonal[:, axis] * curvature
        return Jet(rows, value, slope[:, None] * np.eye(1, rows.points.shape[1], axis), second)

    @staticmethod
    def power(rows: Rows, axis: int, end: float, sign: int, power: float) -> Jet:
        """(sign · (x − end))^power. Derivatives that the rows do not use are left out: they may blow up."""
        distance = sign * (rows.points[:, axis] - end)
        if power % 1:
            distance = abs(distance)  # a point may lie outside by rounding
        zero = 0 * distance
        slope = sign * power * distance ** (power - 1) if rows.order else zero
        curved = rows.order == 2 and power != 1
        curvature = power * (power - 1) * distance ** (power - 2) if curved else zero
        return Jet.along(rows, axis, distance**power, slope, curvature)

    def __mul__(self, other: Jet) -> Jet:
        cross = 2 * (self.rows.conormal(self.gradient) * other.gradient).sum(axis=1)
        return Jet(
            self.rows,
            self.value * other.value,
            self.value[:, None] * other.gradient + other.value[:, None] * self.gradient,
            self.value * other.second + other.value * self.second + cross,
        )

    def applied(self) -> Array:
        """The rows applied to h."""
        total = self.second + _constant(self.rows, 1.0) * self.value
        return total if self.rows.first is None else total + (self.rows.first * self.gradient).sum(axis=1)

    def product_rows(self) -> Rows:
        """The rows on v that equal these rows on h v: Ã = hA, b̃ = hb + 2A grad(h), c̃ = Lh."""
        scaled = self.rows.times(self.value)
        first = scaled.first
        if self.rows.order == 2:
            first = 2 * self.rows.conormal(self.gradient) + (0.0 if first is None else first)
        return replace(scaled, zeroth=self.applied(), first=first)


def _constant(rows: Rows, value: float) -> Array:
    """The rows applied to a constant."""
    return np.full(len(rows), value) * (0.0 if rows.zeroth is None else rows.zeroth)


def _parabola(rows: Rows, origin: float, value: float, slope: float, curvature: float = 0.0) -> Array:
    s = rows.points[:, 0] - origin
    jet = Jet.along(rows, 0, value + slope * s + curvature * s * s / 2, slope + curvature * s, curvature)
    return jet.applied()


def no_features(rows: Rows) -> Array:
    return np.zeros((len(rows), 0))


def _check_powers(kind: str, least: int, *powers: float) -> None:
    if not all(least < power <= least + 1 for power in powers):
        raise ProblemError(f"The {kind} ansatz needs a power above {least} and at most {least + 1}.")


@storable("dirichlet interval")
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
        h = Jet.power(rows, 0, self.a, 1, self.powers[0]) * Jet.power(rows, 0, self.b, -1, self.powers[1])
        line = _parabola(rows, self.a, self.left, (self.right - self.left) / (self.b - self.a))
        return Transformed((h.product_rows(),), no_features(rows), line)


@storable("mixed interval")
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
        h = Jet.power(rows, 0, self.a, 1 if self.b > self.a else -1, self.power)
        end = Rows(0 * rows.points + self.b, zeroth=_constant(rows, -(abs(self.b - self.a) ** self.power)))
        line = _parabola(rows, self.b, self.value, self.slope)
        return Transformed((h.product_rows(), end), no_features(rows), line)


@storable("neumann interval")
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
        level = Jet.along(rows, 0, decay, rate * decay, rate**2 * decay) * Jet.power(rows, 0, self.a, 1, p)
        h = level * Jet.power(rows, 0, self.b, -1, q)
        curvature = (self.right - self.left) / (self.b - self.a)
        parabola = _parabola(rows, self.a, self.left * self.a, self.left, curvature)
        features = xp.stack([_constant(rows, 1.0), level.applied()], axis=1)
        return Transformed((h.product_rows(),), features, parabola)


@storable("dirichlet region")
@dataclass(frozen=True, eq=False)
class DirichletRegion:
    """u = lifting on the boundary of a box or a ball: u = h v + lifting, where h vanishes there.

    With s = (x − centre) / radii, h is Π (1 − s²) on a box and 1 − |s|² on a ball or an ellipse.
    Coordinates beyond those of `centre`, such as time, are left free.
    """

    round: bool
    centre: Array
    radii: Array
    lifting: float | Callable[[Array], Array] = 0.0  # a constant, or a JAX function of points (n, d)

    def vanishing(self, rows: Rows) -> Jet:
        """h, as these rows need it."""
        factors = []
        for axis, (centre, radius) in enumerate(zip(self.centre, self.radii, strict=True)):
            s = (rows.points[:, axis] - centre) / radius
            factors.append(Jet.along(rows, axis, 1 - s * s, -2 * s / radius, -2 / radius**2))
        h = factors[0]
        for f in factors[1:]:
            summed = Jet(rows, h.value + f.value - 1, h.gradient + f.gradient, h.second + f.second)
            h = summed if self.round else h * f
        return h

    def transform(self, rows: Rows) -> Transformed:
        if callable(self.lifting):
            offset = namespace(rows.points).asarray(apply_to_function(self.lifting, rows))
        else:
            offset = _constant(rows, self.lifting)
        return Transformed((self.vanishing(rows).product_rows(),), no_features(rows), offset)
