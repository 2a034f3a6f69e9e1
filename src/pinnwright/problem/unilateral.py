"""Signorini's condition min(a, b) = 0, in which a holds slopes, as a pressure does, and b only values, as a gap does.

To hold b at some points of a wall and a at the others would make the discrete equations jump with that choice, and
Newton's method cycle. So min(a, γb) takes the place of a in the flux at every point, which is continuous and has the
same solution (Chouly, Hild and Renard, Symmetric and non-symmetric variants of Nitsche's method for contact problems in
elasticity). It is stable if γb is as stiff as a is for a cell's shortest wave.
"""

from __future__ import annotations

import math

from pinnwright.language import nodes
from pinnwright.language.calculus import variations
from pinnwright.language.functions import ALGEBRA
from pinnwright.language.nodes import ONE, Node
from pinnwright.problem.law import SPACING, parameter

PARTED = parameter("parted")  # It is 1 while the flux that the condition replaces is chosen, and else 0.
STIFFER = 4.0  # times that stiffness; on a box, the bound for stability is a half


def with_contact(condition: Node) -> Node:
    """Return a condition in that form if it is a `min` or a `max` of those two kinds, and else as it is."""
    for choice in nodes.occurrences("join", [condition]):
        test, yes, no = choice.args
        # The way is 1 for a `min`, and -1 for a `max`.
        way = {(yes - no) * sign: sign for sign in (1, -1)}.get(test.args[0])
        own = [term for term in condition.terms if choice in nodes.walk([term])]
        if not (way and len(own) == 1 and (factor := _factor(own[0], choice))):
            continue
        branches = (nodes.substitute(condition, {choice: branch}) for branch in (yes, no))
        gap, load = sorted(branches, key=lambda branch: nodes.order_of([branch]))
        if gap.degree == 1 and (nodes.order_of([gap]), nodes.order_of([load])) == (0, 1):
            gap = gap * _size_of_slopes(load, 1) / _size_of_slopes(gap, 0) * STIFFER / SPACING
            return load * PARTED + ALGEBRA["min" if way * factor > 0 else "max"](load, gap) * (ONE - PARTED)
    return condition


def _factor(term: Node, choice: Node) -> float:
    """Return the number by which a term multiplies a choice, or zero if it is no such multiple."""
    factors = [own for own in term.factors if own is not choice]
    return math.prod(own.value if own.is_number else 0.0 for own in factors)


def _size_of_slopes(node: Node, order: int) -> Node:
    """Return the length of the derivative of an expression by the unknowns' derivatives of one order."""
    return nodes.add(own**2 for (_, axes), own in variations(node).items() if len(axes) == order) ** 0.5
