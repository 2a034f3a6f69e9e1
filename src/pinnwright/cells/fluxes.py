"""The fluxes that the discrete equations conserve, which are far more accurate than the polynomials' slopes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.batches import transposed
from pinnwright.cells.system import System
from pinnwright.cells.walls import pseudoinverse


def wall_gradients(system: System, state: Array) -> Array:
    """(cells, unknowns, d, m): on each cell with a wall, a gradient whose flux through that wall is the conserved one.

    It is the lifted gradient, plus the least polynomial whose normal part makes up the difference.
    """
    space, locals_, parameters = system.space, system.locals_of(state), system.parameters_of(state)
    n, dim, m = space.unknowns, space.dim, space.cell_size
    found = np.zeros((len(space.volumes), n, dim, m), state.dtype)
    residuals = system.local_residuals(state, locals_)
    for terms, local, residual in zip(system.batches, locals_, residuals, strict=True):
        if not (walls := terms.walls):
            continue
        wall, rows = walls.wall, walls.wall.rows
        own = (local.coefficients[rows, None] @ transposed(terms.batch.slopes[rows])).swapaxes(1, 2)
        own[:, local.is_lifted] = 0
        own[:, local.is_lifted, :, : space.gradient_size] = local.gradients[rows][:, local.is_lifted]
        missing = residual.outflows - walls.outflows(walls.jets(local.series), parameters)
        slopes = (pseudoinverse(walls.stiffness) @ missing[..., None])[..., 0]
        if walls.has_steps and walls.has_tangential_flux(walls.jets(local.series), parameters):
            # No one stress has the tractions of two walls along their edge, so a held wall's reaction goes first.
            is_held = walls.stepping.any(axis=(2, 3))
            slopes[~is_held & is_held.any(axis=1, keepdims=True)] = 0
        change = wall.least_gradients(np.nan_to_num(slopes))
        found[walls.cells] = own + transposed(change).reshape(own.shape)
    return found


class Accounts(NamedTuple):
    """The flows and sources of the first law, for each connected part of one material."""

    places: Array  # a unit point of each
    source: Array
    inflow: Array
    outflow: Array


def accounts_of(system: System, state: Array) -> Accounts:
    """Add up the discrete flows and sources of a state."""
    space, mesh = system.space, system.space.mesh
    parts = mesh.connected(mesh.sides[~mesh.is_interface])
    count = parts.max() + 1
    is_border = np.append(np.diff(parts[space.sides], axis=1)[:, 0] != 0, False)
    is_first = np.append(np.diff(space.slot_faces, prepend=-1) > 0, False)
    is_first[(space.first_slots + space.pieces)[space.is_parted]] = True
    source, inflow, outflow = np.zeros((3, count))
    for batch, residual in zip(space.batches, system.local_residuals(state), strict=True):
        own = parts[batch.cells]
        source -= np.bincount(own, residual.sources[:, 0], count)
        is_counted = (is_border & is_first)[batch.halves // 2]
        entering = [(own, residual.on_slots[:, 0, :: space.slot_size] * is_counted)]
        if batch.wall:
            entering.append((own[batch.wall.rows], residual.outflows[..., 0] * batch.wall.weights))
        for owners, flows in entering:
            inflow += np.bincount(owners, flows.clip(0).sum(axis=1), count)
            outflow -= np.bincount(owners, flows.clip(None, 0).sum(axis=1), count)
    places, order = np.zeros((count, space.dim)), np.argsort(space.volumes)
    places[parts[order]] = mesh.inner_points[order]
    return Accounts(places, source, inflow, outflow)


def flows_of(system: System, state: Array) -> tuple[Array, Array, Array]:
    """Return the (cells, laws) sources; and the sizes of each law's flows, summed over the walls and over the sides."""
    space, residuals = system.space, list(system.local_residuals(state))
    walls, sides = np.zeros((2, space.unknowns))
    for batch, own in zip(space.batches, residuals, strict=True):
        walls += np.tensordot(batch.wall.weights, np.abs(own.outflows), 2) if batch.wall else 0.0
        sides += np.abs(own.on_slots[..., :: space.slot_size]).sum(axis=(0, 2))
    return space.by_cell([own.sources for own in residuals]), walls, sides
