"""What the steps of the loop hand to one another."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from pinnwright.arrays import Array
from pinnwright.contract import Result, Run
from pinnwright.errors import quote
from pinnwright.networks.collocation.assembly import NetworkSpace
from pinnwright.networks.collocation.points import Collocation, Density
from pinnwright.networks.units.dictionary import offer
from pinnwright.networks.units.family import Family, Stage
from pinnwright.networks.units.narrow_features import feature_foci
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field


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
    watch: Callable[[Sequence[Any]], None] = lambda rounds: None  # sees the loop's rounds after each fit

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


class Outgrown(Exception):
    """The problem needs more than one network can give. `fallback` concludes its best fit, of about this error."""

    def __init__(self, fallback: Callable[[], Result] | None = None, error: float = np.inf):
        self.fallback, self.error = fallback, error


def unfollowed(task: Task) -> Iterator[str]:
    """Yield a sentence for each feature of the data that the points do not come close enough to."""
    for feature in task.problem.features:
        if not task.collocation.follows(feature):
            place = task.problem.setting.describe(feature.points[0])
            yield f"{quote(feature.text)} is too sharp, around {place}, for the points to follow."
