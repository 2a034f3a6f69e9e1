"""The steps of the loop for one network on each material."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnwright.adaptive.fit import check_of, fit
from pinnwright.adaptive.greedy_search import Search, searched
from pinnwright.adaptive.growth import grown, new_nulls
from pinnwright.adaptive.levels import Levels
from pinnwright.adaptive.noisy import Ladder, widened
from pinnwright.adaptive.task import Plan, Round, Stop, Task
from pinnwright.linalg.team import agreed
from pinnwright.units.first_terms import first_design
from pinnwright.verification.estimate import Estimate, alone, estimate

PROMISING = 2.0  # a fit short of its goal needs no fresh points while the residual falls this fast


def first_plan(task: Task) -> Plan:
    if task.problem.statement.noisy_texts:
        return Ladder()
    return Search(first_design(task.stage)) if task.problem.setting.is_high else Levels()


@dataclass(frozen=True)
class NetworkSteps:
    task: Task

    def measure(self, plan: Plan, rounds: Sequence[Round]) -> Estimate:
        task, others = self.task, [found for _, found in rounds]
        fitted = fit(task, plan.layout(task), is_first=not rounds)
        found = estimate(fitted, None, others, task.settled)
        least = min((other.residual for other in others if other.fit.nulls == fitted.nulls), default=np.inf)
        is_promising = found.error > task.goal(found.size) and found.residual <= least / PROMISING
        if is_promising and not (fitted.near_nulls or task.problem.setting.is_high):
            return found
        return estimate(fitted, check_of(task, fitted), others, task.settled)

    def is_done(self, found: Estimate) -> bool:
        is_accurate = found.error <= self.task.goal(found.size) and found.settled
        is_undecided = found.may_be_imbalanced and not self.task.is_at_rounding(found)
        return agreed(is_accurate and not is_undecided and not new_nulls(found))

    def refine(self, rounds: Sequence[Round]) -> Plan | Stop:
        match rounds[-1].plan:
            case Levels():
                return grown(self.task, rounds)
            case Search():
                return searched(self.task, rounds)
            case _:
                return widened(self.task, rounds)

    def best(self, rounds: Sequence[Round]) -> Round:
        """The round with the least fresh residual. Only those that could be it are checked."""
        rounds = [kept for kept in rounds if kept.estimate.fit.nulls == rounds[-1].estimate.fit.nulls]
        while True:
            place = int(agreed(np.argmin([found.residual for _, found in rounds])))
            plan, found = rounds[place]
            check, others = found.check or check_of(self.task, found.fit), [other for _, other in rounds]
            rounds[place] = Round(plan, estimate(found.fit, check, others, self.task.settled))
            if found.check is not None:
                return Round(plan, alone(rounds[place].estimate)) if len(rounds) == 1 else rounds[place]
