"""Limits on the axis of a solid of revolution, where a hoop strain u/r is 0/0."""

from __future__ import annotations

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language import nodes
from pinnwright.language.calculus import derivative
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import TRUE, Node
from pinnwright.results.asked import Asked
from pinnwright.results.variants import Variants

ON_AXIS = 1e-14  # in unit coordinates
SURVEY = 64  # points along the axis
ASIDE = 1e-7  # in unit coordinates: a test is read a little way inside the domain, but less than this
NOISE_MARGIN = 10.0  # over the largest error at those points, since cells between them may have more


def with_limits(asked: Asked) -> Node:
    """Return the expression with each u/r as its limit u_r, by L'Hôpital's rule, if the fixed coordinates are the axis.

    That is for an unknown, or a slope of one, that is zero all along the axis. Any other has no limit. A search
    along the radius takes the limit wherever u and r u_r differ by no more than u errs on the axis.
    """
    setting, expression, fixed = asked.setting, asked.expression, asked.fixed
    if (radial := setting.axis_of_revolution) is None:
        return expression
    axis = setting.frame.to_unit(np.zeros(setting.dim))[radial]
    if not (abs(fixed[radial] - axis) <= ON_AXIS if radial in fixed else asked.sign):
        return expression
    points = setting.scatter(SURVEY).copy()
    points[:, radial] = axis
    points = points[setting.contains(points)]
    radius, aside, limits = nodes.coordinate(radial), float(ASIDE * setting.frame.scale[radial]), {}
    for product in nodes.occurrences("*", [expression]):
        powers = dict(map(_as_power, product.args))
        for base, power in powers.items():
            is_ratio = base.op == "u" and len(base.value.axes) < 2 and powers.get(radius) == -power < 0
            if is_ratio and (noise := _noise(base, points, asked.variants)) is not None:
                others = [factor for factor in product.args if _as_power(factor)[0] not in (base, radius)]
                slope = derivative(base, radial)
                slack = (slope * aside) ** 2 + (NOISE_MARGIN * noise) ** 2
                is_alike = nodes.compare("<=", (base - radius * slope) ** 2 - slack)
                limit = nodes.multiply([*others, slope**power])
                limits[product] = nodes.choose("where", TRUE if radial in fixed else is_alike, limit, product)
    return nodes.substitute(expression, limits)


def error_of_limits(limited: Asked, plain: Node, top: Array) -> float:
    """Return what those limits may change a plain expression by, at a unit point beside the axis."""
    setting, points = limited.setting, np.array([top, top])
    points[1, setting.axis_of_revolution] = setting.frame.to_unit(0 * top)[setting.axis_of_revolution]
    (here, on_axis), (whole, _) = limited.at(points), limited.of(plain).at(points)
    return float(np.fmin(abs(here - whole), abs(here - on_axis)))


def _as_power(factor: Node) -> tuple[Node, float]:
    if factor.op == "^" and factor.args[1].is_number and factor.args[1].value.is_integer():
        return factor.args[0], factor.args[1].value
    return factor, 1.0


def _noise(node: Node, points: Array, variants: Variants) -> float | None:
    """Return its largest size at the points with its bar, if it is zero there as far as the bars tell."""
    if not len(points):
        return None
    values, bars = variants.with_bars(Program.of([node]), points)
    is_zero = np.linalg.norm(values) <= np.linalg.norm(bars) < np.inf
    return float((np.abs(values) + bars).max()) if is_zero else None
