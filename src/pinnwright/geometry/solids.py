"""Primitives that are made from others, by drawing a plane shape out or by moving any shape rigidly."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.geometry import outline, patches
from pinnwright.geometry.curves import Arc, Curve
from pinnwright.geometry.drawn import Drawn, Loops
from pinnwright.geometry.patches import Patch, Placed
from pinnwright.geometry.shapes import Box, Combination, Ellipsoid, Polygon, Primitive, Shape

SINE_ROUNDING = 1e-14  # of the sine of a whole number of half turns


@dataclass(frozen=True, eq=False)
class Prism(Primitive):
    """A plane shape that is drawn out along the last axis."""

    base: Primitive  # in the plane of the first two axes
    low: float
    high: float
    names: tuple[str, ...] = ()
    text: str = ""

    def level(self, points: Array) -> Array:
        xp, height = namespace(points), points[:, 2]
        return xp.maximum(self.base.level(points[:, :2]), xp.maximum(self.low - height, height - self.high))

    @property
    def bounds(self) -> tuple[Array, Array]:
        low, high = self.base.bounds
        return np.append(low, self.low), np.append(high, self.high)

    def in_frame(self, origin: Array, scale: Array) -> Shape:
        low, high = ((np.array([self.low, self.high]) - origin[2]) / scale[2]).tolist()
        return replace(self, base=self.base.in_frame(origin[:2], scale[:2]), low=low, high=high)  # type: ignore[arg-type]

    @cached_property
    def _floor(self) -> list[Patch]:
        is_outline = isinstance(self.base, Polygon | Loops)
        return outline.slabs(self.base.curves()) if is_outline else self.base.solid()

    def faces(self) -> list[Patch]:
        walls = [_drawn_out(patches.along(curve), self.low, self.high) for curve in self.base.curves()]
        ends = (self.low, -1.0), (self.high, 1.0)
        return walls + [_drawn_out(patch, end, end, upward) for end, upward in ends for patch in self._floor]

    def solid(self) -> list[Patch]:
        return [_drawn_out(patch, self.low, self.high) for patch in self._floor]


def _drawn_out(patch: Patch, low: float, high: float, upward: float = 0.0) -> Patch:
    """Return a plane patch drawn out between two heights. At one height it is a lid, which faces `upward` by ±1."""
    swept = patch.during(low, high)

    def place(cube: Array) -> Placed:
        points, density, normals = swept.place(cube)
        if upward:
            return Placed(points, density, np.tile([0.0, 0.0, upward], (len(cube), 1)))
        return Placed(points, density, None if normals is None else np.pad(normals, ((0, 0), (0, 1))))

    return replace(swept, place=place)


@dataclass(frozen=True, eq=False)
class Turned(Primitive):
    """The points shift + matrix @ y, for y in `part`. In unit coordinates a turn also shears."""

    part: Primitive
    matrix: Array
    shift: Array
    names: tuple[str, ...] = ()
    text: str = ""

    @cached_property
    def inverse(self) -> Array:
        return np.linalg.inv(self.matrix)

    @cached_property
    def _swelling(self) -> float:
        """The factor on volumes."""
        return float(abs(np.linalg.det(self.matrix)))

    def level(self, points: Array) -> Array:
        stretch = self._swelling ** (1 / len(self.shift))
        return self.part.level((points - self.shift) @ self.inverse.T) * stretch

    @cached_property
    def bounds(self) -> tuple[Array, Array]:  # type: ignore[override]
        return self.shift - _reach(self.part, -self.matrix), self.shift + _reach(self.part, self.matrix)

    def in_frame(self, origin: Array, scale: Array) -> Shape:
        """The part is scaled too, so that the matrix stays near a plain turn and its level near a distance."""
        own = np.linalg.norm(self.inverse * scale, axis=1)
        part = self.part.in_frame(0 * origin, own)
        matrix = self.matrix * own / scale[:, None]
        return replace(self, part=part, matrix=matrix, shift=(self.shift - origin) / scale)  # type: ignore[arg-type]

    def curves(self) -> list[Curve]:
        if not isinstance(self.part, Ellipsoid) or self.dim != 2:
            return []
        axes = self.matrix * self.part.semi_axes
        (width, _), (lean, height) = np.linalg.cholesky(axes @ axes.T)
        centre = self.shift + self.matrix @ self.part.centre
        return [Arc(centre, np.array([width, height]), shear=lean / width)]

    def faces(self) -> list[Patch]:
        return list(map(self._mapped, self.part.faces()))

    def solid(self) -> list[Patch]:
        return list(map(self._mapped, self.part.solid()))

    def _mapped(self, patch: Patch) -> Patch:
        def place(cube: Array) -> Placed:
            points, density, normals = patch.place(cube)
            points, density = self.shift + points @ self.matrix.T, density * self._swelling
            if normals is None:
                return Placed(points, density)
            normals = normals @ self.inverse
            stretch = np.linalg.norm(normals, axis=1)
            return Placed(points, density * stretch, normals / stretch[:, None])

        return replace(patch, place=place)


def _reach(part: Primitive, directions: Array) -> Array:
    """For each direction, its largest product with a point of the part."""
    if isinstance(part, Ellipsoid):
        return directions @ part.centre + np.linalg.norm(directions * part.semi_axes, axis=1)
    if isinstance(part, Polygon):
        return (directions @ part.vertices.T).max(axis=1)
    if isinstance(part, Loops):
        turns = [np.array([own, own[::-1] * [-1, 1]]) for own in directions]
        return np.array([part.mapped(own, np.zeros(2)).bounds[1][0] if own.any() else 0.0 for own in turns])
    if isinstance(part, Turned):
        return directions @ part.shift + _reach(part.part, directions @ part.matrix)
    if isinstance(part, Prism):
        upward = np.outer(directions[:, 2], [part.low, part.high]).max(axis=1)
        return _reach(part.base, directions[:, :2]) + upward
    return np.maximum(*(directions * corner for corner in part.bounds)).sum(axis=1)


def rotation(axis: Array, angle: float) -> Array:
    """Return the matrix that turns space anticlockwise, seen from the tip of the axis, by Rodrigues' formula."""
    cross = np.cross(np.eye(3), axis / np.linalg.norm(axis))
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross


