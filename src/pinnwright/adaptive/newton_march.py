"""The default method on a coupled problem in time: slabs of cells in space and time, each solved by Newton's method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pinnwright.adaptive.coarsening import Samples, simplified
from pinnwright.adaptive.in_space_time import too_large
from pinnwright.adaptive.loop import REASONS, adapt, reason_of
from pinnwright.adaptive.newton_results import result_of
from pinnwright.adaptive.newton_steps import Ground, NewtonSteps
from pinnwright.adaptive.splitting import UNRESOLVED
from pinnwright.adaptive.task import Reason, Round, Watch
from pinnwright.adaptive.tiling import TooIntricate, completed
from pinnwright.arrays import Array
from pinnwright.cells.newton import Diverged
from pinnwright.clock import OutOfTime, until
from pinnwright.contract import Lesson, Result
from pinnwright.geometry.slices import volume_rule
from pinnwright.geometry.tiles import Tile
from pinnwright.least_squares.carved import Carved
from pinnwright.least_squares.carving import EMPTY
from pinnwright.least_squares.mosaic import Mosaic
from pinnwright.linalg.least_squares import keep_to
from pinnwright.linalg.team import now
from pinnwright.newton.fit import NOUGHT, NewtonFit
from pinnwright.discrete.sources import carried_on, of_formulas, of_mosaic
from pinnwright.newton.weights import TINY
from pinnwright.problem.rows import Rows, Source
from pinnwright.verification.estimate import VALUE_ROUNDING
from pinnwright.verification.newton_estimate import NewtonEstimate, errors_in_time
from pinnwright.verification.saltation import gains_by_slab

# Shares of the tolerance, by coordinates: errors may grow, and with few coordinates digits are cheap.
FIRST_AIM = {1: 0.01, 2: 0.4, 3: 0.8}
NEXT_AIM, MOST_PASSES, LEAST_AIM = 0.3, 5, 1e-14
OWN_SHARE = 0.5  # of the aim, for a slab that inherits nothing
SUMMED_SHARE = 0.4  # of the aim, for all the others together
MANY_SLABS = 50  # a shorter slab is allowed as much error as one of so many
FIRST_LENGTH, SHORTEST = 0.1, 1e-9  # of the span
GROWING, SHRINKING = 1.5, 3.0
EASY = 0.03  # of its goal: a slab with a smaller error is followed by a longer one
MOST_JACOBIANS, MANY_JACOBIANS = 6, 4  # in a slab that is too long, and in one that is long enough
RESTLESS = 3  # Jacobians after a refinement: the solution is running away, and a shorter slab does better
LOSS = 0.003  # of the goal: what simpler tiles may lose of the slab's end, if all of them did
KNOWN = 0.3  # a march that ends early keeps the slabs up to the first with a larger relative error
# Of the aim: with a smaller error the slabs are too fine to be worth handing to a like problem.
NEEDLESS = 0.003
ALIKE = 2  # fits: if the tiles of a like problem need more, its later slabs are not used
INHERITED_BAR = 10.0  # of an error that has an alignment in it: about the worst case


@dataclass(frozen=True, eq=False)
class Finished:
    round: Round
    errors: Sequence[Array]  # fields (k, unknowns, m) for each cell
    error: float  # with what it inherits
    share: float  # of the span

    @property
    def fit(self) -> NewtonFit:
        return self.round.estimate.fit


@dataclass(frozen=True, eq=False)
class Position:
    aim: float
    start: float  # in unit time
    length: float
    tiles: tuple[Tile, ...]  # in space
    finished: tuple[Finished, ...] = ()
    squares: Array = 0.0  # the integral so far of each unknown's mean square
    stopped: Reason = ""
    lessons: tuple[Lesson, ...] = ()  # of the slabs that took a like problem on from here


def march_by_newton(ground: Ground, watch: Watch) -> Result:
    run, aim, best = ground.run, FIRST_AIM[ground.problem.setting.dim] * ground.run.tol, None
    lessons = (run.lesson, *run.lesson.later) if run.lesson else ()
    for _ in range(MOST_PASSES):
        started, at = now(), _passed(ground, max(aim, LEAST_AIM), lessons, watch)
        lessons = ()
        is_whole = at.start >= 1
        if best is None or (is_whole and _error(at, run.tol) < _error(best, run.tol)):
            best = at
        error = _error(best, run.tol)
        if at.stopped or error <= run.tol or aim <= LEAST_AIM:
            break
        if run.seconds_left < 1.3 * (now() - started):
            best = replace(best, stopped="time")
            break
        aim *= NEXT_AIM * run.tol / min(error, 1.0)
    assert best is not None
    return _result(ground, replace(best, stopped=best.stopped or at.stopped))


def _passed(ground: Ground, aim: float, lessons: tuple[Lesson, ...], watch: Watch) -> Position:
    """As far on as it gets."""
    low, high = ground.terrain.low, ground.terrain.high
    whole = Tile(low[:-1], high[:-1], ground.first_degree)
    at = Position(aim, low[-1], FIRST_LENGTH * (high - low)[-1], (whole,), lessons=lessons)
    while at.start < 1 and at.stopped in ("", "stall", "rounding", "cells"):
        try:
            keep_to(ground.run.deadline if at.finished else ground.run.cutoff)
            at = _advanced(ground, at, watch)
        except (Diverged, TooIntricate):
            is_short = at.length < SHORTEST
            at = (
                replace(at, stopped="diverged")
                if is_short
                else replace(at, length=at.length / SHRINKING, lessons=())
            )
        except tuple(REASONS) as cause:
            return replace(at, stopped=reason_of(cause))
    return at


def _advanced(ground: Ground, at: Position, watch: Watch) -> Position:
    """The position after the next slab. Raises Diverged if that is too long."""
    frame, span = ground.problem.frame, 1 - ground.terrain.low[-1]
    end = 1.0 if at.start + 1.2 * at.length > 1 else at.start + at.length
    tiles = [_during(tile, at.start, end) for tile in at.tiles]
    if at.lessons:
        tiles = list(at.lessons[0].plan.tiles)
        end = max(tile.high[-1] for tile in tiles)
    share, last = (end - at.start) / span, at.finished[-1] if at.finished else None
    features = [feature for feature in ground.features if feature.place != "initial" or not last]
    with until(ground.run.cutoff):
        plan = completed(tiles, ground.terrain, ground.landmarks, features)
    goal = at.aim * max(SUMMED_SHARE * max(share, 1 / MANY_SLABS), OWN_SHARE - 3 * _inherited(at))
    steps = NewtonSteps(
        ground,
        ground.coupled,
        _first_start(ground),
        goal,
        MOST_JACOBIANS,
        alignment=1.0,
    )
    if last:
        cells, before = last.fit.cells, of_mosaic(last.fit.cells.field, frame)
        errors = of_mosaic(Mosaic.of(cells.atlas, cells.carved.cells, last.errors), frame)
        steps = replace(
            steps,
            start=carried_on(before, at.start),
            before=before,
            errors_before=errors,
            least_sizes=np.sqrt(at.squares),
            alignment=last.round.estimate.measured,
        )
    if at.lessons:
        steps = replace(steps, lesson=at.lessons[0])
    jacobians = list[int]()

    def note(rounds: Sequence[Round]) -> None:
        jacobians.append(rounds[-1].estimate.fit.jacobians)
        watch(rounds)
        if len(rounds) == 1 and rounds[0].estimate.fit.blind[:, -1].any():
            raise Diverged  # the fit may have damped a mode that grows, and would mislead every later one
        if len(rounds) > 1 and jacobians[-1] >= RESTLESS and rounds[-1].estimate.residual > UNRESOLVED:
            raise Diverged

    best, _, fits, stop = adapt(steps, plan, note, ground.run.cutoff)
    found: NewtonEstimate = best.estimate
    if stop.reason in ("time", "interrupt", "memory") and (last or found.error > KNOWN):
        return replace(at, stopped=stop.reason)
    if stop.reason in ("diverged", "singular") or not found.error < KNOWN:
        raise Diverged
    duration = min(tile.high[-1] - tile.low[-1] for tile in best.plan.tiles if tile.high[-1] == end)
    taken = end - at.start
    if duration != taken:  # refinement split the slab in time
        length = np.clip(GROWING * duration, taken / SHRINKING, taken)
    elif jacobians[0] >= MANY_JACOBIANS:
        length = taken
    elif fits == 1 and found.error < EASY * goal:
        length = GROWING**2 * taken
    else:
        length = GROWING * taken
    return Position(
        at.aim if not stop.reason else at.aim * max(1.0, found.error / goal),
        end,
        length,
        _next_tiles(ground, found.fit, end, LOSS * goal),
        (*at.finished, Finished(best, *errors_in_time(found, ground.rng), share)),
        at.squares + share * found.fit.own_sizes**2,
        "diverged" if length < SHORTEST / SHRINKING and end < 1 else stop.reason or at.stopped,
        at.lessons[1:] if fits <= ALIKE else (),
    )


def _first_start(ground: Ground) -> Source:
    """An unknown that has initial data starts from them, whatever start was given: they choose its branch."""
    given, initial = ground.run.start, of_formulas(ground.problem.starts[0], ground.problem.frame)
    if given is None:
        return initial
    has_data = ground.coupled.structure.time_orders[:, None] > 0
    return lambda *where: np.where(has_data, initial(*where), given(*where))


def _inherited(at: Position) -> float:
    """Over the aim, the part of the last slab's error that came from before it; or all, if it was the first."""
    if not at.finished:
        return 0.0
    last = at.finished[-1]
    return (last.error - last.round.estimate.error * (len(at.finished) > 1)) / at.aim


