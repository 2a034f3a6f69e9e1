"""The dilatation of a solid under large strain, J = det(I + grad U), and anything else of its kind in a flux.

It is known by its form: a flux divides by it or takes its logarithm, and it is a determinant in the slopes of several
unknowns, so it is linear in each. The law has no value where it is negative, and in rubber is very stiff in it.
"""

from __future__ import annotations

from collections.abc import Sequence

from pinnwright.language import nodes
from pinnwright.language.calculus import variations
from pinnwright.language.functions import ALGEBRA
from pinnwright.language.nodes import Node
from pinnwright.problem.forms import divisors_of
from pinnwright.problem.law import parameter

EXCESS = "excess"


def dilatations_in(fluxes: Sequence[Node]) -> list[Node]:
    """Return the dilatations that some fluxes hold."""
    bases = divisors_of(fluxes) + [own.args[0] for own in nodes.occurrences("log", fluxes)]
    return [base for base in dict.fromkeys(bases) if _is_determinant(base)]


def _is_determinant(node: Node) -> bool:
    if node.degree < 2 or nodes.order_of([node]) != 1 or not node.ops.isdisjoint({"parameter", "nonlocal"}):
        return False
    slopes = variations(node)
    is_linear_in_each = all(partial not in variations(slope) for partial, slope in slopes.items())
    return is_linear_in_each and len({j for j, axes in slopes if axes}) > 1


def with_excess(root: Node, dilatations: Sequence[Node]) -> Node:
    """Return an expression in which dilatation i is larger by the parameter (EXCESS, i).

    A sum such as J - 1 does not hold J itself, but all of its terms.
    """
    for i, dilatation in enumerate(dilatations):
        sums = (own for own in nodes.occurrences("+", [root]) if set(dilatation.terms).issubset(own.terms))
        root = nodes.substitute(root, {own: own + parameter((EXCESS, i)) for own in (dilatation, *sums)})
    return root


def by_size(root: Node, dilatations: Sequence[Node]) -> Node:
    """Return an expression that takes each logarithm and root of a dilatation of its size, and so has a value."""

    def of_size(node: Node) -> Node:
        base, *exponent = node.args
        is_signed = base in dilatations and (node.op == "log" or node.exponent % 1)
        return nodes.rebuilt(node, [ALGEBRA["abs"](base), *exponent]) if is_signed else node

    return nodes.rewritten(nodes.rewritten(root, "log", of_size), "^", of_size) if dilatations else root
