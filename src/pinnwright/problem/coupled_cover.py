"""Counting the conditions of a coupled problem on each part of its boundary."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.language.nodes import Node, Partial
from pinnwright.problem.checks import DEPTH, VANISHES
from pinnwright.problem.conditions import Condition
from pinnwright.problem.coupled import MOST_ORDER, Coupled
from pinnwright.problem.cover import outer_boundary, refuse_empty_part, refuse_unmatched_faces
from pinnwright.problem.forms import Form
from pinnwright.problem.sides import stepped
from pinnwright.problem.stand_in import StandIn

DEPENDENT = 1e-9  # a singular value of scaled conditions that is only rounding


def check_cover(problem: Coupled, stand_in: StandIn, state: list[Node]) -> None:
    """Each part of the boundary has as many conditions as the equations need. `state` is a general one."""
    setting, conditions = problem.setting, problem.boundary.conditions
    points, normals, covered = outer_boundary(stand_in, problem.boundary)
    for condition, own in zip(conditions, covered, strict=True):
        refuse_empty_part(setting, condition, own)
        if condition.place == "periodic":
            refuse_unmatched_faces(setting, condition, points[own])
    if not len(points):  # a closed surface
        return
    is_periodic = covered[[condition.place == "periodic" for condition in conditions]].any(axis=0)
    counts = np.zeros(len(points), int)
    for _, group in itertools.groupby(enumerate(conditions), lambda pair: (pair[1].text, pair[1].test)):
        numbers, alike = zip(*group, strict=True)
        own = covered[numbers[0]]
        if own.any() and alike[0].place != "periodic":
            counts[own] += _rank(problem, alike, points[own], normals[own], state)
    least, most = problem.structure.conditions
    wanted = least // 2, math.ceil(most / 2)  # on one side
    may_lack = _is_degenerate(problem, points, normals, state)
    if setting.space_dim == 1 and not is_periodic.any() and len(setting.body.intervals) == 1:
        sides = [counts[normals[:, 0] * way > 0].max() for way in (1, -1)]
        total = sum(sides) + len(problem.placed("point"))
        degenerate_ends = len(set(normals[may_lack, 0]))
        if not least - degenerate_ends * math.ceil(least / 2) <= total <= most:
            raise ProblemError(
                _miscounted(problem, total, (least, most), "in all, at the two ends or at points")
            )
        if problem.time is None or max(sides) <= wanted[1]:
            return
    is_wrong = np.where(is_periodic, counts > 0, (counts > wanted[1]) | ((counts < wanted[0]) & ~may_lack))
    if len(wrong := np.flatnonzero(is_wrong)):
        i = wrong[len(wrong) // 2]
        texts = ", ".join(
            dict.fromkeys(quote(c.text) for c, own in zip(conditions, covered, strict=True) if own[i])
        )
        where = f"on the boundary around {setting.describe(points[i])}" + (f" ({texts})" if texts else "")
        raise ProblemError(_miscounted(problem, counts[i], (0, 0) if is_periodic[i] else wanted, where))


def _miscounted(problem: Coupled, count: int, wanted: tuple[int, int], where: str) -> str:
    least, most = wanted
    parts = problem.setting.parts
    if count < least:
        return (
            f"There are too few conditions {where}: {count // parts}, where the equations need {least // parts}. "
            "Add what is missing."
        )
    return (
        f"There are too many conditions {where}: {count // parts}, where the equations take {most // parts}. "
        "Narrow one with `on`, or end it with `elsewhere`."
    )


def _coefficients(form: Form, points: Array, normals: Array, state: list[Node]) -> dict[Partial, Array]:
    """In unit coordinates."""
    return {
        Partial(j, axes): np.nan_to_num(np.broadcast_to(c, len(points)) / form.frame.scale[list(axes)].prod())
        for j, axes, c in form.linearised(points, normals, None, form.state_of(state, points))[0]
    }


def _rank(
    problem: Coupled, alike: Sequence[Condition], points: Array, normals: Array, state: list[Node]
) -> Array:
    """How many of a vector condition's components are independent. One on the tangential part has one fewer."""
    if len(alike) == 1:
        return np.ones(len(points), int)
    rows = [_coefficients(c.form, points, problem.frame.user_normals(normals)[0], state) for c in alike]
    partials = list(dict.fromkeys(partial for row in rows for partial in row))
    matrix = np.array([[row.get(partial, np.zeros(len(points))) for partial in partials] for row in rows]).T
    matrix = matrix / (np.abs(matrix).max(axis=(0, 2), keepdims=True) + 1e-300)
    return np.linalg.matrix_rank(matrix, tol=DEPENDENT)


def _is_degenerate(problem: Coupled, points: Array, normals: Array, state: list[Node]) -> Array:
    """On an axis such as r = 0, and where the highest derivative across a side vanishes."""
    found, padded = np.full(len(points), False), problem.setting.padded(normals)

    def across(j: int, depth: float) -> Array:
        """(order, n): the size of an unknown's derivatives across the side, in its own equation."""
        sizes = np.zeros((MOST_ORDER + 1, len(points)))
        home = problem.equations[problem.structure.homes[j]]
        for (k, axes), c in _coefficients(home, stepped(points, normals, -depth), None, state).items():
            if k == j and problem.time not in axes:
                sizes[len(axes)] += np.abs(c * padded[:, list(axes)].prod(axis=1))
        return sizes

    for j, order in enumerate(problem.structure.space_orders.tolist()):
        if order > 0:
            near, far = across(j, DEPTH), across(j, 10 * DEPTH)
            # On an axis the next lower term is about 1/r of the highest, and that ratio falls tenfold with depth.
            is_large = DEPTH * near[order - 1] > 0.3 * near[order]
            falls = near[order - 1] * far[order] > 3 * far[order - 1] * near[order]
            found |= (is_large & falls) | (near[order] <= VANISHES * far[order])
    return found
