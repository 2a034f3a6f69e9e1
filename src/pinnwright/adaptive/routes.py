"""A problem in up to three dimensions of space: one network if it suits and finishes soon, and else the cells."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pinnwright.cells.rounds import CellPlan, Context
from pinnwright.cells.steady.eigenvalues import settle_modes
from pinnwright.cells.steady.newton import settle_by_newton
from pinnwright.cells.tiling import MOST_TILES, SLENDER, TooIntricate
from pinnwright.cells.transient.passes import march
from pinnwright.clock import OutOfTime, until
from pinnwright.contract import Result, Run, error_of
from pinnwright.errors import Diverged, ProblemError, quote
from pinnwright.geometry.shapes import Ellipsoid
from pinnwright.geometry.slits import slits_of
from pinnwright.linalg import team
from pinnwright.networks.fitting.hidden_modes import has_hidden_growth, turning_conditions
from pinnwright.networks.fitting.probing import audited, has_unmatched_flux, solve_probed
from pinnwright.networks.fitting.task import Outgrown, Plan, Task
from pinnwright.networks.units.sines import string_speed
from pinnwright.problem.compatibility import starts_suddenly
from pinnwright.problem.junctions import STRONG
from pinnwright.problem.problem import Problem
from pinnwright.problem.space_time import has_moving_seams
from pinnwright.resuming import holds_position

USEFUL = 0.1  # a fit with a larger error hardly shows the solution
BARELY = 1e-3  # an error that grading leaves only at a pole that is barely integrable, and never by rounding
TOO_LARGE = "The coarsest cells that follow this geometry do not fit in this machine's memory."
MOST_SIDES = {1: 80, 2: 48, 3: 30}  # by dimension; no network has solved a shape with more
MOST_MOMENTS = 20  # at which the data of a string change. A network starts afresh at each
BEYOND_CELLS = 1e-7  # where rounding stops a network at a smaller error, cells do no better


def settle_on_cells(
    problem: Problem, run: Run, rng: np.random.Generator, plan: object, watch: Callable[[Any], None]
) -> Result:
    """Solve on cells, starting from the `plan` if it is one of cells.

    Raises OutOfTime, or Diverged if Newton's method gets nowhere.
    """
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
        raise ProblemError(
            f"The domain {quote(problem.spec.domain)} and its materials need more than the limit of "
            f"{MOST_TILES[problem.setting.space_dim]:,} cells. Solve a part of it, or use a symmetry."
        ) from None
    except MemoryError:
        raise ProblemError(TOO_LARGE) from None


def solve_on_either(task: Task, plan: Plan | CellPlan | None, on_cells: Callable[[Any], None]) -> Result:
    """Solve one linear equation on a network, and on cells if that does not finish. `plan` is one to resume from."""
    problem, network, outgrown = task.problem, None, Outgrown()
    own_plan = None if isinstance(plan, CellPlan) else plan
    if not (isinstance(plan, CellPlan) or holds_position(task.run, "steps") or reason_for_cells(problem)):
        is_large = team.size() > 1 or task.run.device == "gpu"  # these speed up a network, and not cells
        try:
            network = solve_probed(replace(task, can_hand_over=not is_large), own_plan)
        except Outgrown as cause:
            outgrown = cause
        if network and _is_final(task, network):
            return network
    try:
        cells = settle_on_cells(problem, task.run, task.rng, plan, on_cells)
    except (OutOfTime, KeyboardInterrupt, Diverged, ProblemError):
        if not (network or outgrown.fallback):
            raise
        return network or audited(task, outgrown.fallback())  # type: ignore[misc]
    assert cells.evidence is not None
    if cells.evidence.singularity or _shortfall(cells)[0] <= task.run.tol:
        return cells
    has_stalled = cells.evidence.stopped == "stall" and error_of(cells) > BARELY
    if has_stalled and not problem.setting.timed and problem.laws.has_pole:
        return cells  # What the smallest cells miss of a pole, a network's samples miss too.
    if outgrown.fallback and _shortfall(cells)[0] > outgrown.error and not cells.evidence.doubts:
        network = audited(task, outgrown.fallback())
    return min(filter(None, [cells, network]), key=_shortfall)


def _shortfall(result: Result) -> tuple[float, float]:
    """One that covers only a part of the span is worth no more than a rough one that covers all of it."""
    missing = 0.0 if result.evidence is None else 1 - result.evidence.reached
    return max(error_of(result), USEFUL if missing else 0.0), missing


def reason_for_cells(problem: Problem) -> str:
    """Why one network is not even tried; empty if it is."""
    setting = problem.setting
    if not problem.statement.suits_cells:
        return ""
    if problem.spec.perturbed:
        return "its derivatives by some numbers are wanted"
    if setting.is_drawn:
        return "its shape is drawn"
    if problem.contacts:
        return "the solution jumps inside the domain"
    if problem.statement.has_delta:
        return "it has a point source, a sheet or an impulse"
    if problem.material_switches or len(problem.regions) > 1:
        return "it has several materials or parts, or its equation holds a table"
    if len(slits_of(setting.body.shape)):
        return "the domain has a slit"
    ellipses = (part.semi_axes for part in setting.plain_parts[1:] if isinstance(part, Ellipsoid))
    if setting.space_dim == 2 and any(own.max() > SLENDER * own.min() for own in ellipses):
        return "a slender ellipse has tips"
    if len(problem.sides) > MOST_SIDES[min(3, setting.dim)]:
        return f"its boundary has {len(problem.sides)} pieces"
    if has_unmatched_flux(problem):
        return "a flux has another formula on each of two periodic faces"
    if any(turning_conditions(problem)):
        return "the derivative in a condition turns into the domain"
    if setting.space_dim == 3 and any("level" in test.ops for test in problem.data_switches):
        return "a shape picks out a patch of a wall"
    if problem.features:
        return f"{quote(problem.features[0].text)} is sharp"
    if setting.dim > 2 and any((corner.exponents < STRONG).any() for corner in problem.corners):
        return "a corner is singular along a line, in space or in time"
    return _reason_in_time(problem) if setting.timed else ""


def _reason_in_time(problem: Problem) -> str:
    if has_hidden_growth(problem) or problem.statement.has_store:
        return "a condition stores or feeds it, or the damping feeds it"
    if string_speed(problem):  # whose kinks the network follows
        return f"its data change at {len(problem.moments)} moments" * (len(problem.moments) > MOST_MOMENTS)
    if problem.moments or problem.initial_switches or problem.data_switches:
        return "its data change formula"
    is_sudden = problem.equation.type == "parabolic" and starts_suddenly(problem)
    return "it starts suddenly" * is_sudden


def _is_final(task: Task, network: Result) -> bool:
    evidence = network.evidence
    assert evidence is not None
    cells_may_help = BEYOND_CELLS < error_of(network) < np.inf
    is_exhausted = evidence.stopped == "rounding" and not cells_may_help
    if (is_exhausted or evidence.stopped == "interrupt") and not evidence.doubts:
        return True
    is_done = evidence.singularity is not None or error_of(network) <= task.run.tol
    return is_done and not evidence.doubts
