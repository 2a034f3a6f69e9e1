"""The least-squares matrix of some constraints on a space, built in blocks of rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pinnwright.arrays import Array
from pinnwright.fields.composite import block_length
from pinnwright.linalg.least_squares import block_rows
from pinnwright.linalg.threads import PARALLEL_COLUMNS, blas_threads, cores, limit_this_thread
from pinnwright.networks.collocation.space import NetworkSpace
from pinnwright.problem.rows import Constraint

Tail = Callable[[Constraint], Array]  # further columns for a constraint, unweighted: (k, n)


def blocks(space: NetworkSpace, constraints: Sequence[Constraint], tail: Tail, extra: int) -> Iterator[Array]:
    """Weighted (rows, units + extra) blocks, in Fortran order."""
    columns = space.size + extra
    chunk = block_length(basis for region in space.bases for basis in region)
    chunks = [
        c if len(c) <= chunk else c[i : i + chunk] for c in constraints for i in range(0, len(c), chunk)
    ]

    def fill(part: Constraint, matrix: Array) -> None:
        with np.errstate(all="ignore"):
            for rows in part.terms:
                space.add_to(matrix, rows.times(part.weight))
        matrix[space.size :] = tail(part) * part.weight

    while chunks:
        ends = np.cumsum([len(part) for part in chunks])
        count = max(1, int(np.searchsorted(ends, block_rows(columns), side="right")))
        block = np.zeros((columns, ends[count - 1]))
        slots = np.split(block, ends[: count - 1], axis=1)
        if columns < PARALLEL_COLUMNS or cores() == 1:
            list(map(fill, chunks, slots))
        else:
            with blas_threads(1), ThreadPoolExecutor(cores(), initializer=limit_this_thread) as pool:
                list(pool.map(fill, chunks, slots))
        chunks = chunks[count:]
        yield block.T
        del block, slots
