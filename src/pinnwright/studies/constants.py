"""The solution of a problem with unknown constants or functions, and what is said of those."""

from __future__ import annotations

import contextlib
import itertools
from dataclasses import replace

import numpy as np
from scipy import linalg, special

from pinnwright.arrays import Array
from pinnwright.contract import Run
from pinnwright.errors import ProblemError, quote
from pinnwright.problem.constants import LEVEL
from pinnwright.problem.problem import Problem
from pinnwright.results.solution import Solution
from pinnwright.studies import tangents
from pinnwright.studies.finding import Finding
from pinnwright.studies.goodness import is_unlikely, misfit_of, pattern_of
from pinnwright.studies.minima import minima_of
from pinnwright.studies.misfits import Misfits, Trial, predicted
from pinnwright.studies.trials import Solver, Spent, Trials, described
from pinnwright.verification.report import Answer, Constants, Neighbours, Report

SIGMAS = 2.0  # in a bar
MET = 3.0  # bars, within which an extra condition holds
# A search is never looser than the first of these tolerances. One that fails above the second is repeated at the third.
LOOSEST, ROUGH_SLOPES, CLEAR_SLOPES = 1e-2, 1e-4, 1e-5
NEGLIGIBLE = 0.02  # of the largest part of a combination
# Relative. The problem is solved at both ends of each independent error of the constants that is larger, since answers
# may be far from linear over it.
CURVED = 0.02
WIDE = 0.5  # of a value: by factors, the upper end of a wider error would lie far beyond it
MOST_FALL = 0.99  # of a constant that keeps its sign, at such an end
SAMPLES = 40  # random directions, which stand for a function's errors. They give a bar to about a tenth
NUDGE = 1e-4  # of an error: the step along it at which an answer's slope is read
AS_UNKNOWN = (
    " Where one value has several solutions or none, as at a fold or for a wave's speed, give a `guess`, or make the "
    "constant an unknown with an equation such as `c_x = 0`."
)
MEASURE_MORE = "Move a constant to [let], or measure something else too."
NO_TANGENTS = (
    "An unknown function needs the default method and up to three dimensions of space. It cannot go with a constant "
    "that moves a shape or a jump, or stand in a test or beside `jump`."
)


def with_constants(problem: Problem, solver: Solver, run: Run, is_adaptive: bool) -> Solution:
    """Fit the unknown constants, and return the solution at them. Its questions are still to be answered."""
    misfits = Misfits(problem, Trials(solver, replace(run, tol=min(run.tol, LOOSEST))), is_adaptive)
    if misfits.functions and not misfits.is_exact:
        raise ProblemError(NO_TANGENTS)
    solution = _searched(misfits)
    is_final = solution.report.verdict == "solved" or solution.is_interrupted
    if not is_final and run.tol > ROUGH_SLOPES and run.seconds_left > 0:
        misfits.trials = Trials(solver, replace(run, tol=CLEAR_SLOPES))
        again = _searched(misfits)
        solution = solution if again.report.verdict == "inaccurate" else again
    if solution.report.verdict == "inaccurate":  # its message speaks of the tolerance that was tried
        return solution
    return replace(solution, report=replace(solution.report, tol=run.tol))


def _searched(misfits: Misfits) -> Solution:
    finding, *rivals = minima_of(misfits)
    problem, values, solution = misfits.problem, finding.centre.values, finding.centre.solution
    shown = {name: i for i, name in enumerate(misfits.constants) if not name.startswith(LEVEL)}
    noises = finding.noises if finding.centre.is_usable else []
    noises = [own.noise or noise for own, noise in zip(problem.readings, noises, strict=False)]
    bars, errors, correlations, neighbours = np.full(len(values), np.nan), {}, None, None
    if finding.is_settled and not (len(finding.free) or rivals or np.isnan(_coverage(finding))):
        roots = _independent_errors(finding)
        slack = (finding.solver_errors + np.abs(finding.step)) * (not misfits.functions)
        bars, neighbours = np.linalg.norm(roots, axis=1) + slack, _neighbours(finding, roots, slack)
        if problem.readings:
            units = (roots / (np.linalg.norm(roots, axis=1, keepdims=True) + 1e-300))[list(shown.values())]
            errors = {name: float(finding.standard_errors[i]) for name, i in shown.items()}
            correlations = (units @ units.T).tolist()
    known = [float(bar) if np.isfinite(bar) else None for bar in bars]
    answers = {name: Answer(float(values[i]), known[i]) for name, i in shown.items()}
    found = Constants(answers, errors, correlations, misfit_of(finding), noises)
    report = replace(
        solution.report,
        answers={},
        method=solution.report.method | {"solves": misfits.trials.count},
        constants=found if shown or misfits.functions else None,
    )
    return replace(
        tangents.without_tangents(solution, problem.forward(misfits.let(values), ask=problem.extra)),
        report=_judged(report, finding, rivals, bars),
        uncertainty=solution.uncertainty if neighbours else None,
        neighbours=neighbours,
        readings=tuple(replace(own, fitted=predicted(solution, own)[0]) for own in problem.readings),
        stopped="interrupt" if misfits.trials.is_interrupted else solution.stopped,
    )


