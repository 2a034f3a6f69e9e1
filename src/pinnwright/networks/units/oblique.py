"""Units in a few oblique directions a·x, b·x, ...."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.networks.units.family import Stage
from pinnwright.networks.units.sparse import Modes, Sparse, squeezed
from pinnwright.problem.rows import Rows

BULK = 2.0  # standard deviations, past which the tails along a direction are squeezed


@dataclass(frozen=True, eq=False)
class ObliqueModes(Modes):
    """The modes of z = matrix · x, squeezed in their tails. The other fields are those of z."""

    matrix: Array  # (k, d)
    squeeze: Array  # (k,)

    def tables(self, points: Array, axes: Array, degree: int, order: int) -> list[Array]:
        half = self.half[axes, None]
        z = (points[:, axes].T - self.centre[axes, None]) / half
        return [
            table / half**i for i, table in enumerate(squeezed(z, self.squeeze[axes, None], degree, order))
        ]

    def rows(self, rows: Rows) -> Rows:
        """The same functionals for a function of z."""
        xp, matrix = namespace(rows.points), self.matrix
        first = None if rows.first is None else rows.first @ matrix.T
        if rows.order < 2:
            return Rows(rows.points @ matrix.T, rows.zeroth, first)
        pairs = tuple(itertools.combinations(range(len(matrix)), 2))
        i, j = np.array(pairs).T
        diagonal = xp.asarray(rows.quadratic(matrix))
        mixed = rows.quadratic(matrix[i] + matrix[j]) - diagonal[i] - diagonal[j]
        return Rows(rows.points @ matrix.T, rows.zeroth, first, diagonal.T, mixed.T, pairs)


@dataclass(frozen=True, eq=False)
class Oblique:
    """Products of modes in distinct directions."""

    directions: ObliqueModes
    axes: Array  # (m, slots): of z
    degrees: Array  # (m, slots)

    @property
    def size(self) -> int:
        return len(self.axes)

    def apply(self, rows: Rows) -> Array:
        return Sparse(self.directions, self.axes, self.degrees).apply(self.directions.rows(rows))


def directions_of(stage: Stage) -> ObliqueModes | None:
    """Return the directions of the data, if they have any, and time."""
    problem, dim = stage.problem, stage.problem.setting.dim
    if not len(problem.directions):
        return None
    matrix = np.pad(problem.directions, ((0, 0), (0, dim - stage.space)))
    half = np.abs(matrix).sum(axis=1)
    squeeze = half / (BULK * np.std(stage.body.inside @ matrix[:, : stage.space].T, axis=0))
    centre = 0 * half
    if problem.setting.timed:
        matrix, centre = np.vstack([matrix, np.eye(dim)[-1]]), np.append(centre, np.mean(stage.window))
        half, squeeze = np.append(half, np.ptp(stage.window) / 2), np.append(squeeze, 1.0)
    return ObliqueModes(centre, half, 0 * half, np.zeros(len(half), bool), matrix, squeeze)
