"""Tiles that are too coarse to show the waves that an equation feeds are halved, whatever their residual is."""

from dataclasses import replace

import numpy as np

from pinnwright.adaptive.task import Stop
from pinnwright.adaptive.tiling import MOST_TILES, Tiling
from pinnwright.arrays import Array
from pinnwright.geometry.tiles import Tile
from pinnwright.least_squares.cell import wavenumbers_of
from pinnwright.least_squares.fit import CellFit

MOST_HALVINGS = 4  # after one fit; the next one's points then say more


def halved(plan: Tiling, fit: CellFit, blind: Array, fed: Array = None) -> Tiling | Stop:
    """Each tile, along the axes on which it is `blind`. So are the halves, given what is `fed` at the points."""
    parts = {tile: [tile] for tile in plan.tiles}
    ends = np.cumsum([len(cell.rule.points) for cell in fit.carved.cells])
    for cell, axes, end in zip(fit.carved.cells, blind, ends, strict=True):
        tile, (points, weights) = cell.tile, cell.rule
        if len(parts[tile]) > 1 or not axes.any():  # another of its cells may have had it halved
            continue
        parts[tile] = _halves(tile, axes)
        for _ in range(0 if fed is None else MOST_HALVINGS - 1):
            own = fed[end - len(points) : end]
            parts[tile] = [
                half for part in parts[tile] for half in _halves(part, _blind(part, points, weights, own))
            ]
    tiles = tuple(part for own in parts.values() for part in own)
    return replace(plan, tiles=tiles) if len(tiles) <= MOST_TILES[len(tiles[0].low)] else Stop("cells")


def _blind(tile: Tile, points: Array, weights: Array, fed: Array) -> Array:
    """Along each axis, whether most of the points that lie in a tile need a finer one."""
    shares = weights * ((tile.low <= points) & (points <= tile.high)).all(axis=1)
    return 2 * shares @ (fed > wavenumbers_of(tile.degree, tile.high - tile.low)) > shares.sum()


def _halves(tile: Tile, is_chosen: Array) -> list[Tile]:
    found, middle = [tile], (tile.low + tile.high) / 2
    for axis in np.flatnonzero(is_chosen).tolist():
        found = [half for part in found for half in part.split(axis, middle[axis])]
    return found
