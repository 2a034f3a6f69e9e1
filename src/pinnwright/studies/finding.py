"""Gauss-Newton steps on the unknown constants and functions, with the equations solved at each."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.studies.differences import Differences, differences_at
from pinnwright.studies.functions import Block, Prior, likeliest_prior
from pinnwright.studies.misfits import Misfits, Trial
from pinnwright.studies.trials import Spent

MOST_STEPS, MOST_SHORTENINGS, SHORTER = 40, 5, 4.0
MOST_FACTOR = 10.0  # on a constant or a positive function in one step, unless the misses are linear in it
MOST_TURN = 1 / 8  # of an angle in one step
FAR, LINEAR = 0.3, 0.02  # they are, if the slopes foretold the effect of so long a relative step so closely
SETTLED = 0.003  # standard errors: a shorter step is not taken
SETTLED_FUNCTION = 0.3  # the same for all the coefficients of a function together
SETTLED_BY_SOLVER = 0.1  # the same in the errors that the solver causes
HIDDEN, HIDDEN_BY_SOLVER = 0.1, 3.0  # of each kind: a shorter step may fail by noise alone
FRESH = 0.02  # after a smaller relative change, differences still serve
EXACTLY = 1e3  # the weight of a condition's bar, against a reading's noise
BAR_SHARE = 0.3  # of the solver's bar: about its error, which counts as noise
# Of the present misses: the least noise that a step on a function assumes, since it cannot trust its linearisation
# further (Bakushinsky's iteratively regularised Gauss-Newton method).
TRUSTED = 0.1
# With slopes of length 1, a combination is free if it is weaker than this, or than so many times the solver's error.
LEAST_STRENGTH, FREE_BY_SOLVER = 1e-7, 3.0
IDLE = 0.01  # of the solver's bars: a constant is free if doubling it changes the misses by less


@dataclass(eq=False)
class Finding:
    """Where a search stands. Only the readings that `is_used` tells count."""

    misfits: Misfits
    centre: Trial
    is_used: Array = True
    slopes: Array = None  # (misses, values)
    free: Array = None  # (k, values): combinations that change nothing
    differences: Differences | None = None  # if the slopes are those
    prior: Prior | None = None  # if there are functions
    is_settled: bool = False

    @property
    def noises(self) -> list[float]:
        """The noise of each set of readings, as stated or else from its misses, with the solver's own error."""
        if self.prior:
            return self.prior.noises[-len(self.misfits.sets) :]
        count, found = len(self.centre.misses), []
        freedom = max(count - len(self.misfits.constants), 1)
        for readings, some in zip(self.misfits.problem.readings, self.misfits.sets, strict=True):
            noise = readings.noise or _rms(self.centre.misses[some]) * np.sqrt(count / freedom)
            found.append(float(np.hypot(noise, BAR_SHARE * _rms(self.centre.bars[some]))) or 1.0)
        return found

    @property
    def _condition_noises(self) -> Array:
        count, problem = len(self.misfits.problem.extra), self.misfits.problem
        floor = self.misfits.trials.run.tol / EXACTLY * np.abs(self.centre.misses[:count]) + 1e-150
        return self.centre.bars[:count] * (EXACTLY if problem.readings else 1.0) + floor

    @property
    def weights(self) -> Array:
        noises = np.repeat(self.noises, [len(own.values) for own in self.misfits.problem.readings])
        return self.is_used / np.concatenate([self._condition_noises, noises])

    @property
    def _precisions(self) -> Array:
        return self.prior.precisions if self.prior else np.zeros(len(self.centre.values))

    def _rows(self, precisions: Array) -> Array:
        """Return the rows of the weighted misses, and then those of the prior."""
        return np.vstack([self.weights[:, None] * self.slopes, np.diag(precisions)[precisions > 0]])

    def _residuals(self, trial: Trial) -> Array:
        return np.append(self.weights * trial.misses, (self._precisions * trial.values)[self._precisions > 0])

    def inverse(self, is_for_bands: bool = False) -> Array:
        """(values, rows): what each residual does to the values, leaving the free combinations alone."""
        rows = self._rows(self.prior.loosest if self.prior and is_for_bands else self._precisions)
        lengths = np.linalg.norm(rows, axis=0) + 1e-300
        left, sizes, right = np.linalg.svd(rows / lengths, full_matrices=False)
        rank = min(len(lengths) - len(self.free), np.count_nonzero(sizes))
        return (right[:rank].T / sizes[:rank]) @ left[:, :rank].T / lengths[:, None]

    @property
    def step(self) -> Array:
        return -self.inverse() @ self._residuals(self.centre)

    @property
    def solver_errors(self) -> Array:
        return np.abs(self.inverse()[:, : len(self.slopes)]) @ (self.weights * self.centre.bars)

    @property
    def standard_errors(self) -> Array:
        return np.linalg.norm(self.inverse()[:, len(self.misfits.problem.extra) :], axis=1)

    @property
    def freedom(self) -> float:
        """The number of misses, less that of the values that they determine. A function's count in part."""
        count = len(self.centre.misses)
        if not self.prior:
            return count - len(self.centre.values)
        return count - float(np.sum(self.inverse()[:, :count].T * self.weights[:, None] * self.slopes))

    def _take_slopes(self, scales: Array, is_linear: bool) -> None:
        misfits, centre = self.misfits, self.centre
        if centre.slopes is None:
            taken = differences_at(misfits, centre, self.weights, scales, is_linear, self.differences)
            self.slopes, self.free, self.differences = taken.slopes, taken.free, taken
            return
        self.slopes, self.differences = centre.slopes, None
        if misfits.functions:
            with clock.until(misfits.trials.run.cutoff):
                self.prior = likeliest_prior(misfits.functions, list(self._blocks(is_linear)), self.prior)
        rows, reach = self._rows(self._precisions), np.maximum(np.abs(misfits.starts), np.abs(centre.values))
        lengths = np.linalg.norm(rows, axis=0)
        error = 0.0 if self.prior else centre.solution.report.error_estimate or 0.0
        is_hidden = (misfits.starts != 0) & (lengths * reach < IDLE * self._solver_norm)
        # Wide bars do not hide an effect on some miss that is a fair share of another constant's.
        each = np.abs(self.slopes) * reach
        is_slight = (each <= max(FREE_BY_SOLVER * error, IDLE) * each.max(axis=1, keepdims=True)).all(axis=0)
        is_idle = (lengths == 0) | (is_hidden & (is_slight | is_hidden.all()))
        lengths = np.where(is_idle, 1.0, lengths)
        scaled = np.pad(~is_idle * rows / lengths, ((0, len(lengths)), (0, 0)))
        _, sizes, right = np.linalg.svd(scaled, full_matrices=False)
        least = max(LEAST_STRENGTH / (1e6 if self.prior else 1), FREE_BY_SOLVER * error)
        self.slopes, self.free = np.where(is_idle, 0.0, self.slopes), right[sizes < least] / lengths

    @property
    def _solver_norm(self) -> float:
        return float(np.linalg.norm(self.weights * self.centre.bars))

    def _blocks(self, is_linear: bool) -> Iterator[Block]:
        centre = self.centre
        targets = self.slopes @ centre.values - centre.misses
        for i, noise in enumerate(self._condition_noises):
            yield Block(self.slopes[[i]], targets[[i]], noise, True)
        for readings, some in zip(self.misfits.problem.readings, self.misfits.sets, strict=True):
            noise = np.hypot(readings.noise or 0.0, BAR_SHARE * _rms(centre.bars[some]))
            least = max(noise, 0.0 if is_linear else TRUSTED * _rms(centre.misses[some]), 1e-150)
            yield Block(self.slopes[some], targets[some], least, bool(readings.noise))

    def search(self, is_futile: Callable[[Finding, Array], bool] = lambda *_: False) -> Finding:
        """Take Gauss-Newton steps until the search settles, fails or has no time, or until it `is_futile` to go on."""
        try:
            with contextlib.suppress(Spent, clock.OutOfTime):
                if self.centre.is_usable:
                    self._search(is_futile)
        except KeyboardInterrupt:
            self.misfits.trials.interrupt()
        return self

    def _search(self, is_futile: Callable[[Finding, Array], bool]) -> None:
        scales, is_linear = np.where(self.centre.values, np.abs(self.centre.values), 1.0), False
        is_signed = self.misfits.is_signed(self.centre.values)
        for _ in range(MOST_STEPS):
            taken = self.differences
            if not (taken and taken.is_sound and (is_linear or self._is_near(taken.origin, FRESH, scales))):
                self._take_slopes(scales, is_linear)
            step, taken, before = self.step, self.differences, self.centre
            of_noise = max(SETTLED, taken.share) if taken else SETTLED
            self.is_settled = self._is_within(step, of_noise, SETTLED_BY_SOLVER)
            if self.is_settled or is_futile(self, self._moved(step, is_signed, 1.0)):
                return
            trial = self._better(step, is_signed)
            if trial is None and taken and taken.origin is not before:
                taken.is_sound = is_linear = False
                continue
            if trial is None:  # noise may hide the last of the way
                self.is_settled = self._is_within(step, HIDDEN, HIDDEN_BY_SOLVER)
                return
            foretold = self.weights * (self.slopes @ (trial.values - before.values))
            actual = self.weights * (trial.misses - before.misses)
            surprise = float(np.linalg.norm(actual - foretold) / np.linalg.norm(foretold))
            self.centre, is_far = trial, np.abs(trial.values - before.values) > FAR * scales
            is_linear = surprise < LINEAR and bool(self.prior or is_far.any())
            is_signed |= is_linear & is_far
            scales = np.maximum(np.abs(trial.values), is_signed * scales / MOST_FACTOR)
            if taken and is_linear and surprise > taken.share:
                taken.is_sound = False

    def _is_within(self, step: Array, of_noise: float, of_solver: float) -> bool:
        """Whether a step is within these shares of the standard errors and of the solver's."""
        if self.prior:
            allowed = SETTLED_FUNCTION * max(1.0, of_noise / HIDDEN * 10) + of_solver * self._solver_norm
            return bool(np.linalg.norm(self._rows(self._precisions) @ step) <= allowed)
        return bool((np.abs(step) <= of_noise * self.standard_errors + of_solver * self.solver_errors).all())

    def _is_near(self, other: Trial, share: float, scales: Array) -> bool:
        return bool((np.abs(self.centre.values - other.values) <= share * scales).all())

    def _moved(self, step: Array, is_signed: Array, share: float) -> Array:
        """Move by a share of the step, or of as much of it as changes nothing by too large a factor or angle."""
        values, misfits = self.centre.values, self.misfits
        rates = step / np.where(is_signed, np.inf, values)
        of_functions = (np.linalg.norm(step[own.entries]) for own in misfits.functions if own.is_positive)
        factor = max([*np.abs(rates), *of_functions]) / np.log(MOST_FACTOR)
        share /= max(1.0, factor, np.abs(step / misfits.turns).max() / MOST_TURN)
        return np.where(is_signed, values + share * step, values * np.exp(share * rates))

    def _better(self, step: Array, is_signed: Array) -> Trial | None:
        misfit = np.linalg.norm(self._residuals(self.centre))
        for share in SHORTER ** -np.arange(MOST_SHORTENINGS):
            trial = self.misfits.tried(self._moved(step, is_signed, share))
            if trial and np.linalg.norm(self._residuals(trial)) < misfit:
                return trial
            if self._is_within(share * step, HIDDEN, HIDDEN_BY_SOLVER):
                break
        return None


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