def _during(tile: Tile, start: float, end: float) -> Tile:
    return replace(tile, low=np.append(tile.low, start), high=np.append(tile.high, end))


def _in_space(tile: Tile) -> Tile:
    kept = [(side, cut) for side, cut in zip(tile.path, tile.cuts, strict=True) if cut[0] < len(tile.low) - 1]
    return Tile(
        tile.low[:-1],
        tile.high[:-1],
        tile.degree,
        "".join(side for side, _ in kept),
        tuple(cut for _, cut in kept),
    )


def _next_tiles(ground: Ground, fit: NewtonFit, end: float, allowed: float) -> tuple[Tile, ...]:
    """Those at the slab's end, merged where the solution has become smooth. Seams will part them again."""
    carved = fit.cells.carved
    last = [tile for tile in carved.tiles if tile.high[-1] == end]
    if ground.problem.setting.is_ordinary or len(last) == 1:
        return tuple(map(_in_space, last))
    rules = [volume_rule(tile.low[:-1], tile.high[:-1], (), tile.degree + 1) for tile in last]
    points = np.pad(np.concatenate([rule.points for rule in rules]), ((0, 0), (0, 1)), constant_values=end)
    cells = fit.cells.atlas.locate(points)[0]
    values = (fit.cells.field.apply(Rows.derivative(points, region=cells)) * fit.cells.factors[:, cells]).T
    is_blind = {cell.tile for cell, own in zip(carved.cells, fit.nearly_blind, strict=True) if own}
    held, volume, first = {}, sum(rule.weights.sum() for rule in rules), 0
    for tile, (own, weights) in zip(last, rules, strict=True):
        span, flat = slice(first, first + len(own)), _in_space(tile)
        first += len(own)
        inside = cells[span] >= 0
        samples = Samples(own[inside], np.sqrt(weights[inside] / volume), values[span][inside])
        held[flat.path] = flat, {0: samples} if inside.sum() > 1 else {}
    kept = {
        _in_space(tile).path
        for tile in last
        if tile in is_blind or ground.terrain.crossing(tile.low, tile.high)
    }
    return tuple(
        simplified(held, {"", *kept}, ground.first_degree, allowed / np.sqrt(len(last)), ground.policy.step)
    )


