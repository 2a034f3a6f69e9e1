"""One equation as a balance law, storage_t - div(flux) + source = 0, and the parameters that it may hold.

The storage is a quantity such as the water in a soil or the enthalpy of ice. A step takes its differences, and so
conserves it however fast its capacity changes (Celia, Bouloutas and Zarba, A general mass-conservative numerical
solution for the unsaturated flow equation). It is either typed, as in diff(theta, t), or it is the antiderivative of a
capacity, as in C(T)*T_t.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from pinnwright.language import nodes
from pinnwright.language.antiderivative import antiderivative
from pinnwright.language.calculus import coefficient_of, coefficients_of, variations
from pinnwright.language.nodes import ZERO, Node, Partial

UNSTEADY = frozenset({"parameter", "nonlocal"})  # the leaves, but for the unknowns, that may change in time
HUGE = 2.0**100  # a value of a parameter at which its terms drown the others, so that nothing cancels


def parameter(name: object) -> Node:
    """A number whose value is given when a law is evaluated, such as an eigenvalue."""
    return nodes.make("parameter", value=name)


EIGENVALUE, LOAD = parameter("eigenvalue"), parameter("load")
DAMPING = parameter("damping")  # the imaginary part of a complex eigenvalue
TIME = parameter("time")  # in unit coordinates
SHIFT = parameter("shift")  # a Jacobian takes each rate to change by this many times its unknown
VISCOSITY = parameter("viscosity")  # that gives a shock a width
PACE = parameter("pace")  # one over the length of a step, in unit time
SPACING = parameter("spacing")  # the shortest length that a cell's polynomials can follow
MOTION = "motion"  # the key of the parameters under which the motion of the cells is given


def of_motion(name: str, *arguments: Node) -> Node:
    """A function of that motion, such as its velocity, which takes the unit coordinate and perhaps the time."""
    return nodes.make("motion", arguments, name)


def at_eigenvalue(value: complex) -> dict[object, float]:
    """The parameters that stand for it."""
    return {EIGENVALUE.value: value.real, DAMPING.value: value.imag}


def rate_of(unknown: int, axes: tuple[int, ...] = ()) -> Node:
    """The derivative in unit time of an unknown, or of its slope. It is a leaf with the number -1 - unknown."""
    return nodes.unknown(axes, ~unknown)


class SheetSource(NamedTuple):
    """A source of some strength times delta(level)."""

    strength: Node
    level: Node


class Law(NamedTuple):
    """One equation. With an order above two it has no flux, and its source is the whole equation.

    Only a nonlinear quantity is kept as `storage`. Other derivatives in time are rates in the source.
    """

    text: str
    flux: tuple[Node, ...]
    source: Node
    sheets: tuple[SheetSource, ...] = ()
    storage: Node = ZERO

    def mapped(self, change: Callable[[Node], Node]) -> Law:
        sheets = tuple(SheetSource(change(strength), level) for strength, level in self.sheets)
        flux = tuple(map(change, self.flux))
        return Law(self.text, flux, change(self.source), sheets, change(self.storage))

    def slopes(self) -> list[tuple[int, tuple[int, ...], Node]]:
        """The unknown, the axes and the coefficient of each term of the linearised equation, lower ones left out."""
        found = [(j, axes, slope) for (j, axes), slope in variations(self.source).items()]
        found += [(j, axes, slope) for (j, axes), slope in variations(self.storage).items()]
        for axis, part in enumerate(self.flux):
            found += [(j, (axis, *axes), -slope) for (j, axes), slope in variations(part).items()]
        return [(max(j, ~j), axes, slope) for j, axes, slope in found]

    def capacity(self, unknown: int) -> Node | None:
        """The coefficient of an unknown's rate, if the law holds it."""
        found = variations(self.source).get(rate_of(unknown).value, ZERO)
        found += variations(self.storage).get(Partial(unknown, ()), ZERO)
        return None if found is ZERO else found


class Stored(NamedTuple):
    """The value of a `stored` leaf, which stands for the rate of a nonlinear quantity while the equations are split."""

    quantity: Node  # whose derivative in unit time it is
    expansion: Node  # the same derivative by the chain rule, in the unknowns' rates


def without_stored(node: Node) -> Node:
    return nodes.rewritten(node, "stored", lambda leaf: leaf.value.expansion)


def with_storage(law: Law, continued: Callable[[Node], Node]) -> Law:
    """Move into the storage each such quantity whose factor is constant in time, and each C(u) u' as the integral of C.

    Other rates stay in the source. The law's tables are `continued` before any is integrated.
    """
    factors = coefficients_of("stored", law.source)
    kept = {leaf: factor for leaf, factor in factors.items() if not (factor.degree or factor.ops & UNSTEADY)}
    source = nodes.substitute(law.source, dict.fromkeys(kept, ZERO))
    storage = nodes.add(factor * leaf.value.quantity for leaf, factor in kept.items())
    law = law._replace(source=source, storage=storage).mapped(without_stored).mapped(continued)
    for j in [~j for j, axes in variations(law.source) if j < 0 and not axes]:
        capacity, rest = coefficient_of(rate_of(j), law.source)
        is_nonlinear = capacity and capacity.degree and not capacity.ops & UNSTEADY
        if capacity and is_nonlinear and (stored := antiderivative(capacity, nodes.unknown((), j))):
            law = law._replace(source=rest, storage=law.storage + stored)
    return law
