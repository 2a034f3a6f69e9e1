"""The quantity that a law in time stores, such as the water in a soil or the enthalpy of ice.

A step takes the differences of that quantity, and so conserves it however fast its capacity changes (Celia, Bouloutas
and Zarba, A general mass-conservative numerical solution for the unsaturated flow equation). It is either typed, as in
diff(theta, t), or it is the antiderivative of a capacity, as in C(T)*T_t.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pinnwright.language import nodes
from pinnwright.language.antiderivative import antiderivative
from pinnwright.language.calculus import coefficients_of, variations
from pinnwright.language.nodes import ZERO, Node
from pinnwright.problem.law import Law, rate_of


class Typed(NamedTuple):
    """A derivative in time of a nonlinear expression."""

    quantity: Node  # whose derivative in unit time it is
    expansion: Node  # the same derivative by the chain rule, in the unknowns' rates


def marker(number: int) -> Node:
    """What stands for such a derivative while the equations are split."""
    return nodes.make("stored", value=number)


def with_typed_storage(law: Law, typed: Mapping[Node, Typed]) -> Law:
    """A marker whose factor is constant in time goes into the storage, and any other is expanded."""
    factors = coefficients_of("stored", law.source)
    kept = {
        own: factor for own, factor in factors.items() if not factor.degree and "parameter" not in factor.ops
    }
    law = law._replace(
        source=nodes.substitute(law.source, dict.fromkeys(kept, ZERO)),
        storage=nodes.add(factor * typed[own].quantity for own, factor in kept.items()),
    )
    return law.mapped(lambda node: without_markers(node, typed))


def without_markers(node: Node, typed: Mapping[Node, Typed]) -> Node:
    return nodes.substitute(node, {own: each.expansion for own, each in typed.items()})


def with_integrated_capacities(law: Law) -> Law:
    """C(u) u' goes into the storage, as the integral of C. A law that tests a rate is left as it is."""
    tested = nodes.occurrences("u", (own for own in nodes.walk([law.source]) if own.op in nodes.TESTS))
    if any(leaf.value.unknown < 0 for leaf in tested):
        return law
    for (j, axes), capacity in variations(law.source).items():
        is_nonlinear = j < 0 and not axes and capacity.degree and "parameter" not in capacity.ops
        if is_nonlinear and (stored := antiderivative(capacity, nodes.unknown((), ~j))):
            source = nodes.substitute(law.source, {rate_of(~j): ZERO})
            law = law._replace(source=source, storage=law.storage + stored)
    return law
