"""The default method in time: one space-time fit for each window, each starting where the last ended."""

from __future__ import annotations

from dataclasses import astuple, dataclass, replace

import numpy as np

from pinnwright.fitting.team import now
from pinnwright.methods.contract import Fit
from pinnwright.methods.course import BAR_SAFETY, STOPS, UNSTEADY, Course, basis_of_estimate
from pinnwright.methods.families import Stage
from pinnwright.methods.families.smooth import expected_waves, string_speed
from pinnwright.methods.families.sparse import is_high
from pinnwright.methods.families.transient import spreading
from pinnwright.methods.growth import Growth, TooLong
from pinnwright.methods.plan import Plan
from pinnwright.methods.resuming import keep_windows, kept_aim, kept_windows
from pinnwright.methods.steady import largest_error
from pinnwright.methods.trial import Trial
from pinnwright.models.fields import Windows
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field
from pinnwright.verification.evidence import Check, Evidence
from pinnwright.verification.report import Uncertainty

MOST_IN_TIME = {1: 18, 2: 8, 3: 5}  # frequencies in time, by dimension of space; past it, halving is cheaper
# A window is fitted this far past its end. A fit is roughest at its ends, and in a wave, with no damping,
# an error handed on from there grows from window to window.
OVERLAP = 0.12
SPARSE_COST = 2  # a lattice's windows shorten with the square of the dimension; sparse units' need not
MOST_CUTS = 8  # times that one window may be shortened
PASSES = 3  # the march is repeated more accurately if the errors added up to more than planned


@dataclass(frozen=True, eq=False)
class Step:
    check: Check
    spread: Field
    error: float
    square: float  # the mean square of the field
    pointwise: float

    @property
    def length(self) -> float:
        return self.check.window[1] - self.check.window[0]


def first_window(problem: Problem) -> float:
    """About the time that diffusion or a wave takes to cross the domain."""
    stage, space = Stage(problem, 1.0), problem.setting.space_dim
    rate = max(
        spreading(stage, points, np.broadcast_to(np.eye(1, space, axis), points.shape))
        for points in stage.inside
        for axis in range(min(space, 3))
    )
    waves = expected_waves(stage, 0) * 2 / np.ptp(stage.box(0), axis=0)
    cost = SPARSE_COST if is_high(problem) else space**2
    if problem.equation.type == "hyperbolic":
        waves[:-1] *= not string_speed(problem, pure=True)  # travelling units need no frequencies in time
        pace = np.sqrt(rate) * max(0.25, np.linalg.norm(waves[:-1]) / 16) * cost
    else:
        pace = rate / 2 if space < 4 else rate / 8
    return float(1 / max(1.0, pace, waves[-1] / 24 * cost))


def march(course: Course) -> Fit:
    tol, strictness = course.run.tol, kept_aim(course.run) / course.run.tol
    best: Fit | None = None
    for _ in range(PASSES):
        started = now()
        fit = _march(course, tol * strictness)
        assert fit.evidence is not None
        if best is None or best.evidence is None or fit.evidence.error < best.evidence.error:
            best = fit
        estimate = fit.evidence.relative_error
        if fit.evidence.stopped or estimate is None or estimate <= tol:
            break
        if course.run.seconds_left < 1.5 * (now() - started):
            break
        strictness *= 0.3 * tol / estimate
    assert best is not None
    return best


def _march(course: Course, tol: float) -> Fit:
    problem = course.problem
    walk = _Walk(course, tol)
    while walk.at.start < 1:
        try:
            walk.advance()
        except KeyboardInterrupt:  # one small fit then covers the rest of the span
            if walk.at.stopped == "interrupt":
                raise
            walk.at.stopped = "interrupt"
    steps, size = walk.steps, walk.at.past**0.5
    growth, trial = walk.last
    breaks = np.array([step.check.window[1] for step in steps[:-1]])
    spread = Windows(breaks, tuple(step.spread for step in steps))
    evidence = Evidence(
        error=sum(step.length * step.error**2 for step in steps) ** 0.5
        + (problem.frame.grain + 1e-15) * size,
        size=size,
        uncertainty=Uncertainty(spread, pointwise=sum(step.pointwise for step in steps)),
        checks=[step.check for step in steps],
        basis=basis_of_estimate(trial) + " Each window adds what those before it pass on." * (len(steps) > 1),
        stopped=STOPS[walk.at.stopped],
        doubts=tuple(course.doubts),
        amplification=walk.at.amplification,
    )
    field = Windows(breaks, tuple(step.check.field for step in steps))
    return Fit(
        field, course.description(growth, trial) | {"windows": len(steps)}, (), course.history, evidence
    )


@dataclass
class _Position:
    """Where a march stands, in unit time."""

    start: float = 0.0
    origin: float = 0.0  # when the data last changed abruptly
    length: float = 1.0  # to try for the next window
    stopped: str = ""
    settled: float = 0.0  # the last window's amplification
    past: float = 0.0  # the integral of the solution's mean square so far
    amplification: float = 0.0  # the largest so far
    alignment: float = 1.0  # the last one measured: a window that needs no growth is like the one before
    loosest: float = 0.0  # the largest alignment so far


