"""Least squares on JAX devices. Each keeps its own rows, and only square factors and sums travel."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.fitting import team
from pinnwright.fitting.assembly import Model, Tail
from pinnwright.fitting.devices import ROWS, Devices
from pinnwright.fitting.least_squares import OutOfTime, block_rows
from pinnwright.fitting.levenberg import DampedStep
from pinnwright.models.tracing import arrays_of
from pinnwright.problem.rows import Constraint, Rows

Piece = tuple[list[dict[str, Array]], Array]  # the arrays of each term, and the further columns: (n, k)


def _by_form(constraints: Sequence[Constraint]) -> list[list[Constraint]]:
    """Constraints whose rows have the same parts share one compilation."""
    groups: dict[tuple[Any, ...], list[Constraint]] = {}
    for constraint in filter(len, constraints):
        form = tuple((rows.region, rows.pairs, *arrays_of(rows)) for rows in constraint.terms)
        groups.setdefault(form, []).append(constraint)
    return list(groups.values())


def _pieces(group: list[Constraint], tail: Tail, length: int) -> Iterator[Piece]:
    """The group's weighted equations, `length` at a time. The last piece is filled up with 0 = 0."""

    def piece(part: Constraint) -> Piece:
        return [arrays_of(rows.times(part.weight)) for rows in part.terms], (tail(part) * part.weight).T

    starts = np.cumsum([0, *map(len, group)])
    for low in range(0, starts[-1], length):
        parts = [
            constraint[max(low - start, 0) : low + length - start]
            for constraint, start in zip(group, starts, strict=False)
            if low - len(constraint) < start < low + length
        ]
        if spare := length - sum(map(len, parts)):
            parts.append(replace(parts[-1][np.zeros(spare, int)], weight=np.zeros(spare)))
        yield load_jax().tree.map(lambda *arrays: np.concatenate(arrays), *map(piece, parts))


def _matrix(model: Model, templates: tuple[Rows, ...], piece: Piece) -> Array:
    xp, (terms, further) = load_jax().numpy, piece
    total = xp.zeros((model.size, len(further)))
    for template, arrays in zip(templates, terms, strict=True):
        rows = replace(template, **arrays)
        units = [xp.broadcast_to(b.apply(rows), (b.size, len(rows))) for b in model.bases[rows.region]]
        start = int(model.starts[rows.region])
        total = total.at[start : start + sum(map(len, units))].add(xp.concatenate(units))
    return xp.hstack([total.T, further])


def _blocks(
    devices: Devices, model: Model, constraints: Sequence[Constraint], tail: Tail, most: int
) -> Iterator[Array]:
    """Weighted blocks of the matrix, with at most so many rows on each device."""
    for group in _by_form(constraints):
        share = math.ceil(sum(map(len, group)) / len(devices))
        length = len(devices) * math.ceil(share / math.ceil(share / most))
        build = devices.each(functools.partial(_matrix, model, group[0].terms))
        for piece in _pieces(group, tail, length):
            yield build(devices.sharded(piece))


def _factored(*blocks: Array) -> Array:
    """The square R of the blocks stacked."""
    xp = load_jax().numpy
    upper = xp.linalg.qr(xp.concatenate(blocks), mode="r")
    return xp.pad(upper, ((0, upper.shape[1] - len(upper)), (0, 0)))


def _merged(count: int, upper: Array) -> Array:
    """Triangles are merged in pairs, so that no device holds more than two. Each ends with the first's."""
    jax, stride = load_jax(), 1
    while stride < count:
        pairs = [(i, i - stride) for i in range(stride, count, 2 * stride)]
        upper, stride = _factored(upper, jax.lax.ppermute(upper, ROWS, pairs)), 2 * stride
    return jax.lax.psum(jax.numpy.where(jax.lax.axis_index(ROWS) == 0, upper, 0.0), ROWS)


def sharded_triangle(
    devices: Devices,
    model: Model,
    constraints: Sequence[Constraint],
    tail: Tail,
    extra: int,
    deadline: float = np.inf,
) -> Array:
    """What `triangle(blocks(...))` gives, assembled and factorised on the devices."""
    columns = model.size + extra
    most, factored = block_rows(columns), devices.each(_factored)
    held: list[Array] = []  # the triangle so far, and the blocks that wait to join it
    for block in _blocks(devices, model, constraints, tail, most):
        if team.now() > deadline:
            raise OutOfTime
        held.append(block)
        if sum(map(len, held)) >= len(devices) * (columns + most / 2):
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
