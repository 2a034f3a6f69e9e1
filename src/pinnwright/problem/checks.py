"""What is refused before solving, and what is noted."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import Node
from pinnwright.problem.conditions import Condition
from pinnwright.problem.cover import outer_boundary, refuse_empty_part, refuse_unmatched_faces
from pinnwright.problem.equation import is_stepwise
from pinnwright.problem.forms import Form, NotPlain, first_order, magnitude
from pinnwright.problem.jump_checks import check_jumps
from pinnwright.problem.mentions import names_used
from pinnwright.problem.refusals import (
    not_finite,
    refuse_both_ends,
    refuse_high_order,
    refuse_without_unknown,
)
from pinnwright.problem.setting import Setting
from pinnwright.problem.sides import at_time, stepped
from pinnwright.problem.statement import Statement

INSIDE_POINTS = 600
DEPTH = 1e-6  # from a side, at which an equation is seen to degenerate
# A coefficient that vanishes on a side is ten times as large at ten times the depth, or more.
VANISHES = 0.11


def check(problem: Statement) -> None:
    setting, equation = problem.setting, problem.equation
    inside = setting.scatter(INSIDE_POINTS if setting.dim < 20 else 50)
    _require_finite(problem, equation.form, inside)
    for condition in problem.conditions:
        is_in_space = condition.place != "initial" and not any(
            setting.space_dim in axes for _, axes in condition.form.jacobian
        )
        most = equation.form.order if is_in_space else 1
        refuse_high_order(condition.node, condition.text, setting, most, "This condition")
        refuse_without_unknown(condition, setting)
    if equation.type == "degenerate":
        problem.notes.append(
            "The operator is not elliptic: its diffusion vanishes in some direction. If a coordinate is "
            "time, call it `t` and add `time = [start, end]`."
        )
    if setting.timed:
        _initial_data(problem, inside)
    _cover(problem)
    check_jumps(problem)
    note_a_plain_radius(setting, [equation.form], problem.notes)


def note_a_plain_radius(setting: Setting, equations: Sequence[Form], notes: list[str]) -> None:
    """Where a coordinate is called r, and the Laplacian or divergence is that of a flat slab."""
    if "r" not in setting.names or setting.spec.axisymmetric or setting.space_dim > 2:
        return
    is_flat = all(
        is_stepwise(slope) or slope.degree for form in equations for slope in form.jacobian.values()
    )
    if is_flat and names_used(setting.spec, setting.spec.equations) & {"div", "laplace"}:
        notes.append(
            "`r` is taken as a straight coordinate, as across a flat slab. For a pipe, a wire or any other solid of "
            'revolution, add `axisymmetric = "r"`.'
        )


def _require_finite(problem: Statement, form: Form, points: Array, normals: Array | None = None) -> None:
    """Refuse data that are undefined at several sample points: an isolated point is never drawn twice."""
    rows, target = form.user_rows(points, normals)
    bad = ~np.isfinite(target + magnitude(rows, np.ones(points.shape[1])))
    if not bad.any() or bad.sum() < min(2, len(points)):
        return
    where = problem.frame.to_user(points[bad][:1])

    def undefined(node: Node) -> bool:
        return not node.degree and "normal" not in node.ops and not np.isfinite(values(node, where)[0])

    parts = (problem.setting.scope.culprit(node, undefined) for node in form.expressions)
    raise not_finite(form.text, next(filter(None, parts), None), problem.setting.describe(points[bad][0]))


def _initial_data(problem: Statement, inside: Array) -> None:
    name, time = problem.spec.unknown, problem.setting.space_dim
    start = f"on t == {problem.frame.origin[-1]:g}"
    initial = problem.placed("initial")
    refuse_both_ends(initial)
    velocities = [condition for condition in initial if (time,) in condition.form.coefficients]
    positions = [condition for condition in initial if condition not in velocities]
    wanted = (
        ("value", positions, 1, name),
        ("velocity", velocities, problem.equation.time_order - 1, f"{name}_t"),
    )
    for word, found, count, symbol in wanted:
        if len(found) < count:
            raise ProblemError(
                f"The initial {word} is missing: there is no condition such as `{symbol} = 0 {start}`."
            )
        if len(found) > count:
            raise ProblemError(
                f"The equation takes {count} initial {word}, so {quote(found[-1].text)} is one too many."
            )
    for condition in initial:
        if condition not in velocities and set(condition.form.coefficients) != {()}:
            raise ProblemError(f"In {quote(condition.text)}: an initial value is not allowed derivatives.")
        _require_finite(problem, condition.form, at_time(inside[:, :time], problem.setting, 0.0))


def _cover(problem: Statement) -> None:
    conditions, setting = problem.boundary.conditions, problem.setting
    points, normals, covered = outer_boundary(problem, problem.boundary)
    for condition, chosen in zip(conditions, covered, strict=True):
        refuse_empty_part(setting, condition, chosen)
    if (twice := np.flatnonzero(covered.sum(axis=0) > 1)).size:
        first, second = (conditions[i].text for i in np.flatnonzero(covered[:, twice[0]])[:2])
        raise ProblemError(
            f"The boundary around {setting.describe(points[twice[len(twice) // 2]])} has two conditions: "
            f"{quote(first)} and {quote(second)}. Narrow one with `on`, or end it with `elsewhere`."
        )
    needy = _needing_a_condition(problem, points, normals, ~covered.any(axis=0))
    if needy.size:
        if setting.dim == 1 and problem.placed("point"):  # which then count in place of those at the ends
            raise NotPlain
        place, name = setting.describe(points[needy[len(needy) // 2]]), problem.spec.unknown
        raise ProblemError(
            f"There is no condition on the boundary around {place}. "
            f"Add one, such as `{name} = 0 elsewhere` or `dn({name}) = 0 elsewhere`."
        )
    for condition, chosen in zip(conditions, covered, strict=True):
        if condition.place == "periodic":
            refuse_unmatched_faces(setting, condition, points[chosen])
        elif chosen.any():
            _on_its_part(problem, condition, points[chosen], normals[chosen])


def _on_its_part(problem: Statement, condition: Condition, points: Array, normals: Array) -> None:
    setting, user_normals = problem.setting, problem.frame.user_normals(normals)[0]
    _require_finite(problem, condition.form, points, user_normals)
    rows = condition.form.rows(points, user_normals)[0]
    silent = _needing_a_condition(problem, points, normals, magnitude(rows, np.ones(setting.dim)) == 0)
    if silent.size >= min(2, setting.dim):  # at a single point of a side it does no harm
        raise ProblemError(
            f"There is no condition on the boundary around {setting.describe(points[silent[0]])}, "
            f"since the terms of {quote(condition.text)} vanish there. Give that part its own."
        )
    if setting.timed and problem.equation.form.order == 1:
        rows = problem.equation.form.rows(points)[0].times(problem.equation.sign)
        outflow = (first_order(rows)[:, : setting.space_dim] * normals).sum(axis=1)
        if outflow.max() > 1e-9 * np.abs(first_order(rows)).max():
            problem.notes.append(
                f"{quote(condition.text)} holds at an outflow, around "
                f"{setting.describe(points[outflow.argmax()])}, where the equation already decides the "
                "value. Unless the two agree there is no solution, so leave that side bare."
            )


def _needing_a_condition(problem: Statement, points: Array, normals: Array, is_bare: Array) -> Array:
    """The indices of the bare points, less those on an axis such as r = 0, and those with no diffusion or inflow."""
    bare = np.flatnonzero(is_bare)
    if not bare.size:
        return bare
    equation, points, normals = problem.equation, points[bare], problem.setting.padded(normals[bare])

    def inward(depth: float) -> tuple[Array, Array, Array]:
        """The diffusion across the side, the drift out through it, and the size of the whole operator."""
        rows = equation.form.rows(stepped(points, normals, -depth))[0].times(equation.sign)
        across = -(rows.conormal(normals) * normals).sum(axis=1)
        return across, (first_order(rows) * normals).sum(axis=1), magnitude(rows, np.ones(normals.shape[1]))

    across, outflow, size = inward(DEPTH)
    deeper_across, deeper_outflow, _ = inward(10 * DEPTH)
    is_axis = (across > 0) & (DEPTH * outflow >= 0.999 * across)  # u_rr + a·u_r/r with a >= 1, up to rounding
    lacks_diffusion = (across <= VANISHES * deeper_across) | (across <= 1e-14 * size)
    is_inflow = (outflow < -1e-12 * size) & (np.abs(outflow) > VANISHES * np.abs(deeper_outflow))
    return bare[~is_axis & (is_inflow | ~lacks_diffusion)]
