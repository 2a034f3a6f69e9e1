"""A cell: the connected part of one material within a tile, and the functions on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.gauss import Rule
from pinnwright.geometry.tiles import Tile
from pinnwright.least_squares.legendre import Terms, exponents, legendre_rows
from pinnwright.least_squares.singular import Source

VALUE: Terms = {(): np.ones(1)}
WAVENUMBER = 0.5  # over a cell's width and times its degree: the rate at which its residual varies


def wavenumbers_of(degree: int, width: Array) -> Array:
    return WAVENUMBER * degree / width


@dataclass(frozen=True, eq=False)
class Cell:
    """Its functions are those of each source, real parts first, and then the polynomials."""

    tile: Tile
    path: str  # its tile's, continued so that each cell is a leaf
    material: int
    witness: Array  # a point well inside it
    centre: Array  # of the box round it
    half: Array
    rule: Rule
    sources: tuple[Source, ...]
    is_plain: bool  # whether it is its whole tile, with no corner or hole near

    @cached_property
    def exponents(self) -> Array:
        return exponents(self.tile.degree, len(self.centre))

    @cached_property
    def singular_size(self) -> int:
        return sum(source.series.size for source in self.sources)

    @property
    def size(self) -> int:
        return self.singular_size + len(self.exponents)

    @cached_property
    def wavenumbers(self) -> Array:
        return wavenumbers_of(self.tile.degree, 2 * self.half)

    def apply(self, points: Array, each: Sequence[Terms]) -> list[Array]:
        """(m, n) for each set of terms."""
        parts = [
            series.real_rows(points - point, turn, along, each) for series, point, turn, along in self.sources
        ]
        parts.append(legendre_rows(points, self.centre, self.half, self.tile.degree, each))
        return list(map(np.concatenate, zip(*parts, strict=True)))
