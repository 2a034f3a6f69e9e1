"""One pass through the span of time, slab by slab."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pinnwright.adaptive.coarsening import coarsened
from pinnwright.adaptive.following import followed, is_too_long, moves
from pinnwright.adaptive.loop import REASONS, adapt, reason_of
from pinnwright.adaptive.marching import MOST_GROWTH
from pinnwright.adaptive.slab_lengths import HOLD, SHORTEST, STRETCH, Epoch, Pace
from pinnwright.adaptive.slab_steps import Demand, SlabSteps
from pinnwright.adaptive.task import Reason, Watch
from pinnwright.adaptive.tiling import Tiling, tiling_of_degree
from pinnwright.arrays import Array
from pinnwright.geometry.tiles import Tile
from pinnwright.linalg.least_squares import keep_to
from pinnwright.linalg.memory import capacity
from pinnwright.linalg.team import now
from pinnwright.problem.problem import Problem
from pinnwright.problem.section import SAME_MOMENT, moments_of
from pinnwright.slabs.field import Slab
from pinnwright.slabs.handing import Handed
from pinnwright.cells.radau import Radau, Span, radau_of
from pinnwright.slabs.stepper import Stepper
from pinnwright.slabs.survey import surveyed
from pinnwright.verification.evidence import Check
from pinnwright.verification.slab_estimate import Legacy, SlabEstimate, handed_on, slab_spread

FIRST_DEGREE = {2: 8, 3: 5}  # by dimension of space
STAGES = ((4, 2e-3), (6, 3e-8), (8, 0.0))  # each with the least tolerance at which it is the quickest
WAVE_STAGES = 6  # fewer damp a wave, and with more it can grow at the joins
PILOT_SHORTEST = 1 / 16  # of unit time: enough for the solution's size
THRIFTIEST = 0.3  # the least factor on the tolerance, when earlier slabs have had more than their share of it
# Of the goal in space: what simpler tiles may lose, if all of them did. In a solid a mistake is dear to mend.
COARSENING = {2: 0.25, 3: 0.1}
# In the last share of its time, a pass loosens its tolerance with each slab, so as to reach the end if it can.
HURRIED_SHARE, HURRYING, HURRIED_TOL = 0.25, 3.0, 0.02
MOSTLY_DONE, FEW_SLABS = 0.7, 8  # it does so only past this share of the span, or so few slab lengths into it
BYTES_PER_UNIT = 60  # of a finished slab, with its error fields
KEPT_SHARE = 0.15  # of the machine's memory, for the finished slabs of one pass


@dataclass(frozen=True, eq=False)
class Finished:
    slab: Slab
    spread: Slab
    check: Check
    stray: Array
    across: Array
    growth: float  # of an old error during it

    @staticmethod
    def of(found: SlabEstimate) -> Finished:
        fit, (constraints, stray, across) = found.fit, surveyed(found.fit)
        slab = Slab(fit.span.start, fit.span.end, fit.in_space.field, np.eye(fit.radau.stages + 1))
        check = Check((slab.start, slab.end), slab, constraints)
        return Finished(slab, slab_spread(found), check, stray, across, found.growth)


@dataclass(frozen=True, eq=False)
class Pass:
    """Where a pass stands, in unit time."""

    tol: float  # relative to a solution of `size`
    size: float  # as far as an earlier pass showed
    tiles: tuple[Tile, ...]
    outlook: Array = None  # (2, k): times, and how much an error made then counts for by growing later
    is_pilot: bool = False  # a quick pass with no refinement
    finished: tuple[Finished, ...] = ()
    start: float = 0.0
    pace: Pace = Pace()
    given_up: tuple[Tile, ...] = ()  # the last slab's tiles that this one starts without
    coarsens_from: float = 0.0
    handed: Handed | None = None
    legacy: Legacy = Legacy()
    past: float = 0.0  # the integral of the solution's mean square so far
    spent: float = 0.0  # and of its error's
    units: int = 0
    loosest: float = 0.0  # the largest alignment so far
    is_hurried: bool = False
    stopped: Reason = ""
    unfollowed: tuple[str, ...] = ()  # the texts of features

    @property
    def mean_size(self) -> float:
        return float(np.sqrt(self.past / self.start))

    @property
    def mean_error(self) -> float:
        return float(np.sqrt(self.spent / self.start))

    @property
    def is_near_the_end(self) -> bool:
        """Whether few slabs are left: most of the span is done, or they still grow in step with the time."""
        return self.start > MOSTLY_DONE or self.start < FEW_SLABS * self.pace.length

    def demand(self, epoch: Epoch, span: Span) -> Demand:
        size = max(self.size, np.sqrt(self.past))
        if self.is_pilot:
            return Demand(self.tol, size, 1.0, PILOT_SHORTEST, refines=False)
        growth = 1.0 if self.outlook is None else float(np.interp(span.end, *self.outlook))
        unspent = 1 - self.spent / ((self.tol * size) ** 2 or np.inf)
        thrift = np.sqrt(np.clip(unspent / (1 - span.start), THRIFTIEST**2, 1))
        return Demand(
            self.tol * thrift / growth,
            size,
            epoch.leniency(span.start, span.end, self.pace.opening),
            SHORTEST,
        )


def outlook_of(at: Pass) -> Array:
    """For a later pass: from the end of each slab, the root mean square of the growth of an error."""
    squares = [0.0]
    for done in reversed(at.finished[1:]):
        squares.append(done.growth**2 * squares[-1] + (done.slab.end - done.slab.start) * done.growth)
    return np.array([[done.slab.end for done in at.finished], np.sqrt(np.maximum(squares[::-1], 1.0))])


class March:
    """What all passes share."""

    def __init__(self, problem: Problem, rng: np.random.Generator, cutoff: float):
        self.problem, self.rng, self.cutoff, self.stepper = problem, rng, cutoff, Stepper(problem)
        self.moments, self._memory, terrain = moments_of(problem), capacity(), self.stepper.terrain
        features = [feature for feature in problem.features if not (feature.is_singular or feature.is_pulse)]
        self._initial = [feature for feature in features if feature.place == "initial"]
        self._moving = [feature for feature in features if moves(feature)]
        lasting = [feature for feature in features if feature not in self._initial + self._moving]
        tiles = tiling_of_degree(terrain, self.stepper.landmarks, (), FIRST_DEGREE[terrain.space]).tiles
        self._first = followed(terrain, tiles, lasting, 0.0, 0.0)

    def beginning(self, tol: float, size: float) -> Pass:
        plan = followed(self.stepper.terrain, self._first.tiles, self._initial, 0.0, 0.0)
        return Pass(tol, size, plan.tiles, unfollowed=self._first.unfollowed + plan.unfollowed)

    def passed(
        self, at: Pass, deadline: float, watch: Watch, keep: Callable[[Pass], None] = lambda at: None
    ) -> Pass:
        """As far on as it gets. `keep` sees each position that a checkpoint could hold."""
        hurry_from = deadline - HURRIED_SHARE * (deadline - now())
        while at.start < 1 and at.stopped not in ("time", "interrupt", "memory"):
            try:
                keep_to(deadline)
                if BYTES_PER_UNIT * at.units > KEPT_SHARE * self._memory:
                    raise MemoryError
                if now() > hurry_from and at.is_near_the_end:
                    at = replace(at, tol=max(at.tol, min(HURRYING * at.tol, HURRIED_TOL)), is_hurried=True)
                at = self._advanced(at, deadline, watch)
                if at.start < 1 and at.pace.refused is None and not (at.stopped or at.is_hurried):
                    keep(at)
            except tuple(REASONS) as cause:
                return replace(at, stopped=reason_of(cause))
        return replace(at, stopped=at.stopped or "time") if at.is_hurried else at

    def _next_slab(self, at: Pass, epoch: Epoch) -> tuple[Span, Tiling]:
        """Short enough, and with tiles that are fine enough, to see the features that move."""
        terrain, moving = self.stepper.terrain, [f for f in self._moving if f.text not in at.unfollowed]
        length = min(at.pace.length, MOST_GROWTH / max(self.problem.equation.growth, 1.0))
        while True:
            end = epoch.end if at.start + STRETCH * length >= epoch.end else at.start + length

            def too_fast(tiles: Sequence[Tile], end: float = end) -> tuple[str, ...]:
                return tuple(f.text for f in moving if is_too_long(terrain, tiles, f, at.start, end))

            plan = (
                Tiling(at.tiles) if too_fast(at.tiles) else followed(terrain, at.tiles, moving, at.start, end)
            )
            if not (unseen := too_fast(plan.tiles)) or length <= SHORTEST:
                break
            length = (end - at.start) / 2
        latest = max(epoch.end - SAME_MOMENT - self.problem.frame.clearance, (at.start + end) / 2)
        return Span(at.start, end, latest), Tiling(plan.tiles, plan.unfollowed + unseen)

    def _radau(self, demand: Demand) -> Radau:
        if self.problem.carries_waves:
            return radau_of(WAVE_STAGES)
        return radau_of(next(count for count, least in STAGES if demand.tol * demand.leniency >= least))

    def _advanced(self, at: Pass, deadline: float, watch: Watch) -> Pass:
        """The position after the next slab, or after finding that it must be shorter."""
        number, waves = bisect.bisect_right(self.moments.times, at.start), self.problem.carries_waves
        epoch = Epoch(*self.moments.times[number - 1 : number + 1])
        span, first = self._next_slab(at, epoch)
        demand = at.demand(epoch, span)
        radau = self._radau(demand)
        steps = SlabSteps(
            self.stepper, radau, span, at.handed, at.legacy, demand, deadline, self._memory, self.rng
        )
        (plan, found), _, _, stop = adapt(steps, first, watch, self.cutoff)
        excess = steps.excess_in_time(found)
        if stop.reason == "too long":
            return replace(
                at,
                pace=at.pace.shortened(epoch, span, excess, radau.stages, demand.shortest),
                tiles=at.tiles if plan is first else plan.tiles,
                legacy=replace(at.legacy, alignment=found.cells.alignment),
            )
        if not np.isfinite(found.error):
            raise FloatingPointError
        ends, legacy = handed_on(found, at.legacy, waves)
        return replace(
            self._coarsened(at, steps, found),
            tol=at.tol * (max(1.0, steps.excess_in_space(found)) if stop.reason else 1.0),
            finished=(*at.finished, Finished.of(found)),
            start=span.end,
            pace=at.pace.after(epoch, span, excess, radau.stages, diffuses=not waves),
            handed=Handed.of(found.fit.mesh, ends),
            legacy=legacy,
            past=at.past + span.length * found.size**2,
            spent=at.spent + span.length * found.error**2,
            units=at.units + found.fit.units,
            loosest=max(at.loosest, legacy.alignment),
            stopped=stop.reason or at.stopped,
            unfollowed=at.unfollowed + plan.unfollowed,
        )

    def _coarsened(self, at: Pass, steps: SlabSteps, found: SlabEstimate) -> Pass:
        """With the tiles for the next slab. If those that were given up had to come back, the rest stay a while."""
        if at.is_pilot:
            return at
        tiles = used = tuple(found.fit.mesh.carved.tiles)
        kinds = {(tile.path, tile.degree) for tile in used}
        came_back = sum((tile.path, tile.degree) in kinds for tile in at.given_up) > len(at.given_up) / 2
        coarsens_from = HOLD * steps.span.start if came_back else at.coarsens_from
        if steps.span.end >= coarsens_from:
            share = COARSENING[self.stepper.terrain.space]
            allowed = share * steps.goal_in_space(found) / np.sqrt(len(used))
            tiles = coarsened(found.fit, self._first.tiles, allowed, steps.policy.step)
        kept = set(tiles)
        return replace(
            at, tiles=tiles, given_up=tuple(t for t in used if t not in kept), coarsens_from=coarsens_from
        )
