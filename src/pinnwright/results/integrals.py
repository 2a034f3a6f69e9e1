"""Integrals of a solution, taken over pieces on which the integrand is smooth."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.field import OnCells
from pinnwright.cells.transient.slabs import Slabs
from pinnwright.geometry.body import Body
from pinnwright.geometry.panels import Panels, warped
from pinnwright.geometry.patches import Patch, Placed
from pinnwright.geometry.quadrature import integrate
from pinnwright.geometry.shapes import Shape, Sphere
from pinnwright.geometry.slices import volume_rule
from pinnwright.language import nodes
from pinnwright.language.evaluation import Program
from pinnwright.language.functions import absolute
from pinnwright.language.nodes import Node
from pinnwright.language.ranges import STEEP
from pinnwright.problem import regions
from pinnwright.problem.queries import Query
from pinnwright.problem.rows import ANYWHERE, Field
from pinnwright.problem.section import frozen
from pinnwright.problem.setting import Setting
from pinnwright.results.adaptive_quadrature import PLAIN, WITHOUT_BAR, Integral, Piece, WeightedPoints, summed
from pinnwright.results.cell_integrals import integral_inside, integral_on_cells
from pinnwright.results.narrow_features import graded_panels, kinks_at, offsets_of_integrand
from pinnwright.results.thresholds import EFFORT, Threshold, exposed, fixed_tests, moving_levels, shifted
from pinnwright.results.unbounded import changes_of_condition
from pinnwright.results.variants import Variants, material_shapes

ROUGH = 1e-5  # the accuracy of the first pass, which only has to find the size of the error bar
ROUGH_BUDGET = 6_000  # evaluations for one patch in that pass
FINE_BUDGET = {0: 1, 1: 20_000, 2: 60_000, 3: 250_000}  # by the patch's dimension
SHARE_OF_BAR = 0.2  # quadrature stops once its own error is this much of the solution's
ON_CURVES = 1e-6  # points are cheap there, and fluxes at corners need them

CUT_ORDER = 8  # Gauss points along each line of a rule that is cut at a threshold
LEVEL_SURVEY = 400  # points, of which those nearest to a threshold tell how uncertain it is
# Of the integral of an integrand's size. With a wider bar, under 300 random points carry it, and a peak may be missed.
FEW_HITS = 0.3
UNSAMPLED = 2e-4  # the share of a patch that quasi-Monte Carlo's points all miss once in a thousand times

Part = tuple[Patch, int]  # and the material that it lies in


def materials(field: Field, setting: Setting) -> list[tuple[Body, int]]:
    """The regions on which a field is smooth."""
    bodies = [(_body(shape), region) for region, shape in enumerate(material_shapes(field))]
    return bodies or [(setting.body, ANYWHERE)]


@functools.lru_cache(maxsize=64)
def _body(shape: Shape) -> Body:
    return Body(shape)


def _boundary(query: Query, node: Node, field: Field) -> list[Part]:
    marks = changes_of_condition(query.setting) if query.setting.space_dim == 2 else ()
    return [
        (patch, region)
        for body, region in materials(field, query.setting)
        for patch in query.part_of_boundary(node, [replace(body, marks=marks)])
    ]


def _interior(setting: Setting, integrand: Node, field: Field, time: float | None) -> list[Part]:
    """The domain, cut at the field's interfaces and where the integrand changes formula."""
    tests = fixed_tests(integrand)
    if time is not None:
        tests = [frozen(test, setting.frame, time) for test in tests]
    tests = [test for test in tests if test.free and not test.depends_on(setting.space_dim)]
    pieces = []
    for body, region in materials(field, setting):
        parts = [body]
        if tests and not isinstance(body.shape, Sphere):
            with contextlib.suppress(regions.Unresolved):  # the jump then shows in the quadrature's error
                parts = regions.split(body, tests, setting.frame)
        pieces += [(patch, region) for part in parts for patch in part.interior]
    return pieces


