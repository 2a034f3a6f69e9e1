"""A shape moved rigidly, as the plainest primitives that can stand for it."""

from collections.abc import Callable

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.drawn import Drawn
from pinnwright.geometry.shapes import Box, Combination, Ellipsoid, Polygon, Primitive, Shape
from pinnwright.geometry.solids import Prism, Turned

SINE_ROUNDING = 1e-14  # of the sine of a whole number of half turns


def rotation(axis: Array, angle: float) -> Array:
    """Return the matrix that turns space anticlockwise, seen from the tip of the axis, by Rodrigues' formula."""
    cross = np.cross(np.eye(3), axis / np.linalg.norm(axis))
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross


def _tidied(matrix: Array) -> Array:
    """Round a matrix, so that a quarter turn leaves sides exactly along the axes."""
    return np.where(np.abs(matrix - matrix.round()) < SINE_ROUNDING, matrix.round(), matrix)


def moved(shape: Shape, matrix: Array, shift: Array, wording: Callable[[Shape], str]) -> Shape:
    """The points shift + matrix @ x, for an orthogonal matrix. `wording` gives the text of a part so moved."""
    if isinstance(shape, Combination):
        return Combination(
            shape.operator, *(moved(p, matrix, shift, wording) for p in (shape.left, shape.right))
        )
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
