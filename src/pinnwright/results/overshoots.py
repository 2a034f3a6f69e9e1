"""The extreme of a value near a jump in held values, in time or at a corner, which polynomials overshoot.

They do so by a tenth, however short the step or small the cell (Gibbs's phenomenon). But the solution there is
self-similar, so it takes the same values a little further off, where they are resolved. The search then leaves out the
nearest part, and counts as error how the extreme drifts from the part beside that to the next.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.field import Polynomials
from pinnwright.cells.transient.slabs import Slabs
from pinnwright.errors import ProblemError
from pinnwright.results.asked import Asked, Mask
from pinnwright.results.extrema import extreme
from pinnwright.results.rough_places import changes_of_condition, rough_leaves
from pinnwright.results.unbounded import width_at

RESTART = 0.25  # of the step before: a shorter one may follow a sudden moment
FIRST_STEPS = 5  # that overshoot. Each is about twice as long as the last, and has a tenth of its error
LATER_STEPS = 2  # over which the drift is measured, which reach about four times as far from the moment
RINGS = (4.0, 16.0, 64.0)  # widths of the cell at a corner: the radii of the same three parts
WIDEST_RING = 0.5  # in unit coordinates. Further out, nothing is self-similar
# Like the root of the time, an extreme drifts as much within the nearest part as beyond it.
DRIFT_SAFETY = 2.0
# Times its bar: an overshoot is no higher, and its bar is at least so many times a resolved one.
UNRESOLVED = 3.0
MOST_JUMPS = 4  # that are left out, each at the cost of another search


class _Jump(NamedTuple):
    """The surroundings of a jump, which its `key` names, and the searches of those."""

    key: tuple[float, ...]
    nearest: Mask
    beside: Asked
    further: Asked
    # The state before a sudden moment, whose thin layers may fade in the nearest part.
    before: Asked | None = None


def extreme_past_overshoots(asked: Asked) -> tuple[Array, float, Array]:
    """Return what `extreme` does, but with no top that is only an overshoot."""
    peaks, error, place = extreme(asked)
    if not asked.variants.is_on_cells or rough_leaves(asked.expression, asked.setting):
        return peaks, error, place
    skipped, drift = dict[tuple[float, ...], Mask](), 0.0
    while (jump := _jump_at(asked, asked.setting.frame.to_unit(place))) and jump.key not in skipped:
        height, bar = asked.sign * peaks[0], error + asked.variants.bar(peaks)
        settled, own_bar = _height(jump.beside)
        if not 0 < height - settled < UNRESOLVED * bar < np.inf:
            break
        doubt = own_bar + DRIFT_SAFETY * abs(_height(jump.further)[0] - settled)
        has_faded = jump.before and _height(jump.before)[0] > settled + doubt
        if has_faded or not UNRESOLVED * doubt < bar or len(skipped) == MOST_JUMPS:
            return peaks, error + height - settled + drift, place
        skipped[jump.key], drift = jump.nearest, max(drift, doubt)
        peaks, error, place = extreme(replace(asked, masks=tuple(skipped.values())))
    return peaks, error + drift, place


def _height(part: Asked) -> tuple[float, float]:
    """Return the extreme in a part, times its sign, and its bar."""
    try:
        peaks, error, _ = extreme(part)
    except ProblemError:  # The question's line misses that part.
        return np.nan, np.nan
    return part.sign * peaks[0], error + part.variants.bar(peaks)


def _jump_at(asked: Asked, top: Array) -> _Jump | None:
    """Return the sudden moment or the corner of a steady plane problem whose nearest part holds a unit point."""
    field, setting = asked.variants.layout, asked.setting
    if isinstance(field, Slabs) and asked.time is None:
        return _moment_before(asked, field, top[-1])
    if not (isinstance(field, Polynomials) and setting.dim == setting.space_dim == 2):
        return None
    radii = width_at(field, top[None]) * np.array(RINGS)
    corners = changes_of_condition(setting) if radii[-1] < WIDEST_RING else ()
    near = (own for own in corners if np.linalg.norm(own - top) < radii[0])
    return next((_rings_round(asked, own, radii) for own in near), None)


def _moment_before(asked: Asked, field: Slabs, time: float) -> _Jump | None:
    starts = np.array([slab.start for slab in field.slabs])
    lengths = field.ends - starts
    for first in np.flatnonzero(lengths < RESTART * np.append(np.inf, lengths[:-1]))[::-1].tolist():
        last = first + FIRST_STEPS - 1
        if last + LATER_STEPS < len(starts) and starts[first] <= time < field.ends[last]:
            break
    else:
        return None
    start, end, later = starts[first], field.ends[last], field.ends[last + LATER_STEPS]
    axis = asked.setting.space_dim
    parts = (replace(asked, fixed=asked.fixed | {axis: own}) for own in (end, later, start))
    return _Jump((start,), lambda points: (start <= points[:, -1]) & (points[:, -1] < end), *parts)


def _rings_round(asked: Asked, corner: Array, radii: Array) -> _Jump:
    def outside(ring: int) -> Mask:
        return lambda points: np.searchsorted(radii, np.linalg.norm(points - corner, axis=1)) != ring

    parts = (replace(asked, masks=(outside(ring),)) for ring in (1, 2))
    return _Jump(tuple(corner), lambda points: ~outside(0)(points), *parts)
