"""Solves of one problem at several values of its constants, within one limit of time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.contract import Run
from pinnwright.fields.sources import of_field
from pinnwright.language.perturbations import Directions
from pinnwright.linalg.team import now
from pinnwright.problem.problem import Problem
from pinnwright.results.solution import Solution

Solver = Callable[[Problem, Run], Solution]
SHARE = 0.3  # of the time left, for one solve: a wild trial must not take it all
PATIENCE = 8.0  # times the slowest that succeeded, and a second: a slower one is likely to be wild


class Spent(Exception):
    """The time has run out, or the user has interrupted."""


@dataclass(eq=False)
class Trials:
    """The solves of one study, which share its time and hand on their cells."""

    solver: Solver
    run: Run
    last: Solution | None = None  # that has an estimate; the next starts from it
    count: int = 0
    slowest: float = 0.0
    is_interrupted: bool = False

    def solve(self, problem: Problem, label: str, directions: Directions | None = None) -> Solution:
        """Solve one trial. Raises Spent, but never for the first."""
        started, run = now(), self.run
        if self.count and run.seconds_left <= 0:
            raise Spent
        seconds = SHARE * run.seconds_left
        if self.slowest:
            seconds = min(seconds, 1 + PATIENCE * self.slowest)
        own = replace(labelled(run, label), directions=directions, deadline=started + seconds)
        try:
            solution = self.solver(problem, following(own, problem, self.last))
        except KeyboardInterrupt:
            if not self.count:
                raise
            self.interrupt()
            raise Spent from None
        self.count += 1
        if solution.report.error_estimate is not None:
            self.last, self.slowest = solution, max(self.slowest, now() - started)
        if solution.is_interrupted:
            self.interrupt()
        return solution

    def interrupt(self) -> None:
        self.run, self.is_interrupted = replace(self.run, deadline=now()), True


def labelled(run: Run, label: str) -> Run:
    """Return the run with a label before each line of progress."""
    return replace(run, progress=lambda line: run.progress(f"{label}: {line}"))


def following(run: Run, problem: Problem, before: Solution | None) -> Run:
    """Return the run for the next trial.

    Newton's method starts from a steady solution before. So do the cells, if the shapes and seams are the same.
    In time, the initial data choose the branch.
    """
    if before is None or (old := before.problem) is None:
        return run
    if (old.setting.count, old.setting.dim) != (problem.setting.count, problem.setting.dim):
        return run
    if not problem.is_linear_scalar and not (problem.pencil or problem.spec.time):
        run = replace(run, start=of_field(before.field, before.setting.frame, problem.frame))
    is_alike = _outline(old) == _outline(problem) and old.is_linear_scalar == problem.is_linear_scalar
    is_warm = is_alike and before.report.verdict == "solved"
    return replace(run, warm_start=before.warm_start if is_warm else None)


def _outline(problem: Problem) -> tuple[object, ...]:
    """What decides where its cells lie."""
    return str(problem.setting.domain), problem.material_switches + problem.data_switches


def answers_of(solution: Solution, names: Iterable[str]) -> Array:
    """Return the (2, questions) values and bars of some answers, with NaN for None."""
    answers = (solution.report.answers[name] for name in names)
    return np.array([(own.value, own.error) for own in answers], float).reshape(-1, 2).T


def described(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {value:.6g}" for name, value in values.items())
