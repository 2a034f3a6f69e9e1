"""Units of every coordinate at once, with inner weights that a fit can move: their Jacobians, and where they start."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.networks.units.family import Stage
from pinnwright.networks.units.sparse import Modes, derivatives
from pinnwright.problem.features import wavenumbers
from pinnwright.problem.rows import Rows

NEAR_ZERO = 1e-40  # stands for a factor that is exactly zero, so that it can be divided out again

FIRST_WAVES = 3
SLOW_WAVE = 1.0  # the length of a new frequency: about a radian across the bulk of the domain
JITTER = 0.3  # how far a new unit starts from the one that it is copied from
HARMONICS = (0.4, 1.8)  # the range of a copied wave's frequency, over the old one's
FLATTENING = (0.3, 0.8)  # the range of a copied product's variation, over the old one's
FIRST_DEGREE, MORE_DEGREES, MOST_DEGREE = 5, 4, 33
BULGE = 0.15  # a first product bends a little on every axis, or it would be the constant again
BULGING_AXES = 10  # with more it bends less on each, so that the bends together stay as large


class JacobianFactor(NamedTuple):
    """A part of a Jacobian in factored form, so that a product with it costs points × units × d:

    d(row n) / d(weight [u, axes[k]]) = by_unit[u, n] × by_point[n, k] × by_weight[u, k].
    """

    by_unit: Array  # (units, n)
    by_point: Array  # (n, k)
    by_weight: Array  # (units, k)
    axes: Array  # (k,)


@dataclass(frozen=True, eq=False)
class Waves:
    """cos(w·x) for each row w of `weights`, and then sin(w·x)."""

    weights: Array  # (frequencies, d)

    @property
    def size(self) -> int:
        return 2 * len(self.weights)

    def moved(self, weights: Array) -> Waves:
        return Waves(weights.reshape(self.weights.shape))

    def _parts(self, rows: Rows) -> tuple[Array, Array]:
        """exp(i w·x), and the factor c + i b·w - wᵀAw that the rows give it."""
        symbol = (0.0 if rows.zeroth is None else rows.zeroth) - rows.quadratic(self.weights)
        if rows.first is not None:
            symbol = symbol + 1j * (self.weights @ rows.first.T)
        return namespace(rows.points).exp(1j * (self.weights @ rows.points.T)), symbol

    def apply(self, rows: Rows) -> Array:
        wave, symbol = self._parts(rows)
        wave = wave * symbol
        return namespace(wave).concatenate([wave.real, wave.imag])

    def pieces(self, rows: Rows, outer: Array) -> list[JacobianFactor]:
        """The Jacobian, in the weights, of the rows applied to the sum with these outer coefficients."""
        wave, symbol = self._parts(rows)
        cosines, sines = np.split(outer, 2)
        wave = wave * (cosines - 1j * sines)[:, None]
        w, every, ones = self.weights, np.arange(self.weights.shape[1]), np.ones_like(self.weights)
        real = np.ascontiguousarray(wave.real)
        found = [JacobianFactor(-(wave * symbol).imag, rows.points, ones, every)]
        if rows.first is not None:
            found.append(JacobianFactor(-wave.imag, rows.first, ones, every))
        if rows.diagonal is not None:
            found.append(JacobianFactor(real, rows.diagonal, -2 * w, every))
        if rows.mixed is not None:
            i, j = np.array(rows.pairs).T
            found += [
                JacobianFactor(real, rows.mixed, -w[:, j], i),
                JacobianFactor(real, rows.mixed, -w[:, i], j),
            ]
        return [p._replace(by_point=np.broadcast_to(p.by_point, (len(rows), len(p.axes)))) for p in found]

    def jacobian(self, rows: Rows, outer: Array) -> Array:
        """The same written out, as (weights, n)."""
        total = np.zeros((*self.weights.shape, len(rows)))
        for k, (by_unit, by_point, by_weight, axes) in enumerate(self.pieces(rows, outer)):
            if k == 0:
                np.multiply(by_unit[:, None], by_point.T, out=total)
                continue
            for column, axis in enumerate(axes):
                total[:, axis] += by_unit * by_point[:, column] * by_weight[:, column, None]
        return total.reshape(-1, len(rows))


@dataclass(frozen=True, eq=False)
class Separable:
    """Products of one function of each coordinate, as the eigenfunctions of a box are."""

    modes: Modes
    weights: Array  # (m, d, degree + 1): each factor as a sum of its axis's modes

    @property
    def size(self) -> int:
        return len(self.weights)

    def moved(self, weights: Array) -> Separable:
        return replace(self, weights=weights.reshape(self.weights.shape))

    def _parts(self, rows: Rows) -> tuple[list[Array], Array, Array, Array]:
        """The modes' tables; the factors f, as (m, d, n); f'/f; and each axis's own derivatives over f."""
        xp, axes = namespace(rows.points), np.arange(self.weights.shape[1])
        tables = self.modes.tables(rows.points, axes, self.weights.shape[2] - 1, rows.order)
        found = [(self.weights.swapaxes(0, 1) @ table.swapaxes(0, 1)).swapaxes(0, 1) for table in tables]
        factors = found[0] + xp.where(found[0] == 0, NEAR_ZERO, 0.0)
        own = derivatives(rows, axes, found) / factors if rows.order else xp.zeros((1, 1, 1))
        return tables, factors, found[1] / factors if rows.pairs else None, own

    @staticmethod
    def _symbol(rows: Rows, slopes: Array, own: Array) -> Array:
        """The rows applied to each unit, over the unit."""
        total = own.sum(axis=1) + (0.0 if rows.zeroth is None else rows.zeroth)
        for k, (i, j) in enumerate(rows.pairs):
            assert rows.mixed is not None
            total = total + rows.mixed[:, k] * slopes[:, i] * slopes[:, j]
        return total

    def apply(self, rows: Rows) -> Array:
        _, factors, slopes, own = self._parts(rows)
        return factors.prod(axis=1) * self._symbol(rows, slopes, own)

    def jacobian(self, rows: Rows, outer: Array) -> Array:
        """Return the (weights, n) Jacobian of the rows applied to the sum with these outer coefficients."""
        tables, factors, slopes, own = self._parts(rows)
        others = (outer[:, None] * factors.prod(axis=1))[:, None] / factors
        rest = self._symbol(rows, slopes, own)[:, None] - own
        terms = [(others, derivatives(rows, np.arange(factors.shape[1]), tables))] if rows.order else []
        if rows.mixed is not None:
            partners = np.zeros_like(factors)
            for k, (i, j) in enumerate(rows.pairs):
                partners[:, i] += rows.mixed[:, k] * slopes[:, j]
                partners[:, j] += rows.mixed[:, k] * slopes[:, i]
            rest = rest - partners * slopes
            terms.append((others * partners, tables[1]))
        total = (others * rest)[:, :, None] * tables[0].swapaxes(0, 1)
        for factor, table in terms:
            total += factor[:, :, None] * table.swapaxes(0, 1)
        return total.reshape(-1, len(rows))


