"""The first tiles: enough that none has a straight seam, a corner or a narrow feature hidden inside it."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.atlas import MOST_SURFACES
from pinnwright.cells.tiling import (
    MOST_TILES,
    NARROWEST,
    RADII,
    SIMPLE,
    SIMPLE_SIZE,
    TURN,
    Cut,
    TooIntricate,
    at_plane,
    halving,
)
from pinnwright.geometry.surfaces import Quadric, grid
from pinnwright.geometry.tiles import Tile
from pinnwright.least_squares.landmarks import Landmarks
from pinnwright.problem.features import Feature
from pinnwright.problem.seams import Seam
from pinnwright.problem.sides import OUTSIDE
from pinnwright.problem.steepness import Steepness
from pinnwright.problem.terrain import Terrain

FIRST_DEGREE = {1: 10, 2: 8, 3: 3}
WAVE_DEGREE = {2: 12, 3: 5}  # at a lower one, least squares lets a wave die and hides where it should be
CROSSINGS = 1.5  # the most times that a wave crosses a tile in its time
# A system is lent no poles, and a smaller hole may count for too little in the mean square to be split later.
SPECK = 0.02
WIDTHS = 10.0  # the most that a tile spans of a feature, so that several of its points see that
OFF_CENTRE = 0.25  # a split this near a side, over the width, would make a sliver
STOUT = 3.0  # the most that a tile at a strong corner is longer than it is wide


@dataclass(frozen=True, eq=False)
class Tiling:
    """A plan: the tiles to fit on."""

    tiles: tuple[Tile, ...]
    unfollowed: tuple[str, ...] = ()  # the texts of features that the tiles are too few to follow


def tiling_of_degree(
    terrain: Terrain, landmarks: Landmarks, features: Sequence[Feature], degree: int
) -> Tiling:
    return completed([Tile(terrain.low, terrain.high, degree)], terrain, landmarks, features)


def first_tiling(terrain: Terrain, landmarks: Landmarks, features: Sequence[Feature]) -> Tiling:
    dim = len(terrain.low)
    if not terrain.problem.carries_waves:
        return tiling_of_degree(terrain, landmarks, features, FIRST_DEGREE[dim])
    # Time is split first, which keeps the factor's fronts short, into slabs in which a wave crosses about one tile.
    slabs = [Tile(terrain.low, terrain.high, WAVE_DEGREE[dim])]
    tiles = completed(slabs, terrain, landmarks, features).tiles
    crossing = CROSSINGS * np.median([_lengths(terrain, tile)[:-1].min() for tile in tiles])
    while _lengths(terrain, slabs[0])[-1] > crossing and len(slabs) * len(tiles) < MOST_TILES[dim] / 20:
        slabs = [half for slab in slabs for half in slab.split(dim - 1, (slab.low[-1] + slab.high[-1]) / 2)]
    return completed(slabs, terrain, landmarks, features)


def completed(
    tiles: list[Tile], terrain: Terrain, landmarks: Landmarks, features: Sequence[Feature]
) -> Tiling:
    """The tiles, split further where that is needed."""
    dim = len(terrain.low)
    for axis in terrain.periodic:  # so that no cell is joined to itself
        whole = [tile for tile in tiles if tile.high[axis] - tile.low[axis] == 2]
        tiles = [tile for tile in tiles if tile not in whole]
        for tile in whole:
            tiles += tile.split(
                axis, halving(tile.low, tile.high, terrain.crossing(tile.low, tile.high), axis)
            )
    ends = np.reshape([junction.ends for junction in landmarks.junctions], (-1, 2, dim))
    is_strong = np.array([junction.is_strong for junction in landmarks.junctions], bool)

    pending, tiles = deque(tiles), []
    while pending:
        tile = pending.popleft()
        seams = terrain.crossing(tile.low, tile.high)
        cut = (
            at_plane(tile.low, tile.high, seams)
            or _at_corner(terrain, tile, ends, is_strong)
            or _among_curves(terrain, tile, seams)
        )
        if len(tiles) + len(pending) > MOST_TILES[dim] or (not cut and len(seams) > MOST_SURFACES):
            raise TooIntricate
        if cut:
            pending.extend(tile.split(*cut))
        else:
            tiles.append(tile)

    unfollowed: list[str] = []
    for feature in features:
        if not feature.is_singular:  # a root falls off slowly enough for the residual to show it
            finer = _following(terrain, tiles, feature)
            if finer:
                tiles = finer
            else:
                unfollowed.append(feature.text)
    return Tiling(tuple(tiles), tuple(unfollowed))


def _lengths(terrain: Terrain, tile: Tile) -> Array:
    return (tile.high - tile.low) * terrain.stretch


def _at_corner(terrain: Terrain, tile: Tile, ends: Array, is_strong: Array) -> Cut | None:
    """A corner or an edge may lie on a tile's side, but not inside it. A strong one must be the tile's own."""
    (low, high), width = ends.swapaxes(0, 1), tile.high - tile.low
    within = (tile.low + terrain.touch < high) & (low < tile.high - terrain.touch)
    on = (tile.low - terrain.touch <= low) & (low <= tile.high + terrain.touch)
    touches = is_strong & np.where(low == high, on, within).all(axis=1)
    wanted = within & (low == high) & (within.all(axis=1) | touches)[:, None]
    if not wanted.any():
        return _squaring(terrain, tile, ends[touches]) if touches.any() else None
    axis = int(np.argmax(_lengths(terrain, tile) * wanted.any(axis=0)))
    places = np.unique(low[wanted[:, axis], axis])
    place, margin = places[len(places) // 2], OFF_CENTRE * width[axis]
    if len(places) > 2:  # a crowd of them is closed in on, and not sliced into long strips
        place = np.clip(place, tile.low[axis] + margin, tile.high[axis] - margin)
    return axis, place


def _squaring(terrain: Terrain, tile: Tile, ends: Array) -> Cut | None:
    """A slender tile gives way to a stout one at a strong corner, which can use that corner's powers."""
    lengths, width = _lengths(terrain, tile), tile.high - tile.low
    for low, high in ends:
        across = np.flatnonzero(low == high)
        short, long = across[np.argsort(lengths[across])]
        if lengths[long] > STOUT * lengths[short] and not is_empty(terrain, tile):
            share = np.clip(0.6 * STOUT * lengths[short] / lengths[long], OFF_CENTRE / 2, 0.5)
            is_low = low[long] < tile.low[long] + width[long] / 2
            return long, tile.low[long] + (share if is_low else 1 - share) * width[long]
    return None


