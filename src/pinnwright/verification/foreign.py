"""Somebody else's approximate solution, as a field."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.errors import ProblemError
from pinnwright.problem.forms import dense
from pinnwright.problem.rows import Rows
from pinnwright.problem.setting import Frame, Setting

BATCH = 256  # one size, so that JAX compiles once


@dataclass(frozen=True, eq=False)
class Foreign:
    derivatives: Callable[[Array], list[Array]]  # (n, d) points to values, gradients and Hessians
    frame: Frame

    def apply(self, rows: Rows) -> Array:
        rows, found = rows.stretched(self.frame.origin, self.frame.scale), [np.zeros(0)]
        for start in range(0, len(rows), BATCH):
            part = rows[start : start + BATCH]
            (a, b, c), (value, gradient, hessian) = dense(part), self.derivatives(part.points)
            terms = [c * value, (b * gradient).sum(axis=1), (a * hessian).sum(axis=(1, 2))]
            found.append(np.sum(terms[: rows.order + 1], axis=0))
        return np.concatenate(found)


def _plain(value: Any) -> Array:
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value, dtype=float)


def foreign_field(function: Callable[..., Any], setting: Setting) -> Foreign:
    jax, dim = load_jax(), setting.dim
    shapes = [(-1,), (-1, dim), (-1, dim, dim)]

    def given(points: Array) -> list[Array]:
        columns = zip(*([_plain(part) for part in function(point)] for point in points), strict=True)
        return [
            np.reshape(column, (len(points), *shape[1:]))
            for column, shape in zip(columns, shapes, strict=True)
        ]

    def value(point: Array) -> Array:
        return jax.numpy.reshape(function(point), ()).astype(float)

    batched = jax.jit(jax.vmap(lambda p: (value(p), jax.grad(value)(p), jax.hessian(value)(p))))

    def traced(points: Array) -> list[Array]:
        return [np.asarray(part)[: len(points)] for part in batched(np.resize(points, (BATCH, dim)))]

    try:
        example = setting.scope.example[:2]
        derivatives = given if isinstance(function(example[0]), tuple | list) else traced
        derivatives(example)
    except Exception as error:
        raise ProblemError(
            f"The function must take one point of {dim} coordinates, and return a value that JAX can "
            f"differentiate or the value, gradient and Hessian. It gave {type(error).__name__}: {error}"
        ) from error
    return Foreign(derivatives, setting.frame)
