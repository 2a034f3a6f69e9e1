"""The shapes as users name them, with their arguments checked."""

from typing import Any

import numpy as np

from pinnwright import limits
from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.shapes import (
    Box,
    Combination,
    Ellipsoid,
    Polygon,
    Primitive,
    Shape,
    Sphere,
    is_closed,
    names_of,
)
from pinnwright.geometry.slits import slits_of
from pinnwright.geometry.solids import Prism, moved, rotation

LARGEST = 1e100  # squares of lengths must stay finite
CLOSING = 1e-7  # of its size: a last vertex this near the first repeats it, rounded as files round
FINEST = 1e-13  # a side, relative to its distance from the origin, that float64 can still tell from none


def _numbers(value: Any, ndim: int, wanted: str) -> Array:
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError, OverflowError):
        array = None
    if array is None or array.ndim != ndim or not array.size:
        raise ProblemError(f"{wanted}, not {quote(value)}.")
    if not (np.abs(array) < LARGEST).all():
        raise ProblemError(f"{wanted}, and {quote(array.tolist())} is not finite or is too large.")
    return array


def _dimension(dim: Any, most: int = limits.DIMENSION) -> int:
    number = float(_numbers(dim, 0, "`dim` is a whole number"))
    if number != int(number) or not 1 <= number <= most:
        raise ProblemError(f"`dim` is a whole number from 1 to the limit of {most}, not {number:g}.")
    return int(number)


def _check_sizes(low: Array, high: Array, what: str) -> None:
    if not np.all(high - low > np.maximum(FINEST * np.abs(low), 1 / LARGEST)):
        raise ProblemError(f"The shape is empty: {what}.")


def _side(value: Any, name: str) -> Array:
    side = _numbers(value, 1, f"{quote(name)} is an interval such as [0, 1]")
    if len(side) != 2:
        raise ProblemError(f"{quote(name)} is an interval such as [0, 1], not {quote(side.tolist())}.")
    _check_sizes(side[0], side[1], f"the interval {name}={side.tolist()} must run from low to high")
    return side


def box(**sides: Any) -> Shape:
    """`box(x=[0, 1], y=[0, 2])`. The keywords name the coordinates."""
    if not sides:
        raise ProblemError("`box` needs an interval for each coordinate, as in box(x=[0, 1], y=[0, 2]).")
    _dimension(len(sides))
    names = tuple(sides)
    if set(names) <= set("xyz"):
        names = tuple(sorted(names))  # box(y=..., x=...) still has x first
    low, high = np.array([_side(sides[name], name) for name in names]).T
    return Box(low, high, names)


def cube(dim: int, side: Any = (0, 1)) -> Shape:
    """Return the box with the same interval on each of `dim` axes."""
    low, high = _side(side, "side")
    return Box(np.full(_dimension(dim), low), np.full(_dimension(dim), high))


def ball(centre: Any = None, radius: float = 1.0, *, dim: int | None = None) -> Shape:
    """`ball(centre, radius)`, or `ball(dim=d)` about the origin."""
    if (centre is None) == (dim is None):
        raise ProblemError("`ball` takes a centre and a radius, as in ball([0, 0], 1), or ball(dim=3).")
    centre = np.zeros(_dimension(dim)) if centre is None else _numbers(centre, 1, "A centre is a list")
    return ellipse(centre, np.full(len(centre), _numbers(radius, 0, "A radius is a number")))


def ellipse(centre: Any, semi_axes: Any) -> Shape:
    """An ellipse or ellipsoid whose axes are those of the coordinates."""
    centre = _numbers(centre, 1, "A centre is a list of numbers")
    semi_axes = _numbers(semi_axes, 1, "The semi-axes are a list of numbers")
    if len(centre) != len(semi_axes):
        raise ProblemError(f"The centre has {len(centre)} coordinates, with {len(semi_axes)} semi-axes.")
    _dimension(len(centre), limits.ROUND_DIMENSION)
    _check_sizes(centre, centre + semi_axes, "a radius or semi-axis must be above zero")
    return Ellipsoid(centre, semi_axes)


