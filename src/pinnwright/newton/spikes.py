"""What a fit loses of a term that acts only in a thin range of an unknown, as a flame or a latent heat does.

Such a spike changes the solution by its area, however thin it is. A fit can hurry through it, or jump it at a join,
with a residual in so small a place that the linearised problem sees no harm. So the residual there is taken as
a source on the whole width that the spike would have where the unknown has its usual slope.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.language.nodes import Partial
from pinnwright.newton.fit import NewtonFit
from pinnwright.newton.mesh import Group, Mesh
from pinnwright.newton.relations import Linearised
from pinnwright.newton.switches import Search, searches
from pinnwright.newton.weights import smoothest
from pinnwright.problem.forms import Form

# Of the unknown's range: the distances from a spike's top at which its sides are read, and the last of
# them at which it may fall to half. Anything wider is seen by the cells' points, and bends the problem gently.
RUNGS, WIDEST = np.geomspace(1e-9, 0.08, 34), 0.02
SHIFTS, ZOOMS = np.linspace(-1, 1, 9), 16  # each zoom is four times closer; the last is under the first rung
UNSEARCHED = 1e-4  # of an unknown's range in a cell: the search in space ends this near to its aim
FREE_END = 4.0  # times more is the smoothest function changed if one of its ends is free
FOLLOWED = 4.0  # the residual is at its largest in no more than one part in this many of a cell


class Reading(NamedTuple):
    """A fit at a group's points."""

    jets: Array
    linear: Linearised
    misses: Array  # (points, rows)
    weight: Array  # the same


def lost_in_spikes(fit: NewtonFit, mesh: Mesh, readings: Mapping[Group, Reading]) -> Array:
    """For each cell, the miss in its means that would do as much harm. `mesh` has other points on the fit's cells."""
    found = np.zeros(len(mesh.volumes))
    if not (every := searches(mesh, fit.cells.coefficients, has_divisors=True).values()):
        return found
    passage = _Passage.of(mesh, readings)
    for search in every:
        if (sources := _lost_sources(search, passage)).any():
            group = search.group
            misses = sources * _fronts(mesh, group)[:, None] * _as_misses(fit, mesh, group, readings[group])
            np.maximum.at(found, group.numbers[:, 0], misses.max(axis=1))
    return found


class _Passage(NamedTuple):
    """How the unknowns pass through their values."""

    ranges: Array  # (unknowns,)
    spreads: Array  # (cells, unknowns): the range within each
    jumps: Array  # (cells, unknowns): the most by which each misses its neighbours' values, or given ones

    @staticmethod
    def of(mesh: Mesh, readings: Mapping[Group, Reading]) -> _Passage:
        values, firsts = readings[mesh.inside].jets[0, :, 0], mesh.inside.firsts
        spreads = np.maximum.reduceat(values, firsts) - np.minimum.reduceat(values, firsts)
        return _Passage(np.ptp(values, axis=0), spreads, _jumps(mesh, readings))


def _lost_sources(search: Search, passage: _Passage) -> Array:
    """(sites, rows): the area of spike that each may miss, over the unknown's range."""
    group, points = search.group, search.group.at.points[0]
    found = np.zeros((len(group.stations), len(search.forms)))
    at_points, jumps = _Shifted(search, points, np.arange(len(points))), passage.jumps[group.cells[0]]
    levels = np.array([_levels_within(at_points, switch.form, jumps) for switch in search.switches])
    which, ways, origins = search.starts(levels, [0.0] * len(levels))
    if not len(origins):
        return found
    try:
        ends, misses = search.closed_in(which, ways, origins)
    except ProblemError:  # between its points, the fit passes the end of a table
        return found
    for i in np.unique(which).tolist():
        switch, own = search.switches[i].form, which == i
        at_ends, cells = _Shifted(search, ends[own], origins[own]), group.cells[0, origins[own]]
        for j in _unknowns_in(switch):
            whole, spread, jump = passage.ranges[j], passage.spreads[cells, j], passage.jumps[cells, j]
            if not whole:
                continue
            with contextlib.suppress(ProblemError):  # it is beside the end of a table
                residuals, heights, widths = _spikes(at_ends, switch, j, jump + UNSEARCHED * spread, whole)
                missed_heights = np.minimum(heights, np.maximum(misses[own], residuals))
                missed_widths = np.minimum(widths, (spread / FOLLOWED + 2 * jump)[:, None])
                np.maximum.at(found, group.owners[origins[own]], missed_heights * missed_widths / whole)
    return found


class _Shifted:
    """The fit at some points, with the value of one unknown changed and all else as it is."""

    def __init__(self, search: Search, points: Array, origins: Array):
        self.search, self.points, self.origins = search, points, origins
        self._state = search.state(points, origins)

    def values(self, forms: Sequence[Form], unknown: int, shifts: Array) -> Array:
        """(forms, points, k), for (points, k) shifts."""
        count = shifts.shape[1]

        def state(partial: Partial) -> Array:
            own = np.repeat(self._state(partial), count)
            return own + shifts.ravel() if partial == Partial(unknown, ()) else own

        points, origins = np.repeat(self.points, count, axis=0), np.repeat(self.origins, count)
        return self.search.values(forms, points, origins, state).reshape(len(forms), *shifts.shape)


