"""Kernels whose derivatives come from JAX: a finite network's, and the user's own function."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pinnwright.arrays import Array, load_jax, namespace
from pinnwright.errors import ProblemError, quote
from pinnwright.networks.collocation.tracing import (
    apply_to_function,
    arrays_of,
    compiled_over_rows,
    row_jacobian,
)
from pinnwright.networks.training.activations import Activation
from pinnwright.networks.training.networks import Parameters, Perceptron
from pinnwright.problem.rows import Rows

JACOBIAN_ENTRIES = 32_000_000  # held at once on each side: 256 MB


@functools.lru_cache(maxsize=16)
def _features(
    gains: tuple[float, ...], signs: tuple[float, ...], activation: Activation, waves: tuple
) -> Callable[..., Array]:
    def jacobian(parameters: Parameters, rows: Rows) -> Array:
        def values(weights: Parameters, arrays: dict[str, Array]) -> Array:
            return Perceptron(*weights, gains, signs, activation, np.array(waves) if waves else None).apply(
                replace(rows, **arrays)
            )

        return row_jacobian(values, parameters, arrays_of(rows))

    return compiled_over_rows(jacobian)


@dataclass(frozen=True, eq=False)
class EmpiricalKernel:
    """The tangent kernel of one finite network: the inner product of its gradients in the weights."""

    network: Perceptron

    def prepared(self, points: Array) -> EmpiricalKernel:
        net = self.network
        if (inputs := (net.weights[0] if net.waves is None else net.waves).shape[-1]) != points.shape[1]:
            raise ProblemError(f"The kernel's network has {inputs} inputs, and needs {points.shape[1]}.")
        return self

    def features(self, rows: Rows) -> Array:
        """The gradient of each row in the weights: (n, parameters)."""
        net = self.network
        waves = () if net.waves is None else tuple(map(tuple, net.waves.tolist()))
        return namespace(rows.points).asarray(
            _features(net.gains, net.signs, net.activation, waves)(net.parameters, rows)
        )

    def matrix(self, left: Rows, right: Rows) -> Array:
        xp, size = namespace(left.points, right.points), max(1, JACOBIAN_ENTRIES // self.network.size)
        blocks = []
        for j in range(0, len(right), size):
            columns = self.features(right[j : j + size]).T
            if left is right and len(right) <= size:
                return columns.T @ columns
            blocks.append(
                [columns.T @ self.features(left[i : i + size]).T for i in range(0, len(left), size)]
            )
        return xp.block(blocks).T


@dataclass(frozen=True, eq=False)
class FunctionKernel:
    """The user's positive definite k(x, y) of two points (d,), written with `jax.numpy`.

    It needs two derivatives in each point, also where x = y. A solution that holds one cannot be saved.
    """

    function: Callable[[Array, Array], Array]

    def prepared(self, points: Array) -> FunctionKernel:
        try:
            shape = load_jax().eval_shape(self.function, points[0], points[0]).shape
        except (TypeError, ValueError, AttributeError, IndexError) as error:
            raise ProblemError(
                f"The kernel must be a function k(x, y) of two points that JAX can trace: {quote(error)}"
            ) from error
        if shape != ():
            raise ProblemError(f"The kernel must give one number for two points, not the shape {shape}.")
        return self

    @functools.cached_property
    def _compiled(self) -> Callable[..., Array]:
        jax = load_jax()
        table = jax.vmap(jax.vmap(self.function, (None, 0)), (0, None))
        return compiled_over_rows(
            lambda _, left, right: (
                apply_to_function(lambda x: apply_to_function(lambda y: table(x, y), right).T, left).T
            )
        )

    def matrix(self, left: Rows, right: Rows) -> Array:
        values = self._compiled(None, left, right)
        return np.asarray(values) if namespace(left.points, right.points) is np else values
