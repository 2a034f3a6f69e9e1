"""Fewer and simpler tiles for the next slab, where the solution has become smooth."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lstsq

from pinnwright.arrays import Array
from pinnwright.geometry.tiles import Tile
from pinnwright.least_squares.legendre import exponents, legendre_rows
from pinnwright.slabs.fit import SlabFit

WORTHWHILE = 0.85  # the share of the functions that may be left, if a factorisation is to be given up for it


class Samples(NamedTuple):
    """Of one material in a tile."""

    points: Array
    roots: Array  # of their shares of the domain
    values: Array  # (n, k)


Held = tuple[Tile, dict[int, Samples]]


def coarsened(fit: SlabFit, first: Sequence[Tile], allowed: float, step: int) -> tuple[Tile, ...]:
    """Halves are merged, and degrees lowered by a `step`, while the solution at the slab's end loses no more
    than `allowed` in any tile. None becomes coarser than the `first` tiles."""
    mesh, least_degree = fit.mesh, min(tile.degree for tile in first)
    ends = fit.solution.ends.T / fit.rate ** np.arange(len(fit.solution.ends))
    held: dict[str, Held] = {tile.path: (tile, {}) for tile in mesh.carved.tiles}
    for site, (table,) in mesh.fitted[0].stations:
        (cell,) = site.cells
        own = Samples(site.points, np.sqrt(site.weights / mesh.volume), table[:, 0] @ ends[mesh.spans[cell]])
        held[cell.tile.path] = cell.tile, _joined(held[cell.tile.path][1], {cell.material: own})

    found = simplified(held, {tile.path for tile in first}, least_degree, allowed, step)
    return tuple(found if _size(found) <= WORTHWHILE * _size(mesh.carved.tiles) else mesh.carved.tiles)


def simplified(
    held: dict[str, Held], roots: set[str], least_degree: int, allowed: float, step: int
) -> list[Tile]:
    """The tiles of `held`, which is by path and is used up. Those at the paths `roots` are not merged."""
    found = []
    while held:
        path = max(held, key=len)
        tile, samples = held.pop(path)
        other = path[:-1] + "10"[int(path[-1])] if path else ""
        twin = None if path in roots or other in roots else held.get(other)
        if twin:
            whole, both = _merged(tile, twin[0]), _joined(samples, twin[1])
            if _loss(whole, both) < allowed:
                del held[twin[0].path]
                held[whole.path] = whole, both
                continue
        simpler = replace(tile, degree=tile.degree - step, before=np.inf)
        found.append(
            simpler if simpler.degree >= least_degree and _loss(simpler, samples) < allowed else tile
        )
    return found


def _size(tiles: Sequence[Tile]) -> int:
    return sum(len(exponents(tile.degree, len(tile.low))) for tile in tiles)


def _merged(one: Tile, other: Tile) -> Tile:
    low, high = np.minimum(one.low, other.low), np.maximum(one.high, other.high)
    return Tile(low, high, max(one.degree, other.degree), one.path[:-1], one.cuts[:-1])


def _joined(one: dict[int, Samples], other: dict[int, Samples]) -> dict[int, Samples]:
    parts = defaultdict(list)
    for material, samples in (*one.items(), *other.items()):
        parts[material].append(samples)
    return {
        material: Samples(*map(np.concatenate, zip(*own, strict=True))) for material, own in parts.items()
    }


def _loss(tile: Tile, materials: dict[int, Samples]) -> float:
    """What the tile's polynomials miss of the samples."""
    square = 0.0
    for points, roots, values in materials.values():
        low, high = points.min(axis=0), points.max(axis=0)
        (rows,) = legendre_rows(points, (low + high) / 2, (high - low) / 2, tile.degree, [{(): roots}])
        target = roots[:, None] * values
        coefficients = lstsq(rows.T, target, lapack_driver="gelsy", check_finite=False)[0]
        square += ((rows.T @ coefficients - target) ** 2).sum()
    return float(np.sqrt(square))