def _coverage(finding: Finding) -> float:
    """Return the standard errors in a bar, which are more where the noise is itself estimated from a few readings."""
    if all(own.noise for own in finding.misfits.problem.readings):
        return SIGMAS
    freedom = max(finding.freedom, 5.0) if finding.prior else finding.freedom
    return float(special.stdtrit(freedom, special.ndtr(SIGMAS)))


def _independent_errors(finding: Finding) -> Array:
    """Return the (values, k) errors whose squares add up to those of the bars.

    They are widened for misses that are too large for the noise, or so alike that they count as fewer.
    """
    misfits, values, extra = finding.misfits, finding.centre.values, len(finding.misfits.problem.extra)
    correlation = min(pattern_of(finding) or 0.0, 1 - 2 / len(finding.centre.misses))
    widening = max(1.0, np.sqrt((1 + correlation) / (1 - correlation)))
    widening *= (misfit_of(finding) or 1.0) if is_unlikely(finding) else 1.0
    of_noise = _coverage(finding) * widening * finding.inverse(is_for_bands=True)[:, extra:]
    slopes = (finding.weights[:, None] * finding.slopes)[extra:]
    unseen = (own.unseen_bumps(values, slopes, misfits.problem.setting) for own in misfits.functions)
    return np.hstack([of_noise, *unseen])


def _neighbours(finding: Finding, roots: Array, slack: Array) -> Neighbours:
    misfits, values, solution = finding.misfits, finding.centre.values, finding.centre.solution
    scales = np.where((values != 0) & (not misfits.functions), np.abs(values), 1.0)[:, None]
    axes, sizes, _ = np.linalg.svd(np.pad(roots / scales, ((0, 0), (0, 1))), full_matrices=False)
    errors = scales * axes * sizes  # independent ones, the largest first
    if finding.differences:
        near = [finding.differences.origin, *finding.differences.neighbours]
        steps = np.array([own.values for own in near[1:]]) - near[0].values
    else:
        steps = np.diag(NUDGE * tangents.natural_steps(solution, values))
        if misfits.functions:
            steps = NUDGE * (errors @ _sampled_mixing(len(sizes))).T
        near = [_nudged(finding.centre, step) for step in [0 * values, *steps]]
    if misfits.functions:
        weights, slack = np.eye(len(steps)) / NUDGE, np.zeros(len(steps))
    else:
        weights, slack = errors / steps.diagonal()[:, None], slack / np.abs(steps.diagonal())
        near += _ends_of(misfits, values, errors.T[sizes > CURVED])
    lets = [tuple(misfits.let(own.values).values()) for own in near]
    frames, fields = zip(*((own.solution.setting.frame, own.solution.field) for own in near), strict=True)
    return Neighbours(tuple(misfits.perturbed), tuple(lets), frames, fields, weights, slack)


def _nudged(trial: Trial, step: Array) -> Trial:
    """Return the values and the field after a step along the tangents."""
    field = tangents.moved(trial.solution, step)
    return trial._replace(values=trial.values + step, solution=replace(trial.solution, field=field))


def _sampled_mixing(count: int) -> Array:
    """(errors, samples): the largest errors each alone, and random sums of the rest with the same covariance."""
    if count <= SAMPLES:
        return np.eye(count)
    alone, found = SAMPLES // 2, np.eye(count, SAMPLES)
    signs = np.random.default_rng(0).choice([-1, 1], (count - alone, SAMPLES - alone))
    found[alone:, alone:] = signs / np.sqrt(SAMPLES - alone)
    return found


def _ends_of(misfits: Misfits, values: Array, errors: Array) -> list[Trial]:
    """The solves at both ends of some errors, for as long as they succeed.

    A constant that has a sign moves by factors. If its error is like its value, it first tries plain steps.
    """
    found, is_signed = list[Trial](), misfits.is_signed(values)
    with contextlib.suppress(Spent):
        for error in errors:
            is_wide = np.abs(error) > WIDE * np.abs(values)
            pair = _both_ends(misfits, values, error, is_signed | is_wide)
            if None in pair and (is_wide & ~is_signed).any():
                pair = _both_ends(misfits, values, error, is_signed)
            if None in pair:
                break
            found += filter(None, pair)
    return found


def _both_ends(misfits: Misfits, values: Array, error: Array, is_plain: Array) -> list[Trial | None]:
    shares = error / np.where(is_plain, np.inf, values)
    largest = np.abs(shares).max() or 1.0
    factors = (1 - min(largest, MOST_FALL)) ** np.outer([-1, 1], shares / largest)
    return [misfits.tried(own, False) for own in values * factors + np.outer([1, -1], error * is_plain)]


