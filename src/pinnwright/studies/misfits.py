"""How a solve at some values of the constants misses the readings or the extra conditions, and the slopes of that."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.language.evaluation import Program
from pinnwright.problem.constants import Readings
from pinnwright.problem.problem import Problem
from pinnwright.results.solution import Solution
from pinnwright.results.variants import Variants
from pinnwright.studies.trials import Spent, Trials, described

STEP = 2e-3  # relative, of a difference: its curvature then moves a fit by far less than its standard error
ABOVE_NOISE = 30.0  # a step must change the misses by so much more than their bars
LEAST_LONGER, MOST_LONGER, MOST_LENGTHENINGS = 2.0, 64.0, 4  # on one that does not; noise says little of more
LONGEST, NEARLY = 0.13, 0.9  # relative, unless the misses are known to be linear; and near enough to it


class Trial(NamedTuple):
    values: Array  # of the constants
    solution: Solution
    misses: Array  # NaN if it has none
    bars: Array

    @property
    def is_usable(self) -> bool:
        return bool(np.isfinite(self.misses).all() and np.isfinite(self.bars).all())


def predicted(solution: Solution, readings: Readings) -> tuple[Array, Array]:
    """The solution's value for each reading, and its bar."""
    setting, variants = solution.setting, Variants(solution.setting, solution.field, solution.uncertainty)
    points = setting.wrapped(setting.frame.to_unit(readings.points))
    with np.errstate(all="ignore"):
        values, bars = variants.with_bars(Program.of([readings.node(setting)]), points)
    return values, bars if solution.uncertainty else np.full(len(points), np.nan)


class Misfits:
    def __init__(self, problem: Problem, trials: Trials):
        self.problem, self.trials, self.names = problem, trials, list(problem.constants)

    def at(self, values: Array) -> Trial:
        """The conditions come first. Raises ProblemError at values that make no problem, and Spent."""
        let = dict(zip(self.names, values.tolist(), strict=True))
        solution = self.trials.solve(self.problem.forward(let, ask=self.problem.extra), described(let))
        answers = [solution.report.answers[text] for text in self.problem.extra]
        parts = [np.array([(answer.value, answer.error) for answer in answers], float).reshape(-1, 2).T]
        for readings in self.problem.readings:
            fitted, bars = predicted(solution, readings)
            parts.append(np.array([fitted - readings.values, bars]))
        misses, bars = np.concatenate(parts, axis=1)
        return Trial(values, solution, misses, bars)

    def tried(self, values: Array) -> Trial | None:
        try:
            found = self.at(values)
        except ProblemError:
            return None
        return found if found.is_usable else None

    def beside(self, centre: Trial, j: int, step: float, weights: Array, longest: float) -> Trial:
        """A step along one constant, or back if that fails, long enough to show above the solver's error."""
        axis, found = np.eye(len(self.names))[j], None
        for _ in range(MOST_LENGTHENINGS):
            trial = self.tried(centre.values + step * axis) or self.tried(centre.values - step * axis)
            if trial is None:
                break
            found, wanted = trial, ABOVE_NOISE * np.linalg.norm(weights * trial.bars)
            change = np.linalg.norm(weights * (trial.misses - centre.misses))
            if change > wanted or step > NEARLY * longest:
                break
            step = min(step * min(LEAST_LONGER * wanted / (change + 1e-300), MOST_LONGER), longest)
        if found is None:
            raise Spent
        return found


def steps_to(neighbours: list[Trial], centre: Trial) -> Array:
    """Each neighbour differs from the centre in its own constant alone."""
    return np.array([own.values[j] - centre.values[j] for j, own in enumerate(neighbours)])


def slopes_of(centre: Trial, neighbours: list[Trial]) -> Array:
    """(misses, constants)"""
    return np.column_stack([own.misses - centre.misses for own in neighbours]) / steps_to(neighbours, centre)
