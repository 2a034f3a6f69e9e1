"""A set of tiles with their cells, and the sites within and between them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.atlas import Atlas
from pinnwright.geometry.tiles import BEYOND, Tile, faces
from pinnwright.least_squares.carving import EMPTY, Carving, Site, carve, face_sites, inner_sites
from pinnwright.least_squares.cell import Cell
from pinnwright.least_squares.landmarks import Landmarks
from pinnwright.linalg.least_squares import keep_to
from pinnwright.problem.terrain import Terrain

TILES_AT_ONCE = 200  # enough to spread the cost of evaluating formulas, and few enough to watch the clock

Owners = tuple[Tile, ...]  # the tiles that some blocks depend on


class Carved(NamedTuple):
    """Tiles with their cells, which are in the order of their paths."""

    terrain: Terrain
    tiles: Sequence[Tile]
    carvings: Sequence[Carving]
    cells: Sequence[Cell]

    def sites(self, chosen: Array, finer: int = 0) -> Iterator[list[tuple[Owners, Site]]]:
        """The sites within the chosen tiles and on their faces, some at a time."""
        tiles, carvings, found = self.tiles, [*self.carvings, EMPTY], list[tuple[Owners, Site]]()
        for i in np.flatnonzero(chosen).tolist():
            found += [((tiles[i],), site) for site in inner_sites(self.terrain, carvings[i], finer)]
            if len(found) > TILES_AT_ONCE:
                yield found
                found = []
        lows, highs = np.array([t.low for t in tiles]), np.array([t.high for t in tiles])
        for face in faces(lows, highs, chosen, self.terrain.periodic):
            owners = tuple(tiles[i] for i in face[:2] if i != BEYOND)
            sites = face_sites(self.terrain, face, carvings[face.below], carvings[face.above], finer)
            found += [(owners, site) for site in sites]
            if len(found) > 5 * TILES_AT_ONCE:
                yield found
                found = []
        yield found

    def atlas(self) -> Atlas:
        numbers = {cell: i for i, cell in enumerate(self.cells)}
        parts = [{code: numbers[cell] for code, cell in carving.parts.items()} for carving in self.carvings]
        return Atlas.of(self.tiles, [carving.surfaces for carving in self.carvings], parts)


class Carver:
    """`update` moves it on to new tiles. Those that stay keep their cells."""

    def __init__(self, terrain: Terrain, landmarks: Landmarks):
        self._terrain, self._landmarks = terrain, landmarks
        self._carvings: dict[Tile, Carving] = {}

    def update(self, tiles: Sequence[Tile], deadline: float) -> Carved:
        tiles, known = sorted(tiles, key=lambda tile: tile.path), dict(self._carvings)
        new = [tile for tile in tiles if tile not in known]
        for start in range(0, len(new), TILES_AT_ONCE):
            some = new[start : start + TILES_AT_ONCE]
            known.update(zip(some, carve(self._terrain, self._landmarks, some), strict=True))
            keep_to(deadline)
        self._carvings = {tile: known[tile] for tile in tiles}
        carvings = list(self._carvings.values())
        return Carved(
            self._terrain, tiles, carvings, [cell for carving in carvings for cell in carving.cells]
        )
