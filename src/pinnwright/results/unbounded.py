"""Answers that have no finite value: a slope or a pressure at a singular corner, and a flux beside a jump.

A polynomial is bounded, so on cells the growth shows in those that shrink toward the point, or in the bar.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.field import Polynomials
from pinnwright.cells.transient.slabs import Slabs
from pinnwright.errors import ProblemError
from pinnwright.geometry.panels import evenly
from pinnwright.language.comparisons import levels_of
from pinnwright.language.evaluation import ANY_VALUE, Program
from pinnwright.language.nodes import Node, occurrences, substitute
from pinnwright.problem import regions
from pinnwright.problem.conditions import read_conditions
from pinnwright.problem.equation import read_equations
from pinnwright.problem.pencil import at_value
from pinnwright.problem.setting import Setting
from pinnwright.results.variants import OFF_SURFACE, Variants, has_derivative

APPROACH = (1e-7, 1e-9, 1e-11)  # distances from a point, far under any length that a fit resolves
CELL_APPROACH = (4.0, 1.0, 0.25)  # the same over the width of the cell there
AT_CORNER = 0.05  # of that width: a point so near to a corner is at it, for all that the cell can tell
# In unit coordinates: across a wider cell, a smooth function may grow as steadily as a singular one.
SHRUNK = 0.05
AT_EDGE, EDGE_PROBES = 1e-6, 100  # the size of a ball that tells an edge, and half the points in it
# Of the width of a cell: the size of such a ball, where the cell has not closed in on the edge.
BESIDE_EDGE = 0.3
DIRECTIONS = 12  # of that approach
STEADY = 0.9  # a logarithm changes as much with each step, a power more, and anything bounded far less
NOTICEABLE = 0.01  # of the value; a smaller change is a singular function that the fit barely uses
SETTLED = 1e-3  # of the value: with a smaller bar, the degrees agree as they never do on an infinite one
# Of its growth across the last cell: a value with a smaller bar is steep, as in a layer, but the cell follows it.
# At singular corners the bar was three times that growth or more.
FOLLOWED = 0.05
NUDGE = 1.001  # so small a change of distance changes a value's rounding, and little else
ABOVE_ROUNDING = 30.0  # a derivative that is zero changes at random, by about its rounding
# At a clamped corner, where a stress is r^-0.24, bars were 0.25 of the value or more. One over this share is widened
# by this factor, so that it leaves no digit and the solve goes on until it can tell.
UNSETTLED, WIDENING = 0.1, 5.0
MAGNIFIED = 1e3  # on the slopes beside a corner: enough to pass any peak whose hundredth is under their bar
FLUX_APPROACH = (8.0, 2.0)  # widths of the cell at a corner: distances at which a singular flux is resolved
POLE = 0.8  # what is left of r times the flux, from the one to the other: 1 for 1/r, and 0.5 for r^-1/2
ASKEW = (0.8, 0.5, 0.3)  # stands for the normal off a wall, and is across no usual slope
POLE_SHARE = 0.3  # of the factor of 1/r in a flux: the bar of an integral that takes in the pole is wider


@functools.lru_cache(maxsize=4)
def _pressures(setting: Setting) -> set[int]:
    """The unknowns that have no second derivative in space, where others have. They are as rough as those slopes."""
    if len(setting.spec.unknowns) == 1 or setting.is_ordinary or setting.space_dim == 1:
        return set()
    try:
        own = (
            Setting.of(at_value(setting.spec, ANY_VALUE), setting.scope.read)
            if setting.spec.eigen
            else setting
        )
        leaves = occurrences("u", (equation.node for _, equation in read_equations(own)))
    except ProblemError:  # they use a Python function that was not saved
        return set()
    smooth = {
        j for j, axes in (leaf.value for leaf in leaves) if len(axes) - axes.count(setting.space_dim) > 1
    }
    return {leaf.value.unknown for leaf in leaves} - smooth if smooth else set()


@functools.lru_cache(maxsize=4)
def changes_of_condition(setting: Setting) -> Array:
    """The points of a plane boundary at which a condition or its data change: fluxes blow up there."""
    try:
        conditions = [c for c in read_conditions(setting) if c.place in ("boundary", "elsewhere")]
    except ProblemError:  # they use a Python function that was not saved
        return ()
    levels = levels_of([c.test for c in conditions] + regions.switches(c.node for c in conditions))
    in_space = [level for level in levels if "normal" not in level.ops and not level.depends_on(2)]
    body = setting.body.cut_by([regions.level_function(level, setting.frame) for level in in_space])
    return np.reshape([curve.ends for curve in body.curves], (-1, 2))


def is_rough(program: Program, setting: Setting) -> bool:
    """Whether an expression holds a derivative or a pressure."""
    unknowns = {partial.unknown % len(setting.groups) for op, _, partial in program.steps if op == "u"}
    return has_derivative(program) or bool(unknowns & _pressures(setting))


def cells_at(variants: Variants, time: float) -> Polynomials | None:
    """Return the first unknown on its cells at a unit time, or None for a network."""
    slab = variants.layout.at(time) if isinstance(variants.layout, Slabs) else None
    field = slab.cells_at(time) if slab else variants.layout
    return field if isinstance(field, Polynomials) else None


def width_at(field: Polynomials, point: Array) -> float:
    """Return the least width of the cell at a point."""
    cell = field.locate(point[:, : field.centres.shape[1]], OFF_SURFACE)[0][0]
    return float(2 / np.linalg.norm(field.matrices[cell], axis=1).max())


def error_at_a_corner(variants: Variants, program: Program, point: Array, peak_bar: float = 0.0) -> float:
    """Return infinity if a value grows without limit toward a point, and a further error if it may. Else zero.

    `peak_bar` is that of a maximum which was found at the point. If it is wide, the true peak may be at any edge.
    """
    setting = variants.setting
    if not is_rough(program, setting):
        return 0.0
    if (field := cells_at(variants, point[0, -1])) is None:
        return np.inf if _growth(variants, program, point, APPROACH) else 0.0
    values, width = variants.evaluate(program, point)[:, 0], width_at(field, point)
    size, bar, place = abs(values[0]), float(variants.bar(values)), point[:, : field.centres.shape[1]]
    if max(bar, peak_bar) < SETTLED * size:
        return 0.0
    ends = np.reshape(field.corners, (-1, 2, place.shape[1]))
    is_at_corner = np.abs(place - place.clip(ends[:, 0], ends[:, 1])).max(axis=1) < AT_CORNER * width
    if is_at_corner.any() and bar > NOTICEABLE * size:
        return np.inf
    is_steady = setting.spec.time is None  # A step is not as long as a cell is wide.
    can_tell = is_steady and (width <= SHRUNK or _is_at_an_edge(setting, place, AT_EDGE))
    approach = [width * share for share in CELL_APPROACH]
    if can_tell and 0 < FOLLOWED * _growth(variants, program, point, approach) < bar:
        return np.inf
    bar = max(peak_bar, bar * _is_at_an_edge(setting, place, BESIDE_EDGE * width))
    time = point[0, -1] if setting.timed else None
    is_open = bar > UNSETTLED * size and 0 < variants.usual_size(program, time) < size
    return (WIDENING - 1) * bar if is_open else 0.0


def is_passed_at_a_corner(
    variants: Variants, expression: Node, sign: float, fixed: dict[int, float], top: Array
) -> bool:
    """Say whether an expression passes its extreme at some singular corner, nearer to that than any search goes.

    `top` is the unit point at which it was found largest (`sign` 1) or least (-1). The slopes round each corner are
    magnified, as they are on the way in. A corner counts only if the solution excites it. Cells show that by a wide
    bar, and a network, which has the corner's own powers, by a growth that is beyond its bar.
    """
    setting, program = variants.setting, Program.of([expression])
    if not is_rough(program, setting):
        return False
    field = cells_at(variants, top[-1])
    ends = np.reshape(field.corners, (-1, 2, field.centres.shape[1])) if field else _corners(setting, None)
    dim, is_free = ends.shape[2], ~np.isin(np.arange(len(top)), list(fixed))
    places = np.tile(top, (len(ends), 1))
    places[:, :dim] = np.where(is_free[:dim], ends.mean(axis=1), top[:dim].clip(ends[:, 0], ends[:, 1]))
    places = places[(np.abs(places - top)[:, ~is_free] < AT_EDGE).all(axis=1)]
    ways = setting.padded(2 * evenly(DIRECTIONS, dim) - 1) * is_free
    outer, inner = ((places[:, None] + step * ways).reshape(-1, len(top)) for step in (AT_EDGE, APPROACH[-1]))
    if not (is_inside := setting.contains(outer)).any():
        return False
    points, height = (
        (outer if field else inner)[is_inside],
        variants.evaluate(program, top[None], alone=True)[0, 0],
    )
    values, doubts = variants.with_bars(program, points)
    if not field:
        doubts = np.abs(values - variants.evaluate(program, outer[is_inside], alone=True)[0]) - doubts
    rough = (leaf for leaf in occurrences("u", [expression]) if is_rough(Program.of([leaf]), setting))
    magnified = variants.function(substitute(expression, {leaf: leaf * MAGNIFIED for leaf in rough}))
    gains = sign * (magnified(points) - height)
    return bool((gains[doubts > NOTICEABLE * abs(height)] > 0).any())


def _is_at_an_edge(setting: Setting, place: Array, radius: float) -> bool:
    """Whether the domain fills neither all nor half of a ball round a point."""
    directions = 2 * evenly(EDGE_PROBES, setting.space_dim) - 1
    near = place[:, : setting.space_dim] + radius * np.vstack([directions, -directions])
    share = np.mean(setting.body.shape.level(near) < 0)
    return bool(share < 1 and abs(share - 0.5) > 0.05)


def _growth(variants: Variants, program: Program, point: Array, approach: Sequence[float]) -> float:
    """Return how much a value changes in the last step of an approach, if it keeps growing. Else zero."""
    setting, directions = variants.setting, 2 * evenly(DIRECTIONS, point.shape[1]) - 1
    near = point + approach[0] * directions
    is_inside = setting.body.shape.level(near[:, : setting.space_dim]) < 0
    directions = directions[is_inside & setting.contains(near)]
    if not len(directions):
        return 0.0

    def at(step: float) -> Array:
        return variants.evaluate(program, point + step * directions, alone=True)[0]

    along = np.array([at(step) for step in approach])
    # Of the extremes, since one direction may pass from a cell into the next.
    changes = np.diff(np.column_stack([np.fmax.reduce(along, 1), np.fmax.reduce(-along, 1)]), axis=0)
    keeps_changing = (changes[1:] > STEADY * np.abs(changes[:-1])).all(axis=0)
    rounding = np.abs(at(NUDGE * approach[-1]) - along[-1]).max()
    least = max(NOTICEABLE * np.abs(along[-1]).max(), ABOVE_ROUNDING * rounding)
    return float(changes[-1][keeps_changing & (changes[-1] > least)].max(initial=0.0))


def _corners(setting: Setting, field: Polynomials | None) -> Array:
    """Return the (k, 2, space) ends of the corners and edges at which a flux may have a pole."""
    space = setting.space_dim
    found = [np.zeros((0, 2, space))]
    if field:
        found.append(np.reshape(field.corners, (-1, 2, field.centres.shape[1]))[..., :space])
    if space == 2:  # Neither a network nor the cells of a system list theirs.
        places = np.unique(np.reshape(changes_of_condition(setting), (-1, 1, 2)), axis=0)
        found.append(places.repeat(2, axis=1))
    return np.vstack(found)


def diverges(variants: Variants, program: Program, time: float | None, value: float, bar: float) -> bool:
    """Whether an integral over a surface takes in a corner toward which its integrand grows as 1/r.

    It then gains the factor of 1/r with each level of cells, so its `bar` is about as large as that.
    """
    setting, field = variants.setting, cells_at(variants, time or 0.0)
    if not is_rough(program, setting) or not bar > NOTICEABLE * abs(value):
        return False
    space, scale = setting.space_dim, setting.frame.scale
    for ends in _corners(setting, field):
        point = np.append(ends.mean(axis=0), [] if time is None else time)[None]
        directions = (2 * evenly(EDGE_PROBES, space) - 1) * (ends[0] == ends[1])
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        steps = setting.padded(directions) * (width_at(field, point) if field else APPROACH[0])
        if not (is_inside := setting.contains(point + FLUX_APPROACH[0] * steps)).any():
            continue
        steps = steps[is_inside]
        normals = np.tile(ASKEW[:space], (len(steps), 1))
        lengths = np.linalg.norm(steps * scale, axis=1)
        far, near = (
            np.abs(own * lengths * variants.evaluate(program, point + own * steps, normals, alone=True)).max()
            for own in FLUX_APPROACH
        )
        edge = np.linalg.norm((ends[1] - ends[0]) * scale[:space]) if space == 3 else 1.0
        if near > POLE * far and bar > POLE_SHARE * near * edge > 0:
            return True
    return False
