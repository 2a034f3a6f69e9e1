"""Points moved to where random ones never fall in high dimension: the core, the corners, and bumps in the data.

In ten dimensions a Gaussian a fifth of the domain wide fills a millionth of it, though it is far too wide
to count as sharp. So its formula is followed to the top, and some of every sample's points are drawn there.
"""

from __future__ import annotations

import math

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.panels import Panels, Sample
from pinnwright.geometry.patches import LOW_DIMENSION
from pinnwright.geometry.shapes import Box, Ellipsoid, Sphere
from pinnwright.language.comparisons import outside_tests
from pinnwright.problem.features import sharpest_points, steepness_of
from pinnwright.problem.problem import Problem
from pinnwright.problem.setting import Setting

LEAST_AXES = 3  # a bump in fewer coordinates that is not sharp is met by chance
STARTS, DESCENTS = 40, 3  # points at which a formula's length scale is read, and from which it is followed
HIDDEN = 0.8  # a place counts if its length scale is under this share of the least that those points saw
SHARE = 0.1  # of a sample's points
CORE_SHARE = 0.25  # in high dimension, the share of points moved in from the rim, where no others fall
CORNER_SHARE = 0.15  # of those, the share that go out to the corners of a box instead, which are as empty
CORNER_WEIGHT = 0.01  # they count for little: enough to show a fit or data that blow up there
# Points go far along the data's directions too, or polynomials in those would grow unchecked beyond the bulk.
TAIL_SHARE = 0.3


def find_landmarks(problem: Problem) -> Array:
    """(k, space), in unit coordinates; none in low dimension, where cells follow the data."""
    setting, found, seen = problem.setting, list[Array](), set()
    if setting.dim <= LOW_DIMENSION:
        return np.zeros((0, setting.space_dim))
    starts = setting.scatter(STARTS)
    for place, roots in problem.data.items():
        for node in outside_tests(roots):
            if node.free.bit_count() < LEAST_AXES or node in seen:
                continue
            seen.add(node)
            if (steepness := steepness_of(node, problem.frame, starts)) is None:
                continue
            lengths = steepness(starts)[:, 0]
            points, least = sharpest_points(steepness, starts[np.argsort(lengths)[:DESCENTS]], problem, place)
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
    return _with_moved(sample, chosen, points, normals)


def _with_moved(sample: Sample, chosen: Array, points: Array, normals: Array) -> Sample:
    """Return the sample with the chosen points at new places. The others then stand for the whole volume."""
    measure = np.where(chosen, 0, sample.measure)
    if not measure.any():
        return sample
    points = np.where(chosen[:, None], points, sample.points)
    return Sample(points, measure * (sample.measure.sum() / measure.sum()), normals)


def with_core(sample: Sample, problem: Problem, rng: np.random.Generator) -> tuple[Sample, Array]:
    """The sample with some points moved towards the centre of the domain or of their face, or out to the
    corners of a box; they stand for no volume. Then a factor on each point's weight."""
    shape, factors = problem.setting.body.shape, np.ones(len(sample.points))
    is_box = isinstance(shape, Box)
    is_in_ball = isinstance(shape, Ellipsoid) and sample.normals is None
    if shape.dim <= LOW_DIMENSION:
        return sample, factors
    if not (is_box or is_in_ball):
        return _near_walls(sample, problem.setting, rng), factors
    moved = rng.random(len(factors)) < CORE_SHARE
    shrink = np.where(moved, rng.random(len(factors)), 1)[:, None]
    points = sample.points.copy()
    points[:, : shape.dim] *= shrink if sample.normals is None else np.where(sample.normals, 1, shrink)
    if is_box:
        out = np.flatnonzero(moved & (rng.random(len(factors)) < CORNER_SHARE))
        points[out, : shape.dim] = _cornered(sample.points[out, : shape.dim], rng)
        factors[out] = CORNER_WEIGHT
    if len(directions := problem.directions):
        out = np.flatnonzero(~moved & (rng.random(len(factors)) < TAIL_SHARE))
        ends = rng.standard_normal((len(out), len(directions))) @ directions
        ends = np.sign(ends) if is_box else ends / np.linalg.norm(ends, axis=1, keepdims=True)
        points[out, : shape.dim] = _towards(points[out, : shape.dim], ends, rng)
        moved[out] = True
        variance = 1 / 3 if is_box else 1 / (shape.dim + 2)  # of one coordinate
        factors *= _tail_factors(points[:, : shape.dim], directions, variance)
    found = _with_moved(sample, moved, points, sample.normals)
    return found, np.ones(len(factors)) if found is sample else factors


def _near_walls(sample: Sample, setting: Setting, rng: np.random.Generator) -> Sample:
    """Move some points of the inside toward each wall alike, since the layer round a hole has next to no volume."""
    if sample.normals is not None or not setting.body.boundary or isinstance(setting.body.shape, Sphere):
        return sample
    count, space, points = len(sample.points), setting.space_dim, sample.points.copy()
    walls = [Panels.whole(wall).sample(count, rng=rng).points for wall in setting.body.boundary]
    goals = rng.permutation(np.vstack([np.resize(own, (count, space)) for own in walls if len(own)]))[:count]
    points[:, :space] = goals + rng.random((count, 1)) * (points[:, :space] - goals)
    return _with_moved(sample, (rng.random(count) < CORE_SHARE) & setting.contains(points), points, None)


def _tail_factors(points: Array, directions: Array, variance: float) -> Array:
    """Importance weights: the root of the share of the points at each distance that would be there unmoved.

    Distances are within the span of the directions, in standard deviations. Unmoved points have about the
    distribution χ, and the moved ones are spread evenly out to the root of twice the dimension.
    """
    count, span = len(directions), np.linalg.qr(directions.T)[0]
    squares = np.maximum(((points @ span) ** 2).sum(axis=1) / variance, count)
    normaliser = 2 ** (count / 2) * math.gamma(count / 2)
    unmoved = 2 * np.exp(-squares / 2) * squares ** ((count - 1) / 2) / normaliser
    return np.sqrt(unmoved / (unmoved + TAIL_SHARE / math.sqrt(2 * points.shape[1])))


def _cornered(points: Array, rng: np.random.Generator) -> Array:
    """Points of [-1, 1]^d moved part of the way to their nearest corner, or to an end of the main diagonal."""
    to_nearest = rng.random((len(points), 1)) < 0.5
    diagonal_end = rng.choice([-1, 1], (len(points), 1))
    return _towards(points, np.where(to_nearest, np.sign(points), diagonal_end), rng)


def _towards(points: Array, ends: Array, rng: np.random.Generator) -> Array:
    """A point on a face of the box stays on it."""
    moved = points + rng.random((len(points), 1)) * (ends - points)
    return np.where(np.abs(points) > 1 - 1e-12, points, moved)
