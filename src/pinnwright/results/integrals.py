"""Integrals of a solution, taken over pieces on which the integrand is smooth."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.panels import Panels
from pinnwright.geometry.patches import Patch, Placed
from pinnwright.geometry.quadrature import integrate
from pinnwright.language import nodes
from pinnwright.language.evaluation import Program
from pinnwright.language.functions import absolute
from pinnwright.language.nodes import Node
from pinnwright.language.ranges import STEEP
from pinnwright.problem.conditions import Selection
from pinnwright.problem.rows import ANYWHERE
from pinnwright.problem.sides import at_time
from pinnwright.results.adaptive_quadrature import (
    UNSETTLED,
    WITHOUT_BAR,
    Effort,
    Integrand,
    Piece,
    WeightedPoints,
    summed,
)
from pinnwright.results.asked import Asked
from pinnwright.results.narrow_features import graded_panels, kinks_at, offsets_of_integrand
from pinnwright.results.pieces import patches_of, piece_of, pieces_inside, pieces_on_cells
from pinnwright.results.thresholds import (
    Threshold,
    exposed,
    fixed_tests,
    moving_levels,
    shifted,
    uncut_kinks,
    unseen_kinks,
)
from pinnwright.results.variants import Function

ON_CELLS = Effort(0.05, 1e-13, 100)
ON_CURVES = Effort(
    1e-4, 1e-13, 100
)  # of cells. Points are cheap there, and a balance is far better than its bar
ON_PATCHES = Effort(0.2, 1e-13, 2_000)
# By dimension. Each further one makes a rule that is cut at a threshold some ten times dearer.
AT_THRESHOLDS = {1: (1e-13, 1_000), 2: (1e-6, 5_000), 3: (1e-3, 50_000)}
# On a patch: the accuracy of a first pass, which only has to find the size of the bar; that on a curve; and its points.
ROUGH, ROUGH_ON_CURVES, ROUGH_BUDGET = 1e-5, 1e-6, 6_000
FINE_BUDGET = {0: 1, 1: 20_000, 2: 60_000, 3: 250_000}  # of the second, by the patch's dimension
MOST_GRADED = 4000  # pieces of cells, which take about as many points again
SLIVER = (
    1e-13  # a point of a cell's wall that stands for less length may be within rounding of a singular one
)
LEVEL_SURVEY = 400  # points, of which those nearest to a threshold tell how uncertain it is
# Of the integral of an integrand's size. With a wider bar, under 300 random points carry it, and a peak may be missed.
FEW_HITS = 0.3
UNSAMPLED = 2e-4  # the share of a patch that quasi-Monte Carlo's points all miss once in a thousand times


class Integral(NamedTuple):
    values: Array  # by variant
    error: float  # of quadrature
    hidden: float = 0.0  # the share of the domain in which a test on the solution may change unseen


def integral(asked: Asked) -> tuple[Array, float]:
    """Return an integral, a mean or a boundary integral by variant, and the error of its quadrature."""
    setting, variants = asked.setting, asked.variants
    if not variants.has_reached(1.0 if asked.time is None else asked.time):
        return np.full(len(variants), np.nan), np.nan
    values, error, hidden = _in_unit_coordinates(asked)
    if levels := moving_levels(asked.expression, asked.dim):
        error += _from_thresholds(asked, levels, values[0], hidden)
    if setting.space_dim > 3 and not values[0] and _may_be_narrow(asked):
        error = np.inf  # No random point has met it.
    if asked.kind == "mean":
        (volume, *_), doubt, _ = _in_unit_coordinates(asked.of(nodes.ONE))
        return values / volume, (error + abs(values[0]) * doubt / volume) / volume
    stretch = np.prod(setting.frame.scale[: setting.space_dim])
    return values * stretch, error * stretch


def _may_be_narrow(asked: Asked) -> bool:
    """Whether an integrand has a steep function, or a test on the place."""
    is_part = any(test.free % 2**asked.setting.space_dim for test in fixed_tests(asked.expression))
    return is_part or not asked.expression.ops.isdisjoint(STEEP)


def _from_thresholds(asked: Asked, levels: list[Node], value: float, hidden: float) -> float:
    """What the solution's error does by moving the thresholds, which no point of a rule shows, and what
    may lie behind those that were not found."""

    def total(integrand: Node) -> float:
        return _in_unit_coordinates(asked.of(integrand)).values[0]

    points, integrand, bars, error = asked.scatter(LEVEL_SURVEY), asked.expression, {}, 0.0
    for level in levels:
        found, own_bars = asked.variants.with_bars(Program.of([level]), points)
        nearest = np.argsort(np.abs(found))[: LEVEL_SURVEY // 4]
        bars[level] = float(np.fmax.reduce(own_bars[nearest]))
    if np.isnan(list(bars.values())).any():
        return np.inf
    for sign in (1, -1) if any(bars.values()) else ():
        moved = shifted(integrand, {level: level + sign * bar for level, bar in bars.items()})
        error = max(error, abs(total(moved) - value))
    for level in levels if hidden else ():
        others = dict.fromkeys(levels, nodes.number(-1))
        size = total(absolute(shifted(integrand, others | {level: nodes.ONE}) - shifted(integrand, others)))
        # A branch, such as a root, has no value beyond its own test.
        error += hidden * (total(absolute(integrand)) if np.isnan(size) else size)
    return error


def _in_unit_coordinates(asked: Asked) -> Integral:
    variants, features = asked.variants, offsets_of_integrand(asked)
    levels = moving_levels(asked.expression, asked.dim)
    effort = ON_CURVES if asked.is_on_surface and asked.dim < 2 and not asked.surface else ON_CELLS
    if asked.surface:
        pieces = list(pieces_inside(asked, asked.surface))
    elif cells := variants.cells_at(asked.time or 0.0):
        pieces = pieces_on_cells(asked, cells)
    else:
        return _on_patches(asked, levels, features)
    return _summed(asked, [(_graded(pieces, features, MOST_GRADED), ANYWHERE)], levels, effort)


def _on_patches(asked: Asked, levels: list[Node], features: list[Function]) -> Integral:
    """Integrate a network. Plain rules on its patches are quickest, but only pieces follow a kink or tell a pole."""
    patches = list(patches_of(asked))
    if asked.time is not None and not asked.is_on_surface:
        levels = levels + kinks_at(asked.variants, asked.time)
    smooth = [(patch, region) for patch, region in patches if patch.smooth and patch.dim in AT_THRESHOLDS]
    if not (smooth and (levels or uncut_kinks(asked))):
        values, error, size = _by_plain_rules(asked, patches, features)
        if not (smooth and UNSETTLED * size < error < np.inf):
            return Integral(values, error, UNSAMPLED if levels and asked.dim else 0.0)
    others = [own for own in patches if own not in smooth]
    parts = [(_graded([piece_of(patch, region)], features, 0), region) for patch, region in smooth]
    parts = [([half for piece in some for half in piece.bisected()], region) for some, region in parts]
    found, (values, error, _) = (
        _summed(asked, parts, levels, ON_PATCHES),
        _by_plain_rules(asked, others, features),
    )
    return Integral(found.values + values, found.error + error, max(found.hidden, UNSAMPLED * bool(others)))


def _summed(
    asked: Asked, parts: list[tuple[list[Piece], int]], levels: list[Node], effort: Effort
) -> Integral:
    """Sum over the pieces of some parts, each with one chart and one material, by rules that end at the thresholds."""
    pieces, hidden = [], 0.0
    for some, region in parts:
        if levels and asked.dim and some:
            thresholds = [
                Threshold(asked.variants.function(own, region)).through(some[0].place) for own in levels
            ]
            some, share = exposed(some, thresholds)
            hidden, effort = max(hidden, share), Effort(effort.share, *AT_THRESHOLDS[asked.dim])
        pieces += some
    return Integral(
        *summed(pieces, _integrand(asked), partial(unseen_kinks, asked), asked.variants, effort), hidden
    )


def _graded(pieces: list[Piece], features: list[Function], most: int) -> list[Piece]:
    """Split pieces until a rule cannot step over a narrow feature. With no `most`, one may take a patch's number."""
    found: list[Piece] = []
    while pieces and features and len(found) < (most or 1):
        piece = pieces.pop()
        panels = graded_panels(_as_patch(piece), features, most - len(found))
        found += piece.parted(panels.low, panels.size)
    return found + pieces


