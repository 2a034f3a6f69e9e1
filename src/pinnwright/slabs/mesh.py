"""The cells of a slab, with all that depends on them alone. Coefficients are listed one cell after another."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.atlas import Atlas
from pinnwright.least_squares.blocks import mass_at, square
from pinnwright.least_squares.carved import Carved
from pinnwright.least_squares.cell import Cell
from pinnwright.least_squares.mosaic import Mosaic
from pinnwright.slabs.stations import JOINS, Group


@dataclass(frozen=True, eq=False)
class Mesh:
    carved: Carved
    fitted: Sequence[Group]
    fresh: Sequence[Group]  # by finer rules

    @property
    def cells(self) -> Sequence[Cell]:
        return self.carved.cells

    @cached_property
    def numbers(self) -> dict[Cell, int]:
        return {cell: i for i, cell in enumerate(self.cells)}

    def cells_of(self, group: Group) -> Array:
        """(stations, sides): the numbers of each station's cells."""
        return np.array([[self.numbers[cell] for cell in site.cells] for site, _ in group.stations])

    @cached_property
    def spans(self) -> dict[Cell, slice]:
        ends = np.cumsum([0, *(cell.size for cell in self.cells)]).tolist()
        return dict(zip(self.cells, itertools.starmap(slice, itertools.pairwise(ends)), strict=True))

    @property
    def units(self) -> int:
        return self.spans[self.cells[-1]].stop

    @cached_property
    def volume(self) -> float:
        return sum(cell.rule.weights.sum() for cell in self.cells)

    @cached_property
    def atlas(self) -> Atlas:
        return self.carved.atlas()

    @cached_property
    def joins(self) -> Array:
        """(k, 2): each pair of cells that are joined, both ways round."""
        sites = (site for group in self.fitted if group.role == JOINS for site, _ in group.stations)
        pairs = {
            (self.numbers[a], self.numbers[b])
            for site in sites
            for a, b in itertools.permutations(site.cells)
        }
        return np.array(sorted(pairs), int).reshape(-1, 2)

    @cached_property
    def masses(self) -> list[Array]:
        """For each cell R, where |R c|² is the share of the function with coefficients c in a mean square."""
        triangles = (square(mass_at(table[:, 0], site.weights)) for site, (table,) in self.fresh[0].stations)
        return [upper / np.sqrt(self.volume) for upper in triangles]

    def orthonormal(self, functions: Array) -> Array:
        """(..., units): the coefficients in a basis whose functions have a mean square of 1 on the domain."""
        flat = functions.reshape(-1, self.units)
        parts = [flat[:, span] @ mass.T for span, mass in zip(self.spans.values(), self.masses, strict=True)]
        return np.concatenate(parts, axis=1).reshape(functions.shape)

    def norms(self, functions: Array) -> Array:
        """The root mean square of each of (..., units)."""
        return np.linalg.norm(self.orthonormal(functions), axis=-1)

    def by_cell(self, functions: Array) -> list[Array]:
        return [functions[..., span] for span in self.spans.values()]

    def mosaic(self, functions: Array) -> Mosaic:
        return Mosaic.of(self.atlas, self.cells, self.by_cell(functions))
