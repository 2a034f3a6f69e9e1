"""A network trained by any Optax optimiser, on fixed points or on fresh ones at each step."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from pinnwright.arrays import load_jax
from pinnwright.contract import Result, Run
from pinnwright.errors import ProblemError, quote
from pinnwright.linalg.devices import Devices, choose, describe
from pinnwright.linalg.memory import require
from pinnwright.networks.training.descent import descend, stable_learning_rate
from pinnwright.networks.training.objective import Data, Training, data_of
from pinnwright.networks.training.options import check_choice, check_positive
from pinnwright.networks.training.trainer import Trainer, TrainingTask
from pinnwright.problem.problem import Problem

LBFGS_MEMORY = 50  # pairs; Optax's 10 left seven times the loss on Poisson's equation
ADAM_RATE = 1e-2  # the first rate of a cosine decay, when none is given
SAFE_SHARE = 0.5  # of the stable limit, for plain descent when no rate is given: the kernel drifts
CANDIDATES = 200  # sets of weights from which held-out samples choose
WORK_PER_WEIGHT = 20  # operations for each equation and step: two derivatives forward, and the way back
COPIES_PER_UNIT = 6  # arrays of every unit at every point that the way back holds
COPIES_PER_WEIGHT = 8  # itself, its best value and Adam's two moments, before a step and after it


@dataclass(frozen=True)
class GradientDescent(Trainer):
    """Train `network` for `steps` steps.

    `optimiser` is "lbfgs", "adam", "sgd" (plain descent) or an Optax transformation. By default it is
    L-BFGS, or Adam when there is a `learning_rate`, a penalty or fresh samples. `path_penalty` is Luo
    and Yang's λ: half the loss plus λ / sqrt(n) times the cube of the path norm is minimised.
    """

    _: KW_ONLY
    optimiser: Any = None
    learning_rate: float | None = None
    steps: int = 5_000
    path_penalty: float = 0.0

    name: ClassVar[str] = "gradient-descent"
    solver_keys: ClassVar[tuple[str, ...]] = ("points", "steps", "learning_rate")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("path_penalty", self.path_penalty, zero=True)
        is_optax = hasattr(self.optimiser, "init") and hasattr(self.optimiser, "update")
        if self.optimiser is not None and not is_optax:
            check_choice("optimiser", self.optimiser, ("lbfgs", "adam", "sgd"))
        if self.learning_rate is not None:
            check_positive("learning_rate", self.learning_rate)
            if self._kind not in ("adam", "sgd"):
                raise ProblemError(
                    '`learning_rate` goes with "adam" or "sgd"; other optimisers set their own.'
                )
        if self.path_penalty and (self.network.depth != 1 or self.network.model):
            raise ProblemError("`path_penalty` is defined for networks of depth 1.")
        if self.fresh_samples and (
            self.has_own_points or self._kind == "lbfgs" or self.sampling == "residual"
        ):
            raise ProblemError(
                "`fresh_samples` goes with neither L-BFGS, nor points that are your own or that move."
            )

    @property
    def _kind(self) -> str:
        if self.optimiser is None:
            return "adam" if self.learning_rate or self.fresh_samples or self.path_penalty else "lbfgs"
        return self.optimiser if isinstance(self.optimiser, str) else "optax"

    def _optimiser(self, stable_rate: Callable[[], float], done: int) -> tuple[Any, dict[str, Any]]:
        """Return the optimiser and its description. `done` steps were taken before a checkpoint."""
        import optax

        described: dict[str, Any] = {"optimiser": self._kind}
        if self._kind == "optax":
            return self.optimiser, described
        if self._kind == "lbfgs":
            return optax.lbfgs(memory_size=LBFGS_MEMORY), described
        if self._kind == "sgd":
            rate = self.learning_rate or SAFE_SHARE * stable_rate()
            return optax.sgd(rate), described | {"learning_rate": rate}
        if self.learning_rate:
            return optax.adam(self.learning_rate), described | {"learning_rate": self.learning_rate}
        decay = optax.cosine_decay_schedule(ADAM_RATE, self.steps)
        return optax.adam(lambda step: decay(done + step)), described | {"learning_rate": ADAM_RATE}

    def _devices(self, training: Training, dim: int, run: Run) -> Devices | None:
        """Where to train. A job that would not fit there is refused."""
        rows, network = sum(map(len, training.system)), training.network
        slopes = dim if self.network.depth > 1 or self.network.model or self.network.fourier else 1
        devices = choose(run.device, float(WORK_PER_WEIGHT * rows * network.size) * self.steps)
        units = sum(bias.size for bias in network.biases) * slopes * rows / (len(devices) if devices else 1)
        copies = COPIES_PER_WEIGHT
        if self._kind == "lbfgs":
            copies += 4 * LBFGS_MEMORY  # its pairs, before a step and after it
        job = f"Training {network.size:,} weights on {rows:,} equations"
        remedy = "Lower `width` or `points`; `fresh_samples` uses new points at each step."
        require(8 * (COPIES_PER_UNIT * units + copies * network.size), job, remedy, devices)
        return devices

    def fit(self, problem: Problem, run: Run) -> Result:
        """Train the network until the tolerance, the steps or the time is reached."""
        load_jax()
        task = TrainingTask(self, problem, run)
        devices = self._devices(task.training, problem.setting.dim + self.angles(problem), run)
        penalty = 2 * self.path_penalty / math.sqrt(task.posed.count(inside=True))
        pool, training = task.pool, replace(task.on_first_points(), penalty=penalty)
        data, at_pool = training.data, load_jax().jit(training.residual)

        def renew(weights: Any) -> Data:
            assert pool is not None
            return data_of(pool.picked(np.asarray(at_pool(weights, data_of(pool.system)))))

        def stable_rate() -> float:
            return stable_learning_rate(lambda weights: training.residual(weights, data), training.start)

        optimiser, description = self._optimiser(stable_rate, task.done)
        if self._kind == "optax":
            _check_optimiser(optimiser, training.start)
        found = descend(
            training.loss,
            task.start,
            data,
            optimiser,
            task.steps_left,
            draw=pool.fresh if pool and self.fresh_samples else None,
            renew=renew if self.sampling == "residual" else None,
            parts=training.parts,
            record=math.ceil(self.steps / CANDIDATES) if task.held_out else 0,
            goal=task.goal,
            deadline=run.deadline,
            watch=task.watch,
            keep=task.keep,
            devices=devices,
        )
        with np.errstate(all="ignore"):
            first = training.loss(training.start, data)
            last = training.loss(found.parameters, data)
            least = training.loss(found.best, data)
        worse = found.reason == "steps" and not last <= first and not least < first
        if self._kind != "lbfgs" and (found.reason == "diverged" or worse):
            raise ProblemError(self._diverged(len(found.losses), stable_rate()))
        weights = found.parameters if last <= least or self.sampling == "residual" else found.best
        task.keep(len(found.losses), weights, found.snapshots)
        weights = task.chosen(weights, found.snapshots)
        final = np.append(last if weights is found.parameters else least, training.parts(weights, data))
        losses = np.vstack([np.column_stack([found.losses, found.parts]).reshape(-1, len(final)), final])
        description |= {"fresh_samples": self.fresh_samples, "path_penalty": self.path_penalty}
        return task.result(weights, losses, found.reason, description | describe(devices))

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
