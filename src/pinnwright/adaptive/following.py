"""The tiles and the length of a slab, such that its points cannot step over a narrow feature of the data."""

from collections.abc import Sequence

import numpy as np

from pinnwright.adaptive.tiling import MOST_TILES, NARROWEST, WIDTHS, Tiling, is_empty
from pinnwright.arrays import Array
from pinnwright.geometry.surfaces import grid
from pinnwright.geometry.tiles import Tile
from pinnwright.problem.features import Feature
from pinnwright.problem.steepness import Steepness
from pinnwright.problem.terrain import Terrain

SAMPLES = {2: 7, 3: 5}  # along each axis of a tile and of a slab, by dimension of space


def moves(feature: Feature) -> bool:
    """A Python function's peak is taken to stay where it was found. Its times are searched in every slab."""
    lengths, time = feature.lengths, feature.points.shape[1] - 1
    return feature.place != "initial" and isinstance(lengths, Steepness) and lengths.argument.depends_on(time)


def _excess(feature: Feature, tiles: Sequence[Tile], start: float, end: float) -> Array:
    """(tiles, d + 1): how many times too wide each is for the feature, along each axis and in time."""
    lows = np.array([[*tile.low, start] for tile in tiles])
    highs = np.array([[*tile.high, end] for tile in tiles])
    dim = lows.shape[1]
    cube = grid(np.zeros(dim), np.append(np.ones(dim - 1), float(end > start)), SAMPLES[dim - 1])
    points = (lows[:, None] + (highs - lows)[:, None] * cube).reshape(-1, dim)
    marks = feature.points.copy()
    if not moves(feature):
        marks[:, -1] = start
    along = feature.lengths.along if isinstance(feature.lengths, Steepness) else feature.lengths
    least = np.broadcast_to(along(points), points.shape).reshape(len(tiles), -1, dim).min(axis=1)
    holds = ((lows[:, None] <= marks) & (marks <= highs[:, None])).all(axis=2)
    marked = np.where(holds[..., None], along(marks), np.inf).min(axis=1)
    return (highs - lows) / (WIDTHS * np.minimum(least, marked))


def followed(
    terrain: Terrain, tiles: Sequence[Tile], features: Sequence[Feature], start: float, end: float
) -> Tiling:
    """The tiles, split until their points see the features at all times between."""
    unfollowed: list[str] = []
    for feature in features:
        finer = _following(terrain, tiles, feature, start, end)
        if finer:
            tiles = finer
        else:
            unfollowed.append(feature.text)
    return Tiling(tuple(tiles), tuple(unfollowed))


def _following(
    terrain: Terrain, tiles: Sequence[Tile], feature: Feature, start: float, end: float
) -> list[Tile] | None:
    """None if that takes too many."""
    found = list[Tile]()
    while tiles:
        excess, pending = _excess(feature, tiles, start, end)[:, :-1], list[Tile]()
        for tile, own in zip(tiles, excess, strict=True):
            axis = int(own.argmax())
            if own[axis] <= 1 or is_empty(terrain, tile):
                found.append(tile)
            elif (tile.high - tile.low)[axis] < 10 * NARROWEST:
                return None
            else:
                pending += tile.split(axis, (tile.low + tile.high)[axis] / 2)
        tiles = pending
        if len(found) + len(tiles) > MOST_TILES[terrain.space] / 2:
            return None
    return found


def is_too_long(terrain: Terrain, tiles: Sequence[Tile], feature: Feature, start: float, end: float) -> bool:
    """Whether the feature may pass between a slab's times, as far as these tiles show."""
    too_long = np.flatnonzero(_excess(feature, tiles, start, end)[:, -1] > 1)
    return not all(is_empty(terrain, tiles[i]) for i in too_long.tolist())
