"""Unknown constants by Gauss-Newton steps, with the equations solved accurately at each."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field

import numpy as np

from pinnwright.arrays import Array
from pinnwright.studies.misfits import LONGEST, STEP, Misfits, Trial, slopes_of, steps_to
from pinnwright.studies.trials import Spent

MOST_STEPS, MOST_SHORTENINGS, SHORTER = 40, 5, 4.0
MOST_FACTOR = 10.0  # on a constant in one step, unless the misses are linear in it
FAR, LINEAR = 0.3, 0.02  # they are, if the slopes foretold the effect of so long a relative step so closely
SETTLED = 0.003  # standard errors: a shorter step is not taken
SETTLED_BY_SOLVER = 0.1  # the same in the errors that the solver causes
HIDDEN, HIDDEN_BY_SOLVER = 0.1, 3.0  # of each kind: a shorter step may fail by noise alone
FRESH = 0.02  # after a smaller relative change, slopes still serve
EXACTLY = 1e3  # the weight of a condition's bar, against a reading's noise
WEAK = 0.03  # with slopes of length 1: a weaker combination is measured again, by a longer step
LONG_STEP = 0.05  # that step, relative
CURVATURE = 1e-4  # the share of its parts' effects that curvature may leave along a free combination


@dataclass(eq=False)
class Finding:
    """Where the search stands."""

    misfits: Misfits
    centre: Trial
    origin: Trial | None = None  # at which the slopes were taken
    neighbours: list[Trial] = field(default_factory=list)  # of that, one for each constant
    slopes: Array = None  # (misses, constants)
    shares: Array = STEP  # their steps, over the constants' scales
    free: Array = None  # (k, constants): combinations that change nothing
    is_settled: bool = False

    @property
    def noises(self) -> list[float]:
        """Of each set of readings: as stated, or else from its misses."""
        problem, found = self.misfits.problem, []
        ends = np.cumsum([len(problem.extra), *(len(own.values) for own in problem.readings)])
        freedom = max(1 - len(self.centre.values) / ends[-1], 1 / ends[-1])
        for readings, start, end in zip(problem.readings, ends, ends[1:], strict=False):
            misses, bars = self.centre.misses[start:end], self.centre.bars[start:end]
            squares = np.mean(misses**2) / freedom + np.mean(bars**2)
            found.append(readings.noise or float(np.sqrt(squares)) or 1.0)
        return found

    @property
    def weights(self) -> Array:
        problem = self.misfits.problem
        bars = self.centre.bars[: len(problem.extra)]
        floor = self.misfits.trials.run.tol / EXACTLY * np.abs(self.centre.misses[: len(bars)]) + 1e-150
        noises = np.repeat(self.noises, [len(own.values) for own in problem.readings])
        if len(noises):
            bars = EXACTLY * bars
        return 1 / np.concatenate([bars + floor, noises])

    @property
    def inverse(self) -> Array:
        """(constants, misses): what each weighted miss does to the constants, leaving the free combinations alone."""
        weighted = self.weights[:, None] * self.slopes
        lengths = np.linalg.norm(weighted, axis=0) + 1e-300
        left, sizes, right = np.linalg.svd(weighted / lengths, full_matrices=False)
        rank = len(sizes) - len(self.free)
        return (right[:rank].T / sizes[:rank]) @ left[:, :rank].T / lengths[:, None]

    @property
    def step(self) -> Array:
        return -self.inverse @ (self.weights * self.centre.misses)

    @property
    def solver_errors(self) -> Array:
        return np.abs(self.inverse) @ (self.weights * self.centre.bars)

    @property
    def standard_errors(self) -> Array:
        return np.linalg.norm(self.inverse[:, len(self.misfits.problem.extra) :], axis=1)

    def _take_slopes(self, scales: Array, is_linear: bool) -> None:
        centre, misfits = self.centre, self.misfits
        longest = np.where(is_linear | (centre.values == 0), np.inf, LONGEST * np.abs(centre.values))
        firsts = np.minimum(np.clip(self.shares, STEP, LONGEST) * scales, np.maximum(longest, STEP * scales))
        neighbours = [
            misfits.beside(centre, j, firsts[j], self.weights, longest[j]) for j in range(len(scales))
        ]
        self.shares = np.abs(steps_to(neighbours, centre)) / scales
        slopes, free = self._weak_ones_measured(slopes_of(centre, neighbours), neighbours, scales)
        self.origin, self.neighbours, self.slopes, self.free = centre, neighbours, slopes, free

    def _weak_ones_measured(
        self, slopes: Array, neighbours: list[Trial], scales: Array
    ) -> tuple[Array, Array]:
        """The slopes, mended along each weak combination; and those of them that are free."""
        centre, weights = self.centre, self.weights
        steps = steps_to(neighbours, centre)
        noise = max(np.linalg.norm(weights * own.bars) for own in (centre, *neighbours))
        lengths = np.linalg.norm(weights[:, None] * slopes, axis=0)
        is_idle = lengths * np.abs(steps) <= 2 * noise
        free, lengths = list(np.eye(len(steps))[is_idle]), np.where(is_idle, 0.0, lengths)
        scaled = weights[:, None] * slopes[:, ~is_idle] / lengths[~is_idle]
        left, sizes, right = np.linalg.svd(scaled, full_matrices=False)
        strong = left[:, sizes >= WEAK]
        for weak in right[sizes < WEAK]:
            direction = np.zeros(len(steps))
            direction[~is_idle] = weak / lengths[~is_idle]
            direction *= LONG_STEP / np.abs(direction / scales).max()
            ahead, behind = (self.misfits.tried(centre.values + way * direction) for way in (1, -1))
            if ahead is None or behind is None:
                continue
            change = (ahead.misses - behind.misses) / 2
            parts = lengths * direction
            new = weights * change - strong @ (strong.T @ (weights * change))
            if np.linalg.norm(new) <= 2 * noise + CURVATURE * np.linalg.norm(parts):
                free.append(direction)
            slopes = slopes + np.outer(change - slopes @ direction, lengths * parts) / (parts @ parts)
        return np.where(is_idle, 0.0, slopes), np.reshape(free, (-1, len(steps)))

    def search(self) -> None:
        """Until it settles, fails or has no time."""
        with contextlib.suppress(Spent):
            self._search()

    def _search(self) -> None:
        scales, is_linear = np.where(self.centre.values, np.abs(self.centre.values), 1.0), False
        is_signed = self.centre.values == 0  # the others move by factors, which suits a start that is far off
        for _ in range(MOST_STEPS):
            if self.origin is None or not (is_linear or self._is_near(self.origin, FRESH, scales)):
                self._take_slopes(scales, is_linear)
            step = self.step
            # The slopes are no better than their steps.
            settled = max(SETTLED, min(self.shares.max(), LONGEST))
            negligible = np.maximum(settled * self.standard_errors, SETTLED_BY_SOLVER * self.solver_errors)
            if (np.abs(step) <= negligible).all():
                self.is_settled = True
                return
            before, trial = self.centre, self._better(step, is_signed)
            if trial is None and self.origin is not before:
                self.origin, is_linear = None, False
                continue
            if trial is None:  # noise may hide the last of the way
                hidden = HIDDEN * self.standard_errors + HIDDEN_BY_SOLVER * self.solver_errors
                self.is_settled = bool((np.abs(step) <= hidden).all())
                return
            foretold = self.weights * (self.slopes @ (trial.values - before.values))
            actual = self.weights * (trial.misses - before.misses)
            surprise = np.linalg.norm(actual - foretold) / np.linalg.norm(foretold)
            self.centre = trial
            is_linear = bool(surprise < LINEAR) and not self._is_near(before, FAR, scales)
            is_signed |= is_linear & (np.abs(trial.values - before.values) > FAR * scales)
            scales = np.where(
                is_signed, np.maximum(np.abs(trial.values), scales / MOST_FACTOR), np.abs(trial.values)
            )
            if is_linear and surprise > STEP:
                self.origin = None

    def _is_near(self, other: Trial, share: float, scales: Array) -> bool:
        return bool((np.abs(self.centre.values - other.values) <= share * scales).all())

    def _better(self, step: Array, is_signed: Array) -> Trial | None:
        values, weights = self.centre.values, self.weights
        with np.errstate(all="ignore"):
            rates = np.where(is_signed, 0.0, step / values)
        share = min(1.0, np.log(MOST_FACTOR) / np.abs(rates).max()) if rates.any() else 1.0
        misfit = np.linalg.norm(weights * self.centre.misses)
        for _ in range(MOST_SHORTENINGS):
            moved = np.where(is_signed, values + share * step, values * np.exp(share * rates))
            trial = self.misfits.tried(moved)
            if trial and np.linalg.norm(weights * trial.misses) < misfit:
                return trial
            share /= SHORTER
        return None
