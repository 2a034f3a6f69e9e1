"""What the rounds of a refinement on cells share, and what each of them finds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.data_audit import DataAudit, Unseen
from pinnwright.cells.equations import Equations
from pinnwright.cells.estimate import SAFETY, Estimate
from pinnwright.cells.factor import Inverse
from pinnwright.cells.indicators import Indicators
from pinnwright.cells.mesh import Mesh, Mesher
from pinnwright.cells.resonance import PHASE, WeakestMode
from pinnwright.cells.space import Space
from pinnwright.cells.tiling import MOST_TILES, Corners, first_tree, split_tiles
from pinnwright.cells.tree import Tree
from pinnwright.contract import MARGIN, Run
from pinnwright.problem.compatibility import clashes_of
from pinnwright.problem.free_modes import free_modes
from pinnwright.problem.partition import Partition
from pinnwright.problem.problem import Problem
from pinnwright.verification.stops import Reason

# By dimension, the least and the most degree, and the degrees beyond the digits that are wanted. Two degrees less must
# still hold a rigid motion on each face, or in a plate a shear.
DEGREES = {1: (10, 12, 2.0), 2: (4, 11, 2.0), 3: (4, 8, 1.0)}
PLATE_DEGREES = 7, 10
# In three dimensions the degree is at first for this error, and then for so many times less than the last.
FIRST_GOAL, LOOKAHEAD = 1e-3, 30.0
# A singular mode leaves a larger error than the first of these; and than the second, if the data clearly excite it.
SPOILT, SETTLED_ERROR = 1e-3, 0.1
# Of the load: its part along a singular mode, if it clearly has one or clearly has none.
EXCITED, UNEXCITED = 1e-5, 1e-8
APART = 1e-4  # of its largest value: what a singular mode counts for where it has none, as in a separate part
CLASH_RADIUS = 0.05  # in unit coordinates: a pressure is not judged this near to a jump in given values
SINGULAR_AMPLIFICATION = 1e9  # One that is larger and still unsettled is infinite but for rounding.


@dataclass(frozen=True, eq=False)
class CellPlan:
    tree: Tree
    degree: int
    history: float | None = None  # what an earlier solve on these tiles measured of its estimate


@dataclass(eq=False)
class Context:
    """What stays the same from one round to the next."""

    problem: Problem
    run: Run
    rng: np.random.Generator
    watch: Callable[[Any], None]  # sees each round, or a march after each step
    spent: float = 0.0  # counted work

    @cached_property
    def partition(self) -> Partition:
        return Partition(self.problem)

    @cached_property
    def corners(self) -> Corners:
        return Corners.of(self.partition, max(self.equations.laws.orders))

    @cached_property
    def mesher(self) -> Mesher:
        return Mesher(self.partition)

    @cached_property
    def free_modes(self) -> Array:
        return free_modes(self.problem.statement, self.problem.general_state, self.problem.walls)

    @cached_property
    def equations(self) -> Equations:
        return Equations(self.problem.laws, self.free_modes)

    @cached_property
    def audit(self) -> DataAudit:
        return DataAudit(self.equations, self.run.tol, lambda: self.problem.features)

    @cached_property
    def clashes(self) -> Array:
        """The corners at which given values jump, if there is a pressure, which is then not square integrable."""
        statement = self.problem.statement
        has_pressure = statement.structure.is_multiplier.any()
        return clashes_of(self.problem) if has_pressure else np.zeros((0, len(self.partition.low)))

    def degree_for(self, goal: float, error: float = np.inf) -> int:
        dim = len(self.partition.low)
        least, most, beyond = DEGREES[dim]
        if self.equations.plates:
            least, most = PLATE_DEGREES
        goal = max(goal, min(FIRST_GOAL, error / LOOKAHEAD)) if dim == 3 else goal
        return int(np.clip(round(beyond - np.log10(goal)), least, most))

    def points(self, degree: int) -> int:
        """Return the Gauss points along a line: enough for the product of two polynomials, and one more for a nonlinear
        term.
        """
        return degree + 1 + (not self.equations.laws.is_linear)

    def halved(self, mesh: Mesh, axes: Array) -> Tree:
        """Return the tree with each cell's tile halved along some axes."""
        is_split = np.zeros(mesh.tree.lows.shape, bool)
        np.logical_or.at(is_split, mesh.tiles, axes)
        tiles = np.flatnonzero(is_split.any(axis=1))
        return split_tiles(mesh.tree, self.partition, tiles, np.where(is_split[tiles], 0.5, np.nan))

    def seeing(self, tree: Tree, points: int, audit: DataAudit) -> tuple[Mesh, Unseen]:
        """Tiles are split until their points see the data. So is a cell with no face, whose matrix may be singular."""
        while True:
            mesh = self.mesher.mesh(tree, points)
            unseen, is_alone = audit.unseen(mesh), ~np.isin(np.arange(len(mesh.tiles)), mesh.sides)
            tree = self.halved(mesh, unseen.axes | np.outer(is_alone, np.arange(mesh.dim) == 0))
            if len(tree.lows) == len(mesh.tree.lows) or len(tree.tiles) > MOST_TILES[mesh.dim]:
                return mesh, unseen

    def judged(self, space: Space) -> Array:
        """(cells, user's unknowns): zero where a pressure is not square integrable."""
        distances = np.linalg.norm(space.mesh.inner_points[:, None] - self.clashes, axis=2)
        is_near = distances.min(axis=1, initial=np.inf) < CLASH_RADIUS
        return 1.0 * ~(is_near[:, None] & self.problem.statement.structure.is_multiplier)

    def first_plan(self) -> CellPlan:
        degree = self.degree_for(MARGIN * self.run.tol)
        return CellPlan(self.first_tiles(degree), degree)

    def first_tiles(self, degree: int) -> Tree:
        """Return the tiles that the geometry needs, and that the waves of an unknown function need."""
        tree, dim = first_tree(self.partition, self.corners), len(self.partition.low)
        waves = (
            (self.run.directions.finest * np.abs(self.problem.frame.scale))[:dim]
            if self.run.directions
            else 0.0
        )
        while (is_wide := waves * tree.widths[tree.tiles] > PHASE * degree).any():
            tree = split_tiles(tree, self.partition, tree.tiles, np.where(is_wide, 0.5, np.nan))
        return tree

    def resumed(self, plan: CellPlan) -> CellPlan:
        """The tiles of an earlier solve, at the degree that this tolerance needs."""
        degree = self.degree_for(MARGIN * self.run.tol)
        return plan if plan.degree >= degree else CellPlan(plan.tree, degree)


