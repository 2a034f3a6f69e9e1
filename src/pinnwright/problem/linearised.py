"""The linear problem of one step of Newton's method, for one unknown, with the last step's field in its data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language import nodes
from pinnwright.language.nodes import Node
from pinnwright.problem.conditions import Boundary
from pinnwright.problem.equation import Equation
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Source
from pinnwright.problem.setting import Frame
from pinnwright.problem.stand_in import linearised_node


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
    return nodes.make(
        "call", map(nodes.coordinate, range(len(frame.origin))), (_Known(source, frame, unknown), ())
    )


class Linearised(Problem):
    """Its materials and narrow features are those of the formulas as they were typed."""

    def __init__(self, problem: Problem, state: Node):
        assert problem.coupled is not None
        self._stand_in, self.spec, self.setting = problem.stand_in, problem.spec, problem.setting
        self.notes, self.doubts, self.unresolved = [], [], ""
        self.equation = Equation(self.setting, linearised_node(problem.coupled.equations[0], [state]))
        self.conditions = [
            replace(c, node=linearised_node(c.form, [state])) for c in problem.coupled.conditions
        ]
        self.boundary = Boundary(self.conditions, self.frame)
        self.material_switches = self._stand_in.material_switches
        self.initial_switches = self._stand_in.initial_switches
        self.data_switches = self._stand_in.data_switches
        self.features = self._stand_in.features
        self.regions = self._regions()

    @cached_property
    def data(self) -> dict[str, list[Node]]:  # type: ignore[override]
        return self._stand_in.data
