"""Least squares by QR up a binary tree of fronts. In the plane, N leaves cost N^1.5.

Only R is kept: further right-hand sides go through the seminormal equations. The ill conditioning of the cells'
functions ends in the leaves, so the large fronts above them can mostly use Cholesky's method, which is three
times quicker. The shared unknowns are then refined on the rows below those fronts.
"""

from __future__ import annotations

import bisect
import math
import os
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from pinnwright.arrays import Array
from pinnwright.linalg.dissection import IllConditioned
from pinnwright.linalg.fronts import KEPT_COLUMNS, Front, Leaf, Node, SquaredNode
from pinnwright.linalg.threads import PARALLEL_FLOPS, blas_threads, cores, in_parallel

TASKS_PER_CORE = 4  # so that subtrees of unequal size even out
UNEVEN = 1.4  # times an even share of the work that one core may be left with; LAPACK's own threads gain less
WORTH_SQUARING = 4e6  # flops of a node; in a smaller one Python takes the time
CONTRACTION = 1e-5  # the least that a step of refinement must gain, on a random right-hand side
LAST_DIGIT = 1e-15


def _factorise_all(work: dict[Front, float], deadline: float) -> None:
    """Independent fronts, given their flops. One with more than a core's share has all the cores."""
    share = max(PARALLEL_FLOPS, UNEVEN * sum(work.values()) / cores())
    small = sorted((front for front in work if work[front] <= share), key=work.__getitem__, reverse=True)
    in_parallel(lambda front: front.factorise(deadline), small, sum(work[front] for front in small))
    for front in (front for front in work if work[front] > share):
        with blas_threads(cores()):
            front.factorise(deadline)


class Factorisation(Protocol):
    """Of the rows of a list of leaves. Its cost is known before any work is done."""

    @property
    def flops(self) -> float:
        """What `factorise` has to do."""

    @property
    def bytes(self) -> float:
        """The most memory that it will hold at once."""

    def factorise(self, deadline: float = np.inf) -> None: ...

    def solution(self) -> list[Array]:
        """For each leaf, its own and then its shared unknowns, as one column."""

    def solve_normal(self, sides: Sequence[Array]) -> list[Array]:
        """(AᵀA)⁻¹ g, with the k columns of g given in parts, as each leaf's (own + kept, k)."""


