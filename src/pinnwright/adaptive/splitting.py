"""Refinement of cells: where the error comes from, a higher degree or a split."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pinnwright.adaptive.cornering import towards_corner
from pinnwright.adaptive.sudden_start import towards_sudden_start
from pinnwright.adaptive.task import Stop
from pinnwright.adaptive.tiling import MOST_TILES, NARROWEST, Tiling
from pinnwright.arrays import Array
from pinnwright.geometry.tiles import Tile
from pinnwright.least_squares.cell import Cell
from pinnwright.least_squares.fit import CellFit
from pinnwright.least_squares.landmarks import Landmarks
from pinnwright.problem.terrain import Terrain
from pinnwright.verification.cell_estimate import CAUTIOUS, CellEstimate


class Policy(NamedTuple):
    most_degree: int  # past it a split gains more for its cost
    rough_degree: int  # if less, that of the parts of a cell on which a higher one did not pay
    step: int  # in degree
    smooth: float  # the degree rises if each one makes the coefficients smaller by this
    paying: float  # a step in degree that gained less is followed by a split
    aim: float  # the most that one round tries to gain
    far_off: float  # a cell that must gain more takes a further step in degree, or is graded
    least_aim: float = 4.0  # the least that it tries to gain; at 4, one fit is a reference for the next
    has_layers: bool = False  # whether a cell that is rough at both ends is split near both, and not between
    split_degree: int = 100  # the most that the parts of a split keep


POLICIES = {  # by dimension, and whether waves travel: only a high degree carries those far
    (1, False): Policy(24, 24, 4, 0.6, 8.0, 100.0, 1e3),
    (2, False): Policy(14, 14, 2, 0.45, 4.0, 30.0, 40.0),
    (3, False): Policy(7, 7, 1, 0.4, 1.8, 6.0, 10.0, least_aim=2.0),
    (2, True): Policy(24, 12, 4, 0.7, 3.0, 30.0, 300.0, least_aim=2.0),
    (3, True): Policy(11, 7, 2, 0.75, 1.3, 6.0, 100.0),
}
SLAB_POLICIES = {  # by dimension of space
    2: Policy(14, 14, 2, 0.45, 4.0, 30.0, 40.0, least_aim=3.0, has_layers=True),
    3: Policy(11, 11, 2, 0.65, 1.5, 10.0, 30.0, least_aim=1.5, has_layers=True),
}
REACH = 4.0  # the most that a graded tile spans, over the length of the nearest detail
SHRINKING = 0.3  # each part of a grading, over the one before
GRADED_PARTS = 2  # a grading with no more is left to an ordinary split
SPARE = 0.5  # of the goal: what the cells that are left alone may add up to
EXPECTED_ALIGNMENT = 0.2  # the next fit's is taken to be no more
OWN_BLAME = 0.05  # the part of the square of its share that a cell always answers for
SMOOTH_IN_HALVES = 0.7  # the halves of a cell whose coefficients fall this fast are smooth
RIVAL = 0.4  # another axis is split too if it holds this share of what the first does
LONGEST = 0.6  # the same for lengths, where the coefficients say nothing of direction
WHOLE = 0.95  # a cell that fills less of its box is cut
ONE_SIDED = 0.55  # the correlation of successive coefficients that shows a singularity at one end
GRADING = 0.5  # a split then goes this far from the middle towards that end
LAYER = 0.7  # the same for each of two splits, where both ends are rough
EDGE_GRADING = 0.3  # less at an edge, whose powers take most of its singularity
PATIENCE, LEAST_GAIN = 8, 1.3  # so many rounds must gain this much
NEAR_ROUNDING = 1e-9  # a relative error at which two rounds without gain are put down to rounding
UNRESOLVED = 0.01  # at a larger one the cells cannot show the solution yet, and no gain is expected


def split_further(
    plan: Tiling,
    found: CellEstimate,
    goal: float,
    policy: Policy,
    landmarks: Landmarks,
    worst_cases: Sequence[float],
) -> Tiling | Stop:
    """`worst_cases` are those of all the rounds so far."""
    fit, dim = found.fit, len(landmarks.stretch)
    is_small = min(worst_cases) < NEAR_ROUNDING * found.size
    if is_small:
        patience = 2
    elif found.worst < UNRESOLVED * found.size:
        patience = PATIENCE
    else:
        patience = 4 * PATIENCE
    if LEAST_GAIN * min(worst_cases[-patience:]) > min(worst_cases[:-patience], default=np.inf):
        return Stop("rounding" if is_small else "stall")

    wanted = SPARE * goal / np.clip(found.alignment, CAUTIOUS, EXPECTED_ALIGNMENT)
    leaks = np.sqrt(found.leaked * found.leaked.sum()) / max(found.alignment, CAUTIOUS)
    worst = np.hypot(found.worst, np.linalg.norm(leaks))
    left = np.clip(wanted, worst / policy.aim, worst / policy.least_aim)
    blame = np.nan_to_num(np.hypot(_blame(fit, found.shares), leaks), nan=np.inf)
    order = np.argsort(blame)
    marked = order[np.sqrt(np.cumsum(blame[order] ** 2)) >= left]
    leading = {fit.carved.cells[i].tile: i for i in marked.tolist()}  # each tile's worst cell comes last
    changes = {}
    for tile, i in leading.items():
        if worst < CAUTIOUS * goal:  # the fit is good, and only needs another to agree with it
            changes[tile] = [_raised(tile, 1, policy)]
        else:
            gain = blame[i] * np.sqrt(len(marked)) / min(wanted, left)
            changes[tile] = _refined(fit, i, blame[i] / fit.influence[i], gain, landmarks, policy)
    tiles = tuple(new for tile in plan.tiles for new in changes.get(tile, [tile]))
    return Stop("cells") if len(tiles) > MOST_TILES[dim] else replace(plan, tiles=tiles)


def _energy(cell: Cell, modes: Array) -> Array:
    """The square of each polynomial's mode."""
    energy, own = np.zeros(len(cell.exponents)), modes[cell.singular_size :]
    energy[: len(own)] = own**2
    return energy


