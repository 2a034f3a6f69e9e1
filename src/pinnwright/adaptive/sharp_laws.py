"""A flux or a stored quantity that jumps with an unknown, as at a melting front, solved as the limit of smooth steps.

Each test becomes a tanh whose width is a share of its level's mean size, and that share falls from one solve to the
next. If the distances between successive solutions fall by a ratio ρ, the smoothing causes ρ/(1 - ρ) of the last one.
Until that is measured, and in every bar, the whole distance counts.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.estimate import extrapolation
from pinnwright.cells.transient.control import EARLY
from pinnwright.contract import MARGIN, Result, Run, error_of, with_doubts
from pinnwright.fields.composite import Smoothed, columns_at, components
from pinnwright.fields.sources import of_field
from pinnwright.language.evaluation import Program, values
from pinnwright.language.nodes import Node, Partial
from pinnwright.language.smoothing import Smoothing, SmoothStep
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field, Rows
from pinnwright.verification.audit import SAMPLING
from pinnwright.verification.stops import REASONS, Reason, reason_of

FIRST_SHARE = 1 / 8  # of a level's mean size: a step that is much wider hardly resembles the jump
NARROWER = 4.0  # from one solve to the next
MOST_SOLVES = 14  # the last step is then a few billionths of its level, which no cell can follow
ROUGH = 2e-3  # the tolerance of the first solves, and the loosest of any: a rougher front takes no less time
OWN_SHARE = 0.6  # of the tolerance, for the error of the cells and the steps in time
AHEAD = 30.0  # a solve is this much closer than the last distance, so as not to blur the next two
SURVEY = 4000  # points
SMOOTHED = "A law jumps with an unknown. Each jump is spread over about {}, and the estimate counts that."
UNCOMPARED = "A law jumps with an unknown, and no two solves with narrow steps in its place were finished."
BASIS = " To that is added the distance to a solution whose jumps are spread four times as wide."


def fit_smoothed(fit: Callable[[Problem, Run], Result], problem: Problem, run: Run) -> Result:
    """Solve with ever narrower steps, until the distance between two solutions is within the tolerance."""
    goal = run.enough or run.tol
    own = replace(run, tol=ROUGH, enough=None, checkpoint=None, warm_start=None)
    # Steps of infinite width take the mean of both branches. That solve only tells the size of each level.
    last = fit(problem.smoothed(dict.fromkeys(problem.sharp_tests, SmoothStep(math.inf))), own)
    best, is_comparable, reason = with_doubts(last, [UNCOMPARED]), False, _shortfall(last, math.inf)
    distance = None
    for share in FIRST_SHARE / NARROWER ** np.arange(MOST_SOLVES):
        if reason:
            break
        smoothing = {test: _step_for(problem, test, last.field, share) for test in problem.sharp_tests}
        if problem.spec.time is None:
            start = of_field(last.field, problem.frame, problem.frame)
            own = replace(own, start=start, warm_start=last.warm_start)
        try:
            wider, last = last, _with_steps(fit(problem.smoothed(smoothing), own), smoothing)
        except tuple(REASONS) as cause:
            reason = reason_of(cause)
            break
        reason = _shortfall(last, own.tol)
        is_faithful = all(_keeps_phases(problem, test, step, share) for test, step in smoothing.items())
        if is_comparable and is_faithful and not _shortfall(last, math.inf):
            before, distance = distance, _distance(problem, last, wider.field)
            factor = 1.0 if before is None else float(extrapolation(distance, before + distance))
            found = _with_smoothing(last, wider.field, factor * distance, list(smoothing.values()))
            best = min(best, found, key=error_of)
            own = replace(own, tol=min(own.tol, max(OWN_SHARE * goal, distance / AHEAD)))
        if error_of(best) <= MARGIN * goal:
            return best
        is_comparable = is_faithful
    return with_doubts(best, [], reason or "stall")


def _with_steps(result: Result, smoothing: Smoothing) -> Result:
    steps = tuple((Program.of(test.args), *step) for test, step in smoothing.items())
    return replace(result, field=Smoothed(components(result.field), steps))


def _shortfall(result: Result, tol: float) -> Reason:
    """Return why a solve did not cover the span within a tolerance, or nothing if it did."""
    evidence = result.evidence
    assert evidence is not None
    is_met = evidence.reached == 1 and error_of(result) < tol and evidence.stopped != "interrupt"
    return "" if is_met else evidence.stopped or "stall"


def _distance(problem: Problem, result: Result, wider: Field) -> float:
    """Return the distance to a solution with wider steps, for the worst unknown against its own size.

    The first moments are left out. Each solve counts its own error there, which is large and brief, so that one point
    in it would outweigh all the others.
    """
    assert result.evidence is not None and result.evidence.survey is not None
    (points, weights), setting = result.evidence.survey, problem.setting
    weights = weights * (points[:, -1] > EARLY if setting.timed else 1.0)
    own, other = (columns_at(field, points) for field in (result.field, wider))
    misses, sizes = (weights @ each**2 @ setting.groups for each in (own - other, own))
    return SAMPLING * float(np.sqrt(misses / (sizes + 1e-300)).max())


def _with_smoothing(result: Result, wider: Field, error: float, steps: list[SmoothStep]) -> Result:
    """Return a result whose estimate has a further relative error, and whose bars count the wider solution."""
    evidence = result.evidence
    assert evidence is not None and evidence.uncertainty is not None
    counted = replace(
        evidence,
        error=evidence.error + error * evidence.size,
        uncertainty=replace(evidence.uncertainty, wider=wider),
        basis=evidence.basis + BASIS,
    )
    note = SMOOTHED.format(" or ".join(dict.fromkeys(f"{2 * step.width:.2g}" for step in steps)))
    return replace(result, evidence=counted, notes=(*result.notes, note))


def _step_for(problem: Problem, test: Node, field: Field, share: float) -> SmoothStep:
    """Return a step whose width is a share of the mean size of the test's level in a solution.

    Ice that starts at its melting point must not start half melted. So if the initial data lie within the step, it is
    moved aside until they have a quarter of that share of the other phase.
    """
    points, frame = problem.setting.scatter(SURVEY), problem.frame

    def derivative(_: str, partial: Partial) -> Array:
        return components(field)[partial.unknown].apply(
            frame.unit_rows(Rows.derivative(points, partial.axes))
        )

    size = float(np.nanmean(np.abs(values(test.args[0], frame.to_user(points), derivative))))
    centred = SmoothStep(share * (size or 1.0))
    if _keeps_phases(problem, test, centred, share):
        return centred
    aside = (centred._replace(offset=way * math.log(4 / share) / 2) for way in (-1, 1))
    return min(aside, key=lambda step: _wrong_phase(problem, test, step))


def _keeps_phases(problem: Problem, test: Node, step: SmoothStep, share: float) -> bool:
    """Say whether the error of a step at the initial data is negligible, or falls with the width as any other does."""
    if test not in problem.stored_tests:
        return True
    wider = step._replace(width=NARROWER * step.width)
    return _wrong_phase(problem, test, step) <= max(share, _wrong_phase(problem, test, wider) / NARROWER**0.5)


def _wrong_phase(problem: Problem, test: Node, step: SmoothStep) -> float:
    """Return the mean difference between a test and its step, at the initial data."""
    unit = problem.setting.scatter(SURVEY)
    unit[:, -1] = problem.setting.first_time
    points = problem.frame.to_user(unit)
    state = problem.evolution.initial_values(points)
    sharp, smooth = (
        values(own, points, lambda _, partial: state[partial.unknown] * (not partial.axes))
        for own in (test, step.weight(test.args[0]))
    )
    return float(np.mean(np.abs(smooth - sharp)))
