"""Narrow parts of the data that a fit lacks, though its residual at the check points is small."""

from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import quote
from pinnwright.problem.forms import Form
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field
from pinnwright.problem.witnesses import witnesses_of
from pinnwright.verification.evidence import Check
from pinnwright.verification.zero_sets import onto, outline_of, outward_normals

STANDS_OUT = 10.0  # times the largest residual at the check points; a smaller miss is like those they show
ROUNDING = 1e-11  # of the data's size
ON_BOUNDARY = 1e-11
AT_A_POLE = 10.0  # widths from a singular feature, within which the check points have seen the data
PROJECTIONS = 4  # Newton steps onto the boundary, from a point that is near it

BRIEF = 0.2  # seconds that the search has however late it is
UNSEARCHED = "There was no time to search the data for narrow peaks."
CAPPED = "The search for narrow peaks in {} stopped at its limit."
MISSED = "The data in {} change sharply around {}, and the fit does not."


def unresolved_data(problem: Problem, field: Field, checks: Sequence[Check]) -> Iterator[str]:
    if problem.statement.noisy_texts:
        return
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
    worst = np.argsort(-misses)[: np.count_nonzero(misses > STANDS_OUT * largest + ROUNDING * size)]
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
