"""An integral as a sum over boxes, each with rules of its own, bisected where two of them disagree."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.cells.atlas import NOWHERE
from pinnwright.geometry.panels import Panels
from pinnwright.geometry.patches import Patch, Placed
from pinnwright.geometry.quadrature import tail_of
from pinnwright.results.narrow_features import graded_panels
from pinnwright.results.variants import Function, Variants

WITHOUT_BAR = 1e-9  # the accuracy when nothing is known of the solution's error
FINER = 3  # more points along each line, in the second rule
SAFETY = 4.0  # at a singular point both rules err alike, and differ by only a part of it
INTEGRAL_ROUNDING = 1e-14  # of the sum of the sizes of the terms
MOST_ROUNDS = 40  # of bisection, each of which gains a factor 1.4 or more where a flux is r^-1/2 or milder
MORE_POINTS = 400_000  # beyond those of the first round
MOST_GRADED = 4000  # pieces, which take about as many points again
WORST = 1 / 8  # of the largest doubt: the pieces with more are bisected together
SMALLEST = 1e-10  # of a piece, whose points must stay clear of a singular point at its end


class WeightedPoints(NamedTuple):
    points: Array
    weights: Array
    cells: Array
    normals: Array

    @staticmethod
    def of(points: Array, weights: Array, cells: Array = NOWHERE, normals: Array = None) -> WeightedPoints:
        """Build a rule with a cell and a normal for each point, from one for all or from none."""
        normals = (
            0 * points if normals is None else np.broadcast_to(normals, (len(points), normals.shape[-1]))
        )
        return WeightedPoints(points, weights, np.broadcast_to(cells, len(points)), normals)


class Integral(NamedTuple):
    values: Array  # by variant
    error: float  # of quadrature
    hidden: float = 0.0  # the share of the domain in which a test on the solution may change unseen


# It makes rules from a box and the number of points along each line.
RuleMaker = Callable[[Array, Array, int], Iterator[WeightedPoints]]
# It gives the weighted integrand by variant, or only for the solution itself.
Integrand = Callable[[WeightedPoints, bool], Array]


class Effort(NamedTuple):
    accuracy: float  # relative; bisection stops here even where the solution is better
    overhead: int  # a piece's rules cost as much as so many points


PLAIN = Effort(1e-13, 100)


class Piece(NamedTuple):
    """A box, and how to put points on what is integrated within it."""

    low: Array
    high: Array
    order: int  # points along each line
    rule: RuleMaker

    def finer(self) -> Piece:
        return self._replace(order=self.order + FINER)

    @property
    def widths(self) -> Array:
        """The box's widths along those axes on which it has any."""
        return (self.high - self.low)[self.high > self.low]

    def parted(self, panels: Panels) -> list[Piece]:
        """Return its parts that stand for some panels of the unit cube."""
        ends = zip(self.place(panels.low).points, self.place(panels.low + panels.size).points, strict=True)
        return [self._replace(low=low, high=high) for low, high in ends]

    def place(self, cube: Array) -> Placed:
        shares = np.zeros((len(cube), len(self.low)))
        shares[:, self.high > self.low] = cube
        points = np.where(shares < 1, self.low + shares * (self.high - self.low), self.high)
        return Placed(points, np.ones(len(cube)))

    def bisected(self) -> list[Piece]:
        whole = Panels.whole(Patch(len(self.widths), self.place))
        return self.parted(whole.split(np.ones(whole.low.shape, bool)))


def graded(pieces: list[Piece], features: list[Function]) -> list[Piece]:
    """Split pieces until a rule cannot step over a narrow feature of the integrand."""
    found: list[Piece] = []
    while pieces and features and len(found) < MOST_GRADED:
        piece = pieces.pop()
        patch = Patch(len(piece.widths), piece.place)
        found += piece.parted(graded_panels(patch, features, False, MOST_GRADED - len(found)))
    return found + pieces


def summed(
    pieces: list[Piece], terms: Integrand, variants: Variants, share: float, effort: Effort = PLAIN
) -> tuple[Array, float]:
    """Return the integral by variant, and the error of quadrature, which should end under a `share` of the
    solution's.
    """

    def sums(some: Sequence[Piece], alone: bool) -> tuple[Array, Array]:
        """For each piece its integral by variant, and its number of points."""
        found = [(i, at) for i, p in enumerate(some) for at in p.rule(p.low, p.high, p.order)]
        if not found:
            return np.zeros((1 if alone else len(variants), len(some))), np.zeros(len(some))
        owners = np.concatenate([np.full(len(at.cells), i) for i, at in found])
        values = terms(
            WeightedPoints(*map(np.concatenate, zip(*(at for _, at in found), strict=True))), alone
        )
        totals = np.array([np.bincount(owners, row, len(some)) for row in values])
        return totals, np.bincount(owners, minlength=len(some))

    rough, counts = sums(pieces, alone=False)
    total, coarse = rough.sum(axis=1), rough[0, counts > 0]
    pieces = [piece for piece, count in zip(pieces, counts, strict=True) if count]
    size = np.abs(coarse).sum()
    allowed = max(
        WITHOUT_BAR * size if variants.uncertainty is None else share * variants.bar(total),
        effort.accuracy * size,
    )
    (fine,), _ = sums([piece.finer() for piece in pieces], alone=True)
    budget, estimates = MORE_POINTS, [fine.sum()]
    for _ in range(MOST_ROUNDS):
        doubts = SAFETY * np.abs(fine - coarse)
        if not doubts.sum() > allowed or budget < 0 or clock.is_late():
            break
        is_worst = (doubts > WORST * doubts.max()) & ~_is_smallest(pieces)
        if not is_worst.any():
            break
        new = [half for i in np.flatnonzero(is_worst) for half in pieces[i].bisected()]
        (both,), counts = sums([*new, *(piece.finer() for piece in new)], alone=True)
        more_coarse, more_fine = np.split(both, 2)
        pieces = [piece for piece, gone in zip(pieces, is_worst, strict=True) if not gone] + new
        coarse, fine = np.append(coarse[~is_worst], more_coarse), np.append(fine[~is_worst], more_fine)
        budget -= counts.sum() + effort.overhead * len(new)
        estimates.append(fine.sum())
    # In the smallest pieces, both rules miss about as much again of a singularity.
    unreached = np.abs(fine[_is_smallest(pieces)]).sum()
    doubt = SAFETY * np.abs(fine - coarse).sum()
    error = doubt + unreached + (doubt > allowed) * tail_of(estimates) + INTEGRAL_ROUNDING * size
    return total + (fine.sum() - total[0]), float(error)


def _is_smallest(pieces: Sequence[Piece]) -> Array:
    return np.array([0 < piece.widths.max(initial=0) <= SMALLEST for piece in pieces], bool)
