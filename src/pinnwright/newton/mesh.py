"""The sites of cells, in groups that share a relation, with the cells' functions there."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.panels import evenly
from pinnwright.least_squares.blocks import mass_at, mass_of, square, tables_at
from pinnwright.least_squares.carved import Carved
from pinnwright.least_squares.carving import Site
from pinnwright.least_squares.cell import Cell
from pinnwright.least_squares.equations import AT_END, INWARD
from pinnwright.least_squares.kept import Kept
from pinnwright.least_squares.stations import Station, Stations
from pinnwright.newton.relations import Along, Forms, Handed, Interface, Pinned, Places, Relation
from pinnwright.problem.conditions import NEAR
from pinnwright.problem.coupled import Coupled
from pinnwright.problem.rows import Source

INSIDE, START, INTERFACE, PINNED = "inside", "start", "interface", "pinned"
ASIDE = 1e-14  # of its cell: a Gauss point is moved off the middle, where data such as sin(x)/x have no value


@dataclass(frozen=True, eq=False)
class Group(Stations):
    """Its tables are in the user's units."""

    relation: Relation
    numbers: Array  # (stations, sides): of the cells
    problem: Coupled
    holds: Array  # on walls (points, rows): where each condition does; elsewhere True

    @cached_property
    def cells(self) -> Array:
        """(sides, points)"""
        return self.spread(self.numbers).T

    @cached_property
    def weights(self) -> Array:
        return np.concatenate([station.site.weights for station in self.stations])

    @cached_property
    def inner(self) -> Sequence[Array | None]:
        """For each side, points just within its cell."""
        points, _, normals, _ = self.at
        step = INWARD + self.problem.frame.clearance
        return [
            None if normals is None else own + way * step * normals
            for own, way in zip(points, (-1, 1), strict=False)
        ]

    @cached_property
    def at(self) -> Places:
        sites = [station.site for station in self.stations]
        points = np.array(
            [
                np.concatenate([s.points + side * s.shift for s in sites])
                for side in range(len(sites[0].cells))
            ]
        )
        if sites[0].normals is None:
            return Places(
                points + ASIDE * self.spread(np.array([site.cells[0].half for site in sites])), [None]
            )
        normals = np.concatenate([site.normals for site in sites])
        if len(points) == 2:
            deciding = [
                self.spread(np.array([site.cells[side].witness for site in sites])) for side in (0, 1)
            ]
        else:  # at the start of a slab, that is in the slab before
            way = 1 if isinstance(self.relation, Handed) else -1
            deciding = [points[0] + way * (INWARD + self.problem.frame.clearance) * normals]
        return Places(points, deciding, normals, self.problem.frame.user_normals(normals)[0])

    def jets(self, coefficients: Sequence[Array]) -> Array:
        """Of the function with these (unknowns, m) coefficients on each cell."""
        shape = (len(self.relation.derivatives), len(coefficients[0]))
        found = np.empty((self.numbers.shape[1], sum(self.counts), *shape))
        for station, cells, span in zip(self.stations, self.numbers.tolist(), self.spans, strict=True):
            for side, cell, table in zip(found, cells, station.tables, strict=True):
                side[span] = (table.reshape(-1, table.shape[2]) @ coefficients[cell].T).reshape(-1, *shape)
        return found

    def jets_of(self, source: Source, wanted: Sequence[int]) -> Array:
        """Zero but for the `wanted` derivatives."""
        derivatives, points = self.relation.derivatives, self.at.points
        found = np.zeros((*points.shape[:2], len(derivatives), self.problem.setting.count))
        for side, k in itertools.product(range(len(points)), wanted):
            found[side, :, k] = source(derivatives[k], points[side], self.inner[side]).T
        return found


