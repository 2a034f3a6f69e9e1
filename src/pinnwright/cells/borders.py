"""What is global in a problem, as a border of its matrix: each such condition is a row, and brings one more unknown.

- A condition at a point brings a load at that point, which is zero if the problem has a solution.
- A free mode, such as the level of a pressure or a rigid motion, is held at a mean of zero. It brings a source of
  its own shape, which is the imbalance of the data.
- On an interval whose conditions do not sit two by two at its ends, the values at the ends are unknown, and all the
  conditions are rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language import nodes
from pinnwright.language.nodes import Node
from pinnwright.problem.balance_law import BalanceLaws
from pinnwright.problem.conditions import Boundary, Condition
from pinnwright.problem.law import parameter


class PointCondition(NamedTuple):
    text: str
    node: Node
    point: Array  # in unit coordinates
    normal: Array


class Border(NamedTuple):
    """The rows and columns that border the matrix: one for each condition at a point, and one for each free mode.

    Its unknowns are the parameters 0, 1, ...: the values at the ends, the modes' sources, and then the loads.
    """

    laws: BalanceLaws  # in which those of the ends and of the modes stand
    boundary: Boundary  # what is left for the walls
    ends: int
    modes: Array  # (k, unknowns, 1 + d): functions a + b·x of the unit coordinates
    points: list[PointCondition]  # the last `loads` of them bring a load
    loads: int

    @property
    def size(self) -> int:
        return self.ends + len(self.modes) + self.loads


def border_of(laws: BalanceLaws, modes: Array) -> Border:
    """Return the border of some balance laws."""
    setting, problem = laws.setting, laws.problem
    inner = [
        PointCondition(own.text, own.node, np.array(own.location), np.zeros(setting.dim))
        for own in laws.placed("point")
    ]
    boundary = Boundary(list(laws.conditions), setting, problem.boundary.overlap)
    ends: list[Condition] = []
    is_dispersive = any(len(own.value.axes) == 1 for own in laws.reductions)
    is_carried = problem.time is not None and (is_dispersive or not laws.reductions)  # The walls take these.
    if setting.dim == 1 and not (laws.placed("periodic") or is_carried):
        ends, at_ends = _unknown_ends(laws, boundary, len(inner))
        if ends:
            boundary, inner = Boundary(ends, setting), at_ends + inner
    unit = [nodes.ONE, *setting.frame.unit_coordinates()]
    changed = list(laws.laws)
    for i, mode in enumerate(modes):
        for j, shape in enumerate(mode):
            source = nodes.add(x * float(factor) for x, factor in zip(unit, shape, strict=True))
            source *= parameter(len(ends) + i) * setting.space.measure
            changed[j] = changed[j]._replace(source=changed[j].source + source)
    return Border(
        replace(laws, laws=tuple(changed)), boundary, len(ends), modes, inner, len(inner) - len(ends)
    )


def _unknown_ends(
    laws: BalanceLaws, boundary: Boundary, inner: int
) -> tuple[list[Condition], list[PointCondition]]:
    """Conditions that give each value at an end as a parameter, and the ends' own; none if walls can take those."""
    frame, orders = laws.setting.frame, np.array(laws.orders)
    points = np.concatenate(laws.setting.body.intervals)
    normals = np.resize([-1.0, 1.0], (len(points), 1))
    covered = boundary.cover(points, normals)
    own = [
        PointCondition(c.text, c.node, points[i], normals[i]) for c, i in _pairs(boundary.conditions, covered)
    ]
    is_wanted = (orders == 2) | ((orders == 1) & (normals < 0))  # by end and unknown
    given, held = covered.sum(axis=0), {nodes.order_of([c.node]) for c in own}
    # The slope at a clamp is no flux of the moment.
    is_plain = held == {1} or (held <= {0, 1} and not laws.reductions)
    if is_plain and 1 not in orders and (given == is_wanted.sum(axis=1)).all():
        return [], []
    for end in np.flatnonzero(given == 0).tolist():  # an axis, or a side where diffusion vanishes, takes none
        if is_wanted.sum() > len(own) + inner:
            is_wanted[end] = False
    if is_wanted.sum() > len(own) + inner:
        return [], []
    ends = []
    for i, (end, j) in enumerate(np.argwhere(is_wanted).tolist()):
        test = nodes.compare("==", nodes.coordinate(0) - frame.to_user(points[end]).item())
        ends.append(Condition("", "boundary", nodes.unknown((), j) - parameter(i), frame, test))
    return ends, own


def _pairs(conditions: Sequence[Condition], covered: Array) -> list[tuple[Condition, int]]:
    return [(conditions[i], end) for i, end in np.argwhere(covered).tolist()]
