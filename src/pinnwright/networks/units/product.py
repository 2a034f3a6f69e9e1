"""Every product of a unit of one basis and a unit of another: a singular profile times a smooth factor."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.problem.rows import Rows


@dataclass(frozen=True, eq=False)
class Product:
    """L(fg) = g Lf + f (Lg - cg) + 2 (A grad f)·grad g. Both bases name the `axes` that they depend on."""

    left: Any
    right: Any

    @property
    def axes(self) -> Array:
        return np.union1d(self.left.axes, self.right.axes)

    @property
    def size(self) -> int:
        return self.left.size * self.right.size

    def apply(self, rows: Rows) -> Array:
        values = Rows.derivative(rows.points)
        pairs = [(rows, values)]
        if rows.order:
            pairs.append((values, replace(rows, zeroth=None)))
        if rows.order == 2:
            for axis in self.right.axes:
                if rows.pairs or axis in self.left.axes:
                    column = rows.conormal(2 * np.eye(1, rows.points.shape[1], axis))
                    if not isinstance(column, np.ndarray) or column.any():
                        slope = Rows.derivative(rows.points, (int(axis),))
                        pairs.append((Rows(rows.points, first=column), slope))
        first, *others = (self.left.apply(one)[:, None] * self.right.apply(other) for one, other in pairs)
        for term in others:
            first += term
        return first.reshape(self.size, len(rows))
