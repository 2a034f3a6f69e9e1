"""How much each of a slab's equations counts. As in a steady fit, each station's mean is held almost exactly."""

from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.least_squares.blocks import HEAVY
from pinnwright.slabs.mesh import Mesh
from pinnwright.slabs.stations import INSIDE, Group, Reading

FIRM = 10.0  # the least factor on the joins of a wave; at 3 it grows by a tenth in each short slab


class Weighting:
    """The weights of one group's (n, c) equations, and each station's mean of them."""

    def __init__(self, group: Group, reading: Reading, firmness: Array):
        """`firmness` is a factor on each station's weights, but not on its means."""
        self.sums, self.spread = group.sums, group.spread
        self.weight, self.heavy = reading.weight * self.spread(firmness)[:, None], HEAVY / firmness
        mean = reading.measure / np.where(self.weight > 0, self.weight, 1)
        norms = np.sqrt(self.sums(mean**2))
        self.mean = mean / self.spread(np.where(norms > 0, norms, 1))

    def means(self, rows: Array) -> Array:
        """Of weighted rows (n, c, k)."""
        return self.sums(self.mean[..., None] * rows)

    def along_means(self, values: Array) -> Array:
        """The rows that the system is given for a miss in each station's means."""
        return self.mean[..., None] * self.spread(self.heavy[:, None, None] * values)

    def weighted(self, rows: Array) -> Array:
        """Those that the system is given for (n, c, k) in the problem's own units."""
        rows = rows * self.weight[..., None]
        return rows + self.along_means(self.means(rows))


def firmness_of(mesh: Mesh, time: float, inside: Reading) -> Array:
    """For each cell, the factor on its joins and walls.

    A wave damps nothing, and grows at joins that give way. They must outweigh the inertia of the cell, which
    rises as the slab shortens.
    """
    group = mesh.fitted[0]
    if not group.problem.carries_waves:
        return np.ones(len(mesh.cells))
    at_rest, moving = (group.sums(r.weight[:, 0] ** 2) for r in (group.read([time], 0.0)[0], inside))
    return np.clip(FIRM * np.sqrt(at_rest / moving), FIRM, HEAVY)


def weightings(
    mesh: Mesh, groups: Sequence[Group], readings: Sequence[Reading], firmness: Array
) -> list[Weighting]:
    """A join is as firm as the firmer of its cells."""
    found = []
    for group, reading in zip(groups, readings, strict=True):
        beside = firmness[mesh.cells_of(group)].max(axis=1)
        found.append(Weighting(group, reading, np.ones(len(beside)) if group.role == INSIDE else beside))
    return found
