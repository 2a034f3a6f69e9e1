"""One functional of a question, as the integrals, the searches and their guards all see it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import TRUE, Node
from pinnwright.problem.inner import InnerSurface
from pinnwright.problem.setting import Setting
from pinnwright.results.variants import Variants

Mask = Callable[[Array], Array]  # tells which of some unit points are left out


@dataclass(frozen=True, eq=False)
class Asked:
    """A value, an integral or a search of an expression of one solution, with some unit coordinates `fixed`."""

    kind: str  # "at", or the name of the question
    expression: Node
    fixed: dict[int, float]
    variants: Variants
    part: Node = TRUE  # the test that picks out where an integral is taken
    surface: InnerSurface | None = None  # of a boundary integral that lies inside the domain
    masks: tuple[Mask, ...] = ()  # what a search leaves out

    @property
    def setting(self) -> Setting:
        return self.variants.setting

    @cached_property
    def program(self) -> Program:
        return Program.of([self.expression])

    @property
    def time(self) -> float | None:
        """The unit time at which it is taken, if there is one."""
        return self.fixed.get(self.setting.space_dim)

    @property
    def is_free(self) -> Array:
        """For each coordinate, whether it varies."""
        return np.array([axis not in self.fixed for axis in range(self.setting.dim)])

    @property
    def is_integral(self) -> bool:
        return self.kind in ("integral", "mean", "boundary_integral")

    @property
    def is_on_surface(self) -> bool:
        return self.kind == "boundary_integral"

    @property
    def dim(self) -> int:
        """The dimension of what an integral is taken over."""
        return self.setting.space_dim - (self.is_on_surface or self.setting.space.on_sphere)

    @property
    def sign(self) -> int:
        """It is 1 for a maximum, -1 for a minimum, and else 0."""
        return {"maximum": 1, "minimum": -1}.get(self.kind, 0)

    def of(self, expression: Node) -> Asked:
        """Return the same functional of another expression."""
        return replace(self, expression=expression)

    def at(self, points: Array, normals: Array | None = None) -> Array:
        """Return the expression's values on the solution alone, at unit points."""
        return self.variants.evaluate(self.program, points, normals, alone=True)[0]

    def scatter(self, count: int) -> Array:
        """Return about so many unit points of the domain, moved to the fixed coordinates."""
        points = self.setting.scatter(count)
        points[:, list(self.fixed)] = list(self.fixed.values())
        return points
