"""Solves to tighter and tighter tolerances, until every answer's bar is within its share of the value."""

from __future__ import annotations

import math
from dataclasses import replace

from pinnwright.contract import Run
from pinnwright.errors import quote
from pinnwright.problem.problem import Problem
from pinnwright.results.solution import Solution
from pinnwright.studies.point_values import sampled_questions, with_paths
from pinnwright.studies.trials import Solver, following
from pinnwright.verification.report import Answer, Report

LOOSEST = 0.01  # of a first tolerance: a rougher fit has no bars worth reading
AIM = 0.6  # of the bar that is wanted, since bars fall more slowly than the error does
# The least factor on the tolerance in one step: with up to two coordinates, and with more.
MOST_GAIN, MOST_GAIN_IN_3D = 1e-4, 0.1
TIGHTEST = 1e-14
TIGHTEST_BY_PATHS = 1e-3  # the narrowest bar that random paths can reach, as a share of the value
NETWORK_SHARE = 0.15  # of the time, for the network, where paths can answer every question
USEFUL = 0.8  # a step that leaves more than this of the widest bar has not helped
MOST_USELESS = 2  # such steps


def _answers_of(report: Report) -> dict[str, Answer]:
    """Return the answers that were asked, or else the constants and eigenvalues."""
    eigenvalues = {f"eigenvalue {mode}": answer for mode, answer in enumerate(report.eigenvalues)}
    return report.answers or (report.constants.values if report.constants else eigenvalues)


def _widest(solution: Solution) -> float:
    return max((own.share for own in _answers_of(solution.report).values()), default=math.inf)


def with_answers_within(solve: Solver, problem: Problem, run: Run) -> Solution:
    """Tighten a solve until each bar is within `answer_tol`. It must meet a `tol` that was given as well."""
    assert run.answer_tol is not None
    own = run if run.has_tol else replace(run, tol=min(run.answer_tol, LOOSEST))
    is_in_reach = run.answer_tol >= TIGHTEST_BY_PATHS and not run.has_tol
    if is_in_reach and len(sampled_questions(problem)) == len(problem.questions) > 0:
        own = replace(own, deadline=run.deadline - (1 - NETWORK_SHARE) * run.seconds_left)
    best = last = solve(problem, own)
    most_gain = MOST_GAIN_IN_3D if problem.setting.dim > 2 else MOST_GAIN
    useless = 0
    while useless < MOST_USELESS and last.report.verdict == "solved":
        if not run.answer_tol < _widest(last) < math.inf:
            break
        gain = max(AIM * run.answer_tol / _widest(last), most_gain)
        own = replace(own, tol=gain * min(own.tol, last.report.error_estimate or own.tol))
        if own.tol < TIGHTEST or own.seconds_left <= 0 or last.is_interrupted:
            break
        onward = following(own, problem, last)
        # A network that resumes does not know that it was gaining slowly, and would hand over to cells too late.
        last = solve(problem, onward if "cells" in last.report.method else replace(onward, warm_start=None))
        if not _widest(last) < USEFUL * _widest(best):
            useless += 1
        best = min(best, last, key=_widest)
    best = with_paths(best, problem, run)
    return replace(best, report=_judged(best.report, last.report, run, not problem.is_fitted))


def _judged(report: Report, last: Report, run: Run, may_do: bool) -> Report:
    """`last` is of the tightest solve, which says why it went no further. With `may_do`, a solve that missed only
    a tolerance of our own choosing is good enough."""
    assert run.answer_tol is not None
    report = replace(report, answer_tol=run.answer_tol, tol=run.tol if run.has_tol else report.tol)
    shares = {name: answer.share for name, answer in _answers_of(report).items()}
    name = max(shares, key=shares.__getitem__, default="")
    sampled = report.method.get("paths", {}).get("answers", [])
    error = math.inf if report.error_estimate is None else report.error_estimate
    is_sound = report.verdict == "solved" or (may_do and error < math.inf) or 0 < len(sampled) == len(shares)
    if not is_sound or (run.has_tol and error > run.tol) or shares.get(name, math.inf) == math.inf:
        return report
    share, wanted = min(shares[name], 1e99), f"`answer_tol` of {run.answer_tol:g}."
    if share <= run.answer_tol:
        message = f"Each answer's bar is at most {share:.1e} of its value, within {wanted}"
        return replace(report, verdict="solved", message=message)
    advice = last.message
    if last.verdict == "solved" or name in sampled:
        advice = "Raise `max_seconds`, or loosen `answer_tol`."
    elif last.error_estimate is None:
        advice = f"Loosen `answer_tol`: a tighter solve failed. {last.message}"
    if share > 1 and last.verdict == "solved":
        advice = "It may be zero, and then no bar is a small share of it. Remove that question, or give `tol` alone."
    message = f"The bar of {quote(name)} is {share:.1e} of its value, above {wanted} {advice}"
    return replace(report, verdict="inaccurate", message=message)
