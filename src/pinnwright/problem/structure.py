"""Which derivatives of which unknowns a system's equations hold, and what follows from that alone."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.problem.forms import Form

ABSENT = -1
FEW = 5  # unknowns, whose orderings are tried in far less time than scipy.optimize takes to import
BARRED = -1e3  # the score of an unknown in an equation that lacks it
# What ties an unknown to an equation, against 1 for each order of its derivatives in space:
PER_TIME_ORDER = 10  # more than any order in space
PREFERRED = 0.5  # less than one order, so that it only decides between equals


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
        equations, unknowns = np.indices(self.in_space.shape)
        return self._ties(is_preferred=equations == unknowns).argmax(axis=0)

    @cached_property
    def is_multiplier(self) -> Array:
        """Whether it only enforces a constraint, as a pressure does: no equation has it at its own highest order."""
        is_leading = (self.in_space == self.in_space.max(axis=1, keepdims=True)) | (self.in_time > 0)
        return ~is_leading.any(axis=0) & (self.space_orders > 0)

    def _ties(self, is_preferred: Array) -> Array:
        return self.in_space + PER_TIME_ORDER * self.in_time + np.where(is_preferred, PREFERRED, 0)

    @cached_property
    def _matched_orders(self) -> Array:
        """Of each unknown in an equation of its own, with the largest sum: the order of the system, as Douglis and
        Nirenberg count it. ABSENT where the equations cannot be shared out."""
        scores = np.where(self.in_space < 0, BARRED, self.in_space)
        unknowns = np.arange(len(self.space_orders))
        if len(scores) == len(unknowns) <= FEW:
            equations = max(itertools.permutations(unknowns), key=lambda order: scores[order, unknowns].sum())
        else:
            from scipy.optimize import linear_sum_assignment

            unknowns, equations = linear_sum_assignment(scores.T, maximize=True)
        return self.in_space[equations, unknowns]

    @property
    def is_determined(self) -> bool:
        return bool((self._matched_orders != ABSENT).all())

    @property
    def conditions(self) -> tuple[int, int]:
        """The least and the most that two opposite sides take together. What is carried needs one where it enters."""
        orders = self._matched_orders
        is_carried = (
            (orders == 1) & (self.space_orders == 1) & ((self.time_orders > 0) | (orders.sum() % 2 == 1))
        )
        return int(orders.sum() - is_carried.sum()), int(orders.sum() + is_carried.sum())
