"""Where a solution is largest, and where it first reaches a value."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.mosaic import Mosaic
from pinnwright.discrete.fields import Windows
from pinnwright.errors import ProblemError
from pinnwright.geometry.panels import evenly, warped
from pinnwright.geometry.patches import LOW_DIMENSION, Patch, Placed
from pinnwright.geometry.slices import volume_rule
from pinnwright.geometry.surfaces import grid
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node
from pinnwright.problem.setting import Setting
from pinnwright.results.integrals import materials
from pinnwright.results.narrows import Gauge, gauges, graded
from pinnwright.results.variants import OFF_SURFACE, Variants
from pinnwright.slabs.field import Slabs

SURVEY = {0: 1, 1: 400, 2: 2500}  # points on a patch before climbing, by its dimension
SURVEY_OF_A_SOLID = 6000
STARTS = 5  # hills that are climbed
TILE_STARTS = 10  # more on cells, where one hill may span several tiles
ON_TILE = 1e-12
APART = 0.1  # in a patch's cube, the least distance between two starts
GENERATIONS = 70
SHARE_OF_BAR = 0.05  # a climb stops once its own error is this much of the solution's
INWARD = np.geomspace(1e-7, 0.1, 14)  # steps from a face of the cube, at which a higher point is looked for
POPULATION = 48  # for each dimension
IN_WINDOW = 100  # points in time, several for each turn that a window can hold
DIP_PASSES = 6  # each looks eight times closer at where a line comes near its level
LINE = np.concatenate([np.geomspace(1e-9, 1e-2, 200), np.linspace(0, 1, 2001)])  # dense near the start

Start = tuple[float, Patch, Array, Array]  # a height, and where on a patch's cube it is, to within what
Height = Callable[[Array], Array]  # on a patch's cube; -inf outside the domain


def _patches(variants: Variants, fixed: dict[int, float]) -> list[Patch]:
    setting = variants.setting
    if isinstance(variants.layout, Mosaic | Slabs):
        return []
    if set(fixed) <= {setting.space_dim}:
        bodies = [body for body, _ in materials(variants.layout, setting)]
        found = [patch for body in bodies for patch in body.interior + body.boundary]
        start, end = (fixed.get(setting.space_dim, default) for default in (0.0, 1.0))
        return [patch.during(start, end) for patch in found] if setting.timed else found
    return [_section(setting, fixed)]


def _section(setting: Setting, fixed: dict[int, float], box: Array = None) -> Patch:
    """A box, or else the domain's, with some coordinates fixed, masked where it is outside the domain."""
    free = [axis for axis in range(setting.dim) if axis not in fixed]
    low, high = (
        (np.where(np.array(free) < setting.space_dim, -1.0, 0.0), 1.0) if box is None else box[:, free]
    )

    def place(cube: Array) -> Placed:
        points = np.empty((len(cube), setting.dim))
        points[:, list(fixed)], points[:, free] = list(fixed.values()), low + (high - low) * cube
        points = setting.wrapped(points)
        inside = setting.body.shape.level(points[:, : setting.space_dim]) <= 1e-14 + setting.frame.grain
        return Placed(points, (inside & setting.contains(points)).astype(float))

    return Patch(len(free), place, smooth=False)


def _survey(patch: Patch, features: list[Gauge]) -> tuple[Array, Array]:
    """Points of the patch's cube, crowded at its ends and at narrow features, and their spacing."""
    cube = evenly(SURVEY.get(patch.dim, SURVEY_OF_A_SOLID), patch.dim)
    if patch.dim <= LOW_DIMENSION:
        cube = warped(cube)
    spacing, panels = np.full(cube.shape, 0.03), graded(patch, features, patch.place)
    if len(panels) == 1:
        return cube, spacing
    within = evenly(8**patch.dim, patch.dim)
    crowd = (panels.low[:, None] + panels.size[:, None] * within).reshape(-1, patch.dim)
    return np.vstack([cube, crowd]), np.vstack([spacing, np.repeat(panels.size / 8, len(within), axis=0)])


