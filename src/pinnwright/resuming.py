"""How the default method offers its state to a checkpoint, and takes it back to carry on."""

import json
from typing import Any, Literal

import numpy as np

from pinnwright.contract import Run, State

March = Literal["windows", "steps"]


def kept_state(run: Run, key: str) -> State:
    """The state, if it has this key. It is handed out once, and suits only its own tolerance."""
    if run.checkpoint is None or key not in run.checkpoint.state:
        return {}
    state, run.checkpoint.state = run.checkpoint.state, {}
    if state["tol"] != run.tol:
        run.checkpoint.notes.append("The checkpoint was for another `tol`, so the fit started again.")
        return {}
    run.checkpoint.notes.append(f"Resumed from the checkpoint, {state['where']}.")
    return state


def offer_state(run: Run, where: str, **state: Any) -> None:
    if run.checkpoint is not None:
        run.checkpoint.offer(lambda: state | {"tol": run.tol, "where": where})


def keep_position(run: Run, rng: np.random.Generator, kind: March, position: Any) -> None:
    """Offer where a march through time stands, with what it has finished."""
    where = f"with {position.start:.1%} of the span done"
    offer_state(run, where, random=json.dumps(rng.bit_generator.state), **{kind: position})


def kept_position(run: Run, rng: np.random.Generator, kind: March) -> Any:
    """Return the checkpoint's position in time, or None. The random numbers carry on from where they were."""
    if state := kept_state(run, kind):
        rng.bit_generator.state = json.loads(state["random"])
    return state.get(kind)


def holds_position(run: Run, kind: March) -> bool:
    return run.checkpoint is not None and kind in run.checkpoint.state
