"""Rows applied to the user's own Python functions, by forward-mode differentiation."""

import functools
from collections.abc import Callable

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.problem.rows import Rows

Function = Callable[[Array], Array]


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
