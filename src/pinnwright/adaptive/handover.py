"""A problem starts on one network, which is quickest where it works, and goes on to cells where not."""

from dataclasses import replace

import numpy as np

from pinnwright.adaptive.in_space_time import settle_in_space_time
from pinnwright.adaptive.marching import march
from pinnwright.adaptive.network import first_plan
from pinnwright.adaptive.on_slabs import USEFUL, settle_on_slabs
from pinnwright.adaptive.resuming import holds_position
from pinnwright.adaptive.steady import settle
from pinnwright.adaptive.task import STOPS, Outgrown, Plan, Task, Watch
from pinnwright.adaptive.tiling import MOST_TILES, Tiling, TooIntricate, completed, first_tiling
from pinnwright.clock import OutOfTime, until
from pinnwright.contract import Result
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.shapes import Sphere
from pinnwright.geometry.slits import slits_of
from pinnwright.least_squares.system import System
from pinnwright.linalg import team
from pinnwright.problem.cores import cores_of
from pinnwright.problem.problem import Problem
from pinnwright.problem.section import has_section
from pinnwright.verification.balance import loses_flux
from pinnwright.verification.coverage import unseen_parts

MOST_SIDES = {1: 80, 2: 48, 3: 30}  # of all materials, by dimension; no network has solved a shape with more
# By dimension of space. A network starts afresh at each moment, where cells go on.
MOST_MOMENTS = {1: 20, 2: 1, 3: 1}
BEYOND_CELLS = 1e-7  # where rounding stops a network at a smaller error, cells do no better
LOST_FLUX = "The fit does not conserve what the equation conserves, and there was no time to mend that."


def suits_slabs(problem: Problem) -> bool:
    """With one dimension of space, cells in space and time together are quicker, and can follow a characteristic."""
    is_sphere = isinstance(problem.setting.domain, Sphere)
    return (
        problem.setting.space_dim in (2, 3)
        and not (is_sphere or problem.noisy_texts)
        and has_section(problem)
    )


def reason_for_cells(problem: Problem) -> str:
    """Why one network is not even tried; empty if it is."""
    if not (problem.suits_cells or suits_slabs(problem)):
        return ""
    if problem.contacts:
        return "the solution jumps inside the domain"
    if problem.unresolved:
        return "its materials are too many or too intricate for one network each"
    if problem.setting.space_dim == 3 and len(problem.regions) > 1 and not problem.setting.timed:
        return "it is a solid of several materials or parts"
    if len(slits_of(problem.setting.body.shape)):
        return "the domain has a slit"
    if problem.setting.space_dim == 1 and problem.store_starts_apart:
        return "a boundary has an initial value of its own"
    if len(problem.moments) > MOST_MOMENTS[problem.setting.space_dim]:
        return f"its data change at {len(problem.moments)} moments"
    if (suits_slabs(problem) or not problem.setting.timed) and cores_of(problem.setting):
        return "it has a point source or an impulse"
    is_intricate = (
        len(problem.sides) > MOST_SIDES[min(3, problem.setting.dim)] and not problem.constant_is_free
    )
    return f"its boundary and interfaces have {len(problem.sides)} pieces" if is_intricate else ""


def solve_on_either(
    task: Task, plan: Plan | Tiling | None, watch: Watch, watch_and_keep: Watch, skips_network: bool = False
) -> Result:
    """`plan` is one to resume from. A march keeps its own position, and so is only watched."""
    problem, network, outgrown = task.problem, None, Outgrown()

    def on_network(can_hand_over: bool) -> Result:
        if problem.contacts:  # which only cells have
            raise OutOfTime
        first = None if isinstance(plan, Tiling) else plan
        if problem.setting.timed:
            return march(problem, task.run, task.rng, watch, can_hand_over, first)
        return settle(replace(task, can_hand_over=can_hand_over), first or first_plan(task), watch_and_keep)

    def without_cells() -> Result:
        if outgrown.fallback:
            return _audited(problem, outgrown.fallback())
        return network or on_network(can_hand_over=False)

    if not (problem.suits_cells or suits_slabs(problem)):
        if problem.contacts:
            problem.contacts[0].refuse(
                "`jump` cannot go with `samples`, nor in a solid with a material that moves."
            )
        return on_network(can_hand_over=False)
    if not problem.setting.timed:  # `solve_steady` goes on to cells
        try:
            return _audited(problem, on_network(task.can_hand_over))
        except Outgrown as cause:
            raise cause.then(lambda network: _audited(problem, network)) from None
    is_resumed = isinstance(plan, Tiling) or holds_position(task.run, "slabs")
    if not (skips_network or is_resumed or reason_for_cells(problem)):
        is_large = team.size() > 1 or task.run.device == "gpu"  # these speed up a network, and not cells
        try:
            network = _audited(problem, on_network(can_hand_over=not is_large))
        except Outgrown as cause:
            outgrown = cause
        if network and is_final(task, network):
            return network
    has_fit = bool(network or outgrown.fallback)
    try:
        if suits_slabs(problem):
            with np.errstate(all="ignore"):
                cells = settle_on_slabs(task, watch)
        else:
            cells = _on_cells(task, plan, watch_and_keep, must_fit=not has_fit)
    except (OutOfTime, KeyboardInterrupt) as cause:
        if not has_fit and isinstance(cause, KeyboardInterrupt):
            raise
        return without_cells()
    except TooIntricate:
        if problem.setting.timed and not problem.contacts:
            return without_cells()
        raise too_intricate(problem) from None
    if cells is None:
        return without_cells()
    # A singularity that cells find stands, since the network may lack the function that shows it.
    if cells.evidence and cells.evidence.stopped == STOPS["singular"]:
        return cells
    if error_of(cells) > max(task.run.tol, outgrown.error):
        network = without_cells()
    return min(filter(None, [cells, network]), key=_shortfall)


def too_intricate(problem: Problem) -> ProblemError:
    return ProblemError(
        f"The domain {quote(problem.spec.domain)} and its materials need more than the limit of "
        f"{MOST_TILES[problem.setting.dim]:,} cells. Solve a part of it, or use a symmetry."
    )


def _on_cells(task: Task, plan: Plan | Tiling | None, watch: Watch, must_fit: bool) -> Result | None:
    with np.errstate(all="ignore"):
        with until(task.run.cutoff):
            system = System(task.terrain)
            if not isinstance(plan, Tiling):
                plan = first_tiling(task.terrain, system.landmarks, task.problem.features)
            elif task.run.lesson:  # a narrow feature may have moved
                plan = completed(list(plan.tiles), task.terrain, system.landmarks, task.problem.features)
        return settle_in_space_time(task, system, plan, watch, must_fit)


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
    is_exhausted = evidence.stopped == STOPS["rounding"] and not cells_may_help
    if (is_exhausted or evidence.stopped == STOPS["interrupt"]) and not evidence.doubts:
        return True
    is_done = evidence.singularity is not None or error_of(network) <= task.run.tol
    return is_done and not evidence.doubts


def _shortfall(result: Result) -> tuple[float, float]:
    """One that covers only a part of the span is worth no more than a rough one that covers all of it."""
    missing = 0.0 if result.evidence is None else 1 - result.evidence.reached
    return max(error_of(result), USEFUL if missing else 0.0), missing


def error_of(result: Result) -> float:
    error = None if result.evidence is None else result.evidence.relative_error
    return np.inf if error is None else error
