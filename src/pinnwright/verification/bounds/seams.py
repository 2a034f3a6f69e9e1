"""Seams: the interfaces and periodic sides, across which a field may jump, and the lift of each jump.

A lift is the jump itself, taken at the foot of each point on the seam, times a profile. So the field
less its lifts is continuous exactly, and not only at the sample points.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.shapes import Sphere
from pinnwright.geometry.walls import Wall
from pinnwright.problem.problem import Problem
from pinnwright.problem.regions import locate
from pinnwright.problem.rows import Constraint, Field, Rows
from pinnwright.problem.sides import OUTSIDE
from pinnwright.units.jets import Jet, composed_rows
from pinnwright.verification.bounds.defects import NoBound

SEAMS = ("interface", "periodic")
ON_WALL = 1e-9  # in unit coordinates: how well a wall is fitted to its side
STEP = 1e-7  # off a wall, to see which region lies there: well over ON_WALL, and thinner than any layer
CORE = 1e-12  # of ρ²: nearer to an ellipsoid's centre, the lift and its two derivatives are rounding
MOST_WALLS = 24  # each adds a polynomial to the comparison function, and a pass over the points

_SHAPES = "a jump in value is lifted only from whole planes and ellipsoids that do not meet"


@dataclass(frozen=True, eq=False)
class Interface:
    """A plane or an ellipsoid, with the region `inner` just within it and `outer` just beyond.

    Its level is linear · (x - centre) for a plane, and ρ² - 1 = metric · (x - centre)² - 1 otherwise.
    """

    centre: Array  # (d,)
    linear: Array  # (d,)
    metric: Array  # (d,)
    inner: int
    outer: int

    def level(self, rows: Rows) -> Jet:
        return Jet.offset(rows, self._wall)

    @property
    def _wall(self) -> Wall:
        return Wall(self.centre, self.metric, self.linear, -1.0 if self.metric.any() else 0.0)

    def normals(self, points: Array) -> Array:
        slopes = self._wall.slope(points)
        return slopes / np.linalg.norm(slopes, axis=1, keepdims=True)

    def holds(self, points: Array) -> Array:
        return np.abs(self._wall.offset(points)) <= ON_WALL * np.linalg.norm(self._wall.slope(points), axis=1)

    def within(self, rows: Rows) -> Array:
        """Which rows lie within. On the wall itself their region decides."""
        return np.where(
            self.holds(rows.points), rows.region == self.inner, self._wall.offset(rows.points) < 0
        )

    def reached(self, rows: Rows) -> Array:
        """The indices of the rows at which the lift is not 0."""
        off_centre = self._wall.offset(rows.points) + 1 > CORE if self.metric.any() else True
        return np.flatnonzero(self.within(rows) & off_centre)

    def feet(self, rows: Rows) -> list[Jet]:
        """Along the normal of a plane, and along the rays from an ellipsoid's centre."""
        position, level = [Jet.coordinate(rows, axis) for axis in range(len(self.centre))], self.level(rows)
        if not self.metric.any():
            return [x - level * slope for x, slope in zip(position, self.linear, strict=True)]
        shrink = (level + 1) ** -0.5
        parts = zip(position, self.centre, self.metric, strict=True)
        return [(x - centre) * shrink + centre if moves else x for x, centre, moves in parts]

    def lift(self, field: Field, rows: Rows) -> Array:
        """The rows applied to the lift. In an ellipsoid the profile ρ⁴ keeps it smooth at the centre."""
        total, chosen = np.zeros(len(rows)), self.reached(rows)
        if len(chosen):
            rows = rows[chosen]
            if self.metric.any():
                rows = ((self.level(rows) + 1) ** 2).product_rows()
            rows = composed_rows(self.feet(rows))
            here, there = (field.apply(replace(rows, region=r)) for r in (self.inner, self.outer))
            total[chosen] = here - there
        return total


@dataclass(frozen=True)
class Period:
    """The two ends of a periodic axis, at -1 and 1."""

    axis: int

    def lift(self, field: Field, rows: Rows) -> Array:
        """The rows applied to the lift, whose profile runs from -1/2 to 1/2."""
        rows = (Jet.coordinate(rows, self.axis) * 0.5).product_rows()

        def at(end: float) -> Array:
            image = [Jet.coordinate(rows, axis) for axis in range(rows.points.shape[1])]
            image[self.axis] = Jet(rows, end, {})
            return field.apply(composed_rows(image))

        return at(1.0) - at(-1.0)


