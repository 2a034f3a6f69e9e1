"""What the passes of a march share: the times at which steps must end, the equations on cells, and their roughness."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.basis import tails
from pinnwright.cells.equations import Equations
from pinnwright.cells.indicators import NEXT_SHARE, Indicators
from pinnwright.cells.mesh import Mesh
from pinnwright.cells.rounds import PLATE_DEGREES, Context
from pinnwright.cells.system import System
from pinnwright.cells.tiling import graded
from pinnwright.cells.transient.motion import Motion, edges_of
from pinnwright.cells.transient.on_space import OnSpace
from pinnwright.cells.transient.pulses import Pulses
from pinnwright.cells.transient.radau import Step
from pinnwright.cells.tree import Tree
from pinnwright.language.calculus import variations
from pinnwright.language.comparisons import has_kinks, levels_of
from pinnwright.language.nodes import occurrences
from pinnwright.linalg.memory import capacity
from pinnwright.problem.cores import has_impulses
from pinnwright.problem.degenerate import tables_in
from pinnwright.problem.deltas import jump_length
from pinnwright.problem.dispersion import has_short_waves
from pinnwright.problem.interval_search import sharp_data
from pinnwright.problem.junctions import ORDINARY_TIME
from pinnwright.problem.law import MOTION, PACE, SHIFT, TIME, VISCOSITY
from pinnwright.problem.partition import Partition
from pinnwright.problem.section import SAME_MOMENT, Section, moments_of

# By dimension, the least and the most degree, and the degrees beyond the digits that are wanted.
DEGREES = {1: (6, 12, 4.0), 2: (4, 9, 2.0), 3: (4, 7, 1.0)}
SMOOTH_DEGREES = 2  # more, in a solid with no edge toward which cells must be graded
LOWER = (0, 1, 2)  # the degrees that the solution and its two companions lack
MEMORY_SHARE = 0.6  # of the machine's
# Times those of one steady solve, for each stage: they are complex, and the companions have theirs.
FACTORS_HELD = 4.0
# A shock's width, over the domain's and the square of the aim: its error in the mean square goes as that width's root.
SHOCK_WIDTH = 4.0
WIDER = 2.0  # times that of the one before, in each companion, so that their distances show that error
# The energy that a held end lacks is about the relative error that it causes. Only a fifth of a roughness counts in the
# estimate, and a third of that in each bar.
END_WEIGHT = 15.0
ABRUPT = 12.0  # times as wide as the next: the most for a tile near a shock


class StepRoughness(NamedTuple):
    squares: Array  # (cells,): each one's part in the square of the relative error, as it is at one moment
    indicators: Indicators

    @property
    def error(self) -> float:
        return float(np.sqrt(self.squares.sum()))


@dataclass(eq=False)
class MarchContext(Context):
    """What the passes of one problem in time share: its stops, its equations and its first cells."""

    # Whether an unknown has died away and grown again, so that its smallest values matter.
    regrows: bool = False

    def __post_init__(self) -> None:
        self.evolution, self.is_ordinary = self.problem.evolution, self.problem.setting.is_ordinary
        # For each unknown that has a velocity, the number of that.
        self.velocities = {j: number for (j, order), number in self.evolution.numbers.items() if order == 1}
        # The unit length of the step in which an impulse makes its jump; zero if there is none.
        self.jump_length = jump_length(self.problem.setting) * has_impulses(self.problem.setting)
        self._known: dict[object, Equations] = {}

    @cached_property
    def partition(self) -> Partition:
        """On an interval a jump of the initial data is only an edge of the first cells, which may move on."""
        return Partition(Section(self.problem, keeps_initial_seams=self.problem.setting.space_dim > 1))

    def equations_at(self, time: float, is_moving: bool = False) -> Equations:
        laws = self.evolution.laws_at(time)
        if (laws, is_moving) not in self._known:
            self._known[laws, is_moving] = Equations(laws.moving() if is_moving else laws, self.free_modes)
        return self._known[laws, is_moving]

    @cached_property
    def equations(self) -> Equations:
        return self.equations_at(ORDINARY_TIME)

    @cached_property
    def is_undamped(self) -> bool:
        """Whether it has waves, or no diffusion."""
        if self.is_ordinary or self.evolution.velocities or max(self.equations.laws.orders) < 2:
            return True
        return not self.equations.laws.is_advected and has_short_waves(self.problem)

    @property
    def may_form_shocks(self) -> bool:
        return not self.is_ordinary and self.equations.may_form_shocks

    @cached_property
    def pulses(self) -> Pulses:
        return Pulses.of(self.problem, self.run.tol)

    @cached_property
    def stops(self) -> Array:
        """Return the unit times at which a step must end, since the data jump or bend there; with both ends."""
        stops, jumps = np.array(moments_of(self.problem).times), self.pulses.jumps
        stops = np.union1d(stops, jumps[np.abs(stops[:, None] - jumps).min(axis=0) > SAME_MOMENT])
        # The strength of a jump is as exact as the length of its step.
        starts = np.flatnonzero(self.are_jumps(np.diff(stops)))
        stops[starts + 1] = stops[starts] + self.jump_length
        return stops

    @cached_property
    def sudden(self) -> Array:
        """Return the first of those stops, and those at which the data jump."""
        switching = [*self.problem.switching_times, *self.pulses.jumps, self.problem.setting.first_time]
        return self.stops[np.unique(np.abs(self.stops[:, None] - switching).argmin(axis=0))]

    def are_jumps(self, lengths: Array) -> Array:
        """Whether each of some spans between two stops is the step of an impulse."""
        return np.abs(lengths - self.jump_length) < min(self.jump_length, 2 * self.problem.frame.clearance)

    @cached_property
    def errors_last(self) -> bool:
        """Whether no diffusion damps an error soon."""
        return self.is_undamped or self.equations.laws.is_advected

    @cached_property
    def has_kinks(self) -> bool:
        """Whether a formula changes with an unknown, as at an obstacle, a stop or the edge of a support."""
        roots = [node for _, node in self.evolution.equations]  # The integral of a capacity hides its tests.
        if self.is_ordinary:
            return has_kinks(roots) or bool(tables_in(roots))
        laws = self.equations.laws
        return self.has_kinks_on_walls or has_kinks(
            [*roots, *laws.roots, *(law.storage for law in laws.laws)]
        )

    @cached_property
    def has_nonlinear_capacity(self) -> bool:
        """Whether an ordinary equation multiplies a rate by a function of the unknowns, as at a latent heat."""
        slopes = (each for _, node in self.evolution.equations for each in variations(node).items())
        return self.is_ordinary and any(by.unknown < 0 and slope.degree for by, slope in slopes)

    @cached_property
    def has_kinks_on_walls(self) -> bool:
        """Whether a condition changes its formula with an unknown, as at a valve or a contact, or in a table."""
        roots = [own.form.smooth for own in self.problem.statement.boundary.conditions]
        return has_kinks(roots) or bool(tables_in(roots))

    def degree_for(self, goal: float, error: float = np.inf) -> int:
        least, most, beyond = DEGREES[len(self.partition.low)]
        beyond += SMOOTH_DEGREES * (len(self.partition.low) == 3 and not self.corners.is_strong.any())
        beyond += self.is_undamped and len(self.partition.low) < 3
        if self.equations.plates:
            least, most = PLATE_DEGREES
        return int(np.clip(round(beyond - np.log10(goal)), least, most))

    def points(self, degree: int) -> int:
        """Return the Gauss points along a line.

        On an interval they are cheap, and a nonlinear term gets enough to keep it from aliasing.
        """
        may_alias = len(self.partition.low) == 1 and not self.equations.laws.is_linear
        return super().points(degree) + degree // 3 * may_alias

    def mesh(self, tree: Tree, degree: int, less: int = 0) -> Mesh:
        """The companions have a coarser rule, so that they show its error."""
        return self.mesher.mesh(tree, self.points(degree) - min(less, 1))

    @cached_property
    def pinned(self) -> Array | None:
        """The edges that stay where they are while cells follow a front; None if no cell may move.

        They may on one interval, with nothing that is tied to a place between its seams. In a linear problem that
        diffuses no front stays sharp, and cells at rest keep their factors.
        """
        if self.is_ordinary or self.problem.setting.space_dim > 1:
            return None
        own, roots = self.equations, [root for _, root in self.evolution.formulas]
        data = sharp_data(roots) + [call for call in occurrences("call", roots) if not call.degree]
        data += occurrences("coordinate", [level for level in levels_of(roots) if level.degree])
        is_global = own.surfaces or own.nonlocal_terms or own.border.size or own.has_rates_on_faces
        is_tied = is_global or own.laws.auxiliary or any(node.depends_on(0) for node in data)
        has_fronts = not own.laws.is_linear or max(own.laws.orders) < 2
        if is_tied or not has_fronts or len(self.problem.setting.body.intervals) > 1:
            return None
        return edges_of(self.first_tiles(self.degree_for(self.run.tol)))

    def lines(
        self, tree: Tree, degree: int, time: float, stages: int, aim: float, motion: Motion | None
    ) -> list[OnSpace]:
        """Return the semi-discrete equations of the solution and of its companions. Raises MemoryError."""
        meshes = [self.mesh(tree, degree, less) for less in (0, 1)]
        parameters: dict[object, Array] = {TIME.value: time, VISCOSITY.value: 0.0}
        parameters |= {SHIFT.value: 1.0, PACE.value: 1.0}
        equations = self.equations_at(time, motion is not None)
        parameters |= {MOTION: motion.on(tree)} if motion else {}
        found = [System(equations, meshes[min(less, 1)], degree - less, parameters) for less in LOWER]
        if FACTORS_HELD * stages / 2 * found[0].space.costs[1] > MEMORY_SHARE * capacity():
            raise MemoryError
        length = 2 * np.abs(self.problem.frame.scale[:-1]).max()
        width = SHOCK_WIDTH * aim**2 * length * self.may_form_shocks
        return [
            OnSpace(system, aim * WIDER**less, width * WIDER**less)
            for system, less in zip(found, LOWER, strict=True)
        ]

    @cached_property
    def base(self) -> tuple[Tree, str]:
        """The tiles that the geometry and the steady data need, which are never merged."""
        degree = self.degree_for(self.run.tol)
        mesh, unseen = self.seeing(self.first_tiles(degree), self.points(degree), self.audit)
        return mesh.tree, unseen.doubted

    def graded(self, tree: Tree, places: Array, widths: Array) -> Tree:
        """Return the tiles of an interval, graded toward some places until they have those widths."""
        ends, sizes = np.repeat(places, 2).reshape(-1, 2, 1), widths * self.partition.stretch
        return graded(tree, self.partition, tree.tiles, ends, sizes, np.ones(len(ends), bool))

    def evened(self, tree: Tree) -> Tree:
        """Return tiles that widen gradually from a shock. It may sit on an edge, and a companion's just beside it."""
        if not self.may_form_shocks or self.pinned is None:
            return tree
        edges = edges_of(tree)
        return self.graded(tree, edges[1:-1], ABRUPT * np.minimum(np.diff(edges)[1:], np.diff(edges)[:-1]))

    def roughness(self, lines: OnSpace, step: Step, sizes: Array) -> StepRoughness:
        """Measure each cell's roughness from its highest degree and its jumps.

        At a corner with a power λ < 1, what a cell of width h lacks spoils the rest of the domain h^(λ - 1) times as
        much. What an impulse leaves is judged as initial data are, with no layers at the walls.
        """
        system, space, state, count = lines.system, lines.system.space, step.end, len(sizes)
        indicators = Indicators(system, state[None], sizes[None], self.partition, self.corners)
        squares = tails(lines.on_cells(state)[:, :count], space.degree, space.dim, NEXT_SHARE)
        squares += indicators.layers[:, 0, :count] * ~self.are_jumps(step.span.length)
        judged, spoiling = self.judged(space), np.ones(squares.shape)
        if len(self.corners.powers):
            cells, corners = indicators.singular
            widths = space.mesh.tree.widths[space.mesh.tiles[cells]]
            across = (widths * (np.ptp(self.corners.ends[corners], axis=1) == 0)).max(axis=1) / 2
            factors = across ** (2 * np.minimum(self.corners.powers[corners] - 1, 0))
            is_pressure = self.problem.statement.structure.is_multiplier
            np.maximum.at(spoiling, cells, np.where(is_pressure, 1, factors[:, None]))
        found = (squares * spoiling * judged / sizes**2).sum(axis=1) * lines.shares
        found += (END_WEIGHT * indicators.ends.shares) ** 2
        return StepRoughness(found + self._unconserved(lines, state, sizes), indicators)

    @cached_property
    def _has_products(self) -> bool:
        return self.equations.laws.has_products

    def _unconserved(self, lines: OnSpace, state: Array, sizes: Array) -> Array:
        """(cells,). Across a jump J, a product such as u*u_x loses about J² of what the law conserves, and so can
        hold a shock still on a face. That adds J⁴ to the mean square."""
        space, found = lines.system.space, np.zeros(len(lines.shares))
        for terms, local in lines.system.unstepped(state) if self._has_products else ():
            jumps = (local.jumps * ~terms.unused)[:, : len(sizes)] / sizes[:, None]
            squares = space.by_slot(jumps[:, self.evolution.is_stored] ** 2).sum(axis=(2, 3))
            found[terms.batch.cells] = (squares**2 * space.areas[terms.batch.halves]).sum(axis=1)
        section = space.volumes.sum() / (2 * np.abs(space.frame.scale).max())
        return found / section
