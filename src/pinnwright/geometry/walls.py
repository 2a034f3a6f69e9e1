"""Planes and ellipsoids recognised from points on them: the surfaces that layers and fronts follow."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array

# A fitted coefficient under this is zero, so that a wall along an axis is exactly so.
COEFFICIENT_ROUNDING = 1e-11
SPARE_POINTS = 2  # more than there are coefficients, or any points would fit


@dataclass(frozen=True, eq=False)
class Wall:
    """The zero set of square·y² + linear·y + constant, with y = x - origin; the slope on it is about 1.

    Unlike a `Quadric` it has no mixed terms, so it stays cheap in any dimension, and it ignores time.
    """

    origin: Array
    square: Array
    linear: Array
    constant: float

    @staticmethod
    def plane(point: Array, normal: Array) -> Wall:
        return Wall(point, np.zeros_like(point), normal / np.linalg.norm(normal), 0.0)

    @staticmethod
    def through(points: Array, tolerance: float) -> Wall | None:
        """The plane, else the ellipsoid or cylinder, that passes through the points, if there is one."""
        origin, dim = points.mean(axis=0), points.shape[1]
        size = max(np.abs(points - origin).max(), 1e-300)
        y = (points - origin) / size
        if dim == 1 and size <= tolerance:
            return Wall.plane(origin, np.ones(1))
        for design in (y, np.hstack([y, np.ones((len(y), 1)), y**2])):
            if len(design) < design.shape[1] + SPARE_POINTS:
                return None
            found = np.zeros(2 * dim + 1)
            found[: design.shape[1]] = np.linalg.svd(design, full_matrices=False)[2][-1]
            found[np.abs(found) < COEFFICIENT_ROUNDING] = 0
            linear, constant, square = found[:dim], found[dim], found[dim + 1 :]
            slope = np.linalg.norm(2 * square * y + linear, axis=1).mean()
            if not slope:
                continue
            if square.sum() < 0:
                slope = -slope
            wall = Wall(origin, square / size / slope, linear / slope, float(constant * size / slope))
            if np.abs(wall.offset(points)).max() <= tolerance and wall.square.min() >= 0:
                is_paraboloid = not wall.flat and wall.linear[wall.square == 0].any()
                return None if is_paraboloid else wall
        return None

    @property
    def flat(self) -> bool:
        return not self.square.any()

    @property
    def axes(self) -> Array:
        """The coordinates that it depends on."""
        return np.flatnonzero((self.square != 0) | (self.linear != 0))

    @property
    def ellipse(self) -> tuple[Array, Array]:
        """The centre and semi-axes along `axes`, of a wall that is not flat."""
        square, linear = self.square[self.axes], self.linear[self.axes]
        shift = -linear / (2 * square)
        return self.origin[self.axes] + shift, np.sqrt((square @ shift**2 - self.constant) / square)

    def offset(self, points: Array) -> Array:
        y = points[:, : len(self.origin)] - self.origin
        return y**2 @ self.square + y @ self.linear + self.constant

    def slope(self, points: Array) -> Array:
        return 2 * self.square * (points[:, : len(self.origin)] - self.origin) + self.linear

    def facing(self, point: Array) -> Wall:
        """The same wall, with a positive offset at the point."""
        sign = 1.0 if self.offset(point[None])[0] >= 0 else -1.0
        return Wall(self.origin, sign * self.square, sign * self.linear, sign * self.constant)

    def same_as(self, other: Wall) -> bool:
        """Whichever way the two face. Their offsets are compared at a few scattered points."""
        probes = np.cos(np.arange(9 * len(self.origin)) ** 2).reshape(9, -1)
        return bool(np.abs(np.abs(self.offset(probes)) - np.abs(other.offset(probes))).max() < 1e-6)
