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
from pinnwright.cells.batches import Batch, transposed
from pinnwright.cells.space import Space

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
    """The eliminated cells of a batch, with their blocks [A B; C D].

    By Cholesky's method A = LLᵀ, `inverse` = L⁻¹ and `right` = L⁻¹B. Else they are A⁻¹ and A⁻¹B, and `left` = C.
    """

    batch: Batch
    inverse: Array
    right: Array
    left: Array = None

    def forward(self, loads: Array, transpose: bool) -> tuple[Array, Array]:
        """Return the loads once A is eliminated: what stays on the cells, and what passes to their faces."""
        if self.left is not None and transpose:
            return loads, transposed(self.right) @ loads
        kept = self.inverse @ loads
        return kept, (transposed(self.right) if self.left is None else self.left) @ kept

    def backward(self, kept: Array, on_faces: Array, transpose: bool) -> Array:
        """Return the cells' coefficients, from what stayed on them and the solution on their faces."""
        if self.left is None:
            return transposed(self.inverse) @ (kept - self.right @ on_faces)
        if transpose:
            return transposed(self.inverse) @ (kept - transposed(self.left) @ on_faces)
        return kept - self.right @ on_faces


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

    def over_triangle(self, vectors: Array, transpose: bool = False) -> Array:
        """Solve with R or with Rᵀ. For one vector, the routine for matrices would spend most of its time on a copy."""
        if vectors.shape[1] == 1:
            return blas.dtrsv(self.factor, vectors[:, 0], trans=transpose)[:, None]
        return blas.dtrsm(1.0, self.factor, vectors, trans_a=transpose)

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


def _inverse_triangles(matrices: Array) -> Array | None:
    """Return the inverses of the Cholesky factors of some matrices, or None unless all are positive definite."""
    try:
        found = np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return None
    for own in found:
        own[:] = lapack.dtrtri(own.T, overwrite_c=True)[0].T
    return found


def _inverses(matrices: Array, blocks: Array) -> list[Array]:
    """Return A⁻¹ and A⁻¹B. Their product would spoil the Schur complement of a thin cell, so both are solved for."""
    scales = _scales(matrices.diagonal(axis1=1, axis2=2))[..., None]
    loads = np.concatenate([np.broadcast_to(np.eye(scales.shape[1]), matrices.shape), blocks], axis=2)
    loads *= scales
    try:
        solved = np.linalg.solve(matrices * (scales * transposed(scales)), loads)
    except np.linalg.LinAlgError:
        raise Singular from None
    solved *= scales
    return np.split(solved, [scales.shape[1]], axis=2)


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
        is_symmetric = np.isrealobj(matrices) and _is_symmetric(matrices)
        if is_symmetric and (inverse := _inverse_triangles(own)) is not None:
            cells = _Cells(batch, inverse, inverse @ to_faces)
            rest = transposed(cells.right) @ cells.right
        else:
            from_faces = matrices[:, :, m:, :, :m].reshape(count, n, h, k, n * m).swapaxes(1, 2)
            inverse, right = _inverses(own, to_faces)
            cells = _Cells(batch, inverse, right, from_faces.copy().reshape(count, -1, n * m))
            rest = cells.left @ cells.right
        faces = matrices[:, :, m:, :, m:].reshape(count, n, h, k, n, h, k).transpose(0, 2, 1, 3, 5, 4, 6)
        np.subtract(faces, rest.reshape(faces.shape), out=rest.reshape(faces.shape))
        slots = batch.halves // 2
        self._cells.append(cells)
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
            starts = [0, *(1 + np.flatnonzero(places[1:] != places[:-1] + 1)).tolist()]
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
        count, kept = on_cells.shape[2], []
        on_halves = np.zeros((2 * len(on_slots), *on_slots.shape[1:]), on_slots.dtype)
        for own in self._cells:
            stays, passed = own.forward(on_cells[own.batch.cells], transpose)
            on_halves[own.batch.halves] = passed.reshape(*own.batch.halves.shape, self.block, count)
            kept.append(stays)
        loads = np.ascontiguousarray(on_slots - on_halves[::2] - on_halves[1::2])
        loads[-1] = 0
        self._substitute(loads.reshape(-1, count), transpose)
        found = np.empty_like(on_cells)
        for own, stays in zip(self._cells, kept, strict=True):
            on_faces = loads[own.batch.halves // 2].reshape(len(stays), -1, count)
            found[own.batch.cells] = own.backward(stays, on_faces, transpose)
        return found, loads

    def _substitute(self, x: Array, transpose: bool) -> None:
        clock.check()
        for front in self._fronts:
            if front.left is None:
                x[front.inner] = own = front.over_triangle(x[front.inner], True)
                x[front.outer] -= front.right.T @ own
            elif transpose:
                x[front.outer] -= front.right.T @ x[front.inner]
            else:
                x[front.inner] = own = front.inverse_times(x[front.inner])
                x[front.outer] -= front.left @ own
        for front in reversed(self._fronts):
            if front.left is None:
                x[front.inner] = front.over_triangle(x[front.inner] - front.right @ x[front.outer])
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
