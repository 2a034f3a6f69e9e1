"""The linear problem of one step of Newton's method, for one unknown, with the last step's field in its data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language import nodes
from pinnwright.language.nodes import Node
from pinnwright.problem.conditions import Boundary
from pinnwright.problem.equation import Equation
from pinnwright.problem.forms import linearised_node
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Source
from pinnwright.problem.setting import Frame


@dataclass(frozen=True, eq=False)
class _Known:
    """One unknown of a source, as a function that expressions can call."""

    source: Source
    frame: Frame
    unknown: int

    def evaluate(self, args: Sequence[Array], derivative: tuple[int, ...] = ()) -> Array:
        points = self.frame.to_unit(np.column_stack(args))
        return self.source(derivative, points, None)[self.unknown]


def as_formula(source: Source, frame: Frame, unknown: int = 0) -> Node:
    coordinates = map(nodes.coordinate, range(len(frame.origin)))
    return nodes.make("call", coordinates, (_Known(source, frame, unknown), ()))


class Linearised(Problem):
    """One of Newton's steps, as a linear problem.

    Its materials and narrow features are those of the formulas as they were typed.
    """

    def __init__(self, problem: Problem, state: Node):
        self.statement, self.spec, self.setting = problem.statement, problem.spec, problem.setting
        self.notes, self.doubts, self.unresolved, self.contacts = [], [], "", []
        self.is_linear_scalar = True
        equation = Equation(self.setting, linearised_node(self.statement.equations[0], [state]))
        self._linearise(equation, self.statement.conditions, [state])
        self.boundary, self.pencil = Boundary(self.conditions, self.setting), None
        self.features, self.regions = problem.features, self._regions()
