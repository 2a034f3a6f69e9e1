"""Somebody else's approximate solution, as a field."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.errors import ProblemError, quote
from pinnwright.fields.composite import together
from pinnwright.problem.forms import dense
from pinnwright.problem.rows import Field, Rows
from pinnwright.problem.setting import Frame, Setting

BATCH = 256  # one size, so that JAX compiles once
MOST_POINTS = 20_000  # in one call of a model that gives only values
DIFFERENCE = 3e-3  # in unit coordinates: near the best step for a slope in single precision


@dataclass(frozen=True, eq=False)
class Foreign:
    """Another solver's function, as a field."""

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


@dataclass(frozen=True, eq=False)
class Sampled:
    """One real unknown of a model that gives only values. Only questions need derivatives, by differences."""

    predict: Callable[[Array], Array]  # (n, d) of the user's points to (n, real unknowns)
    frame: Frame
    index: int

    def apply(self, rows: Rows) -> Array:
        terms = (c * self._derivative(rows.points, axes) for axes, c in rows.terms() if c.any())
        return sum(terms, np.zeros(len(rows)))

    def _derivative(self, points: Array, axes: tuple[int, ...]) -> Array:
        if not axes:
            blocks = np.array_split(self.frame.to_user(points), 1 + len(points) // MOST_POINTS)
            return np.concatenate([self.predict(own)[:, self.index] if len(own) else [] for own in blocks])
        step = DIFFERENCE * np.eye(points.shape[1])[axes[0]]
        ahead, behind = (self._derivative(points + own, axes[1:]) for own in (step, -step))
        return (ahead - behind) / (2 * DIFFERENCE)


def field_of(function: Any, setting: Setting, is_batched: bool) -> Field:
    """Return the field of a function that takes many points or one. A PyTorch module takes many."""
    if is_batched or _is_torch_module(function):
        return _sampled_field(function, setting)
    return together(tuple(_component(function, setting, j) for j in range(setting.count)))


def _is_torch_module(function: object) -> bool:
    return "torch" in sys.modules and isinstance(function, sys.modules["torch"].nn.Module)


def _sampled_field(function: Any, setting: Setting) -> Field:
    """Return the field of a function that gives only values.

    `function` takes (n, d) points, as a NumPy array or, if it is a PyTorch module, as a tensor like its weights.
    """
    count = len(setting.spec.unknowns)

    def predict(points: Array) -> Array:
        if _is_torch_module(function):
            torch = sys.modules["torch"]
            with torch.no_grad():
                found = function(torch.as_tensor(points).to(next(function.parameters(), torch.zeros(0))))
        else:
            found = function(points)
        if np.shape(found := _plain(found)) not in [(len(points), count), *[(len(points),)] * (count == 1)]:
            raise ValueError(f"its result has the shape {found.shape}")
        found = found.reshape(len(points), count)
        if setting.parts == 1 and found.imag.any():
            raise ValueError("its values are complex, and the unknowns are real")
        return np.dstack([found.real, found.imag][: setting.parts]).reshape(len(points), -1).astype(float)

    try:
        predict(setting.scope.example)
    except Exception as error:
        raise ProblemError(
            f"The model must take (n, {setting.dim}) points, and return {count} value(s) for each. It gave "
            f"{type(error).__name__}: {quote(error)}"
        ) from error
    return together(tuple(Sampled(predict, setting.frame, j) for j in range(setting.count)))


def _plain(value: Any) -> Array:
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)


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
