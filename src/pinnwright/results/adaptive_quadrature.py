"""An integral as a sum over boxes, each with rules of its own, bisected where two of them disagree."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.cells.atlas import NOWHERE
from pinnwright.geometry.quadrature import tail_of
from pinnwright.geometry.surfaces import Surface
from pinnwright.results.variants import Function

FINER = 3  # more points along each line, in the second rule
SAFETY = 4.0  # at a singular point both rules err alike, and differ by only a part of it
INTEGRAL_ROUNDING = 1e-14  # of the sum of the sizes of the terms
MOST_ROUNDS = 60  # of bisection, each of which gains a factor 1.4 or more where a flux is r^-1/2 or milder
WORST = 1 / 8  # of the largest doubt: the pieces with more are bisected together
SMALLEST = 1e-10  # of a piece, whose points must stay clear of a singular point at its end
UNSETTLED = 1e-3  # of the integral of the integrand's size: a smaller error is no sign of a pole
NOISE = 1e-7  # of that size: so small a doubt is rounding, if splitting most of the pieces does not halve it
# Each of two layers round a pole has this many times the volume of what it encloses. The inner one holds as much of the
# integral as the outer if that diverges, and 0.87 of it for r^-0.9 on a line.
LAYER, DIVERGING = 4.0, 0.9


class WeightedPoints(NamedTuple):
    points: Array
    weights: Array
    cells: Array  # or a network's materials
    normals: Array

    @staticmethod
    def of(points: Array, weights: Array, cells: Array = NOWHERE, normals: Array = None) -> WeightedPoints:
        """Build a rule with a cell and a normal for each point, from one for all or from none."""
        normals = 0 * points if normals is None else normals + np.zeros((len(points), 1))
        return WeightedPoints(points, weights, np.broadcast_to(cells, len(points)), normals)


# It gives the (variants, n) integrand at a rule's points, or if it is `alone` only the solution's own row.
Integrand = Callable[[WeightedPoints, bool], Array]


class Piece(NamedTuple):
    """A box, and how to put points on what is integrated within it."""

    low: Array
    high: Array
    order: int  # points along each line
    rule: Callable[[Piece], Iterator[WeightedPoints]]
    place: Function  # from the coordinates of the box to unit points
    cuts: Sequence[Surface] = ()  # in those coordinates, at which the integrand may change formula

    @property
    def widths(self) -> Array:
        """The box's widths along those axes on which it has any."""
        return (self.high - self.low)[self.high > self.low]

    def finer(self) -> Piece:
        return self._replace(order=self.order + FINER)

    def from_cube(self, cube: Array) -> Array:
        """Return the points of the box for those of a unit cube, which has an axis for each of its widths."""
        shares = np.zeros((len(cube), len(self.low)))
        shares[:, self.high > self.low] = cube
        return np.where(shares < 1, self.low + shares * (self.high - self.low), self.high)

    def parted(self, lows: Array, sizes: Array) -> list[Piece]:
        """Return its parts that stand for some boxes in that cube."""
        ends = zip(self.from_cube(lows), self.from_cube(lows + sizes), strict=True)
        return [self._replace(low=low, high=high) for low, high in ends]

    def split(self, count: int = 2) -> list[Piece]:
        """Return its equal parts, with so many along each axis."""
        lows = np.array(list(itertools.product(range(count), repeat=len(self.widths))))
        return self.parted(lows / count, 1 / count)


class Effort(NamedTuple):
    share: float  # of the solution's error: refinement stops once its own is so small
    accuracy: float  # relative; it stops here even where the solution is better
    budget: float  # points
    overhead: int = 100  # a piece's rules cost as much as so many points
    parts: int = 2  # along each axis of a piece that is split


