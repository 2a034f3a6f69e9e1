"""What a kernel is, and the functions that it spans."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.problem.rows import Rows

TILE = 72  # points a side: the work arrays of a tile stay in cache, and Python's overhead is still small
TRACED_TILE = 1024  # under JAX each tile is traced and compiled, so few large ones are cheaper
BLOCK_ENTRIES = 8_000_000  # kernel values held at once while an expansion is evaluated


@runtime_checkable
class Kernel(Protocol):
    def matrix(self, left: Rows, right: Rows) -> Array:
        """K(x, y) with the left rows applied in x and the right rows in y: (n, m)."""

    def prepared(self, points: Array) -> Kernel:
        """This kernel with every choice that depends on the points made once, for points like these."""


def tiled(tile: Callable[[Rows, Rows], Array], left: Rows, right: Rows) -> Array:
    """A kernel's matrix, built in tiles; only half of them when both sides are the same rows."""
    xp = namespace(left.points, right.points)
    if not len(left) or not len(right):
        return xp.zeros((len(left), len(right)))
    side = TILE if xp is np else TRACED_TILE
    height = side if left is right else max(side, side * side // len(right))
    columns = [right[j : j + side] for j in range(0, len(right), side)]
    tiles: list[list[Array]] = []
    for i, start in enumerate(range(0, len(left), height)):
        rows = left[start : start + height]
        tiles.append(
            [tiles[j][i].T if left is right and j < i else tile(rows, part) for j, part in enumerate(columns)]
        )
    return xp.block(tiles)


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
