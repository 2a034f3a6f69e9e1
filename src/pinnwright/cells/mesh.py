"""The cells of a tree of tiles, the faces between them and their walls, each with its Gauss rule.

A cell is a tile's connected part of one material. Tiles that no surface crosses are handled in arrays. The others are
cut one at a time, and what is found is kept for as long as they last.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.atlas import MOST_SURFACES, NOWHERE, Atlas
from pinnwright.cells.tree import Touching, Tree
from pinnwright.geometry.gauss import Rule, cube_rule
from pinnwright.geometry.slices import sides_along, volume_rule
from pinnwright.geometry.surfaces import Quadric, Surface
from pinnwright.geometry.tiles import BEYOND, Face, Facet, face_facets, inner_facets
from pinnwright.geometry.triangles import Triangles
from pinnwright.problem.partition import Partition
from pinnwright.problem.sides import OUTSIDE

CRUMB = 1e-13  # a smaller share of a tile or of its face is rounding, where surfaces meet
# By dimension, the further points along a line in a tile that a surface crosses, where the rule is not exact.
CURVED_SURPLUS = {1: 0, 2: 2, 3: 1}
THIN_SURPLUS = 4  # between two curved surfaces, where a wall's thinness magnifies the rule's error


@dataclass(frozen=True, eq=False)
class Rules:
    """One rule for each of some pieces, end to end, in unit coordinates."""

    points: Array
    weights: Array
    normals: Array  # of a face or a wall, out of its first cell
    counts: Array  # of each piece's points

    @staticmethod
    def joined(parts: Iterable[Rules]) -> Rules:
        every = [(own.points, own.weights, own.normals, own.counts) for own in parts]
        return Rules(*map(np.concatenate, zip(*every, strict=True)))

    @staticmethod
    def of_boxes(lows: Array, highs: Array, count: int, normal: Array) -> Rules:
        """Return Gauss rules on boxes that have no width along the normal, which is zero for cells."""
        points, weights = cube_rule(tuple((normal == 0).tolist()), count)
        widths = highs - lows
        placed = (lows[:, None] + widths[:, None] * points).reshape(-1, len(normal))
        sizes = widths[:, normal == 0].prod(axis=1)
        normals = np.broadcast_to(normal, placed.shape)
        return Rules(placed, np.outer(sizes, weights).ravel(), normals, np.full(len(lows), len(weights)))

    @staticmethod
    def of_piece(points: Array, weights: Array, normals: Array) -> Rules:
        return Rules(points, weights, normals, np.array([len(weights)]))

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def owners(self) -> Array:
        """The piece of each point."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def padded(self, pieces: Array) -> tuple[Array, Array, Array]:
        """The points, weights and normals of some pieces, as (g, n, ...). Short ones repeat a point at no weight."""
        steps = np.arange(self.counts[pieces].max(initial=1))
        is_own = steps < self.counts[pieces, None]
        index = self.starts[pieces, None] + steps * is_own
        return self.points[index], self.weights[index] * is_own, self.normals[index]

    def middles(self, pieces: Array) -> tuple[Array, Array]:
        """Return the middle point of each of some pieces, and the normal there."""
        index = (self.starts + self.counts // 2)[pieces]
        return self.points[index], self.normals[index]

    def sums(self, values: Array) -> Array:
        """Sum values at the points over each piece."""
        return np.add.reduceat(values, self.starts) if len(values) else values


@dataclass(frozen=True, eq=False)
class Mesh:
    """The cells, faces and walls of a tree of tiles, with their quadrature rules.

    Cells and faces that are whole boxes come first. `walls` has a piece for each cell, and most are empty.
    """

    tree: Tree
    count: int  # of Gauss points along a line
    tiles: Array  # (cells,)
    materials: Array  # (cells,)
    names: list[tuple[bytes, int]]  # of each cut cell: its tile's name, and the sides of its first part
    boxes: int  # the number of cells that are whole tiles
    inside: Rules
    walls: Rules
    faces: Rules
    sides: Array  # (faces, 2): the cells behind and ahead
    shifts: Array  # (faces, d): to the same points as the cell ahead sees them, across periodic sides
    is_curved: Array  # (faces,)
    box_faces: int
    atlas: Atlas

    @property
    def dim(self) -> int:
        return self.tree.lows.shape[1]

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """Return the (cells, d) lowest and highest corners of the cells' tiles."""
        return self.tree.lows[self.tiles], self.tree.highs[self.tiles]

    @cached_property
    def is_interface(self) -> Array:
        """Return for each face whether it lies between two materials."""
        return np.diff(self.materials[self.sides], axis=1)[:, 0] != 0

    @cached_property
    def inner_points(self) -> Array:
        """A point well within each cell. Gauss weights are largest in the middle of the widest piece."""
        weights, owners = self.inside.weights, self.inside.owners
        is_largest = weights == np.maximum.reduceat(weights, self.inside.starts)[owners]
        largest = np.flatnonzero(is_largest)
        return self.inside.points[largest[np.searchsorted(owners[largest], np.arange(len(self.tiles)))]]

    def connected(self, pairs: Array) -> Array:
        """Return the number of each cell's part, if these (n, 2) pairs of cells are joined."""
        from scipy.sparse import coo_array  # slow to import, and seldom needed
        from scipy.sparse.csgraph import connected_components

        graph = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(self.tiles),) * 2)
        return connected_components(graph, directed=False)[1]

    @cached_property
    def misfits(self) -> Array:
        """(cells,): the share by which each one's volume differs from what its sides enclose. Only the rules among
        many triangles, which pass over gentle kinks, have any to speak of."""
        found = np.zeros(len(self.tiles))
        if not any(isinstance(own, Triangles) for own in self.atlas.surfaces):
            return found
        behind, ahead = self.sides[self.faces.owners].T
        shifts = self.shifts[self.faces.owners]
        for rules, cells, shift, way in (
            (self.walls, self.walls.owners, 0, 1),
            (self.faces, behind, 0, 1),
            (self.faces, ahead, shifts, -1),
        ):
            heights = ((rules.points + shift - self.inner_points[cells]) * rules.normals).sum(axis=1)
            found += way * np.bincount(cells, rules.weights * heights, len(found))
        return np.minimum(np.abs(found / (self.dim * self.inside.sums(self.inside.weights)) - 1), 1.0)