@dataclass(frozen=True, eq=False)
class Lift:
    """A function with the same jumps in value as `field`."""

    field: Field
    seams: Sequence[Interface | Period]

    def apply(self, rows: Rows) -> Array:
        total = np.zeros(len(rows))
        for k, seam in enumerate(self.seams):
            total += seam.lift(self.field, rows)
            if k and isinstance(seam, Period):  # periodic sides meet, so the earlier lifts jump here too
                total -= seam.lift(Lift(self.field, self.seams[:k]), rows)
        return total


def find_seams(problem: Problem, constraints: Sequence[Constraint]) -> list[Interface | Period]:
    """Raises NoBound unless every jump can be lifted."""
    if isinstance(problem.setting.domain, Sphere):
        raise NoBound("a jump in value across an interface is not lifted on a sphere")
    inside = [c.terms[0] for c in constraints if c.kind == "interior"]
    periodic = [c for c in constraints if c.kind == "periodic"]
    if periodic and len(problem.regions) > 1:
        raise NoBound("a jump in value is not lifted where there are both periodic sides and several regions")
    if periodic:
        axes = sorted({int(np.abs(np.asarray(c.normals)[0]).argmax()) for c in periodic})
        return [_period(problem, axis, inside) for axis in axes]
    found = _interfaces(problem, inside)
    for constraint in (c for c in constraints if c.kind == "interface"):
        pair = {rows.region for rows in constraint.terms}
        holding = [(wall, wall.holds(constraint.points)) for wall in found]
        is_on_one = np.sum([holds for _, holds in holding], axis=0) == 1
        is_on_another = any(holds.any() for wall, holds in holding if {wall.inner, wall.outer} != pair)
        if is_on_another or not is_on_one.all():
            raise NoBound(f"interfaces meet, and {_SHAPES}")
    return [*found]


def _period(problem: Problem, axis: int, inside: list[Rows]) -> Period:
    feet = np.concatenate([rows.points[:, : problem.setting.space_dim] for rows in inside])
    for end in (1 - STEP, STEP - 1):
        feet[:, axis] = end
        if (problem.setting.body.shape.level(feet) > STEP).any():
            raise NoBound("the periodic sides do not span the domain, so a jump across them is not lifted")
    return Period(axis)


def _interfaces(problem: Problem, inside: list[Rows]) -> list[Interface]:
    found: list[Interface] = []
    timed = (0, int(problem.setting.timed))
    for side in problem.sides:
        if side.beyond in (OUTSIDE, side.region):
            continue
        points = np.pad(side.survey.points, ((0, 0), timed))
        if any(wall.holds(points).all() for wall in found):
            continue
        if len(found) == MOST_WALLS:
            raise NoBound(f"there are more than {MOST_WALLS} interfaces")
        choices = _orientations(side.wall, side.region, side.beyond, timed)
        usable = (wall for wall in choices if wall.holds(points).all() and _is_whole(problem, wall, inside))
        if (wall := next(usable, None)) is None:
            raise NoBound(f"an interface bends, ends, or lies aslant of the boundary, and {_SHAPES}")
        found.append(wall)
    return found


def _orientations(wall: Wall | None, region: int, beyond: int, timed: tuple[int, int]) -> list[Interface]:
    """The wall with either region within. `_is_whole` discards those that are the wrong way round."""
    if wall is None:
        return []
    nothing = np.pad(0.0 * wall.origin, timed)
    if wall.flat:
        centre, normal = np.pad(wall.origin, timed), np.pad(wall.linear / np.linalg.norm(wall.linear), timed)
        return [
            Interface(centre, -normal, nothing, region, beyond),
            Interface(centre, normal, nothing, beyond, region),
        ]
    if len(wall.axes) < len(wall.origin):
        return []
    centre, metric = np.pad(wall.ellipse[0], timed), np.pad(wall.ellipse[1] ** -2.0, timed)
    return [Interface(centre, nothing, metric, *pair) for pair in ((region, beyond), (beyond, region))]


def _is_whole(problem: Problem, wall: Interface, inside: list[Rows]) -> bool:
    """Whether every foot lies between the wall's two regions: elsewhere the jump has no meaning."""
    points = np.concatenate([rows.points[wall.reached(rows)] for rows in inside])
    if not len(points):
        return False
    feet, space = composed_rows(wall.feet(Rows.derivative(points))).points, problem.setting.space_dim
    normals = wall.normals(feet)
    shapes = [body.shape for body in problem.regions]
    for step, region in ((-STEP, wall.inner), (STEP, wall.outer)):
        near = (feet + step * normals)[:, :space]
        # Beside a curved boundary the step itself may leave the domain, by no more than its length.
        strayed = locate(shapes, near) != region
        if strayed.mean() > 1 / 2 or (shapes[region].level(near[strayed]) > 2 * STEP).any():
            return False
    return True
