"""The derivative of an answer by a number in [let], from central differences of whole solves."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

import numpy as np

from pinnwright.errors import ProblemError
from pinnwright.language.functions import constant
from pinnwright.language.nodes import Node
from pinnwright.problem.problem import Problem
from pinnwright.studies.trials import Spent, Trials, described
from pinnwright.verification.report import Answer

STEPS = (1e-3, 0.02)  # relative. Between these, the cube root of the tolerance balances noise and curvature
OFFSETS = np.array([1, -1, 2, -2])
FOURTH_ORDER, SECOND_ORDER = np.array([8, -8, -1, 1]) / 12, np.array([1, -1, 0, 0]) / 2


def sensitivities(problem: Problem, leaves: Iterable[Node], trials: Trials) -> dict[Node, Answer]:
    """Each bar holds the solves' own, and the whole difference between two orders."""
    found = dict.fromkeys(leaves, Answer(None, None))
    for name in dict.fromkeys(leaf.value[1] for leaf in found):
        own = [leaf for leaf in found if leaf.value[1] == name]
        ask = {str(i): leaf.value[0] for i, leaf in enumerate(own)}
        value = constant(problem.setting.scope.lookup(name))
        step = float(np.clip(trials.run.tol ** (1 / 3), *STEPS)) * (abs(value) or 1.0)
        with contextlib.suppress(Spent, ProblemError):  # the number may be at the edge of what is allowed
            lets = ({name: value + float(offset) * step} for offset in OFFSETS)
            reports = [trials.solve(problem.changed(let, ask=ask), described(let)).report for let in lets]
            for key, leaf in zip(ask, own, strict=True):
                values, bars = np.array(
                    [(r.answers[key].value, r.answers[key].error) for r in reports], float
                ).T
                slope = FOURTH_ORDER @ values / step
                bar = abs(slope - SECOND_ORDER @ values / step) + np.abs(FOURTH_ORDER) @ bars / step
                found[leaf] = Answer(
                    float(slope) if np.isfinite(slope) else None, float(bar) if np.isfinite(bar) else None
                )
    return found
