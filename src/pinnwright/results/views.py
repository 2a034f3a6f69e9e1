"""Lines and planes through a domain, with the points and the outline that a picture of one needs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.curves import Curve, Segment
from pinnwright.geometry.shapes import Box, Sphere
from pinnwright.problem.setting import Setting

GRID = {1: 1201, 2: 201}  # points along each axis of a line and of a plane
TRACING_GRID = 600  # the outline of a slice is as crisp as this


def trace(curve: Curve) -> Array:
    return curve.point(np.linspace(0, 1, 2 if isinstance(curve, Segment) else 200))


def loops(curves: list[Curve]) -> list[Array]:
    """A boundary's curves, chained into closed lines."""
    lines, found = [trace(curve) for curve in curves], []
    starts, unused = np.array([line[0] for line in lines]), np.full(len(lines), True)
    while unused.any():
        chain, following = list[Array](), int(np.argmax(unused))
        while not chain or np.abs(chain[-1][-1] - chain[0][0]).max() > 1e-7 and unused.any():
            chain.append(lines[following])
            unused[following] = False
            following = int(np.argmin(np.where(unused, np.abs(starts - chain[-1][-1]).max(axis=1), np.inf)))
        found.append(np.concatenate(chain))
    return found


@dataclass(frozen=True, eq=False)
class View:
    """The coordinates `free` vary, and the others keep their values in the unit point `anchor`.

    On a sphere the free coordinates span a great circle or a great sphere, which is shown by angles.
    """

    setting: Setting
    free: tuple[int, ...]
    anchor: Array

    @property
    def _round(self) -> list[int]:
        on_sphere = isinstance(self.setting.domain, Sphere)
        return [axis for axis in self.free if on_sphere and axis < self.setting.space_dim]

    @property
    def labels(self) -> list[str]:
        angles = ["longitude (°)", "latitude (°)"][: max(len(self._round) - 1, 0)]
        return angles + [self.setting.names[axis] for axis in self.free if axis not in self._round]

    @property
    def caption(self) -> str:
        user, names = self.setting.frame.to_user(self.anchor), self.setting.names
        held = [f"{names[i]} = {user[i] + 0:.6g}" for i in range(len(names)) if i not in self.free]
        return ", ".join(held if len(held) <= 4 else [*held[:2], "...", held[-1]])

    @property
    def in_space(self) -> bool:
        return max(self.free) < self.setting.space_dim

    def _placed(self, steps: Array) -> tuple[list[Array], Array]:
        """Along each axis of the picture its ticks, for steps from 0 to 1, and the grid's unit points."""
        frame, straight = self.setting.frame, [axis for axis in self.free if axis not in self._round]
        angles = [np.pi * (2 * steps - 1), np.pi * (steps - 0.5)][: max(len(self._round) - 1, 0)]
        units = [2 * steps - 1 if axis < self.setting.space_dim else steps for axis in straight]
        grid = [column.ravel() for column in np.meshgrid(*angles, *units)]
        points = np.tile(self.anchor, (len(grid[0]), 1))
        for axis, column in zip(straight, grid[len(angles) :], strict=True):
            points[:, axis] = column
        if angles:
            around, up = grid[0], grid[1] if len(angles) == 2 else 0 * grid[0]
            directions = np.column_stack(
                [np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)]
            )
            points[:, self._round] = 0
            radius = np.sqrt(max(1 - (points[0, : self.setting.space_dim] ** 2).sum(), 0))
            points[:, self._round] = radius * directions[:, : len(self._round)]
        ticks = [frame.origin[axis] + frame.scale[axis] * u for axis, u in zip(straight, units, strict=True)]
        return [*map(np.degrees, angles), *ticks], self.setting.wrapped(points)

    @cached_property
    def _grid(self) -> tuple[list[Array], Array, Array]:
        steps = np.linspace(0, 1, GRID[len(self.labels)])
        ticks, points = self._placed(
            steps - 0.8 * np.sin(2 * np.pi * steps) / (2 * np.pi)
        )  # ends have layers
        return ticks, points, self.setting.contains(points)

    @property
    def ticks(self) -> list[Array]:
        return self._grid[0]

    @property
    def is_empty(self) -> bool:
        return not self._grid[2].any()

    def sample(self, function: Callable[[Array], Array]) -> Array:
        """A function of unit points on the grid, with NaN outside the domain."""
        ticks, points, inside = self._grid
        values = np.full(len(points), np.nan)
        with np.errstate(all="ignore"):
            values[inside] = function(points[inside])
        return np.where(np.isfinite(values), values, np.nan).reshape([len(t) for t in ticks[::-1]])

    @cached_property
    def outline(self) -> list[Array]:
        """The domain's closed lines, in the picture's coordinates; none if it fills the picture."""
        setting = self.setting
        if isinstance(setting.domain, Box | Sphere):
            return []
        if setting.space_dim == 2 and self.free == (0, 1):
            return [setting.frame.to_user(loop) for loop in loops(setting.body.curves)]
        from contourpy import LineType, contour_generator

        ticks, points = self._placed(np.linspace(-0.00731, 1.00519, TRACING_GRID))
        level = setting.body.shape.level(points[:, : setting.space_dim])
        if setting.timed:
            level = np.maximum(level, np.abs(points[:, -1] - 0.5) - 0.5)
        depth = -level.reshape(TRACING_GRID, TRACING_GRID)
        return list(contour_generator(ticks[0], ticks[1], depth, line_type=LineType.Separate).lines(-1e-9))
