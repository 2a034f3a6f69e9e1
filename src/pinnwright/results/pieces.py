"""The pieces over which an integral is summed: cells, their walls, a surface inside, or a network's patches."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.atlas import NOWHERE
from pinnwright.cells.field import OnCells
from pinnwright.geometry.body import Body
from pinnwright.geometry.panels import Panels, warped
from pinnwright.geometry.patches import Patch
from pinnwright.geometry.shapes import Shape, Sphere
from pinnwright.geometry.slices import sides_along, surface_rule, volume_rule
from pinnwright.geometry.slits import TOUCH, on_slit, slits_of
from pinnwright.geometry.surfaces import Surface
from pinnwright.geometry.tiles import BEYOND, Face, Facet, face_facets, faces, inner_facets
from pinnwright.language.nodes import Node
from pinnwright.language.ranges import ranges_of
from pinnwright.problem import regions, seams
from pinnwright.problem.inner import InnerSurface
from pinnwright.problem.queries import part_of_boundary
from pinnwright.problem.rows import ANYWHERE
from pinnwright.problem.section import frozen
from pinnwright.problem.sides import at_time
from pinnwright.results.adaptive_quadrature import Piece, WeightedPoints
from pinnwright.results.asked import Asked
from pinnwright.results.rough_places import changes_of_condition
from pinnwright.results.thresholds import Threshold, fixed_tests
from pinnwright.results.variants import Function, Variants, material_shapes, tiles_of

BEYOND_A_TEST = 1e-5  # in unit coordinates: far more than the step within which a test for equality holds
KEPT_RULES = 4096  # in the plane, where they are small: a search through time often meets the same tiles
PATCH_ORDERS = (1, 9, 9, 8)  # points along each line, by the dimension of a patch
NETWORK_ORDER = 16  # the same on a surface inside, where there are no cells to say how many
MARGIN = 1.0123  # of the box round such a field's domain: lopsided, so that no bisection falls on a surface

Corner = tuple[float, ...]
Part = tuple[Patch, int]  # and the material that it lies in


def _with_time(asked: Asked) -> Function:
    """Return the function that adds the integral's time to unit points that lack it."""
    return partial(at_time, setting=asked.setting, time=asked.time or 0.0)


def _now(asked: Asked, tests: Iterable[Node]) -> list[Node]:
    return [own if asked.time is None else frozen(own, asked.setting.frame, asked.time) for own in tests]


def _seams_in_space(asked: Asked, tests: Iterable[Node]) -> list[seams.Seam]:
    frame = asked.setting.frame
    return seams.of_tests(_now(asked, tests), frame.without_time() if asked.setting.timed else frame)


def _near(every: Sequence[seams.Seam], low: Array, high: Array) -> list[Surface]:
    """Return the surfaces of those seams whose extent meets a box."""
    meets = (((own.extents[:, 0] <= high) & (own.extents[:, 1] >= low)).all(axis=1).any() for own in every)
    return [own.surface for own in itertools.compress(every, meets)]


def _is_now(low: Array, high: Array, time: float) -> bool:
    """Say whether a box of space and time holds a time. On a join, the earlier box does."""
    return bool(low[-1] < high[-1] and (low[-1] < min(time, 1) <= high[-1] or time <= low[-1] == 0))


def _rule(
    low: Corner, high: Corner, own: tuple[Surface, ...], extra: tuple[Surface, ...], count: int
) -> tuple[Array, Array, Array]:
    """Return the points and weights in a box, and the sides of its tile's `own` surfaces on which they lie."""
    points, weights = volume_rule(np.array(low), np.array(high), [*own, *extra], count)
    return points, weights, sides_along(own, points, count)


_kept_rule = lru_cache(KEPT_RULES)(_rule)


def _crossing(piece: Piece) -> tuple[Surface, ...]:
    return tuple(surface for surface in piece.cuts if surface.crosses(piece.low, piece.high))


