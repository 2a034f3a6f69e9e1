"""Materials: the domain cut wherever an expression switches from one formula to another."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.body import Body
from pinnwright.geometry.implicit import REACH, Implicit
from pinnwright.geometry.outline import Level
from pinnwright.geometry.panels import evenly
from pinnwright.geometry.shapes import Box, Combination, Ellipsoid, Polygon, Shape
from pinnwright.geometry.walls import Wall
from pinnwright.language import nodes
from pinnwright.language.calculus import derivative
from pinnwright.language.comparisons import levels_of, outside_tests
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import CHOICES, Node
from pinnwright.language.ranges import near_zeros
from pinnwright.problem.setting import Frame
from pinnwright.tables import Table

FAR = 3.0  # beyond any point of a domain in unit coordinates
MOST_REGIONS = {1: 256, 2: 36, 3: 12}  # each needs units of its own
MOST_SWITCHES = 400


class Unresolved(Exception):
    """The regions cannot be found. The argument says why."""


def switches(roots: Iterable[Node]) -> list[Node]:
    """The tests at which expressions change formula, the knots of tables among them."""
    found = list[Node]()
    for node in reversed(outside_tests(list(roots))):
        found += node.args[:1] if node.op in CHOICES else nodes.steps_of(node)
        if node.op == "call" and isinstance(table := node.value[0], Table):
            for i, arg in enumerate(node.args):
                if len(knots := table.kinks(i, MOST_SWITCHES)) <= MOST_SWITCHES:
                    found += [nodes.compare("<", arg - knot) for knot in knots]
    return [test for test in dict.fromkeys(found) if test.free]


def level_function(level: Node, frame: Frame, time: float = 0.0) -> Level:
    """An expression as a function of unit points in space, scaled to a size of about 1."""
    program, dim = Program.of([level]), len(frame.origin)

    def raw(points: Array) -> Array:
        full = points if points.shape[1] == dim else np.column_stack([points, np.full(len(points), time)])
        return np.broadcast_to(program(frame.to_user(full))[0], len(points))

    size = np.abs(np.nan_to_num(raw(2 * evenly(16, dim) - 1), posinf=0, neginf=0)).max() or 1.0
    return lambda points: raw(points) / size


def implicit_of(level: Node, frame: Frame, dim: int) -> Implicit:
    program = Program.of([level, *(derivative(level, axis) for axis in range(dim))])
    return Implicit(program, frame.origin[:dim], frame.scale[:dim])


def hidden_zeros(level: Node, frame: Frame) -> Array:
    """Unit points from which to look for the zeros of a formula that is flat away from them, as a narrow bump is."""
    ones = np.ones(len(frame.origin))
    return frame.to_unit(near_zeros(level, frame.to_user(-ones), frame.to_user(ones)))


def walls_of(level: Node, frame: Frame, dim: int) -> list[Wall] | None:
    """The planes or the ellipsoid on which an expression vanishes; None if it is something else."""
    if level.op == "level" and dim == 1:
        parts = frame.unit_shape(level.value).primitives
        return [Wall.plane(end, np.ones(1)) for part in parts for end in part.bounds]
    if "level" in level.ops:
        return None
    implicit = implicit_of(level, frame, dim)
    with np.errstate(all="ignore"):
        points = implicit.project(2 * evenly(48, dim) - 1, steps=40)
        is_zero = np.abs(implicit.level(points)) < 1e-11 + frame.grain
    if not len(points := points[is_zero & (np.abs(points).max(axis=1) < 1e3)]):
        return []
    if len(used := [axis for axis in range(dim) if level.depends_on(axis)]) == 1:
        found = np.unique(points[:, used[0]])
        found = found[np.diff(found, prepend=-np.inf) > 1e-9]
        return [Wall.plane(np.eye(dim)[used[0]] * x, np.eye(dim)[used[0]]) for x in found]
    wall = Wall.through(points, 1e-10 + frame.clearance)
    return None if wall is None else [wall]


def _half_space(wall: Wall) -> Shape | None:
    """Where the wall's offset is negative."""
    dim = len(wall.origin)
    if not wall.flat:
        return Ellipsoid(*wall.ellipse) if len(wall.axes) == dim else None
    if len(wall.axes) == 1:
        axis, low, high = wall.axes[0], np.full(dim, -FAR), np.full(dim, FAR)
        cut_end = high if wall.linear[axis] > 0 else low
        cut_end[axis] = np.clip(wall.origin[axis], 0.1 - FAR, FAR - 0.1)  # which leaves the box a width
        return Box(low, high)
    if dim > 2:
        return None
    foot, along = wall.linear * (wall.linear @ wall.origin), wall.linear[::-1] * [-1, 1]
    depth = FAR + np.linalg.norm(foot)
    corners = np.array([[-FAR, 0], [FAR, 0], [FAR, -depth], [-FAR, -depth]])
    return Polygon(foot + corners @ [along, wall.linear])


def _overlap(left: Shape, right: Shape) -> Shape:
    if isinstance(left, Box) and isinstance(right, Box):
        low = np.maximum(left.low, right.low)
        return Box(low, np.maximum(low, np.minimum(left.high, right.high)))
    return Combination("&", left, right)


def _without(left: Shape, right: Shape) -> Shape:
    if isinstance(left, Box) and isinstance(right, Box):
        sticks_out = np.array([left.low < right.low - 1e-12, left.high > right.high + 1e-12])
        if sticks_out.sum() == 1:  # what is left is a box again
            end, axis = np.argwhere(sticks_out)[0]
            bounds = np.array(left.bounds)
            bounds[1 - end, axis] = np.clip(right.bounds[end][axis], *bounds[:, axis])
            return Box(*bounds)
    return Combination("-", left, right)


