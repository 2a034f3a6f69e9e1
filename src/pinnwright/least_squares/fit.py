"""One least-squares fit on cells, and how much each cell's residual matters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.atlas import Atlas
from pinnwright.geometry.panels import evenly
from pinnwright.least_squares.blocks import HEAVY
from pinnwright.least_squares.carved import Carved
from pinnwright.least_squares.mosaic import Mosaic
from pinnwright.least_squares.system import CellRows, System
from pinnwright.linalg.tree_qr import Factorisation
from pinnwright.problem.rows import Field, Rows

PROBES = 8  # random functionals, whose adjoint solutions give each cell's influence to about a quarter
ERROR_FIELDS, LEAK_FIELDS = 7, 3
SURVEY, SURVEY_IN_ALL = 6, 600  # points at least, in a cell and in all, at which two fits are compared
HELD, HUGE = 0.3, 1e7  # the ridge also holds the idle functions of slivers, but those amplify nothing


@dataclass(frozen=True, eq=False)
class CellFit:
    """Lists and arrays have one entry for each cell. Sizes are root mean squares over the domain."""

    carved: Carved
    coefficients: Sequence[Array]
    modes: Sequence[Array]  # the same in a basis that is orthonormal on the cell
    residuals: Array  # the norm of its weighted rows' residuals
    influence: Array  # the most error that a residual of norm 1 in its rows can cause
    errors: Sequence[Array]  # (k, m): what random residuals cause, each row's as large as its cell's norm
    leaks: Sequence[Array]  # the same, if each mean is missed by that much
    stiffness: Array  # the square of a function's weighted rows, over that of its modes
    joins: Array  # (k, 2): each pair of cells that are joined, both ways round
    leakage: Array = 0.0  # the same as the influence, for a miss in its means
    held: float = 0.0  # the part of the influence, in norm, that is the ridge's
    factors: Array = None  # (unknowns, cells), for a coupled problem: what makes each one's errors relative

    @property
    def is_singular(self) -> bool:
        """Whether only the ridge keeps some function from being added freely."""
        influence = np.linalg.norm(self.influence)
        return bool(self.held > HELD * influence and influence * np.sqrt(self.stiffness.min()) > HUGE)

    @cached_property
    def atlas(self) -> Atlas:
        return self.carved.atlas()

    @cached_property
    def field(self) -> Mosaic:
        return Mosaic.of(self.atlas, self.carved.cells, self.coefficients)

    @cached_property
    def volume(self) -> float:
        return sum(cell.rule.weights.sum() for cell in self.carved.cells)

    @cached_property
    def parts(self) -> Array:
        """For each cell, the number of its connected part of one material."""
        materials = np.array([cell.material for cell in self.carved.cells])
        one, other = self.joins[materials[self.joins[:, 0]] == materials[self.joins[:, 1]]].T
        labels, before = np.arange(len(materials)), np.zeros(0, int)
        # SciPy's graphs take longer to import than this loop takes to run.
        while not np.array_equal(labels, before):
            before = labels.copy()
            np.minimum.at(labels, one, before[other])
            labels = labels[labels]
        return np.unique(labels, return_inverse=True)[1]

    @property
    def units(self) -> int:
        return sum(own.shape[-1] for own in self.coefficients)

    @cached_property
    def inside(self) -> tuple[Rows, Array]:
        """The value at every point of the cells' rules, and each one's share of the volume."""
        cells = self.carved.cells
        points, weights = map(np.concatenate, zip(*(cell.rule for cell in cells), strict=True))
        owners = np.repeat(np.arange(len(cells)), [len(cell.rule.points) for cell in cells])
        return Rows.derivative(points, region=owners), weights / self.volume

    @cached_property
    def survey(self) -> tuple[Rows, Array]:
        """The same at a few points of each cell."""
        cells, picks = self.carved.cells, []
        for cell in cells:
            ends = np.cumsum(cell.rule.weights)
            count = max(SURVEY, int(SURVEY_IN_ALL * ends[-1] / self.volume))
            chosen = np.searchsorted(ends, evenly(count, 1)[:, 0] * ends[-1])
            picks.append((cell.rule.points[chosen], np.full(count, ends[-1] / count / self.volume)))
        points, weights = map(np.concatenate, zip(*picks, strict=True))
        owners = np.repeat(np.arange(len(cells)), [len(own) for _, own in picks])
        return Rows.derivative(points, region=owners), weights

    def mean(self, field: Field) -> Array:
        """Of a field or a bundle on these cells."""
        rows, shares = self.inside
        shares = shares * self.carved.terrain.problem.setting.density(rows.points)
        return field.apply(rows) @ shares / shares.sum()

    @cached_property
    def size(self) -> float:
        square = sum(modes @ modes for modes in self.modes) / self.volume
        if self.carved.terrain.problem.floats:
            square -= (self.field.apply(self.inside[0]) @ self.inside[1]) ** 2
        return float(np.sqrt(max(square, 0)))


def solved(
    system: System, carved: Carved, rng: np.random.Generator, deadline: float, memory: float
) -> CellFit:
    factor = system.factorised(deadline, memory)
    rows, solution = list(system.rows.values()), factor.solution()
    return fit_of(rows, factor, solution, carved, rng, residuals_of(rows, solution))


def residuals_of(rows: Sequence[CellRows], solution: Sequence[Array]) -> Array:
    misses = (own.leaf.times(x)[:, 0] - own.leaf.matrix[:, -1] for own, x in zip(rows, solution, strict=True))
    return np.array([np.sqrt(miss @ miss) for miss in misses])


def fit_of(
    rows: Sequence[CellRows],
    factor: Factorisation,
    solution: Sequence[Array],
    carved: Carved,
    rng: np.random.Generator,
    residuals: Array,
) -> CellFit:
    volume, sides = sum(cell.rule.weights.sum() for cell in carved.cells), []
    for (leaf, is_soft, inside, _, _), residual in zip(rows, residuals, strict=True):
        mass = inside.mass
        side = np.zeros((leaf.own + len(leaf.kept), PROBES + ERROR_FIELDS + LEAK_FIELDS))
        side[: leaf.own, :PROBES] = (
            mass.T @ rng.standard_normal((len(mass), PROBES)) / np.sqrt(PROBES * volume)
        )
        sizes = np.repeat([is_soft, HEAVY * ~is_soft], [ERROR_FIELDS, LEAK_FIELDS], axis=0).T
        noise = residual * sizes * rng.standard_normal(sizes.shape)
        side[:, PROBES:] = leaf.transposed_times(noise)
        sides.append(side)
    responses = factor.solve_normal(sides)
    coefficients = [x[: own.leaf.own, 0] for own, x in zip(rows, solution, strict=True)]
    numbers = {cell: i for i, cell in enumerate(carved.cells)}
    joins = {(i, numbers[b.neighbour]) for i, own in enumerate(rows) for b in own.blocks if b.neighbour}
    adjoints = [own.leaf.times(x[:, :PROBES]) for own, x in zip(rows, responses, strict=True)]
    in_means = [np.linalg.norm(a[~own.is_soft], axis=1).max() for own, a in zip(rows, adjoints, strict=True)]
    own_responses = [x[: own.leaf.own] for own, x in zip(rows, responses, strict=True)]
    in_ridges = [
        np.linalg.norm(own.ridge * x[:, :PROBES].T) for own, x in zip(rows, own_responses, strict=True)
    ]
    return CellFit(
        carved=carved,
        coefficients=coefficients,
        modes=[own.inside.mass @ c for own, c in zip(rows, coefficients, strict=True)],
        residuals=residuals,
        influence=np.array(list(map(np.linalg.norm, adjoints))),
        errors=[x[:, PROBES:-LEAK_FIELDS].T.copy() for x in own_responses],
        leaks=[x[:, -LEAK_FIELDS:].T.copy() for x in own_responses],
        stiffness=np.array([own.inside.stiffness for own in rows]),
        joins=np.array(sorted(joins), int).reshape(-1, 2),
        leakage=HEAVY * np.array(in_means),
        held=math.hypot(*in_ridges),
    )
