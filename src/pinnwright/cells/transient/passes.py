"""A problem in time: passes with ever smaller aims until one is within the tolerance, and the result."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.estimate import BAR_SAFETY, DRIFTING, FASTEST, ROUNDING, SAFETY, extrapolation
from pinnwright.cells.sizes import TINY, judged_sizes
from pinnwright.cells.steady.refinement import CHEAP
from pinnwright.cells.steady.result import TOO_SHARP, across_interfaces, free_mode_notes, unseen_parts
from pinnwright.cells.transient.context import LOWER, MarchContext
from pinnwright.cells.transient.march import Pass
from pinnwright.cells.transient.records import LEVEL_SHARE, NOISES, StepRecord
from pinnwright.cells.transient.slabs import Slab, Slabs, in_time_alone
from pinnwright.clock import OutOfTime, until
from pinnwright.contract import MARGIN, Result, Run
from pinnwright.errors import Diverged, quote
from pinnwright.fields.composite import together
from pinnwright.linalg.team import now
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field
from pinnwright.problem.section import moments_of
from pinnwright.resuming import kept_position
from pinnwright.verification.evidence import TOO_SMALL, Evidence
from pinnwright.verification.report import Uncertainty
from pinnwright.verification.stops import Reason

# Of the tolerance, by dimension. Errors may grow, and with few dimensions digits are cheap.
FIRST_AIM = {0: 0.03, 1: 0.3, 2: 0.8, 3: 0.65}
NEXT_AIM = 0.5  # of the aim that would just have met the tolerance
LEAST_FALL = 0.3  # of the last aim: the most that the next one is
MOST_GAIN = 1e3  # by which the aim falls from one pass to the next
# The same after one that missed, by dimension. An error far above its aim says little of what a finer pass will have.
MISSED_GAIN = {0: 1e3, 1: 1e3, 2: 25.0, 3: 8.0}
LOST_GAIN = {0: 100.0, 1: 100.0, 2: 8.0, 3: 4.0}  # and after one that was lost, by dimension
ROUGH_AIM = 4e-3  # of the first pass if a shock may form, which then takes at most about a hundred steps
SHOCK_FALL = 0.12  # of the last aim, at least, after a pass with a shock
LEAST_AIM, MOST_PASSES = 1e-13, 7
FURTHER = 1.05  # a pass that was lost is repeated for as long as that takes it so much further
SLIGHT_WORK = 1.5  # or while it takes less work than this, which is about a second
DEARER = 8.0  # times the work of a pass: about that of one with three more digits
WORTH_MORE = 3.0  # times as much work may go into those digits, if no pass has yet aimed at them
MOST_IN_A_STEP = 1.5  # of those factors; two distances may be alike at one moment by chance
# The error across a shock was 1.7 to 3.5 times the first distance, whatever the second was. Where an ordinary equation
# switches within a step, all three solutions err about as much, and it was 0.1 to 5 times.
AT_A_JUMP = 3.2
AT_A_KINK = 1.0  # the least factor where the laws bend with an unknown, so that each degree gains little
# Of a step's highest degree, in a bar, with such laws. At a kink in time the degrees beyond it add up, and all three
# solutions round the kink alike.
KINK_TAIL = 2.0
# Of a cell's highest degree, in a bar. It exceeds a steady one's: a front was rougher before.
NOISE_SHARE = 0.55
# Of a noise: its slope within a step, as a Legendre coefficient. Less left bars of rates too narrow.
TILT = 0.4
VARYING_SHARE = 0.03  # of an unknown's variation about its mean: the largest error that leaves it a digit
OFFSET = 0.1  # of its size: an unknown that varies by more has no offset to speak of
# A variation is not looked after if it is under this share of the tolerance, or lost in the difference of two squares.
FAINTEST, MEAN_ROUNDING = 1e-3, 1e-7
MOST_LOST = 100.0  # times a distance: one that has fallen further is no longer shaped like the error
SURVEY = 20_000  # points
BASIS = (
    "The distance to two solutions of lower degree in space and in time, which took the same steps from the start, "
    "extrapolated. Each unknown is judged against its own size."
)
SHOCK = "A shock forms. It is spread over a width of about {:.2g}, which the estimate counts."
UNCONSERVED = (
    "The speed of a shock is not defined by a system that multiplies slopes by unknowns. Write each equation as a "
    "conservation law, as in `diff(h*u, t) + diff(h*u^2 + g*h^2/2, x) = 0`."
)
FLASH = "At t = {:.6g} the data change for too small a share of the span to follow."


@dataclass(frozen=True, eq=False)
class PassOutcome:
    """A pass with the reason why it ended, and the estimate of its error."""

    own: Pass
    reason: Reason

    @cached_property
    def squares(self) -> Array:
        """Return the (5, pieces, unknowns) mean squares that the steps have recorded."""
        return np.stack([piece.squares for piece in self.own.pieces], axis=1)

    @cached_property
    def weights(self) -> Array:
        """Return each step's share in the mean squares, as (pieces, unknowns).

        A pressure is not judged just after a sudden moment, where it may be as large as 1/√t or a delta.
        """
        pieces, is_multiplier = self.own.pieces, self.own.context.problem.statement.structure.is_multiplier
        is_early = np.array([self.own.control.is_early(piece.start, piece.end) for piece in pieces])
        found = np.diff(self.own.ends)[:, None] * ~np.outer(is_early & ~is_early.all(), is_multiplier)
        return found / found.sum(axis=0)

    @cached_property
    def norms(self) -> Array:
        """Return the (5, unknowns) root mean squares of what each step records, over the time that was reached."""
        return np.sqrt((self.weights * self.squares).sum(axis=1))

    @cached_property
    def sizes(self) -> Array:
        return judged_sizes(self.norms[0], self.norms[-1], self.own.context.run.tol)

    @cached_property
    def factors(self) -> Array:
        """Return the (pieces, companions, unknowns) ratios of the error to each distance.

        A step takes the whole pass's, or its own if they are larger, since a stretch in which errors fall slowly with
        the degree may be short.
        """
        each = np.minimum(_factors(*np.sqrt(self.squares[1:3])), MOST_IN_A_STEP)
        found = np.maximum(_factors(*self.norms[1:3, None]), each)
        if self.has_shock or (self.own.context.is_ordinary and self.own.context.has_kinks):
            return found * AT_A_JUMP / found[:, :1]
        return found * np.maximum(1.0, AT_A_KINK * self.own.context.has_kinks / found[:, :1])

    @cached_property
    def error(self) -> float:
        squares = self.weights * (self.factors[:, 0] * self.distances) ** 2
        distance = (np.sqrt(squares.sum(axis=0)) / self.sizes).max()
        predicted = (self.norms[3] / self.sizes).max()
        return float(SAFETY * max(distance, predicted) + self.floor)

    @cached_property
    def needed_error(self) -> float:
        """Return the relative error at which the part of each unknown that varies about its mean has a digit.

        Where errors last, all three solutions may else damp a small pulse on a large offset, as of sound in air.
        """
        own, context = self.own, self.own.context
        if own.context.is_ordinary or not context.errors_last:
            return np.inf
        means = (self.weights * [piece.means for piece in own.pieces]).sum(axis=0)
        squares = self.norms[0] ** 2 - means**2 @ context.problem.setting.groups
        varying = np.sqrt(squares.clip(0)) / self.sizes
        counts = own.evolution.is_stored & (self.sizes == self.norms[0])
        counts &= (max(FAINTEST * context.run.tol, MEAN_ROUNDING) < varying) & (varying < OFFSET)
        return float(VARYING_SHARE * varying[counts].min(initial=np.inf))

    def meets(self, tol: float) -> bool:
        """Say whether it covers the span, with an error that is within a tolerance and leaves each unknown a digit."""
        return self.own.time == 1 and self.error <= MARGIN * min(tol, self.needed_error)

    @property
    def errors_so_far(self) -> Array:
        """For each step, the largest relative error up to it, but no more than the whole pass has."""
        own, distance, _, predicted, _ = np.maximum.accumulate(self.squares, axis=1)
        squares = np.maximum(distance, predicted) / own
        return np.fmin(self.error, SAFETY * np.sqrt(np.fmax.reduce(squares, axis=1)))

    @cached_property
    def distances(self) -> Array:
        """Return each step's distances from the first companion, as (pieces, unknowns).

        Where errors last, a distance falls only with the envelope of the solution. Else the solution may have lost
        what a companion lost sooner, or their errors may have met by chance. Equations that contract, and do not
        ring, may take it down to its root mean square so far: at a sudden transition, a slight delay is a large
        distance for a moment.
        """
        own, found = np.sqrt(self.squares[:2])
        if self.own.context.errors_last and not self.has_shock:
            envelope = np.maximum.accumulate(own[::-1])[::-1]
            kept = np.fmin(1.0, envelope[1:] / envelope[:-1]) * self.own.evolution.is_stored
            lengths = np.diff(self.own.ends)[:, None]
            so_far = np.sqrt(np.cumsum(lengths * found**2, axis=0) / np.cumsum(lengths, axis=0))
            for i, (piece, following) in enumerate(itertools.pairwise(self.own.pieces)):
                if not self.own.control.is_early(piece.start, piece.end):
                    shrunk = found[i] * np.exp(-following.contraction * following.length)
                    found[i + 1] = np.maximum(found[i + 1], kept[i] * np.clip(so_far[i], shrunk, found[i]))
        return found

    @property
    def floor(self) -> float:
        """What rounding leaves, and the delay of a jump. Rounding its ends changes a short pulse's strength."""
        own, spans = self.own, np.diff(self.own.context.sudden)
        shortest, setting = spans[~own.context.are_jumps(spans)].min(initial=1.0), own.context.problem.setting
        rate = (np.sqrt(own.rate_squares) / self.sizes * own.evolution.is_stored).max()
        rounding = ROUNDING * len(own.pieces) ** 0.5 + 2 * setting.frame.grain / shortest
        return float(rounding + own.context.jump_length * rate + setting.faceting)

    @property
    def has_shock(self) -> bool:
        return any(piece.shock_width for piece in self.own.pieces)

    def is_better_than(self, other: PassOutcome) -> bool:
        return (-self.own.time, self.error) < (-other.own.time, other.error)


