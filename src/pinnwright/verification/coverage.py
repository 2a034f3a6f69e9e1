"""A search for parts of the data that the check points never saw.

Data that switch formula on a small set, as where(abs(x - t) < 1e-5, ...) does, leave no trace in the residual
unless a point falls there.
"""

from __future__ import annotations

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import quote
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import TESTS, Node, walk
from pinnwright.language.tests import levels_of
from pinnwright.problem import regions
from pinnwright.problem.problem import Problem
from pinnwright.verification.evidence import Check
from pinnwright.verification.zero_sets import MOST_AXES, MOST_LEVELS, either_side

ENOUGH = 2  # check points in a part
KINDS = {"equation": ("interior",), "initial": ("initial", "velocity"), "boundary": ("value", "flux")}


def _unseen(problem: Problem, place: str, tests: list[Node], seen: Array) -> str | None:
    frame = problem.frame
    parts = [n for n in walk(tests) if n.op in TESTS and n.free and n.ops.isdisjoint({"==", "normal"})]
    levels = {level: regions.level_function(level, frame) for level in levels_of(parts)}
    if not parts or not len(seen) or len(levels) > MOST_LEVELS:
        return None
    points = either_side(problem.setting, place, list(levels), seen)
    program = Program.of(parts)
    for part, there, here in zip(
        parts, program(frame.to_user(points)), program(frame.to_user(seen)), strict=True
    ):
        clear = np.all(
            [np.abs(levels[level](points)) > 1e-14 + frame.grain for level in levels_of([part])], axis=0
        )
        for truth in (True, False):
            hidden = clear & (there == truth)
            if hidden.any() and np.sum(here == truth) < min(ENOUGH, len(seen) // 4):
                origin = problem.setting.scope.origins.get(part)
                return (
                    f"The {place} data change, with {quote(origin.text) if origin else 'a test'}, in a part around "
                    f"{problem.setting.describe(points[hidden][0])} that is too small for the points to see."
                )
    return None


def unseen_parts(problem: Problem, checks: list[Check]) -> tuple[str, ...]:
    """A sentence for each kind of data that has such a part."""
    tests = {
        "equation": problem.material_switches,
        "initial": problem.initial_switches,
        "boundary": problem.boundary_switches,
    }
    found = []
    for place, kinds in KINDS.items():
        if tests[place] and problem.setting.dim <= MOST_AXES:
            used = checks[:1] if place == "initial" else checks
            seen = [c.points for check in used for c in check.constraints if c.kind in kinds]
            found.append(_unseen(problem, place, tests[place], np.concatenate(seen)) if seen else None)
    return tuple(filter(None, found))
