"""Whether a fit explains its readings: by the size of its misses against the noise, and by their pattern."""

from __future__ import annotations

import numpy as np
from scipy import special
from scipy.spatial import KDTree

from pinnwright.studies.finding import Finding

# A misfit or a pattern with less chance than this shows that the model or the stated noise is wrong.
UNLIKELY = 1e-4
UNEXPLAINED = 0.3  # of the readings' spread
ALIKE = 0.5  # a smaller correlation of neighbouring misses leaves the bars about right
ABOVE_SOLVER = 2.0  # times the solver's bars: smaller misses may have that error's pattern


def deviance(finding: Finding) -> float:
    """Twice the negative logarithm of its likelihood, but for a constant; for conditions, of their misses."""
    centre, problem = finding.centre, finding.misfits.problem
    if not centre.is_usable:
        return np.inf
    if not problem.readings:
        return float(np.log(np.abs(centre.misses) + centre.bars + 1e-300).sum())
    weights = finding.weights
    return float(np.sum((weights * centre.misses) ** 2) - 2 * np.log(weights[len(problem.extra) :]).sum())


def misfit_of(finding: Finding) -> float | None:
    """Return the root mean square of the misses over the stated noise."""
    sets, readings = finding.misfits.sets, finding.misfits.problem.readings
    stated = [some for some, own in zip(sets, readings, strict=True) if own.noise]
    if not (stated and finding.centre.is_usable and finding.freedom >= 1):
        return None
    misses = finding.weights * finding.centre.misses
    square = np.mean(np.concatenate([misses[some] for some in stated]) ** 2)
    return float(np.sqrt(square * len(misses[sets[0].start :]) / finding.freedom))


def is_unlikely(finding: Finding) -> bool:
    stated = sum(len(own.values) for own in finding.misfits.problem.readings if own.noise)
    misfit, freedom = misfit_of(finding), min(finding.freedom, stated)
    return misfit is not None and special.chdtrc(freedom, freedom * misfit**2) < UNLIKELY


def pattern_of(finding: Finding) -> float | None:
    """The correlation of each miss with its nearest neighbour's, in the set where that is largest and beyond chance."""
    misfits, found = finding.misfits, []
    for readings, some in zip(misfits.problem.readings, misfits.sets, strict=True):
        misses, points = finding.centre.misses[some], misfits.problem.frame.to_unit(readings.points)
        is_within_noise = np.mean(misses**2) < (readings.noise or 0.0) ** 2 / 4
        is_above_solver = np.linalg.norm(misses) > ABOVE_SOLVER * np.linalg.norm(finding.centre.bars[some])
        if len(misses) < 3 or is_within_noise or not is_above_solver:
            continue
        nearest = KDTree(points).query(points, 2)[1]
        others = np.where(nearest[:, 0] == np.arange(len(points)), nearest[:, 1], nearest[:, 0])
        first, second = misses[np.unique(np.sort([np.arange(len(points)), others], axis=0), axis=1)]
        correlation = float(2 * first @ second / (first @ first + second @ second))
        chance = special.ndtr(-np.arctanh(min(correlation, 1 - 1e-12)) * np.sqrt(max(len(first) - 3, 0)))
        found += [correlation] * bool(correlation > ALIKE and chance < UNLIKELY)
    return max(found, default=None)


def is_good(finding: Finding) -> bool:
    """Whether it is settled, and explains the readings. Where no noise is stated, it explains most of their spread."""
    readings = finding.misfits.problem.readings
    if not finding.is_settled or is_unlikely(finding) or pattern_of(finding):
        return False
    if not readings:
        return not len(finding.free)
    pairs = zip(readings, finding.noises, strict=True)
    return all(own.noise or noise < UNEXPLAINED * own.values.std() for own, noise in pairs)
