"""Complex expressions as pairs of real ones. A complex unknown is u0 + i u1, so no solver meets a complex number."""

from __future__ import annotations

import functools
from typing import NamedTuple

from pinnwright.errors import ProblemError
from pinnwright.language import nodes
from pinnwright.language.calculus import SLOPES
from pinnwright.language.nodes import CHOICES, IMAGINARY, LINEAR, ONE, ZERO, Node, function

MOST_FACTORS = 8  # a higher whole power is taken by its modulus and angle


class ComplexParts(NamedTuple):
    """The real and imaginary parts of complex expressions."""

    real: Node
    imag: Node

    def times(self, other: ComplexParts) -> ComplexParts:
        (a, b), (c, d) = self, other
        return ComplexParts(a * c - b * d, a * d + b * c)

    @property
    def square_of_size(self) -> Node:
        return self.real**2 + self.imag**2

    @property
    def inverse(self) -> ComplexParts:
        return ComplexParts(self.real / self.square_of_size, -self.imag / self.square_of_size)

    @property
    def angle(self) -> Node:
        return function("atan2", self.imag, self.real)


def is_complex(node: Node) -> bool:
    return IMAGINARY.op in node.ops


def parts_of(root: Node) -> ComplexParts:
    if not is_complex(root):
        return ComplexParts(root, ZERO)
    done = {IMAGINARY: ComplexParts(ZERO, ONE)}
    for node in nodes.walk([root]):
        if is_complex(node) and node not in done:
            done[node] = _step(node, [done.get(arg) or ComplexParts(arg, ZERO) for arg in node.args])
    return done[root]


def _step(node: Node, args: list[ComplexParts]) -> ComplexParts:
    op = node.op
    if op == "+":
        return ComplexParts(*map(nodes.add, zip(*args, strict=True)))
    if op == "*":
        return functools.reduce(ComplexParts.times, args)
    if op == "^":
        return _power(*args)
    if op in CHOICES and args[0].imag is ZERO:
        test, yes, no = args
        return ComplexParts(*(nodes.choose(op, test.real, *pair) for pair in zip(yes, no, strict=True)))
    if op in LINEAR:
        parts = (ZERO if part is ZERO else nodes.rebuilt(node, [part, *node.args[1:]]) for part in args[0])
        return ComplexParts(*parts)
    if op in ("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
        return _function(op, args[0])
    if all(arg.imag is ZERO for arg in args):
        return ComplexParts(nodes.rebuilt(node, [arg.real for arg in args]), ZERO)
    what = "a test, a maximum or a table" if op not in nodes.FUNCTIONS else f"`{op}`"
    raise ProblemError(f"{what} needs a real number. Take its real(...), imag(...) or abs(...).")


def _power(base: ComplexParts, exponent: ComplexParts) -> ComplexParts:
    is_real_number = exponent.real.is_number and exponent.imag is ZERO
    times = exponent.real.value
    if is_real_number and times.is_integer() and abs(times) <= MOST_FACTORS:
        whole = functools.reduce(ComplexParts.times, [base] * int(abs(times)))
        return whole if times > 0 else whole.inverse
    return _function("exp", exponent.times(_function("log", base)))


def _function(name: str, z: ComplexParts) -> ComplexParts:
    a, b = z
    if name == "log":
        return ComplexParts(function("log", z.square_of_size) / 2, z.angle)
    if name in ("tan", "tanh"):
        above, below = ("sin", "cos") if name == "tan" else ("sinh", "cosh")
        return _function(above, z).times(_function(below, z).inverse)
    # Where f'' = f, f(a + ib) = f(a) cos b + i f'(a) sin b. Where f'' = -f, cosh and sinh take their places.
    even, odd = ("cosh", "sinh") if name in ("sin", "cos") else ("cos", "sin")
    return ComplexParts(function(name, a) * function(even, b), SLOPES[name](a) * function(odd, b))
