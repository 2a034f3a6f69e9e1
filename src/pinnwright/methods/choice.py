"""Which knobs to raise after a fit, and by how much."""

from __future__ import annotations

import numpy as np

from pinnwright.arrays import Array
from pinnwright.methods.families.base import Family, Units
from pinnwright.methods.plan import Plan, Steps
from pinnwright.methods.trial import Trial

IN_USE = 4.0  # a family is in use if the residual would be this many times larger without it
# A knob grows if its last step gained at least this share of the most that any knob's did.
SMOOTH_SHARE = 0.15
LOCAL_SHARE = 0.25  # higher, since a young family's last step is most of it
LATTICE_GROWTH = {1: 0.6, 2: 0.45, 3: 0.3, 4: 0.2}  # by dimension: each about doubles the units
EXPECTED_ALIGNMENT = 0.15  # the next fit's, which is measured against this one


def column_groups(units: dict[Family, Units]) -> list[Array]:
    """The columns whose importance a `Choice` needs: each knob's shell, then each local family whole."""
    starts = dict(zip(units, np.cumsum([0, *(u.basis.size for u in units.values())]), strict=False))
    shells = [starts[family] + np.flatnonzero(shell) for family, u in units.items() for shell in u.shells]
    return shells + [starts[f] + np.arange(u.basis.size) for f, u in units.items() if not f.smooth]


class Choice:
    """`gains` holds, for each knob, the residual that undoing its last step would add."""

    def __init__(self, families: list[Family], plan: Plan, trial: Trial):
        self.plan, self.trial = plan, trial
        knobs = [(family, i) for family in families for i in range(len(family.knobs))]
        self.gains = dict(zip(knobs, trial.importance + 1e-300, strict=False))
        for family, i in knobs:
            if not plan.of(family)[
                i
            ]:  # at 0 its shell is the whole family, which says nothing of a next step
                self.gains[family, i] = self.gains[family, 0]
        wholes = zip((f for f in families if not f.smooth), trial.importance[len(knobs) :], strict=True)
        self.in_use = {family for family, whole in wholes if whole > IN_USE * trial.training}
        self.open = [(family, i) for family, i in knobs if plan.of(family)[i] < family.knobs[i].most]
        self.top = max((self.gains[knob] for knob in self.open), default=0.0)

    def _grows(self, family: Family, gain: float, slow: bool, stalls: int) -> bool:
        left = self.trial.training
        if stalls > 1:
            return True
        if not family.smooth:  # a shell can be idle by symmetry, so in slow progress all in use grow
            pays = gain > 30 * left + 0.02 * self.top
            return gain >= LOCAL_SHARE * self.top or (family in self.in_use and (slow or pays))
        if gain > 3 * left or not slow:
            return gain > 3 * left or gain >= SMOOTH_SHARE * self.top
        leading = max(g for (other, _), g in self.gains.items() if other is family)
        return gain >= 0.4 * leading and (leading >= 0.05 * self.top or stalls > 0)

    def steps(self, goal: float, slow: bool, stalls: int) -> Steps:
        """Raise the knobs that mattered most, by as much as the rate of gain says that the goal needs."""
        trial, steps = self.trial, {}
        dim = trial.setup.collocation.setting.dim
        expected = EXPECTED_ALIGNMENT * trial.amplification * trial.residual
        wanted = np.log(2 * max(expected / (goal + 1e-300), 1))
        rate = np.log(max(self.top / (trial.training + 1e-300), 1.5))
        for family, i in self.open:
            gain, level = self.gains[family, i], self.plan.of(family)[i]
            if not self._grows(family, gain, slow, stalls):
                continue
            ahead = 0.0 if slow else np.log(self.top / gain)
            needed = np.inf if slow and wanted > 2 else (wanted - ahead) / rate
            cheap = dim < 3 and family.knobs[i].most > 30  # poles and travelling waves add few units a level
            share = LATTICE_GROWTH.get(dim, 0.2) if family.smooth else 1.0 if cheap else 0.6
            most = max(2 if dim < 4 and level else 1, share * level)
            steps[family, i] = int(np.clip(np.ceil(needed), 1, most))
        return steps

    def shortening(self, steps: Steps, most_in_time: int) -> float:
        """By what factor a shorter window of time would do better than these steps; 1 if it would not."""
        waves = self.trial.setup.collocation.problem.equation.type == "hyperbolic"
        for family, i in self.open:
            knob, level = family.knobs[i], self.plan.of(family)[i]
            matters = family.smooth and self.gains[family, i] > SMOOTH_SHARE * self.top
            if knob.role == "time" and matters and level >= most_in_time:
                return 2 if waves else 3
            if 0 < knob.brief <= level and (family, i) in steps:
                return 8
        return 1

    def cut_down(self, steps: Steps) -> Steps:
        """Smaller steps or, when each is 1 already, fewer."""
        if max(steps.values()) > 1:
            return {knob: max(1, step * 2 // 3) for knob, step in steps.items()}
        ranked = sorted(steps, key=lambda knob: -self.gains.get(knob, 0.0))
        return dict.fromkeys(ranked[: len(ranked) * 2 // 3], 1)
