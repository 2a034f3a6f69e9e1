"""The cells of space on which a march goes through time: the first ones, their roughness, and the next ones."""

from __future__ import annotations

import contextlib
import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.basis import tails
from pinnwright.cells.indicators import NEXT_SHARE, Indicators
from pinnwright.cells.mesh import Mesh
from pinnwright.cells.resonance import PHASE
from pinnwright.cells.rounds import PLATE_DEGREES, Context
from pinnwright.cells.space import Space
from pinnwright.cells.system import Equations
from pinnwright.cells.tiling import MOST_TILES, Corners, first_tree, graded
from pinnwright.cells.transient.lines import OnSpace
from pinnwright.cells.transient.merging import merged
from pinnwright.cells.transient.motion import Motion, edges_of
from pinnwright.cells.transient.radau import Span
from pinnwright.cells.transient.steps import Step, Track, has_kinks
from pinnwright.cells.tree import Tree
from pinnwright.errors import Diverged
from pinnwright.language.nodes import Partial, occurrences
from pinnwright.language.perturbations import Directions
from pinnwright.linalg.memory import capacity
from pinnwright.problem.cores import cores_of, is_impulse
from pinnwright.problem.deltas import jump_length
from pinnwright.problem.interval_search import sharp_data
from pinnwright.problem.junctions import ORDINARY_TIME
from pinnwright.problem.law import MOTION, PACE, SHIFT, TIME, VISCOSITY
from pinnwright.problem.partition import Partition
from pinnwright.problem.section import Section

# By dimension, the least and the most degree, and the degrees beyond the digits that are wanted.
DEGREES = {1: (6, 12, 4.0), 2: (4, 9, 2.0), 3: (4, 7, 1.0)}
SMOOTH_DEGREES = 2  # more, in a solid with no edge toward which cells must be graded
LOWER = (0, 1, 2)  # the degrees that the solution and its two companions lack
MEMORY_SHARE = 0.6  # of the machine's
FACTORS_HELD = (
    4.0  # times those of one steady solve, for each stage: they are complex, and the companions have theirs
)
MERGED_SHARE = (
    0.1  # of the goal: the error that all the tiles would have, if each had as much as a merged one may
)
BEYOND_A_WALL = 1e-12  # in unit coordinates: where the initial value of a store is read
APART = 1e-6  # of their size: initial values that differ by less across a wall are the same
# A shock's width, over the domain's and the square of the aim: its error in the mean square goes as that width's root.
SHOCK_WIDTH = 4.0
WIDER = 2.0  # times that of the one before, in each companion, so that their distances show that error
# The tiles where a shock may start are so many of its widths wide, but at least this share of the interval.
FIRST_WIDTHS, FINEST_FIRST = 3.0, 1e-7
ABRUPT = 12.0  # times as wide as the next: the most for a tile near a shock
# The look ahead at the unknowns' sizes takes so many steps of so many stages, each solved to that relative error.
FORESIGHT_STEPS, FORESIGHT_STAGES, FORESIGHT_GOAL = 5, 1, 0.01
FORESEEN_SHARE = 0.7  # of what it finds, which the ends of long steps overstate
FIRST_ROUNDS = 60  # of refinement for the initial data


class StepRoughness(NamedTuple):
    squares: Array  # (cells,): each one's part in the square of the relative error, as it is at one moment
    indicators: Indicators

    @property
    def error(self) -> float:
        return float(np.sqrt(self.squares.sum()))


