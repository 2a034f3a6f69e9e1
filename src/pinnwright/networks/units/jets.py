"""Functions carried with their gradient and A : hessian, so that a unit is written as its formula."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pinnwright.arrays import Array, namespace
from pinnwright.geometry.walls import Wall
from pinnwright.problem.rows import Rows


@dataclass(frozen=True, eq=False)
class Jet:
    """Arrays are (n,), or (m, n) for m functions. A is that of `rows`."""

    rows: Rows
    value: Array
    gradient: dict[int, Array]
    second: Array = 0.0

    __array_ufunc__ = None  # an array times a jet is a jet

    @staticmethod
    def coordinate(rows: Rows, axis: int) -> Jet:
        return Jet(rows, rows.points[:, axis], {int(axis): 1.0} if rows.order else {})

    @staticmethod
    def offset(rows: Rows, wall: Wall) -> Jet:
        total = Jet(rows, wall.constant, {})
        for axis in wall.axes:
            y = Jet.coordinate(rows, axis) - wall.origin[axis]
            factor = y * wall.square[axis] + wall.linear[axis] if wall.square[axis] else wall.linear[axis]
            total = total + y * factor
        return total

    def inner(self, other: Jet) -> Array:
        """grad(self) · A grad(other)."""
        rows, mine, theirs, total = self.rows, self.gradient, other.gradient, 0.0
        if rows.diagonal is not None:
            for axis in mine.keys() & theirs.keys():
                total = total + rows.diagonal[:, axis] * mine[axis] * theirs[axis]
        for k, pair in enumerate(rows.pairs):
            for i, j in (pair, pair[::-1]):
                if rows.mixed is not None and i in mine and j in theirs:
                    total = total + rows.mixed[:, k] / 2 * mine[i] * theirs[j]
        return total

    def chain(self, value: Array, slope: Array, curvature: Array) -> Jet:
        """f(self), from the values of f, f' and f''."""
        second = slope * self.second + curvature * self.inner(self) if self.rows.order == 2 else 0.0
        return Jet(self.rows, value, {axis: slope * g for axis, g in self.gradient.items()}, second)

    def __add__(self, other: Jet | Array) -> Jet:
        if not isinstance(other, Jet):
            return Jet(self.rows, self.value + other, self.gradient, self.second)
        gradient = self.gradient | other.gradient
        for axis in self.gradient.keys() & other.gradient.keys():
            gradient[axis] = self.gradient[axis] + other.gradient[axis]
        return Jet(self.rows, self.value + other.value, gradient, self.second + other.second)

    def __sub__(self, other: Jet | Array) -> Jet:
        return self + other * -1.0

    def __mul__(self, other: Jet | Array) -> Jet:
        if not isinstance(other, Jet):
            gradient = {axis: g * other for axis, g in self.gradient.items()}
            second = self.second * other if self.rows.order == 2 else 0.0
            return Jet(self.rows, self.value * other, gradient, second)
        both, more = self * other.value, other * self.value
        total = both + Jet(self.rows, 0.0, more.gradient, more.second)
        return Jet(self.rows, both.value, total.gradient, total.second + 2 * self.inner(other))

    def __pow__(self, exponent: Array) -> Jet:
        """For a positive function, or for whole exponents that are not negative."""
        # Where a derivative vanishes its power is made 0, since a negative one would give 0 × ∞ at zero.
        has_slope = exponent != 0
        has_curvature = has_slope & (exponent != 1)
        slope = exponent * self.value ** ((exponent - 1) * has_slope)
        curvature = exponent * (exponent - 1) * self.value ** ((exponent - 2) * has_curvature)
        return self.chain(self.value**exponent, slope, curvature)

    @property
    def derivatives(self) -> Array:
        """A : hessian + b · gradient."""
        total = self.second
        if self.rows.first is not None:
            for axis, slope in self.gradient.items():
                total = total + self.rows.first[:, axis] * slope
        return total

    @property
    def applied(self) -> Array:
        """The rows applied to the functions."""
        return self.derivatives + (0.0 if self.rows.zeroth is None else self.rows.zeroth) * self.value

    def product_rows(self) -> Rows:
        """The rows on v that equal the rows on h v, for this one function h: hA, hb + 2A grad(h) and Lh."""
        rows, xp = self.rows, namespace(self.rows.points)
        scaled, zero = rows.times(self.value), xp.zeros(len(rows))
        first = scaled.first
        if rows.order == 2:
            slopes = xp.stack(
                [zero + self.gradient.get(axis, 0.0) for axis in range(rows.points.shape[1])], axis=1
            )
            first = 2 * rows.conormal(slopes) + (0.0 if first is None else first)
        return replace(scaled, zeroth=self.applied + zero, first=first)
