"""The shapes as users name them, with their arguments checked."""

from typing import Any

import numpy as np

from pinnwright import limits
from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.shapes import Box, Ellipsoid, Polygon, Shape, Sphere

LARGEST = 1e100  # squares of lengths must stay finite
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
    """The same interval on each of `dim` axes."""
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
    points = points[(np.abs(points - np.roll(points, 1, axis=0)) > 1e-12 * size).any(axis=1)]
    if len(points) < 3 or not size.all():
        raise ProblemError("The polygon is empty: it needs three vertices that are not on a line.")
    start = ((points - points[0]) / size) @ [1, 1j]
    side = np.roll(start, -1) - start
    left_of = (side.conj()[:, None] * (start - start[:, None])).imag  # of side i, vertex j
    straddles = left_of * np.roll(left_of, -1, axis=1) < -1e-14 * np.abs(side[:, None] * side)
    if len(crossing := np.argwhere(straddles & straddles.T)):
        first, second = (points[i].tolist() for i in crossing[0])
        raise ProblemError(
            f"The polygon's sides that start at {first} and {second} cross. List the vertices in order."
        )
    if _winds_wrongly(side):
        raise ProblemError("The polygon's sides cross or retrace one another. List the vertices in order.")
    area = (start.conj() * side).imag.sum()
    if abs(area) < 1e-12:
        raise ProblemError("The polygon is empty: its vertices are on a line.")
    return Polygon(points if area > 0 else points[::-1].copy())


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


SHAPES: dict[str, Any] = {f.__name__: f for f in (box, cube, ball, ellipse, polygon, sphere, torus)}
