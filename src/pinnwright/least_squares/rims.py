"""Round edges, where a bore or a rod along an axis meets a plane across it, and their singular functions.

They are those of a straight edge, of coordinates that are bent so that the rim becomes that edge.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.geometry.surfaces import Quadric
from pinnwright.geometry.tiles import Tile
from pinnwright.least_squares.legendre import Terms
from pinnwright.least_squares.singular import Series, Source, corner_series
from pinnwright.problem.junctions import Junction, junctions_at, passes
from pinnwright.problem.terrain import Terrain

KEEP = 2.01  # no split follows a curve, so even the mild logarithm of a right angle is worth having
BEYOND_LOWEST = 1.25  # powers that are higher than the lowest by more are left to the polynomials
NEARNESS = 0.3  # a rim this near, over the tile's shorter side, slows its polynomials
OFF_AXIS = 0.25  # of the radius: the bent coordinates are singular on the axis, and a cell keeps this far to one side
TOUCH = 1e-8


def _radius_for(metric: Array, along: Array) -> Array:
    """From the centre to the place on the rim whose tangent goes with `along`. Zero for a metric of zeros."""
    xp = namespace(metric, along)
    direction = xp.cross(along, 1.0 * (metric == 0)) * (metric > 0)
    return direction / xp.sqrt((metric * direction**2).sum(axis=-1, keepdims=True) + 1e-300)


def unbent(offsets: Array, metric: Array, along: Array) -> Array:
    """Offsets from a rim's centre, as offsets from a straight edge. A metric of zeros leaves them as they are."""
    radius = _radius_for(metric, along)
    distance = namespace(offsets).sqrt((metric * offsets**2).sum(axis=-1) + (metric == 0).all(axis=-1))
    return offsets + radius * (distance - 1 - (metric * radius * offsets).sum(axis=-1))[..., None]


@dataclass(frozen=True, eq=False)
class Bent(Series):
    """About the rim on which metric · offsets² is 1."""

    metric: Array  # (3,): zero along the axis

    def apply(self, offsets: Array, turn: Array, along: Array, each: Sequence[Terms]) -> list[Array]:
        radius = np.broadcast_to(_radius_for(self.metric, along), offsets.shape)
        distance = np.sqrt(offsets**2 @ self.metric)[:, None]
        slope = self.metric * offsets / distance
        jacobian = np.eye(3) + radius[:, :, None] * (slope - self.metric * radius)[:, None]

        def chained(terms: Terms) -> Terms:
            found: dict[tuple[int, ...], Array] = {}
            for axes, c in terms.items():
                for new in itertools.product(range(3), repeat=len(axes)):
                    key = tuple(sorted(new))
                    found[key] = found.get(key, 0) + c * jacobian[:, list(new), list(axes)].prod(axis=1)
                if len(axes) == 2:
                    i, j = axes
                    bend = (self.metric[i] * (i == j) - slope[:, i] * slope[:, j]) / distance[:, 0]
                    found |= {(k,): found.get((k,), 0) + c * bend * radius[:, k] for k in range(3)}
            return found

        return super().apply(unbent(offsets, self.metric, along), turn, along, list(map(chained, each)))


class Rim(NamedTuple):
    centre: Array
    metric: Array
    junction: Junction  # at one place, where its tangent lies along an axis

    @property
    def axis(self) -> int:
        return int(self.metric.argmin())

    def series(self, degree: int) -> Bent:
        lowest = 0.0 if self.junction.jump else self.junction.exponents.min()
        straight = corner_series(self.junction, degree, False, lowest + BEYOND_LOWEST)
        return Bent(straight.powers, straight.parts, self.metric)

    def is_near(self, tile: Tile, stretch: Array) -> bool:
        """And whether the tile lies to one side of its plane, where no branch cut does."""
        low, high, axis = tile.low - self.centre, tile.high - self.centre, self.axis
        least, most = (
            np.sqrt(self.metric @ own**2) for own in (np.clip(0, low, high), np.maximum(-low, high))
        )
        radius = (stretch[self.metric > 0] / np.sqrt(self.metric[self.metric > 0])).min()
        height = max(low[axis], -high[axis])
        distance = np.hypot(radius * max(least - 1, 1 - most, 0), height * stretch[axis])
        return bool(height > -TOUCH and distance < NEARNESS * ((high - low) * stretch).min())

    def source(self, series: Series, tile: Tile, material: int, points: Array) -> Source | None:
        """For the cell of this material that has these points."""
        offsets, upward = points - self.centre, np.eye(3)[self.axis]
        plane = self.junction.planes.get(material)
        along = np.cross(upward, offsets.mean(axis=0))
        radius = _radius_for(self.metric, along)
        if plane is None or not (offsets @ (self.metric * radius)).min() > OFF_AXIS:
            return None
        turn = (self.junction.point - self.centre) @ plane * self.metric * radius + plane * upward
        inward = plane[self.axis] * np.sign(offsets[:, self.axis].mean())
        turn *= abs(inward) / inward / np.abs(unbent(offsets, self.metric, along) @ turn).max()
        return Source(series, self.centre, turn, along / np.abs(offsets @ along).max())


def find_rims(terrain: Terrain) -> list[Rim]:
    found = []
    for bore in terrain.seams:
        surface = bore.surface
        if not (isinstance(surface, Quadric) and len(surface.axes) == 2 and surface.ellipse):
            continue
        metric, (axis,) = surface.square.diagonal(), {0, 1, 2} - set(surface.axes)
        if not np.array_equal(np.diag(metric), surface.square):  # its section is tilted against the axes
            continue
        for lid in terrain.seams:
            if lid.axis != axis:
                continue
            centre = np.where(np.arange(3) == axis, lid.extents[0, 0], surface.ellipse[0])
            own = metric / -surface.values(centre[None])
            steps = np.eye(3)[surface.axes] / np.sqrt(own[surface.axes, None])
            points, tangents = centre + np.vstack([steps, -steps]), TOUCH * np.tile(steps[::-1], (2, 1))
            is_on_both = passes(bore, points) & passes(lid, points)
            places = np.stack([points - tangents, points + tangents], axis=1)[is_on_both]
            if junctions := junctions_at(terrain, places, KEEP):
                ends = np.tile(junctions[0].ends.mean(axis=0), (2, 1))
                found.append(Rim(centre, own, junctions[0]._replace(ends=ends)))
    return found