def _as_patch(piece: Piece) -> Patch:
    return Patch(len(piece.widths), lambda cube: Placed(piece.place(piece.from_cube(cube)), None))


def _integrand(asked: Asked) -> Integrand:
    """Return the integrand on a rule's points. On a surface it is zero off the part, and counts the user's area."""
    setting, is_on_walls = (
        asked.setting,
        asked.is_on_surface and asked.variants.is_on_cells and not asked.surface,
    )
    variants = replace(asked.variants, is_on_walls=True) if is_on_walls else asked.variants
    selection = Selection(asked.part, setting)

    def integrand(at: WeightedPoints, alone: bool) -> Array:
        points, ways = at_time(at.points, setting, asked.time or 0.0), 1 * (at.weights > 0)
        if asked.surface:  # The values are those on the side that its own normal leaves.
            ways = asked.surface.facing(points, at.normals)
        elif is_on_walls:
            ways = selection(points, at.normals) & (at.weights > SLIVER ** max(1, asked.dim))
        own, found = ways != 0, np.zeros((1 if alone else len(variants), len(points)))
        if own.any():
            normals = (at.normals * ways[:, None])[own] if asked.is_on_surface else None
            region = ANYWHERE if (at.cells < 0).all() else at.cells[own]
            found[:, own] = variants.evaluate(asked.program, points[own], normals, region, alone)
        return found * setting.frame.user_normals(at.normals)[1] if asked.is_on_surface else found

    return integrand


