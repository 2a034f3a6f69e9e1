"""The derivatives of a discrete solution along some directions of its data, by the factors that it was solved with.

If R(u, θ) = 0, the *tangent* v = ∂u/∂θ solves (∂R/∂u) v + ∂R/∂θ = 0. One complex step of the residual gives that sum.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.estimate import Estimate, Fit
from pinnwright.cells.factor import Inverse
from pinnwright.cells.fluxes import wall_gradients
from pinnwright.cells.terms import DIRECTIONS
from pinnwright.contract import Tangents
from pinnwright.fields.composite import together
from pinnwright.language.perturbations import STEP, Directions
from pinnwright.problem.rows import Field

MOST_ITERATIONS = 12  # with a factor that is not quite the Jacobian's
SLOWEST = 0.7  # of the correction before: a larger one shows that the factor does not serve
GOOD_ENOUGH = 1e-3  # of a tangent: a correction that stalls below this is rounding
STACK_ENTRIES = 3e5  # of the states whose residuals are taken at once
SOLVED_SHARE = 0.1  # of the solution's own goal: how far the iteration for a tangent goes


def corrected(
    misses: Callable[[Array], Array],
    solve: Callable[[Array], Array],
    guess: Array,
    goal: float,
    is_exact: bool,
) -> Array | None:
    """Solve the linear equations of each of a stack of tangents to a share of a relative `goal`.

    None if that does not converge.
    """
    last = np.inf
    for _ in range(MOST_ITERATIONS):
        change = solve(misses(guess))
        guess = guess - change
        lengths, sizes = (np.abs(own).reshape(len(own), -1).max(axis=1) for own in (change, guess))
        length = float((lengths / (sizes + 1e-300)).max())
        if np.isfinite(length) and (is_exact or length <= SOLVED_SHARE * goal):
            return guess
        if not length < SLOWEST * last:
            break
        last = length
    return guess if length < GOOD_ENOUGH else None


def in_stacks(count: int, size: int) -> list[Array]:
    """The numbers of some directions, in groups whose states of this size are few enough to take at once."""
    return np.array_split(np.arange(count), min(count, 1 + int(count * size / STACK_ENTRIES)))


def with_tangents(fit: Fit, inverse: Inverse, directions: Directions, goal: float) -> Fit:
    """Add to a steady fit its derivatives along some directions.

    A factor that Newton's method has kept for long may have to be made anew.
    """
    system, (state,) = fit.system, fit.states

    def misses(tangents: Array) -> Array:
        states, found = state + 1j * STEP * tangents, np.empty(tangents.shape)
        for some in in_stacks(*states.shape) if system.takes_stacks else range(len(states)):
            picked = directions.picked(np.reshape(some, (-1, 1, 1)) if np.ndim(some) else some)
            with system.given({DIRECTIONS: picked}):
                found[some] = system.residual(states[some]).imag / STEP
        return found

    guess = np.zeros((len(directions), system.size))
    if (found := corrected(misses, inverse, guess, goal, system.is_linear)) is None:
        found = corrected(misses, system.inverse(state), guess, goal, system.is_linear)
    return fit._replace(tangents=found)


def steady_tangents(found: Estimate, directions: Directions) -> Tangents | None:
    """Return the tangents of a fit as fields, and those of its lower degrees if they are to have bars."""
    fits = [found.fit, *(own.fit for own in found.lower if directions.has_bars)]
    unknowns = range(found.sizes.shape[1])

    def sums(fit: Fit) -> Callable[[Array], Field]:
        system, (state,), gradients = fit.system, fit.states, None
        if not directions.finest.any():  # The conserved fluxes of a function's many directions would be slow.
            each = [wall_gradients(system, state)]
            for k, tangent in enumerate(fit.tangents):
                with system.given({DIRECTIONS: directions.picked(k)}):
                    each.append(wall_gradients(system, state + 1j * STEP * tangent).imag / STEP)
            gradients = np.stack(each, axis=1)
        on_cells = system.on_cells(np.vstack([state, fit.tangents]))
        bundle = system.space.field(on_cells.swapaxes(0, 1), gradients)
        return lambda weights: together(tuple(bundle[:, j].combined(weights) for j in unknowns))

    return None if any(fit.tangents is None for fit in fits) else Tangents(tuple(map(sums, fits)))
