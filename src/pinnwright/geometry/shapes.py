"""Shapes, and their unions, intersections and differences."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pinnwright import clock, limits
from pinnwright.arrays import Array, namespace
from pinnwright.errors import ProblemError
from pinnwright.geometry import patches
from pinnwright.geometry.curves import Arc, Curve, Segment
from pinnwright.geometry.patches import LOW_DIMENSION, Patch

SLIVER = 0.1  # of the smaller shape's box: few of that shape's points would fall in an overlap this small


class Shape(ABC):
    """A set of points. Combine shapes with `|`, `&` and `-`; `str` gives the problem file's text."""

    @abstractmethod
    def level(self, points: Array) -> Array:
        """Negative inside, positive outside, and close to the distance near the boundary."""

    @property
    @abstractmethod
    def bounds(self) -> tuple[Array, Array]:
        """The lowest and highest corners of a box that holds the shape."""

    @abstractmethod
    def in_frame(self, origin: Array, scale: Array) -> Shape:
        """Return the same shape in the coordinates (x - origin) / scale."""

    @abstractmethod
    def solid(self) -> list[Patch]:
        """Patches that cover the shape once."""

    @property
    @abstractmethod
    def primitives(self) -> tuple[Primitive, ...]: ...

    @property
    def dim(self) -> int:
        return len(self.bounds[0])

    def __or__(self, other: Shape) -> Shape:
        return combine("|", self, other)

    def __and__(self, other: Shape) -> Shape:
        return combine("&", self, other)

    def __sub__(self, other: Shape) -> Shape:
        return combine("-", self, other)


class Primitive(Shape):
    """A shape that is not made of others."""

    names: tuple[str, ...] = ()  # of the coordinates, if the user gave any
    text: str = ""  # in a problem file, where its numbers alone do not give that

    def curves(self) -> list[Curve]:
        """The boundary of a shape in the plane. Any other has none."""
        return []

    def faces(self) -> list[Patch]:
        """The boundary in any dimension."""
        return [patches.along(curve) for curve in self.curves()]

    def solid(self) -> list[Patch]:
        return [patches.solid_box(*self.bounds).masked(lambda placed: self.level(placed.points) < 0)]

    @property
    def primitives(self) -> tuple[Primitive, ...]:
        return (self,)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, eq=False)
class Box(Primitive):
    """A box with its sides along the axes."""

    low: Array
    high: Array
    names: tuple[str, ...] = ()
    periodic: bool = False  # a torus: every pair of opposite faces is joined
    text: str = ""  # where it has no names, and is no cube

    def level(self, points: Array) -> Array:
        xp = namespace(points)
        if self.dim > LOW_DIMENSION:
            return xp.maximum(self.low - points, points - self.high).max(axis=-1)
        # NumPy reduces slowly along a short axis.
        sides = ((self.low[i], points[..., i], self.high[i]) for i in range(self.dim))
        return functools.reduce(xp.maximum, (xp.maximum(low - x, x - high) for low, x, high in sides))

    @property
    def bounds(self) -> tuple[Array, Array]:
        return self.low, self.high

    def in_frame(self, origin: Array, scale: Array) -> Shape:
        return replace(self, low=(self.low - origin) / scale, high=(self.high - origin) / scale)

    def curves(self) -> list[Curve]:
        (left, bottom), (right, top) = self.bounds
        return Polygon(np.array([[left, bottom], [right, bottom], [right, top], [left, top]])).curves()

    def faces(self) -> list[Patch]:
        return patches.box_faces(self.low, self.high)

    def solid(self) -> list[Patch]:
        return [patches.solid_box(self.low, self.high)]

    def __str__(self) -> str:
        sides = np.column_stack(self.bounds).tolist()
        if self.periodic:
            return f"torus(dim={self.dim})"
        if not self.names:
            return self.text or f"cube(dim={self.dim}, side={sides[0]})"
        return f"box({', '.join(f'{name}={side}' for name, side in zip(self.names, sides, strict=True))})"


