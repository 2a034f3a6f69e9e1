"""A function of space and time that is made of slabs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array, is_jax
from pinnwright.cells.atlas import NOWHERE, Atlas
from pinnwright.cells.field import OnCells, Polynomials
from pinnwright.cells.transient.radau import polynomials
from pinnwright.fields.callbacks import behind_jax
from pinnwright.problem.rows import Rows

PAST_THE_END = 1e-8  # of unit time: rounding may put the last moment that far out


@dataclass(frozen=True, eq=False)
class Slab:
    """A sum of f functions of space, each times a polynomial in time."""

    start: float
    end: float
    mosaic: OnCells  # a bundle of those f
    profiles: Array  # (f, modes), or (k, f, modes) for a bundle of k sums

    def apply(self, rows: Rows) -> Array:
        space, length = rows.points.shape[1] - 1, self.end - self.start
        points, times = rows.points[:, :space], (rows.points[:, space] - self.start) / length
        cells = rows.region if isinstance(rows.region, np.ndarray) else self.mosaic.atlas.locate(points)[0]
        found = np.zeros((*self.profiles.shape[:-2], len(rows)))
        for order in range(3):
            terms = {a[: len(a) - order]: c for a, c in rows.terms() if a.count(space) == order and c.any()}
            if terms:
                in_time = polynomials(times, self.profiles.shape[-1], order).T / length**order
                in_space = self.mosaic.apply(Rows.of(points, terms, cells))
                found += np.einsum("...mn,mn->...n", self.profiles.swapaxes(-1, -2) @ in_space, in_time)
        return found


@dataclass(frozen=True, eq=False)
class Slabs:
    """One after another from the first time. A moment between two is the earlier one's.

    After the last there is no value. `rows.region` may be an array, of the cell meant in each point's slab.
    """

    slabs: tuple[Slab, ...]

    @cached_property
    def ends(self) -> Array:
        return np.array([slab.end for slab in self.slabs])

    @cached_property
    def on_walls(self) -> Slabs:
        """Return the same function for integrals over the boundary, whose fluxes balance the sources."""
        each = (
            own.mosaic.on_walls if isinstance(own.mosaic, Polynomials) else own.mosaic for own in self.slabs
        )
        return Slabs(tuple(replace(slab, mosaic=own) for slab, own in zip(self.slabs, each, strict=True)))

    def _numbers(self, times: Array) -> Array:
        """Return the number of the slab at each time, or one past the last where there is none."""
        return np.searchsorted(np.append(self.ends[:-1], self.ends[-1] + PAST_THE_END), times)

    def at(self, time: float) -> Slab | None:
        return (*self.slabs, None)[self._numbers(time)]

    def _shared_out(self, points: Array) -> Iterator[tuple[Slab, Array]]:
        numbers = self._numbers(points[:, -1])
        order = np.argsort(numbers, kind="stable")
        for own in np.split(order, 1 + np.flatnonzero(np.diff(numbers[order]))):
            if len(own) and numbers[own[0]] < len(self.slabs):
                yield self.slabs[numbers[own[0]]], own

    def locate(self, points: Array, least_step: float = 0.0) -> tuple[Array, Array]:
        """Locate points, as an atlas does."""
        cells, within = np.full(len(points), NOWHERE), points.copy()
        for slab, own in self._shared_out(points):
            cells[own], within[own, :-1] = slab.mosaic.atlas.locate(points[own, :-1], least_step)
            margin = min(least_step, (slab.end - slab.start) / 2)
            within[own, -1] = points[own, -1].clip(slab.start + margin, slab.end - margin)
        return cells, within

    def apply(self, rows: Rows) -> Array:
        if is_jax(rows.points):
            assert not rows.order, "under JAX, derivatives come from differentiating the value"
            function = behind_jax(lambda points, axes: self.apply(Rows.derivative(points, axes)))
            return rows.zeroth * function(rows.points)  # by NumPy, since each slab would have to be compiled
        found = np.full((*self.slabs[0].profiles.shape[:-2], len(rows)), np.nan)
        for slab, own in self._shared_out(rows.points):
            found[..., own] = slab.apply(rows[own])
        return found


def in_time_alone(ends: Array, series: Array) -> Polynomials:
    """Return the field of ordinary equations.

    With no space the steps are the cells. `series` are (..., steps, modes).
    """
    lengths, none = np.diff(ends), np.zeros((*series.shape[:-2], 0, 1, series.shape[-1]))
    centres, matrices = (ends[1:] - lengths / 2)[:, None], 2 / lengths[:, None, None]
    atlas = Atlas.of_intervals(ends, 1.0)
    return Polynomials(atlas, centres, matrices, series.shape[-1] - 1, series, np.zeros(0, int), none)
