"""Conditions that hold a jump across an inner surface. Each takes the place of one continuity there."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NoReturn

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.language import nodes
from pinnwright.language.nodes import Node, Partial
from pinnwright.problem import regions
from pinnwright.problem.conditions import Condition
from pinnwright.problem.forms import Form, State, Term
from pinnwright.problem.inner import ASIDE, InnerSurface
from pinnwright.problem.setting import Setting


class Contact:
    """A form in the unknowns before the surface, and in further ones that stand for its jumps."""

    def __init__(self, condition: Condition, setting: Setting):
        self.text, self.node, self._count = condition.text, condition.node, setting.count
        self.surface = InnerSurface(condition.test, setting)
        if not self.surface.equalities or "at" in self.node.ops or "normal" in condition.test.ops:
            self.refuse("a jump needs its surface, as in `on x == 0.01`, or `on` and the name of a shape.")
        jumps = nodes.occurrences("jump", [self.node])
        marks = {jump: nodes.unknown((), self._count + i) for i, jump in enumerate(jumps)}
        self.outer = Form(nodes.substitute(self.node, marks), self.text, setting.frame)
        self.jumping = [Form(jump.args[0], self.text, setting.frame) for jump in jumps]
        self.replaces = (0, 0)  # the unknown, and the order of the derivative that is no longer continuous

    @property
    def forms(self) -> list[Form]:
        return [self.outer, *self.jumping]

    @property
    def expressions(self) -> list[Node]:
        """Its coefficients and data."""
        return [node for form in self.forms for node in form.expressions]

    @property
    def is_linear(self) -> bool:
        return all(form.is_linear for form in self.forms)

    @cached_property
    def partials(self) -> list[Partial]:
        return [p for form in self.forms for p in form.partials if p.unknown < self._count]

    @cached_property
    def levels_felt(self) -> set[int]:
        """The unknowns to which no constant can be added without changing it."""
        before = {j for j, axes in self.outer.jacobian if j < self._count and not axes}
        slopes = (pair for form in self.jumping for pair in form.jacobian.items())
        return before | {j for (j, axes), slope in slopes if not (axes or slope.is_number)}

    @property
    def resists(self) -> bool:
        """Whether it ties a jump in value to a flux. Seen closely, the two sides are then apart."""
        return not self.replaces[1] and any(axes for _, axes in self.outer.jacobian)

    def with_jumps(
        self, points: Array, normals: Array, sides: Sequence[Array], states: Sequence[State | None]
    ) -> State:
        """Return the state before it, with the jumps as further unknowns. `sides` are points before and beyond it."""

        def state(partial: Partial) -> Array:
            before, beyond = states
            assert before and beyond
            if partial.unknown < self._count:
                return before(partial)
            form = self.jumping[partial.unknown - self._count]
            ahead = form.residual(points, normals, sides[1], beyond)
            behind = form.residual(points, normals, sides[0], before)
            return ahead - behind

        return state

    def linearised(
        self,
        points: Array,
        normals: Array,
        sides: Sequence[Array],
        states: Sequence[State | None] = (None, None),
    ) -> tuple[list[list[Term]], Array]:
        """The terms before and beyond it, and their target, as a form gives them. `sides` are points of those two."""
        state = self.with_jumps(points, normals, sides, states)
        outer, target = self.outer.linearised(points, normals, sides[0], state)
        found = [[term for term in outer if term.unknown < self._count], []]
        for mark, _, factor in (term for term in outer if term.unknown >= self._count):
            for own, side, given, sign in zip(found, sides, states, (-1, 1), strict=True):
                terms, known = self.jumping[mark - self._count].linearised(points, normals, side, given)
                own += [term._replace(coefficient=sign * factor * term.coefficient) for term in terms]
                target = target + sign * factor * known
        return found, target

    def refuse(self, cause: str) -> NoReturn:
        raise ProblemError(f"In {quote(self.text)}: {cause}")


def contact_switches(contacts: Sequence[Contact]) -> list[Node]:
    """The tests that part their two sides, and those at which their data change formula."""
    in_data = regions.switches(contact.node for contact in contacts)
    own = [test for contact in contacts for test in contact.surface.switches]
    return own + [test for test in in_data if not test.degree and "normal" not in test.ops]


def read_contacts(conditions: Sequence[Condition], setting: Setting, orders: Sequence[int]) -> list[Contact]:
    """Read the conditions that hold a jump. `orders` are those of the unknowns in space."""
    found = [Contact(condition, setting) for condition in conditions if condition.place == "inner"]
    for contact in found:
        _check(contact, setting, orders)
    for i, contact in enumerate(found):
        taken = {other.replaces: other for other in found[:i] if _overlap(contact, other)}
        partials = [partial for form in contact.jumping for partial in form.jacobian]
        order = max(len(axes) for _, axes in partials)
        choices = sorted({(j, order) for j, axes in partials if len(axes) == order})
        if all(choice in taken for choice in choices):
            contact.refuse(f"that surface has such a condition already, in {quote(taken[choices[0]].text)}.")
        contact.replaces = next(choice for choice in choices if choice not in taken)
        if len(choices) > sum(_overlap(contact, other) for other in found):
            contact.refuse(
                "several unknowns jump in it. Give as many conditions on that surface, one for each."
            )
    return found


def _overlap(one: Contact, other: Contact) -> bool:
    return bool(other.surface.facing(*one.surface.survey).any())


def _check(contact: Contact, setting: Setting, orders: Sequence[int]) -> None:
    surface, time = contact.surface, setting.space_dim
    if setting.space_dim > 3 or setting.space.on_sphere or setting.is_ordinary:
        contact.refuse("`jump` needs a domain of up to three dimensions that is not a sphere's surface.")
    if any(level.depends_on(time) for level in surface.equalities):
        contact.refuse(
            "its surface must stay where it is. For a jump in time, put delta(t - 1) in the equation."
        )
    if surface.test.depends_on(time):
        contact.refuse("its part may not test the time. Put that in its data, as in where(t < 1, q, 0).")
    if not any(form.jacobian for form in contact.jumping):
        contact.refuse("no unknown jumps in it.")
    if any(time in axes or len(axes) >= orders[j] for j, axes in contact.partials):
        contact.refuse("it may hold derivatives in space of an order under the equation's, and none in time.")
    points, normals = surface.survey
    if not len(points):
        contact.refuse("its part selects nothing: no such surface lies inside the domain.")
    if contact.is_linear:
        step = ASIDE * setting.padded(normals)
        user_normals = setting.frame.user_normals(normals)[0]
        terms, target = contact.linearised(points, user_normals, [points - step, points + step])
        total = target + sum(term.coefficient for own in terms for term in own)
        if np.count_nonzero(~np.isfinite(total)) > 1:
            contact.refuse("it is not finite on its surface.")
