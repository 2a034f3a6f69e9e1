"""Refinement of cells: where the error comes from, a higher degree or a split."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pinnwright.adaptive.task import Round, Stop, Task
from pinnwright.adaptive.tiling import MOST_TILES, NARROWEST, Tiling
from pinnwright.arrays import Array
from pinnwright.cells.cell import Cell
from pinnwright.cells.fit import CellFit
from pinnwright.geometry.tiles import Tile
from pinnwright.verification.cell_estimate import LEAST_ALIGNMENT

MOST_DEGREE = {1: 24, 2: 14, 3: 8}  # past these a split gains more for its cost
DEGREE_STEP = {1: 4, 2: 2, 3: 1}
SMOOTH = {1: 0.6, 2: 0.45, 3: 0.4}  # the degree rises if each one makes the coefficients smaller by this
AIM = {1: 30.0, 2: 12.0, 3: 4.0}  # the most that one round tries to gain
LEAST_AIM = 4.0  # and the least, so that the last fit is a reference for the next
PAYING = {1: 8.0, 2: 4.0, 3: 1.6}  # a step in degree that gained less is followed by a split
OWN_BLAME = 0.05  # the part of the square of its share that a cell always answers for
EXPECTED_ALIGNMENT = 0.2  # before any is measured
SPARE = 0.5  # of the goal: what the cells that are left alone may add up to
RIVAL = 0.4  # another axis is split too if it holds this share of what the first does
LONGEST = 0.6  # the same for lengths, where the coefficients say nothing of direction
WHOLE = 0.95  # a cell that fills less of its box is cut
ONE_SIDED = 0.55  # the correlation of successive coefficients that shows a singularity at one end
GRADING = 0.25  # the share of the width that is then split off at that end
PATIENCE, LEAST_GAIN = 6, 1.3  # so many rounds must gain this much
NEAR_ROUNDING = 1e-9  # a relative error at which a stall is put down to rounding


def split_further(task: Task, rounds: Sequence[Round], errors: Sequence[float]) -> Tiling | Stop:
    """`errors` are the worst cases of all the rounds so far."""
    plan, found = rounds[-1]
    fit, dim = found.fit, task.problem.setting.dim
    is_small = found.error < NEAR_ROUNDING * found.size
    patience = 2 if is_small else PATIENCE
    if (
        len(errors) > patience
        and min(errors[-patience:]) * LEAST_GAIN > min(errors[:-patience])
        and found.error < found.size / 10
    ):
        return Stop("rounding" if is_small else "stall")

    blame = _blame(fit, found.shares)
    alignment = found.alignment if found.reference else EXPECTED_ALIGNMENT
    left = np.clip(SPARE * task.goal(found.size) / alignment, found.worst / AIM[dim], found.worst / LEAST_AIM)
    order = np.argsort(blame)
    marked = order[np.sqrt(np.cumsum(blame[order] ** 2)) >= left]
    leading = {fit.carved.cells[i].tile: i for i in marked.tolist()}  # each tile's worst cell comes last
    only_confirm = found.worst < task.goal(found.size) * LEAST_ALIGNMENT
    changes = {
        tile: _refined(fit, i, blame[i] / fit.influence[i], task.terrain.stretch, only_confirm)
        for tile, i in leading.items()
    }
    tiles = tuple(new for tile in plan.tiles for new in changes.get(tile, [tile]))
    if len(tiles) > MOST_TILES[dim]:
        return Stop("cells")
    return Stop("stall") if tiles == plan.tiles else replace(plan, tiles=tiles)


def _energy(cell: Cell, modes: Array) -> Array:
    """The square of each polynomial's mode."""
    energy, own = np.zeros(len(cell.exponents)), modes[cell.singular_size :]
    energy[: len(own)] = own**2
    return energy


def _blame(fit: CellFit, shares: Array) -> Array:
    """A join's residual is shared by both sides, whichever cannot follow the other. So most of a cell's
    share goes to whichever of it and its neighbours has the most in its highest terms."""
    highest = [
        _energy(c, m) @ (c.exponents.sum(axis=1) >= c.tile.degree - 1)
        for c, m in zip(fit.carved.cells, fit.modes, strict=True)
    ]
    tails, (own, other) = fit.stiffness * highest + 1e-300, fit.joins.T
    # A large neighbour's terms are spread over all its own neighbours.
    parts = tails[other] / np.bincount(own, minlength=len(tails))[other]
    passed = (1 - OWN_BLAME) * shares**2 / (tails + np.bincount(own, parts, len(tails)))
    return np.sqrt(
        OWN_BLAME * shares**2 + passed * tails + np.bincount(other, passed[own] * parts, len(tails))
    )


def _refined(fit: CellFit, index: int, residual: float, stretch: Array, only_confirm: bool) -> list[Tile]:
    cell, dim = fit.carved.cells[index], len(stretch)
    tile, coefficients = cell.tile, fit.coefficients[index]
    degrees, energy = cell.exponents.sum(axis=1), _energy(cell, fit.modes[index])
    shells, width = np.bincount(degrees, energy), tile.high - tile.low
    rate = (shells[-2:].sum() / (shells[max(0, tile.degree - 3) : -2].sum() + 1e-300)) ** 0.25
    can_split, has_paid = width > 10 * NARROWEST, residual * PAYING[dim] < tile.before
    is_smooth = has_paid and (rate < SMOOTH[dim] or bool(cell.sources))
    if tile.degree < MOST_DEGREE[dim] and (is_smooth or only_confirm or not can_split.any()):
        return [replace(tile, degree=min(tile.degree + DEGREE_STEP[dim], MOST_DEGREE[dim]), before=residual)]

    is_whole = cell.rule.weights.sum() > WHOLE * np.prod(2 * cell.half) and not cell.singular_size
    highest = degrees >= max(2, tile.degree - 1)
    need = energy[highest] @ (cell.exponents[highest] / degrees[highest, None]) ** 2
    if not (is_whole and need.any()):
        need, is_whole = cell.half * stretch, False
    need, tiles = need * can_split, [tile]
    for axis in sorted(
        np.flatnonzero(need > (RIVAL if is_whole else LONGEST) * need.max()),
        key=lambda a: -width[a] * stretch[a],
    ):
        side = _singular_side(cell, coefficients, axis) if is_whole else 0
        position = cell.centre[axis] + side * (1 - 2 * GRADING) * cell.half[axis]
        tiles = [half for part in tiles for half in part.split(axis, position)]
    return tiles


def _singular_side(cell: Cell, coefficients: Array, axis: int) -> int:
    """1 or -1 if the function is rough at that end of an axis: its high coefficients then keep their sign,
    or alternate. Else 0."""
    table = np.zeros((cell.tile.degree + 1,) * len(cell.centre))
    table[tuple(cell.exponents.T)] = coefficients
    high = np.moveaxis(table, axis, 0)[max(2, cell.tile.degree - 3) :]
    is_held = high[1:] != 0
    correlation = (high[:-1] * high[1:]).sum() / (
        np.linalg.norm(high[:-1] * is_held) * np.linalg.norm(high[1:]) + 1e-300
    )
    return int(np.sign(correlation)) if abs(correlation) > ONE_SIDED else 0
