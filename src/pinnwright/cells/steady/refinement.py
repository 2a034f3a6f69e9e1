"""The default method on cells: solve, estimate the error, and split the tiles that cause it, until it is small."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.cells.data_audit import Unseen
from pinnwright.cells.equations import Equations
from pinnwright.cells.estimate import SAFETY, SLOWEST, UNMEASURED, Estimate, Fit, Lower
from pinnwright.cells.factor import Inverse
from pinnwright.cells.indicators import Indicators
from pinnwright.cells.resonance import mean_square_root, unresolved_waves, weakest_mode
from pinnwright.cells.rounds import CellPlan, Context, Round
from pinnwright.cells.sizes import sizes_of
from pinnwright.cells.spikes import unseen_in_unknowns
from pinnwright.cells.steady.answers import (
    ANSWER_GOAL,
    answer_errors,
    asks_for_a_flux,
    functionals_of,
    source_errors,
)
from pinnwright.cells.system import System
from pinnwright.cells.tangents import with_tangents
from pinnwright.cells.terms import Parameters
from pinnwright.cells.tiling import split_tiles
from pinnwright.contract import MARGIN
from pinnwright.errors import Diverged
from pinnwright.linalg.memory import capacity
from pinnwright.linalg.team import now
from pinnwright.problem.law import at_eigenvalue
from pinnwright.verification.stops import REASONS, Reason, reason_of

MOST_CELLS = 60_000
# Of the machine's, for one system. That of one degree less, and the fit before, take the rest.
MEMORY_SHARE = 0.45
# Times its own cost: that of a round which is then confirmed, and given its bars and answers.
CONCLUDING = 1.8
ANSWER_ROUNDS = 2  # that are spent on the answers alone, once the tolerance is met
# Of the cells that are too coarse for a stress in them. An infinite stress always finds them so.
HALVINGS = 5
TRIFLE = 0.5  # the counted work up to which there may be more of those
FINER_POINTS = 4  # more along a line, in the rule that checks the quadrature of sharp data
SHARED = 2.0  # times the first distance: a larger error of the coarser rule is one that the solution has too
CLEAR = 10.0  # times the prediction: a larger distance is of an error that the roughness does not show
# Until a refinement measures it, the error over the distance if a pole may be the cause. It is 55 for x^-0.9.
AT_POLE = 100.0
# The sources' integrals converge slowly if two degrees change them by less than this times what one does.
SLOW_SOURCES, ROUNDED_SOURCES = 3.0, 1e-12
# The weakest mode's response may differ by this share between two degrees. With more, the cells misplace it.
SETTLED = 0.3
# A smaller amplification is far from any resonance, as in a thin wall that is held on both sides.
HARMLESS = 0.01
LOST = 0.1  # a larger error is hardly an estimate
# The refinement has stalled if so many rounds leave more than this share of the error.
PATIENCE, GAIN = 5, 0.6
RETRIES = 8  # on ever finer cells, where Newton's method fails after a spike in an unknown was found
# Work is counted in seconds of an ordinary core: operations, cells and cut cells, by dimension.
FLOPS, CELL_SECONDS, CUT_SECONDS = 2e10, 4e-4, {1: 0.0, 2: 1.5e-3, 3: 1e-2}
CHEAP = 6.0  # with no `tol`, the work up to which an error that is good enough is still improved


class Solver(ABC):
    """How one system is solved: by Newton's method, or for its modes."""

    goal: float  # the relative error at which the refinement ends
    parameters: Parameters
    wanted = 1  # of the states that it finds

    @abstractmethod
    def solve(self, system: System, near: Fit | None) -> tuple[Fit, Inverse]:
        """Solve the discrete equations on one mesh.

        `near` is a fit on the same cells or on coarser ones. Raises Diverged.
        """

    def mixing(self, fit: Fit, other: Fit, on_cells: Array) -> Array:
        """The combinations of another fit's states, projected `on_cells`, that stand for the wanted ones of a fit."""
        return np.ones((1, 1))

    def predicted(self, fit: Fit, responses: Array) -> tuple[Fit, Array]:
        """The fit, with its eigenvalues' errors; and the wanted states' errors, from the responses to roughness."""
        return fit, responses

    def is_complete(self, found: Estimate) -> bool:
        """Whether a solution that is accurate enough may stand. If not, the same cells are solved again."""
        return True


