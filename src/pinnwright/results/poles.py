"""The error of a logarithm, a quotient, a root, a phase or a test whose argument cannot be told from zero.

Such an argument is the solution's own error, as is a pressure far behind a sound barrier. Each variant of the solution
has an error of about that size, so their logarithms agree, however much smaller the true value is.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node, substitute, walk
from pinnwright.results.asked import Asked
from pinnwright.results.variants import ANSWER, SURVEY, Variants

LOST = 0.5  # of its size: an argument with a wider bar may be any amount smaller
# Factors on it. An expression that changes between these two has no limit at its zero.
SHRINKING = 1e-20, 1e-40
INEQUALITIES = ("<", "<=")


def error_near_a_pole(variants: Variants, expression: Node, point: Array, normal: Array = None) -> float:
    """Return how far an expression at a unit point may be off because some argument in it may be zero.

    If that has no bound, the variants are marked as `is_lost`.
    """

    def of(node: Node) -> Array:
        return variants.evaluate(Program.of([node]), point, normal)[:, 0]

    error = 0.0
    for node in _singular_at_zero(expression):
        arguments = node.args if node.op == "atan2" else node.args[:1]
        each = np.column_stack([of(own) for own in arguments])
        if (bar := np.hypot.reduce(variants.bar(each))) == np.inf:  # No tighter solve would mend that.
            return np.inf
        if not bar > LOST * np.linalg.norm(each[0]):
            continue
        # A phase or a test changes with the sign of its arguments, and only the test does so by a known amount.
        values, factors = of(expression), SHRINKING if node.op in ("log", "^") else (1.0, -1.0)
        near, nearer = (of(substitute(expression, {a: a * own for a in arguments}))[0] for own in factors)
        has_limit = abs(nearer - near) <= LOST * variants.bar(values)
        variants.is_lost |= node.op not in INEQUALITIES and not has_limit
        error += abs(nearer - values[0])
    return np.inf if variants.is_lost else error


def check_integrand(asked: Asked) -> None:
    """Mark the variants as `is_lost` if an integrand is largest where it has a pole that they cannot place."""
    if any(node.op not in INEQUALITIES for node in _singular_at_zero(asked.expression)):
        points = asked.scatter(SURVEY)
        largest = np.nan_to_num(np.abs(asked.at(points))).argmax()
        error_near_a_pole(asked.variants, asked.expression, points[[largest]])


def may_be_lost(roots: Iterable[Node]) -> bool:
    """Say whether some expressions hold an operation that could mark them as lost. A square root cannot."""
    return any(
        node.op in ("log", "atan2")
        or (node.exponent and node.exponent < 0.5)
        or (node.op == "search" and node.value[0] == "reaches")
        for node in walk(roots)
    )


def _singular_at_zero(expression: Node) -> list[Node]:
    """Return the nodes that have an infinite slope at the zero of an argument that depends on the solution."""
    every = [node for node in walk([expression]) if not node.ops.isdisjoint({"u", ANSWER})]
    kinks = {node.args[0] for node in every if node.op == "join"}
    steep = ("log", "atan2", *INEQUALITIES)
    return [own for own in every if (own.op in steep and own not in kinks) or 0 != own.exponent < 1]
