"""Whether the given values agree where they meet: at a corner of the boundary, and at the first time."""

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.nodes import occurrences
from pinnwright.problem.forms import first_order, magnitude, zeroth_order
from pinnwright.problem.layout import Layout
from pinnwright.problem.sides import at_time
from pinnwright.tables import Table

BESIDE = 1e-6  # of a side's length, from its end
JUMP = 1e-3  # of the largest given value; smooth data change by far less so near a corner
STEP = 1e-6  # of central differences
AGREEMENT = 1e-7  # of the data's size: a smaller miss may be the error of those differences
ROUNDINGS = 8  # of the coordinates, which a formula far from their origin passes on


def clashes_of(layout: Layout) -> Array:
    """Return the corners of a plane boundary at which an unknown's given value jumps, as (k, 2) unit points."""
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


def starts_suddenly(problem: Layout) -> bool:
    """Say whether the initial data clash with the boundary's."""
    space = problem.setting.space_dim
    initial = next(c.form for c in problem.placed("initial") if c.form.order == 0)
    if any(isinstance(call.value[0], Table) for call in occurrences("call", initial.expressions)):
        return True  # Its kinks are as sharp as a clash, and it may end at the boundary.

    def start(points: Array) -> Array:
        rows, target = initial.rows(at_time(points, problem.setting, 0.0))
        return target / zeroth_order(rows)

    allowed = (AGREEMENT + ROUNDINGS * problem.frame.grain) * np.abs(start(problem.regions[0].inside)).max()
    for side in problem.sides:
        if side.condition < 0 or (form := problem.boundary.conditions[side.condition].form).order < 0:
            continue
        points, _, normals = side.survey
        user_normals = problem.frame.user_normals(normals)[0]
        rows, target = form.rows(at_time(points, problem.setting, 0.0), user_normals)
        differences = [start(points + step) - start(points - step) for step in STEP * np.eye(space)]
        slopes = np.column_stack(differences) / (2 * STEP)
        found = zeroth_order(rows) * start(points) + (first_order(rows)[:, :space] * slopes).sum(axis=1)
        if not (np.abs(found - target) <= allowed * magnitude(rows, np.ones(space + 1))).all():
            return True
    return False
