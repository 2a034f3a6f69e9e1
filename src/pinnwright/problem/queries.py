"""Questions, read and checked. Answering them needs a solution."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Sequence
from itertools import chain
from typing import NoReturn

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.body import Body
from pinnwright.geometry.outline import OFF_CENTRE
from pinnwright.geometry.panels import Panels
from pinnwright.geometry.patches import Patch, Placed
from pinnwright.geometry.slits import on_slit, slits_of
from pinnwright.language import nodes
from pinnwright.language.calculus import smooth_part
from pinnwright.language.comparisons import levels_of, picks_a_surface
from pinnwright.language.complexes import is_complex, parts_of
from pinnwright.language.evaluation import ANY_VALUE, values
from pinnwright.language.functions import pointwise, scalar
from pinnwright.language.nodes import ONE, TRUE, Node, occurrences
from pinnwright.problem import regions
from pinnwright.problem.checks import refuse_high_order
from pinnwright.problem.conditions import Selection
from pinnwright.problem.equation import read_equations
from pinnwright.problem.inner import ASIDE, InnerSurface
from pinnwright.problem.pencil import at_value
from pinnwright.problem.section import frozen
from pinnwright.problem.setting import Setting
from pinnwright.problem.sides import SURVEY_OF_A_SURFACE, at_time

FUNCTIONALS = ("at", "integral", "search")
KNOWN = ("eigenvalue", "sensitivity")  # leaves whose values come from the solve, and not from its field
AT_ONE_TIME = (
    "is over space at one time, so it takes the keyword `t=` and no other. For a total over time, add an unknown whose "
    "rate is that quantity."
)
ON_SIDE = 1e-7  # in unit coordinates: a point typed to seven digits is still on a curved side


def equations_of(setting: Setting) -> list[Node]:
    """Return the equations as they are read from the texts, at any eigenvalue."""
    if setting.spec.eigen:
        spec = at_value(setting.spec, ANY_VALUE)
        setting = Setting.of(spec, setting.scope.read, setting.frame, setting.body)
    return [own.node for _, own in read_equations(setting)]


def _holds_outside_functionals(root: Node, ops: set[str]) -> bool:
    outside = nodes.walk([root], lambda node: () if node.op in FUNCTIONALS else node.args)
    return any(node.op in ops for node in outside)


class Query:
    """Arithmetic on functionals of u: values, integrals and searches."""

    def __init__(self, text: str, setting: Setting):
        if not isinstance(text, str):
            raise ProblemError(f'A question is text, such as "u(0.5, 0.5)", not {quote(text)}.')
        self.text, self.setting = text, setting
        wholes = self._read()
        if nodes.order_of(wholes) > 2:
            most = max(2, nodes.order_of(map(smooth_part, equations_of(setting))))
            for whole in wholes:
                refuse_high_order(whole, text, setting, most, "A question")
        self.is_complex, self.parts = any(map(is_complex, wholes)), wholes
        if self.is_complex:
            self.parts = setting.scope.converted(text, lambda _: list(chain(*map(parts_of, wholes))))
        self._take_parts()

    def _take_parts(self) -> None:
        """List the functionals and check them. Those that go through time with a search are checked at the last."""
        self.histories = [own for own in occurrences("search", self.parts) if self._is_history(own)]
        reached = nodes.walk(self.parts, self._operands)
        self.functionals = [node for node in reached if node.op in FUNCTIONALS]
        self.known = [node for node in nodes.walk(self.parts) if node.op in KNOWN]
        self.inner: dict[Node, InnerSurface] = {}  # for the boundary integrals that lie inside the domain
        for node in self.functionals:
            if node in self.histories:
                self.at_moment(node, 1.0)
            else:
                self._check(node)

    def _is_timeless(self, node: Node) -> bool:
        """Say whether a node is a value, an integral or an extreme over space that lacks a time of its own."""
        if not (self.setting.timed and node.op in FUNCTIONALS):
            return False
        fixed, space = self.fixed(node), self.setting.space_dim
        if node.op != "search" or space in fixed:
            return space not in fixed
        return node.value[0] != "reaches" and len(fixed) < space and not self._is_history(node)

    def _within(self, search: Node) -> list[Node]:
        """Return the functionals in a search, the innermost first, without what those with one value hold."""

        def operands(node: Node) -> Sequence[Node]:
            return () if node.op in FUNCTIONALS and not self._is_timeless(node) else node.args

        return [node for node in nodes.walk(search.args, operands) if node.op in FUNCTIONALS]

    def _operands(self, node: Node) -> Sequence[Node]:
        """Return what must be known before a node. Of a history, that is only what is the same at each moment."""
        if node not in self.histories:
            return node.args
        return [own for own in self._within(node) if not self._is_timeless(own)]

    def _is_history(self, search: Node) -> bool:
        """Whether a search is of functionals with no time of their own, and of nothing that varies in space."""
        if search.op != "search" or search.value[1] or not any(map(self._is_timeless, self._within(search))):
            return False
        now = nodes.substitute(search.args[0], {nodes.coordinate(self.setting.space_dim): ONE})
        return not _holds_outside_functionals(now, {"u", "coordinate", "normal"})

    def at_moment(self, history: Node, time: float) -> Query:
        """Return the question whose answer is the value that a history has at a unit time."""
        axis, moment, changes = self.setting.space_dim, self.setting.frame.user_time(time), dict[Node, Node]()
        for node in self._within(history):
            changes[node] = node
            if self._is_timeless(node):
                inner = [nodes.substitute(own, changes) for own in node.args]
                if node.op == "at":
                    changes[node] = nodes.make("at", inner, (*node.value, (axis, moment)))
                else:
                    kind, place, *rest = node.value
                    changes[node] = nodes.make(node.op, inner, (kind, (*place, (axis, moment)), *rest))
        found, changes[nodes.coordinate(axis)] = copy.copy(self), nodes.number(moment)
        found.parts = [nodes.substitute(history.args[0], changes)]
        found._take_parts()
        return found

    def _read(self) -> list[Node]:
        setting = self.setting
        whole = smooth_part(setting.scope.converted(self.text, lambda value: scalar(pointwise(value))))
        if _holds_outside_functionals(whole, {"u", "coordinate", "normal"}):
            self._refuse(
                f"it varies from point to point. Ask for a value such as {setting.spec.unknowns[0]}"
                f"({', '.join(setting.names[:4])}) with numbers for the coordinates, or for an integral."
            )
        return [whole]

    def _refuse(self, cause: str) -> NoReturn:
        raise ProblemError(f"In {quote(self.text)}: {cause}")

    def fixed(self, node: Node) -> dict[int, float]:
        """The unit coordinates that a functional holds fixed."""
        frame, place = self.setting.frame, node.value if node.op == "at" else node.value[1]
        return {axis: (value - frame.origin[axis]) / frame.scale[axis] for axis, value in place}

    def point(self, node: Node) -> Array:
        return self.setting.wrapped(np.array([list(self.fixed(node).values())]))

    def _check(self, node: Node) -> None:
        setting, fixed = self.setting, self.fixed(node)
        kind = "at" if node.op == "at" else node.value[0]
        if "normal" in node.args[0].ops and kind not in ("at", "boundary_integral"):
            self._refuse("`dn` and `normal` exist only on the boundary. Use boundary_integral.")
        if kind == "boundary_integral" and not node.args[1].ops.isdisjoint({"u", *FUNCTIONALS}):
            self._refuse("its part is a test on the coordinates. One on the unknown is not allowed.")
        if any(own.op == "search" and self._is_timeless(own) for own in self._within(node)):
            self._refuse(
                "the inner maximum or minimum could be that of each moment, or of the whole span. Give it `t=`, or fix "
                "its place."
            )
        if setting.timed and abs(fixed.get(setting.space_dim, 0.5) - 0.5) > 0.5 + 1e-9:
            self._refuse("the time is outside the problem's span.")
        if kind == "at":
            self._check_point(node)
        elif kind == "reaches":
            if setting.dim - len(fixed) != 1:
                self._refuse("`reaches` searches along one coordinate. Fix all the others, as in x=0.5.")
        elif kind in ("maximum", "minimum"):
            tests = (own.args[0] for own in occurrences("where", node.args[:1]) if own.args[2].is_number)
            if any(map(picks_a_surface, tests)):
                self._refuse(
                    f"a search never meets a surface that `==` picks out. Fix a coordinate by its keyword, as in "
                    f"`{kind}(f, {setting.names[0]}=0)`, or pick out a strip with `<`."
                )
        elif node.op == "integral":
            if set(fixed) != ({setting.space_dim} if setting.timed else set()):
                self._refuse(
                    f"{kind} {AT_ONE_TIME if setting.timed else 'takes no keyword in this problem.'}"
                )
            if kind == "boundary_integral":
                self._check_surface(node, fixed.get(setting.space_dim))
            elif self._is_empty(node.args[1], fixed):
                self._refuse(
                    "its part selects nothing of the domain. Check the shape or the test against it."
                )

    def _check_point(self, node: Node) -> None:
        setting, fixed = self.setting, self.fixed(node)
        if missing := [name for axis, name in enumerate(setting.names) if axis not in fixed]:
            self._refuse(f"a value needs every coordinate, and {', '.join(missing[:6])} is missing.")
        point = self.point(node)
        if not setting.contains(point)[0]:
            self._refuse(f"the point {setting.describe(point[0])} is outside the domain.")
        if "normal" in node.ops and abs(setting.body.shape.level(point[:, : setting.space_dim])) > ON_SIDE:
            self._refuse("`dn` and `normal` exist only on the boundary, and the point is not on it.")

    def _check_surface(self, node: Node, time: float | None) -> None:
        """Note a surface inside. Refuse a wall `or` such a surface, of which only the wall would count."""
        setting, part = self.setting, node.args[1]
        if not part_of_boundary(setting, part, time, setting.body):
            self.inner[node] = InnerSurface(part, setting)
            if self.inner[node].is_empty:
                self._refuse(
                    "its part selects nothing of the boundary, and no surface inside. Check it against the domain."
                )
        for side in part.args if part.op == "or" and node not in self.inner else ():
            is_wall = part_of_boundary(setting, side, time, setting.body)
            if not (is_wall or InnerSurface(side, setting).is_empty):
                self._refuse(
                    "its part has both a wall and a surface inside. Add two integrals, one over each."
                )

    def _is_empty(self, test: Node, fixed: dict[int, float]) -> bool:
        """Say whether a part selects nothing, as far as that can be told before solving."""
        setting, is_known = self.setting, test.ops.isdisjoint({"u", "normal", *FUNCTIONALS, *KNOWN})
        if test is TRUE or not is_known or setting.space_dim > 3:
            return False
        now = frozen(test, setting.frame, fixed[setting.space_dim]) if fixed else test
        if values(now, setting.frame.to_user(setting.scatter(SURVEY_OF_A_SURFACE))).any():
            return False
        with contextlib.suppress(regions.Unresolved):
            return len(regions.split(setting.body, [now], setting.frame)) == 1
        return False


class Expression(Query):
    """A query whose value varies from point to point. It may be a vector or a matrix, of this `shape`."""

    def _read(self) -> list[Node]:
        value = self.setting.scope.converted(self.text, pointwise)
        wholes = list(map(smooth_part, np.ravel(value)))
        self.shape = np.shape(value)
        if any(_holds_outside_functionals(whole, {"normal", "sensitivity"}) for whole in wholes):
            self._refuse(
                "`dn`, `normal` and `sensitivity` have no values inside the domain. For a slope use `grad`."
            )
        return wholes


def part_of_boundary(
    setting: Setting, part: Node, time: float | None, body: Body, tests: Sequence[Node] = ()
) -> list[Patch]:
    """Return the patches of a body's boundary that are walls of a part. They also end where some tests change."""
    selection, shape, time = Selection(part, setting), setting.body.shape, time or 0.0
    levels = (own for own in levels_of([part, *tests]) if "normal" not in own.ops)

    def keep(at: Placed) -> Array:
        is_wall = shape.level(at.points + ASIDE * at.normals) >= 0
        is_wall |= on_slit(shape, slits_of(shape), at.points)
        return is_wall & selection(at_time(at.points, setting, time), at.normals)

    found = []
    for patch in body.cut_by([regions.level_function(own, setting.frame, time) for own in levels]).boundary:
        if patch.dim <= 1:
            kept = keep(patch.place(np.full((1, patch.dim), OFF_CENTRE[0])))
        else:
            kept = keep(Placed(*Panels.whole(patch).sample(8 * SURVEY_OF_A_SURFACE)))
        if kept.any():
            found.append(patch if kept.all() and patch.smooth else patch.masked(keep))
    return found
