"""Laws of a solid under large strain, and their dilatations, such as J = det(I + grad U).

Both are known by their form. Such a law has no value where a dilatation is negative, and in rubber is very stiff in it.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language import nodes
from pinnwright.language.calculus import variations
from pinnwright.language.evaluation import ANY_VALUE, Program
from pinnwright.language.functions import ALGEBRA
from pinnwright.language.nodes import ZERO, Node, Partial
from pinnwright.problem.forms import divisors_of
from pinnwright.problem.law import parameter
from pinnwright.problem.setting import Setting

EXCESS = "excess"
SURVEY = 200  # points at which a law is tried
# At which a large strain's terms stand far above rounding, and every usual law has a value.
TRIAL_STRAIN = 0.01
ALIKE = 1e-9  # of their size: two stiffnesses that differ by less are the same


def is_of_large_strain(fluxes: Sequence[Node], setting: Setting) -> bool:
    """Say whether some fluxes divide by a determinant, or feel no small rotation at rest but do once they are strained.

    A law in the small strain or in its rate never feels one, however nonlinear it is.
    """
    slopes = list(map(variations, fluxes))
    if min(setting.count, setting.dim) < 2 or not nodes.order_of(
        slope for own in slopes for slope in own.values()
    ):
        return False
    if any(map(_is_determinant, dilatations_in(fluxes))):
        return True
    return _feels_rotation(slopes, setting, TRIAL_STRAIN) and not _feels_rotation(slopes, setting, 0.0)


def dilatations_in(fluxes: Sequence[Node]) -> list[Node]:
    """Return the polynomials in the slopes by which a law of large strain divides, or whose logarithm it takes."""
    bases = divisors_of(fluxes) + [own.args[0] for own in nodes.occurrences("log", fluxes)]
    return [base for base in dict.fromkeys(bases) if nodes.order_of([base]) == 1 and _is_polynomial(base)]


def _is_polynomial(node: Node) -> bool:
    parts = (own for own in nodes.walk([node]) if own.degree and own.op not in ("u", "+", "*"))
    is_given = node.ops.isdisjoint({"parameter", "nonlocal"})
    return is_given and all(own.exponent > 0 and own.exponent.is_integer() for own in parts)


def _is_determinant(node: Node) -> bool:
    """Say whether a polynomial is linear in each slope, but not in all of them together."""
    slopes = variations(node)
    return node.degree > 1 and all(partial not in variations(slope) for partial, slope in slopes.items())


def _feels_rotation(slopes: Sequence[dict[Partial, Node]], setting: Setting, strain: float) -> bool:
    """Say whether no two slopes, such as u_y and v_x, have the same effect on the fluxes at some strain."""
    points = setting.frame.to_user(setting.scatter(SURVEY))

    def given(op: str, value: Partial) -> float:
        if op != "u":
            return ANY_VALUE
        return strain * np.sin(1 + 7 * value.unknown + 3 * sum(value.axes)) if value.axes else 0.0

    def effect(j: int, axis: int) -> Array:
        found = Program.of([own.get(Partial(j, (axis,)), ZERO) for own in slopes]).table(points, given)
        return np.nan_to_num(found, posinf=0, neginf=0)

    pairs = itertools.permutations(range(setting.count), 2)
    effects = ((effect(j, 1), effect(k, 0)) for j, k in pairs)
    return not any(np.abs(one - other).max() < ALIKE * np.abs(one).max() for one, other in effects)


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

    return nodes.rewritten(root, {"log", "^"}, of_size)
