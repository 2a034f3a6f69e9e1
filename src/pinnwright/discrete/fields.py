"""Bases put together, and the functions made of them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array, load_jax, namespace
from pinnwright.geometry.panels import Panels
from pinnwright.geometry.patches import Placed
from pinnwright.geometry.quadrature import integrate
from pinnwright.geometry.shapes import Shape
from pinnwright.problem.rows import ANYWHERE, Basis, Field, Rows

ON_EDGE = 1e-14  # further in, a point takes its own region: a neighbour's field is off by the jump in slope
# A megabyte of basis values at a time stays in the cache, whatever the number of points.
BLOCK_ENTRIES = 2**17


@dataclass(frozen=True, eq=False)
class Expansion:
    """A weighted sum of the functions of several bases: the network's outer layer."""

    bases: tuple[Basis, ...]
    coefficients: Array  # (m,), or (k, m) for a bundle of k functions

    def apply(self, rows: Rows) -> Array:
        clock.check()
        xp = namespace(rows.points)
        block = max(256, BLOCK_ENTRIES // max(basis.size for basis in self.bases))
        if xp is np and len(rows) > block:
            return np.concatenate(
                [self.apply(rows[i : i + block]) for i in range(0, len(rows), block)], axis=-1
            )
        total, start = 0.0, 0
        for basis in self.bases:
            total = total + self.coefficients[..., start : start + basis.size] @ basis.apply(rows)
            start += basis.size
        return total


@dataclass(frozen=True, eq=False)
class Unknowns:
    """One field for each real unknown of a system. Its values have a first axis for those."""

    fields: tuple[Field, ...]

    def apply(self, rows: Rows) -> Array:
        return namespace(rows.points).stack([field.apply(rows) for field in self.fields])


def columns_at(field: Field, unit: Array) -> Array:
    """(n, real unknowns)."""
    return namespace(unit).atleast_2d(field.apply(Rows.derivative(unit))).T


def mean_of(field: Field, pieces: list[Panels], accuracy: float, budget: int) -> tuple[float, float]:
    """By quadrature, with the error of that."""

    def values(placed: Placed) -> Array:
        return np.stack([field.apply(Rows.derivative(placed.points)), np.ones(len(placed.points))])

    (total, volume), error = integrate(values, pieces, accuracy, budget)
    return float(total / volume), error / volume


def components(field: Field) -> tuple[Field, ...]:
    return field.fields if isinstance(field, Unknowns) else (field,)


@dataclass(frozen=True, eq=False)
class Unfitted:
    """What stands for a solution when there was no time for any fit."""

    def apply(self, rows: Rows) -> Array:
        return rows.points[:, 0] * np.nan


@dataclass(frozen=True, eq=False)
class Materials:
    """One field for each region of space."""

    shapes: tuple[Shape, ...]
    fields: tuple[Field, ...]

    def apply(self, rows: Rows) -> Array:
        if rows.region != ANYWHERE or len(self.fields) == 1:
            return self.fields[rows.region].apply(rows)
        xp, space = namespace(rows.points), rows.points[:, : self.shapes[0].dim]
        levels = xp.stack([shape.level(space) for shape in self.shapes])
        which = levels.argmin(axis=0)
        if xp is np:
            # A level is also zero along an edge that was cut away, so a point on an edge steps off it.
            pending = np.flatnonzero(levels.min(axis=0) > -ON_EDGE)
            for turn in range(1, 25):
                near = space[pending] + 1e-8 * np.sin(turn * np.sqrt([2.0, 5.0, 11.0])[: space.shape[1]])
                levels = np.stack([shape.level(near) for shape in self.shapes])
                found = levels.min(axis=0) < -ON_EDGE
                which[pending[found]], pending = levels.argmin(axis=0)[found], pending[~found]
                if not len(pending):
                    break
        return _piecewise(self.fields, which, rows)


@dataclass(frozen=True, eq=False)
class Windows:
    """One field for each interval of time."""

    breaks: Array  # the unit times between them
    fields: tuple[Field, ...]

    def apply(self, rows: Rows) -> Array:
        return _piecewise(
            self.fields, namespace(rows.points).searchsorted(self.breaks, rows.points[:, -1]), rows
        )


def _piecewise(fields: tuple[Field, ...], which: Array, rows: Rows) -> Array:
    xp, result = namespace(rows.points), None
    if xp is not np:
        # A field may overflow far from its own piece, and NaN there would spoil the gradient here.
        for i, field in enumerate(fields):
            own = which == i
            points = xp.where(own[:, None], rows.points, load_jax().lax.stop_gradient(rows.points))
            result = xp.where(
                own, field.apply(replace(rows, points=points)), 0.0 if result is None else result
            )
        return result
    for i in np.unique(which) if len(rows) else [0]:
        chosen = np.flatnonzero(which == i)
        values = fields[i].apply(rows[chosen])
        result = np.empty((*values.shape[:-1], len(rows))) if result is None else result
        result[..., chosen] = values
    return result
