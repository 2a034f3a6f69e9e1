"""Lines and planes through a domain, with the points and the outline that a picture of one needs."""

from __future__ import annotations

import contextlib
import itertools
import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.files.shown import Shown
from pinnwright.geometry.curves import Segment
from pinnwright.geometry.shapes import Box, Sphere
from pinnwright.language import nodes
from pinnwright.language.evaluation import values as evaluated
from pinnwright.language.nodes import Node
from pinnwright.problem.conditions import read_conditions
from pinnwright.problem.inner import InnerSurface
from pinnwright.problem.queries import equations_of
from pinnwright.problem.setting import Setting

GRID = {1: 1201, 2: 201}  # points along each axis of a line and of a plane
TRACING_GRID = 600  # the outline of a slice is as crisp as this
# It reaches a little past the domain, lopsidedly, so that none of its lines falls on a straight side.
PAST_THE_ENDS = (-0.00731, 1.00519)
ON_CURVE = 200  # points
MOST_BORDERS = 100  # tests between materials that are traced


def sizes(samples: Array) -> Array:
    """A number as it is, and a vector's length."""
    return samples[0] if len(samples) == 1 else np.linalg.norm(samples, axis=0)


def walls_of(setting: Setting) -> list[Array]:
    """Return each curve of a plane boundary as a line in the user's coordinates, with the domain on its left."""
    steps = (np.linspace(0, 1, 2 if isinstance(own, Segment) else ON_CURVE) for own in setting.body.curves)
    return [setting.frame.to_user(own.point(at)) for own, at in zip(setting.body.curves, steps, strict=True)]


@dataclass(frozen=True, eq=False)
class View:
    """The coordinates `free` vary, and the others keep their values in the unit point `anchor`.

    On a sphere the free coordinates span a great circle or a great sphere, which is shown by angles.
    """

    setting: Setting
    free: tuple[int, ...]
    anchor: Array
    window: Array = None  # (2, d): the unit corners of the part that is shown, if not all is
    crowding: float = 0.8  # of its grid toward the ends, which have layers; 0 for an even one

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

    def at_moment(self, time: float) -> View:
        return replace(self, anchor=np.append(self.anchor[:-1], time))

    def values(self, quantity: Shown) -> Array:
        """Return a quantity on the grid. A vector gives its length."""
        return sizes(self.sample(quantity.at))

    def _placed(self, steps: Array) -> tuple[list[Array], Array]:
        """Along each axis of the picture its ticks, for steps from 0 to 1, and the grid's unit points."""
        frame, straight = self.setting.frame, [axis for axis in self.free if axis not in self._round]
        angles = [np.pi * (2 * steps - 1), np.pi * (steps - 0.5)][: max(len(self._round) - 1, 0)]
        units = [2 * steps - 1 if axis < self.setting.space_dim else steps for axis in straight]
        if self.window is not None:
            units = [low + (high - low) * steps for low, high in self.window[:, straight].T]
        grid = [column.ravel() for column in np.meshgrid(*angles, *units)]
        points = np.tile(self.anchor, (len(grid[0]), 1))
        for axis, column in zip(straight, grid[len(angles) :], strict=True):
            points[:, axis] = column
        if angles:
            around, up = grid[0], grid[1] if len(angles) == 2 else 0 * grid[0]
            ring = np.cos(up)
            directions = np.column_stack([np.cos(around) * ring, np.sin(around) * ring, np.sin(up)])
            points[:, self._round] = 0
            radius = np.sqrt(max(1 - (points[0, : self.setting.space_dim] ** 2).sum(), 0))
            points[:, self._round] = radius * directions[:, : len(self._round)]
        ticks = [frame.origin[axis] + frame.scale[axis] * u for axis, u in zip(straight, units, strict=True)]
        return [*map(np.degrees, angles), *ticks], self.setting.wrapped(points)

    @cached_property
    def _grid(self) -> tuple[list[Array], Array, Array]:
        steps = np.linspace(0, 1, GRID[len(self.labels)])
        ticks, points = self._placed(steps - self.crowding * np.sin(2 * np.pi * steps) / (2 * np.pi))
        return ticks, points, self.setting.contains(points)

    @property
    def ticks(self) -> list[Array]:
        return self._grid[0]

    @property
    def is_empty(self) -> bool:
        return not (self._grid[2].any() and all(map(np.ptp, self.ticks)))

    def sample(self, function: Callable[[Array], Array]) -> Array:
        """On the grid, each column of a function of unit points, with NaN outside the domain."""
        ticks, points, inside = self._grid
        with np.errstate(all="ignore"):
            found = function(points[inside]).T
        values = np.full((len(found), len(points)), np.nan)
        values[:, inside] = np.where(np.isfinite(found), found, np.nan)
        return values.reshape(-1, *(len(t) for t in ticks[::-1]))

    @cached_property
    def outline(self) -> list[Array]:
        """The lines that bound the domain, in the picture's coordinates; none if it fills the picture."""
        setting = self.setting
        if isinstance(setting.domain, Box | Sphere):
            return []
        if setting.space_dim == 2 and self.free == (0, 1):
            return walls_of(setting)

        def level(points: Array) -> Array:
            found = setting.body.shape.level(points[:, : setting.space_dim])
            return np.maximum(found, np.abs(points[:, -1] - 0.5) - 0.5) if setting.timed else found

        return replace(self, window=None)._traced(level, np.linspace(*PAST_THE_ENDS, TRACING_GRID))

    @cached_property
    def borders(self) -> list[Array]:
        """The lines at which the equation changes formula, or the solution jumps."""
        found, frame, steps = [], self.setting.frame, np.linspace(1e-6, 1 - 1e-6, TRACING_GRID)
        with contextlib.suppress(ProblemError):  # a Python function that was not saved
            for test in _material_tests(self.setting)[:MOST_BORDERS]:
                found += self._traced(lambda at, test=test: _margin(test, frame.to_user(at)), steps)  # type: ignore[misc]
        return found

    def _traced(self, level: Callable[[Array], Array], steps: Array) -> list[Array]:
        from contourpy import LineType, contour_generator

        ticks, points = self._placed(steps)
        depth = np.ma.masked_invalid(-level(points).reshape(len(steps), len(steps)))
        return list(contour_generator(ticks[0], ticks[1], depth, line_type=LineType.Separate).lines(-1e-9))


