"""What the steps of the loop hand to one another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from pinnwright.arrays import Array
from pinnwright.contract import Result, Run
from pinnwright.errors import quote
from pinnwright.geometry.patches import LOW_DIMENSION
from pinnwright.networks.collocation.assembly import NetworkSpace
from pinnwright.networks.collocation.points import Collocation, Density
from pinnwright.networks.fitting.estimate import NetworkEstimate
from pinnwright.networks.units.dictionary import offer
from pinnwright.networks.units.family import Family, Stage
from pinnwright.networks.units.narrow_features import feature_foci
from pinnwright.problem.features import Feature
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field
from pinnwright.verification.stops import Reason

MOST_UNITS = 4800  # its triangle, the ridge and a block of rows then stay under a gigabyte
RESIDUAL_ROUNDING = 3e-14  # a relative residual that more units cannot lower


@dataclass(frozen=True, eq=False)
class Task:
    """What stays the same from one fit of a window of time to the next."""

    stage: Stage
    run: Run
    rng: np.random.Generator
    tolerance: float  # the error wanted, over the size of the solution
    past: float = 0.0  # a mean square that counts in that size: the solution's at earlier times
    before: Field | None = None  # the solution in the window before
    carried: Field | None = None  # the bundle of its error fields
    settled: float = 0.0  # its amplification, if this window is like it
    most_in_time: int | None = None  # frequencies, past which a shorter window is asked for
    can_hand_over: bool = False  # whether cells will take over from a network that grows slowly

    @property
    def problem(self) -> Problem:
        return self.stage.problem

    @cached_property
    def families(self) -> list[Family]:
        return offer(self.stage)

    @cached_property
    def collocation(self) -> Collocation:
        foci = [focus for family in self.families for focus in family.foci] + feature_foci(self.stage)
        return Collocation(
            self.problem, () if self.problem.statement.noisy_texts else tuple(foci), self.stage.window
        )

    def goal(self, size: float) -> float:
        return self.tolerance * float(np.sqrt(size**2 + self.past))

    def is_at_rounding(self, found: NetworkEstimate) -> bool:
        return found.residual <= (RESIDUAL_ROUNDING + 10 * self.problem.frame.grain) * found.size


class FitLayout(NamedTuple):
    """What to fit."""

    space: NetworkSpace
    names: Sequence[str]  # of the family of each of its bases
    densities: Sequence[Density]
    groups: Sequence[Array] = ()  # columns whose importance is wanted
    nulls: tuple[Field, ...] = ()  # solutions of the homogeneous problem that were found, beyond a constant
    newest: Array = None  # the columns that the last step of any family added


class Plan(Protocol):
    """A choice of functions to fit, with whatever its search has to remember."""

    def layout(self, task: Task) -> FitLayout: ...

    def restarted(self) -> Plan:
        """The same functions with nothing remembered: for the next window of time, or for a checkpoint."""


class NetworkRound(NamedTuple):
    plan: Any
    estimate: NetworkEstimate


Watch = Callable[[Sequence[NetworkRound]], None]


class Stop(NamedTuple):
    """Why the loop ends short of its goal."""

    reason: Reason
    shortening: float = 1.0  # for "too long": by what factor the window should be shorter


class Outgrown(Exception):
    """The problem needs more than one network can give. `fallback` concludes its best fit, of about this error."""

    def __init__(self, fallback: Callable[[], Result] | None = None, error: float = np.inf):
        self.fallback, self.error = fallback, error


def unfollowed(task: Task) -> tuple[str, ...]:
    """A sentence for each feature of the data that the points do not come close enough to."""
    describe = task.problem.setting.describe
    return tuple(
        f"{quote(feature.text)} is too sharp, around {describe(feature.points[0])}, for the points to follow."
        for feature in task.problem.features
        if not _is_followed(feature, task.collocation)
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
