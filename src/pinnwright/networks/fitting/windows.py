"""The default method in time: one space-time fit for each window, each starting where the last ended."""

from dataclasses import dataclass, replace

import numpy as np

from pinnwright.contract import Result, error_of
from pinnwright.fields.composite import Windows
from pinnwright.linalg.team import now
from pinnwright.networks.fitting.estimate import NetworkEstimate, basis_of, doubts_of, errors_of
from pinnwright.networks.fitting.growth import most_before_cells
from pinnwright.networks.fitting.loop import adapt, first_plan
from pinnwright.networks.fitting.task import Outgrown, Plan, Task, unfollowed
from pinnwright.networks.units.family import Stage
from pinnwright.networks.units.sines import expected_waves, string_speed
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field
from pinnwright.resuming import keep_position, kept_position
from pinnwright.verification.evidence import Check, Evidence
from pinnwright.verification.report import Uncertainty
from pinnwright.verification.stops import Reason

MOST_IN_TIME = {1: 18, 2: 8, 3: 5}  # frequencies in time, by dimension of space; past it, halving is cheaper
# A window is fitted this far past its end. A fit is roughest at its ends, and in a wave, with no damping,
# an error handed on from there grows from window to window.
OVERLAP = 0.12
SPARSE_COST = 2  # a lattice's windows shorten with the square of the dimension; sparse units' need not
MOST_GROWTH = 3.0  # e-foldings in a window; with more, a small mode that grows may lie outside its span
RADIANS = 24.0  # of the data's oscillation, in one window
WAVE_CUT, DIFFUSION_CUT = 2, 3  # the factors by which a window is cut when its frequencies in time run out
MOST_CUTS = 8  # times that one window may be shortened
PASSES = 3  # the march is repeated more accurately if the errors added up to more than planned
NEXT_AIM = 0.3  # a repeated march aims at this share of the tolerance
EASY = 0.1  # a window is easy if its first fit is within this share of its goal
# The tolerance over a window's goal. A wave keeps the error of every window; diffusion forgets most of it.
ONLY_WINDOW, WAVE_WINDOW, DIFFUSION_WINDOW = 1.1, 1.5, 5.0
OUTGROWN = "There was no time for windows short enough to follow a small mode that may grow."
MANY_WINDOWS = 30  # past so many, diffusion too plans its windows to end in time


@dataclass(frozen=True, eq=False)
class Window:
    check: Check
    error: float
    spread: Field
    pointwise: float


@dataclass(frozen=True)
class Position:
    """Where a march stands, in unit time."""

    tol: float  # of this pass through the span
    plan: Plan | None  # of the window before
    length: float  # to try for the next window
    windows: tuple[Window, ...] = ()
    start: float = 0.0
    stopped: Reason = ""
    doubts: tuple[str, ...] = ()
    past: float = 0.0  # the integral of the solution's mean square so far
    settled: float = 0.0  # the last window's amplification
    amplification: float = 0.0  # the largest so far
    alignment: float = 1.0  # the last one measured: a window that needs no growth is like the one before
    loosest: float = 0.0  # the largest alignment so far
    cuts: int = 0  # of the next window so far
    pace: float = 0.0  # the seconds that a window takes
    hurried: bool = False  # whether the time limit has cut any window short


def _spreading(stage: Stage, axis: int) -> float:
    """The diffusivity, or the square of the wave speed, along an axis of the unit coordinates."""
    rows = stage.operator(stage.body.inside)
    with np.errstate(all="ignore"):
        found = np.zeros(1) if rows.diagonal is None else -rows.diagonal[:, axis]
        found = found / stage.problem.equation.leading_in_time(rows)
    found = found[np.isfinite(found)]
    return float(np.median(found)) if found.size else 0.0


def first_window(problem: Problem) -> float:
    """About the time that diffusion or a wave takes to cross the domain."""
    stage, space = Stage(problem, 1.0), problem.setting.space_dim
    rate = max(_spreading(stage, axis) for axis in range(min(space, 3)))
    waves = expected_waves(stage) * 2 / np.ptp(stage.box, axis=0)
    cost = SPARSE_COST if problem.setting.is_high else space**2
    if problem.equation.type == "hyperbolic":
        waves[:-1] *= not string_speed(problem, pure=True)  # travelling units need no frequencies in time
        pace = np.sqrt(rate) * max(0.25, np.linalg.norm(waves[:-1]) / 16) * cost
    else:
        pace = rate / 2 if space < 4 else rate / 8
    return float(1 / max(1.0, pace, waves[-1] / RADIANS * cost))


def _longest_window(problem: Problem) -> float:
    """With more of the data's oscillation in it, a window needs more frequencies in time than pay."""
    fastest = 2 * expected_waves(Stage(problem, 1.0))[-1]
    return RADIANS / max(fastest, RADIANS)


def march(task: Task, plan: Plan | None = None) -> Result:
    """Solve a problem in time on one network, window by window.

    If the task `can_hand_over` to cells, it raises Outgrown instead of carrying on from a poor window.
    """
    run, passes = task.run, list[Result]()
    at = kept_position(run, task.rng, "windows") or Position(run.tol, plan, first_window(task.problem))
    for _ in range(PASSES):
        started = now()
        result, stopped = _one_pass(task, at)
        passes.append(result)
        error = error_of(result)
        if stopped or not run.tol < error < np.inf or run.seconds_left < 1.5 * (now() - started):
            break
        task = replace(task, can_hand_over=False)
        at = Position(at.tol * NEXT_AIM * run.tol / error, None, first_window(task.problem))
    return min(passes, key=error_of)


