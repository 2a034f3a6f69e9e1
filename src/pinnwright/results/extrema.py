"""Where a solution is largest or smallest."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.geometry.panels import evenly
from pinnwright.geometry.patches import LOW_DIMENSION, Patch
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node, walk
from pinnwright.language.ranges import STEEP
from pinnwright.results.integrals import materials
from pinnwright.results.local_search import ascend, other_tops, summit
from pinnwright.results.narrow_features import (
    feature_offsets,
    narrow_boxes,
    peaks_in_solution,
    radial_centres,
)
from pinnwright.results.poles import error_near_a_pole
from pinnwright.results.surveys import NOTHING_SELECTED, is_inside, section, survey, survey_of_cells
from pinnwright.results.thresholds import jumping_levels, moving_levels
from pinnwright.results.unbounded import error_at_a_corner, is_passed_at_a_corner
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

Mask = Callable[[Array], Array]  # tells which of some unit points are left out


class Start(NamedTuple):
    height: float
    patch: Patch
    place: Array  # on the patch's cube
    spacing: Array  # of the survey there


class _Landscape(NamedTuple):
    """An expression times a sign, with some unit coordinates fixed."""

    program: Program
    sign: float
    fixed: dict[int, float]
    variants: Variants
    masks: Sequence[Mask]

    def at(self, points: Array) -> Array:
        heights = self.sign * self.variants.evaluate(self.program, points, alone=True)[0]
        for mask in self.masks:
            heights[mask(points)] = np.nan
        return heights

    def on(self, patch: Patch, cube: Array) -> Array:
        """The heights on a patch's cube; -inf outside the domain, and where there is no value."""
        points, density, _ = patch.place(cube)
        kept = np.full(len(cube), True) if patch.smooth and patch.dim else density > 0
        heights = np.full(len(cube), -np.inf)
        if kept.any():
            heights[kept] = self.at(points[kept])
        return np.where(np.isnan(heights), -np.inf, heights)


def extreme(
    expression: Node,
    sign: float,
    fixed: dict[int, float],
    variants: Variants,
    masks: Sequence[Mask] = (),
) -> tuple[Array, float, Array]:
    """Return the maximum (sign 1) or minimum (-1) by variant, the error of the search, and the user's point.

    The search leaves out what any of the `masks` does.
    """
    setting, program = variants.setting, Program.of([expression])
    if not variants.has_reached(fixed.get(setting.dim - 1, 1.0)):
        return np.full(len(variants), np.nan), np.nan, np.full(setting.dim, np.nan)
    landscape = _Landscape(program, sign, fixed, variants, masks)
    starts = _surveyed_starts(landscape, expression)
    starts += _starts_in_boxes(landscape, narrow_boxes(expression, setting))
    starts = sorted(starts + _starts_on_peaks(landscape, expression), key=lambda own: -own.height)
    if not starts:
        raise ProblemError(NOTHING_SELECTED)
    _, bars = variants.with_bars(program, starts[0].patch.place(starts[0].place[None]).points)
    bar = float(np.nan_to_num(bars[0], posinf=0))
    enough = SHARE_OF_BAR * bar
    tops, doubts = _climbed(landscape, starts, enough)
    if 0 < setting.dim - len(fixed) <= LOW_DIMENSION:
        tops, doubts = _with_other_hills(landscape, tops, doubts, bar)
    elif setting.dim - len(fixed) > LOW_DIMENSION and _has_several_hills(
        landscape, starts, tops, doubts + bar
    ):
        doubts = doubts + np.inf
    # Toward a jump, one side may rise above all the other, though each of its surveyed points is lower.
    for level, side in itertools.product(jumping_levels(expression), (1, -1)):
        part = landscape._replace(masks=(*masks, _not_positive(variants.function(level * side))))
        if highest := _surveyed_starts(part, expression)[:STARTS]:
            more, more_doubts = _climbed(part, highest, enough)
            tops, doubts = np.vstack([tops, more]), np.append(doubts, more_doubts)
    values, pointwise = variants.at_points(program, tops)
    best = np.argmax(sign * values[0])
    doubt = doubts[best] + TOP_ROUNDING * abs(values[0, best])
    place = _roundest(
        landscape, tops[best], sign * values[0, best], max(np.nan_to_num(doubt, posinf=0), enough)
    )
    peaks, error = sign * (sign * values).max(axis=1), doubt + pointwise[best]
    if is_passed_at_a_corner(variants, expression, sign, fixed, tops[best]):
        return peaks, np.inf, place
    error += error_near_a_pole(variants, expression, tops[best, None])
    whole = error + float(variants.bar(peaks))
    return peaks, error + error_at_a_corner(variants, program, tops[best, None], whole), place


