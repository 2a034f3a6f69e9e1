"""Where a solution is largest or smallest."""

from __future__ import annotations

import itertools
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.geometry.panels import evenly
from pinnwright.geometry.patches import LOW_DIMENSION, Patch
from pinnwright.language.nodes import walk
from pinnwright.language.ranges import STEEP
from pinnwright.results import narrow_features
from pinnwright.results.asked import Asked, Mask
from pinnwright.results.local_search import ascend, other_tops, summit
from pinnwright.results.pieces import materials
from pinnwright.results.poles import error_near_a_pole
from pinnwright.results.surveys import NOTHING_SELECTED, is_inside, section, survey, survey_of_cells
from pinnwright.results.thresholds import jumping_levels, moving_levels
from pinnwright.results.unbounded import error_at_a_point, is_passed
from pinnwright.results.variants import Function, Variants

STARTS = 5  # hills that are climbed
TILE_STARTS = 10  # more on cells, where one hill may span several tiles
APART = 0.1  # in a patch's cube, the least distance between two starts
IN_TILE = 0.1  # of a tile: about the spacing of its survey
IN_BOX = 40  # points in a box round a narrow feature, which six along each axis are known to see
SHARE_OF_BAR = 0.05  # a climb stops once its own error is this much of the solution's
TOP_ROUNDING = 1e-13  # of the height
FLAT = 1e-10  # of the height: a lower hill is rounding, even where the solution has no bar
SAME_HILL = 1e-6  # of the height: in high dimension, climbs of one hill end so near to each other
MOST_LINES, ON_LINE = 200, 33  # from a top in high dimension, and the points on each
RAYS, ALONG_RAY = 40, np.linspace(0, 1, 21)  # from the centre of a bump or a hole, and places on each
MAY_PEAK = STEEP | {"call", "where", "join"}
ON_PEAK = 1e-5  # of the domain: the first step from a point on such a peak, which should not leave it
DIGITS = np.arange(3, 10)  # to which the place of a top may be rounded


class Start(NamedTuple):
    height: float
    patch: Patch
    place: Array  # on the patch's cube
    spacing: Array  # of the survey there


def _heights(asked: Asked, points: Array) -> Array:
    """Return the expression times the search's sign; -inf where it has no value, or is left out."""
    heights = asked.sign * asked.at(points)
    for mask in asked.masks:
        heights[mask(points)] = np.nan
    return np.where(np.isnan(heights), -np.inf, heights)


def _heights_on(asked: Asked, patch: Patch, cube: Array) -> Array:
    """Return the same on a patch's cube, with -inf outside the domain."""
    points, density, _ = patch.place(cube)
    kept = np.full(len(cube), True) if patch.smooth and patch.dim else density > 0
    heights = np.full(len(cube), -np.inf)
    if kept.any():
        heights[kept] = _heights(asked, points[kept])
    return heights


def _in_cube(asked: Asked, point: Array, box: Array) -> Array:
    """Return the place of a unit point in the cube of a box's section."""
    return ((point - box[0]) / (box[1] - box[0]))[asked.is_free]


def extreme(asked: Asked) -> tuple[Array, float, Array]:
    """Return a maximum or a minimum by variant, the error of the search, and the user's point."""
    setting, variants, sign = asked.setting, asked.variants, asked.sign
    if not variants.has_reached(asked.fixed.get(setting.dim - 1, 1.0)):
        return np.full(len(variants), np.nan), np.nan, np.full(setting.dim, np.nan)
    starts = _surveyed_starts(asked) + _starts_in_boxes(asked) + _starts_on_peaks(asked)
    if not starts:
        raise ProblemError(NOTHING_SELECTED)
    starts.sort(key=lambda own: -own.height)
    _, bars = variants.with_bars(asked.program, starts[0].patch.place(starts[0].place[None]).points)
    bar = float(np.nan_to_num(bars[0], posinf=0))
    enough = SHARE_OF_BAR * bar
    tops, doubts = _climbed(asked, starts, enough)
    if 0 < asked.is_free.sum() <= LOW_DIMENSION:
        tops, doubts = _with_other_hills(asked, tops, doubts, bar)
    elif asked.is_free.any() and _has_several_hills(asked, starts, tops, doubts + bar):
        doubts = doubts + np.inf
    # Toward a jump, one side may rise above all the other, though each of its surveyed points is lower.
    for level, side in itertools.product(jumping_levels(asked.expression), (1, -1)):
        part = replace(asked, masks=(*asked.masks, _not_positive(variants.function(level * side))))
        if highest := _surveyed_starts(part)[:STARTS]:
            more, more_doubts = _climbed(part, highest, enough)
            tops, doubts = np.vstack([tops, more]), np.append(doubts, more_doubts)
    values, pointwise = variants.at_points(asked.program, tops)
    best = np.argmax(sign * values[0])
    top, doubt = tops[best], doubts[best] + TOP_ROUNDING * abs(values[0, best])
    place = _roundest(asked, top, sign * values[0, best], max(np.nan_to_num(doubt, posinf=0), enough))
    peaks, error = sign * (sign * values).max(axis=1), doubt + pointwise[best]
    if is_passed(asked, top):
        return peaks, np.inf, place
    error += error_near_a_pole(variants, asked.expression, top[None])
    return peaks, error + error_at_a_point(asked, top[None], error + float(variants.bar(peaks))), place


