"""Sines that travel with the waves of a string."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array
from pinnwright.networks.units.family import Family, Resolution, Stage, Units
from pinnwright.networks.units.lattice import Lattice
from pinnwright.networks.units.sines import expected_waves, string_speed
from pinnwright.problem.rows import Rows


@dataclass(frozen=True, eq=False)
class RidgeLattice:
    """A lattice in the one coordinate direction·x."""

    direction: Array  # (d,)
    lattice: Lattice

    @property
    def size(self) -> int:
        return self.lattice.size

    def apply(self, rows: Rows) -> Array:
        first = None if rows.first is None else rows.first @ self.direction[:, None]
        second = rows.quadratic(self.direction[None]).T if rows.order == 2 else None
        return self.lattice.apply(Rows(rows.points @ self.direction[:, None], rows.zeroth, first, second))


def _wave_units(direction: Array, box: Array, levels: Sequence[int]) -> Units:
    ends = np.sort(box * direction, axis=0).sum(axis=1, keepdims=True)
    lattice = Lattice.covering(ends[0], ends[1], levels)
    return Units(RidgeLattice(direction, lattice), lattice.per_unit(lattice.index[:, 0] == levels[0])[None])


def travelling_waves(stage: Stage) -> Iterator[Family]:
    """Sine units in x ± ct, which solve the wave equation: far fewer resolve a pulse than of a full lattice."""
    speed = string_speed(stage.problem, pure=True)
    if not speed:
        return
    box = stage.box
    waves = expected_waves(stage)[0] * (1 + speed * np.ptp(box[:, 1]) / 2)
    resolution = Resolution(int(min(8 + 0.6 * waves, 200)), 600)
    for sign, name in ((1, "left"), (-1, "right")):
        build = functools.partial(_wave_units, np.array([1, sign * speed]), box)
        yield Family(f"waves {name}", "the wave speed is constant", (resolution,), build)
