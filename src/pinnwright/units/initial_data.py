"""Where the initial data have kinks, and whether they agree with the boundary's conditions."""

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.walls import Wall
from pinnwright.language.tests import levels_of
from pinnwright.problem import regions
from pinnwright.problem.forms import first_order, magnitude, zeroth_order
from pinnwright.problem.problem import Problem
from pinnwright.problem.sides import at_time
from pinnwright.units.family import Stage

MOST_KINKS = 60
STEP = 1e-6  # of central differences
AGREEMENT = 1e-7  # of the data's size: a smaller miss may be the error of those differences
ROUNDINGS = 8  # of the coordinates, which a formula far from their origin passes on


def initial_kinks(problem: Problem) -> list[Wall]:
    """The planes and ellipsoids across which the initial data change formula."""
    space, walls = problem.setting.space_dim, list[Wall]()
    if space > 3:
        return walls
    data = [node for condition in problem.placed("initial") for node in condition.form.expressions]
    for level in levels_of(regions.switches(data))[:MOST_KINKS]:
        if level.depends_on(space):
            continue
        for wall in regions.walls_of(level, problem.frame, space) or []:
            if not any(wall.same_as(other) for other in walls):
                walls.append(wall)
    return walls


def clashes(stage: Stage) -> bool:
    """Whether the initial value fails a boundary condition, or the data have just changed abruptly."""
    problem, space = stage.problem, stage.space
    if stage.origin > 0 or len(problem.regions) > 1:
        return True
    initial = next(c.form for c in problem.placed("initial") if c.form.order == 0)

    def start(points: Array) -> Array:
        rows, target = initial.rows(at_time(points, problem.setting, 0.0))
        return target / zeroth_order(rows)

    allowed = (AGREEMENT + ROUNDINGS * problem.frame.grain) * np.abs(start(stage.inside[0])).max()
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
