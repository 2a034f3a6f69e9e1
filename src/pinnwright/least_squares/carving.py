"""Tiles carved into cells, and the sites at which those cells' equations are taken."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.gauss import Rule
from pinnwright.geometry.slices import volume_rule
from pinnwright.geometry.surfaces import Surface, sides_of
from pinnwright.geometry.tiles import Face, Facet, Tile, face_facets, inner_facets
from pinnwright.least_squares.cell import Cell
from pinnwright.least_squares.landmarks import Landmarks
from pinnwright.problem.sides import OUTSIDE
from pinnwright.problem.terrain import Terrain

CRUMB = 1e-11  # a smaller part of a tile is rounding, where surfaces meet
OVERHANG = 0.03  # how far a cell may reach past its outermost points, over its width
# By dimension: more points along a line where a surface bends or a function is singular.
CURVED_SURPLUS = {1: 2, 2: 2, 3: 1}
PER_POINT = {1: 8, 2: 8, 3: 24}  # and on a facet one more for so many singular functions


class Site(NamedTuple):
    """Points inside a cell, on its boundary, or between two cells, with their quadrature weights."""

    cells: tuple[Cell, ...]
    points: Array
    weights: Array
    normals: Array = None  # out of the first cell
    shift: Array = 0.0  # to the same points as the second cell sees them, across a periodic pair of sides
    is_characteristic: bool = False
    is_whole: bool = False  # whether it is a rule for all of its cell


@dataclass(frozen=True, eq=False)
class Carving:
    surfaces: tuple[Surface, ...]
    parts: dict[int, Cell]  # by the sides of the surfaces, for those that are in the domain
    facets: Sequence[Facet] = ()  # on its surfaces
    crowding: int = 0  # next to a corner: the factor on its facets' points, which crowd to their ends
    crowded_inside: bool = False

    @property
    def cells(self) -> list[Cell]:
        return list(dict.fromkeys(self.parts.values()))


EMPTY = Carving((), {})


def _count(tile: Tile, is_plain: bool, finer: int, singular_size: int = 0) -> int:
    """Gauss points that integrate the product of two of the tile's polynomials, and more for other functions."""
    dim = len(tile.low)
    return (
        tile.degree + 1 + finer + (0 if is_plain else CURVED_SURPLUS[dim] + singular_size // PER_POINT[dim])
    )


def _parts(
    tile: Tile, surfaces: tuple[Surface, ...], is_plain: bool, crowded: bool, finer: int = 0
) -> dict[int, Rule]:
    points, weights = volume_rule(tile.low, tile.high, surfaces, _count(tile, is_plain, finer), crowded)
    if not surfaces:
        return {0: Rule(points, weights)}
    codes = sides_of(surfaces, points)
    found = {
        code: Rule(points[codes == code], weights[codes == code]) for code in sorted(set(codes.tolist()))
    }
    return {code: rule for code, rule in found.items() if rule.weights.sum() > CRUMB * weights.sum()}


def _joined(rules: Sequence[Rule]) -> Rule:
    return rules[0] if len(rules) == 1 else Rule(*map(np.concatenate, zip(*rules, strict=True)))


def carve(terrain: Terrain, landmarks: Landmarks, tiles: Sequence[Tile]) -> list[Carving]:
    surfaces = [terrain.surfaces(tile.low, tile.high) for tile in tiles]
    nearby = [landmarks.near(tile) for tile in tiles]
    parts = [
        _parts(t, s, not s and not near, landmarks.can_hide_a_source(t, near))
        for t, s, near in zip(tiles, surfaces, nearby, strict=True)
    ]
    witnesses = [_witness(rule) for own in parts for rule in own.values()]
    materials = iter(terrain.materials(np.reshape(witnesses, (-1, len(terrain.low)))).tolist())
    found = []
    for tile, own, rules, near in zip(tiles, surfaces, parts, nearby, strict=True):
        inside = {code: m for code, m in zip(rules, materials, strict=False) if m != OUTSIDE}
        if not inside:
            found.append(EMPTY)
            continue
        crowding = landmarks.crowding(near)
        count = max(1, crowding) * _count(tile, False, 0, landmarks.size(near, tile.degree))
        facets = list(inner_facets(tile.low, tile.high, own, count, crowding > 0))
        groups, cells = _connected(terrain, inside, facets), dict[int, Cell]()
        for i, group in enumerate(groups):
            rule, material = _joined([rules[code] for code in group]), inside[group[0]]
            witness = _witness(max((rules[code] for code in group), key=lambda part: part.weights.sum()))
            low, high = tile.low, tile.high
            if len(group) < len(rules):
                first, last = rule.points.min(axis=0), rule.points.max(axis=0)
                margin = OVERHANG * (last - first)
                low, high = np.maximum(first - margin, low), np.minimum(last + margin, high)
            sources = landmarks.sources(near, tile, landmarks.medium(material, witness), rule.points)
            path = tile.path + "1" * i + "0"
            centre, half, is_plain = (low + high) / 2, (high - low) / 2, not (own or near)
            cell = Cell(tile, path, material, witness, centre, half, rule, sources, is_plain)
            cells |= dict.fromkeys(group, cell)
        found.append(Carving(own, cells, facets, crowding, landmarks.can_hide_a_source(tile, near)))
    return found


def _witness(rule: Rule) -> Array:
    """Gauss weights are largest in the middle of the widest piece."""
    return rule.points[rule.weights.argmax()]


def _connected(terrain: Terrain, materials: dict[int, int], facets: Sequence[Facet]) -> list[list[int]]:
    """The parts of a tile in groups: two are one cell if only a seam with no effect lies between them."""
    groups = {code: [code] for code in materials}
    for behind, ahead, points, _, normals in facets:
        is_alike = behind in groups and materials[behind] == materials.get(ahead)
        is_alike &= not terrain.is_characteristic(normals)
        if is_alike and groups[behind] is not groups[ahead] and not terrain.on_slit(points).any():
            both = groups[behind] + groups[ahead]
            groups |= dict.fromkeys(both, both)
    return list({id(group): group for group in groups.values()}.values())


def inner_sites(terrain: Terrain, carving: Carving, finer: int = 0) -> Iterator[Site]:
    """The sites within a tile. With `finer`, they have that many more points along each line."""
    cells, facets = carving.cells, carving.facets
    rules = [cell.rule for cell in cells]
    if finer and cells:
        tile, is_plain = cells[0].tile, not carving.surfaces and not cells[0].singular_size
        parts = _parts(tile, carving.surfaces, is_plain, carving.crowded_inside, finer)
        owned = ([rule for code, rule in parts.items() if carving.parts.get(code) is cell] for cell in cells)
        rules = [_joined(own or [cell.rule]) for own, cell in zip(owned, cells, strict=True)]
        count = max(1, carving.crowding) * _count(
            tile, False, finer, max(cell.singular_size for cell in cells)
        )
        facets = list(inner_facets(tile.low, tile.high, carving.surfaces, count, carving.crowding > 0))
    yield from (Site((cell,), *rule, is_whole=True) for cell, rule in zip(cells, rules, strict=True))
    for facet in facets:
        yield from _sites(terrain, facet, carving, carving, 0.0)


def face_sites(
    terrain: Terrain, face: Face, below: Carving, above: Carving, finer: int = 0
) -> Iterator[Site]:
    cells = list(itertools.chain(below.parts.values(), above.parts.values()))
    # Two splits at one corner may differ by rounding, which leaves a face of no width right on its singularity.
    if not cells or (np.delete(face.high - face.low, face.axis) < terrain.touch).any():
        return
    is_plain = not any(cell.singular_size for cell in cells)
    crowding = max(below.crowding, above.crowding)
    count = max(_count(cell.tile, is_plain, finer, cell.singular_size if crowding else 0) for cell in cells)
    shift = -face.period * np.eye(len(face.low))[face.axis] if face.period else 0.0
    for facet in face_facets(face, below.surfaces, above.surfaces, max(1, crowding) * count, crowding > 0):
        yield from _sites(terrain, facet, below, above, shift)
        if terrain.timed and terrain.space == face.axis == 1 and terrain.problem.has_store:
            for rim in _rims(terrain, face, facet):
                yield from _sites(terrain, rim, below, above, shift)


def _rims(terrain: Terrain, face: Face, facet: Facet) -> Iterator[Facet]:
    """A wall that stores, as a tank does, carries its own value on through time. It may hold as much as the
    domain does, however small the cell beside it, and so counts as a length of 1."""
    for place, outward in ((face.low, -1.0), (face.high, 1.0)):
        normal = np.array([[outward, 0.0]])
        point = place + (1e-15 + terrain.problem.frame.clearance) * normal  # on the wall's side of any test
        is_wall = terrain.materials(place + terrain.touch * normal)[0] == OUTSIDE
        if is_wall and terrain.problem.stores(point, normal)[0]:
            yield facet._replace(points=point, weights=np.ones(1), normals=facet.normals[:1])


def _sites(terrain: Terrain, facet: Facet, below: Carving, above: Carving, shift: Array) -> Iterator[Site]:
    """A facet joins two cells, or is the boundary of one, or on a slit of both."""
    behind, ahead = below.parts.get(facet.behind), above.parts.get(facet.ahead)
    _, _, points, weights, normals = facet
    if behind and ahead:
        is_wall = terrain.on_slit(points)
        if behind is not ahead and not is_wall.all():
            joined = points[~is_wall], weights[~is_wall], normals[~is_wall]
            yield Site((behind, ahead), *joined, shift, terrain.is_characteristic(normals))
        if not is_wall.any():
            return
        points, weights, normals = points[is_wall], weights[is_wall], normals[is_wall]
    if behind:
        yield Site((behind,), points, weights, normals)
    if ahead:
        yield Site((ahead,), points + shift, weights, -normals)
