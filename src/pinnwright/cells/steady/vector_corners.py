"""The corners at which a vector unknown is singular, as told by what its walls hold."""

from __future__ import annotations

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.estimate import Fit
from pinnwright.cells.rounds import Context

NEARLY_ALL = 0.999  # of the walls round a corner, or of the components of a vector
ON_ITS_WALL = 0.1  # the largest sine between a wall's tangent and the way to a corner of that wall
ACUTE = 0.5  # the cosine of the angle under which a clamped corner may have a finite stress


def div_curl_corners(context: Context, fit: Fit) -> Array:
    """The re-entrant corners whose walls all bound a vector's divergence and curl, but not its gradient.

    There the solution of least energy may have no square-integrable gradient, and the cells converge to another
    (Costabel and Dauge, Singularities of electromagnetic fields in polyhedral domains).
    """
    system, state, corners = fit.system, fit.states[0], context.corners
    mesh, vectors = system.space.mesh, system.equations.vectors
    if vectors.sum(axis=0).max() == 1 or not corners.is_reentrant.any():
        return corners.ends[:0, 0]
    areas = np.zeros((2, len(mesh.tiles)))  # of each cell's walls, and of those that are of this kind
    for walls, jets in system.on_walls(state):
        is_own = walls.is_div_curl(jets, system.parameters_of(state), vectors)
        areas[:, walls.cells] = walls.wall.weights.sum(axis=1), (walls.wall.weights * is_own).sum(axis=1)
    cells, own = corners.touching(*mesh.bounds, context.partition.touch)
    every, such = (np.bincount(own, area[cells], len(corners.ends)) for area in areas)
    return corners.ends[corners.is_reentrant & (such > NEARLY_ALL * every)].mean(axis=1)


def are_clamped(context: Context, fit: Fit) -> Array:
    """Say for each corner whether a clamped wall of an elastic body meets a free one there.

    The stress is then unbounded, unless the corner is acute (Williams, Stress singularities resulting from various
    boundary conditions in angular corners of plates in extension).
    """
    system, state, ends = fit.system, fit.states[0], context.corners.ends
    is_vector, found = system.equations.vectors.sum(axis=0) > 1, np.zeros(len(ends), bool)
    if not (is_vector.any() and len(ends)):
        return found
    vector, by_batch = system.equations.vectors[:, is_vector.argmax()] > 0, []
    for walls, jets in system.on_walls(state):
        if walls.has_tangential_flux(jets, system.parameters_of(state)):
            held = walls.held.diagonal(axis1=2, axis2=3)[..., vector].mean(axis=2)
            cells, wall = np.broadcast_to(walls.cells[:, None], held.shape), walls.wall
            by_batch.append([own[wall.weights > 0] for own in (cells, held, wall.points, wall.unit_normals)])
    if not by_batch:
        return found
    cells, held, points, normals = map(np.concatenate, zip(*by_batch, strict=True))
    mesh, scale = system.space.mesh, np.abs(system.space.frame.scale)
    near, corners = context.corners.touching(*mesh.bounds, context.partition.touch)
    for i in np.unique(corners[np.isin(near, cells[held > NEARLY_ALL])]).tolist():
        own = np.flatnonzero(np.isin(cells, near[corners == i]))
        ways = (points[own] - points[own].clip(*ends[i])) * scale
        outward = system.space.frame.user_normals(normals[own])[0]
        is_adjacent = np.abs((ways * outward).sum(axis=1)) < ON_ITS_WALL * np.linalg.norm(ways, axis=1)
        clamped, free = (outward[is_adjacent & kind] for kind in (held[own] > NEARLY_ALL, held[own] == 0))
        found[i] = (clamped @ free.T > -ACUTE).any()
    return found
