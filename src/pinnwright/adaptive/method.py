"""The default method: a network, or a tree of cells, that grows until its error is within the tolerance."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pinnwright.adaptive.routes import reason_for_cells, settle_on_cells, solve_on_either
from pinnwright.adaptive.sharp_laws import fit_smoothed
from pinnwright.cells.rounds import CellPlan, Round
from pinnwright.cells.transient.march import Pass
from pinnwright.contract import MARGIN, Result, Run, WarmStart
from pinnwright.fields.composite import Unknowns, together
from pinnwright.fields.sources import of_field
from pinnwright.linalg.threads import blas_threads
from pinnwright.networks.collocation.fits import NetworkFit
from pinnwright.networks.fitting.loop import NetworkSteps, adapt, first_plan
from pinnwright.networks.fitting.newton import newton_on_network
from pinnwright.networks.fitting.noisy import noisy_result
from pinnwright.networks.fitting.probing import solve_probed
from pinnwright.networks.fitting.task import NetworkRound, Task
from pinnwright.networks.fitting.windows import first_window
from pinnwright.networks.units.dictionary import offer
from pinnwright.networks.units.family import Stage
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Source
from pinnwright.resuming import keep_position, kept_state, offer_state


@dataclass(frozen=True)
class Adaptive:
    """Chooses its units, points and windows of time by itself; `tol` is its only knob."""

    name = "adaptive"

    def fit(self, problem: Problem, run: Run) -> Result:
        """Solve on one network or on cells, as the problem's kind decides, and keep the history of the fits."""
        if problem.sharp_tests:
            return fit_smoothed(self.fit, problem, run)
        rng, history = np.random.default_rng(run.seed), History(run)
        with blas_threads(1):  # large factorisations take all the cores back
            suits_cells = problem.statement.suits_cells
            on_cells = history.add_on_cells
            if not problem.is_linear_scalar and suits_cells:
                cells, start = kept_cells(run, problem)
                own = replace(run, start=start or run.start)
                result = settle_on_cells(
                    problem, own, rng, run.warm_start.plan if run.warm_start else cells, on_cells
                )
            elif not problem.is_linear_scalar:
                result = newton_on_network(problem, run, rng, history.add)
            elif problem.statement.noisy_texts:
                task = Task(Stage(problem, run.tol), run, rng, tolerance=0.0)
                result = noisy_result(
                    task, adapt(NetworkSteps(task), first_plan(task), history.add, run.cutoff).rounds[-1]
                )
            else:
                plan, settled = kept_plan(run) if run.warm_start is None else run.warm_start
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
            warm_start=result.warm_start if problem.spec.time else result.warm_start or history.warm_start,
        )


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
        """Record a round on cells, where the predicted error stands for the residual."""
        found = last.estimate
        keep_cells(self.run, last)
        space = found.fit.system.space
        line = self._entered(space.size, found.prediction, found.error)
        if self.run.preview and found.fit.eigenvalues is None:
            bundle = space.field(found.fit.on_cells[0])
            line += self.run.preview(together(tuple(bundle[j] for j in range(found.sizes.shape[1]))))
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
        size, units = found.size or 1.0, found.fit.units
        line = self._entered(units, found.residual / size, found.error / size)
        if isinstance(found.fit, NetworkFit) and found.fit.problem.setting.timed:
            line += f", {found.fit.collocation.window[0]:.0%} of the span done"
        self.run.progress(line)
        self.warm_start = WarmStart(rounds[-1].plan.restarted(), found.amplification * found.settled)

    def add_and_keep(self, rounds: Sequence[NetworkRound]) -> None:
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


def keep_plan(run: Run, rounds: Sequence[NetworkRound]) -> None:
    """Offer the best plan of a steady problem so far."""
    plan, found = min(rounds, key=lambda kept: kept.estimate.fit.training)
    settled = found.amplification if found.settled and not found.fit.near_nulls else 0.0
    plan = plan.restarted()
    offer_state(run, f"at {found.fit.units:,} basis functions", plan=plan, settled=settled)


def kept_plan(run: Run) -> tuple[Any, float]:
    """Return the checkpoint's plan, and the amplification that it had settled on."""
    state = kept_state(run, "plan")
    return state.get("plan"), state.get("settled", 0.0)


def keep_cells(run: Run, last: Round) -> None:
    """Offer the last cells of a steady problem, and a nonlinear one's solution on them."""
    found, system = last.estimate, last.estimate.fit.system
    start = None if system.is_linear else system.space.field(found.fit.on_cells[0, :, : found.sizes.shape[1]])
    offer_state(
        run,
        f"at {system.space.size:,} basis functions",
        plan=replace(last.plan, history=found.history),
        settled=0.0,
        start=start,
    )


def kept_cells(run: Run, problem: Problem) -> tuple[CellPlan | None, Source | None]:
    """Return the checkpoint's cells, and a nonlinear problem's solution on them."""
    state = kept_state(run, "plan")
    start = state.get("start")
    if start is None:
        return state.get("plan"), None
    fields = Unknowns(tuple(start[j] for j in range(problem.setting.count)))
    return state["plan"], of_field(fields, problem.frame, problem.frame)
