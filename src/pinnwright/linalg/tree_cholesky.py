"""The problem of `tree_qr`, solved by Cholesky's method on the leaves' own unknowns.

In space a leaf shares several times more values than it has unknowns, and this is ten times quicker. Normal
equations square the condition, so each leaf's columns are first made orthonormal, and the solution is
refined on the rows themselves. If that does not converge at once, the problem is left to QR.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from pinnwright.arrays import Array
from pinnwright.linalg.dissection import IllConditioned, by_leaves
from pinnwright.linalg.fronts import Leaf

CONTRACTION = 0.01  # the least that a step of refinement must gain, on a random right-hand side
REFINEMENTS = 3  # enough for the last digit of the solution, at that gain


class TreeCholesky:
    """`paths` are sorted, and none starts another."""

    def __init__(self, paths: Sequence[str], leaves: Sequence[Leaf]):
        self.leaves = leaves
        self.shared_starts = np.cumsum([0, *(len(leaf.kept) for leaf in leaves)])
        order = np.argsort(np.concatenate([leaf.kept for leaf in leaves]), kind="stable").reshape(-1, 2)
        self.twins = np.empty(order.size, int)  # for each leaf's row with a shared value, the other leaf's
        self.twins[order] = order[:, ::-1]
        owners = np.repeat(np.arange(len(leaves)), np.diff(self.shared_starts))
        self._partners = np.split(owners[self.twins], self.shared_starts[1:-1])
        neighbours = [set(partners.tolist()) for partners in self._partners]
        self._order = by_leaves(paths, [leaf.own for leaf in leaves], neighbours)
        self.starts = self._order.starts

    @property
    def flops(self) -> float:
        return self._order.flops + sum(4.0 * leaf.matrix.size * leaf.own for leaf in self.leaves)

    @property
    def bytes(self) -> float:
        rows = 2 * sum(leaf.matrix.size for leaf in self.leaves)
        return 8.0 * (rows + self._order.stored + self._order.workspace)

    def factorise(self, deadline: float = np.inf) -> None:
        self._orthonormal, self._triangles = zip(*(leaf.orthonormal for leaf in self.leaves), strict=True)
        self._shared = [
            q[len(q) - len(leaf.kept) :] for q, leaf in zip(self._orthonormal, self.leaves, strict=True)
        ]
        self._inverse = self._order.factorised(self._block, float, deadline).solve
        side = np.random.default_rng(0).standard_normal((self.starts[-1], 1))
        first = self._inverse(side)
        correction = self._inverse(side - self._normal(first))
        if not np.linalg.norm(correction) < CONTRACTION * np.linalg.norm(first):
            raise IllConditioned

    def _block(self, j: int, i: int) -> Array:
        """Of AᵀA, once the shared values are eliminated."""
        own = self._shared[i]
        if i == j:
            return np.eye(own.shape[1]) - own.T @ own / 2
        rows = np.flatnonzero(self._partners[i] == j)
        twins = self.twins[self.shared_starts[i] + rows] - self.shared_starts[j]
        return self._shared[j][twins].T @ own[rows] / -2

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
