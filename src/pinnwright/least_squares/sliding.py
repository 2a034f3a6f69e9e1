"""Points that slide along the walls of cells, flat or curved."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.surfaces import Surface
from pinnwright.least_squares.carved import Carved
from pinnwright.least_squares.carving import Site
from pinnwright.least_squares.stations import Stations

NEWTON_STEPS = 6  # a wall turns little within a cell, so these reach rounding
ARRIVED = 1e-12  # in unit coordinates: the last of those steps, for a point that is on its wall


class Slides:
    """The walls of some sites. Each point that is given has slid from one of the sites' points, its origin."""

    def __init__(self, carved: Carved, walls: Stations, normals: Array):
        self._normals, self._sites = normals, walls.owners
        self.steepest = np.abs(self._normals).argmax(axis=1)  # the axis that follows from the others
        surfaces = {cell: carving.surfaces for carving in carved.carvings for cell in carving.cells}
        self._carriers = [_carrier(site, surfaces[site.cells[0]]) for site, _ in walls.stations]

    def _by_carrier(self, origins: Array) -> Iterator[tuple[Surface, Array]]:
        sites = self._sites[origins]
        for site in np.unique(sites).tolist():
            if (surface := self._carriers[site]) is not None:
                yield surface, np.flatnonzero(sites == site)

    def onto_walls(self, points: Array, origins: Array) -> Array:
        """The points moved back along their steepest axes. Those that find no wall are NaN."""
        points = points.copy()
        for surface, own in self._by_carrier(origins):
            axes = self.steepest[origins[own]]
            for _ in range(NEWTON_STEPS):
                step = surface.values(points[own]) / surface.slopes(points[own])[np.arange(len(own)), axes]
                points[own, axes] -= step
            points[own[~(np.abs(step) < ARRIVED)]] = np.nan
        return points

    def normals(self, points: Array, origins: Array) -> Array:
        found = self._normals[origins]
        for surface, own in self._by_carrier(origins):
            slopes = surface.slopes(points[own])
            outward = np.sign((slopes * found[own]).sum(axis=1, keepdims=True))
            found[own] = outward * slopes / np.linalg.norm(slopes, axis=1, keepdims=True)
        return found


def _carrier(site: Site, surfaces: Sequence[Surface]) -> Surface | None:
    """The surface that the site lies on, or None if its wall is square to an axis."""
    if np.count_nonzero(site.normals.any(axis=0)) == 1:
        return None

    def distance(surface: Surface) -> float:
        offsets = np.abs(surface.values(site.points)) / np.linalg.norm(surface.slopes(site.points), axis=1)
        return float(np.nan_to_num(offsets, nan=np.inf).max())

    return min(surfaces, key=distance)
