"""Tiles that shrink towards a corner whose own powers are not known, as those of a system are not."""

import numpy as np

from pinnwright.adaptive.tiling import NARROWEST
from pinnwright.geometry.tiles import Tile
from pinnwright.least_squares.landmarks import Landmarks

SHRINKING = 0.25  # of a part over the one before; the polynomials of the others still converge quickly
GAIN_PER_LEVEL, MOST_LEVELS = 8.0, 3
STRONG = 0.1  # of the domain: a corner that still leads in a smaller tile has a low power
STRONG_GAIN, STRONG_LEVELS = 2.0, 5
MOST_SHARE = 0.65  # a side that would keep more of its length is left whole


def is_deep(tile: Tile) -> bool:
    return bool((tile.high - tile.low)[:2].max() < 2 * STRONG)


def towards_corner(tile: Tile, landmarks: Landmarks, gain: float) -> list[Tile]:
    """The tile in parts, for an error that must fall by the factor `gain`; none unless it has one such corner."""
    corners = landmarks.bare_corners(tile)
    if len(corners) != 1:
        return []
    found = list[Tile]()
    each, most = (STRONG_GAIN, STRONG_LEVELS) if is_deep(tile) else (GAIN_PER_LEVEL, MOST_LEVELS)
    for _ in range(int(np.clip(np.ceil(np.log(gain) / np.log(each)), 1, most))):
        lengths = ((tile.high - tile.low) * landmarks.stretch)[:2]
        for axis in np.argsort(-lengths).tolist():
            width, is_low = (tile.high - tile.low)[axis], 2 * corners[0][axis] < (tile.low + tile.high)[axis]
            share = SHRINKING * lengths.max() / lengths[axis]
            if share < MOST_SHARE and width > 10 * NARROWEST:
                parts = tile.split(axis, tile.low[axis] + (share if is_low else 1 - share) * width)
                tile, further = parts if is_low else parts[::-1]
                found.append(further)
    return [*found, tile] if found else []
