"""What Gauss-Newton and gradient descent share: their options, the first weights, and the fit that they report."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.contract import Result, Run, State
from pinnwright.errors import ProblemError, quote
from pinnwright.fields.composite import components
from pinnwright.fields.sources import of_formulas
from pinnwright.networks.training.activations import check_activation
from pinnwright.networks.training.coupled import PosedSystem
from pinnwright.networks.training.loss import Posed, Posing
from pinnwright.networks.training.networks import Committee, Model, Network, Perceptron
from pinnwright.networks.training.objective import (
    LinearResiduals,
    Training,
    Weights,
    data_of,
    loss,
    thinned,
)
from pinnwright.networks.training.options import check_count, split_options
from pinnwright.networks.training.resampling import Pool
from pinnwright.networks.training.trial import TrialField
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Rows, Source

NETWORK_KEYS = ("width", "depth", "activation", "fourier")
POINTS_PER_WEIGHT = 3  # fewer, and the network wiggles between them
POINTS_RANGE = (200, 4_000)  # the most keeps a step of a wide network under a second
RESIDUAL_MARGIN = 0.02  # the relative residual at which training stops, as a share of `tol`
HELD_OUT = 5  # one noisy sample in so many decides when to stop, and is not trained on
HISTORY_LENGTH = 1_000  # entries; a longer history is thinned evenly
SPECTRUM_ROWS = 1_000  # the most equations whose kernel is drawn
OWN_CODE = "The solution holds your Python function, so it cannot be saved. Keep `solution.parameters`, or export it."

STOPS = {
    "steps": "Training took all its {steps:,} steps; more `steps` may lower the error.",
    "deadline": "Training ran out of time after {steps:,} steps.",
    "interrupted": "Training was interrupted after {steps:,} steps.",
    "stalled": "The loss stopped falling after {steps:,} steps; a greater `width` may lower it.",
}

RIDGE = 1e-4  # of the largest singular value, when a last layer is fitted: its weights stay small


@dataclass(frozen=True)
class Trainer(Posing):
    """The options that both ways of training a network have."""

    network: Network = Network()
    _: KW_ONLY
    steps: int
    fresh_samples: bool = False

    solver_keys: ClassVar[tuple[str, ...]] = ("points", "steps")  # beside those of the network

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.network, Network):
            raise ProblemError(
                f"`network` is a pinnwright.Network, such as Network(width=64), not {quote(self.network)}."
            )
        check_count("steps", self.steps)

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Build the method from the keys of a problem's [solver] table."""
        model, own = split_options(cls.name, options, NETWORK_KEYS, cls.solver_keys)
        return cls(Network(**model), **own)

    @property
    def is_as_given(self) -> bool:
        return bool(self.network.model)


def _split(posed: Posed, rng: np.random.Generator) -> tuple[list[LinearResiduals], list[LinearResiduals]]:
    """The equations to train on and, if some are noisy, those that choose among the steps. Exact ones are in both."""
    system = posed.system()
    noisy = [i for i, is_noisy in enumerate(posed.noisy()) if is_noisy and len(system[i]) >= 2 * HELD_OUT]
    if not noisy or not posed.options.rescale:
        return system, []
    held_out = list(system)
    for i in noisy:
        out = rng.permutation(len(system[i])) % HELD_OUT == 0
        held_out[i] = system[i][out].times(out.mean() ** -0.5)
        system[i] = system[i][~out].times((1 - out.mean()) ** -0.5)
    return system, held_out


def _committee(posed: PosedSystem, members: list[Any], run: Run) -> Any:
    """A start whose weights are taken over also brings its own sizes."""
    fields, is_as_given = posed.trial_fields(Committee(tuple(members))), posed.options.is_as_given
    points = posed.parts[0].points
    if before := _taken_over(fields, run):
        members = [own.model for own in before]
        if not is_as_given:
            posed.sizes, posed.shifts = np.array([(own.form.magnitude, own.shift) for own in before]).T
    elif run.start:
        members = _fitted(fields, run.start, points)
    elif posed.problem.guess and not is_as_given:
        members = _fitted(fields, of_formulas(posed.start, posed.problem.frame), points)
    return members[0] if is_as_given else Committee(tuple(members))


