"""Narrow features of the data, found from their formulas, since random points miss them.

A formula can only be sharp where the argument of an exponential, a sigmoid, a root, a logarithm or a high or negative
power is steep. That argument is smooth, so its length scale can be read anywhere and falls steadily towards the
feature, however narrow it is.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.walls import Wall
from pinnwright.language.calculus import derivative
from pinnwright.language.comparisons import outside_tests
from pinnwright.language.evaluation import Program, values
from pinnwright.language.nodes import Node, occurrences, walk
from pinnwright.language.sources import PythonFunction
from pinnwright.problem.corners import Corner
from pinnwright.problem.layout import Layout
from pinnwright.problem.setting import Frame, Setting
from pinnwright.problem.sides import at_time

SHARP = 0.05  # in unit coordinates; a lattice of a dozen frequencies resolves anything wider
MOST_PEAKS = 16
SEARCHES = 80  # for one feature, from starts that are spread from the sharpest to the bluntest
DIFFERENCE = 1e-7  # the step by which a Hessian is read; rounding leaves half the digits
ROUND = 1e-3  # of its largest curvature: with less in some direction, a peak is a ridge
MOST_SCANNED = 4  # peaks of one Python function
SCAN_POINTS = 40_000  # in the plane they find a peak a five-hundredth of the domain wide
SCAN_STEP = 1e-5
FINEST, WIDEST = 1e-9, 3.0  # lengths in unit coordinates: from the narrowest tile to more than the domain
SINGULAR = 1e-5  # a true singularity is followed down to this scale
SIGMOIDS = frozenset({"tanh", "erf", "erfc", "atan", "cosh", "sinh"})
HIGH_POWER = 12  # above this, a power falls away from its largest value as an exponential does


@dataclass(frozen=True, eq=False)
class Feature:
    """A narrow peak, front or pole of the data."""

    text: str
    place: str  # "equation", "initial" or "boundary"
    lengths: Callable[[Array], Array]  # (n, d) points to (n, 1) local length scales
    width: float
    points: Array  # (n, d): where it is sharpest
    peaks: Array  # (k, space): its isolated, fixed centres, if it has any
    aspect: Array  # (k, space): their widths along each axis, relative to the least
    walls: tuple[Wall, ...] = ()  # the fronts or ridges that it follows, in space and time
    is_pulse: bool = False  # of a Python function: whether it is narrow in time alone

    @property
    def is_singular(self) -> bool:
        """Whether it has no width at all, as a root or a logarithm has at zero."""
        return isinstance(self.lengths, Steepness) and self.lengths.is_root and self.width < 1.5 * SINGULAR


@dataclass(frozen=True, eq=False)
class Steepness:
    """The length over which a function of `argument` changes: the argument's gap to where the function
    varies, over its slope."""

    argument: Node
    frame: Frame
    kind: Literal["exp", "sigmoid", "root"]
    top: float = 0.0  # the largest argument seen

    @property
    def is_root(self) -> bool:
        """Whether the function is singular where its argument vanishes, as a logarithm or a pole is too."""
        return self.kind == "root"

    @cached_property
    def _axes(self) -> list[int]:
        return [axis for axis in range(len(self.frame.origin)) if self.argument.depends_on(axis)]

    @cached_property
    def _program(self) -> Program:
        slopes = [derivative(self.argument, axis) for axis in self._axes]
        return Program.of([self.argument, *slopes, *map(derivative, slopes, self._axes)])

    def _derivatives(self, points: Array) -> tuple[Array, Array, Array]:
        """The argument, and its first and second derivatives along each axis."""
        found = self._program.table(self.frame.to_user(points))
        slope, bend = np.zeros((2, *points.shape))
        slope[:, self._axes], bend[:, self._axes] = np.split(found[1:].T, 2, axis=1)
        return found[0], slope * self.frame.scale, bend * self.frame.scale**2

    def slope(self, points: Array) -> Array:
        return self._derivatives(points)[1]

    def scales(self, points: Array) -> tuple[Array, Array]:
        """The length scale at each point, and a step towards where it is smallest."""
        with np.errstate(all="ignore"):
            value, slope, bend = self._derivatives(points)
            away = value  # how far the argument is past where the function varies
            if self.kind == "exp" and self.top > 0:
                away = np.where(value > self.top / 2, np.minimum(value - self.top, 0), value)
            gap = np.abs(away) + (not self.is_root)  # how much it must change to matter
            steep = np.linalg.norm(slope, axis=1)
            length = gap / (steep + np.sqrt(gap * np.abs(bend).max(axis=1)))
            step = -slope * (away / steep**2)[:, None]
        if self.is_root:
            length = np.nan_to_num(length, nan=SINGULAR).clip(FINEST, WIDEST) + SINGULAR
        else:
            length = np.nan_to_num(length, nan=WIDEST).clip(FINEST, WIDEST)
        return length, np.nan_to_num(step, posinf=0, neginf=0)

    def __call__(self, points: Array) -> Array:
        return self.scales(points)[0][:, None]


def steepness_of(node: Node, frame: Frame, points: Array) -> Steepness | None:
    """Return the length scale of a node as a function of the place, if it may be sharp."""
    if not node.free or not node.args or not node.ops.isdisjoint({"normal", "u"}):
        return None
    argument, exponent = node.args[0], node.args[-1]
    if node.op in SIGMOIDS:
        return Steepness(argument, frame, "sigmoid")
    if node.op == "exp" or (node.op == "^" and argument.is_number and argument.value > 0):
        argument = argument if node.op == "exp" else exponent * float(np.log(argument.value))
        top = np.nan_to_num(values(argument, frame.to_user(points)), posinf=0).max()
        return Steepness(argument, frame, "exp", float(top))
    if node.exponent > HIGH_POWER:
        top = float(np.nanmax(np.abs(values(argument, frame.to_user(points))))) or 1.0
        return Steepness(((argument / top) ** 2 - 1) * (exponent.value / 2), frame, "exp")
    if node.op == "atan2":
        argument = argument**2 + exponent**2
    elif node.exponent and node.exponent.is_integer():
        if exponent.value > 0 or argument.op == "coordinate":  # 1/r at an axis leaves the solution smooth
            return None
    elif node.op not in ("^", "log"):
        return None
    if not argument.ops.isdisjoint({"exp", "cosh", "sinh", "call"}):
        return None
    return Steepness(argument, frame, "root")


def sharpest_points(steepness: Steepness, points: Array, problem: Layout, place: str) -> tuple[Array, Array]:
    """From each start, the sharpest point of the domain that is met on the way to the feature."""
    space, shape = problem.setting.space_dim, problem.setting.body.shape
    low, high = problem.setting.unit_box
    if place == "initial":
        high[space:] = 0.0
    best, least = points.copy(), np.full(len(points), np.inf)
    for _ in range(40):
        length, step = steepness.scales(points)
        better = (length < least) & (shape.level(points[:, :space]) <= length)
        best[better], least[better] = points[better], length[better]
        if not better.any() and np.abs(step).max() < 1e-13:
            break
        points = (points + step).clip(low, high)
    return best, least


def _extremes(steepness: Steepness, points: Array, axes: int) -> tuple[Array, Array]:
    """Newton's method on the argument's gradient: the points reached, and the Hessians there."""
    points = points.copy()
    for _ in range(12):
        shifts = DIFFERENCE * np.eye(points.shape[1])[:axes]
        with np.errstate(invalid="ignore"):  # a root's slope may be infinite on both sides
            columns = [steepness.slope(points + h) - steepness.slope(points - h) for h in shifts]
        hessian = np.nan_to_num(np.stack(columns, axis=2)[:, :axes] / (2 * DIFFERENCE), posinf=0, neginf=0)
        slope = np.nan_to_num(steepness.slope(points)[:, :axes, None], posinf=0, neginf=0)
        step = (np.linalg.pinv(hessian, rcond=1e-4) @ slope)[..., 0]
        points[:, :axes] -= step
        if np.abs(step).max() < 1e-14:
            break
    return points, hessian


def _feature(text: str, place: str, steepness: Steepness, starts: Array, problem: Layout) -> Feature | None:
    space, dim = problem.setting.space_dim, problem.setting.dim
    lengths = steepness.scales(starts)[0]
    if dim <= 3 and lengths.min() > 2 * SHARP:
        return None
    chosen = np.argsort(lengths)[:: max(1, len(starts) // SEARCHES)]
    points, least = sharpest_points(steepness, starts[chosen], problem, place)
    width = float(least.min())
    if width >= SHARP:
        return None
    points, none = points[least < min(4 * width, SHARP)], np.zeros((0, space))
    if space > 3:
        return Feature(text, place, steepness, width, points, none, none)
    fixed = place == "initial" or not steepness.argument.depends_on(space)
    axes = space if fixed else dim
    centres, hessian = _extremes(steepness, points, axes)
    settled = (np.abs(centres - points).max(axis=1) < 20 * width) & (steepness.scales(centres)[0] < 5 * width)
    curvature = np.abs(np.linalg.eigvalsh(hessian))
    if settled.mean() > 0.5:
        points, hessian, curvature = centres[settled], hessian[settled], curvature[settled]
        if fixed and space > 1 and (curvature.min(axis=1) > ROUND * curvature.max(axis=1)).all():
            distinct = _distinct(points[:, :space], width)[:MOST_PEAKS]
            bend = np.abs(np.diagonal(hessian[distinct], axis1=1, axis2=2))
            aspect = np.sqrt(bend.max(axis=1, keepdims=True) / bend)
            return Feature(text, place, steepness, width, points, points[distinct, :space], aspect)
    walls = _walls(steepness, points[:, :axes], width, space)
    return Feature(text, place, steepness, width, points, none, none, walls)


def _walls(steepness: Steepness, points: Array, width: float, space: int) -> tuple[Wall, ...]:
    """The fronts or ridges through a feature's points, which have a column for time only if it moves."""
    used = [axis for axis in range(points.shape[1]) if steepness.argument.depends_on(axis)]
    if used == [space]:  # it is sharp in time alone
        return ()
    if len(used) == 1:
        normal = np.eye(points.shape[1])[used[0]]
        distinct = _distinct(points[:, used], width)[:MOST_PEAKS]
        return tuple(Wall.plane(point, normal) for point in points[distinct])
    # Points that the search left on the domain's bounds need not lie on the feature.
    is_inner = (np.abs(points[:, :space]) < 1).all(axis=1) & (points[:, space:] % 1 > 0).all(axis=1)
    wall = Wall.through(points[is_inner], 0.1 * width) if is_inner.any() else None
    return () if wall is None else (wall,)


