"""What a problem says: its equation and conditions, read, scaled, and cut into materials."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.body import Body
from pinnwright.geometry.outline import Level
from pinnwright.geometry.parts import separate
from pinnwright.geometry.shapes import Sphere
from pinnwright.geometry.slits import slits_of
from pinnwright.language import nodes
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import Node
from pinnwright.language.tests import levels_of
from pinnwright.problem import regions, seams
from pinnwright.problem.conditions import Boundary, Condition, read_conditions, start_at_the_end
from pinnwright.problem.contacts import Contact, contact_switches, read_contacts
from pinnwright.problem.equation import Equation
from pinnwright.problem.forms import NotPlain
from pinnwright.problem.inner import InnerSurface
from pinnwright.problem.setting import Frame, Setting
from pinnwright.problem.sides import Side, find_sides
from pinnwright.problem.spec import Spec
from pinnwright.tables import Reader

# Primitives in all materials. Past this, cells are quicker than finding the regions alone.
MATERIAL_PARTS = 12
RIM_SURVEY = 200  # points, which show whether a formula keeps one sign inside


class Statement:
    lends_powers = True  # whether the corners and holes of its equation are those of what is solved
    contacts: Sequence[Contact] = ()

    def __init__(self, spec: Spec, read: Reader):
        self.spec = spec
        self.notes: list[str] = []
        self.doubts: list[str] = []  # reasons why a small residual would not mean a small error
        self.unresolved = ""  # why the materials could not be made into regions, each for a network
        self.setting = Setting.of(self.spec, read)
        self.equation = Equation(self.setting)
        self.conditions = read_conditions(self.setting)
        roots = [self.equation.node, *(condition.node for condition in self.conditions)]
        if any(root.degree == nodes.NONLINEAR or "nonlocal" in root.ops for root in roots):
            raise NotPlain
        if start_at_the_end(self.conditions):
            self.setting = self.setting.backwards()
            self.equation, self.conditions = Equation(self.setting), read_conditions(self.setting)
        in_space = max(
            len(axes) - axes.count(self.setting.space_dim) for axes in self.equation.form.coefficients
        )
        self.contacts = read_contacts(self.conditions, self.setting, [in_space])
        self.conditions = [condition for condition in self.conditions if condition.place != "inner"]
        self.boundary = Boundary(self.conditions, self.frame)
        if self.has_store:
            self.conditions = [
                replace(c, node=with_rims(c.node, self.setting)) if c.place == "initial" else c
                for c in self.conditions
            ]
        self.regions = [part for region in self._regions() for part in separate(region)]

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
        """The tests at which the equation changes formula."""
        return list(dict.fromkeys(regions.switches([self.equation.node]) + contact_switches(self.contacts)))

    @cached_property
    def initial_switches(self) -> list[Node]:
        return regions.switches(self.data["initial"])

    @cached_property
    def data_switches(self) -> list[Node]:
        """The tests at which the data of the boundary's conditions change formula."""
        return regions.switches(self.data["boundary"])

    @property
    def boundary_switches(self) -> list[Node]:
        """Those, and the tests at which one condition gives way to another."""
        return [c.test for c in self.boundary.conditions if c.place != "periodic"] + self.data_switches

    @property
    def data(self) -> dict[str, list[Node]]:
        """The expressions of each place."""
        return {
            "equation": self.equation.form.expressions
            + [node for c in self.contacts for node in c.expressions],
            "initial": [node for c in self.placed("initial") for node in c.form.expressions],
            "boundary": [node for c in self.boundary.conditions for node in c.form.expressions],
        }

    def _cuts(self) -> list[Level]:
        """In the plane, the functions at whose zeros the boundary's conditions change."""
        dim = self.setting.space_dim
        levels = levels_of(self.boundary_switches) if dim == 2 else []
        in_space = [level for level in levels if "normal" not in level.ops and not level.depends_on(dim)]
        return [regions.level_function(level, self.frame) for level in in_space]

    def _regions(self) -> list[Body]:
        shape, dim, cuts = self.setting.body.shape, self.setting.space_dim, self._cuts()
        tests = self.material_switches
        most_parts = MATERIAL_PARTS if self.suits_cells and dim > 1 else math.inf
        try:
            if tests and isinstance(shape, Sphere):
                raise regions.Unresolved("that is not done on a sphere")
            if (tests and self.suits_cells and len(slits_of(shape))) or self.contacts:
                raise regions.Unresolved("the domain has a slit, or the solution jumps")
            return regions.split(shape, regions.spatial(tests, dim), self.frame, cuts, most_parts)
        except regions.Unresolved as reason:
            self.unresolved = (
                f"The equation's formula changes across a surface that could not be followed: {reason}."
            )
            return [Body(shape, cuts)]

    @cached_property
    def time_switches(self) -> list[Node]:
        """The comparisons, in the equation and on the boundary, that involve nothing but time."""
        tests = nodes.walk(self.material_switches + self.boundary_switches)
        return [test for test in tests if test.op in ("<", "<=") and test.sole_axis == self.setting.dim - 1]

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
    def noisy_texts(self) -> set[str]:
        """The equation and the conditions whose data come from `samples`."""
        forms = [self.equation.form, *(c.form for c in self.conditions if c.place != "periodic")]
        return {form.text for form in forms if form.samples is not None}

    @property
    def suits_cells(self) -> bool:
        setting = self.setting
        return setting.space_dim <= 3 and not (self.noisy_texts or isinstance(setting.domain, Sphere))

    @cached_property
    def cracks(self) -> list[InnerSurface]:
        """The surfaces across which a resistance lets the solution jump, at all times."""
        time = self.setting.space_dim
        return [c.surface for c in self.contacts if c.resists and not c.surface.test.depends_on(time)]

    @cached_property
    def sides(self) -> list[Side]:
        return find_sides(self.regions, self.boundary, self.setting)

    def stores(self, points: Array, normals: Array) -> Array:
        """Whether the condition at each boundary point has a derivative in time, as that of a tank has."""
        return np.array([*self._storing, False])[self.boundary.which(points, normals)]

    @cached_property
    def _storing(self) -> list[bool]:
        time = self.setting.space_dim
        return [any(time in axes for axes in c.form.coefficients) for c in self.boundary.conditions]

    @property
    def has_store(self) -> bool:
        return any(self._storing)

    @cached_property
    def constant_is_free(self) -> bool:
        """Whether adding a constant keeps the equation and the boundary conditions."""
        forms = [self.equation.form, *(c.form for c in self.boundary.conditions)]
        forms += [flux for _, _, flux in self.equation.fluxes]
        is_felt = any(() in form.coefficients for form in forms) or any(c.levels_felt for c in self.contacts)
        return not (self.setting.timed or is_felt)

    @property
    def floats(self) -> bool:
        """Whether nothing fixes that constant, so that the solution with mean zero is meant."""
        return self.constant_is_free and not self.placed("point")


def with_rims(initial: Node, setting: Setting) -> Node:
    """A test for equality that picks out a wall also holds beyond it, where a store's own value is read."""
    inside, changes = setting.frame.to_user(setting.scatter(RIM_SURVEY)), {}
    for test in nodes.occurrences("==", [initial]):
        signs = set(np.sign(values(test.args[0], inside)).tolist())
        if signs in ({1.0}, {-1.0}):
            changes[test] = nodes.compare("<=", test.args[0] * signs.pop())
    return nodes.substitute(initial, changes)
