"""The least-squares system on a set of tiles. What is unchanged since the last set is kept."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.tiles import Tile
from pinnwright.least_squares.blocks import Block, blocks_of
from pinnwright.least_squares.carved import Carved, Carver
from pinnwright.least_squares.carving import Site
from pinnwright.least_squares.cell import VALUE, Cell
from pinnwright.least_squares.equations import batches
from pinnwright.least_squares.kept import Kept
from pinnwright.least_squares.landmarks import Landmarks
from pinnwright.linalg.dissection import IllConditioned
from pinnwright.linalg.fronts import Leaf
from pinnwright.linalg.tree_cholesky import TreeCholesky
from pinnwright.linalg.tree_qr import Factorisation, TreeQR
from pinnwright.linalg.unlocked import stacked
from pinnwright.problem.statement import Statement
from pinnwright.problem.terrain import Terrain

RIDGE = 1e-12  # relative to each column's norm. On a sliver, or beside powers, some polynomials are idle
QUICK_FLOPS = 2e9  # a tenth of a second: no other way is worth looking into
CLEARLY_QUICKER = 2.0  # the factor by which Cholesky's method must beat QR, which keeps its subtrees


class CellRows(NamedTuple):
    leaf: Leaf
    is_soft: Array  # for each of its rows, whether it is not a mean
    inside: Block  # the equation's
    blocks: Sequence[Block]
    ridge: Array  # its diagonal


def rows_of(blocks: Sequence[Block], inside: Block, ridge: float = RIDGE) -> CellRows:
    """Of one cell. `inside` is that of its blocks which is the equation's."""
    size, own = inside.rows.shape[1] - 1, [block for block in blocks if block.shared is None]
    joins = sorted((block for block in blocks if block.shared is not None), key=lambda block: block.shared[0])
    parts = sorted((block.rows[block.heavy :] for block in own), key=_is_triangle)
    soft = np.concatenate(parts, out=np.empty((sum(map(len, parts)), size + 1), order="F"))
    triangular = size + 1 if _is_triangle(parts[-1]) else 0
    every = [soft, *(block.rows[block.heavy :] for block in joins)]
    norms = np.sqrt(sum(np.einsum("ij,ij->j", rows, rows) for rows in every))[:-1]
    diagonal = ridge * np.maximum(norms, 1e-3 * np.sort(norms)[size // 2] + 1e-140)
    upper = stacked(np.diag(np.append(diagonal, 0)).T, soft, triangular)
    means = np.concatenate([block.rows[: block.heavy] for block in own])
    matrix = np.concatenate([upper, means, *(block.rows for block in joins)])
    in_joins = (np.arange(len(block.rows)) >= block.heavy for block in joins)
    is_soft = np.concatenate([np.full(size + 1, True), np.full(len(means), False), *in_joins])
    names = np.concatenate([np.zeros(0, int), *(block.shared for block in joins)])
    return CellRows(Leaf(matrix, names), is_soft, inside, blocks, diagonal)


def _is_triangle(rows: Array) -> bool:
    return len(rows) == rows.shape[1] and not np.tril(rows, -1).any()


def flops_of(blocks: Iterable[Block]) -> float:
    """Of reducing them to triangles."""
    return sum(2.0 * block.rows.size * block.rows.shape[1] for block in blocks)


class Factoriser:
    """It keeps the subtrees that are unchanged from one set of rows to the next."""

    def __init__(self) -> None:
        self._tree: TreeQR | None = None
        # Each until it has failed, since finer cells are no better conditioned.
        self._may_square_nodes = self._may_square_all = True

    def factorised(self, rows: dict[Cell, CellRows], deadline: float, memory: float) -> Factorisation:
        """By the quickest way that is accurate. Raises MemoryError, having taken none, if that needs more bytes."""
        paths, leaves = [cell.path for cell in rows], [own.leaf for own in rows.values()]
        while True:
            self._tree = TreeQR(paths, leaves, self._tree, self._may_square_nodes)
            way: Factorisation = self._tree
            if self._tree.flops > QUICK_FLOPS and self._may_square_all:
                other = TreeCholesky(paths, leaves)
                way = other if CLEARLY_QUICKER * other.flops < self._tree.flops else way
            if way.bytes > memory:
                raise MemoryError
            try:
                way.factorise(deadline)
                return way
            except IllConditioned:
                if way is self._tree:
                    self._may_square_nodes = False
                else:
                    self._may_square_all = False


def _blocks_at(problem: Statement, sites: list[Site]) -> Iterator[tuple[Site, Block]]:
    for batch in batches(problem, sites):
        yield from ((site, block) for site, own in blocks_of(batch) for block in own)


class System:
    """`update` moves it on to new tiles."""

    def __init__(self, terrain: Terrain):
        self.terrain, self.landmarks = terrain, Landmarks(terrain)
        self._factoriser = Factoriser()
        self.rows: dict[Cell, CellRows] = {}
        self._carver = Carver(terrain, self.landmarks)
        self._blocks = Kept[Block]()

    def update(self, tiles: Sequence[Tile], deadline: float = np.inf) -> Carved:
        carved = self._carver.update(tiles, deadline)
        by_cell: dict[Cell, list[Block]] = defaultdict(list)
        for block in self._blocks.update(
            carved, functools.partial(_blocks_at, self.terrain.problem), deadline
        ):
            by_cell[block.cell].append(block)
        for block in self._point_blocks(carved, by_cell):
            by_cell[block.cell].append(block)
        self.rows = {cell: self._rows_of(cell, by_cell[cell]) for cell in carved.cells}
        return carved

    def factorised(self, deadline: float = np.inf, memory: float = np.inf) -> Factorisation:
        return self._factoriser.factorised(self.rows, deadline, memory)

    def _point_blocks(self, carved: Carved, by_cell: dict[Cell, list[Block]]) -> Iterator[Block]:
        """Conditions at points. If nothing fixes the constant, one cell's mean does, until it is taken away."""
        problem = self.terrain.problem

        def weight(cell: Cell) -> float:
            return float(
                np.abs(np.concatenate([b.rows[1:, cell.singular_size : -1] for b in by_cell[cell]])).max()
            )

        for condition in problem.placed("point"):
            point = np.array([condition.location])
            cell = carved.cells[carved.atlas().locate(point)[0][0]]
            rows, target = condition.form.rows(point)
            row = cell.apply(point, [dict(rows.terms())])[0][:, 0]
            yield Block(cell, np.append(row, target)[None] * weight(cell) / np.abs(row).max(), 0)
        if problem.floats:
            cell = max(carved.cells, key=lambda cell: cell.rule.weights.sum())
            mean = np.average(cell.apply(cell.rule.points, [VALUE])[0], axis=1, weights=cell.rule.weights)
            yield Block(cell, np.append(mean, 0)[None] * weight(cell), 0)

    def _rows_of(self, cell: Cell, blocks: list[Block]) -> CellRows:
        known = self.rows.get(cell)
        if known and set(map(id, known.blocks)) == set(map(id, blocks)):
            return known
        return rows_of(blocks, next(block for block in blocks if block.mass is not None))
