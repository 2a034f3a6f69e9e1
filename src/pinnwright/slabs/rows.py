"""The weighted rows of a slab's cells, for each order of derivative in time, and what their joins share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from pinnwright.arrays import Array
from pinnwright.least_squares.blocks import triangle
from pinnwright.slabs.mesh import Mesh
from pinnwright.slabs.stations import JOINS, Reading
from pinnwright.slabs.weighting import Weighting

RIDGE = 1e-10  # relative to each column's norm. On a sliver, or beside powers, some polynomials are idle
NEGLIGIBLE = 1e-13  # a direction of a join's rows, over the largest, that couples nothing


class CellRows(NamedTuple):
    """Its unknowns are R times its m coefficients, in which its rows at a real shift are orthonormal."""

    places: Array  # of its n rows among all
    upper: Array  # R
    rows: Array  # (n, orders × m)
    gram: Array  # their product with themselves
    ridge: Array  # (m, m): the ridge's part of that

    @staticmethod
    def of(places: Array, rows: Array, rate: float) -> CellRows:
        """From (n, orders, m)."""
        shifted = rate ** np.arange(rows.shape[1]) @ rows
        norms = np.linalg.norm(shifted, axis=0)
        ridge = np.diag(RIDGE * np.maximum(norms, 1e-3 * np.median(norms) + 1e-140))
        upper = np.asfortranarray(triangle(np.concatenate([shifted, ridge])))
        turned = blas.dtrsm(1.0, upper, rows.reshape(-1, len(upper)).T, trans_a=1, overwrite_b=True)
        turned = turned.T.reshape(len(rows), -1)
        ridge = blas.dtrsm(1.0, upper, ridge, side=1)
        return CellRows(places, upper, turned, turned.T @ turned, ridge.T @ ridge)

    @property
    def size(self) -> int:
        return len(self.upper)


class Join(NamedTuple):
    cells: tuple[int, int]
    sides: tuple[Array, Array]  # its rows in the unknowns of each, which have no derivative in time


def assembled(
    mesh: Mesh, weightings: Sequence[Weighting], readings: Sequence[Reading], rate: float
) -> tuple[list[CellRows], list[Join]]:
    blocks, places = [list[Array]() for _ in mesh.cells], [list[Array]() for _ in mesh.cells]
    joined, first = list[list[tuple[int, slice]]](), 0
    for group, weighting, reading in zip(mesh.fitted, weightings, readings, strict=True):
        terms, each = reading.terms * weighting.weight[..., None, None], weighting.weight.shape[1]
        for i, (cells, span) in enumerate(zip(mesh.cells_of(group).tolist(), group.spans, strict=True)):
            index, sides = first + np.arange(each * span.start, each * span.stop), []
            for cell, table, side in zip(cells, group.stations[i].tables, terms, strict=True):
                before = sum(map(len, places[cell]))
                sides.append((cell, slice(before, before + len(index))))
                blocks[cell].append(_block(side[span], table, weighting.mean[span], weighting.heavy[i]))
                places[cell].append(index)
            if group.role == JOINS:
                joined.append(sides)
        first += weighting.weight.size

    found = []
    for own, indices in zip(blocks, places, strict=True):
        found.append(CellRows.of(np.concatenate(indices), np.concatenate(own), rate))
        own.clear()
    joins = [
        Join((i, j), _fewest(found[i].rows[here, : found[i].size], found[j].rows[there, : found[j].size]))
        for (i, here), (j, there) in joined
    ]
    return found, joins


def _block(terms: Array, table: Array, mean: Array, heavy: float) -> Array:
    """(n × c, orders, m): the rows of one side of a station, from its weighted (n, c, orders, derivatives)."""
    count, each, orders, derivatives = terms.shape
    rows = (terms.reshape(count, -1, derivatives) @ table).reshape(count, each, -1)
    rows += heavy * mean[..., None] * np.einsum("nc,nck->ck", mean, rows)
    return rows.reshape(count * each, orders, -1)


def _fewest(one: Array, other: Array) -> tuple[Array, Array]:
    """The two sides of a join's rows, with as few rows as keep their product."""
    if one.shape[1] > other.shape[1]:
        return _fewest(other, one)[::-1]
    packed, order, scales, _, _ = lapack.dgeqp3(one)
    sizes = np.abs(packed.diagonal())
    rank = max(1, int(np.count_nonzero(sizes > NEGLIGIBLE * sizes[0])))
    near = np.empty((rank, one.shape[1]))
    near[:, order - 1] = np.triu(packed[:rank])
    far = lapack.dormqr("L", "T", packed[:, : len(scales)], scales, other, 64 * other.shape[1])[0]
    return near, far[:rank]
