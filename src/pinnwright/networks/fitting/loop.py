"""Fit, estimate and refine, until the error is small enough or nothing more can be done."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from pinnwright.clock import until
from pinnwright.linalg.team import agreed
from pinnwright.networks.fitting.estimate import NetworkEstimate, NetworkRound, alone, estimate
from pinnwright.networks.fitting.greedy_search import Search, searched
from pinnwright.networks.fitting.growth import grown, new_nulls
from pinnwright.networks.fitting.least_squares import check_of, fit
from pinnwright.networks.fitting.levels import Levels
from pinnwright.networks.fitting.task import Plan, Task
from pinnwright.networks.units.design import first_design
from pinnwright.verification.stops import REASONS, Reason, reason_of

DROPPED = ("too long", "slow")  # a shorter window, or cells, will take the place of such a fit
PROMISING = 2.0  # a fit short of its goal needs no fresh points while the residual falls this fast


def first_plan(task: Task) -> Plan:
    return Search(first_design(task.stage)) if task.problem.setting.is_high else Levels()


class LoopOutcome(NamedTuple):
    best: NetworkRound  # checked on fresh points, unless the plan is to be dropped
    rounds: Sequence[NetworkRound]  # those that are still held, the last one last
    fits: int
    stopped: Reason


def adapt(task: Task, plan: Any) -> LoopOutcome:
    """Fit, estimate and refine until something stops it. At the run's cutoff a step is given up, the first fit too."""
    rounds, fits = list[NetworkRound](), 0
    try:
        while not isinstance(plan, str):
            with until(task.run.cutoff):
                rounds = [*_still_wanted(rounds), NetworkRound(plan, _measured(task, plan, rounds))]
            fits += 1
            task.watch(rounds)
            if _is_done(task, rounds[-1].estimate):
                return LoopOutcome(rounds[-1], rounds, fits, "")
            with until(task.run.cutoff):
                plan = searched(task, rounds) if isinstance(plan, Search) else grown(task, rounds)
        stopped = cast(Reason, plan)
    except tuple(REASONS) as cause:
        if not rounds:
            raise
        stopped = reason_of(cause)
    return LoopOutcome(rounds[-1] if stopped in DROPPED else best_of(task, rounds), rounds, fits, stopped)


def _measured(task: Task, plan: Plan, rounds: Sequence[NetworkRound]) -> NetworkEstimate:
    others = [found for _, found in rounds]
    fitted = fit(task, plan.layout(task), is_first=not rounds)
    found = estimate(fitted, None, others, task.settled)
    least = min((other.residual for other in others if other.fit.nulls == fitted.nulls), default=np.inf)
    is_promising = found.error > task.goal(found.size) and found.residual <= least / PROMISING
    if is_promising and not (fitted.near_nulls or task.problem.setting.is_high):
        return found
    return estimate(fitted, check_of(task, fitted), others, task.settled)


def _is_done(task: Task, found: NetworkEstimate) -> bool:
    is_accurate = found.error <= task.goal(found.size) and found.settled
    is_undecided = found.may_be_imbalanced and not found.is_at_rounding
    return agreed(is_accurate and not is_undecided and not new_nulls(found))


def best_of(task: Task, rounds: Sequence[NetworkRound]) -> NetworkRound:
    """Return the round with the least fresh residual. Only those that could be it are checked."""
    rounds = [kept for kept in rounds if kept.estimate.fit.nulls == rounds[-1].estimate.fit.nulls]
    while True:
        place = int(agreed(np.argmin([found.residual for _, found in rounds])))
        plan, found = rounds[place]
        check, others = found.check or check_of(task, found.fit), [other for _, other in rounds]
        checked = estimate(found.fit, check, others, task.settled)
        if found.check is not None:
            return NetworkRound(plan, alone(checked) if len(rounds) == 1 else checked)
        rounds[place] = NetworkRound(plan, checked)


def _still_wanted(rounds: Sequence[NetworkRound]) -> list[NetworkRound]:
    """Return the rounds that are worth keeping.

    Each fit holds its points, so only the first, the last and the two best stay.
    """
    wanted = [*rounds[:1], *rounds[-1:], *sorted(rounds, key=lambda kept: kept.estimate.residual)[:2]]
    return [kept for kept in rounds if any(kept is other for other in wanted)]
