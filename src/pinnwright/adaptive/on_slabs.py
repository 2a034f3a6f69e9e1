"""The default method in time, where one network cannot solve the problem: passes of slabs, each more accurate."""

from dataclasses import replace
from functools import partial

import numpy as np

from pinnwright.adaptive.resuming import keep_position, kept_position
from pinnwright.adaptive.slab_march import March, Pass, outlook_of
from pinnwright.adaptive.task import STOPS, TOO_SHARP, Task, Watch
from pinnwright.clock import until
from pinnwright.contract import Result
from pinnwright.errors import quote
from pinnwright.linalg.team import now
from pinnwright.problem.jump_checks import across_jumps
from pinnwright.slabs.field import Slabs
from pinnwright.verification.evidence import Evidence
from pinnwright.verification.report import Uncertainty
from pinnwright.verification.slab_estimate import slab_basis

PILOT_TOL, PILOT_SHARE = 0.4, 0.1  # of the pass that finds the solution's size, and its share of the time
PILOT_WAVE = 0.55  # of the size that it finds for a wave, which coarse cells can get wrong by as much
# Of the tolerance, by dimension of space. A near miss costs another pass, and a margin in the plane costs little.
FIRST_AIM = {2: 0.75, 3: 1.0}
FIRST_TOL = {2: 1e-4, 3: 1e-3}  # by dimension of space: about the least that a minute is enough for
FAR_BELOW = 0.05  # a tolerance that is under this share of that is approached in steps, so that one pass ends
FIRST_STEP = 10.0  # the first of those steps aims at this multiple of FIRST_TOL
EFFORT = {2: 0.35, 3: 0.8}  # the time of a pass grows like this power of its accuracy
NEXT_AIM = 0.7  # a repeated pass aims at this share of the tolerance
LEAST_GAIN = 0.5  # a pass that cannot aim at this share of the last one's error is not begun
MOST_PASSES = 5
USEFUL = 0.05  # a whole pass with a smaller error is kept rather than a better one that is unfinished
CONCLUDING = 0.04  # of the time, kept back for the answers


def settle_on_slabs(task: Task, watch: Watch) -> Result | None:
    """None if not one slab can be fitted."""
    run, space = task.run, task.problem.setting.space_dim
    deadline = run.deadline - CONCLUDING * run.seconds_left
    with until(run.cutoff):
        march = March(task.problem, task.rng, run.cutoff)
    passes, at = list[Pass](), kept_position(run, task.rng, "slabs")
    if at is None:
        pilot = replace(march.beginning(PILOT_TOL, 0.0), is_pilot=True)
        passes.append(march.passed(pilot, now() + PILOT_SHARE * run.seconds_left, watch))
        is_far = task.tolerance < FAR_BELOW * FIRST_TOL[space]
        at = _again(
            march, passes[0], FIRST_STEP * FIRST_TOL[space] if is_far else FIRST_AIM[space] * task.tolerance
        )
    while at is not None and len(passes) <= MOST_PASSES:
        started = now()
        passes.append(march.passed(at, deadline, watch, partial(keep_position, run, task.rng, "slabs")))
        last, error = passes[-1], _relative_error(passes[-1])
        if last.stopped or last.unfollowed or error <= run.tol:
            break
        if error == np.inf:  # nothing says how much to aim lower
            error = 1.0
        in_reach = error * ((now() - started) / max(deadline - now(), 1e-9)) ** (1 / EFFORT[space])
        aim = max(NEXT_AIM * task.tolerance, in_reach)
        if aim > run.tol and aim > LEAST_GAIN * error:
            passes[-1] = replace(last, stopped="time")
            break
        at = _again(march, last, last.tol * aim / error)
    whole = [done for done in passes if done.start == 1 and _relative_error(done) < USEFUL]
    best = min(whole, key=_relative_error) if whole else max(passes[::-1], key=_usefulness)
    return _result(march, replace(best, stopped=passes[-1].stopped)) if best.finished else None


def _again(march: March, last: Pass, tol: float) -> Pass | None:
    """The start of another pass, with what the last one showed. None after Ctrl-C."""
    if last.stopped == "interrupt":
        return None
    if not last.finished:
        return march.beginning(tol, 0.0)
    if march.problem.carries_waves:
        return march.beginning(tol, last.mean_size * (PILOT_WAVE if last.is_pilot else 1.0))
    return replace(march.beginning(tol, last.mean_size), outlook=outlook_of(last))


def _relative_error(at: Pass) -> float:
    """Against the smallest size that the true solution can have, as the verdict takes it."""
    if not at.finished or not at.mean_error <= at.mean_size / 2:
        return np.inf
    return at.mean_error / (at.mean_size - at.mean_error) if at.mean_error else 0.0


def _usefulness(at: Pass) -> tuple[bool, float]:
    return _relative_error(at) < USEFUL, at.start


def _result(march: March, at: Pass) -> Result:
    problem, slabs = march.problem, tuple(done.slab for done in at.finished)
    doubts, notes = list[str](), list[str]()
    if problem.unresolved:  # else these were looked for when the problem was read
        doubts, notes = across_jumps(problem, *problem.frame.to_user(at.finished[0].across))
    doubts += [TOO_SHARP.format(quote(text)) for text in dict.fromkeys(at.unfollowed)]
    for time in march.moments.flashes[:1]:
        user = problem.frame.user_time(time)
        doubts.append(f"At t = {user:.6g} the data change for too small a share of the span to follow.")
    if len(stray := np.concatenate([done.stray for done in at.finished])):
        place = problem.setting.describe(stray[0])
        doubts.append(f"The data's formula changes around {place}, on a surface that could not be followed.")
    evidence = Evidence(
        error=at.mean_error,
        size=at.mean_size,
        uncertainty=Uncertainty(Slabs(tuple(done.spread for done in at.finished))),
        checks=[done.check for done in at.finished],
        basis=slab_basis(at.loosest),
        stopped=STOPS[at.stopped],
        doubts=tuple(doubts),
        follows_seams=True,
        reached=at.start,
    )
    degrees = np.concatenate([slab.mosaic.degrees for slab in slabs])
    description = {
        "units": at.units,
        "slabs": len(slabs),
        "cells": max(len(slab.mosaic.degrees) for slab in slabs),
        "degrees": [int(degrees.min()), int(degrees.max())],
        "device": "cpu",
    }
    return Result(Slabs(slabs), description, tuple(notes), evidence=evidence)
