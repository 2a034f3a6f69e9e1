"""The direct solver: each cell eliminates its own coefficients, and dense fronts then eliminate the faces' (Duff and
Reid, The multifrontal solution of indefinite sparse symmetric linear equations).

A front uses Cholesky's method if all that it gathers is symmetric and that succeeds, and else LU with pivoting.
A border of global rows and columns is eliminated last.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.cells.batches import Batch, transposed
from pinnwright.cells.space import Space
from pinnwright.errors import Diverged

# A matrix whose scaled skew part is smaller is taken as symmetric; refinement removes the rest.
SYMMETRIC = 1e-10
LEAST_PIVOT = 1e-17  # stands for a pivot of a scaled matrix that is exactly zero
RUN_ENTRIES = 1500  # a slice with fewer is slower than an indexed sum


class _Update(NamedTuple):
    """The Schur complement that a cell or a front leaves on some slots.

    A front's slots are in the order of their elimination, so that of a symmetric one needs only its upper triangle.
    """

    slots: Array
    matrix: Array
    is_symmetric: bool
    is_upper: bool = False  # whether only that triangle is filled


class _Block(NamedTuple):
    """A matrix [[A, B], [C, D]] whose block A has been eliminated: that of a front, or those of a batch of cells.

    By Cholesky's method A = LLᵀ, `over` solves with L, and `right` = L⁻¹B. Else `over` solves with A, `right` = A⁻¹B,
    and `left` = C.
    """

    inner: Array  # the places of A's unknowns
    outer: Array  # and of D's
    over: Callable[[Array, bool], Array]  # for some loads, and whether to transpose
    right: Array
    left: Array = None

    def forward(self, loads: Array, transpose: bool) -> tuple[Array, Array]:
        """Return what stays of the inner loads once A is eliminated, and what they take from the outer ones."""
        if self.left is not None and transpose:
            return loads, transposed(self.right) @ loads
        kept = self.over(loads, False)
        return kept, (transposed(self.right) if self.left is None else self.left) @ kept

    def backward(self, kept: Array, outer: Array, transpose: bool) -> Array:
        """Return the inner solution, from what stayed of its loads and the outer solution."""
        if self.left is None:
            return self.over(kept - self.right @ outer, True)
        if transpose:
            return self.over(kept - transposed(self.left) @ outer, True)
        return kept - self.right @ outer


def _by_inverses(inverses: Array, loads: Array, transpose: bool) -> Array:
    return (transposed(inverses) if transpose else inverses) @ loads


def _by_triangle(upper: Array, loads: Array, transpose: bool) -> Array:
    """Solve with L, given Lᵀ. For one vector, the routine for matrices would spend most of its time on a copy."""
    if loads.shape[1] == 1:
        return blas.dtrsv(upper, loads[:, 0], trans=not transpose)[:, None]
    return blas.dtrsm(1.0, upper, loads, trans_a=not transpose)


def _by_lu(matrix: Array) -> Callable[[Array, bool], Array]:
    """Factorise a matrix in the scale of its diagonal, and return the function that solves with it."""
    getrf, getrs = lapack.get_lapack_funcs(["getrf", "getrs"], [matrix])
    scales = _scales(matrix.diagonal())[:, None]
    factor, pivots, _ = getrf(scales * matrix * scales.T, overwrite_a=True)
    zeros = np.flatnonzero(factor.diagonal() == 0)
    factor[zeros, zeros] = LEAST_PIVOT
    return lambda loads, transpose: scales * getrs(factor, pivots, scales * loads, trans=transpose)[0]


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
        raise Diverged from None
    solved *= scales
    return np.split(solved, [scales.shape[1]], axis=2)


class Factor:
    """The multifrontal factorisation of a matrix on cells and faces.

    `blocks` gives each batch with its cells' matrices, (g, unknowns, m + h·k, unknowns, m + h·k), in turn. The unknowns
    may be several `copies` of the space's, as those of the stages of a step are. Raises Diverged if a cell's own matrix
    has no inverse, or is not finite.
    """

    def __init__(self, space: Space, blocks: Iterator[tuple[Batch, Array]], copies: int = 1):
        self.space, self.copies = space, copies
        self.block = copies * space.unknowns * space.slot_size
        self._cells: list[_Block] = []
        self._fronts: list[_Block] = []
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
            raise Diverged
        own = matrices[:, :, :m, :, :m].reshape(count, n * m, n * m)
        to_faces = (
            matrices[:, :, :m, :, m:].reshape(count, n * m, n, h, k).swapaxes(2, 3).reshape(count, n * m, -1)
        )
        is_symmetric = np.isrealobj(matrices) and _is_symmetric(matrices)
        if is_symmetric and (inverse := _inverse_triangles(own)) is not None:
            right, left = inverse @ to_faces, None
            rest = transposed(right) @ right
        else:
            from_faces = matrices[:, :, m:, :, :m].reshape(count, n, h, k, n * m).swapaxes(1, 2)
            inverse, right = _inverses(own, to_faces)
            left = from_faces.copy().reshape(count, -1, n * m)
            rest = left @ right
        faces = matrices[:, :, m:, :, m:].reshape(count, n, h, k, n, h, k).transpose(0, 2, 1, 3, 5, 4, 6)
        np.subtract(faces, rest.reshape(faces.shape), out=rest.reshape(faces.shape))
        self._cells.append(_Block(batch.cells, batch.halves, partial(_by_inverses, inverse), right, left))
        slots, counts = batch.halves // 2, self.space.slot_counts[batch.cells]
        return {
            cell: _Update(slots[i, :used], rest[i, : used * self.block, : used * self.block], is_symmetric)
            for i, (cell, used) in enumerate(zip(batch.cells.tolist(), counts, strict=True))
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
        upper, has_failed = lapack.dpotrf(matrix[:size, :size], clean=False) if is_symmetric else (None, True)
        matrix = _mirrored(matrix) if is_symmetric and has_failed else matrix
        over = _by_lu(matrix[:size, :size]) if has_failed else partial(_by_triangle, upper)
        left = matrix[size:, :size].copy() if has_failed else None
        if not len(outer):
            right, rest = np.zeros((size, 0)), np.zeros((0, 0))
        elif has_failed:
            right = over(matrix[:size, size:], False)
            rest = left @ right
            np.subtract(matrix[size:, size:], rest, out=rest)
        else:
            right = blas.dtrsm(1.0, upper, matrix[:size, size:].T, side=1).T
            rest = blas.dsyrk(-1.0, right.T, 1.0, matrix[size:, size:].T, lower=True).T
        self._fronts.append(_Block(rows, others, over, right, left))
        return _Update(outer, rest, is_symmetric, not has_failed)

    def __call__(self, loads: Array, transpose: bool = False) -> Array:
        """Solve for a stack of loads, each of which has a state for each copy. Their borders are left at zero."""
        clock.check()
        stack = loads.astype(self.dtype, copy=False).reshape(-1, self.copies, loads.shape[-1])
        found, count, kept = np.zeros_like(stack), len(stack), []
        on_cells, on_slots = (own.reshape(len(own), -1, count) for own in self._by_place(stack))
        on_halves = np.zeros((2 * len(on_slots), self.block, count), self.dtype)
        for cells in self._cells:
            stays, passed = cells.forward(on_cells[cells.inner], transpose)
            on_halves[cells.outer] = passed.reshape(*cells.outer.shape, self.block, count)
            kept.append(stays)
        on_slots = np.ascontiguousarray(on_slots - on_halves[::2] - on_halves[1::2])
        on_slots[-1] = 0  # The last slot is padding.
        x = on_slots.reshape(-1, count)
        for front in self._fronts:
            x[front.inner], passed = front.forward(x[front.inner], transpose)
            x[front.outer] -= passed
        for front in reversed(self._fronts):
            x[front.inner] = front.backward(x[front.inner], x[front.outer], transpose)
        of_cells, of_slots = self._by_place(found)
        of_slots[:] = on_slots.reshape(of_slots.shape)
        for cells, stays in zip(self._cells, kept, strict=True):
            on_faces = on_slots[cells.outer // 2].reshape(len(stays), -1, count)
            solved = cells.backward(stays, on_faces, transpose)
            of_cells[cells.inner] = solved.reshape(-1, *of_cells.shape[1:])
        return found.reshape(loads.shape)

    def _by_place(self, stack: Array) -> list[Array]:
        """Return views of (loads, copies, size) states, as (cells or slots, copies, unknowns, polynomials, loads)."""
        return [own.transpose(2, 1, 3, 4, 0) for own in self.space.parts(stack)[:2]]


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


class Inverse:
    """Solves with a bordered matrix, by block elimination.

    The matrix without its border may be singular, as it is with a free mode. So the factor is of one in which springs
    hold a few coefficients, and the border has a further row and column for each, which take that spring away again.
    A nonlocal term adds the product of a column and a row to the matrix, and is dealt with in the same way.
    """

    def __init__(self, factor: Factor, rows: Array, columns: Array, nonlocal_count: int = 0):
        self._inner, self._border = factor, (rows, columns)
        in_border = factor.space.parts(columns)[2].T
        self._border_size, self._nonlocal_count = len(in_border), nonlocal_count
        self._corner = np.diag(1.0 * (np.arange(len(rows)) >= self._border_size))
        self._corner[: self._border_size] -= in_border
        self._solved: dict[bool, tuple[Array, Array]] = {}

    def _eliminated(self, transpose: bool) -> tuple[Array, Array]:
        """Return the responses to the border's columns, and its Schur complement."""
        if transpose not in self._solved:
            rows, columns = self._border[::-1] if transpose else self._border
            responses = self._inner(columns, transpose)
            corner = self._corner.T if transpose else self._corner
            self._solved[transpose] = responses, rows @ responses.T + corner
        return self._solved[transpose]

    def loop_gains(self) -> Array:
        """Return the eigenvalues of the map from the nonlocal terms, through the local equations, to themselves."""
        complement, held = self._eliminated(False)[1], -self._nonlocal_count
        through = complement[held:, :held] @ _solved(complement[:held, :held], complement[:held, held:])
        return 1 - np.linalg.eigvals(np.nan_to_num(complement[held:, held:] - through))

    def __call__(self, loads: Array, transpose: bool = False) -> Array:
        """Solve for one load, or for a stack of them."""
        if not len(rows := self._border[transpose]):
            return self._inner(loads, transpose)
        found = self._inner(stack := np.atleast_2d(loads), transpose)
        count, first = self._border_size, stack.shape[1] - self._border_size
        responses, complement = self._eliminated(transpose)
        misses = rows @ found.T
        misses[:count] -= stack[:, first:].T
        amounts = _solved(complement, misses).T
        found -= amounts @ responses
        found[:, first:] = amounts[:, :count]
        return found.reshape(loads.shape)


def _solved(matrix: Array, loads: Array) -> Array:
    """Solve with a small dense matrix whose rows have their own units, and which may be singular."""
    scales = 1 / (np.abs(matrix).max(axis=1, keepdims=True) + 1e-300)
    try:
        return np.linalg.solve(scales * matrix, scales * loads)
    except np.linalg.LinAlgError:
        return np.linalg.solve(scales * matrix + np.finfo(float).eps * np.eye(len(matrix)), scales * loads)
