"""A function that NumPy evaluates and differentiates, made to work under JAX."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError

Derivatives = Callable[[Array, tuple[int, ...]], Array]  # at points (n, d) and along some axes: (n, *shape)


def behind_jax(
    derivatives: Derivatives, shape: tuple[int, ...] = (), order: float = 2, axes: tuple[int, ...] = ()
) -> Any:
    """The derivative along `axes`, as a function of JAX points of either precision. None is above `order`."""
    import jax

    if len(axes) > order:
        raise ProblemError(
            "After a march on cells, or in float32, a solution has derivatives up to order two under JAX."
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
            behind_jax(derivatives, shape, order, (*axes, axis))(points)
            * steps[..., axis, *[None] * len(shape)]
            for axis in range(points.shape[-1])
        )
        return function(points), sum(slopes)

    return function
