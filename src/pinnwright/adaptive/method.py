"""The default method: a network, or a tree of cells, that grows until its error is within the tolerance."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pinnwright.adaptive.routes import reason_for_cells, settle_on_cells, solve_on_either
from pinnwright.adaptive.sharp_laws import fit_smoothed
from pinnwright.cells.rounds import Round
from pinnwright.cells.transient.march import Pass
from pinnwright.contract import MARGIN, Result, Run, WarmStart, with_doubts
from pinnwright.errors import quote
from pinnwright.fields.composite import Unknowns, together
from pinnwright.fields.sources import of_field
from pinnwright.linalg.threads import blas_threads
from pinnwright.networks.fitting.estimate import NetworkRound
from pinnwright.networks.fitting.hidden_modes import turning_conditions
from pinnwright.networks.fitting.newton import newton_on_network
from pinnwright.networks.fitting.noisy import fit_samples
from pinnwright.networks.fitting.probing import solve_probed
from pinnwright.networks.fitting.task import Task
from pinnwright.networks.fitting.windows import first_window
from pinnwright.networks.units.dictionary import offer
from pinnwright.networks.units.family import Stage
from pinnwright.problem.problem import Problem
from pinnwright.resuming import keep_position, kept_state, offer_state

TURNING = (
    "The derivative in {} turns through the boundary's own direction, so the problem may have many solutions "
    "or none. Give a derivative that points out everywhere, such as `dn`."
)


@dataclass(frozen=True)
class Adaptive:
    """Chooses its units, points and windows of time by itself; `tol` is its only knob."""

    name = "adaptive"

    def fit(self, problem: Problem, run: Run) -> Result:
        """Solve on one network or on cells, as the problem's kind decides, and keep the history of the fits."""
        if problem.sharp_tests:
            return fit_smoothed(self.fit, problem, run)
        history = History(run)
        with blas_threads(1):  # large factorisations take all the cores back
            result = _solved(problem, run, history)
        if result.evidence and not (result.evidence.singularity or problem.setting.is_high):
            result = with_doubts(
                result, [TURNING.format(quote(text)) for text in turning_conditions(problem)][:1]
            )
        return replace(
            result,
            description=result.description | {"fits": len(history.columns["units"])},
            history=history.columns,
            warm_start=result.warm_start if problem.spec.time else result.warm_start or history.warm_start,
        )


def _solved(problem: Problem, run: Run, history: History) -> Result:
    """Take the problem's route, from the plan of a warm start or of a checkpoint if there is one."""
    rng, suits_cells = np.random.default_rng(run.seed), problem.statement.suits_cells
    task = Task(Stage(problem, run.tol), run, rng, MARGIN * run.tol, watch=history.add)
    if not (problem.is_linear_scalar or suits_cells):
        return newton_on_network(task)
    if problem.statement.noisy_texts:
        return fit_samples(task)
    kept = {} if run.warm_start and problem.is_linear_scalar else kept_state(run, "plan")
    plan, settled = run.warm_start or (kept.get("plan"), kept.get("settled", 0.0))
    if not problem.is_linear_scalar:
        if (start := kept.get("start")) is not None:
            fields = Unknowns(tuple(start[j] for j in range(problem.setting.count)))
            run = replace(run, start=of_field(fields, problem.frame, problem.frame))
        return settle_on_cells(problem, run, rng, plan, history.add_on_cells)
    # A march offers its own position to the checkpoint.
    task = replace(
        task, settled=settled, watch=history.add if problem.setting.timed else history.add_and_keep
    )
    return solve_on_either(task, plan, history.add_on_cells) if suits_cells else solve_probed(task, plan)


class History:
    """The record of one solve's fits, which also goes to the progress line."""

    def __init__(self, run: Run):
        self.run, self.started, self.warm_start = run, time.perf_counter(), run.warm_start
        self.columns: dict[str, list[float]] = {"seconds": [], "units": [], "residual": [], "estimate": []}

    def _entered(self, units: int, residual: float, error: float) -> str:
        """Add a row, and return its line of progress."""
        row = time.perf_counter() - self.started, units, residual, error
        for column, value in zip(self.columns.values(), row, strict=True):
            column.append(float(value))
        return f"{units} basis functions, error about {error:.0e}"

    def add_on_cells(self, last: Round | Pass) -> None:
        return self.add_step(last) if isinstance(last, Pass) else self.add_cells(last)

    def add_cells(self, last: Round) -> None:
        """Record a round on cells, where the predicted error stands for the residual.

        The checkpoint is offered those cells, and a nonlinear problem's solution on them.
        """
        found, system = last.estimate, last.estimate.fit.system
        space, count, plan = system.space, found.sizes.shape[1], replace(last.plan, history=found.history)
        start = None if system.is_linear else space.field(found.fit.on_cells[0, :, :count])
        offer_state(self.run, f"at {space.size:,} basis functions", plan=plan, settled=0.0, start=start)
        line = self._entered(space.size, found.prediction, found.error)
        if self.run.preview and found.fit.eigenvalues is None:
            bundle = space.field(found.fit.on_cells[0])
            line += self.run.preview(together(tuple(bundle[j] for j in range(count))))
        self.run.progress(line)

    def add_step(self, own: Pass) -> None:
        """Record a step in time, where the distance to the nearer companion stands for the residual and the error."""
        last, units = own.pieces[-1], own.tracks[0].lines.size * own.stages
        distance = float(np.sqrt(np.nan_to_num(last.squares[1] / last.squares[0]).max()))
        time = own.context.problem.frame.user_time(own.time)
        share = (own.time - own.first) / (1 - own.first)
        keep_position(self.run, own.context.rng, "steps", own.position())
        self.run.progress(
            f"{self._entered(units, distance, distance)}, at t = {time:.4g}, {share:.0%} of the span"
        )

    def add(self, rounds: Sequence[NetworkRound]) -> None:
        found = rounds[-1].estimate
        size, units = found.size or 1.0, found.fit.space.size
        line = self._entered(units, found.residual / size, found.error / size)
        if found.fit.problem.setting.timed:
            line += f", {found.fit.collocation.window[0]:.0%} of the span done"
        self.run.progress(line)
        self.warm_start = WarmStart(rounds[-1].plan.restarted(), found.amplification * found.settled)

    def add_and_keep(self, rounds: Sequence[NetworkRound]) -> None:
        """Record a network's round, and offer the best plan so far to the checkpoint."""
        plan, found = min(rounds, key=lambda kept: kept.estimate.fit.training)
        settled = found.amplification if found.settled and not found.fit.near_nulls else 0.0
        offer_state(
            self.run, f"at {found.fit.space.size:,} basis functions", plan=plan.restarted(), settled=settled
        )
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
