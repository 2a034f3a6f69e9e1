"""The default method in time: one space-time fit for each window, each starting where the last ended."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pinnwright.fitting.team import now
from pinnwright.methods.contract import Fit
from pinnwright.methods.course import BAR_SAFETY, STOPS, UNSTEADY, Course, basis_of_estimate
from pinnwright.methods.families import Stage
from pinnwright.methods.families.smooth import expected_waves, string_speed
from pinnwright.methods.families.transient import spreading
from pinnwright.methods.growth import Growth, Plan, TooLong
from pinnwright.methods.resuming import keep_windows, kept_aim, kept_windows
from pinnwright.methods.steady import largest_error
from pinnwright.models.fields import Windows
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field
from pinnwright.verification.evidence import Check, Evidence
from pinnwright.verification.report import Uncertainty

MOST_IN_TIME = {1: 18, 2: 8, 3: 5}  # frequencies in time, by dimension of space; past it, halving is cheaper
# A window is fitted this far past its end. A fit is roughest at its ends, and in a wave, with no damping,
# an error handed on from there grows from window to window.
OVERLAP = 0.12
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
    if problem.equation.type == "hyperbolic":
        waves[:-1] *= not string_speed(problem, pure=True)  # travelling units need no frequencies in time
        pace = np.sqrt(rate) * max(0.25, np.linalg.norm(waves[:-1]) / 16) * space**2
    else:
        pace = rate / 2 if space < 4 else rate / 8
    return float(1 / max(1.0, pace, waves[-1] / 24 * space**2))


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
    problem, run = course.problem, course.run
    waves = problem.equation.type == "hyperbolic"
    most = MOST_IN_TIME.get(problem.setting.space_dim, 6)
    opening = first_window(problem)
    steps: list[Step] = []
    start, origin, length, cuts, plan = 0.0, 0.0, opening, 0, Plan()
    stopped, settled, past, pace, amplification = "", 0.0, 0.0, 0.0, 0.0
    alignment, loosest = 1.0, 0.0  # a window that needs no growth is like the one before
    if kept := kept_windows(course, Step):
        steps, plan, start, origin, length, stopped, settled, past, amplification, alignment, loosest = kept
    unhurried = True  # a window that was cut short is not kept, nor any that builds on it
    while start < 1:
        began = now()
        hurried = stopped == "interrupt" or run.seconds_left <= pace
        limit = 1.0 if hurried else min([1.0, *(m for m in problem.moments if m > start + 1e-13)])
        length = max(length, (1 - start) * min(1.0, pace / max(run.seconds_left, 1e-9)))  # to end in time
        count = np.ceil((limit - start) / length - 0.1)
        end = limit if hurried or count <= 1 else start + (limit - start) / count
        share = 1.1 if (start, end) == (0, 1) else 1.5 / (end - start) if waves else 5.0

        def goal(size: float, past: float = past, share: float = share) -> float:
            return tol * np.sqrt(size**2 + past) / share

        before, carried = (steps[-1].check.field, steps[-1].spread) if steps else (None, None)
        beyond = min(limit, end + OVERLAP * (end - start))
        growth = course.growth(Stage(problem, tol, (start, beyond), origin), goal, before, carried)
        allowed = 0.0 if hurried else run.seconds_left * (1.0 if end == 1 else min(0.5, 8 * (end - start) / (1 - start) + 0.2))
        growth.run = replace(run, deadline=began + allowed)
        growth.settled, growth.most_in_time = settled, None if cuts >= MOST_CUTS or hurried else most
        try:
            plan, trial = growth.grow(Plan() if hurried and steps else plan)
        except TooLong as shorter:
            length, cuts, plan, settled = (end - start) / shorter.factor, cuts + 1, _slower(shorter.plan, growth), 0.0
            continue
        stopped = stopped if stopped == "interrupt" else growth.stopped or stopped
        residual = trial.residual * (1 if growth.is_steady(trial) else UNSTEADY)
        # Errors of successive windows may all have one sign: these weights make random fields add up linearly.
        sketch = BAR_SAFETY * residual * np.sqrt(2 * len(steps) + 1) * trial.sketch
        alignment = alignment if steps and len(growth.trials) == 1 else trial.alignment
        loosest = max(loosest, alignment)
        error = alignment * trial.amplification * residual
        if steps:
            error += loosest * trial.check.mean_square(trial.model.field(trial.inherited)) ** 0.5 / BAR_SAFETY
            sketch += trial.inherited
        check = trial.check.until(end)
        square = check.size**2
        steps.append(Step(check, trial.model.field(sketch), error, square, largest_error(trial)))
        past, settled, amplification = past + square * (end - start), trial.amplification, max(amplification, trial.amplification)
        easy = len(growth.trials) == 1 and trial.error < 0.1 * goal(trial.size)
        length = (end - start) * (1 if cuts and waves else 1.25 if waves and easy else 1 if waves else 4 if easy else 2)
        pace = (now() - began) * (waves or len(steps) > 30) / len(growth.trials)
        start, cuts = end, 0
        if end == limit:
            origin, length = end, max(opening, length if waves else 0)
        unhurried = unhurried and not hurried and growth.stopped not in ("time", "interrupt")
        if unhurried and start < 1:
            position = start, origin, length, stopped, settled, past, amplification, alignment, loosest
            keep_windows(course, tol, steps, plan, *position)
    breaks = np.array([step.check.window[1] for step in steps[:-1]])
    error = float(np.sqrt(sum(step.length * step.error**2 for step in steps))) + (problem.frame.grain + 1e-15) * past**0.5
    spread = Windows(breaks, tuple(step.spread for step in steps))
    evidence = Evidence(
        error=error,
        size=past**0.5,
        uncertainty=Uncertainty(spread, pointwise=sum(step.pointwise for step in steps)),
        checks=[step.check for step in steps],
        basis=basis_of_estimate(trial) + " Each window adds what those before it pass on." * (len(steps) > 1),
        stopped=STOPS[stopped],
        doubts=tuple(course.doubts),
        amplification=amplification,
    )
    description = course.description(growth, plan, trial) | {"windows": len(steps)}
    return Fit(Windows(breaks, tuple(step.check.field for step in steps)), description, (), course.history, evidence)


def _slower(plan: Plan, growth: Growth) -> Plan:
    """The plan for a shorter window: fewer frequencies in time."""
    timed = [(f, i) for f in growth.families for i, knob in enumerate(f.knobs) if knob.role == "time"]
    return plan.raised({(family, i): -(plan.of(family)[i] // 4) for family, i in timed})
