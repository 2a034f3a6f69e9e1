"""The lines along which a kink travels in one dimension of space, where waves have one speed in each layer.

A kink starts wherever the data change formula or one condition meets another, and is reflected and passed on at
each wall and interface. Between these lines the solution is smooth.
"""

from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.calculus import derivative
from pinnwright.language.evaluation import Program
from pinnwright.problem.equation import is_stepwise
from pinnwright.problem.forms import dense
from pinnwright.problem.seams import Seam, segment
from pinnwright.problem.statement import Statement

MOST_LINES = 200  # among several layers they multiply without end, and none is then followed
DIGITS = 10  # lines that start this near to one another are one
SMOOTH_ENDS = 1e-10  # of the initial data: a smaller mismatch across periodic ends starts no kink
SURVEY = 101  # points, which give the size of those data


def characteristics(problem: Statement, layers: Sequence[Seam], marks: Sequence[Seam]) -> list[Seam]:
    """`layers` are the seams of the walls and materials, and `marks` those of the initial data."""
    form, is_periodic = problem.equation.form, bool(problem.placed("periodic"))
    leading = [c for axes, c in form.coefficients.items() if len(axes) == form.order]
    if not (problem.carries_waves and problem.setting.space_dim == 1):
        return []
    if not (
        marks or problem.moments
    ):  # smooth data seldom kink at a wall, and whole tiles carry waves better
        return []
    if any(seam.axis is None for seam in (*layers, *marks)):
        return []
    if not all(is_stepwise(c) and not c.depends_on(1) for c in leading):
        return []
    walls = _places(layers)
    speeds = [_speeds(problem, (left + right) / 2) for left, right in zip(walls, walls[1:], strict=False)]
    ends = walls[1:-1] if is_periodic and _has_smooth_ends(problem) else walls
    pending = {(x, 0.0) for x in (*ends, *_places(marks))} | {(x, t) for x in walls for t in problem.moments}
    done, found = set[tuple[float, float]](), list[Seam]()
    while pending and len(found) <= MOST_LINES:
        x, t = pending.pop()
        if (key := (round(x, DIGITS), round(t, DIGITS))) in done or key[1] >= 1:
            continue
        done.add(key)
        if is_periodic and abs(key[0]) == 1:
            pending.add((-x, t))
        for left, right, own in zip(walls, walls[1:], speeds, strict=False):
            for speed in own if left <= x <= right else ():
                if (wall := right if speed > 0 else left) != x:
                    end = wall, t + (wall - x) / speed
                    found.append(segment(np.array([x, t]), np.array(end)))
                    pending.add(end)
    return found if len(found) <= MOST_LINES else []


def _places(seams: Sequence[Seam]) -> list[float]:
    """Of those that stay where they are, within the domain's bounds."""
    places = np.array([seam.extents[0, 0, 0] for seam in seams if seam.axis == 0])
    return np.unique(places.clip(-1, 1)).tolist()


def _speeds(problem: Statement, place: float) -> list[float]:
    """In unit coordinates; none outside the domain."""
    point = np.array([[place, 0.5]])
    if not problem.setting.contains(point)[0]:
        return []
    (matrix,), (drift,), _ = dense(problem.equation.form.rows(point)[0])
    symbol = [matrix[1, 1], -2 * matrix[0, 1], matrix[0, 0]] if matrix.any() else [drift[1], -drift[0]]
    return [float(speed.real) for speed in np.roots(symbol) if speed.real and not speed.imag]


def _has_smooth_ends(problem: Statement) -> bool:
    points: Array = problem.frame.to_user(np.column_stack([np.linspace(-1, 1, SURVEY), np.zeros(SURVEY)]))
    targets = [condition.form.target for condition in problem.placed("initial")]
    data = Program.of([*targets, *(derivative(target, 0) for target in targets)])(points)
    values = np.array([np.broadcast_to(part, SURVEY) for part in data])
    return bool((np.abs(values[:, 0] - values[:, -1]) <= SMOOTH_ENDS * np.abs(values).max(axis=1)).all())
