"""The places where a plane along the axes runs on into a material and grazes a curved surface, as at a fillet.

Tiles that ended on such a plane would leave a cusp of that material as a cell. Its polynomials are next to arbitrary at
its tip, where the largest stress is. So tiles pass through the plane there, which then cuts them as any surface does.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.surfaces import Quadric, grid
from pinnwright.geometry.triangles import Triangles
from pinnwright.problem.seams import Seam
from pinnwright.problem.sides import OUTSIDE

GRAZING = 0.01  # of a surface's size: a plane that passes nearer to its top leaves a sliver too
LENGTH = 0.5  # of the radius of curvature: further from the tip, a cusp is blunt
SHALLOW = 0.95  # the least cosine between a plane and a triangle that leaves a cusp on it
ASIDE = 1e-8  # a step, in unit coordinates, to either side of a plane
PROBES = 4  # along each side of a cusp, at which the materials are read


def find_cusps(seams: Sequence[Seam], materials: Callable[[Array], Array]) -> Array:
    """Return the (k, 2, d) corners of boxes that hold them. Each lies in its plane, and has no width across it."""
    dim = seams[0].extents.shape[2]
    planes = [np.array([own.extents[0, 0, axis] for own in seams if own.axis == axis]) for axis in range(dim)]
    found = [np.zeros((0, 2, dim))]
    for seam in seams:
        if isinstance(surface := seam.surface, Triangles):
            found += [_under_triangles(surface, axis, own[0, 0, axis]) for axis, own in surface.flats]
        elif isinstance(surface, Quadric) and not surface.is_flat:
            found += _under_quadric(surface, seam.extents, planes)
    boxes = np.concatenate(found)
    shares = grid(np.zeros(dim), np.ones(dim), PROBES + 2)
    shares = shares[((shares > 0) & (shares < 1)).all(axis=1)]
    points = boxes[:, :1] + np.diff(boxes, axis=1) * shares
    steps = ASIDE * (boxes[:, :1] == boxes[:, 1:])
    behind, ahead = (
        materials((points + way * steps).reshape(-1, dim)).reshape(points.shape[:2]) for way in (-1, 1)
    )
    return boxes[((behind == ahead) & (behind != OUTSIDE)).any(axis=1)]


def _under_quadric(surface: Quadric, extents: Array, planes: list[Array]) -> Iterator[Array]:
    low, high = extents[:, 0].min(axis=0).clip(-1), extents[:, 1].max(axis=0).clip(None, 1)
    for axis in surface.axes:
        margin, others = GRAZING * (high - low)[axis], np.arange(len(low)) != axis
        places = planes[axis][np.abs(planes[axis]) < 1 - margin]
        for place in places[np.abs(places[:, None] - [low[axis], high[axis]]).min(axis=1) < margin]:
            top, square = np.where(others, (low + high) / 2, place), surface.square[np.ix_(others, others)]
            top[others] -= np.linalg.lstsq(2 * square, surface.slopes(top[None])[0, others])[0]
            slope = abs(surface.slopes(top[None])[0, axis])
            if square.any() and abs(surface.values(top[None])[0]) < margin * slope:
                reach = LENGTH * slope / (2 * np.abs(surface.square.diagonal()))
                box = np.where(others, np.clip([top - reach, top + reach], low, high), place)
                yield box[None][: int((box[0] < box[1])[others].all())]


def _under_triangles(surface: Triangles, axis: int, place: float) -> Array:
    corners = surface.corners[np.abs(surface.normals[:, axis]) > SHALLOW]
    heights = np.abs(corners[..., axis] - place)
    corners = corners[(heights.min(axis=1) < ASIDE) & (heights.max(axis=1) > ASIDE)]
    boxes = np.stack([corners.min(axis=1), corners.max(axis=1)], axis=1)
    boxes[..., axis] = place
    return boxes
