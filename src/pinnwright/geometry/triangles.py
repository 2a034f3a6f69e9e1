"""A closed surface of triangles: on which side of it a point lies, and what of it lies in a box."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.geometry.panels import numbered
from pinnwright.geometry.surfaces import Surface

# The last row is the direction of the rays, which is askew to any face or edge that a designer would draw.
VIEW = np.linalg.qr([[0.5377, 0.8622, -0.4336], [1.8339, 0.3188, 0.3426], [-2.2588, -1.3077, 3.5784]])[0].T
NEAR = 1e-4  # of the size: up to this distance from the surface, a value is that distance
FARTHEST = 0.02  # of the size: the largest value
# Along each side of the table of rays: times the root of the count of triangles, and at most.
BINS = 5.0, 1024
POINTS = 2**11  # at a time
BLOCK = 64  # triangles that lie together, and share a box
BESIDE = 1e-10  # a step, in unit coordinates, that leaves a face
# Planes along the axes at which tiles end; and the least share of the area on one.
MOST_FLATS, LEAST_FLAT = 30, 2e-3
MOST_EXTENTS = 16  # of such a plane
OPPOSED, PARALLEL = -0.5, -0.95  # the products of two normals that turn by 120°, and by 162°
GAP_SAMPLES = 150  # triangles of a box, among which two that face each other are sought
NOTCH = 0.12  # in unit coordinates: a box this narrow may hold the root of a sharp notch


def kept_part(corners: Array, values: Array) -> tuple[Array, Array]:
    """The parts of some triangles on which a linear function is not positive, and the triangle that each comes from."""
    is_kept = values <= 0
    counts = is_kept.sum(axis=1)
    whole, cut = np.flatnonzero(counts == 3), np.flatnonzero((counts % 3 > 0) & (values < 0).any(axis=1))
    if not len(cut):
        return corners[whole], whole
    is_tip = counts[cut] == 1  # and else the corner that is alone on its side is lost
    order = cut[:, None], ((is_kept[cut] == is_tip[:, None]).argmax(axis=1)[:, None] + np.arange(3)) % 3
    (a, b, c), (at_a, at_b, at_c) = corners[order].swapaxes(0, 1), values[order].T[..., None]
    ab, ac = a + (b - a) * (at_a / (at_a - at_b)), a + (c - a) * (at_a / (at_a - at_c))
    kinds = ((a, ab, ac), is_tip), ((ab, b, c), ~is_tip), ((ab, c, ac), ~is_tip)
    pieces = [np.stack(each, axis=1)[chosen] for each, chosen in kinds]
    owners = [cut[chosen] for _, chosen in kinds]
    return np.concatenate([corners[whole], *pieces]), np.concatenate([whole, *owners])


def vector_areas(corners: Array) -> Array:
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2


@dataclass(frozen=True, eq=False)
class Triangles(Surface):
    """A closed surface of triangles."""

    corners: Array  # (n, 3, 3), anticlockwise as seen from outside
    last_step = 1e-12
    has_outline = False

    def moved(self, shift: Array) -> Triangles:
        return _moved(self, tuple(shift.tolist()))

    @cached_property
    def areas(self) -> Array:
        return np.linalg.norm(vector_areas(self.corners), axis=1)

    @cached_property
    def normals(self) -> Array:
        return vector_areas(self.corners) / self.areas[:, None]

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        return self.corners.min(axis=(0, 1)), self.corners.max(axis=(0, 1))

    @cached_property
    def _size(self) -> float:
        return float(np.ptp(self.bounds, axis=0).max())

    @cached_property
    def _planes(self) -> Array:
        """(n, 4, 5): each one's plane and those across its sides, as a normal, an offset and the slope along a ray."""
        outward = np.cross(np.roll(self.corners, -1, axis=1) - self.corners, self.normals[:, None])
        outward /= np.linalg.norm(outward, axis=2, keepdims=True)
        normals = np.concatenate([self.normals[:, None], outward], axis=1)
        offsets = -(normals * (self.corners[:, [0, 0, 1, 2]] - self.bounds[0])).sum(axis=2)
        return np.dstack([normals, offsets, normals @ VIEW[2]])

    @cached_property
    def _bins(self) -> tuple[Array, Array, int, Array, Array]:
        """A square table across the rays: its corner, its extent, its side, each bin's first entry, and the entries,
        which are the triangles that come near it. Each triangle is entered row by row."""
        seen, margin = (self.corners - self.bounds[0]) @ VIEW[:2].T, NEAR * self._size
        side = int(min(BINS[0] * len(seen) ** 0.5 + 8, BINS[1]))
        low, extent = seen.min(axis=(0, 1)) - margin, np.ptp(seen, axis=(0, 1)) + 2 * margin
        seen, margins = (seen - low) * (side / extent), margin * side / extent

        def spanned(least: Array, most: Array, margin: float) -> tuple[Array, Array]:
            """Return each interval's number and each bin that it comes near, as pairs."""
            first, last = np.clip([least - margin, most + margin], 0, side - 1).astype(int)
            own, rank = numbered((last - first + 1).clip(0))
            return own, first[own] + rank

        owners, rows = spanned(seen[..., 0].min(axis=1), seen[..., 0].max(axis=1), margins[0])
        least, most = np.full(len(rows), np.inf), np.full(len(rows), -np.inf)
        for i in range(3):  # the heights at which each side enters the row, and leaves it
            (x0, y0), (x1, y1) = seen[owners, i].T, seen[owners, i - 1].T
            left = np.maximum(np.minimum(x0, x1), rows - margins[0])
            right = np.minimum(np.maximum(x0, x1), rows + 1 + margins[0])
            for x in (left, right):
                y = y0 + (y1 - y0) * ((x - x0) / (x1 - x0 + 1e-300)).clip(0, 1)
                y[left > right] = np.nan
                least, most = np.fmin(least, y), np.fmax(most, y)
        spans, columns = spanned(least, most, margins[1])
        bins = rows[spans] * side + columns
        starts = np.append(0, np.cumsum(np.bincount(bins, minlength=side**2)))
        return low, extent, side, starts, owners[spans[np.argsort(bins)]]

    def values(self, points: Array) -> Array:
        """Negative where a ray crosses an odd number of triangles. Any further coordinate, such as time, is ignored."""
        if len(points) > POINTS:
            return np.concatenate(list(map(self.values, np.array_split(points, 1 + len(points) // POINTS))))
        clock.check()
        (low, extent, side, starts, entries), points = self._bins, points[:, :3] - self.bounds[0]
        seen = np.nan_to_num((points @ VIEW[:2].T - low) * (side / extent))
        row, column = seen.clip(0, side - 1).astype(int).T
        first = starts[row * side + column]
        point, rank = numbered(starts[row * side + column + 1] - first)
        planes = self._planes[entries[first[point] + rank]]
        above, *beyond = (np.einsum("pkd,pd->pk", planes[..., :3], points[point]) + planes[..., 3]).T
        with np.errstate(all="ignore"):
            steps = -above / planes[:, 0, 4]
            misses = (own + steps * slope for own, slope in zip(beyond, planes[:, 1:, 4].T, strict=True))
            is_hit = functools.reduce(np.maximum, misses, -steps) < 0
        found = np.full(len(points), FARTHEST * self._size)
        np.fmin.at(found, point, functools.reduce(np.maximum, beyond, np.abs(above)))
        return np.where(np.bincount(point[is_hit], minlength=len(points)) % 2, -found, found)

    @cached_property
    def _blocks(self) -> tuple[Array, Array, Array, Array, Array]:
        """The triangles' numbers in blocks, by Morton's order, and the two ends of their boxes and the blocks'."""
        places = ((self.corners.mean(axis=1) - self.bounds[0]) * (1023 / self._size)).astype(int)
        codes = sum((places >> bit & 1) @ [1, 2, 4] << 3 * bit for bit in range(10))
        numbers = np.pad(np.argsort(codes), (0, -len(places) % BLOCK), constant_values=-1).reshape(-1, BLOCK)
        lows = np.vstack([self.corners.min(axis=1), np.full(3, np.inf)])[numbers]
        highs = np.vstack([self.corners.max(axis=1), np.full(3, -np.inf)])[numbers]
        return numbers, lows, highs, lows.min(axis=1), highs.max(axis=1)

    def within(self, low: Array, high: Array) -> tuple[Array, Array]:
        """The parts that lie in a box, as triangles, and their normals. Those that lie on its sides are left out."""
        return _within(self, tuple(low.tolist()), tuple(high.tolist()))

    def crosses(self, low: Array, high: Array) -> bool:
        return bool(len(self.within(low, high)[0]))

    def gap_in(self, low: Array, high: Array) -> Array | None:
        """Two points of a box, on triangles that face each other across empty space; None if there are no such."""
        corners, normals = self.within(low, high)
        size = (high - low).max()
        offsets = (normals * corners[:, 0]).sum(axis=1) / size
        planes = np.round(8 * normals) @ [1, 17, 289] + 5000 * np.round(8 * offsets)  # roughly, as one number
        kinds = np.unique(planes, return_index=True)[1], np.arange(len(normals))
        some = np.union1d(*(own[:: 1 + len(own) // GAP_SAMPLES] for own in kinds))
        middles, normals = corners[some].mean(axis=1), normals[some]
        ahead = normals @ middles.T - (normals * middles).sum(axis=1)[:, None]
        products = np.where((ahead > BESIDE) & (ahead.T > BESIDE), normals @ normals.T, 1.0)
        if not len(some) or products.min() > (OPPOSED if size > NOTCH else PARALLEL):
            return None
        distances = np.linalg.norm(middles[:, None] - middles, axis=2) / size
        one, other = np.unravel_index((products + 1e-3 * distances).argmin(), products.shape)
        return np.array([middles[one], middles[one] + ahead[one, other] * normals[one]])

    @cached_property
    def flats(self) -> list[tuple[int, Array]]:
        """The largest planes along the axes: each one's axis, and (k, 2, 3) boxes that hold its triangles."""
        boxes, found = np.stack([self.corners.min(axis=1), self.corners.max(axis=1)], axis=1), []
        for axis in range(3):
            flat = np.flatnonzero(boxes[:, 0, axis] == boxes[:, 1, axis])
            numbers = np.unique(boxes[flat, 0, axis], return_inverse=True)[1]
            areas = np.bincount(numbers, self.areas[flat])
            for i in np.flatnonzero(areas > LEAST_FLAT * self.areas.sum()):
                own = np.unique(boxes[flat[numbers == i]], axis=0)
                whole = np.array([[own[:, 0].min(axis=0), own[:, 1].max(axis=0)]])
                found.append((areas[i], axis, own if len(own) <= MOST_EXTENTS else whole))
        return [own[1:] for own in sorted(found, key=lambda own: -own[0])[:MOST_FLATS]]


@functools.lru_cache(maxsize=6)
def _moved(surface: Triangles, shift: tuple[float, ...]) -> Triangles:
    return Triangles(surface.corners + shift)


@functools.lru_cache(maxsize=4096)
def _within(surface: Triangles, low: tuple[float, ...], high: tuple[float, ...]) -> tuple[Array, Array]:
    """A box with no width along an axis is given a little."""
    numbers, lows, highs, block_lows, block_highs = surface._blocks
    margin = np.where(np.equal(low, high), -BESIDE, BESIDE / 100)
    start, end = low + margin, high - margin
    near = ((block_lows < end) & (block_highs > start)).all(axis=1)
    owners = numbers[near][((lows[near] < end) & (highs[near] > start)).all(axis=2)]
    corners = surface.corners[owners]
    for axis in range(3):
        for way, bound in ((-1, start[axis]), (1, end[axis])):
            if (values := way * (corners[..., axis] - bound)).max(initial=0) > 0:
                corners, own = kept_part(corners, values)
                owners = owners[own]
    return corners, surface.normals[owners]
