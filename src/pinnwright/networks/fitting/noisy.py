"""The default method on noisy samples: the width is chosen so as not to fit the noise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinnwright.contract import Result
from pinnwright.networks.fitting.estimate import NetworkEstimate, NetworkRound
from pinnwright.networks.fitting.least_squares import ERROR_FIELDS, check_of
from pinnwright.networks.fitting.levels import Levels
from pinnwright.networks.fitting.task import FitLayout, Task, unfollowed
from pinnwright.verification.data_audit import unseen_parts
from pinnwright.verification.evidence import Evidence
from pinnwright.verification.report import Uncertainty
from pinnwright.verification.stops import Reason

PATIENCE = 4  # sizes in a row that may score worse before the search ends
WIDER = 2  # the error is measured against a fit so many sizes beyond the chosen one
LEAST_SPARE = 8  # noisy rows beyond the degrees of freedom; with fewer the noise cannot be measured
MOST_NOISY_UNITS = 2000
QUICKENING = 20  # levels rise by one a rung at first, and by one more for every half this many rungs
SLOWING = 4  # the next fit is expected to take this many times as long as the last
NOISELESS = 1e-6  # a relative error at which the samples are plainly exact
CONFIDENCE = 2.5  # standard deviations of the effect of noise in the data: often one mode carries nearly all
NOISE_BAR_SAFETY = 1.3  # beyond those, for the few random fields that stand for the noise
BASIS = (
    f"The distance to a wider fit, plus {CONFIDENCE} standard deviations of what the noise, as "
    "measured by the residual, does to that fit. It assumes independent noise of one size."
)


class Rung(NamedTuple):
    score: float  # by generalised cross-validation
    noise: float  # in one weighted row
    estimate: NetworkEstimate


@dataclass(frozen=True)
class Ladder:
    """A plan for noisy data: every smooth family at one level."""

    below: tuple[Rung, ...] = ()  # the fits so far

    def restarted(self) -> Ladder:
        return Ladder()

    def layout(self, task: Task) -> FitLayout:
        """A noisy source is known at too few points to pay for any local family but a corner's."""
        rung, sampled = len(self.below) + 1, task.problem.equation.form.samples is not None
        level = rung + rung**2 // QUICKENING
        families = [f for f in task.families if f.smooth or f.at_a_corner or not sampled]
        levels = [((f.name, f.region), (level,) * len(f.resolutions)) for f in families if f.smooth]
        return Levels(tuple(levels)).layout_of(families, task.problem)


def _climbed(last: NetworkRound) -> tuple[Rung, ...]:
    """The rungs with the last fit's, if it leaves enough rows spare. The degrees of freedom that the noisy
    rows see are the trace of the hat matrix over them."""
    fit, below = last.estimate.fit, last.plan.below
    rows = [c for c in fit.constraints if c.label in fit.problem.statement.noisy_texts]
    count, bundle = sum(map(len, rows)), fit.space.field(fit.unit_errors)
    freedom = sum(np.sum((c.weight * c.apply(bundle)) ** 2) for c in rows) / ERROR_FIELDS
    spare = max(count - freedom, 1e-3)
    if spare < LEAST_SPARE and len(below) > 1:
        return below
    score, noise = count * (fit.training / spare) ** 2, fit.training / spare**0.5
    return (*below, Rung(score, noise, last.estimate))


def _best(rungs: Sequence[Rung]) -> int:
    return int(np.argmin([rung.score for rung in rungs]))


def widened(task: Task, rounds: Sequence[NetworkRound]) -> Ladder | Reason:
    rungs, fit = _climbed(rounds[-1]), rounds[-1].estimate.fit
    worse = len(rungs) - 1 - _best(rungs)
    spent = fit.space.size > MOST_NOISY_UNITS or task.run.seconds_left < SLOWING * fit.seconds
    if rungs is rounds[-1].plan.below or (len(rungs) > 1 and (worse >= PATIENCE or spent)):
        return "stall"
    return Ladder(rungs)


def noisy_result(task: Task, last: NetworkRound) -> Result:
    """Return the result of a fit to noisy samples."""
    rungs = _climbed(last)
    best = _best(rungs)
    fit = rungs[best].estimate.fit
    _, noise, wider = rungs[min(best + WIDER, len(rungs) - 1)]
    check = check_of(task, fit)
    distance = check.mean_square(fit.field, wider.fit.field) ** 0.5
    spread = wider.fit.space.field(CONFIDENCE * NOISE_BAR_SAFETY * noise * wider.fit.unit_errors)
    doubts: tuple[str, ...] = ()
    if wider.fit is fit and wider.error >= NOISELESS * wider.size:
        doubts = ("The samples are too few to resolve the data. Measure at more points.",)
    evidence = Evidence(
        error=distance + CONFIDENCE * noise * float(np.linalg.norm(wider.fit.gains)),
        size=check.size,
        uncertainty=Uncertainty(spread, None if wider.fit is fit else wider.fit.field),
        checks=[check],
        basis=BASIS,
        stopped="noise",
        doubts=(*unfollowed(task), *unseen_parts(task.problem, [check]), *doubts),
    )
    return Result(fit.field, fit.description, evidence=evidence)
