"""A network is doubted where interval ranges show narrow data that its fit lacks."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from pinnwright.adaptive.handover import solve_on_network
from pinnwright.adaptive.task import Outgrown, Plan, Task, Watch
from pinnwright.clock import OutOfTime, until
from pinnwright.contract import Result
from pinnwright.linalg.team import now
from pinnwright.verification.stops import Reason
from pinnwright.verification.unresolved import BRIEF, UNSEARCHED, unresolved_data


def solve_resolved(task: Task, plan: Plan | None, watch: Watch, watch_and_keep: Watch) -> Result:
    try:
        result = solve_on_network(task, plan, watch, watch_and_keep)
    except Outgrown as cause:
        raise cause.then(lambda own: with_doubts(own, _searched(task, own))) from None
    return with_doubts(result, _searched(task, result))


def _searched(task: Task, result: Result) -> list[str]:
    assert result.evidence is not None
    with contextlib.suppress(OutOfTime, KeyboardInterrupt), until(max(task.run.cutoff, now() + BRIEF)):
        return list(unresolved_data(task.problem, result.field, result.evidence.checks))
    return [UNSEARCHED]


def with_doubts(result: Result, doubts: Sequence[str], stopped: Reason = "") -> Result:
    evidence = result.evidence
    assert evidence is not None
    evidence = replace(evidence, doubts=(*evidence.doubts, *doubts), stopped=stopped or evidence.stopped)
    return replace(result, evidence=evidence)
