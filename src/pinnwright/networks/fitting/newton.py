"""Newton's method where there are too many coordinates for cells: each step is a linear problem, solved as any is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.clock import OutOfTime
from pinnwright.contract import OTHERS, Result, Run, error_of, with_doubts
from pinnwright.errors import Diverged, ProblemError
from pinnwright.fields.sources import of_field
from pinnwright.language.evaluation import values
from pinnwright.linalg.team import now
from pinnwright.networks.fitting.estimate import NetworkRound
from pinnwright.networks.fitting.probing import solve_probed
from pinnwright.networks.fitting.task import Plan, Task
from pinnwright.networks.units.family import Stage
from pinnwright.problem.linearised import Linearised, as_formula
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Rows
from pinnwright.verification.verdict import largest_residual

SURVEY = 1000  # points, at which two steps are compared
FIRST_TOL = 0.03  # of the first step, whose start is no better
AHEAD = 0.3  # times the change that is expected next: a step is solved no better
MOST_GAIN = 4.0  # from step to step: the slopes of a rough state make the next problem rough too
OF_TOL = 0.9  # the last step's share; the rest is for Newton's remainder
EARLY_TIME = 0.25  # of what is left, for a step that is not meant to be the last
MOST_STEPS = 30
PATIENCE = 3  # steps that are as near as their networks can show, and still short of the tolerance
SAFETY = 2.0  # on the next change, which is foreseen from the last two
UNCONVERGED = (
    "Newton's method did not settle: its last step changed the solution by {:.0%}. Give a nearer `guess`."
)


def newton_on_network(task: Task) -> Result:
    """Solve a nonlinear problem in high dimension, with a linear problem for each of Newton's steps.

    Raises Diverged if no step can be made.
    """
    problem, run = task.problem, task.run
    frame, points = problem.frame, problem.setting.scatter(SURVEY)
    state = problem.starts[0][0] if run.start is None else as_formula(run.start, frame)
    surveyed: Array = values(state, frame.to_user(points))
    results: list[Result] = []
    changes: list[float] = []  # by each step, relative to the solution's size
    plan, tol, stalls = None, FIRST_TOL, 0
    for _ in range(MOST_STEPS):
        tol = max(OF_TOL * run.tol, tol / MOST_GAIN, min(FIRST_TOL, AHEAD * _next_change(changes)))
        is_last = tol <= OF_TOL * run.tol
        seconds = (1 - EARLY_TIME if is_last else EARLY_TIME) * run.seconds_left
        try:
            own = replace(run, tol=tol, deadline=now() + seconds, checkpoint=None, warm_start=None)
            result, plan = _step(Linearised(problem, state), own, plan, task)
        except (OutOfTime, KeyboardInterrupt):
            if not results:
                raise
            break
        except ProblemError:  # the last step left the range of a function
            break
        state = as_formula(of_field(result.field, frame, frame), frame)
        evidence = result.evidence
        assert evidence is not None
        step = result.field.apply(Rows.derivative(points)) - surveyed
        surveyed = surveyed + step
        changes.append(float(np.sqrt(np.mean(step**2)) / (evidence.size or 1.0)))
        results.append(_with_remainder(problem, result, changes, points, step))
        error, left = evidence.relative_error, _next_change(changes)
        if run.seconds_left <= 0 or evidence.stopped == "interrupt" or not np.isfinite(left):
            break
        if error is not None and is_last and left < AHEAD * error:
            stalls += 1
        if stalls >= PATIENCE or (error is not None and error + left <= run.tol):
            break
    if not results:
        raise Diverged
    return min(reversed(results), key=error_of)


def _next_change(changes: Sequence[float]) -> float:
    if len(changes) < 2:
        return changes[-1] if changes else np.inf
    return changes[-1] * min(1.0, SAFETY * changes[-1] / (changes[-2] or 1.0))


def _with_remainder(
    problem: Problem, result: Result, changes: Sequence[float], points: Array, last_step: Array
) -> Result:
    """The evidence on the last linear problem, with what the steps not taken would change."""
    evidence, left = result.evidence, _next_change(changes)
    assert evidence is not None
    uncertainty = evidence.uncertainty
    if uncertainty is not None:
        at_a_point = left / (changes[-1] or 1.0) * float(np.abs(last_step).max())
        uncertainty = replace(uncertainty, pointwise=uncertainty.pointwise + at_a_point)
    evidence = replace(
        evidence,
        error=evidence.error + left * evidence.size,
        uncertainty=uncertainty,
        largest=largest_residual(problem, evidence),
        checks=[],
        singularity=None,
        survey=(points, np.full(len(points), 1 / len(points))),
    )
    description = result.description | {"newton steps": len(changes)}
    result = replace(result, evidence=evidence, description=description, notes=(*result.notes, OTHERS))
    return with_doubts(result, [] if left < FIRST_TOL else [UNCONVERGED.format(changes[-1])])


def _step(linear: Linearised, run: Run, plan: Plan | None, whole: Task) -> tuple[Result, Plan | None]:
    """Take one of Newton's steps. The network that ended its first window comes too, for the next to start from."""
    reached = plan

    def note(rounds: Sequence[NetworkRound]) -> None:
        nonlocal reached
        best = min(rounds, key=lambda kept: kept.estimate.residual)
        if best.estimate.fit.collocation.window[0] == 0:
            reached = best.plan.restarted()
        whole.watch(rounds)

    result = solve_probed(Task(Stage(linear, run.tol), run, whole.rng, run.tol, watch=note), plan)
    assert result.evidence is not None
    doubts = []
    if linear.unresolved:
        doubts.append(linear.unresolved)
    if result.evidence.singularity:
        doubts.append("Linearised there, the problem is singular.")
    return with_doubts(result, doubts), reached