class _CellRules:
    """The quadrature rules of some cells, and of their walls."""

    def __init__(self, field: OnCells, shape: Shape):
        self.atlas, self.shape, self.slits = field.atlas, shape, slits_of(shape)
        self.counts = np.zeros(len(field.atlas.lows) + 1, int)  # of points along a line, 0 in an empty tile
        self.counts[field.atlas.tiles] = field.degrees[field.atlas.cells] + 1

    def _surfaces(self, tile: int) -> tuple[Surface, ...]:
        return () if tile == BEYOND else self.atlas.surfaces_of(tile)

    def _inside(self, tile: int, piece: Piece) -> Iterator[WeightedPoints]:
        low, high, extra = tuple(piece.low.tolist()), tuple(piece.high.tolist()), _crossing(piece)
        rule = _kept_rule if len(low) < 3 and not extra else _rule
        points, weights, sides = rule(low, high, self._surfaces(tile), extra, piece.order)
        cells = self.atlas.cell_of(tile, sides)
        own = cells != NOWHERE
        yield WeightedPoints.of(points[own], weights[own], cells[own])

    def _walls(self, facets: Iterator[Facet], below: int, above: int) -> Iterator[WeightedPoints]:
        for behind, ahead, points, weights, normals in facets:
            cells = int(self.atlas.cell_of(below, behind)), int(self.atlas.cell_of(above, ahead))
            own = np.full(len(points), True) if NOWHERE in cells else on_slit(self.shape, self.slits, points)
            for cell, sign in zip(cells, (1, -1), strict=True):
                if cell != NOWHERE and own.any():
                    yield WeightedPoints.of(points[own], weights[own], cell, sign * normals[own])

    def _on_surfaces(self, tile: int, piece: Piece) -> Iterator[WeightedPoints]:
        own, extra = self._surfaces(tile), _crossing(piece)
        return self._walls(inner_facets(piece.low, piece.high, own, piece.order, extra=extra), tile, tile)

    def _on_face(self, face: Face, piece: Piece) -> Iterator[WeightedPoints]:
        below, above = self._surfaces(face.below), self._surfaces(face.above)
        part = face._replace(low=piece.low, high=piece.high)
        facets = face_facets(part, below, above, piece.order, extra=_crossing(piece))
        return self._walls(facets, face.below, face.above)

    def pieces(self, is_on_walls: bool, is_wanted: Array, place: Function) -> Iterator[Piece]:
        """Yield the wanted tiles, or else those of them and of their faces that may hold a wall."""
        lows, highs, is_used = self.atlas.lows, self.atlas.highs, (self.counts[:-1] > 0) & is_wanted
        for tile in np.flatnonzero(is_used).tolist():
            if self._surfaces(tile) or not is_on_walls:
                rule = partial(self._on_surfaces if is_on_walls else self._inside, tile)
                yield Piece(lows[tile], highs[tile], self.counts[tile], rule, place)
        for face in faces(lows, highs, is_used) if is_on_walls else ():
            counts = self.counts[[face.below, face.above]]
            is_cut = self._surfaces(face.below) or self._surfaces(face.above)
            if is_cut or len(self.slits) or not counts.all():
                yield Piece(face.low, face.high, counts.max(), partial(self._on_face, face), place)


def pieces_on_cells(asked: Asked, field: OnCells) -> list[Piece]:
    """Return the pieces of an integral over the cells of a field, or over their walls."""
    setting, place, atlas = asked.setting, _with_time(asked), field.atlas
    tests = [*fixed_tests(asked.expression), *([asked.part] if asked.is_on_surface else [])]
    rules = _CellRules(field, setting.body.shape)
    if asked.time is None or atlas.lows.shape[1] == setting.space_dim:
        every, found = _seams_in_space(asked, tests), list(rules.pieces(asked.is_on_surface, True, place))
    else:  # These are cells of space and time, and each is taken in its section.
        every, time = seams.of_tests(tests, setting.frame), np.clip(asked.time, 0, 1)
        is_wanted = (atlas.lows[:, -1] <= time) & (time <= atlas.highs[:, -1])
        found = [
            own._replace(low=np.append(own.low[:-1], time), high=np.append(own.high[:-1], time))
            for own in rules.pieces(asked.is_on_surface, is_wanted, place)
            if _is_now(own.low, own.high, time)
        ]
    if asked.is_on_surface and found:  # Interval arithmetic rules out most walls that are not asked for.
        lows, highs = map(place, np.array([(own.low, own.high) for own in found]).swapaxes(0, 1))
        margin = BEYOND_A_TEST + 8 * setting.frame.grain
        ends = np.sort([setting.frame.to_user(lows - margin), setting.frame.to_user(highs + margin)], axis=0)
        found = list(itertools.compress(found, ranges_of([asked.part], *ends).high[0] > 0))
    return [own._replace(cuts=_near(every, own.low, own.high)) for own in found]


