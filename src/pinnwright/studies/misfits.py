"""How a solve at some values of what is sought misses the readings or the extra conditions, and the slopes of that."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.language.evaluation import Program
from pinnwright.problem.constants import Readings
from pinnwright.results.solution import Solution
from pinnwright.results.variants import Variants
from pinnwright.studies import slopes
from pinnwright.studies.sought import Sought
from pinnwright.studies.trials import Trials, described

QUESTION_STEP = 1e-5  # relative, along a tangent, of the difference that gives a condition's slope


class Trial(NamedTuple):
    """One solve at some values of the unknown constants, and its misses."""

    values: Array  # of what is sought
    solution: Solution
    misses: Array  # NaN if it has none
    bars: Array
    slopes: Array = None  # (misses, values), from the solution's tangents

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
    """The extra conditions come first, and then each of the `sets` of readings. `is_exact` asks for tangents."""

    def __init__(self, sought: Sought, trials: Trials, is_exact: bool):
        self.sought, self.problem, self.trials, self.is_exact = sought, sought.problem, trials, is_exact
        ends = np.cumsum([len(self.problem.extra), *(len(own.values) for own in self.problem.readings)])
        self.sets = [slice(*pair) for pair in itertools.pairwise(ends.tolist())]

    def at(self, values: Array, wants_slopes: bool = True) -> Trial:
        """Solve at some values. Raises ProblemError at values that make no problem, and Spent."""
        sought, problem, let = self.sought, self.problem, self.sought.let(values)
        directions = sought.directions if self.is_exact and wants_slopes else None
        varied = problem.forward(let, ask=problem.extra, perturbed=sought.perturbed if self.is_exact else {})
        label = described({name: let[name] for name in sought.constants}) or "a trial"
        solution = self.trials.solve(varied, f"solve {self.trials.count + 1}, {label}", directions)
        answers = [solution.report.answers[text] for text in problem.extra]
        parts = [np.array([(answer.value, answer.error) for answer in answers], float).reshape(-1, 2).T]
        for readings in problem.readings:
            fitted, bars = predicted(solution, readings)
            parts.append(np.array([fitted - readings.values, bars]))
        found = Trial(values, solution, *np.concatenate(parts, axis=1))
        if directions and solution.tangents and found.is_usable:
            of_readings = (slopes.of_readings(solution, own, directions) for own in problem.readings)
            every = np.vstack([self._of_conditions(solution, values), *of_readings])
            found = found._replace(slopes=every if np.isfinite(every).all() else None)
        return (
            found._replace(bars=found.bars * np.nan)
            if wants_slopes and sought.functions and found.slopes is None
            else found
        )

    def _of_conditions(self, solution: Solution, values: Array) -> Array:
        found, texts = np.zeros((len(self.problem.extra), len(values))), list(self.problem.extra.values())
        for j, step in enumerate(QUESTION_STEP * slopes.natural_steps(solution, values) if texts else ()):
            assert solution.tangents is not None
            for change in np.outer([step, -step], np.arange(len(values)) == j):
                field = solution.tangents.levels[0](np.append(1.0, change))
                found[:, j] += slopes.values_on(solution, field, self.sought.let(values + change), texts) / (
                    2 * change[j]
                )
        return found

    def tried(self, values: Array, wants_slopes: bool = True) -> Trial | None:
        try:
            found = self.at(values, wants_slopes)
        except ProblemError:
            return None
        return found if found.is_usable else None
