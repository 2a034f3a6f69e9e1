"""Where seams meet and the solution is singular, found by looking round each place.

In the plane these are corners. In space they are the edges in which planes
along the axes meet.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.surfaces import Quadric, grid
from pinnwright.geometry.triangles import Triangles
from pinnwright.problem import sectors
from pinnwright.problem.conditions import BARE
from pinnwright.problem.partition import Partition
from pinnwright.problem.seams import Seam
from pinnwright.problem.sectors import HIGHEST_EXPONENT, STEP, Ray, Sector
from pinnwright.problem.sides import OUTSIDE

SAME_ANGLE = 1e-5  # seams that cross at less are tangent, and make no corner
ON_SEAM = 1e-9
ORDINARY_TIME = 0.4142135  # at which a corner is looked at: no data switch at so odd a moment
STRONG = 0.8  # under this exponent, slopes grow about as fast as at a re-entrant right angle, or faster
CRACK = -2  # in place of the number of a condition, for a contact resistance
MOST_CROSSINGS = 5000  # more come from the grid of a table, whose pieces are continuous
ROUNDING_OFFSET = 0.123456789e-3  # keeps corners at round numbers away from where rounding changes


class Junction(NamedTuple):
    """A corner or an edge at which seams meet, with its lowest exponent."""

    ends: Array  # (2, d): of an edge; twice the same point for a corner
    exponents: Array
    materials: frozenset[int]  # that lie round it
    jump: bool  # whether the boundary values jump here


class _Ring(NamedTuple):
    """A small circle round a place, in the plane of two axes."""

    point: Array
    axes: Array
    angles: Array  # at which seams leave the point, rising
    straight: bool

    def directions(self, angles: Array) -> Array:
        found = np.zeros((len(angles), len(self.point)))
        found[:, self.axes] = np.column_stack([np.cos(angles), np.sin(angles)])
        return found

    @property
    def between(self) -> Array:
        """A point just anticlockwise of each angle."""
        gaps = np.diff(self.angles, append=self.angles[:1] + 2 * np.pi)
        return self.point + STEP * self.directions(self.angles + gaps / 2)


def find_junctions(partition: Partition) -> list[Junction]:
    """Find the corners and edges at which the solution may be singular."""
    if partition.space == 1:
        return []
    if len(partition.low) == 2:
        return _junctions_at(partition, _corners(partition))
    return _continued(_junctions_at(partition, _edges(partition)))


def _junctions_at(partition: Partition, places: Array) -> list[Junction]:
    """Return the junctions at places with (k, 2, d) ends."""
    if not len(places):
        return []
    points = places.mean(axis=1)
    through = np.array([passes(seam, points) for seam in partition.seams])
    is_marked = np.any([np.zeros(len(points)), *(passes(seam, points) for seam in partition.marks)], axis=0)
    rings = [
        _ring(point, ends, list(itertools.compress(partition.seams, own)))
        for point, ends, own in zip(points, places, through.T, strict=True)
    ]
    materials = partition.materials(np.concatenate([ring.between for ring in rings]))
    found = []
    for i, around in enumerate(np.split(materials, np.cumsum([len(ring.angles) for ring in rings]))[:-1]):
        for chain, closed in _chains(partition, rings[i], around):
            if (is_marked[i] and not closed) or not _is_smooth(chain, closed):
                exponents, jump = _exponents(chain, closed), sectors.values_jump(chain)
                found.append(Junction(places[i], exponents, frozenset(around.tolist()), jump))
    return found


def _exponents(chain: list[Sector], closed: bool) -> Array:
    """Sectors that differ only in their sources and lower terms leave slopes continuous."""
    first = chain[0]
    if closed and all(s.conductance == first.conductance and (s.plane == first.plane).all() for s in chain):
        return np.arange(2.0, HIGHEST_EXPONENT)
    return sectors.exponents_of(chain, closed)


def passes(seam: Seam, points: Array) -> Array:
    if isinstance(seam.surface, Triangles):  # Its large faces along the axes are seams of their own.
        return np.zeros(len(points), bool)
    low, high = seam.extents[:, 0] - ON_SEAM, seam.extents[:, 1] + ON_SEAM
    found = ((low <= points[:, None]) & (points[:, None] <= high)).all(axis=2).any(axis=1)
    slopes = np.linalg.norm(seam.surface.slopes(points[found]), axis=1)
    found[found] = np.abs(seam.surface.values(points[found])) < ON_SEAM * slopes
    return found


def _is_flat(seam: Seam) -> bool:
    return isinstance(seam.surface, Quadric) and seam.surface.is_flat


def _corners(partition: Partition) -> Array:
    """(k, 2, 2): twice each of the distinct points at which two seams cross, or a slit ends."""
    seams = partition.seams
    lows = np.array([seam.extents[:, 0].min(axis=0) for seam in seams]).clip(partition.low) - ON_SEAM
    highs = np.array([seam.extents[:, 1].max(axis=0) for seam in seams]).clip(None, partition.high) + ON_SEAM
    overlap = (np.maximum(lows[:, None], lows) <= np.minimum(highs[:, None], highs)).all(axis=2)
    pairs, found = np.argwhere(np.triu(overlap, 1)), [partition.slits.reshape(-1, 2)]
    if len(pairs) < MOST_CROSSINGS:
        for i, j in pairs:
            low, high = np.maximum(lows[i], lows[j]), np.minimum(highs[i], highs[j])
            found.append(_crossing(seams[i], seams[j], low, high))
    points = np.concatenate(found)
    distinct = points[np.unique(np.round(points + ROUNDING_OFFSET, 8), axis=0, return_index=True)[1]]
    return np.stack([distinct, distinct], axis=1)


def _crossing(one: Seam, other: Seam, low: Array, high: Array) -> Array:
    """Newton's method from points of a box. Between two lines, one step from one point is exact."""
    are_lines = _is_flat(one) and _is_flat(other)
    points = low[None] if are_lines else grid(low + 0.013 * (high - low), high - 0.029 * (high - low), 6)
    for _ in range(2 if are_lines else 14):
        f, g = one.surface.values(points), other.surface.values(points)
        df, dg = one.surface.slopes(points) @ [1, 1j], other.surface.slopes(points) @ [1, 1j]
        cross = (df.conj() * dg).imag
        step = 1j * (g * df - f * dg) / cross
        points = (points - np.nan_to_num(np.column_stack([step.real, step.imag]))).clip(low, high)
    points = points[(np.abs(cross) > SAME_ANGLE * np.abs(df * dg)) & (np.abs(step) < ON_SEAM)]
    return points[passes(one, points) & passes(other, points)]


