"""Gauss rules on a box that a surface of triangles cuts, and on that surface.

The box is sliced across one axis, each slice is ruled with lines, and each line is cut where it meets a triangle. The
slices and the lines are spaced by Gauss rules that break at the sharpest kinks. With few facets in the box those are
all the kinks, and the rule is exact. With many, the others are gentle, and their cost does not grow.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import roots_jacobi

from pinnwright.arrays import Array
from pinnwright.geometry.gauss import Rule, composite_rule, interval_rule
from pinnwright.geometry.panels import numbered
from pinnwright.geometry.surfaces import Quadric, Surface, grid, placed
from pinnwright.geometry.triangles import BESIDE, Triangles, kept_part, vector_areas

# The most: of the slices, of a slice's lines, and of a face's.
SLICE_BREAKS, LINE_BREAKS, FACE_BREAKS = 8, 6, 24
SAME = 1e-9  # of a box: points that are nearer are one
FLAT = 1e-5  # radians: a smaller kink is rounding
GENTLE = 0.3  # radians: among many kinks, such ones are those of a curved face, and are passed over
CERTAIN = 4.0  # the sharpness of a place where the surface meets an edge of the box, or meets another surface
STEEP = 0.2  # the least part of a normal along the lines, by which a kink's sharpness is divided
MIXING = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, as in Knuth's multiplicative hashing
# In unit coordinates. The middle line of a rule may meet a vertex, and pass between two segments' rounded ends.
PAST_A_VERTEX = 1e-13
QUARTERINGS = 2  # of a triangle that a curved surface crosses, before that is taken as flat


def volume_rule(low: Array, high: Array, surfaces: Sequence[Surface], count: int) -> Rule:
    """The points come in runs of `count`, each of which lies between two surfaces."""
    width, others = high - low, [own for own in surfaces if not isinstance(own, Triangles)]
    parts = [own.within(low, high) for own in surfaces if isinstance(own, Triangles)]
    corners, normals = map(np.concatenate, zip(*parts, strict=True))
    across, along, up = _axes(corners, normals, width)
    if width[across]:
        places, sharpness = _vertices(corners, normals, low, high)
        sides = corners.reshape(-1, 3), np.roll(corners, 1, axis=1).reshape(-1, 3)
        met = [_crossings(own, *sides)[1][:, across] for own in others]
        met = [[own.min(), own.max()] for own in met if len(own)]
        for start in grid(low, np.where(np.arange(3) == across, low, high), 2):
            met += [own.cuts(start, np.where(np.arange(3) == across, high, start), across) for own in others]
        places = np.concatenate([places[:, across], *met])
        sharpness = np.append(sharpness, np.full(len(places) - len(sharpness), CERTAIN))
        on, span = np.zeros(len(places), int), (low[across], high[across])
        _, slices, shares = _broken(on, places, sharpness, 1, *span, SLICE_BREAKS, count)
        owners, ends, slopes = _segments(corners, normals, across, slices)
    else:
        slices, shares = low[[across]], np.ones(1)
        owners, ends, slopes = _segments(corners, normals, across, slices + np.array([-BESIDE, BESIDE]) / 2)
        owners = 0 * owners
    kinks = [_kinks(owners, ends[..., [along, up]], slopes[:, [along, up]], width.max())]
    for surface in others:
        met_owners, points = _crossings(surface, ends[:, 0], ends[:, 1])
        kinks.append((owners[met_owners], points[:, along], np.full(len(points), CERTAIN)))
        for lid in (low, high) if surface.depends_on(along) else ():
            feet = np.where(np.arange(3) == across, slices[:, None], lid)
            roots = surface.roots(feet, along, low[along], high[along])
            on = np.repeat(np.arange(len(slices)), roots.shape[1])
            kinks.append((on, roots.ravel(), np.full(roots.size, CERTAIN)))
    most = LINE_BREAKS + 2 * len(others) if width[across] else FACE_BREAKS
    on, at, sharpness = map(np.concatenate, zip(*kinks, strict=True))
    rows, places, weights = _broken(on, at, sharpness, len(slices), low[along], high[along], most, count)
    feet = np.zeros((len(rows), 3))
    feet[:, across], feet[:, along] = slices[rows], places
    heights = [_heights(owners, ends[..., along], ends[..., up], rows, places)]
    heights += [np.broadcast_to([low[up], high[up]], (len(feet), 2))]
    heights += [own.roots(feet, up, low[up], high[up]) for own in others if own.depends_on(up)]
    edges = np.sort(np.maximum(np.fmin(np.hstack(heights), high[up]), low[up]), axis=1)
    line, places, weights = composite_rule(edges, shares[rows] * weights, BESIDE / 10, count)
    return Rule(placed(feet[line], up, places), weights)


def _axes(corners: Array, normals: Array, width: Array) -> list[int]:
    """Choose the axes across the slices, along them, and up: from where the surface changes least to where most."""
    areas = np.linalg.norm(vector_areas(corners), axis=1)
    return np.argsort(np.where(width > 0, np.sqrt(areas) @ np.abs(normals), -1), kind="stable").tolist()


def _groups(keys: Array) -> tuple[Array, Array]:
    """The first of each group of equal rows, and each row's group."""
    codes = np.zeros(len(keys), np.uint64)  # One number for each row sorts ten times as fast as the rows.
    for column in np.round(keys + 0.318).astype(np.int64).view(np.uint64).T:
        codes = (codes ^ (codes >> np.uint64(29)) ^ column) * MIXING
    _, numbers = np.unique(codes, return_inverse=True)
    first = np.full(numbers.max(initial=-1) + 1, len(keys))
    np.minimum.at(first, numbers, np.arange(len(keys)))
    return first, numbers


