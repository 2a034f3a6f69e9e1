"""Complex expressions as pairs of real ones. A complex unknown is u0 + i u1, so no solver meets a complex number."""

import functools
from typing import NamedTuple

from pinnwright.errors import ProblemError
from pinnwright.language import nodes
from pinnwright.language.nodes import CHOICES, IMAGINARY, ONE, ZERO, Node, function

LINEAR = frozenset({"delta", "jump", "at", "integral"})  # these act on each part of their first argument
MOST_FACTORS = 8  # a higher whole power is taken by its modulus and angle


class Pair(NamedTuple):
    real: Node
    imag: Node

    def times(self, other: "Pair") -> "Pair":
        (a, b), (c, d) = self, other
        return Pair(a * c - b * d, a * d + b * c)

    @property
    def square_of_size(self) -> Node:
        return self.real**2 + self.imag**2

    @property
    def inverse(self) -> "Pair":
        return Pair(self.real / self.square_of_size, -self.imag / self.square_of_size)

    @property
    def angle(self) -> Node:
        return function("atan2", self.imag, self.real)


def is_complex(node: Node) -> bool:
    return IMAGINARY.op in node.ops


def parts_of(root: Node) -> Pair:
    if not is_complex(root):
        return Pair(root, ZERO)
    done = {IMAGINARY: Pair(ZERO, ONE)}
    for node in nodes.walk([root]):
        if is_complex(node) and node not in done:
            done[node] = _step(node, [done.get(arg) or Pair(arg, ZERO) for arg in node.args])
    return done[root]


def conjugate(node: Node) -> Node:
    return nodes.substitute(node, {IMAGINARY: -IMAGINARY})


def _step(node: Node, args: list[Pair]) -> Pair:
    op = node.op
    if op == "+":
        return Pair(*map(nodes.add, zip(*args, strict=True)))
    if op == "*":
        return functools.reduce(Pair.times, args)
    if op == "^":
        return _power(*args)
    if op in CHOICES and args[0].imag is ZERO:
        return Pair(*(nodes.choose(op, args[0].real, yes, no) for yes, no in zip(*args[1:], strict=True)))
    if op in LINEAR:
        return Pair(
            *(ZERO if part is ZERO else nodes.rebuilt(node, [part, *node.args[1:]]) for part in args[0])
        )
    if op in ("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
        return _function(op, args[0])
    if all(arg.imag is ZERO for arg in args):
        return Pair(nodes.rebuilt(node, [arg.real for arg in args]), ZERO)
    what = "a test, a maximum or a table" if op not in nodes.FUNCTIONS else f"`{op}`"
    raise ProblemError(f"{what} needs a real number. Take its real(...), imag(...) or abs(...).")


def _power(base: Pair, exponent: Pair) -> Pair:
    times = exponent.real.value if exponent.real.is_number and exponent.imag is ZERO else 0.5
    if times.is_integer() and abs(times) <= MOST_FACTORS:
        whole = functools.reduce(Pair.times, [base] * int(abs(times)))
        return whole if times > 0 else whole.inverse
    return _function("exp", exponent.times(_function("log", base)))


def _function(name: str, z: Pair) -> Pair:
    a, b = z
    if name == "log":
        return Pair(function("log", z.square_of_size) / 2, z.angle)
    if name == "exp":
        return Pair(function("exp", a) * function("cos", b), function("exp", a) * function("sin", b))
    if name.startswith("tan"):
        suffix = name[3:]
        return _function("sin" + suffix, z).times(_function("cos" + suffix, z).inverse)
    partner = {"sin": "cos", "cos": "sin", "sinh": "cosh", "cosh": "sinh"}[name]
    odd, even = ("sinh", "cosh") if name in ("sin", "cos") else ("sin", "cos")
    imag = function(partner, a) * function(odd, b)
    return Pair(function(name, a) * function(even, b), -imag if name == "cos" else imag)