def _by_plain_rules(
    asked: Asked, patches: list[tuple[Patch, int]], features: list[Function]
) -> tuple[Array, float, float]:
    """Return an integral by variant, its error, and the integral of its size, by Gauss's rules or quasi-Monte Carlo."""
    variants, integrand = asked.variants, _integrand(asked)

    def over(panels: Panels, region: int, accuracy: float, budget: int, alone: bool) -> tuple[Array, float]:
        def with_size(at: Placed) -> Array:
            values = integrand(WeightedPoints.of(at.points, at.density, region, at.normals), alone)
            return np.vstack([values, np.abs(values[0])])

        return integrate(with_size, [panels], accuracy, budget)

    warped = (graded_panels(Patch(patch.dim, Panels.whole(patch).place), features) for patch, _ in patches)
    parts = [
        (replace(own, patch=patch), region) for own, (patch, region) in zip(warped, patches, strict=True)
    ]
    rough = [
        over(*own, ROUGH_ON_CURVES if asked.dim <= 1 else ROUGH, ROUGH_BUDGET, alone=False) for own in parts
    ]
    totals = sum((values for values, _ in rough), np.zeros(len(variants) + 1))
    total, size, error = totals[:-1], totals[-1], 0.0
    aim = WITHOUT_BAR * size if variants.uncertainty is None else ON_PATCHES.share * variants.bar(total)
    allowed = max(aim, ON_PATCHES.accuracy * size) / max(len(parts), 1)
    for (panels, region), (values, doubt) in zip(parts, rough, strict=True):
        if doubt > allowed and panels.patch.smooth and (budget := FINE_BUDGET.get(panels.patch.dim)):
            fine, doubt = over(panels, region, allowed / values[-1] / 4, budget, alone=True)
            total += fine[0] - values[0]
        error += doubt
    return total, np.inf if asked.setting.space_dim > 3 and error > FEW_HITS * size else error, size
