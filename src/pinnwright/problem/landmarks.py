"""Places in high dimension where the data have a bump that random points would all miss.

In ten dimensions a Gaussian a fifth of the domain wide fills a millionth of it, though it is far too wide
to count as sharp. So its formula is followed to the top, and some of every sample's points are drawn there.
"""

from __future__ import annotations

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.cells import Sample
from pinnwright.geometry.patches import LOW_DIMENSION
from pinnwright.geometry.shapes import Box, Ellipsoid, Sphere
from pinnwright.problem.features import _data, _descend, _outside_tests, _steepness
from pinnwright.problem.problem import Problem
from pinnwright.problem.setting import Setting

LEAST_AXES = 3  # a bump in fewer coordinates that is not sharp is met by chance
STARTS, DESCENTS = 40, 3  # points at which a formula's length scale is read, and from which it is followed
HIDDEN = 0.8  # a place counts if its length scale is under this share of the least that those points saw
SHARE = 0.1  # of a sample's points


def find_landmarks(problem: Problem) -> Array:
    """(k, space), in unit coordinates; none in low dimension, where cells follow the data."""
    setting, found, seen = problem.setting, list[Array](), set()
    if setting.dim <= LOW_DIMENSION:
        return np.zeros((0, setting.space_dim))
    starts = setting.scatter(STARTS)
    for place, roots in _data(problem).items():
        for node in _outside_tests(roots):
            if node.free.bit_count() < LEAST_AXES or node in seen:
                continue
            seen.add(node)
            if (steepness := _steepness(node, problem.frame, starts)) is None:
                continue
            lengths = steepness(starts)[:, 0]
            points, least = _descend(steepness, starts[np.argsort(lengths)[:DESCENTS]], problem, place)
            for point in points[least < HIDDEN * lengths.min(), : setting.space_dim]:
                if all(np.abs(point - other).max() > least.min() for other in found):
                    found.append(point)
    return np.reshape(found, (-1, setting.space_dim))


def drawn_in(sample: Sample, landmarks: Array, setting: Setting, rng: np.random.Generator) -> Sample:
    """The sample with some points moved part of the way to a landmark. They then stand for no volume."""
    shape, space, normals = setting.body.shape, setting.space_dim, sample.normals
    if not len(landmarks) or not (normals is None or isinstance(shape, Box | Ellipsoid)):
        return sample
    count, points = len(sample.points), sample.points.copy()
    goals = landmarks[rng.integers(len(landmarks), size=count)]
    moved = goals + rng.random((count, 1)) ** 2 * (points[:, :space] - goals)
    if normals is not None and isinstance(shape, Box):
        moved = np.where(normals, points[:, :space], moved)
    elif normals is not None or isinstance(shape, Sphere):
        moved /= np.linalg.norm(moved, axis=1, keepdims=True)
    points[:, :space] = moved
    chosen = (rng.random(count) < SHARE) & setting.contains(points)
    if normals is not None and isinstance(shape, Ellipsoid):
        normals = np.where(chosen[:, None], moved, normals)
    measure = np.where(chosen, 0, sample.measure)
    if not measure.any():
        return sample
    points = np.where(chosen[:, None], points, sample.points)
    return Sample(points, measure * (sample.measure.sum() / measure.sum()), normals)
