"""Time within one slab: Galerkin's method with a jump at its start, which is Radau IIA collocation.

A slab runs from 0 to 1. A function of time is held as its modes, the coefficients of Legendre polynomials
whose mean square is 1, along the first axis of an array.
"""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy.linalg import rsf2csf, schur

from pinnwright.arrays import Array


class Span(NamedTuple):
    """A slab's place in unit time."""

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


def combined(weights: Array, modes: Array) -> Array:
    """A vector or a matrix applied along the first axis."""
    return np.tensordot(weights, modes, 1)


class Radau:
    def __init__(self, stages: int):
        self.stages = stages
        self.first, self.last = polynomials(np.array([0.0, 1.0]), stages)
        # The polynomial of one more degree that is 1 at the start and 0 at each node
        top = np.arange(stages + 1) >= stages - 1
        series = top * (-1.0) ** np.arange(stages + 1) / 2
        self.lift = series / np.sqrt(2 * np.arange(stages + 1) + 1)
        self.nodes = (np.sort(legendre.legroots(series)) + 1) / 2
        self.from_nodes = np.linalg.inv(polynomials(self.nodes, stages))

        roots, weights = legendre.leggauss(stages + 2)
        self.fresh = (roots + 1) / 2  # times at which nothing is fitted
        self.from_fresh = polynomials(self.fresh, stages + 2).T * weights / 2
        within = self.from_fresh[:stages] @ polynomials(self.fresh, stages, order=1)
        self.derivative = within + np.outer(self.first, self.first)

    @cached_property
    def schur(self) -> tuple[Array, Array]:
        """T and Q, where the derivative is Q T Qᴴ. The diagonal of the triangle T is in conjugate pairs.

        Eigenvectors would part the stages altogether, but they magnify each one's residual a hundredfold.
        """
        return rsf2csf(*schur(self.derivative))

    @property
    def rate(self) -> float:
        """About how fast a function that a slab can just follow varies."""
        return float(np.abs(np.diagonal(self.schur[0])).mean())

    def rates(self, modes: Array, starts: Array, length: float) -> Array:
        """(orders, stages, ...): a function and its derivatives, given all but the highest at the start."""
        found = [modes]
        for start in starts:
            found.append(
                (combined(self.derivative, found[-1]) - np.multiply.outer(self.first, start)) / length
            )
        return np.array(found)

    def jump(self, modes: Array, start: Array) -> Array:
        return start - combined(self.first, modes)

    def continuous(self, modes: Array, start: Array) -> Array:
        """With one more mode: the function that has these values at the nodes, and no jump."""
        padded = np.concatenate([modes, np.zeros_like(modes[:1])])
        return padded + np.multiply.outer(self.lift, self.jump(modes, start))


radau_of = cache(Radau)
