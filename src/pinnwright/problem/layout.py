"""Where a statement's data change: its materials, its sides and its moments."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from pinnwright.errors import ProblemError
from pinnwright.geometry.body import Body, separate
from pinnwright.geometry.shapes import Sphere
from pinnwright.geometry.slits import slits_of
from pinnwright.language import nodes
from pinnwright.language.comparisons import levels_of
from pinnwright.language.nodes import Node
from pinnwright.problem import regions, seams
from pinnwright.problem.conditions import Boundary, Condition, with_rims
from pinnwright.problem.contacts import contact_switches
from pinnwright.problem.degenerate import continued
from pinnwright.problem.equation import Equation
from pinnwright.problem.forms import linearised_node
from pinnwright.problem.inner import InnerSurface
from pinnwright.problem.setting import Frame
from pinnwright.problem.sides import Side, Walls
from pinnwright.problem.statement import Statement

# Primitives in all materials. Past this, cells are quicker than finding the regions alone.
MATERIAL_PARTS = {1: 64, 2: 12, 3: 12}
TRACE = 1e-30  # of a term with no derivative, which earns a corner the corrections to its powers


class Layout:
    """The surfaces and moments at which a statement's data change, and one linear equation that shows its corners.

    That `equation`, with its `conditions`, is the statement's own if it is linear and scalar. A nonlinear one is
    linearised at a `state`, which keeps the powers at its corners. For any other, plain diffusion stands in.
    """

    def __init__(self, statement: Statement, state: Sequence[Node], is_linear_scalar: bool):
        self.statement, self.setting, self.spec = statement, statement.setting, statement.setting.spec
        self.notes, self.doubts, self.contacts = statement.notes, statement.doubts, statement.contacts
        self.is_linear_scalar = self.lends_powers = is_linear_scalar
        self.unresolved = ""  # why the materials could not be made into regions, each for a network
        if is_linear_scalar:
            self.equation = Equation(self.setting, statement.equations[0].node)
            rimmed = statement.placed("initial") if statement.has_store else []
            self.conditions = [
                replace(own, node=with_rims(own.node, self.setting)) if own in rimmed else own
                for own in statement.conditions
            ]
        else:
            self._stand_in(state)
        self.boundary = Boundary(self.conditions, self.setting)
        self.regions = self._regions()

    def _stand_in(self, state: Sequence[Node]) -> None:
        statement, setting = self.statement, self.setting
        diffusion = -nodes.add(nodes.unknown((axis, axis)) for axis in range(setting.space_dim))
        rate = nodes.unknown((setting.space_dim,)) if setting.timed else nodes.ZERO
        self.equation = Equation(setting, diffusion + rate)
        self.conditions = [replace(own, node=nodes.unknown()) for own in statement.conditions]
        if statement.is_scalar and setting.space_dim > 1:
            with contextlib.suppress(ProblemError):
                node = linearised_node(statement.equations[0], state) + nodes.unknown() * TRACE
                if ((equation := Equation(setting, node)).diffusion * equation.sign < 0).all():
                    # A state may be past the end of a table that the solution stays within.
                    conditions = [replace(own, node=continued(own.node)) for own in statement.conditions]
                    self._linearise(equation, conditions, state)

    def _linearise(self, equation: Equation, conditions: list[Condition], state: Sequence[Node]) -> None:
        """Take an equation that is linearised at a state, and linearise the conditions likewise."""
        self.equation, self.lends_powers = equation, True
        self.conditions = [replace(c, node=linearised_node(c.form, state)) for c in conditions]

    @property
    def frame(self) -> Frame:
        return self.setting.frame

    def placed(self, place: str) -> list[Condition]:
        return [condition for condition in self.conditions if condition.place == place]

    @property
    def periodic_axes(self) -> list[int]:
        return sorted({condition.axis for condition in self.placed("periodic")})

    @cached_property
    def material_switches(self) -> list[Node]:
        """The tests on the coordinates at which an equation changes formula, or the solution may jump."""
        roots = [*(form.node for form in self.statement.equations), *self._integrands(on_boundary=False)]
        return list(dict.fromkeys(_switches(roots) + contact_switches(self.contacts)))

    @cached_property
    def initial_switches(self) -> list[Node]:
        """The tests at which the initial data change formula."""
        return _switches(self.data["initial"])

    @cached_property
    def data_switches(self) -> list[Node]:
        """The tests at which the data of the boundary's conditions change formula."""
        return _switches(self.data["boundary"])

    @property
    def boundary_switches(self) -> list[Node]:
        """The tests at which the boundary's data change formula, or one condition gives way to another."""
        return [c.test for c in self.boundary.conditions if c.place != "periodic"] + self.data_switches

    @property
    def data(self) -> dict[str, list[Node]]:
        """The statement's coefficients and data, by the place at which they hold."""
        statement = self.statement
        forms = [*statement.equations, *(form for own in self.contacts for form in own.forms)]
        inside = [node for form in forms for node in form.expressions]
        initial = [] if self.setting.is_ordinary else statement.initial
        on_boundary = [node for own in statement.boundary.conditions for node in own.form.expressions]
        return {
            "equation": inside + self._integrands(on_boundary=False),
            "initial": [node for own in initial for node in own.form.expressions],
            "boundary": on_boundary + self._integrands(on_boundary=True),
        }

    def _integrands(self, on_boundary: bool) -> list[Node]:
        """Return the integrands of the nonlocal terms.

        On the boundary they vanish outside their parts, whose edges are then seams.
        """
        return [
            nodes.choose("where", term.part, term.integrand, nodes.ZERO) if on_boundary else term.integrand
            for term in self.statement.nonlocal_terms
            if (term.kind == "boundary_integral") == on_boundary and term.kind != "at"
        ]

    @cached_property
    def whole(self) -> Body:
        """The domain. In the plane, its boundary is cut wherever the conditions or their data change."""
        dim = self.setting.space_dim
        levels = levels_of(self.boundary_switches) if dim == 2 else []
        in_space = [level for level in levels if "normal" not in level.ops and not level.depends_on(dim)]
        return self.setting.body.cut_by([regions.level_function(level, self.frame) for level in in_space])

    def _regions(self) -> list[Body]:
        """The connected parts of each material, which only a network needs apart."""
        whole, dim = self.whole, self.setting.space_dim
        shape = whole.shape
        if not self.is_linear_scalar:
            return [whole]
        tests, suits_cells = self.material_switches, self.statement.suits_cells
        most_parts = MATERIAL_PARTS.get(dim, 0) if suits_cells else math.inf
        try:
            if tests and isinstance(shape, Sphere):
                raise regions.Unresolved("that is not done on a sphere")
            if (tests and suits_cells and len(slits_of(shape))) or self.contacts:
                raise regions.Unresolved("the domain has a slit, or the solution jumps")
            if any(level.depends_on(dim) and level.sole_axis != dim for level in levels_of(tests)):
                raise regions.Unresolved("it moves with time")
            found = regions.split(whole, regions.in_space(tests, dim), self.frame, most_parts)
        except regions.Unresolved as reason:
            self.unresolved = (
                f"The equation's formula changes across a surface that could not be followed: {reason}."
            )
            found = [whole]
        return [part for region in found for part in separate(region)]

    @cached_property
    def time_switches(self) -> list[Node]:
        """The comparisons, in the equation and on the boundary, that involve nothing but time."""
        time, within = self.setting.dim - 1, nodes.walk(self.material_switches + self.boundary_switches)
        tests = [test for test in within if test.op in ("<", "<=")]
        floors = nodes.occurrences("floor", [test for test in tests if test.sole_axis != time])
        steps = [step for floor in floors if floor.sole_axis == time for step in nodes.steps_of(floor)]
        return [test for test in tests if test.sole_axis == time] + steps

    @cached_property
    def switching_times(self) -> list[float]:
        """The unit times at which one of those changes, in no order and some beyond the span."""
        return [seam.extents[0, 0, -1] for seam in seams.of_tests(self.time_switches, self.frame)]

    @cached_property
    def moments(self) -> list[float]:
        """The unit times at which the data change formula."""
        if not self.setting.timed:
            return []
        times = np.unique(np.clip([0.0, *self.switching_times], 0, 1))
        return [float(t) for t in times[1:][np.diff(times) > 1e-13] if t < 1 - 1e-12]

    @cached_property
    def cracks(self) -> list[InnerSurface]:
        """The surfaces across which a resistance lets the solution jump, at all times."""
        time = self.setting.space_dim
        return [c.surface for c in self.contacts if c.resists and not c.surface.test.depends_on(time)]

    @cached_property
    def sides(self) -> list[Side]:
        patches = ((i, patch) for i, body in enumerate(self.regions) for patch in body.boundary)
        return [Side(*own, self.regions, self.boundary, self.setting) for own in patches]

    @cached_property
    def walls(self) -> Walls:
        return Walls.of(self.sides, self.statement.boundary, self.moments)


def _switches(roots: Sequence[Node]) -> list[Node]:
    return [test for test in regions.switches(roots) if not test.degree]