@dataclass(frozen=True, eq=False)
class Ellipsoid(Primitive):
    """An ellipsoid with its axes along the coordinates."""

    centre: Array
    semi_axes: Array

    def level(self, points: Array) -> Array:
        xp = namespace(points)
        offset = (points - self.centre) / self.semi_axes + 1e-100  # the centre has no direction
        squares = offset**2
        radius = xp.sqrt(squares @ np.ones(self.dim))  # far quicker than a sum along a short axis
        return (radius - 1) * radius / xp.sqrt(squares @ self.semi_axes**-2.0)

    @property
    def bounds(self) -> tuple[Array, Array]:
        return self.centre - self.semi_axes, self.centre + self.semi_axes

    def in_frame(self, origin: Array, scale: Array) -> Shape:
        return Ellipsoid((self.centre - origin) / scale, self.semi_axes / scale)

    def curves(self) -> list[Curve]:
        return [Arc(self.centre, self.semi_axes)]

    def faces(self) -> list[Patch]:
        if self.dim == 1:
            return patches.box_faces(*self.bounds)
        return [patches.ellipsoid_surface(self.centre, self.semi_axes)]

    def solid(self) -> list[Patch]:
        return [patches.solid_ellipsoid(self.centre, self.semi_axes)]

    def __str__(self) -> str:
        return f"ellipse({self.centre.tolist()}, {self.semi_axes.tolist()})"


