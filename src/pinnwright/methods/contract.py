"""What `solve` hands a method, and what the method hands back."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from pinnwright.fitting.team import now
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field

if TYPE_CHECKING:
    from pinnwright.results.checkpoint import Checkpoint
    from pinnwright.verification.evidence import Evidence


@dataclass(frozen=True)
class Run:
    tol: float
    seed: int
    deadline: float  # on the clock of `team.now`, which all processes share
    progress: Callable[[str], None] = lambda line: None
    device: str = "auto"
    checkpoint: Checkpoint | None = None

    @property
    def seconds_left(self) -> float:
        return self.deadline - now()


@dataclass(frozen=True)
class Fit:
    field: Field  # in the problem's unit coordinates
    description: dict[str, Any]  # what was chosen: numbers, text, and lists and dicts of them
    notes: tuple[str, ...] = ()
    history: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # columns, "seconds" first
    evidence: Evidence | None = None  # the default method measures its own error as it goes


class Method(Protocol):
    @property
    def name(self) -> str: ...

    def fit(self, problem: Problem, run: Run) -> Fit:
        """The best fit that can be had by the deadline, or by Ctrl-C."""
