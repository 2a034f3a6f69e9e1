"""Time as a second coordinate of the cells of an interval, for a seam that moves, which no step could follow.

Such a seam is an interface, the edge of a source, or a jump in the data that a pure drift carries along.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pinnwright.language import nodes
from pinnwright.language.comparisons import is_stepwise, levels_of
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import Node
from pinnwright.problem import seams
from pinnwright.problem.cores import has_impulses
from pinnwright.problem.free_modes import free_modes
from pinnwright.problem.layout import Layout
from pinnwright.problem.seams import Seam, segment
from pinnwright.problem.starts import general_state, starts_of
from pinnwright.problem.statement import Statement

MOST_LINES = 200  # with more, none is followed
DIGITS = 10  # lines that start this near to one another are one


def has_moving_seams(problem: Statement, layout: Layout) -> bool:
    """Whether it has some, and is of a kind that a drift along time can stand for."""
    setting, structure = problem.setting, problem.structure
    if not (setting.timed and setting.space_dim == 1 and setting.frame.scale[-1] > 0) or problem.contacts:
        return False
    # No cell is as short as a jump, and an integral over the cells would take in all times.
    if has_impulses(setting) or problem.nonlocal_terms:
        return False
    if structure.time_orders.max() > 1 or structure.space_orders.max() > 2 or problem.has_store:
        return False
    if any(axes == (0, 0, 1) for form in problem.equations for _, axes in form.jacobian):
        return False
    has_moving_level = any(level.free == 0b11 for level in levels_of(layout.material_switches))
    if not (has_moving_level or characteristics(layout)):
        return False
    # A level that is free at each moment would be a whole function of the second coordinate.
    return not len(free_modes(problem, general_state(problem, next(starts_of(problem)))))


def in_space_time(problem: Statement) -> Statement:
    """Return the problem as a steady one, whose initial data are given on the side at the first time."""
    time = nodes.coordinate(1)
    first, last = (nodes.compare("==", time - float(problem.frame.user_time(end))) for end in (0.0, 1.0))
    sides = [own for own in problem.conditions if own.place != "initial"]
    sides = [replace(own, spared=nodes.logic("or", [own.spared, first, last])) for own in sides]
    initial = [replace(own, place="boundary", test=first) for own in problem.initial]
    return problem.with_conditions(sides + initial)


def characteristics(problem: Layout) -> list[Seam]:
    """Return the lines along which jumps in the data travel, where a pure drift has one speed in each layer.

    The other terms may be nonlinear.
    """
    statement, frame, is_periodic = problem.statement, problem.frame, bool(problem.placed("periodic"))
    form = statement.equations[0]
    speeds = {axes: own for (_, axes), own in form.jacobian.items() if axes}
    if not statement.is_scalar or set(speeds) != {(0,), (1,)}:
        return []
    if not all(is_stepwise(own) and not (own.degree or own.depends_on(1)) for own in speeds.values()):
        return []
    marks = seams.of_tests(problem.initial_switches, frame)
    layers = seams.of_tests(problem.material_switches, frame)
    walls = sorted({*np.ravel(problem.setting.body.intervals).tolist(), *_places(layers)})
    pending = {(x, 0.0) for x in _places(marks)} | {(x, t) for x in walls for t in problem.moments}
    if not (pending or statement.is_linear):  # With no jump, steps in time are the safer way.
        return []
    pending |= {(x, 0.0) for x in walls if pending or not (is_periodic or _has_smooth_start(problem, x))}
    done, found = set[tuple[float, float]](), list[Seam]()
    while pending and len(found) <= MOST_LINES:
        x, t = pending.pop()
        if (key := (round(x, DIGITS), round(t, DIGITS))) in done or key[1] >= 1:
            continue
        done.add(key)
        if is_periodic and abs(key[0]) == 1:
            pending.add((-x, t))
        for left, right in (pair for pair in itertools.pairwise(walls) if pair[0] <= x <= pair[1]):
            speed = _speed(problem, speeds[0,] / speeds[1,], (left + right) / 2)
            if speed and (wall := right if speed > 0 else left) != x:
                end = wall, t + (wall - x) / speed
                found.append(segment(np.array([x, t]), np.array(end)))
                pending.add(end)
    return found if len(found) <= MOST_LINES else []


def _has_smooth_start(problem: Layout, place: float) -> bool:
    """Whether nothing enters at an end or an interface. What does enter seldom matches the initial data's slope."""
    normal = np.array([[np.sign(place)]])
    return abs(place) == 1 and not problem.boundary.cover(np.array([[place, 0.5]]), normal).any()


def _places(some: Sequence[Seam]) -> list[float]:
    """Return the places of the seams that stay where they are, within the domain's bounds."""
    return np.unique(np.clip([seam.extents[0, 0, 0] for seam in some if seam.axis == 0], -1, 1)).tolist()


def _speed(problem: Layout, speed: Node, place: float) -> float:
    """Return the speed of the drift in unit coordinates, which is zero outside the domain."""
    point = np.array([[place, 0.5]])
    if not problem.setting.contains(point)[0]:
        return 0.0
    frame = problem.frame
    return float(values(speed, frame.to_user(point))[0] * frame.scale[1] / frame.scale[0])
