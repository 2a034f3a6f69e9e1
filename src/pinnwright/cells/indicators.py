"""Where the error comes from, and which tiles to split for it.

A cell's *roughness* is the energy of its polynomials' highest degree and of its jumps, which stand for what is missing.
Taken as a load, it causes a field that is much like the error.

A cell's share of the error in some quantity is the root of its roughness in the solution times that in the adjoint
solution whose load is that quantity (Becker and Rannacher, An optimal control approach to a posteriori error
estimation in finite element methods).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.assembly import Local
from pinnwright.cells.basis import size_of
from pinnwright.cells.batches import Batch, transposed
from pinnwright.cells.end_layers import EndLayers
from pinnwright.cells.system import System
from pinnwright.cells.terms import Parameters
from pinnwright.cells.tiling import GRADING, Corners, graded, split_at_vertices, split_tiles
from pinnwright.cells.tree import Tree
from pinnwright.cells.walls import WallTerms
from pinnwright.problem.partition import Partition

NEXT_SHARE = 0.1  # of the degree below the highest, which counts too: an even function has no odd degrees
# The error, over the response to the roughness. On exact solutions it was 0.1 to 0.25 in smooth cells; and at corners
# with powers from 1/3 to 2/3, at degrees from 4 to 10, it was 0.2 to 0.55 over the gain of one degree.
SMOOTH_SHARE, CORNER_SHARE = 0.2, 0.6
DEPTH = 0.15  # of the inverse of a cell's steepness: a deeper layer shows in its polynomials
THIN = 2.0  # times a cell's steepness: the rate of decay past which a wall's layer is too thin for its polynomials
# Of the share of its volume that a rule misses: what that does to the solution in a cell, at most.
MISFIT_SHARE = 0.3
ALSO_SPLIT = 0.3  # an axis along which a cell is this rough, against its roughest, is split too
# The centre of the highest degrees' square, from a cell's middle and over its half width, is at most 1/2. Past these
# shares the cell is rough toward a corner that it touches, or toward one of its sides.
TOWARD_CORNER, TOWARD_SIDE = 0.25, 0.42
MOST_LEVELS = {2: 6, 3: 2}  # by dimension, of grading in one round
FEW_LEVELS = 2  # at a corner that may be harmless; and where each new level costs Newton's method a step
# By dimension, the share of the goal that may stay in the cells that are not split.
LEFT = {1: 0.15, 2: 0.2, 3: 0.45}
LEAST_LEFT = {1: 1e-4, 2: 2e-3, 3: 0.1}  # by dimension, of the present error; one split gains no more


def marked(errors: Array, left: float) -> Array:
    """Mark the fewest cells that leave no more than so much error in the others, by Dörfler's rule."""
    order = np.argsort(errors)
    return np.isin(np.arange(len(errors)), order[np.cumsum(errors[order]) > left])


