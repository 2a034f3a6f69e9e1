"""What is refused of a coupled problem before solving, and what is noted."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.language import nodes
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import ZERO, Node, Partial
from pinnwright.problem.checks import outer_boundary, refuse_empty_part, refuse_unmatched_faces
from pinnwright.problem.conditions import Condition
from pinnwright.problem.coupled import MOST_COORDINATES, MOST_ORDER, MOST_ORDER_IN_TIME, Coupled, deltas_of
from pinnwright.problem.forms import Form
from pinnwright.problem.sides import stepped
from pinnwright.problem.stand_in import StandIn
from pinnwright.problem.starts import places_of

DEPTH = 1e-6  # from a side, at which an equation is seen to degenerate
MOST_UNKNOWNS = {True: 200, False: 12}  # real ones: with no domain (True), and with one (False)


def check_equations(problem: Coupled) -> None:
    setting, structure, spec = problem.setting, problem.structure, problem.setting.spec
    each = setting.count // len(spec.unknowns)
    if setting.count > (most := MOST_UNKNOWNS[setting.is_ordinary]):
        raise ProblemError(f"There are {setting.count} real unknowns, over the limit of {most}.")
    if len(problem.equations) != setting.count:
        raise ProblemError(
            f"The equations and the unknowns differ in number: {len(problem.equations) // each} against "
            f"{len(spec.unknowns)} ({quote(spec.unknown)}). A vector equation counts once for each component."
        )
    if not problem.suits_cells and (
        problem.contacts or any("dirac" in node.ops for node in setting.scope.origins)
    ):
        raise ProblemError(
            f"A nonlinear problem with `jump` or `delta` may have up to {MOST_COORDINATES} coordinates, time included."
        )
    if not (problem.suits_cells or problem.is_scalar):
        raise ProblemError(
            f"Systems, complex unknowns and orders above two may have up to {MOST_COORDINATES} coordinates, time "
            "included, and a domain that is not a sphere's surface. Use a symmetry."
        )
    for form in problem.equations:
        if not form.node.ops.isdisjoint({"at", "integral", "search", "normal"}):
            raise ProblemError(
                f"In {quote(form.text)}: point values, integrals and normals are not allowed in the equation."
            )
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
    _check_conditions(problem)


def _check_jumps(problem: Coupled, form: Form) -> None:
    deltas = [node for node in nodes.walk([form.node]) if node.op == "delta"]
    for node in nodes.walk(delta.args[0] for delta in deltas):
        if node.op == "where" and node.args[0].degree:
            raise ProblemError(
                f"In {quote(form.text)}: a `where` that tests an unknown is differentiated, so the flux would jump on "
                "a surface that is not known. Write the step as a steep `tanh`, or a bend with `min` or `max`."
            )
    outer = deltas_of(form.node)
    is_beam = len(problem.space_axes) == 1
    if deltas and (
        not outer or any(d.value == problem.time or (d not in outer and not is_beam) for d in deltas)
    ):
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
        if condition.place != "periodic" and not condition.form.jacobian:
            raise ProblemError(
                f"{quote(condition.text)} says nothing about {quote(problem.setting.spec.unknown)}."
            )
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
    if len({condition.location for condition in problem.placed("initial")}) > 1:
        raise ProblemError("There are conditions at both the first and the last time. Keep those at one.")
    start = problem.frame.origin[-1] - problem.frame.scale[-1] * setting.is_ordinary
    wanted = [Partial(j, (time,) * order) for j in range(setting.count) for order in range(orders[j])]
    given = {partial for condition in problem.initial for partial in condition.form.jacobian}
    for j, axes in wanted:
        if (j, axes) not in given or len(problem.initial) < len(wanted):
            j, axes = next((partial for partial in wanted if partial not in given), wanted[-1])
            name = setting.spec.unknowns[j * len(setting.spec.unknowns) // setting.count]
            symbol = f"{name}_{'t' * len(axes)}" if axes else name
            raise ProblemError(
                f"The initial value of {quote(symbol)} is missing: there is no condition such as "
                f"`{symbol} = 0 on t == {start:g}`."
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

        parts = [form.smooth] if not form.smooth.degree else _data_in(form.smooth)
        if part := next((node for node in parts if is_undefined(node)), None):
            place = problem.setting.describe(points[np.argmin(np.isfinite(values(part, user)))])
            raise ProblemError(
                f"In {quote(form.text)}: {quote(problem.setting.scope.culprit(part, is_undefined) or form.text)} is "
                f"not finite around {place}. Change the domain, or guard it with where(test, a, b)."
            )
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


def check_cover(problem: Coupled, stand_in: StandIn, state: list[Node]) -> None:
    """Each part of the boundary has as many conditions as the equations need. `state` is a general one."""
    setting, conditions = problem.setting, problem.boundary.conditions
    points, normals, covered = outer_boundary(stand_in, problem.boundary)
    for condition, own in zip(conditions, covered, strict=True):
        refuse_empty_part(setting, condition, own)
        if condition.place == "periodic":
            refuse_unmatched_faces(setting, condition, points[own])
    is_periodic = covered[[condition.place == "periodic" for condition in conditions]].any(axis=0)
    counts = np.zeros(len(points), int)
    for _, group in itertools.groupby(enumerate(conditions), lambda pair: (pair[1].text, pair[1].test)):
        numbers, alike = zip(*group, strict=True)
        own = covered[numbers[0]]
        if own.any() and alike[0].place != "periodic":
            counts[own] += _rank(problem, alike, points[own], normals[own], state)
    least, most = problem.structure.conditions
    may_lack = _is_degenerate(problem, points, normals, state)
    if setting.space_dim == 1 and not is_periodic.any() and len(setting.body.intervals) == 1:
        sides = [counts[normals[:, 0] * way > 0].max() for way in (1, -1)]
        total, lacking = sum(sides) + len(problem.placed("point")), len(set(normals[may_lack, 0]))
        if not least - lacking * ((least + 1) // 2) <= total <= most:
            raise ProblemError(
                _miscounted(problem, total, (least, most), "in all, at the two ends or at points")
            )
        if problem.time is None or max(sides) <= (most + 1) // 2:
            return
    wanted = (least + 1) // 2 if least == most and least % 2 == 0 else least // 2, (most + 1) // 2
    is_wrong = np.where(is_periodic, counts > 0, (counts > wanted[1]) | ((counts < wanted[0]) & ~may_lack))
    if len(wrong := np.flatnonzero(is_wrong)):
        i = wrong[len(wrong) // 2]
        texts = ", ".join(
            dict.fromkeys(quote(c.text) for c, own in zip(conditions, covered, strict=True) if own[i])
        )
        where = f"on the boundary around {setting.describe(points[i])}" + (f" ({texts})" if texts else "")
        raise ProblemError(_miscounted(problem, counts[i], (0, 0) if is_periodic[i] else wanted, where))


def _miscounted(problem: Coupled, count: int, wanted: tuple[int, int], where: str) -> str:
    each, is_few = problem.setting.count // len(problem.setting.spec.unknowns), count < wanted[0]
    needed = wanted[0 if is_few else 1] // each
    advice = "Add what is missing." if is_few else "Narrow one with `on`, or end it with `elsewhere`."
    return (
        f"There are too {'few' if is_few else 'many'} conditions {where}: {count // each}, where the equations "
        f"{'need' if is_few else 'take'} {needed}. {advice}"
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
    return np.linalg.matrix_rank(matrix, tol=1e-9)


def _is_degenerate(problem: Coupled, points: Array, normals: Array, state: list[Node]) -> Array:
    """On an axis such as r = 0, and where the highest derivative across a side vanishes."""
    found, padded = np.full(len(points), False), np.pad(normals, ((0, 0), (0, problem.setting.timed)))
    for j, order in enumerate(problem.structure.space_orders.tolist()):
        sizes = np.zeros((2, MOST_ORDER + 1, len(points)))
        for size, depth in zip(sizes, (DEPTH, 10 * DEPTH), strict=True):
            home = problem.equations[problem.structure.homes[j]]
            for (k, axes), c in _coefficients(home, stepped(points, normals, -depth), None, state).items():
                if k == j and problem.time not in axes:
                    size[len(axes)] += np.abs(c * padded[:, list(axes)].prod(axis=1))
        (near, far), lower = sizes[:, order], sizes[:, max(order - 1, 0)]
        is_axis = (DEPTH * lower[0] > 0.3 * near) & (lower[0] * far > 3 * lower[1] * near)
        found |= (order > 0) & (is_axis | (near <= 0.11 * far))
    return found
