"""Integrals over a surface inside the domain. The integrand is taken on the side that the normal leaves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.field import OnCells
from pinnwright.cells.transient.slabs import Slabs
from pinnwright.geometry.slices import surface_rule, volume_rule
from pinnwright.geometry.slits import TOUCH
from pinnwright.geometry.surfaces import Surface
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node
from pinnwright.problem import seams
from pinnwright.problem.inner import InnerSurface
from pinnwright.problem.seams import Seam
from pinnwright.problem.section import frozen
from pinnwright.problem.sides import at_time
from pinnwright.results.adaptive_quadrature import Integral, Piece, WeightedPoints, graded_pieces, summed
from pinnwright.results.cell_integrals import SHARE_OF_BAR, seams_near
from pinnwright.results.narrow_features import feature_offsets
from pinnwright.results.thresholds import fixed_tests
from pinnwright.results.variants import Variants, material_shapes

NETWORK_ORDER = 16  # points along each line, on a field that has no cells to say how many
MARGIN = 1.0123  # of the box round such a field's domain: lopsided, so that no bisection falls on a surface


def integral_inside(
    surface: InnerSurface, integrand: Node, time: float | None, variants: Variants
) -> Integral:
    """Integrate over a surface inside the domain, in unit coordinates."""
    setting, program = variants.setting, Program.of([integrand])
    frame = setting.frame.without_time() if setting.timed else setting.frame
    then = partial(at_time, setting=setting, time=time or 0.0)

    def seams_of(tests: Sequence[Node]) -> list[Seam]:
        now = (test if time is None else frozen(test, setting.frame, time) for test in tests)
        return [seam for test in now for seam in seams.of_test(test, frame)]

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
    features = [
        lambda points, offset_from=offset_from: offset_from(then(points))
        for offset_from in feature_offsets(variants.layout, integrand, setting)
    ]
    return Integral(*summed(graded_pieces(pieces, features), terms, variants, SHARE_OF_BAR))  # type: ignore[arg-type]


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
        if time is None or low[-1] < min(time, 1) <= high[-1] or time <= low[-1] == 0:
            found.append((low[:space], high[:space], int(field.degrees[cell]) + 1))
    return found


def _pieces(seam: Seam, every: Sequence[Seam], boxes: Sequence[tuple[Array, Array, int]]) -> Iterator[Piece]:
    """A plane along the axes may be the face between two boxes, and is then the lower one's."""
    for low, high, order in boxes:
        near = seams_near(every, low - TOUCH, high + TOUCH)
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
        yield WeightedPoints(points, weights, np.zeros(len(points), int), normals)


def _on_a_plane(
    axis: int, others: list[Surface], low: Array, high: Array, count: int
) -> Iterator[WeightedPoints]:
    points, weights = volume_rule(low, high, others, count)
    yield WeightedPoints(
        points, weights, np.zeros(len(points), int), np.tile(np.eye(len(low))[axis], (len(points), 1))
    )
