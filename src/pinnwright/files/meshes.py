"""Cells that cover a domain, for programs that can only draw cells."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.patches import Patch
from pinnwright.geometry.shapes import Box, Ellipsoid, Shape, Sphere
from pinnwright.geometry.surfaces import Surface
from pinnwright.geometry.triangles import Triangles
from pinnwright.problem.seams import Seam, merged, of_shape
from pinnwright.problem.setting import Setting
from pinnwright.verification.zero_sets import onto

SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
VERTEX_ORDER: list[Any] = [[(0,), (1,)], SQUARE, [(*corner, z) for z in (0, 1) for corner in SQUARE]]  # VTK's
ROUND, STRAIGHT = 17, 5  # points at least along a patch, with and without a curved side
ACROSS = 12  # cells at least across a curved surface; their chords then lose about 1% of its volume
MOST_LINES = 3  # times the resolution: for such surfaces, along one axis
SAME = 1e-9  # in unit coordinates: planes, or points, closer than this are one
DRAWING_STEPS = 8  # of Newton's method towards the surface, at most
HALVINGS = 16  # of an edge that triangles cross
PRISM = [(0, 1, 2, 3), (1, 2, 3, 4), (2, 3, 4, 5)]  # as three tetrahedra
# The two halves of a tetrahedron with its first k vertices inside: each a tetrahedron or a prism. A pair stands for
# the point at which that edge is cut.
HALVES: dict[int, tuple[list[Any], list[Any]]] = {
    1: ([0, (0, 1), (0, 2), (0, 3)], [(0, 1), (0, 2), (0, 3), 1, 2, 3]),
    2: ([0, (0, 2), (0, 3), 1, (1, 2), (1, 3)], [2, (0, 2), (1, 2), 3, (0, 3), (1, 3)]),
    3: ([3, (0, 3), (1, 3), (2, 3)], [(0, 3), (1, 3), (2, 3), 0, 1, 2]),
}


def _is_curved(points: Array) -> bool:
    """Say whether a patch in the plane is curved, from three by three of its points."""
    return bool(np.abs(np.diff(points.reshape(3, 3, 2), 2, axis=0)).max() > 1e-9)


def _lattice(counts: list[int]) -> tuple[Array, Array]:
    """A grid on the unit cube: its points, and each cell's vertices."""
    index = np.arange(np.prod(counts)).reshape(counts)
    cells = []
    for vertex in VERTEX_ORDER[len(counts) - 1]:
        shifted = tuple(slice(step, count - 1 + step) for step, count in zip(vertex, counts, strict=True))
        cells.append(index[shifted].ravel())
    return np.indices(counts).reshape(len(counts), -1).T / (np.array(counts) - 1), np.column_stack(cells)


def _solid(shape: Shape, resolution: int) -> tuple[Array, Array]:
    if not isinstance(shape, Ellipsoid | Box):
        return _tetrahedra(shape, resolution)
    cube, cells = _lattice([resolution] * 3)
    points = 2 * cube - 1
    if isinstance(shape, Ellipsoid):  # each shell of the cube is drawn in to a sphere
        points *= (np.abs(points).max(axis=1) / np.linalg.norm(points, axis=1).clip(1e-300))[:, None]
    return points, cells


def _counts(patch: Patch, resolution: int) -> list[int]:
    """Points along each axis of a patch, by its share of the domain's width."""
    outline = patch.place(_lattice([3] * patch.dim)[0]).points
    least = min(resolution, ROUND if patch.dim == 2 and _is_curved(outline) else STRAIGHT)
    by_width = np.round(resolution * np.ptp(outline, axis=0) / 2).astype(int)
    return np.maximum(by_width, least).tolist()


def mesh(setting: Setting, resolution: int) -> tuple[Array, Array]:
    """Points in unit coordinates of space, and cells that follow the boundary."""
    body = setting.body
    is_sphere = isinstance(body.shape, Sphere)
    if setting.space_dim == 3 and not is_sphere:
        return _solid(body.shape, resolution)
    parts, joined, start = [], [], 0
    for patch in body.interior:
        counts = [resolution] * patch.dim if is_sphere else _counts(patch, resolution)
        cube, cells = _lattice(counts)
        if patch.dim == 2 and not isinstance(body.shape, Box):
            # An arc that turns vertical needs points there.
            axis = 1 if is_sphere else 0
            cube[:, axis] = np.sin(np.pi / 2 * cube[:, axis]) ** 2
        parts.append(patch.place(cube).points)
        joined.append(cells + start)
        start += len(cube)
    return np.concatenate(parts), np.concatenate(joined)


def _tetrahedra(shape: Shape, resolution: int) -> tuple[Array, Array]:
    """Return a composite solid as the tetrahedra of a grid, cut by each of its surfaces in turn."""
    seams = merged(of_shape(shape), SAME)
    points, cells = _grid([_lines(seams, axis, resolution) for axis in range(3)])
    for seam in (seam for seam in seams if seam.axis is None):
        points, cells = _cut(points, cells, seam)
    corners = points[cells]
    volumes = np.linalg.det(corners[:, 1:] - corners[:, :1])
    cells = np.where(volumes[:, None] > 0, cells, cells[:, [1, 0, 2, 3]])
    cells = cells[(np.abs(volumes) > SAME**2) & (shape.level(corners.mean(axis=1)) < 0)]
    used = np.unique(cells)
    points[used] = _drawn_in(shape, points[used])
    # A point lies outside where a sharp corner pokes into a cell.
    is_outside = np.isin(cells, used[shape.level(points[used]) > SAME])
    used, cells = np.unique(cells[~is_outside.any(axis=1)], return_inverse=True)
    return points[used], cells.reshape(-1, 4)


