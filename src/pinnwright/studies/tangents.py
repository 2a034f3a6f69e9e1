"""Which names a solution can be differentiated by exactly, and the slopes that its tangents give."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.fields.composite import components
from pinnwright.language import nodes
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node
from pinnwright.language.perturbations import STEP, Directions, Perturbed, stepped
from pinnwright.problem.constants import Readings
from pinnwright.problem.mentions import pieces_of
from pinnwright.problem.problem import Problem
from pinnwright.problem.queries import Query
from pinnwright.problem.rows import Field, Rows
from pinnwright.problem.setting import Setting
from pinnwright.problem.space_time import has_moving_seams
from pinnwright.results import questions
from pinnwright.results.solution import Solution

SURVEY = 60  # points, which tell the size of a tangent


def has_tangents(problem: Problem, perturbed: Mapping[str, Perturbed], texts: Sequence[str]) -> bool:
    """Say whether tangents give the slopes. They do not if a name moves a shape, a jump or a place that `texts` ask
    about. Any name moves the edge of a term that jumps with an unknown.
    """
    statement, spec = problem.statement, replace(problem.spec, perturbed=dict(perturbed), ask={})
    if problem.pencil or not problem.statement.suits_cells or statement.has_store:
        return False
    if has_moving_seams(statement, problem):  # A name may move them.
        return False
    try:
        scope = Setting.of(spec, problem.files).scope
        roots = [
            node
            for text in (*spec.equations, *spec.conditions, *texts)
            for piece in pieces_of(text)
            for side in (piece.parts if piece.is_equation else [piece])
            for node in np.ravel(scope.build(side))
            if isinstance(node, Node)
        ]
        varied = problem.forward({}, perturbed=spec.perturbed, ask={})
    except ProblemError:
        return False
    places = [node for node in roots if node.op in nodes.TESTS]
    for node in nodes.walk(roots):
        if node.op in ("where", "floor", "dirac"):
            places.append(node.args[0])
        # The data's audit must know the base of a power.
        elif node.op == "^" and node.args[0].free and not node.args[0].degree:
            places.append(node.args[1])
    if any("perturbation" in own.node.ops for own in varied.statement.contacts):
        return False
    return not any("perturbation" in node.ops or "u" in node.ops for node in places)


def of_readings(solution: Solution, readings: Readings, directions: Directions) -> Array:
    """Return the (readings, directions) slopes."""
    assert solution.tangents is not None
    setting, stacked = solution.setting, directions.stacked(1)
    points = setting.wrapped(setting.frame.to_unit(readings.points))
    bundles = components(solution.tangents.levels[0](np.eye(1 + len(directions))))

    def given(op: str, value: Any) -> Array:
        if op == "step":
            return stacked.step(*value)
        own = bundles[value.unknown].apply(setting.frame.unit_rows(Rows.derivative(points, value.axes)))
        return own[0] + 1j * STEP * own[1:]

    (found,) = Program.of([stepped(readings.node(setting))])(setting.frame.to_user(points), given)
    return np.asarray(found).imag.T / STEP


def natural_steps(solution: Solution, values: Array) -> Array:
    """For each direction, the lesser of its own value and the step that would double the solution; or else 1."""
    assert solution.tangents is not None
    bundle = solution.tangents.levels[0](np.eye(1 + len(values)))
    samples = [own.apply(Rows.derivative(solution.setting.scatter(SURVEY))) for own in components(bundle)]
    size, *others = np.nan_to_num(np.abs(samples)).max(axis=(0, 2))
    with np.errstate(all="ignore"):
        steps = np.array([np.abs(values), size / np.array(others)])
    least = np.where(steps > 0, steps, np.inf).min(axis=0)
    return np.where(least < np.inf, least, 1.0)


def moved(solution: Solution, change: Array, level: int = 0) -> Field:
    """Return the field after a change along its tangents. Each `level` is one degree less."""
    assert solution.tangents is not None
    return solution.tangents.levels[level](np.append(1.0, change))


def along(
    solution: Solution, change: Array, let: Mapping[str, Any], texts: Sequence[str], level: int = 0
) -> Array:
    """Return the values of some questions, or NaN, after a change along the tangents to the values of `let`."""
    before, field = solution.setting, moved(solution, change, level)
    spec = replace(before.spec, let=before.spec.let | dict(let), perturbed={})
    setting = Setting.of(spec, before.scope.read, before.frame)
    return np.array([questions.answer(Query(text, setting), field, None).value for text in texts], float)


def without_tangents(solution: Solution, problem: Problem) -> Solution:
    """Return the same as a solution of the problem in which no name is perturbed."""
    return replace(solution, setting=problem.setting, problem=problem, tangents=None)
