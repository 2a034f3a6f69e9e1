"""Whether the initial value of one linear equation agrees with the boundary's conditions."""

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.nodes import occurrences
from pinnwright.problem.forms import first_order, magnitude, zeroth_order
from pinnwright.problem.layout import Layout
from pinnwright.problem.sides import at_time
from pinnwright.tables import Table

STEP = 1e-6  # of central differences
AGREEMENT = 1e-7  # of the data's size: a smaller miss may be the error of those differences
ROUNDINGS = 8  # of the coordinates, which a formula far from their origin passes on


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
        if side.condition < 0:
            continue
        form = problem.boundary.conditions[side.condition].form
        if form.order < 0:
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