def _lines(seams: list[Seam], axis: int, resolution: int) -> Array:
    """Every plane across the axis, and between those enough lines for the resolution and for each curved surface."""
    planes = np.clip([-1, 1, *(seam.extents[0, 0, axis] for seam in seams if seam.axis == axis)], -1, 1)
    curved = (s.extents[:, :, axis] for s in seams if s.axis is None and s.surface.depends_on(axis))
    small = [ends for own in curved for ends in own.clip(-1, 1) if np.ptp(ends) * resolution < 2 * ACROSS]
    spans = np.unique(np.round(small, 9).reshape(-1, 2), axis=0)
    count = int(np.clip(MOST_LINES * resolution // max(len(spans), 1), 2, ACROSS))
    lines = np.unique(np.concatenate([planes, *(np.linspace(a, b, count + 1) for a, b in spans)]))
    lines = lines[np.diff(lines, prepend=-np.inf) > SAME]
    steps = np.ceil(np.diff(lines) * (resolution - 1) / 2 - SAME).astype(int)
    filled = [np.linspace(a, b, n + 1) for a, b, n in zip(lines[:-1], lines[1:], steps, strict=True)]
    return np.unique(np.concatenate(filled))


def _grid(lines: list[Array]) -> tuple[Array, Array]:
    """Each box is six tetrahedra, one for each way along its edges from its lowest corner to its highest."""
    points = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)
    strides = np.array([len(lines[1]) * len(lines[2]), len(lines[2]), 1])
    lowest = np.arange(points[..., 0].size).reshape(points.shape[:-1])[:-1, :-1, :-1].ravel()
    ways = np.array([np.cumsum([0, *strides[list(order)]]) for order in itertools.permutations(range(3))])
    return points.reshape(-1, 3), (lowest[:, None, None] + ways).reshape(-1, 4)


def _cut(points: Array, cells: Array, seam: Seam) -> tuple[Array, Array]:
    """Replace each cell that the seam passes through by the tetrahedra of its two halves."""
    # Many points lie exactly on the triangles.
    values = seam.surface.values(points) - SAME * isinstance(seam.surface, Triangles)
    is_inside = (values < 0)[cells]
    is_cut = is_inside.any(axis=1) & ~is_inside.all(axis=1)
    corners = points[cells[is_cut]]  # the surface goes on past the seam's extents, and cuts nothing there
    low, high = seam.extents[:, 0].min(axis=0), seam.extents[:, 1].max(axis=0)
    is_cut[is_cut] = ((corners.max(axis=1) >= low) & (corners.min(axis=1) <= high)).all(axis=1)
    pieces = []
    for count, halves in HALVES.items():
        own = is_cut & (is_inside.sum(axis=1) == count)
        inside_first = np.argsort(~is_inside[own], axis=1, kind="stable")
        ordered = np.take_along_axis(cells[own], inside_first, axis=1)
        for half in halves:
            vertices = np.column_stack([_key(ordered, vertex, len(points)) for vertex in half])
            pieces.append(vertices if len(half) == 4 else vertices[:, PRISM].reshape(-1, 4))
    new = np.concatenate(pieces)
    is_on_edge = new >= len(points)
    keys, numbers = np.unique(new[is_on_edge], return_inverse=True)
    new[is_on_edge] = len(points) + numbers
    inner, outer = np.divmod(keys - len(points), len(points))
    crossings = _crossings(seam.surface, points[inner], points[outer])
    return np.vstack([points, crossings]), np.vstack([cells[~is_cut], new])


def _key(cells: Array, vertex: int | tuple[int, int], points: int) -> Array:
    """A vertex's own number. The point on an edge gets one past all the points, made from its two ends."""
    if isinstance(vertex, int):
        return cells[:, vertex]
    inner, outer = vertex
    return points + cells[:, inner] * points + cells[:, outer]


def _crossings(surface: Surface, inner: Array, outer: Array) -> Array:
    """Return where edges leave a surface. Triangles have no formula for that, so those edges are bisected."""
    if not isinstance(surface, Triangles):
        return surface.crossings(inner, outer)
    for _ in range(HALVINGS):
        middles = (inner + outer) / 2
        is_inside = surface.values(middles)[:, None] < SAME / 2
        inner, outer = np.where(is_inside, middles, inner), np.where(is_inside, outer, middles)
    return inner


def _drawn_in(shape: Shape, points: Array) -> Array:
    """A point on the chord of a hollow lies just outside the solid, where the solution has no value."""
    for _ in range(DRAWING_STEPS):
        if not (outside := shape.level(points) > SAME / 100).any():
            break
        points[outside] = onto(shape.level, points[outside], 3)
    return points
