"""The best minimum of a fit's misfit, and any other that explains the readings as well.

Searches run on coarse cells, from the given start and from others, and the best ones are finished on fine cells.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.studies.finding import Finding
from pinnwright.studies.goodness import deviance, is_good
from pinnwright.studies.misfits import Misfits
from pinnwright.studies.trials import Spent

# The tolerance of a search with exact slopes until it has settled: with up to two coordinates, and with more.
COARSE = 1e-3, 1e-2
SPANS = (1 / 16, 1 / 8, 1 / 4, 1 / 2)  # of the readings in time, which a fit from a poor start takes in turn
FACTORS = (0.01, 0.1, 10.0, 100.0)  # on one constant at a time, for the starts that follow a bad fit
MOST_RESTARTS = 3  # from the best of those
OTHER_STARTS, SPREAD = 8, 10.0  # that follow any fit, each within this factor of it in every constant
# The solves that those may take: this many basis functions in all, but at least and at most so many solves.
OTHER_UNITS, OTHER_SOLVES = 6e4, (4, 120)
SAME = 0.1  # relative: a search that heads for values so near to a minimum is not followed further
# Nor is one that would still be the worse after this many times the gain of its next step.
HOPEFUL = 10.0
DISTINCT = 3.0  # times their standard errors: minima that are nearer are one
AS_GOOD = 6.0  # in chi-squared: a minimum that is worse by less cannot be ruled out
CLEARLY_BETTER = 1.0


def minima_of(misfits: Misfits) -> list[Finding]:
    """The best, whether or not it has settled; and then its rivals."""
    trials, tol = misfits.trials, misfits.trials.run.tol
    coarse = COARSE[misfits.problem.setting.dim > 2]
    is_coarse = (
        misfits.is_exact and tol < coarse and bool(misfits.problem.readings) and not misfits.sought.functions
    )
    trials.run = replace(trials.run, tol=coarse if is_coarse else tol)
    found = [Finding(misfits, misfits.at(misfits.sought.starts)).search()]
    with contextlib.suppress(Spent):
        found += _after_a_bad_fit(found[0])
        if misfits.problem.readings:
            found += _from_other_starts(found)
    trials.run = replace(trials.run, tol=tol)
    best = _rivals(found)
    if is_coarse and best[0].is_settled:
        with contextlib.suppress(Spent):
            best = _rivals([Finding(misfits, misfits.at(own.centre.values)).search() for own in best])
    return best


def _rivals(every: list[Finding]) -> list[Finding]:
    """The best, and the distinct ones that are as good. An earlier one is preferred, and so is one that has settled."""
    best, *others = every
    for own in others:
        gain = deviance(best) - deviance(own)
        if (gain > CLEARLY_BETTER and own.is_settled >= is_good(best)) or (
            own.is_settled > best.is_settled and gain > -CLEARLY_BETTER
        ):
            best = own
    found = [best]
    for own in every if best.is_settled and best.misfits.problem.readings and not len(best.free) else ():
        is_sound = own.is_settled and not len(own.free) and deviance(own) < deviance(best) + AS_GOOD
        if is_sound and all(_are_distinct(own, other) for other in found):
            found.append(own)
    return found


def _are_distinct(one: Finding, other: Finding) -> bool:
    """A change of sign alone, as of a frequency, makes no other minimum."""
    count = len(one.misfits.sought.constants)
    errors = sum(own.standard_errors + own.solver_errors for own in (one, other))
    gaps = np.abs(np.abs(one.centre.values) - np.abs(other.centre.values))
    return bool((gaps > DISTINCT * errors)[:count].any())


def _after_a_bad_fit(first: Finding) -> Iterator[Finding]:
    """A fit in time takes more and more of its span. Then come starts that are decades away, as from a plateau."""
    misfits, starts = first.misfits, first.misfits.sought.starts
    if is_good(first) or misfits.sought.functions:
        return
    if (
        misfits.problem.spec.time is not None
        and misfits.problem.readings
        and (centre := misfits.tried(starts))
    ):
        times = np.concatenate(
            [misfits.problem.frame.to_unit(own.points)[:, -1] for own in misfits.problem.readings]
        )
        for span in (own for own in SPANS if own * len(times) > 2 * len(starts)):
            is_used = np.append(np.ones(len(misfits.problem.extra)), times <= np.quantile(times, span))
            centre = Finding(misfits, centre, is_used).search().centre
        yield (whole := Finding(misfits, centre).search())
        if is_good(whole):
            return
    changed = (
        np.where(np.arange(len(starts)) == j, factor * starts, starts)
        for j, factor in itertools.product(np.flatnonzero(starts), FACTORS)
    )
    others = [Finding(misfits, trial) for trial in map(misfits.tried, changed) if trial]
    for own in sorted(others, key=deviance)[:MOST_RESTARTS]:
        yield own.search()
        if is_good(own):
            return


def _from_other_starts(known: list[Finding]) -> Iterator[Finding]:
    """The best one's constants swapped, and then scaled at random, for as long as a count of work allows."""
    best, minima = _rivals(known)[0], [own.centre.values for own in known if own.is_settled]
    misfits, values = best.misfits, best.centre.values
    if not best.is_settled or len(best.free) or misfits.sought.functions:
        return
    units = best.centre.solution.report.method.get("units", OTHER_UNITS)
    last = misfits.trials.count + np.clip(OTHER_UNITS / units, *OTHER_SOLVES) * (1 if misfits.is_exact else 2)

    def is_known(aim: Array) -> bool:
        is_near = (np.abs(aim - minima) <= SAME * np.abs(minima)).all(axis=1).any()
        return bool(is_near or misfits.trials.count >= last)

    def is_futile(own: Finding, aim: Array) -> bool:
        least, now, next_one = (
            np.sum((best.weights * misses) ** 2)
            for misses in (best.centre.misses, own.centre.misses, own.centre.misses + own.slopes @ own.step)
        )
        return is_known(aim) or now - HOPEFUL * (now - next_one) > least + AS_GOOD

    pairs = itertools.combinations(range(len(values)), 2)
    swaps = [
        values[[{i: j, j: i}.get(k, k) for k in range(len(values))]]
        for i, j in pairs
        if 1 / SPREAD**2 < values[i] / (values[j] or np.inf) < SPREAD**2
    ]
    exponents = np.random.default_rng(misfits.trials.run.seed).uniform(
        0.3, 1, (OTHER_STARTS // 2, len(values))
    )
    exponents *= np.random.default_rng(1).choice([-1, 1], exponents.shape)
    scaled = [values * SPREAD ** (way * own) for own in exponents for way in (1, -1)]
    for start in swaps[: OTHER_STARTS // 2] + scaled[: 4 * len(values)]:
        if not is_known(start) and (trial := misfits.tried(start)):
            own = Finding(misfits, trial).search(is_futile)
            if own.is_settled:
                minima.append(own.centre.values)
                yield own
