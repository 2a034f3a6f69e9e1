"""Derivatives of expressions, and the coefficients of one that is linear in the unknown."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence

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
MAY_JUMP = frozenset({"where", "floor", "delta"})
MARK = make("mark")  # stands for the one part of an expression whose coefficient is being read


def derivative(node: Node, axis: int, across_jumps: bool = False) -> Node:
    """The derivative along an axis, where the expression is smooth.

    Across a jump the derivative also holds a delta function, jump × normal. With `across_jumps` it is
    kept as a `delta` node, which is zero pointwise and gives the flux condition on an interface.
    """
    if not node.depends_on(axis):
        return ZERO
    across_jumps = across_jumps and not node.ops.isdisjoint(MAY_JUMP)
    if (axis, across_jumps) not in node.derivatives:
        if across_jumps:
            found = derivative(node, axis) + make("delta", (node,), axis)
        else:
            found = _smooth_derivative(node, axis)
        node.derivatives[axis, across_jumps] = found
    return node.derivatives[axis, across_jumps]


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
    for node in nodes.walk([root]):
        if node.op == "u":
            found[node] = {node.value: ONE}
        elif node.op in CHOICES:
            yes, no = (found.get(branch, {}) for branch in node.args[1:])
            found[node] = {
                p: choose("where", node.args[0], yes.get(p, ZERO), no.get(p, ZERO)) for p in yes | no
            }
        elif node.degree and node.op not in TESTS and not _is_slope_of_a_table(node):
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
    """The coefficient of each node of one operation; ONE stands for the rest.

    Raises ArithmeticError if the expression is not linear in those nodes.
    """
    done: dict[Node, dict[Node, Node]] = {}

    def split(node: Node) -> dict[Node, Node]:
        if op not in node.ops:
            return {ONE: node}
        if node.op == op:
            return {node: ONE}
        if node not in done:
            done[node] = combine(node)
        return done[node]

    def combine(node: Node) -> dict[Node, Node]:
        if node.op == "+":
            terms = defaultdict(list)
            for arg in node.args:
                for part, coefficient in split(arg).items():
                    terms[part].append(coefficient)
            return {part: add(coefficients) for part, coefficients in terms.items()}
        if node.op in CHOICES and op not in node.args[0].ops:
            test, yes, no = node.args[0], split(node.args[1]), split(node.args[2])
            return {p: choose("where", test, yes.get(p, ZERO), no.get(p, ZERO)) for p in yes | no}
        carriers = [arg for arg in node.args if op in arg.ops]
        if node.op != "*" or len(carriers) > 1:
            raise ArithmeticError("not linear")
        factor = nodes.multiply(arg for arg in node.args if arg is not carriers[0])
        return {part: coefficient * factor for part, coefficient in split(carriers[0]).items()}

    return {part: coefficient for part, coefficient in split(root).items() if coefficient is not ZERO}


def coefficient_of(part: Node, root: Node) -> tuple[Node | None, Node]:
    """Return the coefficient of a part of an expression, and the rest; or None if it is not linear in that part."""
    try:
        found = linear_parts(nodes.substitute(root, {part: MARK}), MARK.op)
    except ArithmeticError:
        return None, root
    return found.get(MARK, ZERO), found.get(ONE, ZERO)


def coefficients_of(op: str, root: Node) -> dict[Node, Node]:
    """Return the coefficient of each node of one operation; none if the expression is not linear in them."""
    try:
        return {part: own for part, own in linear_parts(root, op).items() if part is not ONE}
    except ArithmeticError:
        return {}