def _factors(first: Array, second: Array) -> Array:
    """Return the error over each of two companions' (pieces, unknowns) distances."""
    factor = extrapolation(first, second)
    return np.stack([factor, factor * np.fmin(1.0, first / second)], axis=1)


def march(problem: Problem, run: Run, rng: np.random.Generator, watch: Callable[[Pass], None]) -> Result:
    """Solve a problem in time, by passes with ever smaller aims.

    Raises OutOfTime, or Diverged, if not one step is finished.
    """
    with until(run.cutoff):
        context = MarchContext(problem, run, rng, watch)
    dim = 0 if context.is_ordinary else problem.setting.space_dim
    enough = run.enough or run.tol
    wanted = FIRST_AIM[dim] * (enough if dim > 1 else run.tol)
    best, at, is_dear = None, kept_position(run, rng, "steps"), False
    aim, surplus = (at.aim, at.surplus) if at else (max(wanted, ROUGH_AIM * context.may_form_shocks), 0)
    for _ in range(MOST_PASSES):
        started = now()
        is_enough = best is not None and best.meets(enough)
        is_optional = bool(dim and run.enough) and (is_enough or aim == wanted < FIRST_AIM[dim] * enough)
        may_crawl = not (best and best.has_shock)
        own = Pass(
            context, max(aim, LEAST_AIM), may_crawl=may_crawl, is_optional=is_optional, surplus=surplus
        )
        if best and best.own.time == 1:
            own.sizes = best.norms[0]
        regrew = context.regrows
        last, at = PassOutcome(own, own.run(at)), None
        reason, reached = last.reason, best.own.time - own.first if best and best.reason != "enough" else 0.0
        if own.pieces and (best is None or last.is_better_than(best)):
            best = last
        if context.regrows and not regrew:  # The same aim now holds for each step's own size.
            continue
        # A sudden transition looks like a blow-up until it is passed, and it may be cheap to find out.
        is_cheap = not dim or own.work < SLIGHT_WORK
        is_further = own.time - own.first > FURTHER * reached
        may_gain = is_further or reached == 1 - own.first or is_cheap
        if reason == "lost" and aim > LEAST_AIM and own.pieces and may_gain:
            # Errors grow so much that a higher order is cheaper than finer cells.
            aim, surplus = (aim * SHOCK_FALL, 0) if last.has_shock else (aim / LOST_GAIN[dim], int(dim > 1))
        elif reason == "diverged" and dim and is_cheap and is_further:
            aim *= LEAST_FALL  # Newton's method may have failed only for want of cells at a sharp front.
        elif reason == "enough" and not is_enough:
            wanted, is_dear = FIRST_AIM[dim] * enough, True
            aim = wanted
        elif reason or last.meets(run.tol):
            break
        elif isinstance(following := _next_aim(last, dim, wanted, is_dear, now() - started), float):
            aim = following
        else:
            reason = following
            break
    else:
        reason = reason or "stall"
    if best is None:
        if reason == "memory":
            raise MemoryError
        raise {"time": OutOfTime, "interrupt": KeyboardInterrupt}.get(reason, Diverged)
    # If a pass has reached the end, the solution exists, and only a stricter pass has failed.
    has_reached_the_end = best.own.time == 1
    return _result(replace(best, reason="stall" if has_reached_the_end and reason == "diverged" else reason))


