"""Gauss rules on a box that surfaces cut, and on those surfaces.

Each line along one axis is cut where it meets a surface, and gets a Gauss rule on every piece. The feet of
the lines come from the same rule one dimension down, cut wherever the pattern of pieces changes. So a
function that is smooth between the surfaces is integrated to high order (Saye, High-order quadrature
methods for implicitly defined surfaces and volumes in hyperrectangles). A box may have no width on some axes.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.geometry import faceted
from pinnwright.geometry.gauss import Rule, composite_rule, cube_rule
from pinnwright.geometry.surfaces import Quadric, Surface, meeting, placed, sides_of
from pinnwright.geometry.triangles import Triangles

# As a share of a box: a surface that folds over this near outside it is still as steep as a square root.
NEAR_FOLD = 0.02
SLIVER = 1e-12  # a shorter piece, over the width of its box, is rounding


def volume_rule(
    low: Array, high: Array, surfaces: Sequence[Surface], count: int, crowded: bool = False
) -> Rule:
    """Return a rule with `count` points along each piece of a line, or more if they are `crowded` towards its ends."""
    clock.check()
    width = high - low
    if any(isinstance(surface, Triangles) for surface in surfaces):
        return faceted.volume_rule(low, high, surfaces, count)
    if surfaces and len(axes := width.nonzero()[0]) == 1:
        axis = int(axes[0])
        cuts = [at for surface in surfaces for at in surface.cuts(low, high, axis)]
        return _line_rule(low, high, axis, cuts, count, crowded)
    surfaces = [surface for surface in surfaces if surface.crosses(low, high)]
    if not surfaces:
        points, weights = cube_rule(tuple((width > 0).tolist()), count, crowded)
        return Rule(low + width * points, math.prod(width[width > 0].tolist()) * weights)
    axis = _steepest(low, high, surfaces)
    span, cutting = (low[axis], high[axis]), [surface for surface in surfaces if surface.depends_on(axis)]
    upright = [surface for surface in surfaces if not surface.depends_on(axis)]
    pairs = list(itertools.combinations(cutting, 2))
    feet, weights = _feet(low, high, axis, cutting, pairs, upright, count, crowded)
    ends = [np.broadcast_to(span, (len(feet), 2)), *(s.roots(feet, axis, *span) for s in cutting)]
    edges = np.sort(np.maximum(np.fmin(np.hstack(ends), span[1]), span[0]), axis=1)
    line, heights, weights = composite_rule(edges, weights, SLIVER * width[axis], count, crowded)
    return Rule(placed(feet[line], axis, heights), weights)


def sides_along(surfaces: tuple[Surface, ...], points: Array, count: int) -> Array:
    """Return what `sides_of` does, for the points of a rule in a box that these surfaces cut.

    Triangles are asked once for each piece.
    """
    if any(isinstance(surface, Triangles) for surface in surfaces):
        return np.repeat(sides_of(surfaces, points[count // 2 :: count]), count)
    return sides_of(surfaces, points)


def _line_rule(low: Array, high: Array, axis: int, cuts: list[float], count: int, crowded: bool) -> Rule:
    """Return a rule on a box that is a segment along the axis, in pieces between the cuts."""
    edges = np.array([[low[axis], *sorted(cuts), high[axis]]])
    least = SLIVER * (high[axis] - low[axis])
    line, places, weights = composite_rule(edges, np.ones(1), least, count, crowded)
    return Rule(placed(low[None][line], axis, places), weights)


def surface_rule(
    low: Array, high: Array, surface: Surface, others: Sequence[Surface], count: int
) -> tuple[Rule, Array]:
    """A rule on the part of a surface that is in the box, cut by the others, and its unit normals."""
    if isinstance(surface, Triangles):
        return faceted.surface_rule(low, high, surface, others, count)
    diagonals = surface.diagonals if isinstance(surface, Quadric) else ()
    is_conic = bool(diagonals)
    parts = []
    for axis in (0, 1) if is_conic else (_steepest(low, high, [surface]),):
        span = low[axis], high[axis]
        pairs = [(other, surface) for other in (*others, *diagonals)]
        feet, weights = _feet(low, high, axis, [surface], pairs, [], count, crowded=False, folds=not is_conic)
        heights = surface.roots(feet, axis, *span)
        line, sheet = np.nonzero((span[0] < heights) & (heights < span[1]))
        points = placed(feet[line], axis, heights[line, sheet])
        slopes = surface.slopes(points)
        normals = slopes / np.linalg.norm(slopes, axis=1, keepdims=True)
        kept = np.abs(normals[:, axis]) > (0.5**0.5 if is_conic else 0)
        parts.append((points[kept], weights[line[kept]] / np.abs(normals[kept, axis]), normals[kept]))
    points, weights, normals = map(np.concatenate, zip(*parts, strict=True))
    return Rule(points, weights), normals


def _steepest(low: Array, high: Array, surfaces: Sequence[Surface]) -> int:
    """The axis along which the surfaces are crossed most squarely."""
    free = np.flatnonzero(high > low)
    if len(free) == 1:
        return int(free[0])
    middle = (low + (high - low) * 0.51)[None]  # just off the centre, where a concentric ball has no slope
    slopes = np.abs(np.nan_to_num([surface.slopes(middle)[0, free] for surface in surfaces]))
    shares = slopes / (slopes.sum(axis=1, keepdims=True) + 1e-300)
    return int(free[np.argmax(np.sqrt(shares).sum(axis=0))])


def _feet(
    low: Array,
    high: Array,
    axis: int,
    cutting: Sequence[Surface],
    pairs: Sequence[tuple[Surface, Surface]],
    upright: Sequence[Surface],
    count: int,
    crowded: bool,
    folds: bool = True,
) -> Rule:
    """A rule on the floor of the box, cut where a surface leaves it or folds over, and where a pair meets."""
    if np.count_nonzero(high > low) == 1:
        return Rule(low[None], np.ones(1))
    span, floor = (low[axis], high[axis]), np.where(np.arange(len(low)) == axis, low, high)
    breaks = [*upright, *(trace for pair in pairs for trace in meeting(*pair, axis, span))]
    margin = NEAR_FOLD * (high - floor)
    for surface in cutting:
        if not (folds and surface.has_outline):
            continue
        turning = surface.turning(axis)
        if turning.depends_on(axis) and turning.crosses(low - margin, high + margin):
            outlines, beside = meeting(surface, turning, axis, span), NEAR_FOLD * (floor - low)
            if turning.crosses(low, high):
                breaks += [line for line in outlines if line.crosses(low, floor)]
            crowded = crowded or any(line.crosses(low - beside, floor + beside) for line in outlines)
    if len(along := (floor - low).nonzero()[0]) > 1:
        lids = [Quadric.across(axis, end, len(low)) for end in span]
        breaks += [trace for pair in itertools.product(cutting, lids) for trace in meeting(*pair, axis, span)]
        return volume_rule(low, floor, breaks, count, crowded)
    across, roof = int(along[0]), np.where(np.arange(len(low)) == axis, high, low)
    cuts = [at for surface in (*breaks, *cutting) for at in surface.cuts(low, floor, across)]
    cuts += [at for surface in cutting for at in surface.cuts(roof, high, across)]
    return _line_rule(low, floor, across, cuts, count, crowded)
