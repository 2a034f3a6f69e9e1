"""Units that each depend on a few coordinates or oblique directions, and perhaps on one distance, in any dimension."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.problem.rows import Rows

LEGENDRE = 0.5  # Gegenbauer's parameter for points that are spread evenly


def polynomials(z: Array, parameter: Array | float, degree: int, order: int) -> list[Array]:
    """Gegenbauer's orthonormal polynomials on [-1, 1], then `order` derivatives: each (degree + 1, *z.shape).

    They are orthogonal under (1 - z²)^(parameter - 1/2), which is how a ball projects on an axis.
    """
    xp = namespace(z)
    zero = xp.zeros_like(z)
    tables = [[zero, zero + 1.0 if i == 0 else zero] for i in range(order + 1)]
    behind: Array = 0.0
    for k in range(1, degree + 1):
        ahead = np.sqrt(k * (k + 2 * parameter - 1) / (4 * (k + parameter) * (k + parameter - 1)))
        for i, table in enumerate(tables):
            raised = z * table[k] - behind * table[k - 1]
            table.append((raised + i * tables[i - 1][k] if i else raised) / ahead)
        behind = ahead
    return [xp.stack(table[1:]) for table in tables]


def squeezed(z: Array, k: Array | float, degree: int, order: int) -> list[Array]:
    """Legendre's polynomials of asinh(kz), which spends few of them on nearly empty tails; and derivatives by z."""
    found = polynomials(namespace(z).arcsinh(k * z) / np.arcsinh(k), LEGENDRE, degree, order)
    slope = k / np.arcsinh(k) * (1 + (k * z) ** 2) ** -0.5
    if order == 2:
        found[2] = found[2] * slope**2 - found[1] * slope * k**2 * z / (1 + (k * z) ** 2)
    if order:
        found[1] = found[1] * slope
    return found