def _edges(partition: Partition) -> Array:
    """(k, 2, 3): the stretches of line on which two planes along the axes meet, between the planes across it."""
    planes = [[seam for seam in partition.seams if seam.axis == axis] for axis in range(3)]
    found = [np.zeros((0, 2, 3))]
    if np.prod(list(map(len, planes))) >= 4 * MOST_CROSSINGS:
        return found[0]
    for axis in range(3):
        span = partition.low[axis], partition.high[axis]
        stops = np.unique(np.clip([*span, *(seam.extents[0, 0, axis] for seam in planes[axis])], *span))
        for one, other in itertools.product(planes[axis - 1], planes[axis - 2]):
            ends = np.zeros((len(stops) - 1, 2, 3))
            ends[..., axis] = np.column_stack([stops[:-1], stops[1:]])
            ends[..., axis - 1] = one.extents[0, 0, axis - 1]
            ends[..., axis - 2] = other.extents[0, 0, axis - 2]
            found.append(ends[passes(one, ends.mean(axis=1)) & passes(other, ends.mean(axis=1))])
    return np.concatenate(found)


def _continued(edges: list[Junction]) -> list[Junction]:
    """Make each run of stretches that are alike one."""
    found: list[Junction] = []
    for edge in edges:
        if found and _is_continued_by(found[-1], edge):
            last = found.pop()
            edge = edge._replace(ends=np.array([last.ends[0], edge.ends[1]]), jump=last.jump or edge.jump)
        found.append(edge)
    return found


