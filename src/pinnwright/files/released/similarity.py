"""Similarity solutions of diffusion from a wall, a film and a right angle."""

import math
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array, namespace, special
from pinnwright.geometry.walls import Wall
from pinnwright.networks.units.jets import Jet
from pinnwright.problem.rows import Rows

INSTANT = 1e-24  # the time that stands for the start itself, where the formulas are singular
FAR = 14.0  # erfc of this is nothing
SERIES_FROM = 25  # above this exp(z²) soon overflows, and exp(z²) erfc(z) comes from its asymptotic series
UNDERFLOW = 600  # exp(-this) is still a normal number
ERF_SLOPE = 2 / math.sqrt(math.pi)  # at zero
QUARTER_RULE = np.polynomial.legendre.leggauss(24)  # enough for the integral in `Quarter`, to rounding


def _reach(rows: Rows, start: float, diffusivity: float) -> Jet:
    """2 sqrt(κ (t - start)), how far diffusion has got."""
    xp, time = namespace(rows.points), Jet.coordinate(rows, rows.points.shape[1] - 1)
    area = Jet(rows, xp.maximum(time.value - start, INSTANT), time.gradient) * (4 * diffusivity)
    return area**0.5


@dataclass(frozen=True, eq=False)
class Onsets:
    """d^j s^k ierfc_k(d/s), with d the offset from a wall and s the reach of diffusion.

    ierfc_k is erfc integrated k times, or differentiated for k < 0. With j = 0 a unit solves the heat
    equation; the others correct for curvature, lower-order terms and coefficients that vary.
    """

    wall: Wall
    start: float
    diffusivity: float
    terms: Array  # (m, 2): j and k

    @property
    def axes(self) -> Array:
        return np.append(self.wall.axes, len(self.wall.origin))

    @property
    def size(self) -> int:
        return len(self.terms)

    def apply(self, rows: Rows) -> Array:
        xp, (j, k) = namespace(rows.points), self.terms.T
        offset, reach = Jet.offset(rows, self.wall), _reach(rows, self.start, self.diffusivity)
        ratio = offset * reach**-1
        eta, lowest = xp.minimum(ratio.value, FAR), min(int(k.min()) - 2, -1)
        is_near = abs(eta) < FAR
        table = {
            0: xp.where(is_near, special(xp).erfc(eta), xp.where(eta < 0, 2.0, 0.0)),
            -1: xp.where(is_near, xp.exp(-xp.minimum(eta**2, FAR**2)) * ERF_SLOPE, 0.0),
        }
        for order in range(1, int(k.max()) + 1):
            table[order] = (table[order - 2] - 2 * eta * table[order - 1]) / (2 * order)
        for order in range(0, lowest + 1, -1):
            table[order - 2] = 2 * order * table[order] + 2 * eta * table[order - 1]
        stack = xp.stack([table[order] for order in sorted(table)])
        units = ratio.chain(stack[k - lowest], -stack[k - lowest - 1], stack[k - lowest - 2])
        units = units * reach ** k[:, None].astype(float)
        return (units * offset ** j[:, None] if j.any() else units).applied


def _scaled_erfc(z: Array) -> Array:
    """exp(z²) erfc(z), for z above -1."""
    xp = namespace(z)
    near, far = xp.clip(z, -1, SERIES_FROM), 0.5 / xp.maximum(z, SERIES_FROM) ** 2
    series = 1 - far * (1 - 3 * far * (1 - 5 * far * (1 - 7 * far * (1 - 9 * far * (1 - 11 * far)))))
    direct = xp.exp(near**2) * special(xp).erfc(near)
    return xp.where(z < SERIES_FROM, direct, series * xp.sqrt(2 * far / math.pi))


@dataclass(frozen=True, eq=False)
class Film:
    """exp(hd + h²κt) erfc(d/s + hs/2): diffusion from a wall with a Robin coefficient h, however large."""

    wall: Wall
    start: float
    diffusivity: float
    coefficient: float

    size = 1

    @property
    def axes(self) -> Array:
        return np.append(self.wall.axes, len(self.wall.origin))

    def apply(self, rows: Rows) -> Array:
        xp, reach = namespace(rows.points), _reach(rows, self.start, self.diffusivity)
        eta = Jet.offset(rows, self.wall) * reach**-1
        z = eta + reach * (self.coefficient / 2)
        scaled = _scaled_erfc(z.value)
        slope = 2 * z.value * scaled - ERF_SLOPE
        bell = xp.where(eta.value < FAR, xp.exp(-xp.minimum(eta.value**2, FAR**2)), 0.0)
        profile = z.chain(scaled, slope, 2 * scaled + 2 * z.value * slope)
        return (profile * (eta * eta).chain(bell, -bell, bell)).applied[None]


@dataclass(frozen=True, eq=False)
class Quarter:
    """The heat that enters a cold right-angled corner through one wall, and through the other.

    With X and Y the offsets over the reach, W = (2/π) ∫ exp(-Y²(1 + v²)) / (1 + v²) dv from 0 to X/Y.
    """

    walls: tuple[Wall, Wall]
    start: float
    diffusivities: Array  # (2,), across each wall

    size = 2

    @property
    def axes(self) -> Array:
        return np.arange(len(self.walls[0].origin) + 1)

    def apply(self, rows: Rows) -> Array:
        xp = namespace(rows.points)
        first, second = (
            (Jet.offset(rows, wall) + 1e-30) * _reach(rows, self.start, diffusivity) ** -1
            for wall, diffusivity in zip(self.walls, self.diffusivities, strict=True)
        )
        x, y = abs(first.value), abs(second.value)
        nodes, weights = QUARTER_RULE
        top, larger = xp.minimum(x, y) / xp.maximum(x, y), xp.maximum(x, y)
        stretch = 1 + (top * (nodes[:, None] + 1) / 2) ** 2
        integrand = xp.exp(-(xp.minimum(larger, FAR) ** 2) * stretch) / stretch
        smaller_part = top / math.pi * (weights @ integrand)
        larger_part = 1 - special(xp).erf(x) * special(xp).erf(y) - smaller_part
        values = xp.where(x < y, smaller_part, larger_part), xp.where(x < y, larger_part, smaller_part)
        return xp.stack([_through(first, second, values[0]), _through(second, first, values[1])])


def _through(along: Jet, across: Jet, value: Array) -> Array:
    """The rows applied to W(along, across) of `Quarter`, given its values."""
    xp, x, y = namespace(value), along.value, across.value
    square = x**2 + y**2
    bell = 2 / math.pi * xp.exp(-xp.minimum(square, UNDERFLOW)) / square
    w_x = y * bell
    w_y = -x * bell - ERF_SLOPE * xp.exp(-xp.minimum(y**2, UNDERFLOW)) * special(xp).erf(x)
    w_xx, w_xy = -2 * x * w_x * (1 + 1 / square), bell - 2 * y * w_x * (1 + 1 / square)
    w_yy = -w_xx - 2 * x * w_x - 2 * y * w_y  # the heat equation in these variables
    total = along.chain(value, w_x, w_xx) + across.chain(0.0, w_y, w_yy)
    return total.applied + 2 * w_xy * along.inner(across)
