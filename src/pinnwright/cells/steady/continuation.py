"""A steady problem on cells: Newton's method on each mesh, and continuation in the load where that fails."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.estimate import Estimate, Fit
from pinnwright.cells.factor import Inverse
from pinnwright.cells.rounds import CellPlan, Context
from pinnwright.cells.steady.newton import Solved, solved
from pinnwright.cells.steady.refinement import LOST, Outcome, Refinement
from pinnwright.cells.steady.result import result_of
from pinnwright.cells.system import Equations, System
from pinnwright.cells.terms import Parameters
from pinnwright.clock import OutOfTime
from pinnwright.contract import MARGIN, Result
from pinnwright.errors import Diverged, ProblemError
from pinnwright.fields.sources import of_formulas
from pinnwright.language.comparisons import has_kinks
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Partial
from pinnwright.linalg.least_squares import keep_to
from pinnwright.problem.law import LOAD
from pinnwright.problem.rows import Source

SOLVED_SHARE = 0.01  # of the goal: how far Newton's method goes
DIRECT_FACTORS, STEP_FACTORS = 40, 8  # a step in the load that needs more is too long
ON_THE_WAY = 0.01  # the error of a solution under a part of the load, from which the next starts
FIRST_STEP, LEAST_STEP = 0.1, 0.002  # of the load
GROWING, SHRINKING = 2.0, 3.0
PART_OF_THE_LOAD = (
    "Newton's method only came to {:g}% of the load, and the values are those there. Beyond it there may be no "
    "solution, as past a fold."
)


@dataclass(frozen=True)
class Newton:
    """The solver of one round's nonlinear equations, which falls back on continuation in the load."""

    start: Source | None  # for the first mesh of a nonlinear problem
    goal: float
    most_factors: int
    parameters: Parameters
    wanted: int = 1

    def solve(self, system: System, near: Fit | None) -> tuple[Fit, Inverse]:
        if system.is_linear:
            state = np.zeros(system.size)
        elif near is not None:
            on_cells = system.space.transferred(near.system.space, near.on_cells[0])
            state = system.state_of(on_cells, near.system.parts(near.states[0])[2])
        else:
            state = system.state_of(system.space.projected(lambda points: self._values(system, points)))
        found = self._solved(system, state)
        return Fit(system, found.state[None], found.unsolved, factors=found.factors), found.inverse

    def _solved(self, system: System, state: Array) -> Solved:
        """Take damped steps. Where they fail or stall at a kink, take whole ones."""
        laws, goal, found = system.equations.laws, SOLVED_SHARE * self.goal, None
        attempt = partial(solved, system, goal=goal, most_factors=self.most_factors)
        if not has_kinks(laws.roots + [own.node for own in laws.conditions]):
            return attempt(state)
        with contextlib.suppress(Diverged):
            found = attempt(state)
        if found is None:
            return attempt(state, is_damped=False)
        if found.unsolved > goal:
            try:
                return attempt(found.state, most_factors=STEP_FACTORS, is_damped=False)
            except Diverged:
                return found._replace(inverse=system.inverse(found.state))
        return found

    def _values(self, system: System, points: Array) -> Array:
        """Return the values of the start, with the auxiliary unknowns that follow from it."""
        start, laws = self.start, system.equations.laws
        assert start is not None
        found = list(start((), points, None))

        def given(op: str, value: Partial) -> Array:
            if op != "u":
                return np.float64(self.parameters[value])
            return (
                start(value.axes, points, None)[value.unknown] if value.unknown < laws.setting.count else 0.0
            )

        found += Program.of(laws.auxiliary)(laws.setting.frame.to_user(points), given)
        return np.nan_to_num(np.array(np.broadcast_arrays(*found)), posinf=0, neginf=0)

    def mixing(self, fit: Fit, other: Fit, on_cells: Array) -> Array:
        return np.ones((1, 1))

    def predicted(self, fit: Fit, responses: Array) -> tuple[Fit, Array]:
        return fit, responses

    def is_complete(self, found: Estimate) -> bool:
        return True


def settle_by_newton(context: Context, plan: CellPlan) -> Result:
    """Solve a steady problem on cells, refining until it meets the tolerance.

    Raises Diverged if Newton's method gets nowhere.
    """
    problem, run, goal = context.problem, context.run, MARGIN * context.run.tol
    if problem.laws.is_linear:
        return result_of(
            context, Refinement(context, context.equations, Newton(None, goal, 1, {}), goal).run(plan)
        )
    starts = [of_formulas(start, problem.frame) for start in problem.starts]
    for start in [run.start, *starts] if run.start else starts:
        if outcome := _tried(context, context.equations, Newton(start, goal, DIRECT_FACTORS, {}), plan):
            return result_of(context, outcome)
    share, reached = _continued(context, starts, plan)
    if share == 1:
        return result_of(context, reached)
    stopped = reached.reason if reached.reason in ("time", "interrupt") else "diverged"
    return result_of(
        context, reached._replace(reason=stopped), [PART_OF_THE_LOAD.format(np.floor(1000 * share) / 10)]
    )


def _continued(context: Context, starts: Sequence[Source], plan: CellPlan) -> tuple[float, Outcome]:
    """The largest share of the load that steps from a start can reach, and the solution there."""
    problem, share, reached = context.problem, 0.0, None
    with contextlib.suppress(OutOfTime, KeyboardInterrupt):
        for formulas, start in zip(problem.starts, starts, strict=True):
            equations, step = Equations(problem.laws.eased(formulas), context.free_modes), FIRST_STEP
            while step > LEAST_STEP and share < 1:
                keep_to(context.run.deadline)
                load = min(1.0, share + step)
                goal = MARGIN * context.run.tol if load == 1 else ON_THE_WAY
                solver = Newton(start, goal, STEP_FACTORS, {LOAD.value: load})
                if (outcome := _tried(context, equations, solver, plan, reached)) is None:
                    step /= SHRINKING
                    continue
                share, reached, plan = load, outcome, outcome.best.plan
                if outcome.reason in ("time", "interrupt"):
                    break
                step = max(
                    min(GROWING * step, 1 - share), 2 * LEAST_STEP if 1 - share <= 2 * LEAST_STEP else 0.0
                )
            if reached:
                break
    if reached is None:
        raise Diverged
    return share, reached


def _tried(
    context: Context, equations: Equations, solver: Newton, plan: CellPlan, before: Outcome | None = None
) -> Outcome | None:
    """Return a refined solution, or None if Newton's method fails or finds only what finer cells do not confirm."""
    try:
        outcome = Refinement(context, equations, solver, solver.goal).run(
            plan, before and before.best.estimate.fit
        )
    except Diverged:
        return None
    except ProblemError:  # the start is outside the range of a table
        if not solver.parameters and len(context.problem.starts) == 1:
            raise
        return None
    has_failed = outcome.reason in ("diverged", "stall", "singular")
    return None if has_failed and outcome.best.estimate.error > LOST else outcome