class _Walk:
    """One pass through the span."""

    last: tuple[Growth, Trial]

    def __init__(self, course: Course, tol: float):
        self.course, self.problem, self.tol = course, course.problem, tol
        self.waves, self.opening = self.problem.equation.type == "hyperbolic", first_window(self.problem)
        self.steps: list[Step] = []
        self.plan, self.at = Plan(), _Position(length=self.opening)
        if kept := kept_windows(course, Step):
            self.steps, self.plan, self.at = kept[0], kept[1], _Position(*kept[2:])
        self.cuts, self.pace = 0, 0.0  # of this window so far; the seconds that a window takes
        self.unhurried = True  # a window that was cut short is not kept, nor any that builds on it

    def advance(self) -> None:
        """Fit the next window, or find that it must be shorter."""
        at, began, left = self.at, now(), self.course.run.seconds_left
        hurried = at.stopped == "interrupt" or left <= self.pace
        limit = min([1.0, *(m for m in self.problem.moments if m > at.start + 1e-13 and not hurried)])
        length = max(at.length, (1 - at.start) * min(1.0, self.pace / max(left, 1e-9)))  # to end in time
        count = np.ceil((limit - at.start) / length - 0.1)
        end = limit if hurried or count <= 1 else at.start + (limit - at.start) / count
        length = end - at.start
        growth = self._growth(end, limit)
        share = 1.0 if end == 1 else min(0.5, 8 * length / (1 - at.start) + 0.2)
        growth.run = replace(growth.run, deadline=began + (0.0 if hurried else share * left))
        if self.cuts < MOST_CUTS and not hurried:
            growth.most_in_time = MOST_IN_TIME.get(self.problem.setting.space_dim, 6)
        try:
            self.plan, trial = growth.grow(Plan() if hurried and self.steps else self.plan)
        except TooLong as shorter:
            self.plan, self.cuts = _slower(shorter.plan, growth), self.cuts + 1
            at.length, at.settled = length / shorter.factor, 0.0
            return
        self._finish(growth, trial, end)
        easy = len(growth.trials) == 1 and trial.error < 0.1 * growth.goal(trial.size)
        at.length = length * ((1.25 if easy and not self.cuts else 1) if self.waves else 4 if easy else 2)
        if end == limit:
            at.origin, at.length = end, max(self.opening, at.length * self.waves)
        self.cuts, self.pace = 0, (now() - began) / len(growth.trials) * (self.waves or len(self.steps) > 30)
        self.unhurried = self.unhurried and not hurried and growth.stopped not in ("time", "interrupt")
        if self.unhurried and end < 1:
            keep_windows(self.course, self.tol, self.steps, self.plan, *astuple(at))

    def _growth(self, end: float, limit: float) -> Growth:
        start, past = self.at.start, self.at.past
        # A wave keeps the error of every window; diffusion forgets most of it.
        share = 1.1 if (start, end) == (0, 1) else 1.5 / (end - start) if self.waves else 5.0
        stage = Stage(
            self.problem, self.tol, (start, min(limit, end + OVERLAP * (end - start))), self.at.origin
        )
        handed = (self.steps[-1].check.field, self.steps[-1].spread) if self.steps else (None, None)
        growth = self.course.growth(stage, lambda size: self.tol * np.sqrt(size**2 + past) / share, *handed)
        growth.settled = self.at.settled
        return growth

    def _finish(self, growth: Growth, trial: Trial, end: float) -> None:
        """Record a window with its own error and the error that it inherits."""
        at = self.at
        residual = trial.residual * (1 if growth.is_steady(trial) else UNSTEADY)
        # Errors of successive windows may all have one sign: these weights make random fields add up linearly.
        sketch = BAR_SAFETY * residual * np.sqrt(2 * len(self.steps) + 1) * trial.sketch
        if not self.steps or len(growth.trials) > 1:
            at.alignment = trial.alignment
        at.loosest = max(at.loosest, at.alignment)
        error = at.alignment * trial.amplification * residual
        if self.steps:
            error += (
                at.loosest * trial.check.mean_square(trial.model.field(trial.inherited)) ** 0.5 / BAR_SAFETY
            )
            sketch += trial.inherited
        check = trial.check.until(end)
        step = Step(check, trial.model.field(sketch), error, check.size**2, largest_error(trial))
        self.steps.append(step)
        at.start, at.past = end, at.past + step.square * step.length
        at.settled, at.amplification = trial.amplification, max(at.amplification, trial.amplification)
        at.stopped = at.stopped if at.stopped == "interrupt" else growth.stopped or at.stopped
        self.last = growth, trial


def _slower(plan: Plan, growth: Growth) -> Plan:
    """The plan for a shorter window: fewer frequencies in time."""
    timed = [(f, i) for f in growth.families for i, knob in enumerate(f.knobs) if knob.role == "time"]
    return plan.raised({(family, i): -(plan.of(family)[i] // 4) for family, i in timed})
