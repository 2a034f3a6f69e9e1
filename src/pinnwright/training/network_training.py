"""What Gauss-Newton and gradient descent share: the network, its equations, and the fit that they report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.contract import Result, Run
from pinnwright.errors import ProblemError, quote
from pinnwright.problem.problem import Problem
from pinnwright.training.activations import check_activation
from pinnwright.training.coupled import PosedSystem
from pinnwright.training.equations import Equations, loss
from pinnwright.training.networks import Network
from pinnwright.training.objective import Training, Weights
from pinnwright.training.posing import Posed, Posing, angles_of

NETWORK_KEYS = ("width", "depth", "activation")
POINTS_PER_WEIGHT = 3  # fewer, and the network wiggles between them
POINTS_RANGE = (200, 4_000)  # the most keeps a step of a wide network under a second
RESIDUAL_MARGIN = 0.02  # the relative residual at which training stops, as a share of `tol`
HELD_OUT = 5  # one noisy sample in so many decides when to stop, and is not trained on
HISTORY_LENGTH = 1_000  # entries; a longer history is thinned evenly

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


def _split(posed: Posed, rng: np.random.Generator) -> tuple[list[Equations], list[Equations]]:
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


@dataclass(frozen=True, eq=False)
class Task:
    shape: Network
    posed: Posed | PosedSystem
    training: Training
    held_out: list[Equations]  # empty unless the data are noisy

    @staticmethod
    def of(shape: Network, options: Posing, problem: Problem, run: Run, rng: np.random.Generator) -> Task:
        if problem.coupled:
            size = shape.initialise(problem.setting.dim, rng).size
            forms = PosedSystem(options, problem, _points_for(size), rng)
            check_activation(shape.activation, max(form.order for form in problem.coupled.forms))
            return Task(shape, forms, Training(forms.committee(shape, run.start), forms.system()), [])
        check_activation(shape.activation, problem.equation.form.order)
        network = shape.initialise(problem.setting.dim + angles_of(problem), rng)
        posed = options.pose(problem, _points_for(network.size), rng)
        system, held_out = _split(posed, rng)
        return Task(shape, posed, Training(network, system), held_out)

    def goal(self, run: Run) -> float:
        """The loss that is low enough. None is known to be in the user's units; with zero data any is."""
        if not self.posed.options.rescale:
            return -np.inf
        return (RESIDUAL_MARGIN * run.tol) ** 2 if self.posed.magnitude else np.inf

    def best_on_held_out(self, candidates: Sequence[Weights]) -> Weights:
        return min(
            candidates, key=lambda weights: loss(self.held_out, self.training.model(weights), weights[1])
        )

    def result(
        self, weights: Weights, losses: Array, seconds: Array, reason: str, description: dict[str, Any]
    ) -> Result:
        """`losses` and `seconds` have an entry for the start, and one after each step."""
        steps, network = len(losses) - 1, self.training.model(weights)
        notes = self.posed.notes()
        if self.held_out:
            notes += (f"One noisy sample in {HELD_OUT} was held out, to choose among the steps.",)
        if reason in STOPS and not (self.held_out and reason in ("steps", "stalled")):
            notes += (STOPS[reason].format(steps=steps),)
        shape = {key: value for key, value in asdict(self.shape).items() if value is not None}
        chosen = shape | {"weights": network.size, "steps": steps} | description | self.posed.description()
        kept = np.unique(np.linspace(0, steps, HISTORY_LENGTH).round().astype(int))
        history = {"seconds": np.asarray(seconds)[kept], "step": kept, "loss": np.asarray(losses)[kept]}
        columns = {name: column.astype(float).tolist() for name, column in history.items()}
        return Result(
            self.posed.field(network, weights[1]),
            chosen,
            notes,
            columns,
            is_interrupted=reason == "interrupted",
        )
