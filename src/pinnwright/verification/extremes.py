"""In high dimension, a search for peaks of the data that lie far from every sample point.

A bump that is wide along each axis still fills almost none of the volume. Interval ranges lead to it.
"""

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import quote
from pinnwright.language.nodes import Node
from pinnwright.language.ranges import range_of
from pinnwright.problem.forms import Form
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field
from pinnwright.verification.evidence import Check

HALVINGS = 8  # anything narrower than the last box is a feature, which is found from its formula
MOST_DIMENSIONS = 300  # each halving takes two boxes for each axis, so the cost is their square
EDGE = 1 - 2.0 ** (1 - HALVINGS)  # a search that ends beyond this has climbed to the boundary
TOWERS = 10.0  # times the sampled range; a lesser height at the boundary is a slope that the samples show
MISSED = 0.5  # a fit that is off by this share of a peak's height does not have the peak
STANDS_OUT = 3.0  # times the largest sampled residual; a smaller miss is within the bars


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
        is_unseen = is_peak & (misses > MISSED * heights) & (misses > STANDS_OUT * np.abs(residuals).max())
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
