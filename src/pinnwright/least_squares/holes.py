"""The holes, inclusions and small parts of a terrain, whose poles cells borrow, and the tips of slender ones."""

from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.surfaces import Quadric
from pinnwright.geometry.tiles import Tile
from pinnwright.least_squares.singular import Series, Source, ball_series, bore_series, hole_series
from pinnwright.problem.terrain import Terrain

ROUND = 1.5  # a hole that is longer than this, over its width, is no pole seen from close by
SMALL_PART = 0.2  # of the domain: a larger one is never seen from afar


class Hole(NamedTuple):
    """A disc, a ball, or a bore along an axis. Lengths are stretched, so that diffusion is alike every way."""

    ends: Array  # (2, d): of a bore's axis; else twice the centre
    radius: float
    plane: Array  # (d,): the complex coordinate across it
    height: Array  # (d,): a ball's third coordinate; else zero

    def series(self, degree: int, harmonic: bool) -> Series:
        if len(self.plane) == 2:
            return hole_series(degree, harmonic)
        return ball_series(degree) if self.height.any() else bore_series(degree)

    def source(self, series: Series, tile: Tile, points: Array) -> Source | None:
        """For a cell that has these points; None if it is the inside of the hole."""
        middle, is_along = (tile.low + tile.high) / 2, self.ends[0] != self.ends[1]
        centre = np.where(is_along, middle, self.ends[0])
        nearest = np.hypot(np.abs((points - centre) @ self.plane), (points - centre) @ self.height).min()
        if nearest < self.radius / ROUND:
            return None
        return Source(
            series, centre, self.plane / nearest, self.height / nearest + is_along / (tile.high - middle)
        )


class Tip(NamedTuple):
    place: Array
    radius: float  # of curvature


def find_holes(terrain: Terrain) -> tuple[list[Hole], list[Tip]]:
    holes, tips, stretch = list[Hole](), list[Tip](), terrain.stretch
    for surface in (seam.surface for seam in terrain.seams):
        if not (isinstance(surface, Quadric) and len(surface.axes) > 1 and surface.ellipse):
            continue
        centre, axes = surface.ellipse[0], surface.axes
        steps = np.diag(stretch)[axes]
        square = (surface.square / np.outer(stretch, stretch))[np.ix_(axes, axes)]
        bends, directions = np.linalg.eigh(square / -surface.values(centre[None]))
        long, short = bends[0] ** -0.5, bends[-1] ** -0.5
        if long < ROUND * short:
            ends = np.where(steps.any(axis=0), centre, [terrain.low, terrain.high])
            holes.append(Hole(ends, short, steps[0] + 1j * steps[1], steps[2:].sum(axis=0)))
        elif len(axes) == len(stretch):
            tips += [
                Tip(centre + way * long * directions[:, 0] / stretch, short**2 / long) for way in (-1, 1)
            ]
    return holes, tips


def small_parts(edges: Array, stretch: Array) -> list[Hole]:
    """In space, a ball round each small group of joined edges, (k, 2, 3). From afar that is how it looks."""
    from scipy.sparse.csgraph import connected_components  # slow to import, and seldom needed

    lows, highs = edges[:, 0], edges[:, 1]
    meets = (np.maximum(lows[:, None], lows) <= np.minimum(highs[:, None], highs)).all(axis=2)
    count, groups = connected_components(meets)
    found = []
    for group in range(count):
        low, high = lows[groups == group].min(axis=0), highs[groups == group].max(axis=0)
        if (high - low).max() < 2 * SMALL_PART:
            centre, radius = (low + high) / 2, float(np.linalg.norm((high - low) * stretch) / 2)
            found.append(Hole(np.array([centre, centre]), radius, stretch * [1, 1j, 0], stretch * [0, 0, 1]))
    return found
