"""The audit of a network against data that its check points never saw, and which so leave no trace in its residual.

There are three kinds: a part that a test picks out, as where(abs(x - t) < 1e-5, ...) does; a narrow feature of a
formula or a table, which `problem/interval_search.py` finds; and in high dimension a peak that is wide along each
axis, but still fills almost none of the volume. The cells use the same search to refine, in `cells/data_audit.py`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import quote
from pinnwright.language.comparisons import levels_of
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import TESTS, Node, walk
from pinnwright.language.ranges import range_of
from pinnwright.problem import regions
from pinnwright.problem.forms import Form
from pinnwright.problem.interval_search import witnesses_of
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field
from pinnwright.verification.evidence import Check
from pinnwright.verification.zero_sets import (
    MOST_AXES,
    MOST_LEVELS,
    either_side,
    onto,
    outline_of,
    outward_normals,
)

STANDS_OUT = 10.0  # times the largest residual at the check points; a smaller miss is like those they show
DATA_ROUNDING = 1e-11  # of the data's size
ON_BOUNDARY = 1e-11
AT_A_POLE = 10.0  # widths from a singular feature, within which the check points have seen the data
PROJECTIONS = 4  # Newton steps onto the boundary, from a point that is near it

BRIEF = 0.2  # seconds that the search has however late it is
UNSEARCHED = "There was no time to search the data for narrow peaks."
CAPPED = "The search for narrow peaks in {} stopped at its limit."
MISSED = "The data in {} change sharply around {}, and the fit does not."
ENOUGH = 2  # check points in a part
KINDS = {"equation": ("interior",), "initial": ("initial", "velocity"), "boundary": ("value", "flux")}
HALVINGS = 8  # anything narrower than the last box is a feature, which is found from its formula
MOST_DIMENSIONS = 300  # each halving takes two boxes for each axis, so the cost is their square
EDGE = 1 - 2.0 ** (1 - HALVINGS)  # a search that ends beyond this has climbed to the boundary
TOWERS = 10.0  # times the sampled range; a lesser height at the boundary is a slope that the samples show
LACKING = 0.5  # a fit that is off by this share of a peak's height does not have the peak
PEAK_STANDS_OUT = 3.0  # times the largest sampled residual; a smaller miss is within the bars


def unseen_data(problem: Problem, field: Field, checks: list[Check]) -> list[str]:
    """A sentence for each part of the data that a fit's check points missed, and that the fit lacks."""
    return [
        *unseen_parts(problem, checks),
        *_narrow_features(problem, field, checks),
        *unseen_peaks(problem, field, checks),
    ]


def _narrow_features(problem: Problem, field: Field, checks: Sequence[Check]) -> Iterator[str]:
    forms = [("equation", problem.equation.form), *(("initial", c.form) for c in problem.placed("initial"))]
    forms += [("boundary", c.form) for c in problem.boundary.conditions if c.place != "periodic"]
    for place, form in forms:
        last_time = 0.0 if place == "initial" else 1.0
        for witnesses in witnesses_of(form.expressions, problem.setting, last_time):
            if not witnesses.is_complete:
                yield CAPPED.format(quote(form.text))
            elif len(witnesses.points):
                for point in _missed(problem, field, checks, place, form, witnesses.points):
                    yield MISSED.format(quote(form.text), problem.setting.describe(point))


def _missed(
    problem: Problem, field: Field, checks: Sequence[Check], place: str, form: Form, witnesses: Array
) -> Array:
    """The witness at which the residual stands out most, as a row; or no row."""
    sampled = [
        (constraint, residual[constraint.weight > 0])
        for check in (checks[:1] if place == "initial" else checks)
        for constraint, residual in zip(check.constraints, check.residuals, strict=True)
        if constraint.label == form.text
    ]
    if not sampled:
        return witnesses[:0]
    others = np.concatenate([constraint.points for constraint, _ in sampled])
    others = others[np.random.default_rng(0).integers(len(others), size=len(witnesses))]
    is_used = ~np.isnan(witnesses[0])
    points = np.where(is_used, witnesses, others)
    for feature in problem.features:  # where data are infinite, so is any fit's residual
        if feature.is_singular:
            points = points[~(feature.lengths(points).min(axis=1) <= AT_A_POLE * feature.width)]
    points, misses = _residuals(problem, field, place, form, points)
    largest = max(np.abs(residual).max(initial=0) for _, residual in sampled)
    size = max(np.abs(constraint.target).max(initial=0) for constraint, _ in sampled)
    worst = np.argsort(-misses)[: np.count_nonzero(misses > STANDS_OUT * largest + DATA_ROUNDING * size)]
    return points[worst[:1]]


