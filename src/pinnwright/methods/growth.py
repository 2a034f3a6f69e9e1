"""Growing the network on one window of time until its error is small enough."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.fitting.assembly import Model
from pinnwright.fitting.least_squares import OutOfTime
from pinnwright.fitting.team import now
from pinnwright.methods.contract import Run
from pinnwright.methods.families import Family, Stage
from pinnwright.methods.families.base import Knob, Units
from pinnwright.methods.refinement import Grids
from pinnwright.methods.trial import Setup, Trial
from pinnwright.models.design import Design
from pinnwright.models.lattice import SHARPNESS
from pinnwright.problem.collocation import Collocation, Density
from pinnwright.problem.forms import first_order, zeroth_order

MOST_UNITS = 4800  # its triangle, the ridge and a block of rows then stay under a gigabyte
POINTS_PER_UNIT = 2.0
ROUNDING = 3e-15  # a relative residual that more units cannot lower
STEADY = 1.6  # the amplification is believed once it grows by less than this from one fit to the next
PATIENCE = 4  # fits in a row that may gain nothing
SEARCH_UNITS = 500  # the bandwidth is searched on networks narrower than this
REFINE_UNITS = 300  # times the dimension less a half: smaller networks just grow
IN_USE = 4.0  # a family is in use if the residual would be this many times larger without it
OVERFIT = 3.0  # a fresh residual this many times the training one asks for more points

Key = tuple[str, int]  # a family's name and region


@dataclass(frozen=True)
class Plan:
    """How large each family is."""

    levels: dict[Key, tuple[int, ...]] = field(default_factory=dict)
    sharpness: float = SHARPNESS
    oversampling: float = 1.0
    design: Design | None = None  # in high dimension, the units themselves

    def of(self, family: Family) -> tuple[int, ...]:
        levels = self.levels.get((family.name, family.region), [knob.start for knob in family.knobs])
        return tuple(min(level, knob.most) for level, knob in zip(levels, family.knobs, strict=True))

    def raised(self, steps: dict[tuple[Family, int], int]) -> Plan:
        levels = dict(self.levels)
        for (family, i), step in steps.items():
            own = list(replace(self, levels=levels).of(family))
            own[i] += step
            levels[family.name, family.region] = tuple(own)
        return replace(self, levels=levels)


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
        self._grids: Grids | None = None
        self._refining, self._misses = False, 0
        self.trials: list[tuple[Plan, Trial]] = []

    def units(self, plan: Plan) -> dict[Family, Units]:
        awake = [family for family in self.families if plan.of(family)[0]]
        awake.sort(key=lambda family: family.region)
        return {family: family.build(plan.of(family), plan.sharpness) for family in awake}

    def _density(self, plan: Plan, units: dict[Family, Units], region: int) -> Density:
        dim = self.stage.problem.setting.dim
        per_axis, inside, per_cell, along, local = np.full(dim, 3.0), 0.0, 1.0, 1.0, 0
        for family, (basis, _) in units.items():
            if family.region != region:
                continue
            levels = dict(enumerate(plan.of(family)))
            if family.smooth:
                per_axis[: len(levels)] = np.maximum(per_axis[: len(levels)], 2 * np.array([*levels.values()]) + 2)
                inside += POINTS_PER_UNIT * basis.size
                continue
            local += basis.size
            smooth = [2 * n + 1 for i, n in levels.items() if family.knobs[i].role in ("time", "along")]
            along = max(along, *smooth, 1)
            own = basis.size / np.prod(smooth)
            per_cell = max(per_cell, own**0.5 / 2.5, family.crowding * own)
        more = plan.oversampling
        boundary = 2.0 * local + (inside if dim > 4 else 0)
        per_axis = np.maximum(per_axis, along) * (1.6 * more) ** (1 / max(dim - 1, 1))
        return Density(more * (inside + local), per_axis, more * per_cell, more * boundary, along)

    def fit(self, plan: Plan, deadline: float) -> Trial:
        units, regions = self.units(plan), self.stage.regions
        bases = tuple(tuple(u.basis for f, u in units.items() if f.region == region) for region in regions)
        model = Model(tuple(body.shape for body in self.stage.problem.regions), bases)
        starts = np.cumsum([0, *(u.basis.size for u in units.values())])
        groups = [start + np.flatnonzero(shell) for start, u in zip(starts, units.values(), strict=False) for shell in u.shells]
        groups += [start + np.arange(u.basis.size) for start, (f, u) in zip(starts, units.items(), strict=False) if not f.smooth]
        trial = Trial(self.setup, model, [self._density(plan, units, r) for r in regions], groups, deadline, self.run.device)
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
        stalls, least, searched = 0, np.inf, 0
        while True:
            if trial.nulls and len(self.setup.nulls) < 12 and self._may_be_singular(trial) and all(map(trial.shrinks, trial.nulls)):
                self.setup = replace(self.setup, nulls=self.setup.nulls + tuple(trial.nulls))
                trial, stalls, least = self.fit(plan, self.run.deadline), 0, np.inf
                continue
            if trial.error <= self.goal(trial.size) or trial.residual > least / 2:
                trial.check  # noqa: B018
            goal, steady = self.goal(trial.size), self.is_steady(trial)
            if trial.error <= goal and steady:
                return plan, trial
            at_rounding = trial.residual <= (ROUNDING + self.stage.problem.frame.grain) * 10 * trial.size
            stuck = trial.residual > least / 2
            slow = trial.residual > least / (6 if self.stage.problem.setting.dim < 3 else 2.5)
            if trial.is_checked and trial.balanced > OVERFIT * trial.training and plan.oversampling < 4 and not at_rounding:
                plan = replace(plan, oversampling=1.5 * plan.oversampling)
                if trial.balanced > OVERFIT**2 * trial.training or trial.amplification * trial.training < goal / 2:
                    trial = self.fit(plan, self.run.deadline)
                    continue
            gained = trial.residual < least / 1.25 or not steady or trial.error > 0.05 * trial.size > 0 and trial.amplification < 1e6
            stalls, least = 0 if gained else stalls + 1 + at_rounding, min(least, trial.residual)
            if stalls >= PATIENCE:
                self.stopped = "rounding" if at_rounding or least < 1e-12 * trial.size else "stall"
                return self.best
            if stuck and searched < 2 and trial.training < 1e-4 * trial.size and (trial.model.size < SEARCH_UNITS or stalls > 1) and not at_rounding:
                plan, trial = self._search(plan, trial)
                searched, least = searched + 1, min(least, trial.residual)
            if (slow or self._refining) and not at_rounding and (finer := self._refined(plan, trial)):
                trial = finer
                continue
            if (larger := self._larger(plan, trial, goal, slow or not steady and trial.error <= goal, stalls)) is None:
                return self.best
            plan, trial = larger, self.fit(larger, self.run.deadline)

    def _refined(self, plan: Plan, trial: Trial) -> Trial | None:
        """A fit with more Gaussians where the residual is largest, for as long as that pays."""
        dim, size = self.stage.problem.setting.dim, trial.model.size
        pace = self.trials[-2][1].residual / trial.residual if len(self.trials) > 1 else 1.0
        self._misses += self._refining and pace < 1.3
        budget = min(size // 2, MOST_UNITS - size - 50)
        self._refining = False
        if dim > 3 or self.stage.problem.equation.type == "hyperbolic" or size < REFINE_UNITS * (dim - 0.5) or self._misses > 1 or budget < 100 or self.run.seconds_left < 4 * trial.seconds:
            return None
        if self._grids is None or not self._grids.nodes:
            self._grids = Grids(0.8 * np.ptp(self.stage.box(0), axis=0) / trial.densities[0].per_axis * 1.6)
        if self._is_cornered(trial) or not self._grids.refine(trial.check, budget):
            return None
        self._refining = True
        self.families = [family for family in self.families if family.name != "refinement"] + self._grids.families()
        old = self.setup.collocation
        finer = Collocation(old.problem, old.foci, old.window, old.before, self._grids.spacing())
        self.setup = replace(self.setup, collocation=finer)
        return self.fit(plan, self.run.deadline)

    def _is_cornered(self, trial: Trial) -> bool:
        """Whether the residual is largest where a family of its own is already at work."""
        point = trial.check.worst()[2][None]
        foci = [focus for family in self.families for focus in family.foci]
        return any(focus.lengths(point).min() < 0.1 for focus in foci) or any(f.crowding and f.name != "refinement" for f in self.families)

    def _may_be_singular(self, trial: Trial) -> bool:
        """Convection or contrast can amplify as much as a resonance does, in a problem with one solution."""
        problem = self.stage.problem
        plain = problem.equation.is_principal and not problem.equation.fluxes and not problem.setting.timed
        return plain or self.can_resonate(trial)

    def _search(self, plan: Plan, trial: Trial) -> tuple[Plan, Trial]:
        """Try a higher and a lower bandwidth at the same width."""
        for factor in (1e2, 1e-2) if trial.training > 1e-9 * trial.size else (1e-2, 1e2):
            other = replace(plan, sharpness=plan.sharpness * factor)
            if 1e-20 < other.sharpness < 1e-2 and (found := self.fit(other, self.run.deadline)).training < trial.training / 1.5:
                return other, found
        return plan, trial

    def _larger(self, plan: Plan, trial: Trial, goal: float, slow: bool, stalls: int) -> Plan | None:
        """Raise the knobs whose last step mattered most, by as much as their rate of gain says is needed."""
        knobs = [(family, i) for family in self.units(plan) for i in range(len(family.knobs))]
        importance = dict(zip(knobs, trial.importance, strict=False))
        wholes = zip((f for f, i in knobs if not i and not f.smooth), trial.importance[len(knobs) :], strict=True)
        in_use = {family for family, whole in wholes if whole > IN_USE * trial.training}
        for family, i in knobs:
            if not plan.of(family)[i]:  # at 0 its shell is the whole family, which says nothing of the next step
                importance[family, i] = importance[family, 0]
        open_ = {(f, i): gain for (f, i), gain in importance.items() if plan.of(f)[i] < f.knobs[i].most}
        top = max(open_.values(), default=0.0)
        # The next fit's alignment is measured against this one, and is usually small.
        wanted = np.log(max(0.3 * trial.amplification * trial.residual / (goal + 1e-300), 2))
        rate = np.log(max(top / (trial.training + 1e-300), 1.5))
        steps = {}
        for (family, i), gain in open_.items():
            if family.smooth:
                rival = max(g for (f, _), g in importance.items() if f is family)
                behind = slow and gain >= 0.4 * rival and (rival >= 0.05 * top or stalls > 0)
                grows = behind or gain >= (0.5 if slow else 0.15) * top or gain > 3 * trial.training or stalls > 1
            else:  # a shell can be idle by symmetry, so when progress is slow every family in use grows
                grows = gain >= 0.25 * top or stalls > 1 or (family in in_use and (slow or gain > 30 * trial.training + 0.02 * top))
            if grows:
                ahead = 0.0 if slow else np.log((top + 1e-300) / (gain + 1e-300))
                needed = np.inf if slow and wanted > 2 else (wanted - ahead) / rate
                steps[family, i] = self._step(family.knobs[i], plan.of(family)[i], needed, family.smooth)
        if slow and (stalls or trial.model.size > 300) and (trial.error < 0.01 * trial.size or self.most_in_time):
            steps |= {(family, 0): 2 for family in self.families if not plan.of(family)[0]}
        for (family, i), gain in open_.items() if self.most_in_time else ():
            late = family.smooth and family.knobs[i].role == "time" and gain > 0.15 * top
            if late and plan.of(family)[i] >= (self.most_in_time or 0):
                raise TooLong(plan, 2 if self.stage.problem.equation.type == "hyperbolic" else 3)
            if 0 < family.knobs[i].brief <= plan.of(family)[i] and (family, i) in steps:
                raise TooLong(plan, 8)
        return self._affordable(plan, trial, steps, importance)

    def _step(self, knob: Knob, level: int, needed: float, smooth: bool) -> int:
        dim = self.stage.problem.setting.dim
        share = {1: 0.6, 2: 0.45, 3: 0.3}.get(dim, 0.2) if smooth else 1.0 if dim < 3 and knob.most > 30 else 0.6
        step = int(np.clip(np.ceil(needed), 1, max(2 if dim < 4 and level else 1, share * level)))
        return min(step, max(1, self.most_in_time - level)) if knob.role == "time" and self.most_in_time else step

    def _affordable(
        self, plan: Plan, trial: Trial, steps: dict[tuple[Family, int], int], importance: dict[tuple[Family, int], Array]
    ) -> Plan | None:
        """The step, cut down until it fits in the memory and the time that are left."""
        self.stopped = "size"
        while steps:
            larger = plan.raised(steps)
            size = sum(units.basis.size for units in self.units(larger).values())
            seconds = trial.seconds * (size / trial.model.size) ** (2.8 if size > 1000 else 2) * 1.2
            in_time = now() + seconds < self.run.deadline
            if in_time and size <= min(MOST_UNITS, 3 * trial.model.size + 100):
                if size < 1.03 * trial.model.size and size > 2000:
                    return None
                self.stopped = ""
                return larger
            self.stopped = "size" if in_time else "time"
            if max(steps.values()) > 1:
                steps = {knob: max(1, step * 2 // 3) for knob, step in steps.items()}
            else:
                ranked = sorted(steps, key=lambda knob: -importance.get(knob, 0.0))
                steps = {knob: 1 for knob in ranked[: len(ranked) * 2 // 3]}
        return None
