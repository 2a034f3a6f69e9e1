"""One linear equation on a network, steady or in time, with the audit of its data and of its flux.

Where a mode may hide, the probe problem is solved first, and the problem starts from the probe's plan.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pinnwright.clock import OutOfTime, until
from pinnwright.contract import Result, with_doubts
from pinnwright.language import nodes
from pinnwright.language.calculus import expanded, smooth_part
from pinnwright.linalg.team import now
from pinnwright.networks.collocation.constraints import spread_evenly
from pinnwright.networks.fitting.balance import loses_flux
from pinnwright.networks.fitting.estimate import NetworkRound
from pinnwright.networks.fitting.hidden_modes import has_hidden_growth, is_plain_diffusion, may_hide_a_mode
from pinnwright.networks.fitting.least_squares import constraints_at
from pinnwright.networks.fitting.levels import Levels
from pinnwright.networks.fitting.loop import first_plan
from pinnwright.networks.fitting.steady import settle
from pinnwright.networks.fitting.task import Outgrown, Plan, Task
from pinnwright.networks.fitting.windows import march
from pinnwright.networks.units.family import Stage
from pinnwright.problem.balance_law import equations_with_fluxes
from pinnwright.problem.probe import probe_of
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Constraint
from pinnwright.verification.data_audit import BRIEF, UNSEARCHED, unseen_data

PROBE_TOL = 3e-3  # a mode that is missing leaves more than this unmatched, unless it is very narrow
PROBE_TIME = 0.6  # of what is left; the problem itself then starts from a plan that is nearly enough
SURVEY = 1000  # points, where a network's own are not drawn
FED = (
    "A condition or the damping feeds the solution, so an error too small to see may grow greatly. "
    "Check their signs, or shorten the span."
)
UNMATCHED_FLUX = "A flux has another formula on each of two periodic faces, which a network cannot match."
UNPROBED = (
    "The equation may amplify an error greatly, as it does near an eigenvalue or where a drift traps. "
    "A trial with a general source, which would tell, did not converge."
)
LOST_FLUX = "The fit does not conserve what the equation conserves, and there was no time to mend that."


def solve_probed(task: Task, plan: Plan | None) -> Result:
    """Solve on one network, after a probe if a mode may hide. `plan` is one to resume from.

    The fit that an `Outgrown` falls back on has yet to be `audited`.
    """
    doubts = [FED] * has_hidden_growth(task.problem) + [UNMATCHED_FLUX] * has_unmatched_flux(task.problem)
    with until(task.run.cutoff):
        constraints = [] if doubts else _surveyed(task)
    if not (constraints and may_hide_a_mode(task.problem, constraints)):
        return with_doubts(audited(task, _solve(task, plan)), doubts)
    plans: list[Levels] = []

    def note(rounds: Sequence[NetworkRound]) -> None:
        plans.append(rounds[-1].plan)
        task.run.progress(f"{rounds[-1].estimate.fit.space.size} basis functions, on a trial source")

    run = replace(
        task.run, tol=PROBE_TOL, warm_start=None, deadline=now() + PROBE_TIME * task.run.seconds_left
    )
    stage = Stage(probe_of(task.problem, task.rng), PROBE_TOL)
    try:
        probe = Task(stage, run, task.rng, PROBE_TOL, can_hand_over=task.can_hand_over, watch=note)
        trial = _solve(probe, plan).evidence
    except Outgrown:
        raise Outgrown from None  # with no fallback, since the fit was of the probe
    assert trial is not None
    error = trial.relative_error
    has_converged = trial.singularity is not None or (error is not None and error <= 2 * PROBE_TOL)
    if task.can_hand_over and not (has_converged or trial.stopped == "interrupt"):
        raise Outgrown
    if has_converged and plans and task.run.warm_start is None:
        plan = plans[-1].restarted()
    if trial.stopped == "interrupt":
        task = replace(task, run=replace(task.run, deadline=now()))
    result = audited(task, _solve(task, plan))
    assert result.evidence is not None
    if has_converged or result.evidence.singularity:
        return result
    return with_doubts(result, [UNPROBED], trial.stopped)


def has_unmatched_flux(problem: Problem) -> bool:
    """Whether a diffusivity, or the rest of a typed flux, differs between two periodic faces."""
    if not problem.periodic_axes:
        return False
    parts = nodes.occurrences(
        "derivative", [node for _, node in equations_with_fluxes(problem.spec, problem.setting)]
    )
    fluxes = [(own.value, smooth_part(expanded(own.args[0]))) for own in parts]
    fluxes += [(axes[0], own) for axes, own in problem.equation.form.coefficients.items() if len(axes) == 2]
    return not all(problem.statement.repeats(flux, axis) for axis, flux in fluxes)


def _surveyed(task: Task) -> list[Constraint]:
    """Constraints that show the operator, or none. Time and high dimension have formulas for that."""
    problem, rng = task.problem, np.random.default_rng(task.run.seed)
    if problem.setting.timed or problem.setting.is_high or is_plain_diffusion(problem):
        return []
    if not problem.features:
        return spread_evenly(problem, SURVEY, rng)
    return constraints_at(replace(task, rng=rng), Levels().layout(task).densities)


def _solve(task: Task, plan: Plan | None) -> Result:
    return march(task, plan) if task.problem.setting.timed else settle(task, plan or first_plan(task))


def audited(task: Task, result: Result) -> Result:
    """Return the fit, doubted if it lacks some of the data or loses flux."""
    problem, evidence, doubts = task.problem, result.evidence, [UNSEARCHED]
    assert evidence is not None
    with contextlib.suppress(OutOfTime, KeyboardInterrupt), until(max(task.run.cutoff, now() + BRIEF)):
        doubts = unseen_data(problem, result.field, evidence.checks)
    has_flux = not (problem.setting.timed or evidence.singularity or evidence.relative_error is None)
    if has_flux and problem.statement.suits_cells and loses_flux(problem, evidence.checks[0], evidence.error):
        doubts.append(LOST_FLUX)
    return with_doubts(result, doubts)
