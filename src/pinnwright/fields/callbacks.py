"""A function that NumPy evaluates and differentiates, made to work under JAX."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError

Derivatives = Callable[[Array, tuple[int, ...]], Array]  # at points (n, d) and along some axes: (n, *shape)


def behind_jax(derivatives: Derivatives, shape: tuple[int, ...] = (), axes: tuple[int, ...] = ()) -> Any:
    """The derivative along `axes`, as a function of JAX points of either precision."""
    import jax

    if len(axes) > 2:
        raise ProblemError(
            "On slabs of time, or with JAX in float32, a solution has derivatives up to order two."
        )

    def values(points: Array) -> Array:
        flat = np.asarray(points, float).reshape(-1, points.shape[-1])
        return np.asarray(derivatives(flat, axes), points.dtype).reshape(*points.shape[:-1], *shape)

    @jax.custom_jvp
    def function(points: Array) -> Array:
        result = jax.ShapeDtypeStruct((*points.shape[:-1], *shape), points.dtype)
        return jax.pure_callback(values, result, points, vmap_method="expand_dims")

    @function.defjvp
    def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        (points,), (steps,) = primals, tangents
        slopes = (
            behind_jax(derivatives, shape, (*axes, axis))(points) * steps[..., axis, *[None] * len(shape)]
            for axis in range(points.shape[-1])
        )
        return function(points), sum(slopes)

    return function
