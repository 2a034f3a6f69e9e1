"""Every weight of a network, trained by Levenberg-Marquardt."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.contract import Result, Run
from pinnwright.errors import ProblemError
from pinnwright.linalg.devices import Devices, choose, describe
from pinnwright.linalg.levenberg import DampedStep, dense_step, levenberg_marquardt
from pinnwright.linalg.memory import gigabytes, require
from pinnwright.linalg.sharded import sharded_steps
from pinnwright.problem.problem import Problem
from pinnwright.training.network_training import NETWORK_KEYS, Task, check_network
from pinnwright.training.networks import Network
from pinnwright.training.objective import Data, Training
from pinnwright.training.options import check_count, split_options
from pinnwright.training.posing import Posing
from pinnwright.training.resuming import KeptWeights

MOST_JACOBIAN_ENTRIES = 60_000_000  # 480 MB, and some ten seconds a step, which no deadline can cut short
COPIES = 3  # of the Jacobian while it is put together, and of its Gram matrix while that is factorised
USUAL_STEPS = 100  # by which the work of a fit is judged


def _dense_steps(jacobian: Array) -> DampedStep:
    return dense_step(np.asarray(jacobian))


@dataclass(frozen=True)
class GaussNewton(Posing):
    """Train all the weights of `network` by damped Gauss-Newton steps, at most `steps` of them."""

    network: Network = Network()
    _: KW_ONLY
    steps: int = 1_000

    name: ClassVar[str] = "gauss-newton"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_network(self.network)
        check_count("steps", self.steps)

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> GaussNewton:
        """From the keys of a problem's [solver] table."""
        model, own = split_options(cls.name, options, NETWORK_KEYS, ("points", "steps"))
        return cls(Network(**model), **own)

    def _devices(self, training: Training, run: Run) -> Devices | None:
        """Where to train. A job that would not fit there is refused."""
        rows, weights = sum(map(len, training.system)), training.network.size
        entries, side = rows * weights, min(rows, weights)
        devices = choose(run.device, 2.0 * entries * side * min(self.steps, USUAL_STEPS))
        needed = 8 * COPIES * (entries / (len(devices) if devices else 1) + side**2)
        if devices is None and entries > MOST_JACOBIAN_ENTRIES:
            raise ProblemError(
                f"A Jacobian of {rows:,} equations by {weights:,} weights is too large for "
                f"Gauss-Newton on one CPU, and would need {gigabytes(needed)}. Lower `width` or `points`, or "
                "use gradient-descent."
            )
        require(needed, f"Gauss-Newton on {rows:,} equations", "Lower `width` or `points`.", devices)
        return devices

    def fit(self, problem: Problem, run: Run) -> Result:
        began, jax = time.perf_counter(), load_jax()
        task = Task.of(self.network, self, problem, run, np.random.default_rng(run.seed))
        training = task.training
        devices = self._devices(training, run)
        kept = KeptWeights(run, task)

        def residual(x: Array, data: Data) -> Array:
            return training.residual(training.unflatten(x), data)

        def jacobian(x: Array, data: Data) -> Array:
            return training.jacobian(training.unflatten(x), data)

        steps_of: Callable[[Array], DampedStep]
        if devices is None:
            data, steps_of = jax.device_put(training.data), _dense_steps
            residual_at, jacobian_at = jax.jit(residual), jax.jit(jacobian)
        else:
            data, steps_of = devices.sharded(training.data), sharded_steps(devices)
            residual_at = devices.jit(devices.each(residual, copied=1))
            jacobian_at = devices.each(jacobian, copied=1)
        visited, seconds = [], [time.perf_counter() - began]

        def linearise(x: Array) -> DampedStep:
            if task.held_out:
                visited.append(training.unflatten(x))
            kept.keep(len(seconds) - 1, training.unflatten(x), visited)
            return steps_of(jacobian_at(x, data))

        def watch(step: int, loss: float) -> None:
            seconds.append(time.perf_counter() - began)
            run.progress(f"step {step}: loss {loss:.2e}")

        found = levenberg_marquardt(
            lambda x: np.asarray(residual_at(x, data)),
            linearise,
            training.flatten(kept.start),
            steps=max(self.steps - kept.done, 0),
            goal=max(task.goal(run), 0.0),
            deadline=run.deadline,
            watch=watch,
        )
        weights = training.unflatten(found.parameters)
        kept.keep(len(found.losses) - 1, weights, visited)
        if task.held_out:
            weights = task.best_on_held_out([*kept.earlier, *visited, weights])
        seconds.append(time.perf_counter() - began)  # for a step that Ctrl-C kept from being timed
        return task.result(weights, found.losses, seconds, found.reason, describe(devices))
