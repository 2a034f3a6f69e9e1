"""Tests, as the signs of the functions that they compare with zero."""

from __future__ import annotations

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language import nodes
from pinnwright.language.nodes import CHOICES, COMPARISONS, Node


def holds(root: Node, signs: dict[Node, Array], strict: dict[Node, Array] | None = None) -> Array:
    """Decide a test from the signs of its levels. Strict inequalities read those in `strict`, if that is given."""
    found: dict[Node, Array] = {}
    for test in nodes.walk([root]):
        if test.op in COMPARISONS:
            own = strict if strict and test.op == "<" else signs
            found[test] = COMPARISONS[test.op](own[test.args[0]], 0)
        elif test.op == "not":
            found[test] = ~found[test.args[0]]
        elif test.op in ("and", "or"):
            found[test] = (np.all if test.op == "and" else np.any)([found[arg] for arg in test.args], axis=0)
    return found[root]


def levels_of(roots: list[Node]) -> list[Node]:
    """The functions whose signs the tests in some expressions look at, innermost first."""
    return list(dict.fromkeys(n.args[0] for n in nodes.walk(roots) if n.op in COMPARISONS))


def outside_tests(roots: list[Node]) -> list[Node]:
    """The nodes whose values enter the expressions, innermost first."""
    return list(nodes.walk(roots, lambda node: node.args[1:] if node.op in CHOICES else node.args))


def has_kinks(roots: list[Node]) -> bool:
    """Whether some expression changes its formula with an unknown, or with its integral or its value at a point."""
    tests = (node.args[0] for node in nodes.holding(CHOICES, roots) if node.op in CHOICES)
    return any(test.ops & {"u", "nonlocal"} for test in tests)


def picks_a_surface(test: Node) -> bool:
    """Whether a test demands an equality, so that it holds on no volume."""
    return any(own.op == "==" for own in (test.args if test.op == "and" else [test]))


def is_stepwise(root: Node) -> bool:
    """Whether the coordinates enter only through `floor` and the tests of `where`, so that it is constant in pieces."""

    def entering(node: Node) -> tuple[Node, ...]:
        return node.args[1:] if node.op in ("where", "floor") else node.args

    return not any(node.op in ("coordinate", "call") for node in nodes.walk([root], entering))
