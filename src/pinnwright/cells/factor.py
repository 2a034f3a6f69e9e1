"""The direct solver: each cell eliminates its own coefficients, and dense fronts then eliminate the faces' (Duff and
Reid, The multifrontal solution of indefinite sparse symmetric linear equations).

A front uses Cholesky's method if all that it gathers is symmetric and that succeeds, and else LU with pivoting.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.cells.space import Batch, Space, transposed

# A matrix whose scaled skew part is smaller is taken as symmetric; refinement removes the rest.
SYMMETRIC = 1e-10
LEAST_PIVOT = 1e-17  # stands for a pivot of a scaled matrix that is exactly zero
RUN_ENTRIES = 1500  # a slice with fewer is slower than an indexed sum


class Singular(ArithmeticError):
    """A cell's own matrix has no inverse, or is not finite."""


class _Update(NamedTuple):
    """The Schur complement that a cell or a front leaves on some slots.

    A front's slots are in the order of their elimination, so that of a symmetric one needs only its upper triangle.
    """

    slots: Array
    matrix: Array
    is_symmetric: bool
    is_upper: bool = False  # whether only that triangle is filled


class _Cells(NamedTuple):
    """The eliminated cells of a batch, with their blocks [A B; C D]."""

    cells: Array
    slots: Array
    inverse: Array  # of A
    right: Array  # A⁻¹ B
    left: Array  # C A⁻¹


class _Front(NamedTuple):
    """One dense front [[A, B], [C, D]], after its block A has been eliminated.

    By Cholesky's method A = RᵀR and `right` = R⁻ᵀB. Else `right` = A⁻¹B, and `left` = C.
    """

    inner: Array
    outer: Array
    factor: Array
    right: Array
    left: Array = None
    pivots: Array = None
    scales: Array = None  # of the rows and the columns of A, before its LU factors were taken

    def inverse_times(self, vectors: Array, transpose: bool = False) -> Array:
        scales = self.scales[:, None]
        return (
            scales
            * lapack.get_lapack_funcs("getrs", [self.factor])(
                self.factor, self.pivots, scales * vectors, trans=transpose
            )[0]
        )


def _scales(diagonal: Array) -> Array:
    return 1 / np.sqrt(np.where(diagonal != 0, np.abs(diagonal), 1.0))


