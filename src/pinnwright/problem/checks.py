"""What is refused of a statement's equations, conditions and data before solving, and what is noted."""

from __future__ import annotations

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.language import nodes
from pinnwright.language.comparisons import is_stepwise
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import ZERO, Node, Partial
from pinnwright.language.nonlocal_terms import leaves_in
from pinnwright.problem.conditions import Selection
from pinnwright.problem.equation import no_derivative
from pinnwright.problem.mentions import names_used
from pinnwright.problem.setting import Setting
from pinnwright.problem.sides import Walls
from pinnwright.problem.starts import places_of
from pinnwright.problem.statement import MOST_COORDINATES, MOST_ORDER, MOST_ORDER_IN_TIME, Statement

INSIDE_POINTS = 600  # at which the data must be finite
FEW_POINTS, MANY_COORDINATES = 50, 20  # with so many coordinates a point is dear, and fewer must do
MOST_UNKNOWNS, MOST_ORDINARY_UNKNOWNS = 12, 200  # real ones, with a domain and with none
ABSORBED_ON_A_SIDE = (
    "In {}, the solution is infinite at the point source, so a nonlinear term may take up all of it. Give the source "
    "its true width."
)


def check_equations(problem: Statement) -> None:
    """Refuse equations and conditions that cannot determine the unknowns, or that pass a limit."""
    setting, structure, spec = problem.setting, problem.structure, problem.setting.spec
    most = MOST_ORDINARY_UNKNOWNS if setting.is_ordinary else MOST_UNKNOWNS
    if setting.count > most:
        raise ProblemError(f"There are {setting.count} real unknowns, over the limit of {most}.")
    if len(problem.equations) != setting.count:
        raise ProblemError(
            f"The equations and the unknowns differ in number: {len(problem.equations) // setting.parts} against "
            f"{len(spec.unknowns)} ({quote(spec.unknown)}). A vector equation counts once for each component."
        )
    if problem.noisy_texts and not problem.is_linear_scalar:
        raise ProblemError(
            f"In {quote(min(problem.noisy_texts))}: `samples` are only for one linear equation. Use `table`."
        )
    if not (problem.suits_cells or problem.is_linear_scalar) and (problem.contacts or problem.has_delta):
        raise ProblemError(
            f"A nonlinear problem with `jump` or `delta` may have up to {MOST_COORDINATES} coordinates of space."
        )
    if not (problem.suits_cells or problem.is_scalar):
        raise ProblemError(
            f"Systems, complex unknowns and orders above two may have up to {MOST_COORDINATES} coordinates of "
            "space, and a domain that is not a sphere's surface. Use a symmetry."
        )
    for condition in problem.conditions:
        axis = (setting.axis_of_revolution,)
        points = (core for core in condition.cores if len(core.axes) > 1 or core.axes == axis)
        if not condition.form.is_linear and any(not core.is_release for core in points):
            problem.doubts.append(ABSORBED_ON_A_SIDE.format(quote(condition.text)))
    if max(structure.space_orders.max(), structure.time_orders.max()) < 1:
        raise no_derivative(setting)
    for form in problem.equations:
        if not form.jacobian:
            raise ProblemError(f"The equation {quote(form.text)} says nothing about {quote(spec.unknown)}.")
    for j, name in enumerate(setting.component_names):
        if structure.space_orders[j] < 0:
            raise ProblemError(
                f"No equation holds the unknown {quote(name)}. Add its equation, or remove it."
            )
        most_in_time = MOST_ORDER if setting.is_ordinary else MOST_ORDER_IN_TIME
        _check_order(problem, spec.equation, j, structure.space_orders[j], MOST_ORDER, "space")
        _check_order(problem, spec.equation, j, structure.time_orders[j], most_in_time, "time")
    if not structure.is_determined:
        raise ProblemError(
            "The equations cannot determine every unknown: some of them hold too few between them."
        )
    if problem.time is not None and not structure.time_orders.any():
        raise ProblemError(f"{quote(spec.equation)} has no derivative in time. Remove the key `time`.")
    if setting.space_dim > 1:
        _check_high_orders(problem)
    _check_conditions(problem)
    _note_a_plain_radius(problem)


def _check_high_orders(problem: Statement) -> None:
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


