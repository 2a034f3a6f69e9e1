"""How large each family of units is, and how many points that needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.patches import LOW_DIMENSION
from pinnwright.networks.collocation.assembly import NetworkSpace
from pinnwright.networks.collocation.points import Density
from pinnwright.networks.fitting.task import FitLayout, Task
from pinnwright.networks.units.family import Family, Units
from pinnwright.problem.rows import Field

POINTS_PER_UNIT = 2.0  # inside; with points that crowd as Chebyshev's do, more gain nothing
BOUNDARY_SURPLUS = 1.6  # boundary points for each function that the sine units can show there
UNITS_PER_POINT = 2.5  # the square root of a local family's size, over its points along a panel near a focus
MOST_WHEN_CROWDED = 4  # a cap on those, for a family that says itself how many more it needs

Steps = dict[tuple[Family, int], int]  # by how much to raise a family's resolution


@dataclass(frozen=True)
class Levels:
    """A plan in few dimensions: the level of each resolution of each family."""

    levels: tuple[tuple[tuple[str, int], tuple[int, ...]], ...] = ()  # by the family's name and region
    oversampling: float = 1.0
    nulls: tuple[Field, ...] = ()
    stalls: int = 0  # fits in a row that have gained nothing
    least: float = np.inf  # the least residual of those before this plan

    def restarted(self) -> Levels:
        return Levels(self.levels, self.oversampling)

    def of(self, family: Family) -> tuple[int, ...]:
        levels = dict(self.levels).get(
            (family.name, family.region), [resolution.start for resolution in family.resolutions]
        )
        return tuple(
            min(level, resolution.most) for level, resolution in zip(levels, family.resolutions, strict=True)
        )

    def raised(self, steps: Steps) -> Levels:
        levels = dict(self.levels)
        for family in dict.fromkeys(family for family, _ in steps):
            own = enumerate(self.of(family))
            levels[family.name, family.region] = tuple(level + steps.get((family, i), 0) for i, level in own)
        return replace(self, levels=tuple(levels.items()))

    def units(self, families: Sequence[Family]) -> dict[Family, Units]:
        return {family: family.build(self.of(family)) for family in families if self.of(family)[0]}

    def layout(self, task: Task, families: Sequence[Family] = ()) -> FitLayout:
        """Return what to fit, from the given families or else from all of the task's."""
        problem, families = task.problem, families or task.families
        units, regions = self.units(families), range(len(problem.regions))
        bases = tuple(tuple(u.basis for f, u in units.items() if f.region == region) for region in regions)
        space = NetworkSpace(tuple(body.shape for body in problem.regions), bases)
        names = [family.name.rstrip("0123456789. ") for family in units]
        densities = [self._density(units, region, problem.setting.dim) for region in regions]
        newest, whole = _column_groups(units)
        return FitLayout(
            space, names, densities, newest + whole, self.nulls, np.unique(np.concatenate(newest))
        )

    def _density(self, units: dict[Family, Units], region: int, dim: int) -> Density:
        """The points that a region's units need."""
        per_axis, inside, per_panel, along, local = np.full(dim, 3.0), 0.0, 1.0, 1, 0
        for family, (basis, _) in units.items():
            if family.region != region:
                continue
            modes = 2 * np.array(self.of(family), dtype=int) + 1
            if family.smooth:
                per_axis[: len(modes)] = np.maximum(per_axis[: len(modes)], modes + 1)
                inside += POINTS_PER_UNIT * basis.size
                continue
            factors = modes[[bool(resolution.role) for resolution in family.resolutions]]
            own = basis.size / factors.prod()  # without its smooth factors
            local, along = local + basis.size, factors.max(initial=along)
            usual = own**0.5 / UNITS_PER_POINT
            per_panel = max(
                per_panel, min(usual, MOST_WHEN_CROWDED) if family.crowding else usual, family.crowding * own
            )
        more = self.oversampling
        boundary = POINTS_PER_UNIT * local + inside * (dim > LOW_DIMENSION)
        per_axis = np.maximum(per_axis, along) * (BOUNDARY_SURPLUS * more) ** (1 / max(dim - 1, 1))
        return Density(more * (inside + local), per_axis, more * per_panel, more * boundary, along)


def _column_groups(units: dict[Family, Units]) -> tuple[list[Array], list[Array]]:
    """The columns that each resolution's last step added, and those of each local family."""
    starts = dict(zip(units, np.cumsum([0, *(u.basis.size for u in units.values())]), strict=False))
    newest = [starts[family] + np.flatnonzero(step) for family, u in units.items() for step in u.newest]
    return newest, [starts[f] + np.arange(u.basis.size) for f, u in units.items() if not f.smooth]
