"""The corners of a plane boundary at which an unknown's given value jumps."""

import numpy as np

from pinnwright.arrays import Array
from pinnwright.problem.layout import Layout
from pinnwright.problem.sides import at_time

BESIDE = 1e-6  # of a side's length, from its end
JUMP = 1e-3  # of the largest given value; smooth data change by far less so near a corner


def clashes_of(layout: Layout) -> Array:
    """Return the corners at which the initial and boundary data clash, as (k, 2) unit points."""
    problem = layout.statement
    if problem.setting.space_dim != 2 or not layout.sides:
        return np.zeros((0, problem.setting.space_dim))
    placed = [side.patch.place(np.array([[BESIDE], [0.5], [1 - BESIDE]])) for side in layout.sides]
    points, normals = (np.concatenate([own[part] for own in placed]) for part in (0, 2))
    middles, full = np.repeat(points[1::3], 3, axis=0), at_time(points, problem.setting)
    covered = problem.boundary.cover(at_time(middles, problem.setting), np.repeat(normals[1::3], 3, axis=0))
    given = np.full((problem.setting.count, len(points)), np.nan)
    for condition, own in zip(problem.boundary.conditions, covered, strict=True):
        form = condition.form
        if own.any() and form.is_linear and len(form.jacobian) == 1 and not form.order:
            user_normals = problem.frame.user_normals(normals[own])[0]
            ((j, _, coefficient),), target = form.linearised(full[own], user_normals)
            given[j, own] = target / coefficient
    largest, found = np.nan_to_num(np.abs(given)).max(axis=1), []
    is_near = np.linalg.norm(points[:, None] - points, axis=2) < 10 * BESIDE
    for one, other in np.argwhere(np.triu(is_near, 1)):
        if (np.abs(given[:, one] - given[:, other]) > JUMP * largest).any():
            found.append(points[one])
    return np.reshape(found, (-1, 2))
