"""What the default method keeps in a checkpoint, and how it carries on from one."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from pinnwright.adaptive.cell_rounds import CellPlan
from pinnwright.adaptive.cell_rounds import Round as CellRound
from pinnwright.adaptive.task import Round
from pinnwright.contract import Run, State
from pinnwright.discrete.fields import Unknowns
from pinnwright.discrete.sources import of_field
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Source

March = Literal["windows", "steps"]


def _saved(run: Run, key: str) -> State:
    """The state, if it has this key. It is handed out once, and suits only its own tolerance."""
    if run.checkpoint is None or key not in run.checkpoint.state:
        return {}
    state, run.checkpoint.state = run.checkpoint.state, {}
    if state["tol"] != run.tol:
        run.checkpoint.notes.append("The checkpoint was for another `tol`, so the fit started again.")
        return {}
    run.checkpoint.notes.append(f"Resumed from the checkpoint, {state['where']}.")
    return state


def _offer(run: Run, where: str, **state: Any) -> None:
    if run.checkpoint is not None:
        run.checkpoint.offer(lambda: state | {"tol": run.tol, "where": where})


def keep_plan(run: Run, rounds: Sequence[Round]) -> None:
    """Offer the best plan of a steady problem so far."""
    plan, found = min(rounds, key=lambda kept: kept.estimate.fit.training)
    settled = found.amplification if found.settled and not found.fit.near_nulls else 0.0
    plan = plan.restarted()
    _offer(run, f"at {found.fit.units:,} basis functions", plan=plan, settled=settled)


def kept_plan(run: Run) -> tuple[Any, float]:
    """That plan, and the amplification that it had settled on."""
    state = _saved(run, "plan")
    return state.get("plan"), state.get("settled", 0.0)


def keep_cells(run: Run, last: CellRound) -> None:
    """Offer the last cells of a steady problem, and a nonlinear one's solution on them."""
    found, system = last.estimate, last.estimate.fit.system
    start = None if system.is_linear else system.space.field(found.fit.on_cells[0, :, : found.sizes.shape[1]])
    _offer(
        run,
        f"at {system.space.size:,} basis functions",
        plan=replace(last.plan, history=found.history),
        settled=0.0,
        start=start,
    )


def kept_cells(run: Run, problem: Problem) -> tuple[CellPlan | None, Source | None]:
    """Those cells, and that solution."""
    state = _saved(run, "plan")
    start = state.get("start")
    if start is None:
        return state.get("plan"), None
    fields = Unknowns(tuple(start[j] for j in range(problem.setting.count)))
    return state["plan"], of_field(fields, problem.frame, problem.frame)


def keep_position(run: Run, rng: np.random.Generator, kind: March, position: Any) -> None:
    """Offer where a march through time stands, with what it has finished."""
    where = f"with {position.start:.1%} of the span done"
    _offer(run, where, random=json.dumps(rng.bit_generator.state), **{kind: position})


def kept_position(run: Run, rng: np.random.Generator, kind: March) -> Any:
    """That position, or None. The random numbers carry on from where they were."""
    if state := _saved(run, kind):
        rng.bit_generator.state = json.loads(state["random"])
    return state.get(kind)


def holds_position(run: Run, kind: March) -> bool:
    return run.checkpoint is not None and kind in run.checkpoint.state
