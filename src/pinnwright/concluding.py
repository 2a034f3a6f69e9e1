"""From a fit to a solution: the last audits, the verdict, the answers and the bounds, in the time that is left."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from pinnwright import clock
from pinnwright.contract import Result, Run
from pinnwright.errors import quote
from pinnwright.fields.composite import Unfitted, together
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
from pinnwright.results.questions import Known, answer, relative_error
from pinnwright.results.solution import Solution, answer_of
from pinnwright.verification.audit import contradicts
from pinnwright.verification.data_audit import unseen_peaks
from pinnwright.verification.evidence import TOO_SMALL, Evidence
from pinnwright.verification.report import Answer, Report
from pinnwright.verification.undefined import undefined_parts
from pinnwright.verification.verdict import judge, with_answers

SMALLEST_SOLUTION = 1e-120
BRIEF = 0.15  # seconds that the audits, and then the values at points, have however late it is
PATIENCE = 0.5  # of an answer's share of the time, after which it settles for a wider bar
SMALL_VARIATION = 0.05  # of a solution's size
SURVEY = 1000  # points, which tell a solution's variation
PREVIEWED = 3  # answers; a line has room for no more
BOUNDS = ("max_error_bound", "l2_error_bound")
USELESS = "None. The inequality gives more than the solution's own size."
UNAUDITED = "There was no time to search the data for parts that the fit did not see."


@dataclass
class _Stages:
    """Work that may be left out. After Ctrl-C, all that is left of it is."""

    cutoff: float

    @property
    def is_interrupted(self) -> bool:
        return self.cutoff == -np.inf

    @contextlib.contextmanager
    def within_time(self, least: float = -np.inf, hurry: float = np.inf) -> Iterator[None]:
        """A context that ends quietly at the cutoff, or at the time `least` if that is later."""
        try:
            with contextlib.suppress(clock.OutOfTime), clock.until(max(self.cutoff, least), hurry):
                yield
        except KeyboardInterrupt:
            self.cutoff = -np.inf


def concluded(problem: Problem, fit: Result, evidence: Evidence, run: Run, cutoff: float) -> Solution:
    """Judge a fit, and add the answers and bounds that there is time for."""
    stages, setting, field = _Stages(cutoff), problem.setting, fit.field
    evidence = _audited(problem, field, evidence, stages)
    trusted = not (problem.doubts or evidence.doubts or evidence.singularity)
    uncertainty = evidence.uncertainty if trusted and evidence.is_near else None
    eigenvalues = tuple(own if uncertainty else replace(own, error=None) for own in fit.eigenvalues)
    report = judge(problem, evidence, run.tol, run.enough)
    report = replace(report, eigenvalues=eigenvalues, method=fit.description, title=problem.spec.title)
    solution = Solution(setting, field, uncertainty, report, fit.history, problem)
    report = _answered(solution, problem.questions, {}, stages)
    report = _with_bounds(problem, field, evidence, report, trusted, stages)
    notes, balance = _notes_on_problem(problem, evidence), evidence.balance
    if report.verdict != "inconsistent":
        notes += fit.notes
    with stages.within_time():
        if problem.is_linear_scalar:
            notes += _offset_note(field, evidence)
        if evidence.checks and _has_balance(problem) and fit.description["name"] != "verify":
            with np.errstate(all="ignore"):
                balance = balance_of(problem, evidence.checks[0])
        if problem.exact is not None:
            report = replace(report, true_error=relative_error(setting, field, problem.exact))
    solution = replace(solution, warm_start=fit.warm_start, tangents=fit.tangents, spectrum=fit.spectrum)
    stopped = "interrupt" if stages.is_interrupted or fit.is_interrupted else evidence.stopped
    return replace(solution, report=replace(report, notes=tuple(notes), balance=balance), stopped=stopped)


def with_questions(solution: Solution, ask: Mapping[str, str], known: Known, cutoff: float) -> Solution:
    """Answer the questions of a solution that was solved without them. `known` holds its sensitivities."""
    stages = _Stages(cutoff)
    setting = replace(solution.setting, spec=replace(solution.setting.spec, ask=dict(ask)))
    report = _answered(solution, {name: Query(text, setting) for name, text in ask.items()}, known, stages)
    stopped = "interrupt" if stages.is_interrupted else solution.stopped
    return replace(solution, setting=setting, report=report, stopped=stopped)


def _answered(solution: Solution, queries: Mapping[str, Query], known: Known, stages: _Stages) -> Report:
    """Return the report with the answers that there is time for. Values at points are quick, and go first."""
    found, soon = dict[str, Answer](), now() + BRIEF
    for done, name in enumerate(sorted(queries, key=lambda name: not _is_quick(queries[name]))):
        hurry = now() + PATIENCE * (stages.cutoff - now()) / (len(queries) - done)
        with stages.within_time(soon if _is_quick(queries[name]) else -np.inf, hurry):
            found[name] = answer_of(solution, queries[name], known)
    answers = {name: found.get(name, Answer(None, None)) for name in queries}
    late = [name for name in queries if name not in found]
    return with_answers(solution.report, answers, late, stages.is_interrupted or solution.is_interrupted)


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
    report = Report("inaccurate", message, None, tol, method={"name": name}, title=problem.spec.title)
    report = replace(report, answers=dict.fromkeys(problem.questions, Answer(None, None)))
    nothing = together((Unfitted(),) * problem.setting.count)
    return Solution(problem.setting, field or nothing, None, report, {}, problem)


def _audited(problem: Problem, field: Field, evidence: Evidence, stages: _Stages) -> Evidence:
    """Return the evidence with the doubts and the errors that come of the data, whichever method made the fit."""
    unseen = [UNAUDITED]
    with stages.within_time(now() + BRIEF):
        # The fit that another method's field is judged by has had the whole audit.
        peaks = unseen_peaks(problem, field, evidence.checks) if evidence.checks and evidence.distance else ()
        unseen = [*peaks, *undefined_parts(problem)]
    doubts = list(dict.fromkeys([*evidence.doubts, *unseen]))
    if problem.is_linear_scalar:
        if _leaves_a_seam(problem, evidence) and "delta" in problem.equation.node.ops:
            doubts.insert(0, problem.unresolved)  # an interface condition is missing
        targets = (constraint.target for check in evidence.checks for constraint in check.constraints)
        if evidence.size < SMALLEST_SOLUTION and evidence.singularity is None and any(map(np.any, targets)):
            doubts.append(TOO_SMALL)
    if cores_of(problem.setting) and evidence.reached == 1:
        spreading = evidence.size * spreading_share(problem.setting, field)
        evidence = replace(evidence, error=evidence.error + spreading, stopped=evidence.stopped or "core")
    return replace(evidence, doubts=tuple(doubts))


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
            sizes = dict(zip(BOUNDS, (found.max_error, found.l2_error), strict=True))
            if not any(size is not None and contradicts(evidence, size) for size in sizes.values()):
                largest = max(np.abs(check.values[0]).max() for check in evidence.checks) or np.inf
                useless = {name: USELESS for name, size in sizes.items() if size and size > largest}
                useful: dict[str, Any] = sizes | dict.fromkeys(useless)
                return replace(report, **useful, basis=report.basis | found.basis | useless)
            why = "The function is further off than its residual allows, so it is not smooth."
    return replace(report, basis=report.basis | dict.fromkeys(BOUNDS, f"None. {why}"))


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
    points, shares = evidence.sample
    chosen = np.searchsorted(np.cumsum(shares), evenly(SURVEY, 1)[:, 0] * shares.sum())
    values = field.apply(Rows.derivative(points[np.sort(chosen)]))
    variation, error = values.std(), evidence.error + evidence.distance
    if evidence.relative_error is None or not error < variation < SMALL_VARIATION * evidence.size:
        return []
    return [
        f"The solution varies by only about {variation:.2g} on an offset of {values.mean():.4g}, and {quote('tol')} "
        f"is measured against the offset. Against the variation the error is {error / variation:.0e}. "
        "For more of its digits, lower `tol` or solve for the difference from the offset."
    ]
