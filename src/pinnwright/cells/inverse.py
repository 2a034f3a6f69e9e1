"""Solves with the Jacobian of the discrete equations, whose border is eliminated apart from its cells and faces."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.factor import Factor

Parts = Callable[[Array], tuple[Array, Array, Array]]
"""Splits states into views of their coefficients on the cells, on the faces and in the border."""


class Inverse:
    """Solves with a bordered matrix, by block elimination.

    The matrix without its border may be singular, as it is with a free mode. So the factor is of one in which springs
    hold a few coefficients, and the border has a further row and column for each, which take that spring away again.
    A nonlocal term adds the product of a column and a row to the matrix, and is dealt with in the same way.
    """

    def __init__(self, parts: Parts, factor: Factor, rows: Array, columns: Array, nonlocal_count: int = 0):
        self.factor, self._parts, self._border = factor, parts, (rows, columns)
        in_border = parts(columns)[2].T
        self._border_size, self._nonlocal_count = len(in_border), nonlocal_count
        self._corner = np.diag(1.0 * (np.arange(len(rows)) >= self._border_size))
        self._corner[: self._border_size] -= in_border
        self._solved: dict[bool, tuple[Array, Array]] = {}

    def _inner(self, loads: Array, transpose: bool) -> Array:
        loads = loads.astype(self.factor.dtype, copy=False)
        found = np.zeros_like(loads)
        on_cells, on_slots = (
            np.moveaxis(own.reshape(*own.shape[:2], -1), 0, -1) for own in self._parts(loads)[:2]
        )
        for own, solved in zip(
            self._parts(found), self.factor.solve(on_cells, on_slots, transpose), strict=False
        ):
            own[:] = np.moveaxis(solved, -1, 0).reshape(own.shape)
        return found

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
        stack = np.atleast_2d(loads)
        found = self._inner(stack, transpose)
        rows = self._border[transpose]
        if len(rows):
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
