"""What is kept of a slab's fresh points, for the report and for the doubts that no residual shows."""

from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.least_squares.check import BESIDE
from pinnwright.least_squares.equations import batches
from pinnwright.problem.rows import Constraint
from pinnwright.slabs.fit import SlabFit
from pinnwright.slabs.stations import JOINS

KEPT_POINTS = 3  # of each site; a part of the data that two points see is not called unseen


class Survey(NamedTuple):
    constraints: list[Constraint]  # the equation and the conditions at a few points of each site
    stray: Array  # a point at which a cell is not of its own material, if a seam was missed
    across: Array  # (2, n, d): points just either side of the interfaces between materials


def surveyed(fit: SlabFit) -> Survey:
    """In the middle of its time."""
    inside, span = fit.mesh.fresh[0], fit.span
    middle, dim, sites = span.start + span.length / 2, inside.problem.setting.dim, []
    across = [np.zeros((2, 0, dim))]
    for group in fit.mesh.fresh:
        for (own, _), site in zip(group.stations, group.sites(middle, fit.rate), strict=True):
            kept = np.linspace(0, len(site.points) - 1, KEPT_POINTS).astype(int)
            points, normals = site.points[kept], None if site.normals is None else site.normals[kept]
            if group.role != JOINS:
                weights = np.full(KEPT_POINTS, site.weights.sum() * span.length / KEPT_POINTS)
                sites.append(site._replace(points=points, weights=weights, normals=normals))
            elif own.cells[0].material != own.cells[1].material and not np.any(own.shift):
                across.append(points + BESIDE * np.array([-1, 1])[:, None, None] * normals)
    constraints = [constraint for batch in batches(inside.problem, sites) for constraint in batch.constraints]

    points = np.concatenate([site.points for site, _ in inside.stations])
    materials = np.repeat([cell.material for cell in fit.mesh.cells], inside.counts)
    stray = points[fit.mesh.carved.terrain.tests_at(points) != materials][:1]
    return Survey(
        constraints, np.column_stack([stray, np.full(len(stray), middle)]), np.concatenate(across, axis=1)
    )