def _not_positive(level: Function) -> Mask:
    return lambda points: level(points) <= 0


def _surveyed_starts(landscape: _Landscape, expression: Node) -> list[Start]:
    variants = landscape.variants
    if variants.is_on_cells:
        return _highest_in(landscape, *survey_of_cells(variants, landscape.fixed))
    features = feature_offsets(expression, variants)
    return _starts_on_patches(landscape, features) + _starts_at_centres(landscape)


def _starts_on_peaks(landscape: _Landscape, expression: Node) -> list[Start]:
    """Return a point on each narrow peak that the solution's own value picks out.

    Where a branch of a choice is flat and leads nowhere, the other may hold only round the extreme of its level.
    """
    variants, fixed, found = landscape.variants, landscape.fixed, []
    setting, functions = variants.setting, (own for own in walk([expression]) if own.op in MAY_PEAK)
    if len(fixed) >= setting.dim:
        return []
    (low, high), plain = setting.unit_box, Variants(setting, variants.solution, None)
    for earlier in variants.results:
        plain.record(np.full(len(plain), earlier[0]), 0.0)
    lowest = [offset * offset for offset in peaks_in_solution(functions, variants)]
    lowest += [level * sign for level in moving_levels(expression, LOW_DIMENSION) for sign in (1, -1)]
    for own in lowest:
        point = setting.frame.to_unit(extreme(own, -1, fixed, plain)[2])
        cube = np.delete((point - low) / (high - low), list(fixed)).clip(0, 1)
        found.append(
            Start(landscape.at(point[None])[0], section(setting, fixed), cube, np.full(len(cube), ON_PEAK))
        )
    return found


def _starts_at_centres(landscape: _Landscape) -> list[Start]:
    """Return the highest point on a few rays from each centre of radial units, which no random point comes near."""
    setting, found = landscape.variants.setting, []
    for centre in radial_centres(landscape.variants.layout):
        points = setting.scatter(RAYS) - centre * (np.arange(setting.dim) < setting.space_dim)
        shares = np.where(np.arange(setting.dim) < setting.space_dim, ALONG_RAY[:, None, None], 1.0)
        points = (centre + shares * points).reshape(-1, setting.dim)
        points[:, list(landscape.fixed)] = list(landscape.fixed.values())
        found += _highest_in(landscape, points, np.zeros(len(points), int), [setting.unit_box])
    return found


def _starts_in_boxes(landscape: _Landscape, boxes: Array) -> list[Start]:
    """Return the highest point of each of the highest boxes that hold the fixed coordinates."""
    axes, places = list(landscape.fixed), np.array(list(landscape.fixed.values()))
    boxes = boxes[((boxes[:, 0, axes] <= places) & (places <= boxes[:, 1, axes])).all(axis=1)]
    if not len(boxes):
        return []
    cube = evenly(IN_BOX, boxes.shape[2])
    points = (boxes[:, :1] + np.diff(boxes, axis=1) * cube).reshape(-1, boxes.shape[2])
    points[:, axes] = places
    return _highest_in(landscape, points, np.arange(len(boxes)).repeat(len(cube)), list(boxes))


def _highest_in(landscape: _Landscape, points: Array, tiles: Array, boxes: list[Array]) -> list[Start]:
    """Return the highest of the points in each of the highest boxes. `tiles` numbers each point's box."""
    setting, fixed = landscape.variants.setting, landscape.fixed
    inside = is_inside(setting, points)
    points, tiles, found = points[inside], tiles[inside], list[Start]()
    heights = np.nan_to_num(landscape.at(points), nan=-np.inf)
    while len(found) < TILE_STARTS and heights.max(initial=-np.inf) > -np.inf:
        best = np.argmax(heights)
        box = boxes[tiles[best]]
        cube = np.delete((points[best] - box[0]) / (box[1] - box[0]), list(fixed))
        found.append(Start(heights[best], section(setting, fixed, box), cube, np.full(len(cube), IN_TILE)))
        heights[tiles == tiles[best]] = -np.inf
    return found


def _starts_on_patches(landscape: _Landscape, features: list[Function]) -> list[Start]:
    """The highest points that lie apart, highest first."""
    found = []
    for patch in _patches(landscape.variants, landscape.fixed):
        cube, spacing = survey(patch, features)
        heights = landscape.on(patch, cube)
        for _ in range(STARTS):
            best = np.argmax(heights)
            if heights[best] > -np.inf:
                found.append(Start(heights[best], patch, cube[best], spacing[best]))
                heights[np.abs(cube - cube[best]).max(axis=1, initial=0) < APART] = -np.inf
    return sorted(found, key=lambda start: -start.height)[:STARTS]