def _at(finding: Finding) -> str:
    pairs = zip(finding.misfits.constants, finding.centre.values, strict=False)
    return described({name: value for name, value in pairs if not name.startswith(LEVEL)})


def _judged(report: Report, finding: Finding, rivals: list[Finding], bars: Array) -> Report:
    misfits, at = finding.misfits, _at(finding)
    if not finding.centre.is_usable:
        verdict = "inaccurate" if report.verdict == "solved" else report.verdict
        opening = f"The search could not start from {at or 'the starts under [find]'}. "
        message = opening * bool(misfits.problem.stated.find) + report.message
        return replace(report, verdict=verdict, message=message, error_estimate=None)
    if message := _failure(finding):
        return replace(report, verdict="inaccurate", message=message, error_estimate=None)
    if message := _mismatch(finding):
        return replace(report, verdict="inaccurate", message=message)
    if len(finding.free):
        return replace(report, verdict="not_unique", message=_undetermined(finding), error_estimate=None)
    if rivals:
        message = f"The readings are explained by {at}, and as well by {_at(rivals[0])}. {MEASURE_MORE}"
        return replace(report, verdict="not_unique", message=message, error_estimate=None)
    if np.isnan(_coverage(finding)):
        message = "With as many readings as constants, their noise cannot be estimated. State `noise`."
        return replace(report, verdict="inaccurate", message=message)
    sizes = np.where(misfits.starts, np.abs([finding.centre.values, misfits.starts]).max(axis=0), np.inf)
    if loose := list(itertools.compress(misfits.constants, bars > sizes)):
        message = f"The readings leave no digit of {quote(', '.join(loose))}. Measure where it matters more."
        return replace(report, verdict="inaccurate", message=message)
    return report


def _failure(finding: Finding) -> str:
    """Say why the search found nothing, if it did not."""
    problem, trials, at = finding.misfits.problem, finding.misfits.trials, _at(finding)
    may_fold = problem.spec.time is None and not problem.statement.is_linear
    as_unknown = AS_UNKNOWN * bool(at and may_fold and not problem.readings)
    if not finding.is_settled:
        advice = (
            "Raise `max_seconds`." if trials.run.seconds_left <= 0 else "Give nearer starts under [find]."
        )
        advice = "It was interrupted." if trials.is_interrupted else advice
        return f"The search did not settle.{f' It came to {at}.' * bool(at)} {advice}{as_unknown}"
    cause = (
        f"near {at} no constant changes that" if at else "the other conditions leave nothing free to meet it"
    )
    for text, miss, bar in zip(problem.extra, finding.centre.misses, finding.centre.bars, strict=False):
        if len(finding.free) and abs(miss) > MET * bar:
            return f"{quote(text)} could not be met: it is missed by {miss:.3g}, and {cause}.{as_unknown}"
    return ""


def _mismatch(finding: Finding) -> str:
    """Say how the model fails to explain the readings, if it does."""
    if is_unlikely(finding):
        return (
            f"The misfit is {misfit_of(finding):.3g} times the stated noise, too large to be chance: the model is "
            "wrong, or the noise is larger, or another start gives a better fit. Any bars are widened by that factor."
        )
    if correlation := pattern_of(finding):
        return (
            f"The misses have a pattern, with a correlation of {correlation:.2f} between neighbours: the model lacks "
            "something, or another start gives a better fit. See the plot `readings`. Any bars are widened for it."
        )
    return ""


def _undetermined(finding: Finding) -> str:
    """What is fixed, as products of powers, which is right to first order."""
    if finding.misfits.functions:
        return "The readings do not determine the level of what is sought. Measure something else too."
    names, scales = finding.misfits.constants, np.where(finding.centre.values, finding.centre.values, 1.0)
    fixed = np.linalg.svd(finding.free / scales)[2][len(finding.free) :]
    pivots = linalg.qr(fixed.round(2), pivoting=True)[2][: len(fixed)]  # each gets a constant of its own
    fixed = np.linalg.solve(fixed[:, pivots], fixed)
    products = [f"{_product(names, row)} = {np.prod(np.abs(scales) ** row):.4g}" for row in fixed.round(2)]
    parts = np.abs(finding.free / scales)
    loose = itertools.compress(names, (parts > NEGLIGIBLE * parts.max(axis=1, keepdims=True)).any(axis=0))
    source = "readings" if finding.misfits.problem.readings else "conditions"
    combination = f", only the combination {' and '.join(products)}" if products else ""
    return f"The {source} do not determine {quote(', '.join(loose))}{combination}. {MEASURE_MORE}"


def _product(names: list[str], powers: Array) -> str:
    text = ""
    for name, power in sorted(zip(names, powers, strict=True), key=lambda pair: -pair[1]):
        if abs(power) > NEGLIGIBLE:
            operator = "*" if power > 0 else "/"
            exponent = "" if abs(abs(power) - 1) < NEGLIGIBLE else f"^{abs(power):g}"
            text += operator + name + exponent
    return quote(text[1:])
