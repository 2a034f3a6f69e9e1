"""Local refinement led by the residual, for whatever no rule foresaw: Gaussians on nested grids."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.methods.families.base import Family
from pinnwright.methods.trial import Trial
from pinnwright.models.local import Radial
from pinnwright.verification.evidence import Check

BULK = 0.8  # points are marked until they hold this share of the squared residual
LOCAL = 0.3  # the residual is local if they stand for less than this share of the domain
WIDTH = 1.8  # of a Gaussian, in grid steps: wide enough for a grid of them to reproduce smooth functions
REACH = {1: 4.0, 2: 2.3, 3: 1.5}  # nodes are added this many steps around a marked point
FINEST = 14
FIRST_UNITS = {1: 150, 2: 450, 3: 750}  # by dimension; narrower networks just grow
REFINEMENT = "refinement"

Node = tuple[int, ...]  # the region, the level, and the index along each axis


@dataclass(eq=False)
class Grids:
    """The nodes chosen so far. Level l has the steps `coarsest` / 2^l."""

    coarsest: Array  # (d,)
    nodes: dict[Node, None] = field(default_factory=dict)

    def _around(self, region: int, level: int, point: Array, reach: float) -> Iterator[Node]:
        place = point / self.coarsest * 2**level
        for index in itertools.product(
            *(range(int(np.ceil(x - reach)), int(np.floor(x + reach)) + 1) for x in place)
        ):
            if np.sum((index - place) ** 2) <= reach**2:
                yield (region, level, *index)

    def refine(self, check: Check, budget: int) -> bool:
        """Add up to about `budget` nodes where the residual is largest, unless it is spread out."""
        squares = np.concatenate(check.weighted) ** 2
        points = np.concatenate([c.points for c in check.constraints])
        regions = np.concatenate([np.full(len(c), c.terms[0].region) for c in check.constraints])
        volumes = np.concatenate([c.measure * (c.kind == "interior") for c in check.constraints])
        order = np.argsort(-squares)
        marked = order[: np.searchsorted(np.cumsum(squares[order]), BULK * squares.sum()) + 1]
        if not self.nodes and volumes[marked].sum() > LOCAL * volumes.sum():
            return False
        added: dict[Node, None] = {}
        for i in marked:
            for level in range(FINEST):
                if any(node not in self.nodes for node in self._around(regions[i], level, points[i], 1.0)):
                    around = self._around(regions[i], level, points[i], REACH[len(self.coarsest)])
                    added |= {node: None for node in around if node not in self.nodes}
                    break
            if len(added) >= budget:
                break
        self.nodes |= added
        return bool(added)

    def _table(self) -> tuple[Array, Array, Array]:
        table = np.array(list(self.nodes))
        steps = self.coarsest / 2.0 ** table[:, 1:2]
        return table[:, 0], table[:, 2:] * steps, steps

    def families(self) -> list[Family]:
        regions, centres, steps = self._table()
        found = []
        for region in np.unique(regions):
            own = regions == region
            basis = Radial(np.arange(centres.shape[1]), centres[own], WIDTH * steps[own])
            crowding = 1.1 * 2 ** centres.shape[1] / basis.size  # a cell holds up to 2^d nodes
            found.append(
                Family.fixed(REFINEMENT, "the residual is largest here", int(region), basis, crowding)
            )
        return found

    def spacing(self) -> Spacing:
        from scipy.spatial import KDTree

        _, centres, steps = self._table()
        scales = steps[:, 0] / self.coarsest[0]
        return Spacing(
            self.coarsest, [(s, KDTree(centres[scales == s] / self.coarsest)) for s in np.unique(scales)]
        )


@dataclass(frozen=True, eq=False)
class Spacing:
    """The largest extent that a cell may have along each axis: two steps of the finest grid nearby."""

    coarsest: Array
    levels: list[tuple[float, Any]]

    def __call__(self, points: Array) -> Array:
        found = [
            2 * step + (tree.query(points / self.coarsest)[0] - 2 * step).clip(0)
            for step, tree in self.levels
        ]
        return np.min(found, axis=0)[:, None] * self.coarsest


class Refiner:
    """Refines for as long as that pays, where no family of its own is at work."""

    def __init__(self) -> None:
        self.grids: Grids | None = None
        self.before: float | None = None  # the residual before the last step, if that was a refinement
        self.misses = 0

    @property
    def is_active(self) -> bool:
        return self.before is not None

    def refined(self, trial: Trial, families: list[Family], room: int) -> Grids | None:
        """The grids with up to `room` more nodes, or None."""
        self.misses += self.before is not None and self.before < 1.3 * trial.residual
        self.before, collocation, size = None, trial.setup.collocation, trial.model.size
        budget = min(size // 2, room - 50)
        if size < FIRST_UNITS.get(collocation.setting.dim, np.inf) or self.misses > 1 or budget < 100:
            return None
        if collocation.problem.equation.type == "hyperbolic" or _is_covered(trial, families):
            return None
        resolution = trial.densities[0].per_axis
        if not self.grids and resolution.max() > 2 * resolution.min():  # sine units along one axis do better
            return None
        if self.grids is None or not self.grids.nodes:  # start a little finer than the sine units resolve
            self.grids = Grids(1.3 * np.ptp(collocation.boxes[0], axis=0) / resolution)
        if not self.grids.refine(trial.check, budget):
            return None
        self.before = trial.residual
        return self.grids


def _is_covered(trial: Trial, families: list[Family]) -> bool:
    point = trial.check.worst()[2][None]
    if any(focus.lengths(point).min() < 0.1 for family in families for focus in family.foci):
        return True
    return any(
        f.lengths(point).min() < 0.1
        for f in trial.setup.collocation.problem.features
        if f.walls or len(f.peaks)
    )
