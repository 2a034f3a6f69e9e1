"""Limits on the axis of a solid of revolution, where a hoop strain u/r is 0/0."""

from __future__ import annotations

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language import nodes
from pinnwright.language.calculus import derivative
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node
from pinnwright.results.variants import Variants

ON_AXIS = 1e-14  # in unit coordinates
SURVEY = 64  # points along the axis


def with_limits(expression: Node, fixed: dict[int, float], variants: Variants) -> Node:
    """If the fixed unit coordinates lie on the axis, with each u/r as its limit u_r, by L'Hôpital's rule.

    That is for an unknown, or a slope of one, that is zero all along the axis. Any other has no limit.
    """
    setting = variants.setting
    radial = setting.axis_of_revolution
    if radial is None or radial not in fixed:
        return expression
    axis = setting.frame.to_unit(np.zeros(setting.dim))[radial]
    if abs(fixed[radial] - axis) > ON_AXIS:
        return expression
    points = setting.scatter(SURVEY).copy()
    points[:, radial] = axis
    points = points[setting.contains(points)]
    radius, limits = nodes.coordinate(radial), {}
    for product in (node for node in nodes.walk([expression]) if node.op == "*"):
        powers = dict(map(_as_power, product.args))
        for base, power in powers.items():
            is_ratio = base.op == "u" and len(base.value.axes) < 2 and powers.get(radius) == -power < 0
            if is_ratio and _vanishes(base, points, variants):
                others = [factor for factor in product.args if _as_power(factor)[0] not in (base, radius)]
                limits[product] = nodes.multiply([*others, derivative(base, radial) ** power])
    return nodes.substitute(expression, limits)


def _as_power(factor: Node) -> tuple[Node, float]:
    if factor.op == "^" and factor.args[1].is_number and factor.args[1].value.is_integer():
        return factor.args[0], factor.args[1].value
    return factor, 1.0


def _vanishes(node: Node, points: Array, variants: Variants) -> bool:
    """Whether it is zero at the points, as far as the solution's bars tell."""
    if not len(points):
        return False
    values, bars = variants.with_bars(Program.of([node]), points)
    return bool(np.linalg.norm(values) <= np.linalg.norm(bars) < np.inf)
