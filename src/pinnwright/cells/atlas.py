"""Which cell holds a point: the tree of tiles, and the surfaces within each, as arrays that can be saved."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.panels import evenly
from pinnwright.geometry.surfaces import Surface

NOWHERE = -1
MOST_SURFACES = 40  # in one tile: each takes a bit of a whole number
STEPS = np.repeat([1e-13, 1e-11, 1e-9, 1e-7, 1e-5], 24)  # by which a point on an edge looks for a cell
ROOMY = 10.0  # times such a step: the least width of a tile in which it is taken in full


@dataclass(frozen=True, eq=False)
class Atlas:
    """The tiles of a mesh and the surfaces that cut them, from which the cell that holds a point is found."""

    lows: Array  # (tiles, d)
    highs: Array
    axes: Array  # (splits,): the root is the first
    positions: Array
    children: Array  # (splits, 2): another split's index, or -1 - a tile's
    surfaces: tuple[Surface, ...]
    slots: Array  # (tiles, k): the index of each of a tile's surfaces, and then -1
    keys: Array  # sorted: for each part, its tile's index and below that the sides of the tile's surfaces
    cells: Array  # the cell of each part

    @staticmethod
    def of_intervals(edges: Array, end: float) -> Atlas:
        """A cell between each two edges, and a tile with none from the last edge to the end."""
        count, edges = len(edges) - 1, np.append(edges, end)[: len(edges) + (edges[-1] < end)]
        spans, positions, children = [(0, len(edges) - 1)] * (len(edges) > 2), [], []
        for first, last in spans:  # which grows, as a queue
            middle = (first + last) // 2
            positions.append(edges[middle])
            for low, high in (first, middle), (middle, last):
                children.append(-1 - low if high - low == 1 else len(spans))
                spans += [(low, high)] * (high - low > 1)
        return Atlas(
            edges[:-1, None],
            edges[1:, None],
            np.zeros(len(positions), int),
            np.array(positions),
            np.array(children, int).reshape(-1, 2),
            (),
            np.zeros((len(edges) - 1, 0), int),
            np.arange(count) << MOST_SURFACES,
            np.arange(count),
        )

    @property
    def tiles(self) -> Array:
        """The tile of each part."""
        return self.keys >> MOST_SURFACES

    def surfaces_of(self, tile: int) -> tuple[Surface, ...]:
        return tuple(self.surfaces[i] for i in self.slots[tile] if i >= 0)

    def cell_of(self, tiles: Array | int, codes: Array | int) -> Array:
        keys = (tiles << MOST_SURFACES) + codes
        places = np.searchsorted(self.keys, keys).clip(0, len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.cells[places], NOWHERE)

    def _tiles_at(self, points: Array) -> Array:
        at = np.full(len(points), 0 if len(self.axes) else -1)
        while len(inner := np.flatnonzero(at >= 0)):
            split = at[inner]
            at[inner] = self.children[split, 1 * (points[inner, self.axes[split]] >= self.positions[split])]
        return -1 - at

    def _room(self, points: Array, step: float) -> Array:
        """Return the share of a step that each point may take, so as not to skip a step in time that is shorter."""
        shares = (self.highs - self.lows) / (ROOMY * step)
        return 1.0 if shares.min() >= 1 else np.minimum(shares[self._tiles_at(points)], 1.0)

    def _holding(self, points: Array) -> Array:
        tiles, codes = self._tiles_at(points), np.zeros(len(points), int)
        for bit, slot in enumerate(self.slots[tiles].T):
            order = np.argsort(slot, kind="stable")
            for own in np.split(order, 1 + np.flatnonzero(np.diff(slot[order]))):
                if len(own) and slot[own[0]] >= 0:
                    codes[own] += (self.surfaces[slot[own[0]]].values(points[own]) > 0) << bit
        return self.cell_of(tiles, codes)

    def locate(self, points: Array, least_step: float = 0.0) -> tuple[Array, Array]:
        """The cell that holds or touches each point, or NOWHERE, and a point of that cell beside it.

        With `least_step`, that point is not on a surface that passes through the given one.
        """
        directions = 2 * evenly(len(STEPS), points.shape[1]) - 1
        steps = (STEPS[:, None] * directions)[least_step <= STEPS]
        within = points.copy()
        if least_step:  # the outermost tiles also hold what lies beyond them, where the data may be others
            shares = self._room(points, least_step)
            within = (points + shares * steps[0]).clip(
                self.lows.min(axis=0) + shares * least_step, self.highs.max(axis=0) - shares * least_step
            )
        with np.errstate(all="ignore"):
            cells = self._holding(within)
            for some in np.array_split(steps, len(steps) // 12):
                if not len(lost := np.flatnonzero(cells == NOWHERE)):
                    break
                near = points[lost, None] + some
                found = self._holding(near.reshape(-1, points.shape[1])).reshape(len(lost), -1)
                first = np.arange(len(lost)), np.argmax(found != NOWHERE, axis=1)
                cells[lost], within[lost] = found[first], near[first]
        return cells, within
