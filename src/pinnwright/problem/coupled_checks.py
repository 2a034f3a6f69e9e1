"""What is refused of a coupled problem before solving, and what is noted."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.language import nodes
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import ZERO, Node, Partial
from pinnwright.problem.coupled import MOST_COORDINATES, MOST_ORDER, MOST_ORDER_IN_TIME, Coupled
from pinnwright.problem.forms import Form, deltas_of
from pinnwright.problem.refusals import (
    not_finite,
    refuse_both_ends,
    refuse_without_unknown,
)
from pinnwright.problem.starts import places_of

MOST_UNKNOWNS, MOST_ORDINARY_UNKNOWNS = 12, 200  # real ones, with a domain and with none


def check_equations(problem: Coupled) -> None:
    setting, structure, spec = problem.setting, problem.structure, problem.setting.spec
    most = MOST_ORDINARY_UNKNOWNS if setting.is_ordinary else MOST_UNKNOWNS
    if setting.count > most:
        raise ProblemError(f"There are {setting.count} real unknowns, over the limit of {most}.")
    if len(problem.equations) != setting.count:
        raise ProblemError(
            f"The equations and the unknowns differ in number: {len(problem.equations) // setting.parts} against "
            f"{len(spec.unknowns)} ({quote(spec.unknown)}). A vector equation counts once for each component."
        )
    if not problem.suits_cells and (problem.contacts or problem.has_delta):
        raise ProblemError(
            f"A nonlinear problem with `jump` or `delta` may have up to {MOST_COORDINATES} coordinates of space."
        )
    if not (problem.suits_cells or problem.is_scalar):
        raise ProblemError(
            f"Systems, complex unknowns and orders above two may have up to {MOST_COORDINATES} coordinates of "
            "space, and a domain that is not a sphere's surface. Use a symmetry."
        )
    for form in problem.equations:
        if not form.jacobian:
            raise ProblemError(f"The equation {quote(form.text)} says nothing about {quote(spec.unknown)}.")
        _check_jumps(problem, form)
    for j, name in enumerate(setting.component_names):
        if structure.space_orders[j] < 0:
            raise ProblemError(
                f"No equation holds the unknown {quote(name)}. Add its equation, or remove it."
            )
        most_in_time = MOST_ORDER if setting.is_ordinary else MOST_ORDER_IN_TIME
        for order, most, where in (
            (structure.space_orders[j], MOST_ORDER, "space"),
            (structure.time_orders[j], most_in_time, "time"),
        ):
            if order > most:
                raise ProblemError(
                    f"In {quote(spec.equation)}: {quote(name)} has a derivative of order {order} in {where}. "
                    f"The order may be up to {most}."
                )
    if not structure.is_determined:
        raise ProblemError(
            "The equations cannot determine every unknown: some of them hold too few between them."
        )
    if problem.time is not None and not structure.time_orders.any():
        raise ProblemError(f"{quote(spec.equation)} has no derivative in time. Remove the key `time`.")
    if not (structure.space_orders.any() or structure.time_orders.any()):
        raise ProblemError(f"{quote(spec.equation)} has no derivative of {quote(spec.unknown)}.")
    for form in problem.forms:
        if form.samples is not None:
            raise ProblemError(
                f"In {quote(form.text)}: `samples` are only for one linear equation. Use `table`."
            )
    for j in range(setting.count):
        _refuse_unstable(problem, j)
    if setting.space_dim > 1:
        _check_high_orders(problem)
    _check_conditions(problem)


def _check_high_orders(problem: Coupled) -> None:
    """In the plane and in space, the cells join an unknown of an order above two only as a plate."""
    orders, names = problem.structure.space_orders, problem.setting.component_names
    for j in np.flatnonzero(orders == 3):
        raise ProblemError(
            f"In {quote(problem.setting.spec.equation)}: the highest derivative of {quote(names[j])} is of order "
            "three, which is only solved on an interval. Make a second derivative an unknown of its own."
        )
    for contact in problem.contacts:
        if any(orders[j] > 2 for j, _ in contact.partials):
            contact.refuse(
                "at order four, `jump` is only solved on an interval. For a load or a spring along a line, put "
                "`delta` in the equation."
            )


def _check_jumps(problem: Coupled, form: Form) -> None:
    deltas = nodes.occurrences("delta", [form.node])
    for node in nodes.occurrences("where", (delta.args[0] for delta in deltas)):
        if node.args[0].degree:
            raise ProblemError(
                f"In {quote(form.text)}: a `where` that tests an unknown is differentiated, so the flux would jump on "
                "a surface that is not known. Write the step as a steep `tanh`, or a bend with `min` or `max`."
            )
    outer = deltas_of(form.node)
    is_beam = len(problem.space_axes) == 1
    is_in_time = any(delta.value == problem.time for delta in deltas)
    is_nested = any(delta not in outer for delta in deltas)
    if is_in_time or (is_nested and not (is_beam and outer)):
        problem.doubts.append(
            "An expression that may jump is differentiated twice, or in time. Only a jump inside one "
            "divergence, as in div(k*grad(u)), has an interface condition here."
        )


def _refuse_unstable(problem: Coupled, j: int) -> None:
    """Heat run backwards, or a wave with no time, where the formulas alone show it."""
    structure, home = problem.structure, problem.equations[problem.structure.homes[j]]
    order, in_time = int(structure.space_orders[j]), int(structure.time_orders[j])
    terms = [home.jacobian.get(Partial(j, (axis,) * order), ZERO) for axis in problem.space_axes]
    if in_time and problem.time is not None:
        rate = home.jacobian.get(Partial(j, (problem.time,) * in_time), ZERO)
        terms.append(rate * float(np.sign(problem.frame.scale[-1]) ** in_time * (-1) ** (order // 2)))
    is_alone = all(len(axes) < order for other, axes in home.jacobian if other != j)
    if order in (2, 4) and is_alone and not any(term.degree for term in terms):
        points = problem.frame.to_user(problem.setting.scatter(50))
        signs = np.sign([values(term, points) for term in terms])
        if (signs.max(axis=0) - signs.min(axis=0) == 2).any():
            raise ProblemError(
                f"{quote(home.text)} has no stable solution: its highest derivatives differ in sign, as in heat run "
                "backwards or a wave with no `time`. Check the signs."
            )


def _check_conditions(problem: Coupled) -> None:
    structure, names = problem.structure, problem.setting.component_names
    for condition in problem.conditions:
        refuse_without_unknown(condition, problem.setting)
        for j, axes in condition.form.jacobian:
            in_space = sum(axis != problem.time for axis in axes)
            most = max(structure.space_orders.max() - 1, min(structure.space_orders[j], 2))
            if in_space > most and condition.place != "initial":
                raise ProblemError(
                    f"In {quote(condition.text)}: {quote(names[j])} has a derivative of order {in_space}. "
                    f"A condition of this problem may have derivatives up to order {most}."
                )
    if problem.time is not None:
        _check_initial(problem)


def _check_initial(problem: Coupled) -> None:
    setting, orders, time = problem.setting, problem.structure.time_orders, problem.setting.dim - 1
    refuse_both_ends(problem.placed("initial"))
    wanted = [Partial(j, (time,) * order) for j in range(setting.count) for order in range(orders[j])]
    given = {partial for condition in problem.initial for partial in condition.form.jacobian}
    missing = [partial for partial in wanted if partial not in given]
    if missing or len(problem.initial) < len(wanted):
        j, axes = missing[0] if missing else wanted[-1]
        name = setting.spec.unknowns[j // setting.parts]
        symbol = f"{name}_{'t' * len(axes)}" if axes else name
        raise ProblemError(
            f"The initial value of {quote(symbol)} is missing: there is no condition such as "
            f"`{symbol} = 0 on t == {problem.frame.user_time(setting.first_time):g}`."
        )
    if len(problem.initial) > len(wanted):
        raise ProblemError(
            f"The equations take {len(wanted)} initial values, so {quote(problem.initial[-1].text)} is one too many."
        )
    for condition in problem.placed("initial"):
        if condition not in problem.initial:
            problem.notes.append(
                f"{quote(condition.text)} is not used: that unknown has no derivative in time."
            )


def check_data(problem: Coupled, starts: Sequence[list[Node]]) -> None:
    """Refuse a part of a formula that is not finite whatever the unknowns are."""
    for form, points, _ in places_of(problem):
        user = problem.frame.to_user(points)

        def is_undefined(node: Node, user: Array = user) -> bool:
            is_data = not node.degree and "normal" not in node.ops
            return is_data and (~np.isfinite(values(node, user))).sum() >= min(2, len(user))

        if part := next(filter(is_undefined, _data_in(form.smooth)), None):
            place = problem.setting.describe(points[np.argmin(np.isfinite(values(part, user)))])
            raise not_finite(form.text, problem.setting.scope.culprit(part, is_undefined), place)
    inside = problem.frame.to_user(problem.setting.scatter(50))
    if problem.guess and not all(np.isfinite(values(node, inside)).all() for node in starts[0]):
        raise ProblemError(
            f"The guess {quote(problem.setting.spec.guess)} is not finite in all of the domain."
        )


def _data_in(root: Node) -> list[Node]:
    """Its largest parts that hold no unknown, and that no choice guards."""
    found, pending = [], [root]
    while pending:
        node = pending.pop()
        if not node.degree:
            found.append(node)
        elif node.op not in nodes.CHOICES:
            pending += [arg for arg in dict.fromkeys(node.args) if arg.free]
    return list(dict.fromkeys(found))
