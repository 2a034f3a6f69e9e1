"""A function of space and time that is made of slabs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array, is_jax
from pinnwright.cells.atlas import NOWHERE, Atlas
from pinnwright.cells.field import OnCells, Polynomials
from pinnwright.cells.transient.motion import Motion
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
    motion: Motion | None = None  # of the cells, which are those of the start

    def cells_at(self, time: float) -> OnCells:
        """Return the functions of space on the cells where they are at a time."""
        if self.motion and isinstance(self.mosaic, Polynomials):
            return self.motion.carried_field(self.mosaic, time)
        return self.mosaic

    def places(self, points: Array) -> Array:
        """Return where in the cells some points of space and time are."""
        return self.motion.origin(*points.T)[:, None] if self.motion else points[:, :-1]

    def apply(self, rows: Rows) -> Array:
        places, times, length = self.places(rows.points), rows.points[:, -1], self.end - self.start
        cells = rows.region if isinstance(rows.region, np.ndarray) else self.mosaic.atlas.locate(places)[0]
        found = np.zeros((*self.profiles.shape[:-2], len(rows)))
        for axes, order, factor in self._terms(rows, places):
            in_time = polynomials((times - self.start) / length, self.profiles.shape[-1], order).T
            functions = self.mosaic.apply(Rows.derivative(places, axes, cells))
            in_space = self.profiles.swapaxes(-1, -2) @ functions
            found += factor / length**order * np.einsum("...mn,mn->...n", in_space, in_time)
        return found

    def _terms(self, rows: Rows, places: Array) -> Iterator[tuple[tuple[int, ...], int, Array]]:
        """Yield each derivative of the rows by its axes in the cells and its order in time, with its coefficient."""
        for axes, factor in (term for term in rows.terms() if term[1].any()):
            order = axes.count(places.shape[1])
            if not self.motion:
                yield axes[: len(axes) - order], order, factor
                continue
            parts = self.motion.chain_rule(places[:, 0], rows.points[:, -1], len(axes) - order, order)
            yield from (((0,) * k, m, factor * own) for (k, m), own in parts.items())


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
            places = slab.places(points[own])
            cells[own], inside = slab.mosaic.atlas.locate(places, least_step)
            within[own, :-1] = slab.motion.position(inside, points[own, -1:]) if slab.motion else inside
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
