"""What a kernel is, and the functions that it spans."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar, runtime_checkable

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.problem.rows import Rows

TILE = 72  # points a side: the work arrays of a tile stay in cache, and Python's overhead is still small
TRACED_TILE = 1024  # under JAX each tile is traced and compiled, so few large ones are cheaper
BLOCK_ENTRIES = 8_000_000  # kernel values held at once while an expansion is evaluated

Part = TypeVar("Part")


@runtime_checkable
class Kernel(Protocol):
    def matrix(self, left: Rows, right: Rows) -> Array:
        """K(x, y) with the left rows applied in x and the right rows in y: (n, m)."""

    def prepared(self, points: Array) -> Kernel:
        """This kernel with every choice that depends on the points made once, for points like these."""


def block_matrix(block: Callable[[Part, Part], Array], left: Sequence[Part], right: Sequence[Part]) -> Array:
    """A block for each pair of parts. If both sides are one object it is symmetric, and only half are computed."""
    blocks: list[list[Array]] = [[] for _ in left]
    for i, j in itertools.product(range(len(left)), range(len(right))):
        is_mirrored = left is right and j < i
        blocks[i].append(blocks[j][i].T if is_mirrored else block(left[i], right[j]))
    return namespace(*itertools.chain(*blocks)).block(blocks)


def tiled(tile: Callable[[Rows, Rows], Array], left: Rows, right: Rows) -> Array:
    """A kernel's matrix, built in tiles."""
    xp = namespace(left.points, right.points)
    if not len(left) or not len(right):
        return xp.zeros((len(left), len(right)))
    side = TILE if xp is np else TRACED_TILE
    columns = [right[j : j + side] for j in range(0, len(right), side)]
    if left is right:
        return block_matrix(tile, columns, columns)
    height = max(side, side * side // len(right))
    return block_matrix(tile, [left[i : i + height] for i in range(0, len(left), height)], columns)


@dataclass(frozen=True, eq=False)
class KernelExpansion:
    """Σ coefficient · K(x, ·), with a functional applied to the second argument in each term."""

    kernel: Kernel
    centres: tuple[tuple, ...]  # the fields of each set of `Rows`
    coefficients: tuple[Array, ...]

    @staticmethod
    def of(kernel: Kernel, terms: list[tuple[Rows, Array]]) -> KernelExpansion:
        centres = tuple((r.points, r.zeroth, r.first, r.diagonal, r.mixed, r.pairs) for r, _ in terms)
        return KernelExpansion(kernel, centres, tuple(coefficients for _, coefficients in terms))

    def apply(self, rows: Rows) -> Array:
        xp = namespace(rows.points)
        block = max(1, BLOCK_ENTRIES // max(map(len, self.coefficients), default=1))
        if len(rows) > block:
            return xp.concatenate([self.apply(rows[i : i + block]) for i in range(0, len(rows), block)])
        total = xp.zeros(len(rows))
        for centres, coefficients in zip(self.centres, self.coefficients, strict=True):
            total = total + self.kernel.matrix(rows, Rows(*centres)) @ coefficients
        return total
