"""Where the error comes from, and which tiles to split for it.

A cell's *roughness* is the energy of its polynomials' highest degree and of its jumps, which stand for what is missing.
Its share of the error in some quantity is the root of its roughness in the solution times that in the adjoint solution
whose load is that quantity (Becker and Rannacher, An optimal control approach to a posteriori error estimation).
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.basis import size_of
from pinnwright.cells.space import transposed
from pinnwright.cells.system import System
from pinnwright.cells.tiling import GRADING, Corners, graded, split_tiles
from pinnwright.cells.tree import Tree
from pinnwright.problem.terrain import Terrain

ALSO_SPLIT = 0.3  # an axis along which a cell is this rough, against its roughest, is split too
# The centre of the highest degrees' square, from a cell's middle and over its half width, is at most 1/2. Past these
# shares the cell is rough toward a corner that it touches, or toward one of its sides.
TOWARD_CORNER, TOWARD_SIDE = 0.25, 0.42
MOST_LEVELS = {2: 6, 3: 2}  # by dimension, of grading in one round
LEFT = 0.4  # of the goal: the error that may stay in the cells that are not split
LEAST_LEFT = {1: 1e-4, 2: 2e-3, 3: 0.1}  # by dimension, of the present error; one split gains no more


def roughness(system: System, states: Array) -> Array:
    """(states, cells, unknowns), in the units of each law times its unknown. A vector's components share theirs."""
    space, dim, count = system.space, system.space.dim, len(system.space.volumes)
    (on_cells, on_slots, _), penalties, top = (
        system.parts(states),
        system.penalties,
        size_of(space.degree - 1, dim),
    )
    cells, facings = (
        np.arange(count).repeat(dim),
        np.tile(np.eye(dim)[:, None] * np.eye(dim)[..., None], (count, 1, 1)),
    )
    across = penalties.across(cells, facings).reshape(count, dim, -1)
    steepness = penalties.steepness(cells, facings).reshape(count, dim, 1)
    for plate in system.plates:
        across[..., plate.unknown] = plate.penalties()[:, None]
    reaction = np.abs(system.coefficients.reaction.diagonal(axis1=1, axis2=2))
    found = np.zeros(on_cells.shape[:-1])
    for terms in system.batches:
        batch = terms.batch
        own = on_cells[:, batch.cells]
        slopes = own[:, :, None, :, top:] @ transposed(batch.slopes[:, :, :top, top:])
        energy = ((slopes**2).sum(axis=-1) * (across / steepness)[batch.cells]).sum(axis=2)
        energy += (own[..., top:] ** 2).sum(axis=-1) * reaction[batch.cells]
        jumps = on_slots[:, batch.halves // 2].swapaxes(2, 3).reshape(*own.shape[:3], -1) - own @ transposed(
            batch.traces
        )
        found[:, batch.cells] = energy * terms.volumes[:, None] + (terms.penalties * jumps**2).sum(axis=-1)
    return found @ system.equations.vectors


