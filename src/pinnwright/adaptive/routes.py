"""A problem in up to three dimensions of space: one network if it suits and finishes soon, and else the cells."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pinnwright.adaptive.cell_rounds import CellPlan, Context
from pinnwright.adaptive.handover import error_of, is_final, reason_for_cells, too_intricate
from pinnwright.adaptive.on_march import march
from pinnwright.adaptive.on_modes import settle_modes
from pinnwright.adaptive.on_newton import settle_by_newton
from pinnwright.adaptive.probing import solve_probed
from pinnwright.adaptive.resuming import holds_position
from pinnwright.adaptive.task import Outgrown, Plan, Task, Watch
from pinnwright.cells.newton import Diverged
from pinnwright.cells.tiling import TooIntricate
from pinnwright.clock import OutOfTime, until
from pinnwright.contract import Result, Run
from pinnwright.errors import ProblemError
from pinnwright.linalg import team
from pinnwright.problem.problem import Problem
from pinnwright.problem.space_time import has_moving_seams

USEFUL = 0.1  # a fit with a larger error hardly shows the solution
BARELY = 1e-3  # an error that grading leaves only at a pole that is barely integrable, and never by rounding
TOO_LARGE = "The coarsest cells that follow this geometry do not fit in this machine's memory."


def settle_on_cells(
    problem: Problem, run: Run, rng: np.random.Generator, plan: object, watch: Callable[[Any], None]
) -> Result:
    """From the `plan`, if it is one of cells. Raises OutOfTime, or Diverged if Newton's method gets nowhere."""
    try:
        with np.errstate(all="ignore"):
            if problem.spec.time is not None and not has_moving_seams(problem.statement, problem):
                return march(problem, run, rng, watch)
            context = Context(problem, run, rng, watch)
            with until(run.cutoff):
                first = context.resumed(plan) if isinstance(plan, CellPlan) else context.first_plan()
            if problem.pencil:
                return settle_modes(context, first, problem.pencil)
            return settle_by_newton(context, first)
    except TooIntricate:
        raise too_intricate(problem) from None
    except MemoryError:
        raise ProblemError(TOO_LARGE) from None


def solve_on_either(
    task: Task,
    plan: Plan | CellPlan | None,
    watch: Watch,
    watch_and_keep: Watch,
    on_cells: Callable[[Any], None],
) -> Result:
    """For one linear equation. `plan` is one to resume from."""
    problem, network, outgrown = task.problem, None, Outgrown()
    own_plan = None if isinstance(plan, CellPlan) else plan
    if not (isinstance(plan, CellPlan) or holds_position(task.run, "steps") or reason_for_cells(problem)):
        is_large = team.size() > 1 or task.run.device == "gpu"  # these speed up a network, and not cells
        try:
            network = solve_probed(replace(task, can_hand_over=not is_large), own_plan, watch, watch_and_keep)
        except Outgrown as cause:
            outgrown = cause
        if network and is_final(task, network):
            return network
    try:
        cells = settle_on_cells(problem, task.run, task.rng, plan, on_cells)
    except (OutOfTime, KeyboardInterrupt, Diverged, ProblemError):
        if not (network or outgrown.fallback):
            raise
        return network or outgrown.fallback()  # type: ignore[misc]
    assert cells.evidence is not None
    if cells.evidence.singularity or _shortfall(cells)[0] <= task.run.tol:
        return cells
    has_stalled = cells.evidence.stopped == "stall" and error_of(cells) > BARELY
    if has_stalled and not problem.setting.timed and problem.laws.has_pole:
        return cells  # What the smallest cells miss of a pole, a network's samples miss too.
    if outgrown.fallback and _shortfall(cells)[0] > outgrown.error and not cells.evidence.doubts:
        network = outgrown.fallback()
    return min(filter(None, [cells, network]), key=_shortfall)


def _shortfall(result: Result) -> tuple[float, float]:
    """One that covers only a part of the span is worth no more than a rough one that covers all of it."""
    missing = 0.0 if result.evidence is None else 1 - result.evidence.reached
    return max(error_of(result), USEFUL if missing else 0.0), missing
