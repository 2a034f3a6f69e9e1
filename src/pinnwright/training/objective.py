"""A network and the equations that it is trained on, as pure functions for the optimisers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.discrete.tracing import arrays_of, row_jacobian
from pinnwright.training.equations import Equations, residuals
from pinnwright.training.networks import Parameters, Perceptron

Weights = tuple[Parameters, Array]  # the network's, and the trained constants
Data = list[tuple[list[dict[str, Array]], Array, Array]]


def data_of(system: Sequence[Equations]) -> Data:
    """The arrays of the equations, each with one entry an equation."""
    return [([arrays_of(rows) for rows in part.terms], part.features, part.target) for part in system]


def _filled(template: Equations, arrays: Any) -> Equations:
    terms = tuple(replace(rows, **parts) for rows, parts in zip(template.terms, arrays[0], strict=True))
    return Equations(terms, arrays[1], arrays[2])


@dataclass(frozen=True, eq=False)
class Training:
    """The loss is the sum of squared residuals, plus `penalty` times the cube of the path norm."""

    network: Perceptron
    system: Sequence[Equations]
    penalty: float = 0.0

    @property
    def start(self) -> Weights:
        return self.network.parameters, np.zeros(self.system[0].features.shape[1])

    @property
    def data(self) -> Data:
        return data_of(self.system)

    def model(self, weights: Weights) -> Perceptron:
        return self.network.with_parameters(weights[0])

    def residual(self, weights: Weights, data: Data) -> Array:
        system = [_filled(*pair) for pair in zip(self.system, data, strict=True)]
        return residuals(system, self.model(weights), weights[1])

    def loss(self, weights: Weights, data: Data) -> Array:
        total = (self.residual(weights, data) ** 2).sum()
        return total + self.penalty * self.model(weights).path_norm() ** 3 if self.penalty else total

    def jacobian(self, weights: Weights, data: Data) -> Array:
        """Of the residual, in the order of `flatten`: (equations, weights)."""

        def block(template: Equations, arrays: Any) -> Array:
            return row_jacobian(
                lambda w, a: _filled(template, a).residual(self.model(w), w[1]), weights, arrays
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