def _not_positive(level: Function) -> Mask:
    return lambda points: level(points) <= 0


def _surveyed_starts(asked: Asked) -> list[Start]:
    if asked.variants.is_on_cells:
        return _highest_in(asked, *survey_of_cells(asked))
    return _starts_on_patches(asked) + _starts_at_centres(asked)


def _starts_on_peaks(asked: Asked) -> list[Start]:
    """Return a point on each narrow peak that the solution's own value picks out.

    Where a branch of a choice is flat and leads nowhere, the other may hold only round the extreme of its level.
    """
    setting, variants, found = asked.setting, asked.variants, []
    if not asked.is_free.any():
        return []
    plain = Variants(setting, variants.solution, None)
    for earlier in variants.results:
        plain.record(np.full(len(plain), earlier[0]), 0.0)
    functions = (own for own in walk([asked.expression]) if own.op in MAY_PEAK)
    lowest = [offset * offset for offset in narrow_features.peaks_in_solution(functions, variants)]
    lowest += [level * sign for level in moving_levels(asked.expression, LOW_DIMENSION) for sign in (1, -1)]
    for own in lowest:
        point = setting.frame.to_unit(extreme(Asked("minimum", own, asked.fixed, plain))[2])
        cube = _in_cube(asked, point, setting.unit_box).clip(0, 1)
        (height,) = _heights(asked, point[None])
        found.append(Start(height, section(asked), cube, np.full(len(cube), ON_PEAK)))
    return found


def _starts_at_centres(asked: Asked) -> list[Start]:
    """Return the highest point on a few rays from each centre of radial units, which no random point comes near."""
    setting, found, in_space = asked.setting, [], np.arange(asked.setting.dim) < asked.setting.space_dim
    for centre in narrow_features.radial_centres(asked.variants):
        ends, shares = asked.scatter(RAYS), np.where(in_space & asked.is_free, ALONG_RAY[:, None, None], 1.0)
        points = (centre + shares * (ends - centre)).reshape(-1, setting.dim)
        found += _highest_in(asked, points, np.zeros(len(points), int), [setting.unit_box])
    return found


def _starts_in_boxes(asked: Asked) -> list[Start]:
    """Return starts in the boxes round the narrow features of the expression's data that hold the fixed coordinates."""
    boxes, axes = narrow_features.narrow_boxes(asked.expression, asked.setting), list(asked.fixed)
    places = np.array(list(asked.fixed.values()))
    boxes = boxes[((boxes[:, 0, axes] <= places) & (places <= boxes[:, 1, axes])).all(axis=1)]
    if not len(boxes):
        return []
    points = np.concatenate(boxes[:, :1] + np.diff(boxes, axis=1) * evenly(IN_BOX, asked.setting.dim))
    points[:, axes] = places
    return _highest_in(asked, points, np.arange(len(boxes)).repeat(IN_BOX), list(boxes))


def _highest_in(asked: Asked, points: Array, tiles: Array, boxes: list[Array]) -> list[Start]:
    """Return the highest of the points in each of the highest boxes. `tiles` numbers each point's box."""
    inside = is_inside(asked.setting, points)
    points, tiles, found = points[inside], tiles[inside], list[Start]()
    heights = _heights(asked, points)
    while len(found) < TILE_STARTS and heights.max(initial=-np.inf) > -np.inf:
        best = np.argmax(heights)
        box = boxes[tiles[best]]
        cube = _in_cube(asked, points[best], box)
        found.append(Start(heights[best], section(asked, box), cube, np.full(len(cube), IN_TILE)))
        heights[tiles == tiles[best]] = -np.inf
    return found


