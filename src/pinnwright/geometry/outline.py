"""The boundary of a shape in the plane as curves, its corners, and its inside cut into slabs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.curves import Curve, Segment
from pinnwright.geometry.patches import Patch, between
from pinnwright.geometry.roots import TOUCHING, roots
from pinnwright.geometry.shapes import Box, Primitive, Shape
from pinnwright.geometry.slits import on_slit, slits_of

PROBE = 1e-8  # a step off the boundary that lands clearly on one side
OFF_CENTRE = np.array([0.41421356])  # where a piece is examined: its middle may be a point of tangency
LARGEST_LEVEL = 1e6  # of a function that is scaled to 1: it stands for a pole
OUTLINES_KEPT = 4  # A domain's own is cut anew by its conditions, and by each question on its boundary.

Level = Callable[[Array], Array]


def sidedness(shape: Shape, points: Array, normals: Array) -> Array:
    """1 where the normal points out of the shape, -1 where it points in, 0 off its boundary."""
    step = PROBE * normals
    inside = shape.level(np.concatenate([points - step, points + step])) < 0
    return inside[: len(points)].astype(int) - inside[len(points) :]


def _along(curve: Curve, level: Level) -> Level:
    """Return a level along a curve. Where it has no value no test holds, as where it is positive."""
    return lambda s: np.fmin(level(curve.point(s)), LARGEST_LEVEL).clip(-LARGEST_LEVEL)


def outline(shape: Shape, cuts: Sequence[Level] = (), points: Array = ()) -> list[Curve]:
    """The boundary in smooth pieces, which also end wherever one of `cuts` takes another sign, and at `points`."""
    primitives = shape.primitives
    curves = _exposed(shape) if len(primitives) > 1 else primitives[0].curves()
    found = []
    for curve in curves:
        crossings = [s for level in cuts for s in roots(_along(curve, level), with_stretches=True)]
        for part in curve.cut(crossings):
            found += part.cut(_passes(part, points)) if len(points) else [part]
    return found


@functools.lru_cache(OUTLINES_KEPT)
def _exposed(shape: Shape) -> list[Curve]:
    """The pieces of the primitives' curves that have the shape on one side only."""
    pieces, owners = _pieces(shape.primitives)
    points = np.reshape([piece.point(OFF_CENTRE) for piece in pieces], (-1, 2))
    normals = np.reshape([piece.normal(OFF_CENTRE) for piece in pieces], (-1, 2))
    sides, slit = sidedness(shape, points, normals), on_slit(shape, slits_of(shape), points)
    sides[slit] = shape.level(points[slit] - PROBE * normals[slit]) < 0  # a slit has the shape on both sides
    for i, primitive in enumerate(shape.primitives):  # an edge that two shapes share counts once
        later = np.flatnonzero(np.greater(owners, i))
        sides[later[np.abs(primitive.level(points[later])) < TOUCHING]] = 0
    return [p if side > 0 else p.part(1, 0) for p, side in zip(pieces, sides, strict=True) if side]


def _pieces(primitives: Sequence[Primitive]) -> tuple[list[Curve], list[int]]:
    """Every primitive's curves, cut by the other primitives; and the index of each piece's own."""
    curves = [primitive.curves() for primitive in primitives]
    ends = [np.reshape([curve.ends for curve in own], (-1, 2)) for own in curves]
    bounds = np.array([primitive.bounds for primitive in primitives])
    low, high = bounds.swapaxes(0, 1)
    pieces, owners = [], []
    for i, own in enumerate(curves):
        near = ((low <= high[i] + PROBE) & (high >= low[i] - PROBE)).all(axis=1)
        for j in np.flatnonzero(near).tolist():
            if primitives[j] is not primitives[i] and curves[j]:
                own = [part for piece in own for part in _cut_by(piece, primitives[j], ends[j], bounds[j])]
        pieces += own
        owners += [i] * len(own)
    return pieces, owners


def _passes(curve: Curve, points: Array) -> list[float]:
    """The parameters of those points that lie on the curve."""
    near = curve.nearest(points)
    return list(near[np.linalg.norm(curve.point(near) - points, axis=1) < 10 * TOUCHING])


def _cut_by(curve: Curve, other: Primitive, corners: Array, bounds: Array) -> list[Curve]:
    """Cut a curve where another shape crosses it, or has one of its corners on it."""
    if isinstance(curve, Segment):  # the search for crossings is slow, and most segments need none
        ends = curve.ends
        # How far each end is within each side of the bounds, and how far the segment can enter them.
        depths = np.hstack([ends - bounds[0], bounds[1] - ends])
        entry = depths.max(axis=0).min()
        if entry < -PROBE:
            return [curve]
        stays_inside = isinstance(other, Box) and depths.min() > -TOUCHING
        if entry < TOUCHING or stays_inside:
            return curve.cut(_passes(curve, corners))
    hints = curve.nearest(np.vstack([corners, bounds.mean(axis=0)]))
    return curve.cut(_passes(curve, corners) + roots(_along(curve, other.level), hints))


def slabs(curves: list[Curve]) -> list[Patch]:
    """Patches that tile the inside of an outline, each between a lower and an upper curve."""
    monotone = [part for curve in curves for part in curve.cut(curve.turns())]
    spans = np.array([curve.ends[:, 0] for curve in monotone]).reshape(-1, 2)
    left, right = spans.min(axis=1), spans.max(axis=1)
    breaks = np.unique(spans)
    breaks = breaks[np.diff(breaks, prepend=-np.inf) > TOUCHING]
    found: list[tuple[Curve, Curve, list[float]]] = []
    open_: dict[tuple[int, int], list[float]] = {}  # slabs that reach the current x, by their two curves
    for start, end in pairwise(breaks):
        x = start + (end - start) * OFF_CENTRE
        crossed = np.flatnonzero((left < x) & (x < right)).tolist()
        crossed.sort(key=lambda i: monotone[i].height(x)[0])
        pairs = list(zip(crossed[::2], crossed[1::2], strict=False))
        open_ = {pair: open_.get(pair, [start, start]) for pair in pairs}
        for (i, j), extent in open_.items():
            if extent[1] == extent[0]:
                found.append((monotone[i], monotone[j], extent))
            extent[1] = end
    return [between(lower, upper, *extent) for lower, upper, extent in found]


@dataclass(frozen=True, eq=False)
class Joint:
    """Where two pieces of an outline meet. The inside lies anticlockwise from `first` to `second`."""

    point: Array
    first: Curve  # starts at the point
    second: Curve  # reversed, so that it starts at the point too

    @property
    def directions(self) -> Array:
        """The two unit tangents, pointing away from the joint."""
        tangents = np.concatenate([curve.tangent(np.zeros(1)) for curve in (self.first, self.second)])
        return tangents / np.linalg.norm(tangents, axis=1, keepdims=True)

    @property
    def angle(self) -> float:
        first, second = self.directions @ [1, 1j]
        return float(np.angle(second / first) % (2 * np.pi))


def joints(curves: list[Curve]) -> list[Joint]:
    ends = np.array([curve.ends for curve in curves]).reshape(-1, 2, 2)
    found = []
    for curve, start in zip(curves, ends[:, 0], strict=True):
        arriving = np.flatnonzero(np.abs(ends[:, 1] - start).max(axis=1) < 10 * PROBE)
        candidates = [Joint(start, curve, curves[i].part(1, 0)) for i in arriving]
        if candidates:
            found.append(min(candidates, key=lambda joint: joint.angle or 2 * np.pi))
    return found