class Indicators:
    """For some states of one system, which are the solution or the modes."""

    def __init__(self, system: System, states: Array, terrain: Terrain, corners: Corners):
        self.system, self.states, self.terrain, self.corners = system, states, terrain, corners
        self.mesh, self._roughness = system.space.mesh, roughness(system, states)
        self._by_unknown = np.zeros(self._roughness.shape)

    def shares(self, adjoints: Array) -> Array:
        """(adjoints, cells): each cell's share of an error. There is an adjoint for each state, or any for the one."""
        found = np.sqrt(self._roughness * roughness(self.system, adjoints))
        found = np.nan_to_num(found / found.sum(axis=(1, 2), keepdims=True))
        self._by_unknown += found if len(found) == len(self.states) else found.sum(axis=0)
        return found.sum(axis=2)

    @cached_property
    def _shapes(self) -> tuple[Array, Array]:
        """(cells, d): how rough each cell is along each axis, and how far toward the upper side its roughness lies."""
        space, parts = self.system.space, []
        tail, on_cells = size_of(space.degree - 2, space.dim), self.system.parts(self.states)[0]
        for batch in space.batches:
            own = on_cells[:, batch.cells].swapaxes(0, 1).copy()
            own[..., :tail] = 0
            weights = self._by_unknown[:, batch.cells].swapaxes(0, 1) + 1e-30
            own *= np.nan_to_num(np.sqrt(weights / (own**2).sum(axis=-1)), posinf=0)[..., None]
            own = own.reshape(len(batch.cells), -1, space.cell_size)
            widths = np.ptp(batch.points, axis=1)
            rough = ((own[:, None] @ transposed(batch.slopes)) ** 2).sum(axis=(2, 3)) * (
                widths * space.frame.scale
            ) ** 2
            squares = (batch.at_points(own) ** 2).sum(axis=1) * batch.shares
            offsets = np.nan_to_num(squares / squares.sum(axis=1, keepdims=True)) - batch.shares
            parts.append(np.stack([rough, 2 * (offsets[:, None] @ batch.points)[:, 0] / widths], axis=1))
        found = space.by_cell(parts)
        return found[:, 0], found[:, 1]

    @cached_property
    def singular(self) -> tuple[Array, Array]:
        """The pairs of a cell and a corner that it touches, and toward which it is rough."""
        lows, highs = (ends[self.mesh.tiles] for ends in (self.mesh.tree.lows, self.mesh.tree.highs))
        cells, corners = self.corners.touching(lows, highs, self.terrain.touch)
        points, others = self.corners.ends[corners].swapaxes(0, 1)
        toward = self._shapes[1][cells] * np.sign(points - self.mesh.witnesses[cells]) * (points == others)
        is_rough = self.corners.is_strong[corners] | (toward.max(axis=1, initial=0) > TOWARD_CORNER)
        return cells[is_rough], corners[is_rough]

    def slowness(self, shares: Array) -> float:
        """The error over what one more degree gains, if cells at corners hold these shares of it.

        At a power λ of the distance, the error falls as the degree to the power -4λ.
        """
        degree, (cells, corners) = self.system.space.degree, self.singular
        factors = np.zeros(len(shares))
        np.maximum.at(factors, cells, 1 / ((degree / (degree - 1)) ** (4 * self.corners.powers[corners]) - 1))
        return float(factors @ shares)

    def refined(self, errors: Array, forced: Array) -> Tree:
        """For each cell's error, over the goal. `forced`, (cells, d), are axes that must be halved anyway."""
        mesh, order = self.mesh, np.argsort(errors)
        left = max(LEFT, LEAST_LEFT[mesh.dim] * errors.sum())
        marked = order[np.cumsum(errors[order]) > left]
        rough, lean = self._shapes
        shares = np.where(np.abs(lean) > TOWARD_SIDE, np.where(lean < 0, GRADING, 1 - GRADING), 0.5)
        is_split = np.zeros(rough.shape, bool)
        is_split[marked] = rough[marked] >= ALSO_SPLIT * rough[marked].max(axis=1, keepdims=True)

        cells, corners = (own[np.isin(self.singular[0], marked)] for own in self.singular)
        ends = self.corners.ends[corners]
        is_across, tiles = ends[:, 0] == ends[:, 1], mesh.tiles[cells]
        is_graded = (is_split[cells] & is_across).any(axis=1)
        cells, corners, ends, is_across, tiles = (
            own[is_graded] for own in (cells, corners, ends, is_across, tiles)
        )
        is_split[cells] = False
        shares = np.where(forced, 0.5, np.where(is_split, shares, np.nan))
        by_tile = np.full(mesh.tree.lows.shape, np.nan)
        np.fmax.at(by_tile, mesh.tiles, shares)
        tree = split_tiles(mesh.tree, self.terrain, mesh.tree.tiles, by_tile[mesh.tree.tiles])
        if not len(cells):
            return tree

        gains = errors[cells] * len(marked) / left
        levels = np.log(gains) / (-2 * np.log(GRADING) * np.minimum(self.corners.powers[corners], 2))
        longest = (mesh.tree.widths[tiles] * self.terrain.stretch * is_across).max(axis=1)
        sizes = 1.01 * longest * GRADING ** np.ceil(levels).clip(1, MOST_LEVELS[mesh.dim])
        ends = np.where(
            is_across[:, None], ends, ends.clip(mesh.tree.lows[tiles, None], mesh.tree.highs[tiles, None])
        )
        distinct, which = np.unique(ends, axis=0, return_inverse=True)
        least = np.full(len(distinct), np.inf)
        np.minimum.at(least, which.ravel(), sizes)
        live = tree.tiles[np.isin(tree.tiles, mesh.tiles) | (tree.tiles >= len(mesh.tree.lows))]
        return graded(tree, self.terrain, live, distinct, least)