def _distinct(points: Array, width: float) -> list[int]:
    kept: list[int] = []
    for i, point in enumerate(points):
        if all(np.abs(point - points[j]).max() > 3 * width for j in kept):
            kept.append(i)
    return kept


def _is_at_a_corner(steepness: Steepness, problem: Layout, corners: Callable[[], list[Corner]]) -> bool:
    """Whether a root is singular at a corner, which has its own units and points. Elsewhere a root falls
    off slowly enough for the residual to show it."""
    if not steepness.is_root or not problem.setting.dim == problem.setting.space_dim == 2 or not corners():
        return False
    return bool(steepness(np.array([corner.point for corner in corners()]) + 1e-9).min() < 1.1 * SINGULAR)


def find_features(problem: Layout, corners: Callable[[], list[Corner]]) -> list[Feature]:
    """The `corners` are slow to find, and seldom needed."""
    setting, found, seen = problem.setting, [], set()
    starts = setting.scatter(500 if setting.dim < 20 else 40)
    for place, roots in problem.data.items():
        where = at_time(starts[:, :-1], setting, 0.0) if place == "initial" else starts
        for node in outside_tests(roots):
            steepness = steepness_of(node, problem.frame, where)
            if steepness is None or (steepness.argument, steepness.kind) in seen:
                continue
            seen.add((steepness.argument, steepness.kind))
            if place == "initial" and steepness.argument.sole_axis == setting.space_dim:
                continue
            if place == "boundary" and _is_at_a_corner(steepness, problem, corners):
                continue
            origin = setting.scope.origins.get(node)
            text = origin.text if origin else f"the {place} data"
            if feature := _feature(text, place, steepness, where, problem):
                found.append(feature)
        if place != "boundary":
            found += peaks_of_functions(roots, place, setting)
    return found


