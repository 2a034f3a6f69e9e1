"""Scalar expressions as a graph in which equal subexpressions are one object.

SymPy would do the calculus too, but importing it takes longer than a typical solve, and its trees
repeat what a graph shares.
"""

from __future__ import annotations

import itertools
import operator
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from pinnwright import limits
from pinnwright.arrays import special
from pinnwright.errors import ProblemError
from pinnwright.language.allowance import OPERAND, spend

EVERYWHERE = -1  # as a set of coordinates, all of them
COMPARISONS = {"<": operator.lt, "<=": operator.le, "==": operator.eq}  # each of one argument with zero
CONNECTIVES = ("and", "or", "not")
TESTS = frozenset({*COMPARISONS, *CONNECTIVES, "truth"})
CHOICES = frozenset({"where", "join"})  # a join is a choice known to be continuous, such as abs or max
LINEAR = frozenset({"delta", "derivative", "jump", "at", "integral"})  # in their first argument
NONLINEAR = 2
FUNCTIONS = {
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "log", "erf", "erfc")},
    **{name: "arc" + name[1:] for name in ("asin", "acos", "atan", "atan2")},
}

_known: weakref.WeakValueDictionary[Any, Node] = weakref.WeakValueDictionary()
_op_sets: dict[frozenset[str], frozenset[str]] = {}  # few, and shared by many nodes
_serials = itertools.count()


class Partial(NamedTuple):
    """The derivative of one of the real unknowns along some sorted axes; its value, for none."""

    unknown: int
    axes: tuple[int, ...]


class Node:
    """One operation of an expression. Equal expressions are the same object.

    `free` is the bit set of coordinates that it depends on; `degree` is 0, 1 or NONLINEAR in u.
    """

    __slots__ = (
        "op",
        "args",
        "value",
        "free",
        "degree",
        "depth",
        "ops",
        "serial",
        "derivatives",
        "__weakref__",
    )

    def __init__(self, op: str, args: tuple[Node, ...], value: Any):
        self.op, self.args, self.value = op, args, value
        self.serial = next(_serials)
        self.derivatives: dict[int, Node] = {}
        self.free: int = EVERYWHERE if op == "u" else 0
        if op == "coordinate":
            self.free = 1 << value
        ops, depth, degrees = {op}, 0, []
        for arg in args:
            self.free |= arg.free
            ops |= arg.ops
            depth = max(depth, arg.depth)
            degrees.append(arg.degree)
        own_ops = frozenset(ops)
        self.ops: frozenset[str] = _op_sets.setdefault(own_ops, own_ops)
        self.depth: int = depth + 1
        if op == "*":
            degree = min(sum(degrees), NONLINEAR)
        elif op == "+" or op in LINEAR or (op in CHOICES and not degrees[0]):
            degree = max(degrees)
        elif op == "u":
            degree = 1
        else:
            degree = NONLINEAR if any(degrees) else 0
        self.degree: int = degree
        if self.depth > limits.EXPRESSION_DEPTH:
            raise ProblemError(f"it is nested more deeply than the limit of {limits.EXPRESSION_DEPTH} steps.")

    @property
    def is_number(self) -> bool:
        return self.op == "number"

    @property
    def terms(self) -> tuple[Node, ...]:
        """The terms of a sum. Any other expression is its own only term."""
        return self.args if self.op == "+" else (self,)

    @property
    def factors(self) -> tuple[Node, ...]:
        """The factors of a product. Any other expression is its own only factor."""
        return self.args if self.op == "*" else (self,)

    @property
    def exponent(self) -> float:
        """The exponent of a power, if that is a number. Otherwise it is zero, which no power has."""
        return self.args[1].value if self.op == "^" and self.args[1].is_number else 0.0

    def depends_on(self, axis: int) -> bool:
        return bool(self.free >> axis & 1)

    @property
    def sole_axis(self) -> int | None:
        """The coordinate that it depends on, if there is only one."""
        if self.free == EVERYWHERE or self.free.bit_count() != 1:
            return None
        return self.free.bit_length() - 1

    def __add__(self, other: Node | float) -> Node:
        return add([self, as_node(other)])

    def __sub__(self, other: Node | float) -> Node:
        return add([self, -as_node(other)])

    def __mul__(self, other: Node | float) -> Node:
        return multiply([self, as_node(other)])

    def __truediv__(self, other: Node | float) -> Node:
        return self * as_node(other) ** -1

    def __pow__(self, other: Node | float) -> Node:
        return power(self, as_node(other))

    def __neg__(self) -> Node:
        return self * -1


