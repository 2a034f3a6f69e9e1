"""A steady problem on cells: Newton's method on each mesh, and continuation in the load where that fails.

A step is damped until the next correction by the same factor is smaller (Deuflhard, Newton Methods for Nonlinear
Problems). A factor is kept for as long as it contracts well. A linear problem takes one step, and the next ones are
iterative refinement.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.equations import Equations
from pinnwright.cells.estimate import Fit
from pinnwright.cells.factor import Inverse
from pinnwright.cells.rounds import CellPlan, Context, Round
from pinnwright.cells.sizes import norms_of, sizes_of
from pinnwright.cells.steady.large_strain import lifted_steps
from pinnwright.cells.steady.refinement import LOST, Refinement, Solver
from pinnwright.cells.steady.result import result_of
from pinnwright.cells.system import System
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

LEAST_DAMPING = 1e-6
CONTRACTS = 0.2  # a factor is kept while each correction is under this share of the one before
MOST_STEPS = 12  # with one factor
STALLED = 0.5  # a correction of a linear problem that is over this share of the one before is rounding
NEAR = 1e-5  # a smaller correction that Newton's method cannot lessen is rounding, or a kink in a formula
# The damping that is tried before that, since a narrow step in a law makes a small correction too.
TRIED = 1 / 8
# Of its start: a state that has fallen so far is zero, if that is a solution. No correction is a small share of it.
VANISHED = 1e-30
SOLVED_SHARE = 0.01  # of the goal: how far Newton's method goes
DIRECT_FACTORS, STEP_FACTORS = 40, 8  # a step in the load that needs more is too long
# Lifted steps that converge take under so many factors, and their dilatations never miss by so many times their size.
LIFTED_FACTORS, ASTRAY = 15, 1e3
ON_THE_WAY = 0.01  # the error of a solution under a part of the load, from which the next starts
FIRST_STEP, LEAST_STEP = 0.1, 0.002  # of the load
GROWING, SHRINKING = 2.0, 3.0
PART_OF_THE_LOAD = (
    "Newton's method only came to {:g}% of the load, and the values are those there. Beyond it there may be no "
    "solution, as past a fold."
)


def solved(
    system: System, state: Array, goal: float, most_factors: int, is_damped: bool = True
) -> tuple[Fit, Inverse]:
    """Iterate to a relative correction of `goal`, or to rounding. Raises Diverged.

    Undamped steps suit a stiff kink, as at a contact, toward which damped ones creep a point at a time.
    """
    if system.equations.is_strained and is_damped:
        with contextlib.suppress(Diverged):
            return _solved_by_lifting(system, state, goal, most_factors)
    damping, first = 1.0, np.abs(state).max()
    for factors in range(1, most_factors + 1):  # noqa: B007
        if np.abs(state).max() < VANISHED * first and not system.residual(0 * state).any():
            state = 0 * state
        inverse = None  # The last factor goes before the next is made.
        inverse = system.inverse(state)
        step = inverse(system.residual(state))
        if not np.isfinite(step).all():
            raise Diverged
        if system.is_linear:
            state, length = _iterated(system, inverse, state - step, np.inf, goal, STALLED)
            return Fit(system, state[None], length), inverse
        sizes = sizes_of(system, np.array([state, state - damping * step]), goal)
        length, damping = _length(system, step, sizes), min(1.0, 4 * damping)
        if length <= goal or not is_damped:
            state = state - step
        elif not (damping := _damping(system, inverse, state, step, sizes, damping)):
            break
        else:
            state = state - damping * step
            if damping == 1:
                state, length = _iterated(system, inverse, state, length, goal, CONTRACTS)
        if length <= goal and _stays(system, inverse, state, sizes, goal):
            break
    else:
        raise Diverged
    if system.divisor_signs(state).min(axis=1).any():
        raise Diverged
    return Fit(system, state[None], length, factors=factors), inverse


def _solved_by_lifting(system: System, state: Array, goal: float, most_factors: int) -> tuple[Fit, Inverse]:
    """Take lifted steps, until the last one's factor leads from it to a solution. Raises Diverged."""
    steps = lifted_steps(system, state)
    for factors in range(1, 1 + min(most_factors, LIFTED_FACTORS)):
        inverse = None  # The last factor goes before the next is made.
        state, miss, inverse = next(steps)
        if not (miss < ASTRAY and np.isfinite(state).all()):
            break
        found, length = _iterated(system, inverse, state, np.inf, goal, CONTRACTS)
        if length <= goal and not system.divisor_signs(found).min(axis=1).any():
            return Fit(system, found[None], length, factors=factors), inverse
    raise Diverged


def _damping(
    system: System, inverse: Inverse, state: Array, step: Array, sizes: Array, damping: float
) -> float:
    """Return the share of a step to take, which is at most `damping`; or zero if the state is as good as it gets."""
    length, signs = _length(system, step, sizes), system.divisor_signs(state)
    while damping >= LEAST_DAMPING:
        trial = state - damping * step
        following = _length(system, _correction(system, inverse, trial), sizes)
        if following <= (1 - damping / 4) * length and not _passes_a_pole(signs, system.divisor_signs(trial)):
            return damping
        if length < NEAR and damping <= TRIED:
            return 0.0
        damping /= 2
    raise Diverged


def _stays(system: System, inverse: Inverse, state: Array, sizes: Array, goal: float) -> bool:
    """Whether the next correction is small too.

    One that only moves an auxiliary unknown has no length, and yet may switch a law, as at an obstacle.
    """
    has_hidden = bool(system.equations.laws.auxiliary)
    return not has_hidden or _length(system, _correction(system, inverse, state), sizes) <= goal


