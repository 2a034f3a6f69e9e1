"""A solve is repeated on cells for as long as interval ranges show narrow data that its fit lacks."""

import contextlib
import copy
from collections.abc import Sequence
from dataclasses import replace

from pinnwright.adaptive.handover import solve_on_either, suits_slabs
from pinnwright.adaptive.task import STOPS, Outgrown, Plan, Task, Watch
from pinnwright.adaptive.tiling import Tiling
from pinnwright.clock import OutOfTime, until
from pinnwright.contract import Result
from pinnwright.linalg.team import now
from pinnwright.verification.unresolved import BRIEF, UNSEARCHED, Unresolved, unresolved_data

MOST_REPEATS = 3  # each follows hundreds of places


def solve_resolved(task: Task, plan: Plan | Tiling | None, watch: Watch, watch_and_keep: Watch) -> Result:
    try:
        result = solve_on_either(task, plan, watch, watch_and_keep)
    except Outgrown as cause:
        raise cause.then(lambda own: with_doubts(own, [doubt for doubt, _ in _searched(task, own)])) from None
    unresolved = _searched(task, result)
    can_repeat = task.problem.setting.timed and task.problem.suits_cells and not suits_slabs(task.problem)
    for _ in range(MOST_REPEATS if can_repeat else 0):
        assert result.evidence is not None
        features = [feature for _, feature in unresolved if feature]
        if not features or task.run.seconds_left < 0 or result.evidence.stopped == STOPS["interrupt"]:
            break
        problem = copy.copy(task.problem)
        problem.features = [*task.problem.features, *features]
        task = replace(task, stage=replace(task.stage, problem=problem))
        try:
            result = solve_on_either(task, None, watch, watch, skips_network=True)
        except (OutOfTime, KeyboardInterrupt):
            break
        unresolved = _searched(task, result)
    return with_doubts(result, [doubt for doubt, _ in unresolved])


def _searched(task: Task, result: Result) -> list[Unresolved]:
    assert result.evidence is not None
    with contextlib.suppress(OutOfTime, KeyboardInterrupt), until(max(task.run.cutoff, now() + BRIEF)):
        return list(unresolved_data(task.problem, result.field, result.evidence.checks))
    return [Unresolved(UNSEARCHED, None)]


def with_doubts(result: Result, doubts: Sequence[str], stopped: str = "") -> Result:
    evidence = result.evidence
    assert evidence is not None
    evidence = replace(evidence, doubts=(*evidence.doubts, *doubts), stopped=stopped or evidence.stopped)
    return replace(result, evidence=evidence)