def _survey_of_tiles(
    field: Mosaic, fixed: dict[int, float], spacing: int = 1
) -> Iterator[tuple[Array, Array]]:
    """Each tile that holds the fixed coordinates, as its box and points all over it, `spacing` degrees apart."""
    atlas, axes, places = field.atlas, list(fixed), np.array(list(fixed.values()))
    degrees = dict(zip(atlas.tiles.tolist(), field.degrees[atlas.cells].tolist(), strict=True))
    for tile, degree in degrees.items():
        box = np.array([atlas.lows[tile], atlas.highs[tile]])
        low, high = box.copy()
        if ((low[axes] - ON_TILE <= places) & (places <= high[axes] + ON_TILE)).all():
            low[axes] = high[axes] = places
            own = [grid(low, high, degree // spacing + 2)]
            if atlas.surfaces_of(tile) and (high > low).any():
                # A thin part may lie between the points of a grid.
                own.append(volume_rule(low, high, atlas.surfaces_of(tile), degree // 2 // spacing + 1).points)
            yield box, np.concatenate(own)


def _survey_of_slabs(field: Slabs, fixed: dict[int, float], time: int) -> Iterator[tuple[Array, Array]]:
    """The same in space and time. A search over both takes fewer points, and leaves more to the climb."""
    in_space = {axis: place for axis, place in fixed.items() if axis != time}
    spacing = 1 if time in fixed or len(in_space) == time else 2
    for slab in filter(None, [field.at(fixed[time])]) if time in fixed else field.slabs:
        count = 2 * slab.profiles.shape[-1] // spacing**2 + 1
        times = [fixed[time]] if time in fixed else np.linspace(slab.start, slab.end, count)
        for box, points in _survey_of_tiles(slab.mosaic, in_space, spacing):
            both = np.column_stack([np.tile(points, (len(times), 1)), np.repeat(times, len(points))])
            yield np.column_stack([box, [slab.start, slab.end]]), both


def _survey_of_cells(variants: Variants, fixed: dict[int, float]) -> tuple[Array, Array, list[Array]]:
    """Points, the number of each one's box, and the boxes. A network has none."""
    field, setting, found = variants.layout, variants.setting, []
    if isinstance(field, Mosaic):
        found = list(_survey_of_tiles(field, fixed))
    elif isinstance(field, Slabs):
        found = list(_survey_of_slabs(field, fixed, setting.space_dim))
    points = np.concatenate([np.zeros((0, setting.dim)), *(own for _, own in found)])
    return points, np.repeat(np.arange(len(found)), [len(own) for _, own in found]), [box for box, _ in found]


def _starts_on_cells(
    program: Program, sign: float, fixed: dict[int, float], variants: Variants
) -> list[Start]:
    """The highest point of each of the highest tiles."""
    setting = variants.setting
    points, tiles, boxes = _survey_of_cells(variants, fixed)
    inside = setting.body.shape.level(points[:, : setting.space_dim]) <= 1e-14 + setting.frame.grain
    points, tiles, found = points[inside], tiles[inside], list[Start]()
    heights = np.nan_to_num(sign * variants.evaluate(program, points, alone=True)[0], nan=-np.inf)
    while len(found) < TILE_STARTS and heights.max(initial=-np.inf) > -np.inf:
        best = np.argmax(heights)
        box = boxes[tiles[best]]
        cube = np.delete((points[best] - box[0]) / (box[1] - box[0]), list(fixed))
        found.append((heights[best], _section(setting, fixed, box), cube, np.full(len(cube), 0.1)))
        heights[tiles == tiles[best]] = -np.inf
    return found


def extreme(
    expression: Node, sign: float, fixed: dict[int, float], variants: Variants
) -> tuple[Array, float, Array]:
    """The maximum (sign 1) or minimum (-1) by variant, the error of the search, and the user's point."""
    program = Program.of([expression])
    features = gauges(variants.layout, expression, variants.setting.frame)

    def height_on(patch: Patch) -> Height:
        def height(cube: Array) -> Array:
            points, density, _ = patch.place(cube)
            kept = np.full(len(cube), True) if patch.smooth and patch.dim else density > 0
            heights = np.full(len(cube), -np.inf)
            if kept.any():
                heights[kept] = sign * variants.evaluate(program, points[kept], alone=True)[0]
            return np.where(np.isnan(heights), -np.inf, heights)

        return height

    field = variants.layout
    if not variants.has_reached(fixed.get(variants.setting.dim - 1, 1.0)):
        return np.full(len(variants), np.nan), np.nan, np.full(variants.setting.dim, np.nan)  # not reached
    on_cells = isinstance(field, Mosaic | Slabs)
    starts = _starts_on_cells(program, sign, fixed, variants) if on_cells else []
    for patch in _patches(variants, fixed):
        cube, spacing = _survey(patch, features)
        heights = height_on(patch)(cube)
        for _ in range(STARTS):
            if heights[best := np.argmax(heights)] > -np.inf:
                starts.append((heights[best], patch, cube[best], spacing[best]))
                heights[np.abs(cube - cube[best]).max(axis=1, initial=0) < APART] = -np.inf
    if not starts:
        raise ProblemError("the search selects nothing. Check its coordinates against the domain.")
    starts.sort(key=lambda start: -start[0])
    values, pointwise = variants.at_points(program, starts[0][1].place(starts[0][2][None]).points)
    enough = SHARE_OF_BAR * float(np.nan_to_num(variants.bar(values) + pointwise, posinf=0)[0])
    tops, doubts, record = [], [], -np.inf
    for _, patch, start, spacing in starts[: TILE_STARTS if on_cells else STARTS]:
        height, low = height_on(patch), patch.dim <= LOW_DIMENSION
        top, doubt = _summit(height, start, spacing, enough, record) if low else _ascend(height, start)
        record = max(record, height(top[None])[0])
        tops.append(patch.place(top[None]).points[0])
        doubts.append(doubt)
    values, pointwise = variants.at_points(program, np.array(tops))
    best = np.argmax(sign * values[0])
    doubt = doubts[best] + 1e-13 * abs(record)
    place = _roundest(tops[best], program, values[0, best], max(doubt, enough), fixed, variants)
    return sign * (sign * values).max(axis=1), doubt + pointwise[best], place


def _roundest(
    top: Array, program: Program, value: float, doubt: float, fixed: dict[int, float], variants: Variants
) -> Array:
    """The user's point with the fewest digits that is as good as the top, whose own last ones are noise."""
    setting, user = variants.setting, variants.setting.frame.to_user(top)
    digits = np.arange(3, 10)[:, None] - np.floor(np.log10(np.abs(setting.frame.scale))).astype(int)
    rounded = np.array([list(map(round, user.tolist(), row)) for row in digits.tolist()]) + 0.0
    rounded[:, list(fixed)] = user[list(fixed)]
    rounded = np.vstack([rounded[setting.contains(setting.frame.to_unit(rounded))], user])
    found = variants.evaluate(program, setting.frame.to_unit(rounded), alone=True)[0]
    return rounded[np.argmax(np.append(np.abs(found[:-1] - value) <= doubt, True))]


def _summit(
    height: Height, start: Array, spacing: Array, enough: float, record: float
) -> tuple[Array, float]:
    """A climb may end on a face of its cube, where many of its steps land, though the top is just inside."""
    top, doubt = _climb(height, start, spacing, enough, record)
    inward = 1.0 * (top == 0) - (top == 1)
    if not inward.any():
        return top, doubt
    steps = np.multiply.outer(INWARD, np.vstack([inward, np.diag(inward)])).reshape(-1, len(top))
    heights = height(np.vstack([top, top + steps]))
    if not heights.max() > heights[0] + enough:
        return top, doubt
    step = steps[heights.argmax() - 1]
    return _climb(height, top + step, np.full(len(top), np.abs(step).max() / 2), enough, record)


def _climb(height: Height, start: Array, spacing: Array, enough: float, record: float) -> tuple[Array, float]:
    """An evolution strategy, which unlike a gradient follows kinks and the edges of a masked patch.

    It stops when the top is known to within `enough`, or is clearly below another hill's `record`.
    """
    dim, rng = len(start), np.random.default_rng(0)
    best, steps, doubt = start, np.sqrt(dim) * np.diag(spacing), 0.0
    for generation in range(GENERATIONS if dim else 0):
        mixtures = rng.normal(size=(POPULATION * dim, len(steps))) / np.sqrt(len(steps))
        cube = np.vstack([best, best + 1.7 * mixtures @ steps]).clip(0, 1)
        heights = height(cube)
        elite = np.argsort(-heights, kind="stable")[: POPULATION * dim // 6]
        best, steps = cube[elite[0]], cube[elite] - best
        top = heights[elite[0]]
        doubt = 4 * (top - heights[elite][heights[elite] > -np.inf].min())
        if generation > 3 and (not doubt > max(enough, 1e-14 * abs(top)) or top + 30 * doubt < record):
            break
    return best, doubt


def _ascend(height: Height, start: Array) -> tuple[Array, float]:
    """L-BFGS-B on finite differences, for high dimension. A second run tells how far the first fell short."""
    from scipy.optimize import minimize

    dim, size = len(start), abs(height(start[None])[0]) or 1.0
    stencil = 1e-6 * np.vstack([np.zeros(dim), np.eye(dim), -np.eye(dim)])

    def depth(point: Array) -> tuple[float, Array]:
        cube = (point + stencil).clip(0, 1)
        depths = np.minimum(-height(cube) / size, 1e6)
        widths = np.diagonal(cube[1 : dim + 1] - cube[dim + 1 :])
        return depths[0], (depths[1 : dim + 1] - depths[dim + 1 :]) / widths

    options = {"maxfun": 150, "ftol": 1e-15, "gtol": 1e-9}
    first = minimize(depth, start, jac=True, bounds=[(0, 1)] * dim, options=options)
    second = minimize(depth, first.x, jac=True, bounds=[(0, 1)] * dim, options=options)
    return second.x, size * (10 * abs(first.fun - second.fun) + 1e-10)


def _dips(cube: Array, value: Array, bar: Array) -> Array:
    """The samples beside which the expression may come within its bar of zero, and go back unseen."""
    size, steps = np.abs(value), np.diff(cube)
    bend = np.abs(np.diff(np.diff(value) / steps)) / (steps[1:] + steps[:-1])
    fall = bend * np.maximum(steps[1:], steps[:-1]) ** 2  # four times what a parabola can
    is_lowest = (size[1:-1] <= size[:-2]) & (size[1:-1] <= size[2:]) & (value[:-2] * value[2:] > 0)
    return 1 + np.flatnonzero(is_lowest & (bar[1:-1] < size[1:-1]) & (size[1:-1] < fall + bar[1:-1]))


def crossing(expression: Node, fixed: dict[int, float], variants: Variants) -> tuple[float, float]:
    """The first zero along the free coordinate and its error, in the user's units; NaN if there is none.

    The error spans the stretch from where the expression first comes within its bar of zero to where it
    leaves it on the other side.
    """
    setting, line = variants.setting, _section(variants.setting, fixed)
    program, features = Program.of([expression]), gauges(variants.layout, expression, setting.frame)
    axis = next(axis for axis in range(setting.dim) if axis not in fixed)

    def survey(cube: Array) -> tuple[Array, Array, Array]:
        """The position, the expression and its bar; NaN outside the domain."""
        points, density, _ = line.place(cube[:, None])
        found, inside = np.full((2, len(cube)), np.nan), density > 0
        if not inside.any():
            raise ProblemError("the search selects nothing. Check its coordinates against the domain.")
        values, pointwise = variants.at_points(program, points[inside])
        found[:, inside] = values[0], variants.bar(values) + pointwise
        return setting.frame.to_user(points)[:, axis], found[0], found[1]

    cube = np.unique(np.append(LINE, _survey(line, features)[0]))
    if isinstance(variants.layout, Windows) and axis == setting.space_dim:
        ends = np.array([0, *variants.layout.breaks, 1])
        cube = np.union1d(cube, np.linspace(ends[:-1], ends[1:], IN_WINDOW))
    places = _survey_of_cells(variants, fixed)[0][:, axis]
    first = -1.0 * (axis < setting.space_dim)  # unit space starts at -1, and unit time at 0
    cube = np.union1d(cube, ((places - first) / (1 - first)).clip(0, 1))
    cube = cube[np.diff(cube, prepend=-1) > 1e-12]
    position, value, bar = survey(cube)
    rounding = 1e-14 * np.nan_to_num(np.abs(value)).max()
    for _ in range(DIP_PASSES):
        if not len(dips := _dips(cube, value, bar)):
            break
        extra = np.linspace(cube[dips - 1], cube[dips + 1], 18)[1:-1].ravel()
        cube, kept = np.unique(np.append(cube, extra), return_index=True)
        position, value, bar = np.hstack([(position, value, bar), survey(extra)])[:, kept]
    for _ in range(8):  # each pass splits the intervals at the edges of the domain and of the bar 64 ways
        state = np.where(np.isnan(value), 9, np.sign(value) * (1 + (np.abs(value) > bar + rounding)))
        changes = np.flatnonzero((state[1:] != state[:-1]) & (np.diff(cube) > 1e-14))[:8]
        if not len(changes):
            break
        extra = np.linspace(cube[changes], cube[changes + 1], 65).ravel()
        cube, kept = np.unique(np.append(cube, extra), return_index=True)
        position, value, bar = np.hstack([(position, value, bar), survey(extra)])[:, kept]

    near = np.abs(value) <= bar + rounding
    crosses = np.append(np.sign(value[1:]) * np.sign(value[:-1]) <= 0, False)
    if not (near | crosses).any():
        return np.nan, np.nan
    start = int(np.argmax(near | crosses))
    # A bar may touch the level and then narrow, well before the level is passed. The answer may be either.
    passed = max(start, int(np.argmax(crosses))) if np.isfinite(value[:start]).any() else start
    # Rounding makes `near` flicker at the edge of the bar, so the stretch lasts until it is well clear.
    clear = np.append(~(np.abs(value[passed + 1 :]) <= 2 * (bar[passed + 1 :] + rounding)), True)
    stretch = (near | crosses)[start : passed + 1 + np.argmax(clear)]
    end = min(start + int(np.flatnonzero(stretch)[-1]) + 1, len(near) - 1)
    zeros = np.flatnonzero(crosses[start : end + 1])
    index = start + int(zeros[0] if len(zeros) else np.nanargmin(np.abs(value[start : end + 1])))
    ends = position[[max(start - int(near[start]), 0), end]]
    is_jump = isinstance(variants.layout, Mosaic | Slabs) and not near[index]
    # A point's cell is found beside it.
    astray = 10 * OFF_SURFACE * abs(setting.frame.scale[axis]) if is_jump else 0.0
    return position[index], np.abs(ends - position[index]).max() + astray
