"""The functions that a fit may choose from."""

import functools
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array
from pinnwright.fields.composite import Expansion, Materials
from pinnwright.geometry.shapes import Shape
from pinnwright.problem.rows import Basis, Field, Rows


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
