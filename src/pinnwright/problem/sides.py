"""The smooth pieces of each region's boundary, and what lies on their other side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinnwright import limits
from pinnwright.arrays import Array
from pinnwright.geometry.body import Body
from pinnwright.geometry.outline import OFF_CENTRE, PROBE
from pinnwright.geometry.panels import Sample
from pinnwright.geometry.patches import Patch
from pinnwright.geometry.walls import Wall
from pinnwright.problem.conditions import Boundary
from pinnwright.problem.regions import locate
from pinnwright.problem.setting import Setting
from pinnwright.problem.wall_tests import sample_of, survey_of

OUTSIDE = -1  # in place of the number of a region or a material
SURVEY = {0: 1, 1: 24}  # points on a side, by its dimension
SURVEY_OF_A_SURFACE = 500
SURFACE_POINTS = 4 * limits.DIMENSION  # two for each face of the largest box
TIMES = np.linspace(0.0137, 0.9871, 8)  # no condition gives way to another at such odd moments


def stepped(points: Array, normals: Array, distance: float | Array) -> Array:
    """Points moved along their normals in space."""
    moved = points.copy()
    moved[:, : normals.shape[1]] += np.reshape(distance, (-1, 1)) * normals
    return moved


def at_time(points: Array, setting: Setting, time: float | Array = 0.5) -> Array:
    """Points with a unit time added, if the problem has one and they lack it."""
    if points.shape[1] == setting.dim:
        return points
    return np.column_stack([points, np.broadcast_to(time, len(points))])


@dataclass(frozen=True, eq=False)
class Side:
    """A patch of a region's boundary."""

    region: int
    patch: Patch
    regions: list[Body]
    boundary: Boundary
    setting: Setting

    @cached_property
    def survey(self) -> Sample:
        return sample_of(self.patch, SURVEY.get(self.patch.dim, SURVEY_OF_A_SURFACE))

    @cached_property
    def _typical(self) -> tuple[Array, Array]:
        placed = self.patch.place(OFF_CENTRE[None])
        return placed.points, placed.normals

    def witnesses(self, points: Array, normals: Array) -> tuple[Array, Array]:
        """Where to test what holds at the points. In the plane one point speaks for a whole side,
        which keeps points that are very near a corner from being given to its other side."""
        if self.setting.space_dim != 2 or not self.boundary.has_fixed_edges:
            return points, normals
        point, normal = self._typical
        points = points.copy()
        points[:, :2] = point
        return points, np.broadcast_to(normal, normals.shape)

    def neighbours(self, points: Array, normals: Array) -> Array:
        """The region beyond each point, or OUTSIDE."""
        if len(self.regions) == 1:
            return np.full(len(points), OUTSIDE)
        points, normals = self.witnesses(points[:, : normals.shape[1]], normals)
        return locate([region.shape for region in self.regions], points + PROBE * normals)

    def conditions(self, points: Array, normals: Array) -> Array:
        return self.boundary.which(*self.witnesses(points, normals))

    def outer_survey(self, times: Array) -> tuple[Array, Array, Array]:
        """Return points on the outer boundary at some times, their normals, and their witnesses beside theirs."""
        if self.patch.dim > 1 and len(self.boundary.conditions) > 1:
            points, normals = survey_of(self.patch, SURFACE_POINTS)
        else:
            points, _, normals = self.survey
        if self.setting.timed:
            index = np.arange(max(len(points), len(times))) % len(points)
            points = at_time(points[index], self.setting, np.resize(times, len(index)))
            normals = normals[index]
        outer = self.neighbours(points, normals) == OUTSIDE
        return points[outer], normals[outer], np.hstack(self.witnesses(points, normals))[outer]

    @cached_property
    def beyond(self) -> int:
        """The region beyond most of the side, or OUTSIDE."""
        found = self.neighbours(self.survey.points, self.survey.normals)
        return int(np.sort(found)[len(found) // 2])

    @cached_property
    def condition(self) -> int:
        """The condition on most of the side."""
        found = self.conditions(at_time(self.survey.points, self.setting), self.survey.normals)
        return int(np.sort(found)[len(found) // 2])

    @cached_property
    def wall(self) -> Wall | None:
        """The plane or ellipsoid that holds the side, positive towards the region."""
        points, _, normals = self.survey
        if normals is not None and np.abs(normals - normals[0]).max() < 1e-12:
            return Wall.plane(points[0], -normals[0])
        wall = Wall.through(points, 1e-9) if points.shape[1] <= 12 else None
        return wall and wall.facing(stepped(points, normals, -1e-6)[0])


class Walls(NamedTuple):
    """A survey of the outer boundary, in unit coordinates."""

    points: Array
    normals: Array
    covered: Array  # (conditions, n): where each holds

    @staticmethod
    def of(sides: Sequence[Side], boundary: Boundary, moments: Sequence[float]) -> Walls:
        """Survey some sides, at times between each two of the `moments` at which the data change."""
        edges = np.array([0, *moments, 1])
        times = np.union1d((edges[1:] + edges[:-1]) / 2, TIMES)
        if not sides:
            return Walls(np.zeros((0, 1)), np.zeros((0, 1)), np.zeros((len(boundary.conditions), 0), bool))
        parts = (side.outer_survey(times) for side in sides)
        points, normals, witnesses = map(np.concatenate, zip(*parts, strict=True))
        # In the plane a side has one witness.
        is_new = np.append(True, np.diff(witnesses, axis=0).any(axis=1))
        covered = boundary.cover(*np.split(witnesses[is_new], [points.shape[1]], axis=1))
        return Walls(points, normals, covered[:, np.cumsum(is_new) - 1])
