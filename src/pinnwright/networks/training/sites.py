"""The points at which each form of a nonlinear problem or a system is trained."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.panels import joined
from pinnwright.geometry.patches import Patch
from pinnwright.language import nodes
from pinnwright.networks.training.loss import Posing, boundary_count
from pinnwright.networks.training.sampling import points_inside, uniform
from pinnwright.problem.forms import Form
from pinnwright.problem.statement import Statement


class Site(NamedTuple):
    """A form, and the unit points at which it holds. A periodic one has the same value at the `opposite` ones."""

    form: Form
    points: Array
    normals: Array = None  # the user's
    opposite: Array = None

    def normal(self, op: str, axis: int) -> Array:
        return self.normals[:, axis]


def sites_of(options: Posing, problem: Statement, default_count: int, rng: np.random.Generator) -> list[Site]:
    """The equations come first."""
    setting = problem.setting

    def drawn(patches: Sequence[Patch], count: int) -> tuple[Array, Array]:
        if setting.timed:
            patches = [patch.during(0, 1) for patch in patches]
        points, _, normals = joined(uniform(patches, count, rng))
        return points, normals

    if isinstance(options.points, np.ndarray):
        inside = points_inside(options.points, setting)
    else:
        inside, _ = drawn(setting.body.interior, options.points or default_count)
    edge = int(options.boundary_points or boundary_count(len(inside), setting.dim))
    found = [Site(form, inside) for form in problem.equations]
    found += [Site(condition.form, np.array([condition.location])) for condition in problem.placed("point")]
    start, _ = drawn(setting.body.interior, 1 if setting.is_ordinary else edge)
    start[:, -1] = -1.0 if setting.is_ordinary else 0.0
    found += [Site(condition.form, start) for condition in problem.initial]
    if not problem.boundary.conditions:
        return found
    points, normals = drawn(setting.body.boundary, edge)
    covered = problem.boundary.cover(points, normals)
    for condition, own in zip(problem.boundary.conditions, covered, strict=True):
        if condition.place == "periodic":
            found += _periodic(problem, int(condition.location[0]), points[own], condition.text)
        elif own.any():
            found.append(Site(condition.form, points[own], problem.frame.user_normals(normals[own])[0]))
    return found


def _periodic(problem: Statement, axis: int, points: Array, text: str) -> list[Site]:
    """One for each derivative along the axis that is below an unknown's order."""
    opposite = points.copy()
    opposite[:, axis] *= -1
    return [
        Site(Form(nodes.unknown((axis,) * degree, unknown), text, problem.frame), points, opposite=opposite)
        for unknown, order in enumerate(problem.structure.space_orders.tolist())
        for degree in range(order)
    ]