class Quadrature:
    """The sums of two rules over each of some pieces, which are refined in place.

    `floor_of` gives for each of some pieces an error over its volume that counts however well the rules agree.
    """

    def __init__(self, pieces: list[Piece], integrand: Integrand, floor_of: Callable[[list[Piece]], Array]):
        self.integrand, self.floor_of = integrand, floor_of
        owners, weights, terms = self._sampled(pieces, alone=False)
        used, owners = np.unique(owners, return_inverse=True)
        self.pieces, self.size = [pieces[i] for i in used], float(np.abs(terms[0]).sum())
        self.coarse = _by_piece(owners, terms, len(used))  # (variants, pieces)
        self.floors = floor_of(self.pieces) * np.bincount(owners, weights)
        owners, _, terms = self._sampled([piece.finer() for piece in self.pieces], alone=True)
        self.fine = _by_piece(owners, terms, len(used))[0]
        self.estimates = [self.fine.sum()]  # after each round

    def _sampled(self, pieces: list[Piece], alone: bool) -> tuple[Array, Array, Array]:
        """Return for each point of some pieces' rules the number of its piece, its weight, and its terms by variant."""
        found = [(i, at) for i, piece in enumerate(pieces) for at in piece.rule(piece)]
        if not found:
            return np.zeros(0, int), np.zeros(0), np.zeros((1, 0))
        owners = np.concatenate([np.full(len(at.weights), i) for i, at in found])
        whole = WeightedPoints(*map(np.concatenate, zip(*(at for _, at in found), strict=True)))
        return owners, whole.weights, self.integrand(whole, alone) * whole.weights

    @property
    def _doubts(self) -> Array:
        return np.maximum(SAFETY * np.abs(self.fine - self.coarse[0]), self.floors)

    @property
    def _are_smallest(self) -> Array:
        return np.array([0 < piece.widths.max(initial=0) <= SMALLEST for piece in self.pieces], bool)

    def refine(self, allowed: float, effort: Effort, alone: bool) -> None:
        """Split the worst pieces until the doubts are within what is allowed. If it is `alone`, the variants go."""
        self.coarse, budget = self.coarse[:1] if alone else self.coarse, effort.budget
        while len(self.estimates) <= MOST_ROUNDS and (doubts := self._doubts).sum() > allowed:
            is_kept = (doubts <= WORST * doubts.max()) | self._are_smallest
            new = [part for i in np.flatnonzero(~is_kept) for part in self.pieces[i].split(effort.parts)]
            budget -= effort.overhead * len(new)
            if not new or budget < 0 or clock.is_late():
                break
            owners, weights, terms = self._sampled([*new, *(piece.finer() for piece in new)], alone)
            coarse, fine = np.split(_by_piece(owners, terms, 2 * len(new)), 2, axis=1)
            volumes = np.bincount(owners, weights, len(new))[: len(new)]
            self.pieces = [*itertools.compress(self.pieces, is_kept), *new]
            self.coarse = np.hstack([self.coarse[:, is_kept], coarse])
            self.fine = np.append(self.fine[is_kept], fine[0])
            self.floors = np.append(self.floors[is_kept], self.floor_of(new) * volumes)
            self.estimates.append(self.fine.sum())
            budget -= len(owners)
            if is_kept.mean() < 0.5 and doubts.sum() / 2 < self._doubts.sum() < NOISE * self.size:
                break

    def error(self, allowed: float) -> float:
        """Return the error of the finer rules' sum, after a refinement that aimed at what is allowed."""
        # In the smallest pieces, both rules miss about as much again of a singularity.
        doubt, unreached = self._doubts.sum(), np.abs(self.fine[self._are_smallest]).sum()
        if doubt + unreached > max(allowed, UNSETTLED * self.size) and self._has_a_pole():
            return np.inf
        tail = tail_of(self.estimates) if doubt > allowed else 0.0
        return float(doubt + unreached + tail + INTEGRAL_ROUNDING * self.size)

    def _has_a_pole(self) -> bool:
        """Say whether the integrand is too large on too much of the domain for its integral to be finite.

        Its size is rearranged in decreasing order, against the volume v on which it is larger. Whether a pole is at a
        point, on a line or on a surface, the integral diverges if that falls as 1/v or faster. This is judged from the
        volume of the unresolved pieces on.
        """
        owners, weights, (terms,) = self._sampled([piece.finer() for piece in self.pieces], alone=True)
        order, is_unresolved = np.argsort(-np.abs(terms / weights)), self._doubts > WORST * self._doubts.max()
        volumes, sums = np.cumsum(weights[order]), np.cumsum(np.abs(terms[order]))
        core = min(weights[is_unresolved[owners]].sum(), volumes[-1] / LAYER**3)
        inner, outer = np.diff(np.interp(core * LAYER ** np.arange(3), volumes, sums))
        return bool(inner > DIVERGING * outer)


def _by_piece(owners: Array, terms: Array, count: int) -> Array:
    return np.array([np.bincount(owners, row, count) for row in terms])