def _posed(
    options: Trainer, problem: Problem, run: Run, rng: np.random.Generator
) -> tuple[Posed | PosedSystem, Training, list[LinearResiduals]]:
    """Return the loss, the networks at their first weights with its residuals, and the equations that are held out."""
    shape, is_linear = options.network, problem.is_linear_scalar
    forms = [problem.equation.form] if is_linear else problem.statement.forms
    check_activation(shape.activation, max(form.order for form in forms))
    inputs, count = problem.setting.dim + (options.angles(problem) if is_linear else 0), problem.setting.count
    members: list[Any] = list(Model.of(*shape.model, inputs, count).members) if shape.model else []
    members = members or [shape.initialise(inputs, rng) for _ in range(count)]
    points = int(np.clip(POINTS_PER_WEIGHT * members[0].size, *POINTS_RANGE))
    if not is_linear:
        own = PosedSystem(options, problem, points, rng)
        return own, Training(_committee(own, members, run), own.system()), []
    posed, (network,) = options.pose(problem, points, rng), members
    form = replace(posed.form, magnitude=posed.magnitude)
    fields, constants = [TrialField(form, network, np.zeros(posed.system()[0].constants))], None
    if before := _taken_over(fields, run):
        network, constants = before[0].model, before[0].constants
        posed = replace(posed, magnitude=before[0].form.magnitude or posed.magnitude)
    elif run.start:
        (network,) = _fitted(fields, run.start, posed.constraints[0].points)
    system, held_out = _split(posed, rng)
    return posed, Training(network, system, constants=constants), held_out


class TrainingTask:
    """One run of training: its residuals, its checkpoint and its history.

    It goes on from the weights `start`, after `done` steps. `held_out` is empty unless the data are noisy.
    """

    def __init__(self, options: Trainer, problem: Problem, run: Run):
        self.options, self.run, self.rng = options, run, np.random.default_rng(run.seed)
        self._began = time.perf_counter()
        self.posed, self.training, self.held_out = _posed(options, problem, run, self.rng)
        saved = {} if run.checkpoint is None else run.checkpoint.state
        self.start: Weights = saved.get("weights", self.training.start)
        self.done: int = saved.get("steps", 0)
        self.steps_left = max(options.steps - self.done, 0)
        self._earlier: Sequence[Weights] = saved.get("chosen", ())  # the held-out samples' choice so far
        if run.checkpoint is not None and saved:
            run.checkpoint.notes.append(f"Resumed from the checkpoint, after {self.done:,} steps.")
        self._marks = [(0, time.perf_counter() - self._began)]

    @cached_property
    def pool(self) -> Pool | None:
        """The points from which those of a step are picked, if they change."""
        options = self.options
        if not (options.fresh_samples or options.sampling == "residual"):
            return None
        if any(self.posed.noisy()):
            raise ProblemError("New points cannot be drawn from data that are known only at their samples.")
        if options.has_own_points:
            raise ProblemError("Points of your own stay as they are. Give counts, to have new ones drawn.")
        return Pool(self.posed, self.rng)

    def on_first_points(self) -> Training:
        return replace(self.training, system=self.pool.picked()) if self.pool else self.training

    @property
    def goal(self) -> float:
        """The loss that is low enough. None is known to be in the user's units; with zero data any is."""
        if not self.options.rescale:
            return -np.inf
        return (RESIDUAL_MARGIN * self.run.tol) ** 2 if self.posed.size else np.inf

    def watch(self, step: int, loss: float) -> None:
        self._marks.append((step, time.perf_counter() - self._began))
        self.run.progress(f"step {step}: loss {loss:.2e}")

    def keep(self, steps: int, weights: Weights, candidates: Sequence[Weights]) -> None:
        """Offer the weights after so many further steps to the checkpoint."""

        def state() -> State:
            chosen = [self.chosen(weights, candidates)] if self.held_out else []
            return {"weights": weights, "steps": self.done + steps, "chosen": chosen}

        if self.run.checkpoint is not None:
            self.run.checkpoint.offer(state)

    def chosen(self, last: Weights, candidates: Sequence[Weights]) -> Weights:
        """Return the last weights or, if samples are held out, those that fit them best."""
        if not self.held_out:
            return last
        every = [*self._earlier, *candidates, last]
        return min(every, key=lambda weights: loss(self.held_out, self.training.model(weights), weights[1]))

    def result(self, weights: Weights, losses: Array, reason: str, description: dict[str, Any]) -> Result:
        """Return the trained field and its history.

        `losses` has a row for the start, and one after each step. Its entries are the whole loss, and then that of each
        set of equations.
        """
        steps, network, shape = len(losses) - 1, self.training.model(weights), self.options.network
        notes = self.posed.notes()
        if shape.model or callable(shape.activation):
            notes += (OWN_CODE,)
        if self.held_out:
            notes += (f"One noisy sample in {HELD_OUT} was held out, to choose among the steps.",)
        if reason in STOPS and not (self.held_out and reason in ("steps", "stalled")):
            notes += (STOPS[reason].format(steps=steps),)
        chosen = (
            shape.description()
            | {"weights": network.size, "steps": steps}
            | description
            | self.posed.description()
        )
        kept = np.unique(np.linspace(0, steps, HISTORY_LENGTH).round().astype(int))
        history = {
            "seconds": np.interp(kept, *np.transpose(self._marks)),
            "step": kept,
            "loss": losses[kept, 0],
        }
        labels = (self.pool or self.posed).labels
        history |= {
            f"loss of {own}": losses[kept, 1:] @ np.equal(labels, own) for own in dict.fromkeys(labels)
        }
        columns = {name: column.astype(float).tolist() for name, column in history.items()}
        return Result(
            self.posed.field(network, weights[1]),
            chosen,
            notes,
            columns,
            is_interrupted=reason == "interrupted",
            spectrum=partial(self._spectrum, weights),
        )

    def _spectrum(self, weights: Weights) -> dict[str, Array]:
        """The eigenvalues of JJᵀ, largest first: for the whole loss, and for each text's own block."""
        system, rng = self.training.system, np.random.default_rng(0)
        share = min(1.0, SPECTRUM_ROWS / sum(map(len, system)))
        some = [thinned(part, math.ceil(share * len(part)), rng) for part in system]
        jacobian = np.asarray(load_jax().jit(self.training.jacobian)(weights, data_of(some)))
        labels = np.repeat(self.posed.labels, list(map(len, some)))
        blocks = {"whole": jacobian} | {own: jacobian[labels == own] for own in self.posed.labels}
        return {name: np.linalg.svd(own, compute_uv=False) ** 2 for name, own in blocks.items()}