def _passes_a_pole(before: Array, after: Array) -> bool:
    """Whether more points have a divisor or a diffusivity of the rarer sign. Nobody means the solutions there."""
    rarer = before.argmin(axis=1), np.arange(len(before))
    return bool((after.T[rarer] > before.T[rarer]).any())


def _correction(system: System, inverse: Inverse, state: Array) -> Array:
    try:
        return inverse(system.residual(state))
    except ProblemError:  # the state has left the range of a table
        if system.is_linear:
            raise
        return np.full(len(state), np.nan)


def _length(system: System, step: Array, sizes: Array) -> float:
    """Return the size of a step. Under large strain each cell counts alike, since a tiny one may bear a large force."""
    shares = system.space.shares
    weights = 1 / (len(shares) * shares[:, None]) if system.equations.is_strained else 1.0
    return float((norms_of(system, system.on_cells(step), weights) / sizes).max())


def _iterated(
    system: System, inverse: Inverse, state: Array, last: float, goal: float, rate: float
) -> tuple[Array, float]:
    """Take steps with one factor, for as long as they shrink at a rate. The last value is the length of the last."""
    for _ in range(MOST_STEPS):
        step = _correction(system, inverse, state)
        length = _length(system, step, sizes_of(system, state, goal))
        if not length <= rate * last:
            return state, length
        state, last = state - step, length
        if length <= goal:
            break
    return state, last


@dataclass(frozen=True)
class Newton(Solver):
    """The solver of one round's equations by Newton's method."""

    start: Source | None  # for the first mesh of a nonlinear problem
    goal: float
    most_factors: int
    parameters: Parameters

    def solve(self, system: System, near: Fit | None) -> tuple[Fit, Inverse]:
        """Take damped steps. Where they fail or stall at a kink, take whole ones."""
        laws, goal, found = system.equations.laws, SOLVED_SHARE * self.goal, None
        if system.is_linear:
            state = np.zeros(system.size)
        elif near is not None:
            state = system.state_of(near.on(system)[0], near.system.parts(near.states[0])[2])
        else:
            state = system.state_of(system.space.projected(lambda points: self._values(system, points)))
        if not has_kinks(laws.roots + [own.node for own in laws.conditions]):
            return solved(system, state, goal, self.most_factors)
        with contextlib.suppress(Diverged):
            found = solved(system, state, goal, self.most_factors)
        if found is None:
            return solved(system, state, goal, self.most_factors, is_damped=False)
        if (fit := found[0]).unsolved > goal:
            try:
                return solved(system, fit.states[0], goal, STEP_FACTORS, is_damped=False)
            except Diverged:
                return fit, system.inverse(fit.states[0])
        return found

    def _values(self, system: System, points: Array) -> Array:
        """Return the values of the start, with the auxiliary unknowns that follow from it."""
        start, laws = self.start, system.equations.laws
        assert start is not None
        found = list(start((), points, None))

        def given(op: str, value: Partial) -> Array:
            if op != "u":
                return np.float64(self.parameters[value])
            j, axes = value
            return start(axes, points, None)[j] if j < laws.setting.count else 0.0

        found += Program.of(laws.auxiliary)(laws.setting.frame.to_user(points), given)
        return np.nan_to_num(np.array(np.broadcast_arrays(*found)), posinf=0, neginf=0)


def settle_by_newton(context: Context, plan: CellPlan) -> Result:
    """Solve a steady problem on cells, refining until it meets the tolerance.

    Raises Diverged if Newton's method gets nowhere.
    """
    problem, run, goal = context.problem, context.run, MARGIN * context.run.tol
    if problem.laws.is_linear:
        return result_of(context, Refinement(context, context.equations, Newton(None, goal, 1, {})).run(plan))
    starts = [of_formulas(start, problem.frame) for start in problem.starts]
    for start in [run.start, *starts] if run.start else starts:
        if best := _tried(context, context.equations, Newton(start, goal, DIRECT_FACTORS, {}), plan):
            return result_of(context, best)
    share, best = _continued(context, starts, plan)
    if share == 1:
        return result_of(context, best)
    best.reason = best.reason if best.reason in ("time", "interrupt") else "diverged"
    return result_of(context, best, [PART_OF_THE_LOAD.format(np.floor(1000 * share) / 10)])


def _continued(context: Context, starts: Sequence[Source], plan: CellPlan) -> tuple[float, Round]:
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
                if (best := _tried(context, equations, solver, plan, reached)) is None:
                    step /= SHRINKING
                    continue
                share, reached, plan = load, best, best.plan
                if best.reason in ("time", "interrupt"):
                    break
                step = min(GROWING * step, max(1 - share, 2 * LEAST_STEP))
            if reached:
                break
    if reached is None:
        raise Diverged
    return share, reached


def _tried(
    context: Context, equations: Equations, solver: Newton, plan: CellPlan, before: Round | None = None
) -> Round | None:
    """Return a refined solution, or None if Newton's method fails or finds only what finer cells do not confirm."""
    try:
        best = Refinement(context, equations, solver).run(plan, before.estimate.fit if before else None)
    except Diverged:
        return None
    except ProblemError:  # the start is outside the range of a table
        if not solver.parameters and len(context.problem.starts) == 1:
            raise
        return None
    has_failed = best.reason in ("diverged", "stall", "singular")
    return None if has_failed and best.estimate.error > LOST else best