class Roughness:
    """The quadratic form, by cell and unknown, in the units of each law times its unknown."""

    def __init__(self, system: System):
        self.system, space, penalties = system, system.space, system.penalties
        count, dim = len(space.volumes), space.dim
        cells = np.arange(count).repeat(dim)
        facings = np.tile(np.eye(dim)[:, None] * np.eye(dim)[..., None], (count, 1, 1))
        across = penalties.across(cells, facings).reshape(count, dim, -1) / penalties.margin
        for plate in system.plates:
            across[..., plate.unknown] = plate.penalties()[:, None]
        volumes = space.volumes[:, None]
        self._stiffness = (
            across / penalties.steepness(cells, facings).reshape(count, dim, 1) * volumes[..., None]
        )
        self._reaction = np.abs(system.coefficients.reaction.diagonal(axis1=1, axis2=2)) * volumes
        self._top, self._next = (size_of(space.degree - less, dim) for less in (1, 2))

    def _parts(self, batch: Batch, states: Array) -> tuple[Array, Array, Array]:
        """The highest degree, the coefficients of its slopes, and the jumps; each by state and cell."""
        on_cells, on_slots, _ = self.system.parts(states)
        own = on_cells[:, batch.cells]
        slots = on_slots[:, batch.halves // 2].swapaxes(2, 3).reshape(*own.shape[:3], -1)
        top = own[..., self._next :].copy()
        top[..., : self._top - self._next] *= NEXT_SHARE
        slopes = top[:, :, None] @ transposed(batch.slopes[:, :, : self._top, self._next :])
        return top, slopes, slots - own @ transposed(batch.traces)

    def of(self, states: Array) -> Array:
        """Measure the roughness of some states, as (states, cells, unknowns).

        The components of a vector share theirs.
        """
        found = np.zeros(self.system.on_cells(states).shape[:-1])
        for terms in self.system.batches:
            cells, (top, slopes, jumps) = terms.batch.cells, self._parts(terms.batch, states)
            energy = ((slopes**2).sum(axis=-1) * self._stiffness[cells]).sum(axis=2)
            energy += (top**2).sum(axis=-1) * self._reaction[cells]
            found[:, cells] = energy + (terms.penalties * jumps**2).sum(axis=-1)
        return found @ self.system.equations.vectors

    def loads(self, states: Array, factors: Array) -> Array:
        """The form's derivative at each state, with a factor on each cell's part."""
        found, space = np.zeros_like(states), self.system.space
        on_cells, on_slots, _ = self.system.parts(found)
        for terms in self.system.batches:
            batch = terms.batch
            if factors[batch.cells].any():
                top, slopes, jumps = self._parts(batch, states)
                weights = factors[batch.cells, None, None]
                slopes *= (weights * self._stiffness[batch.cells])[..., None]
                jumps *= weights * terms.penalties
                own = -jumps @ batch.traces
                own[..., self._top :] += (slopes @ batch.slopes[:, :, : self._top, self._top :]).sum(axis=2)
                on_cells[:, batch.cells] = own
                np.add.at(on_slots.swapaxes(0, 1), batch.halves // 2, np.moveaxis(space.by_slot(jumps), 0, 2))
        return found


@dataclass(eq=False)
class Indicators:
    """The error indicators of some states of one system, which are the solution or the modes.

    `sizes` are those of the user's unknowns. Only states that meet the problem's conditions have layers at their ends.
    """

    system: System
    states: Array
    sizes: Array
    partition: Partition
    corners: Corners
    has_ends: bool = True

    def __post_init__(self) -> None:
        self.mesh, self._form = self.system.space.mesh, Roughness(self.system)
        self.ends = EndLayers(self.system, self.states, self.has_ends)

    @cached_property
    def _factors(self) -> Array:
        """(cells,): what is missing, over the roughness. At a power λ the error falls as degree^(-4λ)."""
        degree, (cells, corners) = self.system.space.degree, self.singular
        found = np.full(len(self.mesh.tiles), SMOOTH_SHARE)
        gains = (degree / (degree - 1)) ** (4 * self.corners.powers[corners]) - 1
        np.maximum.at(found, cells, CORNER_SHARE / gains)
        return found

    @property
    def peaking(self) -> Array:
        """(cells,): the error at a point, over the highest degree. At a power λ it falls only as degree^(-2λ)."""
        (cells, corners), found = self.singular, np.ones(len(self.mesh.tiles))
        factors = (
            self.system.space.degree / (2 * self.corners.powers[corners]) * self.corners.is_strong[corners]
        )
        np.maximum.at(found, cells, factors)
        return found

    @cached_property
    def _roughness(self) -> Array:
        return self._form.of(self.states)

    def loads(self) -> Array:
        """Return for each state a load whose response is like its error."""
        return self._form.loads(self.states, self._factors) + self.ends.loads()

    @cached_property
    def layers(self) -> Array:
        """(cells, states, unknowns): a bound on the mean square of a layer that is too thin for the polynomials.

        An unknown that diffuses is continuous. Where diffusion is weak it may still jump on a face or a wall at next to
        no cost in energy, and the layer that is missing is then no deeper than the cell's shortest length.
        A cell whose rule misses some of its volume counts likewise.
        """
        system, space = self.system, self.system.space
        found = np.zeros((len(space.volumes), len(self.states), space.unknowns))
        for i, state in enumerate(self.states):
            for terms, local in zip(system.batches, system.locals_of(state), strict=True):
                cells, halves = terms.batch.cells, terms.batch.halves
                sides = cells.repeat(halves.shape[1]), space.facings[halves.ravel()]
                depths = DEPTH / system.penalties.steepness(*sides).reshape(halves.shape)
                weights = np.nan_to_num(space.areas[halves] * depths, posinf=0)
                found[cells, i] = np.einsum("gh,ghjk->gj", weights, space.by_slot(local.jumps) ** 2)
                if walls := terms.walls:
                    weights = DEPTH * walls.wall.weights / walls.steepness
                    squares = local.steps**2 + self._heights(walls, local, system.parameters_of(state)) ** 2
                    # A slope that misses by s leaves out a layer of height s × depth.
                    for plate in system.plates:
                        squares[..., plate.unknown] += (local.steps[..., plate.slope] / walls.steepness) ** 2
                    found[walls.cells, i] += (weights[:, None] @ squares)[:, 0]
        squares = (system.on_cells(self.states) ** 2).sum(axis=3).swapaxes(0, 1)
        misfits = (MISFIT_SHARE * self.mesh.misfits[:, None, None]) ** 2 * squares
        return found * (system.equations.orders >= 2) / space.volumes[:, None, None] + misfits

    def _heights(self, walls: WallTerms, local: Local, parameters: Parameters) -> Array:
        """Return the heights of the thin layers that would carry what a wall's flux lacks of its condition.

        A layer of unit height carries √(stiffness × reaction), or the speed of a drift.
        """
        if not walls.multiples.any():
            return 0.0
        misses = walls.conditions(walls.jets(local.series), parameters)
        lacking = (walls.multiples @ misses[..., None])[..., 0]
        stiffness = np.abs(walls.stiffness.diagonal(axis1=2, axis2=3))
        reaction = self.system.coefficients.reaction[walls.cells].diagonal(axis1=1, axis2=2).clip(0)
        carried = walls.penalties + np.sqrt(stiffness * reaction[:, None])
        is_thin = carried > THIN * stiffness * walls.steepness[..., None]
        return np.nan_to_num(np.where(is_thin, lacking / carried, 0.0))

    def shares(self, adjoints: Array) -> Array:
        """(adjoints, cells): each cell's share of an error. There is an adjoint for each state, or any for the one."""
        found = np.sqrt(self._roughness * self._form.of(adjoints)).sum(axis=2) * self._factors
        found += self.ends.errors(adjoints)
        return np.nan_to_num(found / found.sum(axis=1, keepdims=True))

    @cached_property
    def _shapes(self) -> tuple[Array, Array]:
        """(cells, d): how rough each cell is along each axis, and how far toward the upper side its roughness lies."""
        space, parts = self.system.space, []
        tops = self.system.on_cells(self.states)[:, :, : self.sizes.shape[1]] / self.sizes[:, None, :, None]
        tops[..., : size_of(space.degree - 2, space.dim)] = 0
        tops = tops.swapaxes(0, 1).reshape(len(space.volumes), -1, space.cell_size)
        for batch in space.batches:
            own, widths = tops[batch.cells], np.ptp(batch.points, axis=1)
            slopes = own[:, None] @ transposed(batch.slopes)
            rough = (slopes**2).sum(axis=(2, 3)) * (widths * space.frame.scale) ** 2
            squares = (batch.at_points(own) ** 2).sum(axis=1) * batch.shares
            offsets = np.nan_to_num(squares / squares.sum(axis=1, keepdims=True)) - batch.shares
            parts.append(np.stack([rough, 2 * (offsets[:, None] @ batch.points)[:, 0] / widths], axis=1))
        found = space.by_cell(parts)
        return found[:, 0], found[:, 1]

    @cached_property
    def singular(self) -> tuple[Array, Array]:
        """The pairs of a cell and a corner that it touches, and toward which it is rough."""
        cells, corners = self.corners.touching(*self.mesh.bounds, self.partition.touch)
        points, others = self.corners.ends[corners].swapaxes(0, 1)
        toward = self._shapes[1][cells] * np.sign(points - self.mesh.inner_points[cells]) * (points == others)
        is_rough = self.corners.is_strong[corners] | (toward.max(axis=1, initial=0) > TOWARD_CORNER)
        return cells[is_rough], corners[is_rough]

    def refined(self, errors: Array, forced: Array) -> Tree:
        """Return finer tiles, given each cell's error over the goal.

        `forced`, (cells, d), are axes that must be halved anyway.
        """
        mesh, (rough, lean) = self.mesh, self._shapes
        left = max(LEFT[mesh.dim], LEAST_LEFT[mesh.dim] * errors.sum())
        is_marked = marked(errors, left)
        shares = np.where(np.abs(lean) > TOWARD_SIDE, np.where(lean < 0, GRADING, 1 - GRADING), 0.5)
        is_split = is_marked[:, None] & (rough >= ALSO_SPLIT * rough.max(axis=1, keepdims=True))

        cells, corners = self.singular
        is_across = np.ptp(self.corners.ends[corners], axis=1) == 0
        is_graded = (is_split[cells] & is_across).any(axis=1)
        cells, corners, is_across = (own[is_graded] for own in (cells, corners, is_across))
        ends, tiles, ways = self.corners.ends[corners], mesh.tiles[cells], self.ends.ways * is_marked[:, None]
        is_split[cells], ways[cells] = False, 0
        is_split, shares = is_split | (ways != 0), np.where(ways, 0.5 + ways * (0.5 - GRADING), shares)
        shares = np.where(forced, 0.5, np.where(is_split, shares, np.nan))
        by_tile = np.full(mesh.tree.lows.shape, np.nan)
        np.fmax.at(by_tile, mesh.tiles, shares)
        tree = split_tiles(mesh.tree, self.partition, mesh.tree.tiles, by_tile[mesh.tree.tiles])
        if not len(cells):
            return tree

        gains = np.minimum(errors[cells] * is_marked.sum(), errors.sum()) / left
        levels = np.log(gains) / (-2 * np.log(GRADING) * np.minimum(self.corners.powers[corners], 2))
        longest = (mesh.tree.widths[tiles] * self.partition.stretch * is_across).max(axis=1)
        most = np.where(
            self.corners.is_strong[corners] & self.system.is_linear, MOST_LEVELS[mesh.dim], FEW_LEVELS
        )
        if self.system.equations.is_strained:  # Near enough to a corner under pressure, a free face creases.
            most = np.ones_like(most)
        sizes = 1.01 * longest * GRADING ** np.ceil(levels).clip(1, most)
        ends = np.where(
            is_across[:, None], ends, ends.clip(mesh.tree.lows[tiles, None], mesh.tree.highs[tiles, None])
        )
        distinct, which = np.unique(ends, axis=0, return_inverse=True)
        least = np.full(len(distinct), np.inf)
        np.minimum.at(least, which.ravel(), sizes)
        is_strong = np.bincount(which.ravel(), self.corners.is_strong[corners]) > 0
        if mesh.dim == 3:
            live, toward = self._live(tree), Corners(distinct, least, is_strong)
            touching, _ = toward.touching(tree.lows[live], tree.highs[live], self.partition.touch)
            tree = split_at_vertices(tree, self.partition, self.corners, live[np.unique(touching)])
        return graded(tree, self.partition, self._live(tree), distinct, least, is_strong)

    def _live(self, tree: Tree) -> Array:
        """Return the tiles of a finer tree that may hold a cell."""
        return tree.tiles[np.isin(tree.tiles, self.mesh.tiles) | (tree.tiles >= len(self.mesh.tree.lows))]
