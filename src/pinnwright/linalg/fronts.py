"""The steps of elimination up a binary tree, for rows that each touch the unknowns of one leaf.

A leaf has unknowns of its own, and shares others with one more leaf. It eliminates its own, and passes on
rows in the shared ones. A node joins what its children pass on, and eliminates what they share.
"""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Iterator

import numpy as np
from scipy.linalg import qr

from pinnwright.arrays import Array
from pinnwright.linalg.dissection import IllConditioned, zeros
from pinnwright.linalg.least_squares import keep_to
from pinnwright.linalg.unlocked import add_square, cholesky_rows, reduce_columns, stacked

DEEPEST = 2**12  # no path is this long
# A larger triangle is not kept for the next fit: it is dear in memory, and seldom unchanged.
KEPT_COLUMNS = 500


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
    rest: Array = None  # the rows that it passes on

    def eliminated(self) -> tuple[Array, Array]:
        """Its `top` and its `rest`."""
        raise NotImplementedError

    def triangle(self) -> Array:
        """Its `rest`, as an upper triangle."""
        return self.rest

    def needs_later(self, child: Front) -> bool:
        """Whether what a child has passed on must stay."""
        return len(child.kept) <= KEPT_COLUMNS

    def factorise(self, deadline: float) -> None:
        """And first those below it that have nothing to pass on."""
        for child in self.children:
            if child.rest is None:
                child.factorise(deadline)
        keep_to(deadline)
        self.top, self.rest = self.eliminated()
        for child in self.children:
            if not self.needs_later(child):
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
        self._is_triangle = False  # its `rest`

    def eliminated(self) -> tuple[Array, Array]:
        own, size = self.own, self.own + len(self.kept) + 1
        top, below = np.zeros((own, size), order="F"), np.zeros((len(self.matrix) - own, size), order="F")
        top[:, :own], top[:, -1] = self.matrix[:own, :own], self.matrix[:own, -1]
        below[:, :own], below[:, -1] = self.matrix[own:, :own], self.matrix[own:, -1]
        below[np.arange(-len(self.kept), 0), np.arange(own, size - 1)] = -1
        reduce_columns(top, below)
        self._is_triangle = False
        return top, below[:, own:].copy("F")

    def triangle(self) -> Array:
        """That is a third of a leaf's work, and a node that squares it has no need of it."""
        if not self._is_triangle:
            size = len(self.kept) + 1
            self.rest, self._is_triangle = stacked(np.zeros((size, size), order="F"), self.rest), True
        return self.rest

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
        self.places: list[Array] = [np.searchsorted(columns, child.kept) for child in self.children]
        self.flops = 2.0 * self.own * len(columns) ** 2

    def eliminated(self) -> tuple[Array, Array]:
        """The two triangles interleave into one, but for the rows that start at what they share."""
        own, size = self.own, self.own + len(self.kept) + 1
        left, right = (child.triangle() for child in self.children)
        here, there = (np.append(places, size - 1) for places in self.places)
        upper, below = zeros(float, (size, size), (own, size))
        _spread(upper, left, here)
        _spread(upper, right[own:, own:], there[own:])
        below[:, there] = right[:own]
        upper = stacked(upper, below, triangular=own)
        return upper[:own].copy("F"), upper[own:, own:].copy("F")


class SquaredNode(Node):
    """It works on the normal equations, and passes on the upper half of their matrix. Raises IllConditioned."""

    def __init__(self, left: Front, right: Front):
        super().__init__(left, right)
        self.flops = ((self.own + len(self.kept)) ** 3 - len(self.kept) ** 3) / 3

    def eliminated(self) -> tuple[Array, Array]:
        own, kept = self.own, len(self.kept) + 1
        top, rest = zeros(float, (own, own + kept), (kept, kept))
        for child, places in zip(self.children, self.places, strict=True):
            normal = child.rest if isinstance(child, SquaredNode) else _squared(child.rest)
            beyond = np.append(places[own:] - own, kept - 1)
            top[:, :own] += normal[:own, :own]
            for columns, to_columns in _runs(beyond):
                top[:, own:][:, to_columns] += normal[:own, own:][:, columns]
            _spread(rest, normal[own:, own:], beyond)
        if not own:
            return top, rest
        if not cholesky_rows(top):
            raise IllConditioned
        add_square(rest, top[:, own:], factor=-1.0)
        return top, rest

    def needs_later(self, child: Front) -> bool:
        """Refinement needs the rows below the squared nodes."""
        return not isinstance(child, SquaredNode) or super().needs_later(child)


def _squared(rows: Array) -> Array:
    """The upper half of their normal matrix."""
    normal = np.zeros((rows.shape[1],) * 2, order="F")
    add_square(normal, rows)
    return normal


def _runs(places: Array) -> list[tuple[slice, slice]]:
    """Where rising places follow each other, and what they are there. Slices are far quicker than indices."""
    edges = np.flatnonzero(np.diff(places, prepend=-2, append=-2) != 1).tolist()
    return [(slice(i, j), slice(places[i], places[i] + j - i)) for i, j in itertools.pairwise(edges)]


def _spread(target: Array, triangle: Array, places: Array) -> None:
    """Add a triangle to these rows and columns."""
    for (rows, to_rows), (columns, to_columns) in itertools.combinations_with_replacement(_runs(places), 2):
        target[to_rows, to_columns] += triangle[rows, columns]
