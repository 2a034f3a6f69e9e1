"""A network trained by any Optax optimiser, on fixed points or on fresh ones at each step."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from pinnwright.arrays import load_jax
from pinnwright.contract import Result, Run
from pinnwright.errors import ProblemError, quote
from pinnwright.linalg.devices import Devices, choose, describe
from pinnwright.linalg.memory import require
from pinnwright.problem.problem import Problem
from pinnwright.training.coupled import PosedSystem
from pinnwright.training.descent import FRESH_CHUNK, descend, stable_learning_rate
from pinnwright.training.equations import Equations
from pinnwright.training.network_training import NETWORK_KEYS, Task, check_network
from pinnwright.training.networks import Network
from pinnwright.training.objective import Data, Training, data_of
from pinnwright.training.options import check_choice, check_count, check_positive
from pinnwright.training.posing import Posed, Posing, angles_of, boundary_count, split_options
from pinnwright.training.resuming import KeptWeights

LBFGS_MEMORY = 50  # pairs; Optax's 10 left seven times the loss on Poisson's equation
ADAM_RATE = 1e-2  # the first rate of a cosine decay, when none is given
SAFE_SHARE = 0.5  # of the stable limit, for plain descent when no rate is given: the kernel drifts
CANDIDATES = 200  # sets of weights from which held-out samples choose
WORK_PER_WEIGHT = 20  # operations for each equation and step: two derivatives forward, and the way back
COPIES_PER_UNIT = 6  # arrays of every unit at every point that the way back holds


@dataclass(frozen=True)
class GradientDescent(Posing):
    """Train `network` for `steps` steps.

    `optimiser` is "lbfgs", "adam", "sgd" (plain descent) or an Optax transformation. By default it is
    L-BFGS, or Adam when there is a `learning_rate`, a penalty or fresh samples. `path_penalty` is Luo
    and Yang's λ: half the loss plus λ / sqrt(n) times the cube of the path norm is minimised.
    """

    network: Network = Network()
    _: KW_ONLY
    optimiser: Any = None
    learning_rate: float | None = None
    steps: int = 5_000
    fresh_samples: bool = False
    path_penalty: float = 0.0

    name: ClassVar[str] = "gradient-descent"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_network(self.network)
        check_count("steps", self.steps)
        check_positive("path_penalty", self.path_penalty, zero=True)
        if self.optimiser is not None and not all(
            hasattr(self.optimiser, part) for part in ("init", "update")
        ):
            check_choice("optimiser", self.optimiser, ("lbfgs", "adam", "sgd"))
        if self.learning_rate is not None:
            check_positive("learning_rate", self.learning_rate)
            if self._kind not in ("adam", "sgd"):
                raise ProblemError(
                    '`learning_rate` goes with "adam" or "sgd"; other optimisers set their own.'
                )
        if self.path_penalty and self.network.depth != 1:
            raise ProblemError("`path_penalty` is defined for networks of depth 1.")
        if self.fresh_samples and (
            isinstance(self.points, np.ndarray)
            or isinstance(self.boundary_points, np.ndarray)
            or self._kind == "lbfgs"
        ):
            raise ProblemError("`fresh_samples` goes with neither L-BFGS nor points of your own.")

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> GradientDescent:
        """From the keys of a problem's [solver] table."""
        model, own = split_options(cls.name, options, NETWORK_KEYS, ("points", "steps", "learning_rate"))
        return cls(Network(**model), **own)

    @property
    def _kind(self) -> str:
        if self.optimiser is None:
            return "adam" if self.learning_rate or self.fresh_samples or self.path_penalty else "lbfgs"
        return self.optimiser if isinstance(self.optimiser, str) else "optax"

    def _optimiser(self, stable_rate: Callable[[], float], done: int) -> tuple[Any, dict[str, Any]]:
        import optax

        if self._kind in ("lbfgs", "optax"):
            chosen = optax.lbfgs(memory_size=LBFGS_MEMORY) if self._kind == "lbfgs" else self.optimiser
            return chosen, {"optimiser": self._kind}
        rate = self.learning_rate or (ADAM_RATE if self._kind == "adam" else SAFE_SHARE * stable_rate())
        decay = optax.cosine_decay_schedule(rate, self.steps)
        schedule = self.learning_rate or (lambda step: decay(done + step))
        chosen = optax.adam(schedule) if self._kind == "adam" else optax.sgd(rate)
        return chosen, {"optimiser": self._kind, "learning_rate": rate}

    def _devices(self, training: Training, dim: int, run: Run) -> Devices | None:
        """Where to train. A job that would not fit there is refused."""
        rows, network = sum(map(len, training.system)), training.network
        slopes = dim if self.network.depth > 1 else 1
        devices = choose(run.device, float(WORK_PER_WEIGHT * rows * network.size) * self.steps)
        units = sum(bias.size for bias in network.biases) * slopes * rows / (len(devices) if devices else 1)
        copies = 8 + 4 * LBFGS_MEMORY * (self._kind == "lbfgs")  # of the weights, before a step and after it
        job = f"Training {network.size:,} weights on {rows:,} equations"
        remedy = "Lower `width` or `points`; `fresh_samples` uses new points at each step."
        require(8 * (COPIES_PER_UNIT * units + copies * network.size), job, remedy, devices)
        return devices

    def fit(self, problem: Problem, run: Run) -> Result:
        began, rng = time.perf_counter(), np.random.default_rng(run.seed)
        load_jax()
        task = Task.of(self.network, self, problem, run, rng)
        training = replace(
            task.training, penalty=2 * self.path_penalty / math.sqrt(task.posed.count(inside=True))
        )
        devices = self._devices(training, problem.setting.dim + angles_of(problem), run)
        kept, data = KeptWeights(run, task), training.data
        fresh = _Fresh(task.posed, rng) if self.fresh_samples else None

        def stable_rate() -> float:
            return stable_learning_rate(lambda weights: training.residual(weights, data), training.start)

        optimiser, description = self._optimiser(stable_rate, kept.done)
        if self._kind == "optax":
            _check_optimiser(optimiser, training.start)
        marks = [(0, time.perf_counter() - began)]

        def watch(step: int, loss: float) -> None:
            marks.append((step, time.perf_counter() - began))
            run.progress(f"step {step}: loss {loss:.2e}")

        found = descend(
            training.loss if fresh is None else Training(training.network, fresh.pool, training.penalty).loss,
            kept.start,
            data,
            optimiser,
            max(self.steps - kept.done, 0),
            draw=None if fresh is None else fresh.draw,
            record=math.ceil(self.steps / CANDIDATES) if task.held_out else 0,
            goal=task.goal(run),
            deadline=run.deadline,
            watch=watch,
            keep=kept.keep,
            devices=devices,
        )
        with np.errstate(all="ignore"):
            first, last, least = (
                training.loss(w, data) for w in (training.start, found.parameters, found.best)
            )
        worse = found.reason == "steps" and not last <= first and not least < first
        if self._kind != "lbfgs" and (found.reason == "diverged" or worse):
            raise ProblemError(self._diverged(len(found.losses), stable_rate()))
        weights = found.parameters if last <= least else found.best
        kept.keep(len(found.losses), weights, found.snapshots)
        if task.held_out:
            weights = task.best_on_held_out([*kept.earlier, *found.snapshots, weights])
        losses = np.append(found.losses, last if np.isfinite(last) else least)
        seconds = np.interp(np.arange(len(losses)), *np.transpose(marks))
        description |= {"fresh_samples": self.fresh_samples, "path_penalty": self.path_penalty}
        return task.fit(weights, losses, seconds, found.reason, description | describe(devices))

    def _diverged(self, steps: int, limit: float) -> str:
        rate = "" if self.learning_rate is None else f" with `learning_rate` {quote(self.learning_rate)}"
        adam = f" Adam usually needs {ADAM_RATE} or less." if self._kind == "adam" else ""
        return (
            f"Training diverged within {steps:,} steps{rate}. The stable limit of plain descent at the first "
            f"weights is a learning rate of {limit:.3g}; stay well under it.{adam}"
        )


