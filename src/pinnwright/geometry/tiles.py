"""The faces on which tiles touch, and the facets on which their parts meet."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.slices import sides_along, surface_rule, volume_rule
from pinnwright.geometry.surfaces import Surface, sides_of
from pinnwright.geometry.triangles import BESIDE, Triangles

BEYOND = -1  # the neighbour of a tile at the edge of the root


class Face(NamedTuple):
    """Where two tiles touch. One of them may be BEYOND."""

    below: int
    above: int
    axis: int
    low: Array
    high: Array
    period: float = 0.0  # across a periodic pair of sides, how far the tile above must move to touch


def faces(lows: Array, highs: Array, chosen: Array) -> Iterator[Face]:
    """Each face of the chosen tiles, once. `chosen` has a truth value for each tile."""
    first, last = lows.min(axis=0), highs.max(axis=0)
    starts, ends = np.ascontiguousarray(lows.T), np.ascontiguousarray(highs.T)
    for i in np.flatnonzero(chosen).tolist():
        overlaps = (starts < highs[i, :, None]) & (ends > lows[i, :, None])
        for axis, upward in itertools.product(range(len(first)), (False, True)):
            level, edge = (highs[i, axis], last[axis]) if upward else (lows[i, axis], first[axis])
            # A chosen tile below gives this face as its own upper one.
            touching = np.flatnonzero(starts[axis] == level if upward else (ends[axis] == level) & ~chosen)
            beside = touching[overlaps[:, touching].sum(axis=0) == len(first) - 1]
            for j in [BEYOND] if level == edge else beside.tolist():
                both = [i] if j == BEYOND else [i, j]
                low, high = lows[both].max(axis=0), highs[both].min(axis=0)
                low[axis] = high[axis] = level
                below, above = (i, j) if upward else (j, i)
                yield Face(below, above, axis, low, high)


class Facet(NamedTuple):
    """A smooth piece of a surface or a face, with one part of a tile on each side."""

    behind: int  # the sides of its tile's surfaces that it lies on, as `sides_of` gives them
    ahead: int  # the same where the normals point
    points: Array
    weights: Array
    normals: Array


def _grouped(behind: Array, ahead: Array, points: Array, weights: Array, normals: Array) -> Iterator[Facet]:
    for codes in sorted(set(zip(behind.tolist(), ahead.tolist(), strict=True))):
        own = (behind == codes[0]) & (ahead == codes[1])
        yield Facet(*codes, points[own], weights[own], normals[own])


def _faceted(surfaces: tuple[Surface, ...]) -> int:
    """The bits of those that are made of triangles."""
    return sum(1 << bit for bit, surface in enumerate(surfaces) if isinstance(surface, Triangles))


def inner_facets(
    low: Array, high: Array, surfaces: tuple[Surface, ...], count: int, extra: Sequence[Surface] = ()
) -> Iterator[Facet]:
    """The facets on a tile's own surfaces, within a box. Their rules also break at the `extra` ones."""
    for bit, surface in enumerate(surfaces):
        others = [*surfaces[:bit], *surfaces[bit + 1 :], *extra]
        (points, weights), normals = surface_rule(low, high, surface, others, count)
        if not (faceted := _faceted(surfaces)):
            codes = sides_of(surfaces, points)
            yield from _grouped(codes & ~(1 << bit), codes | 1 << bit, points, weights, normals)
            continue
        # Another surface may lie on some triangles, and those then count alone.
        behind, ahead = (sides_of(surfaces, points + way * BESIDE * normals) for way in (-1, 1))
        rivals = faceted & ((1 << bit) - 1) if faceted >> bit & 1 else faceted
        kept = (behind ^ ahead) & (rivals | 1 << bit) == 1 << bit
        yield from _grouped(*(own[kept] for own in (behind, ahead, points, weights, normals)))


def face_facets(
    face: Face,
    below: tuple[Surface, ...],
    above: tuple[Surface, ...],
    count: int,
    extra: Sequence[Surface] = (),
) -> Iterator[Facet]:
    """The facets on a face, given the surfaces of its two tiles."""
    normal = np.eye(len(face.low))[face.axis]
    if face.period:
        above = tuple(surface.moved(face.period * normal) for surface in above)
    surfaces = list(dict.fromkeys([*below, *above, *extra]))
    points, weights = volume_rule(face.low, face.high, surfaces, count)
    normals = np.tile(normal, (len(points), 1))
    if not below and not above:
        return iter([Facet(0, 0, points, weights, normals)])
    step = BESIDE * normal * bool(_faceted(below + above))  # since some triangles may lie on the face
    behind, ahead = sides_along(below, points - step, count), sides_along(above, points + step, count)
    return _grouped(behind, ahead, points, weights, normals)
