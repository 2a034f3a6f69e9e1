"""Time within one step of Radau IIA collocation.

A step runs from 0 to 1. A function of time is held as its modes, the coefficients of Legendre polynomials
whose mean square is 1, along the first axis of an array.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from pinnwright.arrays import Array


class Span(NamedTuple):
    """A step's place in unit time."""

    start: float
    end: float
    latest: float  # the data are read no later, since they may jump at the end

    @property
    def length(self) -> float:
        return self.end - self.start

    def times(self, shares: Array) -> Array:
        return np.minimum(self.start + self.length * shares, self.latest)


def polynomials(times: Array, count: int, order: int = 0) -> Array:
    """(n, count): each mode's polynomial, or its derivative of this order."""
    series = legendre.legder(np.diag(np.sqrt(2 * np.arange(count) + 1)), order, scl=2)
    return legendre.legvander(2 * np.asarray(times) - 1, len(series) - 1) @ series


@cache
def radau_nodes(stages: int) -> Array:
    """The times at which a step collocates. The last is its end."""
    top = np.arange(stages + 1) >= stages - 1
    return (np.sort(legendre.legroots(top * (-1.0) ** np.arange(stages + 1) / 2)) + 1) / 2


@cache
def modes_from_nodes(stages: int) -> Array:
    """The matrix that turns a function's values at the nodes into its modes."""
    return np.linalg.inv(polynomials(radau_nodes(stages), stages))
