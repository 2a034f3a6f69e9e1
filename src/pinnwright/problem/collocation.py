"""Where the points go: evenly, and crowded towards corners, layers and features."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.cells import Cells, Sample, joined
from pinnwright.geometry.patches import LOW_DIMENSION, Patch
from pinnwright.problem.constraints import Constrainer, Focus
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Constraint, Field
from pinnwright.problem.sides import OUTSIDE, Side


@dataclass(frozen=True)
class Density:
    """How many points one region gets."""

    inside: float
    per_axis: Array  # (d,): points across the region along each axis, for its boundary
    per_cell: float = 1.0  # at least so many along one axis of each cell near a focus
    boundary: float = 0.0  # at least so many on the whole boundary
    along: float = 1.0  # a cell near a focus gets this many times more for each axis that it spans

    def least(self, cells: Cells, factor: float = 1.0) -> Array:
        return (
            factor * self.per_cell * np.maximum(1, self.along * cells.size).prod(axis=1)
            if len(cells) > 1
            else 1
        )


class Collocation(Constrainer):
    """Constraints at points of its own drawing. `spacing` caps the extent of cells along each axis."""

    def __init__(
        self,
        problem: Problem,
        foci: Sequence[Focus] = (),
        window: tuple[float, float] = (0.0, 1.0),
        before: Field | None = None,
        spacing: Callable[[Array], Array] | None = None,
    ):
        super().__init__(problem, foci, window, before)
        self.spacing = spacing

    def _refined(self, patch: Patch, inside: bool, moment: bool = False) -> Cells:
        if self.setting.timed:
            patch = patch.during(self.window[0], self.window[not moment])
        foci = [focus for focus in self.foci if focus.inside or not inside]
        return Cells.whole(patch).refined(
            (lambda p: np.hstack([f.alarms(p) for f in foci])) if foci else None, self.spacing
        )

    @functools.cached_property
    def inside_cells(self) -> list[list[Cells]]:
        return [[self._refined(patch, True) for patch in region.interior] for region in self.problem.regions]

    @functools.cached_property
    def start_cells(self) -> list[list[Cells]]:
        return [
            [self._refined(patch, True, True) for patch in region.interior] for region in self.problem.regions
        ]

    @functools.cached_property
    def side_cells(self) -> list[tuple[Side, Cells]]:
        """An interface is drawn from one of its two regions only."""
        sides = [
            s
            for s in self.problem.sides
            if not (s.patch.smooth and s.patch.dim < 2 and 0 <= s.beyond < s.region)
        ]
        return [(side, self._refined(side.patch, False)) for side in sides]

    @property
    def complete(self) -> bool:
        """Whether the points follow every focus down to its finest scale."""
        cells = [c for region in self.inside_cells for c in region] + [c for _, c in self.side_cells]
        return all(part.complete for part in cells)

    def finest(self, lengths: Callable[[Array], Array], at_start: bool) -> float:
        """The least of a length scale over the centres of the cells."""
        cells = [c for region in (self.start_cells if at_start else self.inside_cells) for c in region]
        return min(float(lengths(c.place(c.low + c.size / 2).points).min()) for c in cells)

    @functools.cached_property
    def _shares(self) -> list[Array]:
        """Each patch's share of its region's points: small ones get more than their size."""
        sizes = [
            np.array(
                [Cells.whole(patch).sample(12 if patch.smooth else 300).measure.sum() for patch in r.interior]
            )
            if len(r.interior) > 1
            else np.ones(1)
            for r in self.problem.regions
        ]
        return [(size + 1e-300) ** 0.75 / ((size + 1e-300) ** 0.75).sum() for size in sizes]

    def _draw(self, cells: Cells, count: float, per_cell: Array, rng: np.random.Generator) -> Sample:
        sample = cells.sample(count, per_cell, rng)
        if not cells.patch.smooth and len(sample.points) < 0.7 * count:  # make up for what is masked out
            sample = cells.sample(count * min(30, count / (len(sample.points) + 1)), per_cell, rng)
        return sample

    def _solid(
        self,
        region: int,
        cells: list[Cells],
        count: float,
        least: Callable[[Cells], Array],
        rng: np.random.Generator,
    ) -> Sample:
        shares = self._shares[region]
        return joined(
            [self._draw(c, max(count * s, 4), least(c), rng) for c, s in zip(cells, shares, strict=True)]
        )

    def sample(self, densities: Sequence[Density], rng: np.random.Generator) -> list[Constraint]:
        """Constraints at fresh points, with a density for each region."""
        found: list[Constraint] = []
        for region, density in enumerate(densities):
            least = functools.partial(density.least, factor=1.0 if self.setting.dim > 1 else 3.0)
            sample = self._solid(region, self.inside_cells[region], density.inside, least, rng)
            found += self.equation_at(self._measured(sample, region), region, rng)
        for region, density in enumerate(densities) if self.setting.timed else ():
            count = max(
                np.prod(density.per_axis[:-1]) if self.setting.dim <= LOW_DIMENSION else 0,
                density.boundary / 2,
            )
            sample = self._solid(
                region, self.start_cells[region], count, functools.partial(density.least, factor=2.0), rng
            )
            found += self.initial_at(sample, region, rng)
        drawn = [(side, self._on_side(side, cells, densities, rng)) for side, cells in self.side_cells]
        return (
            found + self.boundary_at([(side, s) for side, s in drawn if len(s.points)], rng) + self.points()
        )

    def evenly(self, count: int, rng: np.random.Generator) -> list[Constraint]:
        """About `count` points inside, and a matching number on the boundary."""
        dim, regions = self.setting.dim, len(self.boxes)
        per_axis = np.full(dim, 1.5 * (count / regions) ** (1 / dim))
        boundary = count / 2 if dim > LOW_DIMENSION else 0
        return self.sample([Density(count / regions, per_axis, 1, boundary)] * regions, rng)

    def _on_side(
        self, side: Side, cells: Cells, densities: Sequence[Density], rng: np.random.Generator
    ) -> Sample:
        count, per_cell = 0.0, np.ones(1)
        span = np.ptp(side.survey.points, axis=0)
        span = np.append(span, self.window[1] - self.window[0]) if self.setting.timed else span
        for region in {side.region, side.beyond} - {OUTSIDE}:
            density, box = densities[region], self.boxes[region]
            along = np.sort(density.per_axis * np.sqrt(span / (box[1] - box[0])) + 1)[::-1][: cells.patch.dim]
            product = (
                np.prod(along) * (1 if side.patch.flat else 2.5) if self.setting.dim <= LOW_DIMENSION else 0
            )
            count += max(product, density.boundary / sum(s.region == region for s in self.problem.sides))
            per_cell = np.maximum(per_cell, density.least(cells, 2.0))
        return self._draw(cells, count, per_cell, rng)

    def _measured(self, sample: Sample, region: int) -> Sample:
        """The points at which a noisy source is known, if there is one, in place of the sample."""
        known = self.problem.equation.form.samples
        if known is None:
            return sample
        points = self.frame.to_unit(known.points)
        levels = [body.shape.level(points[:, : body.dim]) for body in self.problem.regions]
        points = points[self.setting.contains(points) & (np.argmin(levels, axis=0) == region)]
        return Sample(points, np.full(len(points), sample.measure.sum() / max(1, len(points))), None)
