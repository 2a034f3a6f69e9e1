"""Doubts and notes about coefficients and data that jump where no interface condition accounts for it."""

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import quote
from pinnwright.geometry.outline import PROBE
from pinnwright.language.calculus import coefficients_of, smooth_part
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node, Partial, occurrences, order_of
from pinnwright.language.sources import PythonFunction
from pinnwright.problem.layout import Layout
from pinnwright.problem.sides import OUTSIDE, at_time, stepped

JUMP = 1e-6  # of a function's size; a smooth one changes by far less between two points that are so close
CHORDS = 4000  # along which a Python function is searched for a jump
HALVINGS = 30  # of each, which leave a billionth of its length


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
        doubts.append(
            "An expression that jumps is differentiated twice, or in time. Only a jump inside one "
            "divergence, as in div(k*grad(u)), has an interface condition here."
        )
    outside = (
        (j, coefficient)
        for form in problem.statement.equations
        if not order_of(delta.args[0] for delta in coefficients_of("delta", form.node))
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
    doubts, notes = across_jumps(problem, *_across_switches(problem))
    problem.doubts += doubts
    problem.notes += notes
    sources = {call.value[0] for call in occurrences("call", [problem.equation.node]) if call.value[1]}
    for source in sources:
        if isinstance(source, PythonFunction) and _function_jumps(source, problem):
            problem.doubts.append(
                f"The function {quote(source.name)} jumps and is differentiated. Write it as text with "
                "where(test, a, b), so that the interface can be found."
            )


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