def _vertices(corners: Array, normals: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """Each with its sharpness: inside the box its angle defect, and on a side about the angle of its edge."""
    ahead, behind = (np.roll(corners, way, axis=1) - corners for way in (-1, 1))
    angles = np.arctan2(np.linalg.norm(np.cross(ahead, behind), axis=2), (ahead * behind).sum(axis=2)).ravel()
    points, tolerance = corners.reshape(-1, 3), SAME * (high - low).max()
    first, numbers = _groups(points / tolerance)
    totals = np.bincount(numbers, angles)
    sums = np.linalg.norm([np.bincount(numbers, angles * np.repeat(own, 3)) for own in normals.T], axis=0)
    sides = (np.minimum(points[first] - low, high - points[first]) < BESIDE).sum(axis=1)
    bends = np.sqrt(8 * (totals - sums).clip(0) / np.pi)
    defects = np.minimum(np.abs(totals - 2 * np.pi), bends)
    return points[first], np.select([sides > 1, sides == 1], [CERTAIN, bends], defects)


def _segments(corners: Array, normals: Array, axis: int, places: Array) -> tuple[Array, Array, Array]:
    """Return the segments in which rising planes cut the triangles: each one's plane, in order, its (2, 3) ends and its
    normal.
    """
    ordered = np.take_along_axis(corners, np.argsort(corners[..., axis], axis=1)[..., None], axis=1)
    first, last = (np.searchsorted(places, ordered[:, i, axis]) for i in (0, 2))
    own, rank = numbered(last - first)
    order = np.argsort(first[own] + rank, kind="stable")
    own, planes = own[order], (first[own] + rank)[order]
    (a, b, c), at = ordered[own].swapaxes(0, 1), places[planes, None]
    outer = np.where(at < b[:, [axis]], a, c)
    ends = [p + (q - p) * (at - p[:, [axis]]) / (q - p)[:, [axis]] for p, q in ((a, c), (b, outer))]
    return planes, np.stack(ends, axis=1), normals[own]


def _kinks(owners: Array, ends: Array, normals: Array, size: float) -> tuple[Array, Array, Array]:
    """For each end of the segments in a slice: that slice, the place along it, and the change of the normal there."""
    normals = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    ways = np.where(ends[:, :1, 0] <= ends[:, 1:, 0], [1, -1], [-1, 1]).ravel()
    points, owners = ends.reshape(-1, 2), np.repeat(owners, 2)
    first, numbers = _groups(np.column_stack([owners, points / (SAME * size)]))
    sums = [np.bincount(numbers, ways * np.repeat(own, 2), len(first)) for own in normals.T]
    changes = np.linalg.norm(sums, axis=0)
    steepness = 1 / np.maximum(np.abs(np.repeat(normals[:, 1], 2)[first]), STEEP)
    return owners[first], points[first, 0], np.maximum(changes, np.minimum(changes * steepness, 1.0))


def _crossings(surface: Surface, starts: Array, ends: Array) -> tuple[Array, Array]:
    """The segments whose ends lie on either side of a surface, and where they cross it."""
    own = np.flatnonzero(surface.values(starts) * surface.values(ends) < 0)
    return own, surface.crossings(starts[own], ends[own])


def _broken(
    owners: Array, places: Array, sharpness: Array, lines: int, low: float, high: float, most: int, count: int
) -> tuple[Array, Array, Array]:
    """Gauss rules on some lines, each broken at the sharpest of its own places: each point's line, place and weight."""
    tolerance = SAME * (high - low) + BESIDE
    order = np.flatnonzero((sharpness > FLAT) & (low + tolerance < places) & (places < high - tolerance))
    order = order[np.lexsort((-sharpness[order], owners[order]))]
    order = order[np.sort(_groups(np.column_stack([owners[order], places[order] / tolerance]))[0])]
    is_few = np.bincount(owners[order], minlength=lines) <= most
    order = order[is_few[owners[order]] | (sharpness[order] > GENTLE)]
    line, rank = numbered(np.bincount(owners[order], minlength=lines))
    edges = np.full((lines, most + 2), high)
    edges[:, 0], edges[line[rank < most], 1 + rank[rank < most]] = low, places[order[rank < most]]
    edges.sort(axis=1)
    return composite_rule(edges, np.ones(lines), 0.0, count)


def _heights(owners: Array, along: Array, up: Array, rows: Array, places: Array) -> Array:
    """(lines, k): where each line meets the segments of its own slice; NaN for none."""
    counts = np.bincount(owners, minlength=rows.max() + 1)
    places = places + PAST_A_VERTEX
    line, rank = numbered(counts[rows])
    own = (np.cumsum(counts) - counts)[rows[line]] + rank
    is_met = (along[own, 0] <= places[line]) != (along[own, 1] <= places[line])
    line, own = line[is_met], own[is_met]
    shares = (places[line] - along[own, 0]) / (along[own, 1] - along[own, 0])
    _, rank = numbered(np.bincount(line, minlength=len(rows)))
    found = np.full((len(rows), rank.max(initial=0) + 1), np.nan)
    found[line, rank] = up[own, 0] + shares * (up[own, 1] - up[own, 0])
    return found


def surface_rule(
    low: Array, high: Array, surface: Triangles, others: Sequence[Surface], count: int
) -> tuple[Rule, Array]:
    """A rule on each triangle's part in the box, with fewer points for a smaller one; and the unit normals."""
    corners, normals = surface.within(low, high)
    for other in others:
        corners, normals = _parted(corners, normals, other)
    areas = np.linalg.norm(vector_areas(corners), axis=1)
    sides = np.abs(np.roll(corners, -1, axis=1) - np.roll(corners, 1, axis=1))
    sides = (sides / (high - low)).max(axis=2)  # opposite to each corner
    order = (sides.argmin(axis=1)[:, None] + np.arange(3)) % 3
    corners = np.take_along_axis(corners, order[..., None], axis=1)
    spans = np.column_stack([sides.max(axis=1), sides.min(axis=1)])
    counts = np.ceil(count * np.sqrt(1.5 * spans)).clip(1, count).astype(int)
    keys = np.where(areas > BESIDE * (high - low).min() * (high - low).max(), counts @ [count + 1, 1], 0)
    parts = [(np.zeros((0, 3)), np.zeros(0), np.zeros((0, 3)))]
    for key in np.unique(keys[keys > 0]).tolist():
        own, (shares, weights) = keys == key, _triangle_rule(*divmod(key, count + 1))
        points, facing = (shares @ corners[own]).reshape(-1, 3), np.repeat(normals[own], len(weights), axis=0)
        parts.append((points, np.outer(areas[own], weights).ravel(), facing))
    points, weights, normals = map(np.concatenate, zip(*parts, strict=True))
    return Rule(points, weights), normals


def _parted(corners: Array, normals: Array, other: Surface) -> tuple[Array, Array]:
    """The triangles, with those cut that another surface crosses."""
    for _ in range(0 if isinstance(other, Quadric) and other.is_flat else QUARTERINGS):
        six = np.concatenate([corners, (corners + np.roll(corners, -1, axis=1)) / 2], axis=1)
        values = other.values(six.reshape(-1, 3)).reshape(-1, 6)
        is_cut = (values.min(axis=1) < -BESIDE) & (values.max(axis=1) > BESIDE)
        quarters = six[is_cut][:, [[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]]].reshape(-1, 3, 3)
        corners = np.concatenate([corners[~is_cut], quarters])
        normals = np.concatenate([normals[~is_cut], np.repeat(normals[is_cut], 4, axis=0)])
    values = other.values(corners.reshape(-1, 3)).reshape(-1, 3)
    is_cut = (values.min(axis=1) < -BESIDE) & (values.max(axis=1) > BESIDE)
    halves = [kept_part(corners[is_cut], way * values[is_cut]) for way in (1, -1)]
    parts = [(corners[~is_cut], normals[~is_cut]), *((half, normals[is_cut][own]) for half, own in halves)]
    return np.concatenate([own for own, _ in parts]), np.concatenate([own for _, own in parts])


@cache
def _triangle_rule(outward: int, across: int) -> Rule:
    """The shares of the three corners, with so many points away from the first corner, and so many across."""
    radii, radial = roots_jacobi(outward, 0, 1)
    radii, (steps, weights) = np.repeat((radii + 1) / 2, across), interval_rule(across, False)
    steps = np.tile(steps, outward)
    shares = np.column_stack([1 - radii, radii * (1 - steps), radii * steps])
    return Rule(shares, np.outer(radial / 2, weights).ravel())
