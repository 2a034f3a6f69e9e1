"""Somebody else's approximate solution, as a field."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.discrete.fields import together
from pinnwright.errors import ProblemError
from pinnwright.problem.forms import dense
from pinnwright.problem.rows import Field, Rows
from pinnwright.problem.setting import Frame, Setting

BATCH = 256  # one size, so that JAX compiles once


@dataclass(frozen=True, eq=False)
class Foreign:
    derivatives: Callable[[Array], list[Array]]  # (n, d) points to values, gradients and Hessians
    frame: Frame

    def apply(self, rows: Rows) -> Array:
        if rows.higher:
            return np.full(len(rows), np.nan)
        rows, found = rows.stretched(self.frame.origin, self.frame.scale), [np.zeros(0)]
        for start in range(0, len(rows), BATCH):
            part = rows[start : start + BATCH]
            (a, b, c), (value, gradient, hessian) = dense(part), self.derivatives(part.points)
            terms = [c * value, (b * gradient).sum(axis=1), (a * hessian).sum(axis=(1, 2))]
            found.append(np.sum(terms[: rows.order + 1], axis=0))
        return np.concatenate(found)


def _plain(value: Any) -> Array:
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)


def foreign_field(function: Callable[..., Any], setting: Setting) -> Field:
    fields = tuple(_component(function, setting, j) for j in range(setting.count))
    return together(fields)


def _component(function: Callable[..., Any], setting: Setting, index: int) -> Foreign:
    """One real unknown."""
    jax, dim, count = load_jax(), setting.dim, len(setting.spec.unknowns)
    unknown, is_imaginary = divmod(index, setting.count // count)
    shapes = [(), (dim,), (dim, dim)]

    def own(values: Array) -> Array:
        return (values.imag if is_imaginary else values.real).astype(float)

    def given(points: Array) -> list[Array]:
        columns = zip(*([_plain(part) for part in function(point)] for point in points), strict=True)
        return [
            own(np.reshape(column, (len(points), count, *shape))[:, unknown])
            for column, shape in zip(columns, shapes, strict=True)
        ]

    def value(point: Array) -> Array:
        return own(jax.numpy.asarray(function(point)).reshape(count)[unknown])

    batched = jax.jit(jax.vmap(lambda p: (value(p), jax.grad(value)(p), jax.hessian(value)(p))))

    def traced(points: Array) -> list[Array]:
        return [np.asarray(part)[: len(points)] for part in batched(np.resize(points, (BATCH, dim)))]

    try:
        example = setting.scope.example[:2]
        result = function(example[0])
        has_derivatives = isinstance(result, tuple | list) and (count == 1 or _plain(result[-1]).size > 1)
        derivatives = given if has_derivatives else traced
        derivatives(example)
    except Exception as error:
        what = "a value" if count == 1 else f"{count} values"
        raise ProblemError(
            f"The function must take one point of {dim} coordinates, and return {what} that JAX can "
            f"differentiate or the value, gradient and Hessian. It gave {type(error).__name__}: {error}"
        ) from error
    return Foreign(derivatives, setting.frame)
