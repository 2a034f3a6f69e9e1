"""Integrals of a solution on cells, by each cell's own rules."""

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
from pinnwright.geometry.slices import sides_along, volume_rule
from pinnwright.geometry.slits import on_slit, slits_of
from pinnwright.geometry.surfaces import Surface
from pinnwright.geometry.tiles import BEYOND, Face, Facet, face_facets, faces, inner_facets
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node
from pinnwright.language.ranges import ranges_of
from pinnwright.problem import seams
from pinnwright.problem.conditions import Selection
from pinnwright.problem.section import frozen
from pinnwright.problem.setting import Frame
from pinnwright.problem.sides import at_time
from pinnwright.results.adaptive_quadrature import (
    Integral,
    Piece,
    RuleMaker,
    WeightedPoints,
    graded_pieces,
    summed,
)
from pinnwright.results.narrow_features import FeatureOffset, feature_offsets, offsets_in_solution
from pinnwright.results.thresholds import EFFORT, Threshold, exposed, fixed_tests, moving_levels
from pinnwright.results.variants import Variants

SHARE_OF_BAR = 0.05  # quadrature stops once its own error is this much of the solution's
SHARE_ON_CURVES = 1e-4  # points are cheap there, and a balance of fluxes is far better than its bar
BEYOND_A_TEST = 1e-5  # in unit coordinates: far more than the step within which a test for equality holds
KEPT_RULES = (
    4096  # in the plane, where they are small: a search through time integrates over the same tiles often
)
Corner = tuple[float, ...]
SLIVER = 1e-13  # a point that stands for less length may be within rounding of a singular one


def seams_near(every: Sequence[seams.Seam], low: Array, high: Array) -> Iterator[seams.Seam]:
    """Return the seams whose extent meets a box."""
    for seam in every:
        if ((seam.extents[:, 0] <= high) & (seam.extents[:, 1] >= low)).all(axis=1).any():
            yield seam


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
        """A box, or in a problem with time its section if it has one. On a join, that is the earlier box's."""
        if self.time is None:
            yield Piece(low, high, order, rule)
        elif low[-1] < high[-1] and (low[-1] < self.time <= high[-1] or low[-1] == self.time == 0):
            yield Piece(np.append(low[:-1], self.time), np.append(high[:-1], self.time), order, rule)

    def _extra(self, low: Array, high: Array) -> list[Surface]:
        surfaces = [*(seam.surface for seam in seams_near(self.extra, low, high)), *self.thresholds]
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
        yield WeightedPoints(points[own], weights[own], cells[own], 0 * points[own])

    def _walls(self, facets: Iterator[Facet], below: int, above: int) -> Iterator[WeightedPoints]:
        for behind, ahead, points, weights, normals in facets:
            cells = int(self.atlas.cell_of(below, behind)), int(self.atlas.cell_of(above, ahead))
            own = np.full(len(points), True) if NOWHERE in cells else on_slit(self.shape, self.slits, points)
            for cell, sign in zip(cells, (1, -1), strict=True):
                if cell != NOWHERE and own.any():
                    yield WeightedPoints(
                        points[own], weights[own], np.full(own.sum(), cell), sign * normals[own]
                    )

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

    def taken_then(function: FeatureOffset) -> FeatureOffset:
        return lambda points: function(then(points))

    extra = [seam for test in tests for seam in seams.of_test(test, cells_frame)]
    dim = space - (part is not None)
    thresholds = [
        Threshold(taken_then(Threshold.of(level, variants).level)) for level in moving_levels(integrand, dim)
    ]
    rules = _Rules(mosaic, variants, extra, thresholds, time)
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
    features = feature_offsets(mosaic, integrand, variants.setting) + offsets_in_solution(integrand, variants)
    pieces = graded_pieces(pieces, list(map(taken_then, features)))
    share = SHARE_ON_CURVES if selection and space < 3 else SHARE_OF_BAR
    if not thresholds:
        return Integral(*summed(pieces, terms, variants, share))
    pieces, hidden = exposed(pieces, lambda p: any(t.may_hide_in(p.low, p.high) for t in thresholds))
    return Integral(*summed(pieces, terms, variants, share, EFFORT[max(dim, 1)]), hidden)
