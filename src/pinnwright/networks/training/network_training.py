"""What Gauss-Newton and gradient descent share: the network, its equations, and the fit that they report."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.contract import Result, Run
from pinnwright.errors import ProblemError, quote
from pinnwright.fields.sources import of_formulas
from pinnwright.networks.training import starts
from pinnwright.networks.training.activations import check_activation
from pinnwright.networks.training.coupled import PosedSystem
from pinnwright.networks.training.equations import LinearResiduals, Residuals, loss
from pinnwright.networks.training.loss import Posed, Posing
from pinnwright.networks.training.networks import Committee, Network
from pinnwright.networks.training.objective import Training, Weights, data_of
from pinnwright.networks.training.pools import POOL, Pool
from pinnwright.networks.training.trial import TrialField
from pinnwright.problem.problem import Problem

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


def check_network(network: object) -> None:
    if not isinstance(network, Network):
        raise ProblemError(
            f"`network` is a pinnwright.Network, such as Network(width=64), not {quote(network)}."
        )


def _points_for(weights: int) -> int:
    return int(np.clip(POINTS_PER_WEIGHT * weights, *POINTS_RANGE))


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
    guess = (
        posed.problem.guess
        and not posed.options.is_as_given
        and of_formulas(posed.start, posed.problem.frame)
    )
    fields = posed.trial_fields(Committee(tuple(members)))
    if before := starts.taken_over(fields, run):
        members = [own.model for own in before]
        if not posed.options.is_as_given:
            posed.sizes, posed.shifts = np.array([(own.form.magnitude, own.shift) for own in before]).T
    elif start := run.start or guess:
        members = starts.fitted(fields, start, posed.sites[0].points)
    return members[0] if posed.options.is_as_given else Committee(tuple(members))


@dataclass(frozen=True, eq=False)
class TrainingTask:
    """What the trainers share: the models, their first weights, and the residuals to lower."""

    shape: Network
    posed: Posed | PosedSystem
    training: Training
    held_out: list[LinearResiduals]  # empty unless the data are noisy

    @staticmethod
    def of(
        shape: Network, options: Posing, problem: Problem, run: Run, rng: np.random.Generator
    ) -> TrainingTask:
        forms = problem.statement.forms if not problem.is_linear_scalar else [problem.equation.form]
        check_activation(shape.activation, max(form.order for form in forms))
        inputs = problem.setting.dim + (0 if not problem.is_linear_scalar else options.angles(problem))
        members = starts.drawn(shape, inputs, problem.setting.count, rng)
        if not problem.is_linear_scalar:
            own = PosedSystem(options, problem, _points_for(members[0].size), rng)
            return TrainingTask(shape, own, Training(_committee(own, members, run), own.system()), [])
        posed, (network,) = options.pose(problem, _points_for(members[0].size), rng), members
        form = replace(posed.form, magnitude=posed.magnitude)
        fields, constants = [TrialField(form, network, np.zeros(posed.system()[0].constants))], None
        if before := starts.taken_over(fields, run):
            network, constants = before[0].model, before[0].constants
            posed = replace(posed, magnitude=before[0].form.magnitude or posed.magnitude)
        elif run.start:
            (network,) = starts.fitted(fields, run.start, posed.constraints[0].points)
        system, held_out = _split(posed, rng)
        return TrainingTask(shape, posed, Training(network, system, constants=constants), held_out)

    def pool(self, rng: np.random.Generator) -> Pool:
        options = self.posed.options
        if any(self.posed.noisy()):
            raise ProblemError("New points cannot be drawn from data that are known only at their samples.")
        if isinstance(options.points, np.ndarray) or isinstance(options.boundary_points, np.ndarray):
            raise ProblemError("Points of your own stay as they are. Give counts, to have new ones drawn.")

        def draw() -> tuple[list[str], Sequence[Residuals]]:
            posed = self.posed.redrawn(POOL, rng)
            return posed.labels, posed.system()

        return Pool(draw, rng)

    def goal(self, run: Run) -> float:
        """The loss that is low enough. None is known to be in the user's units; with zero data any is."""
        if not self.posed.options.rescale:
            return -np.inf
        return (RESIDUAL_MARGIN * run.tol) ** 2 if self.posed.size else np.inf

    def best_on_held_out(self, candidates: Sequence[Weights]) -> Weights:
        return min(
            candidates, key=lambda weights: loss(self.held_out, self.training.model(weights), weights[1])
        )

    def result(
        self,
        weights: Weights,
        losses: Array,
        seconds: Array,
        reason: str,
        description: dict[str, Any],
        labels: Sequence[str],
    ) -> Result:
        """Return the trained field and its history.

        `losses` and `seconds` have a row for the start, and one after each step. Its entries are the whole loss, and
        then that of each set of equations, which has one of the `labels`.
        """
        steps, network = len(losses) - 1, self.training.model(weights)
        notes = self.posed.notes()
        if self.shape.model or callable(self.shape.activation):
            notes += (OWN_CODE,)
        if self.held_out:
            notes += (f"One noisy sample in {HELD_OUT} was held out, to choose among the steps.",)
        if reason in STOPS and not (self.held_out and reason in ("steps", "stalled")):
            notes += (STOPS[reason].format(steps=steps),)
        chosen = (
            self.shape.description()
            | {"weights": network.size, "steps": steps}
            | description
            | self.posed.description()
        )
        kept = np.unique(np.linspace(0, steps, HISTORY_LENGTH).round().astype(int))
        history = {"seconds": np.asarray(seconds)[kept], "step": kept, "loss": losses[kept, 0]}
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
        some = [part[rng.permutation(len(part))[: math.ceil(share * len(part))]] for part in system]
        some = [own.times(np.sqrt(len(part) / len(own))) for own, part in zip(some, system, strict=True)]
        jacobian = np.asarray(load_jax().jit(self.training.jacobian)(weights, data_of(some)))
        labels = np.repeat(self.posed.labels, list(map(len, some)))
        blocks = {"whole": jacobian} | {own: jacobian[labels == own] for own in self.posed.labels}
        return {name: np.linalg.svd(own, compute_uv=False) ** 2 for name, own in blocks.items()}
