"""One run of the default method: its random numbers, its history, and the account that it gives."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from pinnwright.errors import quote
from pinnwright.fitting.devices import describe
from pinnwright.geometry.patches import LOW_DIMENSION
from pinnwright.methods.contract import Run
from pinnwright.methods.families import Stage, offer
from pinnwright.methods.families.local import feature_foci
from pinnwright.methods.families.sparse import is_high
from pinnwright.methods.growth import MOST_UNITS, Growth
from pinnwright.methods.pursuit import Pursuit
from pinnwright.methods.trial import Constant, Setup, Trial
from pinnwright.problem.collocation import Collocation
from pinnwright.problem.features import Feature
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field

BAR_SAFETY = 2.0  # the sketch may read half of a question's sensitivity
UNSTEADY = 10.0  # the estimate's extra factor when fitting ended before the amplification had settled

STOPS = {
    "time": "The time ran out. Raise `max_seconds`, or loosen `tol`.",
    "interrupt": "The solve was interrupted, and this is the best fit so far.",
    "stall": "More units stopped helping. Loosen `tol`, or smooth the data or the shape there.",
    "rounding": "The residual is as small as rounding allows. Loosen `tol`.",
    "size": f"The network reached its limit of {MOST_UNITS} units. Loosen `tol`.",
    "": "",
}


class Course:
    def __init__(self, problem: Problem, run: Run):
        self.problem, self.run = problem, run
        self.rng = np.random.default_rng(run.seed)
        self.started = time.perf_counter()
        self.history: dict[str, list[float]] = {"seconds": [], "units": [], "residual": [], "estimate": []}
        self.doubts: dict[str, None] = {}

    def growth(
        self,
        stage: Stage,
        goal: Callable[[float], float],
        before: Field | None = None,
        carried: Field | None = None,
    ) -> Growth:
        problem, families = self.problem, offer(stage)
        foci = [focus for family in families for focus in family.foci] + feature_foci(stage)
        collocation = Collocation(problem, foci, stage.window, before)
        for feature in problem.features:
            if not _is_followed(feature, collocation):
                where = problem.setting.describe(feature.points[0])
                self.doubts[
                    f"{quote(feature.text)} is too sharp, around {where}, for the points to follow."
                ] = None
        free = problem.constant_is_free
        setup = Setup(
            collocation, self.rng, carried, (Constant(),) * free, free and bool(problem.placed("point"))
        )
        if is_high(problem):
            return Pursuit(stage, families, setup, self.run, goal, self._record, doubt=self.doubts.setdefault)
        return Growth(stage, families, setup, self.run, goal, self._record)

    def _record(self, trial: Trial) -> None:
        size = trial.size or 1.0
        row = (
            time.perf_counter() - self.started,
            trial.model.size,
            trial.residual / size,
            trial.error / size,
        )
        for column, value in zip(self.history.values(), row, strict=True):
            column.append(float(value))
        done = (
            f", {trial.setup.collocation.window[0]:.0%} of the span done"
            if self.problem.setting.timed
            else ""
        )
        self.run.progress(f"{row[1]} units, error about {row[3]:.0e}{done}")

    def description(self, growth: Growth, trial: Trial) -> dict[str, Any]:
        families: Counter[str] = Counter()
        for name, basis in zip(growth.names[trial], sum(trial.model.bases, ()), strict=True):
            families[name.rstrip("0123456789. ")] += basis.size
        return {
            "units": trial.model.size,
            "points": trial.points,
            "families": dict(families),
            "fits": len(self.history["units"]),
            **describe(trial.devices),
        }


def basis_of_estimate(trial: Trial) -> str:
    if is_high(trial.setup.collocation.problem):
        return (
            f"The weighted residual on {sum(map(len, trial.check.constraints))} fresh points, times "
            f"{trial.alignment:.3g} for their sampling error, times {trial.amplification:.3g}, the most that "
            "a function of the network's span, or a mode that is fed or trapped, is larger than "
            "its own residual. Sampled, not proved: in this many dimensions points miss anything narrow."
        )
    return (
        f"The weighted residual on {sum(map(len, trial.check.constraints))} fresh points, times "
        f"{trial.amplification:.3g}, the most that any function of the network's span is larger than its own "
        f"residual, times {trial.alignment:.2g}, from the distance to an independent fit. Sampled, not proved."
    )


def _is_followed(feature: Feature, collocation: Collocation) -> bool:
    """Whether the points come close enough to a feature for the residual to show it."""
    start, end = collocation.window
    if collocation.setting.dim > LOW_DIMENSION or not collocation.complete:
        return False
    during = (start <= feature.points[:, -1]) & (feature.points[:, -1] <= end)
    if feature.place == "boundary" or (collocation.setting.timed and not during.any()):
        return True
    return collocation.finest(feature.lengths, feature.place == "initial") < 10 * feature.width
