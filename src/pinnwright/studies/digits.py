"""A result is `solved` only if each answer has a digit, or is zero to within the tolerance.

The second is judged against how far the answer could move if each unknown, and each of its slopes, were off by a share
of its typical size.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.contract import Run
from pinnwright.errors import quote
from pinnwright.fields.composite import components
from pinnwright.language import nodes
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node
from pinnwright.language.syntax import parse
from pinnwright.problem.forms import divisors_of
from pinnwright.problem.problem import Problem
from pinnwright.problem.queries import FUNCTIONALS, KNOWN, Query
from pinnwright.problem.rows import Field, Rows
from pinnwright.results.poles import may_be_lost
from pinnwright.results.questions import evaluated, known_of, prepared
from pinnwright.results.solution import Solution
from pinnwright.results.variants import SURVEY, Variants
from pinnwright.studies.trials import Solver, following
from pinnwright.verification.verdict import WITHIN, with_answers

WIDEST = 0.5  # of its value: a wider bar leaves no digit
ZERO = 10.0  # times the tolerance: that share of the typical sizes
PEAK = 3.0  # times a value: an expression that is usually smaller does not vanish there
MOST_SOLVES = 3  # at tighter tolerances
AIM, LEAST_GAIN = 0.3, 1e-3  # of the bar that is allowed; and the least factor on the error in one solve
# Times its error: the most that the bar of an unknown is, which tells the size of one that is zero.
SPREAD = 10.0
NO_DIGIT = "But {} has no certain digit, and is not zero to within the tolerance."
TIGHTEN, MEASURE = "Lower `tol`, or raise `max_seconds`.", "The noise of the data leaves it open."

Excess = tuple[float, str]  # the factor by which a bar is too wide, and the name of its answer


def is_noisy(problem: Problem) -> bool:
    """Say whether the bars come of noisy data, so that no tighter solve narrows them."""
    return bool(problem.readings or problem.statement.noisy_texts)


def with_digits(solve: Solver | None, problem: Problem, solution: Solution, run: Run) -> Solution:
    """Return a solution with a digit in each answer, or say that one lacks it. With `solve`, it may be tightened."""
    if solution.report.verdict != "solved":
        return solution
    worst = partial(_worst, problem, max(run.tol, run.enough or 0.0))
    solution, name = _tightened(solve, problem, solution, run, worst)
    if name is None:
        return solution
    message = f"{solution.report.message} {NO_DIGIT.format(quote(name))} {MEASURE if is_noisy(problem) else TIGHTEN}"
    return replace(solution, report=replace(solution.report, verdict="inaccurate", message=message))


def above_the_noise(solve: Solver, problem: Problem, run: Run) -> Solution:
    """Solve, and then more tightly while an answer has no bar because it rests on a value that is within its error."""
    return _tightened(solve, problem, solve(problem, run), run, partial(_lost, run))[0]


def _tightened(
    solve: Solver | None, problem: Problem, solution: Solution, run: Run, worst: Callable[[Solution], Excess]
) -> tuple[Solution, str | None]:
    """Solve more tightly while that helps the `worst` answer. Return the solution, and any answer that still fails.

    Each solution is judged by the first one's tolerance.
    """
    (excess, name), tol = worst(solution), solution.report.tol
    for _ in range(MOST_SOLVES):
        error = solution.report.error_estimate
        if excess <= 1 or not (solve and error) or run.seconds_left <= 0 or solution.is_interrupted:
            break
        tighter = replace(run, tol=error * max(AIM / excess, LEAST_GAIN), enough=None)
        finer = solve(problem, following(tighter, problem, solution))
        if (estimate := finer.report.error_estimate) is None or estimate >= error:
            return replace(solution, stopped=finer.stopped), name
        report = replace(finer.report, verdict="solved", message=WITHIN.format(estimate, tol), tol=tol)
        solution = replace(finer, report=with_answers(report, report.answers, [], False))
        before, (excess, name) = excess, worst(solution)
        if before < np.inf and excess >= before:
            break
    return solution, name if excess > 1 else None


def _lost(run: Run, solution: Solution) -> Excess:
    """Find an answer that has no bar because it rests on a value within its error, if there is time to tell."""
    variants, report = Variants(solution.setting, solution.field, solution.uncertainty), solution.report
    is_met = report.error_estimate and report.error_estimate <= report.tol
    with np.errstate(all="ignore"), contextlib.suppress(clock.OutOfTime), clock.until(run.deadline):
        for name in (name for name, answer in report.answers.items() if is_met and answer.error is None):
            query = Query(solution.setting.spec.ask[name], solution.setting)
            if may_be_lost(query.parts):
                evaluated(query, variants, known_of(report.eigenvalues))
            if variants.is_lost:
                return np.inf, name
    return 0.0, ""


def _worst(problem: Problem, tol: float, solution: Solution) -> Excess:
    """Find the answer whose bar is most above what is allowed.

    What is sought may itself be zero to within its noise. The fit has judged that against its start.
    """
    found = 0.0, ""
    for name, answer in solution.report.answers.items():
        asked, excess = parse(problem.spec.ask[name]), answer.share / WIDEST
        if (asked.value[0] if asked.kind == "call" else asked.text) in problem.stated.find:
            continue
        if 1 < excess < np.inf and answer.error:
            with np.errstate(all="ignore"), clock.until(np.inf, hurry=0.0):
                allowed = _allowed(Query(problem.spec.ask[name], solution.setting), solution, ZERO * tol)
            excess = min(excess, answer.error / (allowed or 1e-300))
        found = max(found, (excess, name))
    return found


def _allowed(query: Query, solution: Solution, share: float) -> float:
    """The change in an answer from that share of each typical size.

    A sensitivity has a guard of its own, and a lone eigenvalue has no others to tell its size.
    """
    setting, eigenvalues = solution.setting, solution.report.eigenvalues
    if any(leaf.op == "sensitivity" or len(eigenvalues) == 1 for leaf in query.known):
        return np.inf
    variants = Variants(setting, solution.field, None)
    prepared(query, variants, known_of(eigenvalues))
    at = {node: own[0] for node, own in zip(query.known + query.functionals, variants.results, strict=True)}
    largest = max((np.hypot(own.value or 0.0, own.imag or 0.0) for own in eigenvalues), default=0.0)
    changes = dict.fromkeys(query.known, share * largest)
    widths = 2 * np.abs(setting.frame.scale)
    points, sizes = setting.scatter(SURVEY), _sizes(solution)
    for leaf in nodes.occurrences("u", query.parts):
        j, axes = leaf.value
        at[leaf] = components(solution.field)[j].apply(setting.frame.unit_rows(Rows.derivative(points, axes)))
        changes[leaf] = share * max(_size(at[leaf]), sizes[j] / (widths[list(axes)] / 2).prod())
    for node in query.functionals:
        kind = "at" if node.op == "at" else node.value[0]
        extent = setting.most_measure(kind)
        change = _change(node.args[:1], at, changes, setting.frame.to_user(points), share)
        # An integrand may cancel itself. But one with a pole could be off by any amount, which proves nothing.
        is_local = node.op != "integral" or divisors_of(node.args[:1])
        if is_local and 0 < (usual := _usual_size(node.args[0], solution)) < PEAK * abs(at[node]) / extent:
            change = share * usual  # Such a value is not zero, whatever its terms might be off by.
        if kind == "reaches":
            change = share * np.delete(widths, list(query.fixed(node))).max()
        changes[node] = extent * change
    return _change(query.parts, at, changes, np.zeros((1, setting.dim)), share)


def _usual_size(expression: Node, solution: Solution) -> float:
    """Return the median size of an expression on the domain, or zero if that is within its error."""
    if not expression.ops.isdisjoint({"normal", *FUNCTIONALS, *KNOWN}):
        return 0.0
    variants = Variants(solution.setting, solution.field, solution.uncertainty)
    return variants.usual_size(Program.of([expression]))


def _sizes(solution: Solution) -> Array:
    """Return the size of each unknown, or of the vector that it is a component of."""
    setting, spread = solution.setting, solution.uncertainty
    rows = Rows.derivative(setting.scatter(SURVEY))

    def sizes_of(field: Field) -> Array:
        return np.array([_size(own.apply(rows)) for own in components(field)])

    found = sizes_of(solution.field)
    if spread and solution.report.error_estimate:
        found = np.maximum(found, sizes_of(spread.spread) / (SPREAD * solution.report.error_estimate))
    return (found.reshape(-1, 1, len(setting.groups)) * setting.groups).max(axis=2).ravel()


def _change(
    roots: Iterable[Node], at: dict[Node, Array], changes: dict[Node, float], points: Array, share: float
) -> float:
    """In some expressions: that share of their own size, and what the change in each of their leaves does."""
    leaves = list(at)
    given = {leaf: nodes.make("data", value=i) for i, leaf in enumerate(leaves)}
    program = Program.of(nodes.substitute(root, given) for root in roots)

    def values(moved: Node | None) -> Array:
        def given(op: str, i: int) -> Array:
            return at[leaves[i]] + (changes[moved] if leaves[i] is moved else 0.0) if op == "data" else 1.0

        return np.array(np.broadcast_arrays(*program(points, given)))

    found = values(None)
    used = [leaves[i] for op, _, i in program.steps if op == "data"]
    return share * _size(found) + sum(_size(values(leaf) - found) for leaf in used)


def _size(values: Array) -> float:
    """The root mean square of those that are finite."""
    finite = np.ravel(values)[np.isfinite(values).ravel()]
    return float(np.hypot.reduce(finite, initial=0.0) / max(1, len(finite)) ** 0.5)
