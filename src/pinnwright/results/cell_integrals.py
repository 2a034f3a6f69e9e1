"""Integrals of a solution on cells, by each cell's own rules, and of any solution over a surface inside the domain."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.atlas import NOWHERE
from pinnwright.cells.field import OnCells
from pinnwright.cells.transient.slabs import Slabs
from pinnwright.geometry.slices import sides_along, surface_rule, volume_rule
from pinnwright.geometry.slits import TOUCH, on_slit, slits_of
from pinnwright.geometry.surfaces import Surface
from pinnwright.geometry.tiles import BEYOND, Face, Facet, face_facets, faces, inner_facets
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node
from pinnwright.language.ranges import ranges_of
from pinnwright.problem import seams
from pinnwright.problem.conditions import Selection
from pinnwright.problem.inner import InnerSurface
from pinnwright.problem.section import frozen
from pinnwright.problem.setting import Frame
from pinnwright.problem.sides import at_time
from pinnwright.results.adaptive_quadrature import Integral, Piece, RuleMaker, WeightedPoints, graded, summed
from pinnwright.results.narrow_features import offsets_of_integrand
from pinnwright.results.thresholds import EFFORT, Threshold, exposed, fixed_tests, moving_levels
from pinnwright.results.variants import Function, Variants, material_shapes

SHARE_OF_BAR = 0.05  # quadrature stops once its own error is this much of the solution's
SHARE_ON_CURVES = 1e-4  # points are cheap there, and a balance of fluxes is far better than its bar
BEYOND_A_TEST = 1e-5  # in unit coordinates: far more than the step within which a test for equality holds
KEPT_RULES = 4096  # in the plane, where they are small: a search through time often meets the same tiles
SLIVER = 1e-13  # a point that stands for less length may be within rounding of a singular one
NETWORK_ORDER = 16  # points along each line, on a field that has no cells to say how many
MARGIN = 1.0123  # of the box round such a field's domain: lopsided, so that no bisection falls on a surface

Corner = tuple[float, ...]


def _seams_near(every: Sequence[seams.Seam], low: Array, high: Array) -> Iterator[seams.Seam]:
    """Return the seams whose extent meets a box."""
    for seam in every:
        if ((seam.extents[:, 0] <= high) & (seam.extents[:, 1] >= low)).all(axis=1).any():
            yield seam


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


class _Rules:
    """The quadrature rules of one integral on cells.

    `extra` and `thresholds` are the surfaces at which the integrand, or the part that is wanted, changes.
    """

    def __init__(
        self,
        field: OnCells,
        variants: Variants,
        extra: Sequence[seams.Seam],
        thresholds: Sequence[Surface],
        time: float | None,
    ):
        self.thresholds = thresholds
        self.atlas, self.shape, self.extra = field.atlas, variants.setting.body.shape, extra
        self.slits, self.counts = slits_of(self.shape), np.zeros(len(field.atlas.lows) + 1, int)
        self.counts[field.atlas.tiles] = field.degrees[field.atlas.cells] + 1  # and 0 for an empty tile
        self.time = None if time is None else float(np.clip(time, 0, 1))

    def _now(self, low: Array, high: Array, order: int, rule: RuleMaker) -> Iterator[Piece]:
        """A box, or in a problem with time its section if it has one."""
        if self.time is None:
            yield Piece(low, high, order, rule)
        elif _is_now(low, high, self.time):
            yield Piece(np.append(low[:-1], self.time), np.append(high[:-1], self.time), order, rule)

    def _extra(self, low: Array, high: Array) -> list[Surface]:
        surfaces = [*(seam.surface for seam in _seams_near(self.extra, low, high)), *self.thresholds]
        return [surface for surface in surfaces if surface.crosses(low, high)]

    def _surfaces(self, tile: int) -> tuple[Surface, ...]:
        return () if tile == BEYOND else self.atlas.surfaces_of(tile)

    def _inside(self, tile: int, low: Array, high: Array, count: int) -> Iterator[WeightedPoints]:
        extra = tuple(self._extra(low, high))
        rule = _kept_rule if len(low) < 3 and not extra else _rule
        points, weights, sides = rule(
            tuple(low.tolist()), tuple(high.tolist()), self._surfaces(tile), extra, count
        )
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

    def _on_surfaces(self, tile: int, low: Array, high: Array, count: int) -> Iterator[WeightedPoints]:
        return self._walls(
            inner_facets(low, high, self._surfaces(tile), count, extra=self._extra(low, high)), tile, tile
        )

    def _on_face(self, face: Face, low: Array, high: Array, count: int) -> Iterator[WeightedPoints]:
        below, above = self._surfaces(face.below), self._surfaces(face.above)
        facets = face_facets(
            face._replace(low=low, high=high), below, above, count, extra=self._extra(low, high)
        )
        return self._walls(facets, face.below, face.above)

    def interior(self) -> Iterator[Piece]:
        for tile in np.flatnonzero(self.counts).tolist():
            yield from self._now(
                self.atlas.lows[tile], self.atlas.highs[tile], self.counts[tile], partial(self._inside, tile)
            )

    def boundary(self) -> Iterator[Piece]:
        lows, highs = self.atlas.lows, self.atlas.highs
        for tile in np.flatnonzero(self.counts).tolist():
            if self._surfaces(tile):
                yield from self._now(
                    lows[tile], highs[tile], self.counts[tile], partial(self._on_surfaces, tile)
                )
        is_now = True if self.time is None else (lows[:, -1] <= self.time) & (self.time <= highs[:, -1])
        for face in faces(lows, highs, (self.counts[:-1] > 0) & is_now):
            counts = self.counts[[face.below, face.above]]
            is_cut = self._surfaces(face.below) or self._surfaces(face.above)
            if is_cut or len(self.slits) or not counts.all():
                yield from self._now(face.low, face.high, counts.max(), partial(self._on_face, face))


def _may_hold(test: Node, frame: Frame, lows: Array, highs: Array) -> Array:
    """Whether a test on the boundary may select anything of each unit box."""
    margin = BEYOND_A_TEST + 8 * frame.grain
    ends = frame.to_user(lows - margin), frame.to_user(highs + margin)
    return ranges_of([test], np.minimum(*ends), np.maximum(*ends)).high[0] > 0


def _graded(pieces: list[Piece], integrand: Node, variants: Variants, then: Function) -> list[Piece]:
    """Grade pieces toward the integrand's narrow features. `then` adds the time to their points."""
    offsets = offsets_of_integrand(integrand, variants)
    return graded(pieces, [lambda points, own=own: own(then(points)) for own in offsets])  # type: ignore[misc]


