"""The default method on noisy samples: the width is chosen so as not to fit the noise."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pinnwright.clock import until
from pinnwright.contract import MEAN_ZERO, Result
from pinnwright.networks.fitting.estimate import NetworkRound, estimate
from pinnwright.networks.fitting.least_squares import ERROR_FIELDS, NetworkFit, check_of, fit
from pinnwright.networks.fitting.levels import Levels
from pinnwright.networks.fitting.steady import levelled
from pinnwright.networks.fitting.task import Task, unfollowed
from pinnwright.verification.data_audit import unseen_parts
from pinnwright.verification.evidence import Evidence
from pinnwright.verification.report import Uncertainty
from pinnwright.verification.stops import REASONS

PATIENCE = 4  # sizes in a row that may score worse before the search ends
WIDER = 2  # the error is measured against a fit so many sizes beyond the chosen one
LEAST_SPARE = 8  # noisy rows beyond the degrees of freedom; with fewer the noise cannot be measured
MOST_NOISY_UNITS = 2000
QUICKENING = 20  # levels rise by one a rung at first, and by one more for every half this many rungs
SLOWING = 4  # the next fit is expected to take this many times as long as the last
NOISELESS = 1e-6  # a relative error at which the samples are plainly exact
CONFIDENCE = 2.5  # standard deviations of the effect of noise in the data: often one mode carries nearly all
NOISE_BAR_SAFETY = 1.3  # beyond those, for the few random fields that stand for the noise
UNBALANCED_BY = 5.0  # standard deviations, by which noise alone may keep sources and fluxes from balancing
TOO_FEW = "The samples are too few to resolve the data. Measure at more points."
UNBALANCED = (
    "Sources and fluxes fail to balance by more than the noise explains, so there may be no solution."
)
BASIS = (
    f"The distance to a wider fit, plus {CONFIDENCE} standard deviations of what the noise, as "
    "measured by the residual, does to that fit. It assumes independent noise of one size."
)


class Rung(NamedTuple):
    score: float  # by generalised cross-validation
    noise: float  # in one weighted row
    fit: NetworkFit


def _ladder(task: Task) -> list[Rung]:
    """Fit with every smooth family at ever higher levels, until that has stopped paying."""
    # A noisy source is known at too few points to pay for any local family but a corner's.
    is_sampled = task.problem.equation.form.samples is not None
    families = [f for f in task.families if f.smooth or f.at_a_corner or not is_sampled]
    rungs: list[Rung] = []
    try:
        for number in itertools.count(1):
            level = number + number**2 // QUICKENING
            plan = Levels(
                tuple(((f.name, f.region), (level,) * len(f.resolutions)) for f in families if f.smooth)
            )
            with until(task.run.cutoff):
                last = fit(task, plan.layout(task, families), is_first=not rungs)
            count, spare = _noisy_rows(last)
            if spare < LEAST_SPARE and len(rungs) > 1:
                break
            rungs.append(Rung(count * (last.training / spare) ** 2, last.training / spare**0.5, last))
            task.watch([NetworkRound(plan, estimate(last, None))])
            is_spent = last.space.size > MOST_NOISY_UNITS or task.run.seconds_left < SLOWING * last.seconds
            if len(rungs) > 1 and (is_spent or len(rungs) - _best(rungs) > PATIENCE):
                break
    except tuple(REASONS):
        if not rungs:
            raise
    return rungs


def _noisy_rows(fitted: NetworkFit) -> tuple[int, float]:
    """Return the number of noisy rows, and that less the trace of the hat matrix over them."""
    rows = [c for c in fitted.constraints if c.label in fitted.problem.statement.noisy_texts]
    count, bundle = sum(map(len, rows)), fitted.space.field(fitted.unit_errors)
    freedom = sum(np.sum((c.weight * c.apply(bundle)) ** 2) for c in rows) / ERROR_FIELDS
    return count, max(count - freedom, 1e-3)


def _best(rungs: Sequence[Rung]) -> int:
    return int(np.argmin([rung.score for rung in rungs]))


def fit_samples(task: Task) -> Result:
    """Return the fit to noisy samples that scores best, judged by a wider one."""
    if task.problem.contacts:  # only cells impose a jump, and they take no samples
        task.problem.contacts[0].refuse("`jump` cannot go with `samples`.")
    rungs = _ladder(task)
    best = _best(rungs)
    chosen = rungs[best].fit
    _, noise, wider = rungs[min(best + WIDER, len(rungs) - 1)]
    (field, offset), (reference, _) = (levelled(own, NOISELESS) for own in (chosen, wider))
    check = replace(check_of(task, chosen), field=field)
    distance = check.mean_square(field, reference) ** 0.5
    spread = wider.space.field(CONFIDENCE * NOISE_BAR_SAFETY * noise * wider.unit_errors)
    doubts = [*unfollowed(task), *unseen_parts(task.problem, [check])]
    if wider is chosen and estimate(chosen, check).error >= NOISELESS * check.size:
        doubts.append(TOO_FEW)
    if wider.unmatched > max(UNBALANCED_BY * noise, NOISELESS * check.size):
        doubts.append(UNBALANCED)
    evidence = Evidence(
        error=distance + offset + CONFIDENCE * noise * float(np.linalg.norm(wider.gains)),
        size=check.size,
        uncertainty=Uncertainty(spread, None if wider is chosen else reference),
        checks=[check],
        basis=BASIS,
        stopped="noise",
        doubts=tuple(doubts),
    )
    return Result(field, chosen.description, (MEAN_ZERO,) * task.problem.floats, evidence=evidence)
