"""The guards against a mode that the cells lack or misplace: waves that the equation feeds, and a near resonance."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.factor import Inverse
from pinnwright.cells.penalties import Coefficients
from pinnwright.cells.system import System
from pinnwright.cells.terms import Parameters
from pinnwright.cells.walls import CANCELLED, VALUE, pseudoinverse
from pinnwright.language.evaluation import values
from pinnwright.language.nonlocal_terms import leaves_in
from pinnwright.problem.law import EIGENVALUE

PHASE = 1.5  # radians of a fed wave that a cell may span, for each degree: about four functions for each wavelength
# Radians that an e-folding counts as, since a cell damps a mode that grows too fast for it.
GROWTH_PHASE = 3.0
NEAR_REST = 0.25  # of a cell's width: a drift whose zero is so near to a point stands still in that cell
ENERGY_ROUNDING = 1e-12  # of the sum of their sizes: what is left of terms that cancel
# Of the power method on the inverse and its transpose. A mode near resonance stands out at once.
ITERATIONS = 2


def unresolved_waves(system: System, state: Array, parameters: Parameters) -> Array:
    """(cells, d): the axes along which a cell is too wide for the waves that a reaction or a wall feeds."""
    space, mesh = system.space, system.space.mesh
    own = Coefficients.of(space, system.linearised(state, parameters))
    constant, second, fourth = np.moveaxis(own.symbols, 2, 0)
    of_plates = np.maximum(-second / fourth, np.sqrt((-constant / fourth).clip(0)))
    squares = np.where(fourth > 0, of_plates, 0).max(axis=1)
    is_stiff = (system.equations.orders == 2) & (second > 0).any(axis=(0, 2))
    for axis in range(space.dim if is_stiff.any() else 0):
        ratios = own.reaction[:, is_stiff][..., is_stiff] / second[:, is_stiff, axis, None]
        ratios = np.nan_to_num(ratios, posinf=0, neginf=0)
        least = ratios[:, 0, 0] if ratios.shape[1] == 1 else np.linalg.eigvals(ratios).real.min(axis=1)
        squares[:, axis] = np.maximum(squares[:, axis], -least)
    wavenumbers = np.maximum(np.sqrt(squares), fed_at_walls(system, state, parameters)[:, None])
    if system.equations.laws.setting.timed:  # Time is the last coordinate, and a mode may grow along it.
        exponents = np.linalg.eigvals(np.nan_to_num(-np.linalg.pinv(own.drift[..., -1]) @ own.reaction))
        wavenumbers[:, -1] = np.maximum(wavenumbers[:, -1], GROWTH_PHASE * exponents.real.max(axis=1))
    lows, highs = (own.reduceat(mesh.inside.points, mesh.inside.starts) for own in (np.minimum, np.maximum))
    widths = (highs - lows) * space.frame.scale
    if EIGENVALUE.value in parameters:
        # A well of width w holds a mode that decays beside it, at a rate of up to k²w/2.
        decays = np.minimum(wavenumbers, wavenumbers**2 * widths / 2)
        np.maximum.at(wavenumbers, mesh.sides, decays[mesh.sides[:, ::-1]])
    wavenumbers = np.maximum(wavenumbers, GROWTH_PHASE * _trapped(system, own, widths))
    return wavenumbers * widths > PHASE * space.degree


def _trapped(system: System, coefficients: Coefficients, widths: Array) -> Array:
    """(cells, d): the steepness of a mode that a given drift traps where it stands still.

    The symmetric part of -kΔu + b·∇u + cu has the reaction c - div(b)/2. Where that is negative and b vanishes, only
    diffusion against the drift ties u to the walls, so the response is exponentially large. A wide cell hides that.
    """
    found, inside = np.zeros(widths.shape), system.space.mesh.inside
    for e, drift in system.equations.given_drifts.items():
        points, cells = system.space.frame.to_user(inside.points), inside.owners
        speeds, rises = (np.column_stack([values(node, points) for node in own]) for own in drift)
        gains = rises.sum(axis=1) / 2 - coefficients.reaction[cells, e, e]
        is_still = np.abs(speeds) <= NEAR_REST * rises * widths[cells]
        squares = np.minimum(gains[:, None], rises) / coefficients.stiffness[cells, e]
        np.fmax.at(found, cells, squares * is_still)
    return np.sqrt(np.nan_to_num(found, posinf=0))


def fed_at_walls(system: System, state: Array, parameters: Parameters) -> Array:
    """(cells,): the steepness of a mode that a condition feeds, by letting in more as its unknown rises.

    One that only cancels a drift, as a wall with no total flux does, lets in nothing.
    """
    found = np.zeros(len(system.space.volumes))
    for walls, jets in system.on_walls(state):
        if walls.multiples.any():
            slopes = walls.along_normal(walls.condition_slopes(jets, parameters), 0, walls.count)
            rates = pseudoinverse(walls.stiffness) @ walls.multiples @ slopes
            taken, carried = walls.multiples @ slopes, walls.outflow_matrices(jets, parameters, 0)
            is_fed = (taken - carried + CANCELLED * np.abs(carried)).diagonal(axis1=2, axis2=3) < 0
            is_fed |= carried.diagonal(axis1=2, axis2=3) == 0
            found[walls.cells] = -(rates.diagonal(axis1=2, axis2=3) * is_fed).min(axis=(1, 2), initial=0.0)
    return found


def is_anchored(system: System, state: Array) -> bool:
    """Say whether one unknown only diffuses and decays, and each connected part of the domain feels its level.

    Such a problem has one solution, however weakly a part is tied down.
    """
    space, equations, symbols = system.space, system.equations, system.coefficients.symbols
    is_global = system.border.size or system.nonlocal_terms
    if equations.orders.tolist() != [2] or equations.laws.has_drift or is_global:
        return False
    reactions, stiffness = symbols[:, 0, 0, 0], symbols[:, 0, 1]
    is_fed = fed_at_walls(system, state, system.parameters_of(state)) + fed_at_joins(system, state) > 0
    is_tied = reactions > 0
    for walls, _ in system.on_walls(state):
        is_tied[walls.cells] |= walls.slopes[VALUE].any(axis=(1, 2)) if VALUE in walls.slopes else False
    parts = space.mesh.connected(space.mesh.sides)
    is_damped = (reactions >= 0).all() and (stiffness > 0).all() and not is_fed.any()
    return bool(is_damped and np.isin(parts, parts[is_tied]).all())


def fed_at_joins(system: System, state: Array) -> Array:
    """(cells,): the steepness of a mode that a sheet or a condition on a jump feeds."""
    found, locals_ = np.zeros(len(system.space.volumes)), system.locals_of(state) if system.joins else []
    for join in system.joins:
        np.maximum.at(found, join.cells, join.fed(join.rows(locals_, system.parameters_of(state))))
    return found


def feedback(system: System, state: Array) -> Array:
    """(laws, unknowns): how the nonlocal terms in the laws act on the very shapes that they drive."""
    found = np.zeros((system.space.unknowns,) * 2)
    in_conditions = set(leaves_in([own.node for own in system.equations.laws.conditions]))
    for leaf, own in system.nonlocal_terms.items():
        if leaf not in in_conditions:
            driven, read = map(system.on_cells, (system.nudged(leaf, state), system.slopes_of(own, state)))
            found += np.einsum("cem,cjm,c->ej", driven, read, 1 / system.space.volumes)
    return np.nan_to_num(found, posinf=0, neginf=0)


class WeakestMode(NamedTuple):
    """The largest singular value of the inverse, in the mean square, with its two vectors."""

    amplification: float  # over that of a mode as wide as the domain, under terms that do not cancel
    source: Array  # (cells, unknowns, m): the coefficients of the source that excites it
    response: Array  # the state that this source causes
    adjoint: Array
    is_rounding: bool  # whether its energy is lost in the rounding of the terms that it is summed from
    weights: Array  # (unknowns, 1): the factors that make the unknowns' values pure numbers


def mean_square_root(system: System, on_cells: Array) -> float:
    return float(np.sqrt(system.space.shares @ (on_cells**2).sum(axis=(1, 2))))


def weakest_mode(system: System, inverse: Inverse, sizes: Array, rng: np.random.Generator) -> WeakestMode:
    """Find the mode that the inverse amplifies most, by the power method. `sizes` are the user's unknowns'.

    Values and sources are made pure numbers, but for those of a pressure, which are left out.
    """
    is_counted = (np.arange(system.space.unknowns) < len(sizes)) & (system.equations.orders > 0)
    sizes = np.pad(sizes, (0, len(is_counted) - len(sizes)), constant_values=1.0)
    of_values = (is_counted / sizes)[:, None]
    of_sources = (is_counted * system.coefficients.magnitudes.diagonal() * sizes)[:, None]
    shape = np.zeros(system.space.shape)
    shape[..., : 1 + system.space.dim] = 1 + rng.standard_normal((*shape.shape[:2], 1 + system.space.dim))
    for _ in range(ITERATIONS):
        adjoint = inverse(system.load_of(of_values * shape), transpose=True)
        shape = of_sources * system.on_cells(adjoint)
        source = of_sources * shape / (mean_square_root(system, shape) or 1.0)
        response = inverse(system.load_of(source))
        shape = of_values * system.on_cells(response)
    products = np.abs(system.parts(response)[1] * system.parts(adjoint)[1]).sum(axis=2).repeat(2, axis=0)
    terms = (system.space.areas @ (system.penalties.by_half * products)).sum()
    is_rounding = abs(adjoint @ system.load_of(source)) < ENERGY_ROUNDING * terms
    return WeakestMode(
        mean_square_root(system, shape), source, response, adjoint, bool(is_rounding), of_values
    )