class Refinement:
    """The loop, for one set of equations and one goal."""

    def __init__(self, context: Context, equations: Equations, solver: Solver):
        self.context, self.equations, self.solver, self.goal = context, equations, solver, solver.goal
        self.is_final = self.goal == MARGIN * context.run.tol
        self._functionals = functionals_of(context.problem) if self.is_final else []
        self._errors: list[float] = []
        self._hidden: Estimate | None = None  # the last one whose error the roughness did not show
        self._answer_rounds = self._retries = self._halvings = 0

    def run(self, plan: CellPlan, near: Fit | None = None) -> Round:
        """Solve, estimate and refine until the tolerance is met or something stops it.

        The first round has until the run's cutoff, and its failure is raised.
        """
        run, last, best, seconds = self.context.run, None, None, 0.0
        try:
            while True:
                started = now()
                with clock.until(run.cutoff if last is None else min(run.cutoff, run.deadline)):
                    plan, system, unseen = self._system(plan)
                    if last and (reason := self._too_dear(system, last, seconds)):
                        return self._ended(last, reason)
                    if last:
                        last.inverse = None
                    try:
                        own = self._round(plan, system, unseen, last, near)
                    except Diverged:
                        if not (last and self._retries):
                            raise
                        plan, self._retries = self._finer_still(plan, last), self._retries - 1
                        continue
                if not (last and best and best.estimate.is_confirmed and best.is_better_than(own)):
                    best = own
                last = own
                seconds, self.context.spent = now() - started, self.context.spent + last.work
                with clock.until(run.cutoff):
                    if self._wants_confirming(last):
                        self._confirm(last)
                    self.context.watch(last)
                    following = self._next(last)
                if not isinstance(following, CellPlan):
                    return self._ended(last if following in ("", "singular") else best, following)
                if following is last.plan:  # a mode was missed, so nothing so far is to be compared with
                    following, last = replace(plan, history=last.estimate.history), None
                plan = following
        except tuple(REASONS) as cause:
            if best is None:
                raise
            return self._ended(best, reason_of(cause))

    def _finer_still(self, plan: CellPlan, last: Round) -> CellPlan:
        """Return the tiles with each new one halved again.

        A spike that few points feel may leave no discrete solution.
        """
        tiles = plan.tree.tiles[plan.tree.tiles >= len(last.plan.tree.lows)]
        halves = np.full(plan.tree.lows[tiles].shape, 0.5)
        return replace(plan, tree=split_tiles(plan.tree, self.context.partition, tiles, halves))

    def _ended(self, best: Round, reason: Reason) -> Round:
        if not best.estimate.lower and reason != "interrupt":
            with contextlib.suppress(*REASONS), clock.until(self.context.run.cutoff):
                self._confirm(best)
        best.estimate, best.inverse = best.estimate.cautious(), None
        best.reason = "singular" if best.is_singular else reason
        return best

    def _system(self, plan: CellPlan) -> tuple[CellPlan, System, Unseen]:
        context = self.context
        mesh, unseen = context.seeing(plan.tree, context.points(plan.degree), context.audit)
        system = System(self.equations, mesh, plan.degree, self.solver.parameters)
        if system.space.costs[1] > MEMORY_SHARE * capacity():
            raise MemoryError
        return replace(plan, tree=mesh.tree), system, unseen

    def _too_dear(self, system: System, last: Round, seconds: float) -> Reason:
        run, work = self.context.run, _work(system) * last.estimate.fit.factors
        if len(system.space.volumes) > MOST_CELLS:
            return "cells"
        is_dear = self.context.spent + CONCLUDING * work > CHEAP
        if is_dear and run.enough and not last.coarse.any() and last.estimate.error <= MARGIN * run.enough:
            if not last.estimate.lower:
                self._confirm(last)
            if last.is_guarded and last.estimate.cautious().error <= MARGIN * run.enough:
                return "enough"
        slowness = (seconds + 1) / (last.work + 1)  # of this machine; a short round says little of that
        return "time" if CONCLUDING * slowness * work > run.seconds_left else ""

    def _wants_confirming(self, last: Round) -> bool:
        """Say whether a round may be the last, or refining moved it so much that the problem may be singular."""
        found = last.estimate
        if last.waves.any() or last.unseen.axes.any() or last.coarse.any():
            return False
        if found.history is None:
            return UNMEASURED * found.error <= self.goal
        may_be_singular = (found.error > LOST and found.history > UNMEASURED) or found.floor > LOST**3
        return found.error <= self.goal or may_be_singular

    def _confirm(self, own: Round) -> None:
        """Solve at the two lower degrees, and compare the weakest modes."""
        fit, space = own.estimate.fit, own.estimate.fit.system.space
        mesh = self.context.mesher.mesh(space.mesh.tree, space.mesh.count - 1)
        self.context.spent += own.work
        directions = self.context.run.directions if self.is_final else None
        if directions:
            fit = with_tangents(fit, own.inverse or fit.system.inverse(fit.states[0]), directions, self.goal)
            own.estimate = replace(own.estimate, fit=fit)
        for less in (1, 2):
            try:
                system = System(self.equations, mesh, space.degree - less, self.solver.parameters)
                other, inverse = self.solver.solve(system, fit)
            except Diverged:
                break
            if directions and directions.has_bars:
                other = with_tangents(other, inverse, directions, self.goal)
            lower = self._compared(own.estimate, other)
            own.estimate = replace(own.estimate, lower=(*own.estimate.lower, lower))
            if less == 1 and fit.eigenvalues is None:
                self._check_weakest_mode(own, own.inverse or fit.system.inverse(fit.states[0]), inverse)
            del inverse
        has_sources = own.estimate.is_confirmed and fit.eigenvalues is None
        if has_sources and self.context.audit.has_sharp_data:
            with contextlib.suppress(Diverged):
                own.estimate = self._with_finer_rule(own.estimate)
        if own.estimate.history is None and UNMEASURED * own.estimate.error <= self.goal:
            own.estimate = replace(own.estimate, history=UNMEASURED)
        if fit.system.plates and fit.system.border.loads:  # A twist at a corner converges as a power does.
            own.estimate = replace(own.estimate, slowness=SLOWEST)
        if has_sources and self.is_final and self.equations.laws.has_pole:
            self._check_sources(own)
        found = own.estimate
        if not (found.lower and found.lower[0].distance > CLEAR * found.prediction):
            return
        if own.inverse:
            own.shares = self._shares(own, found.lower[0].differences)
        missed = np.zeros(1) if fit.system.is_linear else source_errors(fit, found.lower[0].fit)
        if missed.sum() > ROUNDED_SOURCES:
            # The rule errs where a source bends with an unknown, which may itself be too smooth to show that.
            own.shares = (own.shares + missed / missed.sum()) / 2
        if (before := self._hidden) and before.fit.system.space.degree == space.degree:
            own.estimate = found.after_confirmed(before, self._compared(found, before.fit).distance)
        elif self.equations.laws.has_pole and found.lower_factors[0] > SLOWEST / SAFETY:
            own.estimate = replace(found, slowness=AT_POLE)
        self._hidden = own.estimate

    def _with_finer_rule(self, found: Estimate) -> Estimate:
        """Return the estimate with any error of quadrature that all three degrees share in its first distance.

        Near a peak or a pole, two successive Gauss rules may err alike. So the lowest degree is solved again with a
        finer rule, and the difference replaces the first one if it is clearly larger.
        """
        space, (first, second) = found.fit.system.space, found.lower
        mesh = self.context.mesher.mesh(space.mesh.tree, space.mesh.count + FINER_POINTS)
        system = System(self.equations, mesh, space.degree - 2, self.solver.parameters)
        finer = self._compared(found, self.solver.solve(system, found.fit)[0])
        differences = finer.differences - second.differences
        shared = first._replace(differences=differences, distances=found.relative(differences))
        return replace(found, lower=(shared, second)) if shared.distance > SHARED * first.distance else found

    def _check_sources(self, own: Round) -> None:
        """Add the error of the sources' quadrature to an estimate.

        At a pole x^-a, a rule of n points misses n/(2 - 2a) times what its last point gained. A flux shows that.
        """
        fit = own.estimate.fit
        first, second = (source_errors(fit, lower.fit) for lower in own.estimate.lower)
        if not ROUNDED_SOURCES < first.sum() > second.sum() / SLOW_SOURCES:
            return
        own.estimate = replace(own.estimate, wall_slowness=2.0 * fit.system.space.degree)
        errors = own.estimate.wall_slowness * first / (ANSWER_GOAL * self.goal)
        if errors.sum() > 1 and asks_for_a_flux(self.context.problem.questions.values()):
            own.answers = np.vstack([errors, *own.answers])

    def _compared(self, found: Estimate, other: Fit) -> Lower:
        on_cells = other.on(found.fit.system)
        mixing = self.solver.mixing(found.fit, other, on_cells)
        differences = found.fit.on_cells[: len(mixing)] - np.tensordot(mixing, on_cells, 1)
        return Lower(other, mixing, differences, found.relative(differences))

    def _round(
        self, plan: CellPlan, system: System, unseen: Unseen, last: Round | None, near: Fit | None
    ) -> Round:
        context, tol = self.context, self.context.run.tol
        fit, inverse = self.solver.solve(system, last.estimate.fit if last else near)
        states, weights = fit.states[: self.solver.wanted], context.judged(system.space)
        sizes = np.array([sizes_of(system, state, tol, weights) for state in states])
        indicators = Indicators(system, states, sizes, context.partition, context.corners)
        fit, predicted = self.solver.predicted(fit, inverse(indicators.loads()))
        found = Estimate(fit, sizes, weights, predicted, indicators.layers, history=plan.history)
        if last:
            found = found.after(last.estimate, self._compared(found, last.estimate.fit).distance)
        if not system.is_linear and not unseen.axes.any():
            unseen = unseen_in_unknowns(system, states[0], tol, found.error)._replace(
                is_capped=unseen.is_capped
            )
            self._retries = RETRIES if unseen.axes.any() else self._retries
        own = Round(plan, found, indicators, unseen, self._waves(fit), _work(system) * fit.factors, inverse)
        own.shares = self._shares(own, system.on_cells(predicted))
        if self._functionals:
            own.answers, coarse = answer_errors(self._functionals, own, inverse, self.goal)
            is_good = found.error <= max(tol, context.run.enough or 0.0)  # Until then, most cells are coarse.
            own.coarse = coarse & (is_good and self._halvings < HALVINGS)
            self._halvings += own.coarse.any()
        return own

    def _shares(self, own: Round, errors: Array) -> Array:
        """Return each cell's share of the mean square error, whose adjoint has the error itself as its source."""
        found, indicators, inverse = own.estimate, own.indicators, own.inverse
        assert inverse is not None
        system, count = found.fit.system, found.sizes.shape[1]
        sources = np.zeros(errors.shape)
        sources[:, :, :count] = errors[:, :, :count] * (found.weights / found.sizes[:, None] ** 2)[..., None]
        loads = system.load_of(sources)
        squares = np.einsum("wcjm,wcjm->w", system.on_cells(loads), errors)
        shares = np.sqrt(squares / squares.max()) @ indicators.shares(inverse(loads, transpose=True))
        return shares / shares.sum() if shares.sum() > 0 else np.full(len(shares), 1 / len(shares))

    def _waves(self, fit: Fit) -> Array:
        system, state, values = fit.system, fit.states[0], fit.eigenvalues
        each = [{}] if values is None else list(map(at_eigenvalue, _ends(values[: self.solver.wanted])))
        parameters = system.parameters_of(state)
        return np.any([unresolved_waves(system, state, {**parameters, **own}) for own in each], axis=0)

    def _check_weakest_mode(self, own: Round, inverse: Inverse, lower_inverse: Inverse) -> None:
        """The largest response to any source must be the same at both degrees, and its predicted error small.

        The first alone would pass a mode that is odd in each cell, to which an even degree adds nothing.
        """
        (system, states, *_), lower = own.estimate.fit, own.estimate.lower[0].fit.system
        sizes = sizes_of(system, states[0], self.context.run.tol)
        own.weakest = mode = weakest_mode(system, inverse, sizes, self.context.rng)
        load = lower.load_of(lower.space.transferred(system.space, mode.source))
        response = lower.on_cells(lower_inverse(load))
        change = system.on_cells(mode.response) - system.space.transferred(lower.space, response)
        of_mode = replace(own.indicators, states=mode.response[None], has_ends=False)
        predicted = system.on_cells(inverse(of_mode.loads()[0]))
        allowed = SETTLED * max(mode.amplification, HARMLESS)
        if not all(mean_square_root(system, mode.weights * each) <= allowed for each in (change, predicted)):
            own.unsettled = of_mode.shares(mode.adjoint[None])[0]
            own.indicators = of_mode

    def _next(self, last: Round) -> CellPlan | Reason:
        """Return the tiles of the next round, or the reason to stop."""
        found, plan, mesh = last.estimate, last.plan, last.indicators.mesh
        is_measured = found.history is not None and found.is_confirmed
        is_met = found.error <= self.goal and last.is_guarded and is_measured
        if last.is_singular:
            return "singular"
        if is_met and not self.solver.is_complete(found):
            self._errors.clear()
            return plan
        if is_met and not last.coarse.any():
            self._answer_rounds += 1
            if not len(last.answers) or (self._answer_rounds > ANSWER_ROUNDS and self.context.spent > TRIFLE):
                return ""
        elif last.is_guarded and not last.coarse.any() and (reason := self._stalled(found)):
            return reason
        degree = self.context.degree_for(self.goal, found.error)
        if degree > plan.degree and last.is_guarded and not last.coarse.any():
            return CellPlan(plan.tree, degree)
        forced = last.waves | last.unseen.axes | last.coarse[..., None]
        errors = last.error_shares * min(found.error, 1.0) / self.goal * (not is_met)
        errors = errors + last.answers.sum(axis=0)
        if last.unsettled is not None:
            errors = CLEAR * last.unsettled
        elif not (is_met or forced.any()):
            errors = errors * max(1.0, 1 / errors.sum())
        tree = (
            self.context.halved(mesh, forced) if last.waves.any() else last.indicators.refined(errors, forced)
        )
        if len(tree.lows) == len(plan.tree.lows):
            return "" if is_met else "stall"
        return CellPlan(tree, plan.degree)

    def _stalled(self, found: Estimate) -> Reason:
        if found.predicted_factor > CLEAR:  # The earlier predictions missed something.
            self._errors.clear()
        self._errors.append(max(found.prediction, found.in_layers) + found.floor)
        if found.floor > self.goal and found.floor > found.prediction:
            return "rounding"
        earlier, recent = self._errors[:-PATIENCE], self._errors[-PATIENCE:]
        return "stall" if earlier and min(recent) > GAIN * min(earlier) and min(earlier) < LOST else ""


def _ends(values: Array) -> set[complex]:
    return {values[values.real.argmin()], values[values.real.argmax()], values[np.abs(values).argmax()]}


def _work(system: System) -> float:
    mesh = system.space.mesh
    cutting = CUT_SECONDS[mesh.dim] * (len(mesh.tiles) - mesh.boxes)
    return system.space.costs[0] / FLOPS + CELL_SECONDS * len(mesh.tiles) + cutting + 0.01
