"""The smooth pieces of each region's boundary, and what lies on their other side."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.body import Body
from pinnwright.geometry.outline import OFF_CENTRE, PROBE
from pinnwright.geometry.panels import Panels, Sample
from pinnwright.geometry.patches import Patch
from pinnwright.geometry.walls import Wall
from pinnwright.problem.conditions import Boundary
from pinnwright.problem.regions import locate
from pinnwright.problem.setting import Setting

OUTSIDE = -1  # in place of the number of a region or a material
SURVEY = {0: 1, 1: 24}  # points on a side, by its dimension
SURVEY_OF_A_SURFACE = 500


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
        count = SURVEY.get(self.patch.dim, SURVEY_OF_A_SURFACE)
        while len((sample := Panels.whole(self.patch).sample(count)).points) < min(count, 24):
            count *= 4  # most of the patch is masked out
        return sample

    @cached_property
    def _typical(self) -> tuple[Array, Array]:
        placed = self.patch.place(OFF_CENTRE[None])
        return placed.points, placed.normals

    def witnesses(self, points: Array, normals: Array) -> tuple[Array, Array]:
        """Where to test what holds at the points. In the plane one point speaks for a whole side,
        which keeps points that are very near a corner from being given to its other side."""
        if self.setting.space_dim != 2:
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


def find_sides(regions: list[Body], boundary: Boundary, setting: Setting) -> list[Side]:
    return [
        Side(i, patch, regions, boundary, setting)
        for i, body in enumerate(regions)
        for patch in body.boundary
    ]