class _CutTile(NamedTuple):
    rules: list[Rule]  # of its cells
    materials: list[int]
    firsts: list[int]  # the first part of each
    cells: dict[int, int]  # of each part in the domain, by the sides of the tile's surfaces on which it lies
    outside: set[int]  # the parts that are not in the domain
    facets: list[tuple[Facet, bool]]  # on its surfaces, and whether each is curved


class _Pieces:
    """The faces and walls of a mesh, as they are found."""

    def __init__(self) -> None:
        # With their two cells, their shifts, and whether each is curved.
        self.faces: list[tuple[Rules, Array, Array, Array]] = []
        self.walls: list[tuple[Rules, Array]] = []  # with their cells

    def all_faces(self) -> tuple[Rules, Array, Array, Array]:
        rules, sides, shifts, is_curved = zip(*self.faces, strict=True)
        return Rules.joined(rules), np.concatenate(sides), np.concatenate(shifts), np.concatenate(is_curved)

    def walls_by_cell(self, count: int) -> Rules:
        rules, cells = zip(*self.walls, strict=True)
        every = Rules.joined(rules)
        owners = np.repeat(np.concatenate(cells), every.counts)
        order = np.argsort(owners, kind="stable")
        counts = np.bincount(owners, minlength=count)
        return Rules(every.points[order], every.weights[order], every.normals[order], counts)


