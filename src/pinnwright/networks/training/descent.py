"""A compiled training loop for any Optax optimiser."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.linalg.devices import Devices, on_host
from pinnwright.linalg.team import now

CHUNK_SECONDS = 0.25  # between returns to Python, where the deadline and Ctrl-C are seen
MOST_CHUNK = 2_048  # steps in one compiled call
FRESH_CHUNK = 32  # steps whose fresh samples are drawn together
RENEWALS = 10  # of the data, in a whole run
DIVERGED = 1e8  # times the first loss; the spikes from which Adam recovers stay far below it
POWER_STEPS = 200  # the largest eigenvalue to two digits, even with another close to it

Objective = Callable[[Any, Any], Array]  # (parameters, data) to the loss
Reason = Literal["goal", "steps", "stalled", "deadline", "interrupted", "diverged"]


@dataclass(frozen=True, eq=False)
class Descent:
    parameters: Any  # after the last step
    best: Any  # those with the least loss
    losses: Array  # before each step
    parts: Array  # (steps, k): of those
    snapshots: list[Any]  # the parameters at the start and after every `record` steps
    reason: Reason


class _Carry(NamedTuple):
    """What one step hands to the next."""

    parameters: Any
    state: Any  # the optimiser's
    best: Any
    least: Array  # the loss at `best`


def _compile(
    objective: Objective, parts: Objective, optimiser: Any, fresh: bool, devices: Devices | None
) -> Callable[..., Any]:
    """A function that takes `count` steps, so that one compilation serves every count."""
    jax = load_jax()
    import optax

    xp, optimiser = jax.numpy, optax.with_extra_args_support(optimiser)

    def advance(carry: _Carry, data: Any, count: Array) -> Any:
        def step(index: Array, inner: Any) -> Any:
            (parameters, state, best, least), losses = inner
            batch = jax.tree.map(lambda part: part[index], data) if fresh else data

            def value_fn(p: Any) -> Array:
                return objective(p, batch)

            # A line search has already evaluated the point that it ended on.
            if not fresh and all(optax.tree.get(state, key) is not None for key in ("value", "grad")):
                value, grad = optax.value_and_grad_from_state(value_fn)(parameters, state=state)
            else:
                value, grad = jax.value_and_grad(value_fn)(parameters)
            best = jax.tree.map(lambda new, old: xp.where(value < least, new, old), parameters, best)
            move, state = optimiser.update(grad, state, parameters, value=value, grad=grad, value_fn=value_fn)
            moved = optax.apply_updates(parameters, move)
            return _Carry(moved, state, best, xp.fmin(value, least)), losses.at[index].set(
                xp.append(value, parts(parameters, batch))
            )

        first = jax.tree.map(lambda part: part[0], data) if fresh else data
        columns = 1 + jax.eval_shape(parts, carry.parameters, first).size
        return jax.lax.fori_loop(0, count, step, (carry, xp.zeros((MOST_CHUNK, columns))))

    return jax.jit(advance) if devices is None else devices.jit(advance)


def _renewed(
    renew: Callable[[Any], Any], carry: _Carry, optimiser: Any, devices: Devices | None
) -> tuple[Any, _Carry]:
    """New data, on which no loss is known yet. An optimiser that keeps a loss starts again."""
    import optax

    parameters, state = load_jax().device_get((carry.parameters, carry.state))
    state = state if optax.tree.get(state, "value") is None else optimiser.init(parameters)
    return _placed(renew(parameters), _Carry(parameters, state, parameters, np.inf), devices)


def _placed(data: Any, carry: _Carry, devices: Devices | None) -> tuple[Any, _Carry]:
    """Weakly typed numbers would change their type in the first call, and be compiled for again."""
    if devices is None:
        return load_jax().device_put(load_jax().tree.map(on_host, (data, carry)))
    return devices.sharded(data), devices.replicated(carry)


def descend(
    objective: Objective,
    parameters: Any,
    data: Any,
    optimiser: Any,
    steps: int,
    *,
    draw: Callable[[int], Any] | None = None,
    renew: Callable[[Any], Any] | None = None,
    parts: Objective = lambda *_: np.zeros(0),
    record: int = 0,
    goal: float = -math.inf,
    deadline: float = math.inf,
    watch: Callable[[int, float], object] | None = None,
    keep: Callable[[int, Any, list[Any]], object] | None = None,
    devices: Devices | None = None,
) -> Descent:
    """Take `steps` steps on objective(parameters, data), both being trees of arrays.

    With `draw`, each step has its own data: draw(k) gives that of k steps, stacked along a first axis.
    With `renew`, the data change a few times: it gives them from the parameters. `parts` gives those of the loss.
    At `deadline`, on the clock of `team.now`, or on Ctrl-C, what has been reached is returned.
    `keep` is given the steps taken, the parameters and the snapshots. `devices` share out the data's rows.
    """
    jax = load_jax()
    advance = _compile(objective, parts, optimiser, draw is not None, devices)
    data, carry = _placed(data, _Carry(parameters, optimiser.init(parameters), parameters, np.inf), devices)
    losses, tables = list[float](), list[Array]()
    stretch = math.ceil(steps / RENEWALS)
    snapshots = [parameters] if record else []
    chunk, most_chunk = 1, MOST_CHUNK if draw is None else FRESH_CHUNK
    reason: Reason = "steps"
    try:
        while len(losses) < steps and reason == "steps":
            if (began := now()) > deadline:
                reason = "deadline"
                break
            count = min(chunk, steps - len(losses))
            if record:
                count = min(count, record - len(losses) % record)
            if renew is not None:
                count = min(count, stretch - len(losses) % stretch)
                if losses and len(losses) % stretch == 0:
                    data, carry = _renewed(renew, carry, optimiser, devices)
            if draw is not None:
                data = draw(FRESH_CHUNK) if devices is None else devices.sharded(draw(FRESH_CHUNK), axis=1)
            after, values = advance(carry, data, count)
            carry, values = after, np.asarray(values)[:count]
            tables.append(values[:, 1:])
            values = values[:, 0]
            losses.extend(values.tolist())
            if now() - began < CHUNK_SECONDS or len(losses) == 1:  # the first call compiles
                chunk = min(2 * chunk, most_chunk)
            if record and len(losses) % record == 0:
                snapshots.append(jax.device_get(carry.parameters))
            if not losses[-1] <= DIVERGED * losses[0]:
                reason = "diverged"
            elif values.max() <= goal or (draw is None and values.min() <= goal):
                reason = "goal"
            elif count >= FRESH_CHUNK and not record and np.ptp(values) == 0:
                reason = "stalled"
            if keep is not None and reason != "diverged":
                # On fresh samples the least loss is only that of a lucky draw.
                keep(len(losses), carry.parameters if draw else carry.best, snapshots)
            if watch is not None:
                watch(len(losses), losses[-1])
    except KeyboardInterrupt:
        reason = "interrupted"
    last, best = jax.device_get((carry.parameters, carry.best))
    return Descent(
        last, best, np.array(losses), np.concatenate(tables or [np.zeros((0, 0))]), snapshots, reason
    )


def stable_learning_rate(residual: Callable[[Any], Array], parameters: Any) -> float:
    """1 / λ_max(JJᵀ): plain descent on the sum of squared residuals diverges above it, near these weights."""
    jax = load_jax()

    def largest() -> Array:
        values, forward = jax.linearize(residual, parameters)
        backward = jax.linear_transpose(forward, parameters)

        def step(_: Array, vector: Array) -> Array:
            return forward(*backward(vector / jax.numpy.linalg.norm(vector)))

        start = np.random.default_rng(0).standard_normal(values.shape)
        return jax.numpy.linalg.norm(jax.lax.fori_loop(0, POWER_STEPS, step, start))

    return float(1 / jax.jit(largest)())
