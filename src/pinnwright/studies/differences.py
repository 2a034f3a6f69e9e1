"""The slopes of the misses by differences of whole solves, for constants that move the geometry, or another method."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array
from pinnwright.studies.misfits import Misfits, Trial
from pinnwright.studies.trials import Spent

STEP = 2e-3  # relative, of a difference: its curvature then moves a fit by far less than its standard error
ABOVE_NOISE = 30.0  # a step must change the misses by so much more than their bars
LEAST_LONGER, MOST_LONGER, MOST_LENGTHENINGS = 2.0, 64.0, 4  # on one that does not; noise says little of more
LONGEST, NEARLY = 0.13, 0.9  # relative, unless the misses are known to be linear; and near enough to it
WEAK = 0.03  # with slopes of length 1: a weaker combination is measured again, by a longer step
LONG_STEP = 0.05  # that step, relative
# A step is suspected of a jump if one reading has this share of its effect, in squares. It has one if the step back
# has under the second share of that effect.
FEW_READINGS, JUMP = 0.2, 0.1
CURVATURE = 1e-4  # the share of its parts' effects that curvature may leave along a free combination


@dataclass(eq=False)
class Differences:
    """The slopes of the readings, by differences between whole solves."""

    origin: Trial
    neighbours: list[Trial]  # each differs from it in one constant
    shares: Array  # their steps, over the constants' scales
    slopes: Array
    free: Array
    is_sound: bool = True  # until a step shows that they have aged

    @property
    def share(self) -> float:
        """About the relative error of the slopes."""
        return min(self.shares.max(), LONGEST)


def differences_at(
    misfits: Misfits,
    centre: Trial,
    weights: Array,
    scales: Array,
    is_linear: bool,
    before: Differences | None,
) -> Differences:
    longest = np.where(is_linear | (centre.values == 0), np.inf, LONGEST * np.abs(centre.values))
    firsts = np.minimum((before.shares if before else STEP) * scales, np.maximum(longest, STEP * scales))
    neighbours = [_beside(misfits, centre, j, firsts[j], weights, longest[j]) for j in range(len(scales))]
    steps = np.array([own.values[j] - centre.values[j] for j, own in enumerate(neighbours)])
    slopes = np.column_stack([own.misses - centre.misses for own in neighbours]) / steps
    noise = max(np.linalg.norm(weights * own.bars) for own in (centre, *neighbours))
    lengths = np.linalg.norm(weights[:, None] * slopes, axis=0)
    is_idle = lengths * np.abs(steps) <= 2 * noise
    free, lengths = list(np.eye(len(steps))[is_idle]), np.where(is_idle, 0.0, lengths)
    left, sizes, right = np.linalg.svd(
        weights[:, None] * slopes[:, ~is_idle] / lengths[~is_idle], full_matrices=False
    )
    strong = left[:, sizes >= WEAK]
    for weak in right[sizes < WEAK]:
        direction = np.zeros(len(steps))
        direction[~is_idle] = weak / lengths[~is_idle]
        direction *= LONG_STEP / np.abs(direction / scales).max()
        ahead, behind = (misfits.tried(centre.values + way * direction) for way in (1, -1))
        if ahead is None or behind is None:
            continue
        change, parts = (ahead.misses - behind.misses) / 2, lengths * direction
        new = weights * change - strong @ (strong.T @ (weights * change))
        if np.linalg.norm(new) <= 2 * noise + CURVATURE * np.linalg.norm(parts):
            free.append(direction)
        slopes = slopes + np.outer(change - slopes @ direction, lengths * parts) / (parts @ parts)
    slopes, shares = np.where(is_idle, 0.0, slopes), np.abs(steps) / scales
    return Differences(centre, neighbours, shares, slopes, np.reshape(free, (-1, len(steps))))


def _beside(misfits: Misfits, centre: Trial, j: int, step: float, weights: Array, longest: float) -> Trial:
    """A step along one constant, or back if that fails, long enough to show above the solver's error."""
    axis, found = np.eye(len(centre.values))[j], None
    for _ in range(MOST_LENGTHENINGS):
        trial = misfits.tried(centre.values + step * axis) or misfits.tried(centre.values - step * axis)
        if trial is None:
            break
        found, wanted = trial, ABOVE_NOISE * np.linalg.norm(weights * trial.bars)
        change = np.linalg.norm(weights * (trial.misses - centre.misses))
        if change > wanted or step > NEARLY * longest:
            break
        longer = min(LEAST_LONGER * wanted / change, MOST_LONGER) if change else MOST_LONGER
        step = min(step * longer, longest)
    if found is None:
        raise Spent
    return _without_a_jump(misfits, centre, found, weights)


def _without_a_jump(misfits: Misfits, centre: Trial, ahead: Trial, weights: Array) -> Trial:
    """Return the step ahead, or the same step back if a jump of the solution has passed a reading on the way ahead."""
    changes = (weights * (ahead.misses - centre.misses)) ** 2
    if len(misfits.problem.extra) == len(changes) or not changes.max() > FEW_READINGS * changes.sum():
        return ahead
    behind = misfits.tried(2 * centre.values - ahead.values)
    is_smoother = behind and np.sum((weights * (behind.misses - centre.misses)) ** 2) < JUMP * changes.sum()
    return behind if behind and is_smoother else ahead