def make(op: str, args: Iterable[Node] = (), value: Any = None) -> Node:
    args = tuple(args)
    # The table holds serial numbers, not nodes, so that it keeps none of them alive.
    key = (op, tuple([arg.serial for arg in args]), value)
    node = _known.get(key)
    spend(1 + OPERAND * len(args) if node is None else OPERAND * (2 + len(args)))
    if node is None:
        node = _known[key] = Node(op, args, value)
    return node


def number(value: float) -> Node:
    return make("number", value=float(value) + 0.0)  # the sum turns -0.0 into 0.0


def as_node(value: Node | float) -> Node:
    return value if isinstance(value, Node) else number(value)


ZERO, ONE = number(0), number(1)
IMAGINARY = make("i")
TRUE, FALSE = make("truth", value=True), make("truth", value=False)


def coordinate(axis: int) -> Node:
    return make("coordinate", value=axis)


def unknown(axes: Iterable[int] = (), which: int = 0) -> Node:
    """u, or its derivative along the axes."""
    return make("u", value=Partial(which, tuple(sorted(axes))))


def add(terms: Iterable[Node]) -> Node:
    constant, factors = 0.0, dict[Node, float]()
    for outer in terms:
        for term in outer.terms:
            if term.is_number:
                constant += term.value
                continue
            factor = 1.0
            if term.op == "*" and term.args[0].is_number:
                factor, term = term.args[0].value, _gathered("*", term.args[1:], ONE)
            factors[term] = factors.get(term, 0.0) + factor
    spend(OPERAND * len(factors))
    kept = [term if factor == 1 else term * factor for term, factor in factors.items() if factor]
    return _gathered("+", [number(constant), *kept] if constant else kept, ZERO)


def multiply(factors: Iterable[Node]) -> Node:
    """Return the simplified product of some nodes."""
    constant, powers = 1.0, dict[Node, float]()
    for outer in factors:
        for factor in outer.factors:
            if factor.is_number:
                constant *= factor.value
            elif factor.exponent and factor.exponent.is_integer():
                powers[factor.args[0]] = powers.get(factor.args[0], 0.0) + factor.exponent
            else:
                powers[factor] = powers.get(factor, 0.0) + 1
    spend(OPERAND * len(powers))
    if constant == 0:
        return ZERO
    kept = [base if times == 1 else power(base, number(times)) for base, times in powers.items() if times]
    return _gathered("*", kept if constant == 1 else [number(constant), *kept], ONE)


def _gathered(op: str, args: list[Node] | tuple[Node, ...], empty: Node) -> Node:
    if len(args) > 1:
        return make(op, args)
    return args[0] if args else empty


def power(base: Node, exponent: Node) -> Node:
    """Return the simplified power of a node."""
    if exponent is ZERO:
        return ONE
    if exponent is ONE:
        return base
    if exponent.is_number and abs(exponent.value) > limits.EXPONENT:
        raise ProblemError(f"the exponent {exponent.value:g} is over the limit of {limits.EXPONENT}.")
    if base.exponent == 0.5 and exponent.is_number and exponent.value % 2 == 0:
        return power(base.args[0], number(exponent.value / 2))  # so that norm(v)^2 has a slope at zero
    is_root = exponent.is_number and 0 < exponent.value < 2 and not base.degree
    if is_root and (choice := _choice_of_zero(base)):
        # Inside the choice, the root of sqrt(max(x, 0)) is singular at x = 0 alone. Outside, it would be at every
        # x < 0: its slope would be 0/0 there, and the search for features could not place it.
        test, *branches = choice.args
        roots = (power(substitute(base, {choice: branch}), exponent) for branch in branches)
        return choose(choice.op, test, *roots)
    if base.is_number and exponent.is_number:
        with np.errstate(all="ignore"):
            return number(np.power(base.value, exponent.value))
    return make("^", (base, exponent))


def _choice_of_zero(node: Node) -> Node | None:
    """A choice among its factors that makes it zero on one side, as max(x, 0) does."""
    for factor in node.factors:
        base = factor.args[0] if factor.exponent > 0 else factor
        if base.op in CHOICES and ZERO in base.args[1:]:
            return base
    return None


