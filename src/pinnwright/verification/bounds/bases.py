"""The small bases in which comparison functions are sought. Each has the constant as its first function."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.problem.forms import dense, first_order, zeroth_order
from pinnwright.problem.rows import Rows
from pinnwright.problem.setting import Setting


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

    @staticmethod
    def filling(setting: Setting, degree: int) -> Monomials:
        centre = np.where(np.arange(setting.dim) < setting.space_dim, 0.0, 0.5)
        return Monomials(centre, 1 - centre, degree)

    @property
    def exponents(self) -> Array:
        return _exponents(len(self.centre), self.degree)

    @property
    def size(self) -> int:
        return len(self.exponents)

    def apply(self, rows: Rows) -> Array:
        rows = rows.stretched(-self.centre / self.radius, 1 / self.radius)
        exponents = self.exponents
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


class Peak(NamedTuple):
    """The function -(ρ^power - 1) / power, or -log ρ for a power of 0, times `sign`.

    ρ² = (x - centre) · metric (x - centre) + width², so a metric of rank one gives a ridge.
    """

    centre: Array
    metric: Array
    power: float
    width: float = 0.0
    sign: float = 1.0


@dataclass(frozen=True, eq=False)
class WithPeaks:
    """Monomials, then peaks, which polynomials could follow only at a high degree."""

    monomials: Monomials
    peaks: Sequence[Peak]

    @property
    def size(self) -> int:
        return self.monomials.size + len(self.peaks)

    def apply(self, rows: Rows) -> Array:
        centres, metrics, *numbers = map(np.array, zip(*self.peaks, strict=True))
        power, width, sign = (column[:, None] for column in numbers)
        offsets = rows.points - centres[:, None]
        slopes = offsets @ metrics
        square = np.einsum("knd,knd->kn", slopes, offsets) + width**2
        logarithm = np.log(square) / 2
        raised = np.exp(power * logarithm)
        total = zeroth_order(rows) * np.where(power, (raised - 1) / np.where(power, power, 1), logarithm)
        if rows.order:
            matrix, first, _ = dense(rows)
            trace = metrics.reshape(len(metrics), -1) @ matrix.reshape(len(rows), metrics[0].size).T
            bend = np.einsum("knd,knd->kn", rows.conormal(slopes), slopes) * (power - 2) / square
            total = total + (np.einsum("knd,nd->kn", slopes, first) + trace + bend) * raised / square
        return np.concatenate([self.monomials.apply(rows), -sign * total])
