"""Laws that only hold while an unknown is not negative: those with a root of it, with a pole just below zero
as Monod's uptake has, or with a diffusivity that changes sign with it, as the porous medium equation has.

Polynomials undershoot at the edge of such an unknown's support. So each root or uptake is continued as an odd function,
and the diffusivity by its size (Vázquez, The Porous Medium Equation, on signed solutions). A root of u - level is
continued past that level likewise, and a flux whose diffusivity is infinite at rest is zero there. A table of an
unknown is continued past its ends.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from pinnwright.arrays import Array
from pinnwright.language import nodes
from pinnwright.language.calculus import variations
from pinnwright.language.functions import ALGEBRA
from pinnwright.language.nodes import ZERO, Node
from pinnwright.problem.law import Law
from pinnwright.tables.table import Table

NEAR_ZERO = 0.1  # of an unknown: an undershoot may reach a pole that is no further below zero


def with_signed_roots(root: Node, is_ordinary: bool = False) -> tuple[Node, list[Node]]:
    """Continue each root of a multiple of u - level past that level, and return those bases too, in the units of u.

    Free convection goes as (T - ambient)^1.25, and rounding takes a body that starts at that level below it. The root
    is odd, or even where it multiplies such a base or a slope. An ordinary equation needs this only for the
    powers under one, which reach zero in a finite time, as the level in a draining tank does.
    """
    changes, bases, products = {}, list[Node](), nodes.occurrences("*", [root])
    for power in nodes.occurrences("^", [root]):
        base, exponent = power.args
        is_root = power.exponent > 0 and power.exponent % 1
        if is_root and (power.exponent < 1 if is_ordinary else base.op != "u") and (own := _as_offset(base)):
            factors = (factor for each in products if power in each.args for factor in each.args)
            is_even = any(_is_slope(factor) or _have_one_zero(own, _as_offset(factor)) for factor in factors)
            below = (-base) ** exponent * (1 if is_even else -1)
            changes[power] = nodes.choose("join", nodes.compare("<", base), below, power)
            bases.append(own)
    return nodes.substitute(root, changes), bases


def _as_offset(node: Node) -> Node | None:
    """Return a multiple of u - level as ±(u - level), and None for any other expression."""
    slopes = variations(node) if node.degree == 1 else {}
    if len(slopes) != 1:
        return None
    (((j, axes), slope),) = slopes.items()
    return node / abs(slope.value) if j >= 0 and not axes and slope.is_number else None


def without_flux_at_rest(flux: Node) -> Node:
    """Return a flux that is zero where a slope is, though its diffusivity is infinite, as in a shear-thinning fluid."""

    def guarded(power: Node) -> Node:
        is_pole = -1 < power.exponent < 0 and nodes.order_of([power])
        return nodes.choose("join", nodes.compare("==", power.args[0]), ZERO, power) if is_pole else power

    return nodes.rewritten(flux, "^", guarded)


def _is_slope(node: Node) -> bool:
    return node.op == "u" and bool(node.value.axes)


def _have_one_zero(offset: Node, other: Node | None) -> bool:
    """Say whether two offsets, as `_as_offset` gives them, are of one unknown from one level."""
    if other is None:
        return False
    (leaf,) = nodes.occurrences("u", [offset])
    first, second = (nodes.substitute(own, {leaf: ZERO}) for own in (offset, other))
    if first.is_number and second.is_number:
        return math.isclose(abs(first.value), abs(second.value))
    return first is second


def continued_below_zero(laws: Sequence[Law], j: int, sampled: Callable[[Node], Array]) -> list[Law]:
    """Continue below zero the roots, uptakes and diffusivities of unknown j, which leads law j.

    `sampled` gives an expression's values at a state that is near the start.
    """
    leaf = nodes.unknown((), j)
    if sampled(leaf).mean() < 0:
        return list(laws)
    # In a steady problem only a root with an infinite slope reaches zero, in a dead core. Others bar Newton's steps.
    highest = math.inf if laws[j].capacity(j) else 1.0

    def odd_root(power: Node) -> Node:
        if power.args[0] is leaf and 0 < power.exponent < highest and power.exponent % 1:
            return nodes.choose("join", nodes.compare("<", leaf), -((-leaf) ** power.exponent), power)
        return power

    def with_even_divisor(factor: Node) -> Node:
        if not (factor.exponent < 0 and (divisor := factor.args[0]).degree):
            return factor
        at_zero, below = (nodes.substitute(divisor, {leaf: leaf * share}) for share in (0.0, -NEAR_ZERO))
        is_near = divisor.degree == 1 and not at_zero.degree and (sampled(at_zero * below) < 0).any()
        return nodes.substitute(factor, {leaf: ALGEBRA["abs"](leaf)}) if is_near else factor

    def with_odd_uptakes(source: Node) -> Node:
        uptakes = (own for own in nodes.occurrences("*", [source]) if leaf in own.args)
        changes = {own: nodes.multiply(map(with_even_divisor, own.args)) for own in uptakes}
        return nodes.substitute(source, changes)

    found = [law._replace(source=with_odd_uptakes(law.source)) for law in laws]
    found = [law.mapped(lambda root: nodes.rewritten(root, "^", odd_root)) for law in found]
    if not laws[j].capacity(j):
        return found
    flux = list(found[j].flux)
    for axis, own in enumerate(flux):
        slope = nodes.unknown((axis,), j)
        diffusivity = variations(own).get(slope.value, ZERO)
        vanishes = nodes.substitute(diffusivity, {leaf: ZERO}) is ZERO and not nodes.order_of([diffusivity])
        if vanishes and (sampled(nodes.substitute(diffusivity, {leaf: -leaf}) * diffusivity) < 0).any():
            flux[axis] = nodes.substitute(own, {slope: ZERO}) + ALGEBRA["abs"](diffusivity) * slope
    found[j] = found[j]._replace(flux=tuple(flux))
    return found


def tables_in(roots: Sequence[Node]) -> list[Node]:
    """The calls of tables on grids whose arguments hold an unknown."""
    calls = (node for node in nodes.occurrences("call", roots) if node.degree)
    return [node for node in calls if isinstance(node.value[0], Table) and not node.value[0].is_scattered]


def continued(root: Node) -> Node:
    """Continue each such table along its last slope, since Newton's steps and singular corners may leave it."""
    changes: dict[Node, Node] = {}
    for call in tables_in([root]):
        table, arguments = call.value[0], [nodes.substitute(own, changes) for own in call.args]
        within = [
            ALGEBRA["max"](nodes.number(low), ALGEBRA["min"](own, nodes.number(high))) if own.degree else own
            for own, (low, high) in zip(arguments, table.ranges, strict=False)
        ]
        beyond = (
            nodes.make("call", within, (table, (i,))) * (own - within[i]) for i, own in enumerate(arguments)
        )
        changes[call] = nodes.make("call", within, call.value) + nodes.add(() if call.value[1] else beyond)
    return nodes.substitute(root, changes)
