"""Slits: walls of no thickness, where a polygon's outline goes in and comes back the same way."""

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.shapes import Polygon, Shape

TOUCH = 1e-10  # surfaces that are closer than this, in unit coordinates, are one


def slits_of(shape: Shape) -> Array:
    """(k, 2, 2): the ends of each stretch that a polygon's outline passes along twice."""
    found = [np.zeros((0, 2))]
    for part in shape.primitives:
        if isinstance(part, Polygon):
            start = part.vertices @ [1, 1j]
            side = np.roll(start, -1) - start
            # The ends of side j, in the coordinates in which side i runs from 0 to 1.
            near, far = ((ends - start[:, None]) / side[:, None] for ends in (start + side, start))
            in_line = np.maximum(abs(near.imag), abs(far.imag)) * abs(side[:, None]) < TOUCH
            first, last = near.real.clip(0, 1), far.real.clip(0, 1)
            i, j = np.nonzero(in_line & (last > first + 1e-9))
            found.append(start[i, None] + side[i, None] * np.column_stack([first[i, j], last[i, j]]))
    ends = np.concatenate(found)
    return np.stack([ends.real, ends.imag], axis=-1)


def on_slit(shape: Shape, slits: Array, points: Array) -> Array:
    """Whether each point lies on a slit that no other part of the shape covers."""
    if not len(slits):
        return np.zeros(len(points), bool)
    points = points[:, :2]  # without time
    start, side = slits[:, 0] @ [1, 1j], (slits[:, 1] - slits[:, 0]) @ [1, 1j]
    along = ((points @ [1, 1j])[:, None] - start) / side
    found = ((abs(along.imag * side) < TOUCH) & (abs(along.real - 0.5) < 0.5)).any(axis=1)
    found[found] = shape.level(points[found]) > -TOUCH
    return found
