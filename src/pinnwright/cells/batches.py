"""Batches: cells of like shape, whose tables are padded to one size so that one product of arrays serves them all.

Padding wastes arithmetic and each batch costs calls, so the cells are sorted by size and cut into runs of like size.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from pinnwright.arrays import Array

WALL_RIDGE = 1e-11  # of a wall's area: picks the least gradient among those with the same normal part on it
BATCH_ENTRIES = 1e6  # of one batch's arrays
OVERHEAD_ENTRIES = 1.5e5  # of padding, which costs about as much time as one more batch does


def transposed(matrices: Array) -> Array:
    return matrices.swapaxes(-1, -2)


def _times(rows: Array, tables: Array) -> Array:
    """Multiply two stacks of matrices, as one call to BLAS where all the cells share a table."""
    if tables.ndim > 2:
        return rows @ tables
    return (rows.reshape(-1, len(tables)) @ tables).reshape(*rows.shape[:-1], -1)


def grouped(items: Array, extents: Array, cost: Callable[[Array], Array]) -> Iterator[Array]:
    """Runs of like items, to be padded together. `cost` gives an item's entries from its rows of `extents`."""
    items = items[np.argsort(cost(extents[items]), kind="stable")]
    while len(items):
        own = extents[items]
        padded = cost(np.maximum.accumulate(own)) * np.arange(1, len(items) + 1)
        is_dear = (padded - np.cumsum(cost(own)) > OVERHEAD_ENTRIES) | (padded > BATCH_ENTRIES)
        count = max(1, is_dear.argmax()) if is_dear.any() else len(items)
        yield items[:count]
        items = items[count:]


@dataclass(frozen=True, eq=False)
class BatchWalls:
    """The walls of those cells of a batch that have any."""

    rows: Array  # (w,): those cells' places in the batch
    points: Array  # (w, n, d), in unit coordinates
    unit_normals: Array
    normals: Array
    weights: Array  # (w, n)
    values: Array  # (w, n, m): of the cells' polynomials

    def least_gradients(self, slopes: Array) -> Array:
        """Return the (w, d·m, k) coefficients of the least gradients with these (w, n, k) normal slopes."""
        shares = (self.weights / self.weights.sum(axis=1, keepdims=True))[..., None]
        moments = [
            transposed(self.values) @ (slopes * shares * own[..., None])
            for own in np.moveaxis(self.normals, 2, 0)
        ]
        pairs = zip(self._normal_factors, np.concatenate(moments, axis=1), strict=True)
        return np.array(
            [lapack.get_lapack_funcs("getrs", [loads])(*factors, loads)[0] for factors, loads in pairs]
        )

    @cached_property
    def _normal_factors(self) -> list[tuple[Array, Array]]:
        """Return each cell's LU factors of the products of the normal parts. Every mode and every step reuses them."""
        roots = np.sqrt(self.weights / self.weights.sum(axis=1, keepdims=True))[..., None]
        table = ((self.normals * roots)[..., None] * self.values[:, :, None]).reshape(*self.weights.shape, -1)
        return [
            lapack.dgetrf(own)[:2] for own in transposed(table) @ table + WALL_RIDGE * np.eye(table.shape[2])
        ]


@dataclass(frozen=True, eq=False)
class Batch:
    """Cells of like shape, padded to one size so that they are assembled together."""

    cells: Array  # (g,)
    points: Array  # (g, n, d), in unit coordinates
    shares: Array  # (g, n): the weights, over the cell's volume
    values: Array  # (g, n, m), or (n, m) for whole boxes
    slopes: Array  # (g, d, m, m): from coefficients to those of the derivatives
    halves: Array  # (g, h): twice each slot, plus 1 for the cell ahead. Padding is the slot after the last
    traces: Array  # (g, h·k, m): from a cell's coefficients to their projections on its slots
    lifts: Array  # (g, d, q, h·k): from the jumps on its slots to their part of the gradient
    wall: BatchWalls | None

    def derivative(self, axes: tuple[int, ...]) -> Array:
        """(g, m, m): from coefficients to those of a derivative within the cell."""
        return functools.reduce(np.matmul, (self.slopes[:, axis] for axis in axes))

    def moments(self, values: Array) -> Array:
        """(..., g, k, m): the coefficients of the projections of (..., g, k, n) values."""
        return _times(values * self.shares[:, None], self.values)

    def at_points(self, series: Array) -> Array:
        """(..., g, k, n): the values of polynomials with (..., g, k, size) coefficients, for a size up to m."""
        return _times(series, transposed(self.values[..., : series.shape[-1]]))
