"""Bases put together, and the functions made of them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array, load_jax, namespace
from pinnwright.geometry.panels import Panels
from pinnwright.geometry.patches import Placed
from pinnwright.geometry.quadrature import BUDGET, integrate
from pinnwright.geometry.shapes import Shape
from pinnwright.language.evaluation import Program
from pinnwright.problem.rows import ANYWHERE, Basis, Field, Rows
from pinnwright.problem.setting import Setting

ON_EDGE = 1e-14  # further in, a point takes its own region: a neighbour's field is off by the jump in slope
# A megabyte of basis values at a time stays in the cache, whatever the number of points.
BLOCK_ENTRIES = 2**17
LEAST_BLOCK = 256  # points; with fewer, the calls cost more than the cache saves
EDGE_STEP, EDGE_TRIES = 1e-8, 24  # off an edge, in as many scattered directions


def block_length(bases: Iterable[Basis]) -> int:
    """How many points these are evaluated on at a time."""
    return max(LEAST_BLOCK, BLOCK_ENTRIES // max(basis.size for basis in bases))


@dataclass(frozen=True, eq=False)
class Expansion:
    """A weighted sum of the functions of several bases: the network's outer layer."""

    bases: tuple[Basis, ...]
    coefficients: Array  # (m,), or (k, m) for a bundle of k functions

    def apply(self, rows: Rows) -> Array:
        clock.check()
        xp = namespace(rows.points)
        block = block_length(self.bases)
        if xp is np and len(rows) > block:
            parts = [self.apply(rows[i : i + block]) for i in range(0, len(rows), block)]
            return np.concatenate(parts, axis=-1)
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


@dataclass(frozen=True, eq=False)
class Smoothed(Unknowns):
    """The solution of laws in which smooth steps stand for jumps. A single unknown has no axis of its own."""

    steps: tuple[tuple[Program, float, float], ...]  # each level, with its step's width and offset

    def apply(self, rows: Rows) -> Array:
        return together(self.fields).apply(rows)


def together(fields: tuple[Field, ...]) -> Field:
    """The field of all the unknowns. That of a single one has no axis for them."""
    return Unknowns(fields) if len(fields) > 1 else fields[0]


def columns_at(field: Field, unit: Array) -> Array:
    """Return the (n, real unknowns) values of a field."""
    return namespace(unit).atleast_2d(field.apply(Rows.derivative(unit))).T


def mean_of(field: Field, setting: Setting, accuracy: float, budget: int = BUDGET) -> tuple[float, float]:
    """Return a steady field's mean over the domain by quadrature, with the error of that."""

    def values(placed: Placed) -> Array:
        density = setting.density(placed.points)
        return np.stack([field.apply(Rows.derivative(placed.points)) * density, density])

    pieces = [Panels.whole(patch) for patch in setting.body.interior]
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
        return _piecewise(self.fields, self._regions_of(rows.points[:, : self.shapes[0].dim]), rows)

    def _regions_of(self, points: Array) -> Array:
        xp = namespace(points)
        levels = xp.stack([shape.level(points) for shape in self.shapes])
        which = levels.argmin(axis=0)
        if xp is not np:
            return which
        # A level is also zero along an edge that was cut away, so a point on an edge steps off it.
        pending = np.flatnonzero(levels.min(axis=0) > -ON_EDGE)
        for turn in range(1, EDGE_TRIES + 1):
            if not len(pending):
                break
            direction = np.sin(turn * np.sqrt([2.0, 5.0, 11.0])[: points.shape[1]])
            near = points[pending] + EDGE_STEP * direction
            levels = np.stack([shape.level(near) for shape in self.shapes])
            found = levels.min(axis=0) < -ON_EDGE
            which[pending[found]] = levels.argmin(axis=0)[found]
            pending = pending[~found]
        return which


@dataclass(frozen=True, eq=False)
class Windows:
    """One field for each interval of time."""

    breaks: Array  # the unit times between them
    fields: tuple[Field, ...]

    def apply(self, rows: Rows) -> Array:
        which = namespace(rows.points).searchsorted(self.breaks, rows.points[:, -1])
        return _piecewise(self.fields, which, rows)


def _piecewise(fields: tuple[Field, ...], which: Array, rows: Rows) -> Array:
    xp = namespace(rows.points)
    if xp is not np:
        total = 0.0
        for i, field in enumerate(fields):
            # A field may overflow far from its own piece, and NaN there would spoil the gradient here.
            own = which == i
            points = xp.where(own[:, None], rows.points, load_jax().lax.stop_gradient(rows.points))
            total = xp.where(own, field.apply(replace(rows, points=points)), total)
        return total
    result = None
    for i in np.unique(which) if len(rows) else [0]:
        chosen = np.flatnonzero(which == i)
        values = fields[i].apply(rows[chosen])
        if result is None:
            result = np.empty((*values.shape[:-1], len(rows)))
        result[..., chosen] = values
    return result
