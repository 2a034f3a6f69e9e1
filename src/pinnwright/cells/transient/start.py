"""The start of a march: tiles for the initial data, the state on them, and a look ahead at the unknowns' sizes."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.assembly import Local
from pinnwright.cells.basis import tails
from pinnwright.cells.indicators import NEXT_SHARE, marked
from pinnwright.cells.space import Space
from pinnwright.cells.system import System
from pinnwright.cells.terms import ByPartial, Jets, Parameters
from pinnwright.cells.tiling import MOST_TILES, first_tree
from pinnwright.cells.transient.context import SHOCK_WIDTH, MarchContext
from pinnwright.cells.transient.lines import Lines
from pinnwright.cells.transient.on_space import OnSpace
from pinnwright.cells.transient.radau import Span
from pinnwright.cells.transient.steps import Track
from pinnwright.cells.tree import Tree, long_axes
from pinnwright.cells.walls import WallTerms
from pinnwright.errors import Diverged
from pinnwright.language.nodes import Partial
from pinnwright.language.perturbations import Directions
from pinnwright.problem.junctions import ORDINARY_TIME
from pinnwright.problem.law import SHIFT
from pinnwright.problem.partition import Partition
from pinnwright.problem.section import Section

BEYOND_A_WALL = 1e-12  # in unit coordinates: where the initial value of a store is read
HELD_RANK = 1e-6  # of the largest singular value of the polynomials on a wall: a smaller one counts as zero
APART = 1e-6  # of their size: initial values that differ by less across a wall are the same
# The tiles where a shock may start are so many of its widths wide, but at least this share of the interval.
FIRST_WIDTHS, FINEST_FIRST = 3.0, 1e-7
# The look ahead at the unknowns' sizes takes so many steps of so many stages, each solved to that relative error.
FORESIGHT_STEPS, FORESIGHT_STAGES, FORESIGHT_GOAL = 5, 1, 0.01
FORESEEN_SHARE = 0.7  # of what it finds, which the ends of long steps overstate
FLAT = 1e-3  # of their size: initial data that vary by less are resolved as if they varied by this
FIRST_ROUNDS = 60  # of refinement for the initial data


def _projected(context: MarchContext, space: Space) -> Array:
    """(cells, unknowns, m): the projection of the initial values."""
    auxiliary = context.equations.laws.auxiliary
    return space.projected(lambda at: context.evolution.initial_values(space.frame.to_user(at), auxiliary))


def first_tangents(context: MarchContext, lines: Lines, directions: Directions) -> Array:
    """Return the (directions, size) derivatives of the state at the first time."""
    if not isinstance(lines, OnSpace):
        return context.evolution.initial_tangents(np.zeros((1, 1)), directions)[..., 0]
    space, evolution = lines.system.space, context.evolution
    on_cells = space.projected(lambda at: evolution.initial_tangents(space.frame.to_user(at), directions))
    return np.array([lines.system.state_of(own) for own in np.moveaxis(on_cells, 1, 0)])


def first_state(context: MarchContext, lines: Lines) -> Array:
    """Return the state at the first time.

    A wall that stores, as a tank does, may have its own initial value, which counts by its capacity.
    """
    if not isinstance(lines, OnSpace):
        return context.evolution.initial_values(np.zeros((1, 1)))[:, 0]
    system, space, evolution = lines.system, lines.system.space, context.evolution
    on_cells = _projected(context, space)
    state = system.state_of(on_cells)
    if not evolution.problem.has_store:
        return state
    lines.linearise(state, 0 * state, 0.0, 1.0)
    for terms, local, masses in zip(system.batches, system.locals_of(state), lines.masses, strict=True):
        if not (walls := terms.walls):
            continue
        step = (BEYOND_A_WALL + space.frame.clearance) * walls.wall.unit_normals
        places = (
            space.frame.to_user(walls.wall.points + way * step).reshape(-1, space.dim) for way in (1, -1)
        )
        beyond, within = (evolution.initial_values(own).reshape(-1, *walls.shape) for own in places)
        steps = np.where(np.isclose(beyond, within, atol=APART * np.abs(within).max()), 0.0, beyond - within)
        parameters, steps = system.parameters_of(state), np.moveaxis(steps, 0, -1)
        stored = _by_rates(walls.flux_slopes, walls.jets(local.series), parameters, len(steps.T))
        loads = np.zeros((*walls.shape, space.unknowns))
        for j, by_rate in enumerate(stored):
            loads += by_rate * steps[..., j, None]
        on_cells[walls.cells] += _held_changes(walls, local, parameters, steps)
        if loads.any():
            size, m = space.unknowns * space.cell_size, space.cell_size
            mass = masses[walls.wall.rows][:, :, :m, :, :m].reshape(-1, size, size)
            changes = np.linalg.pinv(mass) @ walls.moments(loads).reshape(-1, size, 1)
            on_cells[walls.cells] += changes.reshape(-1, space.unknowns, m)
    return system.state_of(on_cells)


def _by_rates(
    slopes: Callable[..., ByPartial], jets: Jets, parameters: Parameters, count: int
) -> list[Array]:
    """Return the slopes of a wall's terms by each unknown's rate. They are the factors of the shift."""
    first, second = (slopes(jets, {**parameters, SHIFT.value: shift}) for shift in (0.0, 1.0))
    return [second.get(Partial(j, ()), 0.0) - first.get(Partial(j, ()), 0.0) for j in range(count)]


def _held_changes(walls: WallTerms, local: Local, parameters: Parameters, steps: Array) -> Array:
    """Return the least changes of the cells that give these steps to the walls on which only a rate is held."""
    held = _by_rates(walls.condition_slopes, walls.jets(local.within), parameters, steps.shape[2])
    values, found = walls.wall.values, np.zeros(local.coefficients[walls.wall.rows].shape)
    for j, by_rate in enumerate(held):
        is_held = (walls.stepping[:, :, j] * by_rate).any(axis=2, keepdims=True)
        found[:, j] = (np.linalg.pinv(values * is_held, HELD_RANK) @ (steps[..., j, None] * is_held))[..., 0]
    return found


def initial_tiles(context: MarchContext, degree: int, goal: float) -> tuple[Tree, str]:
    """Tiles on which the initial data are projected with a relative error of `goal`; and what they do not see."""
    evolution, (tree, text) = context.evolution, context.base
    if context.problem.setting.space_dim == 1:
        tree = _with_initial_seams(context, tree, goal)
    audit = context.audit.with_initial(evolution.initial_nodes)
    mesh, unseen = context.seeing(tree, context.points(degree), audit)
    tree, together = mesh.tree, np.eye(len(evolution.numbers))
    together[: evolution.count, : evolution.count] = context.problem.setting.groups
    given = sorted({number for (j, _), number in evolution.numbers.items() if evolution.is_stored[j]})
    for _ in range(FIRST_ROUNDS):
        space = System(context.equations, context.mesh(tree, degree), degree, {}).space
        own = _projected(context, space)[:, given] * np.sqrt(space.volumes)[:, None, None]
        squares = (own**2).sum(axis=(0, 2))
        if context.errors_last:  # An offset carries nothing, as the depth of still water does not.
            squares = np.maximum(squares - (np.sqrt(space.shares) @ own[..., 0]) ** 2, FLAT**2 * squares)
        norms = np.sqrt(squares @ together[np.ix_(given, given)])
        own /= goal * np.where(norms > 0, norms, 1.0)[:, None]
        squares = tails(own, degree, space.dim, NEXT_SHARE).sum(axis=1)
        if squares.sum() <= 1 or len(tree.tiles) > MOST_TILES[space.dim]:
            break
        is_marked = marked(squares, max(0.3, 1e-3 * squares.sum()))
        widths = tree.widths[space.mesh.tiles] * context.partition.stretch
        tree = context.halved(space.mesh, is_marked[:, None] & long_axes(widths))
    return tree, text or unseen.doubted or "the initial data" * bool(squares.sum() > 1)


def foreseen_sizes(context: MarchContext, tree: Tree) -> Array:
    """Return the sizes that unknowns which start from zero will have, by a few long steps of low order.

    Against their own size at first, the first steps would need cells and lengths that the whole span does not.
    """
    setting, degree = context.problem.setting, context.degree_for(1.0)
    lines = context.lines(tree, degree, ORDINARY_TIME, FORESIGHT_STAGES, 1.0, None)[0]
    track = Track(lines, FORESIGHT_STAGES, first_state(context, lines)[None])
    squares = np.zeros(setting.count)
    if lines.squares(track.series[0])[context.evolution.is_stored].all():
        return squares
    with contextlib.suppress(Diverged):
        for start, end in itertools.pairwise(np.linspace(setting.first_time, 1, FORESIGHT_STEPS + 1)):
            track.series = track.step(Span(start, end, end), np.sqrt(squares), FORESIGHT_GOAL).end[None]
            squares = squares + lines.squares(track.series[0]) / FORESIGHT_STEPS
    return FORESEEN_SHARE * np.sqrt(squares)


def _with_initial_seams(context: MarchContext, tree: Tree, aim: float) -> Tree:
    """Return the tiles of an interval with an edge at each jump of the initial data.

    A shock may start there or at a wall. In a wide cell it would leave ripples that nothing damps, so tiles are
    graded toward those places.
    """
    partition = Partition(Section(context.problem))
    tree = first_tree(partition, context.corners, tree)
    if not context.may_form_shocks or context.pinned is None:
        return tree
    places = np.concatenate([seam.extents[:, 0, 0] for seam in partition.seams])
    width = max(FIRST_WIDTHS * SHOCK_WIDTH * aim**2, FINEST_FIRST)
    return context.graded(tree, places, np.full(len(places), width))