@dataclass(frozen=True, eq=False)
class Mesh:
    carved: Carved
    groups: Sequence[Group]  # the first is inside, and in the order of the cells

    @property
    def inside(self) -> Group:
        return self.groups[0]

    @cached_property
    def width(self) -> Array:
        """Of all its tiles, along each axis."""
        return np.ptp([end for tile in self.carved.tiles for end in (tile.low, tile.high)], axis=0)

    @cached_property
    def volumes(self) -> Array:
        return self.inside.sums(self.inside.weights)

    @cached_property
    def masses(self) -> list[Array]:
        """For each cell R, where |R c|² integrates the square of the function with coefficients c."""
        each = zip(self.carved.cells, self.inside.stations, strict=True)
        return [square(mass_of(cell, tables[0][:, 0], site.weights)) for cell, (site, tables) in each]

    @cached_property
    def true_weights(self) -> Array:
        """Those of the points inside, with the radius in a solid of revolution."""
        return self.inside.weights * self.inside.problem.setting.density(self.inside.at.points[0])

    @cached_property
    def true_masses(self) -> list[Array]:
        if not self.inside.problem.setting.spec.axisymmetric:
            return self.masses
        each = zip(self.inside.stations, self.inside.spans, strict=True)
        return [square(mass_at(tables[0][:, 0], self.true_weights[span])) for (_, tables), span in each]


class _Posted(NamedTuple):
    role: Hashable
    station: Station
    holds: Array  # on a wall (points, rows); elsewhere None


