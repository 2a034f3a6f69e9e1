"""Cells in space and time round a point where diffusion starts suddenly, as where a wall is quenched.

The solution there depends on x²/t alone, so the tiles shrink twice as fast in time as in space. The highest
terms of a cell that cannot follow it at all say little about that.
"""

import numpy as np

from pinnwright.adaptive.tiling import NARROWEST
from pinnwright.geometry.tiles import Tile
from pinnwright.least_squares.cell import Cell
from pinnwright.problem.terrain import Terrain

PERSISTENCE = 2  # splits along each axis that have all kept the same corner, which shows the point
SHRINKING = 0.25  # of a part over the one before, along either axis
GAIN_PER_LEVEL, MOST_LEVELS = 4.0, 3  # the error falls in step with the width
SPREAD = 0.05  # diffusivity × duration / width² of the tile at the point: the layer then just fits in it


def towards_sudden_start(cell: Cell, terrain: Terrain, gain: float) -> list[Tile]:
    """Its tile in parts, for an error that must fall by the factor `gain`; none if it holds no such point."""
    tile = cell.tile
    if not (terrain.timed and terrain.space == 1 and terrain.starts_afresh(tile.low[1])):
        return []
    side, diffusivity = _kept_side(tile, 0), terrain.diffusivity(cell.witness)
    if not (side and _kept_side(tile, 1) == "0" and 0 < diffusivity < np.inf):
        return []
    found = list[Tile]()
    for _ in range(int(np.clip(np.log(gain) / np.log(GAIN_PER_LEVEL), 1, MOST_LEVELS))):
        width, duration = tile.high - tile.low
        next_duration = SPREAD * (SHRINKING * width) ** 2 / diffusivity
        if min(SHRINKING * width, next_duration) < NARROWEST:
            break
        while duration > next_duration / SHRINKING**1.5:
            duration *= SHRINKING
            tile, later = tile.split(1, tile.low[1] + duration)
            found.append(later)
        share = SHRINKING if side == "0" else 1 - SHRINKING
        parts = tile.split(0, tile.low[0] + share * width)
        tile, further = parts if side == "0" else parts[::-1]
        found.append(further)
    return [*found, tile] if found else []


def _kept_side(tile: Tile, axis: int) -> str:
    """The side, "0" or "1", that it was on in its last splits along an axis; empty if that changed."""
    sides = [side for side, (along, _) in zip(tile.path, tile.cuts, strict=True) if along == axis]
    return sides[-1] if sides[-PERSISTENCE:] == sides[-1:] * PERSISTENCE and sides else ""