def _material_tests(setting: Setting) -> list[Node]:
    tests = [own.args[0] for own in nodes.occurrences("where", equations_of(setting))]
    for jump in (own for own in read_conditions(setting) if own.place == "inner"):
        tests += [nodes.compare("<", own) for own in InnerSurface(jump.test, setting).equalities]
    on_data = (test for test in dict.fromkeys(tests) if not test.degree)
    return [test for test in on_data if any(map(test.depends_on, range(setting.space_dim)))]


def _margin(test: Node, points: Array) -> Array:
    """Negative where a test holds, and continuous, so that a contour finds its edge between the points."""
    if test.op in ("and", "or"):
        return (np.max if test.op == "and" else np.min)([_margin(part, points) for part in test.args], axis=0)
    if test.op == "not":
        return -_margin(test.args[0], points)
    level = evaluated(test.args[0], points)
    level = level / (np.nanmax(np.abs(level)) or 1.0)
    return np.abs(level) + 1 if test.op == "==" else level


def views_of(setting: Setting, options: dict[str, Any], at_a_moment: bool) -> list[View]:
    """The views that show the coordinates which the options leave free. Those options are used up."""
    frame, time, on_sphere = setting.frame, setting.space_dim, isinstance(setting.domain, Sphere)
    anchor, free = np.zeros(setting.dim), list(range(setting.dim))
    anchor[time:] = 1  # the middle of space, at the last time
    window = setting.unit_box
    for name in [name for name in options if name in setting.scope.axes]:
        axis, value = setting.scope.axes[name], options.pop(name)
        is_range = isinstance(value, list | tuple) and len(value) == 2 and value[0] != value[1]
        ends = value if is_range else [value]
        if not all(isinstance(end, numbers.Real) for end in ends) or axis not in free:
            raise ProblemError(
                f"In a plot, {quote(name)} is given once, as a number or a range, not {quote(value)}."
            )
        unit = np.sort((np.array(ends) - frame.origin[axis]) / frame.scale[axis])
        if len(unit) == 2:
            window[:, axis] = unit.clip(*window[:, axis])
        else:
            anchor[axis] = unit[0]
            free.remove(axis)
    most = 3 if on_sphere else 2
    if time in free and (at_a_moment or len(free) > most):
        free.remove(time)
    if not free or (on_sphere and sum(axis < time for axis in free) == 1):
        raise ProblemError("The plot selects nothing: leave a coordinate free to draw along.")
    planes = itertools.combinations(free, most) if len(free) == 3 else [tuple(free[:most])]
    views = []
    for plane in planes:
        view = View(setting, plane, anchor, window)
        if view.is_empty and len(free) > most:  # the middle of the domain's box need not be in the domain
            inside = min(setting.scatter(200), key=lambda point: np.abs(point[free]).max())
            view = replace(view, anchor=np.where(np.isin(range(setting.dim), free), inside, anchor))
        if not view.is_empty:
            views.append(view)
    if not views:
        raise ProblemError("The plot selects nothing: its fixed coordinates are outside the domain.")
    return views