def _blame(fit: CellFit, shares: Array) -> Array:
    """A join's residual is shared by both sides, whichever cannot follow the other. So most of a cell's
    share goes to whichever of it and its neighbours has the most in its highest terms."""
    highest = [
        _energy(cell, modes) @ (cell.exponents.sum(axis=1) >= cell.tile.degree - 1)
        for cell, modes in zip(fit.carved.cells, fit.modes, strict=True)
    ]
    tails, (own, other) = fit.stiffness * highest + 1e-300, fit.joins.T
    parts = tails[other] / np.bincount(own, minlength=len(tails))[other]  # each is spread over its neighbours
    totals, passed = tails + np.bincount(own, parts, len(tails)), (1 - OWN_BLAME) * shares**2
    received = np.bincount(other, passed[own] * (parts / totals[own]), len(tails))
    return np.sqrt(OWN_BLAME * shares**2 + passed * (tails / totals) + received)


def _raised(tile: Tile, steps: int, policy: Policy, residual: float = np.inf) -> Tile:
    return replace(tile, degree=min(tile.degree + steps * policy.step, policy.most_degree), before=residual)


def _refined(
    fit: CellFit, index: int, residual: float, gain: float, landmarks: Landmarks, policy: Policy
) -> list[Tile]:
    """What takes the place of a cell's tile, whose residual must fall by the factor `gain`."""
    cell, dim, is_far_off = fit.carved.cells[index], len(landmarks.stretch), gain > policy.far_off
    is_singular = any(source.series.lowest < 1 for source in cell.sources)
    is_untried = is_singular and cell.tile.before == np.inf  # its powers may yet do, at a higher degree
    if is_far_off and not is_untried:
        graded = _graded(cell.tile, landmarks.medium(cell.material, cell.witness), landmarks)
        if len(graded) > GRADED_PARTS:
            return graded
    if at_start := towards_sudden_start(cell, fit.carved.terrain, gain):
        return at_start
    tile, energy = cell.tile, _energy(cell, fit.modes[index])
    by_degree = np.bincount(cell.exponents.sum(axis=1), energy)
    rate = (by_degree[-2:].sum() / (by_degree[max(0, tile.degree - 3) : -2].sum() + 1e-300)) ** 0.25
    has_corner = any(source.series.lowest >= 0 for source in cell.sources)
    has_paid = residual * policy.paying < tile.before
    is_smooth = has_paid and (rate < policy.smooth or has_corner)
    prefers_degree = is_smooth and tile.degree < policy.most_degree
    if not prefers_degree and (parts := towards_corner(tile, landmarks, gain)):
        return [replace(part, degree=min(part.degree, policy.split_degree - 2)) for part in parts]
    coefficients = fit.coefficients[index] * (1.0 if fit.factors is None else fit.factors[:, index, None])
    cuts = [] if prefers_degree else _cuts(cell, coefficients, energy, fit.carved.terrain, policy)
    if not cuts:
        return [_raised(tile, 2 if is_far_off and not has_corner else 1, policy, residual)]
    tiles = [_raised(tile, 1, policy) if is_far_off and rate < SMOOTH_IN_HALVES and dim < 3 else tile]
    for cut in cuts:
        tiles = [half for part in tiles for half in _split(part, *cut)]
    if policy.rough_degree < policy.most_degree and not has_paid:  # a kink travels on, through every part
        return [replace(part, degree=policy.rough_degree, before=0.0) for part in tiles]
    return [replace(part, degree=min(part.degree, policy.split_degree)) for part in tiles]