def pieces_inside(asked: Asked, surface: InnerSurface) -> Iterator[Piece]:
    """Yield the pieces of a surface inside the domain.

    A plane along the axes may be the face between two boxes, and is then the lower one's.
    """
    own, place = seams.merged(_seams_in_space(asked, surface.switches), TOUCH), _with_time(asked)
    shapes = [asked.setting.body.shape, *material_shapes(asked.variants.layout)]
    walls = [seam for shape in shapes for seam in seams.of_shape(shape)]
    every = seams.merged([*walls, *_seams_in_space(asked, fixed_tests(asked.expression))], TOUCH, into=own)
    for seam, (low, high, order) in itertools.product(every[: len(own)], _boxes(asked)):
        if (axis := seam.axis) is None:
            rule, is_met = partial(_on_a_surface, seam.surface), seam.surface.crosses(low, high)
        else:
            position, is_across = seam.extents[0, 0, axis], np.arange(len(low)) == axis
            rule, is_met = partial(_on_a_plane, axis), low[axis] + TOUCH < position <= high[axis] + TOUCH
            low, high = np.where(is_across, position, low), np.where(is_across, position, high)
        if is_met:
            others = [other for other in _near(every, low - TOUCH, high + TOUCH) if other is not seam.surface]
            yield Piece(low, high, order, rule, place, others)


def _boxes(asked: Asked) -> Iterator[tuple[Array, Array, int]]:
    """Yield boxes of space on which the field is smooth but for its materials, with the points that a line needs."""
    field, space = asked.variants.cells_at(asked.time or 0.0), asked.setting.space_dim
    if field is None:
        yield np.full(space, -MARGIN), np.full(space, MARGIN**2), NETWORK_ORDER
        return
    for tile, degree in tiles_of(field).items():
        low, high = field.atlas.lows[tile], field.atlas.highs[tile]
        if len(low) == space or _is_now(low, high, asked.time or 0.0):
            yield low[:space], high[:space], degree + 1


def _on_a_surface(surface: Surface, piece: Piece) -> Iterator[WeightedPoints]:
    if surface.crosses(piece.low, piece.high):
        (points, weights), normals = surface_rule(piece.low, piece.high, surface, piece.cuts, piece.order)
        yield WeightedPoints.of(points, weights, normals=normals)


def _on_a_plane(axis: int, piece: Piece) -> Iterator[WeightedPoints]:
    rule = volume_rule(piece.low, piece.high, piece.cuts, piece.order)
    yield WeightedPoints.of(*rule, normals=np.eye(len(piece.low))[axis])


def materials(variants: Variants) -> list[tuple[Body, int]]:
    """Return the regions on which a network is smooth, each with its number."""
    bodies = [(_body(shape), region) for region, shape in enumerate(material_shapes(variants.layout))]
    return bodies or [(variants.setting.body, ANYWHERE)]


_body = lru_cache(maxsize=64)(Body)  # which keeps the patches that it has found


def patches_of(asked: Asked) -> Iterator[Part]:
    """Yield the patches of an integral of a network, each with its material. They end where the integrand changes."""
    setting, time, tests = asked.setting, asked.time, _now(asked, fixed_tests(asked.expression))
    tests = [test for test in tests if test.free]
    for body, region in materials(asked.variants):
        if asked.is_on_surface:
            marked = replace(body, marks=changes_of_condition(setting))
            found = part_of_boundary(setting, asked.part, time, marked, tests)
        else:
            parts = [body]
            if tests and not isinstance(body.shape, Sphere):
                with contextlib.suppress(regions.Unresolved):  # the jump then shows in the quadrature's error
                    parts = regions.split(body, tests, setting.frame)
            found = [patch for part in parts for patch in part.interior]
        yield from ((patch if time is None else patch.during(time, time), region) for patch in found)


def piece_of(patch: Patch, region: int) -> Piece:
    """Return a smooth patch as a piece, whose box is its cube.

    Its rules are Gauss's in the warped cube of `Panels`, where a square root at a corner or a side is smooth.
    """
    panels = Panels.whole(patch)

    def rule(piece: Piece) -> Iterator[WeightedPoints]:
        low, high = np.arcsin(np.sqrt([piece.low, piece.high])) * 2 / np.pi
        cuts = [Threshold(own.values).through(warped) for own in piece.cuts]
        cube, weights = volume_rule(low, high, cuts, piece.order)
        points, density, normals = panels.place(cube)
        yield WeightedPoints.of(points, weights * density, region, normals)

    return Piece(
        panels.low[0], panels.size[0], PATCH_ORDERS[patch.dim], rule, lambda cube: patch.place(cube).points
    )