def _patches(variants: Variants, fixed: dict[int, float]) -> list[Patch]:
    setting = variants.setting
    if any(axis < setting.space_dim for axis in fixed):
        return [section(setting, fixed)]
    bodies = [body for body, _ in materials(variants.layout, setting)]
    found = [patch for body in bodies for patch in body.interior + body.boundary]
    start, end = (fixed.get(setting.space_dim, default) for default in (0.0, 1.0))
    return [patch.during(start, end) for patch in found] if setting.timed else found


def _climbed(landscape: _Landscape, starts: list[Start], enough: float) -> tuple[Array, Array]:
    """From each start, the unit point of a top and the doubt in its height."""
    tops, doubts, record = [], [], -np.inf
    for _, patch, start, spacing in starts:
        height = partial(landscape.on, patch)
        if patch.dim <= LOW_DIMENSION:
            top, doubt = summit(height, start, spacing, enough, record)
        else:
            top, doubt = ascend(height, start)
        record = max(record, height(top[None])[0])
        tops.append(patch.place(top[None]).points[0])
        doubts.append(doubt)
    return np.array(tops), np.array(doubts)


def _with_other_hills(landscape: _Landscape, tops: Array, doubts: Array, bar: float) -> tuple[Array, Array]:
    """More tops and their doubts, if there are several hills. `bar` is that of a height."""
    setting, heights = landscape.variants.setting, landscape.at(tops)
    whole, (low, high) = section(setting, landscape.fixed), setting.unit_box
    highest = np.delete((tops[heights.argmax()] - low) / (high - low), list(landscape.fixed))
    noise = bar + FLAT * abs(heights.max())
    found = other_tops(partial(landscape.on, whole), highest, noise, SHARE_OF_BAR * bar)
    if found is None:
        return tops, doubts
    more, more_doubts, left_out = found
    tops, doubts = np.vstack([tops, whole.place(more).points]), np.append(doubts, more_doubts)
    heights = landscape.at(tops)
    is_lower = heights + doubts < heights.max()
    # A climb that never settled may be the highest by luck. One that did, to the same height, knows better.
    doubts[heights.argmax()] = doubts[~is_lower].min()
    return tops, doubts + left_out


def _has_several_hills(landscape: _Landscape, starts: list[Start], tops: Array, doubts: Array) -> bool:
    """In high dimension no survey would then find the highest. They show as climbs of one patch that end at different
    heights, or as a rise on a line from the highest top, along an axis or toward a corner."""
    heights, setting = landscape.at(tops), landscape.variants.setting
    best = heights.argmax()
    slack = doubts + doubts[best] + SAME_HILL * abs(heights[best])
    is_beside = np.array([own.patch is starts[best].patch for own in starts])
    (low, high), top = setting.unit_box, tops[best]
    ends = np.vstack(
        [*(np.where(np.eye(setting.dim, dtype=bool), own, top) for own in (low, high)), low, high]
    )
    ends = ends[np.linspace(0, len(ends) - 1, min(len(ends), MOST_LINES)).astype(int)]
    ends[:, list(landscape.fixed)] = top[list(landscape.fixed)]
    lines = (top + np.linspace(0, 1, ON_LINE)[:, None, None] * (ends - top)).reshape(-1, setting.dim)
    is_higher = landscape.at(lines[setting.contains(lines)]) > heights[best] + slack[best]
    return bool(is_higher.any() or (is_beside & (heights < heights[best] - slack)).any())


def _roundest(landscape: _Landscape, top: Array, height: float, doubt: float) -> Array:
    """The user's point with the fewest digits that is as good as the top, whose own last ones are noise."""
    setting, fixed = landscape.variants.setting, list(landscape.fixed)
    frame = setting.frame
    user = frame.to_user(top)
    digits = DIGITS[:, None] - np.floor(np.log10(np.abs(frame.scale))).astype(int)
    rounded = np.array([list(map(round, user.tolist(), row)) for row in digits.tolist()]) + 0.0  # not -0
    rounded[:, fixed] = user[fixed]
    rounded = np.vstack([rounded[setting.contains(frame.to_unit(rounded))], user])
    is_as_good = np.abs(landscape.at(frame.to_unit(rounded)) - height) <= doubt
    return rounded[is_as_good][0] if is_as_good.any() else user
