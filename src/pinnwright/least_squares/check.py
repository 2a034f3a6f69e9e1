"""The residuals of a fit on cells at fresh points, and what its rules summed wrongly."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.least_squares.equations import Batch, batches
from pinnwright.least_squares.fit import CellFit
from pinnwright.problem.features import Feature
from pinnwright.problem.rows import Constraint
from pinnwright.problem.terrain import Terrain

BESIDE = 1e-9  # the step to either side of an interface, at which its materials are read
# What a rule misses of a singular source, over what the finer one finds. For r^-0.75 it falls like 1/sqrt(points).
UNSEEN = 11.0
FINER = 2  # more points along each line for a check, so that none of them was fitted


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