def integral(query: Query, node: Node, integrand: Node, variants: Variants) -> tuple[Array, float]:
    """An integral, mean or boundary integral by variant, and the error of its quadrature."""
    setting = query.setting
    if not variants.has_reached(query.fixed(node).get(setting.space_dim, 1.0)):
        return np.full(len(variants), np.nan), np.nan
    values, error, hidden = _in_unit_coordinates(query, node, integrand, variants)
    if levels := moving_levels(integrand, setting.space_dim - (node.value[0] == "boundary_integral")):
        error += _from_thresholds(query, node, integrand, levels, variants, values[0], hidden)
    if setting.space_dim > 3 and not values[0] and _may_be_narrow(integrand, setting):
        error = np.inf  # No random point has met it.
    if node.value[0] == "mean":
        volumes, doubt, _ = _in_unit_coordinates(query, node, nodes.ONE, variants)
        volume = volumes[0]
        return values / volume, (error + abs(values[0]) * doubt / volume) / volume
    stretch = np.prod(setting.frame.scale[: setting.space_dim])
    return values * stretch, error * stretch


def _may_be_narrow(integrand: Node, setting: Setting) -> bool:
    """Whether an integrand has a steep function, or a test on the place."""
    is_part = any(test.free % 2**setting.space_dim for test in fixed_tests(integrand))
    return is_part or not integrand.ops.isdisjoint(STEEP)


