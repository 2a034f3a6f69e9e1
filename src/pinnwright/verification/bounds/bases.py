"""The small bases in which comparison functions are sought. Each has the constant as its first function."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array
from pinnwright.problem.forms import first_order, zeroth_order
from pinnwright.problem.rows import Rows


@functools.cache
def _exponents(dim: int, degree: int) -> Array:
    return np.array(
        [powers for powers in itertools.product(range(degree + 1), repeat=dim) if sum(powers) <= degree]
    )


@dataclass(frozen=True, eq=False)
class Monomials:
    """All monomials up to a total degree, in the coordinates (x - centre) / radius."""

    centre: Array
    radius: Array
    degree: int

    @property
    def size(self) -> int:
        return len(_exponents(len(self.centre), self.degree))

    def apply(self, rows: Rows) -> Array:
        rows = rows.stretched(-self.centre / self.radius, 1 / self.radius)
        exponents = _exponents(len(self.centre), self.degree)
        powers = np.ones((self.degree + 1, *rows.points.T.shape))
        for k in range(self.degree):
            powers[k + 1] = powers[k] * rows.points.T
        total = np.zeros((self.size, len(rows)))

        def add(coefficient: Array, *axes: int) -> None:
            lowered, factor = exponents.copy(), np.ones(self.size)
            for axis in axes:
                factor *= lowered[:, axis]
                lowered[:, axis] -= 1
            alive = np.flatnonzero(factor)
            term = factor[alive, None] * coefficient
            for axis, column in enumerate(lowered[alive].T):
                term = term * powers[column, axis]
            total[alive] += term

        if rows.zeroth is not None:
            add(rows.zeroth)
        for axis in range(len(self.centre)):
            if rows.first is not None:
                add(rows.first[:, axis], axis)
            if rows.diagonal is not None:
                add(rows.diagonal[:, axis], axis, axis)
        for k, pair in enumerate(rows.pairs):
            add(np.asarray(rows.mixed)[:, k], *pair)
        return total


@dataclass(frozen=True)
class Paraboloids:
    """1, |x|² and the time if there is one: their extremes are known in any dimension."""

    space_dim: int
    timed: bool

    @property
    def size(self) -> int:
        return 2 + self.timed

    def apply(self, rows: Rows) -> Array:
        space, first, zeroth = rows.points[:, : self.space_dim], first_order(rows), zeroth_order(rows)
        trace = 0.0 if rows.diagonal is None else rows.diagonal[:, : self.space_dim].sum(axis=1)
        bowl = (
            zeroth * (space**2).sum(axis=1) + 2 * (first[:, : self.space_dim] * space).sum(axis=1) + 2 * trace
        )
        return np.array([zeroth, bowl, zeroth * rows.points[:, -1] + first[:, -1]][: self.size])


@dataclass(frozen=True, eq=False)
class WithHoles:
    """Monomials, and for each hole log ρ² and 1/ρ, where ρ = |(x - centre) / radius|.

    Near an insulated hole w must peak, which polynomials do only at a high degree.
    """

    monomials: Monomials
    centres: Array  # (holes, d)
    rates: Array  # (holes, d): 1 / radius², and 0 for time

    @property
    def size(self) -> int:
        return self.monomials.size + 2 * len(self.centres)

    def apply(self, rows: Rows) -> Array:
        offsets = rows.points - self.centres[:, None]
        slopes = 2 * self.rates[:, None] * offsets
        square = (slopes * offsets).sum(axis=2) / 2
        trace = 0.0 if rows.diagonal is None else 2 * self.rates @ rows.diagonal.T
        first = ((first_order(rows) * slopes).sum(axis=2) + trace) / square
        second = (rows.conormal(slopes) * slopes).sum(axis=2) / square**2
        logarithms = zeroth_order(rows) * np.log(square) + first - second
        inverses = (zeroth_order(rows) - first / 2 + 0.75 * second) / np.sqrt(square)
        return np.concatenate([self.monomials.apply(rows), logarithms, inverses])
