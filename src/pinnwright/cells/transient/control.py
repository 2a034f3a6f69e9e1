"""The control of a pass's steps: their goals, their errors in time and their lengths.

A step whose highest Legendre coefficient in time is e, against a goal g, is followed by one (g/e)^(1/s) times as long,
for s stages. Pulses in the data, modes that grow and cells that move may ask for less.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.estimate import FASTEST
from pinnwright.cells.resonance import PHASE
from pinnwright.cells.transient.context import MarchContext
from pinnwright.cells.transient.lines import Lines
from pinnwright.cells.transient.motion import Motion
from pinnwright.cells.transient.radau import Span, Step
from pinnwright.cells.transient.records import StepRecord
from pinnwright.cells.transient.steps import Track
from pinnwright.cells.transient.unstable_modes import Growth

FIRST_LENGTH, LONGEST, SHORTEST = 5e-3, 0.25, 1e-13  # of a step, in unit time
SHORTEST_ORDINARY = 1e-15  # with no space, where only the rounding of the time limits it
SAFETY = 0.88  # on the length at which a step would just meet its goal
# The least and the most by which a step is lengthened. A smaller gain is not worth new factors.
GROWING = 1.6, 5.0
LENGTHS = 2 ** (1 / 3)  # Each is a power of this, so that factors can serve again.
SHRINKING = 10.0  # the most by which one is shortened
OVERSTEP = 1.5  # times the length that a growing mode allows: a step that is no longer is kept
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
# For so many of the shortest steps the goal is the loosest, since the narrowest tiles are wider than the layer.
FLEETING = 30
# Where modes grow, the goal is this share of the distance that they have made of earlier errors, up to so many aims.
AMPLIFIED_SHARE, MOST_LOOSENED = 0.3, 10.0
AT_REST = 1e-9  # of an unknown: a smaller change in one step may be rounding
# A solution that has changed by under this share in so many short steps is at rest. They cost more than a measurement.
STILL, RESTING_STEPS = 3e-3, 6
UNRESOLVED = 0.6  # the highest degree in time over the one before, in a step that follows nothing


@dataclass(eq=False)
class _Rest:
    """A state that the solution has stayed near, with the growth that was measured there."""

    lines: Lines
    state: Array
    steps: int = 0  # that the guard has kept short since
    growth: Growth | None = None


@dataclass(eq=False)
class StepControl:
    """Chooses the steps of one pass."""

    context: MarchContext
    aim: float
    stages: int
    length: float = FIRST_LENGTH  # of the next step, unless something cuts it short

    def __post_init__(self) -> None:
        problem, directions = self.context.problem, self.context.run.directions
        self.evolution = problem.evolution
        waves = directions.finest[-1] * abs(problem.frame.scale[-1]) if directions else 0.0
        self._longest = self._allowed = min(LONGEST, PHASE * self.stages / 2 / (waves or 1e-300))
        self.shortest = SHORTEST_ORDINARY if self.context.is_ordinary else SHORTEST
        self._ceiling = np.inf  # since Newton's method last failed
        self._speeds = np.zeros(self.evolution.count)  # the largest so far
        self._swings = np.ones(self.evolution.count)  # the change that each makes in a step, over its unknown
        self._stiffness = 0.0  # the largest so far
        self._linearised: tuple[Lines, int] | None = None
        self._rest: _Rest | None = None
        self.growth = Growth(0.0, 0.0, 0.0, np.zeros((1, 0)))

    def next_stop(self, time: float) -> float:
        return float(self.context.stops[np.searchsorted(self.context.stops[:-1], time, "right")])

    def span(self, time: float, motion: Motion | None) -> Span:
        """Return the span of the next step. The last few steps before a stop are made equal."""
        stop = self.next_stop(time)
        for_motion = motion.longest_step if motion else np.inf
        length = min(self.length, self.context.pulses.latest_end(time) - time, for_motion)
        length = LENGTHS ** np.floor(np.log(length) / np.log(LENGTHS) + 1e-9)
        count = np.ceil(0.97 * (stop - time) / length)
        end = stop if count <= 1 else time + (length if count > 4 else (stop - time) / count)
        margin = self.context.problem.frame.clearance + 2e-16
        return Span(time, end, max(end - margin, (time + end) / 2) if end == stop else end)

    def goal(self, start: float, end: float) -> float:
        """Return the relative error that a step may have, which is more soon after a sudden moment."""
        since = end - self.context.sudden[np.searchsorted(self.context.sudden, start, "right") - 1]
        if self.context.is_undamped or self.context.are_jumps(since):
            return self.aim
        loose = LOOSEST if since < FLEETING * self.shortest else self.aim * (EARLY / since) ** 0.5
        return max(self.aim, min(loose, LOOSEST))

    def is_early(self, start: float, end: float) -> bool:
        return self.goal(start, end) > self.aim

    def amplified_goal(self, last: StepRecord, sizes: Array) -> float:
        """Return the goal that suits the errors so far, if modes grow. A far smaller new error would not count."""
        if not self.growth.rate:
            return 0.0
        own, distance = np.sqrt(last.squares[:2, self.evolution.is_stored])
        relative = np.nan_to_num(distance / np.maximum(own, sizes[self.evolution.is_stored])).max()
        return min(AMPLIFIED_SHARE * float(relative), MOST_LOOSENED * self.aim)

    def error(self, main: Track, step: Step, sizes: Array, is_abrupt: bool) -> float:
        """Return the size of a step's highest degree in time.

        If that is not well under the one before, the step has damped some oscillation that it cannot follow, whose
        whole height is then lost. Where the laws may switch or are abrupt, what precedes the first stage counts too.
        """
        lines = main.lines
        before, highest = self._highest_degrees(lines, step) / sizes
        if main.rate is None and self._may_leap(step.span, highest):
            highest = np.minimum(highest, np.sqrt(lines.squares(step.inner_modes()[-2])) / sizes)
        has_memory = self.evolution.velocities or self.context.has_nonlinear_capacity
        if (main.may_switch or (is_abrupt and has_memory)) and main.rate is not None:
            unseen = np.abs(step.unseen_start(main.rate))
            unseen += np.abs(step.modes()[-1]) * (self.context.is_ordinary and main.may_switch)
            on_cells = lines.on_cells(unseen)
            for (j, order), number in self.evolution.numbers.items() if is_abrupt else ():
                # A velocity's error lasts for the span, or until the unknown has changed by its own size.
                speed = np.abs(lines.on_cells(step.end)[:, number]).max() / sizes[j]
                on_cells[:, j] += on_cells[:, number] * (order > 0) / max(1.0, speed)
            highest = np.maximum(highest, np.sqrt(lines.squares(unseen)) / sizes)
        if self.context.is_ordinary:
            highest = np.maximum(highest, self._in_velocities(step))
        height = 2 * np.sqrt(2 * self.stages + 1) if self.context.errors_last else 1.0
        share = np.clip(np.nan_to_num(highest / before) / UNRESOLVED, 0, 1) ** 2
        return float((highest * np.maximum(1, height * share))[self.evolution.is_stored].max())

    def _highest_degrees(self, lines: Lines, step: Step) -> Array:
        """Return the sizes of each unknown's two highest degrees in time, the lower first.

        A wave's may lie in its velocity, as its phase has it. So that counts too, over the wave's own frequency.
        """
        modes = step.modes()[-2:]
        squares, of_velocities = lines.squares(modes), np.zeros_like(modes)
        for j, number in () if self.context.is_ordinary else self.context.velocities.items():
            lines.on_cells(of_velocities)[:, :, j] = lines.on_cells(modes)[:, :, number]
        speeds = lines.squares(of_velocities)
        return np.sqrt(np.fmax(squares, speeds * squares.sum(axis=0) / speeds.sum(axis=0)))

    def _may_leap(self, span: Span, highest: Array) -> bool:
        """Say whether the state may leap to meet its constraints in a step, which no shorter step would then follow.

        It does so a little on new cells. At a sudden load it may leap far, as a soil does before it drains; the step
        must then be too short to count in the mean square. An impulse's own step is still followed.
        """
        is_slight = not self.evolution.is_stored.all() and highest[self.evolution.is_stored].max() < LOOSEST
        is_brief = span.length < max(self.aim**2, FLEETING * self.shortest)
        return is_slight or (is_brief and not self.context.jump_length)

    def _in_velocities(self, step: Step) -> Array:
        """Return the highest degree of each ordinary unknown's velocity, over the most that this has been.

        A long step would damp a small swing about a large offset, which may be what is asked about, or may grow.
        """
        found, speeds = np.zeros(self.evolution.count), np.abs(step.states).max(axis=0)
        for j, number in self.context.velocities.items():
            self._speeds[j] = max(self._speeds[j], speeds[number])
            size = max(self._speeds[j], AT_REST * speeds[j] / step.span.length)
            self._swings[j] = size * step.span.length / (speeds[j] or 1.0)
            found[j] = abs(step.modes()[-1, number]) / (size or 1.0)
        return found

    def _longest_for_others(self, lines: Lines, step: Step, allowed: Array) -> float:
        """Return the longest next step that suits the unknowns with no rate.

        They keep a step from growing, but never reject one: a pressure jumps at a change of cells, and more in a
        shorter step.
        """
        if self.evolution.is_stored.all():
            return np.inf
        highest = np.sqrt(lines.squares(step.inner_modes()[-2])) / allowed
        error = FASTEST * float(highest[~self.evolution.is_stored].max(initial=1e-30))
        factor = error ** (-1 / (self.stages - 1))
        return step.span.length * (factor if factor > GROWING[0] else 1.0)

    def solved_to(self, main: Track, goal: float, length: float) -> float:
        """How far Newton's method goes in a step of this length.

        Beside a kink, the Jacobian of a stiff branch understates the corrections that the other branch needs. At a
        front or in a flow the method is too slow to go further for a mode that grows. A small swing about an
        offset is solved to a share of itself. Where an ordinary unknown's capacity changes, what is left while that
        is large grows as it falls.
        """
        goal = np.clip(LEAST_SOLVED / SOLVED_SHARE, goal * min(1.0, self._swings.min()), goal)
        closely = min(SOLVED_SHARE * goal, max(UNDER_GROWTH * goal, LEAST_SOLVED))
        if self.context.has_nonlinear_capacity:
            return closely
        if main.may_switch:
            damping = np.inf if self.context.has_kinks_on_walls else 1 + self._stiffness * length
            return float(np.clip(LEAST_SOLVED, SOLVED_SHARE * goal / damping, SOLVED_SHARE * goal))
        laws = None if self.context.is_ordinary else self.context.equations.laws
        has_fronts = laws and (laws.is_advected or self.context.equations.storages)
        return closely if self.growth.rate and not has_fronts else SOLVED_SHARE * goal

    def measure_growth(self, tracks: Sequence[Track], step: Step, sizes: Array) -> None:
        """Find what the growing modes need, if the solution has been linearised anew or has come to rest."""
        main, lines, rest = tracks[0], tracks[0].lines, self._rest
        if is_fresh := self._linearised != (lines, main.linearisations):
            self._linearised = lines, main.linearisations
            self.growth = Growth.of(self.context, lines, 1 / step.span.length)
            self._stiffness = max(self._stiffness, self.growth.stiffness)
        still = (STILL * sizes) ** 2
        if not (rest and rest.lines is lines and (lines.squares(step.end - rest.state) < still).all()):
            rest = self._rest = _Rest(lines, step.end)
        rest.steps += self._allowed < min(self._longest, OVERSTEP * step.span.length)
        is_steady = not (self.context.is_undamped or main.changes_with_time)
        if is_steady and rest.steps >= RESTING_STEPS and is_fresh and not rest.growth and self.growth.rate:
            rest.growth = self.growth.measured(lines, step.end, sizes, self.context.rng)
        growth = rest.growth or self.growth
        self._allowed = min(self._longest, growth.longest_step([own.scheme for own in tracks], self.aim))

    def rejects(self, span: Span, error: float) -> bool:
        """Whether a step with this error, over its goal, must be taken again. If so, the next is shorter."""
        if error <= 1 and span.length <= OVERSTEP * self._allowed:
            return False
        factor = max(SAFETY * error ** (-1 / self.stages), 1 / SHRINKING) if error > 1 else 1.0
        self.length = min(span.length * factor, self._allowed)
        return True

    def fail(self, span: Span) -> None:
        """Shorten a step in which Newton's method failed, or a guard objected."""
        self.length = self._ceiling = span.length / FAILED

    def accept(self, main: Track, step: Step, error: float, allowed: Array) -> None:
        """Choose the length that follows a step. `allowed` is the error that each unknown may have."""
        factor = min(SAFETY * max(error, 1e-30) ** (-1 / self.stages), GROWING[1])
        if factor < SAFETY**0.5 or (factor > GROWING[0] and step.iterations < MANY_ITERATIONS):
            self.length = max(step.span.length * factor, self.length * (factor > 1))
        self._ceiling *= RECOVERY
        if self._allowed < min(self.length, self._longest):
            main.count_as_waste(WASTED_BY_GUARD)  # Only a new Jacobian can show that the growth has ceased.
        for_others = self._longest_for_others(main.lines, step, allowed)
        self.length = min(self.length, self._allowed, self._ceiling, for_others)