def _one_pass(task: Task, at: Position) -> tuple[Result, Reason]:
    while at.start < 1:
        try:
            at, last = _advanced(task, at)
        except KeyboardInterrupt:  # one small fit then covers the rest of the span
            if at.stopped == "interrupt":
                raise
            at = replace(at, stopped="interrupt", hurried=True)
        if at.windows and at.start < 1 and not at.hurried:
            keep_position(task.run, task.rng, "windows", at)
    windows, basis = at.windows, basis_of(last)
    if len(windows) > 1:
        basis += " Each window adds what those before it pass on."
    breaks = np.array([window.check.window[1] for window in windows[:-1]])
    spread = Windows(breaks, tuple(window.spread for window in windows))
    evidence = Evidence(
        error=sum(np.ptp(window.check.window) * window.error**2 for window in windows) ** 0.5,
        size=at.past**0.5,
        uncertainty=Uncertainty(spread, pointwise=sum(window.pointwise for window in windows)),
        checks=[window.check for window in windows],
        basis=basis,
        stopped=at.stopped,
        doubts=at.doubts,
        amplification=at.amplification,
    )
    field = Windows(breaks, tuple(window.check.field for window in windows))
    return Result(field, last.fit.description | {"windows": len(windows)}, evidence=evidence), at.stopped


def _advanced(whole: Task, at: Position) -> tuple[Position, NetworkEstimate]:
    """The position after the next window, or after finding that it must be shorter."""
    problem, run = whole.problem, whole.run
    began, left, waves = now(), run.seconds_left, problem.equation.type == "hyperbolic"
    hurried = at.stopped == "interrupt" or left <= at.pace
    limit = min([1.0, *(m for m in problem.moments if m > at.start + 1e-13 and not hurried)])
    length = min(at.length, MOST_GROWTH / max(problem.equation.growth, 1.0))
    length = max(length, (1 - at.start) * min(1.0, at.pace / max(left, 1e-9)))  # to end in time
    count = np.ceil((limit - at.start) / length - 0.1)
    end = limit if hurried or count <= 1 else at.start + (limit - at.start) / count
    length = end - at.start
    share = 1.0 if end == 1 else min(0.5, 8 * length / (1 - at.start) + 0.2)  # of the time that is left
    strictness = WAVE_WINDOW / length if waves else DIFFUSION_WINDOW
    may_shorten = not hurried and at.cuts < MOST_CUTS
    task = replace(
        whole,
        stage=Stage(problem, at.tol, (at.start, min(limit, end + OVERLAP * length))),
        run=replace(run, deadline=began + (0.0 if hurried else share * left)),
        tolerance=at.tol / (ONLY_WINDOW if length == 1 else strictness),
        past=at.past,
        before=at.windows[-1].check.field if at.windows else None,
        carried=at.windows[-1].spread if at.windows else None,
        settled=at.settled,
        most_in_time=MOST_IN_TIME.get(problem.setting.space_dim, 6) if may_shorten else None,
        can_hand_over=whole.can_hand_over and not hurried,
    )
    first = first_plan(task) if hurried or at.plan is None else at.plan
    if (
        task.can_hand_over
        and at.plan is None
        and first.layout(task).space.size > most_before_cells(problem.setting)
    ):
        raise Outgrown
    (plan, found), _, fits, stopped = adapt(task, first)
    if task.can_hand_over and stopped in ("slow", "stall", "size"):
        raise Outgrown
    if stopped == "too long":
        timed = [(f, i) for f in task.families for i, own in enumerate(f.resolutions) if own.role == "time"]
        slower = plan.raised({(family, i): -(plan.of(family)[i] // 4) for family, i in timed}).restarted()
        length /= WAVE_CUT if waves else DIFFUSION_CUT
        return replace(at, plan=slower, cuts=at.cuts + 1, length=length, settled=0.0), found

    easy = fits == 1 and found.error < EASY * task.goal(found.size)
    if waves:
        length *= 1.25 if easy and not at.cuts else 1
    else:
        length = min(length * (4 if easy else 2), max(length, _longest_window(problem)))
    if (end - at.start) * problem.equation.growth > 2 * MOST_GROWTH:
        at = replace(at, doubts=(*at.doubts, OUTGROWN))
    at = _finished(task, at, found, end, measured=fits > 1 or not at.windows)
    if end == limit:
        length = max(first_window(problem), length if waves else 0.0)
    return replace(
        at,
        plan=plan.restarted(),
        length=length,
        stopped=at.stopped if at.stopped == "interrupt" else stopped or at.stopped,
        cuts=0,
        pace=(now() - began) / fits if waves or len(at.windows) > MANY_WINDOWS else 0.0,
        hurried=at.hurried or hurried or stopped in ("time", "interrupt"),
    ), found


def _finished(task: Task, at: Position, found: NetworkEstimate, end: float, measured: bool) -> Position:
    """The position with one more window, which has its own error and the error that it inherits."""
    assert found.check is not None
    alignment, check = found.alignment if measured else at.alignment, found.check.until(end)
    loosest = max(at.loosest, alignment)
    errors = errors_of(replace(found, alignment=alignment), task.rng, 0.0, len(at.windows), loosest)
    return replace(
        at,
        windows=(*at.windows, Window(check, *errors)),
        start=end,
        doubts=tuple(dict.fromkeys((*at.doubts, *unfollowed(task), *doubts_of(found)))),
        past=at.past + check.size**2 * (end - at.start),
        settled=found.amplification,
        amplification=max(at.amplification, found.amplification),
        alignment=alignment,
        loosest=loosest,
    )
