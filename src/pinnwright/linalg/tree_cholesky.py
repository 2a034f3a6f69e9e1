"""The problem of `tree_qr`, solved by Cholesky's method on the leaves' own unknowns.

In space a leaf shares several times more values than it has unknowns, and this is ten times quicker. Normal
equations square the condition, so each leaf's columns are first made orthonormal, and the solution is
refined on the rows themselves. If that does not converge at once, the problem is left to QR.
"""

from __future__ import annotations

import bisect
import contextlib
import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import blas, lapack

from pinnwright.arrays import Array
from pinnwright.linalg.least_squares import OutOfTime
from pinnwright.linalg.team import now
from pinnwright.linalg.threads import blas_threads, cores
from pinnwright.linalg.tree_qr import PARALLEL_FLOPS, Leaf

CONTRACTION = 0.01  # the least that a step of refinement must gain, on a random right-hand side
REFINEMENTS = 3  # enough for the last digit of the solution, at that gain


class IllConditioned(Exception):
    pass


@dataclass(eq=False)
class _Front:
    """A separator's leaves, and those of the separators above it that its elimination reaches."""

    own: list[int]
    border: list[int]
    children: list[_Front]
    columns: Array = None  # of both, among all the unknowns
    size: int = 0  # of its own
    factors: tuple[Array, Array] = field(default=(None, None))  # its diagonal block of L, and the block below