def _split(tile: Tile, axis: int, position: float) -> tuple[Tile, ...]:
    return tile.split(axis, position) if tile.low[axis] < position < tile.high[axis] else (tile,)


def _graded(tile: Tile, material: int, landmarks: Landmarks) -> list[Tile]:
    """The tile in parts that shrink towards a small detail, or towards a corner just beyond it."""
    finest, place = landmarks.finest(tile, material)
    width = tile.high - tile.low
    axis = int(np.argmax(width * landmarks.stretch))
    if width[axis] * landmarks.stretch[axis] <= REACH * finest:
        return [tile]
    here = (place[axis] - tile.low[axis]) / width[axis]
    share = np.clip(here + SHRINKING * ((here < 0.5) - here), SHRINKING, 1 - SHRINKING)
    halves = tile.split(axis, tile.low[axis] + share * width[axis])
    return [part for half in halves for part in _graded(half, material, landmarks)]


def _cuts(
    cell: Cell, coefficients: Array, energy: Array, terrain: Terrain, policy: Policy
) -> list[tuple[int, float]]:
    """Across the axes that hold the highest terms, or the longest; the longest first."""
    degrees, width = cell.exponents.sum(axis=1), cell.tile.high - cell.tile.low
    stretch, timed = terrain.stretch, terrain.timed
    highest = degrees >= max(2, cell.tile.degree - 1)
    need = energy[highest] @ (cell.exponents[highest] / degrees[highest, None]) ** 2
    is_full = cell.rule.weights.sum() > WHOLE * np.prod(2 * cell.half) and need.any()
    # With time the coefficients must decide even beside sources, since lengths cannot weigh time against space.
    is_telling = is_full and (timed or policy.has_layers or not cell.sources)
    need = (need if is_telling else cell.half * stretch) * (cell.half > 10 * NARROWEST)
    axes = np.flatnonzero(need > (RIVAL if is_telling else LONGEST) * need.max())
    found = []
    for axis in sorted(axes.tolist(), key=lambda axis: -width[axis] * stretch[axis]):
        if is_full and (policy.has_layers or not cell.sources):
            offsets = _towards_roughness(cell, coefficients, axis, policy)
        elif timed and axis == len(width) - 1 and terrain.starts_afresh(cell.tile.low[-1]):
            offsets = [-GRADING]
        else:
            offsets = [_beside_sources(cell, axis)]
        found += [(axis, cell.centre[axis] + offset * cell.half[axis]) for offset in offsets]
    return found


def _beside_sources(cell: Cell, axis: int) -> float:
    """Where to split, from -1 to 1: through a hole, so as to leave no sliver beside it, or nearer to edges."""
    places = [(s.point[axis] - cell.centre[axis]) / cell.half[axis] for s in cell.sources if s.turn[axis]]
    if central := [place for place in places if abs(place) < 0.5]:
        return central[0]
    ends = set(np.sign(places).tolist())
    return EDGE_GRADING * ends.pop() if len(ends) == 1 and len(cell.half) == 3 else 0.0


def _towards_roughness(cell: Cell, coefficients: Array, axis: int, policy: Policy) -> list[float]:
    """Where to split, from -1 to 1. If a function is rough at one end, its high coefficients keep their sign
    or alternate. If at both, every other one keeps its sign."""
    table = np.zeros((cell.tile.degree + 1,) * len(cell.centre) + coefficients.shape[:-1])
    table[tuple(cell.exponents.T)] = coefficients[..., cell.singular_size :].T
    high = np.moveaxis(table, axis, 0)[max(2, cell.tile.degree - 3) :]

    def correlation(step: int) -> float:
        lower, upper = high[:-step] * (high[step:] != 0), high[step:]
        return (lower * upper).sum() / (np.linalg.norm(lower) * np.linalg.norm(upper) + 1e-300)

    if abs(correlation(1)) > ONE_SIDED:
        return [GRADING * np.sign(correlation(1))]
    return [-LAYER, LAYER] if policy.has_layers and correlation(2) > 0 else [0.0]
