"""What each method keeps in a checkpoint, and how it carries on from one."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pinnwright.methods.contract import Run
from pinnwright.methods.course import Course
from pinnwright.methods.growth import Growth
from pinnwright.methods.plan import Plan
from pinnwright.methods.trial import Trial
from pinnwright.problem.rows import Constraint, Rows
from pinnwright.results.checkpoint import State
from pinnwright.verification.evidence import Check

if TYPE_CHECKING:
    from pinnwright.fitting.training import Weights
    from pinnwright.methods.network_training import Task


def _fields(record: Any) -> tuple[Any, ...]:
    return tuple(getattr(record, field.name) for field in dataclasses.fields(record))


def _packed_plan(plan: Plan) -> tuple[Any, ...]:
    return tuple(plan.levels.items()), *_fields(plan)[1:]


def _plan(packed: tuple[Any, ...]) -> Plan:
    return Plan(dict(packed[0]), *packed[1:])


def _packed_check(check: Check) -> tuple[Any, ...]:
    constraints = [(c.kind, c.label, [*map(_fields, c.terms)], *_fields(c)[3:]) for c in check.constraints]
    return check.window, check.field, constraints


def _check(window: Any, field: Any, packed: Any) -> Check:
    constraints = [
        Constraint(kind, label, tuple(Rows(*rows) for rows in terms), *rest)
        for kind, label, terms, *rest in packed
    ]
    return Check(window, field, constraints)


def _saved(run: Run, key: str) -> State:
    """The default method's state, if it has this key. Sizes and windows suit only their own tolerance."""
    if run.checkpoint is None or key not in run.checkpoint.state:
        return {}
    if run.checkpoint.state["tol"] == run.tol:
        return run.checkpoint.state
    run.checkpoint.state = {}
    run.checkpoint.notes.append("The checkpoint was for another `tol`, so the fit started again.")
    return {}


def kept_plan(growth: Growth, first: Plan) -> Plan:
    """The plan to start a steady problem with. From now on the best plan so far goes to the checkpoint."""
    run, record = growth.run, growth.record
    if (checkpoint := run.checkpoint) is None:
        return first

    def keep(latest: Trial) -> None:
        alike = [pair for pair in growth.trials if pair[1].setup is latest.setup]
        plan, trial = min(alike, key=lambda pair: pair[1].training)
        settled = trial.amplification if growth.is_steady(trial) and not trial.nulls else 0.0
        state = {"tol": run.tol, "plan": _packed_plan(plan), "settled": settled, "units": trial.model.size}
        checkpoint.offer(lambda: state)
        record(latest)

    growth.record = keep
    if not (saved := _saved(run, "units")):
        return first
    checkpoint.notes.append(f"Resumed from the checkpoint, at {saved['units']:,} units.")
    growth.settled = saved["settled"]
    return _plan(saved["plan"])


def kept_aim(run: Run) -> float:
    """The tolerance of the pass through time that the checkpoint was in."""
    return _saved(run, "windows").get("aim", run.tol)


def keep_windows(course: Course, aim: float, steps: Sequence[Any], plan: Plan, *position: Any) -> None:
    """Offer the finished windows, each a record that starts with its check, and where the march stands."""
    if course.run.checkpoint is None:
        return
    finished = tuple(steps)
    state = {
        "tol": course.run.tol,
        "aim": aim,
        "plan": _packed_plan(plan),
        "position": position,
        "doubts": tuple(course.doubts),
        "random": json.dumps(course.rng.bit_generator.state),
    }
    course.run.checkpoint.offer(
        lambda: state | {"windows": [(_packed_check(step.check), *_fields(step)[1:]) for step in finished]}
    )


def kept_windows(course: Course, step: type) -> tuple[Any, ...]:
    """The steps, plan and position that `keep_windows` was given, or nothing. They are handed out once."""
    checkpoint, saved = course.run.checkpoint, _saved(course.run, "windows")
    if checkpoint is None or not saved:
        return ()
    checkpoint.state = {}
    course.doubts |= dict.fromkeys(saved["doubts"])
    course.rng.bit_generator.state = json.loads(saved["random"])
    steps = [step(_check(*check), *rest) for check, *rest in saved["windows"]]
    done = steps[-1].check.window[1]
    checkpoint.notes.append(f"Resumed from the checkpoint, with {done:.1%} of the span done.")
    return steps, _plan(saved["plan"]), *saved["position"]


class KeptWeights:
    """Training starts at `start`, after `done` steps. `earlier` has the held-out samples' choice so far."""

    def __init__(self, run: Run, task: Task):
        self.checkpoint, self.task = run.checkpoint, task
        saved = {} if run.checkpoint is None else run.checkpoint.state
        self.start: Weights = saved.get("weights", task.training.start)
        self.done: int = saved.get("steps", 0)
        self.earlier: Sequence[Weights] = saved.get("chosen", ())
        if run.checkpoint is not None and saved:
            run.checkpoint.notes.append(f"Resumed from the checkpoint, after {self.done:,} steps.")

    def keep(self, steps: int, weights: Weights, candidates: Sequence[Weights]) -> None:
        """Offer the weights after so many further steps."""

        def state() -> State:
            held_out = self.task.held_out
            chosen = [self.task.best_on_held_out([*self.earlier, *candidates, weights])] if held_out else []
            return {"weights": weights, "steps": self.done + steps, "chosen": chosen}

        if self.checkpoint is not None:
            self.checkpoint.offer(state)
