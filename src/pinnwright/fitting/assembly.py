"""The least-squares matrix of some constraints on a model, built in blocks of rows."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.fitting.least_squares import block_rows
from pinnwright.geometry.shapes import Shape
from pinnwright.models.fields import BLOCK_ENTRIES, Expansion, Materials
from pinnwright.problem.rows import Basis, Constraint, Field, Rows

PARALLEL_COLUMNS = 1200  # below this, threads cost more than they save

Tail = Callable[[Constraint], Array]  # further columns for a constraint, unweighted: (k, n)


@functools.cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def blas_threads(count: int) -> contextlib.AbstractContextManager[Any]:
    return _controller().limit(limits=count, user_api="blas")


@dataclass(frozen=True, eq=False)
class Model:
    """Bases for each region; the columns are theirs, in order."""

    shapes: tuple[Shape, ...]
    bases: tuple[tuple[Basis, ...], ...]

    @functools.cached_property
    def starts(self) -> Array:
        return np.cumsum([0, *(sum(basis.size for basis in region) for region in self.bases)])

    @property
    def size(self) -> int:
        return int(self.starts[-1])

    def add_to(self, matrix: Array, rows: Rows) -> None:
        """Add the rows applied to each unit to an (m, n) array."""
        start = self.starts[rows.region]
        for basis in self.bases[rows.region]:
            matrix[start : start + basis.size] += basis.apply(rows)
            start += basis.size

    def field(self, coefficients: Array) -> Field:
        parts = np.split(coefficients, self.starts[1:-1], axis=-1)
        fields = tuple(Expansion(bases, part) for bases, part in zip(self.bases, parts, strict=True))
        return fields[0] if len(fields) == 1 else Materials(self.shapes, fields)


def blocks(model: Model, constraints: Sequence[Constraint], tail: Tail, extra: int) -> Iterator[Array]:
    """Weighted (rows, units + extra) blocks, in Fortran order."""
    columns = model.size + extra
    chunk = max(256, BLOCK_ENTRIES // max(basis.size for region in model.bases for basis in region))
    chunks = [
        c if len(c) <= chunk else c[i : i + chunk] for c in constraints for i in range(0, len(c), chunk)
    ]

    def fill(part: Constraint, matrix: Array) -> None:
        with np.errstate(all="ignore"):
            for rows in part.terms:
                model.add_to(matrix, rows.times(part.weight))
        matrix[model.size :] = tail(part) * part.weight

    while chunks:
        ends = np.cumsum([len(part) for part in chunks])
        count = max(1, int(np.searchsorted(ends, block_rows(columns), side="right")))
        block = np.zeros((columns, ends[count - 1]))
        slots = np.split(block, ends[: count - 1], axis=1)
        if columns < PARALLEL_COLUMNS or cores() == 1:
            list(map(fill, chunks, slots))
        else:
            with blas_threads(1), ThreadPoolExecutor(cores()) as pool:
                list(pool.map(fill, chunks, slots))
        chunks = chunks[count:]
        yield block.T
        del block, slots
