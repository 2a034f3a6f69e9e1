"""Growing the network on one window of time until its error is small enough."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pinnwright.fitting.assembly import Model
from pinnwright.fitting.least_squares import OutOfTime
from pinnwright.fitting.team import now
from pinnwright.methods.choice import Choice, column_groups
from pinnwright.methods.contract import Run
from pinnwright.methods.families import Family, Stage
from pinnwright.methods.families.base import Units
from pinnwright.methods.plan import Plan, Steps
from pinnwright.methods.refinement import REFINEMENT, Refiner
from pinnwright.methods.trial import Setup, Trial
from pinnwright.problem.collocation import Collocation
from pinnwright.problem.forms import first_order, zeroth_order

MOST_UNITS = 4800  # its triangle, the ridge and a block of rows then stay under a gigabyte
ROUNDING = 3e-15  # a relative residual that more units cannot lower
STEADY = 1.6  # the amplification is believed once it grows by less than this from one fit to the next
PATIENCE = 4  # fits in a row that may gain nothing
SEARCH_UNITS = 500  # the bandwidth is searched on networks narrower than this
MOST_NULLS = 12
WAKING_UNITS = 300  # sleeping families wake when progress is slow in a network wider than this
OVERFIT = 3.0  # a fresh residual this many times the training one asks for more points


class TooLong(Exception):
    """The window needs more frequencies in time than shorter windows would."""

    def __init__(self, plan: Plan, factor: float):
        self.plan, self.factor = plan, factor


@dataclass(eq=False)
class Growth:
    """`goal` gives the error wanted from the size of the solution."""

    stage: Stage
    families: list[Family]
    setup: Setup
    run: Run
    goal: Callable[[float], float]
    record: Callable[[Trial], None]
    most_in_time: int | None = None
    settled: float = 0.0  # the amplification of the window before, if this one is like it

    def __post_init__(self) -> None:
        self.stopped = ""
        self.names: dict[Trial, list[str]] = {}  # the family of each basis
        self._refiner = Refiner()
        self.trials: list[tuple[Plan, Trial]] = []

    def units(self, plan: Plan) -> dict[Family, Units]:
        awake = [family for family in self.families if plan.of(family)[0]]
        awake.sort(key=lambda family: family.region)
        return {family: family.build(plan.of(family), plan.sharpness) for family in awake}

    def fit(self, plan: Plan, deadline: float) -> Trial:
        units, regions = self.units(plan), self.stage.regions
        bases = tuple(tuple(u.basis for f, u in units.items() if f.region == region) for region in regions)
        model = Model(tuple(body.shape for body in self.stage.problem.regions), bases)
        densities = [plan.density(units, region, self.stage.problem.setting.dim) for region in regions]
        trial = Trial(self.setup, model, densities, column_groups(units), deadline, self.run.device)
        trial.compare(other for _, other in self.trials if other.setup.nulls == self.setup.nulls)
        self.trials.append((plan, trial))
        self.names[trial] = [family.name for family in units]
        self.record(trial)
        return trial

    def is_steady(self, trial: Trial) -> bool:
        """Whether another fit agrees on the amplification. If it still grows, a resonance may be hiding."""
        others = [t for _, t in self.trials if t is not trial and t.setup.nulls == trial.setup.nulls]
        if self.can_resonate(trial):
            others = [t for t in others if t.model.size < trial.model.size]
        return trial.amplification <= STEADY * max([self.settled, *(t.amplification for t in others)])

    def can_resonate(self, trial: Trial) -> bool:
        """Whether a reaction or Robin term has the sign that breaks the maximum principle."""
        problem = self.stage.problem
        for constraint in trial.constraints if not problem.setting.timed else ():
            rows = constraint.terms[0]
            if constraint.kind == "interior" and (problem.equation.sign * zeroth_order(rows) < 0).any():
                return True
            if constraint.kind == "flux" and constraint.normals is not None:
                outward = (first_order(rows) * problem.frame.scale * constraint.normals).sum(axis=1)
                if (outward * zeroth_order(rows) < 0).any():
                    return True
        return False

    @property
    def best(self) -> tuple[Plan, Trial]:
        """The fit with the least fresh residual. Only those that could be it are checked."""
        candidates = [pair for pair in self.trials if pair[1].setup.nulls == self.setup.nulls] or self.trials
        while not (found := min(candidates[::-1], key=lambda pair: pair[1].residual))[1].is_checked:
            found[1].check  # noqa: B018
        # A wider network may have found a more amplified function, which counts unless it had too few points.
        sound = [t for _, t in candidates if t.is_checked and t.balanced <= OVERFIT * t.training]
        found[1].amplification = max(t.amplification for t in [found[1], *sound])
        return found

    def grow(self, plan: Plan) -> tuple[Plan, Trial]:
        """The best fit. `stopped` then says why it falls short, if it does."""
        trial = self.fit(plan, np.inf)
        try:
            return self._grow(plan, trial)
        except OutOfTime:
            self.stopped = "time"
        except KeyboardInterrupt:
            self.stopped = "interrupt"
        return self.best

    def _grow(self, plan: Plan, trial: Trial) -> tuple[Plan, Trial]:
        stalls, least, searches = 0, np.inf, 0
        while True:
            if self._has_new_nulls(trial):
                self.setup = replace(self.setup, nulls=self.setup.nulls + tuple(trial.nulls))
                trial, stalls, least = self.fit(plan, self.run.deadline), 0, np.inf
                continue
            if trial.error <= self.goal(trial.size) or trial.residual > least / 2:
                trial.check  # noqa: B018
            goal, steady = self.goal(trial.size), self.is_steady(trial)
            if trial.error <= goal and steady:
                return plan, trial
            at_rounding = trial.residual <= 10 * (ROUNDING + self.stage.problem.frame.grain) * trial.size
            if (
                trial.is_checked
                and trial.balanced > OVERFIT * trial.training
                and plan.oversampling < 4
                and not at_rounding
            ):
                plan = replace(plan, oversampling=1.5 * plan.oversampling)
                if (
                    trial.balanced > OVERFIT**2 * trial.training
                    or trial.amplification * trial.training < goal / 2
                ):
                    trial = self.fit(plan, self.run.deadline)
                    continue
            pace = least / (trial.residual + 1e-300)
            # Until the network can show the solution at all, no gain is to be expected.
            unresolved = trial.error > 0.05 * trial.size > 0 and trial.amplification < 1e6
            stalls = 0 if pace > 1.25 or not steady or unresolved else stalls + 1 + at_rounding
            least = min(least, trial.residual)
            if stalls >= PATIENCE:
                self.stopped = "rounding" if at_rounding or least < 1e-12 * trial.size else "stall"
                return self.best
            narrow = trial.model.size < SEARCH_UNITS or stalls > 1
            if (
                pace < 2
                and narrow
                and searches < 2
                and trial.training < 1e-4 * trial.size
                and not at_rounding
            ):
                plan, trial = self._search(plan, trial)
                searches, least = searches + 1, min(least, trial.residual)
            slow = pace < (6 if self.stage.problem.setting.dim < 3 else 2.5)  # smooth solutions gain far more
            if (slow or self._refiner.is_active) and not at_rounding and self._refine(trial):
                trial = self.fit(plan, self.run.deadline)
                continue
            larger = self._larger(plan, trial, goal, slow or trial.error <= goal, stalls)
            if larger is None:
                return self.best
            plan, trial = larger, self.fit(larger, self.run.deadline)

    def _refine(self, trial: Trial) -> bool:
        """Add Gaussians and points where the residual is largest, if that is likely to pay."""
        room = (MOST_UNITS - trial.model.size) * (self.run.seconds_left > 4 * trial.seconds)
        if not (grids := self._refiner.refined(trial, self.families, room)):
            return False
        self.families = [family for family in self.families if family.name != REFINEMENT] + grids.families()
        old = self.setup.collocation
        finer = Collocation(old.problem, old.foci, old.window, old.before, grids.spacing())
        self.setup = replace(self.setup, collocation=finer)
        return True

    def _has_new_nulls(self, trial: Trial) -> bool:
        if not trial.nulls or len(self.setup.nulls) >= MOST_NULLS:
            return False
        return self._may_be_singular(trial) and all(map(trial.shrinks, trial.nulls))

    def _may_be_singular(self, trial: Trial) -> bool:
        """Thinness, convection or contrast can amplify as much as a resonance does. So with a maximum
        principle, only a separate part of the domain that nothing holds makes a problem singular."""
        problem = self.stage.problem
        joined = any(constraint.kind == "interface" for constraint in trial.constraints)
        held = {
            c.terms[0].region
            for c in trial.constraints
            if c.kind != "periodic" and c.terms[0].zeroth is not None
        }
        adrift = len(problem.regions) > max(1, len(held)) and not joined and not problem.setting.timed
        return adrift or self.can_resonate(trial)

    def _search(self, plan: Plan, trial: Trial) -> tuple[Plan, Trial]:
        """Try a higher and a lower bandwidth at the same width."""
        for factor in (1e2, 1e-2) if trial.training > 1e-9 * trial.size else (1e-2, 1e2):
            other = replace(plan, sharpness=plan.sharpness * factor)
            if (
                1e-20 < other.sharpness < 1e-2
                and (found := self.fit(other, self.run.deadline)).training < trial.training / 1.5
            ):
                return other, found
        return plan, trial

    def _larger(self, plan: Plan, trial: Trial, goal: float, slow: bool, stalls: int) -> Plan | None:
        choice = Choice(list(self.units(plan)), plan, trial)
        steps = choice.steps(goal, slow, stalls)
        resolved = trial.error < 0.01 * trial.size or self.most_in_time
        if slow and resolved and (stalls or trial.model.size > WAKING_UNITS):
            steps |= {(family, 0): 2 for family in self.families if not plan.of(family)[0]}
        if self.most_in_time:
            if (factor := choice.shortening(steps, self.most_in_time)) > 1:
                raise TooLong(plan, factor)
            for family, i in steps:
                if family.knobs[i].role == "time":
                    steps[family, i] = min(steps[family, i], max(1, self.most_in_time - plan.of(family)[i]))
        return self._affordable(choice, steps)

    def _affordable(self, choice: Choice, steps: Steps) -> Plan | None:
        """The plan after the steps, cut down until it fits in the memory and the time that are left."""
        self.stopped, trial = "" if steps else "stall", choice.trial
        while steps:
            larger = choice.plan.raised(steps)
            size = sum(units.basis.size for units in self.units(larger).values())
            seconds = 1.2 * trial.seconds * (size / trial.model.size) ** (2.8 if size > 1000 else 2)
            in_time = now() + seconds < self.run.deadline
            if in_time and size <= min(MOST_UNITS, 3 * trial.model.size + 100):
                if 2000 < size < 1.03 * trial.model.size and self.stopped:  # too little to be worth a fit
                    return None
                self.stopped = ""
                return larger
            self.stopped = "size" if in_time else "time"
            steps = choice.cut_down(steps)
        return None