def _next_aim(last: PassOutcome, dim: int, wanted: float, is_dear: bool, seconds: float) -> float | Reason:
    """Return the aim of the next pass after one that covered the span and missed the tolerance, or why none follows.

    With no `tol`, the error that is enough comes first. More digits follow unless they are dear, as an earlier pass may
    have found.
    """
    run, aim = last.own.context.run, last.own.aim
    budget = CHEAP * (WORTH_MORE if wanted > run.tol else 1.0)
    is_dear |= last.has_shock or (aim <= wanted and DEARER * last.own.work > budget)
    is_enough = last.meets(run.enough or run.tol)
    if is_enough and is_dear:
        return "enough"
    goal = min(run.tol if is_enough else run.enough or run.tol, last.needed_error)
    if aim <= LEAST_AIM or last.floor > MARGIN * goal:
        return "rounding"
    if last.has_shock:
        # The steps grow in number as the aim's inverse square, or as its inverse on cells that follow the shock.
        has_moved = any(piece.motion for piece in last.own.pieces)
        affordable = (2 * seconds / max(run.seconds_left, seconds)) ** (1.0 if has_moved else 0.5)
        fall = max(SHOCK_FALL, min(NEXT_AIM, NEXT_AIM**0.5 * goal / last.error), affordable)
        return float(aim * fall) if fall < NEXT_AIM**0.5 else "shock"
    if run.seconds_left < 1.3 * seconds:
        return "time"
    if aim > wanted:  # It only looked for a shock.
        return float(min(wanted, LEAST_FALL * aim))
    most = MOST_GAIN if is_enough else MISSED_GAIN[dim]
    return float(aim * max(1 / most, min(LEAST_FALL, NEXT_AIM * goal / last.error)))


