"""How large each family of units is, and how many points that needs."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from pinnwright.geometry.patches import LOW_DIMENSION
from pinnwright.methods.families.base import Family, Units
from pinnwright.models.design import Design
from pinnwright.models.lattice import SHARPNESS
from pinnwright.problem.collocation import Density

POINTS_PER_UNIT = 2.0  # inside; with points that crowd as Chebyshev's do, more gain nothing
BOUNDARY_SURPLUS = 1.6  # boundary points for each function that the sine units can show there

Key = tuple[str, int]  # a family's name and region
Steps = dict[tuple[Family, int], int]  # by how much to raise a family's knob


@dataclass(frozen=True)
class Plan:
    levels: dict[Key, tuple[int, ...]] = field(default_factory=dict)
    sharpness: float = SHARPNESS
    oversampling: float = 1.0
    design: Design | None = None  # in high dimension, the units themselves

    def of(self, family: Family) -> tuple[int, ...]:
        levels = self.levels.get((family.name, family.region), [knob.start for knob in family.knobs])
        return tuple(min(level, knob.most) for level, knob in zip(levels, family.knobs, strict=True))

    def raised(self, steps: Steps) -> Plan:
        levels = dict(self.levels)
        for (family, i), step in steps.items():
            own = list(replace(self, levels=levels).of(family))
            own[i] += step
            levels[family.name, family.region] = tuple(own)
        return replace(self, levels=levels)

    def density(self, units: dict[Family, Units], region: int, dim: int) -> Density:
        """The points that a region's units need."""
        per_axis, inside, per_cell, along, local = np.full(dim, 3.0), 0.0, 1.0, 1, 0
        for family, (basis, _) in units.items():
            if family.region != region:
                continue
            modes = 2 * np.array(self.of(family), dtype=int) + 1
            if family.smooth:
                per_axis[: len(modes)] = np.maximum(per_axis[: len(modes)], modes + 1)
                inside += POINTS_PER_UNIT * basis.size
                continue
            factors = modes[[bool(knob.role) for knob in family.knobs]]
            own = basis.size / factors.prod()  # without its smooth factors
            local, along = local + basis.size, factors.max(initial=along)
            usual = own**0.5 / 2.5
            per_cell = max(per_cell, min(usual, 4) if family.crowding else usual, family.crowding * own)
        more = self.oversampling
        boundary = 2.0 * local + inside * (dim > LOW_DIMENSION)
        per_axis = np.maximum(per_axis, along) * (BOUNDARY_SURPLUS * more) ** (1 / max(dim - 1, 1))
        return Density(more * (inside + local), per_axis, more * per_cell, more * boundary, along)
