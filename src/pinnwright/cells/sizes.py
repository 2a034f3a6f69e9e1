"""The size of each unknown, against which its error is judged."""

from __future__ import annotations

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.system import System

# Times the tolerance, and the size at which its terms would match the others: a smaller unknown counts as zero.
NOUGHT = 0.1
TINY = 1e-150  # the square of a smaller number is lost
UNDERSHOOT = 3.0  # times the error that is allowed: how far a positive unknown may fall below zero


def norms_of(system: System, on_cells: Array, weights: Array = 1.0) -> Array:
    """Return the root mean square of each of the user's unknowns, from (..., cells, unknowns, m) coefficients.

    The components of a vector share one. `weights`, (cells, unknowns), may leave some cells out.
    """
    groups = system.equations.laws.setting.groups
    squares = (on_cells[..., : len(groups), :] ** 2).sum(axis=-1) * weights
    return np.sqrt(system.space.shares @ squares @ groups)


def matching_sizes(magnitudes: Array, groups: Array, norms: Array) -> Array:
    """Return the size at which each unknown's terms in some law would be as large as the other unknowns' are.

    `magnitudes`, (laws, unknowns), are those of the terms.
    """
    magnitudes = magnitudes[:, : len(groups)]
    own, others = magnitudes @ groups, (magnitudes * norms) @ ~groups
    ratios = np.where((own > 0) & (others > 0), others / np.where(own > 0, own, 1.0), np.inf).min(axis=0)
    return np.where(ratios < np.inf, ratios, 0.0)


def judged_sizes(norms: Array, matching: Array, tol: float) -> Array:
    """The norms, but that an unknown which is zero is judged against the terms of its laws."""
    sizes: Array = np.where(norms > NOUGHT * tol * matching, norms, matching)
    return np.where(sizes > TINY, sizes, 1.0)


def sizes_of(system: System, states: Array, tol: float, weights: Array = 1.0) -> Array:
    """Return the size against which each unknown of a state is judged, or the largest in a stack of them."""
    norms = np.atleast_2d(norms_of(system, system.on_cells(states), weights)).max(axis=0)
    groups = system.equations.laws.setting.groups
    return judged_sizes(norms, matching_sizes(system.coefficients.magnitudes, groups, norms), tol)


def is_negative(system: System, state: Array, allowed: Array) -> bool:
    """Whether something that must be positive is not, by more than an undershoot of the `allowed` errors."""
    return any(
        own.value(system.on_cells(state), system.parameters_of(state))
        > (UNDERSHOOT * allowed[j]) ** 2 * own.measure
        for j, own in system.shortfalls
        if j < len(allowed)
    )
