"""Rows under JAX: as trees of arrays to compile over and differentiate row by row, and applied to any function."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pinnwright.arrays import Array, load_jax, namespace
from pinnwright.problem.rows import Rows

PARTS = ("points", "zeroth", "first", "diagonal", "mixed")

Function = Callable[[Array], Array]


def arrays_of(rows: Rows) -> dict[str, Array]:
    """The rows' arrays, each with one entry a row. `replace(rows, **arrays)` puts them back."""
    parts = {name: part for name in PARTS if (part := getattr(rows, name)) is not None}
    xp = namespace(*parts.values())
    return {name: xp.broadcast_to(part, (len(rows), *part.shape[1:])) for name, part in parts.items()}


def row_jacobian(function: Callable[[Any, Any], Array], parameters: Any, arrays: Any) -> Array:
    """The Jacobian (n, parameters) of function(parameters, arrays), whose i-th value reads only row i.

    One reverse pass a row, each over that row alone, costs about as much as one gradient of the sum.
    """
    jax = load_jax()

    def gradient(row: Any) -> Any:
        return jax.grad(lambda p: function(p, jax.tree.map(lambda part: part[None], row))[0])(parameters)

    leaves = jax.tree.leaves(jax.vmap(gradient)(arrays))
    return jax.numpy.concatenate([leaf.reshape(len(leaf), leaf[0].size) for leaf in leaves], axis=1)


def compiled_over_rows(function: Callable[..., Array]) -> Callable[..., Array]:
    """Compile function(parameters, *rows) once for each shape, whatever the numbers in the rows."""
    jax = load_jax()

    def traced(pairs: tuple, parameters: Any, arrays: list[dict[str, Array]]) -> Array:
        rows = [replace(Rows(**parts), pairs=p) for parts, p in zip(arrays, pairs, strict=True)]
        return function(parameters, *rows)

    jitted = jax.jit(traced, static_argnums=0)

    def compiled(parameters: Any, *rows: Rows) -> Array:
        return jitted(tuple(part.pairs for part in rows), parameters, [arrays_of(part) for part in rows])

    return compiled


def apply_to_function(function: Function, rows: Rows) -> Array:
    """The rows applied to a JAX function from points (n, d) to values (..., n), each of its own point."""
    jax = load_jax()
    points, axes = jax.numpy.asarray(rows.points), np.eye(rows.points.shape[1])

    def along(f: Function, direction: Array) -> Function:
        return lambda x: jax.jvp(f, (x,), (jax.numpy.broadcast_to(direction, x.shape),))[1]

    def derivative(directions: Array) -> Array:
        return functools.reduce(along, directions, function)(points)

    total = function(points) * (0.0 if rows.zeroth is None else rows.zeroth)
    if rows.first is not None:
        total = total + derivative([rows.first])
    if rows.diagonal is not None:
        used = (
            np.flatnonzero(rows.diagonal.any(axis=0))
            if isinstance(rows.diagonal, np.ndarray)
            else slice(None)
        )
        curvatures = jax.vmap(lambda axis: derivative([axis, axis]), out_axes=-1)(axes[used])
        total = total + (curvatures * rows.diagonal[:, used]).sum(axis=-1)
    for own, coefficient in rows.terms():
        if len(own) > 2 or len(set(own)) > 1:
            total = total + coefficient * derivative(axes[list(own)])
    return total
