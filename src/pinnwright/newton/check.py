"""The residuals of a fit by Newton's method at fresh points."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.least_squares.check import FINER, CellCheck, unseen_factor
from pinnwright.newton.fit import NewtonFit
from pinnwright.newton.jacobian import Diverged, linearised
from pinnwright.newton.relations import Pinned
from pinnwright.newton.spikes import Reading, lost_in_spikes
from pinnwright.problem.features import Feature


class NewtonCheck(NamedTuple):
    cells: CellCheck
    largest: str  # a sentence on where the residual is largest
    misses: Array  # the largest of each equation


def checked(fit: NewtonFit, features: Sequence[Feature]) -> NewtonCheck:
    """Every relation again, as it is and not linearised, by finer rules than were fitted."""
    carved, problem = fit.cells.carved, fit.mesher.problem
    mesh, worst = fit.mesher.finer_by(FINER).update(carved), (-1.0, "")
    squares, leak = np.zeros((2, len(carved.cells)))
    largest, readings = np.zeros(problem.setting.count), {}
    for group in mesh.groups:
        if isinstance(group.relation, Pinned):
            continue
        jets = group.jets(fit.cells.coefficients)
        try:
            linear = linearised(group, jets)
        except (Diverged, ProblemError):
            squares[group.numbers[:, 0]] = np.inf
            worst = (
                np.inf,
                f"The fit leaves the range of a function or a table in {_named(group.relation.labels[0])}.",
            )
            continue
        weight, means = fit.gauge.weighting(group, linear)
        raw = linear.misses(jets)
        readings[group] = Reading(jets, linear, raw, weight)
        if group is mesh.inside:
            largest = np.abs(raw).max(axis=0)
        misses = weight * raw
        misses[:, list(group.relation.only_means)] = 0
        for cells in group.cells:  # a join's residual is halved between its two sides, as in the fit
            squares += np.bincount(cells, (misses**2).sum(axis=1), len(squares)) / len(group.cells) ** 2
        if len(group.cells) == 1:
            missed = sum((group.sums(mean * misses) ** 2).sum(axis=1) for mean in means)
            leak += np.bincount(group.numbers[:, 0], missed, len(leak))
        effects = np.abs(misses) * fit.cells.influence[group.cells[0], None]
        point, row = np.unravel_index(effects.argmax(), effects.shape)
        where = f"{_named(group.relation.labels[row])}, around {problem.setting.describe(group.at.points[0, point])}"
        worst = max(worst, (float(np.linalg.norm(effects)), f"The residual is largest in {where}."))
    points, materials = mesh.inside.at.points[0], np.array([cell.material for cell in carved.cells])
    stray = points[carved.terrain.tests_at(points) != materials[mesh.inside.cells[0]]]
    missed = unseen_factor(features) * np.sqrt(leak)
    if np.isfinite(squares).all():
        missed += lost_in_spikes(fit, mesh, readings)
    return NewtonCheck(CellCheck(np.sqrt(squares), missed, [], stray, None), worst[1], largest)


def _named(label: str) -> str:
    return quote(label) if "=" in label else label
