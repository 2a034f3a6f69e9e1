"""Interval arithmetic: bounds on an expression over boxes, which no narrow peak can slip through.

A test's range is within [0, 1]. Rounding is not directed, and a coordinate that appears twice widens the range.
Points at which a part of the expression has no value are left out.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.evaluation import ANY_VALUE
from pinnwright.language.nodes import CHOICES, COMPARISONS, TESTS, Node, implementation, walk
from pinnwright.language.sources import Scanned
from pinnwright.tables import Table

MONOTONE = frozenset({"exp", "log", "sinh", "tanh", "erf", "erfc", "asin", "acos", "atan"})
STEEP = frozenset({"exp", "tanh", "erf", "erfc", "atan", "cosh"})  # in one place, and flat elsewhere
HALVINGS, MOST_BOXES = 36, 200  # of each axis, and the undecided boxes that end them
DOMAINS = {"log": (0.0, np.inf), "asin": (-1.0, 1.0), "acos": (-1.0, 1.0)}


class Range(NamedTuple):
    """Lower and upper bounds of an expression on each of some boxes."""

    low: Array
    high: Array

    @staticmethod
    def spanning(*values: Array) -> Range:
        return Range(functools.reduce(np.fmin, values), functools.reduce(np.fmax, values))

    def holds(self, value: float) -> Array:
        return (self.low <= value) & (value <= self.high)

    def size(self) -> Range:
        """The range of the absolute value."""
        least, most = Range.spanning(np.abs(self.low), np.abs(self.high))
        return Range(np.where(self.holds(0), 0.0, least), most)


ANYTHING = Range(-np.inf, np.inf)


def range_of(root: Node, low: Array, high: Array) -> Range:
    """Bound an expression over each of the boxes with these (n, d) corners.

    Of scattered tables, shapes and Python functions nothing is known.
    """
    return Range(*(end[0] for end in ranges_of([root], low, high)))


def ranges_of(roots: Sequence[Node], low: Array, high: Array) -> Range:
    """Bound each of several expressions likewise, in a row of its own."""
    found: dict[Node, Range] = {}
    with np.errstate(all="ignore"):
        for node in walk(roots):
            if node.op == "coordinate":
                found[node] = Range(low[:, node.value], high[:, node.value])
            else:
                least, most = _step(node, [found[arg] for arg in node.args])
                found[node] = Range(np.fmax(least, -np.inf), np.fmin(most, np.inf))  # NaN says nothing
    lows = [np.broadcast_to(found[root].low, len(low)) for root in roots]
    highs = [np.broadcast_to(found[root].high, len(low)) for root in roots]
    return Range(np.array(lows), np.array(highs))


def has_bounds(node: Node) -> bool:
    """Say whether a node is the value of a table whose rows fill a grid, or of a function that is scanned."""
    source, derivative = node.value if node.op == "call" else (None, ())
    is_grid = isinstance(source, Table) and not source.is_scattered
    return (is_grid or isinstance(source, Scanned)) and not derivative


def _step(node: Node, args: list[Range]) -> Range:
    op = node.op
    if op in ("number", "truth"):
        return Range(np.float64(node.value), np.float64(node.value))
    if op == "perturbation":
        return Range(np.float64(0), np.float64(0))
    if op == "nonlocal":
        return Range(np.float64(ANY_VALUE), np.float64(ANY_VALUE))
    if op == "+":
        return Range(sum(arg.low for arg in args), sum(arg.high for arg in args))
    if op == "*":
        return functools.reduce(_product, args)
    if op == "^":
        return _power(args[0], args[1], node.args[1])
    if op in MONOTONE:
        clipped = (np.clip(end, *DOMAINS.get(op, ANYTHING)) for end in args[0])
        return Range.spanning(*map(implementation(op, np), clipped))
    if has_bounds(node):
        return Range(*node.value[0].bounds(*zip(*args, strict=True)))
    if op == "floor":
        return Range(*map(np.floor, args[0]))
    if op == "cosh":
        return Range(*map(np.cosh, args[0].size()))
    if op == "cos":
        return _cosine(args[0])
    if op == "sin":
        return _cosine(Range(args[0].low - np.pi / 2, args[0].high - np.pi / 2))
    if op in CHOICES:
        test, yes, no = args[0], _where_chosen(node, 1, args[1]), _where_chosen(node, 2, args[2])
        either = Range(np.minimum(yes.low, no.low), np.maximum(yes.high, no.high))
        ends = zip(yes, no, either, strict=True)
        return Range(*(np.where(test.low > 0, a, np.where(test.high > 0, both, b)) for a, b, both in ends))
    return _test(op, args) if op in TESTS else ANYTHING


def _where_chosen(choice: Node, branch: int, whole: Range) -> Range:
    """Return the range of a branch within its own side of the test, which tells its sign in `abs(a)` or `max(a, 0)`."""
    test, own = choice.args[0], choice.args[branch]
    if test.op not in ("<", "<=") or own not in (test.args[0], -test.args[0]):
        return whole
    clip = np.minimum if (own is test.args[0]) == (branch == 1) else np.maximum
    return Range(clip(whole.low, 0.0), clip(whole.high, 0.0))


def _product(a: Range, b: Range) -> Range:
    return Range.spanning(*(np.nan_to_num(x * y, posinf=np.inf, neginf=-np.inf) for x in a for y in b))


def _power(base: Range, times: Range, exponent: Node) -> Range:
    if not exponent.is_number:
        return _varying_power(base, times, may_be_whole=not exponent.ops.isdisjoint({"floor", *CHOICES}))
    power = exponent.value
    if power % 2 == 0:
        base = base.size()
    elif not power.is_integer():
        base = Range(*(np.maximum(end, 0.0) for end in base))
    least, most = Range.spanning(base.low**power, base.high**power)
    has_pole = (power < 0) & (base.low < 0) & (base.high >= 0)
    return Range(np.where(has_pole, -np.inf, least), np.where(has_pole, np.inf, most))


def _varying_power(base: Range, times: Range, may_be_whole: bool) -> Range:
    """A negative base has a power only where the exponent is whole, as in (-1)^floor(x). That has either sign."""
    sizes = base.size() if may_be_whole else base
    logarithms = Range(*(np.log(np.maximum(end, 0)) for end in sizes))
    least, most = map(np.exp, _product(times, logarithms))
    return Range(np.where(may_be_whole & (base.low < 0), -most, least), most)


def _cosine(angle: Range) -> Range:
    least, most = Range.spanning(np.cos(angle.low), np.cos(angle.high))

    def passes(phase: float) -> Array:
        return np.ceil((angle.low - phase) / (2 * np.pi)) <= (angle.high - phase) / (2 * np.pi)

    return Range(np.where(passes(np.pi), -1.0, least), np.where(passes(0.0), 1.0, most))


def _test(op: str, args: list[Range]) -> Range:
    if op == "not":
        return Range(1 - args[0].high, 1 - args[0].low)
    if op in ("and", "or"):
        fold = np.minimum if op == "and" else np.maximum
        return Range(*(functools.reduce(fold, ends) for ends in zip(*args, strict=True)))
    (level,) = args
    if op == "==":
        return Range(1.0 * (level.size().high == 0), 1.0 * level.holds(0))
    compare = COMPARISONS[op]
    return Range(1.0 * compare(level.high, 0), 1.0 * compare(level.low, 0))


def near_zeros(root: Node, low: Array, high: Array) -> Array:
    """Points of a box near which an expression may be zero, where it is too flat elsewhere to lead there.

    They are the middles of boxes that its range leaves undecided, halved for as long as those are few.
    """
    axes = [axis for axis in range(len(low)) if root.depends_on(axis)]
    if root.ops.isdisjoint(STEEP) or not root.ops.isdisjoint({"u", "normal", "level", "call"}):
        return np.zeros((0, len(low)))
    lows, highs = np.minimum(low, high)[None], np.maximum(low, high)[None]
    for axis in axes * HALVINGS:
        if not 0 < len(lows) <= MOST_BOXES:
            break
        middles = np.where(np.arange(len(low)) == axis, (lows + highs) / 2, np.nan)
        lows, highs = np.vstack([lows, np.fmax(lows, middles)]), np.vstack([np.fmin(highs, middles), highs])
        is_undecided = range_of(root, lows, highs).holds(0)
        lows, highs = lows[is_undecided], highs[is_undecided]
    return (lows + highs) / 2
