"""Where the points go: evenly, and crowded towards corners, layers and features."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.panels import Panels, Sample, joined
from pinnwright.geometry.patches import LOW_DIMENSION, Patch
from pinnwright.networks.collocation.high_dimension import drawn_in, find_landmarks, with_core
from pinnwright.problem.features import Feature
from pinnwright.problem.problem import Problem
from pinnwright.problem.setting import Setting
from pinnwright.problem.sides import OUTSIDE, Side

# Factors on the points in each panel near a focus: on sides and in one dimension, points are cheap.
CROWDING_ON_SIDES = 2.0
CROWDING_ON_A_LINE = 3.0
ON_A_CURVED_SIDE = 2.5  # a factor on its points, since it is longer than its box is wide
SIZE_POWER = 0.75  # a patch's points go as this power of its size, so that small ones get more
LEAST_IN_A_PATCH = 4
ENOUGH_LEFT = 0.7  # of the points asked for: if a mask leaves fewer, more are drawn
MOST_REDRAWN = 30  # times as many
CLOSE_ENOUGH = 10  # in widths of a feature: the length scale that the centre of some panel must see


@dataclass(frozen=True, eq=False)
class Focus:
    """Places where points must crowd. `lengths` maps (n, d) points to (n, j) local length scales.

    A residual of fixed size in L1 grows like length^(-codimension/2) in L2, so rows are scaled by
    the inverse. A codimension of 0 asks for points only.
    """

    lengths: Callable[[Array], Array]
    codimension: float
    inside: bool = True  # False if only the boundary needs the points
    hidden: bool = False  # whether it may lie anywhere in a panel, not just at a corner of one

    def alarms(self, points: Array) -> Array:
        """What refinement watches. A squared distance changes enough across any panel that holds its zero."""
        lengths = self.lengths(points)
        return lengths**2 if self.hidden else lengths


@dataclass(frozen=True)
class Density:
    """How many points one region gets."""

    inside: float
    per_axis: Array  # (d,): points across the region along each axis, for its boundary
    per_panel: float = 1.0  # at least so many along one axis of each panel near a focus
    boundary: float = 0.0  # at least so many on the whole boundary
    along: float = 1.0  # a panel near a focus gets this many times more for each axis that it spans

    def least(self, panels: Panels, factor: float = 1.0) -> Array:
        if len(panels) <= 1:
            return 1
        return factor * self.per_panel * np.maximum(1, self.along * panels.size).prod(axis=1)


class Placement(NamedTuple):
    sample: Sample
    share: Array  # (n,): each point's share of a mean square over the sample

    @staticmethod
    def of(sample: Sample) -> Placement:
        return Placement(sample, sample.measure / sample.measure.sum())


class Points(NamedTuple):
    inside: Sequence[Placement] = ()  # for each region
    start: Sequence[Placement] = ()  # the same at the first time
    sides: Sequence[tuple[Side, Placement]] = ()


@dataclass(frozen=True, eq=False)
class Collocation:
    """Draws points on a problem's regions and sides, during one window of time."""

    problem: Problem
    foci: tuple[Focus, ...] = ()
    window: tuple[float, float] = (0.0, 1.0)

    @property
    def setting(self) -> Setting:
        return self.problem.setting

    @functools.cached_property
    def boxes(self) -> list[Array]:
        """For each region, its lowest and highest corners in space and time, as (2, d)."""
        boxes = [np.array(region.bounds) for region in self.problem.regions]
        return [np.column_stack([box, self.window]) for box in boxes] if self.setting.timed else boxes

    @functools.cached_property
    def _landmarks(self) -> Array:
        return find_landmarks(self.problem)

    def _placed(self, sample: Sample, rng: np.random.Generator) -> Placement:
        share = sample.measure / sample.measure.sum()
        sample, factors = with_core(drawn_in(sample, self._landmarks, self.setting, rng), self.problem, rng)
        return Placement(sample, share * factors)

    def _refined(self, patch: Patch, inside: bool, moment: bool = False) -> Panels:
        if self.setting.timed:
            start, end = self.window
            patch = patch.during(start, start if moment else end)
        foci = [focus for focus in self.foci if focus.inside or not inside]
        if not foci:
            return Panels.whole(patch)
        return Panels.whole(patch).refined(lambda points: np.hstack([focus.alarms(points) for focus in foci]))

    def _interiors(self, moment: bool) -> list[list[Panels]]:
        return [
            [self._refined(patch, True, moment) for patch in body.interior] for body in self.problem.regions
        ]

    @functools.cached_property
    def inside_panels(self) -> list[list[Panels]]:
        return self._interiors(moment=False)

    @functools.cached_property
    def start_panels(self) -> list[list[Panels]]:
        return self._interiors(moment=True)

    @functools.cached_property
    def side_panels(self) -> list[tuple[Side, Panels]]:
        """An interface is drawn from one of its two regions only."""
        found = []
        for side in self.problem.sides:
            has_one_neighbour = side.patch.smooth and side.patch.dim < 2
            if not (has_one_neighbour and 0 <= side.beyond < side.region):
                found.append((side, self._refined(side.patch, False)))
        return found

    def follows(self, feature: Feature) -> bool:
        """Whether the points come close enough to a feature of the data for the residual to show it."""
        if self.setting.dim > LOW_DIMENSION:
            return False
        if not all(
            part.complete for part in chain(*self.inside_panels, (own for _, own in self.side_panels))
        ):
            return False
        during = (self.window[0] <= feature.points[:, -1]) & (feature.points[:, -1] <= self.window[1])
        if feature.place == "boundary" or (self.setting.timed and not during.any()):
            return True
        panels = chain(*(self.start_panels if feature.place == "initial" else self.inside_panels))
        centres = np.concatenate([own.place(own.low + own.size / 2).points for own in panels])
        return feature.lengths(centres).min() < CLOSE_ENOUGH * feature.width

    @functools.cached_property
    def _shares(self) -> list[Array]:
        """Each patch's share of its region's points."""
        shares = []
        for region in self.problem.regions:
            sizes = np.ones(1)
            if len(region.interior) > 1:
                samples = [Panels.whole(p).sample(12 if p.smooth else 300) for p in region.interior]
                sizes = np.array([sample.measure.sum() for sample in samples])
            weights = (sizes + 1e-300) ** SIZE_POWER
            shares.append(weights / weights.sum())
        return shares

    def _draw(self, panels: Panels, count: float, per_panel: Array, rng: np.random.Generator) -> Sample:
        sample = panels.sample(count, per_panel, rng)
        if not panels.patch.smooth and len(sample.points) < ENOUGH_LEFT * count:
            factor = min(MOST_REDRAWN, count / (len(sample.points) + 1))
            sample = panels.sample(count * factor, per_panel, rng)
        return sample

    def _solid(
        self,
        region: int,
        panels: list[Panels],
        count: float,
        density: Density,
        crowding: float,
        rng: np.random.Generator,
    ) -> Sample:
        samples = []
        for part, share in zip(panels, self._shares[region], strict=True):
            own = max(count * share, LEAST_IN_A_PATCH)
            samples.append(self._draw(part, own, density.least(part, crowding), rng))
        return joined(samples)

    def draw(self, densities: Sequence[Density], rng: np.random.Generator) -> Points:
        """Fresh points, with a density for each region."""
        inside, start, sides = [], [], []
        known = self.problem.equation.form.samples
        crowding = 1.0 if self.setting.dim > 1 else CROWDING_ON_A_LINE
        for region, density in enumerate(densities):
            sample = self._solid(region, self.inside_panels[region], density.inside, density, crowding, rng)
            if known is None:
                inside.append(self._placed(sample, rng))
            else:
                inside.append(Placement.of(self._measured(known.points, region, sample.measure.sum())))
        if self.setting.timed:
            for region, density in enumerate(densities):
                lattice = np.prod(density.per_axis[:-1]) if self.setting.dim <= LOW_DIMENSION else 0
                count = max(lattice, density.boundary / 2)
                sample = self._solid(
                    region, self.start_panels[region], count, density, CROWDING_ON_SIDES, rng
                )
                start.append(self._placed(sample, rng))
        for side, panels in self.side_panels:
            sample = self._on_side(side, panels, densities, rng)
            if len(sample.points):
                sides.append((side, self._placed(sample, rng)))
        return Points(inside, start, sides)

    def evenly(self, count: int, rng: np.random.Generator) -> Points:
        """About `count` points inside, and a matching number on the boundary."""
        dim, regions = self.setting.dim, len(self.boxes)
        per_axis = np.full(dim, 1.5 * (count / regions) ** (1 / dim))
        boundary = count / 2 if dim > LOW_DIMENSION else 0
        return self.draw([Density(count / regions, per_axis, 1, boundary)] * regions, rng)

    def _on_side(
        self, side: Side, panels: Panels, densities: Sequence[Density], rng: np.random.Generator
    ) -> Sample:
        count, per_panel = 0.0, np.ones(1)
        span = np.ptp(side.survey.points, axis=0)
        span = np.append(span, self.window[1] - self.window[0]) if self.setting.timed else span
        for region in {side.region, side.beyond} - {OUTSIDE}:
            density, box = densities[region], self.boxes[region]
            along = np.sort(density.per_axis * np.sqrt(span / (box[1] - box[0])) + 1)[::-1]
            product = 0.0
            if self.setting.dim <= LOW_DIMENSION:
                product = np.prod(along[: panels.patch.dim]) * (1 if side.patch.flat else ON_A_CURVED_SIDE)
            count += max(product, density.boundary / sum(s.region == region for s in self.problem.sides))
            per_panel = np.maximum(per_panel, density.least(panels, CROWDING_ON_SIDES))
        return self._draw(panels, count, per_panel, rng)

    def _measured(self, known: Array, region: int, volume: float) -> Sample:
        """Of the user's points at which a noisy source is known, those in a region."""
        points = self.problem.frame.to_unit(known)
        levels = [body.shape.level(points[:, : body.dim]) for body in self.problem.regions]
        points = points[self.setting.contains(points) & (np.argmin(levels, axis=0) == region)]
        return Sample(points, np.full(len(points), volume / max(1, len(points))), None)