@dataclass(frozen=True, eq=False)
class Modes:
    """For each axis, the functions 0, 1, 2, ... of that coordinate alone. Function 0 is the constant.

    They are orthonormal polynomials, or on a periodic axis the sine and cosine of each whole frequency.
    """

    centre: Array  # (d,)
    half: Array  # (d,): half the width of the domain
    parameter: Array  # (d,): Gegenbauer's
    periodic: Array  # (d,), boolean

    def tables(self, points: Array, axes: Array, degree: int, order: int) -> list[Array]:
        """Values, then `order` derivatives: each (degree + 1, axes, n)."""
        xp, half = namespace(points), self.half[axes, None]
        z = (points[:, axes].T - self.centre[axes, None]) / half
        found = polynomials(z, self.parameter[axes, None], degree, order)
        if self.periodic[axes].any():
            k = np.arange(degree + 1)[:, None, None]
            rate, height = np.pi * ((k + 1) // 2), np.where(k, np.sqrt(2), 1)
            waves = (height * rate**i * xp.cos(rate * z + (i - k % 2) * np.pi / 2) for i in range(order + 1))
            found = [xp.where(self.periodic[axes, None], *pair) for pair in zip(waves, found, strict=True)]
        return [table / half**i if i else table for i, table in enumerate(found)]


def derivatives(rows: Rows, axes: Array, tables: list[Array]) -> Array:
    """b·grad + A : hessian of functions of one axis each, from their tables, which end in (axes, n)."""
    if rows.first is None and rows.diagonal is None:  # The rows hold only mixed derivatives.
        return 0 * tables[0]
    total = 0.0 if rows.first is None else tables[1] * rows.first[:, axes].T
    return total if rows.diagonal is None else total + tables[2] * rows.diagonal[:, axes].T


@dataclass(frozen=True, eq=False)
class Profile:
    """z = square·x² + linear·x + constant, within [-1, 1] on the domain: a squared distance."""

    square: Array  # (d,)
    linear: Array  # (d,)
    constant: float

    def value(self, points: Array) -> Array:
        return points**2 @ self.square + points @ self.linear + self.constant

    def polynomials(self, points: Array, degree: int, order: int) -> list[Array]:
        """Legendre's, and `order` derivatives by z."""
        return polynomials(self.value(points), LEGENDRE, degree, order)


@dataclass(frozen=True, eq=False)
class Depth(Profile):
    """The squared distance from the centre of a ball, whose polynomials of degree one or more vanish on its surface.

    In high dimension nearly all the volume is at z = 1. A unit times a plain polynomial of z then looks like the unit
    alone, and only their difference meets a boundary value. These are those differences, so each is selected by itself.
    """

    def polynomials(self, points: Array, degree: int, order: int) -> list[Array]:
        values, *slopes = super().polynomials(points, degree, order)
        degrees = np.arange(degree + 1)[:, None]
        return [values - np.where(degrees, np.sqrt(2 * degrees + 1), 0), *slopes]


@dataclass(frozen=True, eq=False)
class Logarithmic(Profile):
    """A squared distance from the centre of a hole or a bump, with Legendre's polynomials of log(z - pole).

    Those follow the negative powers of the distance round a hole, and spend few degrees on a bump's empty tail.
    """

    pole: float  # under -1

    def polynomials(self, points: Array, degree: int, order: int) -> list[Array]:
        square, span = self.value(points) - self.pole, np.log((1 - self.pole) / (-1 - self.pole))
        logarithm = namespace(points).log(square / (-1 - self.pole))
        found, slope = polynomials(2 * logarithm / span - 1, LEGENDRE, degree, order), 2 / (span * square)
        if order == 2:
            found[2] = (found[2] * slope - found[1] / square) * slope
        if order:
            found[1] = found[1] * slope
        return found


@dataclass(frozen=True, eq=False)
class Ridge(Profile):
    """A linear z, whose polynomials are squeezed."""

    squeeze: float

    def polynomials(self, points: Array, degree: int, order: int) -> list[Array]:
        return squeezed(self.value(points), self.squeeze, degree, order)


@dataclass(frozen=True, eq=False)
class Sparse:
    """Each unit is a product of modes on distinct axes, times a Legendre polynomial of the profile."""

    modes: Modes
    axes: Array  # (m, slots)
    degrees: Array  # (m, slots): 0 in a slot that is not used
    profile: Profile | None = None
    powers: Array | None = None  # (m,): the degree in the profile

    @property
    def size(self) -> int:
        return len(self.axes)

    @functools.cached_property
    def _layout(self) -> tuple[Array, Array]:
        """The axes in use, and each slot's row in their tables once those are flattened."""
        used, place = np.unique(self.axes, return_inverse=True)
        return used, self.degrees * len(used) + place.reshape(self.axes.shape)

    def apply(self, rows: Rows) -> Array:
        used, place = self._layout
        tables = self.modes.tables(rows.points, used, int(self.degrees.max()), rows.order)
        carried = [derivatives(rows, used, tables)] if rows.order else []
        if self.profile is not None and rows.order:
            slope = 2 * self.profile.square * rows.points + self.profile.linear
            flux = rows.conormal(slope)
            if rows.order == 2:
                carried.append(tables[1] * flux[:, used].T)
        values, *carried = (table.reshape(-1, len(rows)) for table in (tables[0], *carried))
        value, changes = values[place[:, 0]], [table[place[:, 0]] for table in carried]
        for slot in place.T[1:]:
            factor = values[slot]
            changes = [c * factor + value * table[slot] for c, table in zip(changes, carried, strict=True)]
            value = value * factor
        total = changes[0] if changes else 0.0
        if rows.zeroth is not None:
            total = total + rows.zeroth * value
        if rows.pairs:
            total = total + self._mixed(rows, values, tables[1].reshape(values.shape))
        if self.profile is None or self.powers is None:
            return total
        outer = self.profile.polynomials(rows.points, int(self.powers.max()), rows.order)
        total = total * outer[0][self.powers]
        if not rows.order:
            return total
        inner = 0.0 if rows.first is None else (rows.first * slope).sum(axis=1)
        if rows.diagonal is not None:
            inner = inner + 2 * rows.diagonal @ self.profile.square
        own = outer[1] * inner
        if rows.order == 2:
            own = own + outer[2] * (flux * slope).sum(axis=1)
            total = total + 2 * outer[1][self.powers] * changes[1]
        return total + value * own[self.powers]

    def _mixed(self, rows: Rows, values: Array, slopes: Array) -> Array:
        """The mixed derivatives between each two slots."""
        xp, place, total = namespace(rows.points), self._layout[1], 0.0
        column = {pair: k for k, pair in enumerate(rows.pairs)}
        assert rows.mixed is not None
        coefficients = xp.concatenate([rows.mixed.T, xp.zeros((1, len(rows.mixed)))])
        for pair in itertools.combinations(range(place.shape[1]), 2):
            which = np.array([column.get((i, j), -1) for i, j in np.sort(self.axes[:, pair]).tolist()])
            if which.max() >= 0:
                term = coefficients[which]
                for k, slot in enumerate(place.T):
                    term = term * (slopes if k in pair else values)[slot]
                total = total + term
        return total


@dataclass(frozen=True, eq=False)
class ObliqueModes(Modes):
    """The modes of z = matrix · x, squeezed in their tails. The other fields are those of z."""

    matrix: Array  # (k, d)
    squeeze: Array  # (k,)

    def tables(self, points: Array, axes: Array, degree: int, order: int) -> list[Array]:
        half = self.half[axes, None]
        z = (points[:, axes].T - self.centre[axes, None]) / half
        return [
            table / half**i for i, table in enumerate(squeezed(z, self.squeeze[axes, None], degree, order))
        ]

    def rows(self, rows: Rows) -> Rows:
        """The same functionals for a function of z."""
        xp, matrix = namespace(rows.points), self.matrix
        first = None if rows.first is None else rows.first @ matrix.T
        if rows.order < 2:
            return Rows(rows.points @ matrix.T, rows.zeroth, first)
        pairs = tuple(itertools.combinations(range(len(matrix)), 2))
        i, j = np.array(pairs).T
        diagonal = xp.asarray(rows.quadratic(matrix))
        mixed = rows.quadratic(matrix[i] + matrix[j]) - diagonal[i] - diagonal[j]
        return Rows(rows.points @ matrix.T, rows.zeroth, first, diagonal.T, mixed.T, pairs)


@dataclass(frozen=True, eq=False)
class Oblique:
    """Products of modes in distinct directions."""

    directions: ObliqueModes
    axes: Array  # (m, slots): of z
    degrees: Array  # (m, slots)

    @property
    def size(self) -> int:
        return len(self.axes)

    def apply(self, rows: Rows) -> Array:
        return Sparse(self.directions, self.axes, self.degrees).apply(self.directions.rows(rows))
