"""Whether each part of the boundary has the conditions that the equations need there.

A system needs half its order on each side, with the order counted as Douglis and Nirenberg do. For one linear
equation Fichera's rule is sharper: a side needs a condition unless nothing diffuses across it and nothing flows in.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.language.nodes import Node, Partial
from pinnwright.problem.conditions import NEAR, Condition, Selection
from pinnwright.problem.forms import Form, first_order, magnitude
from pinnwright.problem.layout import Layout
from pinnwright.problem.sides import stepped
from pinnwright.problem.statement import MOST_ORDER, Statement

DEPTH = 1e-6  # from a side, at which an equation is seen to degenerate
# A coefficient that vanishes on a side is ten times as large at ten times the depth, or more.
VANISHES = 0.11
SURVEY = 200  # points of a condition, among which any whole side has some
GIVES_WAY = (
    " `elsewhere` gives way to any condition that names one of its unknowns, so name this part with `on`."
)
NARROW = " Narrow one with `on`, or end it with `elsewhere`."
STAYS = (
    " `elsewhere` gives way only to a condition that names one of its unknowns, so name its walls with `on`."
)
DEPENDENT = 1e-9  # a singular value of scaled conditions that is only rounding


def check_cover(layout: Layout, state: list[Node]) -> None:
    """Refuse too few or too many conditions. `state` is a general one."""
    problem, (points, normals, covered) = layout.statement, layout.walls
    for condition, own in zip(problem.boundary.conditions, covered, strict=True):
        _check_part(problem, condition, points, normals, own)
        if condition.place != "periodic" and own.any() and condition.form.is_linear:
            _refuse_flux_through_nothing(problem, condition, points[own], normals[own], state)
    if layout.is_linear_scalar:
        _check_by_fichera(layout, *layout.walls)
    elif len(points):  # A closed surface has none.
        _check_by_order(problem, *layout.walls, state)


def _check_part(
    problem: Statement, condition: Condition, points: Array, normals: Array, holds: Array
) -> None:
    """Check the part of the boundary on which a condition `holds`. `elsewhere` may be left with none of it."""
    setting, text = problem.setting, quote(condition.text)
    if not holds.any() and not (condition.place == "elsewhere" and len(holds)):
        raise ProblemError(
            f"{text} selects nothing: no part of the boundary of {quote(setting.spec.domain)} passes its test. Check "
            "the test against the domain. Inside it, cut a slit with `- segment(a, b)`, or write a condition with "
            "`jump`."
        )
    if condition.place == "periodic":
        opposite = points[holds, : setting.space_dim]
        opposite[:, condition.axis] *= -1
        if not setting.body.contains(opposite, NEAR).all():
            raise ProblemError(f"In {text}: the two opposite faces do not match.")
        return
    sides = [own for own in condition.test.args if condition.test.op == "or" and own.op == "=="]
    if not all(Selection(own, setting)(points, normals).any() for own in sides):
        problem.notes.append(
            f"In {text}: one of the tests that `or` joins selects nothing. Check it against the domain."
        )


def _refuse_flux_through_nothing(
    problem: Statement, condition: Condition, points: Array, normals: Array, state: list[Node]
) -> None:
    """Refuse data where a condition's terms vanish, as they do in r u_r = 1 on an axis. It would be dropped."""
    form, some = condition.form, slice(None, None, 1 + len(points) // SURVEY)
    points, normals = points[some], problem.frame.user_normals(normals[some])[0]
    terms, target = form.linearised(points, normals, None, form.state_of(state, points))
    is_empty = (sum(np.abs(term.coefficient) for term in terms) == 0) & (np.abs(target) > 0)
    if np.broadcast_to(is_empty, len(points)).sum() >= min(2, problem.setting.dim):
        raise ProblemError(
            f"In {quote(condition.text)}: the terms in the unknown vanish where it holds, and its data do not. A "
            "source on an axis belongs in the equation, as Q*delta(r)/(2*pi*r). Or start the domain a little way off."
        )


def _check_by_order(
    problem: Statement, points: Array, normals: Array, covered: Array, state: list[Node]
) -> None:
    setting, conditions = problem.setting, problem.boundary.conditions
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
            cause = _miscounted(problem, total, (least, most), "in all, at the two ends or at points")
            raise ProblemError(cause + NARROW * bool(total > most))
        if problem.time is None or max(sides) <= wanted[1]:
            return
    is_wrong = np.where(is_periodic, counts > 0, (counts > wanted[1]) | ((counts < wanted[0]) & ~may_lack))
    if len(wrong := np.flatnonzero(is_wrong)):
        i = wrong[len(wrong) // 2]
        here = list(itertools.compress(conditions, covered[:, i]))
        texts = ", ".join(dict.fromkeys(quote(own.text) for own in here))
        where = f"on the boundary around {setting.describe(points[i])}" + (f" ({texts})" if texts else "")
        holds = [own[i] for c, own in zip(conditions, covered, strict=True) if c.place == "elsewhere"]
        advice = GIVES_WAY * (not all(holds)) if counts[i] < wanted[0] else STAYS if any(holds) else NARROW
        allowed = (0, 0) if is_periodic[i] else wanted
        raise ProblemError(_miscounted(problem, counts[i], allowed, where) + advice)


def _miscounted(problem: Statement, count: int, wanted: tuple[int, int], where: str) -> str:
    given, least, most = (own // problem.setting.parts for own in (count, *wanted))
    if count < wanted[0]:
        return f"There are too few conditions {where}: {given}, where the equations need {least}. Add what is missing."
    return f"There are too many conditions {where}: {given}, where the equations take {most}."


def _coefficients(form: Form, points: Array, normals: Array, state: list[Node]) -> dict[Partial, Array]:
    """Return a form's coefficients in unit coordinates."""
    slopes = form.slopes(points, normals, state)
    return {partial: own / form.frame.scale[list(partial.axes)].prod() for partial, own in slopes.items()}


def _rank(
    problem: Statement, alike: Sequence[Condition], points: Array, normals: Array, state: list[Node]
) -> Array:
    """How many of a vector condition's components are independent. One on the tangential part has one fewer."""
    if len(alike) == 1:
        return np.ones(len(points), int)
    rows = [_coefficients(c.form, points, problem.frame.user_normals(normals)[0], state) for c in alike]
    partials = list(dict.fromkeys(partial for row in rows for partial in row))
    matrix = np.array([[row.get(partial, np.zeros(len(points))) for partial in partials] for row in rows]).T
    is_undefined, matrix = ~np.isfinite(matrix).all(axis=(1, 2)), np.nan_to_num(matrix, posinf=0, neginf=0)
    kinds = np.array([(j, len(axes)) for j, axes in partials]).reshape(-1, 2)
    is_alike = (kinds[:, None] == kinds).all(axis=2)
    matrix /= (is_alike * np.abs(matrix).max(axis=(0, 2))).max(axis=1, initial=1e-300)[:, None]
    is_new = np.append(True, np.diff(matrix, axis=0).any(axis=(1, 2)))
    ranks = np.linalg.matrix_rank(matrix[is_new], tol=DEPENDENT)[np.cumsum(is_new) - 1]
    return np.where(is_undefined, ranks[~is_undefined].max(initial=0) or len(alike), ranks)


def _is_degenerate(problem: Statement, points: Array, normals: Array, state: list[Node]) -> Array:
    """Say whether a side needs no condition: on an axis such as r = 0, or where the highest derivative across it
    vanishes.
    """
    found, padded = np.full(len(points), False), problem.setting.padded(normals)

    def across(j: int, depth: float) -> Array:
        """(order, n): the size of an unknown's derivatives across the side, in its own equation."""
        sizes = np.zeros((MOST_ORDER + 1, len(points)))
        home = problem.equations[problem.structure.homes[j]]
        for (k, axes), c in _coefficients(home, stepped(points, normals, -depth), None, state).items():
            if k == j and problem.time not in axes:
                sizes[len(axes)] += np.abs(np.nan_to_num(c) * padded[:, list(axes)].prod(axis=1))
        return sizes

    for j, order in enumerate(problem.structure.space_orders.tolist()):
        if order > 0:
            near, far = across(j, DEPTH), across(j, 10 * DEPTH)
            # On an axis the next lower term is about 1/r of the highest, and that ratio falls tenfold with depth.
            is_large = DEPTH * near[order - 1] > 0.3 * near[order]
            falls = near[order - 1] * far[order] > 3 * far[order - 1] * near[order]
            found |= (is_large & falls) | (near[order] <= VANISHES * far[order])
    return found


def _check_by_fichera(problem: Layout, points: Array, normals: Array, covered: Array) -> None:
    conditions, setting = problem.boundary.conditions, problem.setting
    if (twice := np.flatnonzero(covered.sum(axis=0) > 1)).size:
        first, second = (conditions[i].text for i in np.flatnonzero(covered[:, twice[0]])[:2])
        raise ProblemError(
            f"The boundary around {setting.describe(points[twice[len(twice) // 2]])} has two conditions: "
            f"{quote(first)} and {quote(second)}.{NARROW}"
        )
    needy = _needing_a_condition(problem, points, normals, ~covered.any(axis=0))
    if needy.size:
        place, name = setting.describe(points[needy[len(needy) // 2]]), problem.spec.unknown
        raise ProblemError(
            f"There is no condition on the boundary around {place}. "
            f"Add one, such as `{name} = 0 elsewhere` or `dn({name}) = 0 elsewhere`."
        )
    for condition, chosen in zip(conditions, covered, strict=True):
        if condition.place != "periodic" and chosen.any():
            _on_its_part(problem, condition, points[chosen], normals[chosen])


def _on_its_part(problem: Layout, condition: Condition, points: Array, normals: Array) -> None:
    setting, user_normals = problem.setting, problem.frame.user_normals(normals)[0]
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


def _needing_a_condition(problem: Layout, points: Array, normals: Array, is_bare: Array) -> Array:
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
