"""Cells that cover a domain, for programs that can only draw cells."""

from __future__ import annotations

from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.files.tetrahedra import tetrahedra
from pinnwright.geometry.patches import Patch
from pinnwright.geometry.shapes import Box, Ellipsoid, Shape, Sphere
from pinnwright.problem.setting import Setting

SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
VERTEX_ORDER: list[Any] = [[(0,), (1,)], SQUARE, [(*corner, z) for z in (0, 1) for corner in SQUARE]]  # VTK's
ROUND, STRAIGHT = 17, 5  # points at least along a patch, with and without a curved side


def _is_curved(points: Array) -> bool:
    """Say whether a patch in the plane is curved, from three by three of its points."""
    return bool(np.abs(np.diff(points.reshape(3, 3, 2), 2, axis=0)).max() > 1e-9)


def lattice(counts: list[int]) -> tuple[Array, Array]:
    """A grid on the unit cube: its points, and each cell's vertices."""
    axes = np.meshgrid(*(np.linspace(0, 1, count) for count in counts), indexing="ij")
    index = np.arange(axes[0].size).reshape(counts)
    cells = []
    for vertex in VERTEX_ORDER[len(counts) - 1]:
        shifted = tuple(slice(step, count - 1 + step) for step, count in zip(vertex, counts, strict=True))
        cells.append(index[shifted].ravel())
    return np.stack(axes, axis=-1).reshape(-1, len(counts)), np.column_stack(cells)


def _solid(shape: Shape, resolution: int) -> tuple[Array, Array]:
    if not isinstance(shape, Ellipsoid | Box):
        return tetrahedra(shape, resolution)
    cube, cells = lattice([resolution] * 3)
    points = 2 * cube - 1
    if isinstance(shape, Ellipsoid):  # each shell of the cube is drawn in to a sphere
        points *= (np.abs(points).max(axis=1) / np.linalg.norm(points, axis=1).clip(1e-300))[:, None]
    return points, cells


def _counts(patch: Patch, resolution: int) -> list[int]:
    """Points along each axis of a patch, by its share of the domain's width."""
    outline = patch.place(lattice([3] * patch.dim)[0]).points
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
        cube, cells = lattice(counts)
        if patch.dim == 2 and not isinstance(body.shape, Box):
            # An arc that turns vertical needs points there.
            axis = 1 if is_sphere else 0
            cube[:, axis] = np.sin(np.pi / 2 * cube[:, axis]) ** 2
        parts.append(patch.place(cube).points)
        joined.append(cells + start)
        start += len(cube)
    return np.concatenate(parts), np.concatenate(joined)
