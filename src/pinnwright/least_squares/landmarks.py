"""Which corners, edges, rims and holes lend their singular functions to the cells of a tile."""

import functools
import itertools

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.tiles import Tile
from pinnwright.least_squares.holes import Hole, find_holes, small_parts
from pinnwright.least_squares.rims import Rim, find_rims
from pinnwright.least_squares.singular import Series, Source, Wedge, corner_series
from pinnwright.problem.junctions import ORDINARY_TIME, Junction, find_junctions
from pinnwright.problem.section import Section
from pinnwright.problem.stand_in import StandIn
from pinnwright.problem.starts import general_state
from pinnwright.problem.statement import Statement
from pinnwright.problem.terrain import Terrain
from pinnwright.problem.wedges import wedge_exponents

NEARNESS = 0.3  # a point this near, over the tile's shorter side, slows its polynomials
# The same for the corner of a system, over the longer side. It reaches the next tiles of a grading, a third away.
WEDGE_NEARNESS = 0.4
HOLE_NEARNESS = 0.1  # the same for the rim of a hole, whose poles lie a radius behind it
SLENDER = 4.5  # length over width: the points of a longer tile cannot follow singular functions
STRONG_CROWDING = 3  # an infinite flux is then summed well enough for a part to conserve it to 1e-9
CLEAR = 0.15  # over a tile's length: its points cannot follow a pole that is nearer
FAR = 1.0  # over a cell's diameter: further off, singular functions only repeat its polynomials
APART = 1e-8  # a junction that is nearer to a tile touches it
MOST = 4  # of the nearest
SPECK = 0.1  # of a tile: a hole of a smaller radius is a point to it, and is felt from a whole tile away
SMALL_TILE = 0.6  # over a hole's radius: on a smaller tile polynomials follow its poles


