"""The default method: a network, or a tree of cells, that grows until its error is within the tolerance."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pinnwright.adaptive.cell_rounds import Round as CellRound
from pinnwright.adaptive.handover import reason_for_cells
from pinnwright.adaptive.loop import adapt
from pinnwright.adaptive.march import Pass
from pinnwright.adaptive.marching import first_window
from pinnwright.adaptive.network import NetworkSteps, first_plan
from pinnwright.adaptive.newton_network import newton_on_network
from pinnwright.adaptive.noisy import noisy_result
from pinnwright.adaptive.probing import solve_probed
from pinnwright.adaptive.resuming import keep_cells, keep_plan, keep_position, kept_cells, kept_plan
from pinnwright.adaptive.routes import settle_on_cells, solve_on_either
from pinnwright.adaptive.task import MARGIN, Round, Task
from pinnwright.contract import Lesson, Result, Run
from pinnwright.discrete.fields import together
from pinnwright.discrete.fits import Fit
from pinnwright.linalg.threads import blas_threads
from pinnwright.problem.problem import Problem
from pinnwright.units.family import Stage
from pinnwright.units.offers import offer


@dataclass(frozen=True)
class Adaptive:
    """Chooses its units, points and windows of time by itself; `tol` is its only knob."""

    name = "adaptive"

    def fit(self, problem: Problem, run: Run) -> Result:
        rng, history = np.random.default_rng(run.seed), History(run)
        with blas_threads(1):  # large factorisations take all the cores back
            suits_cells = problem.statement.suits_cells
            on_cells = history.add_on_cells
            if not problem.is_linear_scalar and suits_cells:
                cells, start = kept_cells(run, problem)
                own = replace(run, start=start or run.start)
                result = settle_on_cells(
                    problem, own, rng, run.lesson.plan if run.lesson else cells, on_cells
                )
            elif not problem.is_linear_scalar:
                result = newton_on_network(problem, run, rng, history.add)
            elif problem.statement.noisy_texts:
                task = Task(Stage(problem, run.tol), run, rng, tolerance=0.0)
                result = noisy_result(
                    task, adapt(NetworkSteps(task), first_plan(task), history.add, run.cutoff).rounds[-1]
                )
            else:
                plan, settled = kept_plan(run) if run.lesson is None else run.lesson
                task = Task(Stage(problem, run.tol), run, rng, MARGIN * run.tol, settled=settled)
                watches = history.add, history.add_and_keep
                result = (
                    solve_on_either(task, plan, *watches, on_cells)
                    if suits_cells
                    else solve_probed(task, plan, *watches)
                )
        fits = len(history.columns["units"])
        return replace(
            result,
            description=result.description | {"fits": fits},
            history=history.columns,
            lesson=result.lesson if problem.spec.time else result.lesson or history.lesson,
        )


class History:
    """The record of one solve's fits, which also goes to the progress line."""

    def __init__(self, run: Run):
        self.run, self.started, self.lesson = run, time.perf_counter(), run.lesson
        self.columns: dict[str, list[float]] = {"seconds": [], "units": [], "residual": [], "estimate": []}

    def _entered(self, units: int, residual: float, error: float) -> str:
        """Add a row, and return its line of progress."""
        row = time.perf_counter() - self.started, units, residual, error
        for column, value in zip(self.columns.values(), row, strict=True):
            column.append(float(value))
        return f"{units} basis functions, error about {error:.0e}"

    def add_on_cells(self, last: CellRound | Pass) -> None:
        return self.add_step(last) if isinstance(last, Pass) else self.add_cells(last)

    def add_cells(self, last: CellRound) -> None:
        """On cells, the predicted error stands for the residual."""
        found = last.estimate
        keep_cells(self.run, last)
        space = found.fit.system.space
        line = self._entered(space.size, found.prediction, found.error)
        if self.run.preview and found.fit.eigenvalues is None:
            bundle = space.field(found.fit.on_cells[0])
            line += self.run.preview(together(tuple(bundle[j] for j in range(found.sizes.shape[1]))))
        self.run.progress(line)

    def add_step(self, own: Pass) -> None:
        """In time, the distance to the nearer companion stands for the residual and the error."""
        last, units = own.pieces[-1], own.tracks[0].lines.size * own.stages
        distance = float(np.sqrt(np.nan_to_num(last.squares[1] / last.squares[0]).max()))
        time = own.sections.problem.frame.user_time(own.time)
        share = (own.time - own.first) / (1 - own.first)
        keep_position(self.run, own.sections.rng, "steps", own.position())
        self.run.progress(
            f"{self._entered(units, distance, distance)}, at t = {time:.4g}, {share:.0%} of the span"
        )

    def add(self, rounds: Sequence[Round]) -> None:
        found = rounds[-1].estimate
        size, units = found.size or 1.0, found.fit.units
        line = self._entered(units, found.residual / size, found.error / size)
        if isinstance(found.fit, Fit) and found.fit.problem.setting.timed:
            line += f", {found.fit.collocation.window[0]:.0%} of the span done"
        self.run.progress(line)
        self.lesson = Lesson(rounds[-1].plan.restarted(), found.amplification * found.settled)

    def add_and_keep(self, rounds: Sequence[Round]) -> None:
        keep_plan(self.run, rounds)
        self.add(rounds)


def explain(problem: Problem) -> list[str]:
    """The families of units that the default method starts with, and the reason for each."""
    if problem.pencil:
        return [f"cells, with inverse iteration for {problem.pencil.count} mode(s)"]
    if not problem.is_linear_scalar and not problem.statement.suits_cells:
        return ["Newton's method, with a linear problem for each step"]
    if not problem.is_linear_scalar and problem.spec.time is not None:
        return ["steps of Radau's method" + ("" if problem.setting.is_ordinary else ", on cells")]
    if not problem.is_linear_scalar:
        return ["cells: one linear system" if problem.statement.is_linear else "cells, with Newton's method"]
    if reason := reason_for_cells(problem):
        return [f"cells: {reason}"]
    window = (0.0, first_window(problem) if problem.setting.timed else 1.0)
    lines = []
    for family in offer(Stage(problem, 1e-6, window)):
        region = f" in region {family.region + 1}" if len(problem.regions) > 1 else ""
        asleep = "" if family.resolutions[0].start else " (only if fitting stalls)"
        lines.append(f"{family.name}{region}: {family.reason}{asleep}")
    return lines
