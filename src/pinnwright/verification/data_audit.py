"""The audit of a network against data that its check points never saw, and which so leave no trace in its residual.

There are three kinds: a part that a test picks out, as where(abs(x - t) < 1e-5, ...) does; a narrow feature of a
formula or a table, which `problem/interval_search.py` finds; and in high dimension a peak that is wide along each
axis, but still fills almost none of the volume. The cells use the same search to refine, in `cells/data_audit.py`.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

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
    parts, features = unseen_parts(problem, checks), _narrow_features(problem, field, checks)
    return [*parts, *features, *unseen_peaks(problem, field, checks)]


def _forms(problem: Problem) -> list[tuple[str, Form]]:
    """Return the equation and the conditions, each after its place."""
    forms = [("equation", problem.equation.form), *(("initial", c.form) for c in problem.placed("initial"))]
    return forms + [("boundary", c.form) for c in problem.boundary.conditions if c.place != "periodic"]


def _sampled(checks: list[Check], place: str, form: Form) -> tuple[Array, ...]:
    """Return the check points of a form, its data there and its residuals; or nothing if it has none."""
    found = [
        (constraint.points, constraint.target, np.where(constraint.weight > 0, residual, 0.0))
        for check in (checks[:1] if place == "initial" else checks)
        for constraint, residual in zip(check.constraints, check.residuals, strict=True)
        if constraint.label == form.text and len(residual)
    ]
    return tuple(map(np.concatenate, zip(*found, strict=True)))


def _narrow_features(problem: Problem, field: Field, checks: list[Check]) -> Iterator[str]:
    """Yield a sentence for each set of witnesses at one of which the residual stands out."""
    for place, form in _forms(problem):
        for witnesses in witnesses_of(form.expressions, problem.setting, float(place != "initial")):
            if not witnesses.is_complete:
                yield CAPPED.format(quote(form.text))
            elif len(witnesses.points) and (sampled := _sampled(checks, place, form)):
                seen, targets, residuals = sampled
                others = seen[np.random.default_rng(0).integers(len(seen), size=len(witnesses.points))]
                points = np.where(np.isnan(witnesses.points[0]), others, witnesses.points)
                for pole in (own for own in problem.features if own.is_singular):
                    points = points[~(pole.lengths(points).min(axis=1) <= AT_A_POLE * pole.width)]
                points, _, misses = _residuals(problem, field, place, form, points)
                usual = STANDS_OUT * np.abs(residuals).max() + DATA_ROUNDING * np.abs(targets).max()
                if (misses > usual).any():
                    yield MISSED.format(quote(form.text), problem.setting.describe(points[misses.argmax()]))


def _residuals(problem: Problem, field: Field, place: str, form: Form, points: Array) -> tuple[Array, ...]:
    """Move some points to where a form holds. Return those that get there, its data and the size of its residual."""
    setting, outline, facing = problem.setting, outline_of(problem.setting), None
    if place == "boundary" and len(points):
        for _ in range(PROJECTIONS):
            points = onto(outline, points, setting.space_dim)
        normals = outward_normals(setting, points)
        is_own = np.array([*(own.text == form.text for own in problem.boundary.conditions), False])
        holds = is_own[problem.boundary.which(points, normals)] & setting.contains(points)
        holds &= np.abs(outline(points)) < ON_BOUNDARY + problem.frame.clearance
        points, facing = points[holds], problem.frame.user_normals(normals[holds])[0]
    if not len(points := points[setting.contains(points)]):
        return points, np.zeros(0), np.zeros(0)
    with np.errstate(all="ignore"):
        rows, target = form.rows(points, facing)
        return points, target, np.abs(np.nan_to_num(field.apply(rows) - target, posinf=0, neginf=0))


def unseen_parts(problem: Problem, checks: list[Check]) -> tuple[str, ...]:
    """A sentence for each kind of data with a part that a test picks out, and that too few check points lie in."""
    found = list[str]()
    switches = problem.material_switches, problem.initial_switches, problem.boundary_switches
    for (place, kinds), tests in zip(KINDS.items(), switches, strict=True):
        used = checks[:1] if place == "initial" else checks
        seen = [c.points for check in used for c in check.constraints if c.kind in kinds and len(c)]
        if tests and seen and problem.setting.dim <= MOST_AXES:
            found += itertools.islice(_unseen(problem, place, tests, np.concatenate(seen)), 1)
    return tuple(found)


def _unseen(problem: Problem, place: str, tests: list[Node], seen: Array) -> Iterator[str]:
    frame = problem.frame
    parts = [n for n in walk(tests) if n.op in TESTS and n.free and n.ops.isdisjoint({"==", "normal"})]
    levels = {level: regions.level_function(level, frame) for level in levels_of(parts)}
    if not parts or len(levels) > MOST_LEVELS:
        return
    points, program = either_side(problem.setting, place, list(levels), seen), Program.of(parts)
    is_clear = {level: np.abs(own(points)) > 1e-14 + frame.grain for level, own in levels.items()}
    truths = program(frame.to_user(points)), program(frame.to_user(seen))
    for part, there, here in zip(parts, *truths, strict=True):
        for truth in (True, False):
            hidden = (there == truth) & np.all([is_clear[level] for level in levels_of([part])], axis=0)
            if hidden.any() and np.sum(here == truth) < min(ENOUGH, len(seen) // 4):
                origin = problem.setting.scope.origins.get(part)
                yield (
                    f"The {place} data change, with {quote(origin.text) if origin else 'a test'}, in a part around "
                    f"{problem.setting.describe(points[hidden][0])} that is too small for the points to see."
                )


def unseen_peaks(problem: Problem, field: Field, checks: list[Check]) -> Iterator[str]:
    """Yield a sentence for the source or the initial data, if they have a peak that the fit lacks."""
    setting = problem.setting
    if not setting.is_high or setting.dim > MOST_DIMENSIONS or problem.statement.noisy_texts:
        return
    for place, form in _forms(problem):
        if place == "boundary" or not (form.target.free and (sampled := _sampled(checks, place, form))):
            continue
        _, targets, residuals = sampled
        tops = [_highest(node, problem, float(place != "initial")) for node in (form.target, -form.target)]
        points, peaks, misses = _residuals(problem, field, place, form, np.array(tops))
        heights = np.maximum(peaks - targets.max(), targets.min() - peaks)
        is_slope = (np.abs(points[:, : setting.space_dim]) > EDGE).any(axis=1)
        is_peak = heights > np.where(is_slope, TOWERS * np.ptp(targets), 0)
        is_lacking = misses > np.maximum(LACKING * heights, PEAK_STANDS_OUT * np.abs(residuals).max())
        for point in points[is_peak & is_lacking][:1]:
            yield (
                f"The data in {quote(form.text)} peak around {setting.describe(point)}, far from every sample point, "
                "and the fit does not follow them there."
            )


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
