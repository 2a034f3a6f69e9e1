"""Patches: maps from a unit cube onto a piece of a domain or of its boundary.

Sampling and quadrature both work in the cube, so they serve every shape.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import exp, lgamma, log, pi
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.curves import Curve, Segment

LOW_DIMENSION = 4  # up to here cubes are subdivided and bases are tensor products; above, neither can be


class Placed(NamedTuple):
    points: Array  # (n, d)
    density: Array  # (n,): measure per unit volume of the cube; 0 where the point is masked out
    normals: Array = None  # (n, d), outward; None inside


@dataclass(frozen=True, eq=False)
class Patch:
    """A piece of a domain or of its boundary, as the image of the unit cube."""

    dim: int  # of the cube
    place: Callable[[Array], Placed]
    smooth: bool = True  # whether Gauss's rule converges on it: not where part is masked out
    flat: bool = True

    def masked(self, keep: Callable[[Placed], Array]) -> Patch:
        """The patch with its density multiplied by `keep`; a factor of -1 turns the normal round."""

        def place(cube: Array) -> Placed:
            placed = self.place(cube)
            factor = keep(placed).astype(float)
            normals = None if placed.normals is None else placed.normals * np.copysign(1, factor)[:, None]
            return Placed(placed.points, placed.density * np.abs(factor), normals)

        return Patch(self.dim, place, self.dim == 0, self.flat)

    def during(self, start: float, end: float) -> Patch:
        """The patch with time as a last coordinate: an interval, or one moment if the two are equal."""

        def place(cube: Array) -> Placed:
            points, density, normals = self.place(cube[:, : self.dim])
            if end > start:
                times, density = start + (end - start) * cube[:, -1], density * (end - start)
            else:
                times = np.full(len(cube), start)
            return Placed(np.column_stack([points, times]), density, normals)

        return Patch(self.dim + 1 if end > start else self.dim, place, self.smooth, self.flat)


def solid_box(low: Array, high: Array) -> Patch:
    volume = np.prod(high - low)
    return Patch(len(low), lambda cube: Placed(low + (high - low) * cube, np.full(len(cube), volume)))


def box_faces(low: Array, high: Array) -> list[Patch]:
    """One patch for each face; in high dimension one for all, whose first parameter picks the face."""
    dim, width = len(low), high - low

    def one_face(axis: int, side: int) -> Patch:
        across = np.eye(dim)[axis]
        corner, edges = low + side * width * across, np.delete(np.diag(width), axis, axis=0)
        area, normal = width.prod() / width[axis], across * (2.0 * side - 1)

        def place(cube: Array) -> Placed:
            return Placed(corner + cube @ edges, np.full(len(cube), area), np.tile(normal, (len(cube), 1)))

        return Patch(dim - 1, place)

    def any_face(cube: Array) -> Placed:
        axis, side = np.divmod((cube[:, 0] * 2 * dim).astype(int).clip(0, 2 * dim - 1), 2)
        across, full = np.arange(dim) == axis[:, None], np.empty((len(cube), dim))
        full[~across], full[across] = cube[:, 1:].ravel(), side
        normals = across * (2.0 * side - 1)[:, None]
        return Placed(low + width * full, width.prod() / width[axis] * (2 * dim), normals)

    if dim > LOW_DIMENSION:
        return [Patch(dim, any_face, smooth=False)]
    return [one_face(axis, side) for axis in range(dim) for side in (0, 1)]


def _directions(cube: Array, dim: int) -> tuple[Array, Array]:
    """Points on the unit sphere in `dim` dimensions, and their density."""
    if dim > 3:
        from scipy.special import ndtri

        normal = ndtri(cube.clip(1e-15, 1 - 1e-15)) + 1e-150
        area = 2 * exp(dim / 2 * log(pi) - lgamma(dim / 2))
        return normal / np.linalg.norm(normal, axis=1, keepdims=True), np.full(len(cube), area)
    around = 2 * pi * cube[:, 0]
    circle = np.column_stack([np.cos(around), np.sin(around)])
    if dim == 2:
        return circle, np.full(len(cube), 2 * pi)
    height = 2 * cube[:, 1] - 1
    ring = np.sqrt((1 - height) * (1 + height))
    return np.column_stack([circle * ring[:, None], height]), np.full(len(cube), 4 * pi)


def ellipsoid_surface(centre: Array, semi_axes: Array) -> Patch:
    dim = len(centre)

    def place(cube: Array) -> Placed:
        directions, density = _directions(cube, dim)
        normals = directions / semi_axes
        stretch = np.linalg.norm(normals, axis=1)
        density = density * stretch * np.prod(semi_axes)
        return Placed(centre + semi_axes * directions, density, normals / stretch[:, None])

    return Patch(dim - 1 if dim <= 3 else dim, place, smooth=dim <= 3, flat=False)


def solid_ellipsoid(centre: Array, semi_axes: Array) -> Patch:
    dim = len(centre)

    def place(cube: Array) -> Placed:
        directions, density = _directions(cube[:, 1:], dim)
        if dim <= 3:
            radius, density = cube[:, 0], density * cube[:, 0] ** (dim - 1)
        else:
            radius, density = cube[:, 0] ** (1 / dim), density / dim
        return Placed(centre + semi_axes * radius[:, None] * directions, density * np.prod(semi_axes))

    return Patch(dim if dim <= 3 else dim + 1, place, smooth=dim <= 3, flat=False)


def along(curve: Curve) -> Patch:
    def place(cube: Array) -> Placed:
        tangent = curve.tangent(cube[:, 0])
        speed = np.hypot(*tangent.T)
        return Placed(curve.point(cube[:, 0]), speed, tangent[:, ::-1] * [1, -1] / speed[:, None])

    return Patch(1, place, flat=isinstance(curve, Segment))


def between(lower: Curve, upper: Curve, left: float, right: float) -> Patch:
    """The part of the plane above one curve and below another."""

    def place(cube: Array) -> Placed:
        x = left + (right - left) * cube[:, 0]
        bottom = lower.height(x)
        height = (upper.height(x) - bottom).clip(0)
        return Placed(np.column_stack([x, bottom + height * cube[:, 1]]), (right - left) * height)

    return Patch(2, place)
