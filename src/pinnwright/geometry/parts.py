"""The separate parts of a shape, each of which needs units and conditions of its own."""

import itertools

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.body import SURVEY, Body
from pinnwright.geometry.panels import Panels
from pinnwright.geometry.patches import Patch
from pinnwright.geometry.shapes import Box, Combination, Primitive

MOST_PARTS = 12  # more share one set of units
MESH = 13  # points along each axis of a smooth patch; its bends tell how far it may bulge between them


def _extent(patch: Patch) -> Array:
    """The lowest and highest corner of a box round a patch, a little too large."""
    if patch.smooth:
        grid = np.array(list(itertools.product(np.linspace(0, 1, MESH), repeat=patch.dim)))
        points = patch.place(grid).points
        mesh = points.reshape(*[MESH] * patch.dim, -1)
        bends = [np.abs(np.diff(mesh, 2, axis=axis)).reshape(-1, mesh.shape[-1]) for axis in range(patch.dim)]
        margin = 1e-7 + sum(bend.max(axis=0) for bend in bends) / 4
    else:
        points = Panels.whole(patch).sample(SURVEY).points
        margin = 0.1 * np.ptp(points, axis=0)
    return np.array([points.min(axis=0) - margin, points.max(axis=0) + margin])


def _meet(box: Array, other: Array) -> bool:
    return bool(np.all((box[0] <= other[1]) & (other[0] <= box[1])))


def separate(body: Body) -> list[Body]:
    """The body's parts, as far as boxes that do not meet can tell them apart."""
    if isinstance(body.shape, Primitive) or body.dim > 3 or len(body.interior) < 2:
        return [body]
    if body.dim == 1:
        return [Body(Box(*ends)) for ends in body.intervals]
    boxes: list[Array] = []
    for box in map(_extent, body.interior):
        while meeting := [i for i, other in enumerate(boxes) if _meet(box, other)]:
            corners = np.concatenate([box, boxes.pop(meeting[0])])
            box = np.array([corners.min(axis=0), corners.max(axis=0)])
        boxes.append(box)
    if not 1 < len(boxes) <= MOST_PARTS:
        return [body]
    return [Body(Combination("&", body.shape, Box(*box)), body.cuts, body.marks) for box in boxes]