def _check_optimiser(optimiser: Any, weights: Any) -> None:
    import optax

    def step(weights: Any) -> Any:
        extras = {"value": 0.0, "grad": weights, "value_fn": optax.tree.sum}
        return optax.with_extra_args_support(optimiser).update(
            weights, optimiser.init(weights), weights, **extras
        )

    try:
        load_jax().eval_shape(step, weights)
    except (AttributeError, TypeError, ValueError) as error:
        raise ProblemError(
            f"`optimiser` cannot step a plain tree of weights: {quote(error)}. One that keeps weights of its own "
            "kind, as `optax.lookahead` does, is not allowed."
        ) from error


class _Fresh:
    """Independent uniform points for many steps at once, in batches whose shapes never change."""

    def __init__(self, posed: Posed | PosedSystem, rng: np.random.Generator):
        if isinstance(posed, PosedSystem):
            raise ProblemError("`fresh_samples` are drawn only for one linear equation. Leave them out.")
        if any(posed.noisy()):
            raise ProblemError(
                "`fresh_samples` cannot be drawn from data that are known only at their samples."
            )
        self.posed, self.rng = posed, rng
        inside = posed.options.points or posed.count(inside=True)
        edge = posed.options.boundary_points or boundary_count(inside, posed.collocation.setting.dim)
        self.counts = inside * FRESH_CHUNK, edge * FRESH_CHUNK
        self.labels, self.pool = self._pool()
        # The ends of an interval and a fixed point are the same at every step.
        self.sizes = [len(part) // FRESH_CHUNK or len(part) for part in self.pool]

    def _pool(self) -> tuple[list[tuple[str, str]], list[Equations]]:
        options = replace(self.posed.options, sampling="uniform")
        posed = replace(
            self.posed, constraints=options.constraints(self.posed.collocation, *self.counts, self.rng)
        )
        return [(constraint.kind, constraint.label) for constraint in posed.fitted], posed.system()

    def draw(self, steps: int) -> Data:
        labels, pool = self._pool()
        if labels == self.labels:  # else a tiny part of the boundary was hit by only one of the two draws
            self.pool = pool
        parts = [
            part[np.resize(self.rng.permutation(len(part)), steps * size)].times(math.sqrt(len(part) / size))
            for part, size in zip(self.pool, self.sizes, strict=True)
        ]
        return load_jax().tree.map(lambda a: a.reshape(steps, len(a) // steps, *a.shape[1:]), data_of(parts))
