"""The lines along which a kink travels in one dimension of space, where waves have one speed in each layer.

A kink starts wherever the data change formula or one condition meets another, and is reflected and passed on at
each wall and interface. Between these lines the solution is smooth.
"""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.calculus import derivative
from pinnwright.language.evaluation import Program, values
from pinnwright.language.nodes import ZERO
from pinnwright.problem.conditions import BARE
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
    if not (marks or problem.moments) and _suits_the_walls(problem):  # whole tiles carry a smooth wave better
        return []
    if any(seam.axis is None for seam in (*layers, *marks)):
        return []
    if not all(is_stepwise(c) and not c.depends_on(1) for c in leading):
        return []
    walls = _places(layers)
    speeds = [_speeds(problem, (left + right) / 2) for left, right in itertools.pairwise(walls)]
    ends = walls[1:-1] if is_periodic and _has_smooth_ends(problem) else walls
    pending = {(x, 0.0) for x in (*ends, *_places(marks))} | {(x, t) for x in walls for t in problem.moments}
    done, found = set[tuple[float, float]](), list[Seam]()
    while pending and len(found) <= MOST_LINES:
        x, t = pending.pop()
        key = round(x, DIGITS), round(t, DIGITS)
        if key in done or key[1] >= 1:
            continue
        done.add(key)
        if is_periodic and abs(key[0]) == 1:
            pending.add((-x, t))
        for (left, right), own in zip(itertools.pairwise(walls), speeds, strict=True):
            if not left <= x <= right:
                continue
            for speed in own:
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


def _initial_points() -> Array:
    """Unit points across the domain at the first time, both ends among them."""
    return np.column_stack([np.linspace(-1, 1, SURVEY), np.zeros(SURVEY)])


def _suits_the_walls(problem: Statement) -> bool:
    """Whether the conditions have no data, and the initial data and their curvatures meet them."""
    points = _initial_points()
    user, ends, normals = problem.frame.to_user(points), points[[0, -1]], np.array([[-1.0], [1.0]])
    conditions = problem.boundary.which(ends, normals)
    for end, normal, index, which in zip(ends, normals, (0, -1), conditions, strict=True):
        if which == BARE or problem.boundary.conditions[which].place == "periodic":
            return False
        form = problem.boundary.conditions[which].form
        terms = form.linearised(end[None], normal[None])[0]
        if form.target is not ZERO or any(1 in axes for _, axes, _ in terms):
            return False
        for condition, order in itertools.product(problem.placed("initial"), (0, 2)):
            slopes = (
                functools.reduce(derivative, (0,) * (order + len(axes)), condition.form.target)
                for _, axes, _ in terms
            )
            parts = np.array(
                [c * values(slope, user) for (_, _, c), slope in zip(terms, slopes, strict=True)]
            )
            if not abs(parts[:, index].sum()) <= SMOOTH_ENDS * np.abs(parts).max():
                return False
    return True


def _has_smooth_ends(problem: Statement) -> bool:
    points = problem.frame.to_user(_initial_points())
    targets = [condition.form.target for condition in problem.placed("initial")]
    data = Program.of([*targets, *(derivative(target, 0) for target in targets)])(points)
    table = np.array([np.broadcast_to(part, SURVEY) for part in data])
    return bool((np.abs(table[:, 0] - table[:, -1]) <= SMOOTH_ENDS * np.abs(table).max(axis=1)).all())
