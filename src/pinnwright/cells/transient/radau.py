"""One step of Radau IIA collocation, as a polynomial in time.

A step runs from 0 to 1. A function of time is held as its modes, the coefficients of Legendre polynomials
whose mean square is 1, along the first axis of an array.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from pinnwright.arrays import Array

GUESS_DEGREE = 3  # of the polynomial that carries a step on into the next; a higher one magnifies noise

Solve = Callable[[Array], Array]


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


class Scheme(NamedTuple):
    """A Radau IIA scheme, with the eigenvectors in which its stages come apart."""

    nodes: Array  # the times at which it collocates. The last is its end
    derivative: Array  # D, from the increments at those times to the rates
    shifts: Array  # its eigenvalues, one of each pair
    parting: Array  # from the stages to those eigenvectors' parts
    joining: Array  # and back, by the real part
    to_modes: Array  # from the increments to the modes of the collocation polynomial
    to_inner_modes: Array  # from values at the nodes to the modes of the polynomial through those alone

    def solved(self, solves: list[Solve], loads: Array) -> Array:
        """Solve for (..., stages, size) loads, with one solve for each shift."""
        each = zip(solves, np.moveaxis(self.parting @ loads, -2, 0), self.shifts.imag > 0, strict=True)
        parts = [solve(own if is_pair else own.real) for solve, own, is_pair in each]
        return (self.joining @ np.stack(parts, -2)).real


@cache
def scheme_of(stages: int) -> Scheme:
    top = np.arange(stages + 1) >= stages - 1
    times = (np.sort(legendre.legroots(top * (-1.0) ** np.arange(stages + 1) / 2)) + 1) / 2
    to_modes = np.linalg.inv(polynomials(np.append(0.0, times), stages + 1))[:, 1:]
    derivative = polynomials(times, stages + 1, order=1) @ to_modes
    values, vectors = np.linalg.eig(derivative)
    kept = values.imag >= 0
    parting, joining = np.linalg.inv(vectors)[kept], vectors[:, kept] * np.where(values[kept].imag > 0, 2, 1)
    to_inner_modes = np.linalg.inv(polynomials(times, stages))
    return Scheme(times, derivative, values[kept] + 0j, parting, joining, to_modes, to_inner_modes)


@cache
def _taylor(time: float, count: int, order: int) -> Array:
    """Return the Taylor coefficient of one order, at a time, of each mode's polynomial."""
    return polynomials(np.array([time]), count, order)[0] / math.factorial(order)


class Step(NamedTuple):
    """A step, or a guess at one. For tangents, the start and the increments have a first axis for the directions."""

    span: Span
    start: Array
    increments: Array  # (stages, size)
    iterations: int = 0

    @property
    def scheme(self) -> Scheme:
        return scheme_of(self.increments.shape[-2])

    @property
    def times(self) -> Array:
        return self.span.times(self.scheme.nodes)

    @property
    def states(self) -> Array:
        return self.start[..., None, :] + self.increments

    @property
    def end(self) -> Array:
        return self.start + self.increments[-1]

    @property
    def derivative(self) -> Array:
        """Return the matrix that takes the increments to the rates."""
        return self.scheme.derivative / self.span.length

    @property
    def rates(self) -> Array:
        return self.derivative @ self.increments

    def modes(self) -> Array:
        """(stages + 1, size): the Legendre coefficients in time, of the polynomial through the start and the stages."""
        found = self.scheme.to_modes @ self.increments
        found[0] += self.start
        return found

    def inner_modes(self) -> Array:
        """Return the same through the stages alone, which suits an unknown that has no rate and so may jump."""
        return np.vstack([self.scheme.to_inner_modes @ self.states, np.zeros(len(self.start))])

    def unseen_start(self, rate: Array) -> Array:
        """What may be missed before the first stage, if the state had another rate at the start."""
        modes = self.modes()
        return self.scheme.nodes[0] * (_taylor(0.0, len(modes), 1) @ modes - self.span.length * rate)

    def ahead(self) -> Array:
        """The state at the end, and the next few coefficients of its Taylor series in unit time."""
        modes, length = self.inner_modes()[: GUESS_DEGREE + 1], self.span.length
        slopes = (_taylor(1.0, len(modes), k) / length**k @ modes for k in range(1, len(modes)))
        return np.array([self.end, *slopes])
