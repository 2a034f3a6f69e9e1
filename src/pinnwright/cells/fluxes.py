"""The fluxes that the discrete equations conserve, which are far more accurate than the polynomials' slopes."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.assembly import Local
from pinnwright.cells.basis import size_of
from pinnwright.cells.batches import transposed
from pinnwright.cells.system import System
from pinnwright.cells.terms import Jets, Parameters
from pinnwright.cells.walls import WallTerms, pseudoinverse
from pinnwright.language.perturbations import STEP

# A law that is nonlinear in the slopes takes so many of Newton's steps to a wall's force. Rubber needs the last two.
RESULTANT_STEPS = 5
# Of a cell's mean dilatation: if one on its wall strays further, as at a corner, a traction has no value nearby.
STRAYS = 0.5


def wall_gradients(system: System, state: Array) -> Array:
    """(cells, unknowns, d, m): on each cell with a wall, a gradient whose flux through that wall is the conserved one.

    It is the lifted gradient, plus the least polynomial whose normal part makes up the difference. A traction also
    holds the slopes along its wall, so that is not enough on a curve or at an edge, and its resultants are matched.
    """
    space, locals_, parameters = system.space, system.locals_of(state), system.parameters_of(state)
    n, dim, m, equations = space.unknowns, space.dim, space.cell_size, system.equations
    found = np.zeros((len(space.volumes), n, dim, m), state.dtype)
    residuals = system.local_residuals(state, locals_)
    for terms, local, residual in zip(system.batches, locals_, residuals, strict=True):
        if not (walls := terms.walls):
            continue
        wall, rows, jets = walls.wall, walls.wall.rows, walls.jets(local.series)
        own = (local.coefficients[rows, None] @ transposed(terms.batch.slopes[rows])).swapaxes(1, 2)
        own[:, local.is_lifted] = 0
        own[:, local.is_lifted, :, : space.gradient_size] = local.gradients[rows][:, local.is_lifted]
        has_reactions = walls.has_steps and walls.has_tangential_flux(jets, parameters)
        if equations.is_strained:
            of_law = equations.of_dilatations
            means = (terms.dilatations(local) * terms.batch.shares).sum(axis=2, keepdims=True)[:, rows]
            ratios = np.reshape(of_law.values(of_law.data(wall.points), jets, {}), (-1, *walls.shape)) / means
            own[(np.abs(ratios - 1) > STRAYS).any(axis=(0, 2)), ..., 1:] = 0
        else:
            missing = residual.outflows - walls.outflows(jets, parameters)
            slopes = (pseudoinverse(walls.stiffness) @ missing[..., None])[..., 0]
            if has_reactions:
                # No one stress has the tractions of two walls along their edge, so a held wall's reaction goes first.
                is_held = walls.stepping.any(axis=(2, 3))
                slopes[~is_held & is_held.any(axis=1, keepdims=True)] = 0
            own = own + transposed(wall.least_gradients(np.nan_to_num(slopes))).reshape(own.shape)
        found[walls.cells] = own
        if has_reactions or equations.is_strained:
            for _ in range(RESULTANT_STEPS if equations.fluxes.is_quasilinear else 1):
                jets = _jets_with(walls, local, found)
                missing = residual.outflows - walls.outflows(jets, parameters)
                found[walls.cells] += _least_change(walls, jets, parameters, walls.rigid_tests @ missing)
    return found


def resultants_of(system: System, state: Array, gradients: Array = None) -> Array:
    """(cells, parts × (1 + d), laws): the forces and moments on the walls, as conserved or of some gradients."""
    space, locals_, parameters = system.space, system.locals_of(state), system.parameters_of(state)
    parts = 1 + len(system.border.boundary.conditions)
    found = np.zeros((len(space.volumes), parts * (1 + space.dim), space.unknowns))
    for terms, local, own in zip(
        system.batches, locals_, system.local_residuals(state, locals_), strict=True
    ):
        if walls := terms.walls:
            is_conserved, tests = gradients is None, walls.rigid_tests
            flows = (
                own.outflows
                if is_conserved
                else walls.outflows(_jets_with(walls, local, gradients), parameters)
            )
            found[walls.cells, : tests.shape[1]] = tests @ flows
    return found


def with_resultants(system: System, state: Array, gradients: Array, error: Array, resultants: Array) -> Array:
    """Return an error in some wall gradients, changed so that its linearised flux has the given resultants."""
    found, parameters = error.copy(), system.parameters_of(state)
    for terms, local in system.unstepped(state):
        if walls := terms.walls:
            nudged, tests = _jets_with(walls, local, gradients + 1j * STEP * error), walls.rigid_tests
            missing = (
                resultants[walls.cells, : tests.shape[1]]
                - tests @ walls.outflows(nudged, parameters).imag / STEP
            )
            found[walls.cells] += _least_change(walls, nudged, parameters, missing)
    return found


def _jets_with(walls: WallTerms, local: Local, gradients: Array) -> Jets:
    """Return the jets on a batch's walls, with the gradients that are given for all the cells."""
    own = replace(local, coefficients=local.coefficients.astype(gradients.dtype))
    return walls.jets(own.with_gradients(gradients[walls.batch.cells]).series)


def _least_change(walls: WallTerms, jets: Jets, parameters: Parameters, resultants: Array) -> Array:
    """Return the least quadratic gradients whose linearised flux has some resultants."""
    wall, space, (count, points) = walls.wall, walls.space, walls.shape
    n, dim, size = space.unknowns, space.dim, size_of(2, space.dim)
    slopes = np.zeros((count, points, n, n, dim))
    for (j, axes), slope in walls.outflow_slopes(jets, parameters).items():
        if len(axes) == 1:
            slopes[..., j, axes[0]] = slope
    products = walls.rigid_tests[:, :, None] * transposed(wall.values[..., :size])[:, None]
    matrices = products.reshape(count, -1, points) @ slopes.reshape(count, points, -1)
    matrices = np.moveaxis(matrices.reshape(count, -1, size, n, n * dim), 2, 4).reshape(
        count, -1, n * dim * size
    )
    resultants = np.nan_to_num(resultants).reshape(count, -1, 1)
    found = np.zeros((count, n, dim, space.cell_size), resultants.dtype)
    found[..., :size] = (pseudoinverse(matrices) @ resultants).reshape(count, n, dim, size)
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
