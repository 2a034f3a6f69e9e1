"""The weights that training starts from: drawn, taken over from a solution, or fitted to a solution or a guess."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.contract import Run
from pinnwright.errors import ProblemError
from pinnwright.fields.composite import components
from pinnwright.networks.training.models import Model
from pinnwright.networks.training.networks import Network, Perceptron
from pinnwright.networks.training.trial import TrialField
from pinnwright.problem.rows import Rows, Source

RIDGE = 1e-4  # of the largest singular value, when a last layer is fitted: its weights stay small


def drawn(shape: Network, inputs: int, count: int, rng: np.random.Generator) -> list[Any]:
    """One for each real unknown."""
    if shape.model:
        return list(Model.of(*shape.model, inputs, count).members)
    return [shape.initialise(inputs, rng) for _ in range(count)]


def taken_over(fields: list[TrialField], run: Run) -> list[TrialField] | None:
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


def fitted(fields: list[TrialField], start: Source, points: Array) -> list[Perceptron]:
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
