"""Every weight of a network, trained by Levenberg-Marquardt."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.contract import Result, Run
from pinnwright.linalg.devices import Devices, choose, describe
from pinnwright.linalg.levenberg import DampedStep, dense_step, levenberg_marquardt
from pinnwright.linalg.memory import require
from pinnwright.linalg.sharded import sharded_steps
from pinnwright.networks.training.objective import Residuals, Training, data_of
from pinnwright.networks.training.trainer import Trainer, TrainingTask
from pinnwright.problem.problem import Problem

MOST_JACOBIAN_ENTRIES = 30_000_000  # on one CPU: 240 MB, and a second or two a step
LEAST_ROWS = 500  # of a Jacobian, however many the weights
MOVING_STEPS = 10  # after which points move toward the residual
COPIES = 3  # of the Jacobian while it is put together, and of its Gram matrix while that is factorised
USUAL_STEPS = 100  # by which the work of a fit is judged


class _LeastSquares:
    """The residual and its damped steps as functions of a flat vector, on equations that may be exchanged.

    With a `share` under 1, each step is that of so many equations, picked at random, and is judged on them all.
    """

    def __init__(self, training: Training, devices: Devices | None, share: float, rng: np.random.Generator):
        self.devices, self._share, self._rng, jax = devices, share, rng, load_jax()

        def flat(function: Callable[..., Array]) -> Callable[..., Array]:
            return lambda x, data: function(training.unflatten(x), data)

        residual, jacobian = flat(training.residual), flat(training.jacobian)
        self._on_host, self._parts = jax.jit(residual), (devices or jax).jit(flat(training.parts))
        self._change = jax.jit(lambda x, move, data: jax.jvp(lambda at: residual(at, data), (x,), (move,))[1])
        if devices is None:
            self._residual, self._jacobian = self._on_host, jax.jit(jacobian)
        else:
            self._residual = devices.jit(devices.each(residual, copied=1))
            self._jacobian, self._steps_of = devices.each(jacobian, copied=1), sharded_steps(devices)
        self.take(training.system)

    def take(self, system: Sequence[Residuals]) -> None:
        self._system = system
        self._data = (self.devices.sharded if self.devices else load_jax().device_put)(data_of(system))

    def on(self, system: Sequence[Residuals], x: Array) -> Array:
        return np.asarray(self._on_host(x, data_of(system)))

    def residual(self, x: Array) -> Array:
        return np.asarray(self._residual(x, self._data))

    def parts(self, x: Array) -> Array:
        return np.asarray(self._parts(x, self._data))

    def linearised(self, x: Array) -> DampedStep:
        if self.devices:
            return self._steps_of(self._jacobian(x, self._data))
        if self._share == 1:
            return dense_step(np.asarray(self._jacobian(x, self._data)))
        counts = np.array(list(map(len, self._system)))
        each = [self._rng.permutation(count)[: math.ceil(self._share * count)] for count in counts]
        some = [part[own] for part, own in zip(self._system, each, strict=True)]
        rows = np.concatenate(
            [first + own for first, own in zip(np.cumsum(counts) - counts, each, strict=True)]
        )
        step = dense_step(np.asarray(self._jacobian(x, data_of(some))))

        def on_all(residual: Array, damping: float) -> tuple[Array, Array]:
            move, _ = step(residual[rows], damping)
            return move, np.asarray(self._change(x, move, self._data))

        return on_all


@dataclass(frozen=True)
class GaussNewton(Trainer):
    """Train all the weights of `network` by damped Gauss-Newton steps, at most `steps` of them."""

    _: KW_ONLY
    steps: int = 1_000

    name: ClassVar[str] = "gauss-newton"

    def _devices(self, training: Training, run: Run) -> tuple[Devices | None, float]:
        """Where to train, and the share of the equations that one Jacobian holds. A job too large is refused."""
        rows, weights = sum(map(len, training.system)), training.network.size
        devices = choose(run.device, 2.0 * rows * weights * min(rows, weights) * min(self.steps, USUAL_STEPS))
        held = rows if devices else min(rows, max(MOST_JACOBIAN_ENTRIES // weights, LEAST_ROWS))
        needed = 8 * COPIES * (held * weights / (len(devices) if devices else 1) + min(held, weights) ** 2)
        require(needed, f"Gauss-Newton on {rows:,} equations", "Lower `width` or `points`.", devices)
        return devices, held / rows

    def fit(self, problem: Problem, run: Run) -> Result:
        """Train the network until the tolerance, the steps or the time is reached."""
        task = TrainingTask(self, problem, run)
        pool, training = task.pool, task.on_first_points()
        least_squares = _LeastSquares(training, *self._devices(training, run), task.rng)
        start = training.flatten(task.start)
        visited, parts = [], [least_squares.parts(start)]

        def linearise(x: Array) -> DampedStep:
            if task.held_out:
                visited.append(training.unflatten(x))
            task.keep(len(parts) - 1, training.unflatten(x), visited)
            return least_squares.linearised(x)

        def renew(x: Array, step: int) -> bool:
            is_due = pool is not None and (self.fresh_samples or step % MOVING_STEPS == 0)
            if pool and is_due:
                is_moving = self.sampling == "residual"
                least_squares.take(pool.picked(least_squares.on(pool.system, x) if is_moving else None))
            parts.append(least_squares.parts(x))
            return is_due

        found = levenberg_marquardt(
            least_squares.residual,
            linearise,
            start,
            steps=task.steps_left,
            goal=max(task.goal, 0.0),
            deadline=run.deadline,
            watch=task.watch,
            renew=renew,
        )
        weights = training.unflatten(found.parameters)
        task.keep(len(found.losses) - 1, weights, visited)
        losses = np.column_stack([found.losses, parts[: len(found.losses)]])
        return task.result(
            task.chosen(weights, visited), losses, found.reason, describe(least_squares.devices)
        )
