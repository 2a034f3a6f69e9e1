"""Products of powers of the coordinates."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.networks.units.lattice import powers
from pinnwright.problem.rows import Rows
from pinnwright.problem.setting import Setting


@functools.cache
def exponents_up_to(dim: int, degree: int) -> Array:
    """Every set of `dim` exponents whose sum is at most the degree, as (m, dim). Zeros come first."""
    every = itertools.product(range(degree + 1), repeat=dim)
    return np.array([exponents for exponents in every if sum(exponents) <= degree])


@dataclass(frozen=True, eq=False)
class Monomials:
    """Products of powers of x - centre."""

    axes: Array  # (k,)
    centre: Array  # (k,)
    exponents: Array  # (m, k)

    @staticmethod
    def filling(setting: Setting, degree: int) -> Monomials:
        """All of them up to a total degree, about the middle of the domain and of the time span."""
        axes = np.arange(setting.dim)
        centre = np.where(axes < setting.space_dim, 0.0, 0.5)
        return Monomials(axes, centre, exponents_up_to(setting.dim, degree))

    @property
    def size(self) -> int:
        return len(self.exponents)

    def apply(self, rows: Rows) -> Array:
        xp, degree = namespace(rows.points), int(self.exponents.max())
        tables = [
            powers(rows.points[:, axis] - c, degree) for axis, c in zip(self.axes, self.centre, strict=True)
        ]
        total = xp.zeros((self.size, len(rows)))
        for axes, coefficient in rows.terms():
            if not set(axes) <= set(self.axes):
                continue
            lowered, factor = self.exponents.copy(), np.ones(self.size)
            for column in (list(self.axes).index(axis) for axis in axes):
                factor *= lowered[:, column]
                lowered[:, column] = np.maximum(lowered[:, column] - 1, 0)
            term = factor[:, None] * coefficient
            for table, exponents in zip(tables, lowered.T, strict=True):
                term = term * table[exponents]
            total += term
        return total
