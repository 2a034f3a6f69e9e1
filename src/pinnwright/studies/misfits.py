"""What a fit looks for, how a solve at some values of that misses the readings or the conditions, and the slopes."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node, add
from pinnwright.language.perturbations import Directions, Perturbed
from pinnwright.language.syntax import Syntax
from pinnwright.problem.constants import Readings
from pinnwright.problem.mentions import is_call, names_used, syntax_in
from pinnwright.problem.problem import Problem
from pinnwright.problem.spec import Spec
from pinnwright.results.solution import Solution
from pinnwright.results.variants import Variants
from pinnwright.studies import tangents
from pinnwright.studies.functions import series_of
from pinnwright.studies.trials import Trials, answers_of, described

QUESTION_STEP = 1e-5  # relative, along a tangent, of the difference that gives a condition's slope
PERIODIC = ("sin", "cos", "tan", "rotate")
ANGLE_STEP = 1e-4  # of the difference that tells an angle's unit: too short to spoil a shape


class Trial(NamedTuple):
    """One solve at some values of what is sought, and its misses."""

    values: Array
    solution: Solution
    misses: Array  # NaN if it has none
    bars: Array
    slopes: Array = None  # (misses, values), from the solution's tangents

    @property
    def is_usable(self) -> bool:
        return bool(np.isfinite(self.misses).all() and np.isfinite(self.bars).all())


class Misfits:
    """A fit's map from values to misses.

    The values are the constants, and then the coefficients of each unknown function. The misses are those of the extra
    conditions, and then of each of the `sets` of readings. If it `is_exact`, tangents give the slopes.
    """

    def __init__(self, problem: Problem, trials: Trials, is_adaptive: bool):
        self.problem, self.trials = problem, trials
        self.constants, self.functions = list(problem.constants), list(series_of(problem))
        count = sum(len(own.half_waves) for own in self.functions)
        self.starts = np.append(list(problem.constants.values()), np.zeros(count))
        self.turns = np.array([_turn_of(problem, name) for name in self.constants] + [np.inf] * count)
        self.is_angle = np.isfinite(self.turns)
        ends = np.cumsum([len(problem.extra), *(len(own.values) for own in problem.readings)])
        self.sets = [slice(*pair) for pair in itertools.pairwise(ends.tolist())]
        self.perturbed = dict.fromkeys(self.constants, Perturbed())
        self.perturbed |= {own.name: Perturbed(own.coordinates, own.is_positive) for own in self.functions}
        texts = [*problem.extra.values(), *(own.quantity for own in problem.readings)]
        self.is_exact = is_adaptive and tangents.has_tangents(problem, self.perturbed, texts)

    def let(self, values: Array) -> dict[str, Any]:
        constants = dict(zip(self.constants, values.tolist(), strict=False))
        return constants | {own.name: own.text(values) for own in self.functions}

    def is_signed(self, values: Array) -> Array:
        """Say which values may change sign. The others move by factors, which suits a start that is far off."""
        return (self.starts == 0) | (values == 0) | self.is_angle

    def _directions(self) -> Directions:
        setting, names = self.problem.setting, [*self.constants]
        wavenumbers, origins = np.zeros((2, len(self.starts), setting.dim))
        finest = np.zeros(setting.dim)
        for own in self.functions:
            names += [own.name] * len(own.half_waves)
            axes = [setting.scope.axes[name] for name in own.coordinates]
            wavenumbers[own.entries, : len(axes)] = own.wavenumbers
            origins[own.entries, : len(axes)] = own.origins
            np.maximum.at(finest, axes, own.wavenumbers.max(axis=0))
        return Directions(np.array(names), wavenumbers, origins, finest)

    def at(self, values: Array, wants_slopes: bool = True) -> Trial:
        """Solve at some values. Raises ProblemError at values that make no problem, and Spent."""
        problem, let = self.problem, self.let(values)
        directions = self._directions() if self.is_exact and wants_slopes else None
        varied = problem.forward(let, ask=problem.extra, perturbed=self.perturbed if self.is_exact else {})
        label = described({name: let[name] for name in self.constants}) or "a trial"
        solution = self.trials.solve(varied, f"solve {self.trials.count + 1}, {label}", directions)
        parts = [answers_of(solution, problem.extra)]
        for readings in problem.readings:
            fitted, bars = predicted(solution, readings)
            parts.append(np.array([fitted - readings.values, bars]))
        found = Trial(values, solution, *np.concatenate(parts, axis=1))
        if directions and solution.tangents and found.is_usable:
            of_readings = (tangents.of_readings(solution, own, directions) for own in problem.readings)
            slopes = np.vstack([self._of_conditions(solution, values), *of_readings])
            if np.isfinite(slopes).all():
                return found._replace(slopes=slopes)
        # A function has too many coefficients for differences.
        return found._replace(bars=found.bars * np.nan) if wants_slopes and self.functions else found

    def tried(self, values: Array, wants_slopes: bool = True) -> Trial | None:
        try:
            found = self.at(values, wants_slopes)
        except ProblemError:
            return None
        return found if found.is_usable else None

    def _of_conditions(self, solution: Solution, values: Array) -> Array:
        texts = list(self.problem.extra.values())
        if not texts:
            return np.zeros((0, len(values)))
        steps = QUESTION_STEP * tangents.natural_steps(solution, values)
        ahead, behind = (
            np.array([tangents.along(solution, own, self.let(values + own), texts) for own in changes])
            for changes in (np.diag(steps), np.diag(-steps))
        )
        return (ahead - behind).T / (2 * steps)


def predicted(solution: Solution, readings: Readings) -> tuple[Array, Array]:
    """The solution's value for each reading, and its bar."""
    setting, variants = solution.setting, Variants(solution.setting, solution.field, solution.uncertainty)
    points = setting.wrapped(setting.frame.to_unit(readings.points))
    with np.errstate(all="ignore"):
        values, bars = variants.with_bars(Program.of([readings.node(setting)]), points)
    return values, bars if solution.uncertainty else np.full(len(points), np.nan)


def _turn_of(problem: Problem, name: str) -> float:
    """Return a whole turn of a constant that stands only in angles, such as 360. For any other it is infinite."""
    spec = replace(problem.stated, ask={}, exact=None, guess=None)
    periodic = (own for own in syntax_in(spec, PERIODIC) if is_call(own, *PERIODIC))
    calls = [call for call in periodic if name in names_used(spec, [call.text])]
    if not (calls and problem.readings) or name in _names_outside(spec, calls):
        return np.inf
    rates = []
    with contextlib.suppress(ProblemError):
        moved = problem.forward({name: problem.constants[name] + ANGLE_STEP}, ask={}).setting.scope
        for call in calls:
            angle = call.value[1].get("angle") or call.parts[1 if call.value[0] == "rotate" else 0]
            after, before = moved.build(angle), problem.setting.scope.build(angle)
            if isinstance(after, Node) and isinstance(before, Node):
                change = add([after, *(-term for term in before.terms)])
                if change.is_number and change.value:  # a frequency's depends on the coordinates
                    rates.append(abs(change.value) / ANGLE_STEP)
    return 2 * np.pi / min(rates) if rates else np.inf


def _names_outside(spec: Spec, calls: list[Syntax]) -> set[str]:
    """Return the names that a problem uses once these calls are taken out."""
    blanked = functools.partial(re.sub, "|".join(re.escape(call.text) for call in calls), "1")
    let = {key: blanked(own) for key, own in spec.let.items() if isinstance(own, str)}
    texts = filter(None, replace(spec, let={}).formulas)
    return names_used(replace(spec, let=let), map(blanked, texts))