@dataclass(eq=False)
class Round:
    """One round of refinement: its tiles and the estimate of the fit on them."""

    plan: CellPlan
    estimate: Estimate
    indicators: Indicators
    unseen: Unseen  # in the data or in the unknowns
    waves: Array  # (cells, d): the axes along which a cell is too wide for the waves that are fed there
    work: float
    inverse: Inverse | None  # kept until the next round starts
    shares: Array = None  # (cells,): of the error
    # (functionals, cells): the errors, over their goals.
    answers: Array = field(default_factory=lambda: np.zeros((0, 1)))
    coarse: Array = np.False_  # (cells,): those that are halved for an answer within them
    weakest: WeakestMode | None = None
    unsettled: Array | None = None  # (cells,): the shares of that mode's error, if it has not settled
    reason: Reason = ""  # why the refinement ended short of its goal, if this is its best round

    @property
    def error_shares(self) -> Array:
        """Return each cell's share of the error: by what it lacks itself, and by what its roughness causes."""
        found = self.estimate
        local = np.maximum(found.local_squares * found.predicted_factor**2, found.layer_squares)
        caused = max(((found.error - found.floor) / SAFETY) ** 2 - local.sum(), 0.0)
        squares = local + caused * self.shares
        return squares / squares.sum() if 0 < squares.sum() < np.inf else self.shares

    @property
    def is_guarded(self) -> bool:
        """Whether no guard objects."""
        return not (self.unseen.axes.any() or self.waves.any() or self.unsettled is not None)

    def is_better_than(self, other: Round) -> bool:
        return (not self.is_guarded, self.estimate.error) < (not other.is_guarded, other.estimate.error)

    @property
    def is_singular(self) -> bool:
        """Whether the weakest mode is unsettled, and rounding decides it. A slender beam's is huge, but does settle."""
        if (mode := self.weakest) is None or self.unsettled is None:
            return False
        if self.excitation >= EXCITED and self.estimate.error < SETTLED_ERROR:
            return False
        return mode.is_rounding or (
            mode.amplification > SINGULAR_AMPLIFICATION and self.estimate.error > SPOILT
        )

    @cached_property
    def excitation(self) -> float:
        """Return the share of the load that lies along the weakest mode."""
        assert self.weakest is not None
        system, adjoint = self.estimate.fit.system, self.weakest.adjoint
        loads = system.residual(np.zeros(system.size))
        of_mode, of_load = (np.linalg.norm(system.on_cells(own), axis=2).ravel() for own in (adjoint, loads))
        return float(abs(adjoint @ loads) / ((of_mode + APART * of_mode.max()) @ of_load or 1.0))
