"""Every weight of a network, trained by Levenberg-Marquardt."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.contract import Result, Run
from pinnwright.errors import ProblemError
from pinnwright.linalg.devices import choose, describe
from pinnwright.linalg.levenberg import DampedStep, dense_step, levenberg_marquardt
from pinnwright.linalg.memory import gigabytes, require
from pinnwright.linalg.sharded import sharded_steps
from pinnwright.problem.problem import Problem
from pinnwright.training.network_training import NETWORK_KEYS, Task, check_network
from pinnwright.training.networks import Network
from pinnwright.training.options import check_count
from pinnwright.training.posing import Posing, split_options
from pinnwright.training.resuming import KeptWeights

MOST_JACOBIAN_ENTRIES = 60_000_000  # 480 MB, and some ten seconds a step, which no deadline can cut short
COPIES = 3  # of the Jacobian while it is put together, and of its Gram matrix while that is factorised
USUAL_STEPS = 100  # by which the work of a fit is judged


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

    def fit(self, problem: Problem, run: Run) -> Result:
        began, jax = time.perf_counter(), load_jax()
        task = Task.of(self.network, self, problem, run, np.random.default_rng(run.seed))
        training, rows = task.training, sum(map(len, task.training.system))
        entries, side = rows * training.network.size, min(rows, training.network.size)
        devices = choose(run.device, 2.0 * entries * side * min(self.steps, USUAL_STEPS))
        needed = 8 * COPIES * (entries / (len(devices) if devices else 1) + side**2)
        if devices is None and entries > MOST_JACOBIAN_ENTRIES:
            raise ProblemError(
                f"A Jacobian of {rows:,} equations by {training.network.size:,} weights is too large for "
                f"Gauss-Newton on one CPU, and would need {gigabytes(needed)}. Lower `width` or `points`, or "
                "use gradient-descent."
            )
        require(needed, f"Gauss-Newton on {rows:,} equations", "Lower `width` or `points`.", devices)
        data = jax.device_put(training.data) if devices is None else devices.sharded(training.data)
        steps_of = sharded_steps(devices) if devices else lambda matrix: dense_step(np.asarray(matrix))
        kept = KeptWeights(run, task)
        jit = jax.jit if devices is None else partial(devices.each, copied=1)
        residual = jit(lambda x, data: training.residual(training.unflatten(x), data))
        jacobian = jit(lambda x, data: training.jacobian(training.unflatten(x), data))
        residual = residual if devices is None else devices.jit(residual)
        visited, seconds = [], [time.perf_counter() - began]

        def linearise(x: Array) -> DampedStep:
            if task.held_out:
                visited.append(training.unflatten(x))
            kept.keep(len(seconds) - 1, training.unflatten(x), visited)
            return steps_of(jacobian(x, data))

        def watch(step: int, loss: float) -> None:
            seconds.append(time.perf_counter() - began)
            run.progress(f"step {step}: loss {loss:.2e}")

        found = levenberg_marquardt(
            lambda x: np.asarray(residual(x, data)),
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
        return task.fit(weights, found.losses, seconds, found.reason, describe(devices))
