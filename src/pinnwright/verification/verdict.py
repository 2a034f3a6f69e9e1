"""From the evidence to the verdict, and the words that explain it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pinnwright.errors import quote
from pinnwright.geometry.panels import Panels
from pinnwright.geometry.quadrature import integrate
from pinnwright.geometry.shapes import is_closed
from pinnwright.problem.problem import Problem
from pinnwright.verification.evidence import Evidence, Singularity
from pinnwright.verification.report import Answer, Report
from pinnwright.verification.stops import STOPS

AMPLIFYING = 1e3  # past this, the message says that the problem itself is sensitive
NO_VALUE = "A level is never reached, or some arithmetic is undefined."
NO_BAR = (
    "It may have no finite value, as a stress at a corner or a flux beside a jump has not; a maximum takes in "
    "every such corner that `where` does not leave out. Or it may divide by a value that cannot be told from zero, or "
    "take its logarithm or phase. A level may be approached and never reached. In high dimension a maximum may be one "
    "of many."
)
WITHIN = "The estimated relative error is {:.1e}, within the tolerance of {:g}."
WITHIN_ENOUGH = "The estimated relative error is {:.1e}, within {:g}. For more digits, give `tol`."
LOOSEN = "Loosen `tol`, or raise `max_seconds`."
NO_TIME_TO_ANSWER = "There was no time to answer {}. Raise `max_seconds`."
KINDS = {"interior": "the equation", "interface": "an interface condition"}


def judge(problem: Problem, evidence: Evidence, tol: float, enough: float | None = None) -> Report:
    """Reach the verdict.

    With `enough`, an error up to that is solved too, since the tolerance was only the default aim.
    """
    evidence = replace(evidence, doubts=(*problem.doubts, *evidence.doubts))
    if (singularity := evidence.singularity) and not evidence.doubts:
        message = _singular(problem, singularity, evidence)
        return Report(singularity.verdict, message, None, tol, loss_floor=singularity.loss_floor)
    estimate, basis = evidence.relative_error, {"error_estimate": evidence.basis}
    if evidence.reached >= 1 and estimate is not None:
        for met, words in ((tol, WITHIN), (enough or 0.0, WITHIN_ENOUGH)):
            if estimate <= met:
                return Report("solved", words.format(estimate, met), estimate, met, basis=basis)
    sentences = [_opening(problem, evidence, tol), *evidence.doubts, largest_residual(problem, evidence)]
    if evidence.reached < 1:
        sentences, estimate = [*sentences, STOPS[evidence.stopped]], None
    else:
        sentences += [_sensitive(problem, evidence)] * (evidence.amplification > AMPLIFYING)
        sentences.append(evidence.advice or STOPS[evidence.stopped] or LOOSEN * (not evidence.doubts))
    return Report("inaccurate", " ".join(filter(None, sentences)), estimate, tol, basis=basis)


def _opening(problem: Problem, evidence: Evidence, tol: float) -> str:
    estimate = evidence.relative_error
    if evidence.reached < 1:
        time = problem.frame.user_time(evidence.reached)
        so_far = "" if estimate is None else f" So far the estimated relative error is {estimate:.1e}."
        return f"The solve only reached t = {time:.6g}, and there are no values beyond it.{so_far}"
    if estimate is None:
        return (
            "The error cannot be told." if evidence.doubts else "The error may be as large as the solution."
        )
    meets = f" It meets {met:g}." if (met := 10 ** np.ceil(np.log10(estimate))) < 1 else ""
    return f"The estimated relative error is {estimate:.1e}, above the tolerance of {tol:g}.{meets}"


def _sensitive(problem: Problem, evidence: Evidence) -> str:
    cause = "its conditions hold it only weakly, as with little cooling or very unlike materials"
    if problem.setting.timed:
        cause = "its solution can grow, or the span is long"
    elif evidence.is_fed:
        cause = "it is near an eigenvalue, as a vibration near resonance is"
    return f"The problem amplifies a small mismatch {evidence.amplification:.0e} times: {cause}."


def with_answers(report: Report, answers: dict[str, Answer], late: list[str], is_interrupted: bool) -> Report:
    """A result is not `solved` while one of its questions has no error bar. `late` ones had no time."""
    if late:
        cause = "It was interrupted before answering {}." if is_interrupted else NO_TIME_TO_ANSWER
        message = f"{report.message} {cause.format(', '.join(map(quote, late)))}"
        verdict = "inaccurate" if report.verdict == "solved" else report.verdict
        return replace(report, verdict=verdict, message=message, answers=answers)
    unknown = {quote(name): answer for name, answer in answers.items() if answer.error is None}
    if report.verdict != "solved" or not unknown:
        return replace(report, answers=answers)
    causes = dict.fromkeys(NO_VALUE if answer.value is None else NO_BAR for answer in unknown.values())
    message = (
        f"{report.message} But {', '.join(unknown)} cannot be given an error bar. {' '.join(causes)} "
        "Change or remove the question."
    )
    return replace(report, verdict="inaccurate", message=message, answers=answers)


def largest_residual(problem: Problem, evidence: Evidence) -> str:
    if not evidence.checks:
        return evidence.largest
    _, constraint, point = max((check.worst() for check in evidence.checks), key=lambda found: found[0])
    what = KINDS.get(constraint.kind, quote(constraint.label))
    if constraint.kind in ("initial", "velocity") and point[-1] > 0:
        what = "the join of two stretches of time"
    return f"The residual is largest in {what}, around {problem.setting.describe(point)}."


def _singular(problem: Problem, singularity: Singularity, evidence: Evidence) -> str:
    if singularity.verdict == "not_unique":
        return (
            "More than one solution fits: with zero data the problem has a solution other than a constant, "
            "and any multiple of it may be added. The operator is at an eigenvalue, or a separate part of the "
            f"domain has no value fixed. {largest_residual(problem, evidence)} Change a coefficient, or add "
            "a condition at a point."
        )
    floor = "No solution exists."
    if singularity.loss_floor is not None:
        floor = f"No solution exists: the loss cannot fall below {singularity.loss_floor:.4g}."
    where = largest_residual(problem, evidence)
    if not singularity.constant:
        return (
            f"{floor} The problem is forced at an eigenvalue, or a separate part has a net source that "
            "nothing takes away: with zero data it has a solution of its own, and these data excite it. "
            f"{where} Change a coefficient, add damping, or remove that part of the data."
        )
    setting = problem.setting
    cells = [Panels.whole(patch) for patch in setting.body.interior]
    unit_volume = integrate(lambda placed: np.ones((1, len(placed.points))), cells, 1e-7)[0][0]
    volume = unit_volume * np.prod(setting.frame.scale)
    excess = singularity.imbalance
    if is_closed(problem.setting.domain):
        cause = f"On a domain with no boundary the source must have mean zero, and its mean is {excess:.6g}."
    else:
        kind = "periodic or flux" if problem.placed("periodic") else "Neumann"
        cause = (
            f"With only {kind} conditions the source must balance the flux through the boundary. The imbalance "
            f"is {excess:.6g} per unit volume, {excess * volume:.4g} in all."
        )
    return f"{floor} {cause} {where} Subtract {excess:.6g} from the right-hand side, or fix a value on the boundary."
