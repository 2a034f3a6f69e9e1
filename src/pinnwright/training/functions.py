"""Rows applied to the user's own Python functions, by forward-mode differentiation."""

from collections.abc import Callable

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.problem.rows import Rows


def apply_to_function(function: Callable[[Array], Array], rows: Rows) -> Array:
    """The rows applied to a JAX function from points (n, d) to values (..., n), each of its own point."""
    jax = load_jax()
    points = jax.numpy.asarray(rows.points)
    axes = np.eye(points.shape[1])

    def along(f: Callable[[Array], Array], direction: Array) -> Callable[[Array], Array]:
        return lambda x: jax.jvp(f, (x,), (jax.numpy.broadcast_to(direction, x.shape),))[1]

    total = function(points) * (0.0 if rows.zeroth is None else rows.zeroth)
    if rows.first is not None:
        total = total + along(function, rows.first)(points)
    if rows.diagonal is not None:
        for i, axis in enumerate(axes):
            total = total + rows.diagonal[:, i] * along(along(function, axis), axis)(points)
    if rows.mixed is not None:
        for k, (i, j) in enumerate(rows.pairs):
            total = total + rows.mixed[:, k] * along(along(function, axes[i]), axes[j])(points)
    return total
