"""The cells of format 2: on each a polynomial, and the singular functions of corners, edges and holes near it."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legder, legvander

from pinnwright import clock
from pinnwright.arrays import Array, is_jax
from pinnwright.cells.atlas import NOWHERE, Atlas
from pinnwright.cells.basis import exponents
from pinnwright.cells.field import OnCells
from pinnwright.fields.callbacks import behind_jax
from pinnwright.problem.rows import Rows

AT_POINT = 1e-14  # nearer is the point itself, where a low power still changes by much within rounding
BLOCK = 2048  # points at a time, which bounds the memory
DIFFERENCE = 1e-5  # in unit coordinates: near the best step for a central difference


class _Monomials(NamedTuple):
    """The functions (c + α log ζ + β conj(log ζ)) ζ^a conj(ζ)^b z^k / r^n, where r² = |ζ|² + z².

    Their derivatives are sums of the same kind.
    """

    factors: Array  # (3, T): c, α and β
    powers: Array  # (4, T): a, b, k and n

    def slope(self, turn: complex, along: float) -> list[_Monomials]:
        """Return the terms of the derivative in a direction in which ζ rises by `turn` and z by `along`."""
        (_, alpha, beta), (a, b, k, n), constant = self.factors, self.powers, np.eye(3, 1)
        terms = {  # by what each adds to the powers
            (-1, 0, 0, 0): turn * (a * self.factors + alpha * constant),
            (0, -1, 0, 0): np.conj(turn) * (b * self.factors + beta * constant),
            (0, 0, -1, 0): along * k * self.factors,
            (0, 1, 0, 2): -turn * n / 2 * self.factors,
            (1, 0, 0, 2): -np.conj(turn) * n / 2 * self.factors,
            (0, 0, 1, 2): -along * n * self.factors,
        }
        return [_Monomials(own, (self.powers.T + step).T) for step, own in terms.items() if own.any()]

    def values(self, zeta: Array, z: Array) -> Array:
        (c, alpha, beta), (a, b, k, n), log = self.factors[..., None], self.powers[..., None], np.log(zeta)
        found = (c + alpha * log + beta * log.conj()) * np.exp(a * log + b * log.conj())
        if k.any() or n.any():
            found *= z ** k.real.clip(0) / np.hypot(np.abs(zeta), z) ** n.real
        return found


@dataclass(frozen=True, eq=False)
class ComplexSeries:
    """T functions of ζ = turn·x and z = along·x, where x is the offset from a singular point."""

    powers: Array  # (T, 6): a, b, k, α, β and n of `_Monomials`. One with no logarithm has c = 1, and else 0
    parts: Array  # (T, 2): whether the real and the imaginary part were fitted
    at_point = 1e-100  # ζ there

    @cached_property
    def _monomials(self) -> _Monomials:
        a, b, k, alpha, beta, n = self.powers.T
        return _Monomials(np.array([alpha + beta == 0, alpha, beta]), np.array([a, b, k, n]))

    def derivative(self, offsets: Array, turn: Array, along: Array, axes: tuple[int, ...]) -> Array:
        """Return the complex (T, n) derivatives along some axes."""
        terms = [self._monomials]
        for axis in axes:
            terms = [slope for term in terms for slope in term.slope(turn[axis], along[axis])]
        zeta = np.where(np.abs(offsets) @ (turn != 0) < AT_POINT, self.at_point, offsets @ turn) + 0j
        zeros = np.zeros((len(self.powers), len(offsets)))
        return sum((term.values(zeta, offsets @ along) for term in terms), zeros)


class Wedge(ComplexSeries):
    """The functions of a wedge in the plane. They have no logarithm, and their powers may be complex."""

    at_point = AT_POINT**3  # its fourth power must not underflow

    @cached_property
    def _monomials(self) -> _Monomials:
        return _Monomials(np.eye(3, 1), np.pad(self.powers[:, :2].T, ((0, 2), (0, 0))))


@dataclass(frozen=True, eq=False)
class Bent(ComplexSeries):
    """The functions of a round edge, on which metric · offsets² is 1.

    They are those of a straight edge, in coordinates that are bent so that the rim becomes that edge. The chain
    rule gives two derivatives, and central differences any further ones.
    """

    metric: Array  # (3,): zero along the axis

    def derivative(self, offsets: Array, turn: Array, along: Array, axes: tuple[int, ...]) -> Array:
        if len(axes) > 2:
            step = DIFFERENCE * np.eye(3)[axes[0]]
            ahead, behind = (self.derivative(offsets + own, turn, along, axes[1:]) for own in (step, -step))
            return (ahead - behind) / (2 * DIFFERENCE)
        radius = np.cross(along, 1.0 * (self.metric == 0)) * (self.metric > 0)
        radius /= np.sqrt(self.metric @ radius**2)
        distance = np.sqrt(offsets**2 @ self.metric)
        unbent = offsets + np.outer(distance - 1 - offsets @ (self.metric * radius), radius)
        slope = self.metric * offsets / distance[:, None]
        jacobian = np.eye(3) + radius[:, None] * (slope - self.metric * radius)[:, None]
        chain = {
            new: jacobian[:, list(new), list(axes)].prod(axis=1)
            for new in itertools.product(range(3), repeat=len(axes))
        }
        if len(axes) == 2:
            i, j = axes
            bend = (self.metric[i] * (i == j) - slope[:, i] * slope[:, j]) / distance
            chain |= {(k,): bend * radius[k] for k in range(3)}
        straight = super().derivative
        return sum(factor * straight(unbent, turn, along, new) for new, factor in chain.items())


@dataclass(frozen=True, eq=False)
class Mosaic(OnCells):
    """A field on the least-squares cells of format 2.

    Coefficients are listed one cell, or one source, after another. A bundle of k functions has k rows.
    """

    atlas: Atlas
    centres: Array  # (cells, d)
    halves: Array
    degrees: Array
    smooth: Array  # of the products of Legendre's polynomials
    series: tuple[ComplexSeries, ...]
    counts: Array  # (cells,): of sources
    kinds: Array  # (sources,): the index of each one's series
    points: Array  # (sources, d)
    turns: Array
    alongs: Array
    singular: Array  # complex: the function has the real part of the sum

    @cached_property
    def _by_cell(self) -> list[Array]:
        sizes = [len(exponents(degree, self.centres.shape[1])) for degree in self.degrees.tolist()]
        return np.split(self.smooth, np.cumsum(sizes), axis=-1)

    @cached_property
    def _by_source(self) -> list[Array]:
        sizes = [len(self.series[kind].powers) for kind in self.kinds.tolist()]
        return np.split(self.singular, np.cumsum(sizes, dtype=int), axis=-1)

    def apply(self, rows: Rows) -> Array:
        """Apply the rows, which gives NaN at a point that no cell holds."""
        if is_jax(rows.points):
            assert not rows.order, "under JAX, derivatives come from differentiating the value"
            function = behind_jax(
                lambda points, axes: self.apply(Rows.derivative(points, axes)), order=np.inf
            )
            return rows.zeroth * function(rows.points)
        cells = rows.region if isinstance(rows.region, np.ndarray) else self.atlas.locate(rows.points)[0]
        terms = [(axes, np.broadcast_to(factor, len(rows))) for axes, factor in rows.terms() if factor.any()]
        found = np.full((*self.smooth.shape[:-1], len(rows)), np.nan)
        for cell in np.unique(cells[cells != NOWHERE]).tolist():
            own = np.flatnonzero(cells == cell)
            for some in np.array_split(own, 1 + len(own) // BLOCK):
                clock.check()
                parts = (factor[some] * self._on(cell, rows.points[some], axes) for axes, factor in terms)
                found[..., some] = sum(parts)
        return found

    @np.errstate(all="ignore")
    def _on(self, cell: int, points: Array, axes: tuple[int, ...]) -> Array:
        """Return a derivative of one cell's function."""
        degree, table = int(self.degrees[cell]), 1.0
        for axis, (centre, half) in enumerate(zip(self.centres[cell], self.halves[cell], strict=True)):
            slopes = legder(np.eye(degree + 1), axes.count(axis), 1 / half)
            along = legvander((points[:, axis] - centre) / half, len(slopes) - 1) @ slopes
            table = table * along.T[exponents(degree, points.shape[1])[:, axis]]
        found, first = self._by_cell[cell] @ table, self.counts[:cell].sum()
        for source in range(first, first + self.counts[cell]):
            series, offsets = self.series[self.kinds[source]], points - self.points[source]
            values = series.derivative(offsets, self.turns[source], self.alongs[source], axes)
            found += (self._by_source[source] @ values).real
        return found
