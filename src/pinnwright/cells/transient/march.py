"""One pass through time by Radau's method, on cells that follow the solution or with no space at all.

A step is short enough, and its cells fine enough, when the highest degree in time and in space is within an aim. Two
*companions* take the same steps from the same start, each with a degree and a stage less than the one before. Their
distances from the solution hold every error so far, carried as the equations carry it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.cells.resonance import PHASE
from pinnwright.cells.sizes import judged_sizes, matching_sizes
from pinnwright.cells.small_contacts import unseen_contacts
from pinnwright.cells.spikes import unseen_in_unknowns
from pinnwright.cells.transient.between_stages import AbruptTerms, is_briefly_thrown
from pinnwright.cells.transient.context import LOWER, MarchContext, StepRoughness
from pinnwright.cells.transient.control import StepControl
from pinnwright.cells.transient.lines import Lines, Ordinary
from pinnwright.cells.transient.motion import Motion, drift, edges_of, following
from pinnwright.cells.transient.on_space import OnSpace
from pinnwright.cells.transient.radau import Span, Step
from pinnwright.cells.transient.records import Recorder, StepRecord
from pinnwright.cells.transient.remeshing import merged, moved_conserving
from pinnwright.cells.transient.start import first_state, foreseen_sizes, initial_tiles
from pinnwright.cells.transient.steps import Track
from pinnwright.cells.transient.tangents import MarchedTangents
from pinnwright.cells.transient.unstable_modes import HARMLESS
from pinnwright.cells.tree import Tree
from pinnwright.errors import Diverged
from pinnwright.verification.stops import REASONS, Reason, reason_of

STAGES_PER_DIGIT, LEAST_STAGES, MOST_STAGES = 0.7, 3, 8
UNDAMPED_STAGES = 2  # more, where each step's error lasts
SPECK = 0.5  # of that looser goal: a cell with a smaller share of the volume may miss a spike meanwhile
UNSOLVED = 100.0  # A step is taken again if it shows that Newton's method must go so many times further.
RISING = 3.0  # times its size at the start of a step
FLIGHT = 1e-6  # of the span: no swing that steps can follow turns back sooner
LENIENT = 2.5  # times the goal: a step with rougher cells is taken again on finer ones
# Steps between looks for tiles to merge; and the share left that is worth it.
MERGING_STEPS, WORTH_MERGING = 6, 0.8
MOST_CELLS = 20_000
# Of the step that a wall's value takes at the start: the size that its unknown is sure to reach.
WALL_SHARE = 0.3
# If shocks may form, a pass gives way to a rougher one after so many steps, with so many more still due.
CRAWLING, MOST_STEPS = 60, 3000
# An optional pass gives way to a rougher one if it will take more than the most work, which a trial of so much work
# tells; but not past this share of the span. A unit of work takes about half a second.
TRIAL_WORK, MOST_WORK, NEARLY_DONE = 4.0, 25.0, 0.7
WORK_FLOPS = 2e9  # of factorisations, in a unit of work
SHARP = 2e-3  # of the volume: a smaller cell may follow a shock
LOST = 0.3  # a companion that is further from the solution leaves it no digit
# Times its distance in the step before, or the allowed error: a companion that is further has leapt.
STRAYING = 30.0
# An unknown has faded if it is under so many aims of its peak, and under that share of it.
FADED, MOST_FADED = 10.0, 1e-3
FADED_RENEWAL = 0.02  # of the span: how often the Jacobian is renewed meanwhile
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
    """One march over the span at one aim, with its two companions."""

    context: MarchContext
    aim: float
    pieces: list[StepRecord] = field(default_factory=list)
    unseen: str = ""  # the text of a formula that the cells could not follow
    work: float = 0.0
    may_crawl: bool = True  # behind a shock, since no earlier pass can stand in for it
    is_optional: bool = False  # whether it aims at more digits than anyone asked for
    surplus: int = 0  # of degrees and of stages, beyond what the aim needs

    def __post_init__(self) -> None:
        problem, digits = self.context.problem, -np.log10(self.aim)
        self.evolution = problem.evolution
        self.sizes = np.zeros(problem.setting.count)  # that the unknowns are known to reach
        self._forecast, self._due = np.zeros(problem.setting.count), 0.0  # of more, and the time by which
        self.time = self.first = problem.setting.first_time
        stages = round(1 + STAGES_PER_DIGIT * digits) + UNDAMPED_STAGES * self.context.is_undamped
        self.stages = min(max(stages, LEAST_STAGES) + self.surplus, MOST_STAGES)
        self.degree = 0 if self.context.is_ordinary else self.context.degree_for(self.aim / 10**self.surplus)
        self.control = StepControl(self.context, self.aim, self.stages)
        self._since_merging = 0
        self._peaks = np.zeros(problem.setting.count)  # of the mean squares
        self._regrowth = 0.0  # in e-foldings
        self._integrals = np.zeros(problem.setting.count)  # of the mean squares so far
        self.rate_squares = np.zeros(problem.setting.count)  # likewise of the rates, if there are impulses
        self._recorder = Recorder(self.context, self.stages)
        directions = self.context.run.directions
        self.tangents = MarchedTangents(self.context, directions) if directions else None
        self._motion: Motion | None = None  # of the cells, during the next step
        self._strayed_at = -np.inf  # the start of the last step that was shortened for a companion
        self._crawling = 0  # steps in a row
        self.tracks: list[Track] = []

    @property
    def ends(self) -> Array:
        """Return the first step's start, and the end of each step."""
        return np.array([self.first, *(piece.end for piece in self.pieces)])

    def position(self) -> Reached:
        lines, states = self.tracks[0].lines, tuple(track.series for track in self.tracks)
        tree = lines.system.space.mesh.tree if isinstance(lines, OnSpace) else None
        sizes = np.maximum(self.sizes, self._forecast)
        return Reached(
            self.aim, self.surplus, sizes, self.pieces, len(self.pieces), tree, states, self.unseen
        )

    def _resume(self, at: Reached) -> None:
        self.pieces, self.unseen, self.sizes = list(at.pieces[: at.count]), at.unseen, at.sizes
        self.time, self.control.length = self.pieces[-1].end, self.pieces[-1].length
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
        if self.pieces:
            own, distance = np.maximum.accumulate([piece.squares[:2] for piece in self.pieces]).swapaxes(0, 1)
            known = np.flatnonzero((distance <= KNOWN**2 * own)[:, self.evolution.is_stored].all(axis=1))
            if len(known):
                self.pieces, self.time = self.pieces[: known[-1] + 1], self.pieces[known[-1]].end

    def _tracks(self, lines: list, series: list[Array]) -> None:
        stages = [self.stages - less for less in LOWER]
        couples = [track.couples for track in self.tracks] or [False] * len(LOWER)
        if not self.tracks or lines[0].roots != self.tracks[0].lines.roots:
            self._abrupt = AbruptTerms.of(lines[0], self.evolution)
        self.tracks = [Track(*own) for own in zip(lines, stages, series, couples, strict=True)]

    def _start(self, tree: Tree | None = None) -> None:
        if tree is None and not self.context.is_ordinary:
            tree, self.unseen = initial_tiles(self.context, self.degree, self.aim)
            if tree.lows.shape[1] > 1 and not self.sizes.any():
                self.sizes = foreseen_sizes(self.context, tree)
        lines = self._lines(tree)
        self._tracks(lines, [first_state(self.context, own)[None] for own in lines])

    def _middle(self) -> float:
        """Return the time halfway between now and the next stop."""
        return (self.time + self.control.next_stop(self.time)) / 2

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

    @property
    def _known_sizes(self) -> Array:
        """Return the least sizes that errors are judged against. There are none if an unknown regrows."""
        return np.max([self.sizes, self._forecast, np.sqrt(self._integrals)], axis=0) * (
            not self.context.regrows
        )

    def _has_regrown(self, piece: StepRecord) -> bool:
        """Count the e-foldings of growth while an unknown has faded into its allowed error, and say if they matter."""
        squares = piece.squares[0]
        self._peaks = np.maximum(self._peaks, squares)
        if (squares < min(FADED * self.aim, MOST_FADED) ** 2 * self._peaks)[self.evolution.is_stored].any():
            # Newton's method then converges with any Jacobian, and an old one shows no growth.
            self.tracks[0].count_as_waste(self.tracks[0].lines.renewal_cost * piece.length / FADED_RENEWAL)
            self._regrowth += self.control.growth.real_rate * piece.length
        return self._regrowth > HARMLESS and not self.context.regrows

    def _judged(self, lines: Lines, step: Step) -> tuple[Array, Array]:
        """The sizes that a step's errors are judged against, and those at which the unknowns' terms would match."""
        own = lines.squares(step.states).max(axis=0)
        # Even a step that is not kept shows how large an unknown that starts from rest will be.
        is_rising = self.evolution.is_stored & (own > RISING**2 * lines.squares(step.start))
        if is_rising.any():
            self._forecast = np.maximum(self._forecast, np.sqrt(own) * is_rising)
            self._due = max(self._due, step.span.end)
        for j, number in self.context.velocities.items():  # So does the velocity that a blow gives it.
            speed = np.sqrt(lines.shares @ (lines.on_cells(step.end)[:, number] ** 2).sum(axis=1))
            self.sizes[j] = max(self.sizes[j], FLIGHT * speed)
        norms = np.maximum(self._known_sizes, np.sqrt(own))
        matching = matching_sizes(lines.magnitudes, lines.groups, norms)
        return judged_sizes(norms, matching, self.aim), matching

    def _advance(self) -> Reason:
        """Take a step, or else shorten it or split its cells."""
        main, control, abrupt = self.tracks[0], self.control, self._abrupt
        span, lines = control.span(self.time, main.lines.motion), main.lines
        if span.length < control.shortest and span.end not in self.context.stops:
            return "diverged"
        if isinstance(lines, OnSpace) and self._has_prepared(lines, span):
            return ""
        known = self._known_sizes
        amplified = control.amplified_goal(self.pieces[-1], known) if self.pieces else 0.0
        goal = max(control.goal(span.start, span.end), amplified)
        solved = control.solved_to(main, goal, span.length)
        try:
            step = main.step(span, known, solved)
            sizes, matching = self._judged(lines, step)
            is_abrupt = bool(abrupt.spikes or abrupt.switches) or (main.may_switch and self.context.has_kinks)
            error = control.error(main, step, sizes, is_abrupt) / goal
            control.measure_growth(self.tracks, step, sizes)
            if control.rejects(span, error):
                return ""
            if not lines.is_linear and UNSOLVED * control.solved_to(main, goal, span.length) < solved:
                return ""
            if abrupt.are_missed(lines, step, goal) or is_briefly_thrown(main, step, goal):
                raise Diverged
            rough, finer = None, None
            if isinstance(lines, OnSpace):
                rough = self.context.roughness(lines, step, sizes)
                finer, is_urgent = self._finer(lines, step, rough, goal)
                if finer and len(finer.tiles) > MOST_CELLS:
                    return "cells"
                if finer and is_urgent:
                    control.length = span.length
                    self._move_to(finer)
                    return ""
            steps = [step, *(track.step(span, sizes, solved) for track in self.tracks[1:])]
        except Diverged:
            if self._is_lost(2, known):  # It may blow up where the solution does not.
                return "lost"
            if not self.pieces and isinstance(lines, OnSpace):
                self.sizes = np.maximum(self.sizes, WALL_SHARE * lines.held_steps(main.series[0]))
            control.fail(span)
            if isinstance(lines, OnSpace) and self._motion and control.is_early(span.start, span.end):
                self._motion = None  # So early, a front may be too rough to tell the cells how to move.
                self._tracks(
                    self._lines(lines.system.space.mesh.tree), [own.series[:1] for own in self.tracks]
                )
            return ""
        unsolved = 0.0 if lines.is_linear else solved
        piece = self._recorder.piece(self.tracks, steps, rough, sizes, matching, unsolved)
        if not lines.is_linear and self._has_strayed(piece, sizes * goal):
            control.fail(span)
            return ""
        if self._is_lost(1, sizes, piece):
            return "lost"
        if lines.is_negative(step, sizes * goal):
            return "negative"
        if self._has_regrown(piece):
            self.context.regrows = True
            return "lost"
        self._keep(piece, steps)
        if isinstance(lines, OnSpace):
            finer = self._carry(lines, step, sizes, finer)
        self.context.watch(self)
        is_sharp = self.context.may_form_shocks and not lines.motion and lines.shares.min() < SHARP
        self._crawling = self._crawling + 1 if is_sharp and 1 - self.time > MOST_STEPS * span.length else 0
        if self._crawling > CRAWLING and not self.may_crawl:
            return "shock"
        if self.is_optional and self._is_dear:
            return "enough"
        control.accept(main, step, error, sizes * goal)
        if isinstance(lines := self.tracks[0].lines, OnSpace) and self.time < 1:
            self._follow(lines, finer, sizes)
        return ""

    @property
    def _is_dear(self) -> bool:
        """Say whether the work so far foretells too much, even if it grows only as the root of the time."""
        share = (self.time - self.first) / (1 - self.first)
        return share < NEARLY_DONE and self.work > max(TRIAL_WORK, MOST_WORK * share**0.5)

    def _has_strayed(self, piece: StepRecord, allowed: Array) -> bool:
        """Say whether a companion has leapt away in a step, as it does where Newton's method finds another root.

        The step is shortened for that only once, since the distance may truly leap.
        """
        if not self.pieces or self._strayed_at == self.time:
            return False
        before = np.maximum(self.pieces[-1].squares[1:3], allowed**2)
        if (piece.squares[1:3] > STRAYING**2 * before)[:, self.evolution.is_stored].any():
            self._strayed_at = self.time
        return self._strayed_at == self.time

    def _is_lost(self, companion: int, sizes: Array, piece: StepRecord | None = None) -> bool:
        """Say whether a companion was so far away in a step, or else in the last, that it tells nothing."""
        if not (piece := piece or next(reversed(self.pieces), None)):
            return False
        has_young_shock = self.context.may_form_shocks and piece.end < YOUNG_SHOCK
        is_young = has_young_shock or self.control.is_early(piece.start, piece.end)
        allowed = LOST**2 * np.maximum(sizes**2, piece.squares[0])
        return bool((piece.squares[companion] > allowed)[self.evolution.is_stored].any()) and not is_young

    def _has_prepared(self, lines: OnSpace, span: Span) -> bool:
        """Whether the cells had to change for a step: for a pulse, or since conditions changed places."""
        mesh = lines.system.space.mesh
        axes = self.context.pulses.too_wide(span.start, span.end, *mesh.bounds)
        tree = self.context.halved(mesh, axes) if axes.any() else mesh.tree
        is_same = (
            self.time not in self.context.sudden
            or self.evolution.laws_at(self._middle()).problem is lines.system.equations.laws.problem
        )
        if is_same and len(tree.lows) == len(mesh.tree.lows):
            return False
        self._move_to(tree)
        return True

    def _finer(
        self, lines: OnSpace, step: Step, rough: StepRoughness, goal: float
    ) -> tuple[Tree | None, bool]:
        """Finer tiles, if these are too rough or a guard objects; and whether the step must be taken again on them."""
        space, mesh = lines.system.space, lines.system.space.mesh
        forced = self.control.growth.wavenumbers * mesh.tree.widths[mesh.tiles] > PHASE * space.degree
        guard = unseen_in_unknowns if self._abrupt.spikes else unseen_contacts
        is_wide = lines.shares[:, None] > SPECK * (goal - self.aim)
        forced = forced | (guard(lines.system, step.end, goal).axes & is_wide)
        if rough.error <= goal and not forced.any():
            return None, False
        tree = rough.indicators.refined(rough.squares / goal**2 * (rough.error > goal), forced)
        is_finer = len(tree.lows) > len(mesh.tree.lows)
        return self.context.evened(tree) if is_finer else None, forced.any() or rough.error > LENIENT * goal

    def _follow(self, lines: OnSpace, finer: Tree | None, sizes: Array) -> None:
        """Change the cells for the next step, if that is needed or pays."""
        space, self._since_merging = lines.system.space, self._since_merging + 1
        if self._since_merging >= MERGING_STEPS and not finer:
            tree, self._since_merging = space.mesh.tree, 0
            boxes, is_needed = np.flatnonzero(tree.axes >= 0), np.zeros(len(tree.lows), bool)
            lows, highs = tree.lows[boxes], tree.highs[boxes]
            later = self.time + MERGING_STEPS * self.control.length
            cells = space.mesh.atlas.locate((lows + highs) / 2)[0]
            phases = self.control.growth.wavenumbers[cells] * (highs - lows) * (cells >= 0)[:, None]
            for_pulses = self.context.pulses.too_wide(self.time, later, lows, highs)
            is_needed[boxes] = (for_pulses | (phases > PHASE * space.degree)).any(axis=1)
            simpler = merged(self.context, lines, self.tracks[0].series[0], sizes, self.aim, is_needed)
            finer = simpler if len(simpler.tiles) < WORTH_MERGING * len(tree.tiles) else None
        if finer:
            self._move_to(finer)

    def _keep(self, piece: StepRecord, steps: list[Step]) -> None:
        if self.tangents:
            self.tangents.follow(self.tracks, steps, self._recorder, self.aim)
        self.pieces.append(replace(piece, contraction=self.control.growth.contraction))
        self.time, lines = piece.end, self.tracks[0].lines
        self._integrals += piece.squares[0] * piece.length / (1 - self.first)
        if self.time >= self._due:  # Newton's method may have gone astray in the step that made the forecast.
            self._forecast = np.fmin(
                self._forecast, np.sqrt(np.fmax(self._peaks, lines.squares(steps[0].end)))
            )
        for track, step in zip(self.tracks, steps, strict=True):
            track.go_on_from(step, self.time in self.context.sudden)
        if piece.length > self.context.jump_length > 0:
            self.rate_squares += lines.squares(steps[0].rates[-1]) * piece.length
        self.work += self.stages * sum(step.iterations for step in steps) * (5e-4 + 2e-7 * lines.size)
        for track in self.tracks:
            self.work += track.factorisations * track.lines.flops / WORK_FLOPS
            track.factorisations = 0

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
        if self.time in self.context.sudden or self.time == 1:
            self._motion = None
        if not (before or self._motion):
            return finer
        if before:
            tree = before.carried_tree(tree, self.time)
            finer = finer and before.carried_tree(finer, self.time)
        gains = (self._motion.velocities if self._motion else 0) - (before.velocities if before else 0)
        rates, series, spaces = [], [], self._lines(tree)
        for track, new in zip(self.tracks, spaces, strict=True):
            gained = drift(new.system, track.series[0], Motion(self.time, edges_of(tree), gains))
            series.append(np.array([track.series[0], *(track.series[1:2] + gained)]))
            rates.append(None if track.rate is None else track.rate + gained)
        self._tracks(spaces, series)
        for track, rate in zip(self.tracks, rates, strict=True):
            track.rate = rate
        return finer
