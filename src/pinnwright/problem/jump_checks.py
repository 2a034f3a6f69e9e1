"""What is refused, doubted or noted of coefficients and data that jump where no interface condition accounts for it."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.outline import PROBE
from pinnwright.language import nodes
from pinnwright.language.calculus import coefficient_of, coefficients_of, expanded, smooth_part
from pinnwright.language.evaluation import ANY_VALUE, Program
from pinnwright.language.nodes import ZERO, Node, Partial
from pinnwright.language.smoothing import SmoothStep, inequalities_of
from pinnwright.language.sources import PythonFunction
from pinnwright.problem.balance_law import equations_with_fluxes
from pinnwright.problem.layout import Layout
from pinnwright.problem.setting import Setting
from pinnwright.problem.sides import OUTSIDE, at_time, stepped
from pinnwright.problem.statement import MOST_COORDINATES, Statement

JUMP = 1e-6  # of a function's size; a smooth one changes by far less between two points that are so close
CHORDS = 4000  # along which a Python function is searched for a jump
HALVINGS = 30  # of each, which leave a billionth of its length
UNMATCHED = (
    "An expression that {} is differentiated twice, or in time. Only a jump inside one divergence, as in "
    "div(k*grad(u)), has an interface condition here."
)
JUMP_SURVEY, JOINED = 500, 1e-9  # points; and the relative difference under which two branches meet there


def across_jumps(problem: Layout, below: Array, above: Array) -> tuple[list[str], list[str]]:
    """Doubts and notes about what jumps between pairs of the user's points, just either side of interfaces."""
    if not len(below):
        return [], []
    setting = problem.statement.setting
    doubts, notes = [], []

    def stand_in(_: str, partial: Partial) -> float:
        """An arbitrary value for each derivative of the unknown."""
        return 1.0 + 0.37 * len(partial.axes) + 0.11 * sum(partial.axes)

    def jumps(node: Node) -> bool:
        program = Program.of([smooth_part(node)])
        one, other = (program(below, stand_in, side)[0] for side in (below, above))
        size = np.abs(program(problem.frame.to_user(setting.scatter(50)), stand_in)[0])
        return bool((np.abs(one - other) > JUMP * np.nanmedian(size)).any())

    if problem.is_linear_scalar and any(map(jumps, problem.equation.must_not_jump)):
        doubts.append(UNMATCHED.format("jumps"))
    outside = (
        (j, coefficient)
        for form in problem.statement.equations
        if not nodes.order_of(delta.args[0] for delta in coefficients_of("delta", form.node))
        for (j, axes), coefficient in form.jacobian.items()
        if len(axes) > 1 and max(axes) < setting.space_dim
    )
    if (j := next((j for j, coefficient in outside if jumps(coefficient)), None)) is not None:
        name = setting.spec.unknowns[j // setting.parts]
        notes.append(
            f"A coefficient that jumps stands outside the divergence, as in k*laplace({name}), so the slope "
            f"is continuous and the flux is not. For two materials, div(k*grad({name})) was probably meant."
        )
    return doubts, notes


def check_jumps(problem: Layout) -> None:
    """Add doubts and notes. One linear equation is doubted only if something is seen to jump."""
    statement = problem.statement
    if not statement.is_linear_scalar:
        unmatched = (form for form in statement.equations if _may_be_unmatched(statement, form.node))
        problem.doubts += [UNMATCHED.format("may jump") for _ in unmatched]
    if not problem.is_linear_scalar:
        return
    doubts, notes = across_jumps(problem, *_across_switches(problem))
    problem.doubts += doubts
    problem.notes += notes
    sources = {call.value[0] for call in nodes.occurrences("call", [problem.equation.node]) if call.value[1]}
    for source in sources:
        if isinstance(source, PythonFunction) and _function_jumps(source, problem):
            problem.doubts.append(
                f"The function {quote(source.name)} jumps and is differentiated. Write it as text with "
                "where(test, a, b), so that the interface can be found."
            )


def _may_be_unmatched(problem: Statement, equation: Node) -> bool:
    """Say whether something that may jump is differentiated in time, or twice other than in a beam."""
    deltas, outer = nodes.occurrences("delta", [equation]), coefficients_of("delta", equation)
    in_time = nodes.walk(delta.args[0] for delta in deltas if delta.value == problem.time)
    switches = (own.args[0] for own in in_time if own.op in ("where", "floor"))
    if any(not own.degree and own.depends_on(problem.setting.dim - 1) for own in switches):
        return True
    return any(delta not in outer for delta in deltas) and not (len(problem.space_axes) == 1 and outer)


def _across_switches(problem: Layout) -> tuple[Array, Array]:
    """Pairs of the user's points, just either side of the interfaces and of the moments of change."""
    setting = problem.setting
    pairs = [np.zeros((2, 0, setting.dim))]
    if len(problem.regions) > 1:
        for side in problem.sides:
            points, _, normals = side.survey
            inner = side.neighbours(points, normals) != OUTSIDE
            both = [at_time(stepped(points, normals, step)[inner], setting) for step in (-PROBE, PROBE)]
            pairs.append(np.array(both))
    space = setting.scatter(20)[:, :-1] if problem.moments else None
    for moment in problem.moments:
        pairs.append(np.array([at_time(space, setting, moment + step) for step in (-1e-12, 1e-12)]))
    below, above = problem.frame.to_user(np.concatenate(pairs, axis=1))
    return below, above


def _function_jumps(source: PythonFunction, problem: Layout) -> bool:
    """Halve many chords towards their less straight half: only a jump stays as they shrink."""
    points = problem.frame.to_user(problem.setting.scatter(CHORDS))
    low, high = points[:-1], points[1:]

    def at(where: Array) -> Array:
        inside = problem.setting.contains(problem.frame.to_unit(where))
        return np.where(inside, source.evaluate(list(where.T), ()), np.nan)

    size = np.nanmax(np.abs(at(points)))
    for _ in range(HALVINGS):
        stops = [low + (high - low) * share for share in np.linspace(0, 1, 5)]
        a, b, c, d, e = map(at, stops)
        left = (np.abs(a - 2 * b + c) > np.abs(c - 2 * d + e))[:, None]
        low, high = np.where(left, low, stops[2]), np.where(left, stops[2], high)
    return bool((np.abs(at(low) - at(high)) > JUMP * size).any())


def _is_continuous(flux: Node, test: Node, setting: Setting) -> bool:
    """Say whether an expression has one value on both sides of a test on the unknowns.

    The test is solved for a quantity that its level holds linearly, such as an unknown or the length of a gradient.
    """
    if test.op not in nodes.COMPARISONS:
        return False
    level, points = test.args[0], setting.frame.to_user(setting.scatter(JUMP_SURVEY))
    sides = [nodes.substitute(smooth_part(flux), {test: own}) for own in (nodes.TRUE, nodes.FALSE)]
    factors = (own for term in level.terms for own in term.factors)
    for quantity in (own for own in factors if own.degree):
        slope, rest = coefficient_of(quantity, level)
        if slope is not None and slope is not ZERO and not slope.degree:
            on_switch = Program.of(nodes.substitute(own, {quantity: -rest / slope}) for own in sides)
            one, other = on_switch(points, lambda *_: np.float64(ANY_VALUE))
            return bool(np.allclose(one, other, rtol=JOINED, atol=0))
    return False


def _sharp_tests(differentiated: Iterable[Node], setting: Setting) -> list[Node]:
    """Return the tests on an unknown at which one of some expressions jumps."""
    found = (
        choice.args[0]
        for flux in dict.fromkeys(differentiated)
        for choice in nodes.occurrences("where", [flux])
        if choice.args[0].degree and not _is_continuous(flux, choice.args[0], setting)
    )
    return list(dict.fromkeys(found))


def sharp_tests(problem: Statement, axes: Container[int | None]) -> list[Node]:
    """Return the tests on an unknown at which something jumps that is differentiated along one of some axes."""
    deltas = nodes.occurrences("delta", [form.node for form in problem.equations])
    return _sharp_tests((own.args[0] for own in deltas if own.value in axes), problem.setting)


def refuse_sharp_tests(problem: Statement) -> None:
    """Refuse a jump with an unknown that is differentiated, unless a smooth step can take its place."""
    setting = problem.setting
    if not (tests := sharp_tests(problem, range(setting.dim))):
        return
    steps = dict.fromkeys(inequalities_of(tests) if problem.suits_cells else (), SmoothStep(ANY_VALUE))
    for text, node in equations_with_fluxes(replace(setting.spec, smoothing=steps), setting):
        if _sharp_tests((expanded(own.args[0]) for own in nodes.occurrences("derivative", [node])), setting):
            raise ProblemError(
                f"In {quote(text)}: something that jumps with an unknown is differentiated. That is solved for a "
                f"`where` on an inequality, with up to {MOST_COORDINATES} coordinates of space, and not for the slope "
                "of a `min` or `max`. Write the step as a steep `tanh`."
            )
