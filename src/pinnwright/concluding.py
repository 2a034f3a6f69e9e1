"""From a fit to a solution: the last audits, the verdict, the answers and the bounds, in the time that is left."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice

import numpy as np

from pinnwright import clock
from pinnwright.contract import Result, Run
from pinnwright.errors import quote
from pinnwright.fields.composite import Unfitted, Unknowns
from pinnwright.geometry.panels import evenly
from pinnwright.geometry.shapes import Sphere
from pinnwright.linalg.team import now
from pinnwright.networks.bounds import bounds
from pinnwright.networks.fitting.balance import balance_of
from pinnwright.problem.cores import core_notes, cores_of
from pinnwright.problem.problem import Problem
from pinnwright.problem.queries import Query
from pinnwright.problem.rows import Field, Rows
from pinnwright.results.core_errors import spreading_share
from pinnwright.results.questions import Known, answer, known_of, relative_error
from pinnwright.results.solution import Solution, answer_of
from pinnwright.verification.audit import contradicts
from pinnwright.verification.data_audit import unseen_peaks
from pinnwright.verification.evidence import TOO_SMALL, Evidence
from pinnwright.verification.report import Answer, Report, Uncertainty
from pinnwright.verification.undefined import undefined_parts
from pinnwright.verification.verdict import judge, with_answers

SMALLEST_SOLUTION = 1e-120
BRIEF = 0.15  # seconds that the audits, and then the values at points, have however late it is
PATIENCE = 0.5  # of an answer's share of the time, after which it settles for a wider bar
SMALL_VARIATION = 0.05  # of a solution's size
# For the solution's variation: the checks of so many windows or slabs, and so many points of each.
SURVEYED_CHECKS, SURVEYED_POINTS = 8, 1000
PREVIEWED = 3  # answers; a line has room for no more
BOUNDS = ("max_error_bound", "l2_error_bound")
UNAUDITED = "There was no time to search the data for parts that the fit did not see."


class _Stages:
    """Work that may be left out. After Ctrl-C, all that is left of it is."""

    def __init__(self, cutoff: float):
        self.cutoff = cutoff

    @property
    def is_interrupted(self) -> bool:
        return self.cutoff == -np.inf

    def within_time(self, least: float = 0.0, hurry: float = np.inf) -> contextlib.ExitStack:
        """A context that ends quietly when the time does, or `least` seconds from now if that is later."""
        stack = contextlib.ExitStack()
        stack.push(self._has_ended)
        stack.enter_context(clock.until(max(self.cutoff, now() + least), hurry))
        return stack

    def hurry_time(self, remaining: int) -> float:
        """When the next of the `remaining` answers should settle for a wider bar."""
        return now() + PATIENCE * (self.cutoff - now()) / remaining

    def _has_ended(self, kind: type[BaseException] | None, *_: object) -> bool:
        if kind is KeyboardInterrupt:
            self.cutoff = -np.inf
        return kind in (KeyboardInterrupt, clock.OutOfTime)


def concluded(
    problem: Problem, fit: Result, evidence: Evidence, name: str, run: Run, cutoff: float
) -> Solution:
    """Judge a fit, and add the answers and bounds that there is time for."""
    stages, field = _Stages(cutoff), fit.field
    evidence = _audited(problem, field, evidence, stages)
    if cores_of(problem.setting) and evidence.reached == 1:
        spreading = evidence.size * spreading_share(problem.setting, field)
        evidence = replace(evidence, error=evidence.error + spreading, stopped=evidence.stopped or "core")
    report = judge(problem, evidence, run.tol, run.enough)
    trusted = not (problem.doubts or evidence.doubts or evidence.singularity)
    uncertainty = evidence.uncertainty if trusted and evidence.is_near else None
    eigenvalues = tuple(own if uncertainty else replace(own, error=None) for own in fit.eigenvalues)
    answers, late = _answers(problem, field, uncertainty, known_of(eigenvalues), stages)
    report = replace(report, eigenvalues=eigenvalues, balance=evidence.balance)
    notes = _notes_on_problem(problem, evidence)
    if report.verdict != "inconsistent":
        notes += fit.notes
    report = _with_bounds(
        problem, field, evidence, with_answers(report, answers, late, stages.is_interrupted), trusted, stages
    )
    with stages.within_time():
        if problem.is_linear_scalar:
            notes += _offset_note(field, evidence)
        if evidence.checks and _has_balance(problem) and name != "verify":
            with np.errstate(all="ignore"):
                report = replace(report, balance=balance_of(problem, evidence.checks[0]))
        if problem.exact is not None:
            report = replace(report, true_error=relative_error(problem.setting, field, problem.exact))
    report = replace(
        report, method={"name": name, **fit.description}, notes=tuple(notes), title=problem.spec.title
    )
    return Solution(
        problem.setting,
        field,
        uncertainty,
        report,
        fit.history,
        problem,
        warm_start=fit.warm_start,
        tangents=fit.tangents,
        spectrum=fit.spectrum,
        stopped="interrupt" if stages.is_interrupted or fit.is_interrupted else evidence.stopped,
    )


def with_questions(
    solution: Solution, ask: Mapping[str, str], sensitivities: Known, cutoff: float
) -> Solution:
    """Answer the questions of a solution that was solved without them."""
    stages, found = _Stages(cutoff), dict[str, Answer]()
    setting = replace(solution.setting, spec=replace(solution.setting.spec, ask=dict(ask)))
    for done, (name, text) in enumerate(ask.items()):
        with stages.within_time(BRIEF / len(ask), stages.hurry_time(len(ask) - done)):
            found[name] = answer_of(solution, Query(text, setting), sensitivities)
    answers = {name: found.get(name, Answer(None, None)) for name in ask}
    late = [name for name in ask if name not in found]
    stopped = "interrupt" if stages.is_interrupted else solution.stopped
    report = with_answers(solution.report, answers, late, stopped == "interrupt")
    return replace(solution, setting=setting, report=report, stopped=stopped)


def preview(problem: Problem, field: Field) -> str:
    """The first few answers that are values at points, for a line of progress."""
    queries = (own for own in problem.questions.items() if _is_quick(own[1]) and not own[1].known)
    found = ((name, answer(query, field, None).value) for name, query in islice(queries, PREVIEWED))
    return "".join(f", {name} ≈ {value:.6g}" for name, value in found if value is not None)


def _is_quick(query: Query) -> bool:
    return all(node.op == "at" for node in query.functionals)


def unfitted(problem: Problem, name: str, tol: float, cause: str, field: Field | None = None) -> Solution:
    """Return the solution of a solve that made no fit, which has no evidence and usually no field."""
    message = " ".join([*problem.doubts, cause])
    answers = dict.fromkeys(problem.questions, Answer(None, None))
    report = Report(
        "inaccurate", message, None, tol, answers=answers, method={"name": name}, title=problem.spec.title
    )
    nothing = Unknowns((Unfitted(),) * problem.setting.count) if problem.setting.count > 1 else Unfitted()
    return Solution(problem.setting, field or nothing, None, report, {}, problem)


def _audited(problem: Problem, field: Field, evidence: Evidence, stages: _Stages) -> Evidence:
    unseen: tuple[str, ...] = (UNAUDITED,)
    with stages.within_time(BRIEF):
        unseen = tuple(_unseen(problem, field, evidence))
    doubts = list(dict.fromkeys(evidence.doubts + unseen))
    if not problem.is_linear_scalar:
        return replace(evidence, doubts=tuple(doubts))
    if _leaves_a_seam(problem, evidence) and "delta" in problem.equation.node.ops:
        doubts.insert(0, problem.unresolved)  # an interface condition is missing
    targets = (constraint.target for check in evidence.checks for constraint in check.constraints)
    if evidence.size < SMALLEST_SOLUTION and evidence.singularity is None and any(map(np.any, targets)):
        doubts.append(TOO_SMALL)
    return replace(evidence, doubts=tuple(doubts))


def _unseen(problem: Problem, field: Field, evidence: Evidence) -> Iterator[str]:
    if evidence.checks and evidence.distance:  # The fit that this field is judged by has had the whole audit.
        yield from unseen_peaks(problem, field, evidence.checks)
    yield from undefined_parts(problem)


def _answers(
    problem: Problem, field: Field, uncertainty: Uncertainty | None, known: Known, stages: _Stages
) -> tuple[dict[str, Answer], list[str]]:
    """Return the answers, and the names of those that there was no time for.

    Values at points are quick, and go first.
    """
    found, questions = dict[str, Answer](), problem.questions
    quick = [name for name, query in questions.items() if _is_quick(query)]
    with stages.within_time(BRIEF):
        for name in quick:
            found[name] = answer(questions[name], field, uncertainty, known)
    slow = [name for name in questions if name not in quick]
    for done, name in enumerate(slow):
        with stages.within_time(hurry=stages.hurry_time(len(slow) - done)):
            found[name] = answer(questions[name], field, uncertainty, known)
    late = [name for name in questions if name not in found]
    return {name: found.get(name, Answer(None, None)) for name in questions}, late


def _with_bounds(
    problem: Problem, field: Field, evidence: Evidence, report: Report, trusted: bool, stages: _Stages
) -> Report:
    why = "There was no time for them."
    if not trusted:
        why = "The residual does not control the error here."
    elif not problem.is_linear_scalar:
        why = "The inequalities are for one real linear equation of order two."
    elif problem.statement.noisy_texts:
        why = "The data are noisy."
    elif any(condition.form.order > 1 for condition in problem.conditions):
        why = "The inequalities do not cover a condition with a second derivative."
    elif cores_of(problem.setting):
        why = "The solution may be infinite at a point source, or jump at an impulse."
    elif evidence.follows_seams:
        why = "No inequality here covers the joins of cells."
    elif not evidence.checks:
        why = "Values alone give no residual."
    else:
        with stages.within_time():
            found = bounds(problem, field, evidence.checks)
            sizes = (found.max_error, found.l2_error)
            if not contradicts(evidence, min(size for size in (*sizes, np.inf) if size is not None)):
                return _with_useful(report, dict(zip(BOUNDS, sizes, strict=True)), found.basis, evidence)
            why = "The function is further off than its residual allows, so it is not smooth."
    return replace(report, basis=report.basis | dict.fromkeys(BOUNDS, f"None. {why}"))


def _with_useful(
    report: Report, sizes: dict[str, float | None], basis: dict[str, str], evidence: Evidence
) -> Report:
    """A bound that is larger than the solution says nothing."""
    largest = max(float(np.abs(check.values[0]).max()) for check in evidence.checks)
    for name, size in sizes.items():
        if size is not None and size > largest > 0:
            sizes[name] = None
            basis = basis | {name: "None. The inequality gives more than the solution's own size."}
    return replace(
        report, max_error_bound=sizes[BOUNDS[0]], l2_error_bound=sizes[BOUNDS[1]], basis=report.basis | basis
    )


def _notes_on_problem(problem: Problem, evidence: Evidence) -> list[str]:
    notes = [*problem.setting.scope.notes, *problem.notes]
    if _leaves_a_seam(problem, evidence) and "delta" not in problem.equation.node.ops:
        notes.append(problem.unresolved)
    return [*notes, *core_notes(problem.setting)]


def _leaves_a_seam(problem: Problem, evidence: Evidence) -> bool:
    """Whether a network runs across a change of formula that could not be made an interface."""
    return not evidence.follows_seams and bool(problem.unresolved)


def _has_balance(problem: Problem) -> bool:
    setting = problem.setting
    is_plain = not (setting.timed or problem.statement.noisy_texts or isinstance(setting.domain, Sphere))
    return is_plain and setting.dim <= 3 and problem.equation.form.order == 2


def _offset_note(field: Field, evidence: Evidence) -> list[str]:
    if evidence.survey is not None:
        points, shares = evidence.survey
        chosen = np.searchsorted(np.cumsum(shares), evenly(SURVEYED_POINTS, 1)[:, 0] * shares.sum())
        values = field.apply(Rows.derivative(points[chosen]))
    else:
        checks = evidence.checks[:: 1 + len(evidence.checks) // SURVEYED_CHECKS]
        values = np.concatenate([check.surveyed(SURVEYED_POINTS) for check in checks])
    variation, error = values.std(), evidence.error + evidence.distance
    if evidence.relative_error is None or not error < variation < SMALL_VARIATION * evidence.size:
        return []
    return [
        f"The solution varies by only about {variation:.2g} on an offset of {values.mean():.4g}, and {quote('tol')} "
        f"is measured against the offset. Against the variation the error is {error / variation:.0e}. "
        "For more of its digits, lower `tol` or solve for the difference from the offset."
    ]
