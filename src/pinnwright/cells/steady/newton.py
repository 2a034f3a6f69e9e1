"""Newton's method, damped until the next correction by the same factor is smaller (Deuflhard, Newton Methods for
Nonlinear Problems). A factor is kept for as long as it contracts well. A linear problem takes one step, and the next
ones are iterative refinement.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.factor import Inverse, Singular
from pinnwright.cells.sizes import norms_of, sizes_of
from pinnwright.cells.system import System
from pinnwright.errors import Diverged, ProblemError

LEAST_DAMPING = 1e-6
CONTRACTS = 0.2  # a factor is kept while each correction is under this share of the one before
MOST_STEPS = 12  # with one factor
STALLED = 0.5  # a correction of a linear problem that is over this share of the one before is rounding
NEAR = 1e-5  # a smaller correction that Newton's method cannot lessen is rounding, or a kink in a formula
# The damping that is tried before that, since a narrow step in a law makes a small correction too.
TRIED = 1 / 8
# Of its start: a state that has fallen so far is zero, if that is a solution. No correction is a small share of it.
VANISHED = 1e-30


class Solved(NamedTuple):
    state: Array
    inverse: Inverse
    unsolved: float  # the last correction, over the solution's size
    factors: int


def solved(system: System, state: Array, goal: float, most_factors: int, is_damped: bool = True) -> Solved:
    """Iterate to a relative correction of `goal`, or to rounding. Raises Diverged.

    Undamped steps suit a stiff kink, as at a contact, toward which damped ones creep a point at a time.
    """
    damping, first = 1.0, np.abs(state).max()
    for factors in range(1, most_factors + 1):
        if np.abs(state).max() < VANISHED * first and not system.residual(0 * state).any():
            state = 0 * state
        try:
            inverse = system.inverse(state)
        except Singular:
            raise Diverged from None
        step = inverse(system.residual(state))
        if not np.isfinite(step).all():
            raise Diverged
        if system.is_linear:
            return Solved(*_iterated(system, inverse, state - step, np.inf, goal, STALLED), factors)
        sizes = sizes_of(system, np.array([state, state - damping * step]), goal)
        length, damping = _length(system, step, sizes), min(1.0, 4 * damping)
        if length <= goal:
            if _stays(system, inverse, state := state - step, sizes, goal):
                return _accepted(system, Solved(state, inverse, length, factors))
            continue
        if not is_damped:
            state = state - step
            del inverse
            continue
        signs = system.divisor_signs(state)
        while True:
            trial = state - damping * step
            following = _length(system, _correction(system, inverse, trial), sizes)
            if following <= (1 - damping / 4) * length and not _passes_a_pole(
                signs, system.divisor_signs(trial)
            ):
                break
            if length < NEAR and damping <= TRIED:
                return _accepted(system, Solved(state, inverse, length, factors))
            if (damping := damping / 2) < LEAST_DAMPING:
                raise Diverged
        state = trial
        if damping == 1:
            state, _, length = _iterated(system, inverse, state, length, goal, CONTRACTS)
            if length <= goal and _stays(system, inverse, state, sizes, goal):
                return _accepted(system, Solved(state, inverse, length, factors))
        del inverse  # before the next is made
    raise Diverged


def _stays(system: System, inverse: Inverse, state: Array, sizes: Array, goal: float) -> bool:
    """Whether the next correction is small too.

    One that only moves an auxiliary unknown has no length, and yet may switch a law, as at an obstacle.
    """
    has_hidden = bool(system.equations.laws.auxiliary)
    return not has_hidden or _length(system, _correction(system, inverse, state), sizes) <= goal


def _passes_a_pole(before: Array, after: Array) -> bool:
    """Whether more points have a divisor or a diffusivity of the rarer sign. Nobody means the solutions there."""
    rarer = before.argmin(axis=1), np.arange(len(before))
    return bool((after.T[rarer] > before.T[rarer]).any())


def _accepted(system: System, found: Solved) -> Solved:
    if system.divisor_signs(found.state).min(axis=1).any():
        raise Diverged
    return found


def _correction(system: System, inverse: Inverse, state: Array) -> Array:
    try:
        return inverse(system.residual(state))
    except ProblemError:  # the state has left the range of a table
        if system.is_linear:
            raise
        return np.full(len(state), np.nan)


def _length(system: System, step: Array, sizes: Array) -> float:
    return float((norms_of(system, step) / sizes).max())


def _iterated(
    system: System, inverse: Inverse, state: Array, last: float, goal: float, rate: float
) -> tuple[Array, Inverse, float]:
    """Take steps with one factor, for as long as they shrink at a rate. The last value is the length of the last."""
    for _ in range(MOST_STEPS):
        step = _correction(system, inverse, state)
        length = _length(system, step, sizes_of(system, state, goal))
        if not length <= rate * last:
            return state, inverse, length
        state, last = state - step, length
        if length <= goal:
            break
    return state, inverse, last
