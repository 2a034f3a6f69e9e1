"""Least squares on JAX devices. Each keeps its own rows, and only square factors and sums travel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.clock import OutOfTime
from pinnwright.linalg import team
from pinnwright.linalg.devices import ROWS, Devices
from pinnwright.linalg.least_squares import block_rows
from pinnwright.linalg.levenberg import DampedStep


def _factored(*blocks: Array) -> Array:
    """The square R of the blocks stacked."""
    xp = load_jax().numpy
    upper = xp.linalg.qr(xp.concatenate(blocks), mode="r")
    return xp.pad(upper, ((0, upper.shape[1] - len(upper)), (0, 0)))


def _merged(count: int, upper: Array) -> Array:
    """Merge the devices' triangles.

    Triangles are merged in pairs, so that no device holds more than two. Each ends with the first's.
    """
    jax, stride = load_jax(), 1
    while stride < count:
        pairs = [(i, i - stride) for i in range(stride, count, 2 * stride)]
        upper, stride = _factored(upper, jax.lax.ppermute(upper, ROWS, pairs)), 2 * stride
    return jax.lax.psum(jax.numpy.where(jax.lax.axis_index(ROWS) == 0, upper, 0.0), ROWS)


def sharded_triangle(devices: Devices, blocks: Iterable[Array], deadline: float = np.inf) -> Array:
    """What `triangle` gives, for blocks whose rows are shared out among the devices."""
    factored = devices.each(_factored)
    held: list[Array] = []  # the triangle so far, and the blocks that wait to join it
    for block in blocks:
        if team.now() > deadline:
            raise OutOfTime
        held.append(block)
        columns = block.shape[1]
        if sum(map(len, held)) >= len(devices) * (columns + block_rows(columns) / 2):
            held = [factored(*held).block_until_ready()]
    upper = devices.each(lambda *blocks: _merged(len(devices), _factored(*blocks)))(*held)
    return np.array(upper.addressable_data(0), order="F")


def sharded_steps(devices: Devices) -> Callable[[Array], DampedStep]:
    """`dense_step` for Jacobians whose rows stay on the devices. A factorisation that fails gives NaN."""
    xp = load_jax().numpy
    from jax.scipy.linalg import cho_solve

    def is_tall(jacobian: Array) -> bool:
        return jacobian.shape[0] >= jacobian.shape[1]

    @devices.jit
    def prepare(jacobian: Array) -> tuple[Array, Array]:
        gram = jacobian.T @ jacobian if is_tall(jacobian) else jacobian @ jacobian.T
        return gram, (jacobian**2).sum(axis=0).max()

    @devices.jit
    def factorise(gram: Array, shift: Array) -> Array:
        return xp.linalg.cholesky(gram + shift * xp.eye(len(gram)))

    @devices.jit
    def solve(jacobian: Array, lower: Array, residual: Array) -> tuple[Array, Array]:
        solved = cho_solve((lower, True), residual @ jacobian if is_tall(jacobian) else residual)
        move = -solved if is_tall(jacobian) else -solved @ jacobian
        return move, jacobian @ move

    def steps_of(jacobian: Array) -> DampedStep:
        gram, scale = prepare(jacobian)
        factor = functools.lru_cache(1)(lambda damping: factorise(gram, damping * (float(scale) or 1.0)))
        return lambda r, damping: load_jax().device_get(solve(jacobian, factor(damping), r))

    return steps_of


def eigh_on(devices: Devices, matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of a symmetric matrix, on one of the devices: it cannot be split."""
    jax = load_jax()
    values, vectors = jax.numpy.linalg.eigh(jax.device_put(matrix, devices.local))
    return np.asarray(values), np.asarray(vectors)
