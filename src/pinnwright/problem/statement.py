"""What a problem says: its equations and conditions, read and scaled. It knows no method."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.shapes import Sphere
from pinnwright.language import nodes
from pinnwright.language.evaluation import ANY_VALUE, values
from pinnwright.language.nodes import Node
from pinnwright.language.nonlocal_terms import Nonlocal, degree_of, leaves_in
from pinnwright.problem.conditions import Boundary, Condition, end_of_span, read_conditions
from pinnwright.problem.contacts import read_contacts
from pinnwright.problem.equation import read_equations
from pinnwright.problem.forms import Form
from pinnwright.problem.setting import Frame, Setting
from pinnwright.problem.spec import Spec
from pinnwright.tables import Reader

MOST_ORDER, MOST_ORDER_IN_TIME = 4, 2
MOST_COORDINATES = 3  # of space, on cells
# An expression is compared at so many points, this far within two periodic faces; and is the same to this share.
FACE_POINTS, FACE_DEPTH, SAME_ON_FACES = 50, 1e-13, 1e-9
ABSENT = -1
FEW = 5  # unknowns, whose orderings are tried in far less time than scipy.optimize takes to import
BARRED = -1e3  # the score of an unknown in an equation that lacks it
# What ties an unknown to an equation, against 1 for each order of its derivatives in space:
PER_TIME_ORDER = 10  # more than any order in space
PREFERRED = 0.5  # less than one order, so that it only decides between equals


class Statement:
    """The equations and conditions as forms, linear or not, in one unknown or many.

    A complex unknown or equation is two real ones, and a vector one is its components. `doubts` are reasons why a
    small residual would not mean a small error.
    """

    def __init__(self, spec: Spec, read: Reader):
        self.notes: list[str] = []
        self.doubts: list[str] = []
        self.conditions: list[Condition]
        self._read(Setting.of(spec, read))
        if {own.location for own in self.placed("initial")} == {(1.0,)}:  # It starts from the last time.
            self._read(self.setting.backwards())
        self.structure = Structure(self.equations, self.setting.count, self.time)
        self.contacts = read_contacts(self.conditions, self.setting, self.structure.space_orders.tolist())
        self.conditions = [condition for condition in self.conditions if condition.place != "inner"]

    def _read(self, setting: Setting) -> None:
        self.setting = setting
        self.time = setting.time_axis
        self.equations = [Form(own.node, text, setting.frame) for text, own in read_equations(setting)]
        self.conditions = read_conditions(setting)
        if setting.is_ordinary:
            self.conditions = list(map(self._as_initial, self.conditions))

    def _as_initial(self, condition: Condition) -> Condition:
        """With no domain, time is the one coordinate, and its ends read as a boundary."""
        end = end_of_span(condition.test, self.setting)
        if condition.place != "boundary" or end is None:
            start = self.frame.user_time(self.setting.first_time)
            raise ProblemError(
                f"In {quote(condition.text)}: with no `domain`, a condition is an initial value, such as "
                f"`{self.setting.spec.unknowns[0]} = 1 on t == {start:g}`. For a problem in space, add the key."
            )
        return replace(condition, place="initial", location=(end,))

    @property
    def frame(self) -> Frame:
        return self.setting.frame

    @property
    def space_axes(self) -> range:
        return range(self.setting.dim if self.time is None else self.time)

    def placed(self, place: str) -> list[Condition]:
        return [condition for condition in self.conditions if condition.place == place]

    def repeats(self, node: Node, axis: int) -> bool:
        """Whether an expression is the same on the two faces across an axis, if they are periodic."""
        if not (node.depends_on(axis) and any(own.axis == axis for own in self.placed("periodic"))):
            return True
        points = np.array([self.setting.scatter(FACE_POINTS)] * 3)
        points[:2, :, axis] = np.array([[-1], [1]]) * (1 - FACE_DEPTH - self.frame.clearance)
        lower, upper, inside = (values(node, self.frame.to_user(own), lambda *_: ANY_VALUE) for own in points)
        return not np.abs(upper - lower).max() > SAME_ON_FACES * np.abs([lower, upper, inside]).max()

    @cached_property
    def initial(self) -> list[Condition]:
        """Return the initial conditions of the unknowns that have a derivative in time."""
        orders = self.structure.time_orders
        return [c for c in self.placed("initial") if any(orders[j] for j, _ in c.form.jacobian)]

    @property
    def initial_formulas(self) -> dict[int, Node]:
        """The initial value of each unknown that a condition gives outright. It may still hold the time."""
        forms = [own.form for own in self.initial if own.form.is_linear and len(own.form.jacobian) == 1]
        return {j: own.target / c for own in forms for (j, axes), c in own.jacobian.items() if not axes}

    @cached_property
    def boundary(self) -> Boundary:
        return Boundary(self.conditions, self.setting, overlap=not self.is_scalar)

    @property
    def is_scalar(self) -> bool:
        """Whether it has one real unknown, and an order of at most two."""
        return self.setting.count == 1 and self.equations[0].order <= 2

    @cached_property
    def is_linear_scalar(self) -> bool:
        """Whether it is what the papers treat: one real, linear, local equation of order at most two, in a domain.

        On an interval, a condition at a point must not stand in for that of an end.
        """
        setting = self.setting
        if not (self.is_scalar and self.is_linear) or self.nonlocal_terms or setting.is_ordinary:
            return False
        if setting.dim > 1 or not self.placed("point"):
            return True
        ends = np.concatenate(setting.body.intervals)
        return bool(self.boundary.cover(ends, np.resize([-1.0, 1.0], ends.shape)).any(axis=0).all())

    @property
    def kind(self) -> str:
        """What sets it apart, in words."""
        kinds = {
            "nonlinear": not self.is_linear,
            "a system": len(self.setting.spec.unknowns) > 1,
            "complex": self.setting.scope.is_complex,
            "nonlocal": bool(self.nonlocal_terms),
            "of a higher order": any(form.order > 2 for form in self.equations),
            "without a domain": self.setting.is_ordinary,
        }
        return " and ".join(kind for kind, holds in kinds.items() if holds)

    @property
    def has_delta(self) -> bool:
        """Whether `delta` was typed in any of its texts."""
        return any("dirac" in node.ops for node in self.setting.scope.origins)

    @property
    def suits_cells(self) -> bool:
        is_flat = not isinstance(self.setting.domain, Sphere)
        return is_flat and self.setting.space_dim <= MOST_COORDINATES and not self.noisy_texts

    @cached_property
    def noisy_texts(self) -> set[str]:
        """The equations and conditions whose data come from `samples`."""
        return {form.text for form in self.forms if form.samples is not None}

    @property
    def forms(self) -> list[Form]:
        return [*self.equations, *(c.form for c in self.conditions if c.place != "periodic")]

    @property
    def is_linear(self) -> bool:
        every = [form.node for form in self.forms] + [contact.node for contact in self.contacts]
        return all(degree_of(own) < nodes.NONLINEAR for own in every)

    @property
    def nonlocal_terms(self) -> list[Nonlocal]:
        return [leaf.value for leaf in leaves_in(form.node for form in self.forms)]

    @cached_property
    def guess(self) -> list[Node] | None:
        """One for each real unknown."""
        if (text := self.setting.spec.guess) is None:
            return None
        return self.setting.scope.one_each(text, "guess")

    @property
    def has_store(self) -> bool:
        """Whether a condition on the boundary holds a derivative in time."""
        return any(self.time in axes for own in self.boundary.conditions for _, axes in own.form.jacobian)

    def with_conditions(self, conditions: list[Condition]) -> Statement:
        """A copy, without what was derived from its own conditions."""
        found = copy.copy(self)
        found.conditions = conditions
        for name in ("boundary", "initial"):
            vars(found).pop(name, None)
        return found


class Structure:
    """The orders of a system. Arrays are by equation and unknown, or by unknown."""

    def __init__(self, equations: Sequence[Form], count: int, time: int | None):
        """`time` is its axis."""
        self.in_space, self.in_time = np.full((2, len(equations), count), ABSENT)
        for i, form in enumerate(equations):
            for j, axes in form.jacobian:
                in_time = axes.count(time) if time is not None else 0
                self.in_space[i, j] = max(self.in_space[i, j], len(axes) - in_time)
                self.in_time[i, j] = max(self.in_time[i, j], in_time)
        self.space_orders, self.time_orders = self.in_space.max(axis=0), self.in_time.max(axis=0)

    @cached_property
    def homes(self) -> Array:
        """For each unknown, the equation that says most about it."""
        preferred = PREFERRED * np.eye(*self.in_space.shape)
        return (self.in_space + PER_TIME_ORDER * self.in_time + preferred).argmax(axis=0)

    @cached_property
    def is_multiplier(self) -> Array:
        """Whether it only enforces a constraint, as a pressure does: no equation has it at its own highest order."""
        is_leading = (self.in_space == self.in_space.max(axis=1, keepdims=True)) | (self.in_time > 0)
        return ~is_leading.any(axis=0) & (self.space_orders > 0)

    @cached_property
    def _matched_orders(self) -> Array:
        """Of each unknown in an equation of its own, with the largest sum: the order of the system, as Douglis and
        Nirenberg count it. ABSENT where the equations cannot be shared out."""
        scores = np.where(self.in_space < 0, BARRED, self.in_space)
        return self.in_space[best_matching(scores), range(len(self.space_orders))]

    @property
    def is_determined(self) -> bool:
        return bool((self._matched_orders != ABSENT).all())

    @property
    def conditions(self) -> tuple[int, int]:
        """The least and the most that two opposite sides take together. What is carried needs one where it enters."""
        orders = self._matched_orders
        is_first_order = (orders == 1) & (self.space_orders == 1)
        is_carried = is_first_order & ((self.time_orders > 0) | (orders.sum() % 2 == 1))
        return int(orders.sum() - is_carried.sum()), int(orders.sum() + is_carried.sum())


def best_matching(scores: Array, bonus: Callable[[tuple[int, ...]], float] = lambda _: 0.0) -> list[int]:
    """Return an equation for each unknown, such that the sum of their (equations, unknowns) scores is largest.

    With few unknowns, a `bonus` for the matching as a whole counts too.
    """
    every = range(len(scores))
    if len(every) <= FEW:
        return list(max(itertools.permutations(every), key=lambda own: scores[own, every].sum() + bonus(own)))
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(scores.T, maximize=True)[1].tolist()
