"""Refinement in few dimensions: more points, or more units of the families that mattered, and by how much."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pinnwright.geometry.patches import LOW_DIMENSION
from pinnwright.linalg.team import now
from pinnwright.networks.fitting.estimate import OVERFIT, NetworkEstimate, NetworkRound
from pinnwright.networks.fitting.hidden_modes import is_oblique
from pinnwright.networks.fitting.least_squares import MOST_NULLS, NULL, NetworkFit
from pinnwright.networks.fitting.levels import Levels, Steps
from pinnwright.networks.fitting.task import Task
from pinnwright.networks.units.family import Family
from pinnwright.problem.rows import Field
from pinnwright.problem.setting import Setting
from pinnwright.verification.stops import Reason

IN_USE = 4.0  # a family is in use if the residual would be this many times larger without it
# A resolution grows if its last step gained at least this share of the most that any resolution's did.
SMOOTH_SHARE = 0.15
LOCAL_SHARE = 0.25  # higher, since a young family's last step is most of it
PAYS = 3.0  # a lattice also grows if its last step gained so many times the residual that is left
# In slow progress a lattice grows along its leading axes, unless it is far behind the other families.
LEADING_SHARE, FAR_BEHIND = 0.4, 0.05
LATTICE_GROWTH = {1: 0.6, 2: 0.45, 3: 0.3, 4: 0.2}  # by dimension: each about doubles the units
LOCAL_GROWTH = 0.6
MANY_LEVELS = 30  # one with more levels than this, as poles have, adds few units a level and may double
EXPECTED_ALIGNMENT = 0.15  # the next fit's, which is measured against this one
MARGIN = 2  # the steps aim this many times below the goal
# In slow progress, a resolution grows all it may if the logarithm of the gain wanted is above this.
FAR_OFF = 2
LEAST_RATE = 1.5  # the gain of one level that is assumed at worst

PATIENCE = 4  # fits in a row that may gain nothing
LEAST_GAIN = 1.25  # a fall in the residual that counts as progress
SLOW_GAIN = {1: 6.0, 2: 6.0}  # by dimension: smooth solutions gain far more from one fit to the next
SLOW_GAIN_IN_SPACE = 2.5  # with three coordinates or more, where a step adds fewer frequencies
MORE_POINTS, MOST_OVERSAMPLING = 1.5, 4.0
# At a larger relative error the units cannot show the solution yet, and no gain is expected.
UNRESOLVED = 0.05
HOPELESS_AMPLIFICATION = 1e6  # unless that is why the error is large
WAKING_UNITS = 300  # past so many, sleeping families wake in slow progress, even before a stall
WAKING_LEVEL = 2
NEAR_ROUNDING = 1e-12  # a relative residual at which a stall is put down to rounding
MOST_UNITS = 4800  # its triangle, the ridge and a block of rows then stay under a gigabyte
LARGE = 1000  # units, past which a fit's time grows nearly as their cube, and not as their square
FAIR_TRIAL = {1: 150, 2: 350, 3: 800, 4: 600}  # by dimension: units, before which a network does not give way
TRIAL_IN_PLANE = 500  # with time, where points crowd along every corner and the next fit is dear
CELLS_ARE_QUICKER = {1: 600, 2: 1600, 3: 4000, 4: 10_000}  # than a network of more units than this
STEPS_ARE_QUICKER = 1200  # the same in time, if that is less
LOST = 20.0  # times the fit's size: a wave that is merely unresolved has a smaller estimate
LEAST_GROWTH = 1.03  # a large network that can grow by less is not worth another fit


class Marking:
    """`gains` holds, for each resolution, the residual that undoing its last step would add."""

    def __init__(self, families: list[Family], plan: Levels, found: NetworkEstimate):
        self.plan, self.found = plan, found
        resolutions = [(family, i) for family in families for i in range(len(family.resolutions))]
        # The fit knows the importance of each resolution's last step, and then that of each local family as a whole.
        of_resolutions, of_families = np.split(found.fit.importance, [len(resolutions)])
        self.gains = dict(zip(resolutions, of_resolutions + 1e-300, strict=True))
        for family, i in resolutions:
            if not plan.of(family)[i]:  # its last step is the whole family, which says nothing of a next one
                self.gains[family, i] = self.gains[family, 0]
        wholes = zip((f for f in families if not f.smooth), of_families, strict=True)
        self.in_use = {family for family, whole in wholes if whole > IN_USE * found.fit.training}
        self.open = [
            (family, i) for family, i in resolutions if plan.of(family)[i] < family.resolutions[i].most
        ]
        self.top = max((self.gains[resolution] for resolution in self.open), default=0.0)

    def _grows(self, family: Family, gain: float, slow: bool) -> bool:
        if self.plan.stalls > 1:
            return True
        if not family.smooth:  # a step can be idle by symmetry, so in slow progress all in use grow
            return gain >= LOCAL_SHARE * self.top or (slow and family in self.in_use)
        if gain > PAYS * self.found.fit.training:
            return True
        if not slow:
            return gain >= SMOOTH_SHARE * self.top
        leading = max(g for (other, _), g in self.gains.items() if other is family)
        return gain >= LEADING_SHARE * leading and (leading >= FAR_BEHIND * self.top or self.plan.stalls > 0)

    def steps(self, goal: float, slow: bool) -> Steps:
        """Raise the resolutions that mattered most, by as much as the rate of gain says that the goal needs."""
        found, steps = self.found, {}
        expected = EXPECTED_ALIGNMENT * found.amplification * found.residual
        wanted = np.log(MARGIN * max(expected / (goal + 1e-300), 1))
        rate = np.log(max(self.top / (found.fit.training + 1e-300), LEAST_RATE))
        for family, i in self.open:
            gain = self.gains[family, i]
            if not self._grows(family, gain, slow):
                continue
            if not slow:  # one that gained less than the top one is that much ahead of it
                needed = (wanted - np.log(self.top / gain)) / rate
            else:
                needed = np.inf if wanted > FAR_OFF else wanted / rate
            steps[family, i] = int(np.clip(np.ceil(needed), 1, self._largest_step(family, i)))
        return steps

    def _largest_step(self, family: Family, i: int) -> float:
        dim, level = self.found.fit.problem.setting.dim, self.plan.of(family)[i]
        if family.smooth:
            share = LATTICE_GROWTH[min(dim, LOW_DIMENSION)]
        elif dim < 3 and family.resolutions[i].most > MANY_LEVELS:
            share = 1.0
        else:
            share = LOCAL_GROWTH
        always_allowed = 2 if dim < LOW_DIMENSION and level else 1
        return max(always_allowed, share * level)

    def outgrows_in_time(self, most: int) -> bool:
        """Whether a lattice needs more frequencies in time than this, so that a shorter window would do better."""
        in_time = ((f, i) for f, i in self.open if f.smooth and f.resolutions[i].role == "time")
        return any(
            self.plan.of(f)[i] >= most and self.gains[f, i] > SMOOTH_SHARE * self.top for f, i in in_time
        )

    def cut_down(self, steps: Steps) -> Steps:
        """Smaller steps or, when each is 1 already, fewer."""
        if max(steps.values()) > 1:
            return {resolution: max(1, step * 2 // 3) for resolution, step in steps.items()}
        ranked = sorted(steps, key=lambda resolution: -self.gains.get(resolution, 0.0))
        return dict.fromkeys(ranked[: len(ranked) * 2 // 3], 1)


def new_nulls(found: NetworkEstimate) -> tuple[Field, ...]:
    """The functions that solve the homogeneous problem at fresh points too, if the problem can have any."""
    fit, check = found.fit, found.check
    if not fit.near_nulls or check is None or len(fit.nulls) >= MOST_NULLS or not _may_be_singular(fit):
        return ()
    residuals = (sum(np.sum((c.weight * c.apply(v)) ** 2) for c in check.constraints) for v in fit.near_nulls)
    return tuple(fit.near_nulls) if max(residuals) < (10 / NULL) ** 2 else ()


def _may_be_singular(fit: NetworkFit) -> bool:
    """Thinness or convection can amplify as much as a resonance does, so the maximum principle must fail too."""
    problem = fit.problem
    if problem.setting.is_high or problem.setting.timed:
        return False
    return fit.can_resonate or is_oblique(problem)


def grown(task: Task, rounds: Sequence[NetworkRound]) -> Levels | Reason:
    """Return the next levels to fit, or the reason to stop."""
    plan, found = rounds[-1]
    if nulls := new_nulls(found):
        return replace(plan, nulls=plan.nulls + nulls, stalls=0, least=np.inf)
    goal, at_rounding, training = task.goal(found.size), found.is_at_rounding, found.fit.training
    if found.is_overfitted and plan.oversampling < MOST_OVERSAMPLING and not at_rounding:
        if task.can_hand_over and plan.oversampling > (1 if _has_had_its_trial(found.fit) else MORE_POINTS):
            return "slow"
        plan = replace(plan, oversampling=MORE_POINTS * plan.oversampling)
        if found.residual > OVERFIT**2 * training or found.amplification * training < goal / 2:
            return plan

    gain = plan.least / (found.residual + 1e-300)
    unresolved = found.error > UNRESOLVED * found.size > 0 and found.amplification < HOPELESS_AMPLIFICATION
    stalls = plan.stalls + (2 if at_rounding else 1)
    if gain > LEAST_GAIN or unresolved or not found.settled:
        stalls = 0
    plan = replace(plan, stalls=stalls, least=min(plan.least, found.residual))
    if stalls >= PATIENCE:
        return "rounding" if at_rounding or plan.least < NEAR_ROUNDING * found.size else "stall"

    if task.can_hand_over and not at_rounding and (_is_outgrown(rounds, goal) or _is_lost(rounds)):
        return "slow"

    slow = gain < SLOW_GAIN.get(task.problem.setting.dim, SLOW_GAIN_IN_SPACE) or found.error <= goal
    marking = Marking(list(plan.units(task.families)), plan, found)
    steps = marking.steps(goal, slow)
    if slow and (stalls or found.fit.space.size > WAKING_UNITS):
        steps |= {(family, 0): WAKING_LEVEL for family in task.families if not plan.of(family)[0]}
    if task.most_in_time:
        if marking.outgrows_in_time(task.most_in_time):
            return "too long"
        for family, i in steps:
            if family.resolutions[i].role == "time":
                steps[family, i] = min(steps[family, i], max(1, task.most_in_time - plan.of(family)[i]))
    return _affordable(task, marking, steps)


def most_before_cells(setting: Setting) -> int:
    """Return the number of units above which cells are quicker than a network."""
    found = CELLS_ARE_QUICKER[setting.dim]
    return min(found, STEPS_ARE_QUICKER) if setting.timed else found


def _has_had_its_trial(fit: NetworkFit) -> bool:
    setting = fit.problem.setting
    return fit.space.size >= (
        TRIAL_IN_PLANE if setting.timed and setting.dim == 3 else FAIR_TRIAL[setting.dim]
    )


def _is_lost(rounds: Sequence[NetworkRound]) -> bool:
    """Whether a network in time has had half its trial, and none of its fits has come near the solution."""
    fit = rounds[-1].estimate.fit
    has_tried = len(rounds) > 2 and 2 * fit.space.size >= FAIR_TRIAL[fit.problem.setting.dim]
    return fit.problem.setting.timed and has_tried and all(e.error > LOST * e.size for _, e in rounds)


def _is_outgrown(rounds: Sequence[NetworkRound], goal: float) -> bool:
    """Whether, at the rate of the last step, the goal needs a network that would be slower than cells."""
    last = rounds[-1].estimate
    size, largest = last.fit.space.size, most_before_cells(last.fit.problem.setting)
    smaller = [found.fit for _, found in rounds if found.fit.space.size < size]
    if not _has_had_its_trial(last.fit) or not smaller or last.error <= goal or not goal:
        return False
    before = max(smaller, key=lambda fit: fit.space.size)
    order = np.log(before.training / (last.fit.training + 1e-300)) / np.log(size / before.space.size)
    return bool(order * np.log(largest / size) < np.log(last.error / goal) or order <= 0)


def _affordable(task: Task, marking: Marking, steps: Steps) -> Levels | Reason:
    """The plan after the steps, cut down until it fits in the memory and the time that are left."""
    last = marking.found.fit
    obstacle: Reason = ""
    while steps:
        larger = marking.plan.raised(steps)
        size = sum(units.basis.size for units in larger.units(task.families).values())
        growth = size / last.space.size
        in_time = now() + 1.2 * last.seconds * growth ** (2.8 if size > LARGE else 2) < task.run.deadline
        if in_time and size <= min(MOST_UNITS, 3 * last.space.size + 100):
            return obstacle if obstacle and size > 2 * LARGE and growth < LEAST_GROWTH else larger
        obstacle = "size" if in_time else "time"
        steps = marking.cut_down(steps)
    return obstacle or "stall"
