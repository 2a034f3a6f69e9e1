"""One linear equation on a network, steady or in time, with the audit of its data and of its flux."""

import contextlib

from pinnwright.clock import OutOfTime, until
from pinnwright.contract import Result, with_doubts
from pinnwright.linalg.team import now
from pinnwright.networks.fitting.balance import loses_flux
from pinnwright.networks.fitting.loop import first_plan
from pinnwright.networks.fitting.steady import settle
from pinnwright.networks.fitting.task import Outgrown, Plan, Task, Watch
from pinnwright.networks.fitting.windows import march
from pinnwright.verification.data_audit import BRIEF, UNSEARCHED, unseen_data

LOST_FLUX = "The fit does not conserve what the equation conserves, and there was no time to mend that."


def solve_on_network(task: Task, plan: Plan | None, watch: Watch, watch_and_keep: Watch) -> Result:
    """The fit, with no audit. `plan` is one to resume from. A march keeps its own position, and is only watched."""
    problem = task.problem
    if problem.setting.timed:
        return march(problem, task.run, task.rng, watch, task.can_hand_over, plan)
    return settle(task, plan or first_plan(task), watch_and_keep)


def solve_audited(task: Task, plan: Plan | None, watch: Watch, watch_and_keep: Watch) -> Result:
    """The fit, doubted if it lacks some of the data or loses flux. So is the fit that it falls back on."""
    try:
        return _audited(task, solve_on_network(task, plan, watch, watch_and_keep))
    except Outgrown as cause:
        raise cause.then(lambda own: _audited(task, own)) from None


def _audited(task: Task, result: Result) -> Result:
    problem, evidence, doubts = task.problem, result.evidence, [UNSEARCHED]
    assert evidence is not None
    with contextlib.suppress(OutOfTime, KeyboardInterrupt), until(max(task.run.cutoff, now() + BRIEF)):
        doubts = unseen_data(problem, result.field, evidence.checks)
    has_flux = not (problem.setting.timed or evidence.singularity or evidence.relative_error is None)
    if has_flux and problem.statement.suits_cells and loses_flux(problem, evidence.checks[0], evidence.error):
        doubts.append(LOST_FLUX)
    return with_doubts(result, doubts)
