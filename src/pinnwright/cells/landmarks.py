"""Which corners, edges and holes lend their singular functions to the cells of a tile."""

import functools
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.singular import Series, Source, corner_series, hole_series
from pinnwright.geometry.surfaces import Quadric
from pinnwright.geometry.tiles import Tile
from pinnwright.problem.junctions import Junction, find_junctions
from pinnwright.problem.terrain import Terrain

NEARNESS = 0.3  # a point this near, over the tile's shorter side, slows its polynomials
HOLE_NEARNESS = 0.1  # the same for the rim of a hole, whose poles lie a radius behind it
SLENDER = (
    4.5  # the points of a tile that is longer than this, over its width, cannot follow singular functions
)
STRONG_CROWDING = 3  # an infinite flux is then summed well enough for a part to conserve it to 1e-9
MOST = 4  # of the nearest
ROUND = 1.5  # a hole that is longer than this, over its width, is no pole seen from close by
SMALL_TILE = 0.6  # over a hole's radius: on a smaller tile polynomials follow its poles


class Hole(NamedTuple):
    centre: Array
    radius: float  # stretched, so that diffusion is the same in every direction


class Landmarks:
    def __init__(self, terrain: Terrain):
        self.stretch, self.harmonic = terrain.stretch, terrain.problem.equation.is_principal
        self.junctions, holes, dim = find_junctions(terrain), [], len(self.stretch)
        for seam in terrain.seams if dim == 2 else ():
            if isinstance(seam.surface, Quadric) and seam.surface.ellipse:
                centre, radii = seam.surface.ellipse
                if np.max(radii * self.stretch) < ROUND * np.min(radii * self.stretch):
                    holes.append(Hole(centre, float(np.min(radii * self.stretch))))
        self._every: list[Junction | Hole] = [*self.junctions, *holes]
        self._ends = np.reshape(
            [j.ends for j in self.junctions] + [[h.centre] * 2 for h in holes], (-1, 2, dim)
        )
        self._radii = np.array([0.0] * len(self.junctions) + [hole.radius for hole in holes])
        self._series = functools.cache(self._new_series)

    def _new_series(self, index: int, degree: int) -> Series:
        landmark = self._every[index]
        if isinstance(landmark, Hole):
            return hole_series(degree, self.harmonic)
        return corner_series(landmark, degree, self.harmonic)

    def size(self, near: list[int], degree: int) -> int:
        """The most functions that these lend to a cell."""
        return sum(self._series(i, degree).size for i in near)

    def near(self, tile: Tile) -> list[int]:
        """Indices of the junctions, and past them of the holes."""
        if not self._every:
            return []
        low, high = self._ends[:, 0], self._ends[:, 1]
        across, lengths = low == high, (tile.high - tile.low) * self.stretch
        longer, shorter = (lengths * across).max(axis=1), np.where(across, lengths, np.inf).min(axis=1)
        gaps = np.maximum(tile.low - high, low - tile.high) * self.stretch
        distances = np.sqrt((gaps.clip(0) ** 2).sum(axis=1)) - self._radii
        is_beside = (across | (gaps < -1e-6 * lengths)).all(axis=1)  # and not past the end of an edge
        fits = (longer < SLENDER * shorter) & (longer > SMALL_TILE * self._radii)
        reach = np.where(self._radii > 0, HOLE_NEARNESS * shorter, NEARNESS * shorter)
        found = np.flatnonzero((distances < reach) & is_beside & fits)
        return found[np.argsort(distances[found])[:MOST]].tolist()

    def crowding(self, near: list[int]) -> int:
        """The factor on the points of a tile's facets; 0 if no junction is near."""
        junctions = [self.junctions[i] for i in near if i < len(self.junctions)]
        return (
            STRONG_CROWDING
            if len(self.stretch) == 2 and any(j.is_strong for j in junctions)
            else int(bool(junctions))
        )

    def sources(self, near: list[int], tile: Tile, material: int, points: Array) -> tuple[Source, ...]:
        """For the cell of this material that has these points."""
        found, middle = [], (tile.low + tile.high) / 2
        for i in near:
            landmark, series = self._every[i], self._series(i, tile.degree)
            if isinstance(landmark, Hole):
                plane = self.stretch * [1, 1j]
                nearest = np.abs((points - landmark.centre) @ plane).min()
                if nearest > landmark.radius / ROUND:  # else the cell is the inside of it
                    found.append(Source(series, landmark.centre, plane / nearest, np.zeros(2)))
            elif (plane := landmark.planes.get(material)) is not None and series.size:
                point = np.where(plane == 0, middle, landmark.point)
                # The branch cut points away from the tile, which never has the junction inside it.
                inward = (middle - point) @ plane
                turn = plane * abs(inward) / inward / np.abs((points - point) @ plane).max()
                found.append(Source(series, point, turn, (plane == 0) / (tile.high - middle)))
        return tuple(found)
