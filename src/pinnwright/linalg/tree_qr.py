"""Least squares by QR up a binary tree, for rows that each touch the unknowns of one leaf.

A leaf has unknowns of its own, and shares others with one more leaf. It eliminates its own, and passes on a
triangle in the shared ones. A node joins its children's triangles, and eliminates what they share. In the
plane, N leaves cost N^1.5. Only R is kept: further right-hand sides go through the seminormal equations.
"""

from __future__ import annotations

import bisect
import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
from scipy.linalg import lapack, qr

from pinnwright.arrays import Array
from pinnwright.linalg.householder import stacked
from pinnwright.linalg.least_squares import keep_to
from pinnwright.linalg.threads import PARALLEL_FLOPS, blas_threads, cores, in_parallel

DEEPEST = 2**12  # no path is this long
# A larger triangle is not kept for the next fit: it is dear in memory, and seldom unchanged.
KEPT_COLUMNS = 500
TASKS_PER_CORE = 4  # so that subtrees of unequal size even out
UNEVEN = 1.4  # times an even share of the work that one core may be left with; LAPACK's own threads gain less


def shared_names(serial: int, count: int, one: str, other: str) -> Array:
    """Names for unknowns that the leaves with these paths share. They sort in the order of elimination."""
    depth = len(os.path.commonprefix([one, other]))
    return ((DEEPEST - depth) << 44) + serial + np.arange(count)


class Front:
    """The factor of a subtree. It eliminates `own` unknowns, and leaves those named `kept`."""

    own: int
    kept: Array
    flops: float
    children: tuple[Front, ...] = ()
    top: Array = None  # (own, own + kept + 1): its rows of R, with the right-hand side last
    rest: Array = None  # the triangle that it passes on

    def triangle(self) -> Array:
        raise NotImplementedError

    def factorise(self, deadline: float) -> None:
        """And first those below it that have nothing to pass on."""
        for child in self.children:
            if child.rest is None:
                child.factorise(deadline)
        keep_to(deadline)
        upper, own = self.triangle(), self.own
        self.top, self.rest = upper[:own].copy("F"), upper[own:, own:].copy("F")
        for child in self.children:
            if len(child.kept) > KEPT_COLUMNS:
                child.rest = None

    def fronts(self) -> Iterator[Front]:
        """Itself and all below it, children first."""
        stack, found = [self], []
        while stack:
            found.append(stack.pop())
            stack += found[-1].children
        return reversed(found)


class Leaf(Front):
    """The rows `matrix` @ own = target, with the target in the last column.

    The first rows are a triangle. The last ones also have -1 times one shared unknown each, named in `kept`.
    """

    def __init__(self, matrix: Array, kept: Array):
        self.matrix, self.kept, self.own = matrix, kept, matrix.shape[1] - 1
        self.flops = 2.0 * (len(matrix) - self.own) * (self.own + len(kept)) ** 2

    def triangle(self) -> Array:
        own, size = self.own, self.own + len(self.kept) + 1
        upper, below = np.zeros((size, size), order="F"), np.zeros((len(self.matrix) - own, size), order="F")
        upper[:own, :own], upper[:own, -1] = self.matrix[:own, :own], self.matrix[:own, -1]
        below[:, :own], below[:, -1] = self.matrix[own:, :own], self.matrix[own:, -1]
        below[np.arange(-len(self.kept), 0), np.arange(own, size - 1)] = -1
        return stacked(upper, below)

    @functools.cached_property
    def orthonormal(self) -> tuple[Array, Array]:
        """Q and R of its own columns."""
        return qr(self.matrix[:, :-1], mode="economic", check_finite=False)

    def times(self, unknowns: Array) -> Array:
        """Its rows, without the target, applied to (own + kept, k) unknowns."""
        found = self.matrix[:, :-1] @ unknowns[: self.own]
        found[len(found) - len(self.kept) :] -= unknowns[self.own :]
        return found

    def transposed_times(self, rows: Array) -> Array:
        return np.concatenate([self.matrix[:, :-1].T @ rows, -rows[len(rows) - len(self.kept) :]])