class TreeQR:
    """`paths` are sorted, and none starts another. Subtrees that are the same as in `earlier` are kept.

    If it `may_square` its large nodes, `factorise` may raise IllConditioned.
    """

    def __init__(
        self,
        paths: Sequence[str],
        leaves: Sequence[Leaf],
        earlier: TreeQR | None = None,
        may_square: bool = False,
    ):
        fronts = () if earlier is None else earlier.fronts
        known = {f.children: f for f in fronts if f.children and (may_square or type(f) is Node)}

        def joined(left: Front, right: Front) -> Node:
            node = Node(left, right)
            is_above_one = isinstance(left, SquaredNode) or isinstance(right, SquaredNode)
            is_squared = may_square and (is_above_one or node.flops > WORTH_SQUARING)
            return SquaredNode(left, right) if is_squared else node

        def subtree(start: int, end: int) -> Front:
            if end - start == 1:
                return leaves[start]
            common = os.path.commonprefix([paths[start], paths[end - 1]])
            middle = bisect.bisect_left(paths, common + "1", start, end)
            children = subtree(start, middle), subtree(middle, end)
            return known.get(children) or joined(*children)

        self.leaves, self.root = leaves, subtree(0, len(leaves))
        self.fronts: list[Front] = list(self.root.fronts())
        self._squared = [front for front in self.fronts if isinstance(front, SquaredNode)]
        self._below = [c for front in self._squared for c in front.children if not isinstance(c, SquaredNode)]
        self._given: dict[Front, Array] = {}  # what the topmost fronts that are not squared keep
        stale = {self.root} if self.root.top is None else set()
        for front in reversed(self.fronts):
            if front in stale:
                stale.update(child for child in front.children if child.rest is None)
        self._work: dict[Front, float] = {}  # of each front that is to be factorised, with those below it
        for front in (front for front in self.fronts if front in stale):
            self._work[front] = front.flops + sum(self._work.get(child, 0.0) for child in front.children)

    @property
    def flops(self) -> float:
        return self._work.get(self.root, 0.0)

    @property
    def bytes(self) -> float:
        own, kept = np.array([(front.own, len(front.kept) + 1) for front in self.fronts], float).T
        stored = own @ (own + kept) + (kept[kept <= KEPT_COLUMNS] ** 2).sum()
        stored += sum(len(front.kept) ** 2 for front in self._below if len(front.kept) > KEPT_COLUMNS)
        at_once = 2 * ((own + kept) ** 2).max()  # fronts that are worked on together are that much smaller
        return 8 * (stored + 3 * at_once + sum(leaf.matrix.size for leaf in self.leaves))

    def factorise(self, deadline: float = np.inf) -> None:
        """Subtrees go to the cores, and then the fronts above them, one depth at a time."""
        levels, subtrees, level = [], list[Front](), [self.root] if self._work else []
        most = self.flops / (TASKS_PER_CORE * cores())
        while level:
            levels.append([front for front in level if self._work[front] > most])
            subtrees += [front for front in level if self._work[front] <= most]
            level = [child for front in levels[-1] for child in front.children if child in self._work]
        _factorise_all({front: self._work[front] for front in subtrees}, deadline)
        for level in reversed(levels):
            _factorise_all({front: front.flops for front in level}, deadline)
        self._work = {}
        self._given = self._refined() if self._squared else {self.root: np.zeros((0, 1))}

    def _refined(self) -> dict[Front, Array]:
        """The unknowns that each front below the squared ones keeps, by steps on the misses of their rows.

        A random target goes along, and shows what a step gains whatever the data.
        """
        rng, rows = np.random.default_rng(0), {front: front.rest[:, :-1] for front in self._below}
        misses = {f: np.column_stack([f.rest[:, -1], rng.standard_normal(len(f.rest))]) for f in self._below}
        found, sizes = dict.fromkeys(self._below, 0.0), list[float]()
        while True:
            sides = {front: rows[front].T @ misses[front] for front in self._below}
            steps = _downward(self._squared, _upward(self._squared, sides), {self.root: np.zeros((0, 2))})
            for front in self._below:
                found[front] += steps[front][:, :1]
                misses[front] -= rows[front] @ steps[front]
            sizes.append(math.hypot(*(np.linalg.norm(steps[front][:, 1]) for front in self._below)))
            if len(sizes) > 1:
                contraction = sizes[1] / sizes[0]
                if not contraction < CONTRACTION:
                    raise IllConditioned
                if contraction ** len(sizes) < LAST_DIGIT:
                    return found

    def solution(self) -> list[Array]:
        fronts = [front for front in self.fronts if not isinstance(front, SquaredNode)]
        found = _downward(fronts, {front: front.top[:, -1:] for front in fronts}, self._given)
        return [found[leaf] for leaf in self.leaves]

    def solve_normal(self, sides: Sequence[Array]) -> list[Array]:
        projected = _upward(self.fronts, dict[Front, Array](zip(self.leaves, sides, strict=True)))
        found = _downward(self.fronts, projected, {self.root: sides[0][:0]})
        return [found[leaf] for leaf in self.leaves]


def _upward(fronts: Sequence[Front], sides: dict[Front, Array]) -> dict[Front, Array]:
    """R⁻ᵀ g for each front. `sides` has g for the leaves among them, and what any other child passes on."""
    waiting, projected = dict(sides), {}
    for front in fronts:
        own = front.own
        if isinstance(front, Node):
            side = np.zeros((own + len(front.kept), waiting[front.children[0]].shape[1]))
            for child, places in zip(front.children, front.places, strict=True):
                side[places] += waiting.pop(child)
        else:
            side = waiting[front]
        projected[front] = lapack.dtrtrs(front.top[:, :own], side[:own], trans=1)[0] if own else side[:0]
        waiting[front] = side[own:] - front.top[:, own:-1].T @ projected[front]
    return projected


def _downward(
    fronts: Sequence[Front], projected: dict[Front, Array], given: dict[Front, Array]
) -> dict[Front, Array]:
    """All the unknowns of these fronts, and those that their children keep, from those that the topmost keep."""
    found = dict(given)
    for front in reversed(fronts):
        own, unknowns = front.own, found[front]
        if own:
            side = projected[front] - front.top[:, own:-1] @ unknowns
            unknowns = np.concatenate([lapack.dtrtrs(front.top[:, :own], side)[0], unknowns])
        found[front] = unknowns
        if isinstance(front, Node):
            found.update(zip(front.children, (unknowns[places] for places in front.places), strict=True))
    return found