def more_waves(stage: Stage, modes: Modes, waves: Waves | None, rng: np.random.Generator) -> Waves:
    """At first slow random waves, and one as fast on each axis as the data are. Then twice as many:
    half of the new ones random, and half along the old ones, where a ridge needs its harmonics."""
    dim = len(modes.half)
    old = np.zeros((0, dim)) if waves is None else waves.weights
    count = max(FIRST_WAVES, len(old))
    new = SLOW_WAVE * rng.standard_normal((count, dim)) / np.sqrt(dim) / modes.half
    if len(old):
        copied = old[rng.permutation(len(old))[: count // 2]]
        factors = rng.uniform(*HARMONICS, (len(copied), 1))
        new[: len(copied)] = copied * factors + JITTER**2 * new[: len(copied)]
    elif (fast := wavenumbers(stage.problem, stage.in_time(stage.body.inside))).any():
        new[0] += fast - (1 - JITTER**2) * new[0]
    return Waves(np.vstack([old, new]))


def more_products(
    modes: Modes, products: Separable | None, relative_residual: float, rng: np.random.Generator
) -> Separable:
    """A higher degree if the last ones still matter at this residual; otherwise half as many units again."""
    dim = len(modes.half)
    if products is None:
        weights = np.zeros((1, dim, FIRST_DEGREE + 1))
        weights[..., 0] = 1
        weights[..., 2] = -BULGE * min(1.0, np.sqrt(BULGING_AXES / dim))
        return Separable(modes, weights)
    weights = products.weights / np.linalg.norm(products.weights, axis=2, keepdims=True)
    tail = np.linalg.norm(weights[..., -2:], axis=(1, 2)).min()
    # The equation sees a mode of degree k about k² times larger than its values are.
    if tail * weights.shape[2] ** 2 > relative_residual and weights.shape[2] <= MOST_DEGREE:
        return Separable(modes, np.pad(weights, ((0, 0), (0, 0), (0, MORE_DEGREES))))
    copied = weights[rng.permutation(len(weights))[: (len(weights) + 1) // 2]]
    copied[..., 1:] *= rng.uniform(*FLATTENING, (len(copied), 1, 1))
    copied[..., :3] += JITTER / np.sqrt(dim) * rng.standard_normal(copied[..., :3].shape)
    return Separable(modes, np.concatenate([weights, copied]))