class Node(Front):
    def __init__(self, left: Front, right: Front):
        columns = np.union1d(left.kept, right.kept)
        self.own = len(left.kept) + len(right.kept) - len(columns)
        self.children, self.kept = (left, right), columns[self.own :]
        self.places = [np.searchsorted(columns, child.kept) for child in self.children]
        self.flops = 2.0 * self.own * len(columns) ** 2

    def triangle(self) -> Array:
        """The two triangles interleave into one, but for the rows that start at what they share."""
        own, size = self.own, self.own + len(self.kept) + 1
        (left, right), (here, there) = self.children, (np.append(places, size - 1) for places in self.places)
        upper, below = np.zeros((size, size), order="F"), np.zeros((own, size), order="F")
        _spread(upper, left.rest, here)
        _spread(upper, right.rest[own:, own:], there[own:])
        if not own:
            return upper
        below[:, there] = right.rest[:own]
        return stacked(upper, below, triangular=own)


def _spread(target: Array, triangle: Array, places: Array) -> None:
    """Copy a triangle to these rows and columns. They come in runs, and slices are far quicker than indices."""
    edges = np.flatnonzero(np.diff(places, prepend=-2, append=-2) != 1).tolist()
    runs = [(slice(i, j), slice(places[i], places[i] + j - i)) for i, j in itertools.pairwise(edges)]
    for (rows, to_rows), (columns, to_columns) in itertools.combinations_with_replacement(runs, 2):
        target[to_rows, to_columns] = triangle[rows, columns]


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
    """`paths` are sorted, and none starts another. Subtrees that are the same as in `earlier` are kept."""

    def __init__(self, paths: Sequence[str], leaves: Sequence[Leaf], earlier: TreeQR | None = None):
        known = {} if earlier is None else {f.children: f for f in earlier.fronts if f.children}

        def subtree(start: int, end: int) -> Front:
            if end - start == 1:
                return leaves[start]
            common = os.path.commonprefix([paths[start], paths[end - 1]])
            middle = bisect.bisect_left(paths, common + "1", start, end)
            children = subtree(start, middle), subtree(middle, end)
            return known.get(children) or Node(*children)

        self.leaves, self.root = leaves, subtree(0, len(leaves))
        self.fronts: list[Front] = list(self.root.fronts())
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

    def solution(self) -> list[Array]:
        return self._downward({front: front.top[:, -1:] for front in self.fronts})

    def solve_normal(self, sides: Sequence[Array]) -> list[Array]:
        waiting, projected = dict[Front, Array](zip(self.leaves, sides, strict=True)), {}
        for front in self.fronts:
            own = front.own
            if isinstance(front, Node):
                side = np.zeros((own + len(front.kept), sides[0].shape[1]))
                for child, places in zip(front.children, front.places, strict=True):
                    side[places] += waiting.pop(child)
            else:
                side = waiting[front]
            projected[front] = lapack.dtrtrs(front.top[:, :own], side[:own], trans=1)[0] if own else side[:0]
            waiting[front] = side[own:] - front.top[:, own:-1].T @ projected[front]
        return self._downward(projected)

    def _downward(self, projected: dict[Front, Array]) -> list[Array]:
        found = {self.root: projected[self.root][:0]}
        for front in reversed(self.fronts):
            own, unknowns = front.own, found[front]
            if own:
                side = projected[front] - front.top[:, own:-1] @ unknowns
                unknowns = np.concatenate([lapack.dtrtrs(front.top[:, :own], side)[0], unknowns])
            found[front] = unknowns
            if isinstance(front, Node):
                found.update(zip(front.children, (unknowns[places] for places in front.places), strict=True))
        return [found[leaf] for leaf in self.leaves]
