"""The problem: read, scaled, cut into materials, and checked."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pinnwright.errors import ProblemError, quote, suggest
from pinnwright.geometry.body import Body
from pinnwright.geometry.parts import separate
from pinnwright.geometry.shapes import Shape, Sphere
from pinnwright.language.functions import scalar
from pinnwright.language.nodes import Node
from pinnwright.problem import checks, regions
from pinnwright.problem.conditions import Boundary, Condition, levels_of, read_conditions
from pinnwright.problem.corners import Corner, find_corners
from pinnwright.problem.equation import Equation
from pinnwright.problem.features import Feature, find_features
from pinnwright.problem.queries import Query
from pinnwright.problem.setting import Frame, Setting
from pinnwright.problem.sides import Side, find_sides
from pinnwright.problem.spec import KEYS, Spec, read_file, refuse_unknown_keys
from pinnwright.tables import read_sheet


class Problem:
    """A linear second-order equation with its domain and conditions. The arguments are the file's keys.

    Bad input raises `ProblemError`. Data files are looked for in `folder`.
    """

    def __init__(
        self,
        equation: str,
        domain: str | Shape | None = None,
        conditions: Sequence[str] | str = (),
        *,
        unknown: str = "u",
        time: Sequence[float | str] | None = None,
        let: Mapping[str, Any] | None = None,
        ask: Mapping[str, str] | None = None,
        solver: Mapping[str, Any] | None = None,
        title: str = "",
        exact: str | None = None,
        folder: str | os.PathLike[str] = ".",
        **misspelt: Any,
    ):
        refuse_unknown_keys(misspelt, KEYS)
        self.spec = Spec.checked(
            equation=equation,
            domain=domain,
            conditions=conditions,
            unknown=unknown,
            time=time,
            let=let,
            ask=ask,
            solver=solver,
            title=title,
            exact=exact,
        )
        self.notes: list[str] = []
        self.doubts: list[str] = []  # reasons why a small residual would not mean a small error
        base = Path(folder).absolute()
        self.setting = Setting.of(self.spec, lambda name: read_sheet(base / name))
        self.equation = Equation(self.setting)
        self.conditions = read_conditions(self.setting)
        if {condition.location for condition in self.placed("initial")} == {(1.0,)}:
            self.setting = self.setting.backwards()
            self.equation, self.conditions = Equation(self.setting), read_conditions(self.setting)
        self.boundary = Boundary(self.conditions, self.frame)
        self.regions = [part for region in self._regions() for part in separate(region)]
        self.exact = (
            None if self.spec.exact is None else self.setting.scope.converted(self.spec.exact, _known)
        )
        checks.check(self)
        for name, definition in self.spec.let.items():  # a slip in a name that nothing uses yet
            if isinstance(definition, str):
                self.setting.scope.build(name)
        self.questions = {name: Query(text, self.setting) for name, text in self.spec.ask.items()}

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], *, let: Mapping[str, Any] | None = None) -> Problem:
        """Read a problem file. `let` overrides values that the file defines."""
        keys = read_file(Path(path))
        defined = keys.get("let", {})
        for name, value in (let or {}).items() if isinstance(defined, dict) else ():
            if name not in defined:
                raise ProblemError(f"Cannot set the unknown name {quote(name)}.{suggest(name, defined)}")
            defined[name] = value
        return cls(keys.pop("equation", None), **keys, folder=Path(path).parent)

    def __repr__(self) -> str:
        return f"Problem({self.spec.equation!r}, {self.spec.domain!r}, {list(self.spec.conditions)!r})"

    @property
    def frame(self) -> Frame:
        return self.setting.frame

    def placed(self, place: str) -> list[Condition]:
        return [condition for condition in self.conditions if condition.place == place]

    @cached_property
    def data_switches(self) -> list[Node]:
        """The tests at which the data of the boundary's conditions change formula."""
        return regions.switches(node for c in self.boundary.conditions for node in c.form.expressions)

    @property
    def boundary_switches(self) -> list[Node]:
        """Those, and the tests at which one condition gives way to another."""
        return [c.test for c in self.boundary.conditions if c.place != "periodic"] + self.data_switches

    def _regions(self) -> list[Body]:
        shape, dim = self.setting.body.shape, self.setting.space_dim
        levels = levels_of(self.boundary_switches) if dim == 2 else []
        in_space = [level for level in levels if "normal" not in level.ops and not level.depends_on(dim)]
        cuts = [regions.level_function(level, self.frame) for level in in_space]
        tests = regions.switches([self.equation.node])
        try:
            if tests and isinstance(shape, Sphere):
                raise regions.Unresolved("that is not done on a sphere")
            return regions.split(shape, regions.spatial(tests, dim), self.frame, cuts)
        except regions.Unresolved as reason:
            words = f"The equation's formula changes across a surface that could not be followed: {reason}."
            (self.doubts if "delta" in self.equation.node.ops else self.notes).append(words)
            return [Body(shape, cuts)]

    @cached_property
    def moments(self) -> list[float]:
        """The unit times at which the data change formula."""
        if not self.setting.timed:
            return []
        return regions.moments(regions.switches([self.equation.node]) + self.boundary_switches, self.frame)

    @cached_property
    def sides(self) -> list[Side]:
        return find_sides(self.regions, self.boundary, self.setting)

    @cached_property
    def corners(self) -> list[Corner]:
        return find_corners(self)

    @cached_property
    def features(self) -> list[Feature]:
        return find_features(self)

    @cached_property
    def constant_is_free(self) -> bool:
        """Whether adding a constant keeps the equation and the boundary conditions."""
        forms = [self.equation.form, *(c.form for c in self.boundary.conditions)]
        return not self.setting.timed and all(() not in form.coefficients for form in forms)


def _known(value: Any) -> Node:
    if scalar(value).degree or "normal" in scalar(value).ops:
        raise ProblemError("`exact` is a formula in the coordinates.")
    return scalar(value)