class _Shapes:
    """Turns tests into shapes in unit coordinates."""

    def __init__(self, frame: Frame, dim: int):
        self.frame, self.dim = frame, dim
        self.everything = Box(np.full(dim, -FAR), np.full(dim, FAR))
        self.nothing = Box(np.full(dim, 2 * FAR), np.full(dim, 3 * FAR))
        self.made = 0

    def of(self, test: Node) -> Shape:
        self.made += 1
        if self.made > MOST_SWITCHES * 4:
            raise Unresolved("there are too many of them")
        if test is nodes.TRUE:
            return self.everything
        if test is nodes.FALSE or test.op == "==":  # an equality holds on no volume
            return self.nothing
        if test.op == "not":
            return _without(self.everything, self.of(test.args[0]))
        if test.op in ("and", "or"):
            join = _overlap if test.op == "and" else functools.partial(Combination, "|")
            return functools.reduce(join, map(self.of, test.args))
        level = test.args[0]
        if level.op == "level":
            return self.frame.unit_shape(level.value)
        if "floor" in level.ops:
            raise Unresolved("it repeats")
        if choice := next((node for node in nodes.walk([level]) if node.op in CHOICES), None):
            branch, yes, no = choice.args
            yes, no = (nodes.substitute(test, {choice: value}) for value in (yes, no))
            ways = [nodes.logic("and", [branch, yes]), nodes.logic("and", [nodes.logic("not", [branch]), no])]
            return self.of(nodes.logic("or", ways))
        return self._negative(level)

    def _alternating(self, walls: list[Wall]) -> list[Shape]:
        """The two sets whose inside and outside swap at each wall; none if the walls bound no known shape."""
        if len(walls) > 1:  # several walls are always planes across one axis
            return self._stripes(walls[0].axes[0], [wall.origin[wall.axes[0]] for wall in walls])
        if not walls:
            return [self.nothing, self.everything]
        half = _half_space(walls[0])
        return [] if half is None else [half, _without(self.everything, half)]

    def _stripes(self, axis: int, places: list[float]) -> list[Shape]:
        edges = [-FAR, *sorted(place for place in places if abs(place) < REACH), FAR]
        across = np.arange(self.dim) == axis
        stripes: list[Shape] = [
            Box(np.where(across, low, -FAR), np.where(across, high, FAR)) for low, high in pairwise(edges)
        ]
        unite = functools.partial(Combination, "|")
        return [functools.reduce(unite, stripes[first::2] or [self.nothing]) for first in (0, 1)]

    def _negative(self, level: Node) -> Shape:
        probes = 2 * evenly(400, self.dim) - 1
        negative = level_function(level, self.frame)(probes) < 0
        walls = walls_of(level, self.frame, self.dim)
        for shape in [] if walls is None else self._alternating(walls):
            if np.array_equal(shape.level(probes) < 0, negative):
                return shape
        implicit = implicit_of(level, self.frame, self.dim)
        try:
            if self.dim == 1 or not (implicit.curves() if self.dim == 2 else implicit.faces()):
                raise ValueError("it is too small or too intricate to trace")
        except ValueError as error:
            raise Unresolved(str(error)) from None
        return implicit


def in_space(tests: list[Node], dim: int) -> list[Node]:
    """Return the tests that stay where they are. Those that also involve time, the axis `dim`, are taken apart."""
    levels = levels_of([test for test in tests if test.depends_on(dim)])
    fixed = [nodes.compare("<", level) for level in levels if not level.depends_on(dim)]
    return list(dict.fromkeys([test for test in tests if not test.depends_on(dim)] + fixed))


def split(whole: Body, tests: list[Node], frame: Frame, most_parts: float = np.inf) -> list[Body]:
    """The parts of a body on which each test is constant. The tests may make up to `most_parts` primitives."""
    dim, regions = whole.dim, [whole]
    if tests and dim not in MOST_REGIONS:
        raise Unresolved("that is only done in up to three dimensions")
    if len(tests) > 2 * MOST_SWITCHES:
        raise Unresolved("there are too many of them")
    shapes = _Shapes(frame, dim)
    for test in tests:
        material, parts = shapes.of(test), []
        if material is shapes.nothing or material is shapes.everything:
            continue
        most_parts -= len(material.primitives)
        if most_parts < 0:
            raise Unresolved("there are too many of them")
        low, high = material.bounds
        ends = np.array([region.shape.bounds for region in regions])
        overlaps = ((ends[:, 0] < high) & (ends[:, 1] > low)).all(axis=1)
        for region, meets in zip(regions, overlaps, strict=True):
            if not meets:
                parts.append(region)
                continue
            halves = [cut(region.shape, material) for cut in (_overlap, _without)]
            bodies = [Body(half) for half in halves if np.all(half.bounds[1] - half.bounds[0] > 1e-9)]
            both = len(bodies) == 2 and all(body.interior for body in bodies)
            if both and not all(body.boundary for body in bodies):
                raise Unresolved("it is too small to trace")
            parts += bodies if both else [region]
        regions = parts
        if len(regions) > MOST_REGIONS[dim]:
            raise Unresolved(f"there are more than {MOST_REGIONS[dim]} regions")
    if len(regions) == 1:
        return regions
    if dim == 1:
        return [Body(Box(*ends)) for region in regions for ends in region.intervals]
    junctions = [curve.ends for region in regions for curve in region.curves]
    return [Body(region.shape, whole.cuts, np.reshape(junctions, (-1, 2))) for region in regions]


def locate(shapes: Sequence[Shape], points: Array) -> Array:
    """The index of the region that holds each point in space, or -1."""
    levels = np.array([shape.level(points) for shape in shapes])
    return np.where(levels.min(axis=0) < 0, levels.argmin(axis=0), -1)
