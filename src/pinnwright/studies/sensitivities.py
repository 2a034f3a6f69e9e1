"""The derivative of an answer by a number in [let], from central differences of whole solves.

The step shrinks until two of them agree, and the answer at the number itself lies on the curve through theirs.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.concluding import with_questions
from pinnwright.errors import ProblemError
from pinnwright.language.functions import constant
from pinnwright.language.nodes import Node
from pinnwright.problem.problem import Problem
from pinnwright.studies.trials import Spent, Trials, described
from pinnwright.verification.report import Answer, Report

# Relative. Between these, twice the cube root of the tolerance balances noise and curvature.
FIRST_STEPS = (2e-3, 0.04)
# From each step to the next. They are far from whole numbers, so that no period fits two steps.
SHRINKINGS = (2.236, *[6.854] * 8)
# Of the first step: if solves still fail within it, the number is at the edge of its range.
MOST_BEYOND = 0.01
AGREEING = 0.02  # of the slope


class Pair(NamedTuple):
    """Of the solves a step to either side. Each array has an entry for each question, and is NaN if one failed."""

    step: float
    slope: Array
    mean: Array
    bar: Array  # of the mean


def sensitivities(problem: Problem, leaves: Iterable[Node], trials: Trials) -> dict[Node, Answer]:
    """The last of the trials is the solution at the numbers themselves."""
    found, solution = dict.fromkeys(leaves, Answer(None, None)), trials.last
    assert solution is not None
    if not problem.constants:  # whose search takes far longer than its last fit
        trials.slowest = max(solution.history.get("seconds", ()), default=0.0)
    for name in dict.fromkeys(leaf.value[1] for leaf in found):
        own = [leaf for leaf in found if leaf.value[1] == name]
        ask = {str(i): leaf.value[0] for i, leaf in enumerate(own)}
        value = constant(problem.setting.scope.lookup(name))
        step = float(np.clip(2 * trials.run.tol ** (1 / 3), *FIRST_STEPS)) * (abs(value) or 1.0)
        centre = _columns(with_questions(solution, ask, {}, trials.run.deadline).report, ask)
        slopes = _slopes(partial(_answers, problem, trials, ask, name), value, centre, step)
        found |= {own[i]: slope for i, slope in slopes.items()}
    return found


def _answers(problem: Problem, trials: Trials, ask: dict[str, str], name: str, value: float) -> Array:
    """With this value for the name."""
    try:
        solution = trials.solve(problem.changed({name: value}, ask=ask), described({name: value}))
    except ProblemError:  # the number is past the edge of what is allowed
        return np.full((2, len(ask)), np.nan)
    return _columns(solution.report, ask)


def _columns(report: Report, ask: dict[str, str]) -> Array:
    """(2, questions): the values and their bars."""
    return np.array([(report.answers[key].value, report.answers[key].error) for key in ask], float).T


def _slopes(answers: Callable[[float], Array], value: float, centre: Array, step: float) -> dict[int, Answer]:
    """By question. One whose differences never agree has no bar. `centre` holds the answers at the value."""

    def pair(step: float) -> Pair:
        (ahead, ahead_bar), (behind, behind_bar) = answers(value + step), answers(value - step)
        return Pair(step, (ahead - behind) / (2 * step), (ahead + behind) / 2, (ahead_bar + behind_bar) / 2)

    rough, settled = dict[int, Answer](), dict[int, Answer]()
    with contextlib.suppress(Spent):
        if not np.isfinite(centre).all():  # the first solve may have had too little time
            centre = answers(value)
        wanted, wide = np.isfinite(centre).all(axis=0), pair(step)
        for shrinking in SHRINKINGS:
            if len(settled) == wanted.sum():
                break
            narrow = pair(wide.step / shrinking)
            for i, (slope, bar, agrees) in enumerate(zip(*_extrapolated(centre, wide, narrow), strict=True)):
                if np.isfinite(slope):
                    rough[i] = Answer(float(slope), None)
                if agrees:
                    settled.setdefault(i, Answer(float(slope), float(bar)))
            if wide.step < MOST_BEYOND * step and not np.isfinite(narrow.slope).any():
                break
            wide = narrow
    return rough | settled


def _extrapolated(centre: Array, wide: Pair, narrow: Pair) -> tuple[Array, Array, Array]:
    """The slopes at a step of zero, their bars, and whether the two steps agree.

    A bar holds the solves' own, the whole of the extrapolation, and what a step may have passed over.
    """
    share = 1 / ((wide.step / narrow.step) ** 2 - 1)
    difference = narrow.slope - wide.slope
    slope = narrow.slope + share * difference
    noise = (1 + share) * narrow.bar / narrow.step + share * wide.bar / wide.step
    foretold = narrow.mean + share * (narrow.mean - wide.mean)
    unexplained = np.abs(centre[0] - foretold) - centre[1] - (1 + share) * narrow.bar - share * wide.bar
    passed_over = unexplained.clip(0) / narrow.step
    agrees = np.abs(difference) + passed_over <= AGREEING * np.abs(slope) + 2 * noise
    return slope, noise + share * np.abs(difference) + passed_over, agrees
