"""One pass through time by Radau's method, on cells that follow the solution or with no space at all.

A step is short enough, and its cells fine enough, when the highest degree in time and in space is within an aim. Two
*companions* take the same steps from the same start, each with a degree and a stage less than the one before. Their
distances from the solution hold every error so far, carried as the equations carry it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.cells.estimate import FASTEST
from pinnwright.cells.resonance import PHASE
from pinnwright.cells.sizes import judged_sizes, matching_sizes
from pinnwright.cells.spikes import unseen_in_unknowns
from pinnwright.cells.transient.between_stages import AbruptTerms
from pinnwright.cells.transient.context import LOWER, MarchContext, StepRoughness
from pinnwright.cells.transient.lines import Lines, OnSpace, Ordinary
from pinnwright.cells.transient.motion import Motion, drift, edges_of, following
from pinnwright.cells.transient.pulses import Pulses
from pinnwright.cells.transient.radau import Span
from pinnwright.cells.transient.records import Recorder, StepRecord
from pinnwright.cells.transient.steps import Step, Track, has_kinks
from pinnwright.cells.transient.tangents import MarchedTangents
from pinnwright.cells.transient.transfer import moved_conserving
from pinnwright.cells.transient.unstable_modes import Growth
from pinnwright.cells.tree import Tree
from pinnwright.errors import Diverged
from pinnwright.verification.stops import REASONS, Reason, reason_of

STAGES_PER_DIGIT, LEAST_STAGES, MOST_STAGES = 0.7, 3, 8
UNDAMPED_STAGES = 2  # more, where each step's error lasts
FIRST_LENGTH, LONGEST, SHORTEST = 5e-3, 0.25, 1e-13  # of a step, in unit time
SAFETY = 0.88  # on the length at which a step would just meet its goal
# The least and the most by which a step is lengthened. A smaller gain is not worth new factors.
GROWING = 1.6, 5.0
LENGTHS = 2 ** (1 / 3)  # Each is a power of this, so that factors can serve again.
SHRINKING = 10.0  # the most by which one is shortened
FAILED = 3.0  # by which one is shortened where Newton's method fails
RECOVERY = 1.25  # by which steps may then grow
WASTED_BY_GUARD = 0.5  # iterations that a step counts as, if a growing mode kept it short
MANY_ITERATIONS = 11  # with more, a longer step would not converge
SOLVED_SHARE = 0.01  # of the aim: how far Newton's method goes
# The same while a mode grows, since all three solutions would carry what is left alike; but not down to rounding.
UNDER_GROWTH, LEAST_SOLVED = 1e-6, 3e-11
# For this share of the span after a sudden moment the goal is looser, as the root of the time, since no cells follow a
# layer of no depth. Such a step counts for little in the mean square, and diffusion soon forgets its error.
EARLY, LOOSEST = 1e-3, 0.03
# For so long the goal is the loosest, since the narrowest tiles are wider than the layer.
FLEETING = 30 * SHORTEST
# Where modes grow, the goal is this share of the distance that they have made of earlier errors, up to so many aims.
AMPLIFIED_SHARE, MOST_LOOSENED = 0.3, 10.0
SPECK = 0.5  # of that looser goal: a cell with a smaller share of the volume may miss a spike meanwhile
UNRESOLVED = 0.6  # the highest degree in time over the one before, in a step that follows nothing
RISING = 3.0  # times its size at the start of a step
LENIENT = 2.5  # times the goal: a step with rougher cells is taken again on finer ones
# Steps between looks for tiles to merge; and the share left that is worth it.
MERGING_STEPS, WORTH_MERGING = 6, 0.8
MOST_CELLS = 20_000
WALL_SHARE = (
    0.3  # of the step that a wall's value takes at the start: the size that its unknown is sure to reach
)
UNDERSHOOT = 3.0  # times the goal
# If shocks may form, a pass gives way to a rougher one after so many steps, with so many more still due.
CRAWLING, MOST_STEPS = 60, 3000
SHARP = 2e-3  # of the volume: a smaller cell may follow a shock
LOST = 0.3  # a companion that is further from the solution leaves it no digit
YOUNG_SHOCK = 0.02  # of the span: so early, a whole wave may lie within the width of its shock
KNOWN = 0.01  # a pass that ends early keeps its steps up to the last at which that companion is so near


@dataclass(frozen=True, eq=False)
class Reached:
    """Where a pass stands, for a checkpoint. Only the first `count` of its pieces are meant, since that list grows."""

    aim: float
    surplus: int
    sizes: Array
    pieces: Sequence[StepRecord]
    count: int
    tree: Tree | None
    states: tuple[Array, ...]
    unseen: str

    @property
    def start(self) -> float:
        return max(0.0, self.pieces[self.count - 1].end)


@dataclass(eq=False)
class Pass:
    """One march over the span at one aim, with its two companions. `stops` are the times at which a step must end."""

    context: MarchContext
    pulses: Pulses
    stops: Array
    sudden: Array  # those of the stops at which the data jump
    aim: float
    pieces: list[StepRecord] = field(default_factory=list)
    unseen: str = ""  # the text of a formula that the cells could not follow
    work: float = 0.0
    may_crawl: bool = True  # behind a shock, since no earlier pass can stand in for it

    surplus: int = 0  # of degrees and of stages, beyond what the aim needs

    def __post_init__(self) -> None:
        problem, digits = self.context.problem, -np.log10(self.aim)
        self.evolution, self.is_ordinary = problem.evolution, problem.setting.is_ordinary
        self.sizes = np.zeros(problem.setting.count)  # that the unknowns are known to reach
        self.time = self.first = problem.setting.first_time
        self.errors_last = (
            self.is_ordinary or self.context.is_undamped or self.context.equations.laws.is_advected
        )
        lasts = self.is_ordinary or self.context.is_undamped
        self.stages = max(round(1 + STAGES_PER_DIGIT * digits) + UNDAMPED_STAGES * lasts, LEAST_STAGES)
        self.stages = min(self.stages + self.surplus, MOST_STAGES)
        self.degree = 0 if self.is_ordinary else self.context.degree_for(self.aim / 10**self.surplus)
        waves = (
            self.context.run.directions.finest[-1] * abs(problem.frame.scale[-1])
            if self.context.run.directions
            else 0.0
        )
        self._longest = min(LONGEST, PHASE * self.stages / 2 / (waves or 1e-300))
        self._length, self._ceiling, self._since_merging = FIRST_LENGTH, np.inf, 0
        self._integrals = np.zeros(problem.setting.count)  # of the mean squares so far
        self.rate_squares = np.zeros(problem.setting.count)  # likewise of the rates, if there are impulses
        self._recorder = Recorder(self.context, self.stages)
        self.tangents = (
            MarchedTangents(self.context, directions) if (directions := self.context.run.directions) else None
        )
        self._motion: Motion | None = None  # of the cells, during the next step
        self._stiffness = 0.0  # the largest so far
        self._crawling = 0  # steps in a row
        self.tracks: list[Track] = []
        self._growth: tuple[Lines | None, int, Growth | None] = None, 0, None

    @property
    def has_kinks(self) -> bool:
        """Whether a formula changes with an unknown, as at an obstacle, a stop or the edge of a support."""
        if self.is_ordinary:
            return has_kinks([node for _, node in self.evolution.equations])
        laws = self.context.equations.laws
        return self.context.has_kinks_on_walls or has_kinks(
            [*laws.roots, *(law.storage for law in laws.laws)]
        )

    @property
    def ends(self) -> Array:
        """Return the first step's start, and the end of each step."""
        return np.array([self.first, *(piece.end for piece in self.pieces)])

    def position(self) -> Reached:
        lines, states = self.tracks[0].lines, tuple(track.series for track in self.tracks)
        tree = lines.system.space.mesh.tree if isinstance(lines, OnSpace) else None
        return Reached(
            self.aim, self.surplus, self.sizes, self.pieces, len(self.pieces), tree, states, self.unseen
        )

    def _resume(self, at: Reached) -> None:
        self.pieces, self.unseen, self.sizes = list(at.pieces[: at.count]), at.unseen, at.sizes
        self.time, self._length = self.pieces[-1].end, self.pieces[-1].length
        self._integrals += sum(own.squares[0] * own.length for own in self.pieces) / (1 - self.first)
        if self.time < 1:
            self._tracks(self._lines(at.tree), list(at.states))

    def _lines(self, tree: Tree | None) -> list:
        if tree is None:
            return [Ordinary(self.evolution) for _ in LOWER]
        return self.context.lines(tree, self.degree, self._middle(), self.stages, self.aim, self._motion)

    def run(self, at: Reached | None = None) -> Reason:
        """March until the span ends or something stops it, and return the reason.

        The first step has until the run's cutoff.
        """
        run = self.context.run
        try:
            with clock.until(run.cutoff):
                self._resume(at) if at else self._start()
            while self.time < 1:
                with clock.until(min(run.deadline, run.cutoff) if self.pieces else run.cutoff):
                    if reason := self._advance():
                        self._drop_the_lost()
                        return reason
        except tuple(REASONS) as cause:
            return reason_of(cause)
        return ""

    def _drop_the_lost(self) -> None:
        """The last steps before a blow-up would swamp the size of the solution, and its error."""
        squares = np.maximum.accumulate([piece.squares[:2] for piece in self.pieces]) if self.pieces else ()
        known = [
            i
            for i, own in enumerate(squares)
            if (own[1] <= KNOWN**2 * own[0])[self.evolution.is_stored].all()
        ]
        if known:
            self.pieces, self.time = self.pieces[: known[-1] + 1], self.pieces[known[-1]].end

    def _tracks(self, lines: list, series: list[Array]) -> None:
        stages = [self.stages - less for less in LOWER]
        couples = [track.couples for track in self.tracks] or [False] * len(LOWER)
        self.tracks = [Track(*own) for own in zip(lines, stages, series, couples, strict=True)]
        self._abrupt = AbruptTerms.of(lines[0], self.evolution)

    def _start(self, tree: Tree | None = None) -> None:
        if self.is_ordinary:
            return self._tracks(
                self._lines(None), [self.evolution.initial_values(np.zeros((1, 1))).T] * len(LOWER)
            )
        if tree is None:
            tree, self.unseen = self.context.first_tree(self.degree, self.aim)
            if tree.lows.shape[1] > 1 and not self.sizes.any():
                self.sizes = self.context.foreseen_sizes(tree)
        spaces = self._lines(tree)
        return self._tracks(spaces, [self.context.first_state(own)[None] for own in spaces])

    def _next_stop(self) -> float:
        return float(self.stops[np.searchsorted(self.stops[:-1], self.time, "right")])

    def _middle(self) -> float:
        """Return the time halfway between now and the next stop."""
        return (self.time + self._next_stop()) / 2

    def _move_to(self, tree: Tree) -> None:
        if not self.pieces:
            return self._start(tree)
        lines = self._lines(tree)
        if self.tangents:
            self.tangents.move(self.tracks, lines)
        series = [
            moved_conserving(old.series, old.lines, new, self.time)  # type: ignore[arg-type]
            for old, new in zip(self.tracks, lines, strict=True)
        ]
        return self._tracks(lines, series)

    def _span(self) -> Span:
        """Return the span of the next step. The last few steps before a stop are made equal."""
        stop = self._next_stop()
        length = min(self._length, self.pulses.latest_end(self.time) - self.time)
        length = min(length, motion.longest_step) if (motion := self.tracks[0].lines.motion) else length
        length = LENGTHS ** np.floor(np.log(length) / np.log(LENGTHS) + 1e-9)
        count = np.ceil(0.97 * (stop - self.time) / length)
        end = stop if count <= 1 else self.time + (length if count > 4 else (stop - self.time) / count)
        margin = self.context.problem.frame.clearance + 2e-16
        return Span(self.time, end, max(end - margin, (self.time + end) / 2) if end == stop else end)

    def _goal(self, start: float, end: float) -> float:
        since = end - self.sudden[np.searchsorted(self.sudden, start, "right") - 1]
        is_forgotten = not (self.is_ordinary or self.context.is_undamped or self.context.are_jumps(since))
        loose = LOOSEST if since < FLEETING else min(LOOSEST, self.aim * (EARLY / since) ** 0.5)
        return max(self.aim, loose * is_forgotten)

    def is_early(self, start: float, end: float) -> bool:
        return self._goal(start, end) > self.aim

    def _amplified_goal(self, sizes: Array) -> float:
        """Return the goal that suits the errors so far, if modes grow. A far smaller new error would not count."""
        if not (self.pieces and (growth := self._growth[2]) and growth.rate):
            return 0.0
        own, distance = np.sqrt(self.pieces[-1].squares[:2, self.evolution.is_stored])
        relative = np.nan_to_num(distance / np.maximum(own, sizes[self.evolution.is_stored])).max()
        return min(AMPLIFIED_SHARE * float(relative), MOST_LOOSENED * self.aim)

    def _error_in_time(self, lines: Lines, step: Step, sizes: Array) -> float:
        """Return the size of a step's highest degree in time.

        If that is not well under the one before, the step has damped some oscillation that it cannot follow, whose
        whole height is then lost.
        """
        before, highest = np.sqrt(lines.squares(lines.on_cells(step.modes()[-2:]))) / sizes
        if (main := self.tracks[0]).rate is None and not self.evolution.is_stored.all():
            # On new cells the state leaps to meet its constraints, however short the step is.
            highest = np.minimum(
                highest, np.sqrt(lines.squares(lines.on_cells(step.inner_modes()[-2]))) / sizes
            )
        is_abrupt = self._abrupt.spikes or self._abrupt.switches
        if (main.may_switch or (is_abrupt and self.evolution.velocities)) and main.rate is not None:
            unseen = np.abs(lines.on_cells(step.unseen_start(main.rate)))
            unseen += np.abs(lines.on_cells(step.modes()[-1])) * (self.is_ordinary and main.may_switch)
            for (j, order), number in self.evolution.numbers.items() if is_abrupt else ():
                # A velocity's error lasts for the span, or until the unknown has changed by its own size.
                speed = np.abs(lines.on_cells(step.end)[:, number]).max() / sizes[j]
                unseen[..., j, :] += unseen[..., number, :] * (order > 0) / max(1.0, speed)
            highest = np.maximum(highest, np.sqrt(lines.squares(unseen)) / sizes)
        height = 2 * np.sqrt(2 * self.stages + 1) if self.errors_last else 1.0
        share = np.clip(np.nan_to_num(highest / before) / UNRESOLVED, 0, 1) ** 2
        return float((highest * np.maximum(1, height * share))[self.evolution.is_stored].max())

    def _longest_for_others(self, lines: Lines, step: Step, allowed: Array) -> float:
        """Return the longest next step that suits the unknowns with no rate.

        They keep a step from growing, but never reject one: a pressure jumps at a change of cells, and more in a
        shorter step.
        """
        if self.evolution.is_stored.all():
            return np.inf
        highest = np.sqrt(lines.squares(lines.on_cells(step.inner_modes()[-2]))) / allowed
        error = FASTEST * float(highest[~self.evolution.is_stored].max(initial=1e-30))
        factor = error ** (-1 / (self.stages - 1))
        return step.span.length * (factor if factor > GROWING[0] else 1.0)

    def _judged(self, lines: Lines, step: Step) -> tuple[Array, Array]:
        """The sizes that a step's errors are judged against, and those at which the unknowns' terms would match."""
        own = lines.squares(lines.on_cells(step.start + step.increments)).max(axis=0)
        # Even a step that is not kept shows how large an unknown that starts from rest will be.
        is_rising = self.evolution.is_stored & (own > RISING**2 * lines.squares(lines.on_cells(step.start)))
        self.sizes = np.maximum(self.sizes, np.sqrt(own) * is_rising)
        norms = np.maximum(self.sizes, np.sqrt(np.maximum(own, self._integrals)))
        matching = matching_sizes(lines.magnitudes, lines.groups, norms)
        return judged_sizes(norms, matching, self.aim), matching

    def _advance(self) -> Reason:
        """Take a step, or else shorten it or split its cells."""
        main, span = self.tracks[0], self._span()
        if span.length < SHORTEST and span.end not in self.stops:
            return "diverged"
        if isinstance(main.lines, OnSpace) and self._has_prepared(main.lines, span):
            return ""
        known = np.maximum(self.sizes, np.sqrt(self._integrals))
        goal, lines = max(self._goal(span.start, span.end), self._amplified_goal(known)), main.lines
        solved = self._solved_to(goal, span.length)
        try:
            step = main.step(span, known, solved)
            sizes, matching = self._judged(lines, step)
            error = self._error_in_time(lines, step, sizes) / goal
            growth = self._growth_of(main, span)
            longest = min(self._longest, growth.longest_step([own.scheme for own in self.tracks], self.aim))
            if error > 1 or span.length > 1.5 * longest:
                factor = max(SAFETY * error ** (-1 / self.stages), 1 / SHRINKING) if error > 1 else 1.0
                self._length = min(span.length * factor, longest)
                return ""
            if self._abrupt.are_missed(lines, step, goal):
                raise Diverged
            rough, finer = None, None
            if isinstance(lines, OnSpace):
                rough = self.context.roughness(lines, step, sizes)
                finer, is_urgent = self._finer(lines, step, rough, goal, growth)
                if finer and len(finer.tiles) > MOST_CELLS:
                    return "cells"
                if finer and is_urgent:
                    self._length = span.length
                    self._move_to(finer)
                    return ""
            steps = [step, *(track.step(span, sizes, solved) for track in self.tracks[1:])]
        except Diverged:
            if not self.pieces and isinstance(lines, OnSpace):
                self.sizes = np.maximum(self.sizes, WALL_SHARE * lines.held_steps(main.series[0]))
            self._length, self._ceiling = span.length / FAILED, span.length / FAILED
            return ""
        piece = self._recorder.piece(self.tracks, steps, rough, sizes, matching)
        is_young = self.is_early(span.start, span.end) or (
            self.context.may_form_shocks and span.end < YOUNG_SHOCK
        )
        if (piece.squares[1] > (LOST * sizes) ** 2)[self.evolution.is_stored].any() and not is_young:
            return "lost"
        if isinstance(lines, OnSpace) and self._is_negative(lines, step.end, sizes * goal):
            return "negative"
        self._keep(piece, steps)
        if isinstance(lines, OnSpace):
            finer = self._carry(lines, step, sizes, finer)
        self.context.watch(self)
        is_sharp = self.context.may_form_shocks and not lines.motion and lines.shares.min() < SHARP
        self._crawling = self._crawling + 1 if is_sharp and 1 - self.time > MOST_STEPS * span.length else 0
        if self._crawling > CRAWLING and not self.may_crawl:
            return "shock"
        factor = min(SAFETY * max(error, 1e-30) ** (-1 / self.stages), GROWING[1])
        if factor < SAFETY**0.5 or (factor > GROWING[0] and step.iterations < MANY_ITERATIONS):
            self._length = max(span.length * factor, self._length * (factor > 1))
        self._ceiling *= RECOVERY
        if (
            self._length > longest < self._longest
        ):  # Only a new Jacobian can show that a mode has ceased to grow.
            self.tracks[0].count_as_waste(WASTED_BY_GUARD)
        self._length = min(
            self._length, longest, self._ceiling, self._longest_for_others(lines, step, sizes * goal)
        )
        if isinstance(lines := self.tracks[0].lines, OnSpace) and self.time < 1:
            self._follow(lines, finer, sizes, growth)
        return ""

    def _solved_to(self, goal: float, length: float) -> float:
        """How far Newton's method goes in a step of this length.

        Beside a kink, the Jacobian of a stiff branch understates the corrections that the other branch needs. At a
        front or in a flow the method is too slow to go further for a mode that grows.
        """
        if self.tracks[0].may_switch:
            damping = np.inf if self.context.has_kinks_on_walls else 1 + self._stiffness * length
            return float(np.clip(LEAST_SOLVED, SOLVED_SHARE * goal / damping, SOLVED_SHARE * goal))
        growth, laws = self._growth[2], None if self.is_ordinary else self.context.equations.laws
        has_fronts = laws and (laws.is_advected or self.context.equations.storages)
        if not (growth and growth.rate) or has_fronts or self._abrupt.spikes:
            return SOLVED_SHARE * goal
        return min(SOLVED_SHARE * goal, max(UNDER_GROWTH * goal, LEAST_SOLVED))

    def _is_negative(self, lines: OnSpace, state: Array, allowed: Array) -> bool:
        """Whether an unknown that must be positive is not, by more than an undershoot."""
        some = list(lines.system.equations.laws.positive)
        means = lines.on_cells(state)[:, some, 0].clip(None, 0)
        return bool((lines.shares @ means**2 > (UNDERSHOOT * allowed[some]) ** 2).any())

    def _has_prepared(self, lines: OnSpace, span: Span) -> bool:
        """Whether the cells had to change for a step: for a pulse, or since conditions changed places."""
        mesh = lines.system.space.mesh
        axes = self.pulses.too_wide(
            span.start, span.end, mesh.tree.lows[mesh.tiles], mesh.tree.highs[mesh.tiles]
        )
        tree = self.context.halved(mesh, axes) if axes.any() else mesh.tree
        is_same = (
            self.time not in self.sudden
            or self.evolution.laws_at(self._middle()).problem is lines.system.equations.laws.problem
        )
        if is_same and len(tree.lows) == len(mesh.tree.lows):
            return False
        self._move_to(tree)
        return True

    def _growth_of(self, track: Track, span: Span) -> Growth:
        """Return what the growing modes needed at the last linearisation."""
        if self._growth[:2] != (track.lines, track.linearisations):
            problem = self.context.problem
            found = Growth.of(track.lines, problem.frame.scale[:-1], problem.periodic_axes, 1 / span.length)
            self._growth = track.lines, track.linearisations, found
            self._stiffness = max(self._stiffness, found.stiffness)
        assert self._growth[2] is not None
        return self._growth[2]

    def _finer(
        self, lines: OnSpace, step: Step, rough: StepRoughness, goal: float, growth: Growth
    ) -> tuple[Tree | None, bool]:
        """Finer tiles, if these are too rough or a guard objects; and whether the step must be taken again on them."""
        space, mesh = lines.system.space, lines.system.space.mesh
        forced = growth.wavenumbers * mesh.tree.widths[mesh.tiles] > PHASE * space.degree
        if self._abrupt.spikes:
            is_wide = lines.shares[:, None] > SPECK * (goal - self.aim)
            forced = forced | (unseen_in_unknowns(lines.system, step.end, goal).axes & is_wide)
        if rough.error <= goal and not forced.any():
            return None, False
        tree = rough.indicators.refined(rough.squares / goal**2 * (rough.error > goal), forced)
        is_finer = len(tree.lows) > len(mesh.tree.lows)
        return self.context.evened(tree) if is_finer else None, forced.any() or rough.error > LENIENT * goal

    def _follow(self, lines: OnSpace, finer: Tree | None, sizes: Array, growth: Growth) -> None:
        """Change the cells for the next step, if that is needed or pays."""
        space, self._since_merging = lines.system.space, self._since_merging + 1
        tree = space.mesh.tree
        if self._since_merging >= MERGING_STEPS and not finer:
            boxes, is_needed = np.flatnonzero(tree.axes >= 0), np.zeros(len(tree.lows), bool)
            later = self.time + MERGING_STEPS * self._length
            axes = self.pulses.too_wide(self.time, later, tree.lows[boxes], tree.highs[boxes])
            is_needed[boxes] = (axes | self.context.too_wide(space, growth.wavenumbers, boxes)).any(axis=1)
            simpler = self.context.simplified(lines, self.tracks[0].series[0], sizes, self.aim, is_needed)
            self._since_merging = 0
            finer = simpler if len(simpler.tiles) < WORTH_MERGING * len(tree.tiles) else None
        if finer:
            self._move_to(finer)

    def _keep(self, piece: StepRecord, steps: list[Step]) -> None:
        if self.tangents:
            self.tangents.follow(self.tracks, steps, self._recorder.modes, self.aim)
        self.pieces.append(piece)
        self.time, self._integrals = (
            piece.end,
            self._integrals + piece.squares[0] * piece.length / (1 - self.first),
        )
        for track, step in zip(self.tracks, steps, strict=True):
            track.go_on_from(step, self.time in self.sudden)
        if piece.length > self.context.jump_length > 0:
            lines = self.tracks[0].lines
            self.rate_squares += lines.squares(lines.on_cells(steps[0].rates[-1])) * piece.length
        self.work += (
            self.stages * sum(step.iterations for step in steps) * (5e-4 + 2e-7 * self.tracks[0].lines.size)
        )

    def _carry(self, lines: OnSpace, step: Step, sizes: Array, finer: Tree | None) -> Tree | None:
        """Put the cells where a step has moved them, and choose how they move in the next.

        `finer` tiles are returned where they are by then.
        """
        before, pinned, tree = lines.motion, self.context.pinned, lines.system.space.mesh.tree
        if pinned is None:
            return finer
        capacities = np.abs(lines.capacities(step.end)[:, : len(sizes)])
        typical = lines.shares @ capacities.mean(axis=2)
        # A latent heat makes a front of the stored quantity, where the unknown itself has only a kink.
        weights = np.fmax(1.0, capacities / typical[:, None]) * (self.evolution.is_stored / sizes)[:, None]
        self._motion = following(lines.system, step.end, step.rates[-1], weights, before, self.time, pinned)
        if self.time in self.sudden or self.time == 1:
            self._motion = None
        if not (before or self._motion):
            return finer
        if before:
            tree, finer = (
                before.carried_tree(tree, self.time),
                finer and before.carried_tree(finer, self.time),
            )
        edges = edges_of(tree)
        gains = (self._motion.velocities if self._motion else 0) - (before.velocities if before else 0)
        rates, series, spaces = [], [], self._lines(tree)
        for track, new in zip(self.tracks, spaces, strict=True):
            gained = drift(new.system, track.series[0], partial(np.interp, xp=edges, fp=gains))
            series.append(np.array([track.series[0], *(track.series[1:2] + gained)]))
            rates.append(None if track.rate is None else track.rate + gained)
        self._tracks(spaces, series)
        for track, rate in zip(self.tracks, rates, strict=True):
            track.rate = rate
        return finer
