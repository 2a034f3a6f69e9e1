"""Fit, estimate and refine, until the error is small enough or nothing more can be done."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pinnwright.clock import until
from pinnwright.linalg.team import agreed
from pinnwright.networks.fitting.estimate import NetworkEstimate, alone, estimate
from pinnwright.networks.fitting.greedy_search import Search, searched
from pinnwright.networks.fitting.growth import grown, new_nulls
from pinnwright.networks.fitting.least_squares import check_of, fit
from pinnwright.networks.fitting.levels import Levels
from pinnwright.networks.fitting.noisy import Ladder, widened
from pinnwright.networks.fitting.task import NetworkRound, Plan, Stop, Task, Watch
from pinnwright.networks.units.design import first_design
from pinnwright.verification.stops import REASONS, reason_of

DROPPED = ("too long", "slow")  # a shorter window, or cells, will take the place of such a fit
PROMISING = 2.0  # a fit short of its goal needs no fresh points while the residual falls this fast


def first_plan(task: Task) -> Plan:
    if task.problem.statement.noisy_texts:
        if task.problem.contacts:  # only cells impose a jump, and they take no samples
            task.problem.contacts[0].refuse("`jump` cannot go with `samples`.")
        return Ladder()
    return Search(first_design(task.stage)) if task.problem.setting.is_high else Levels()


@dataclass(frozen=True)
class NetworkSteps:
    """The three steps of the loop for one network: fit, estimate and refine."""

    task: Task

    def measure(self, plan: Plan, rounds: Sequence[NetworkRound]) -> NetworkEstimate:
        task, others = self.task, [found for _, found in rounds]
        fitted = fit(task, plan.layout(task), is_first=not rounds)
        found = estimate(fitted, None, others, task.settled)
        least = min((other.residual for other in others if other.fit.nulls == fitted.nulls), default=np.inf)
        is_promising = found.error > task.goal(found.size) and found.residual <= least / PROMISING
        if is_promising and not (fitted.near_nulls or task.problem.setting.is_high):
            return found
        return estimate(fitted, check_of(task, fitted), others, task.settled)

    def is_done(self, found: NetworkEstimate) -> bool:
        is_accurate = found.error <= self.task.goal(found.size) and found.settled
        is_undecided = found.may_be_imbalanced and not self.task.is_at_rounding(found)
        return agreed(is_accurate and not is_undecided and not new_nulls(found))

    def refine(self, rounds: Sequence[NetworkRound]) -> Plan | Stop:
        match rounds[-1].plan:
            case Levels():
                return grown(self.task, rounds)
            case Search():
                return searched(self.task, rounds)
            case _:
                return widened(self.task, rounds)

    def best(self, rounds: Sequence[NetworkRound]) -> NetworkRound:
        """The round with the least fresh residual. Only those that could be it are checked."""
        rounds = [kept for kept in rounds if kept.estimate.fit.nulls == rounds[-1].estimate.fit.nulls]
        while True:
            place = int(agreed(np.argmin([found.residual for _, found in rounds])))
            plan, found = rounds[place]
            check, others = found.check or check_of(self.task, found.fit), [other for _, other in rounds]
            rounds[place] = NetworkRound(plan, estimate(found.fit, check, others, self.task.settled))
            if found.check is not None:
                return (
                    NetworkRound(plan, alone(rounds[place].estimate)) if len(rounds) == 1 else rounds[place]
                )


class LoopOutcome(NamedTuple):
    best: NetworkRound  # checked on fresh points, unless the plan is to be dropped
    rounds: Sequence[NetworkRound]  # those that are still held, the last one last
    fits: int
    stop: Stop


def adapt(steps: NetworkSteps, plan: Any, watch: Watch, cutoff: float) -> LoopOutcome:
    """Fit, estimate and refine until something stops it.

    `watch` sees the rounds after each fit. At the `cutoff` a step is given up midway, the first fit too.
    """
    rounds, fits = list[NetworkRound](), 0
    try:
        while not isinstance(plan, Stop):
            with until(cutoff):
                rounds = [*_still_wanted(rounds), NetworkRound(plan, steps.measure(plan, rounds))]
            fits += 1
            watch(rounds)
            if steps.is_done(rounds[-1].estimate):
                return LoopOutcome(rounds[-1], rounds, fits, Stop(""))
            with until(cutoff):
                plan = steps.refine(rounds)
    except tuple(REASONS) as cause:
        if not rounds:
            raise
        plan = Stop(reason_of(cause))
    return LoopOutcome(rounds[-1] if plan.reason in DROPPED else steps.best(rounds), rounds, fits, plan)


def _still_wanted(rounds: Sequence[NetworkRound]) -> list[NetworkRound]:
    """Return the rounds that are worth keeping.

    Each fit holds its points, so only the first, the last and the two best stay.
    """
    wanted = [*rounds[:1], *rounds[-1:], *sorted(rounds, key=lambda kept: kept.estimate.residual)[:2]]
    return [kept for kept in rounds if any(kept is other for other in wanted)]