def polygon(vertices: Any) -> Shape:
    """A polygon whose sides do not cross, with its vertices in either orientation."""
    points = _numbers(vertices, 2, "The vertices are a list such as [[0, 0], [1, 0], [0, 1]]")
    if points.shape[1] != 2:
        raise ProblemError(f"A polygon's vertices have two coordinates each, not {points.shape[1]}.")
    if len(points) > limits.VERTICES:
        raise ProblemError(f"The polygon has {len(points)} vertices; the limit is {limits.VERTICES}.")
    size = np.ptp(points, axis=0)
    if len(points) > 3 and (np.abs(points[-1] - points[0]) <= CLOSING * size.max()).all():
        points = points[:-1]
    points = points[(np.abs(points - np.roll(points, 1, axis=0)) > 1e-12 * size).any(axis=1)]
    if len(points) < 3 or not size.all():
        raise ProblemError("The polygon is empty: it needs three vertices that are not on a line.")
    start = ((points - points[0]) / size) @ [1, 1j]
    side = np.roll(start, -1) - start
    _refuse_crossings(points, start, side)
    area = (start.conj() * side).imag.sum()
    if abs(area) < 1e-12:
        raise ProblemError("The polygon is empty: its vertices are on a line.")
    return Polygon(points if area > 0 else points[::-1].copy())


def _refuse_crossings(points: Array, start: Array, side: Array) -> None:
    """Each side's start and its step to the next are complex numbers, in a polygon of size 1."""
    left_of = (side.conj()[:, None] * (start - start[:, None])).imag  # of side i, vertex j
    straddles = left_of * np.roll(left_of, -1, axis=1) < -1e-14 * np.abs(side[:, None] * side)
    if len(crossing := np.argwhere(straddles & straddles.T)):
        first, second = (points[i].tolist() for i in crossing[0])
        raise ProblemError(
            f"The polygon's sides that start at {first} and {second} cross. List the vertices in order."
        )
    if _winds_wrongly(side):
        raise ProblemError("The polygon's sides cross or retrace one another. List the vertices in order.")


def _winds_wrongly(side: Array) -> bool:
    """Whether an outline that meets itself only at vertices still crosses over, or goes round twice."""
    turns = np.angle(np.roll(side, -1) / side)
    doubles_back = np.abs(turns) > np.pi - 1e-12  # the tip of a slit, which may count either way
    laps = turns[~doubles_back].sum() / (2 * np.pi)
    return bool(abs(abs(laps) - 1) > doubles_back.sum() / 2 + 1e-6)


def sphere(dim: int) -> Shape:
    """The unit sphere of dimension `dim`, whose coordinates are the dim + 1 of the space around it."""
    return Sphere(_dimension(dim, limits.ROUND_DIMENSION) + 1)


def torus(dim: int) -> Shape:
    """`dim` angles, each in [-pi, pi)."""
    return Box(np.full(_dimension(dim), -np.pi), np.full(_dimension(dim), np.pi), periodic=True)


def _point(value: Any, dim: int, name: str) -> Array:
    wanted = f"{quote(name)} is a list of {dim} coordinate(s)"
    is_bare = dim == 1 and np.ndim(value) == 0  # on a line a number will do
    point = np.atleast_1d(_numbers(value, 0 if is_bare else 1, wanted))
    if len(point) != dim:
        raise ProblemError(f"{wanted}, not {quote(point.tolist())}.")
    return point


def _ends(a: Any, b: Any, dim: int) -> tuple[Array, Array]:
    start, end = _point(a, dim, "a"), _point(b, dim, "b")
    distance = np.abs(start).max()
    _check_sizes(distance, distance + np.abs(end - start).max(), "its two ends are one point")
    return start, end


def _movable(shape: Any) -> Shape:
    if not isinstance(shape, Shape) or is_closed(shape):
        raise ProblemError(
            f"The first argument is a shape with a boundary, such as a box, not {quote(shape)}."
        )
    return shape


def segment(a: Any, b: Any) -> Shape:
    """A line of no thickness in the plane. Taken from a shape, it cuts a slit."""
    return Polygon(np.array(_ends(a, b, 2)))


def cylinder(a: Any, b: Any, radius: float) -> Shape:
    """A solid round the axis from a to b."""
    start, end = _ends(a, b, 3)
    length, disc = float(np.linalg.norm(end - start)), ball([0, 0], radius)
    along, text = (end - start) / length, f"cylinder({start.tolist()}, {end.tolist()}, {float(radius)})"
    if along[2] < 0:
        start, along = end, -along
    hinge = np.cross([0, 0, 1.0], along)
    turn = rotation(hinge, np.arctan2(np.linalg.norm(hinge), along[2])) if hinge.any() else np.eye(3)
    assert isinstance(disc, Primitive)
    return moved(Prism(disc, 0.0, length), turn, start, lambda _: text)


