"""`floor`, which knows the whole numbers that it takes on the domain, so that its jumps can be followed."""

import math

import numpy as np

from pinnwright import limits
from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.language import nodes
from pinnwright.language.nodes import Node
from pinnwright.language.ranges import range_of

ANSWERS = frozenset({"at", "integral", "search", "eigenvalue"})


def floor_on(box: Array, node: Node) -> Node:
    """Return the floor of a node, with the steps that it has on the domain.

    `box` holds the lowest and highest corners round the domain.
    """
    if node.is_number:
        return nodes.floor(node)
    if node.degree or not node.ops.isdisjoint(ANSWERS):
        raise ProblemError("`floor` and `mod` take a formula in the coordinates, and not the unknown.")
    (low,), (high,) = range_of(node, box[:1], box[1:])
    if not np.isfinite(high - low):
        raise ProblemError(
            "`floor` and `mod` need a bounded formula, with no table or Python function in it."
        )
    if high - low > limits.STEPS:
        raise ProblemError(
            f"it jumps {high - low:.0f} times, and the limit is {limits.STEPS:,}. Use its mean instead."
        )
    return nodes.floor(node, (math.floor(low), math.floor(high)))


def mod_on(box: Array, node: Node, period: Node) -> Node:
    return node - period * floor_on(box, node / period)


def with_floors_on(box: Array, root: Node) -> Node:
    """Find the steps of an expression's floors again.

    For an expression whose coordinates were replaced, as in g(t - 5): its floors then take other values.
    """
    if "floor" not in root.ops:
        return root
    done: dict[Node, Node] = {}
    for node in nodes.walk([root]):
        args = [done[arg] for arg in node.args]
        if node.op == "floor":
            done[node] = floor_on(box, args[0])
        else:
            done[node] = nodes.rebuilt(node, args) if args else node
    return done[root]