class TreeCholesky:
    """`paths` are sorted, and none starts another."""

    def __init__(self, paths: Sequence[str], leaves: Sequence[Leaf]):
        self.paths, self.leaves = paths, leaves
        self.starts = np.cumsum([0, *(leaf.own for leaf in leaves)])
        self.shared_starts = np.cumsum([0, *(len(leaf.kept) for leaf in leaves)])
        order = np.argsort(np.concatenate([leaf.kept for leaf in leaves]), kind="stable").reshape(-1, 2)
        self.twins = np.empty(order.size, int)  # for each leaf's row with a shared value, the other leaf's
        self.twins[order] = order[:, ::-1]
        owners = np.repeat(np.arange(len(leaves)), np.diff(self.shared_starts))
        self._partners = np.split(owners[self.twins], self.shared_starts[1:-1])
        self.neighbours = [set(partners.tolist()) for partners in self._partners]
        self.fronts: list[_Front] = []  # children first
        self._dissect(list(range(len(leaves))))
        place = {leaf: i for i, leaf in enumerate(leaf for front in self.fronts for leaf in front.own)}
        for front in self.fronts:
            front.border.sort(key=place.__getitem__)
            spans = [np.arange(*self.starts[i : i + 2]) for i in front.own + front.border]
            front.columns = np.concatenate([np.zeros(0, int), *spans])
            front.size = sum(leaves[i].own for i in front.own)

    def _dissect(self, members: list[int]) -> _Front:
        """The separator is the smaller of the two rows of leaves that face each other across the first split."""
        own, children = members, []
        if len(members) > 1:
            common = os.path.commonprefix([self.paths[members[0]], self.paths[members[-1]]])
            middle = bisect.bisect_left(members, common + "1", key=self.paths.__getitem__)
            halves = members[:middle], members[middle:]
            facing = [
                [i for i in one if self.neighbours[i] & other]
                for one, other in zip(halves, map(set, halves[::-1]), strict=True)
            ]
            own = min(facing, key=lambda some: sum(self.leaves[i].own for i in some))
            children = [self._dissect(rest) for half in halves if (rest := sorted(set(half) - set(own)))]
        reached = set().union(*(self.neighbours[i] for i in own), *(child.border for child in children))
        self.fronts.append(_Front(own, list(reached - set(members)), children))
        return self.fronts[-1]

    @property
    def flops(self) -> float:
        fronts = sum(len(f.columns) ** 3 - (len(f.columns) - f.size) ** 3 for f in self.fronts) / 3
        return fronts + sum(4.0 * leaf.matrix.size * leaf.own for leaf in self.leaves)

    @property
    def bytes(self) -> float:
        stored = sum(f.size * len(f.columns) for f in self.fronts) + 2 * sum(
            leaf.matrix.size for leaf in self.leaves
        )
        return 8.0 * (stored + 4 * max(len(front.columns) for front in self.fronts) ** 2)

    def factorise(self, deadline: float = np.inf) -> None:
        self._orthonormal, self._triangles = zip(*(leaf.orthonormal for leaf in self.leaves), strict=True)
        self._shared = [
            q[len(q) - len(leaf.kept) :] for q, leaf in zip(self._orthonormal, self.leaves, strict=True)
        ]
        updates: dict[_Front, Array] = {}
        for front in self.fronts:
            if now() > deadline:
                raise OutOfTime
            matrix, size = self._assembled(front, updates), front.size
            is_large = size * len(matrix) ** 2 > PARALLEL_FLOPS
            with blas_threads(cores()) if is_large else contextlib.nullcontext():
                diagonal, below, rest = matrix[:size, :size], matrix[size:, :size], matrix[size:, size:]
                if size:
                    diagonal, failed = lapack.dpotrf(diagonal, lower=True)
                    if failed:
                        raise IllConditioned
                if below.size:
                    below = blas.dtrsm(1.0, diagonal, below, side=1, lower=True, trans_a=1)
                    rest = blas.dsyrk(-1.0, below, 1.0, rest, lower=True)
            front.factors, updates[front] = (diagonal, below), rest
        side = np.random.default_rng(0).standard_normal((self.starts[-1], 1))
        first = self._inverse(side)
        if not np.linalg.norm(self._inverse(side - self._normal(first))) < CONTRACTION * np.linalg.norm(
            first
        ):
            raise IllConditioned

    def _assembled(self, front: _Front, updates: dict[_Front, Array]) -> Array:
        """The lower triangle of a front: its own leaves' blocks of AᵀA, and what its children leave."""
        spans = self._spans(front.own + front.border)
        matrix = np.zeros((len(front.columns),) * 2, order="F")
        for i in front.own:
            own = self._shared[i]
            matrix[spans[i], spans[i]] = np.eye(own.shape[1]) - own.T @ own / 2
            for j in self.neighbours[i]:
                if j in spans and spans[j].start > spans[i].start:
                    rows = np.flatnonzero(self._partners[i] == j)
                    twins = self.twins[self.shared_starts[i] + rows] - self.shared_starts[j]
                    matrix[spans[j], spans[i]] = self._shared[j][twins].T @ own[rows] / -2
        for child in front.children:
            update, theirs = updates.pop(child), self._spans(child.border)
            for i, j in itertools.combinations_with_replacement(child.border, 2):
                matrix[spans[j], spans[i]] += update[theirs[j], theirs[i]]
        return matrix

    def _spans(self, members: list[int]) -> dict[int, slice]:
        ends = itertools.accumulate(self.leaves[i].own for i in members)
        return {i: slice(end - self.leaves[i].own, end) for i, end in zip(members, ends, strict=True)}

    def _inverse(self, sides: Array) -> Array:
        found, fronts = sides.copy(), [front for front in self.fronts if front.size]
        for front in fronts:
            own, border = np.split(front.columns, [front.size])
            found[own] = lapack.dtrtrs(front.factors[0], found[own], lower=True)[0]
            found[border] -= front.factors[1] @ found[own]
        for front in reversed(fronts):
            own, border = np.split(front.columns, [front.size])
            side = found[own] - front.factors[1].T @ found[border]
            found[own] = lapack.dtrtrs(front.factors[0], side, lower=True, trans=1)[0]
        return found

    def _rows(self, unknowns: Array, target: bool) -> tuple[list[Array], Array]:
        """Each leaf's rows applied, less their targets if wanted, and the shared values that suit them best."""
        parts = zip(self.leaves, self._orthonormal, np.split(unknowns, self.starts[1:-1]), strict=True)
        rows = [q @ own - leaf.matrix[:, -1:] * target for leaf, q, own in parts]
        tails = [own[len(own) - len(leaf.kept) :] for own, leaf in zip(rows, self.leaves, strict=True)]
        shared = np.concatenate(tails)
        shared = (shared + shared[self.twins]) / 2
        for tail, own in zip(tails, np.split(shared, self.shared_starts[1:-1]), strict=True):
            tail -= own
        return rows, shared

    def _normal(self, unknowns: Array, target: bool = False) -> Array:
        rows = self._rows(unknowns, target)[0]
        return np.concatenate([q.T @ own for q, own in zip(self._orthonormal, rows, strict=True)])

    def _by_leaf(self, unknowns: Array, shared: Array) -> list[Array]:
        parts = zip(
            self._triangles,
            np.split(unknowns, self.starts[1:-1]),
            np.split(shared, self.shared_starts[1:-1]),
            strict=True,
        )
        return [np.concatenate([lapack.dtrtrs(upper, own)[0], values]) for upper, own, values in parts]

    def solution(self) -> list[Array]:
        found = np.zeros((self.starts[-1], 1))
        for _ in range(1 + REFINEMENTS):
            found -= self._inverse(self._normal(found, target=True))
        return self._by_leaf(found, self._rows(found, target=True)[1])

    def solve_normal(self, sides: Sequence[Array]) -> list[Array]:
        pull = np.concatenate([side[leaf.own :] for side, leaf in zip(sides, self.leaves, strict=True)])
        pull = (pull + pull[self.twins]) / 2
        parts = zip(
            sides, self._triangles, self._shared, np.split(pull, self.shared_starts[1:-1]), strict=True
        )
        own = [lapack.dtrtrs(upper, side[: len(upper)], trans=1)[0] + q.T @ g for side, upper, q, g in parts]
        found = self._inverse(np.concatenate(own))
        return self._by_leaf(found, self._rows(found, target=False)[1] + pull)
