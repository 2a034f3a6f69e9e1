"""The guards against a switch that is thrown only between a rule's points, or only between the stages of a step.

So it is where a ball first touches a wall, or where a temperature just passes a threshold. In each cell whose points
all see one sign of a level, a grid of trial points closes in on the level's extreme, until it finds the other sign or
there is no room left for that.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.data_audit import Unseen
from pinnwright.cells.switches import Places, States, Switch, switches_of
from pinnwright.cells.system import System
from pinnwright.problem.interval_search import LOOSEST

STEPS = (-1.0, -0.5, 0.0, 0.5, 1.0)  # of the grid along each axis. It is halved in each round
FIRST_REACH = 0.3  # of a tile: about the widest gap between its Gauss points
MOST_ROUNDS = 30  # which reach the narrowest tile
ROOM = 0.5  # of the spread of some samples: how far a level may fall between them. At a cone's tip it is 1/4
# Times the tolerance: a switch that so small a relative change in the unknowns undoes is left alone.
SLIGHT = 0.1
AT_SIDES = 3.0  # times the most at its points: the error of a slope at the sides of a cell
LEVEL_ROUNDING = 1e-13  # of its largest size


def unseen_contacts(system: System, state: Array, tol: float) -> Unseen:
    """Return the cells within which something switches, though none of their points sees that."""
    axes, text = np.zeros((len(system.space.volumes), system.space.dim), bool), ""
    if switches := switches_of(system.equations):
        states = States.of(system, state[None], np.ones((1, 1)), None, SLIGHT * min(tol, LOOSEST))
        for switch in switches:
            at = switch.places(system)
            levels = switch.levels(states, at)
            signs = _signs(*_ranges(system, at, levels[:1]))
            for cells in _found(switch, states, at, levels[0], signs, _slight(system, at, levels)):
                axes[cells], text = True, switch.text
    return Unseen(axes, text)


def is_thrown_unseen(
    system: System, modes: Array, mixing: Array, times: Array, seen: int, tol: float
) -> bool:
    """Say whether something switches and switches back within a step, where neither a cell nor its neighbours saw it.

    `mixing` gives the states at some `times` from the step's `modes`. The first so many were `seen`, and the others
    run evenly through the step.
    """
    change, sides = SLIGHT * min(tol, LOOSEST), system.space.mesh.sides
    states = States.of(system, modes, mixing, times, change)
    for switch in switches_of(system.equations):
        at = switch.places(system)
        levels = switch.levels(states, at)
        least, most = _ranges(system, at, levels[:seen])
        for ends, extreme in (least, np.fmin), (most, np.fmax):
            extreme.at(ends, sides, np.where(np.isnan(ends[sides]), np.nan, ends[sides[:, ::-1]]))
        signs, slight = _signs(least, most), _slight(system, at, levels)
        heights = levels[seen:-2] * signs[at.cells]
        before, middle, after = heights[:-2], heights[1:-1], heights[2:]
        is_dip = (middle < before) & (middle <= after)
        lowest = np.where(
            is_dip, middle - (after - before) ** 2 / (8 * (before - 2 * middle + after)), np.inf
        )
        if (lowest < -slight[at.cells]).any():
            return True
        if is_dip.any():  # It may also lie between the points, at the moment of the lowest dip.
            row = seen + 1 + int(lowest.min(axis=1).argmin())
            then = States.of(system, modes, mixing[[row]], times[[row]], change)
            dipping = signs * np.isin(np.arange(len(signs)), at.cells[is_dip[row - seen - 1]])
            if next(_found(switch, then, at, levels[row], dipping, slight), None) is not None:
                return True
    return False


def _slight(system: System, at: Places, levels: Array) -> Array:
    """Return for each cell what the errors of a state may do to a level, from the last three states."""
    of_scale, of_slopes = np.abs(levels[-2:] - levels[-3])
    everywhere = np.fmax.reduce(of_scale + LEVEL_ROUNDING * np.abs(levels[-3]), initial=0.0)
    return everywhere + AT_SIDES * np.nan_to_num(_ranges(system, at, of_slopes[None])[1])


def _ranges(system: System, at: Places, levels: Array) -> Array:
    """Return the least and the most of some (states, places) levels in each cell, or NaN."""
    found = np.full((2, len(system.space.volumes)), np.nan)
    for ends, extreme in zip(found, (np.fmin, np.fmax), strict=True):
        extreme.at(ends, at.cells, extreme.reduce(levels))
    return found


def _signs(least: Array, most: Array) -> Array:
    """Return the one sign of a level in each cell, or zero."""
    return np.select([least >= 0, most <= 0], [1.0, -1.0])


def _found(
    switch: Switch, states: States, at: Places, levels: Array, signs: Array, slight: Array
) -> Iterator[Array]:
    """Yield the cells in which each round finds the other sign, in the first state. `levels` are its own at the places.

    A search ends in a cell whose points do not all have its sign.
    """
    system, mesh = states.system, states.system.space.mesh
    least, most = _ranges(system, at, levels[None])
    nearest = np.where(signs > 0, least, most)
    is_open = (signs != 0) & (signs * nearest - ROOM * (most - least) < -slight)
    starts = np.flatnonzero(is_open[at.cells] & (levels == nearest[at.cells]))
    at = at.picked(starts[np.unique(at.cells[starts], return_index=True)[1]])
    reaches, ways = FIRST_REACH * mesh.tree.widths[mesh.tiles[at.cells]], signs[at.cells]
    grid = np.array(list(itertools.product(STEPS, repeat=mesh.dim)))
    for _ in range(MOST_ROUNDS):
        if not (count := len(ways)):
            return
        steps = (reaches[:, None] * grid).reshape(-1, mesh.dim)
        trials = switch.moved(system, at.picked(np.arange(count).repeat(len(grid))), steps)
        heights = switch.levels(states, trials)[0].reshape(count, -1) * ways[:, None]
        best = np.where(np.isnan(heights), np.inf, heights).argmin(axis=1) + len(grid) * np.arange(count)
        at, lowest = trials.picked(best), heights.ravel()[best]
        is_blind, lowest = signs[at.cells] == ways, lowest + slight[at.cells]
        if (is_thrown := is_blind & (lowest < 0)).any():
            yield at.cells[is_thrown]
        spreads = np.fmax.reduce(heights, axis=1) - np.fmin.reduce(heights, axis=1)
        goes_on = is_blind & ~is_thrown & (lowest < ROOM * spreads)
        at, reaches, ways = at.picked(goes_on), reaches[goes_on] / 2, ways[goes_on]