def _unknowns_in(switch: Form) -> list[int]:
    return [unknown for unknown, axes in switch.partials if not axes]


def _levels_within(fit: _Shifted, switch: Form, jumps: Array) -> Array:
    """(3, points): a switch as it is, and as it would be across the largest jump either way."""
    unknown = next(iter(_unknowns_in(switch)), 0)
    with contextlib.suppress(ProblemError):
        return fit.values([switch], unknown, jumps[:, unknown, None] * [0, -1, 1])[0].T
    return fit.values([switch], unknown, np.zeros((len(jumps), 3)))[0].T


def _spikes(
    fit: _Shifted, switch: Form, unknown: int, reach: Array, whole: float
) -> tuple[Array, Array, Array]:
    """(points, forms) each: the residual at the top of any spike within `reach`, its height, and its width.

    The height is 0 where a term steps or bends instead. `whole` is the unknown's range.
    """
    best, rows = np.zeros((len(reach), 1)), np.arange(len(reach))
    for zoom in range(ZOOMS):
        shifts = (best + reach[:, None] / 4**zoom * SHIFTS).clip(-reach[:, None], reach[:, None])
        distances = np.nan_to_num(np.abs(fit.values([switch], unknown, shifts)[0]), nan=np.inf)
        best = shifts[rows, distances.argmin(axis=1), None]
    both_ways = best + whole * np.concatenate([-RUNGS, RUNGS])
    below, above = np.split(fit.values(fit.search.forms, unknown, both_ways), 2, axis=2)
    tops = np.stack([below[..., :1], above[..., :1]])  # the edge of a square spike has its top on one side
    falls = np.minimum(np.abs(tops - below), np.abs(tops - above))
    falls = np.nan_to_num(np.where((tops - below) * (tops - above) > 0, falls, 0), posinf=0).max(axis=0)
    heights = falls.max(axis=2)
    halves = RUNGS[(2 * falls >= heights[..., None]).argmax(axis=2)]
    residuals = np.nan_to_num(np.abs(tops[..., 0]), posinf=0).max(axis=0)
    return residuals.T, (heights * (halves <= WIDEST)).T, 2 * whole * halves.T


def _jumps(mesh: Mesh, readings: Mapping[Group, Reading]) -> Array:
    """(cells, unknowns): the most by which each misses its neighbours' values, or values that are given."""
    found = np.zeros((len(mesh.volumes), mesh.inside.problem.setting.count))
    for group, (_, linear, misses, _) in readings.items():
        if group is mesh.inside:
            continue
        for row, unknown in enumerate(group.relation.leaders):
            own = np.abs(linear.coefficients[:, :, row])
            if not own[..., 1:].any():
                slopes = own[0, :, unknown, 0]
                gaps = np.abs(misses[:, row]) / np.where(slopes, slopes, np.inf)
                for cells in group.cells:
                    np.maximum.at(found[:, unknown], cells, gaps)
    return found


def _as_misses(fit: NewtonFit, mesh: Mesh, group: Group, reading: Reading) -> Array:
    """(sites, rows): the miss in a site's mean for a unit source on the whole group, gathered there.

    A point on the flank of a spike pins the linearised problem, so no less is taken than a plain one would suffer.
    """
    _, linear, _, weight = reading
    lengths = np.sqrt(group.sums((group.weights[:, None] / np.where(weight > 0, weight, np.inf)) ** 2))
    gathered = group.weights.sum() / np.where(lengths > 0, lengths, np.inf)
    plain = FREE_END / (_stiffness(mesh, group, linear, fit.sizes) * fit.cells.leakage[group.numbers[:, :1]])
    return np.maximum(gathered, plain)


def _stiffness(mesh: Mesh, group: Group, linear: Linearised, sizes: Array) -> Array:
    """(sites, rows): the source that changes the smoothest function by its own size; infinite with no derivative.

    A spike may be in a coefficient, so a site counts by its weakest point, and for no more than a typical one.
    """
    terms = np.abs(linear.coefficients[0, ..., 1:]) * smoothest(mesh, group.relation.derivatives)[1:]
    each = (terms * sizes[:, None]).max(axis=(2, 3), initial=0)
    logarithms = np.log(np.where(each > 0, each, 1.0))
    weights = group.weights[:, None] * (each > 0)
    typical = np.exp((weights * logarithms).sum(axis=0) / (weights.sum(axis=0) + 1e-300))
    weakest = np.minimum.reduceat(np.where(each > 0, each, np.inf), group.firsts)
    return np.where(weakest < np.inf, np.minimum(weakest, typical), np.inf)


def _fronts(mesh: Mesh, group: Group) -> Array:
    """(sites,): the most that each holds of a front that crosses the whole group."""
    widths = np.array([2 * site.cells[0].half for site, _ in group.stations]) / mesh.width
    across = 1 if group.at.normals is None else 2
    return np.sort(widths, axis=1)[:, across:].prod(axis=1)
