"""Questions on a solution whose laws jump with an unknown, and were solved with smooth steps in their place."""

from __future__ import annotations

import numpy as np

from pinnwright.arrays import Array
from pinnwright.fields.composite import Smoothed
from pinnwright.language import nodes
from pinnwright.language.nodes import Node
from pinnwright.language.smoothing import SmoothStep, inequalities_of, smoothed
from pinnwright.results.asked import Asked
from pinnwright.results.integrals import integral
from pinnwright.results.variants import ANSWER, Variants

SURVEY = 16  # points at which two levels are compared
ALIKE = 1e-9  # relative: the rounding of two ways to write one level
OF_OFFSET = 0.9  # of a step's offset: a level this near to its middle is between the step and the true switch
MUCH_OF_A_WALL = 0.25  # A front that only crosses a wall puts a few hundredths of it within the step.


def _steps(variants: Variants) -> list[tuple[Node, SmoothStep]]:
    """Return each level with its step."""
    steps = variants.solution.steps if isinstance(variants.solution, Smoothed) else ()
    return [(level.roots()[0], SmoothStep(width, offset)) for level, width, offset in steps]


def with_steps(expression: Node, variants: Variants) -> Node:
    """Return an expression whose tests at the switch of a law are the steps that the solve took.

    While a lump melts its temperature stands still, and only its place within the step tells how much has melted.
    """
    steps, smoothing = _steps(variants), {}
    tests = inequalities_of(own.args[0] for own in nodes.occurrences("where", [expression])) if steps else []
    for test in (own for own in tests if own.ops.isdisjoint({"normal", ANSWER})):
        points = variants.setting.scatter(SURVEY)
        multiples = [(_multiple(test.args[0], level, points, variants), step) for level, step in steps]
        factor, step = max(multiples, key=lambda own: (own[0] != 0, own[0] > 0))
        if factor:
            smoothing[test] = SmoothStep(abs(factor) * step.width, np.sign(factor) * step.offset)
    return smoothed(expression, smoothing)


def _multiple(level: Node, other: Node, points: Array, variants: Variants) -> float:
    """Return the number by which another level is multiplied to give this one, or zero if there is none."""
    own, others = (np.nan_to_num(variants.function(each)(points)) for each in (level, other))
    factor = float(own @ others / (others @ others or 1.0))
    return factor if np.abs(own - factor * others).max() <= ALIKE * np.abs(own).max() else 0.0


def is_slope_in_a_step(asked: Asked, point: Array | None) -> bool:
    """Say whether a functional takes a slope where a law switches, as on a front or on a wall that is held there.

    Such a slope mixes those of the two phases, however narrow the step is, so a wider one does not show its error.
    `point` is the unit one of a value or an extreme.
    """
    steps = _steps(asked.variants)
    if not (steps and nodes.order_of([asked.expression])):
        return False
    edges = (
        (level / step.width - step.offset, max(1, OF_OFFSET * abs(step.offset))) for level, step in steps
    )
    tests = (nodes.compare("<", offset**2 - edge**2) for offset, edge in edges)
    within = asked.of(nodes.choose("where", nodes.logic("or", tests), nodes.ONE, nodes.ZERO))
    if asked.is_on_surface:
        return bool(integral(within)[0][0] > MUCH_OF_A_WALL * integral(asked.of(nodes.ONE))[0][0])
    return point is not None and bool(within.at(point[None])[0])
