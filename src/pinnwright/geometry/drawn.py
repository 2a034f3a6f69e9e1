"""The shapes that come from files: what some loops enclose in the plane, and what some triangles enclose in space."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array, is_jax, load_jax
from pinnwright.geometry.conics import Conic, crossing_of, nearest_on, points_of
from pinnwright.geometry.curves import Curve, Segment
from pinnwright.geometry.patches import Patch, Placed
from pinnwright.geometry.shapes import Primitive, Shape
from pinnwright.geometry.triangles import Triangles

PAIRS = 2**19  # of a point and a curve, at a time
STRAIGHT = 1e-12  # of its chord: a conic whose apex is so near to that is a line
SMOOTH = 0.05  # radians: two curves that meet at less touch
SAME_CONIC = 1e-11  # of the size: the distance of one curve from the conic of the next


class Drawn(Primitive):
    """A primitive that was read from a file."""

    @abstractmethod
    def _level(self, points: Array) -> Array: ...

    @abstractmethod
    def mapped(self, matrix: Array, shift: Array, text: str = "") -> Drawn:
        """The points shift + matrix @ x."""

    def level(self, points: Array) -> Array:
        """Return the level at some points. Under JAX it is left to NumPy, and has no derivative."""
        if not is_jax(points):
            return self._level(points)
        jax = load_jax()

        def on_host(where: Array) -> Array:
            flat = np.asarray(where, float).reshape(-1, self.dim)
            return self._level(flat).reshape(where.shape[:-1]).astype(where.dtype)

        result = jax.ShapeDtypeStruct(points.shape[:-1], points.dtype)
        return jax.pure_callback(on_host, result, jax.lax.stop_gradient(points), vmap_method="expand_dims")

    @cached_property
    def _in_frames(self) -> dict[bytes, Drawn]:
        return {}

    def in_frame(self, origin: Array, scale: Array) -> Shape:
        """The last one is kept, since its tables are slow to build."""
        if (key := origin.tobytes() + scale.tobytes()) not in self._in_frames:
            self._in_frames.clear()
            self._in_frames[key] = self.mapped(np.diag(1 / scale), -origin / scale)
        return self._in_frames[key]


@dataclass(frozen=True, eq=False)
class Loops(Drawn):
    """Closed loops of conics, in any order, each with the inside on its left."""

    controls: Array  # (n, 3, 2)
    weights: Array
    text: str = ""

    def mapped(self, matrix: Array, shift: Array, text: str = "") -> Loops:
        way = 1 if np.linalg.det(matrix) > 0 else -1
        return Loops((self.controls @ matrix.T + shift)[:, ::way], self.weights, text)

    @cached_property
    def _conics(self) -> list[Conic]:
        """Return the conics, cut so that both coordinates are monotone on each."""
        found = list(map(Conic, self.controls, self.weights.tolist()))
        for axis in (0, 1):
            found = [part for own in found for part in own.cut(own.turns(axis))]  # type: ignore[misc]
        return found

    @cached_property
    def _arrays(self) -> tuple[Array, Array]:
        controls, weights = zip(*((own.controls, own.weight) for own in self._conics), strict=True)
        return np.array(controls), np.array(weights)

    @cached_property
    def _curves(self) -> list[Curve]:
        start, apex, end = (self._arrays[0] @ [1, 1j]).T
        chord = end - start
        is_straight = np.abs(((apex - start) / chord).imag) < STRAIGHT * (1 + np.abs(start / chord))
        return [Segment(*own.ends) if is_straight[i] else own for i, own in enumerate(self._conics)]

    def curves(self) -> list[Curve]:
        return self._curves

    @cached_property
    def bounds(self) -> tuple[Array, Array]:  # type: ignore[override]
        ends = self._arrays[0][:, ::2]
        return ends.min(axis=(0, 1)), ends.max(axis=(0, 1))

    @cached_property
    def smooth_joints(self) -> tuple[Array, Array]:
        """The points at which one curve goes on into another without a corner, and the tangents there."""
        start, apex, end = (self._arrays[0] @ [1, 1j]).T
        following, size = np.abs(end[:, None] - start).argmin(axis=1), np.ptp(self.bounds, axis=0).max()

        def is_new(one: Curve, other: Curve) -> bool:
            if not isinstance(one, Conic):
                return isinstance(other, Conic)
            return np.abs(one.quadric.values(other.point(np.array([0.5, 1.0])))).max() > SAME_CONIC * size

        smooth = np.flatnonzero(np.abs(np.angle((apex - start)[following] / (end - apex))) < SMOOTH)
        found = [i for i in smooth.tolist() if is_new(self._curves[i], self._curves[following[i]])]
        return self._arrays[0][found, 2], np.diff(self._arrays[0][found, 1:], axis=1)[:, 0]

    def _level(self, points: Array) -> Array:
        (controls, weights), found = self._arrays, np.empty(len(points))
        (low, high), block = np.sort(controls[:, ::2], axis=1).swapaxes(0, 1), 1 + PAIRS // len(weights)
        for first in range(0, len(points), block):
            clock.check()
            some = points[first : first + block]
            x, y = some[:, :1], some[:, 1:]
            # A ray to the right from a point inside crosses an odd number of curves.
            point, curve = np.nonzero((low[:, 1] <= y) & (y < high[:, 1]) & (x <= high[:, 0]))
            s = crossing_of(controls[curve, :, 1], weights[curve], some[point, 1])
            is_right = points_of(controls[curve], weights[curve], s)[0][:, 0] > some[point, 0]
            is_inside = np.bincount(point[is_right], minlength=len(some)) % 2 == 1
            squares = ((x - controls[:, 0, 0]) ** 2 + (y - controls[:, 0, 1]) ** 2).min(axis=1)
            to_boxes = (x - x.clip(low[:, 0], high[:, 0])) ** 2 + (y - y.clip(low[:, 1], high[:, 1])) ** 2
            point, curve = np.nonzero(to_boxes <= squares[:, None])
            own = controls[curve], weights[curve]
            offsets = points_of(*own, nearest_on(*own, some[point]))[0] - some[point]
            np.minimum.at(squares, point, (offsets**2).sum(axis=1))
            found[first : first + block] = np.where(is_inside, -1, 1) * np.sqrt(squares)
        return found


@dataclass(frozen=True, eq=False)
class Solid(Drawn):
    """The inside of a closed surface of triangles."""

    surface: Triangles
    text: str = ""

    def mapped(self, matrix: Array, shift: Array, text: str = "") -> Solid:
        way = 1 if np.linalg.det(matrix) > 0 else -1
        return Solid(Triangles((self.surface.corners @ matrix.T + shift)[:, ::way]), text)

    def _level(self, points: Array) -> Array:
        return self.surface.values(points)

    @property
    def bounds(self) -> tuple[Array, Array]:
        return self.surface.bounds

    def faces(self) -> list[Patch]:
        """One patch, whose first parameter picks the triangle. Small ones get more than their share of it."""
        surface = self.surface
        shares = np.sqrt(surface.areas) / np.sqrt(surface.areas).sum()
        starts = np.cumsum(shares) - shares

        def place(cube: Array) -> Placed:
            own = np.searchsorted(starts, cube[:, 0], "right") - 1
            radius = np.sqrt(((cube[:, 0] - starts[own]) / shares[own]).clip(0, 1))
            weights = np.column_stack([1 - radius, radius * cube[:, 1], radius * (1 - cube[:, 1])])
            points = np.einsum("nk,nkd->nd", weights, surface.corners[own])
            return Placed(points, surface.areas[own] / shares[own], surface.normals[own])

        return [Patch(2, place, smooth=False, flat=False)]
