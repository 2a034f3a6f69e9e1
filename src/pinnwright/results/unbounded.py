"""Answers that have no finite value, since their expression grows too fast toward some place.

Such a place is a corner, a jump in held values, a point source or a pole of the expression. Each guard follows rays
toward it, as near as the solution is resolved, and compares the values on a few shells. A polynomial is bounded, so on
cells the growth shows in those that shrink toward the place, or in the bar.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.field import Polynomials
from pinnwright.geometry.panels import evenly
from pinnwright.language import nodes
from pinnwright.language.calculus import derivative
from pinnwright.language.nodes import substitute, walk
from pinnwright.problem.conditions import Selection
from pinnwright.problem.cores import unit_cores
from pinnwright.problem.setting import Setting
from pinnwright.results.asked import Asked
from pinnwright.results.rough_places import ALONG_WALL, Jump, changes_of_condition, jumps_of, rough_leaves
from pinnwright.results.variants import OFF_SURFACE, SURVEY, Variants

RAYS = 12  # pairs of opposite ones, toward a place
APPROACH = (1e-7, 1e-9, 1e-11)  # distances from a point, far under any length that a fit resolves
CELL_APPROACH = (4.0, 1.0, 0.25)  # the same over the width of the cell there
FLUX_APPROACH = (8.0, 2.0)  # such widths at which a singular flux is resolved
SOURCE_APPROACH = (64.0, 32.0, 16.0, 8.0, 4.0)  # the same over the radius of a point source's core
SOURCE_ROUNDING = 1e-13  # of the mean on such a shell
AT_SOURCE = 2.0  # such radii: a search that passes nearer takes the source in
LEAST_JUMP = 1e-6  # of an unknown's size: a smaller one may come of a number that is typed to seven digits
AT_CORNER = 0.05  # of a cell's width: a point so near to a corner is at it, for all that the cell can tell
# In unit coordinates: across a wider cell, a smooth function may grow as steadily as a singular one.
SHRUNK = 0.05
OPENED = 0.25  # of a ball: if the domain fills so much more of a wider one, the wall is that of a small hole
AT_EDGE, EDGE_PROBES = 1e-6, 100  # the size of a ball that tells an edge, and half the points in it
# Of the width of a cell: the size of such a ball, where the cell has not closed in on the edge.
BESIDE_EDGE = 0.3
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
POLE = 0.8  # what is left of r times the flux, from one shell to the next: 1 for 1/r, and 0.5 for r^-1/2
ASKEW = (0.8, 0.5, 0.3)  # stands for the normal off a wall, and is across no usual slope
POLE_SHARE = 0.3  # of the factor of 1/r in a flux: the bar of an integral that takes in the pole is wider


def _shells(setting: Setting, centres: Array, is_free: Array, radii: Sequence[float] | Array) -> Array:
    """Return (radii, n, d) points on the rays from some unit points along the free axes that stay in the domain."""
    ways = (2 * evenly(RAYS, setting.dim) - 1) * is_free
    ways = np.vstack([ways, -ways]) / np.tile(np.linalg.norm(ways, axis=1), 2)[:, None]
    found = (centres[:, None] + np.multiply.outer(radii, ways)[:, None]).reshape(len(radii), -1, setting.dim)
    return found[:, setting.contains(found[0]) & setting.contains(found[-1])]


def _polynomials(variants: Variants, time: float) -> Polynomials | None:
    field = variants.cells_at(time)
    return field if isinstance(field, Polynomials) else None


def width_at(field: Polynomials, point: Array) -> float:
    """Return the least width of the cell at a (1, d) point."""
    cell = field.locate(point[:, : field.centres.shape[1]], OFF_SURFACE)[0][0]
    return float(2 / np.linalg.norm(field.matrices[cell], axis=1).max())


def _corners(field: Polynomials) -> Array:
    """Return the (k, 2, d) ends of the corners and edges at which the slopes on some cells may be unbounded."""
    return np.reshape(field.corners, (-1, 2, field.centres.shape[1]))


def _past_jumps(asked: Asked, time: float) -> Iterator[tuple[Jump, Asked]]:
    """Yield each jump that an expression feels, and the expression with the jump's singular part added to its slopes.

    That part is the step times the angle round the corner, but for a factor. The expression then grows as the true one
    does, even if the jump is far too small for the solution to resolve.
    """
    setting = asked.setting
    slopes = [leaf for leaf in rough_leaves(asked.expression, setting) if leaf.value.axes]
    for jump in jumps_of(setting, time if setting.timed else 0.0) if slopes else ():
        felt = [leaf for leaf in slopes if leaf.value.unknown == jump.unknown]
        sizes = np.abs(asked.of(nodes.unknown((), jump.unknown)).at(setting.scatter(SURVEY)))
        if felt and abs(jump.step) > LEAST_JUMP * np.fmax.reduce(sizes):
            x, y = (nodes.coordinate(axis) - at for axis, at in enumerate(setting.frame.to_user(jump.corner)))
            singular = nodes.function("atan2", y, x) * jump.step
            added = {own: own + reduce(derivative, own.value.axes, singular) for own in felt}
            yield jump, asked.of(substitute(asked.expression, added))


def _growth(asked: Asked, point: Array, radii: Sequence[float]) -> float:
    """Return how much a value changes in the last step toward a (1, d) point, if it keeps growing. Else zero."""
    shells = _shells(asked.setting, point, True, [*radii, NUDGE * radii[-1]])
    if not shells.size:
        return 0.0
    *along, nudged = asked.at(np.concatenate(shells)).reshape(len(shells), -1)
    # Of the extremes, since one direction may pass from a cell into the next.
    changes = np.diff([np.fmax.reduce(along, 1), -np.fmin.reduce(along, 1)])
    keeps_changing = (changes[:, 1:] > STEADY * np.abs(changes[:, :-1])).all(axis=1)
    least = max(NOTICEABLE * np.abs(along[-1]).max(), ABOVE_ROUNDING * np.abs(nudged - along[-1]).max())
    return float(changes[keeps_changing & (changes[:, -1] > least), -1].max(initial=0.0))


def error_at_a_point(asked: Asked, point: Array, peak_bar: float = 0.0) -> float:
    """Return infinity if a value grows without limit toward a (1, d) point, and a further error if it may. Else zero.

    `peak_bar` is that of a maximum which was found at the point. If it is wide, the true peak may be at any edge.
    """
    setting, variants, field = asked.setting, asked.variants, _polynomials(asked.variants, point[0, -1])
    is_rough = bool(rough_leaves(asked.expression, setting))
    data = (own for own in walk([asked.expression]) if own.free and own.ops.isdisjoint({"u", "normal"}))
    poles = (asked.of(own) for own in data if own.exponent < 0 or own.op in ("tan", "log"))
    is_at_a_pole = any(_growth(own, point, APPROACH) for own in poles)
    # Each of these holds the singular function itself, if there is one, and not polynomials in its place.
    exact = [asked] if is_at_a_pole or (is_rough and field is None) else []
    for jump, singular in _past_jumps(asked, point[0, -1]):
        exact += [singular] if np.abs(jump.corner - point[0, :2]).max() < APPROACH[-1] else []
    if any(_growth(own, point, APPROACH) for own in exact):
        return np.inf
    if not is_rough or field is None:
        return 0.0
    values, width = variants.evaluate(asked.program, point)[:, 0], width_at(field, point)
    size, bar, place = abs(values[0]), float(variants.bar(values)), point[:, : field.centres.shape[1]]
    if max(bar, peak_bar) < SETTLED * size:
        return 0.0
    lows, highs = _corners(field).swapaxes(0, 1)
    is_at_corner = np.abs(place - place.clip(lows, highs)).max(axis=1) < AT_CORNER * width
    if is_at_corner.any() and bar > NOTICEABLE * size:
        return np.inf
    radii = [width * own for own in CELL_APPROACH]
    if _can_tell_growth(setting, place, width) and (growth := _growth(asked, point, radii)):
        rest = np.fmin.reduce(np.abs(values[0] - asked.at(_shells(setting, point, True, radii)[-1])))
        if FOLLOWED * np.fmax(growth, rest) < bar:
            return np.inf
    bar = max(peak_bar, bar * _is_at_an_edge(setting, place, BESIDE_EDGE * width))
    time = point[0, -1] if setting.timed else None
    is_open = bar > UNSETTLED * size and 0 < variants.usual_size(asked.program, time) < size
    return (WIDENING - 1) * bar if is_open else 0.0


def _can_tell_growth(setting: Setting, place: Array, width: float) -> bool:
    """Say whether a steady growth toward a place, across a cell of some width, would be that of a singularity."""
    if setting.spec.time is not None:  # A step is not as long as a cell is wide.
        return False
    if _is_at_an_edge(setting, place, AT_EDGE):
        return True
    far, near = width * CELL_APPROACH[0], width * CELL_APPROACH[-1]
    return width <= SHRUNK and _filled(setting, place, far) <= _filled(setting, place, near) + OPENED


def _filled(setting: Setting, place: Array, radius: float) -> float:
    """Return the share of a ball round a point that the domain fills."""
    directions = 2 * evenly(EDGE_PROBES, setting.space_dim) - 1
    near = place[:, : setting.space_dim] + radius * np.vstack([directions, -directions])
    return float(np.mean(setting.body.shape.level(near) < 0))


def _is_at_an_edge(setting: Setting, place: Array, radius: float) -> bool:
    """Say whether the domain fills neither all nor half of a ball round a point."""
    share = _filled(setting, place, radius)
    return share < 1 and abs(share - 0.5) > 0.05


def is_passed(asked: Asked, top: Array) -> bool:
    """Say whether a maximum or a minimum is passed at some singular place, nearer to that than any search goes.

    `top` is the unit point at which it was found.
    """
    guards = _is_passed_at_a_jump, _is_passed_at_a_corner, _is_passed_at_a_source
    return any(guard(asked, top) for guard in guards)


def _round(asked: Asked, top: Array, ends: Array, radii: Sequence[float] | Array, slack: float) -> Array:
    """Return shells in space round those points or edges, by their (k, 2, d) ends, that a search all but meets."""
    dim, is_free = ends.shape[2], asked.is_free
    centres = np.tile(top, (len(ends), 1))
    centres[:, :dim] = np.where(is_free[:dim], ends.mean(axis=1), top[:dim].clip(ends[:, 0], ends[:, 1]))
    is_met = (np.abs(centres - top)[:, ~is_free] < slack).all(axis=1)
    centres = np.where(is_free, centres, top)[is_met]
    return _shells(asked.setting, centres, is_free & (np.arange(len(top)) < dim), radii)


def _is_passed_at_a_jump(asked: Asked, top: Array) -> bool:
    for jump, singular in _past_jumps(asked, top[-1]):
        _, near = _round(asked, top, np.array([[jump.corner] * 2]), (AT_EDGE, APPROACH[-1]), APPROACH[-1])
        if len(near) and (asked.sign * (singular.at(near) - asked.at(top[None])) > 0).any():
            return True
    return False


def _is_passed_at_a_corner(asked: Asked, top: Array) -> bool:
    """Magnify the slopes round each corner, as they are on the way in.

    A corner counts only if the solution excites it. Cells show that by a wide bar, and a network, which has the
    corner's own powers, by a growth that is beyond its bar.
    """
    if not (rough := rough_leaves(asked.expression, asked.setting)):
        return False
    field = _polynomials(asked.variants, top[-1])
    ends = _corners(field) if field else changes_of_condition(asked.setting)[:, None].repeat(2, axis=1)
    outer, inner = _round(asked, top, ends, (AT_EDGE, APPROACH[-1]), AT_EDGE) if len(ends) else ((), ())
    if not len(outer):
        return False
    points, height = outer if field else inner, asked.at(top[None])[0]
    values, bars = asked.variants.with_bars(asked.program, points)
    excitement = bars if field else np.abs(values - asked.at(outer)) - bars
    magnified = asked.of(substitute(asked.expression, {leaf: leaf * MAGNIFIED for leaf in rough}))
    gains = asked.sign * (magnified.at(points) - height)
    return bool((gains[excitement > NOTICEABLE * abs(height)] > 0).any())


def _is_passed_at_a_source(asked: Asked, top: Array) -> bool:
    """Look for a logarithm or a power in the means over some shells, since a weak source passes only inside its core.

    A smooth part adds terms in r and r² to those means, which may hide a faint source. So they are read again after
    Richardson's extrapolation, though that also magnifies the cells' errors.
    """
    variants = asked.variants
    for centre, radius in _sources(variants, top[-1]):
        radii = radius * np.array(SOURCE_APPROACH)
        if not (shells := _round(asked, top, np.array([[centre] * 2]), radii, AT_SOURCE * radius)).size:
            continue
        means = asked.sign * np.array([variants.evaluate(asked.program, own).mean(axis=1) for own in shells])
        cleared, rounding = means, SOURCE_ROUNDING * abs(means[0, 0])
        for power in (1, 2):
            cleared = cleared[1:] - cleared[:-1] / 2**power
        for first, second in np.diff([means[::2], cleared], axis=1):
            if second[0] > max(STEADY * abs(first[0]), variants.bar(second), rounding):
                return True
    return False


def _sources(variants: Variants, time: float) -> Iterator[tuple[Array, float]]:
    """Yield points of the cells on each point or line source at a unit time, with the radius of its core.

    A core on a wall does not name the wall's coordinate. But its smallest tile has one end there.
    """
    for core in unit_cores(variants.setting, in_time=False):
        if core.is_release or (field := variants.cells_at(time)) is None:
            continue
        ends, axes = np.array([field.atlas.lows, field.atlas.highs])[:, field.atlas.tiles], list(core.axes)
        radius = max(core.radii)
        is_near = np.abs(ends[:, :, axes].mean(axis=0) - core.centre).max(axis=1) < AT_SOURCE * radius
        for centre in ends[:, np.argmax(is_near / np.ptp(ends, axis=0).prod(axis=1))]:
            centre[axes] = core.centre
            yield centre, radius


def diverges(asked: Asked, value: float, bar: float) -> bool:
    """Say whether an integral with some value and bar takes in a place toward which the slopes grow too fast."""
    if not asked.surface and any(_diverges_at(asked, *own) for own in _past_jumps(asked, asked.time or 0.0)):
        return True
    is_suspect = asked.is_on_surface and rough_leaves(asked.expression, asked.setting)
    return bool(is_suspect and bar > NOTICEABLE * abs(value) and _diverges_at_a_corner(asked, bar))


def _diverges_at(asked: Asked, jump: Jump, singular: Asked) -> bool:
    """Say whether a jump's part of an integrand grows as 1/r along one of its walls, or as 1/r² in the plane.

    What flows in by one wall flows out by the other, so an integral over both may well be finite. In a cusp the nearest
    points are in no cell, and have no value.
    """
    is_taken = np.full(2, True)
    if asked.is_on_surface:
        is_taken = Selection(asked.part, asked.setting)(jump.points[:, 0], jump.normals[:, 0])
        is_taken &= ~is_taken.all()
    walls = zip(jump.points[is_taken, 1:], jump.normals[is_taken, 1:], strict=True)
    gains = (np.abs(singular.at(*own) - asked.at(*own)) * ALONG_WALL[1:] ** asked.dim for own in walls)
    return not all(near <= POLE * far for far, near in gains)


def _diverges_at_a_corner(asked: Asked, bar: float) -> bool:
    """Say whether an integral over a surface of cells takes in a corner toward which its integrand grows as 1/r.

    It then gains the factor of 1/r with each level of cells, so its `bar` is about as large as that. A network has the
    pole itself, which the quadrature finds.
    """
    if (field := _polynomials(asked.variants, asked.time or 0.0)) is None:
        return False
    setting, space, scale = asked.setting, asked.setting.space_dim, asked.setting.frame.scale
    unlisted = [(own, own) for own in changes_of_condition(setting)]  # by the cells of a system
    for low, high in [*_corners(field)[..., :space], *unlisted]:
        point = np.append((low + high) / 2, [] if asked.time is None else asked.time)[None]
        radii = np.array(FLUX_APPROACH) * width_at(field, point)
        if not (shells := _shells(setting, point, setting.padded((low == high)[None]), radii)).size:
            continue
        normals = np.tile(ASKEW[:space], (shells.shape[1], 1))
        lengths = np.linalg.norm((shells - point) * scale, axis=2)
        far, near = np.abs(lengths * [asked.at(own, normals) for own in shells]).max(axis=1)
        edge = np.linalg.norm((high - low) * scale[:space]) if space == 3 else 1.0
        if near > POLE * far and bar > POLE_SHARE * near * edge > 0:
            return True
    return False
