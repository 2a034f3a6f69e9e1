"""Derivatives of expressions, and the coefficients of one that is linear in the unknown."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

from pinnwright.errors import ProblemError
from pinnwright.language import nodes
from pinnwright.language.nodes import CHOICES, ONE, TESTS, ZERO, Node, Partial, add, choose, function, make
from pinnwright.tables import Table

SLOPES: dict[str, Callable[[Node], Node]] = {
    "sin": lambda a: function("cos", a),
    "cos": lambda a: -function("sin", a),
    "tan": lambda a: function("tan", a) ** 2 + 1,
    "asin": lambda a: (ONE - a**2) ** -0.5,
    "acos": lambda a: -((ONE - a**2) ** -0.5),
    "atan": lambda a: ONE / (a**2 + 1),
    "sinh": lambda a: function("cosh", a),
    "cosh": lambda a: function("sinh", a),
    "tanh": lambda a: ONE - function("tanh", a) ** 2,
    "exp": lambda a: function("exp", a),
    "log": lambda a: ONE / a,
    "erf": lambda a: function("exp", -(a**2)) * (2 / math.sqrt(math.pi)),
    "erfc": lambda a: function("exp", -(a**2)) * (-2 / math.sqrt(math.pi)),
}
Key = TypeVar("Key")
MAY_JUMP = frozenset({"where", "floor", "delta"})
MARK = make("mark")  # stands for the one part of an expression whose coefficient is being read


def derivative(node: Node, axis: int) -> Node:
    """The derivative along an axis, where the expression is smooth."""
    if not node.depends_on(axis):
        return ZERO
    if axis not in node.derivatives:
        node.derivatives[axis] = _smooth_derivative(node, axis)
    return node.derivatives[axis]


def across_jumps(node: Node, axis: int) -> Node:
    """The derivative along an axis with its delta function, jump × normal, wherever the expression may jump.

    That is kept as a `delta` node, which is zero pointwise and gives the flux condition on an interface.
    """
    may_jump = node.depends_on(axis) and not node.ops.isdisjoint(MAY_JUMP)
    return derivative(node, axis) + make("delta", (node,), axis) if may_jump else derivative(node, axis)


def deferred(node: Node, axis: int) -> Node:
    """The derivative along an axis, left as a `derivative` node where it may be that of a flux.

    That is so of any expression that holds an unknown or may jump, except an unknown or its derivative alone.
    """
    is_flux = node.op != "u" and (node.degree or not node.ops.isdisjoint(MAY_JUMP))
    return make("derivative", (node,), axis) if is_flux and node.depends_on(axis) else derivative(node, axis)


def expanded(root: Node) -> Node:
    """The expression with its deferred derivatives taken, where it is smooth."""
    return nodes.rewritten(root, "derivative", lambda node: derivative(node.args[0], node.value))


def smooth_part(root: Node) -> Node:
    """The expression without the delta functions of its jumps."""
    return nodes.rewritten(root, "delta", lambda _: ZERO)


def _smooth_derivative(node: Node, axis: int) -> Node:
    op, args = node.op, node.args
    if op == "coordinate":
        return ONE
    if op == "u":
        return nodes.unknown((*node.value.axes, axis), node.value.unknown)
    if op in ("delta", "floor"):
        return ZERO
    if op == "derivative":
        return derivative(expanded(node), axis)
    if op in ("dirac", "jump"):
        raise ProblemError(
            "`delta` and `jump` cannot be differentiated. For a slope's jump write jump(dn(u))."
        )
    if op in CHOICES:
        return choose("where", args[0], derivative(args[1], axis), derivative(args[2], axis))
    if (op == "at" and axis in dict(node.value)) or (op == "integral" and axis < node.value[2]):
        return ZERO
    if op in ("at", "integral", "search"):
        raise ProblemError("a value or an integral cannot be differentiated. Write u_x(...) for a slope.")
    moving = [(i, derivative(arg, axis)) for i, arg in enumerate(args) if arg.depends_on(axis)]
    if op == "+":
        return add(slope for _, slope in moving)
    # A partial derivative need not be finite where it is not used: that of (-1)^floor(x) holds log(-1).
    return add(_partial(node, i) * slope for i, slope in moving if slope is not ZERO)


def _partial(node: Node, i: int) -> Node:
    """The derivative of an operation with respect to its argument i."""
    args = node.args
    if node.op == "*":
        return nodes.multiply(args[:i] + args[i + 1 :])
    if node.op == "^":
        base, exponent = args
        return exponent * base ** (exponent - 1) if i == 0 else node * function("log", base)
    if node.op == "atan2":
        y, x = args
        return (x if i == 0 else -y) / (y**2 + x**2)
    if node.op == "perturbation":
        return make(node.op, args, (node.value[0], tuple(sorted((*node.value[1], i)))))
    if node.op == "call":
        source, taken = node.value
        if _is_slope_of_a_table(node):
            raise ProblemError("a table is piecewise linear, so it has no second derivative.")
        return make("call", args, (source, tuple(sorted((*taken, i)))))
    return SLOPES[node.op](args[0])


def variations(root: Node) -> dict[Partial, Node]:
    """The derivative by each derivative of an unknown that the expression holds. Tests count as constant."""
    found: dict[Node, dict[Partial, Node]] = {}
    for node in nodes.holding({"u"}, [root]):
        if node.op == "u":
            found[node] = {node.value: ONE}
        elif node.op in CHOICES:
            found[node] = _chosen(node.args[0], *(found.get(branch, {}) for branch in node.args[1:]))
        elif node.op not in TESTS and not _is_slope_of_a_table(node):
            terms = defaultdict(list)
            for i, arg in enumerate(node.args):
                factor = ONE if node.op == "+" or not found.get(arg) else _partial(node, i)
                for partial, slope in found.get(arg, {}).items():
                    terms[partial].append(factor * slope)
            found[node] = {partial: add(own) for partial, own in terms.items()}
    return {partial: slope for partial, slope in found.get(root, {}).items() if slope is not ZERO}


def _is_slope_of_a_table(node: Node) -> bool:
    return node.op == "call" and isinstance(node.value[0], Table) and bool(node.value[1])


def with_unknowns(root: Node, formulas: Sequence[Node]) -> Node:
    """The expression with a formula for each real unknown."""
    return nodes.rewritten(
        root, "u", lambda leaf: functools.reduce(derivative, leaf.value.axes, formulas[leaf.value.unknown])
    )


def linear_parts(root: Node, op: str) -> dict[Node, Node]:
    """Return the coefficient of each node of one operation, with ONE for the rest; nothing if it is not linear."""
    found: dict[Node, dict[Node, Node]] = {}

    def carriers(node: Node) -> list[Node]:
        return [] if node.op == op else [arg for arg in node.args if op in arg.ops]

    for node in nodes.walk([root], carriers):
        parts, inner = [found.get(arg, {ONE: arg}) for arg in node.args], carriers(node)
        if not inner:
            found[node] = {node: ONE} if node.op == op else {ONE: node}
        elif node.op == "+":
            terms = defaultdict(list)
            for part, coefficient in (pair for own in parts for pair in own.items()):
                terms[part].append(coefficient)
            found[node] = {part: add(coefficients) for part, coefficients in terms.items()}
        elif node.op in CHOICES and node.args[0] not in inner:
            found[node] = _chosen(node.args[0], *parts[1:])
        elif node.op == "*" and len(inner) == 1:
            factor = nodes.multiply(arg for arg in node.args if arg not in inner)
            found[node] = {part: coefficient * factor for part, coefficient in found[inner[0]].items()}
        else:
            return {}
    return {ONE: ZERO} | {part: own for part, own in found[root].items() if own is not ZERO}


def coefficient_of(part: Node, root: Node) -> tuple[Node | None, Node]:
    """Return the coefficient of a part of an expression, and the rest; or None if it is not linear in that part."""
    found = linear_parts(nodes.substitute(root, {part: MARK}), MARK.op)
    return (found.get(MARK, ZERO), found[ONE]) if found else (None, root)


def coefficients_of(op: str, root: Node) -> dict[Node, Node]:
    """Return the coefficient of each node of one operation; none if the expression is not linear in them."""
    return {part: own for part, own in linear_parts(root, op).items() if part is not ONE}


def _chosen(test: Node, yes: dict[Key, Node], no: dict[Key, Node]) -> dict[Key, Node]:
    """Return the coefficients of a choice from those of its branches."""
    return {key: choose("where", test, yes.get(key, ZERO), no.get(key, ZERO)) for key in yes | no}
