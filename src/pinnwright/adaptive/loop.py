"""Fit, estimate and refine, until the error is small enough or nothing more can be done."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from pinnwright.adaptive.fit import check_of, fit
from pinnwright.adaptive.greedy_search import Search, searched
from pinnwright.adaptive.growth import grown, new_nulls
from pinnwright.adaptive.levels import Levels
from pinnwright.adaptive.noisy import Ladder, widened
from pinnwright.adaptive.task import Plan, Round, Stop, Task, Watch
from pinnwright.discrete.fits import Fit
from pinnwright.linalg.least_squares import OutOfTime
from pinnwright.linalg.team import agreed
from pinnwright.units.first_terms import first_design
from pinnwright.verification.estimate import Estimate, estimate

PROMISING = 2.0  # a fit short of its goal needs no fresh points while the residual falls this fast


class Outcome(NamedTuple):
    best: Round  # checked on fresh points
    last: Round
    fits: int
    stop: Stop


def first_plan(task: Task) -> Plan:
    if task.problem.noisy_texts:
        return Ladder()
    return Search(first_design(task.stage)) if task.problem.setting.is_high else Levels()


def refine(task: Task, rounds: Sequence[Round]) -> Plan | Stop:
    """The plan to fit next, after the last of the rounds."""
    match rounds[-1].plan:
        case Levels():
            return grown(task, rounds)
        case Search():
            return searched(task, rounds)
        case _:
            return widened(task, rounds)


def adapt(task: Task, plan: Plan, watch: Watch) -> Outcome:
    """The first fit is made whatever the time. `watch` sees the rounds after each fit."""
    rounds, fits, step = list[Round](), 0, cast(Plan | Stop, plan)
    try:
        while not isinstance(step, Stop):
            fitted = fit(task, step.layout(task), task.run.deadline if rounds else np.inf)
            rounds, fits = [*_still_wanted(rounds), Round(step, _estimated(task, fitted, rounds))], fits + 1
            watch(rounds)
            if agreed(_is_done(task, rounds[-1].estimate)):
                return Outcome(rounds[-1], rounds[-1], fits, Stop(""))
            step = refine(task, rounds)
    except OutOfTime:
        step = Stop("time")
    except KeyboardInterrupt:
        if not rounds:
            raise
        step = Stop("interrupt")
    assert isinstance(step, Stop)
    return Outcome(rounds[-1] if step.reason == "too long" else _best(task, rounds), rounds[-1], fits, step)


def _estimated(task: Task, fitted: Fit, rounds: Sequence[Round]) -> Estimate:
    others = [found for _, found in rounds]
    found = estimate(fitted, None, others, task.settled)
    least = min((other.residual for other in others if other.fit.nulls == fitted.nulls), default=np.inf)
    is_promising = found.error > task.goal(found.size) and found.residual <= least / PROMISING
    if is_promising and not (fitted.near_nulls or task.problem.setting.is_high):
        return found
    return estimate(fitted, check_of(task, fitted), others, task.settled)


def _is_done(task: Task, found: Estimate) -> bool:
    return found.error <= task.goal(found.size) and found.settled and not new_nulls(found)


def _still_wanted(rounds: Sequence[Round]) -> list[Round]:
    """Each fit holds its points, so only the first, the last and the two best stay."""
    wanted = [*rounds[:1], *rounds[-1:], *sorted(rounds, key=lambda kept: kept.estimate.residual)[:2]]
    return [kept for kept in rounds if any(kept is other for other in wanted)]


def _best(task: Task, rounds: Sequence[Round]) -> Round:
    """The round with the least fresh residual. Only those that could be it are checked."""
    rounds = [kept for kept in rounds if kept.estimate.fit.nulls == rounds[-1].estimate.fit.nulls]
    while True:
        place = int(agreed(np.argmin([found.residual for _, found in rounds])))
        plan, found = rounds[place]
        check = found.check or check_of(task, found.fit)
        rounds[place] = Round(plan, estimate(found.fit, check, [other for _, other in rounds], task.settled))
        if found.check is not None:
            return rounds[place]
