"""The default method on a steady coupled problem: Newton's method, and continuation in the load where that fails."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pinnwright.adaptive.loop import Outcome, adapt
from pinnwright.adaptive.newton_results import result_of
from pinnwright.adaptive.newton_steps import Ground, NewtonSteps
from pinnwright.adaptive.task import MARGIN, Watch
from pinnwright.adaptive.tiling import Tiling, completed, tiling_of_degree
from pinnwright.cells.mosaic import Mosaic
from pinnwright.clock import OutOfTime, until
from pinnwright.contract import Result
from pinnwright.errors import ProblemError
from pinnwright.language.nodes import Node
from pinnwright.linalg.least_squares import keep_to
from pinnwright.newton.jacobian import Diverged
from pinnwright.newton.sources import of_formulas, of_mosaic
from pinnwright.problem.rows import Source
from pinnwright.verification.cell_estimate import cell_errors

DIRECT_JACOBIANS, STEP_JACOBIANS = 30, 8  # a step in the load that needs more is too long
ON_THE_WAY = 0.01  # the error of a solution under a part of the load, from which the next starts
FIRST_STEP, LEAST_STEP = 0.1, 0.002  # of the load
GROWING, SHRINKING = 2.0, 3.0
LOST = 0.1  # a larger error, when Newton's method fails on finer cells, shows that the coarse ones had no solution
SUSPECT = 0.01  # and past this one they may have a solution, but far from the problem's own
UNCONFIRMED = "Finer cells have no solution near this one."


def settle_by_newton(ground: Ground, watch: Watch) -> Result:
    problem, run = ground.problem, ground.run
    with until(run.cutoff):
        plan = tiling_of_degree(ground.terrain, ground.landmarks, ground.features, ground.first_degree)
        if run.lesson:
            plan = completed(list(run.lesson.plan.tiles), ground.terrain, ground.landmarks, ground.features)
    starts = [of_formulas(start, problem.frame) for start in problem.starts]
    for start in [run.start, *starts] if run.start else starts:
        if outcome := _tried(ground, 1.0, problem.starts[0], start, plan, DIRECT_JACOBIANS, watch):
            return _result(ground, outcome)
    share, reached = 0.0, None
    with contextlib.suppress(OutOfTime, KeyboardInterrupt):
        for formulas, start in zip(problem.starts, starts, strict=True):
            step = FIRST_STEP
            while step > LEAST_STEP and share < 1:
                keep_to(run.deadline)
                outcome = _tried(ground, min(1.0, share + step), formulas, start, plan, STEP_JACOBIANS, watch)
                if outcome is None:
                    step /= SHRINKING
                    continue
                share, step = min(1.0, share + step), min(GROWING * step, 1 - share - step)
                reached, plan = outcome, outcome.best.plan
                start = of_mosaic(outcome.best.estimate.fit.cells.field, problem.frame)
                if outcome.stop.reason in ("time", "interrupt"):
                    break
                if 1 - share <= 2 * LEAST_STEP:  # so that a small remainder of the load is still tried
                    step = max(step, 2 * LEAST_STEP)
            if reached:
                break
    if reached is None:
        raise Diverged
    if share == 1:
        return _result(ground, reached)
    doubt = (
        f"Newton's method only came to {np.floor(1000 * share) / 10:g}% of the load, and the values are those there. "
        "Beyond it there may be no solution, as past a fold."
    )
    return _result(ground, reached, doubt)


def _tried(
    ground: Ground,
    share: float,
    formulas: Sequence[Node],
    start: Source,
    plan: Tiling,
    most_jacobians: int,
    watch: Watch,
) -> Outcome | None:
    """The loop under a `share` of the load that the `formulas` leave. None if Newton's method fails."""
    problem = ground.coupled if share == 1 else ground.coupled.loaded(share, formulas)
    goal = MARGIN * ground.run.tol if share == 1 else ON_THE_WAY
    steps = NewtonSteps(
        ground, problem, start, goal, most_jacobians, lesson=ground.run.lesson if share == 1 else None
    )
    try:
        outcome = adapt(steps, plan, watch, ground.run.cutoff)
    except Diverged:
        return None
    except ProblemError:  # the start is outside the range of a table
        if share == 1 and len(ground.problem.starts) == 1:
            raise
        return None
    has_failed = outcome.stop.reason in ("diverged", "stall", "singular") and not problem.is_linear
    is_lost = outcome.best.estimate.error > LOST or not outcome.best.estimate.is_believed
    return None if has_failed and is_lost else outcome


def _result(ground: Ground, outcome: Outcome, doubt: str = "") -> Result:
    found, stop = outcome.best.estimate, outcome.stop
    errors = cell_errors(replace(found.cells, unsolved=found.fit.unsolved), ground.rng)
    assert isinstance(errors.spread, Mosaic)
    if stop.reason == "diverged" and found.error > SUSPECT and not doubt:
        doubt = UNCONFIRMED
    stopped = "diverged" if doubt and stop.reason not in ("time", "interrupt") else stop.reason
    return result_of(
        ground, found.fit.cells.field, errors.spread, errors.error, [outcome.best], stopped, doubt
    )
