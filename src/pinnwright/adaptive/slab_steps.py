"""The loop on one slab of time: its cells are refined until it is good enough, or is found to be too long."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pinnwright.adaptive.in_space_time import MEMORY_SHARE
from pinnwright.adaptive.splitting import SLAB_POLICIES, Policy, split_further
from pinnwright.adaptive.task import Round, Stop
from pinnwright.adaptive.tiling import Tiling
from pinnwright.slabs.fit import COLUMNS, fit_slab
from pinnwright.slabs.handing import Handed, handed_to, initial_on
from pinnwright.cells.radau import Radau, Span
from pinnwright.slabs.stepper import Stepper
from pinnwright.verification.slab_estimate import Legacy, SlabEstimate, slab_estimate

# Shares of the error that is allowed, whose squares add up. The rest is left for what a slab inherits.
IN_SPACE, IN_TIME = 0.6, 0.5
LEFT_IN_SPACE, LEAST_IN_SPACE = 0.7, 0.1  # of what the inherited error leaves, if that is less; and at least
WAVE_AT_END, LEAST_OF_WAVE = 1.5, 0.4  # a wave keeps every error, so their sum rises steadily to the first
HANDED_IN_SPACE, HANDED_IN_TIME = 0.55, 0.15  # of a slab's part of that sum
MANY_SLABS = 100  # a wave's shorter slabs hand on as much as one of so many may
BESIDE_TIME, BESIDE_INHERITED = 1.0, 0.8  # of those errors: a brief slab's cells need do no better
FADING = 0.7  # an error in a thin layer spreads and fades, so this power of a slab's leniency is always safe
OF_DATA = 0.7  # of the goal in space, for data that vary too fast in time
# New cells give a wave a kick, which looks like an error in time and which a shorter slab makes worse. It is
# up to these shares of the cells' worst case.
KICK_WITHIN, KICK_AT_END = 0.03, 0.6
NEGLIGIBLE = 0.005  # of the error that is allowed: a correction that is not worth another


class Demand(NamedTuple):
    """What is asked of a slab."""

    tol: float  # over the size of the solution during the whole span
    least_size: float  # as far as that is known
    leniency: float  # the factor on the error of a brief slab, which counts for little in the whole
    shortest: float  # at this length it is taken whatever its error in time
    refines: bool = True


@dataclass(eq=False)
class SlabSteps:
    stepper: Stepper
    radau: Radau
    span: Span
    handed: Handed | None  # None at the first time
    legacy: Legacy
    demand: Demand
    deadline: float
    memory: float  # the machine's
    rng: np.random.Generator
    worst_cases: list[float] = field(default_factory=list)

    @property
    def policy(self) -> Policy:
        return SLAB_POLICIES[self.stepper.terrain.space]

    def measure(self, plan: Tiling, rounds: Sequence[Round]) -> SlabEstimate:
        problem, mesh = self.stepper.problem, self.stepper.mesh(plan.tiles, self.deadline)
        system = self.stepper.system(mesh, self.radau, self.span, self.deadline, MEMORY_SHARE * self.memory)
        if self.handed is None:
            starts, lost = initial_on(mesh, problem, COLUMNS)
        else:
            starts, lost = handed_to(mesh, self.handed, problem.equation.time_order)
        negligible = NEGLIGIBLE * self.demand.tol * self.demand.least_size
        fit = fit_slab(system, self.span, starts, lost, negligible or np.inf, self.rng)
        found = slab_estimate(fit, [other for _, other in rounds], self.legacy)
        self.worst_cases.append(found.residual)
        return found

    def _allowed(self, found: SlabEstimate) -> float:
        return self.demand.tol * (max(self.demand.least_size, found.size * np.sqrt(self.span.length)) or 1.0)

    def _share_of_wave(self, found: SlabEstimate) -> float:
        """This slab's part of what the errors of a wave may still add up to."""
        allowed, span = self._allowed(found), self.span
        left = (WAVE_AT_END * allowed - found.inherited) / (1 - span.start)
        return max(left, LEAST_OF_WAVE * allowed) * min(max(span.length, 1 / MANY_SLABS), 1 - span.start)

    def goal_in_space(self, found: SlabEstimate) -> float:
        """A brief slab's error may last, so it is only let off as far as errors die away, or others are larger."""
        allowed = self._allowed(found)
        if self.stepper.problem.carries_waves:
            return min(IN_SPACE * allowed, HANDED_IN_SPACE * self._share_of_wave(found))
        lenient = allowed * self.demand.leniency
        fading = max(self.demand.leniency**FADING, min(1.0, found.lasting + 1e-9) ** -2)
        allowed = min(lenient, allowed * fading)
        left = allowed - found.inherited * min(1.0, found.growth) ** 2
        strict = np.clip(LEFT_IN_SPACE * left, LEAST_IN_SPACE * allowed, IN_SPACE * allowed)
        pointless = max(BESIDE_TIME * found.in_time, BESIDE_INHERITED * found.inherited)
        return float(max(strict, min(pointless, IN_SPACE * lenient)))

    def excess_in_space(self, found: SlabEstimate) -> float:
        return found.cells.error / self.goal_in_space(found) if self.demand.refines else 0.0

    def _excess_of_data(self, found: SlabEstimate) -> float:
        """Finer cells leave the part of their residual that is due to data which vary too fast in time."""
        return found.fit.unfollowed * self.excess_in_space(found) / OF_DATA

    def excess_in_time(self, found: SlabEstimate) -> float:
        """How many times too large the errors are that a shorter slab would lower."""
        allowed, within, at_end = self._allowed(found), found.in_time + found.fit.unsolved, 0.0
        if self.stepper.problem.carries_waves and self.demand.refines:
            within -= KICK_WITHIN * found.residual
            at_end = max(0.0, found.at_end - KICK_AT_END * found.residual)
        return max(
            within / (IN_TIME * allowed * self.demand.leniency),
            np.sqrt(at_end / (HANDED_IN_TIME * self._share_of_wave(found))),  # it is of twice the order
            self._excess_of_data(found),
        )

    def _is_too_long(self, found: SlabEstimate) -> bool:
        """Coarse cells make a fit jump at its start too, so they go first unless the error in time is the larger."""
        is_larger = self.excess_in_time(found) > max(1.0, self.excess_in_space(found) / 2)
        return self._may_shorten and (is_larger or self._excess_of_data(found) > 1)

    def is_done(self, found: SlabEstimate) -> bool:
        """One of the two errors may take some of what the other leaves."""
        in_time = self.excess_in_time(found) if self._may_shorten else 0.0
        return np.isfinite(found.error) and np.hypot(self.excess_in_space(found), in_time) <= np.sqrt(2)

    @property
    def _may_shorten(self) -> bool:
        return self.span.length > 1.5 * self.demand.shortest

    def refine(self, rounds: Sequence[Round]) -> Tiling | Stop:
        plan, found = rounds[-1]
        if not np.isfinite(found.error):
            return Stop("rounding")
        if self._is_too_long(found):
            return Stop("too long")
        goal, landmarks = self.goal_in_space(found), self.stepper.landmarks
        return split_further(plan, found.cells, goal, self.policy, landmarks, self.worst_cases)

    def best(self, rounds: Sequence[Round]) -> Round:
        return min(rounds, key=lambda kept: kept.estimate.residual)
