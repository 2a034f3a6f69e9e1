"""The guard against a free constant in one of several separate parts, above three dimensions.

Cells find such a constant as a singular mode. A network spans all the parts, and would choose one without a sign.
"""

from __future__ import annotations

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.roots import TOUCHING
from pinnwright.geometry.shapes import Primitive
from pinnwright.language.nodes import occurrences
from pinnwright.problem.forms import Form
from pinnwright.problem.sides import Walls
from pinnwright.problem.statement import Statement

BETWEEN = 65  # points from one centre to the next, which find an overlap of a fiftieth of that distance


def loose_parts(statement: Statement, walls: Walls) -> list[str]:
    """Return a doubt if the domain has separate parts, and nothing fixes the level of the unknown in one."""
    setting, shapes = statement.setting, statement.setting.body.shape.primitives
    is_open = setting.space_dim > 3 and len(shapes) > 1 and not setting.timed
    if not is_open or any(map(_feels_the_level, statement.equations)):
        return []
    from scipy.sparse.csgraph import connected_components

    count, parts = connected_components(np.array([_meets(own, shapes) for own in shapes]), directed=False)
    owners = parts[np.abs([own.level(walls.points) for own in shapes]).argmin(axis=0)]
    is_held = walls.covered[[_feels_the_level(own.form) for own in statement.boundary.conditions]].any(axis=0)
    if count == 1 or not (is_loose := ~np.isin(owners, owners[is_held])).any():
        return []
    return [
        f"Any constant may be added in the separate part near {setting.describe(walls.points[is_loose][0])}. "
        "Give a value on its boundary, or solve each part by itself."
    ]


def _feels_the_level(form: Form) -> bool:
    return any(not leaf.value.axes for leaf in occurrences("u", [form.node]))


def _meets(shape: Primitive, others: tuple[Primitive, ...]) -> Array:
    """Say which boxes and balls overlap one. Each is tried at the box's nearest point, and between the centres."""
    centre, found = np.mean(shape.bounds, axis=0), []
    for other in others:
        points = np.linspace(centre, np.mean(other.bounds, axis=0), BETWEEN)
        points = np.vstack([points, centre.clip(*other.bounds)])
        found.append(np.maximum(shape.level(points), other.level(points)).min() < TOUCHING)
    return np.array(found)
