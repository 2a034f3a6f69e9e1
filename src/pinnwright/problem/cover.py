"""A survey of the outer boundary, which shows where each condition holds."""

from collections.abc import Iterator

import numpy as np

from pinnwright import limits
from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.problem.conditions import NEAR, Boundary, Condition, Selection
from pinnwright.problem.layout import Layout
from pinnwright.problem.setting import Setting
from pinnwright.problem.sides import OUTSIDE, at_time
from pinnwright.problem.wall_tests import survey_of

SURFACE_POINTS = 4 * limits.DIMENSION  # two for each face of the largest box
TIMES = np.linspace(0.0137, 0.9871, 8)  # no condition gives way to another at such odd moments


def _outer_sides(problem: Layout) -> Iterator[tuple[Array, Array, Array]]:
    """For each side: points, normals, and the two for where to ask which conditions cover each."""
    setting = problem.setting
    edges = np.array([0, *problem.moments, 1])
    times = np.union1d((edges[1:] + edges[:-1]) / 2, TIMES)
    for side in problem.sides:
        closely = side.patch.dim > 1 and len(problem.boundary.conditions) > 1
        points, normals = (
            survey_of(side.patch, SURFACE_POINTS) if closely else (side.survey.points, side.survey.normals)
        )
        if setting.timed:
            index = np.arange(max(len(points), len(times))) % len(points)
            points, normals = at_time(points[index], setting, np.resize(times, len(index))), normals[index]
        outer = side.neighbours(points, normals) == OUTSIDE
        if outer.any():
            points, normals = points[outer], normals[outer]
            yield points, normals, np.hstack(side.witnesses(points, normals))


def outer_boundary(problem: Layout, boundary: Boundary) -> tuple[Array, Array, Array]:
    """Points all over it, their normals, and (conditions, n): where each of those of `boundary` holds."""
    if not (parts := list(zip(*_outer_sides(problem), strict=True))):
        return np.zeros((0, 1)), np.zeros((0, 1)), np.zeros((len(boundary.conditions), 0), bool)
    points, normals, witnesses = map(np.concatenate, parts)
    is_new = np.append(True, np.diff(witnesses, axis=0).any(axis=1))  # In the plane a side has one witness.
    asked, again = witnesses[is_new], np.cumsum(is_new) - 1
    return points, normals, boundary.cover(*np.split(asked, [problem.setting.dim], axis=1))[:, again]


def refuse_unmatched_faces(setting: Setting, periodic: Condition, points: Array) -> None:
    opposite = points[:, : setting.space_dim].copy()
    opposite[:, periodic.axis] *= -1
    if not setting.body.contains(opposite, NEAR).all():
        raise ProblemError(f"In {quote(periodic.text)}: the two opposite faces do not match.")


def refuse_empty_part(setting: Setting, condition: Condition, holds: Array) -> None:
    """Refuse a condition that holds nowhere.

    `holds` has an entry for each point of the boundary. `elsewhere` may be left with none of them.
    """
    if not holds.any() and not (condition.place == "elsewhere" and len(holds)):
        raise ProblemError(
            f"{quote(condition.text)} selects nothing: no part of the boundary of "
            f"{quote(setting.spec.domain)} passes its test. Check the test against the domain. Inside it, "
            "cut a slit with `- segment(a, b)`, or write a condition with `jump`."
        )


def idle_alternatives(setting: Setting, condition: Condition, points: Array, normals: Array) -> list[str]:
    """Return a note if one of the sides that `or` joins is not among the points of the boundary."""
    sides = [own for own in condition.test.args if condition.test.op == "or" and own.op == "=="]
    if all(Selection(own, setting)(points, normals).any() for own in sides):
        return []
    return [
        f"In {quote(condition.text)}: one of the tests that `or` joins selects nothing. Check it against the domain."
    ]
