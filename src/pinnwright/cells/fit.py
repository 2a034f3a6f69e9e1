"""One least-squares fit on cells, how much each cell's residual matters, and the residuals at fresh points."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.atlas import Atlas
from pinnwright.cells.blocks import HEAVY
from pinnwright.cells.carved import Carved
from pinnwright.cells.equations import Batch, batches
from pinnwright.cells.mosaic import Mosaic
from pinnwright.cells.system import CellRows, System
from pinnwright.geometry.panels import evenly
from pinnwright.linalg.tree_qr import Factorisation
from pinnwright.problem.features import Feature
from pinnwright.problem.rows import Constraint, Field, Rows
from pinnwright.problem.terrain import Terrain

PROBES = 8  # random functionals, whose adjoint solutions give each cell's influence to about a quarter
ERROR_FIELDS, LEAK_FIELDS = 7, 3
SURVEY, SURVEY_IN_ALL = 6, 600  # points at least, in a cell and in all, at which two fits are compared
HELD, HUGE = 0.3, 1e7  # the ridge also holds the idle functions of slivers, but those amplify nothing
BESIDE = 1e-9  # the step to either side of an interface, at which its materials are read
# What a rule misses of a singular source, over what the finer one finds. For r^-0.75 it falls like 1/sqrt(points).
UNSEEN = 11.0
FINER = 2  # more points along each line for a check, so that none of them was fitted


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


def _missed_means(constraint: Constraint, miss: Array, owners: Array) -> Array:
    """For each site, the square of the weighted residuals' part along their mean."""
    is_used = constraint.weight > 0
    mean = constraint.measure[is_used] / constraint.weight[is_used]
    along, lengths = (
        np.bincount(owners[is_used], mean * part, owners[-1] + 1) for part in (miss[is_used], mean)
    )
    return along**2 / (lengths + 1e-300)


def _in_users_measure(constraint: Constraint, batch: Batch, terrain: Terrain) -> Constraint:
    """As a network's constraints are, with normals."""
    frame, sites = terrain.problem.frame, batch.sites
    measure = np.concatenate([site.weights for site in sites])[batch.chosen] * np.abs(frame.scale.prod())
    if sites[0].normals is None:
        return replace(constraint, measure=measure)
    normals, stretch = frame.user_normals(np.concatenate([site.normals for site in sites])[batch.chosen])
    return replace(constraint, measure=measure * stretch, normals=normals)


class CellCheck(NamedTuple):
    residuals: Array  # (cells,)
    missed: Array  # (cells,): what the finer rules find that its means miss
    constraints: list[Constraint]  # the equation, the conditions and the interfaces, each at its cells
    stray: Array  # points at which a cell is not of its own material: a seam was missed
    across: Array  # (2, n, d): points just either side of the interfaces between materials
    misses: list[Array] | None = None  # the residuals of those constraints
    coherence: float = 1.0  # the sum of what the means miss, over what it would be if their signs were random

    def leak(self, fit: CellFit) -> float:
        """All that the means may miss, over the residual."""
        missed = self.coherence * np.linalg.norm(self.missed)
        return float(missed / (np.linalg.norm(fit.residuals) or np.inf))


def unseen_factor(features: Sequence[Feature]) -> float:
    """On what a finer rule finds that the means miss."""
    return UNSEEN if any(feature.is_singular for feature in features) else 1.0


def checked(fit: CellFit, features: Sequence[Feature]) -> CellCheck:
    """Every equation again, the joins too, by finer rules than were fitted."""
    carved, terrain = fit.carved, fit.carved.terrain
    numbers, squares = {cell: i for i, cell in enumerate(carved.cells)}, np.zeros(len(carved.cells))
    materials, kept, stray = np.array([cell.material for cell in carved.cells]), [], []
    across, leak = [np.zeros((2, 0, len(terrain.low)))], np.zeros(len(squares))
    misses, lost = [], []
    for found in carved.sites(np.ones(len(carved.tiles), bool), FINER):
        for batch in batches(terrain.problem, [site for _, site in found]):
            constraints, sites, owners, _ = batch
            cells = np.array([[numbers[cell] for cell in site.cells] for site in sites])[owners].T
            for site in sites:
                if len({cell.material for cell in site.cells}) == 2 and not np.any(site.shift):
                    across.append(
                        site.points[::4] + BESIDE * np.array([-1, 1])[:, None, None] * site.normals[::4]
                    )
            for constraint in constraints:
                terms = tuple(
                    replace(rows, region=own) for rows, own in zip(constraint.terms, cells, strict=True)
                )
                residual = replace(constraint, terms=terms).residual(fit.field)
                miss = constraint.weight * residual
                for own in cells:  # a join's residual is halved between its two sides, as in the fit
                    squares += np.bincount(
                        own, np.where(constraint.weight > 0, miss / len(cells), 0) ** 2, len(squares)
                    )
                if constraint.kind in ("interior", "flux"):
                    firsts = [numbers[site.cells[0]] for site in sites[: owners[-1] + 1]]
                    leak += np.bincount(firsts, _missed_means(constraint, miss, owners), len(leak))
                    lost.append(np.bincount(owners, np.nan_to_num(constraint.measure * residual)))
                is_outer = len(cells) == 1 or materials[cells[0]] != materials[cells[1]]
                if (wanted := is_outer & (constraint.weight > 0)).any():
                    kept.append(_in_users_measure(replace(constraint, terms=terms), batch, terrain)[wanted])
                    misses.append(residual[wanted])
                if constraint.kind == "interior":
                    stray.append(
                        constraint.points[terrain.tests_at(constraint.points) != materials[cells[0]]]
                    )
    amounts = np.concatenate(lost)
    coherence = max(1.0, abs(amounts.sum()) / (np.linalg.norm(amounts) or 1.0))
    return CellCheck(
        np.sqrt(squares),
        unseen_factor(features) * np.sqrt(leak),
        kept,
        np.concatenate(stray),
        np.concatenate(across, axis=1),
        misses,
        coherence,
    )
