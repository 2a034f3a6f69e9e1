"""Units that live near a point or a wall: peaks, sources, layers and kinks."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array, namespace, special
from pinnwright.geometry.walls import Wall
from pinnwright.models.jets import Jet
from pinnwright.problem.rows import Rows
from pinnwright.storable import storable

UNDERFLOW = 200.0  # exp(-this) is nothing, and products of it stay clear of slow subnormal numbers


def decaying(argument: Jet) -> Jet:
    """exp(-argument)."""
    xp = namespace(argument.value)
    value = xp.exp(-xp.clip(argument.value, -50, UNDERFLOW))
    return argument.chain(value, -value, value)


@storable("radial")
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


@storable("monomials")
@dataclass(frozen=True, eq=False)
class Monomials:
    """Products of powers of x - centre."""

    axes: Array  # (k,)
    centre: Array
    exponents: Array  # (m, k)

    @property
    def size(self) -> int:
        return len(self.exponents)

    def apply(self, rows: Rows) -> Array:
        total = Jet(rows, np.ones((self.size, 1)), {})
        for i, axis in enumerate(self.axes):
            total = total * (Jet.coordinate(rows, axis) - self.centre[i]) ** self.exponents[:, i : i + 1]
        return total.applied


@storable("layers")
@dataclass(frozen=True, eq=False)
class Layers:
    """With s = rate × the offset from a wall: exp(-s) on one side of it, or exp(-s²) and erf(s) on both."""

    wall: Wall
    rates: Array
    both_sides: bool = False

    @property
    def axes(self) -> Array:
        return self.wall.axes

    @property
    def size(self) -> int:
        return len(self.rates) * (1 + self.both_sides)

    def apply(self, rows: Rows) -> Array:
        xp, s = namespace(rows.points), Jet.offset(rows, self.wall) * self.rates[:, None]
        if not self.both_sides:
            return decaying(s).applied
        bell = decaying(s * s)
        slope = bell.value * (2 / math.sqrt(math.pi))
        step = s.chain(special(xp).erf(s.value), slope, -2 * s.value * slope)
        return xp.concatenate([bell.applied, step.applied])


@storable("octant")
@dataclass(frozen=True, eq=False)
class Octant:
    """What the vertex of a box does to a solution.

    The first unit, the sum over rotations of yz atanh(x/r) - x² atan(yz / xr) / 2, is zero on the faces and
    has a constant Laplacian. With `angles`, the three atan(yz / xr) follow: each is harmonic, π/2 on one
    face and zero on the others.
    """

    vertex: Array  # (3,)
    scale: Array  # (3,): signed, so that scale × (x - vertex) is positive inside and isotropic
    angles: bool

    axes = (0, 1, 2)

    @property
    def size(self) -> int:
        return 4 if self.angles else 1

    def apply(self, rows: Rows) -> Array:
        xp = namespace(rows.points)

        def log(w: Jet) -> Jet:
            return w.chain(xp.log(w.value), 1 / w.value, -(w.value**-2))

        x, y, z = ((Jet.coordinate(rows, i) - self.vertex[i]) * self.scale[i] + 1e-30 for i in self.axes)
        radius, potential, angles = (x * x + y * y + z * z) ** 0.5, 0.0, []
        for across, one, other in ((x, y, z), (y, z, x), (z, x, y)):
            angle = log(across * radius + one * other * 1j)
            inverse_tanh = log(radius + across) - log(one * one + other * other) * 0.5
            potential = (
                potential + (one * other * inverse_tanh).applied - (across * across * angle).applied.imag / 2
            )
            angles.append(angle.applied.imag)
        return xp.stack([potential, *angles][: self.size])


@storable("kinks")
@dataclass(frozen=True, eq=False)
class Kinks:
    """max(w·x + bias, 0)^power, for powers of 1 and more: corners that travel with a wave."""

    weights: Array  # (m, d)
    biases: Array
    powers: Array

    @property
    def size(self) -> int:
        return len(self.biases)

    def apply(self, rows: Rows) -> Array:
        gradient = {axis: column[:, None] for axis, column in enumerate(self.weights.T)}
        phase = Jet(rows, self.weights @ rows.points.T + self.biases[:, None], gradient)
        return (phase ** self.powers[:, None]).applied * (phase.value > 0)