class Mesher:
    """`update` moves it on to new tiles, and keeps what is unchanged. `before` is the slab of time before these."""

    def __init__(self, problem: Coupled, modes: Array, before: Source | None = None, finer: int = 0):
        self.problem, self.modes, self.before, self.finer = problem, modes, before, finer
        self._relations: dict[Hashable, Relation] = {}
        self._kept: Kept[_Posted] = Kept(finer)

    def finer_by(self, finer: int) -> Mesher:
        mesher = Mesher(self.problem, self.modes, self.before, finer)
        mesher._relations = self._relations
        return mesher

    def _relation(self, role: Hashable) -> Relation:
        if role not in self._relations:
            self._relations[role] = self._new_relation(role)
        return self._relations[role]

    def _new_relation(self, role: Hashable) -> Relation:
        """A role is a name, the axis of a join, the numbers of a wall's conditions, or the condition at a point."""
        problem = self.problem
        if role == START:
            return (
                Handed(problem, self.before)
                if self.before
                else Forms(problem, [c.form for c in problem.initial])
            )
        if isinstance(role, int):
            return Along(problem, role)
        if isinstance(role, tuple):
            return Forms(problem, [problem.boundary.conditions[i].form for i in role])
        if role in (INTERFACE, PINNED):
            return Interface(problem) if role == INTERFACE else Pinned(problem, self.modes)
        return Forms(problem, problem.equations if role == INSIDE else [role.form])  # type: ignore[attr-defined]

    def update(self, carved: Carved, deadline: float = np.inf) -> Mesh:
        def make(sites: list[Site]) -> Iterator[tuple[Site, _Posted]]:
            return ((posted.station.site, posted) for posted in self._posted(self._roles(sites)))

        by_role = defaultdict[Hashable, list[_Posted]](list, {INSIDE: []})
        for posted in [*self._kept.update(carved, make, deadline), *self._posted(self._at_points(carved))]:
            by_role[posted.role].append(posted)
        numbers = {cell: i for i, cell in enumerate(carved.cells)}
        by_role[INSIDE].sort(key=lambda posted: numbers[posted.station.site.cells[0]])
        groups = []
        for role, own in by_role.items():
            stations = [posted.station for posted in own]
            cells = np.array([[numbers[cell] for cell in site.cells] for site, _ in stations])
            holds = True if own[0].holds is None else np.concatenate([posted.holds for posted in own])
            groups.append(Group(stations, self._relation(role), cells, self.problem, holds))
        return Mesh(carved, groups)

    def _roles(self, sites: Sequence[Site]) -> Iterator[tuple[Hashable, Site, Array]]:
        """Those of the sites at which anything holds, each with where."""
        walls = []
        for site in sites:
            axes = () if site.normals is None else np.flatnonzero(site.normals.any(axis=0)).tolist()
            if not axes:
                yield INSIDE, site, None
            elif len(site.cells) == 2:
                is_plain = len(axes) == 1 and site.cells[0].material == site.cells[1].material
                yield axes[0] if is_plain or axes == [self.problem.time] else INTERFACE, site, None
            elif axes != [self.problem.time]:
                walls.append(site)
            elif site.normals[0, -1] < 0:
                yield START, site, None
        if walls and self.problem.boundary.conditions:
            yield from self._on_walls(walls)

    def _on_walls(self, sites: Sequence[Site]) -> Iterator[tuple[Hashable, Site, Array]]:
        """Tests have a tolerance, so a point at the very end of a site asks its middle."""
        boundary, ends = self.problem.boundary, np.cumsum([len(site.points) for site in sites])
        points = np.concatenate([site.points for site in sites])
        covered = boundary.cover(points, np.concatenate([site.normals for site in sites]))
        covered[[condition.place == "periodic" for condition in boundary.conditions]] = False
        for site, own in zip(sites, np.split(covered.T, ends[:-1]), strict=True):
            is_at_end = site.weights < (AT_END * NEAR) ** max(1, site.points.shape[1] - 1)
            own[is_at_end] = own[site.weights.argmax()]
            if numbers := tuple(np.flatnonzero(own.any(axis=0)).tolist()):
                yield numbers, site, own[:, list(numbers)]

    def _at_points(self, carved: Carved) -> Iterator[tuple[Hashable, Site, Array]]:
        """Conditions at points, and the place where free modes are pinned: in time, at each moment."""
        problem, conditions = self.problem, self.problem.placed("point")
        if not (conditions or len(self.modes)):
            return
        atlas = carved.atlas()

        def site_in(cell: Cell, points: Array) -> Site:
            return Site((cell,), points, np.full(len(points), cell.rule.weights.sum() / len(points)))

        for condition in conditions:
            point = np.array([condition.location])
            yield condition, site_in(carved.cells[atlas.locate(point)[0][0]], point), None
        place = pinning_place(problem)
        if len(self.modes) and problem.time is None:
            yield PINNED, site_in(carved.cells[atlas.locate(place[None])[0][0]], place[None]), None
        elif len(self.modes):
            for tile in carved.tiles:
                if ((tile.low[:-1] <= place[:-1]) & (place[:-1] < tile.high[:-1])).all():
                    points = np.tile(place, (tile.degree + 1 + self.finer, 1))
                    points[:, -1] = (
                        tile.low[-1]
                        + (tile.high - tile.low)[-1]
                        * np.sin(np.pi / 2 * (np.arange(len(points)) + 0.5) / len(points)) ** 2
                    )
                    yield PINNED, site_in(carved.cells[atlas.locate(points)[0][0]], points), None

    def _posted(self, roles: Iterator[tuple[Hashable, Site, Array]]) -> Iterator[_Posted]:
        by_role = defaultdict(list)
        for role, site, holds in roles:
            by_role[role].append((site, holds))
        for role, own in by_role.items():
            if not (relation := self._relation(role)).labels:
                continue
            sites, scale = [site for site, _ in own], self.problem.frame.scale
            sides = [
                tables_at(sites, side, relation.derivatives, scale) for side in range(len(sites[0].cells))
            ]
            for (site, holds), tables in zip(own, zip(*sides, strict=True), strict=True):
                yield _Posted(role, Station(site, tables), holds)


def pinning_place(problem: Coupled) -> Array:
    """A unit point deep inside the domain, and on no likely seam."""
    setting = problem.setting
    points = np.vstack(
        [
            0.7 * (2 * evenly(40, setting.dim) - 1),
            setting.body.inside[:20] @ np.eye(setting.space_dim, setting.dim),
        ]
    )
    return points[setting.body.shape.level(points[:, : setting.space_dim]).argmin()]
