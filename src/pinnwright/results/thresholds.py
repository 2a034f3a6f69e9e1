"""Where a test on the solution itself changes, as `u > 0.9` does: surfaces that an integral's rules are cut at."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.surfaces import Surface, grid
from pinnwright.language import nodes
from pinnwright.language.comparisons import levels_of
from pinnwright.language.nodes import Node
from pinnwright.problem.regions import switches
from pinnwright.results.adaptive_quadrature import FINER, Piece
from pinnwright.results.asked import Asked
from pinnwright.results.variants import ANSWER, Function

DIP = 0.5  # how far a function may dip between samples, in second differences; a parabola dips 1/8
SAMPLES = {1: 65, 2: 15, 3: 7}  # along each axis of a box, by dimension; fewer let short waves pass for flat
MOST_SPLITS = {1: 400, 2: 150, 3: 40}  # by dimension, in the search for parts that lie between samples
FINEST = 1e-7  # of a box in that search: a peak's top is flat to rounding on a smaller one
CAP_SAMPLES = 2  # a rule's own samples find a cap that holds more of these
# Of a level's spread in a box: a smaller dip on its side is rounding, as on a wall that is held.
FLAT_SIDE = 1e-6
INSET = 1e-9  # of a box's width; on its very edge a point may belong to no cell, or to another
# On |x - s| in [0, 1], Gauss's rule of n points errs by no more than this times 2 min(s, 1 - s)/n².
KINK_ERROR = 0.8


@dataclass(frozen=True, eq=False)
class Threshold(Surface):
    """The surface on which a test on the solution changes."""

    level: Function
    last_step = 1e-14  # a shorter one is lost in the rounding of the solution
    has_outline = False  # since `exposed` leaves it a graph over some axis in every box

    def through(self, place: Function) -> Threshold:
        """Return the same surface in other coordinates, which `place` maps to these."""
        return Threshold(lambda points: self.level(place(points)))

    def values(self, points: Array) -> Array:
        return self.level(points) if len(points) else np.zeros(0)

    def may_hide_in(self, low: Array, high: Array) -> bool:
        """Say whether a piece of it may lie between a box's samples.

        It may where the level nears zero and is not monotone, or where it only just enters through a side.
        """
        dim, inset = int(np.count_nonzero(high > low)), INSET * (high - low)
        values = self.values(grid(low + inset, high - inset, SAMPLES[dim])).reshape((SAMPLES[dim],) * dim)
        dips = _dips(values)
        for axis, dip in enumerate(dips):
            if max((steps := np.diff(values, axis=axis)).min(), -steps.max()) > dip:
                sides = (sign * values.take(end, axis) for end in (0, -1) for sign in (1, -1))
                return dim > 1 and any(_has_small_cap(side, np.ptp(values)) for side in sides)
        return bool(values.min() < sum(dips) and values.max() > -sum(dips))


def _dips(values: Array) -> list[float]:
    """Return how far a function may dip between the samples of a grid, along each axis."""
    return [DIP * np.abs(np.diff(values, 2, axis)).max() for axis in range(values.ndim)]


def _has_small_cap(side: Array, spread: float) -> bool:
    """Say whether a level may be negative on so small a part of a box's side that a rule's lines miss it."""
    dip, place = sum(_dips(side)), np.array(np.unravel_index(side.argmin(), side.shape))
    is_within = ((place > 0) & (place < len(side) - 1)).any()
    return bool(is_within and side.min() < dip > FLAT_SIDE * spread and (side < 0).sum() <= CAP_SAMPLES)


def fixed_tests(integrand: Node) -> list[Node]:
    """The tests at which it changes formula that are on the coordinates alone."""
    return [test for test in switches([integrand]) if test.ops.isdisjoint({"u", ANSWER})]


def moving_levels(integrand: Node, dim: int) -> list[Node]:
    """Return the functions of the solution, or of another answer, at whose zeros the integrand jumps or sets in.

    On a line those at which it only bends count too, since both rules may miss a kink just beside a piece's end.
    """
    kinks = nodes.occurrences("join", [integrand])
    onsets = [own for own in kinks if dim == 1 or not all(branch.free for branch in own.args[1:])]
    tests = [own.args[0] for own in nodes.occurrences("where", [integrand]) + onsets]
    levels = (level for level in levels_of(tests) if level.free and "normal" not in level.ops)
    return [level for level in levels if not level.ops.isdisjoint({"u", ANSWER})]


def jumping_levels(expression: Node) -> list[Node]:
    """Return those of the moving levels at which an expression may jump."""
    jumps = levels_of([own.args[0] for own in nodes.occurrences("where", [expression])])
    return [level for level in moving_levels(expression, 1) if level in jumps]


def shifted(integrand: Node, changes: dict[Node, Node]) -> Node:
    """The integrand with other levels in its tests, and nowhere else."""
    tests = [node for node in nodes.walk([integrand]) if node.op in ("<", "<=") and node.args[0] in changes]
    return nodes.substitute(integrand, {own: nodes.compare(own.op, changes[own.args[0]]) for own in tests})


def exposed(pieces: Sequence[Piece], levels: Sequence[Function]) -> tuple[list[Piece], float]:
    """Cut pieces that share their coordinates at the zeros of some levels, and bisect them until none hides in any.

    The share of their volume in which one still may is returned too.
    """
    thresholds = [Threshold(level).through(pieces[0].place) for level in levels]
    pending = deque(piece._replace(cuts=[*piece.cuts, *thresholds]) for piece in pieces)
    found, splits, hidden = list[Piece](), 0, 0.0
    while pending:
        piece = pending.popleft()
        width = piece.widths
        if not (len(width) and any(own.may_hide_in(piece.low, piece.high) for own in thresholds)):
            found.append(piece)
        elif splits < MOST_SPLITS[len(width)] and width.max() > FINEST:
            pending.extend(piece.split())
            splits += 1
        else:
            found.append(piece)
            hidden += width.prod()
    return found, hidden / (sum(piece.widths.prod() for piece in pieces) or 1.0)


def error_at_kinks(asked: Asked, pieces: list[Piece]) -> Array:
    """Return for each piece, over its volume, how much its finer rule may err at a kink that is not cut.

    It would cost too much to cut the rules of a surface or a volume there. But two rules may agree by chance, or both
    step over a kink that is near a side. The gap between its two branches changes sign, which shows at the corners.
    Where the kink is tilted against the rule's lines, their errors mostly cancel.
    """
    found, integrand = np.zeros(len(pieces)), asked.expression
    for kink in nodes.occurrences("join", [integrand]) if pieces and "normal" not in integrand.ops else ():
        if not kink.args[0].degree or kink.args[0].args[0] in moving_levels(integrand, asked.dim):
            continue
        one, other = (nodes.substitute(integrand, {kink: branch}) for branch in kink.args[1:])
        cube = grid(np.zeros(3), np.ones(3), 2)  # Its corners repeat those of a box with fewer axes.
        corners = np.vstack([own.place(own.from_cube(cube[:, : len(own.widths)])) for own in pieces])
        gaps = asked.of(one - other).at(corners).reshape(len(pieces), -1)
        above, below = np.fmax.reduce([gaps, -gaps], axis=2)
        lesser, orders = np.minimum(above, below), np.array([own.order + FINER for own in pieces])
        wedge = lesser / (above + below)  # if no point lies beyond the kink
        tilt = np.nan_to_num(np.abs(1 - 2 * np.abs(gaps).mean(axis=1) / (above + below)))
        errors = lesser * np.minimum(wedge, KINK_ERROR / orders**2) / (1 + (orders * tilt) ** 2)
        found += np.where(lesser > 0, errors, 0.0)
    return found
