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
from pinnwright.errors import ProblemError
from pinnwright.language.functions import constant
from pinnwright.language.nodes import Node
from pinnwright.problem.problem import Problem
from pinnwright.studies.trials import Spent, Trials, described
from pinnwright.verification.report import Answer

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
    found = dict.fromkeys(leaves, Answer(None, None))
    for name in dict.fromkeys(leaf.value[1] for leaf in found):
        own = [leaf for leaf in found if leaf.value[1] == name]
        ask = {str(i): leaf.value[0] for i, leaf in enumerate(own)}
        value = constant(problem.setting.scope.lookup(name))
        step = float(np.clip(2 * trials.run.tol ** (1 / 3), *FIRST_STEPS)) * (abs(value) or 1.0)
        slopes = _slopes(partial(_answers, problem, trials, ask, name), value, step)
        found |= {own[i]: slope for i, slope in slopes.items()}
    return found


def _answers(problem: Problem, trials: Trials, ask: dict[str, str], name: str, value: float) -> Array:
    """(2, questions): the values and their bars, with this value for the name."""
    try:
        answers = trials.solve(
            problem.changed({name: value}, ask=ask), described({name: value})
        ).report.answers
    except ProblemError:  # the number is past the edge of what is allowed
        return np.full((2, len(ask)), np.nan)
    return np.array([(answers[key].value, answers[key].error) for key in ask], float).T


def _slopes(answers: Callable[[float], Array], value: float, step: float) -> dict[int, Answer]:
    """By question. One whose differences never agree has no bar."""

    def pair(step: float) -> Pair:
        (ahead, ahead_bar), (behind, behind_bar) = answers(value + step), answers(value - step)
        return Pair(step, (ahead - behind) / (2 * step), (ahead + behind) / 2, (ahead_bar + behind_bar) / 2)

    rough, settled = dict[int, Answer](), dict[int, Answer]()
    with contextlib.suppress(Spent):
        centre, wide = answers(value), pair(step)
        wanted = np.isfinite(centre).all(axis=0)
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
