"""Conditions: what each one says, and where it holds."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote, suggest
from pinnwright.language import nodes
from pinnwright.language.calculus import derivative
from pinnwright.language.comparisons import holds, levels_of
from pinnwright.language.evaluation import Program, values
from pinnwright.language.nodes import FALSE, TRUE, Node, coordinate
from pinnwright.language.nonlocal_terms import with_leaves
from pinnwright.language.syntax import normal_name, parse_condition
from pinnwright.problem.deltas import Core, spread
from pinnwright.problem.equation import checked_leaves
from pinnwright.problem.forms import Form, differences
from pinnwright.problem.setting import Frame, Setting
from pinnwright.problem.wall_tests import NEAR, ON_WALL, true_on_surfaces, true_on_walls

RIM_SURVEY = 200  # points, which show whether a formula keeps one sign inside
BARE = -1  # in place of the number of a condition
SAME_NORMAL = 1e-9  # a step along the normal leaves a test on it unchanged, so that needs a slack of its own
ON_CURVE = 1e-11  # in unit coordinates: the rounding of a point that was found on a curved wall
# The operations in a plane's level and its `abs`.
FLAT = frozenset({"coordinate", "number", "+", "*", "join", "<", "<="})
TANGENT = 0.99  # the least cosine between the normals of a wall and of a level that it runs along
ALONG_AXIS = 0.999  # the least component of the normal of a periodic face
PERIODIC = re.compile(r"\s*periodic\b\s*(?:in\b|on\b)?(.*)", re.IGNORECASE | re.DOTALL)

Place = Literal["boundary", "elsewhere", "initial", "periodic", "point", "inner"]


@dataclass(frozen=True, eq=False)
class Condition:
    """One real component of a condition, and where it holds."""

    text: str
    place: Place
    node: Node  # left side less right side
    frame: Frame
    test: Node = TRUE  # on the boundary, the part
    location: tuple[float, ...] = ()  # a point, the time of initial data, or a periodic axis
    # A part on which it does not hold, whatever its test: the axis of a solid of revolution.
    spared: Node = FALSE
    cores: tuple[Core, ...] = ()

    @functools.cached_property
    def form(self) -> Form:
        return Form(self.node, self.text, self.frame)

    @property
    def is_on_walls(self) -> bool:
        return self.place in ("boundary", "elsewhere")

    @property
    def axis(self) -> int:
        """Return the axis of a periodic condition."""
        return int(self.location[0])

    def moves(self, time: int) -> bool:
        """Say whether an edge of its part travels along the boundary. `time` is that axis."""
        levels = (level for level in levels_of([self.test]) if level.sole_axis != time)
        return any(derivative(level, time) is not nodes.ZERO for level in levels)


class Selection:
    """A test on the boundary.

    `x == 1` and `x <= 1` hold on a wall that runs along x = 1, within a short step. On a wall that runs across, even
    so short a piece would spoil a singular corner. There, and for a strict inequality, the test is read as it is
    written, to within rounding. So `x < 1e-9` holds where x = 0, and `x > 0` does not.
    """

    def __init__(self, test: Node, setting: Setting):
        self.test, self.frame, self._is_drawn = test, setting.frame, setting.is_drawn
        self.levels = levels_of([test])
        self._program = Program.of(self.levels)

    def __call__(self, points: Array, normals: Array) -> Array:
        """Both arguments are in unit coordinates."""
        if not self.levels:
            return np.full(len(points), self.test is TRUE)
        step = np.zeros_like(points)
        step[:, : normals.shape[1]] = (NEAR + self.frame.clearance) * normals
        found = self._levels_at([points, points - step, points + step], normals)
        signs, strict = {}, {}
        for i, (level, value) in enumerate(zip(self.levels, found, strict=True)):
            slack = np.nan_to_num(np.abs(value[1:] - value[0]).max(axis=0), posinf=0)
            slacks = np.array([slack, slack * self._rounding(level)]) + SAME_NORMAL * ("normal" in level.ops)
            signs[level], strict[level] = np.where(np.abs(value[0]) <= slacks, 0, np.sign(value[0]))
            if len(near := np.flatnonzero(np.abs(strict[level]) > np.abs(signs[level]))):
                steps = (NEAR + self.frame.clearance) * np.eye(normals.shape[1], points.shape[1])
                moved = self._levels_at(list(points[near] + steps[:, None]), normals[near])[i]
                across = near[slack[near] < TANGENT * np.linalg.norm(moved - value[0, near], axis=0)]
                signs[level][across] = strict[level][across]
        return holds(self.test, signs, strict)

    def _levels_at(self, places: list[Array], normals: Array) -> Array:
        """Return each level at several sets of unit points, as (levels, sets, n)."""

        def normal(_: str, axis: int) -> Array:
            return np.tile(self.frame.user_normals(normals)[0][:, axis], len(places))

        around = self.frame.to_user(np.hstack([own.T for own in places]).T)
        return self._program.table(around, normal).reshape(len(self.levels), len(places), -1)

    def _rounding(self, level: Node) -> float:
        """Return how far a level may be from zero on its own wall, as a share of that step."""
        if self._is_drawn or "level" in level.ops:  # A file's coordinates may have only seven digits.
            return 1.0
        is_flat = level.ops <= FLAT
        return ((ON_WALL if is_flat else ON_CURVE) + self.frame.clearance) / (NEAR + self.frame.clearance)


def read_conditions(setting: Setting) -> list[Condition]:
    """Read all the conditions. Those that hold a jump have the place "inner", and no form."""
    texts = setting.spec.conditions
    found = [_completed(condition, setting) for text in texts for condition in _read(text, setting)]
    if setting.is_torus:
        found += [_periodic(f"periodic in {setting.names[i]}", i, setting) for i in range(setting.space_dim)]
    return found


def _completed(condition: Condition, setting: Setting) -> Condition:
    """The axis is inside the solid, so only a condition that names it holds there."""
    if "dirac" in condition.node.ops and condition.place in ("point", "inner"):
        raise ProblemError(
            f"In {quote(condition.text)}: `delta` is not allowed at a point, or beside `jump`."
        )
    place = "initial" if condition.place == "initial" else "boundary"
    node, cores = spread(condition.node, condition.text, setting, place)
    if condition.is_on_walls and not setting.is_ordinary:
        node = true_on_walls(node, setting)
    if condition.place == "inner":
        node = true_on_surfaces(node, setting)
    fixed = {test.sole_axis for test in nodes.occurrences("==", [condition.test])}
    if any(axis in fixed for core in cores for axis in core.axes):
        raise ProblemError(
            f"In {quote(condition.text)}: a `delta` runs across its own side. Leave that factor out."
        )
    spared = FALSE
    if (radial := setting.axis_of_revolution) is not None:
        axis = nodes.compare("==", coordinate(radial))
        spared = FALSE if axis in nodes.walk([condition.test]) else axis
    return replace(condition, node=node, spared=spared, cores=tuple(cores))


def _read(text: str, setting: Setting) -> list[Condition]:
    scope = setting.scope
    if periodic := PERIODIC.fullmatch(text):
        names = [normal_name(word) for word in re.findall(r"\w+", periodic[1]) if word != "and"]
        space = {name: axis for name, axis in scope.axes.items() if axis < setting.space_dim}
        for name in names or [""]:
            if name not in space:
                raise ProblemError(
                    f"In {quote(text)}: unknown name {quote(name)}. Name a space coordinate, as in "
                    f"`periodic in {setting.names[0]}`.{suggest(name, space)}"
                )
        return [_periodic(text, space[name], setting) for name in names]
    equation, word, part = parse_condition(text)
    test = TRUE if part is None else scope.part(part)
    return [_placed(text, node, test, word, setting) for node in differences(equation, scope)]


def _placed(text: str, node: Node, test: Node, word: str | None, setting: Setting) -> Condition:
    """Decide where a condition holds. `word` is the one before its part."""
    if test.degree or not test.ops.isdisjoint({"dirac", "jump", "integral", "search"}):
        raise ProblemError(f"In {quote(text)}: an integral, or a test on the unknown, is not allowed here.")
    if "jump" in node.ops:
        if not node.ops.isdisjoint({"integral", "search"}):
            raise ProblemError(f"In {quote(text)}: an integral is not allowed beside `jump`.")
        return Condition(text, "inner", node, setting.frame, test)
    node, location = _located(node, setting)
    node = checked_leaves(node, text, setting)
    if len(location) == setting.dim and not _is_an_end(location, setting):
        return _point(text, node, location, setting, qualified=word is not None)
    if location:
        tests = [nodes.compare("==", coordinate(axis) - value) for axis, value in location.items()]
        test = nodes.logic("and", [test, *tests])
    parts = test.args if test.op == "and" else [test]
    if setting.timed and any(p.op == "==" and p.sole_axis == setting.time_axis for p in parts):
        return _initial(text, node, test, setting)
    return Condition(text, "elsewhere" if word == "elsewhere" else "boundary", node, setting.frame, test)


def _periodic(text: str, axis: int, setting: Setting) -> Condition:
    ends = setting.frame.origin[axis] + setting.frame.scale[axis] * np.array([-1, 1])
    test = nodes.logic("or", [nodes.compare("==", coordinate(axis) - end) for end in ends])
    return Condition(text, "periodic", nodes.ZERO, setting.frame, test, (axis,))


def _located(node: Node, setting: Setting) -> tuple[Node, dict[int, float]]:
    """An equation such as u(0) + u_x(0) = 1, as an equation and the place where it holds.

    Of several places that is the first on the boundary. It is none if an unknown also stands bare.
    """
    if "at" not in node.ops or with_leaves(node).degree:
        return node, {}
    marks = nodes.occurrences("at", [node])
    places = [dict(mark.value) for mark in marks]
    place = min(places, key=lambda own: len(own) == setting.dim and not _is_an_end(own, setting))
    own = {mark: mark.args[0] for mark in marks if dict(mark.value) == place}
    # Within an integral or a value at another place, the same mark still stands for a number.
    bound = {other: other for other in (*marks, *nodes.occurrences("integral", [node]))}
    found = nodes.substitute(node, bound | own)
    return (found, place) if with_leaves(found).degree else (node, {})


def _is_an_end(location: dict[int, float], setting: Setting) -> bool:
    """In one dimension, u(0) = 1 is the usual way to write a boundary condition."""
    if setting.dim > 1 or setting.is_torus or any(map(PERIODIC.fullmatch, setting.spec.conditions)):
        return False
    point = setting.frame.to_unit(np.array([[location[0]]]))
    return bool(abs(setting.body.shape.level(point)[0]) < NEAR)


def _point(text: str, node: Node, location: dict[int, float], setting: Setting, qualified: bool) -> Condition:
    point = setting.wrapped(setting.frame.to_unit(np.array([list(location.values())])))
    if qualified or setting.timed or "normal" in node.ops:
        raise ProblemError(f"In {quote(text)}: a point condition is not allowed a part, a time or a normal.")
    if not setting.contains(point)[0]:
        raise ProblemError(f"{quote(text)} selects nothing: the point is outside the domain.")
    return Condition(text, "point", node, setting.frame, location=tuple(point[0]))


def _initial(text: str, node: Node, test: Node, setting: Setting) -> Condition:
    if "nonlocal" in node.ops:
        raise ProblemError(f"In {quote(text)}: an integral is not allowed in initial data. Write its value.")
    if test.op != "==" or "normal" in node.ops:
        raise ProblemError(
            f"In {quote(text)}: initial data hold on the whole domain, so a part or a normal is not allowed. "
            "For data in pieces, write where(test, a, b)."
        )
    if (end := end_of_span(test, setting)) is None:
        raise ProblemError(f"{quote(text)} selects nothing: initial data belong at the first or last time.")
    return Condition(text, "initial", node, setting.frame, location=(end,))


def end_of_span(test: Node, setting: Setting) -> float | None:
    """0 if a test picks out the first time, 1 if the last, and else None."""
    if test.op != "==":
        return None
    ends = np.zeros((2, setting.dim))
    ends[:, -1] = setting.first_time, 1.0
    miss = np.abs(values(test.args[0], setting.frame.to_user(ends)))
    return float(miss.argmin()) if miss.min() <= NEAR * miss.max() else None


class Boundary:
    """Which condition holds at each point of the boundary."""

    def __init__(self, conditions: list[Condition], setting: Setting, overlap: bool = False):
        """If several may `overlap`, `elsewhere` gives way only to those with a part that name one of its unknowns."""
        self.setting, self.overlap = setting, overlap
        self.conditions = [c for c in conditions if c.place in ("boundary", "periodic", "elsewhere")]
        tests = (test for condition in self.conditions for test in (condition.test, condition.spared))
        self._selections = {test: Selection(test, setting) for test in tests}

    @functools.cached_property
    def has_fixed_edges(self) -> bool:
        """Whether the place alone says where each part ends, so that a plane boundary has been cut there."""
        time, levels = self.setting.space_dim, levels_of([own.test for own in self.conditions])
        return not any(
            "normal" in own.ops or (own.depends_on(time) and own.sole_axis != time) for own in levels
        )

    def cover(self, points: Array, normals: Array) -> Array:
        """(conditions, n): where each holds."""
        covered = np.zeros((len(self.conditions), len(points)), bool)
        selected = functools.cache(lambda test: self._selections[test](points, normals))
        for i, condition in sorted(enumerate(self.conditions), key=lambda own: own[1].place == "elsewhere"):
            if condition.place == "periodic":
                axis = condition.axis
                covered[i] = (np.abs(normals[:, axis]) > ALONG_AXIS) & (np.abs(points[:, axis]) > 1 - NEAR)
            elif condition.place == "elsewhere":
                before = [self._gives_way(condition, own) for own in self.conditions]
                covered[i] = ~covered[before].any(axis=0)
            else:
                covered[i] = selected(condition.test)
            covered[i] &= ~selected(condition.spared)
        return covered

    def _gives_way(self, rest: Condition, other: Condition) -> bool:
        if other.place != "boundary" or not self.overlap:
            return other.place != "elsewhere"
        return other.test is not TRUE and bool(self._named[rest.text] & self._named[other.text])

    @functools.cached_property
    def _named(self) -> dict[str, set[int]]:
        """The unknowns in all the components of each text."""
        found = defaultdict[str, set[int]](set)
        for condition in self.conditions:
            found[condition.text] |= {j for j, _ in condition.form.partials}
        return found

    def which(self, points: Array, normals: Array) -> Array:
        """The index of the condition at each point, or BARE."""
        if not self.conditions:
            return np.full(len(points), BARE)
        covered = self.cover(points, normals)
        return np.where(covered.any(axis=0), covered.argmax(axis=0), BARE)


def with_rims(initial: Node, setting: Setting) -> Node:
    """A test for equality that picks out a wall also holds beyond it, where a store's own value is read."""
    inside, changes = setting.frame.to_user(setting.scatter(RIM_SURVEY)), {}
    for test in nodes.occurrences("==", [initial]):
        signs = set(np.sign(values(test.args[0], inside)).tolist())
        if signs in ({1.0}, {-1.0}):
            changes[test] = nodes.compare("<=", test.args[0] * signs.pop())
    return nodes.substitute(initial, changes)
