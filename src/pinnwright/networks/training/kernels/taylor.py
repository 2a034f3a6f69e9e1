"""Taylor arithmetic in x·x, y·y and x·y, and the chain rule that applies two operators to a function of those."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.problem.rows import Rows

Powers = tuple[int, int, int]
ONE, P, Q, R = (0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)


@dataclass(frozen=True, eq=False)
class Taylor:
    """Σ terms[a, b, c] P^a Q^b R^c, where P, Q and R are small changes in x·x, y·y and x·y.

    Only the terms that operators of `orders` in x and in y can see are kept: at most 27.
    """

    terms: dict[Powers, Array]
    orders: tuple[int, int]

    @property
    def value(self) -> Array:
        return self.terms[ONE]

    @property
    def degree(self) -> int:
        return sum(self.orders)

    def keeps(self, powers: Powers) -> bool:
        return powers[0] <= self.orders[0] and powers[1] <= self.orders[1] and sum(powers) <= self.degree

    def like(self, terms: dict[Powers, Array]) -> Taylor:
        return Taylor({powers: term for powers, term in terms.items() if self.keeps(powers)}, self.orders)

    def change(self) -> Taylor:
        """All but the constant term."""
        return self.like({powers: term for powers, term in self.terms.items() if powers != ONE})

    def __add__(self, other: Taylor | Array) -> Taylor:
        terms = dict(self.terms)
        for powers, term in (other.terms if isinstance(other, Taylor) else {ONE: other}).items():
            terms[powers] = terms[powers] + term if powers in terms else term
        return Taylor(terms, self.orders)

    def __mul__(self, other: Taylor | Array) -> Taylor:
        if not isinstance(other, Taylor):
            return Taylor({powers: term * other for powers, term in self.terms.items()}, self.orders)
        terms: dict[Powers, Array] = {}
        for (a, b, c), left in self.terms.items():
            for (i, j, k), right in other.terms.items():
                if self.keeps(powers := (a + i, b + j, c + k)):
                    terms[powers] = terms[powers] + left * right if powers in terms else left * right
        return Taylor(terms, self.orders)

    def substituted(self, coefficients: Sequence[Taylor | Array]) -> Taylor:
        """Σ coefficients[k] · (self − its value)^k."""
        change, total = self.change(), self.like({})
        for coefficient in reversed(coefficients):
            total = total * change + coefficient
        return total

    def power(self, exponent: Array) -> Taylor:
        coefficients = [self.value**exponent]
        for k in range(self.degree):
            coefficients.append(coefficients[-1] * (exponent - k) / ((k + 1) * self.value))
        return self.substituted(coefficients)

    def differentiated(self, symbol: Taylor) -> Array:
        """The derivative at zero that `symbol` stands for, when read as a polynomial in ∂P, ∂Q and ∂R."""
        return sum(
            math.prod(map(math.factorial, powers)) * factor * self.terms[powers]
            for powers, factor in symbol.terms.items()
            if powers in self.terms
        )


Vector = list[tuple[Taylor, Array]]  # Σ polynomial · array, with arrays that broadcast to (d, n, m)


def spread(part: Array, side: int) -> Array:
    """An array (points, k) as (k, n, 1) for the left side, 0, or as (k, 1, m) for the right side, 1."""
    return part.T[:, None, :] if side else part.T[:, :, None]


def _times_matrix(rows: Rows, side: int, vectors: Array) -> Array:
    """A v."""
    total = 0.0 if rows.diagonal is None else spread(rows.diagonal, side) * vectors
    if rows.mixed is not None:
        xp, axes = namespace(vectors, rows.mixed), np.eye(len(vectors))
        i, j = np.array(rows.pairs).T
        half = spread(rows.mixed, side) / 2
        total = total + xp.tensordot(axes[:, i], half * vectors[j], 1)
        total = total + xp.tensordot(axes[:, j], half * vectors[i], 1)
    return total


def _dot(zero: Taylor, first: Vector, second: Vector) -> Taylor:
    return sum((p * q * (u * v).sum(axis=0) for p, u in first for q, v in second), zero)


def _one_side(rows: Rows, side: int, u: Vector, square: Taylor) -> tuple[Taylor, Vector]:
    """c + b·u + uᵀAu + 2 square · trace(A), and its gradient in u."""
    zero = square.like({})
    drift = [] if rows.first is None else [(zero + 1.0, spread(rows.first, side))]
    turned = [(p, _times_matrix(rows, side, vector)) for p, vector in u] if rows.order == 2 else []
    total = _dot(zero, drift + turned, u)
    if rows.zeroth is not None:
        total = total + spread(rows.zeroth[:, None], side)[0]
    if rows.diagonal is not None:
        total = total + square * (2 * spread(rows.diagonal, side).sum(axis=0))
    return total, drift + [(p * 2.0, vector) for p, vector in turned]


def _trace_of_product(left: Rows, right: Rows) -> Array:
    total = 0.0 if left.diagonal is None or right.diagonal is None else left.diagonal @ right.diagonal.T
    if left.mixed is not None and right.mixed is not None:
        same = np.array([[p == q for q in right.pairs] for p in left.pairs], dtype=float)
        total = total + left.mixed @ same @ right.mixed.T / 2
    return total


def symbol(left: Rows, right: Rows, u: Vector, v: Vector, p: Taylor, q: Taylor, r: Taylor) -> Taylor:
    """The left rows in s and the right rows in t, applied at zero to exp(u·s + v·t + p s·s + q t·t + r s·t).

    When the exponent is Σ ∂z · (the change in z as x and y move by s and t), over the arguments z of a
    kernel, this polynomial in the ∂z is the chain rule for both operators at once.
    """
    in_x, slope_x = _one_side(left, 0, u, p)
    in_y, slope_y = _one_side(right, 1, v, q)
    return in_x * in_y + r * _dot(r.like({}), slope_x, slope_y) + r * r * (2 * _trace_of_product(left, right))
