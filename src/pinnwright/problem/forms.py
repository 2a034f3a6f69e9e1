"""An equation or a condition, ready to give its rows at any points."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.errors import ProblemError, quote
from pinnwright.language import nodes
from pinnwright.language.calculus import coefficients_of, linear_parts, smooth_part, variations, with_unknowns
from pinnwright.language.complexes import parts_of
from pinnwright.language.evaluation import ANY_VALUE, Program, values
from pinnwright.language.functions import elementwise
from pinnwright.language.nodes import CHOICES, FALSE, NONLINEAR, ONE, TRUE, ZERO, Node, Partial, logic
from pinnwright.language.ranges import STEEP
from pinnwright.language.scope import Scope
from pinnwright.language.sources import Samples
from pinnwright.language.syntax import Syntax
from pinnwright.problem.rows import ANYWHERE, Rows
from pinnwright.problem.setting import Frame

OPAQUE = CHOICES | {"call"}  # whose slopes may be constant in pieces, and so not show what they depend on
VANISHING = STEEP | {"call", "floor"}  # which may be zero, or cancel a constant, on most of the domain
State = Callable[[Partial], Array]  # the unknowns' values and derivatives at some points, in the user's units


def differences(syntax: Syntax, scope: Scope) -> list[Node]:
    """The left side of an equation less the right side: each component, and each part of a complex one."""
    if not syntax.is_equation:
        raise ProblemError(f"{quote(syntax.source)} has a syntax error: it needs one `=` between two sides.")
    left, right = map(scope.side, syntax.parts)
    try:
        items = np.ravel(elementwise(Node.__sub__, left, right)).tolist()
        if any("sensitivity" in item.ops for item in items):
            raise ProblemError("a sensitivity is allowed only in a question.")
        return [part for item in items for part in parts_of(item)] if scope.is_complex else items
    except ProblemError as error:
        raise ProblemError(f"In {quote(syntax.source)}: {error}") from None


def divisors_of(roots: Sequence[Node]) -> list[Node]:
    """What some expressions divide by, of all that holds an unknown."""
    return list(dict.fromkeys(own.args[0] for own in _quotients(roots)))


def _quotients(roots: Sequence[Node]) -> list[Node]:
    return [own for own in nodes.occurrences("^", roots) if own.exponent < 0 and own.degree]


def divisors_in_force(roots: Sequence[Node]) -> list[Node]:
    """Return those divisors, each as zero wherever its quotient is only in branches that are not chosen."""
    in_force = dict.fromkeys(roots, TRUE)
    for node in reversed(list(nodes.walk(roots))):
        test = node.args[0] if node.op in CHOICES else None
        needs = [TRUE, test, logic("not", [test])] if test else [TRUE] * len(node.args)
        for arg, need in zip(node.args, needs, strict=True):
            in_force[arg] = logic("or", [in_force.get(arg, FALSE), logic("and", [in_force[node], need])])
    found = (nodes.choose("where", in_force[own], own.args[0], ZERO) for own in _quotients(roots))
    return list(dict.fromkeys(found))


class Term(NamedTuple):
    """A coefficient, a number or (n,), times the derivative of an unknown along some axes."""

    unknown: int
    axes: tuple[int, ...]
    coefficient: Array


class Form:
    """An equation or a condition, F = 0."""

    def __init__(self, node: Node, text: str, frame: Frame):
        self.node, self.smooth, self.text, self.frame = node, smooth_part(node), text, frame
        self.is_linear = self.smooth.degree < NONLINEAR
        if self.is_linear:
            parts = linear_parts(self.smooth, "u")
            self.target = -parts.pop(ONE)
            self.jacobian: dict[Partial, Node] = {part.value: c for part, c in parts.items()}
        else:
            self.target, self.jacobian = -self.smooth, variations(self.smooth)

    @cached_property
    def coefficients(self) -> dict[tuple[int, ...], Node]:
        """Return the coefficient of each derivative, in a form that is linear in one unknown."""
        return {axes: coefficient for (_, axes), coefficient in self.jacobian.items()}

    @property
    def order(self) -> int:
        return max((len(axes) for _, axes in self.jacobian), default=-1)

    @property
    def expressions(self) -> list[Node]:
        return [self.target, *self.jacobian.values()]

    @cached_property
    def partials(self) -> list[Partial]:
        """All that it holds, in its tests too."""
        return [leaf.value for leaf in nodes.occurrences("u", [self.smooth])]

    @cached_property
    def nonlinear_partials(self) -> list[Partial]:
        """Those of a state that its linearisation depends on."""
        if not self.is_linear and not self.smooth.ops.isdisjoint(OPAQUE):
            return self.partials
        return [leaf.value for leaf in nodes.occurrences("u", self.jacobian.values())]

    @cached_property
    def spread_out(self) -> Form:
        """Return a form in which each term acts everywhere. A few points may all miss the part on which it does act."""
        changes: dict[Node, Node] = {}
        for node in nodes.walk([self.smooth]):
            own = nodes.rebuilt(node, [changes[arg] for arg in node.args])
            if own.op in CHOICES:
                own = own.args[1] * ANY_VALUE + own.args[2] * (1 - ANY_VALUE)
            elif node.op in VANISHING:  # Its arguments stay, since a table may end.
                own = node + ANY_VALUE * bool(node.free)
            changes[node] = own
        spread = changes[self.smooth]
        return self if spread is self.smooth else Form(spread, self.text, self.frame)

    @cached_property
    def samples(self) -> Samples | None:
        """The noisy data in the target, if there are any."""
        sources = (call.value[0] for call in nodes.occurrences("call", [self.target]))
        return next((source for source in sources if isinstance(source, Samples)), None)

    @cached_property
    def _program(self) -> Program:
        return Program.of(self.expressions)

    @cached_property
    def _residual(self) -> Program:
        return Program.of([self.smooth])

    def _run(
        self, program: Program, points: Array, normals: Array, side: Array, state: State | None
    ) -> list[Array]:
        def given(op: str, value: Any) -> Array:
            if op == "u" and state:
                return state(value)
            return None if normals is None else normals[:, value]

        return program(self.frame.to_user(points), given, None if side is None else self.frame.to_user(side))

    def linearised(
        self,
        points: Array,
        normals: Array | None = None,
        side: Array | None = None,
        state: State | None = None,
    ) -> tuple[list[Term], Array]:
        """The terms and their target at unit points, with derivatives in the user's coordinates. The terms less the
        target are F, to first order about the `state`, which a linear form does not need.

        `normals` are the user's. Where data jump, they take their value at the nearby points `side`.
        """
        target, *slopes = self._run(self._program, points, normals, side, state)
        if not self.is_linear:
            assert state is not None
            slopes = [np.where(np.isfinite(value), value, 0.0) for value in slopes]  # as at the tip of a cone
            target = target + sum(map(operator.mul, slopes, map(state, self.jacobian)))
        terms = [Term(*partial, value) for partial, value in zip(self.jacobian, slopes, strict=True)]
        return terms, np.broadcast_to(target, len(points))

    def state_of(self, formulas: Sequence[Node], points: Array) -> State:
        """Return the state that has a formula for each unknown, at unit points."""
        user = self.frame.to_user(points)
        return lambda partial: values(with_unknowns(nodes.make("u", value=partial), formulas), user)

    def slopes(
        self, points: Array, normals: Array = None, about: Sequence[Node] = ()
    ) -> dict[Partial, Array]:
        """Return the (n,) coefficient of each derivative. A nonlinear form is linearised `about` some formulas."""
        terms = self.linearised(points, normals, None, self.state_of(about, points))[0]
        return {Partial(j, axes): np.broadcast_to(own, len(points)) for j, axes, own in terms}

    def residual(self, points: Array, normals: Array | None, side: Array | None, state: State) -> Array:
        """F itself."""
        (found,) = self._run(self._residual, points, normals, side, state)
        return namespace(points).broadcast_to(found, (len(points),))

    def user_rows(
        self, points: Array, normals: Array | None = None, side: Array | None = None, region: int = ANYWHERE
    ) -> tuple[Rows, Array]:
        """Return the form as rows, for one unknown and an order of at most two."""
        terms, target = self.linearised(points, normals, side)
        return Rows.of(points, {term.axes: term.coefficient for term in terms}, region), target

    def rows(
        self, points: Array, normals: Array | None = None, side: Array | None = None, region: int = ANYWHERE
    ) -> tuple[Rows, Array]:
        """Return the form as rows, with derivatives in unit coordinates."""
        rows, target = self.user_rows(points, normals, side, region)
        return self.frame.unit_rows(rows), target


def dense(rows: Rows) -> tuple[Array, Array, Array]:
    """A as (n, d, d), b as (n, d) and c as (n,). For a few points, or few dimensions."""
    count, dim = rows.points.shape
    matrix = np.zeros((count, dim, dim))
    if rows.diagonal is not None:
        matrix[:, range(dim), range(dim)] = rows.diagonal
    if rows.mixed is not None:
        i, j = np.array(rows.pairs).T
        matrix[:, i, j] = matrix[:, j, i] = rows.mixed / 2
    return matrix, first_order(rows), zeroth_order(rows)


def first_order(rows: Rows) -> Array:
    return np.broadcast_to(0.0 if rows.first is None else rows.first, rows.points.shape)


def zeroth_order(rows: Rows) -> Array:
    return np.broadcast_to(0.0 if rows.zeroth is None else rows.zeroth, len(rows))


def magnitude(rows: Rows, wavenumbers: Array) -> Array:
    """The size of each row applied to a function that varies at the given rate along each axis."""
    total = np.abs(zeroth_order(rows))
    if rows.first is not None:
        total = total + np.sqrt(rows.first**2 @ wavenumbers**2)
    if rows.diagonal is not None:
        total = total + np.abs(rows.diagonal) @ wavenumbers**2
    if rows.mixed is not None:
        total = total + np.abs(rows.mixed) @ wavenumbers[np.array(rows.pairs)].prod(axis=1) / 2
    return total


def linearised_node(form: Form, state: Sequence[Node]) -> Node:
    """A form in one unknown, to first order about a state. Of that only the derivatives that matter appear."""
    at_state = {}
    for partial in form.partials:
        leaf = nodes.unknown(partial.axes)
        at_state[leaf] = with_unknowns(leaf, state) if partial in form.nonlinear_partials else ZERO
    terms = [nodes.substitute(form.smooth, at_state)]
    for (_, axes), coefficient in form.jacobian.items():
        leaf = nodes.unknown(axes)
        terms.append(nodes.substitute(coefficient, at_state) * (leaf - at_state[leaf]))
    for delta, coefficient in coefficients_of("delta", form.node).items():
        flux = linearised_node(Form(delta.args[0], form.text, form.frame), state)
        factor = with_unknowns(smooth_part(coefficient), state)
        terms.append(factor * nodes.make("delta", [flux], delta.value))
    return nodes.add(terms)
