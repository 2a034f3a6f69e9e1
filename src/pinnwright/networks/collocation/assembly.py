"""The functions that a fit may choose from, and their least-squares matrix in blocks of rows, on cores or devices."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.fields.composite import Expansion, Materials, block_length
from pinnwright.geometry.shapes import Shape
from pinnwright.linalg.devices import Devices
from pinnwright.linalg.least_squares import block_rows
from pinnwright.linalg.threads import PARALLEL_COLUMNS, blas_threads, cores, limit_this_thread
from pinnwright.networks.collocation.tracing import arrays_of
from pinnwright.problem.rows import Basis, Constraint, Field, Rows

Tail = Callable[[Constraint], Array]  # further columns for a constraint, unweighted: (k, n)

Piece = tuple[list[dict[str, Array]], Array]  # the arrays of each term, and the further columns: (n, k)


@dataclass(frozen=True, eq=False)
class NetworkSpace:
    """One cell for each material, and the bases on each. The columns of a fit are theirs, in order."""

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


def _by_form(constraints: Sequence[Constraint]) -> list[list[Constraint]]:
    """Group constraints by the parts of their rows.

    Constraints whose rows have the same parts share one compilation.
    """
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


def _matrix(space: NetworkSpace, templates: tuple[Rows, ...], piece: Piece) -> Array:
    xp, (terms, further) = load_jax().numpy, piece
    total = xp.zeros((space.size, len(further)))
    for template, arrays in zip(templates, terms, strict=True):
        rows = replace(template, **arrays)
        units = [xp.broadcast_to(b.apply(rows), (b.size, len(rows))) for b in space.bases[rows.region]]
        start = int(space.starts[rows.region])
        total = total.at[start : start + sum(map(len, units))].add(xp.concatenate(units))
    return xp.hstack([total.T, further])


def sharded_blocks(
    devices: Devices, space: NetworkSpace, constraints: Sequence[Constraint], tail: Tail, extra: int
) -> Iterator[Array]:
    """What `blocks` gives, with the rows of each block shared out among the devices."""
    most = block_rows(space.size + extra)
    for group in _by_form(constraints):
        share = math.ceil(sum(map(len, group)) / len(devices))
        length = len(devices) * math.ceil(share / math.ceil(share / most))
        build = devices.each(functools.partial(_matrix, space, group[0].terms))
        for piece in _pieces(group, tail, length):
            yield build(devices.sharded(piece))
