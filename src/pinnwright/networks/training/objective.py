"""A network and the equations that it is trained on, as pure functions for the optimisers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnwright.arrays import Array, load_jax, namespace
from pinnwright.networks.collocation.tracing import row_jacobian
from pinnwright.networks.training.equations import Residuals, residuals
from pinnwright.networks.training.networks import Parameters

Weights = tuple[Parameters, Array]  # the network's, and the trained constants
Data = list[Any]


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
        return self.network.parameters, np.zeros(
            self.system[0].constants
        ) if self.constants is None else self.constants

    @property
    def data(self) -> Data:
        return data_of(self.system)

    def model(self, weights: Weights) -> Any:
        return self.network.with_parameters(weights[0])

    def residual(self, weights: Weights, data: Data) -> Array:
        system = [part.filled(arrays) for part, arrays in zip(self.system, data, strict=True)]
        return residuals(system, self.model(weights), weights[1])

    def loss(self, weights: Weights, data: Data) -> Array:
        total = (self.residual(weights, data) ** 2).sum()
        return total + self.penalty * self.model(weights).path_norm() ** 3 if self.penalty else total

    def parts(self, weights: Weights, data: Data) -> Array:
        """The loss of each set of equations."""
        model, pairs = self.model(weights), zip(self.system, data, strict=True)
        squares = [(part.filled(arrays).residual(model, weights[1]) ** 2).sum() for part, arrays in pairs]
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