def integral_on_cells(
    field: OnCells | Slabs, integrand: Node, part: Node | None, time: float | None, variants: Variants
) -> Integral:
    """Integrate on cells, in unit coordinates. `part` is a test on the boundary."""
    frame, space, program = variants.setting.frame, variants.setting.space_dim, Program.of([integrand])
    tests = fixed_tests(integrand)
    if part is not None:
        tests.append(part)
    then = partial(at_time, setting=variants.setting, time=time or 0.0)
    mosaic, cells_frame = field, frame
    if isinstance(field, Slabs):  # their cells, and so the rules, are in space alone
        assert time is not None
        slab = field.at(time)
        assert slab is not None
        tests = [frozen(test, frame, time) for test in tests]
        mosaic, cells_frame, time = slab.cells_at(time), frame.without_time(), None
    assert isinstance(mosaic, OnCells)

    dim = space - (part is not None)
    thresholds = [Threshold(variants.function(own)).through(then) for own in moving_levels(integrand, dim)]
    rules = _Rules(mosaic, variants, seams.of_tests(tests, cells_frame), thresholds, time)
    selection = None if part is None else Selection(part, variants.setting)
    variants = replace(variants, is_on_walls=part is not None)

    def terms(at: WeightedPoints, alone: bool) -> Array:
        at = at._replace(points=then(at.points))
        if not selection:
            return variants.evaluate(program, at.points, None, at.cells, alone) * at.weights
        own = selection(at.points, at.normals) & (at.weights > SLIVER ** max(1, space - 1))
        found, normals = np.zeros((1 if alone else len(variants), len(own))), at.normals[own]
        found[:, own] = variants.evaluate(program, at.points[own], normals, at.cells[own], alone)
        return found * at.weights * frame.user_normals(at.normals)[1]

    pieces = list(rules.boundary() if selection else rules.interior())
    if part is not None and pieces:
        lows = then(np.array([piece.low for piece in pieces]))
        highs = then(np.array([piece.high for piece in pieces]))
        pieces = list(itertools.compress(pieces, _may_hold(part, frame, lows, highs)))
    pieces = _graded(pieces, integrand, variants, then)
    share = SHARE_ON_CURVES if selection and space < 3 else SHARE_OF_BAR
    if not thresholds:
        return Integral(*summed(pieces, terms, variants, share))
    pieces, hidden = exposed(pieces, lambda low, high: any(own.may_hide_in(low, high) for own in thresholds))
    return Integral(*summed(pieces, terms, variants, share, EFFORT[max(dim, 1)]), hidden)