def _gains(finished: Sequence[Finished]) -> Array:
    return gains_by_slab(finished[0].fit.mesher.problem, [done.fit for done in finished])


def _error(at: Position, tol: float) -> float:
    """The worst of the unknowns' relative errors."""
    if not at.finished:
        return np.inf
    shares, errors = np.array([(done.share, done.error) for done in at.finished]).T
    errors = errors * _gains(at.finished)
    own = np.array([done.fit.own_sizes for done in at.finished])
    # An unknown that is still at rest has a nominal size, which says nothing of its later one.
    is_astir = (own > TINY) | np.array([done.fit.gauge.driven > 0 for done in at.finished])
    judged = is_astir * np.array([done.fit.sizes for done in at.finished])
    is_nought = shares @ own**2 < (NOUGHT * tol) ** 2 * (shares @ judged**2)
    squares = np.where(is_nought, shares @ judged**2, shares @ own**2)
    return float(np.sqrt(np.max(shares * errors**2 @ judged**2 / (squares + TINY**2))))


def _result(ground: Ground, at: Position) -> Result:
    finished = list(at.finished)
    while at.start < 1 and len(finished) > 1 and not finished[-1].error < KNOWN:
        finished.pop()
    if not finished and at.stopped == "memory":
        raise too_large()
    if not finished:
        raise {"diverged": Diverged, "interrupt": KeyboardInterrupt}.get(at.stopped, OutOfTime)
    carved = _stacked([done.fit.cells.carved for done in finished])
    atlas, end = carved.atlas(), max(tile.high[-1] for tile in finished[-1].round.plan.tiles)
    field = Mosaic.of(atlas, carved.cells, [own for done in finished for own in done.fit.cells.coefficients])
    bars = zip(finished, INHERITED_BAR * _gains(finished), strict=True)
    spread = Mosaic.of(atlas, carved.cells, [factor * own for done, factor in bars for own in done.errors])
    floor = ground.problem.frame.grain + VALUE_ROUNDING
    error = _error(replace(at, finished=tuple(finished)), ground.run.tol) + floor
    rounds = [done.round for done in finished]
    result = result_of(
        ground, field, spread.plus(floor * np.sqrt(at.squares)), error, rounds, at.stopped, reached=end
    )
    if error < NEEDLESS * at.aim:
        return result
    first, *later = (Lesson(plan, found.cells.amplification, found.measured) for plan, found in rounds)
    return replace(result, lesson=first._replace(later=tuple(later)))


def _stacked(slabs: Sequence[Carved]) -> Carved:
    """One tree of them all, and of an empty tile for the time that was not reached."""
    terrain, end = slabs[0].terrain, max(tile.high[-1] for tile in slabs[-1].tiles)
    if end < 1:
        slabs = [
            *slabs,
            Carved(terrain, [Tile(np.append(terrain.low[:-1], end), terrain.high, 0)], [EMPTY], []),
        ]

    def tiles_of(some: Sequence[Carved], path: str, cuts: tuple[tuple[int, float], ...]) -> list[Tile]:
        if len(some) == 1:
            return [replace(tile, path=path + tile.path, cuts=cuts + tile.cuts) for tile in some[0].tiles]
        middle = len(some) // 2
        cuts = (*cuts, (len(terrain.low) - 1, float(min(tile.low[-1] for tile in some[middle].tiles))))
        return tiles_of(some[:middle], path + "0", cuts) + tiles_of(some[middle:], path + "1", cuts)

    carvings = [carving for slab in slabs for carving in slab.carvings]
    cells = [cell for slab in slabs for cell in slab.cells]
    return Carved(terrain, tiles_of(slabs, "", ()), carvings, cells)
