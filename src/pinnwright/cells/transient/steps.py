"""One step of Radau IIA collocation, by simplified Newton iteration (Hairer and Wanner, Solving Ordinary Differential
Equations II).

The stages' increments Z solve F(t, u + Z, D Z / h) = 0, where D differentiates at the nodes. In D's eigenvectors the
iteration falls apart into one solve with K + (λ/h) M for each eigenvalue λ, and one serves for a conjugate pair. The
factors are kept for as long as they contract. Where one Jacobian cannot serve all the stages, as at a front, the step
takes damped Newton steps with the exact Jacobian of them all.
"""

from __future__ import annotations

from functools import lru_cache, partial

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.cells.sizes import matching_sizes
from pinnwright.cells.tangents import SOLVED_SHARE, corrected, in_stacks
from pinnwright.cells.transient.lines import Lines
from pinnwright.cells.transient.radau import Solve, Span, Step, scheme_of
from pinnwright.errors import Diverged, ProblemError
from pinnwright.language import nodes
from pinnwright.language.calculus import variations
from pinnwright.language.comparisons import has_kinks
from pinnwright.language.nodes import Node
from pinnwright.language.perturbations import STEP, Directions
from pinnwright.problem.law import TIME

MOST_ITERATIONS = 20
# A Jacobian is renewed once the iterations beyond so many have cost as much as new factors would.
FEW_ITERATIONS = 4
PATIENCE, TOO_SLOW = 4, 0.5  # it fails if so many iterations leave more than this share of the correction
RUNAWAY = 30.0  # or if that is this many times the least so far
LEAP = 0.5  # of the solution: after a longer correction, the next tells nothing of the contraction
NEAR_LENGTH = 1.3  # factors serve for a step that is up to this many times longer or shorter
SAME_LENGTH = 1.0001  # likewise for a linear problem, which then needs one iteration
# Other lengths whose factors are kept, for a state with fewer entries than this.
KEPT_LENGTHS, SMALL = 4, 5000
CORRECTION_ROUNDING = 1e-10  # a smaller correction that does not contract is rounding
NO_CORRECTION = 1e-15
CANCELLING = NO_CORRECTION / CORRECTION_ROUNDING  # of the terms of its laws: the least size of an unknown
MOST_COUPLED = 12  # exact Jacobians in one step
# Floating-point operations, or about a second: the most for a factor of all the stages together.
COUPLED_WORK = 3e10
LEAST_DAMPING = 0.01  # with less, a shorter step is cheaper
CONTRACTS = 0.3  # an exact Jacobian is kept while each correction is under this share of the one before


@lru_cache(maxsize=4)
def _traits(roots: tuple[Node, ...], stored: tuple[Node, ...]) -> tuple[bool, bool, bool]:
    """Say whether the Jacobian at one state changes with time, the equations may switch, and anything has a kink."""
    slopes = nodes.walk(slope for root in roots for slope in variations(root).values())
    may_switch = has_kinks(list(roots)) or any("call" in root.ops for root in roots)
    return TIME in set(slopes), may_switch, has_kinks([*roots, *stored])