@dataclass(eq=False)
class MarchContext(Context):
    """What the passes of one problem in time share: its equations, its first cells, and the means to change them."""

    @cached_property
    def partition(self) -> Partition:
        """On an interval a jump of the initial data is only an edge of the first cells, which may move on."""
        return Partition(Section(self.problem, keeps_initial_seams=self.problem.setting.space_dim > 1))

    @cached_property
    def corners(self) -> Corners:
        return Corners.of(self.partition, max(self.equations.laws.orders))

    @cached_property
    def _known(self) -> dict[object, Equations]:
        return {}

    def equations_at(self, time: float, is_moving: bool = False) -> Equations:
        laws = self.problem.evolution.laws_at(time)
        if (laws, is_moving) not in self._known:
            self._known[laws, is_moving] = Equations(laws.moving() if is_moving else laws, self.free_modes)
        return self._known[laws, is_moving]

    @cached_property
    def equations(self) -> Equations:
        return self.equations_at(ORDINARY_TIME)

    @cached_property
    def is_undamped(self) -> bool:
        """Whether it has waves, or no diffusion."""
        return bool(self.problem.evolution.velocities) or max(self.equations.laws.orders) < 2

    @property
    def may_form_shocks(self) -> bool:
        return not self.problem.setting.is_ordinary and self.equations.may_form_shocks

    @cached_property
    def jump_length(self) -> float:
        """The unit length of the step in which an impulse makes its jump; zero if there is none."""
        setting = self.problem.setting
        return jump_length(setting) * any(is_impulse(core, setting) for core in cores_of(setting))

    def are_jumps(self, lengths: Array) -> Array:
        """Whether each of some spans between two stops is such a step."""
        return np.abs(lengths - self.jump_length) < min(self.jump_length, 2 * self.problem.frame.clearance)

    @cached_property
    def has_kinks_on_walls(self) -> bool:
        """Whether a condition changes its formula with an unknown, as at a valve or a contact."""
        conditions = self.problem.statement.boundary.conditions
        return has_kinks([own.form.smooth for own in conditions])

    @cached_property
    def keeps_fluxes(self) -> bool:
        """Whether to keep the conserved fluxes through walls. With no strong corner, plain slopes do as well."""
        return bool(self.corners.is_strong.any())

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
        return super().points(degree) + degree // 3 * (
            len(self.partition.low) == 1 and not self.equations.laws.is_linear
        )

    def mesh(self, tree: Tree, degree: int, less: int = 0) -> Mesh:
        """The companions have a coarser rule, so that they show its error."""
        return self.mesher.mesh(tree, self.points(degree) - min(less, 1))

    @cached_property
    def pinned(self) -> Array | None:
        """The edges that stay where they are while cells follow a front; None if no cell may move.

        They may in a nonlinear problem on one interval, with nothing that is tied to a place between its seams.
        """
        if self.problem.setting.is_ordinary or self.problem.setting.space_dim > 1:
            return None
        own, roots = self.equations, [root for _, root in self.problem.evolution.formulas]
        data = sharp_data(roots) + [call for call in occurrences("call", roots) if not call.degree]
        is_global = own.surfaces or own.nonlocal_terms or own.border.size or own.has_rates_on_faces
        is_tied = is_global or own.laws.auxiliary or any(node.depends_on(0) for node in data)
        if is_tied or own.laws.is_linear or len(self.problem.setting.body.intervals) > 1:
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
        found = [equations.system(meshes[min(less, 1)], degree - less, parameters) for less in LOWER]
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

    def initial(self, space: Space) -> Array:
        """(cells, unknowns, m): the projection of the initial values."""
        laws = self.equations.laws
        return space.projected(
            lambda at: self.problem.evolution.initial_values(space.frame.to_user(at), laws.auxiliary)
        )

    def first_tangents(self, lines: OnSpace, directions: Directions) -> Array:
        space, evolution = lines.system.space, self.problem.evolution
        on_cells = space.projected(lambda at: evolution.initial_tangents(space.frame.to_user(at), directions))
        return np.array([lines.system.state_of(own) for own in np.moveaxis(on_cells, 1, 0)])

    def first_state(self, lines: OnSpace) -> Array:
        """Return the state at the first time.

        A wall that stores, as a tank does, may have its own initial value, which counts by its capacity.
        """
        system, space, evolution = lines.system, lines.system.space, self.problem.evolution
        on_cells = self.initial(space)
        state = system.state_of(on_cells)
        if not evolution.problem.has_store:
            return state
        lines.linearise(state, 0 * state, 0.0, 1.0)
        for terms, local, masses in zip(system.batches, system.locals_of(state), lines.masses, strict=True):
            if not (walls := terms.walls):
                continue
            step = (BEYOND_A_WALL + space.frame.clearance) * walls.wall.unit_normals
            places = (
                space.frame.to_user(walls.wall.points + way * step).reshape(-1, space.dim) for way in (1, -1)
            )
            beyond, within = (evolution.initial_values(own).reshape(-1, *walls.shape) for own in places)
            steps = np.where(
                np.isclose(beyond, within, atol=APART * np.abs(within).max()), 0.0, beyond - within
            )
            first, second = (
                walls.flux_slopes(
                    walls.jets(local.series), {**system.parameters_of(state), SHIFT.value: shift}
                )
                for shift in (0.0, 1.0)
            )
            loads = np.zeros((*walls.shape, space.unknowns))
            for j, own in enumerate(steps):
                loads += (second.get(Partial(j, ()), 0.0) - first.get(Partial(j, ()), 0.0)) * own[..., None]
            if loads.any():
                size, m = space.unknowns * space.cell_size, space.cell_size
                mass = masses[walls.wall.rows][:, :, :m, :, :m].reshape(-1, size, size)
                changes = np.linalg.pinv(mass) @ walls.moments(loads).reshape(-1, size, 1)
                on_cells[walls.cells] += changes.reshape(-1, space.unknowns, m)
        return system.state_of(on_cells)

    def first_tree(self, degree: int, goal: float) -> tuple[Tree, str]:
        """Tiles on which the initial data are projected with a relative error of `goal`; and what they do not see."""
        evolution, (tree, text) = self.problem.evolution, self.base
        if self.problem.setting.space_dim == 1:
            tree = self._with_initial_seams(tree, goal)
        mesh, unseen = self.seeing(
            tree, self.points(degree), self.audit.with_initial(evolution.initial_nodes)
        )
        tree = mesh.tree
        given = sorted({number for (j, _), number in evolution.numbers.items() if evolution.is_stored[j]})
        for _ in range(FIRST_ROUNDS):
            space = self.equations.system(self.mesh(tree, degree), degree, {}).space
            own = self.initial(space)[:, given] * np.sqrt(space.volumes)[:, None, None]
            norms = np.linalg.norm(own, axis=(0, 2))
            together = np.eye(len(evolution.numbers))
            together[: evolution.count, : evolution.count] = self.problem.setting.groups
            norms = np.sqrt(norms**2 @ together[np.ix_(given, given)])
            squares = (
                tails(own / np.where(norms > 0, norms, 1.0)[:, None], degree, space.dim, NEXT_SHARE).sum(
                    axis=1
                )
                / goal**2
            )
            if squares.sum() <= 1 or len(tree.tiles) > MOST_TILES[space.dim]:
                break
            order = np.argsort(squares)
            is_marked = np.isin(
                np.arange(len(order)), order[np.cumsum(squares[order]) > max(0.3, 1e-3 * squares.sum())]
            )
            widths = tree.widths[space.mesh.tiles] * self.partition.stretch
            tree = self.halved(
                space.mesh, is_marked[:, None] & (widths > widths.max(axis=1, keepdims=True) / 2.1)
            )
        return tree, text or unseen.doubted or "the initial data" * bool(squares.sum() > 1)

    def foreseen_sizes(self, tree: Tree) -> Array:
        """Return the sizes that unknowns which start from zero will have, by a few long steps of low order.

        Against their own size at first, the first steps would need cells and lengths that the whole span does not.
        """
        setting, degree = self.problem.setting, self.degree_for(1.0)
        lines = self.lines(tree, degree, ORDINARY_TIME, FORESIGHT_STAGES, 1.0, None)[0]
        track, squares = (
            Track(lines, FORESIGHT_STAGES, self.first_state(lines)[None]),
            np.zeros(setting.count),
        )
        if lines.squares(lines.on_cells(track.series[0]))[self.problem.evolution.is_stored].all():
            return squares
        with contextlib.suppress(Diverged):
            for start, end in itertools.pairwise(np.linspace(setting.first_time, 1, FORESIGHT_STEPS + 1)):
                track.series = track.step(Span(start, end, end), np.sqrt(squares), FORESIGHT_GOAL).end[None]
                squares = squares + lines.squares(lines.on_cells(track.series[0])) / FORESIGHT_STEPS
        return FORESEEN_SHARE * np.sqrt(squares)

    def _with_initial_seams(self, tree: Tree, aim: float) -> Tree:
        """Return the tiles of an interval with an edge at each jump of the initial data.

        A shock may start there or at a wall. In a wide cell it would leave ripples that nothing damps, so tiles are
        graded toward those places.
        """
        partition = Partition(Section(self.problem))
        tree = first_tree(partition, self.corners, tree)
        if not self.may_form_shocks or self.pinned is None:
            return tree
        places = np.concatenate([seam.extents[:, 0, 0] for seam in partition.seams])
        width = max(FIRST_WIDTHS * SHOCK_WIDTH * aim**2, FINEST_FIRST)
        return self._graded(tree, places, np.full(len(places), width))

    def _graded(self, tree: Tree, places: Array, widths: Array) -> Tree:
        ends, sizes = np.repeat(places, 2).reshape(-1, 2, 1), widths * self.partition.stretch
        return graded(tree, self.partition, tree.tiles, ends, sizes, np.ones(len(ends), bool))

    def evened(self, tree: Tree) -> Tree:
        """Return tiles that widen gradually from a shock. It may sit on an edge, and a companion's just beside it."""
        if not self.may_form_shocks or self.pinned is None:
            return tree
        edges = edges_of(tree)
        return self._graded(tree, edges[1:-1], ABRUPT * np.minimum(np.diff(edges)[1:], np.diff(edges)[:-1]))

    def roughness(self, lines: OnSpace, step: Step, sizes: Array) -> StepRoughness:
        """Measure each cell's roughness from its highest degree and its jumps.

        At a corner with a power λ < 1, what a cell of width h lacks spoils the rest of the domain h^(λ - 1) times as
        much. What an impulse leaves is judged as initial data are, with no layers at the walls.
        """
        system, space, state, count = lines.system, lines.system.space, step.end, len(sizes)
        indicators = Indicators(system, state[None], sizes[None], self.partition, self.corners)
        squares = tails(
            lines.on_cells(state)[:, :count], space.degree, space.dim, NEXT_SHARE
        ) + indicators.layers[:, 0, :count] * ~self.are_jumps(step.span.length)
        judged, spoiling = self.judged(space), np.ones(squares.shape)
        if len(self.corners.powers):
            cells, corners = indicators.singular
            widths = space.mesh.tree.widths[space.mesh.tiles[cells]]
            across = (widths * (np.ptp(self.corners.ends[corners], axis=1) == 0)).max(axis=1) / 2
            factors = across ** (2 * np.minimum(self.corners.powers[corners] - 1, 0))
            np.maximum.at(
                spoiling, cells, np.where(self.problem.statement.structure.is_multiplier, 1, factors[:, None])
            )
        found = (squares * spoiling * judged / sizes**2).sum(axis=1) * lines.shares
        return StepRoughness(found + self._unconserved(lines, state, sizes), indicators)

    @cached_property
    def _has_products(self) -> bool:
        return self.equations.laws.has_products

    def _unconserved(self, lines: OnSpace, state: Array, sizes: Array) -> Array:
        """(cells,). Across a jump J, a product such as u*u_x loses about J² of what the law conserves, and so can
        hold a shock still on a face. That adds J⁴ to the mean square."""
        space, found = lines.system.space, np.zeros(len(lines.shares))
        if self._has_products:
            section = space.volumes.sum() / (2 * np.abs(space.frame.scale).max())
            is_stored = self.problem.evolution.is_stored
            for terms in lines.system.batches:
                jumps = terms.local(*lines.system.parts(state)[:2]).jumps * ~terms.unused
                jumps = jumps[:, : len(sizes)] / sizes[:, None]
                squares = (
                    (jumps[:, is_stored] ** 2).sum(axis=1).reshape(*terms.batch.halves.shape, -1).sum(axis=2)
                )
                found[terms.batch.cells] = (squares**2 * space.areas[terms.batch.halves]).sum(
                    axis=1
                ) / section
        return found

    def too_wide(self, space: Space, wavenumbers: Array, tiles: Array) -> Array:
        """(tiles, d), for some boxes: the axes along which each is too wide for the waves that grow at its middle."""
        tree = space.mesh.tree
        cells = space.mesh.atlas.locate((tree.lows[tiles] + tree.highs[tiles]) / 2)[0]
        return (cells >= 0)[:, None] & (wavenumbers[cells] * tree.widths[tiles] > PHASE * space.degree)

    def simplified(self, lines: OnSpace, state: Array, sizes: Array, goal: float, is_needed: Array) -> Tree:
        """The tiles, merged where a state is smooth. `is_needed` tells the boxes that a guard wants split."""
        space, evolution = lines.system.space, self.problem.evolution
        tree, own = space.mesh.tree, lines.on_cells(state)[:, : len(evolution.numbers)]
        norms = np.sqrt(lines.shares @ (own[:, len(sizes) :] ** 2).sum(axis=2))
        field = space.field(own / np.append(sizes, np.where(norms > 0, norms, 1.0))[:, None])
        strong = self.corners._replace(ends=self.corners.ends[self.corners.is_strong])

        def is_kept(boxes: Array) -> Array:
            at_corners = strong.touching(tree.lows[boxes], tree.highs[boxes], self.partition.touch)[0]
            return (
                (tree.lower[boxes] < len(self.base[0].lows))
                | is_needed[boxes]
                | np.isin(np.arange(len(boxes)), at_corners)
            )

        volume = space.volumes.sum() / space.jacobian
        allowed = (MERGED_SHARE * goal) ** 2 * volume / len(space.volumes)
        return self.evened(merged(tree, self.mesher, field, allowed, is_kept))