def _result(outcome: PassOutcome) -> Result:
    """Turn the best pass into a result, with its error fields, doubts and notes."""
    own, problem = outcome.own, outcome.own.context.problem
    pieces, setting = own.pieces, problem.setting
    build = _in_time_alone if setting.is_ordinary else _slabs
    fields, spreads = zip(*(build(outcome, j) for j in range(setting.count)), strict=True)
    parts = [piece.length * (piece.squares[1] / outcome.sizes**2).max() for piece in pieces]
    worst = pieces[-1 if own.time < 1 else int(np.argmax(parts))]
    is_astir = any(np.any(getattr(piece.functions, "coefficients", piece.functions)) for piece in pieces)
    unseen = [*own.context.pulses.unfollowed, *filter(None, [own.unseen])]
    doubts = [TOO_SHARP.format(quote(text)) for text in unseen]
    doubts += [TOO_SMALL] * bool(is_astir and outcome.norms[0].max() < TINY)
    doubts += [FLASH.format(problem.frame.user_time(time)) for time in moments_of(problem).flashes[:1]]
    notes = list[str]()
    if not setting.is_ordinary:
        mesh = own.context.mesh(own.context.base[0], own.degree)
        of_jumps, notes = across_interfaces(own.context, mesh)
        doubts += [*of_jumps, *own.context.equations.laws.doubts, *unseen_parts(own.context, mesh)]
        if outcome.has_shock:
            notes.append(SHOCK.format(max(piece.shock_width for piece in pieces)))
            doubts += [UNCONSERVED] * (own.context.equations.laws.has_products and setting.count > 1)
        notes += free_mode_notes(own.context, outcome.sizes > 10 * outcome.norms[0])
    points = setting.scatter(SURVEY)
    points[:, -1] = own.first + (points[:, -1] - own.first) * (own.time - own.first) / (1 - own.first)
    size = 1.0 if not problem.is_linear_scalar else float(outcome.sizes[0])
    evidence = Evidence(
        error=outcome.error * size * is_astir,
        size=size,
        uncertainty=Uncertainty(together(spreads)),
        checks=[],
        basis=BASIS,
        stopped=outcome.reason,
        doubts=tuple(doubts),
        follows_seams=True,
        reached=own.time,
        largest=f"The error is largest around {setting.describe(worst.place)}.",
        survey=(points, np.full(len(points), 1 / len(points))),
    )
    cells = sum(piece.cells for piece in pieces)
    functions = 1 if setting.is_ordinary else pieces[0].functions.coefficients.shape[-1]
    description = {
        "units": cells * functions * own.stages * setting.count,
        "cells": cells,
        "slabs": len(pieces),
        "degrees": [own.degree or own.stages] * 2,
        "device": "cpu",
    }
    tangents = own.tangents.finished(own.ends, [piece.motion for piece in pieces]) if own.tangents else None
    return Result(together(fields), description, tuple(notes), evidence=evidence, tangents=tangents)


