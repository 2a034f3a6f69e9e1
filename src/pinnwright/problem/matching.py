"""Matches each law to the unknown that leads it, and signs it so that its stiffness is positive."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language import nodes
from pinnwright.language.calculus import with_unknowns
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import Node, Partial
from pinnwright.problem.junctions import ORDINARY_TIME
from pinnwright.problem.law import TIME, Law
from pinnwright.problem.starts import places_of
from pinnwright.problem.statement import Statement, best_matching

STORED = 5e4  # the score of a law for holding an unknown's rate: more than a first derivative's, less than a second's
SURVEY = 40  # points, at which the coefficients' sizes and signs are read


class Matcher:
    """The laws' linearised coefficients at some points of a general state, which match and sign them."""

    def __init__(self, problem: Statement, laws: Sequence[Law], state: Sequence[Node]):
        self.problem, self.state, self.count = problem, state, len(laws)
        self.laws, self.slopes = laws, [law.slopes() for law in laws]
        self.points = problem.setting.scatter(SURVEY)

    def sampled(self, node: Node, points: Array = None) -> Array:
        """Return an expression at the state, on its own unit points or on others."""
        user = self.problem.frame.to_user(self.points if points is None else points)
        found = values(
            with_unknowns(node, self.state), user, lambda _, name: ORDINARY_TIME * (name == TIME.value)
        )
        return np.nan_to_num(found, posinf=0, neginf=0)

    def order(self, e: int, j: int) -> int:
        """Return the order of unknown j in law e, or -1."""
        return max((len(axes) for own, axes, _ in self.slopes[e] if own == j), default=-1)

    def _pure(self, e: int, j: int, points: Array = None) -> Array:
        """(d, n): the coefficients of the highest derivatives along each axis alone."""
        found, order = np.zeros((self.points if points is None else points).T.shape), self.order(e, j)
        for own, axes, slope in self.slopes[e]:
            if own == j and len(axes) == order and len(set(axes)) <= 1:
                found[axes[0] if axes else 0] += self.sampled(slope, points)
        return found

    def matching(self, owners: dict[int, int]) -> list[int]:
        """The law of each unknown. High orders count first, then large coefficients, then the order of writing."""
        every = range(self.count)
        if self.count == 1:
            return [0]
        orders = np.array([[self.order(e, j) for j in every] for e in every])
        pure = np.abs([[self._pure(e, j) for j in every] for e in every])
        sizes = pure.mean(axis=(2, 3))
        if self.problem.setting.parts == 2:
            # A coefficient's imaginary part may be the larger, as in an absorbing layer, and vanish elsewhere.
            sizes = pure.max(axis=2).min(axis=2) + 1e-3 * sizes
        sizes = np.where(sizes > 0, sizes, sizes.max(axis=1, keepdims=True) * 1e-9 + 1e-300)
        scores = 1e5 * np.where(orders > 1, orders**2, 0.1 * orders) + np.log(sizes)
        scores += 1e-6 * np.eye(self.count)
        scores += STORED * np.array([[law.capacity(j) is not None for j in every] for law in self.laws])
        for e, j in owners.items():
            scores[e, j] = 1e9

        def symmetry(laws: tuple[int, ...]) -> float:
            """A mixed form, as of Darcy's law, is stable only with its first derivatives in symmetric places."""
            firsts = {(e, j, axes) for e in every for j, axes, _ in self.slopes[laws[e]] if len(axes) == 1}
            pairs = sum(e != j and (j, e, axes) in firsts for e, j, axes in firsts)
            return 2e4 * pairs if self.points.shape[1] > 1 else 0

        return best_matching(scores, symmetry)

    def signs(self, matched: Sequence[int], followers: dict[int, int]) -> list[float]:
        """For each unknown, the sign of its law with which the energy is positive. Some follow another's."""
        found: dict[int, float] = {}
        stored = set()
        for j, e in enumerate(matched):
            order, capacity = self.order(e, j), self.laws[e].capacity(j)
            if order < 2 and capacity is not None:
                found[j] = float(np.sign(self.sampled(capacity).sum())) or 1.0
                stored.add(j)
                continue
            total = self._inflow(e, j) if order == 1 else self._pure(e, j).sum()
            if order >= 0 and total:
                found[j] = float(np.sign(total)) * (-1 if order == 2 else 1)
        for j in range(self.count):
            is_weak = self.order(matched[j], j) == 0 and j not in stored
            if j not in found or (is_weak and self._coupling(matched, j, found)):
                found[j] = float(np.sign(self._coupling(matched, j, found))) or 1.0
        return [found[followers.get(j, j)] for j in range(self.count)]

    def _coupling(self, matched: Sequence[int], j: int, signs: dict[int, float]) -> float:
        """Positive if the first derivatives between an unknown and those with known signs are symmetric."""

        def first(e: int, k: int, axis: int) -> Array:
            own = [slope for i, axes, slope in self.slopes[matched[e]] if (i, axes) == (k, (axis,))]
            return self.sampled(nodes.add(own))

        pairs = itertools.product(signs.keys() - {j}, range(self.points.shape[1]))
        return float(sum(signs[k] * np.sign(first(j, k, axis) @ first(k, j, axis)) for k, axis in pairs))

    def _inflow(self, e: int, j: int) -> float:
        """Positive if a law of first order carries its unknown in where a condition gives it."""
        if self.points.shape[1] == 1 or self.problem.setting.timed:
            return float(self._pure(e, j)[-1].sum())
        total = 0.0
        for form, points, normals in places_of(self.problem):
            if normals is not None and Partial(j, ()) in form.jacobian:
                total -= float((self._pure(e, j, points).T * normals).sum())
        return total or 1.0
