"""An equation that is linear in the unknown, ready to give its rows at any points."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.language.calculus import linear_parts
from pinnwright.language.evaluation import Program
from pinnwright.language.functions import scalar
from pinnwright.language.nodes import ONE, ZERO, Node, substitute, walk
from pinnwright.language.scope import Scope
from pinnwright.language.sources import Samples
from pinnwright.language.syntax import Syntax
from pinnwright.problem.rows import ANYWHERE, Rows
from pinnwright.problem.setting import Frame


def difference(syntax: Syntax, scope: Scope) -> Node:
    """The left side of an equation less the right side."""
    if syntax.kind != "comparison" or syntax.value not in (["="], ["=="]):
        raise ProblemError(f"{quote(syntax.source)} has a syntax error: it needs one `=` between two sides.")
    left, right = (scope.converted(side, scalar) for side in syntax.parts)
    scope.require_linear(left - right, syntax.source)
    return left - right


def smooth_part(node: Node) -> Node:
    if "delta" not in node.ops:
        return node
    return substitute(node, {part: ZERO for part in walk([node]) if part.op == "delta"})


class Term(NamedTuple):
    """A coefficient, a number or (n,), times the derivative of an unknown along some axes."""

    unknown: int
    axes: tuple[int, ...]
    coefficient: Array


class Form:
    """The sum of coefficient × derivative of u, and the target that it equals."""

    def __init__(self, node: Node, text: str, frame: Frame):
        self.text, self.frame = text, frame
        parts = linear_parts(smooth_part(node), lambda part: part.op == "u", "u")
        self.target = -parts.pop(ONE, ZERO)
        self.coefficients: dict[tuple[int, ...], Node] = {part.value: c for part, c in parts.items()}

    @property
    def order(self) -> int:
        return max(map(len, self.coefficients), default=-1)

    @property
    def expressions(self) -> list[Node]:
        return [self.target, *self.coefficients.values()]

    @cached_property
    def samples(self) -> Samples | None:
        """The noisy data in the target, if there are any."""
        calls = (node.value[0] for node in walk([self.target]) if node.op == "call")
        return next((source for source in calls if isinstance(source, Samples)), None)

    @cached_property
    def _program(self) -> Program:
        return Program.of(self.expressions)

    def linearised(
        self, points: Array, normals: Array | None = None, side: Array | None = None
    ) -> tuple[list[Term], Array]:
        """The terms and their target at unit points, with derivatives in the user's coordinates.

        `normals` are the user's. Where data jump, they take their value at the nearby points `side`.
        """
        target, *values = self._program(
            self.frame.to_user(points),
            lambda _, axis: None if normals is None else normals[:, axis],
            None if side is None else self.frame.to_user(side),
        )
        terms = [Term(0, axes, value) for axes, value in zip(self.coefficients, values, strict=True)]
        return terms, np.broadcast_to(target, len(points))

    def user_rows(
        self, points: Array, normals: Array | None = None, side: Array | None = None, region: int = ANYWHERE
    ) -> tuple[Rows, Array]:
        """The same as rows, for one unknown and an order of at most two."""
        terms, target = self.linearised(points, normals, side)
        return Rows.of(points, {term.axes: term.coefficient for term in terms}, region), target

    def rows(
        self, points: Array, normals: Array | None = None, side: Array | None = None, region: int = ANYWHERE
    ) -> tuple[Rows, Array]:
        """The same, with derivatives in unit coordinates."""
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