def _residuals(problem: Problem, field: Field, place: str, form: Form, points: Array) -> tuple[Array, Array]:
    """The points, moved to where the form may hold, and the size of its residual; zero where it does not hold."""
    setting, outline, normals = problem.setting, outline_of(problem.setting), None
    misses, holds = np.zeros(len(points)), np.full(len(points), True)
    if place == "boundary" and len(points):
        for _ in range(PROJECTIONS):
            points = onto(outline, points, setting.space_dim)
        normals = outward_normals(setting, points)
        which = problem.boundary.which(points, normals)
        is_own = np.array(
            [*(condition.text == form.text for condition in problem.boundary.conditions), False]
        )
        holds = is_own[which] & (np.abs(outline(points)) < ON_BOUNDARY + problem.frame.clearance)
    holds &= setting.contains(points)
    if holds.any():
        with np.errstate(all="ignore"):
            facing = None if normals is None else problem.frame.user_normals(normals[holds])[0]
            rows, target = form.rows(points[holds], facing)
            misses[holds] = np.abs(np.nan_to_num(field.apply(rows) - target, posinf=0, neginf=0))
    return points, misses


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


def unseen_peaks(problem: Problem, field: Field, checks: list[Check]) -> tuple[str, ...]:
    """A sentence for the source or the initial data, if they have a peak that the fit lacks."""
    setting, found = problem.setting, []
    if not setting.is_high or setting.dim > MOST_DIMENSIONS or problem.statement.noisy_texts:
        return ()
    data = [(problem.equation.form, 1.0), *((condition.form, 0.0) for condition in problem.placed("initial"))]
    for form, last_time in data:
        sampled = [
            (constraint.target, residual)
            for check in (checks if last_time else checks[:1])
            for constraint, residual in zip(check.constraints, check.residuals, strict=True)
            if constraint.label == form.text
        ]
        if not form.target.free or not sampled:
            continue
        targets, residuals = map(np.concatenate, zip(*sampled, strict=True))
        points = np.array([_highest(node, problem, last_time) for node in (form.target, -form.target)])
        points = points[setting.contains(points)]
        heights, misses = _misses(form, field, points, targets)
        is_slope = (np.abs(points[:, : setting.space_dim]) > EDGE).any(axis=1)
        is_peak = heights > np.where(is_slope, TOWERS * np.ptp(targets), 0)
        is_unseen = (
            is_peak & (misses > LACKING * heights) & (misses > PEAK_STANDS_OUT * np.abs(residuals).max())
        )
        found += [
            f"The data in {quote(form.text)} peak around {setting.describe(point)}, far from every sample point, "
            "and the fit does not follow them there."
            for point in points[is_unseen][:1]
        ]
    return tuple(found)


def _misses(form: Form, field: Field, points: Array, targets: Array) -> tuple[Array, Array]:
    """How far the data at the points lie beyond those sampled, and the residuals there."""
    if not len(points):
        return np.zeros(0), np.zeros(0)
    with np.errstate(all="ignore"):
        rows, target = form.rows(points)
        heights = np.maximum(target - targets.max(), targets.min() - target)
        return np.where(np.isfinite(target), heights, 0), np.abs(field.apply(rows) - target)


def _highest(node: Node, problem: Problem, last_time: float) -> Array:
    """A unit point at which an expression is high: on each axis, the half that may reach higher is kept."""
    dim, space = problem.setting.dim, problem.setting.space_dim
    low, high = np.full(dim, -1.0), np.ones(dim)
    low[space:], high[space:] = 0.0, last_time
    axes = np.eye(dim, dtype=bool)
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        lows = np.vstack([np.tile(low, (dim, 1)), np.where(axes, middle, low)])
        highs = np.vstack([np.where(axes, middle, high), np.tile(high, (dim, 1))])
        ends = problem.frame.to_user(lows), problem.frame.to_user(highs)
        lower, upper = range_of(node, np.minimum(*ends), np.maximum(*ends)).high.reshape(2, dim)
        is_upper = np.where(upper == lower, middle < 0, upper > lower)  # a tie goes towards the centre
        low, high = np.where(is_upper, middle, low), np.where(is_upper, high, middle)
    return (low + high) / 2
