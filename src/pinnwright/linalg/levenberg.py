"""Levenberg-Marquardt for any nonlinear least-squares problem. It needs no JAX."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.linalg

from pinnwright.arrays import Array
from pinnwright.linalg.team import now

FIRST_DAMPING = 1e-3  # relative to the largest squared column of the Jacobian
LEAST_DAMPING = 1e-18  # below rounding: the factorisation's failure then sets the real limit
MOST_DAMPING = 1e8  # a step this short that still fails means that rounding has been reached
EASE, STIFFEN = 3.0, 2.0  # Transtrum and Sethna's "delayed gratification": lower it faster than it rises
PROBE = 0.1  # the fraction of a step over which the second derivative along it is differenced
MOST_BEND = 0.75  # the largest ratio of acceleration to velocity at which the correction is trusted

# Given a residual r and a damping μ: the step s that minimises |r + Js|² + μ · scale · |s|², and Js.
DampedStep = Callable[[Array, float], tuple[Array, Array]]
Reason = Literal["goal", "steps", "stalled", "deadline", "interrupted"]


@dataclass(frozen=True, eq=False)
class Minimum:
    parameters: Array
    losses: list[float]  # the sum of squares at the start and after each accepted step
    reason: Reason


def dense_step(jacobian: Array) -> DampedStep:
    """Damped steps from a Jacobian (n, p), by Cholesky on the smaller of JᵀJ and JJᵀ."""
    tall = jacobian.shape[0] >= jacobian.shape[1]
    gram = jacobian.T @ jacobian if tall else jacobian @ jacobian.T
    scale = float(np.einsum("ij,ij->j", jacobian, jacobian).max()) or 1.0
    factors: dict[float, tuple] = {}

    def step(residual: Array, damping: float) -> tuple[Array, Array]:
        if damping not in factors:
            factors.clear()
            damped = gram.copy()
            damped.flat[:: len(gram) + 1] += damping * scale
            factors[damping] = scipy.linalg.cho_factor(damped.T, overwrite_a=True, check_finite=False)
        right = jacobian.T @ residual if tall else residual
        solved = scipy.linalg.cho_solve(factors[damping], right, check_finite=False)
        move = -solved if tall else -jacobian.T @ solved
        return move, jacobian @ move

    return step


def levenberg_marquardt(
    residual: Callable[[Array], Array],
    linearise: Callable[[Array], DampedStep],
    start: Array,
    *,
    steps: int = 200,
    goal: float = 0.0,
    deadline: float = math.inf,
    accelerate: bool = True,
    watch: Callable[[int, float], object] | None = None,
    renew: Callable[[Array, int], bool] | None = None,
    is_slow: Callable[[list[float]], bool] = lambda losses: False,
) -> Minimum:
    """Lower |residual(x)|² from `start`, a flat vector, until it is at most `goal`.

    `linearise(x)` is called only at accepted points; `dense_step(jacobian)` makes what it returns.
    `accelerate` bends each step along the valley (geodesic acceleration) for one more residual a trial.
    `renew` is given each accepted point and its step, and tells whether it has changed what `residual` is.
    `is_slow` tells from the losses so far whether to give up.
    At `deadline`, on the clock of `team.now`, or on Ctrl-C, the best point so far is returned.
    """
    x, r = start, residual(start)
    losses, damping = [float(r @ r)], FIRST_DAMPING
    try:
        while losses[-1] > goal and not is_slow(losses):
            if len(losses) > steps:
                return Minimum(x, losses, "steps")
            step = None
            while True:
                if now() > deadline:
                    return Minimum(x, losses, "deadline")
                if damping > MOST_DAMPING:
                    return Minimum(x, losses, "stalled")
                step = step or linearise(x)
                trial = _trial(residual, step, x, r, damping, accelerate)
                if trial is not None:
                    break
                damping *= STIFFEN
            x, r = trial
            if renew is not None and renew(x, len(losses)):
                r = residual(x)
            losses.append(float(r @ r))
            damping = max(damping / EASE, LEAST_DAMPING)
            if watch is not None:
                watch(len(losses) - 1, losses[-1])
    except KeyboardInterrupt:
        return Minimum(x, losses, "interrupted")
    return Minimum(x, losses, "goal" if losses[-1] <= goal else "stalled")


def _trial(
    residual: Callable[[Array], Array], step: DampedStep, x: Array, r: Array, damping: float, accelerate: bool
) -> tuple[Array, Array] | None:
    """The point that this damping leads to and its residual, or None if it is no better."""
    with np.errstate(all="ignore"):  # a step that overflows is rejected like any other bad one
        try:
            move, change = step(r, damping)
            if accelerate:
                bend, _ = step(2 / PROBE * ((residual(x + PROBE * move) - r) / PROBE - change), damping)
                if np.linalg.norm(bend) <= MOST_BEND * np.linalg.norm(move):
                    move = move + bend / 2
            after = residual(x + move)
        except np.linalg.LinAlgError:
            return None
        return (x + move, after) if after @ after < r @ r else None
