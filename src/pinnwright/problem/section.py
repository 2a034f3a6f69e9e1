"""A problem in time seen in space alone, which is what the cells of its slabs are laid out on."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinnwright.language import nodes
from pinnwright.language.calculus import derivative
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node
from pinnwright.problem.conditions import Boundary
from pinnwright.problem.equation import Equation
from pinnwright.problem.junctions import ORDINARY_TIME
from pinnwright.problem.layout import Layout
from pinnwright.problem.regions import in_space
from pinnwright.problem.setting import Frame
from pinnwright.tables import Table

SAME_MOMENT = 1e-12  # of unit time


def frozen(node: Node, frame: Frame, time: float) -> Node:
    """An expression at one unit time. Those that are equal there are one object."""
    axis = len(frame.origin) - 1
    if not node.depends_on(axis):
        return node
    now = nodes.number(frame.user_time(time))
    return nodes.substitute(node, {nodes.coordinate(axis): now})


class Section(Layout):
    """A steady statement with the seams that the problem has at any time, and the corners of an ordinary one.

    Each derivative in time is taken to be the unknown itself, which leaves the singularities as they are.
    """

    def __init__(self, problem: Layout, keeps_initial_seams: bool = True):
        self._initial_switches = problem.initial_switches * keeps_initial_seams
        self._problem, frame = problem, problem.frame.without_time()
        self.lends_powers = problem.lends_powers
        self.spec = replace(problem.spec, time=None)
        self.setting = replace(problem.setting, spec=self.spec, frame=frame)
        self.equation = Equation(self.setting, self._steady(problem.equation.node))
        self.conditions = [
            replace(c, node=self._steady(c.node), test=self._steady(c.test), frame=frame)
            for c in problem.boundary.conditions
        ]
        self.boundary, self.cracks = Boundary(self.conditions, self.setting), problem.cracks

    def _steady(self, node: Node) -> Node:
        time = self.setting.space_dim
        rates = {nodes.unknown(axes): nodes.unknown() for axes in [(time,), (time, time)]}
        return frozen(nodes.substitute(node, rates), self._problem.frame, ORDINARY_TIME)

    @cached_property
    def material_switches(self) -> list[Node]:
        return in_space(self._problem.material_switches + self._initial_switches, self.setting.space_dim)

    @cached_property
    def data_switches(self) -> list[Node]:
        return in_space(self._problem.data_switches, self.setting.space_dim)

    @property
    def boundary_switches(self) -> list[Node]:
        return in_space(self._problem.boundary_switches, self.setting.space_dim)


class Moments(NamedTuple):
    times: list[float]  # at which the data jump or bend, with every row of a table; and both ends
    flashes: list[float]  # at which they take another formula for too short a time to be a slab


def moments_of(problem: Layout) -> Moments:
    frame, time, first = problem.frame, problem.setting.dim - 1, problem.setting.first_time
    times = np.unique(np.clip([first, *problem.switching_times, *_rows_of_tables(problem), 1.0], first, 1))

    gaps, least = np.diff(times), SAME_MOMENT + frame.clearance
    flashes = []
    for i in np.flatnonzero((gaps > frame.clearance) & (gaps <= least)).tolist():
        around = np.array([times[i] - least, times[i] + gaps[i] / 2, times[i + 1] + least])
        points = frame.to_user(around[:, None] * np.eye(time + 1)[time])
        before, during, after = np.array(Program.of(problem.time_switches)(points), bool).reshape(-1, 3).T
        if ((during != before).any() or times[i] == first) and (during != after).any():
            flashes.append(float(times[i]))
    distinct = times[1:][gaps > least]
    return Moments([first, *distinct[distinct < 1 - least].tolist(), 1.0], flashes)


def _rows_of_tables(problem: Layout) -> Iterator[float]:
    """The unit times of those whose argument runs evenly with time."""
    frame, time = problem.frame, problem.setting.dim - 1
    roots = [own.node for own in problem.statement.equations] + [own.node for own in problem.contacts]
    roots += problem.data["boundary"]
    for call in nodes.occurrences("call", roots):
        if isinstance(table := call.value[0], Table):
            for i, argument in enumerate(call.args):
                if argument.sole_axis == time and (rate := derivative(argument, time)).is_number:
                    first = frozen(argument, frame, 0.0).value
                    yield from (table.bends(i) - first) / (rate.value * frame.scale[time])
