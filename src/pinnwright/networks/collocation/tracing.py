"""Rows as trees of arrays, so that JAX can compile over them and differentiate row by row."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pinnwright.arrays import Array, load_jax, namespace
from pinnwright.problem.rows import Rows

PARTS = ("points", "zeroth", "first", "diagonal", "mixed")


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
