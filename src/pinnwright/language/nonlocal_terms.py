"""Integrals and values at points that stand in an equation or a condition.

Each becomes a *nonlocal* leaf, which is a constant to all that reads the equation. The cells work its value out from
the state, and with time from the state at the present moment.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from pinnwright.language import nodes
from pinnwright.language.calculus import expanded, smooth_part
from pinnwright.language.nodes import Node
from pinnwright.language.questions import Place


class Nonlocal(NamedTuple):
    kind: str  # "at", or the name of an integral
    integrand: Node
    part: Node  # of the boundary, for an integral over that
    place: Place


def with_leaves(root: Node) -> Node:
    done: dict[Node, Node] = {}
    for node in nodes.walk([root]):
        if node.op in ("at", "integral"):
            integrand = smooth_part(expanded(nodes.substitute(node.args[0], done)))
            if node.op == "at":
                term = Nonlocal("at", integrand, nodes.TRUE, node.value)
            else:
                term = Nonlocal(node.value[0], integrand, node.args[1], node.value[1])
            done[node] = nodes.make("nonlocal", value=term)
    return nodes.substitute(root, done)


def leaves_in(roots: Iterable[Node]) -> list[Node]:
    """Each after those that its own integrand holds."""
    found: list[Node] = []
    for leaf in nodes.occurrences("nonlocal", roots):
        found += [*leaves_in([leaf.value.integrand]), leaf]
    return list(dict.fromkeys(found))


def with_integrands(root: Node, change: Callable[[Node], Node]) -> Node:
    def changed(leaf: Node) -> Node:
        return nodes.make("nonlocal", value=leaf.value._replace(integrand=change(leaf.value.integrand)))

    return nodes.rewritten(root, "nonlocal", changed)


def degree_of(root: Node) -> int:
    """Return a node's degree in the unknowns, with those that its leaves hold."""

    def stand_in(leaf: Node) -> Node:
        return nodes.make("integral", [nodes.unknown() ** degree_of(leaf.value.integrand)], leaf.value)

    return nodes.rewritten(root, "nonlocal", stand_in).degree
