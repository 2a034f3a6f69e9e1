"""The steps of the loop for a coupled problem, or for one slab of its time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pinnwright.adaptive.halving import halved
from pinnwright.adaptive.in_space_time import MEMORY_SHARE
from pinnwright.adaptive.splitting import Policy, split_further
from pinnwright.adaptive.task import Round, Stop
from pinnwright.adaptive.tiling import Tiling
from pinnwright.arrays import Array
from pinnwright.contract import Lesson, Run
from pinnwright.least_squares.carved import Carver
from pinnwright.least_squares.landmarks import Landmarks
from pinnwright.least_squares.system import RIDGE, Factoriser
from pinnwright.linalg.memory import capacity
from pinnwright.newton.check import checked
from pinnwright.newton.fit import Judging, newton_fit
from pinnwright.newton.iteration import Effort, Iteration
from pinnwright.newton.jacobian import Jacobian, Jets
from pinnwright.newton.mesh import Mesher
from pinnwright.discrete.sources import of_mosaic
from pinnwright.problem.clashes import clashes_of
from pinnwright.problem.coupled import Coupled
from pinnwright.problem.free_modes import free_modes
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Source
from pinnwright.problem.starts import general_state
from pinnwright.problem.terrain import Terrain
from pinnwright.verification.cell_estimate import AGREEING, LENT, cautious, hidden_growth, taught
from pinnwright.verification.newton_estimate import NewtonEstimate, newton_estimate

# By the number of coordinates, and whether one is time.
FIRST_DEGREE = {(1, False): 16, (1, True): 14, (2, False): 8, (2, True): 12, (3, False): 5, (3, True): 6}
POLICIES = {
    1: Policy(32, 32, 6, 0.6, 8.0, 1e3, 1e4),
    2: Policy(18, 18, 2, 0.45, 4.0, 30.0, 40.0, split_degree=14),
    3: Policy(10, 10, 1, 0.5, 1.8, 6.0, 10.0),
}
NEWTON_GOAL = 0.003  # of the goal: a change that is not worth another step
NEWTON_ENOUGH, FIRST_ENOUGH = 0.003, 1e-4  # of the last fit's error, or outright: nor worth another Jacobian
FIRM_RIDGE, RIDGE_SHARE = 3e-9, 0.01  # with it normal equations gain two digits a step; of the tolerance
CONCLUDING = 3e-5  # seconds for each basis function, kept back for the last check, the bars and the answers


class Ground:
    """What all the fits of one solve share."""

    def __init__(self, problem: Problem, run: Run, rng: np.random.Generator):
        assert problem.coupled is not None
        self.problem, self.coupled, self.run, self.rng = problem, problem.coupled, run, rng
        self.terrain, self.features = Terrain(problem.stand_in), problem.stand_in.features
        self.landmarks, self.memory = Landmarks(self.terrain), MEMORY_SHARE * capacity()
        modes = free_modes(self.coupled, general_state(self.coupled, problem.starts[0]))
        has_pressure = self.coupled.structure.is_multiplier.any()
        self.judging = Judging(
            run.tol, modes, clashes_of(self.coupled, problem.stand_in) if has_pressure else np.zeros((0, 2))
        )
        dim, orders = problem.setting.dim, self.coupled.structure.space_orders
        self.first_degree = FIRST_DEGREE[dim, self.coupled.time is not None] + 2 * int(orders.max() > 2)
        self.policy = POLICIES[dim]


@dataclass(eq=False)
class NewtonSteps:
    ground: Ground
    problem: Coupled  # the ground's, or that with a part of its load
    start: Source
    goal: float
    most_jacobians: int
    before: Source | None = None  # in time: the slab before,
    errors_before: Source | None = None  # its error fields,
    least_sizes: Array = 0.0  # the sizes of the unknowns so far,
    alignment: float | None = None  # and the last alignment that was measured
    lesson: Lesson | None = None  # of a like problem, or of its slab for this time
    worst_cases: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._mesher = Mesher(self.problem, self.ground.judging.modes, self.before)
        self._factoriser = Factoriser()
        self._carver = Carver(self.ground.terrain, self.ground.landmarks)

    def measure(self, plan: Tiling, rounds: Sequence[Round]) -> NewtonEstimate:
        ground, others = self.ground, [found for _, found in rounds]
        deadline = np.inf if self.before is None else ground.run.deadline
        start, enough = self.start, FIRST_ENOUGH
        if others:
            deadline = ground.run.deadline - CONCLUDING * others[-1].fit.units
            start = of_mosaic(others[-1].fit.cells.field, self.problem.frame)
            enough = min(enough, NEWTON_ENOUGH * others[-1].error)
        elif self.before is not None:  # the tiles of the slab before are likely to do
            enough = 10 * NEWTON_GOAL * self.goal
        mesh = self._mesher.update(self._carver.update(plan.tiles, deadline), deadline)

        is_solved_once = self.problem.is_linear and self.before is None
        ridge = RIDGE if is_solved_once else float(np.clip(RIDGE_SHARE * ground.run.tol, RIDGE, FIRM_RIDGE))

        def linearise(jets: Jets, sizes: Array) -> Jacobian:
            return Jacobian(mesh, jets, sizes, self._factoriser, deadline, ground.memory, ridge)

        least = NEWTON_GOAL * self.goal
        iteration = Iteration(
            mesh, Effort(least, max(10 * least, enough), self.most_jacobians, self.least_sizes), linearise
        )
        fit = newton_fit(
            iteration,
            iteration.converged(start),
            self._mesher,
            ground.judging,
            self.errors_before,
            ground.rng,
        )
        lesson = None if others else self.lesson
        if lesson and self.alignment is not None:  # in time, it takes the place of the last slab's alignment
            if np.linalg.norm(fit.cells.influence) <= AGREEING * lesson.amplification:
                self.alignment = min(LENT * lesson.alignment, max(lesson.alignment, 1.0))
            lesson = None
        found = newton_estimate(fit, None, others, self.alignment)
        self.worst_cases.append(found.residual)
        found = replace(found, cells=taught(found.cells, lesson))
        if self.is_done(found):
            found = newton_estimate(fit, checked(fit, ground.features), others, self.alignment)
        return replace(found, cells=taught(found.cells, lesson)) if found.check else found

    def is_done(self, found: NewtonEstimate) -> bool:
        return found.error <= self.goal and found.is_believed

    def refine(self, rounds: Sequence[Round]) -> Tiling | Stop:
        plan, found = rounds[-1]
        if found.fit.blind.any():
            return halved(plan, found.fit.cells, found.fit.blind, found.fit.fed)
        if found.fit.cells.is_singular:
            return Stop("singular")
        goal = min(self.goal, found.error / 2) if found.fit.is_bent else self.goal
        return split_further(
            plan, found.cells, goal, self.ground.policy, self.ground.landmarks, self.worst_cases
        )

    def best(self, rounds: Sequence[Round]) -> Round:
        plan, found = min(rounds, key=lambda kept: (not kept.estimate.is_believed, kept.estimate.residual))
        others = [other for _, other in rounds]
        found = newton_estimate(
            found.fit, found.check or checked(found.fit, self.ground.features), others, self.alignment
        )
        measured = found.measured * hidden_growth(found.cells, others[-1].cells)
        return Round(plan, replace(found, cells=cautious(found.cells, others[-1].cells), measured=measured))