def extrude(shape: Shape, **side: Any) -> Shape:
    """`extrude(shape, z=[a, b])`: the solid whose section across z is a plane shape."""
    if _movable(shape).dim != 2 or len(side) != 1:
        raise ProblemError("`extrude` takes a plane shape and one interval, as in extrude(shape, z=[0, 1]).")
    if len(slits_of(shape)):
        raise ProblemError("A slit cannot be extruded: slits are only cut in the plane. Give it a thickness.")
    ((name, interval),) = side.items()
    low, high = _side(interval, name).tolist()
    usual = ("x", "y", "z")
    across = names_of(shape) or tuple(other for other in usual if other != name)[:2]
    if name in across:
        raise ProblemError(f"The shape has a coordinate {quote(name)} already. Extrude it along another.")
    names = (*across, name)
    order = np.argsort(names) if set(names) == set(usual) else np.arange(3)
    is_named = bool(names_of(shape)) or name not in usual
    return _extruded(shape, names, (low, high), np.eye(3)[order], is_named)


def _extruded(
    shape: Shape, names: tuple[str, ...], side: tuple[float, float], order: Array, is_named: bool
) -> Shape:
    """`names` are those of the base and then the new one, and the matrix `order` sorts them."""
    if isinstance(shape, Combination):
        parts = (_extruded(part, names, side, order, is_named) for part in (shape.left, shape.right))
        return Combination(shape.operator, *parts)
    assert isinstance(shape, Primitive)
    own = tuple(names[i] for i in order.argmax(axis=1)) if is_named else ()
    upright: Primitive = Prism(shape, *side, own)
    if isinstance(shape, Box):
        upright = Box(*upright.bounds, own)
    return moved(upright, order, np.zeros(3), lambda _: f"extrude({shape}, {names[2]}={list(side)})")


def move(shape: Shape, step: Any) -> Shape:
    """The shape shifted by a vector."""
    shift = _point(step, _movable(shape).dim, "step")
    return moved(shape, np.eye(shape.dim), shift, lambda part: f"move({part}, {shift.tolist()})")


def repeat(shape: Shape, step: Any, count: int) -> Shape:
    """Return `count` copies in all, each a `step` on from the last."""
    shift = _point(step, _movable(shape).dim, "step")
    number = float(_numbers(count, 0, "`count` is a whole number"))
    most = limits.SHAPES // len(shape.primitives)
    if number % 1 or not 1 <= number <= most:
        raise ProblemError(
            f"`count` is a whole number from 1 to {most}, not {number:g}: the limit is {limits.SHAPES:,} parts in all."
        )
    if number > 1 and not shift.any():
        raise ProblemError("The `step` is zero, so the copies would lie on one another.")
    return _united([move(shape, i * shift) for i in range(int(number))])


def _united(shapes: list[Shape]) -> Shape:
    half = len(shapes) // 2
    return Combination("|", _united(shapes[:half]), _united(shapes[half:])) if half else shapes[0]


def rotate(shape: Shape, angle: float, centre: Any = None, axis: Any = None) -> Shape:
    """Turn a shape anticlockwise by an angle in radians, about the origin unless told.

    A solid turns about `axis`, or else z.
    """
    dim, turn = _movable(shape).dim, float(_numbers(angle, 0, "An angle is a number"))
    if dim not in (2, 3) or (dim == 2 and axis is not None):
        raise ProblemError("`rotate` takes a plane shape, or a solid and its `axis`.")
    if abs(turn) > 2 * np.pi and turn % 0.5 == 0:
        raise ProblemError(f"Angles are in radians, and {turn:g} looks like degrees. Write {turn:g}*pi/180.")
    middle = np.zeros(dim) if centre is None else _point(centre, dim, "centre")
    direction = _point([0, 0, 1] if axis is None else axis, 3, "axis")
    if not direction.any():
        raise ProblemError("The `axis` is zero. Give its direction, such as [0, 0, 1].")
    matrix = rotation(direction, turn)[:dim, :dim]
    about = [middle.tolist()] if dim == 2 else [middle.tolist(), direction.tolist()]
    wording = f"{turn!r}, {', '.join(map(str, about))}"
    return moved(shape, matrix, middle - matrix @ middle, lambda part: f"rotate({part}, {wording})")


SHAPES: dict[str, Any] = {f.__name__: f for f in (box, cube, ball, ellipse, polygon, sphere, torus)}
SHAPES |= {f.__name__: f for f in (segment, cylinder, extrude, move, repeat, rotate)}