def refuse_unstable(problem: Statement, j: int) -> None:
    """Refuse heat run backwards or a wave with no time, where the formulas for unknown j alone show it."""
    structure, home = problem.structure, problem.equations[problem.structure.homes[j]]
    order, in_time = int(structure.space_orders[j]), int(structure.time_orders[j])
    terms = [home.jacobian.get(Partial(j, (axis,) * order), ZERO) for axis in problem.space_axes]
    if in_time and problem.time is not None:
        rate = home.jacobian.get(Partial(j, (problem.time,) * in_time), ZERO)
        terms.append(rate * float(np.sign(problem.frame.scale[-1]) ** in_time * (-1) ** (order // 2)))
    is_alone = all(len(axes) < order for other, axes in home.jacobian if other != j)
    if order in (2, 4) and is_alone and not any(term.degree for term in terms):
        points = problem.frame.to_user(problem.setting.scatter(FEW_POINTS))
        signs = np.sign([values(term, points) for term in terms])
        if (signs.max(axis=0) - signs.min(axis=0) == 2).any():
            raise ProblemError(
                f"{quote(home.text)} has no stable solution: its highest derivatives differ in sign, as in heat run "
                "backwards or a wave with no `time`. Check the signs."
            )


def _check_conditions(problem: Statement) -> None:
    setting, structure, time = problem.setting, problem.structure, problem.time
    for condition in problem.conditions:
        form, is_initial = condition.form, condition.place == "initial"
        if condition.place != "periodic" and not form.jacobian:
            raise ProblemError(f"{quote(form.text)} says nothing about {quote(setting.spec.unknown)}.")
        if problem.is_linear_scalar and (is_initial or any(time in axes for _, axes in form.jacobian)):
            refuse_high_order(condition.node, condition.text, setting, 1, "This condition")
        for j, axes in () if is_initial else form.jacobian:
            most = max(structure.space_orders.max() - 1, min(structure.space_orders[j], 2))
            _check_order(problem, form.text, j, sum(axis != time for axis in axes), most, "space")
    if time is not None:
        for form in problem.forms:
            for j, axes in form.partials:
                _check_order(
                    problem, form.text, j, axes.count(time), max(1, structure.time_orders[j]), "time"
                )
        _check_initial(problem)


def _check_order(problem: Statement, text: str, j: int, order: int, most: int, where: str) -> None:
    if order > most:
        raise ProblemError(
            f"In {quote(text)}: {quote(problem.setting.component_names[j])} has a derivative of order {order} in "
            f"{where}. Here the order may be up to {most}."
        )


def _check_initial(problem: Statement) -> None:
    setting, orders, time = problem.setting, problem.structure.time_orders, problem.setting.dim - 1
    if len({condition.location for condition in problem.placed("initial")}) > 1:
        raise ProblemError("There are conditions at both the first and the last time. Keep those at one.")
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
        text, others = quote(condition.text), set(condition.form.partials).difference(wanted)
        if condition not in problem.initial:
            problem.notes.append(f"{text} is not used: that unknown has no derivative in time.")
        elif not all(axes and time not in axes and j in problem.initial_formulas for j, axes in others):
            raise ProblemError(
                f"In {text}: initial data are not allowed an unknown or a rate that takes no initial value, nor the "
                "slope of an unknown that is not given outright. Write the formula that it has at that time."
            )


def refuse_inner_integrals(problem: Statement, walls: Walls) -> None:
    """Refuse an integral in an equation or a condition that is over no part of the boundary."""
    is_periodic = walls.covered[[own.place == "periodic" for own in problem.boundary.conditions]].any(axis=0)
    points, normals = walls.points[~is_periodic], walls.normals[~is_periodic]
    for form in problem.forms:
        terms = (leaf.value for leaf in leaves_in([form.node]))
        parts = (Selection(term.part, problem.setting) for term in terms if term.kind == "boundary_integral")
        if not all(part(points, normals).any() for part in parts):
            raise ProblemError(
                f"In {quote(form.text)}: the part of `boundary_integral` selects nothing. Here it must lie on the "
                "boundary, and not inside the domain or on a periodic side."
            )


def check_data(problem: Statement, walls: Walls) -> None:
    """Refuse a part of a formula that is not finite whatever the unknowns are."""
    count = INSIDE_POINTS if problem.setting.dim < MANY_COORDINATES else FEW_POINTS
    for form, points, _ in places_of(problem, walls, count):
        user = problem.frame.to_user(points)

        def is_undefined(node: Node, user: Array = user) -> bool:
            is_data = not node.degree and "normal" not in node.ops
            return is_data and (~np.isfinite(values(node, user))).sum() >= min(2, len(user))

        if part := next(filter(is_undefined, _data_in(form.smooth)), None):
            place = problem.setting.describe(points[np.argmin(np.isfinite(values(part, user)))])
            culprit = problem.setting.scope.culprit(part, is_undefined) or form.text
            raise ProblemError(
                f"In {quote(form.text)}: {quote(culprit)} is not finite around {place}. "
                "Change the domain, or guard it with where(test, a, b)."
            )
    inside = problem.frame.to_user(problem.setting.scatter(FEW_POINTS))
    if not all(np.isfinite(values(node, inside)).all() for node in problem.guess or ()):
        raise ProblemError(
            f"The guess {quote(problem.setting.spec.guess)} is not finite in all of the domain."
        )


def _data_in(root: Node) -> list[Node]:
    """Its largest parts that hold no unknown, and that no choice guards."""

    def operands(node: Node) -> list[Node]:
        is_entered = node.degree and node.op not in nodes.CHOICES
        return [arg for arg in reversed(node.args) if is_entered and (arg.free or arg.is_number)]

    return [node for node in nodes.walk([root], operands) if not node.degree]


def refuse_high_order(node: Node, text: str, setting: Setting, most: int, what: str) -> None:
    if nodes.order_of([node]) > most:
        too_high = {leaf for leaf in nodes.occurrences("u", [node]) if len(leaf.value.axes) > most}
        part = setting.scope.culprit(node, lambda leaf: leaf in too_high) or text
        raise ProblemError(
            f"In {quote(text)}: {quote(part)} has a derivative of order above {most}. "
            f"{what} may have derivatives up to order {most}."
        )


def _note_a_plain_radius(problem: Statement) -> None:
    """Add a note if a coordinate is called r, and the Laplacian or divergence is that of a flat slab."""
    setting, equations, notes = problem.setting, problem.equations, problem.notes
    if "r" not in setting.names or setting.spec.axisymmetric or setting.space_dim > 2:
        return
    slopes = (slope for form in equations for slope in form.jacobian.values())
    is_flat = all(is_stepwise(slope) or slope.degree for slope in slopes)
    if is_flat and names_used(setting.spec, setting.spec.equations) & {"div", "laplace"}:
        notes.append(
            "`r` is taken as a straight coordinate, as across a flat slab. For a pipe, a wire or any other solid of "
            'revolution, add `axisymmetric = "r"`.'
        )
