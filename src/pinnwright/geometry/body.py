"""A shape taken apart into the patches that sampling and quadrature need, and into its separate parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.geometry import outline
from pinnwright.geometry.curves import Curve
from pinnwright.geometry.panels import Panels, Sample, evenly, joined
from pinnwright.geometry.patches import Patch, Placed, along, box_faces, solid_box
from pinnwright.geometry.roots import SCAN, TOUCHING
from pinnwright.geometry.shapes import Box, Combination, Primitive, Shape, Sphere
from pinnwright.geometry.surfaces import grid

SURVEY = 2048  # points that tell whether a masked patch has anything left of it
FEW, MOST_TRIED = 20, 3e5  # points inside that are enough for a median, and the most tried to find them
PROBES = 64  # round a point whose level is zero, to see whether the inside is near
PROBE_REACH = 100  # in tolerances
CORNER_REACH = 1e4  # the same for a corner, which may be too sharp for any probe to fall in it
BLOCK = 4096  # points that are probed at a time, to limit the memory
MOST_PARTS = 12  # more share one set of units
MESH = 13  # points along each axis of a smooth patch; its bends tell how far it may bulge between them


@dataclass(frozen=True, eq=False)
class Body:
    """A shape of size about 2.

    In the plane, its boundary is also cut where one of `cuts` changes sign, and at the points `marks`.
    """

    shape: Shape
    cuts: Sequence[outline.Level] = ()
    marks: Array = ()

    @cached_property
    def dim(self) -> int:
        return self.shape.dim

    def cut_by(self, cuts: Sequence[outline.Level]) -> Body:
        """Return the body with other cuts. If that changes nothing, it keeps the patches that it has found."""
        return Body(self.shape, cuts, self.marks) if self.dim == 2 and (cuts or self.cuts) else self

    @cached_property
    def curves(self) -> list[Curve]:
        return outline.outline(self.shape, self.cuts, self.marks) if self.dim == 2 else []

    @cached_property
    def intervals(self) -> list[Array]:
        ends = np.unique([primitive.bounds for primitive in self.shape.primitives])
        ends = ends[np.diff(ends, prepend=-np.inf) > TOUCHING]
        inside = self.shape.level((ends[:-1] + ends[1:])[:, None] / 2) < 0
        return list(ends[np.diff(inside, prepend=False, append=False)].reshape(-1, 2, 1))

    @cached_property
    def interior(self) -> list[Patch]:
        if self.dim == 1:
            return [solid_box(*interval) for interval in self.intervals]
        if self.dim == 2 and not isinstance(self.shape, Sphere):
            return outline.slabs(self.curves)
        return [patch for patch in self.shape.solid() if patch.smooth or _survives(patch)]

    @cached_property
    def boundary(self) -> list[Patch]:
        if self.dim == 1:
            return [face for interval in self.intervals for face in box_faces(*interval)]
        if self.dim == 2:
            return [along(curve) for curve in self.curves]
        if isinstance(self.shape, Primitive):
            return self.shape.faces()
        primitives = self.shape.primitives
        faces = []
        for i, primitive in enumerate(primitives):
            faces += [self._exposed(face, primitives[:i]) for face in primitive.faces()]
        return [face for face in faces if _survives(face)]

    def _exposed(self, face: Patch, earlier: Sequence[Primitive]) -> Patch:
        def keep(placed: Placed) -> Array:
            factor = outline.sidedness(self.shape, placed.points, placed.normals)
            for primitive in earlier:  # a face that two shapes share counts once
                factor = factor * (np.abs(primitive.level(placed.points)) > TOUCHING)
            return factor

        return face.masked(keep)

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """A box that fits the shape closely, even after much of it was cut away."""
        if self.dim > 3 or isinstance(self.shape, Sphere) or _is_union_of_boxes(self.shape):
            return self.shape.bounds
        if self.dim == 1:
            return self.intervals[0][0], self.intervals[-1][1]
        if self.dim == 2:
            points = np.concatenate([curve.point(SCAN) for curve in self.curves])
        else:
            points = self.on_boundary(SURVEY).points
        return points.min(axis=0), points.max(axis=0)

    def on_boundary(self, count: int) -> Sample:
        """Return about `count` points of each patch of the boundary, less those that are masked out."""
        return joined([Panels.whole(face).sample(count) for face in self.boundary])

    @cached_property
    def inside(self) -> Array:
        """A few points inside, however little of a masked patch is left."""
        count, found = 500.0, np.zeros((0, self.dim))
        while len(found) < FEW and count < MOST_TRIED:
            each = 60 / len(self.interior)  # on a smooth patch, which loses none
            samples = [Panels.whole(p).sample(each if p.smooth else count) for p in self.interior]
            found = joined(samples).points
            count *= 8
        return found

    def contains(self, points: Array, tolerance: float) -> Array:
        """Whether points are inside or within the tolerance of the boundary."""
        level = self.shape.level(points)
        inside = level <= tolerance
        if isinstance(self.shape, Primitive) or namespace(points) is not np:
            return inside
        # The level is also zero on an edge shared with a shape that was taken away.
        doubtful = np.flatnonzero(inside & (level > -tolerance))
        for block in np.array_split(doubtful, 1 + len(doubtful) // BLOCK):
            inside[block] = self._has_inside_near(points[block], tolerance)
        return inside

    def _has_inside_near(self, points: Array, tolerance: float) -> Array:
        steps = PROBE_REACH * tolerance * (2 * evenly(PROBES, self.dim) - 1)
        probes = (points[:, None] + steps).reshape(-1, self.dim)
        is_inside = self.shape.level(probes).reshape(len(points), PROBES) < 0
        corners = np.array([curve.ends[0] for curve in self.curves]).reshape(-1, self.dim)
        at_corner = np.abs(points[:, None] - corners).max(axis=2) < CORNER_REACH * tolerance
        return is_inside.any(axis=1) | at_corner.any(axis=1)


def _is_union_of_boxes(shape: Shape) -> bool:
    if isinstance(shape, Combination) and shape.operator == "|":
        return _is_union_of_boxes(shape.left) and _is_union_of_boxes(shape.right)
    return isinstance(shape, Box)


def _survives(patch: Patch) -> bool:
    return any(len(Panels.whole(patch).sample(count).points) for count in (FEW, SURVEY))


def _extent(patch: Patch) -> Array:
    """The lowest and highest corner of a box round a patch, a little too large."""
    if patch.smooth:
        points = patch.place(grid(np.zeros(patch.dim), np.ones(patch.dim), MESH)).points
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
    """Return the parts that need units and conditions of their own, as far as boxes can tell them apart."""
    patches = body.boundary if body.dim == 2 else body.interior  # Each has the bounds of its part.
    if isinstance(body.shape, Primitive) or body.dim > 3 or len(patches) < 2:
        return [body]
    if body.dim == 1:
        return [Body(Box(*ends)) for ends in body.intervals]
    boxes: list[Array] = []
    for box in map(_extent, patches):
        while meeting := [i for i, other in enumerate(boxes) if _meet(box, other)]:
            corners = np.concatenate([box, boxes.pop(meeting[0])])
            box = np.array([corners.min(axis=0), corners.max(axis=0)])
        boxes.append(box)
    if not 1 < len(boxes) <= MOST_PARTS:
        return [body]
    return [Body(Combination("&", body.shape, Box(*box)), body.cuts, body.marks) for box in boxes]
