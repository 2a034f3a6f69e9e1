"""Kinks and jumps that a formula has though no test in it says so, rewritten with their tests.

Cells, steps and quadrature rules end at the tests of a formula. One that is hidden, as in the triangle wave
asin(sin(t)), could lie between the end of a step and its first point, where no estimate sees it.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pinnwright.language import nodes
from pinnwright.language.comparisons import outside_tests
from pinnwright.language.functions import absolute
from pinnwright.language.nodes import Node

# acos(cos(a)) is a triangle wave of a, and each of these is that wave of a less a phase.
PHASES = {"cos": 0.0, "sin": np.pi / 2}


def branch_level(node: Node) -> Node | None:
    """Return the formula at whose zeros an angle may jump, or a root of a² or of a² + ε bends; else None."""
    levels = []
    if node.exponent % 1 and len(terms := [own for own in node.args[0].terms if own.free]) == 1:
        levels = [own.args[0] for own in terms[0].factors if own.exponent == 2]
    elif node.op == "atan":
        levels = [own.args[0] for own in nodes.occurrences("^", node.args) if own.exponent < 0]
    elif node.op == "atan2":
        levels = [node.args[0]]
    return next((own for own in reversed(levels) if own.free and "i" not in own.ops), None)


def with_test(node: Node, level: Node) -> Node:
    """Return the same function as a node, with a test on its `branch_level`."""
    size = absolute(level)
    if node.op != "^":
        sides = (nodes.substitute(node, {level: size * sign}) for sign in (-1, 1))
        return nodes.choose("where", nodes.compare("<", level), *sides)
    if node.args[0] is level**2:
        return size ** (2 * node.exponent)
    return nodes.substitute(node, {level**2: size**2})


def with_tests(integrand: Node) -> Node:
    """Give each branch in an integrand its test. One inside a test is followed already."""
    levels = {node: branch_level(node) for node in outside_tests([integrand])}
    return nodes.substitute(integrand, {node: with_test(node, own) for node, own in levels.items() if own})


def is_a_wave(node: Node) -> bool:
    """Say whether a node is a triangle or a sawtooth wave that is typed as an inverse function of a periodic one."""
    periodic = {"asin": PHASES, "acos": PHASES, "atan": ("tan",)}.get(node.op, ())
    return any(arg.op in periodic for arg in node.args)


def as_a_wave(node: Node, floor: Callable[[Node], Node]) -> Node:
    """Return such a wave as straight pieces."""

    def centred(angle: Node, period: float) -> Node:
        return angle - floor(angle / period + 0.5) * period

    (inner,), (angle,) = node.args, node.args[0].args
    if node.op == "atan":
        return centred(angle, np.pi)
    triangle = absolute(centred(angle - PHASES[inner.op], 2 * np.pi))
    return triangle if node.op == "acos" else -triangle + np.pi / 2
