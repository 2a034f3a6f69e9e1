"""Truncated polynomials in three variables, with arrays as coefficients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pinnwright.arrays import Array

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
