"""Weighted equations on a model, and the sum of their squared residuals as pure functions for the optimisers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from pinnwright.arrays import Array, load_jax, namespace
from pinnwright.language.evaluation import Program
from pinnwright.networks.collocation.tracing import arrays_of, row_jacobian
from pinnwright.networks.training.networks import Parameters
from pinnwright.problem.rows import Field, Rows
from pinnwright.problem.setting import Frame

DATUM = "datum"  # a leaf that stands for a part of a formula with no unknown, which is evaluated beforehand

Weights = tuple[Parameters, Array]  # the network's, and the trained constants
Data = list[Any]


@dataclass(frozen=True, eq=False)
class LinearResiduals:
    """n equations Σ terms(model) + features @ constants = target, with their weights multiplied in."""

    terms: tuple[Rows, ...]
    features: Array  # (n, constants)
    target: Array  # (n,)

    @staticmethod
    def mean_square(rows: Rows, target: Array | float, weight: float = 1.0) -> LinearResiduals:
        """Equations that add weight · mean((rows(model) − target)²) to the loss, as in both papers."""
        root = np.sqrt(weight / len(rows))
        return LinearResiduals(
            (rows.times(root),), np.zeros((len(rows), 0)), root * np.full(len(rows), target)
        )

    def __len__(self) -> int:
        return len(self.target)

    @property
    def constants(self) -> int:
        return self.features.shape[1]

    @property
    def arrays(self) -> Any:
        """Each with one entry an equation."""
        return [arrays_of(rows) for rows in self.terms], self.features, self.target

    def filled(self, arrays: Any) -> LinearResiduals:
        terms = tuple(replace(rows, **parts) for rows, parts in zip(self.terms, arrays[0], strict=True))
        return LinearResiduals(terms, arrays[1], arrays[2])

    def __getitem__(self, chosen: Array | slice) -> LinearResiduals:
        terms = tuple(rows[chosen] for rows in self.terms)
        return LinearResiduals(terms, self.features[chosen], self.target[chosen])

    def times(self, factor: Array | float) -> LinearResiduals:
        terms = tuple(rows.times(factor) for rows in self.terms)
        return LinearResiduals(terms, np.reshape(factor, (-1, 1)) * self.features, factor * self.target)

    def residual(self, model: Field, constants: Array | None = None) -> Array:
        known = -self.target if constants is None else self.features @ constants - self.target
        return sum((model.apply(rows) for rows in self.terms), known)


@dataclass(frozen=True, eq=False)
class FormResiduals:
    """The residuals of one form. `arrays` has an entry for each point: the points, the data and the weights."""

    fields_of: Callable[[Any], Sequence[Field]]  # the unknowns that a model stands for
    frame: Frame
    program: Program
    arrays: dict[str, Any]

    constants = 0  # none is trained

    def __len__(self) -> int:
        return len(self.arrays["weight"])

    def __getitem__(self, chosen: Array | slice) -> FormResiduals:
        return self.filled(load_jax().tree.map(lambda own: own[chosen], self.arrays))

    def times(self, factor: Array | float) -> FormResiduals:
        return self.filled(self.arrays | {"weight": factor * self.arrays["weight"]})

    def filled(self, arrays: dict[str, Any]) -> FormResiduals:
        return replace(self, arrays=arrays)

    def residual(self, model: Any, constants: Array = None) -> Array:
        fields, frame = self.fields_of(model), self.frame

        def at(points: Array) -> Array:
            def given(op: str, value: Any) -> Array:
                if op == DATUM:
                    return self.arrays["data"][value]
                return fields[value.unknown].apply(frame.unit_rows(Rows.derivative(points, value.axes)))

            return self.program(points, given)[0]

        first, *opposite = map(at, self.arrays["points"])
        return self.arrays["weight"] * (first - sum(opposite))


Residuals = LinearResiduals | FormResiduals
Part = TypeVar("Part", LinearResiduals, Residuals)


def thinned(equations: Part, count: int, rng: np.random.Generator) -> Part:
    """Return so many of the equations at random, weighted to stand for them all."""
    return equations[rng.permutation(len(equations))[:count]].times(np.sqrt(len(equations) / count))


def targets_of(system: Sequence[LinearResiduals]) -> Array:
    return np.concatenate([equations.target for equations in system])


def points_of(system: Sequence[LinearResiduals]) -> Array:
    """Every point at which the system reads the model."""
    return np.concatenate([rows.points for equations in system for rows in equations.terms])


def loss(system: Sequence[Residuals], model: Any, constants: Array | None = None) -> float:
    return float(sum((part.residual(model, constants) ** 2).sum() for part in system))


def data_of(system: Sequence[Residuals]) -> Data:
    return [part.arrays for part in system]


@dataclass(frozen=True, eq=False)
class Training:
    """The loss is the sum of squared residuals, plus `penalty` times the cube of the path norm."""

    network: Any  # a Perceptron, a Committee of them, or a Model
    system: Sequence[Residuals]
    penalty: float = 0.0
    constants: Array = None  # those that it starts from, if not zeros

    @property
    def start(self) -> Weights:
        constants = np.zeros(self.system[0].constants) if self.constants is None else self.constants
        return self.network.parameters, constants

    @property
    def data(self) -> Data:
        return data_of(self.system)

    def model(self, weights: Weights) -> Any:
        return self.network.with_parameters(weights[0])

    def _residuals(self, weights: Weights, data: Data) -> list[Array]:
        model, pairs = self.model(weights), zip(self.system, data, strict=True)
        return [part.filled(arrays).residual(model, weights[1]) for part, arrays in pairs]

    def residual(self, weights: Weights, data: Data) -> Array:
        parts = self._residuals(weights, data)
        return namespace(*parts).concatenate(parts)

    def loss(self, weights: Weights, data: Data) -> Array:
        total = (self.residual(weights, data) ** 2).sum()
        return total + self.penalty * self.model(weights).path_norm() ** 3 if self.penalty else total

    def parts(self, weights: Weights, data: Data) -> Array:
        """The loss of each set of equations."""
        squares = [(part**2).sum() for part in self._residuals(weights, data)]
        return namespace(*squares).stack(squares)

    def jacobian(self, weights: Weights, data: Data) -> Array:
        """Return the (equations, weights) Jacobian of the residual, in the order of `flatten`."""

        def block(template: Residuals, arrays: Any) -> Array:
            return row_jacobian(
                lambda w, a: template.filled(a).residual(self.model(w), w[1]), weights, arrays
            )

        return load_jax().numpy.concatenate([block(*pair) for pair in zip(self.system, data, strict=True)])

    def flatten(self, weights: Weights) -> Array:
        return np.concatenate([np.ravel(leaf) for leaf in load_jax().tree.leaves(weights)])

    def unflatten(self, vector: Array) -> Weights:
        leaves, tree = load_jax().tree.flatten(self.start)
        ends = np.cumsum([leaf.size for leaf in leaves])
        parts = [
            vector[end - leaf.size : end].reshape(leaf.shape) for leaf, end in zip(leaves, ends, strict=True)
        ]
        return tree.unflatten(parts)
