"""The boundary of a solid as small triangles, for pictures."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.drawn import Solid
from pinnwright.geometry.outline import sidedness
from pinnwright.geometry.patches import Placed
from pinnwright.geometry.shapes import Shape

ACROSS = 60  # triangles along the diagonal of the solid's box
AT_EDGES = 8  # times as many where one face ends on another
ROUND = 32  # along each axis of a curved face, at least
# A triangle's middle, and places just within its corners.
PROBES = np.vstack([np.full(3, 1 / 3), 0.01 + 0.97 * np.eye(3)])


class Shell(NamedTuple):
    """The surface of a solid as triangles, in unit coordinates."""

    corners: Array  # (n, 3, 3)
    middles: Array  # (n, 3): on the boundary itself, where a triangle is only a chord
    normals: Array


def shell_of(shape: Shape, scale: Array) -> Shell:
    """`scale` is the user's length of a unit along each axis."""
    size, parts = 2 * np.linalg.norm(scale) / ACROSS, list[Shell]()
    for part in shape.primitives:
        if isinstance(part, Solid):  # Its parameters are a point and its normal.
            normals = np.broadcast_to(part.surface.normals[:, None], part.surface.corners.shape)
            both = np.concatenate([part.surface.corners, normals], axis=2)
            parts += _exposed(
                shape, lambda at: Placed(at[:, :3], np.ones(len(at)), at[:, 3:]), both, scale, size
            )
        else:
            for face in part.faces():
                parts += _exposed(shape, face.place, _halved_squares(1 if face.flat else ROUND), scale, size)
    return Shell(*map(np.concatenate, zip(*parts, strict=True)))


def _halved_squares(count: int) -> Array:
    lowest = np.indices((count, count)).reshape(2, -1).T[:, None, None]
    return (lowest + np.array([[[0, 0], [1, 0], [1, 1]], [[0, 0], [1, 1], [0, 1]]])).reshape(-1, 3, 2) / count


def _exposed(
    shape: Shape, place: Callable[[Array], Placed], triangles: Array, scale: Array, size: float
) -> Iterator[Shell]:
    """The longest side of each triangle of parameters is halved until it is short, and shorter where the face ends."""
    while len(triangles):
        corners = place(triangles.reshape(-1, triangles.shape[2])).points.reshape(-1, 3, 3)
        sides = np.linalg.norm((np.roll(corners, -1, axis=1) - corners) * scale, axis=2)
        is_long = sides.max(axis=1) > size
        if len(short := np.flatnonzero(~is_long)):
            points, density, normals = place((PROBES @ triangles[short]).reshape(-1, triangles.shape[2]))
            ways = (density > 0) * (sidedness(shape, points, normals) if len(shape.primitives) > 1 else 1)
            ways = ways.reshape(-1, len(PROBES))
            is_long[short] = (np.ptp(ways, axis=1) > 0) & (sides[short].max(axis=1) > size / AT_EDGES)
            kept = ~is_long[short] & (ways[:, 0] != 0)
            yield Shell(
                corners[short[kept]],
                points[:: len(PROBES)][kept],
                (normals[:: len(PROBES)] * ways[:, :1])[kept],
            )
        order = (sides[is_long].argmax(axis=1)[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(triangles[is_long], order[..., None], axis=1).swapaxes(0, 1)
        triangles = np.concatenate(
            [np.stack([a, (a + b) / 2, c], axis=1), np.stack([(a + b) / 2, b, c], axis=1)]
        )
