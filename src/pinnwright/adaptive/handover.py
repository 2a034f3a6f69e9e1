"""A problem starts on one network, which is quickest where it works, and goes on to cells where not."""

from dataclasses import replace

import numpy as np

from pinnwright.adaptive.marching import march
from pinnwright.adaptive.network import first_plan
from pinnwright.adaptive.steady import settle
from pinnwright.adaptive.task import Outgrown, Plan, Task, Watch
from pinnwright.cells.tiling import MOST_TILES
from pinnwright.contract import Result
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.drawn import Drawn
from pinnwright.geometry.shapes import Primitive
from pinnwright.geometry.slits import slits_of
from pinnwright.geometry.solids import Prism, Turned
from pinnwright.problem.cores import cores_of
from pinnwright.problem.problem import Problem
from pinnwright.problem.sudden_start import starts_suddenly
from pinnwright.units.sines import string_speed
from pinnwright.verification.balance import loses_flux
from pinnwright.verification.coverage import unseen_parts
from pinnwright.verification.trapping import has_hidden_growth

MOST_SIDES = {1: 80, 2: 48, 3: 30}  # by dimension; no network has solved a shape with more
MOST_MOMENTS = 20  # at which the data of a string change. A network starts afresh at each
BEYOND_CELLS = 1e-7  # where rounding stops a network at a smaller error, cells do no better
LOST_FLUX = "The fit does not conserve what the equation conserves, and there was no time to mend that."


def reason_for_cells(problem: Problem) -> str:
    """Why one network is not even tried; empty if it is."""
    setting = problem.setting
    if not problem.statement.suits_cells:
        return ""
    if problem.spec.perturbed:
        return "its derivatives by some numbers are wanted"
    if any(isinstance(part, Drawn) for part in map(_innermost, setting.domain.primitives)):
        return "its shape is drawn"
    if problem.contacts:
        return "the solution jumps inside the domain"
    if cores_of(setting) or problem.statement.has_delta:
        return "it has a point source, a sheet or an impulse"
    if problem.material_switches or len(problem.regions) > 1:
        return "it has several materials or parts, or its equation holds a table"
    if len(slits_of(setting.body.shape)):
        return "the domain has a slit"
    if len(problem.sides) > MOST_SIDES[min(3, setting.dim)]:
        return f"its boundary has {len(problem.sides)} pieces"
    if problem.features:
        return f"{quote(problem.features[0].text)} is sharp"
    return _reason_in_time(problem) if setting.timed else ""


def _innermost(part: Primitive) -> Primitive:
    if isinstance(part, Prism | Turned):
        return _innermost(part.base if isinstance(part, Prism) else part.part)
    return part


def _reason_in_time(problem: Problem) -> str:
    if has_hidden_growth(problem) or problem.statement.has_store:
        return "a condition stores or feeds it, or the damping feeds it"
    if string_speed(problem):  # whose kinks the network follows
        return f"its data change at {len(problem.moments)} moments" * (len(problem.moments) > MOST_MOMENTS)
    if problem.moments or problem.initial_switches or problem.data_switches:
        return "its data change formula"
    is_sudden = problem.equation.type == "parabolic" and starts_suddenly(problem)
    return "it starts suddenly" * is_sudden


def solve_on_network(task: Task, plan: Plan | None, watch: Watch, watch_and_keep: Watch) -> Result:
    """`plan` is one to resume from. A march through windows keeps its own position, and so is only watched."""
    problem = task.problem
    if problem.contacts:
        problem.contacts[0].refuse("`jump` cannot go with `samples`.")

    def audited(network: Result) -> Result:
        return _audited(problem, network) if problem.statement.suits_cells else network

    try:
        if problem.setting.timed:
            return audited(march(problem, task.run, task.rng, watch, task.can_hand_over, plan))
        return audited(settle(task, plan or first_plan(task), watch_and_keep))
    except Outgrown as cause:
        raise cause.then(audited) from None


def too_intricate(problem: Problem) -> ProblemError:
    return ProblemError(
        f"The domain {quote(problem.spec.domain)} and its materials need more than the limit of "
        f"{MOST_TILES[problem.setting.space_dim]:,} cells. Solve a part of it, or use a symmetry."
    )


def _audited(problem: Problem, network: Result) -> Result:
    """With the doubts that only cells can lift."""
    evidence = network.evidence
    assert evidence is not None
    doubts = unseen_parts(problem, evidence.checks)
    can_audit_flux = not (problem.setting.timed or evidence.singularity or evidence.relative_error is None)
    if can_audit_flux and loses_flux(problem, evidence.checks[0], evidence.error):
        doubts += (LOST_FLUX,)
    return replace(network, evidence=replace(evidence, doubts=evidence.doubts + doubts))


def is_final(task: Task, network: Result) -> bool:
    evidence = network.evidence
    assert evidence is not None
    cells_may_help = BEYOND_CELLS < error_of(network) < np.inf
    is_exhausted = evidence.stopped == "rounding" and not cells_may_help
    if (is_exhausted or evidence.stopped == "interrupt") and not evidence.doubts:
        return True
    is_done = evidence.singularity is not None or error_of(network) <= task.run.tol
    return is_done and not evidence.doubts


def error_of(result: Result) -> float:
    error = None if result.evidence is None else result.evidence.relative_error
    return np.inf if error is None else error
