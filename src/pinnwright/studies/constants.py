"""The solution of a problem with unknown constants, and what is said of those."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from pinnwright.arrays import Array
from pinnwright.contract import Run
from pinnwright.errors import quote
from pinnwright.problem.constants import LEVEL
from pinnwright.problem.problem import Problem
from pinnwright.results.solution import Solution
from pinnwright.studies.finding import Finding
from pinnwright.studies.misfits import Misfits, Trial, predicted
from pinnwright.studies.trials import Solver, Spent, Trials, described, is_interrupted
from pinnwright.verification.report import Answer, Constants, Neighbours, Report

SIGMAS = 2.0  # in a bar
UNLIKELY = 1e-4  # a misfit with less chance than this shows that the model or the stated noise is wrong
FACTORS = (0.01, 0.1, 10.0, 100.0)  # on one constant at a time, for the other starts that are tried
MOST_RESTARTS = 3
MET = 3.0  # bars, within which an extra condition holds
CLEARLY_BETTER = 1.0  # in chi-squared
UNEXPLAINED = 0.3  # of the readings' spread
# Slopes are differences of solves, which show nothing at a `tol` above the first of these. A search that
# fails above the second is repeated at the third.
LOOSEST, ROUGH_SLOPES, CLEAR_SLOPES = 1e-2, 1e-3, 1e-5
NEGLIGIBLE = 0.02  # of the largest part of a combination


def with_constants(problem: Problem, solver: Solver, run: Run) -> Solution:
    """Its questions are still to be answered."""
    solution = _searched(problem, Trials(solver, replace(run, tol=min(run.tol, LOOSEST))))
    is_final = solution.report.verdict == "solved" or is_interrupted(solution)
    if not is_final and run.tol > ROUGH_SLOPES and run.seconds_left > 0:
        again = _searched(problem, Trials(solver, replace(run, tol=CLEAR_SLOPES)))
        solution = solution if again.report.verdict == "inaccurate" else again
    if solution.report.verdict == "inaccurate":  # its message speaks of the tolerance that was tried
        return solution
    return replace(solution, report=replace(solution.report, tol=run.tol))


def _searched(problem: Problem, trials: Trials) -> Solution:
    misfits = Misfits(problem, trials)
    finding = _best_finding(problem, misfits)
    solution, names = finding.centre.solution, misfits.names
    readings = tuple(replace(own, fitted=predicted(solution, own)[0]) for own in problem.readings)
    report = replace(solution.report, answers={}, method=solution.report.method | {"solves": trials.count})
    shown = [i for i, name in enumerate(names) if not name.startswith(LEVEL)]
    values, bars, correlations, neighbours = finding.centre.values, np.full(len(names), np.nan), None, None
    misfit = _misfit(problem, finding)
    if finding.is_settled and not len(finding.free):
        widening = misfit if misfit and _is_unlikely(problem, misfit) else 1.0
        roots = _coverage(problem) * widening * finding.inverse[:, len(problem.extra) :]
        slack = finding.solver_errors + np.abs(finding.step)
        bars, neighbours = np.linalg.norm(roots, axis=1) + slack, _neighbours(finding, roots, slack)
        lengths = np.linalg.norm(roots[shown], axis=1, keepdims=True) + 1e-300
        correlations = (roots[shown] / lengths) @ (roots[shown] / lengths).T if readings else None
    found = Constants(
        {names[i]: Answer(float(values[i]), float(bars[i]) if np.isfinite(bars[i]) else None) for i in shown},
        {names[i]: float(finding.standard_errors[i]) for i in shown} if correlations is not None else {},
        None if correlations is None else correlations.tolist(),
        misfit,
        finding.noises if finding.centre.is_usable else [],
    )
    report = _judged(replace(report, constants=found if shown else None), problem, finding, trials)
    if not np.isfinite(bars).all():
        solution, neighbours = replace(solution, uncertainty=None), None
    return replace(solution, report=report, neighbours=neighbours, readings=readings)


def _best_finding(problem: Problem, misfits: Misfits) -> Finding:
    """From the given start. If that ends badly, as on a plateau, from the best of some starts decades away too."""
    first = misfits.at(np.array(list(problem.constants.values())))
    best, others = Finding(misfits, first), None
    if first.is_usable:
        best.search()
    with contextlib.suppress(Spent):
        for _ in range(MOST_RESTARTS):
            if _is_good(problem, best):
                break
            if others is None:
                others = sorted(_starts_around(first.values, misfits), key=lambda own: _cost(misfits, own))
            if not others:
                break
            finding = Finding(misfits, others.pop(0))
            finding.search()
            gain = _cost(misfits, best.centre) - _cost(misfits, finding.centre)
            is_newly_settled = finding.is_settled and not best.is_settled
            if gain > CLEARLY_BETTER or (is_newly_settled and gain > -CLEARLY_BETTER):
                best = finding
    return best


def _starts_around(values: Array, misfits: Misfits) -> Iterator[Trial]:
    for j, factor in itertools.product(np.flatnonzero(values), FACTORS):
        if trial := misfits.tried(np.where(np.arange(len(values)) == j, factor * values, values)):
            yield trial


def _cost(misfits: Misfits, trial: Trial) -> float:
    """Twice the negative logarithm of its likelihood, but for a constant; for conditions, of their misses."""
    if not trial.is_usable:
        return np.inf
    if not misfits.problem.readings:
        return float(np.log(np.abs(trial.misses) + trial.bars + 1e-300).sum())
    weights = Finding(misfits, trial).weights
    return float(
        np.sum((weights * trial.misses) ** 2) - 2 * np.log(weights[len(misfits.problem.extra) :]).sum()
    )


def _is_good(problem: Problem, finding: Finding) -> bool:
    """Whether it is settled, and explains the readings. Where no noise is stated, it explains most of their spread."""
    if not finding.is_settled or _is_unlikely(problem, _misfit(problem, finding)):
        return False
    if not problem.readings:
        return not len(finding.free)
    pairs = zip(problem.readings, finding.noises, strict=True)
    return all(own.noise or noise < UNEXPLAINED * own.values.std() for own, noise in pairs)


def _freedom(problem: Problem) -> int:
    return sum(len(own.values) for own in problem.readings) + len(problem.extra) - len(problem.constants)


def _coverage(problem: Problem) -> float:
    """Standard errors in a bar: more where the noise is itself estimated from a few readings."""
    if all(own.noise for own in problem.readings):
        return SIGMAS
    return float(special.stdtrit(_freedom(problem), special.ndtr(SIGMAS)))


def _misfit(problem: Problem, finding: Finding) -> float | None:
    """Over the stated noise, in root mean square."""
    is_stated = np.repeat(
        [bool(own.noise) for own in problem.readings], [len(own.values) for own in problem.readings]
    )
    if not (is_stated.any() and finding.centre.is_usable and _freedom(problem)):
        return None
    misses = (finding.weights * finding.centre.misses)[len(problem.extra) :][is_stated]
    return float(np.sqrt(np.mean(misses**2) * len(is_stated) / _freedom(problem)))


def _is_unlikely(problem: Problem, misfit: float | None) -> bool:
    freedom = min(_freedom(problem), sum(len(own.values) for own in problem.readings if own.noise))
    return misfit is not None and special.chdtrc(freedom, freedom * misfit**2) < UNLIKELY


def _neighbours(finding: Finding, roots: Array, slack: Array) -> Neighbours:
    assert finding.origin is not None
    trials, roots = [finding.origin, *finding.neighbours], np.nan_to_num(roots)
    return Neighbours(
        tuple(finding.misfits.names),
        np.array([own.values for own in trials]),
        tuple(own.solution.setting.frame for own in trials),
        tuple(own.solution.field for own in trials),
        np.transpose(np.linalg.qr(roots.T, mode="r")),
        slack,
    )


def _judged(report: Report, problem: Problem, finding: Finding, trials: Trials) -> Report:
    names, values = finding.misfits.names, finding.centre.values
    at = described(
        {name: value for name, value in zip(names, values, strict=True) if not name.startswith(LEVEL)}
    )
    if not finding.centre.is_usable:
        verdict = "inaccurate" if report.verdict == "solved" else report.verdict
        opening = f"The search could not start from {at}." if at else ""
        return replace(
            report, verdict=verdict, message=f"{opening} {report.message}".strip(), error_estimate=None
        )
    if not finding.is_settled:
        advice = (
            "Raise `max_seconds`." if trials.run.seconds_left <= 0 else "Give nearer starts under [find]."
        )
        message = f"The search for the constants did not settle. It came to {at or 'no solution'}. {advice}"
        return replace(report, verdict="inaccurate", message=message, error_estimate=None)
    misses, bars = (own[: len(problem.extra)] for own in (finding.centre.misses, finding.centre.bars))
    unmet = np.flatnonzero(np.abs(misses) > MET * bars)
    if len(finding.free) and len(unmet):
        text, miss = list(problem.extra)[unmet[0]], misses[unmet[0]]
        cause = (
            f"near {at} no constant changes that"
            if at
            else "the other conditions leave nothing free to meet it"
        )
        message = f"{quote(text)} could not be met: it is missed by {miss:.3g}, and {cause}."
        return replace(report, verdict="inaccurate", message=message, error_estimate=None)
    misfit = report.constants.misfit if report.constants else None
    if _is_unlikely(problem, misfit):
        message = (
            f"The misfit is {misfit:.3g} times the stated noise, too large to be chance: the model is wrong, or the "
            "noise is larger, or another start gives a better fit. Any bars are widened by that factor."
        )
        return replace(report, verdict="inaccurate", message=message)
    if len(finding.free):
        return replace(report, verdict="not_unique", message=_undetermined(finding), error_estimate=None)
    if np.isnan(_coverage(problem)):
        message = "With as many readings as constants, their noise cannot be estimated. State `noise`."
        return replace(report, verdict="inaccurate", message=message)
    return report


def _undetermined(finding: Finding) -> str:
    """What is fixed, as products of powers, which is right to first order."""
    names = np.array(finding.misfits.names)
    scales = np.where(finding.centre.values, finding.centre.values, 1.0)
    fixed = np.linalg.svd(finding.free / scales)[2][len(finding.free) :]
    for i in range(len(fixed)):  # each gets a constant of its own
        j = np.abs(fixed[i]).round(2).argmax()
        fixed[i] /= fixed[i, j]
        others = np.arange(len(fixed)) != i
        fixed[others] -= np.outer(fixed[others, j], fixed[i])
    products = [
        quote(_product(names, row)) + f" = {np.prod(np.abs(scales) ** row.round(2)):.4g}" for row in fixed
    ]
    parts = np.abs(finding.free / scales)
    is_loose = (parts > NEGLIGIBLE * parts.max(axis=1, keepdims=True)).any(axis=0)
    source = "readings" if finding.misfits.problem.readings else "conditions"
    combination = f", only the combination {' and '.join(products)}" if products else ""
    return (
        f"The {source} do not determine {quote(', '.join(names[is_loose]))}{combination}. Move a constant to [let], "
        "or measure something else too."
    )


def _product(names: Array, powers: Array) -> str:
    text = ""
    for name, power in sorted(zip(names, powers.round(2), strict=True), key=lambda pair: -pair[1]):
        if abs(power) > NEGLIGIBLE:
            operator = "*" if power > 0 else "/"
            exponent = "" if abs(abs(power) - 1) < NEGLIGIBLE else f"^{abs(power):g}"
            text += operator + name + exponent
    return text[1:]