class Mesher:
    """Makes the meshes of one partition. What it has found of a box is kept under the box's name."""

    def __init__(self, partition: Partition):
        self.partition = partition
        self._surfaces: dict[bytes, tuple[Surface, ...]] = {}  # of each box that has been looked at
        self._cut: dict[int, dict[bytes, _CutTile]] = {}  # by the number of Gauss points, and then by tile
        self._facets: dict[int, dict[tuple[bytes, bytes, int], list[Facet]]] = {}

    def surfaces(self, tree: Tree, box: int) -> tuple[Surface, ...]:
        """Return the surfaces that cross a box."""
        if (name := tree.names[box]) not in self._surfaces:
            is_clear = box == BEYOND or self._surfaces.get(tree.names[tree.parents[box]]) == ()
            self._surfaces[name] = (
                () if is_clear else self.partition.surfaces(tree.lows[box], tree.highs[box])
            )
        return self._surfaces[name]

    def mesh(self, tree: Tree, count: int) -> Mesh:
        """Return the mesh of a tree, with `count` Gauss points along each line."""
        dim = tree.lows.shape[1]
        is_cut = np.array([bool(self.surfaces(tree, tile)) for tile in tree.tiles.tolist()])
        whole = tree.tiles[~is_cut]
        materials = self.partition.materials((tree.lows[whole] + tree.highs[whole]) / 2)
        whole, materials = whole[materials != OUTSIDE], materials[materials != OUTSIDE]
        cut = self._cut_tiles(tree, tree.tiles[is_cut].tolist(), count)

        tiles = np.append(whole, np.repeat(list(cut), [len(own.rules) for own in cut.values()])).astype(int)
        first_cells = np.full(len(tree.lows) + 1, NOWHERE)  # the last entry is for BEYOND
        first_cells[tiles[::-1]] = np.arange(len(tiles))[::-1]
        inside = [Rules.of_boxes(tree.lows[whole], tree.highs[whole], count, np.zeros(dim))]
        inside += [Rules.of_piece(*rule, 0 * rule.points) for own in cut.values() for rule in own.rules]

        pieces, touching = _Pieces(), tree.touching(first_cells[:-1] != NOWHERE, self.partition.periodic)
        is_plain = ~(np.isin(touching.below, list(cut)) | np.isin(touching.above, list(cut)))
        self._add_box_faces(pieces, Touching(*(own[is_plain] for own in touching)), first_cells, count)
        box_faces = sum(len(sides) for _, sides, *_ in pieces.faces)
        beside_cuts = Touching(*(own[~is_plain] for own in touching))
        for face, facet, is_curved in self._cut_facets(tree, cut, beside_cuts, count):
            self._add_facet(pieces, face, facet, is_curved, cut, first_cells)
        return Mesh(
            tree,
            count,
            tiles,
            np.append(materials, [m for own in cut.values() for m in own.materials]).astype(int),
            [(tree.names[tile], code) for tile, own in cut.items() for code in own.firsts],
            len(whole),
            Rules.joined(inside),
            pieces.walls_by_cell(len(tiles)),
            *pieces.all_faces(),
            box_faces,
            self._atlas(tree, whole, cut, first_cells),
        )

    def _cut_tiles(self, tree: Tree, tiles: list[int], count: int) -> dict[int, _CutTile]:
        known = self._cut.get(count, {})
        new = {tile: self._parts(tree, tile, count) for tile in tiles if tree.names[tile] not in known}
        witnesses = [rule.points[rule.weights.argmax()] for parts in new.values() for rule in parts.values()]
        materials = iter(self.partition.materials(np.reshape(witnesses, (-1, tree.lows.shape[1]))).tolist())
        for tile, parts in new.items():
            own = {code: next(materials) for code in parts}
            known[tree.names[tile]] = self._cells(tree, tile, parts, own, count)
        self._cut[count] = {tree.names[tile]: known[tree.names[tile]] for tile in tiles}
        return dict(zip(tiles, self._cut[count].values(), strict=True))

    def _parts(self, tree: Tree, tile: int, count: int) -> dict[int, Rule]:
        """The rule on each part of a tile, by the sides of its surfaces."""
        low, high, surfaces = tree.lows[tile], tree.highs[tile], self.surfaces(tree, tile)
        count = _count(surfaces, count, len(low))
        points, weights = volume_rule(low, high, surfaces, count)
        codes = sides_along(surfaces, points, count)
        parts = {
            code: Rule(points[codes == code], weights[codes == code]) for code in np.unique(codes).tolist()
        }
        return {code: rule for code, rule in parts.items() if rule.weights.sum() > CRUMB * weights.sum()}

    def _cells(
        self, tree: Tree, tile: int, parts: dict[int, Rule], materials: dict[int, int], count: int
    ) -> _CutTile:
        """Number the cells of the cut tiles.

        Two parts are one cell if only a surface with no effect lies between them.
        """
        low, high, surfaces = tree.lows[tile], tree.highs[tile], self.surfaces(tree, tile)
        groups = {code: [code] for code, material in materials.items() if material != OUTSIDE}
        facets = []
        for facet in inner_facets(low, high, surfaces, _count(surfaces, count, len(low))) if groups else ():
            behind, ahead = facet[:2]
            facets.append((facet, _is_curved(surfaces[(behind ^ ahead).bit_length() - 1])))
            is_alike = behind in groups and materials[behind] == materials.get(ahead)
            if (
                is_alike
                and not self.partition.is_characteristic(facet.normals)
                and groups[behind] is not groups[ahead]
                and not self.partition.on_slit(facet.points).any()
            ):
                both = groups[behind] + groups[ahead]
                groups |= dict.fromkeys(both, both)
        cells = list({id(group): group for group in groups.values()}.values())
        return _CutTile(
            [Rule(*map(np.concatenate, zip(*(parts[code] for code in own), strict=True))) for own in cells],
            [materials[own[0]] for own in cells],
            [min(own) for own in cells],
            {code: i for i, own in enumerate(cells) for code in own},
            materials.keys() - groups.keys(),
            facets,
        )

    def _add_box_faces(self, pieces: _Pieces, touching: Touching, cells: Array, count: int) -> None:
        for axis, normal in enumerate(np.eye(touching.lows.shape[1])):
            below, above, _, lows, highs, periods = (own[touching.axes == axis] for own in touching)
            sides, shifts = cells[np.column_stack([below, above])], -np.outer(periods, normal)
            is_joined = (sides != NOWHERE).all(axis=1) & ~self.partition.on_slit((lows + highs) / 2)
            rules = Rules.of_boxes(lows[is_joined], highs[is_joined], count, normal)
            pieces.faces.append((rules, sides[is_joined], shifts[is_joined], np.zeros(is_joined.sum(), bool)))
            for side, way in enumerate((1, -1)):
                own = ~is_joined & (sides[:, side] != NOWHERE)
                low, high = (ends[own] + side * shifts[own] for ends in (lows, highs))
                pieces.walls.append((Rules.of_boxes(low, high, count, way * normal), sides[own, side]))

    def _cut_facets(
        self, tree: Tree, cut: dict[int, _CutTile], touching: Touching, count: int
    ) -> Iterator[tuple[Face, Facet, bool]]:
        """Return the facets on the surfaces in the cut tiles and on their faces, and whether each is curved."""
        for tile, own in cut.items():
            within = Face(tile, tile, 0, tree.lows[tile], tree.highs[tile])
            yield from ((within, facet, is_curved) for facet, is_curved in own.facets)
        known, kept = self._facets.get(count, {}), {}
        for below, above, axis, low, high, period in zip(*touching, strict=True):
            face = Face(int(below), int(above), int(axis), low, high, float(period))
            key = tree.names[below], tree.names[above], face.axis + (len(low) if period else 0)
            if key not in known:
                surfaces = [self.surfaces(tree, tile) for tile in face[:2]]
                more = _count(surfaces[0] + surfaces[1], count, len(low))
                known[key] = list(face_facets(face, surfaces[0], surfaces[1], more))
            kept[key] = known[key]
            yield from ((face, facet, False) for facet in known[key])
        self._facets[count] = kept

    def _add_facet(
        self,
        pieces: _Pieces,
        face: Face,
        facet: Facet,
        is_curved: bool,
        cut: dict[int, _CutTile],
        first: Array,
    ) -> None:
        """A facet joins two cells, or is a wall of one, or on a slit of both."""
        cells, is_outside = [], []
        for tile, code in ((face.below, facet.behind), (face.above, facet.ahead)):
            part = cut[tile].cells.get(code) if tile in cut else 0
            cells.append(NOWHERE if part is None or first[tile] == NOWHERE else first[tile] + part)
            is_outside.append(code in cut[tile].outside if tile in cut else first[tile] == NOWHERE)
        _, _, points, weights, normals = facet
        shift = -face.period * normals[:1]
        if NOWHERE not in cells and not self.partition.on_slit(points[len(points) // 2, None])[0]:
            if cells[0] != cells[1]:
                pieces.faces.append((Rules.of_piece(points, weights, normals), [cells], shift, [is_curved]))
            return
        for side, way in enumerate((1, -1)):
            if cells[side] != NOWHERE and (
                is_outside[1 - side] or NOWHERE not in cells or self._leads_out(points, way * normals)
            ):
                rules = Rules.of_piece(points + side * shift, weights, way * normals)
                pieces.walls.append((rules, [cells[side]]))

    def _leads_out(self, points: Array, normals: Array) -> bool:
        """Whether the boundary is here, beside a part too small to have a rule. A crumb of the domain is no wall."""
        middle = len(points) // 2
        return bool(
            self.partition.materials((points + self.partition.touch * normals)[middle, None])[0] == OUTSIDE
        )

    def _atlas(self, tree: Tree, whole: Array, cut: dict[int, _CutTile], first_cells: Array) -> Atlas:
        """Return the atlas that locates points in these cells."""
        splits, tiles = np.flatnonzero(tree.axes >= 0), tree.tiles
        numbers = np.zeros(len(tree.lows), int)
        numbers[splits], numbers[tiles] = np.arange(len(splits)), -1 - np.arange(len(tiles))
        places = -1 - numbers
        crossing = {tile: self.surfaces(tree, tile) for tile in cut}
        every = {own: i for i, own in enumerate(dict.fromkeys(s for own in crossing.values() for s in own))}
        slots = np.full((len(tiles), max(map(len, crossing.values()), default=0)), -1)
        keys, cells = (places[whole] << MOST_SURFACES).tolist(), list(range(len(whole)))
        for tile, own in cut.items():
            slots[places[tile], : len(crossing[tile])] = [every[s] for s in crossing[tile]]
            keys += [(places[tile] << MOST_SURFACES) + code for code in own.cells]
            cells += [first_cells[tile] + part for part in own.cells.values()]
        order, lower = np.argsort(keys), tree.lower[splits]
        return Atlas(
            tree.lows[tiles],
            tree.highs[tiles],
            tree.axes[splits],
            tree.highs[lower, tree.axes[splits]],
            numbers[lower[:, None] + np.arange(2)],
            tuple(every),
            slots,
            np.array(keys)[order],
            np.array(cells)[order],
        )


def _is_curved(surface: Surface) -> bool:
    return not (isinstance(surface, Quadric) and surface.is_flat)


def _count(surfaces: Sequence[Surface], count: int, dim: int) -> int:
    """Return the Gauss points along a line in a box that some surfaces cross, given those in a whole one."""
    if any(isinstance(own, Triangles) for own in surfaces):
        return count
    curved = set(filter(_is_curved, surfaces))
    return count + (THIN_SURPLUS if len(curved) > 1 else CURVED_SURPLUS[dim] if surfaces else 0)