def _among_curves(terrain: Terrain, tile: Tile, seams: Sequence[Seam]) -> Cut | None:
    width = tile.high - tile.low
    balls = [s.surface.ellipse for s in seams if isinstance(s.surface, Quadric) and s.surface.ellipse]
    centres = {tuple(c.round(9)) for c, _ in balls if ((tile.low < c) & (c < tile.high)).all()}
    too_wide = np.full(len(width), len(seams) > SIMPLE or len(centres) > 1) & (width > SIMPLE_SIZE)
    for seam in seams:
        if isinstance(seam.surface, Quadric) and seam.surface.ellipse:
            centre, radii = seam.surface.ellipse
            too_wide |= (width > RADII * radii) & (width > 10 * NARROWEST)
            margin = 0.3 * np.minimum(radii, width)
            around = (tile.low + margin < centre) & (centre < tile.high - margin) & np.isfinite(radii)
            # Polynomials cannot go all round a hole, and in space too few multipoles are lent to do it.
            is_bare = len(width) == 3 or (not terrain.problem.lends_powers and radii.max() < SPECK)
            if is_bare and around.any() and not too_wide.any():
                axis = int(np.argmax(around * _lengths(terrain, tile)))
                return axis, centre[axis]
        elif seam.zeros is not None:
            slopes = seam.surface.slopes(
                seam.zeros[((tile.low < seam.zeros) & (seam.zeros < tile.high)).all(axis=1)]
            )
            normals = slopes / np.linalg.norm(slopes, axis=1, keepdims=True)
            if len(normals) and np.ptp(normals, axis=0).max() > TURN:
                too_wide |= width > SIMPLE_SIZE
    if not too_wide.any():
        return None
    axis = int(np.argmax(too_wide * _lengths(terrain, tile)))
    return axis, halving(tile.low, tile.high, seams, axis)


def _following(terrain: Terrain, tiles: Sequence[Tile], feature: Feature) -> list[Tile] | None:
    """The tiles, split until their points see a feature; None if that takes too many."""
    pending, found = deque(tiles), list[Tile]()
    while pending:
        tile = pending.popleft()
        width = tile.high - tile.low
        marked = ((tile.low <= feature.points) & (feature.points <= tile.high)).all(axis=1)
        points = np.concatenate([grid(tile.low, tile.high, 9), feature.points[marked]])
        across = np.ones(len(width))
        if isinstance(feature.lengths, Steepness):
            slopes = np.nan_to_num(np.abs(feature.lengths.slope(points)), posinf=0).mean(axis=0)
            across = slopes / slopes.max() if slopes.any() else across
        axis = int(np.argmax(width * across))
        if width[axis] * across[axis] < WIDTHS * feature.lengths(points).min() or is_empty(terrain, tile):
            found.append(tile)
        elif width[axis] < 10 * NARROWEST or len(found) + len(pending) > MOST_TILES[len(width)] / 4:
            return None
        else:
            pending.extend(tile.split(axis, tile.low[axis] + width[axis] / 2))
    return found


def is_empty(terrain: Terrain, tile: Tile) -> bool:
    middle = (tile.low + tile.high)[None] / 2
    return not terrain.crossing(tile.low, tile.high) and terrain.materials(middle)[0] == OUTSIDE
