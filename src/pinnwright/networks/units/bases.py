"""The bases that several families share: sines on a lattice in a ball, monomials, radial functions, and products."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.networks.units.jets import Jet
from pinnwright.problem.rows import Rows
from pinnwright.problem.setting import Setting

SHARPNESS = 1e-15  # residuals stall near 30 times this; lower, and the ridge swamps the highest degrees

UNDERFLOW = 200.0  # exp(-this) is nothing, and products of it stay clear of slow subnormal numbers


def spacing(counts: Array) -> Array:
    """The frequency step on [-1, 1] at which so many frequencies fit a polynomial to about SHARPNESS.

    A smaller step fits smooth functions better, and a larger one reaches higher frequencies. This is
    the rule for Fourier extensions (Adcock and Huybrechs, On the resolution power of Fourier extensions).
    """
    return 4 * np.arctan(SHARPNESS ** (0.5 / np.maximum(counts, 3)))


def within(index: Array, counts: Array) -> Array:
    return ((index / (np.asarray(counts) + 0.5)) ** 2).sum(axis=1) <= 1


@functools.lru_cache(maxsize=64)
def _half_ball(counts: tuple[int, ...]) -> Array:
    """One of each pair ±k of lattice points in the ellipsoid with these semi-axes; 0 comes first."""
    index = np.indices([2 * n + 1 for n in counts]).reshape(len(counts), -1).T - np.array(counts)
    index = index[len(index) // 2 :]
    return index[within(index, np.array(counts))]


def powers(base: Array, count: int) -> Array:
    """base^0 to base^count, as (count + 1, n)."""
    xp = namespace(base)
    if xp is not np:
        return xp.cumprod(xp.stack([xp.ones_like(base)] + [base] * count), axis=0)
    table = np.ones((count + 1, len(base)), base.dtype)
    for k in range(count):
        np.multiply(table[k], base, out=table[k + 1])
    return table


@dataclass(frozen=True, eq=False)
class Lattice:
    """cos(w·(x - centre)) and then sin of the same, for w = step × each row of `index`.

    On a lattice exp(i w·x) is a product of one factor per axis, so a unit costs two multiplications
    where a random frequency costs a sine, which is about ten times slower.
    """

    axes: Array  # (k,): the coordinates that the units depend on
    centre: Array  # (k,)
    step: Array  # (k,)
    index: Array  # (frequencies, k), whole numbers

    @staticmethod
    def covering(low: Array, high: Array, counts: Sequence[int] | Array, axes: Array = None) -> Lattice:
        """For a box, with the number of positive frequencies along each of its axes."""
        step = spacing(np.asarray(counts)) * 2 / (high - low)
        axes = np.arange(len(step)) if axes is None else np.asarray(axes)
        return Lattice(axes, (low + high) / 2, step, _half_ball(tuple(map(int, counts))))

    @functools.cached_property
    def _constants(self) -> int:
        """1 if the first frequency is zero, which has no sine."""
        return int(not self.index[0].any())

    @property
    def size(self) -> int:
        return 2 * len(self.index) - self._constants

    def per_unit(self, per_frequency: Array) -> Array:
        return np.concatenate([per_frequency, per_frequency[self._constants :]])

    def apply(self, rows: Rows) -> Array:
        xp = namespace(rows.points)
        waves = self._symbol(rows)
        for i, axis in enumerate(self.axes):
            count = int(np.abs(self.index[:, i]).max())
            table = powers(xp.exp(1j * self.step[i] * (rows.points[:, axis] - self.centre[i])), count)
            factor = xp.concatenate([table, table[:0:-1].conj()])[self.index[:, i]]
            factor *= waves
            waves = factor
        return xp.concatenate([waves.real, waves.imag[self._constants :]])

    def _symbol(self, rows: Rows) -> Array:
        """c + i b·w - wᵀAw, as one product of a matrix of frequencies and a matrix of coefficients."""
        xp, w = namespace(rows.points), self.index * self.step
        terms = [(np.ones((len(w), 1)), xp.zeros((1, 1)) if rows.zeroth is None else rows.zeroth[:, None])]
        if rows.first is not None:
            terms.append((1j * w, rows.first[:, self.axes]))
        if rows.diagonal is not None:
            terms.append((-(w**2), rows.diagonal[:, self.axes]))
        place = {axis: i for i, axis in enumerate(self.axes)}
        for k, (i, j) in enumerate(rows.pairs):
            if rows.mixed is not None and i in place and j in place:
                terms.append((-w[:, [place[i]]] * w[:, [place[j]]], rows.mixed[:, k : k + 1]))
        length = max(len(part) for _, part in terms)
        coefficients = xp.hstack([xp.broadcast_to(part, (length, part.shape[1])) for _, part in terms])
        return np.hstack([factor for factor, _ in terms]) @ coefficients.T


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


def decaying(argument: Jet) -> Jet:
    """exp(-argument)."""
    xp = namespace(argument.value)
    value = xp.exp(-xp.clip(argument.value, -50, UNDERFLOW))
    return argument.chain(value, -value, value)


@dataclass(frozen=True, eq=False)
class Radial:
    """Functions of q = |(x - centre)/widths|²: the Gaussian exp(-q), or q^power if powers are given."""

    axes: Array  # (k,)
    centres: Array  # (m, k)
    widths: Array  # (m, k)
    powers: Array | None = None  # (m,)

    @property
    def size(self) -> int:
        return len(self.centres)

    def apply(self, rows: Rows) -> Array:
        value, gradient, second = 1e-100, {}, 0.0  # a power has no derivative at the centre itself
        for i, axis in enumerate(self.axes):
            rate = self.widths[:, i : i + 1] ** -2.0
            offset = rows.points[:, axis] - self.centres[:, i : i + 1]
            slope = rate * offset
            value = value + slope * offset
            if rows.order:
                gradient[int(axis)] = 2 * slope
            if rows.diagonal is not None:
                second = second + 2 * rate * rows.diagonal[:, axis]
        q = Jet(rows, value, gradient, second)
        return (decaying(q) if self.powers is None else q ** self.powers[:, None]).applied


@dataclass(frozen=True, eq=False)
class Product:
    """L(fg) = g Lf + f (Lg - cg) + 2 (A grad f)·grad g. Both bases name the `axes` that they depend on."""

    left: Any
    right: Any

    @property
    def axes(self) -> Array:
        return np.union1d(self.left.axes, self.right.axes)

    @property
    def size(self) -> int:
        return self.left.size * self.right.size

    def apply(self, rows: Rows) -> Array:
        values = Rows.derivative(rows.points)
        pairs = [(rows, values)]
        if rows.order:
            pairs.append((values, replace(rows, zeroth=None)))
        if rows.order == 2:
            for axis in self.right.axes:
                if rows.pairs or axis in self.left.axes:
                    column = rows.conormal(2 * np.eye(1, rows.points.shape[1], axis))
                    if not isinstance(column, np.ndarray) or column.any():
                        slope = Rows.derivative(rows.points, (int(axis),))
                        pairs.append((Rows(rows.points, first=column), slope))
        first, *others = (self.left.apply(one)[:, None] * self.right.apply(other) for one, other in pairs)
        for term in others:
            first += term
        return first.reshape(self.size, len(rows))
