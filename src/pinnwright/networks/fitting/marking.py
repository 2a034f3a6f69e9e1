"""Which resolutions to raise after a fit, and by how much."""

import numpy as np

from pinnwright.geometry.patches import LOW_DIMENSION
from pinnwright.networks.fitting.estimate import NetworkEstimate
from pinnwright.networks.fitting.levels import Levels, Steps
from pinnwright.networks.units.family import Family

IN_USE = 4.0  # a family is in use if the residual would be this many times larger without it
# A resolution grows if its last step gained at least this share of the most that any resolution's did.
SMOOTH_SHARE = 0.15
LOCAL_SHARE = 0.25  # higher, since a young family's last step is most of it
# It also grows if the step gained so many times the residual that is left, for a local family at a lesser share.
SMOOTH_PAYS, LOCAL_PAYS, PAYING_SHARE = 3.0, 30.0, 0.02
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
# A window is cut by these factors when its frequencies in time, or the terms of a series in time, run out.
WAVE_CUT, DIFFUSION_CUT = 2, 3


class Choice:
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
        left = self.found.fit.training
        if self.plan.stalls > 1:
            return True
        if not family.smooth:  # a step can be idle by symmetry, so in slow progress all in use grow
            pays = gain > LOCAL_PAYS * left + PAYING_SHARE * self.top
            return gain >= LOCAL_SHARE * self.top or (family in self.in_use and (slow or pays))
        if gain > SMOOTH_PAYS * left:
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

    def shortening(self, most_in_time: int) -> float:
        """By what factor a shorter window of time would do better than more units; 1 if it would not."""
        waves = self.found.fit.problem.equation.type == "hyperbolic"
        for family, i in self.open:
            resolution, level = family.resolutions[i], self.plan.of(family)[i]
            matters = family.smooth and self.gains[family, i] > SMOOTH_SHARE * self.top
            if resolution.role == "time" and matters and level >= most_in_time:
                return WAVE_CUT if waves else DIFFUSION_CUT
        return 1

    def cut_down(self, steps: Steps) -> Steps:
        """Smaller steps or, when each is 1 already, fewer."""
        if max(steps.values()) > 1:
            return {resolution: max(1, step * 2 // 3) for resolution, step in steps.items()}
        ranked = sorted(steps, key=lambda resolution: -self.gains.get(resolution, 0.0))
        return dict.fromkeys(ranked[: len(ranked) * 2 // 3], 1)
