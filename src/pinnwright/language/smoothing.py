"""Choices that test an unknown, written as smooth steps of a given width."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pinnwright.language import nodes
from pinnwright.language.nodes import ONE, ZERO, Node


class SmoothStep(NamedTuple):
    """What stands for a test `level < 0`: the weight (1 - tanh(level/width - offset))/2."""

    width: float
    offset: float = 0.0

    def weight(self, level: Node) -> Node:
        return (ONE - nodes.function("tanh", level * (1 / self.width) - self.offset)) / 2


Smoothing = Mapping[Node, SmoothStep]
"""The step for each of some inequalities."""


def smoothed(root: Node, smoothing: Smoothing) -> Node:
    """Return an expression in which each `where` on one of those inequalities is the weighted mean of its branches."""
    changes: dict[Node, Node] = {}
    for node in nodes.occurrences("where", [root]):
        if any(test in smoothing for test in inequalities_of(node.args[:1])):
            yes, no = (nodes.substitute(branch, changes) for branch in node.args[1:])
            changes[node] = no + (yes - no) * _weight(node.args[0], smoothing)
    return nodes.substitute(root, changes)


def inequalities_of(tests: Iterable[Node]) -> list[Node]:
    """Return the inequalities on an unknown that some tests join by `and`, `or` and `not`."""
    joined = nodes.walk(tests, lambda test: test.args if test.op in nodes.CONNECTIVES else ())
    return [test for test in joined if test.degree and test.op in ("<", "<=")]


def _weight(test: Node, smoothing: Smoothing) -> Node:
    if test in smoothing:
        return smoothing[test].weight(test.args[0])
    if test.op == "not":
        return ONE - _weight(test.args[0], smoothing)
    if test.op == "and":
        return nodes.multiply(_weight(part, smoothing) for part in test.args)
    if test.op == "or":
        return ONE - nodes.multiply(ONE - _weight(part, smoothing) for part in test.args)
    return nodes.choose("where", test, ONE, ZERO)