def peaks_of_functions(roots: Sequence[Node], place: str, setting: Setting) -> list[Feature]:
    """Return the sharp peaks of the Python functions in some expressions, in up to three dimensions."""
    calls = {call.value[0] for call in occurrences("call", roots)}
    functions = [source for source in calls if isinstance(source, PythonFunction) and setting.dim <= 3]
    functions.sort(key=lambda source: (source.name, source.component))
    return [peak for source in functions for peak in _scanned(source, place, setting)]


def _scanned(source: PythonFunction, place: str, setting: Setting) -> list[Feature]:
    """The sharp peaks of a Python function. It has no formula to read, so many points must do."""
    rng, space = np.random.default_rng(0), setting.space_dim
    moving = np.arange(setting.dim) < (space if place == "initial" else setting.dim)
    points = setting.scatter(SCAN_POINTS) * moving
    step = SCAN_STEP * moving * np.sqrt([1, 0.7, 0.5][: setting.dim])

    def at(where: Array) -> Array:
        return np.nan_to_num(source.evaluate(list(setting.frame.to_user(where).T), ()), posinf=0, neginf=0)

    def bend(where: Array) -> Array:
        inside = setting.contains(where + step) & setting.contains(where - step)
        found, where = np.zeros(len(where)), where[inside]
        if len(where):
            found[inside] = np.abs(at(where + step) + at(where - step) - 2 * at(where)) / (step @ step)
        return found

    level = at(points)
    middle, size = np.median(level), np.quantile(np.abs(level), 0.9)
    bends, found = bend(points), list[Feature]()
    while len(found) < MOST_SCANNED and bends.max() > max(size / SHARP**2, 30 * np.quantile(bends, 0.98)):
        centre = points[bends.argmax()]
        bends[np.linalg.norm(points - centre, axis=1) < 2 * SHARP] = 0
        for radius in np.geomspace(0.02, 1e-6, 16):
            near = np.vstack([centre, centre + radius * moving * rng.uniform(-1, 1, (60, setting.dim))])
            near = near[setting.contains(near)]
            centre = near[np.abs(at(near) - middle).argmax()]
        height, curvature = np.abs(at(centre[None]) - middle)[0], bend(centre[None])[0]
        width = float(np.clip(np.sqrt(height / (2 * curvature + 1e-300)), SCAN_STEP, SHARP))

        def lengths(where: Array, centre: Array = centre, width: float = width) -> Array:
            return np.linalg.norm((where - centre)[:, :space], axis=1, keepdims=True) / 3 + width

        beside = centre + SHARP * np.vstack([np.eye(space, setting.dim), -np.eye(space, setting.dim)])
        beside = beside[setting.contains(beside)]
        is_pulse = len(beside) > 0 and bool((np.abs(at(beside) - middle) > height / 2).all())
        peak = centre[None], centre[None, :space], np.ones((1, space))
        found.append(Feature(source.name, place, lengths, width, *peak, is_pulse=is_pulse))
    return found


def wavenumbers(problem: Layout, points: Array) -> Array:
    """For each axis, the fastest oscillation that the data have at most of the points."""
    fastest = np.zeros(points.shape[1])
    arguments = {n.args[0] for n in walk(sum(problem.data.values(), [])) if n.op in ("sin", "cos") and n.free}
    for argument in arguments:
        if "normal" not in argument.ops:
            axes = [axis for axis in range(len(fastest)) if argument.depends_on(axis)]
            slopes = Program.of(derivative(argument, axis) for axis in axes)(problem.frame.to_user(points))
            for axis, slope in zip(axes, slopes, strict=True):
                size = np.sort(np.nan_to_num(np.abs(np.atleast_1d(slope)), posinf=0))
                most = size[int(0.8 * len(size))] * abs(problem.frame.scale[axis])
                fastest[axis] = max(fastest[axis], most)
    return fastest
