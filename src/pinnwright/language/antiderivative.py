"""The antiderivative of an expression by one unknown, as the enthalpy is of a heat capacity.

The factors that depend on the place stay formulas. What depends on the unknown alone is integrated once, on panels
that follow its spikes, and kept as a piecewise polynomial.
"""

from __future__ import annotations

import numpy as np
from numpy.polynomial import legendre, polynomial

from pinnwright.arrays import Array
from pinnwright.language import nodes
from pinnwright.language.calculus import MARK
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import CHOICES, ZERO, Node
from pinnwright.language.ranges import range_of
from pinnwright.tables import Table

POINTS = 9  # of a panel. Powers of its coordinate are well enough conditioned up to here
ACCURACY = 1e-11  # of a panel's polynomial, over the integrand's size there
ROOM = 2.0  # times the largest sample: a panel on which interval arithmetic allows more may hide a spike
NARROWEST = 1e-13  # of a panel, over its distance from zero: a jump or a pole is followed no further
MOST_PANELS = 20_000  # that are undecided at once
WIDENING = 8.0  # of the table, when an argument leaves it
LARGEST = 1e30  # of an argument. Newton's method has run away long before

_NODES = legendre.leggauss(POINTS)[0]
_TO_LEGENDRE = np.linalg.inv(legendre.legvander(_NODES, POINTS - 1))
_TO_INTEGRAL = polynomial.polyint(np.linalg.inv(polynomial.polyvander(_NODES, POINTS - 1)), lbnd=-1)


class Antiderivative:
    """The antiderivative of a function of coordinate 0.

    It is tabulated where it is asked for, and is zero near the first such place.
    """

    def __init__(self, integrand: Node, bends: Array):
        self.integrand, self._program, self._bends = integrand, Program.of([integrand]), bends
        self._ends, self._series, self._anchor = np.zeros(0), np.zeros((POINTS + 1, 0)), 0.0

    def evaluate(self, args: list[Array], derivative: tuple[int, ...]) -> Array:
        (x,) = args
        if derivative:
            return self._samples(x)
        low, high = np.nan_to_num([x.min(), x.max()]).clip(-LARGEST, LARGEST)
        if not len(self._ends):
            self._anchor, margin = (low + high) / 2, (high - low) or abs(low) or 1.0
            self._tabulate(np.array([low - margin, self._anchor, high + margin]))
        while low < self._ends[0] or high > self._ends[-1]:
            ends = self._anchor + WIDENING * (self._ends[[0, -1]] - self._anchor)
            self._tabulate(np.append(self._ends, ends))
        panels = np.searchsorted(self._ends[1:-1], x)
        starts, ends = self._ends[panels], self._ends[panels + 1]
        within = 2 * (x - starts) / (ends - starts) - 1
        return polynomial.polyval(within, self._series[:, panels], tensor=False)

    def _samples(self, x: Array) -> Array:
        return np.broadcast_to(self._program(x.reshape(-1, 1))[0], x.size).reshape(x.shape)

    def _tabulate(self, ends: Array) -> None:
        """Panels between these ends, halved until each follows the integrand."""
        ends = np.union1d(ends, self._bends[(ends.min() < self._bends) & (self._bends < ends.max())])
        starts, stops, least = ends[:-1], ends[1:], NARROWEST**2 * np.ptp(ends)
        while 0 < len(starts) <= MOST_PANELS:
            samples = self._on_panels(starts, stops)
            size = np.abs(samples).max(axis=0)
            is_open = np.abs(_TO_LEGENDRE[-2:] @ samples).sum(axis=0) > ACCURACY * size
            if "call" not in self.integrand.ops:
                is_open |= range_of(self.integrand, starts[:, None], stops[:, None]).size().high > ROOM * size
            is_open |= np.isfinite(samples).any(axis=0) & ~np.isfinite(size)
            is_open &= (stops - starts > NARROWEST * np.abs(starts) + least) & (size != 0)
            middles = (starts + stops)[is_open] / 2
            ends = np.append(ends, middles)
            starts, stops = np.append(starts[is_open], middles), np.append(middles, stops[is_open])
        self._ends = ends = np.unique(ends)
        self._series = _TO_INTEGRAL @ self._on_panels(ends[:-1], ends[1:]) * np.diff(ends) / 2
        totals, middle = self._series.sum(axis=0), np.searchsorted(self._ends, self._anchor)
        self._series[0, middle + 1 :] += np.cumsum(totals[middle:-1])
        self._series[0, :middle] -= np.cumsum(totals[:middle][::-1])[::-1]

    def _on_panels(self, starts: Array, stops: Array) -> Array:
        return self._samples(starts + (stops - starts) * (_NODES[:, None] + 1) / 2)


def antiderivative(node: Node, leaf: Node) -> Node | None:
    """Return the antiderivative of a node by the unknown `leaf`.

    None unless the node is made of functions of that alone, and functions of the place.
    """
    if not node.degree:
        return node * leaf
    if any(own is not leaf for own in nodes.occurrences("u", [node])):
        return None
    if node.degree == 1:  # the trapezoidal rule is exact
        return (node + nodes.substitute(node, {leaf: ZERO})) * leaf / 2
    alone = nodes.substitute(node, {leaf: MARK})
    if not alone.free and alone.ops.isdisjoint({"parameter", "perturbation", "nonlocal", "normal"}):
        bends = _bends(node, leaf)
        integrand = nodes.substitute(node, {leaf: nodes.coordinate(0)})
        return None if bends is None else nodes.make("call", [leaf], (Antiderivative(integrand, bends), ()))
    varying = [arg for arg in node.args if arg.degree]
    is_linear = node.op == "+" or (node.op == "*" and len(varying) == 1)
    if not (is_linear or (node.op in CHOICES and not node.args[0].degree)):
        return None
    is_kept = [arg.op in nodes.TESTS or (node.op == "*" and not arg.degree) for arg in node.args]
    parts = [arg if kept else antiderivative(arg, leaf) for arg, kept in zip(node.args, is_kept, strict=True)]
    return None if None in parts else nodes.rebuilt(node, [part or ZERO for part in parts])


def _bends(node: Node, leaf: Node) -> Array | None:
    """The values of the unknown at the rows of the node's tables. None if it calls any other function."""
    found = [np.zeros(0)]
    for call in nodes.occurrences("call", [node]):
        table, argument = call.value[0], call.args[0]
        if not isinstance(table, Table) or table.arity > 1:
            return None
        while argument.op == "join":  # the clamp of a table that is continued
            argument = next(own for own in argument.args[1:] if own.degree)
        at_zero, at_one = (nodes.substitute(argument, {leaf: nodes.number(x)}).value for x in (0, 1))
        if argument.degree != 1:
            return None
        found.append((np.append(table.kinks(0), table.ranges[0]) - at_zero) / (at_one - at_zero))
    return np.concatenate(found)