def implementation(name: str, xp: Any) -> Callable[..., Any]:
    return getattr(special(xp) if name.startswith("erf") else xp, FUNCTIONS[name])


def function(name: str, *args: Node) -> Node:
    if all(arg.is_number for arg in args):
        with np.errstate(all="ignore"):
            return number(implementation(name, np)(*(arg.value for arg in args)))
    return make(name, args)


def floor(node: Node, treads: tuple[int, int] = (0, 0)) -> Node:
    """Return the floor of a node. `treads` are the least and the most that it is on the domain."""
    return number(np.floor(node.value)) if node.is_number else make("floor", [node], treads)


def treads_of(node: Node) -> range:
    return range(node.value[0], node.value[1] + 1) if node.op == "floor" else range(0)


def steps_of(node: Node) -> list[Node]:
    """The tests at which a floor jumps; none for any other node."""
    return [compare("<", node.args[0] - n) for n in treads_of(node)[1:]]


def compare(op: str, level: Node) -> Node:
    """The test `level < 0`, `level <= 0` or `level == 0`."""
    if level.is_number:
        return TRUE if COMPARISONS[op](level.value, 0) else FALSE
    return make(op, (level,))


def logic(op: str, tests: Iterable[Node]) -> Node:
    tests = list(dict.fromkeys(tests))
    if op == "not":
        return make("truth", value=not tests[0].value) if tests[0].op == "truth" else make(op, tests)
    neutral, deciding = (TRUE, FALSE) if op == "and" else (FALSE, TRUE)
    if deciding in tests:
        return deciding
    return _gathered(op, [test for test in tests if test is not neutral], neutral)


def choose(op: str, test: Node, yes: Node, no: Node) -> Node:
    if test.op == "truth" or yes is no:
        return no if test is FALSE else yes
    return make(op, (test, yes, no))


def rebuilt(node: Node, args: list[Node]) -> Node:
    """The node's operation on other arguments, simplified."""
    if args == list(node.args):
        return node
    if node.op == "+":
        return add(args)
    if node.op == "*":
        return multiply(args)
    if node.op == "^":
        return power(*args)
    if node.op in FUNCTIONS:
        return function(node.op, *args)
    if node.op in CHOICES:
        return choose(node.op, *args)
    if node.op == "floor":
        return floor(args[0], node.value)
    if node.op in COMPARISONS:
        return compare(node.op, *args)
    if node.op in CONNECTIVES:
        return logic(node.op, args)
    return make(node.op, args, node.value)


def walk(
    roots: Iterable[Node], operands: Callable[[Node], Sequence[Node]] = operator.attrgetter("args")
) -> Iterator[Node]:
    """Yield each node once, after its arguments. `operands` may choose the arguments that are entered."""
    seen: set[Node] = set()
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, ready = stack.pop()
        if ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(operands(node)))


def holding(ops: Set[str], roots: Iterable[Node]) -> Iterator[Node]:
    """Walk only the nodes that hold one of some operations."""

    def holders(some: Iterable[Node]) -> list[Node]:
        return [node for node in some if not node.ops.isdisjoint(ops)]

    return walk(holders(roots), lambda node: holders(node.args))


def occurrences(op: str, roots: Iterable[Node]) -> list[Node]:
    """The nodes of one operation in some expressions, innermost first."""
    return [node for node in holding({op}, roots) if node.op == op]


def order_of(roots: Iterable[Node]) -> int:
    """Return the order of the highest derivative of an unknown in some expressions."""
    return max((len(leaf.value.axes) for leaf in occurrences("u", roots)), default=0)


def substitute(root: Node, changes: dict[Node, Node]) -> Node:
    done = dict(changes)
    for node in holding({own.op for own in changes}, [root]):
        if node not in done:
            done[node] = rebuilt(node, [done.get(arg, arg) for arg in node.args])
    return done.get(root, root)


def rewritten(root: Node, ops: str | Set[str], rule: Callable[[Node], Node]) -> Node:
    """Put what a rule makes of each node of one operation, or of several, in its place, the innermost first."""
    ops = {ops} if isinstance(ops, str) else ops
    done: dict[Node, Node] = {}
    for node in holding(ops, [root]):
        own = rebuilt(node, [done.get(arg, arg) for arg in node.args])
        done[node] = rule(own) if node.op == own.op in ops else own
    return done.get(root, root)
