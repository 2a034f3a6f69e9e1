"""Laws that only hold while an unknown is not negative: those with a root of it, with a pole just below zero
as Monod's uptake has, or with a diffusivity that changes sign with it, as the porous medium equation has.

Polynomials undershoot at the edge of such an unknown's support. So each root or uptake is continued as an odd function,
and the diffusivity by its size (Vázquez, The Porous Medium Equation, on signed solutions).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pinnwright.arrays import Array
from pinnwright.language import nodes
from pinnwright.language.calculus import variations
from pinnwright.language.functions import ALGEBRA
from pinnwright.language.nodes import ZERO, Node
from pinnwright.problem.forms import divisors_of
from pinnwright.problem.law import Law

NEAR_ZERO = 0.1  # of an unknown: an undershoot may reach a pole that is no further below zero


def continued_below_zero(laws: Sequence[Law], j: int, sampled: Callable[[Node], Array]) -> list[Law]:
    """Continue below zero the roots, uptakes and diffusivities of unknown j, which leads law j.

    `sampled` gives an expression's values at a state that is near the start.
    """
    leaf = nodes.unknown((), j)
    if sampled(leaf).mean() < 0:
        return list(laws)

    def with_odd_roots(root: Node) -> Node:
        powers = (
            own for own in nodes.occurrences("^", [root]) if own.args[0] is leaf and own.args[1].is_number
        )
        roots = (own for own in powers if own.args[1].value > 0 and own.args[1].value % 1)
        test = nodes.compare("<", leaf)
        return nodes.substitute(
            root, {own: nodes.choose("join", test, -((-leaf) ** own.args[1]), own) for own in roots}
        )

    def with_even_divisor(factor: Node) -> Node:
        if factor.op != "^" or (divisor := factor.args[0]) not in divisors_of([factor]):
            return factor
        at_zero, below = (nodes.substitute(divisor, {leaf: leaf * share}) for share in (0.0, -NEAR_ZERO))
        is_near = divisor.degree == 1 and not at_zero.degree and (sampled(at_zero * below) < 0).any()
        return nodes.substitute(factor, {leaf: ALGEBRA["abs"](leaf)}) if is_near else factor

    def with_odd_uptakes(source: Node) -> Node:
        uptakes = (own for own in nodes.occurrences("*", [source]) if leaf in own.args)
        return nodes.substitute(
            source, {own: nodes.multiply(map(with_even_divisor, own.args)) for own in uptakes}
        )

    found = [law._replace(source=with_odd_uptakes(law.source)) for law in laws]
    if not laws[j].capacity(j):
        return found
    found = [law.mapped(with_odd_roots) for law in found]
    flux = list(found[j].flux)
    for axis, own in enumerate(flux):
        slope = nodes.unknown((axis,), j)
        diffusivity = variations(own).get(slope.value, ZERO)
        vanishes = nodes.substitute(diffusivity, {leaf: ZERO}) is ZERO and not nodes.order_of([diffusivity])
        if vanishes and (sampled(nodes.substitute(diffusivity, {leaf: -leaf}) * diffusivity) < 0).any():
            flux[axis] = nodes.substitute(own, {slope: ZERO}) + ALGEBRA["abs"](diffusivity) * slope
    found[j] = found[j]._replace(flux=tuple(flux))
    return found
