"""The small bases in which comparison functions are sought. Each has the constant as its first function."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.networks.units.monomials import Monomials
from pinnwright.problem.forms import dense, first_order, zeroth_order
from pinnwright.problem.rows import Rows


@dataclass(frozen=True)
class Paraboloids:
    """1, |x|² and the time if there is one: their extremes are known in any dimension."""

    space_dim: int
    timed: bool

    @property
    def size(self) -> int:
        return 3 if self.timed else 2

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
