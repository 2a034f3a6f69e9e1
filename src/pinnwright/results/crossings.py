"""Where an expression of a solution first reaches zero along a line."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.transient.slabs import Slabs
from pinnwright.errors import ProblemError
from pinnwright.fields.composite import Windows
from pinnwright.language.nodes import Node, occurrences, order_of
from pinnwright.problem.cores import past_impulses
from pinnwright.results.asked import Asked
from pinnwright.results.narrow_features import feature_offsets
from pinnwright.results.surveys import NOTHING_SELECTED, section, survey, survey_of_cells
from pinnwright.results.variants import OFF_SURFACE, Variants

LINE = np.concatenate([np.geomspace(1e-9, 1e-2, 200), np.linspace(0, 1, 2001)])  # dense near the start
IN_WINDOW = 100  # points in time, several for each turn that a window can hold
DISTINCT = 1e-12  # of the line: the least distance between two of the first samples
# Each pass adds so many samples where the expression comes near zero. They close in to rounding on a kink.
DIP_PASSES, IN_DIP = 14, 16
# Each pass splits the first few intervals at an edge of the domain or of the bar so many ways.
EDGE_PASSES, MOST_EDGES, IN_EDGE = 8, 8, 64
LINE_ROUNDING = 1e-14  # of the line's length, and of the expression's largest value
CLEAR = 2.0  # times its bar: a value that is larger is well clear of zero
LATER = 4.0  # times as late: when a flux that leapt is seen to fall
NO_DIGIT = 0.1  # of its rise in the first step: the least bar of such a flux at the start
ON_WALL = 1e-9  # in unit coordinates
# Of an expression's median size: initial data that are further from a level do not start at it.
OFF_LEVEL = 1e-6
# A change of sign is through infinity if both values are so many times that size, and above this share of all values.
POLE, HIGH = 1e3, 0.99
AT_START = 1e-6  # of the line: within this, a quotient with no digit is 0/0
ASTRAY = 10 * OFF_SURFACE  # a point's cell is found beside it, so a jump between cells may seem this far off
# Times the bar, and times that again: the values between which an approach to zero is timed.
NEAREST, WIDEST_APPROACH = 4.0, 1e4
# Of the stretch for the factor before: an exponential takes as long for each, and a Gaussian three quarters as long.
# A power up to the fourth, which does arrive, takes less than this.
UNHURRIED = 0.6
SLOWING = 1.5  # on that ratio, from one factor to the next: a power is turning into an exponential
SUDDEN = 100.0  # roundings: so short a stretch is a jump
EXACT_TOUCH = 1e-6  # of an expression's median size: no level is missed so narrowly by chance
ARRIVAL_SAFETY = 2.0  # on the last stretch of such an approach, which is extrapolated


class _Samples(NamedTuple):
    """Samples of an expression, in order along the line. Outside the domain the value and the bar are NaN."""

    along: Array  # from 0 to 1
    position: Array  # in the user's units
    value: Array
    bar: Array

    def with_more(self, other: _Samples) -> _Samples:
        both = np.hstack([self, other])
        return _Samples(*both[:, np.unique(both[0], return_index=True)[1]])


Sampler = Callable[[Array], _Samples]


def crossing(asked: Asked) -> tuple[float, float]:
    """The first zero along the free coordinate and its error, in the user's units; NaN if there is none.

    The error spans the stretch from where the expression first comes within its bar of zero to where it
    leaves it on the other side.
    """
    setting, variants, expression, line = asked.setting, asked.variants, asked.expression, section(asked)
    axis = int(asked.is_free.argmax())

    def sampled(along: Array) -> _Samples:
        points, density, _ = line.place(along[:, None])
        found, inside = np.full((2, len(along)), np.nan), density > 0
        if not inside.any():
            raise ProblemError(NOTHING_SELECTED)
        found[:, inside] = variants.with_bars(asked.program, points[inside])
        return _Samples(along, setting.frame.to_user(points)[:, axis], *found)

    def at(time: float) -> tuple[float, float]:
        _, _, (value,), (bar,) = sampled(np.array([time]))
        return value, bar

    places, is_in_time = _first_places(asked, axis), axis == setting.time_axis
    points = line.place(places[:, None]).points
    if is_in_time and order_of([expression]):
        is_kept = past_impulses(setting, points[:, -1]) == points[:, -1]
        if setting.timed and abs(setting.body.shape.level(points[:1, :-1])[0]) < ON_WALL:
            is_kept &= places >= past_a_leap(at, expression, variants)
        places = places[is_kept]
    samples = sampled(places)
    sizes = np.abs(samples.value[np.isfinite(samples.value) & (samples.along > AT_START)])
    typical, high, highest = np.quantile(sizes, [0.5, HIGH, 1]) if len(sizes) else np.zeros(3)
    huge = max(POLE * typical, high)
    is_quotient = any(own.exponent < 0 for own in occurrences("^", [expression]))
    rounding = LINE_ROUNDING * (min(highest, huge) if is_quotient else highest)
    samples = _closer_at_edges(_closer_at_dips(samples, sampled), sampled, rounding)
    if is_quotient:
        samples = _without_poles(samples, typical, huge)
    if is_in_time and order_of([expression]) and isinstance(variants.layout, Slabs):
        samples = _with_first_step_doubted(samples, variants.layout.ends[0])
    astray = ASTRAY * abs(setting.frame.scale[axis]) if variants.is_on_cells else 0.0
    side = np.sign(samples.value[0]) * (is_in_time and abs(samples.value[0]) > OFF_LEVEL * typical)
    if order_of([expression]):  # A derivative may start with no digit, and so on either side.
        side = abs(side) * np.sign(samples.value[np.argmax(np.abs(samples.value) > CLEAR * samples.bar)])
    place, error = _first_zero(samples.position, samples.value, samples.bar + rounding, astray, side)
    if error < np.inf and _is_grazed(samples.value, samples.bar + rounding, typical):
        variants.is_lost = True
    return place, error


def _is_grazed(value: Array, bar: Array, typical: float) -> bool:
    """Say whether an expression comes within a wide bar of zero and goes back, so that it may never have been zero."""
    sides = np.sign(value) * (np.abs(value) > CLEAR * bar)
    clear = np.flatnonzero(np.abs(sides) == 1)
    if len(np.unique(sides[clear])) != 1:
        return False
    between = slice(clear[0], clear[-1])
    is_near = np.abs(value[between]) <= bar[between]
    return bool(is_near.any() and (bar[between][is_near] > EXACT_TOUCH * typical).all())


def _with_first_step_doubted(samples: _Samples, end: float) -> _Samples:
    """Give a derivative its whole swing in the first step as its bar there, if it has no digit in that step."""
    is_first = samples.along < end
    if not is_first.any():
        return samples
    swing, widest = np.ptp(samples.value[is_first]), samples.bar[is_first].max()
    is_doubted = is_first & (widest > NO_DIGIT * swing)
    return samples._replace(bar=np.where(is_doubted, max(swing, widest), samples.bar))


def _without_poles(samples: _Samples, typical: float, huge: float) -> _Samples:
    """Return the samples of a quotient, without its 0/0 at the start, and with no change of sign at a pole."""
    along, _, value, bar = samples
    is_undefined = (along < AT_START) & ~(np.abs(value) > CLEAR * bar) & ~(bar < OFF_LEVEL * typical)
    is_huge = np.abs(value) > huge
    flips = np.append(0, np.cumsum(is_huge[1:] & is_huge[:-1] & (value[1:] * value[:-1] < 0)))
    found = samples._replace(value=value * (-1.0) ** flips, bar=np.where(is_huge, 0.0, bar))
    return _Samples(*np.array(found)[:, np.flatnonzero(is_undefined).max(initial=-1) + 1 :])


def past_a_leap(sample: Callable[[float], Sequence[float]], expression: Node, variants: Variants) -> float:
    """Return the unit time from which a zero is looked for. `sample` gives a value and its bar at such a time.

    After a sudden start a flux leaps, and then falls; so does a maximum less a minimum. The first step draws that leap
    as a rise with no digit, on which the flux has none of the values that it passes.
    """
    first, field = variants.setting.first_time, variants.layout
    if not (isinstance(field, Slabs) and (order_of([expression]) or "search" in expression.ops)):
        return first
    (before, bar), (after, _) = sample(first), sample(field.ends[0])
    if not (before * after < 0 and bar > NO_DIGIT * abs(after - before)):
        return first
    for end in field.ends[:-1].tolist():
        value, bar = sample(end)
        if value * after <= 0:
            return float(field.ends[0])
        if abs(value) > CLEAR * bar:
            return end if (sample(min(LATER * end, field.ends[-1]))[0] - value) * value < 0 else first
    return first


def _first_places(asked: Asked, axis: int) -> Array:
    """Return places from 0 to 1, with enough in every narrow feature, window of time and cell."""
    setting, field = asked.setting, asked.variants.layout
    surveyed, _ = survey(section(asked), feature_offsets(asked))
    found = np.union1d(LINE, surveyed)
    if isinstance(field, Windows) and axis == setting.space_dim:
        ends = np.array([0, *field.breaks, 1])
        found = np.union1d(found, np.linspace(ends[:-1], ends[1:], IN_WINDOW))
    in_cells = survey_of_cells(asked)[0][:, axis]
    low, high = setting.unit_box[:, axis]
    found = np.union1d(found, ((in_cells - low) / (high - low)).clip(0, 1))
    return found[np.diff(found, prepend=-1) > DISTINCT]


def _closer_at_dips(samples: _Samples, sampled: Sampler) -> _Samples:
    for _ in range(DIP_PASSES):
        dips = _dips(samples)
        if not len(dips):
            break
        between = np.linspace(samples.along[dips - 1], samples.along[dips + 1], IN_DIP + 2)[1:-1]
        samples = samples.with_more(sampled(between.ravel()))
    return samples


def _dips(samples: _Samples) -> Array:
    """The samples beside which the expression may come within its bar of zero, and go back unseen."""
    along, _, value, bar = samples
    size, steps = np.abs(value), np.diff(along)
    bend = np.abs(np.diff(np.diff(value) / steps)) / (steps[1:] + steps[:-1])
    fall = bend * np.maximum(steps[1:], steps[:-1]) ** 2  # four times what a parabola can
    is_lowest = (size[1:-1] <= size[:-2]) & (size[1:-1] <= size[2:]) & (value[:-2] * value[2:] > 0)
    return 1 + np.flatnonzero(is_lowest & (bar[1:-1] < size[1:-1]) & (size[1:-1] < fall + bar[1:-1]))


def _closer_at_edges(samples: _Samples, sampled: Sampler, rounding: float) -> _Samples:
    """Where the expression changes sign, comes within its bar of zero, or has no value any more."""
    for _ in range(EDGE_PASSES):
        along, _, value, bar = samples
        states = np.array([np.isnan(value), value > 0, value < 0, np.abs(value) > bar + rounding])
        changes = (states[:, 1:] != states[:, :-1]).any(axis=0)
        edges = np.flatnonzero(changes & (np.diff(along) > LINE_ROUNDING))[:MOST_EDGES]
        if not len(edges):
            break
        between = np.linspace(along[edges], along[edges + 1], IN_EDGE + 1)
        samples = samples.with_more(sampled(between.ravel()))
    return samples


def _first_zero(position: Array, value: Array, bar: Array, astray: float, side: float) -> tuple[float, float]:
    """Return the first zero and its error, to which `astray` is added if the expression jumps past zero.

    One that starts within its bar of zero is zero there, unless `side` is the sign that it is known to start with.
    """
    is_near = np.abs(value) <= bar
    crosses = np.append(np.sign(value[1:]) * np.sign(value[:-1]) <= 0, False)
    may_be_zero = is_near | crosses
    if not may_be_zero.any():
        return np.nan, np.nan
    start = int(np.argmax(may_be_zero))
    # A bar may touch the level and then narrow, well before the level is passed. The answer may be either.
    side = np.sign(value[start - 1]) if start else side
    passed = max(start, int(np.argmax(crosses))) if abs(side) == 1 else start
    # Rounding makes `is_near` flicker at the edge of the bar, so the stretch lasts until it is well clear.
    is_clear, since = np.append(~(np.abs(value) <= CLEAR * bar), True), start
    # So may a ripple within the bar pass the level, and come back.
    sides = (side * value * is_clear[:-1])[start:]
    if is_near[start] and (beyond := np.flatnonzero(sides < 0)).size:
        since += int(np.flatnonzero(sides[: beyond[0]] > 0).max(initial=0))
        passed = max(passed, since + int(np.argmax(crosses[since:])))
    cleared = passed + 1 + int(np.argmax(is_clear[passed + 1 :]))
    last = int(np.flatnonzero(may_be_zero[:cleared])[-1])
    end = min(last + 1, len(value) - 1)
    zeros = np.flatnonzero(crosses[since : end + 1])
    index = since + int(zeros[0] if len(zeros) else np.nanargmin(np.abs(value[since : end + 1])))
    before = max(start - 1, 0) if is_near[start] else start
    error = np.abs(position[[before, end]] - position[index]).max()
    if start and is_near[start] and not (side * value < -bar)[start:].any():
        along = np.flatnonzero(np.isfinite(value[: start + 1]))
        places, gaps = np.abs(position[along] - position[0]), np.abs(value[along])
        distance, doubt = arrival(lambda place: np.interp(place, places, gaps), places, gaps, bar[start])
        if not error <= doubt < np.inf:
            return position[0] + distance * np.sign(position[-1] - position[0]), doubt + astray
    return position[index], error if is_near[index] else error + astray


def arrival(gap: Callable[[float], float], places: Array, gaps: Array, bar: float) -> tuple[float, float]:
    """Return where an expression that comes within its `bar` of zero, and never passes it, is zero; and the error.

    `gap` gives its size at a place, and is `gaps` at the rising `places`, of which the last is within the bar. One that
    arrives as a power, as a tank runs dry, falls by each further factor in a shorter stretch, and those are summed as a
    geometric series (Aitken's extrapolation). One that only decays does not, and the error is then infinite.
    """
    from scipy.optimize import brentq  # slow to import, and seldom needed

    lowest = NEAREST * max(bar, gaps[-1])
    highest = min(gaps.max() / 2, WIDEST_APPROACH * lowest)
    if not 0 < lowest < highest:
        return places[-1], np.inf
    bracket, precision = (places[gaps > highest][-1], places[-1]), LINE_ROUNDING * places[-1]
    levels = np.geomspace(highest, lowest, 4)
    found = [brentq(lambda at, own: gap(at) - own, *bracket, (level,), precision) for level in levels]
    stretches = np.abs(np.diff(found)) + precision
    earlier, ratio = stretches[1:] / stretches[:-1]
    if stretches[-1] > SUDDEN * precision and ratio > min(UNHURRIED, SLOWING * earlier):
        return places[-1], np.inf
    rest = stretches[-1] * min(ratio, UNHURRIED) / (1 - min(ratio, UNHURRIED))
    return found[-1] + rest, ARRIVAL_SAFETY * max(rest, places[-1] - found[-1])
