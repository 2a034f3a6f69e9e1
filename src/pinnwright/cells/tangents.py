"""The derivatives of a discrete solution along some directions of its data, by the factors that it was solved with.

If R(u, θ) = 0, the *tangent* v = ∂u/∂θ solves (∂R/∂u) v + ∂R/∂θ = 0. One complex step of the residual gives that sum.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.factor import Inverse
from pinnwright.cells.fluxes import wall_gradients
from pinnwright.cells.system import System
from pinnwright.cells.terms import DIRECTIONS
from pinnwright.language.perturbations import STEP, Directions

MOST_ITERATIONS = 12  # with a factor that is not quite the Jacobian's
SLOWEST = 0.7  # of the correction before: a larger one shows that the factor does not serve
GOOD_ENOUGH = 1e-3  # of a tangent: a correction that stalls below this is rounding
STACK_ENTRIES = 3e5  # of the states whose residuals are taken at once


def corrected(
    misses: Callable[[Array], Array],
    solve: Callable[[Array], Array],
    guess: Array,
    goal: float,
    is_exact: bool,
) -> Array | None:
    """Solve the linear equations of each of a stack of tangents to a relative `goal`.

    None if that does not converge.
    """
    last = np.inf
    for _ in range(MOST_ITERATIONS):
        change = solve(misses(guess))
        guess = guess - change
        lengths, sizes = (np.abs(own).reshape(len(own), -1).max(axis=1) for own in (change, guess))
        length = float((lengths / (sizes + 1e-300)).max())
        if np.isfinite(length) and (is_exact or length <= goal):
            return guess
        if not length < SLOWEST * last:
            break
        last = length
    return guess if length < GOOD_ENOUGH else None


def in_stacks(count: int, size: int) -> list[Array]:
    """The numbers of some directions, in groups whose states of this size are few enough to take at once."""
    return np.array_split(np.arange(count), min(count, 1 + int(count * size / STACK_ENTRIES)))


def steady_tangents(
    system: System, state: Array, inverse: Inverse, directions: Directions, goal: float
) -> Array | None:
    """Return the (k, size) derivatives of a steady state along k directions."""

    def misses(tangents: Array) -> Array:
        states, found = state + 1j * STEP * tangents, np.empty(tangents.shape)
        for some in in_stacks(*states.shape) if system.takes_stacks else range(len(states)):
            picked = directions.picked(np.reshape(some, (-1, 1, 1)) if np.ndim(some) else some)
            with system.given({DIRECTIONS: picked}):
                found[some] = system.residual(states[some]).imag / STEP
        return found

    return corrected(misses, inverse, np.zeros((len(directions), system.size)), goal, system.is_linear)


def wall_tangents(system: System, state: Array, tangents: Array, directions: Directions) -> list[Array]:
    """The gradients that give the conserved flux through the walls, and then their derivatives."""
    found = [wall_gradients(system, state)]
    for k, tangent in enumerate(tangents):
        with system.given({DIRECTIONS: directions.picked(k)}):
            found.append(wall_gradients(system, state + 1j * STEP * tangent).imag / STEP)
    return found
