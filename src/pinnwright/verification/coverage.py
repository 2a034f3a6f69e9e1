"""A search for parts of the data that the check points never saw.

Data that switch formula on a small set, as where(abs(x - t) < 1e-5, ...) does, leave no trace in the residual
unless a point falls there. Newton's method finds the edges of such a set however small it is.
"""

from __future__ import annotations

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import quote
from pinnwright.geometry.outline import Level
from pinnwright.geometry.patches import LOW_DIMENSION
from pinnwright.geometry.shapes import Sphere
from pinnwright.language.evaluation import Program, values
from pinnwright.language.nodes import TESTS, Node, walk
from pinnwright.language.tests import levels_of
from pinnwright.problem import regions
from pinnwright.problem.problem import Problem
from pinnwright.verification.evidence import Check

STEP = 2e-8  # how far from an edge its two sides are looked at, in unit coordinates
ENOUGH = 2  # check points in a part
STARTS = 24  # of Newton's method, among the check points and again where a formula may hide a zero
# On the boundary the first steps may cross to another face. The others keep to it, or a shallow cap is never reached.
NEWTON_STEPS, FREE_STEPS, LEAST_ANGLE = 30, 8, 1e-4
MOST_AXES = 200  # a step costs their square
MOST_LEVELS = 24  # more come from tables, whose pieces are continuous
KINDS = {"equation": ("interior",), "initial": ("initial", "velocity"), "boundary": ("value", "flux")}


def _with_slope(level: Level, points: Array, axes: int) -> tuple[Array, Array]:
    shifts = STEP * np.eye(axes, points.shape[1])
    values = level(np.concatenate([points, *(points + shifts[:, None])])).reshape(axes + 1, -1)
    return values[0], (values[1:] - values[0]).T / STEP


def onto(level: Level, points: Array, axes: int, along: Level | None = None) -> Array:
    """One Newton step towards a zero set, in the first `axes` coordinates, and perhaps `along` another set."""
    value, slope = _with_slope(level, points, axes)
    if along is not None:
        normal = _with_slope(along, points, axes)[1]
        tangential = slope - normal * (slope * normal).sum(axis=1, keepdims=True)
        is_oblique = np.linalg.norm(tangential, axis=1) > LEAST_ANGLE * np.linalg.norm(slope, axis=1)
        slope = np.where(is_oblique[:, None], tangential, slope)
    with np.errstate(all="ignore"):
        step = np.nan_to_num(slope * (value / (slope**2).sum(axis=1))[:, None], posinf=0, neginf=0)
    return points - np.pad(step.clip(-2, 2), ((0, 0), (0, points.shape[1] - axes)))


def _witnesses(problem: Problem, place: str, levels: list[Level], starts: Array) -> Array:
    """Points of the domain, its boundary or its start, just either side of each zero set and of their crossings."""
    setting, rng = problem.setting, np.random.default_rng(0)
    axes = setting.space_dim if place == "initial" else setting.dim

    def outline(points: Array) -> Array:
        return setting.body.shape.level(points[:, : setting.space_dim])

    def kept_in_place(points: Array) -> Array:
        return onto(outline, points, setting.space_dim) if place == "boundary" else points

    found, crossing = [], starts
    for level in levels:
        points = np.concatenate([starts, crossing])
        for step in range(NEWTON_STEPS):
            along = outline if place == "boundary" and step >= FREE_STEPS else None
            points, before = kept_in_place(onto(level, points, axes, along)), points
            if np.abs(points - before).max() < STEP / 10:
                break
        crossing = points[len(starts) :]
        points = np.tile(points, (4, 1))
        points[:, :axes] += 5 * STEP * rng.uniform(-1, 1, (len(points), axes))
        found.append(kept_in_place(kept_in_place(points)))
    points = np.concatenate(found)
    inside = np.abs(outline(points)) < 1e-12 if place == "boundary" else outline(points) < -STEP
    if setting.timed and place != "initial":
        inside &= np.abs(points[:, -1] - 0.5) < 0.5
    return points[inside & setting.contains(points)]


def _unseen(problem: Problem, place: str, tests: list[Node], seen: Array) -> str | None:
    frame = problem.frame
    parts = [n for n in walk(tests) if n.op in TESTS and n.free and n.ops.isdisjoint({"==", "normal"})]
    levels = {level: regions.level_function(level, frame) for level in levels_of(parts)}
    if not parts or not len(seen) or len(levels) > MOST_LEVELS:
        return None
    starts = [seen[:: max(1, len(seen) // STARTS)]]
    if seen.shape[1] <= LOW_DIMENSION + 1:
        for level in levels:
            hidden = regions.hidden_zeros(level, frame)
            hidden = hidden[:: max(1, len(hidden) // STARTS)]
            is_used = [level.depends_on(axis) for axis in range(seen.shape[1])]
            starts.append(np.where(is_used, hidden, np.resize(starts[0], hidden.shape)))
    points = _witnesses(problem, place, list(levels.values()), np.concatenate(starts))
    program = Program.of(parts)
    for part, there, here in zip(
        parts, program(frame.to_user(points)), program(frame.to_user(seen)), strict=True
    ):
        clear = np.all(
            [np.abs(levels[level](points)) > 1e-14 + frame.grain for level in levels_of([part])], axis=0
        )
        for truth in (True, False):
            if (
                np.sum(here == truth) < min(ENOUGH, len(seen) // 4)
                and (hidden := clear & (there == truth)).any()
            ):
                origin = problem.setting.scope.origins.get(part)
                return (
                    f"The {place} data change, with {quote(origin.text) if origin else 'a test'}, in a part around "
                    f"{problem.setting.describe(points[hidden][0])} that is too small for the points to see."
                )
    return None


def undefined_parts(problem: Problem, checks: list[Check]) -> tuple[str, ...]:
    """A sentence if the equation has no value beyond the zero of a root or a logarithm. Fits leave such points out."""
    formulas, frame = problem.equation.form.expressions, problem.frame
    arguments = [
        node.args[0]
        for node in walk(formulas)
        if node.free
        and (node.op == "log" or (node.op == "^" and node.args[1].is_number and node.args[1].value % 1))
    ]
    seen = [
        c.points
        for check in checks[:: 1 + len(checks) // STARTS]
        for c in check.constraints
        if c.kind == "interior"
    ]
    if not (arguments and seen) or problem.setting.is_high or isinstance(problem.setting.domain, Sphere):
        return ()
    starts = np.concatenate(seen)
    levels = [regions.level_function(argument, frame) for argument in arguments[:MOST_LEVELS]]
    with np.errstate(all="ignore"):
        points = _witnesses(problem, "equation", levels, starts[:: max(1, len(starts) // STARTS)])
        is_beyond = np.any([level(points) < 0 for level in levels], axis=0)
        has_none = np.any([np.isnan(values(formula, frame.to_user(points))) for formula in formulas], axis=0)
    if not (found := is_beyond & has_none).any():
        return ()
    place = problem.setting.describe(points[found][0])
    return (
        f"The equation has no value around {place}, where it takes a root or a logarithm of a negative number.",
    )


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