class Factor:
    """The multifrontal factorisation of a matrix on cells and faces.

    `blocks` gives each batch with its cells' matrices, (g, unknowns, m + h·k, unknowns, m + h·k), in turn. The unknowns
    may be several `copies` of the space's, as those of the stages of a step are.
    """

    def __init__(self, space: Space, blocks: Iterator[tuple[Batch, Array]], copies: int = 1):
        self.space, self.block = space, copies * space.unknowns * space.slot_size
        self._cells: list[_Cells] = []
        self._fronts: list[_Front] = []
        # Slots are listed in the order of their elimination, so that a front's updates fall in few runs.
        ranks = np.argsort(np.concatenate([front.inner for front in space.fronts]))
        places, waiting, open_fronts = np.zeros(len(ranks), int), dict[int, _Update](), list[_Update]()
        for cells, inner, outer in space.fronts:
            clock.check()
            while any(cell not in waiting for cell in cells.tolist()):
                waiting |= self._condensed(*next(blocks))
            updates = (
                [waiting.pop(c) for c in cells.tolist()] if len(cells) else [open_fronts.pop() for _ in "12"]
            )
            outer = outer[np.argsort(ranks[outer])]
            places[inner], places[outer] = np.arange(len(inner)), len(inner) + np.arange(len(outer))
            matrix = np.zeros((self.block * (len(inner) + len(outer)),) * 2, self.dtype)
            is_symmetric = all(update.is_symmetric for update in updates)
            while updates:
                update = updates.pop()
                if update.is_upper and not is_symmetric:
                    update = _Update(update.slots, _mirrored(update.matrix), True)
                self._add(matrix, places[update.slots], update)
            open_fronts.append(self._eliminated(matrix, inner, outer, is_symmetric))

    def _condensed(self, batch: Batch, matrices: Array) -> dict[int, _Update]:
        """Eliminate each cell's own coefficients, and return what is left on its faces."""
        (count, n), m, k = matrices.shape[:2], self.space.cell_size, self.space.slot_size
        h, self.dtype = batch.halves.shape[1], matrices.dtype
        if not np.isfinite(matrices.sum()):
            raise Singular
        own = matrices[:, :, :m, :, :m].reshape(count, n * m, n * m)
        to_faces = (
            matrices[:, :, :m, :, m:].reshape(count, n * m, n, h, k).swapaxes(2, 3).reshape(count, n * m, -1)
        )
        from_faces = (
            matrices[:, :, m:, :, :m].reshape(count, n, h, k, n * m).swapaxes(1, 2).reshape(count, -1, n * m)
        )
        faces = matrices[:, :, m:, :, m:].reshape(count, n, h, k, n, h, k).transpose(0, 2, 1, 3, 5, 4, 6)
        scales = _scales(own.diagonal(axis1=1, axis2=2))
        # An explicit inverse would spoil the Schur complement of a thin cell, so A⁻¹B is solved for with it.
        loads = np.concatenate([to_faces, np.broadcast_to(np.eye(n * m), own.shape)], axis=2)
        loads *= scales[..., None]
        try:
            solved = np.linalg.solve(own * (scales[:, None] * scales[..., None]), loads)
        except np.linalg.LinAlgError:
            raise Singular from None
        solved *= scales[..., None]
        right, inverse = np.split(solved, [to_faces.shape[2]], axis=2)
        is_symmetric = np.isrealobj(matrices) and _is_symmetric(matrices)
        left = transposed(right) if is_symmetric else from_faces @ inverse
        rest = from_faces @ right
        np.subtract(faces, rest.reshape(faces.shape), out=rest.reshape(faces.shape))
        slots = batch.halves // 2
        self._cells.append(_Cells(batch.cells, slots, inverse, right, left))
        return {
            cell: _Update(slots[i, :used], rest[i, : used * self.block, : used * self.block], is_symmetric)
            for i, (cell, used) in enumerate(
                zip(batch.cells.tolist(), self.space.slot_counts[batch.cells], strict=True)
            )
        }

    def _add(self, matrix: Array, places: Array, added: _Update) -> None:
        """Add an update whose slots have these places in a front."""
        block, update = self.block, added.matrix
        if update.size > 4 * RUN_ENTRIES:
            starts = np.flatnonzero(np.diff(places, prepend=-2) != 1).tolist()
            if len(starts) ** 2 * RUN_ENTRIES < update.size:
                runs = [
                    (slice(block * places[i], block * (places[i] + j - i)), slice(block * i, block * j))
                    for i, j in itertools.pairwise([*starts, len(places)])
                ]
                pairs = (
                    itertools.combinations_with_replacement(runs, 2)
                    if added.is_upper
                    else itertools.product(runs, runs)
                )
                for (rows, own_rows), (columns, own_columns) in pairs:
                    matrix[rows, columns] += update[own_rows, own_columns]
                return
        if len(places):
            blocks = matrix.reshape(len(matrix) // block, block, -1, block).swapaxes(1, 2)
            blocks[places[:, None], places] += update.reshape(len(places), block, -1, block).swapaxes(1, 2)

    def _eliminated(self, matrix: Array, inner: Array, outer: Array, is_symmetric: bool) -> _Update:
        """Keep the factors of a front, and return its Schur complement."""
        size = self.block * len(inner)
        if not size:
            return _Update(outer, matrix, is_symmetric, is_symmetric)
        rows, others = ((self.block * own[:, None] + np.arange(self.block)).ravel() for own in (inner, outer))
        own = matrix[:size, :size]
        triangle, has_failed = lapack.dpotrf(own, clean=False) if is_symmetric else (None, True)
        if has_failed:
            matrix = _mirrored(matrix) if is_symmetric else matrix
            own, to_outer = matrix[:size, :size], matrix[:size, size:]
            scales = _scales(own.diagonal())
            factor, pivots, _ = lapack.get_lapack_funcs("getrf", [own])(
                scales[:, None] * own * scales, overwrite_a=True
            )
            zeros = np.flatnonzero(factor.diagonal() == 0)
            factor[zeros, zeros] = LEAST_PIVOT
            front = _Front(rows, others, factor, to_outer, matrix[size:, :size].copy(), pivots, scales)
            front = front._replace(right=front.inverse_times(to_outer) if len(outer) else np.zeros((size, 0)))
            rest = front.left @ front.right
            np.subtract(matrix[size:, size:], rest, out=rest)
        elif len(outer):
            right = blas.dtrsm(1.0, triangle, matrix[:size, size:].T, side=1).T
            front = _Front(rows, others, triangle, right)
            rest = blas.dsyrk(-1.0, right.T, 1.0, matrix[size:, size:].T, lower=True).T
        else:
            front, rest = _Front(rows, others, triangle, np.zeros((size, 0))), matrix[size:, size:]
        self._fronts.append(front)
        return _Update(outer, rest, is_symmetric, not has_failed)

    def solve(self, on_cells: Array, on_slots: Array, transpose: bool = False) -> tuple[Array, Array]:
        """Solve for r loads, which are given as (cells, unknowns·m, r) and (slots + 1, unknowns·k, r).

        The last slot is padding.
        """
        count, loads = on_cells.shape[2], on_slots.copy()
        for cells, slots, _, right, left in self._cells:
            passed = (transposed(right) if transpose else left) @ on_cells[cells]
            np.subtract.at(loads, slots, passed.reshape(*slots.shape, self.block, count))
        loads[-1] = 0
        self._substitute(loads.reshape(-1, count), transpose)
        found = np.empty_like(on_cells)
        for cells, slots, inverse, right, left in self._cells:
            inverse, back = (transposed(inverse), transposed(left)) if transpose else (inverse, right)
            found[cells] = inverse @ on_cells[cells] - back @ loads[slots].reshape(len(cells), -1, count)
        return found, loads

    def _substitute(self, x: Array, transpose: bool) -> None:
        clock.check()
        for front in self._fronts:
            if front.left is None:
                x[front.inner] = own = blas.dtrsm(1.0, front.factor, x[front.inner], trans_a=1)
                x[front.outer] -= front.right.T @ own
            elif transpose:
                x[front.outer] -= front.right.T @ x[front.inner]
            else:
                x[front.inner] = own = front.inverse_times(x[front.inner])
                x[front.outer] -= front.left @ own
        for front in reversed(self._fronts):
            if front.left is None:
                x[front.inner] = blas.dtrsm(1.0, front.factor, x[front.inner] - front.right @ x[front.outer])
            elif transpose:
                x[front.inner] = front.inverse_times(x[front.inner] - front.left.T @ x[front.outer], True)
            else:
                x[front.inner] -= front.right @ x[front.outer]


def _mirrored(matrix: Array) -> Array:
    """The symmetric matrix that has this one's upper triangle."""
    return np.where(np.tri(len(matrix), dtype=bool), matrix.T, matrix)


def _is_symmetric(matrices: Array) -> bool:
    """Test a matrix for symmetry on one vector, in the scale of its diagonal."""
    size = matrices.shape[1] * matrices.shape[2]
    square = matrices.reshape(-1, size, size)
    scales = _scales(square.diagonal(axis1=1, axis2=2))
    probe = (scales * np.sin(np.arange(size) ** 2 + 1.0))[:, None]
    return bool(np.abs((probe @ square - probe @ transposed(square))[:, 0] * scales).max() < SYMMETRIC)