def integral_inside(
    surface: InnerSurface, integrand: Node, time: float | None, variants: Variants
) -> Integral:
    """Integrate over a surface inside the domain, in unit coordinates, on the side that the normal leaves."""
    setting, program = variants.setting, Program.of([integrand])
    frame = setting.frame.without_time() if setting.timed else setting.frame
    then = partial(at_time, setting=setting, time=time or 0.0)

    def seams_of(tests: Sequence[Node]) -> list[seams.Seam]:
        return seams.of_tests(
            (own if time is None else frozen(own, setting.frame, time) for own in tests), frame
        )

    def terms(at: WeightedPoints, alone: bool) -> Array:
        points = then(at.points)
        facing = surface.facing(points, at.normals)
        own, found = facing != 0, np.zeros((1 if alone else len(variants), len(facing)))
        if own.any():
            found[:, own] = variants.evaluate(
                program, points[own], (at.normals * facing[:, None])[own], alone=alone
            )
        return found * at.weights * setting.frame.user_normals(at.normals)[1]

    own = seams.merged(seams_of(surface.switches), TOUCH)
    shapes = [setting.body.shape, *material_shapes(variants.layout)]
    walls = [seam for shape in shapes for seam in seams.of_shape(shape)]
    every = seams.merged([*walls, *seams_of(fixed_tests(integrand))], TOUCH, into=own)
    pieces = [piece for i in range(len(own)) for piece in _pieces(every[i], every, _boxes(variants, time))]
    return Integral(*summed(_graded(pieces, integrand, variants, then), terms, variants, SHARE_OF_BAR))


def _boxes(variants: Variants, time: float | None) -> list[tuple[Array, Array, int]]:
    """Return boxes of space, on each of which the field is smooth but for its materials; and the points that a line
    there needs.
    """
    field, space = variants.layout, variants.setting.space_dim
    if isinstance(field, Slabs) and (slab := field.at(time or 0.0)):
        field, time = slab.cells_at(time or 0.0), None
    if not isinstance(field, OnCells):
        return [(np.full(space, -MARGIN), np.full(space, MARGIN**2), NETWORK_ORDER)]
    atlas, found = field.atlas, []
    for tile, cell in dict(zip(atlas.tiles.tolist(), atlas.cells.tolist(), strict=True)).items():
        low, high = atlas.lows[tile], atlas.highs[tile]
        if time is None or _is_now(low, high, time):
            found.append((low[:space], high[:space], int(field.degrees[cell]) + 1))
    return found


def _pieces(
    seam: seams.Seam, every: Sequence[seams.Seam], boxes: Sequence[tuple[Array, Array, int]]
) -> Iterator[Piece]:
    """A plane along the axes may be the face between two boxes, and is then the lower one's."""
    for low, high, order in boxes:
        near = _seams_near(every, low - TOUCH, high + TOUCH)
        others = [other.surface for other in near if other is not seam]
        if (axis := seam.axis) is None:
            yield Piece(low, high, order, partial(_on_a_surface, seam.surface, others))
        elif low[axis] + TOUCH < (place := seam.extents[0, 0, axis]) <= high[axis] + TOUCH:
            is_across = np.arange(len(low)) == axis
            low, high = np.where(is_across, place, low), np.where(is_across, place, high)
            yield Piece(low, high, order, partial(_on_a_plane, axis, others))


def _on_a_surface(
    surface: Surface, others: list[Surface], low: Array, high: Array, count: int
) -> Iterator[WeightedPoints]:
    if surface.crosses(low, high):
        (points, weights), normals = surface_rule(low, high, surface, others, count)
        yield WeightedPoints.of(points, weights, normals=normals)


def _on_a_plane(
    axis: int, others: list[Surface], low: Array, high: Array, count: int
) -> Iterator[WeightedPoints]:
    yield WeightedPoints.of(*volume_rule(low, high, others, count), normals=np.eye(len(low))[axis])