class Landmarks:
    def __init__(self, terrain: Terrain):
        self._terrain = terrain
        self.stretch, self.harmonic = terrain.stretch, terrain.problem.equation.is_principal
        self.junctions, dim = find_junctions(terrain), len(self.stretch)
        self._wedges = self._found_wedges(terrain.problem)
        self.harmonic &= not self._wedges
        holes, self._tips = find_holes(terrain)
        self._first_part = len(self.junctions) + len(holes)
        if dim == 3 and self.junctions:
            holes += small_parts(np.array([j.ends for j in self.junctions]), self.stretch)
        straight: list[Junction | Hole] = [*self.junctions, *holes]
        self._ends = np.reshape([landmark.ends for landmark in straight], (-1, 2, dim))
        self._radii = np.array([0.0] * len(self.junctions) + [hole.radius for hole in holes])
        self._heights = np.reshape(
            [np.zeros(dim)] * len(self.junctions) + [h.height for h in holes], (-1, dim)
        )
        planes = [next(iter(j.planes.values())) for j in self.junctions] + [hole.plane for hole in holes]
        self._planes = _rescaled(np.reshape(planes, (-1, dim)), self.stretch)
        # Of the angle between the axes there. Under shear a point is felt from further away.
        self._sines = np.abs(np.sin(np.angle(self._planes) @ [1, -1])) if dim == 2 else 1.0
        # The normal equations of slabs cannot tell distant poles from polynomials.
        self._lends_from_afar = not isinstance(terrain.problem, Section)
        has_rims = terrain.space == 3 and self._lends_from_afar and terrain.problem.lends_powers
        self._rims = dict(enumerate(find_rims(terrain) if has_rims else [], len(straight)))
        self._every: list[Junction | Hole | Rim] = [*straight, *self._rims.values()]
        self._series = functools.cache(self._new_series)

    def _found_wedges(self, problem: Statement) -> dict[int, Wedge]:
        """The powers of a system or a plate, by junction. Each one's exponents become those of its energy."""
        if not isinstance(problem, StandIn) or problem.lends_powers or len(self.stretch) != 2:
            return {}
        found, state = {}, general_state(problem.coupled, list(problem.state))
        for i, junction in enumerate(self.junctions):
            if junction.sides is not None:
                exponents = wedge_exponents(problem.coupled, state, junction.point, junction.sides)
                if len(exponents):
                    found[i] = Wedge.of_exponents(exponents)
                    excess = problem.coupled.structure.space_orders[0] / 2 - 1
                    self.junctions[i] = junction._replace(exponents=exponents.real - excess)
        return found

    def _new_series(self, index: int, degree: int) -> Series:
        landmark = self._every[index]
        if isinstance(landmark, Rim):
            return landmark.series(degree)
        if not self._terrain.problem.lends_powers:
            return self._wedges.get(index, Series.of([]))
        if isinstance(landmark, Hole):
            return landmark.series(degree, self.harmonic)
        return corner_series(landmark, degree, self.harmonic)

    def medium(self, material: int, point: Array) -> int:
        """What junctions call the material at a point: theirs are those of one ordinary time."""
        if not (self._terrain.timed and self.junctions):
            return material
        return int(self._terrain.materials(np.append(point[:-1], ORDINARY_TIME)[None])[0])

    def size(self, near: list[int], degree: int) -> int:
        """The most functions that these lend to a cell."""
        return sum(self._series(i, degree).size for i in near)

    def near(self, tile: Tile) -> list[int]:
        """Indices of the junctions, past them of the holes, and past those of the rims."""
        rims = [i for i, rim in self._rims.items() if rim.is_near(tile, self.stretch)]
        lending = [i for i in rims if self._series(i, tile.degree).size]
        return (lending + self._near_points_and_lines(tile))[:MOST]

    def _near_points_and_lines(self, tile: Tile) -> list[int]:
        if not (len(self._ends) and (self._terrain.problem.lends_powers or self._wedges)):
            return []
        low, high = self._ends[:, 0], self._ends[:, 1]
        across, lengths = low == high, (tile.high - tile.low) * self.stretch
        longer, shorter = (lengths * across).max(axis=1), np.where(across, lengths, np.inf).min(axis=1)
        gaps = np.maximum(tile.low - high, low - tile.high) * self.stretch
        heights = ((low - low.clip(tile.low, tile.high)) * self._heights).sum(axis=1)
        distances = np.hypot(_distances(tile, low, self._planes), heights) - self._radii
        is_beside = (across | (gaps < -1e-6 * lengths)).all(axis=1)  # and not past the end of an edge
        fits = (longer < SLENDER * shorter) & (longer > SMALL_TILE * self._radii)
        reach = np.where(self._radii > 0, HOLE_NEARNESS, NEARNESS) * shorter / self._sines
        is_speck = (self._radii > 0) & (self._radii < SPECK * shorter) & self._lends_from_afar
        reach[is_speck] = longer[is_speck]
        wedges = list(self._wedges)
        reach[wedges] = np.maximum(reach[wedges], WEDGE_NEARNESS * longer[wedges])
        parts = slice(self._first_part, None)  # their poles serve the tiles of a grading, and none nearer
        reach[parts] = longer[parts]
        fits[parts] = distances[parts] + self._radii[parts] > CLEAR * longer[parts]
        found = np.flatnonzero((distances < reach) & is_beside & fits)
        nearest = found[np.argsort(distances[found])].tolist()
        return list(itertools.islice((i for i in nearest if self._series(i, tile.degree).size), MOST))

    def bare_corners(self, tile: Tile) -> Array:
        """(k, 2): in the plane, the junctions of a system that are corners of a tile, and may have more than powers."""
        if self._terrain.problem.lends_powers or self._terrain.space != 2:
            return np.zeros((0, 2))
        points = self._ends[: len(self.junctions), 0, :2]
        gaps = np.minimum(np.abs(points - tile.low[:2]), np.abs(points - tile.high[:2]))
        return np.unique(points[(gaps < APART).all(axis=1)], axis=0)

    @functools.cached_property
    def _details(self) -> tuple[Array, Array]:
        """The ends of the junctions, each with the distance to the next, and then the tips with their radii."""
        ends = self._ends[: len(self.junctions)].reshape(-1, len(self.stretch))
        distinct = np.unique(ends, axis=0)  # SciPy's tree would take longer to import than this takes
        distances = (np.linalg.norm((distinct - end) * self.stretch, axis=1) for end in ends)
        gaps = [own[own > 0].min(initial=np.inf) for own in distances]
        places = np.vstack([ends, *(tip.place for tip in self._tips)])
        return places, np.append(gaps, [tip.radius for tip in self._tips])

    def finest(self, tile: Tile, material: int) -> tuple[float, Array]:
        """The shortest length on which a detail makes the solution vary in a tile, and that detail's place."""
        places, sizes = self._details
        if not len(places):
            return np.inf, tile.low
        distances = np.linalg.norm((places - places.clip(tile.low, tile.high)) * self.stretch, axis=1)
        # The powers of a corner take up its own singularity, but are not lent across another material.
        is_foreign = np.repeat([j.is_strong and material not in j.planes for j in self.junctions], 2)
        is_foreign = np.pad(is_foreign.astype(bool), (0, len(self._tips))) & (distances > APART)
        lengths = distances + sizes * ~is_foreign
        return float(lengths.min()), places[lengths.argmin()]

    def crowding(self, near: list[int]) -> int:
        """The factor on the points of a tile's facets; 0 if no junction is near."""
        junctions = [self.junctions[i] for i in near if i < len(self.junctions)]
        if len(self.stretch) == 2 and any(j.is_strong for j in junctions):
            return STRONG_CROWDING
        return 1 if junctions or any(i in self._rims for i in near) else 0

    def can_hide_a_source(self, tile: Tile, near: list[int]) -> bool:
        """Whether powers that do not solve the equation could add up to a source between a corner of the
        tile and its nearest point."""
        corners = [self.junctions[i].point for i in near if i < len(self.junctions)]
        touches = any(np.abs(point - point.clip(tile.low, tile.high)).max() < APART for point in corners)
        return touches and not self.harmonic and len(self.stretch) == 2

    def sources(self, near: list[int], tile: Tile, material: int, points: Array) -> tuple[Source, ...]:
        """For the cell of this material that has these points."""
        found = list[Source]()
        for i in near:
            source = self._source(self._every[i], self._series(i, tile.degree), tile, material, points)
            # Concentric holes have the same poles.
            if source and not any(
                s.series is source.series and (s.point == source.point).all() for s in found
            ):
                found.append(source)
        return tuple(found)

    def _source(
        self, landmark: Junction | Hole | Rim, series: Series, tile: Tile, material: int, points: Array
    ) -> Source | None:
        if isinstance(landmark, Rim):
            return landmark.source(series, tile, material, points)
        distance = np.linalg.norm((points - points.clip(*landmark.ends)) * self.stretch, axis=1).min()
        if distance > FAR * np.linalg.norm(np.ptp(points, axis=0) * self.stretch):
            return None
        if isinstance(landmark, Hole):
            return landmark.source(series, tile, points)
        if (plane := landmark.planes.get(material)) is None:
            return None
        middle = (tile.low + tile.high) / 2
        point = np.where(plane == 0, middle, landmark.point)
        # The branch cut points away from the tile, which never has the junction inside it.
        inward = (middle - point) @ plane
        turn = plane * abs(inward) / inward / np.abs((points - point) @ plane).max()
        return Source(series, point, turn, (plane == 0) / (tile.high - middle))


def _rescaled(planes: Array, stretch: Array) -> Array:
    """The complex coordinates with their angles between the axes, and the lengths of `stretch` along them."""
    return planes / np.where(planes == 0, 1, np.abs(planes)) * stretch


def _distances(tile: Tile, points: Array, planes: Array) -> Array:
    """From a tile to each point, in that point's complex coordinate, where the tile may be sheared."""
    nearest = points.clip(tile.low, tile.high)
    for axis, step in enumerate(planes.T):
        offsets = ((nearest - points) * planes).sum(axis=1)
        nearest[:, axis] -= (offsets / np.where(step == 0, np.inf, step)).real
        nearest = nearest.clip(tile.low, tile.high)
    return np.abs(((nearest - points) * planes).sum(axis=1))
