"""Narrow parts of the data that a fit lacks, though its residual at the check points is small."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.atlas import NOWHERE
from pinnwright.clock import OutOfTime, until
from pinnwright.errors import quote
from pinnwright.least_squares.mosaic import Mosaic
from pinnwright.linalg.team import now
from pinnwright.discrete.sources import of_mosaic
from pinnwright.problem.coupled import Coupled
from pinnwright.problem.features import Feature
from pinnwright.problem.forms import Form, State
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field, Source
from pinnwright.problem.witnesses import witnesses_of
from pinnwright.verification.evidence import Check
from pinnwright.verification.zero_sets import onto, outline_of, outward_normals

STANDS_OUT = 10.0  # times the largest residual at the check points; a smaller miss is like those they show
ROUNDING = 1e-11  # of the data's size
ON_BOUNDARY = 1e-11
WIDTHS = np.geomspace(1e-8, 0.1, 24)  # the first step that halves the residual gives a feature's width
MOST_MISSED = 200  # places that are followed; a further search finds the rest
SEEN = 3.0  # widths from a feature that was followed, within which the check points have seen the data
AT_A_POLE = 10.0  # the same for a singular feature, whose width is the least that is ever followed
GRADING = 3.0  # the distance from a feature over the length scale that it adds there
PROJECTIONS = 4  # Newton steps onto the boundary, from a point that is near it

BRIEF = 0.2  # seconds that the search has however late it is
UNSEARCHED = "There was no time to search the data for narrow peaks."
CAPPED = "The search for narrow peaks in {} stopped at its limit."
MISSED = "The data in {} change sharply around {}, and the fit does not."


class Unresolved(NamedTuple):
    doubt: str
    feature: Feature | None  # for cells to follow; None if the search stopped at its cap


def unresolved_data(problem: Problem, field: Field, checks: Sequence[Check]) -> Iterator[Unresolved]:
    if problem.noisy_texts:
        return
    forms = [("equation", problem.equation.form), *(("initial", c.form) for c in problem.placed("initial"))]
    forms += [("boundary", c.form) for c in problem.boundary.conditions if c.place != "periodic"]
    for place, form in forms:
        last_time = 0.0 if place == "initial" else 1.0
        for witnesses in witnesses_of(form.expressions, problem.setting, last_time):
            if not witnesses.is_complete:
                yield Unresolved(CAPPED.format(quote(form.text)), None)
            elif len(witnesses.points) and (
                feature := _missed(problem, field, checks, place, form, witnesses.points)
            ):
                where = problem.setting.describe(feature.points[0])
                yield Unresolved(MISSED.format(quote(form.text), where), feature)


def unresolved_in_system(problem: Coupled, field: Mosaic, largest: Array, cutoff: float) -> Iterator[str]:
    """The same for the equations of a coupled problem, given the `largest` residual of each at the check points."""
    setting, source = problem.setting, of_mosaic(field, problem.frame)
    try:
        with until(max(cutoff, now() + BRIEF)), np.errstate(all="ignore"):
            for form, seen in zip(problem.equations, largest, strict=True):
                for witnesses, is_complete in witnesses_of([form.smooth], setting, 1.0):
                    others = np.resize(setting.scatter(200), witnesses.shape)
                    points = np.where(np.isnan(witnesses), others, witnesses)
                    points = points[setting.contains(points) & (field.atlas.locate(points)[0] != NOWHERE)]
                    if not is_complete:
                        yield CAPPED.format(quote(form.text))
                    elif len(points):
                        misses = np.abs(form.residual(points, None, None, _state(source, points)))
                        if (misses := np.nan_to_num(misses, posinf=0)).max() > STANDS_OUT * seen:
                            yield MISSED.format(quote(form.text), setting.describe(points[misses.argmax()]))
    except OutOfTime:
        yield UNSEARCHED


def _state(source: Source, points: Array) -> State:
    return lambda partial: source(partial.axes, points, None)[partial.unknown]


def _missed(
    problem: Problem, field: Field, checks: Sequence[Check], place: str, form: Form, witnesses: Array
) -> Feature | None:
    sampled = [
        (constraint, residual[constraint.weight > 0])
        for check in (checks[:1] if place == "initial" else checks)
        for constraint, residual in zip(check.constraints, check.residuals, strict=True)
        if constraint.label == form.text
    ]
    if not sampled:
        return None
    others = np.concatenate([constraint.points for constraint, _ in sampled])
    others = others[np.random.default_rng(0).integers(len(others), size=len(witnesses))]
    is_used = ~np.isnan(witnesses[0])
    points = np.where(is_used, witnesses, others)
    for feature in problem.features:  # where data are infinite, so is any fit's residual
        if isinstance(feature.lengths, _Nearest):
            reach = 1 + SEEN / GRADING
        elif feature.is_singular:
            reach = AT_A_POLE
        else:
            continue
        points = points[~(feature.lengths(points).min(axis=1) <= reach * feature.width)]
    points, misses = _residuals(problem, field, place, form, points)
    largest = max(np.abs(residual).max(initial=0) for _, residual in sampled)
    size = max(np.abs(constraint.target).max(initial=0) for constraint, _ in sampled)
    worst = np.argsort(-misses)[: np.count_nonzero(misses > STANDS_OUT * largest + ROUNDING * size)]
    if not len(worst):
        return None
    points, misses = points[worst[:MOST_MISSED]], misses[worst[:MOST_MISSED]]
    width = _width(problem, field, place, form, points[0], misses[0], is_used)
    none = np.zeros((0, problem.setting.space_dim))
    return Feature(form.text, place, _Nearest(points, is_used, width), width, points, none, none)


def _width(
    problem: Problem, field: Field, place: str, form: Form, peak: Array, miss: float, is_used: Array
) -> float:
    """The shortest step along a used axis that halves the residual at a peak, or else the longest."""
    axes = np.eye(len(peak))[is_used]
    steps = np.multiply.outer(WIDTHS, np.vstack([axes, -axes])).reshape(-1, len(peak))
    _, beside = _residuals(problem, field, place, form, peak + steps)
    has_fallen = ((beside > 0) & (beside < miss / 2)).reshape(len(WIDTHS), -1).any(axis=1)
    return float(WIDTHS[has_fallen][0] if has_fallen.any() else WIDTHS[-1])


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


@dataclass(frozen=True, eq=False)
class _Nearest:
    """The length scale round some places, along the axes that matter."""

    places: Array
    is_used: Array
    width: float

    def __call__(self, points: Array) -> Array:
        offsets = (points[:, None] - self.places)[..., self.is_used]
        return np.linalg.norm(offsets, axis=2).min(axis=1, keepdims=True) / GRADING + self.width