class Track:
    """One solution on its way through time. `series` is its state, and a few terms of its Taylor series."""

    def __init__(self, lines: Lines, stages: int, series: Array, couples: bool = False):
        self.couples = couples  # whether the last step needed the exact Jacobian
        self.lines, self.scheme, self.series = lines, scheme_of(stages), series
        traits = _traits(tuple(lines.roots), tuple(lines.stored))
        self.changes_with_time, self.may_switch, self._has_kinks = traits
        self._is_constant = lines.is_linear and not (self.changes_with_time or lines.motion)
        self._is_exact = self._is_constant and lines.is_linear_in_the_shift  # so that one iteration is enough
        self._solves: dict[float, Solve] = {}  # by the length of the step that they are for
        self._solve: Solve = np.copy  # the last one that was used
        self._mismatch = 0.0  # of the length that was last asked for
        self._is_stale, self._wasted = True, 0.0
        self.rate: Array = None  # at the end of the last step, if it carries on smoothly
        self._can_couple = stages**3 * lines.factor_work < COUPLED_WORK
        self._is_damped = True  # as the last exact iteration was
        has_auxiliary = lines.on_cells(series[0]).shape[1] > len(lines.groups)
        # A correction that only moves an auxiliary unknown has no length, and yet may switch a law, as at an obstacle.
        self._switches_unseen = self.may_switch and has_auxiliary
        # The second correction may be the first to pass a kink. And the first may only have matched an auxiliary
        # unknown, such as a velocity, to its definition. Their ratio then says nothing of the contraction.
        self._is_ratio_telling = not (self.may_switch or (has_auxiliary and not lines.is_linear))
        self.linearisations = 0
        self.factorisations = 0  # since they were last counted as work

    def go_on_from(self, step: Step, is_sudden: bool) -> None:
        """Stand at the end of a step. If the data jump there, neither its rates nor its Jacobian carry on."""
        self.series, self.rate = (step.end[None], None) if is_sudden else (step.ahead(), step.rates[-1])
        self.lines.go_on_from(step)
        self._is_stale |= is_sudden and not self._is_constant

    def step(self, span: Span, sizes: Array, goal: float) -> Step:
        """Take a step, to a correction of `goal` times the `sizes` of the user's unknowns. Raises Diverged."""
        powers = (span.length * self.scheme.nodes[:, None]) ** np.arange(1, len(self.series))
        guess = Step(span, self.series[0], powers @ self.series[1:])
        guesses = [guess] + [guess._replace(increments=0 * guess.increments)] * (len(self.series) > 1)
        if self._is_constant or not self._can_couple:
            attempts = [(self._simplified, own) for own in [guess] * (not self._is_stale) + guesses]
        else:
            attempts = [(self._simplified, guess)] * (2 - self._is_stale) * (not self.couples)
            dampings = [self._is_damped, not self._is_damped][: 1 + self._has_kinks]
            attempts += [(partial(self._coupled, is_damped=own), guess) for own in dampings]
            attempts += [(self._coupled, own) for own in guesses[1:]]
        for method, own in attempts:
            try:
                return method(own, sizes, goal)
            except (Diverged, ProblemError) as cause:  # The state may have left the range of a table.
                if self._is_constant and isinstance(cause, ProblemError):
                    raise
                self._is_stale = True
        raise Diverged

    def count_as_waste(self, iterations: float) -> None:
        """Count some iterations that a new Jacobian might have saved."""
        self._wasted += iterations
        self._is_stale |= self._wasted > self.lines.renewal_cost and not self._is_constant

    def _linearise(self, guess: Step, stage: int) -> None:
        self._solves, self._wasted, self.linearisations = {}, 0, self.linearisations + 1
        self.lines.linearise(
            guess.states[stage], guess.rates[stage], guess.times[stage], 1 / guess.span.length
        )

    def _length(self, change: Array, squares: Array) -> float:
        """Return the length of a correction, against the mean squares of the unknowns.

        It is NaN if any entry is not finite.
        """
        return float(np.sqrt(np.max(self.lines.squares(change) / squares)) + 0 * change.sum())

    def _squares(self, sizes: Array, state: Array) -> Array:
        """Return the mean squares that a correction is judged against.

        An unknown that a constraint makes of larger ones has their rounding, however small it is.
        """
        found = np.maximum(sizes**2, self.lines.squares(state))
        matching = matching_sizes(self.lines.magnitudes, self.lines.groups, np.sqrt(found))
        found = np.maximum(found, (CANCELLING * matching) ** 2)
        return np.where(found > 0, found, 1.0)

    def _coupled(self, guess: Step, sizes: Array, goal: float, is_damped: bool = True) -> Step:
        """Solve the stages by Newton's method with their exact Jacobian.

        Each correction is damped until the next one by the same factor is smaller. Undamped ones suit a stiff kink.
        """
        self._linearise(step := guess, -1)
        self._is_stale, residuals, damping = True, self.lines.residuals(step), 1.0
        for count in range(1, MOST_COUPLED + 1):
            solve = self._solve = self.lines.coupled_inverse(step)
            change, damping = solve(residuals), min(1.0, 4 * damping)
            squares = self._squares(sizes, step.end - change[-1] * (sizes == 0).any())
            length = self._length(change, squares)
            while not length <= goal:
                clock.check()
                trial = step._replace(increments=step.increments - damping * change)
                following = solve(at_trial := self.lines.residuals(trial))
                contraction = self._length(following, squares) / length
                if not contraction <= (1 - damping / 4 if is_damped else np.inf):
                    if (damping := damping / 3) < LEAST_DAMPING:
                        raise Diverged
                    continue
                step, residuals, change, length = trial, at_trial, following, contraction * length
                if contraction > CONTRACTS and length > goal:
                    break
            else:
                step = step._replace(increments=step.increments - change, iterations=count + 1)
                residuals = self.lines.residuals(step) if self._switches_unseen else residuals
                if not self._switches_unseen or self._length(solve(residuals), squares) <= goal:
                    self.couples, self._is_damped = count > 1, is_damped
                    return step
        raise Diverged

    def _prepare(self, guess: Step) -> Solve:
        """The solve for all the stages. Those of a few lengths are kept, where they are small and stay exact."""
        span, self._solve = guess.span, np.copy  # so that old factors can be freed
        if self._is_stale:
            self._linearise(guess, len(self.scheme.nodes) // 2)
            self._is_stale = False
        reach = SAME_LENGTH if self._is_constant else NEAR_LENGTH
        length = next((own for own in self._solves if 1 / reach < span.length / own < reach), None)
        if length is None:
            kept = KEPT_LENGTHS * (self._is_constant and self.lines.size < SMALL)
            self._solves = dict(list(self._solves.items())[max(0, len(self._solves) - kept) :])
            length = span.length
            inverses = [self.lines.inverse(own / length) for own in self.scheme.shifts.tolist()]
            self.factorisations += len(inverses)
            self._solves[length] = partial(self.scheme.solved, inverses)
        self._mismatch = abs(span.length / length - 1)
        self._solve = self._solves[length]
        return self._solve

    def tangent_step(self, step: Step, start: Array, directions: Directions, goal: float) -> Step | None:
        """The derivative of the step that was just taken, from that of its (directions, size) start.

        Its states hold one direction after another.
        """
        guess = np.zeros((len(start), *step.increments.shape))

        def misses(increments: Array) -> Array:
            found = np.empty(increments.shape)
            for some in in_stacks(len(start), step.increments.size):
                own = step._replace(
                    start=step.start + 1j * STEP * start[some],
                    increments=step.increments + 1j * STEP * increments[some],
                )
                found[some] = self.lines.residuals(own, directions.picked(some)).imag / STEP
            return found

        is_exact = self._is_exact and self._mismatch < SOLVED_SHARE * goal
        found = corrected(misses, self._solve, guess, goal, is_exact)
        if found is None and self._can_couple:
            found = corrected(misses, self.lines.coupled_inverse(step), guess, goal, False)
        return None if found is None else step._replace(start=start.ravel(), increments=np.hstack(found))

    def _left(self, lengths: list[float], is_fresh: bool) -> float:
        """Return the error that is left after corrections of these lengths.

        An old Jacobian may be far stiffer than the true one. Its corrections are then small, but do not contract.
        """
        if len(lengths) == 1:
            is_known = (is_fresh or lengths[0] < NO_CORRECTION) and not self._switches_unseen
            return lengths[0] if is_known else np.inf
        before, last = lengths[-2:]
        if self._switches_unseen:
            return max(before, last)
        rest = last / max(before - last, NO_CORRECTION)  # the sum of a geometric series, over its last term
        if len(lengths) == 2 and self._is_ratio_telling and before < LEAP:
            return last * 2 * rest
        return last * float(np.clip(rest, 1.0, MOST_ITERATIONS))

    def _simplified(self, guess: Step, sizes: Array, goal: float) -> Step:
        """Solve the stages by the simplified Newton iteration.

        Anderson's acceleration makes up for a Jacobian that is wrong at a few points, as at a front.
        """
        is_fresh = self._is_stale or self._is_constant
        lines, solve, step = self.lines, self._prepare(guess), guess
        plain: list[Array] = []  # the iterates without it
        measured: list[Array] = []  # their scaled corrections
        lengths: list[float] = []
        for iterations in range(1, MOST_ITERATIONS + 1):
            clock.check()
            change = solve(lines.residuals(step))
            plain.append(step.increments - change)
            if iterations == 1:
                # A steep law may throw any stage far off but the one whose Jacobian is taken.
                squares = self._squares(sizes, guess.start + plain[0][len(change) // 2])
            lengths.append(length := self._length(change, squares))
            if not np.isfinite(length):
                break
            contraction = length / lengths[-2] if iterations > 1 and lengths[-2] else 0.0
            is_exact = self._is_exact and (CORRECTION_ROUNDING + self._mismatch) * length < goal
            is_rounding = contraction > TOO_SLOW and length < CORRECTION_ROUNDING
            if is_exact or is_rounding or self._left(lengths, is_fresh) <= goal:
                self.count_as_waste(max(0, iterations - FEW_ITERATIONS))
                return guess._replace(increments=plain[-1], iterations=iterations)
            has_stalled = iterations > PATIENCE and length > TOO_SLOW * lengths[-1 - PATIENCE]
            if has_stalled or length > RUNAWAY * min(lengths):
                break
            weights = np.sqrt(lines.shares[:, None] / squares)[..., None]
            measured.append((lines.on_cells(change)[:, :, : len(sizes)] * weights).ravel())
            mixing = np.linalg.lstsq(np.diff(measured, axis=0).T, measured[-1], rcond=CORRECTION_ROUNDING)[0]
            step = step._replace(increments=plain[-1] - np.tensordot(mixing, np.diff(plain, axis=0), 1))
        raise Diverged