def _tidied(matrix: Array) -> Array:
    """Round a matrix, so that a quarter turn leaves sides exactly along the axes."""
    return np.where(np.abs(matrix - matrix.round()) < SINE_ROUNDING, matrix.round(), matrix)


def moved(shape: Shape, matrix: Array, shift: Array, wording: Callable[[Shape], str]) -> Shape:
    """Return the points shift + matrix @ x, for an orthogonal matrix, as the plainest primitives that will do.

    `wording` gives the text of a part so moved.
    """
    if isinstance(shape, Combination):
        left, right = (moved(part, matrix, shift, wording) for part in (shape.left, shape.right))
        return Combination(shape.operator, left, right)
    assert isinstance(shape, Primitive)
    part, names, text = shape, shape.names, wording(shape)
    if isinstance(shape, Drawn):
        return shape.mapped(_tidied(matrix), shift, text)
    if isinstance(shape, Turned):
        part, matrix, shift = shape.part, matrix @ shape.matrix, shift + matrix @ shape.shift
    matrix = _tidied(matrix)
    keeps_axes = np.count_nonzero(matrix) == len(matrix)
    if isinstance(part, Box) and keeps_axes:
        low, high = np.sort(shift + np.array(part.bounds) @ matrix.T, axis=0)
        return Box(low, high, names, text=text)
    if isinstance(part, Ellipsoid) and (keeps_axes or not np.ptp(part.semi_axes)):
        return Ellipsoid(shift + matrix @ part.centre, part.semi_axes[np.abs(matrix).argmax(axis=1)])
    if isinstance(part, Box) and part.dim == 2:
        part = Polygon(np.array([curve.ends[0] for curve in part.curves()]))
    if isinstance(part, Polygon):
        return Polygon(shift + part.vertices @ matrix.T, names, text)
    if isinstance(part, Prism) and matrix[2, 2] == 1 and np.linalg.det(matrix) > 0:
        base = moved(part.base, matrix[:2, :2], shift[:2], str)
        assert isinstance(base, Primitive)
        return Prism(base, part.low + shift[2], part.high + shift[2], names, text)
    return Turned(part, matrix, shift, names, text)
