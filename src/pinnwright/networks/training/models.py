"""The user's own JAX model, as a network that can be trained."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pinnwright.arrays import Array, load_jax, namespace
from pinnwright.errors import ProblemError, quote
from pinnwright.networks.training.functions import apply_to_function
from pinnwright.problem.rows import Rows

BLOCK = 1024  # points at a time outside JAX, so that it compiles one shape


def _is_trained(leaf: Any) -> bool:
    return hasattr(leaf, "shape") and hasattr(leaf, "dtype") and "float" in str(leaf.dtype)


@dataclass(frozen=True, eq=False)
class Model:
    """One output of function(tree, point). The arrays of real numbers in the tree are trained, in float64."""

    function: Callable[[Any, Array], Array]
    template: Any  # the tree that the user gave
    parameters: tuple[Array, ...]
    outputs: int
    output: int = 0

    name = "your model"

    @staticmethod
    def of(function: Callable[[Any, Array], Array], tree: Any, dimension: int, outputs: int) -> Model:
        jax = load_jax()
        parameters = tuple(np.array(leaf, float) for leaf in jax.tree.leaves(tree) if _is_trained(leaf))
        found = Model(function, tree, parameters, outputs)
        if not found.size:
            raise ProblemError("The model's `parameters` hold no array of real numbers to train.")
        try:
            size = jax.eval_shape(
                lambda point: jax.numpy.asarray(function(found.tree, point)), np.zeros(dimension)
            ).size
        except Exception as error:
            raise ProblemError(
                f"The model must take its parameters and one point of {dimension} coordinate(s), under JAX. It gave "
                f"{type(error).__name__}: {quote(error)}"
            ) from error
        if size != outputs:
            raise ProblemError(f"The model gives {size} value(s) at a point, for {outputs} real unknown(s).")
        return found

    @property
    def tree(self) -> Any:
        trained = iter(self.parameters)
        return load_jax().tree.map(lambda leaf: next(trained) if _is_trained(leaf) else leaf, self.template)

    @property
    def members(self) -> tuple[Model, ...]:
        return tuple(replace(self, output=j) for j in range(self.outputs))

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parameters)

    @property
    def biases(self) -> tuple[Array, ...]:
        """Its vectors, which tell about how many units it has."""
        return tuple(part for part in self.parameters if part.ndim == 1)

    def with_parameters(self, parameters: Any) -> Model:
        return replace(self, parameters=tuple(parameters))

    def apply(self, rows: Rows) -> Array:
        jax, xp = load_jax(), namespace(rows.points, *self.parameters)
        if xp is np and len(rows) != BLOCK:
            blocks = (np.arange(first, first + BLOCK) % len(rows) for first in range(0, len(rows), BLOCK))
            return np.concatenate([np.zeros(0), *(self.apply(rows[own]) for own in blocks)])[: len(rows)]
        tree = self.with_parameters(map(jax.numpy.asarray, self.parameters)).tree
        each = jax.vmap(lambda point: jax.numpy.asarray(self.function(tree, point)).ravel()[self.output])
        return xp.asarray(apply_to_function(each, rows))
