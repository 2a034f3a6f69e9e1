"""What `solve` hands a method, and what the method hands back."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.perturbations import Directions
from pinnwright.linalg.team import now
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field, Source
from pinnwright.verification.evidence import Evidence
from pinnwright.verification.report import Answer
from pinnwright.verification.stops import Reason

MEAN_ZERO = "Any constant may be added to the solution. This is the one with mean zero."
State = dict[str, Any]  # numbers, text, arrays, objects that a checkpoint knows, and tuples of them
MARGIN = 0.9  # aim a little under the tolerance, since the solution's size is itself sampled
OTHERS = "The problem is nonlinear, so other solutions may exist. `guess` chooses where the search starts."


class Keeper(Protocol):
    """A checkpoint, as a method sees it."""

    state: State  # what it held at the start
    notes: list[str]

    def offer(self, state: Callable[[], State]) -> None:
        """The newest state. It is built and written only if a write is due, or at the end."""


class WarmStart(NamedTuple):
    """What a solve learnt, for one that differs only in a number."""

    plan: Any  # its last network or cells
    amplification: float


@dataclass(frozen=True)
class Run:
    """What a method is told of one solve: its tolerance, its time, its seed and its start."""

    tol: float
    seed: int
    deadline: float  # on the clock of `team.now`, which all processes share
    progress: Callable[[str], None] = lambda line: None
    is_watched: bool = False  # whether anyone reads that progress
    preview: Callable[[Field], str] | None = None  # the answers that are quick to take from a field
    device: str = "auto"
    checkpoint: Keeper | None = None
    start: Source | None = None  # for Newton's method, or a last layer
    start_field: Field | None = None  # the same, whose weights a trainer may take over
    cutoff: float = math.inf  # past it even a first fit is given up, by raising OutOfTime
    warm_start: WarmStart | None = None
    answer_tol: float | None = None
    has_tol: bool = True  # whether `tol` was given, and so must hold beside `answer_tol`
    enough: float | None = None  # with no `tol` given: a larger error that counts as solved
    directions: Directions | None = None  # along which the solution's derivatives are wanted

    @property
    def seconds_left(self) -> float:
        return self.deadline - now()


@dataclass(frozen=True)
class Result:
    """What a method returns: a field, its description, and any evidence of its error."""

    field: Field  # in the problem's unit coordinates
    description: dict[str, Any]  # what was chosen: numbers, text, and lists and dicts of them
    notes: tuple[str, ...] = ()
    history: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # columns, "seconds" first
    evidence: Evidence | None = None  # the default method measures its own error as it goes
    eigenvalues: tuple[Answer, ...] = ()
    warm_start: WarmStart | None = None
    tangents: Tangents | None = None  # along the run's directions, if they could be found
    is_interrupted: bool = False  # for a method that gives no evidence
    spectrum: Callable[[], dict[str, Any]] | None = None  # of a trained network's kernel, by block


class Method(Protocol):
    @property
    def name(self) -> str: ...

    def fit(self, problem: Problem, run: Run) -> Result:
        """The best fit that can be had by the deadline, or by Ctrl-C."""


class Tangents(NamedTuple):
    """The derivatives of the solution and of any lower degrees, as maps from weights on u and each tangent to that
    sum's field.

    The weights are (1 + k,), or (j, 1 + k) for a bundle of j sums.
    """

    levels: tuple[Callable[[Array], Field], ...]


def error_of(result: Result) -> float:
    error = None if result.evidence is None else result.evidence.relative_error
    return np.inf if error is None else error


def with_doubts(result: Result, doubts: Sequence[str], stopped: Reason = "") -> Result:
    evidence = result.evidence
    assert evidence is not None
    evidence = replace(evidence, doubts=(*evidence.doubts, *doubts), stopped=stopped or evidence.stopped)
    return replace(result, evidence=evidence)