def _is_continued_by(last: Junction, edge: Junction) -> bool:
    """Whether the edge starts where the last ends, along the same axis, with the same exponents and materials."""
    return (
        np.array_equal(last.ends[1], edge.ends[0])
        and np.array_equal(np.ptp(last.ends, axis=0) > 0, np.ptp(edge.ends, axis=0) > 0)
        and np.array_equal(last.exponents, edge.exponents)
        and last.materials == edge.materials
    )


def _ring(point: Array, ends: Array, seams: list[Seam]) -> _Ring:
    axes = np.flatnonzero(ends[0] == ends[1])
    normals = np.array([np.angle(seam.surface.slopes(point[None])[0, axes] @ [1, 1j]) for seam in seams])
    angles = np.sort(np.append(normals + np.pi / 2, normals - np.pi / 2) % (2 * np.pi))
    distinct = np.diff(angles, append=angles[:1] + 2 * np.pi) > SAME_ANGLE
    return _Ring(point, axes, angles[distinct], all(map(_is_flat, seams)))


def _chains(partition: Partition, ring: _Ring, materials: Array) -> Iterator[tuple[list[Sector], bool]]:
    """The runs of sectors from one wall to the next, or else all the way round, which is closed."""
    if (materials == OUTSIDE).all():
        return
    point, axes, angles, straight = ring
    beside, before = point + STEP * ring.directions(angles), np.roll(materials, 1)
    is_outer = ((materials == OUTSIDE) != (before == OUTSIDE)) | partition.on_slit(beside)
    is_crack = partition.is_crack(np.roll(ring.between, 1, axis=0), ring.between) & (materials != OUTSIDE)
    is_wall = is_outer | is_crack
    rays = np.flatnonzero(is_wall | (materials != before))
    rays = np.roll(rays, -int(np.argmax(is_wall[rays]))) if len(rays) else rays

    def ray(i: int, outward: float) -> Ray:
        if not is_wall[i]:
            return Ray(BARE)
        normal = ring.directions(angles[[i]] + outward)[0].round(15)
        if not is_outer[i]:
            operator = partition.problem.equation.form.rows(beside[[i]] - STEP / 10 * normal)[0]
            return Ray(CRACK, operator.conormal(normal[None])[0, axes], robin=True)
        return sectors.boundary_ray(partition.problem, point, beside[i], normal, axes)

    chain: list[Sector | None] = []
    for start, end in zip(rays.tolist(), np.roll(rays, -1).tolist(), strict=True):
        if materials[start] == OUTSIDE:
            continue
        short = 1e-12 if start == end else 0.0  # so that a slit's tip has a full turn, and not none
        sides = ring.directions(np.array([angles[start], angles[end] - short]))[:, axes]
        both = [ray(start, -np.pi / 2), ray(end, np.pi / 2)]
        chain.append(sectors.sector_at(partition.problem, point, axes, sides, both, straight))
        if is_wall[end] or end == rays[0]:
            if None not in chain:  # else the operator is not elliptic there
                yield [sector for sector in chain if sector], not is_wall[end]
            chain = []


def _is_smooth(chain: list[Sector], closed: bool) -> bool:
    """Whether it is only a place on an interface, or on a wall with one condition."""
    is_straight = all(abs(sector.angle - np.pi) < SAME_ANGLE for sector in chain)
    return is_straight and (closed or (len(chain) == 1 and chain[0].rays[0].label == chain[0].rays[1].label))
