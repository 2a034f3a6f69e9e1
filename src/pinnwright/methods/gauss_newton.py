"""Every weight of a network, trained by Levenberg-Marquardt."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.errors import ProblemError
from pinnwright.fitting.levenberg import DampedStep, dense_step, levenberg_marquardt
from pinnwright.methods.contract import Fit, Run
from pinnwright.methods.network_training import NETWORK_KEYS, Task, check_network
from pinnwright.methods.posing import Posing, split_options
from pinnwright.models.networks import Network
from pinnwright.models.options import check_count
from pinnwright.problem.problem import Problem

MOST_JACOBIAN_ENTRIES = 60_000_000  # 480 MB, and some ten seconds a step, which no deadline can cut short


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

    def fit(self, problem: Problem, run: Run) -> Fit:
        began, jax = time.perf_counter(), load_jax()
        task = Task.of(self.network, self, problem, np.random.default_rng(run.seed))
        training, rows = task.training, sum(map(len, task.training.system))
        if rows * training.network.size > MOST_JACOBIAN_ENTRIES:
            raise ProblemError(
                f"A Jacobian of {rows:,} equations by {training.network.size:,} weights is too large for "
                "Gauss-Newton. Lower `width` or `points`, or use gradient-descent."
            )
        data = jax.device_put(training.data)
        residual = jax.jit(lambda x, data: training.residual(training.unflatten(x), data))
        jacobian = jax.jit(lambda x, data: training.jacobian(training.unflatten(x), data))
        visited, seconds = [], [time.perf_counter() - began]

        def linearise(x: Array) -> DampedStep:
            if task.held_out:
                visited.append(training.unflatten(x))
            return dense_step(np.asarray(jacobian(x, data)))

        def watch(step: int, loss: float) -> None:
            seconds.append(time.perf_counter() - began)
            run.progress(f"step {step}: loss {loss:.2e}")

        found = levenberg_marquardt(
            lambda x: np.asarray(residual(x, data)),
            linearise,
            training.flatten(training.start),
            steps=self.steps,
            goal=max(task.goal(run), 0.0),
            deadline=run.deadline,
            watch=watch,
        )
        weights = training.unflatten(found.parameters)
        if task.held_out:
            weights = task.best_on_held_out([*visited, weights])
        seconds.append(time.perf_counter() - began)  # for a step that Ctrl-C kept from being timed
        return task.fit(weights, found.losses, seconds, found.reason, {})
