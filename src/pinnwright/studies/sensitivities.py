"""The derivative of an answer by a number in [let], from the solution's tangent.

A number that moves the geometry has none, and takes central differences of whole solves. The step shrinks
until two of them agree, and the answer at the number itself lies on the curve through theirs.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.estimate import BAR_NEXT_SHARE, BAR_SAFETY, DRIFTING, SAFETY, extrapolation
from pinnwright.concluding import with_questions
from pinnwright.contract import Run
from pinnwright.errors import ProblemError
from pinnwright.language.functions import constant
from pinnwright.language.nodes import Node, order_of
from pinnwright.language.perturbations import Directions, Perturbed
from pinnwright.problem.problem import Problem
from pinnwright.problem.queries import Query
from pinnwright.results.solution import Solution
from pinnwright.studies import tangents
from pinnwright.studies.trials import Solver, Spent, Trials, answers_of, described
from pinnwright.verification.report import Answer

# Relative. Between these, twice the cube root of the tolerance balances noise and curvature.
FIRST_STEPS = (2e-3, 0.04)
# From each step to the next. They are far from whole numbers, so that no period fits two steps.
SHRINKINGS = (2.236, *[6.854] * 8)
# Of the first step: if solves still fail within it, the number is at the edge of its range.
MOST_BEYOND = 0.01
AGREEING = 0.02  # of the slope
# The least and the most relative step along a tangent. Between them it is the tolerance.
ALONG_TANGENT = 1e-6, 1e-4
ITERATED = 0.3  # of the tolerance: what the iteration for a tangent may leave, in every degree alike
FOLLOWED = 0.2  # of a slope: with a wider bar, the solution's cells do not follow its tangent


class CentralDifference(NamedTuple):
    """The difference of the solves a step to either side, for each question. It is NaN if one failed."""

    step: float
    slope: Array
    mean: Array
    bar: Array  # of the mean


def exact_names(problem: Problem) -> list[str]:
    """The numbers that have tangents. A march keeps no conserved flux for those, so a flux in time has none."""
    found = []
    for name, leaves in _by_name(problem.sensitivities).items():
        texts = [leaf.value[0] for leaf in leaves]
        parts = (node for text in texts for node in Query(text, problem.setting).functionals)
        on_walls = [node for node in parts if node.op == "integral" and node.value[0] == "boundary_integral"]
        has_flux_in_time = problem.setting.timed and order_of(on_walls)
        if not has_flux_in_time and tangents.has_tangents(problem, {name: Perturbed()}, texts):
            found.append(name)
    return found


def _by_name(leaves: Sequence[Node]) -> dict[str, list[Node]]:
    """Group sensitivities by the number that they are to."""
    return {leaf.value[1]: [own for own in leaves if own.value[1] == leaf.value[1]] for leaf in leaves}


def with_tangents(
    problem: Problem, names: list[str], solver: Solver, run: Run
) -> tuple[Solution, dict[Node, Answer]]:
    """The solution, and those of its sensitivities to these names that its cells follow."""
    plain = problem.changed({}, ask={})
    if not names:
        return solver(plain, run), {}
    varied = problem.changed({}, ask={}, perturbed=dict.fromkeys(names, Perturbed()))
    directions = Directions.of_numbers(names, problem.setting.dim, True)
    solution = solver(varied, replace(run, directions=directions))
    found, error = {}, solution.report.error_estimate
    if solution.tangents and len(solution.tangents.levels) == 3 and error is not None:
        values = np.array([constant(problem.setting.scope.lookup(name)) for name in names])
        scales = tangents.natural_steps(solution, values)
        changes = np.diag(np.clip(run.tol, *ALONG_TANGENT) * scales)
        for leaf in (leaf for leaf in problem.sensitivities if leaf.value[1] in names):
            j = names.index(leaf.value[1])
            slope, bar, size = _along_tangent(solution, leaf, values[j], changes[j])
            bar += (DRIFTING * error + ITERATED * run.tol) * abs(slope)
            # A crossing that lies on a jump between two cells does not move at all.
            if slope and bar <= max(FOLLOWED * abs(slope), run.tol * size / scales[j]):
                found[leaf] = Answer(slope, bar)
    return tangents.without_tangents(solution, plain), found


def _along_tangent(solution: Solution, leaf: Node, value: float, change: Array) -> tuple[float, float, float]:
    """The slope; its bar, from the lower degrees, a longer step and any kink; and the size of the answer itself."""
    (text, name), step = leaf.value, change.sum()

    def at(level: int, share: float) -> float:
        return float(tangents.along(solution, share * change, {name: value + share * step}, [text], level)[0])

    ahead, middle, behind = (at(0, share) for share in (1, 0, -1))
    slope, longer = (ahead - behind) / (2 * step), (at(0, SHRINKINGS[0]) - middle) / (SHRINKINGS[0] * step)
    first, second = (abs((at(level, 1) - at(level, -1)) / (2 * step) - slope) for level in (1, 2))
    bar = SAFETY * BAR_SAFETY * max(extrapolation(first, second) * first, BAR_NEXT_SHARE**2 * second)
    return slope, bar + abs(longer - slope) + abs(ahead + behind - 2 * middle) / step, abs(middle)


def by_differences(problem: Problem, leaves: Sequence[Node], trials: Trials) -> dict[Node, Answer]:
    """The last of the trials is the solution at the numbers themselves."""
    found, solution = dict.fromkeys(leaves, Answer(None, None)), trials.last
    assert solution is not None
    if not problem.is_fitted:  # whose search takes far longer than its last fit
        trials.slowest = max(solution.history.get("seconds", ()), default=0.0)
    for name, own in _by_name(leaves).items():
        ask = {str(i): leaf.value[0] for i, leaf in enumerate(own)}
        value = constant(problem.setting.scope.lookup(name))
        step = float(np.clip(2 * trials.run.tol ** (1 / 3), *FIRST_STEPS)) * (abs(value) or 1.0)
        centre = answers_of(with_questions(solution, ask, {}, trials.run.deadline), ask)
        each = _slopes(partial(_answers, problem, trials, ask, name), value, centre, step)
        found |= {own[i]: slope for i, slope in each.items()}
    return found


def _answers(problem: Problem, trials: Trials, ask: dict[str, str], name: str, value: float) -> Array:
    """Return the answers and their bars with this value for the name."""
    try:
        solution = trials.solve(problem.changed({name: value}, ask=ask), described({name: value}))
    except ProblemError:  # the number is past the edge of what is allowed
        return np.full((2, len(ask)), np.nan)
    return answers_of(solution, ask)


def _slopes(answers: Callable[[float], Array], value: float, centre: Array, step: float) -> dict[int, Answer]:
    """Return the slope of each question.

    One whose differences never agree has no bar. `centre` holds the answers at the value.
    """

    def pair(step: float) -> CentralDifference:
        ahead, behind = answers(value + step), answers(value - step)
        return CentralDifference(step, (ahead[0] - behind[0]) / (2 * step), *(ahead + behind) / 2)

    rough, settled = dict[int, Answer](), dict[int, Answer]()
    gaps: dict[int, float] = {}
    with contextlib.suppress(Spent):
        if not np.isfinite(centre).all():  # the first solve may have had too little time
            centre = answers(value)
        wanted, wide = np.isfinite(centre).all(axis=0), pair(step)
        for shrinking in SHRINKINGS:
            if len(settled) == wanted.sum():
                break
            narrow = pair(wide.step / shrinking)
            for i, (slope, bar, gap, noise) in enumerate(np.transpose(_extrapolated(centre, wide, narrow))):
                if np.isfinite(slope):
                    rough[i] = Answer(float(slope), None)
                # At a kink the gap stays, until the noise hides it.
                if gap <= AGREEING * abs(slope) + 2 * noise:
                    is_smooth = 4 * noise < gaps.get(i, np.inf)
                    settled.setdefault(i, Answer(float(slope), float(bar) if is_smooth else None))
                gaps[i] = gap if np.isfinite(gap) else np.inf
            if wide.step < MOST_BEYOND * step and not np.isfinite(narrow.slope).any():
                break
            wide = narrow
    return rough | settled


def _extrapolated(centre: Array, wide: CentralDifference, narrow: CentralDifference) -> tuple[Array, ...]:
    """The slopes at a step of zero, their bars, how far the two steps disagree, and how far noise lets them.

    A bar holds the solves' own, the whole of the extrapolation, and what a step may have passed over.
    """
    share = 1 / ((wide.step / narrow.step) ** 2 - 1)
    difference = narrow.slope - wide.slope
    slope = narrow.slope + share * difference
    noise = (1 + share) * narrow.bar / narrow.step + share * wide.bar / wide.step
    foretold = narrow.mean + share * (narrow.mean - wide.mean)
    unexplained = np.abs(centre[0] - foretold) - centre[1] - (1 + share) * narrow.bar - share * wide.bar
    passed_over = unexplained.clip(0) / narrow.step
    return slope, noise + share * np.abs(difference) + passed_over, np.abs(difference) + passed_over, noise