@dataclass(frozen=True, eq=False)
class Polygon(Primitive):
    """A polygon in the plane. With two vertices it is a segment, which has no inside."""

    vertices: Array  # (n, 2), anticlockwise
    names: tuple[str, ...] = ()
    text: str = ""  # where its vertices alone would lose those names

    def level(self, points: Array) -> Array:
        xp = namespace(points)
        block = max(1, 2**20 // len(self.vertices))
        if len(points) > block:
            return xp.concatenate([self.level(points[i : i + block]) for i in range(0, len(points), block)])
        following = np.roll(self.vertices, -1, axis=0)
        dx, dy = (following - self.vertices).T
        x, y = points[:, :1] - self.vertices[:, 0], points[:, 1:] - self.vertices[:, 1]
        s = xp.clip((x * dx + y * dy) / (dx**2 + dy**2), 0, 1)
        distance = xp.sqrt(((x - s * dx) ** 2 + (y - s * dy) ** 2).min(axis=1))
        if is_segment(self):
            return distance
        # A ray to the right from a point inside crosses an odd number of sides.
        spans_height = (y < 0) != (points[:, 1:] < following[:, 1])
        is_to_the_right = (x * dy < y * dx) == (dy > 0)
        crossings = (spans_height & is_to_the_right).sum(axis=1)
        return xp.where(crossings % 2 == 1, -distance, distance)

    @property
    def bounds(self) -> tuple[Array, Array]:
        return self.vertices.min(axis=0), self.vertices.max(axis=0)

    def in_frame(self, origin: Array, scale: Array) -> Shape:
        return Polygon((self.vertices - origin) / scale)

    def curves(self) -> list[Curve]:
        return list(map(Segment, self.vertices, np.roll(self.vertices, -1, axis=0)))

    def __str__(self) -> str:
        if is_segment(self):
            return "segment({}, {})".format(*self.vertices.tolist())
        return self.text or f"polygon({self.vertices.tolist()})"


@dataclass(frozen=True, eq=False)
class Sphere(Primitive):
    """The unit sphere as a surface with no boundary, in the coordinates of the space around it."""

    ambient: int

    def level(self, points: Array) -> Array:
        return abs((points**2).sum(axis=-1) - 1) / 2

    @property
    def bounds(self) -> tuple[Array, Array]:
        return -np.ones(self.ambient), np.ones(self.ambient)

    def in_frame(self, origin: Array, scale: Array) -> Shape:
        return self  # it combines with nothing, so its frame is always the identity

    def solid(self) -> list[Patch]:
        surface = patches.ellipsoid_surface(np.zeros(self.ambient), np.ones(self.ambient))
        return [replace(surface, place=lambda cube: surface.place(cube)._replace(normals=None))]

    def __str__(self) -> str:
        return f"sphere(dim={self.ambient - 1})"


@dataclass(frozen=True, eq=False)
class Combination(Shape):
    """The union, intersection or difference of shapes."""

    operator: str
    left: Shape
    right: Shape

    def level(self, points: Array) -> Array:
        clock.check()
        xp, left, right = namespace(points), self.left.level(points), self.right.level(points)
        if self.operator == "|":
            return xp.minimum(left, right)
        return xp.maximum(left, right if self.operator == "&" else -right)

    @cached_property
    def bounds(self) -> tuple[Array, Array]:  # type: ignore[override]
        low, high = self.left.bounds
        if self.operator == "-":
            return low, high
        other_low, other_high = self.right.bounds
        if self.operator == "|":
            return np.minimum(low, other_low), np.maximum(high, other_high)
        return np.maximum(low, other_low), np.minimum(high, other_high)

    def in_frame(self, origin: Array, scale: Array) -> Shape:
        return Combination(self.operator, *(part.in_frame(origin, scale) for part in (self.left, self.right)))

    def solid(self) -> list[Patch]:
        if self.operator == "|":
            rest = Combination("-", self.right, self.left)
            return self.left.solid() + rest.solid()
        cover = self._cover_of_overlap() if self.operator == "&" else self.left.solid()
        return [patch.masked(lambda placed: self.level(placed.points) < 0) for patch in cover]

    def _cover_of_overlap(self) -> list[Patch]:
        smaller = min(self.left, self.right, key=lambda part: np.prod(_widths(part)))
        shares = _widths(self) / _widths(smaller)
        if self.dim <= 3 and shares.min() > 0 and shares.prod() < SLIVER:
            return [patches.solid_box(*self.bounds)]
        return smaller.solid()

    @cached_property
    def primitives(self) -> tuple[Primitive, ...]:  # type: ignore[override]
        return self.left.primitives + self.right.primitives

    @cached_property
    def depth(self) -> int:
        return 1 + max(getattr(part, "depth", 0) for part in (self.left, self.right))

    def __str__(self) -> str:
        return f"({self.left} {self.operator} {self.right})"


def _widths(shape: Shape) -> Array:
    low, high = shape.bounds
    return high - low


def is_closed(shape: Shape) -> bool:
    """Whether the shape is a sphere or a torus, which have no boundary."""
    return isinstance(shape, Sphere) or (isinstance(shape, Box) and shape.periodic)


def is_segment(shape: Shape) -> bool:
    return isinstance(shape, Polygon) and len(shape.vertices) == 2


def names_of(shape: Shape) -> tuple[str, ...]:
    """Return the names of a shape's coordinates, or none if no part names them."""
    return next((part.names for part in shape.primitives if part.names), ())


def combine(operator: str, left: Shape, right: Shape) -> Shape:
    """Return the union, intersection or difference of two shapes."""
    if not isinstance(right, Shape):
        raise ProblemError(f"`{operator}` needs a shape on both sides.")
    if is_closed(left) or is_closed(right):
        raise ProblemError("A sphere or a torus cannot be combined with another shape.")
    if left.dim != right.dim:
        raise ProblemError(f"Shapes of {left.dim} and {right.dim} dimensions cannot be combined.")
    if len(left.primitives) + len(right.primitives) > limits.SHAPES:
        raise ProblemError(f"The shape is made of more than {limits.SHAPES} parts, which is the limit.")
    found = Combination(operator, left, with_axes(right, names_of(left)))
    if found.depth > limits.SHAPES_IN_A_ROW:
        raise ProblemError(
            f"The shape lists more than {limits.SHAPES_IN_A_ROW} parts one by one, which is the limit. Use `repeat`."
        )
    return found


def with_axes(shape: Shape, names: tuple[str, ...]) -> Shape:
    """The shape with the axes of its boxes put in the order of `names`."""
    if not names or all(part.names in ((), names) for part in shape.primitives):
        return shape
    if isinstance(shape, Combination):
        return Combination(shape.operator, with_axes(shape.left, names), with_axes(shape.right, names))
    assert isinstance(shape, Primitive)
    if set(shape.names) != set(names) or not isinstance(shape, Box):
        raise ProblemError(
            f"One box has the coordinates {', '.join(names)} and another {', '.join(shape.names)}. "
            "Give all boxes the same names."
        )
    order = [shape.names.index(name) for name in names]
    return Box(shape.low[order], shape.high[order], names)
