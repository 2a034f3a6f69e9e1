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
from pinnwright.results.adaptive_quadrature import Effort, Integrand, Piece, Quadrature, WeightedPoints
from pinnwright.results.asked import Asked
from pinnwright.results.narrow_features import graded_panels, kinks_at, offsets_of_integrand
from pinnwright.results.pieces import Part, patches_of, piece_of, pieces_inside, pieces_on_cells
from pinnwright.results.thresholds import error_at_kinks, exposed, fixed_tests, moving_levels, shifted
from pinnwright.results.variants import Function

ON_CELLS = Effort(0.05, 1e-13, 450_000)
# Points are cheap on the curves of cells, and a balance of fluxes is far better than its bar.
ON_CURVES = ON_CELLS._replace(share=1e-4)
# On each patch of a network, by its dimension: a first pass that resolves the error fields, and then the solution's.
# On a curve, a call of the network costs more than its points.
ON_PATCH = {
    1: (Effort(0.0, 1e-6, 15_000, parts=8), Effort(0.1, 1e-13, 15_000)),
    2: (Effort(0.0, 1e-5, 6_000), Effort(0.2, 1e-13, 90_000)),
    3: (Effort(0.0, 1e-4, 0), Effort(0.2, 1e-13, 180_000)),
}
# The accuracy, budget and overhead by dimension. Each further one makes a rule that is cut some ten times dearer.
AT_THRESHOLDS = {1: (1e-13, 450_000, 1_000), 2: (1e-6, 800_000, 5_000), 3: (1e-3, 1_200_000, 50_000)}
WITHOUT_BAR = 1e-9  # the accuracy when nothing is known of the solution's error
MOST_GRADED = 4000  # pieces of cells, which take about as many points again
SLIVER = 1e-13  # a point of a wall that stands for less length may be within rounding of a singular one
LEVEL_SURVEY = 400  # points, of which those nearest to a threshold tell how uncertain it is
# Of the integral of an integrand's size. With a wider bar, under 300 random points carry it, and a peak may be missed.
FEW_HITS = 0.3
UNSAMPLED = 2e-4  # the share of a patch that quasi-Monte Carlo's points all miss once in a thousand times


class Integral(NamedTuple):
    values: Array  # by variant
    error: float  # of quadrature
    hidden: float  # the share of the domain in which a test on the solution may change unseen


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
    """Integrate by Gauss's rules where they converge, and by quasi-Monte Carlo on any other patch."""
    variants, time, features = asked.variants, asked.time or 0.0, offsets_of_integrand(asked)
    levels = moving_levels(asked.expression, asked.dim) if asked.dim else []
    levels += kinks_at(variants, time) if asked.setting.timed and not asked.is_on_surface else []
    parts, sampled = list[tuple[list[Piece], int]](), []  # each with its material
    if asked.surface:
        parts = [(_graded(list(pieces_inside(asked, asked.surface)), features, MOST_GRADED), ANYWHERE)]
    elif cells := variants.cells_at(time):
        parts = [(_graded(pieces_on_cells(asked, cells), features, MOST_GRADED), ANYWHERE)]
    else:
        for patch, region in patches_of(asked):
            if patch.smooth and patch.dim <= 3:
                parts.append((_graded([piece_of(patch, region)], features, 0), region))
            else:
                sampled.append((patch, region))
    pieces, hidden = [], UNSAMPLED if sampled else 0.0
    for some, region in parts:
        if levels and some:
            some, share = exposed(some, [variants.function(own, region) for own in levels])
            hidden = max(hidden, share)
        pieces += some
    values, error = _by_gauss(asked, pieces, len(parts), bool(levels))
    more, more_error = _by_sampling(asked, sampled, features)
    return Integral(values + more, error + more_error, hidden)


def _by_gauss(asked: Asked, pieces: list[Piece], patches: int, is_cut: bool) -> tuple[Array, float]:
    variants, dim = asked.variants, int(np.clip(asked.dim, 1, 3))
    sums = Quadrature(pieces, _integrand(asked), partial(error_at_kinks, asked))
    effort = ON_CURVES if asked.is_on_surface and dim == 1 and not asked.surface else ON_CELLS
    if not (variants.is_on_cells or asked.surface):
        rough, effort = (own._replace(budget=own.budget * patches) for own in ON_PATCH[dim])
        sums.refine(rough.accuracy * sums.size if variants.uncertainty else np.inf, rough, alone=False)
    effort = Effort(effort.share, *AT_THRESHOLDS[dim]) if is_cut else effort
    totals = np.broadcast_to(sums.coarse.sum(axis=1), len(variants))
    aim = WITHOUT_BAR * sums.size if variants.uncertainty is None else effort.share * variants.bar(totals)
    sums.refine(allowed := max(aim, effort.accuracy * sums.size), effort, alone=True)
    return totals + (sums.fine.sum() - totals[0]), sums.error(allowed)


def _by_sampling(asked: Asked, patches: list[Part], features: list[Function]) -> tuple[Array, float]:
    def with_size(region: int, at: Placed) -> Array:
        values = _integrand(asked)(WeightedPoints.of(at.points, at.density, region, at.normals), False)
        return np.vstack([values, np.abs(values[0])])

    totals, error = np.zeros(len(asked.variants) + 1), 0.0
    for patch, region in patches:
        panels = graded_panels(Patch(patch.dim, Panels.whole(patch).place), features)
        found, doubt = integrate(partial(with_size, region), [replace(panels, patch=patch)])
        totals, error = totals + found, error + doubt
    has_few_hits = asked.setting.space_dim > 3 and error > FEW_HITS * totals[-1]
    return totals[:-1], np.inf if has_few_hits else error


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
    setting = asked.setting
    is_on_walls = asked.is_on_surface and asked.variants.is_on_cells and not asked.surface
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