def _bar_factors(outcome: PassOutcome, unknown: int, others: list[float]) -> Array:
    """Return each step's factors on an unknown itself, on its two distances, and on its other error fields."""
    shares = DRIFTING * outcome.errors_so_far / BAR_SAFETY + outcome.floor
    measured = np.sqrt(outcome.squares[1, :, unknown])
    # On cells, the distances also stand for what all three solutions may have lost.
    lost = np.nan_to_num(outcome.distances[:, unknown] / measured, nan=1.0).clip(1, MOST_LOST)
    of_distances = outcome.factors[..., unknown] * (1.0 if outcome.own.context.is_ordinary else lost[:, None])
    found = np.column_stack([shares, of_distances, np.tile(others, (len(shares), 1))])
    return found * SAFETY * BAR_SAFETY * found.shape[1] ** 0.5


def _slabs(outcome: PassOutcome, unknown: int) -> tuple[Field, Field]:
    """One unknown, and the bundle of its errors, whose root mean square gives any bar.

    Those are a share of itself; the two distances; its highest degree in time, held still, since the distances may
    vanish at any one moment; and the noises, since they may at any one place. Those rise or fall within a step, so that
    they count in the bar of a rate too.
    """
    own = outcome.own
    of_highest = KINK_TAIL if own.context.has_kinks else FASTEST
    factors = _bar_factors(outcome, unknown, [of_highest] + [NOISE_SHARE] * NOISES)
    modes, corners = own.stages + 1, own.context.corners
    profiles = np.zeros((factors.shape[1], len(LOWER) * modes + NOISES, modes))
    for i in range(len(LOWER)):
        profiles[i, i * modes : (i + 1) * modes] = np.eye(modes)
    profiles[len(LOWER), modes - 1, 0] = 1.0
    profiles[-NOISES:, -NOISES:, 0], identity = np.eye(NOISES), np.eye(modes)
    profiles[-NOISES:, -NOISES:, 1] = np.diag(np.resize([TILT, -TILT], NOISES))

    def slab(piece: StepRecord, some: slice, profiles: Array) -> Slab:
        functions = replace(piece.functions[some, unknown], corners=corners.ends[corners.is_reentrant])
        return Slab(piece.start, piece.end, functions, profiles, piece.motion)

    field = Slabs(tuple(slab(piece, slice(modes), identity) for piece in own.pieces))
    pairs = zip(own.pieces, factors[..., None, None], strict=True)
    return field, Slabs(tuple(slab(piece, slice(None), each * profiles) for piece, each in pairs))


def _in_time_alone(outcome: PassOutcome, unknown: int) -> tuple[Field, Field]:
    """Return one unknown and the bundle of its errors, for ordinary equations.

    The last of those is constant in each step, since the distances may vanish at any one moment. It holds the highest
    degree, what Newton's method has left, and a share of the error that the step carries.
    """
    own, factors = outcome.own, _bar_factors(outcome, unknown, [FASTEST])
    series = np.stack([piece.functions[..., unknown] for piece in own.pieces], axis=1)
    unsolved = np.sqrt(outcome.squares[3, :, unknown])
    distances = outcome.distances[:, unknown] * outcome.factors[:, 0, unknown] * LEVEL_SHARE / FASTEST
    levels = np.zeros(series.shape[1:])
    levels[:, 0] = np.linalg.norm([series[0, :, -1], unsolved, distances], axis=0)
    field = in_time_alone(own.ends, series[0])
    spread = in_time_alone(own.ends, factors.T[..., None] * np.vstack([series, levels[None]]))
    return field, replace(spread, atlas=field.atlas)