def _from_thresholds(
    query: Query,
    node: Node,
    integrand: Node,
    levels: list[Node],
    variants: Variants,
    value: float,
    hidden: float,
) -> float:
    """What the solution's error does by moving the thresholds, which no point of a rule shows, and what
    may lie behind those that were not found."""
    points = query.setting.scatter(LEVEL_SURVEY)
    for axis, place in query.fixed(node).items():
        points[:, axis] = place
    bars, error = {}, 0.0
    for level in levels:
        found, own_bars = variants.with_bars(Program.of([level]), points)
        nearest = np.argsort(np.abs(found))[: LEVEL_SURVEY // 4]
        bars[level] = float(np.fmax.reduce(own_bars[nearest]))
    if np.isnan(list(bars.values())).any():
        return np.inf
    if any(bars.values()):
        for sign in (1, -1):
            moved = shifted(integrand, {level: level + sign * bar for level, bar in bars.items()})
            error = max(error, abs(_in_unit_coordinates(query, node, moved, variants).values[0] - value))
    if not hidden:
        return error
    for level in levels:
        others = dict.fromkeys(levels, nodes.number(-1))
        jump = shifted(integrand, others | {level: nodes.ONE}) - shifted(integrand, others)
        size = _in_unit_coordinates(query, node, absolute(jump), variants).values[0]
        if np.isnan(size):  # A branch, such as a root, has no value beyond its own test.
            size = _in_unit_coordinates(query, node, absolute(integrand), variants).values[0]
        error += hidden * size
    return error


def _in_unit_coordinates(query: Query, node: Node, integrand: Node, variants: Variants) -> Integral:
    setting, field, on_boundary = query.setting, variants.layout, node.value[0] == "boundary_integral"
    time = query.fixed(node).get(setting.space_dim)
    if node in query.inner:
        return integral_inside(query.inner[node], integrand, time, variants)
    if isinstance(field, OnCells | Slabs):
        return integral_on_cells(field, integrand, node.args[1] if on_boundary else None, time, variants)
    parts = _boundary(query, node, field) if on_boundary else _interior(setting, integrand, field, time)
    features = offsets_of_integrand(integrand, variants)
    program = Program.of([integrand])
    parts = parts if time is None else [(patch.during(time, time), region) for patch, region in parts]
    panels = [(graded_panels(patch, features, is_warped=True), region) for patch, region in parts]
    kinks = [] if time is None or on_boundary else kinks_at(field, setting.frame, time)
    if not (levels := moving_levels(integrand, setting.space_dim - on_boundary) + kinks):
        return Integral(*_integrated(program, panels, variants, on_boundary))
    found = []
    for own, region in panels:
        if own.patch.smooth and own.patch.dim in EFFORT:
            found.append(_cut_at(levels, program, own, region, variants, on_boundary))
        else:
            unsampled = UNSAMPLED if own.patch.dim else 0.0
            found.append(Integral(*_integrated(program, [(own, region)], variants, on_boundary), unsampled))
    values, errors, hidden = zip(*found, strict=True)
    return Integral(sum(values), sum(errors), max(hidden))


def _cut_at(
    levels: list[Node], program: Program, panels: Panels, region: int, variants: Variants, on_boundary: bool
) -> Integral:
    """Integrate by rules that end where the levels are zero. Pieces are boxes in the panels' cube."""
    thresholds = [Threshold(variants.function(level, region)) for level in levels]
    surfaces = [own.through(lambda cube: panels.place(cube).points) for own in thresholds]
    unwarped = [own.through(lambda cube: panels.patch.place(cube).points) for own in thresholds]

    def rule(low: Array, high: Array, count: int) -> Iterator[WeightedPoints]:
        cube, weights = volume_rule(low, high, surfaces, count)
        points, density, normals = panels.place(cube)
        if on_boundary:
            density = density * variants.setting.frame.user_normals(normals)[1]
        yield WeightedPoints.of(points, weights * density, normals=normals)

    def terms(at: WeightedPoints, alone: bool) -> Array:
        normals = at.normals if on_boundary else None
        return variants.evaluate(program, at.points, normals, region, alone) * at.weights

    def may_hide(low: Array, high: Array) -> bool:  # the warp makes every level flat at the cube's faces
        return any(surface.may_hide_in(warped(low), warped(high)) for surface in unwarped)

    whole = [
        Piece(low, low + size, CUT_ORDER, rule) for low, size in zip(panels.low, panels.size, strict=True)
    ]
    pieces, hidden = exposed([part for piece in whole for part in piece.bisected()], may_hide)
    return Integral(*summed(pieces, terms, variants, SHARE_OF_BAR, EFFORT[panels.patch.dim]), hidden)


def _integrated(
    program: Program, pieces: list[tuple[Panels, int]], variants: Variants, on_boundary: bool
) -> tuple[Array, float]:
    def over(panels: Panels, region: int, accuracy: float, budget: int, alone: bool) -> tuple[Array, float]:
        """The last row is the integral of the integrand's size."""

        def integrand(at: Placed) -> Array:
            if not len(at.points):
                return np.zeros((2 if alone else len(variants) + 1, 0))
            values = variants.evaluate(program, at.points, at.normals if on_boundary else None, region, alone)
            if on_boundary:
                values *= variants.setting.frame.user_normals(at.normals)[1]
            return np.vstack([values, np.abs(values[0])])

        return integrate(integrand, [panels], accuracy, budget)

    rough = [
        over(panels, region, ON_CURVES if panels.patch.dim <= 1 else ROUGH, ROUGH_BUDGET, alone=False)
        for panels, region in pieces
    ]
    total = sum((values for values, _ in rough), np.zeros(len(variants) + 1))
    bar = WITHOUT_BAR * total[-1] if variants.uncertainty is None else SHARE_OF_BAR * variants.bar(total[:-1])
    allowed = max(bar, PLAIN.accuracy * total[-1]) / max(len(pieces), 1)
    error = 0.0
    for (panels, region), (values, doubt) in zip(pieces, rough, strict=True):
        if doubt > allowed and panels.patch.smooth and panels.patch.dim in FINE_BUDGET:
            fine, doubt = over(
                panels, region, allowed / values[-1] / 4, FINE_BUDGET[panels.patch.dim], alone=True
            )
            total[:-1] += fine[0] - values[0]
        error += doubt
    if variants.setting.space_dim > 3 and error > FEW_HITS * total[-1]:
        error = np.inf
    return total[:-1], error