def _starts_on_patches(asked: Asked) -> list[Start]:
    """The highest points that lie apart, highest first."""
    features, found = narrow_features.feature_offsets(asked), []
    for patch in _patches(asked):
        cube, spacing = survey(patch, features)
        heights = _heights_on(asked, patch, cube)
        for _ in range(STARTS):
            best = np.argmax(heights)
            if heights[best] > -np.inf:
                found.append(Start(heights[best], patch, cube[best], spacing[best]))
                heights[np.abs(cube - cube[best]).max(axis=1, initial=0) < APART] = -np.inf
    return sorted(found, key=lambda start: -start.height)[:STARTS]


def _patches(asked: Asked) -> list[Patch]:
    if not asked.is_free[: asked.setting.space_dim].all():
        return [section(asked)]
    found = [patch for body, _ in materials(asked.variants) for patch in body.interior + body.boundary]
    span = (0.0, 1.0) if asked.time is None else (asked.time, asked.time)
    return [patch.during(*span) for patch in found] if asked.setting.timed else found


def _climbed(asked: Asked, starts: list[Start], enough: float) -> tuple[Array, Array]:
    """From each start, the unit point of a top and the doubt in its height."""
    tops, doubts, record = [], [], -np.inf
    for _, patch, start, spacing in starts:
        height = partial(_heights_on, asked, patch)
        if patch.dim <= LOW_DIMENSION:
            top, doubt = summit(height, start, spacing, enough, record)
        else:
            top, doubt = ascend(height, start)
        record = max(record, height(top[None])[0])
        tops.append(patch.place(top[None]).points[0])
        doubts.append(doubt)
    return np.array(tops), np.array(doubts)


def _with_other_hills(asked: Asked, tops: Array, doubts: Array, bar: float) -> tuple[Array, Array]:
    """More tops and their doubts, if there are several hills. `bar` is that of a height."""
    whole, heights = section(asked), _heights(asked, tops)
    highest = _in_cube(asked, tops[heights.argmax()], asked.setting.unit_box)
    noise = bar + FLAT * abs(heights.max())
    found = other_tops(partial(_heights_on, asked, whole), highest, noise, SHARE_OF_BAR * bar)
    if found is None:
        return tops, doubts
    more, more_doubts, left_out = found
    tops, doubts = np.vstack([tops, whole.place(more).points]), np.append(doubts, more_doubts)
    heights = _heights(asked, tops)
    is_lower = heights + doubts < heights.max()
    # A climb that never settled may be the highest by luck. One that did, to the same height, knows better.
    doubts[heights.argmax()] = doubts[~is_lower].min()
    return tops, doubts + left_out


def _has_several_hills(asked: Asked, starts: list[Start], tops: Array, doubts: Array) -> bool:
    """In high dimension no survey would then find the highest. They show as climbs of one patch that end at different
    heights, or as a rise on a line from the highest top, along an axis or toward a corner."""
    heights, setting = _heights(asked, tops), asked.setting
    best = heights.argmax()
    slack = doubts + doubts[best] + SAME_HILL * abs(heights[best])
    is_beside = np.array([own.patch is starts[best].patch for own in starts])
    (low, high), top, is_along = setting.unit_box, tops[best], np.eye(setting.dim, dtype=bool)
    ends = np.vstack([np.where(is_along, low, top), np.where(is_along, high, top), low, high])
    ends = ends[np.linspace(0, len(ends) - 1, min(len(ends), MOST_LINES)).astype(int)]
    steps = np.linspace(0, 1, ON_LINE)[:, None, None] * (ends - top) * asked.is_free
    lines = top + steps.reshape(-1, setting.dim)
    is_higher = _heights(asked, lines[setting.contains(lines)]) > heights[best] + slack[best]
    return bool(is_higher.any() or (is_beside & (heights < heights[best] - slack)).any())


def _roundest(asked: Asked, top: Array, height: float, doubt: float) -> Array:
    """The user's point with the fewest digits that is as good as the top, whose own last ones are noise."""
    frame, user = asked.setting.frame, asked.setting.frame.to_user(top)
    digits = DIGITS[:, None] - np.floor(np.log10(np.abs(frame.scale))).astype(int)
    rounded = np.array([list(map(round, user.tolist(), row)) for row in digits.tolist()]) + 0.0  # not -0
    rounded = np.where(asked.is_free, rounded, user)
    rounded = np.vstack([rounded[asked.setting.contains(frame.to_unit(rounded))], user])
    is_as_good = np.abs(_heights(asked, frame.to_unit(rounded)) - height) <= doubt
    return rounded[is_as_good][0] if is_as_good.any() else user