def _taken_over(fields: list[TrialField], run: Run) -> list[TrialField] | None:
    """Return the weights of the run's start, if they are of networks of the same kind and shape that see the same
    inputs.
    """
    before = [] if run.start_field is None else list(components(run.start_field))
    if not (before and all(isinstance(own, TrialField) and _kind(own) == _kind(fields[0]) for own in before)):
        return None
    return before  # type: ignore[return-value]


def _kind(field: TrialField) -> Any:
    model, form = field.model, field.form
    if not isinstance(model, Perceptron | Model):
        return None
    shapes = load_jax().tree.map(np.shape, model.parameters), type(form.ansatz), len(field.constants)
    own = (model.activation, model.signs, np.shape(model.waves)) if isinstance(model, Perceptron) else ()
    return shapes, own, form.origin.tolist(), form.scale.tolist(), form.angles


def _fitted(fields: list[TrialField], start: Source, points: Array) -> list[Perceptron]:
    """Change each last layer so that the values at some unit points are those of the start."""
    found = []
    for field, target in zip(fields, start((), points, None), strict=True):
        model, rows = field.model, Rows.derivative(points)
        if not isinstance(model, Perceptron):
            raise ProblemError(
                "A model of your own starts from its `parameters`, or from a solution of the same model."
            )
        hidden = sum(
            model.signs[0] * model.gains[-1] * model.hidden(own) for own in field.form.transform(rows).terms
        )
        last = model.weights[-1].copy()
        last[0, 0] += np.linalg.lstsq(np.transpose(hidden), target - field.apply(rows), RIDGE)[0]
        found.append(replace(model, weights=(*model.weights[:-1], last)))
    return found
