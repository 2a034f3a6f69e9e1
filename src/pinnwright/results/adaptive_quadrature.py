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
from pinnwright.results.variants import Function, Variants

WITHOUT_BAR = 1e-9  # the accuracy when nothing is known of the solution's error
FINER = 3  # more points along each line, in the second rule
SAFETY = 4.0  # at a singular point both rules err alike, and differ by only a part of it
INTEGRAL_ROUNDING = 1e-14  # of the sum of the sizes of the terms
MOST_ROUNDS = 40  # of bisection, each of which gains a factor 1.4 or more where a flux is r^-1/2 or milder
MORE_POINTS = 400_000  # beyond those of the first round
WORST = 1 / 8  # of the largest doubt: the pieces with more are bisected together
SMALLEST = 1e-10  # of a piece, whose points must stay clear of a singular point at its end
UNSETTLED = 1e-3  # of the integral of the integrand's size: a smaller error is no sign of a pole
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
        normals = (
            0 * points if normals is None else np.broadcast_to(normals, (len(points), normals.shape[-1]))
        )
        return WeightedPoints(points, weights, np.broadcast_to(cells, len(points)), normals)


# It gives the (variants, n) integrand at a rule's points, or if it is `alone` only the solution's own row.
Integrand = Callable[[WeightedPoints, bool], Array]


class Effort(NamedTuple):
    share: float  # of the solution's error: bisection stops once its own is so small
    accuracy: float  # relative; it stops here even where the solution is better
    overhead: int  # a piece's rules cost as much as so many points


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

    def bisected(self) -> list[Piece]:
        return self.parted(np.array(list(itertools.product((0, 0.5), repeat=len(self.widths)))), 0.5)


def summed(
    pieces: list[Piece],
    integrand: Integrand,
    unseen: Callable[[list[Piece]], Array],
    variants: Variants,
    effort: Effort,
) -> tuple[Array, float]:
    """Return the integral by variant, and the error of quadrature.

    `unseen` tells for each of some pieces what both its rules may miss, over its volume.
    """
    owners, weights, terms = _sampled(pieces, integrand, alone=False)
    if not len(owners):
        return np.zeros(len(variants)), 0.0
    used, owners = np.unique(owners, return_inverse=True)
    pieces, total, size = [pieces[i] for i in used], terms.sum(axis=1), np.abs(terms[0]).sum()
    aim = WITHOUT_BAR * size if variants.uncertainty is None else effort.share * variants.bar(total)
    allowed, budget, estimates = max(aim, effort.accuracy * size), MORE_POINTS, []

    def judged(new: list[Piece], coarse: Array, fine: Array, volumes: Array) -> Array:
        return np.array([fine, SAFETY * (np.abs(fine - coarse) + unseen(new) * volumes)])

    finer, _, (finer_terms,) = _sampled([piece.finer() for piece in pieces], integrand, alone=True)
    fine = np.bincount(finer, finer_terms, len(pieces))
    sums, doubts = judged(pieces, np.bincount(owners, terms[0]), fine, np.bincount(owners, weights))
    for _ in range(MOST_ROUNDS):
        estimates.append(sums.sum())
        if not doubts.sum() > allowed or budget < 0 or clock.is_late():
            break
        is_kept = (doubts <= WORST * doubts.max()) | _are_smallest(pieces)
        if not (new := [half for i in np.flatnonzero(~is_kept) for half in pieces[i].bisected()]):
            break
        owners, weights, (terms,) = _sampled([*new, *(piece.finer() for piece in new)], integrand, alone=True)
        (coarse, fine), (volumes, _) = (
            np.bincount(owners, own, 2 * len(new)).reshape(2, -1) for own in (terms, weights)
        )
        sums, doubts = np.hstack([[sums[is_kept], doubts[is_kept]], judged(new, coarse, fine, volumes)])
        pieces = [*itertools.compress(pieces, is_kept), *new]
        budget -= len(owners) + effort.overhead * len(new)
    # In the smallest pieces, both rules miss about as much again of a singularity.
    error = doubts.sum() + np.abs(sums[_are_smallest(pieces)]).sum()
    if error > max(allowed, UNSETTLED * size) and _has_a_pole(
        pieces, doubts > WORST * doubts.max(), integrand
    ):
        error = np.inf
    error += (doubts.sum() > allowed) * tail_of(estimates) + INTEGRAL_ROUNDING * size
    return total + (sums.sum() - total[0]), float(error)


def _sampled(pieces: list[Piece], integrand: Integrand, alone: bool) -> tuple[Array, Array, Array]:
    """Return for each point of some pieces' rules the number of its piece, its weight, and its terms by variant."""
    found = [(i, at) for i, piece in enumerate(pieces) for at in piece.rule(piece)]
    if not found:
        return np.zeros(0, int), np.zeros(0), np.zeros((1, 0))
    owners = np.concatenate([np.full(len(at.weights), i) for i, at in found])
    whole = WeightedPoints(*map(np.concatenate, zip(*(at for _, at in found), strict=True)))
    return owners, whole.weights, integrand(whole, alone) * whole.weights


def _are_smallest(pieces: Sequence[Piece]) -> Array:
    return np.array([0 < piece.widths.max(initial=0) <= SMALLEST for piece in pieces], bool)


def _has_a_pole(pieces: list[Piece], is_unresolved: Array, integrand: Integrand) -> bool:
    """Say whether an integrand is too large on too much of the domain for its integral to be finite.

    Its size is rearranged in decreasing order, against the volume v on which it is larger. Whether a pole is at a
    point, on a line or on a surface, the integral diverges if that falls as 1/v or faster. This is judged from the
    volume of the unresolved pieces on.
    """
    owners, weights, (terms,) = _sampled([piece.finer() for piece in pieces], integrand, alone=True)
    order = np.argsort(-np.abs(terms / weights))
    volumes, sums = np.cumsum(weights[order]), np.cumsum(np.abs(terms[order]))
    core = min(weights[is_unresolved[owners]].sum(), volumes[-1] / LAYER**3)
    inner, outer = np.diff(np.interp(core * LAYER ** np.arange(3), volumes, sums))
    return bool(inner > DIVERGING * outer)
