"""Cholesky's method by nested dissection, for a Hermitian matrix whose blocks of unknowns lie in a tree."""

from __future__ import annotations

import bisect
import contextlib
import itertools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from pinnwright.arrays import Array
from pinnwright.linalg.least_squares import keep_to
from pinnwright.linalg.threads import PARALLEL_FLOPS, blas_threads, cores

Blocks = Callable[[int, int], Array]  # the rows of one block in the columns of itself or of a neighbour


class IllConditioned(Exception):
    pass


@dataclass(eq=False)
class _Front:
    """A separator's blocks, and those of the separators above it that its elimination reaches."""

    own: list[int]
    border: list[int]
    children: list[_Front]


class _Panel(NamedTuple):
    """A front's columns of L."""

    own: Array  # among all the unknowns
    border: Array
    diagonal: Array
    below: Array


class Cholesky(NamedTuple):
    panels: list[_Panel]

    def solve(self, sides: Array) -> Array:
        """For (n, k) right-hand sides, which are complex only if the matrix is."""
        found = sides.astype(self.panels[0].diagonal.dtype)
        trtrs = lapack.get_lapack_funcs("trtrs", (found,))
        for own, border, diagonal, below in self.panels:
            found[own] = part = trtrs(diagonal, found[own], lower=True)[0]
            found[border] -= below @ part
        for own, border, diagonal, below in reversed(self.panels):
            side = found[own] - (below.T @ found[border].conj()).conj()
            found[own] = trtrs(diagonal, side, lower=True, trans=2)[0]
        return found


def by_leaves(paths: Sequence[str], sizes: Sequence[int], neighbours: Sequence[set[int]]) -> Dissection:
    """For a block at each leaf. A separator is the smaller of the two rows of leaves that face each other.

    `paths` are sorted, and none starts another.
    """
    fronts: list[_Front] = []

    def dissect(members: list[int]) -> _Front:
        own, children = members, []
        if len(members) > 1:
            common = os.path.commonprefix([paths[members[0]], paths[members[-1]]])
            middle = bisect.bisect_left(members, common + "1", key=paths.__getitem__)
            halves = members[:middle], members[middle:]
            facing = [
                [i for i in one if neighbours[i] & other]
                for one, other in zip(halves, map(set, halves[::-1]), strict=True)
            ]
            own = min(facing, key=lambda some: sum(sizes[i] for i in some))
            children = [dissect(rest) for half in halves if (rest := sorted(set(half) - set(own)))]
        reached = set().union(*(neighbours[i] for i in own), *(child.border for child in children))
        fronts.append(_Front(own, list(reached - set(members)), children))
        return fronts[-1]

    dissect(list(range(len(paths))))
    return Dissection(fronts, sizes, neighbours)


def by_joins(places: Array, sizes: Sequence[int], joins: Array) -> Dissection:
    """For a block at each of (n, d) places and then one at each of (k, 2) joins, which alone couple the places.

    A separator is the joins across a split. In the plane they have far fewer unknowns than a row of leaves.
    """
    count, fronts = len(places), list[_Front]()
    neighbours, weights = [set[int]() for _ in sizes], np.array(sizes[count:])
    for number, pair in enumerate(joins.tolist(), count):
        for leaf in pair:
            neighbours[leaf].add(number)

    def dissect(members: Array, within: Array) -> _Front:
        if len(members) == 1:
            fronts.append(_Front(members.tolist(), list(neighbours[members[0]]), []))
            return fronts[-1]
        ends = np.searchsorted(members, joins[within])
        is_first = _cheapest_cut(places[members], ends, weights[within])
        children = [dissect(members[side], within[side[ends].all(axis=1)]) for side in (is_first, ~is_first)]
        one, other = (set(child.border) for child in children)
        fronts.append(_Front(sorted(one & other), list(one ^ other), children))
        return fronts[-1]

    dissect(np.arange(count), np.arange(len(joins)))
    return Dissection(fronts, sizes, neighbours)


def _cheapest_cut(places: Array, joins: Array, weights: Array) -> Array:
    """Which places come first along some axis, such that few joins are cut and the two sides are even."""
    count, best = len(places), (np.inf, places)
    firsts = np.arange(1, count)
    for ranks in places.argsort(axis=0, kind="stable").argsort(axis=0).T:
        low, high = np.sort(ranks[joins], axis=1).T
        cut = np.cumsum(np.bincount(low, weights, count) - np.bincount(high, weights, count))[:-1]
        costs = cut / (firsts * (count - firsts))
        if costs.min() < best[0]:
            best = costs.min(), ranks <= costs.argmin()
    return best[1]


class Dissection:
    """An order of elimination. `fronts` has children first, and a block lists its later `neighbours`."""

    def __init__(self, fronts: list[_Front], sizes: Sequence[int], neighbours: Sequence[set[int]]):
        self.fronts, self.sizes, self.neighbours = fronts, sizes, neighbours
        self.starts = np.cumsum([0, *sizes])
        place = {block: i for i, block in enumerate(block for front in fronts for block in front.own)}
        for front in fronts:
            front.border.sort(key=place.__getitem__)
        self._ranges = list(itertools.starmap(np.arange, itertools.pairwise(self.starts.tolist())))
        self._columns = [(self._unknowns(front.own), self._unknowns(front.border)) for front in fronts]

    def _unknowns(self, members: list[int]) -> Array:
        return np.concatenate([np.zeros(0, int), *(self._ranges[i] for i in members)])

    @property
    def flops(self) -> float:
        """For a real matrix."""
        return sum((len(own) + len(border)) ** 3 - len(border) ** 3 for own, border in self._columns) / 3

    @property
    def stored(self) -> int:
        """The numbers in a factor."""
        return sum(len(own) * (len(own) + len(border)) for own, border in self._columns)

    @property
    def workspace(self) -> int:
        """The numbers that are held besides while it is made."""
        return 4 * max(len(own) + len(border) for own, border in self._columns) ** 2

    def factorised(self, blocks: Blocks, kind: type, deadline: float = np.inf) -> Cholesky:
        """`kind` is float or complex."""
        potrf = lapack.get_lapack_funcs("potrf", dtype=kind)
        trsm, herk = blas.get_blas_funcs(("trsm", "herk" if kind is complex else "syrk"), dtype=kind)
        updates, panels = dict[_Front, Array](), []
        for front, (own, border) in zip(self.fronts, self._columns, strict=True):
            keep_to(deadline)
            size, reach = len(own), len(border)
            diagonal, below, rest = zeros(kind, (size, size), (reach, size), (reach, reach))
            self._assemble([[diagonal], [below, rest]], front, blocks, updates)
            is_large = size * (size + reach) ** 2 * (4 if kind is complex else 1) > PARALLEL_FLOPS
            with blas_threads(cores()) if is_large else contextlib.nullcontext():
                if size:
                    diagonal, failed = potrf(diagonal, lower=True, overwrite_a=True)
                    if failed:
                        raise IllConditioned
                if below.size:
                    below = trsm(1.0, diagonal, below, side=1, lower=True, trans_a=2, overwrite_b=True)
                    rest = herk(-1.0, below, 1.0, rest, lower=True, overwrite_c=True)
            updates[front] = rest
            if size:
                panels.append(_Panel(own, border, diagonal, below))
        return Cholesky(panels)

    def _assemble(
        self, parts: list[list[Array]], front: _Front, blocks: Blocks, updates: dict[_Front, Array]
    ) -> None:
        """The lower triangle of a front, parted into own and border: its own blocks, and what its children leave."""
        spans = self._spans(front.own), self._spans(front.border)
        for i, columns in spans[0].items():
            for j in (i, *self.neighbours[i]):
                if j in spans[1]:
                    parts[1][0][spans[1][j], columns] = blocks(j, i)
                elif j in spans[0] and spans[0][j].start >= columns.start:
                    parts[0][0][spans[0][j], columns] = blocks(j, i)
        for child in front.children:
            update, theirs = updates.pop(child), self._spans(child.border)
            runs = [(side, *run) for side in (0, 1) for run in _runs(theirs, spans[side])]
            for (a, columns, to_columns), (b, rows, to_rows) in itertools.combinations_with_replacement(
                runs, 2
            ):
                parts[b][a][to_rows, to_columns] += update[rows, columns]

    def _spans(self, members: list[int]) -> dict[int, slice]:
        ends = itertools.accumulate(self.sizes[i] for i in members)
        return {i: slice(end - self.sizes[i], end) for i, end in zip(members, ends, strict=True)}


def _runs(source: dict[int, slice], target: dict[int, slice]) -> list[tuple[slice, slice]]:
    """Where each block that is in both lies, with those that follow each other in both taken as one."""
    runs: list[tuple[slice, slice]] = []
    for block, here in source.items():
        if (there := target.get(block)) is None:
            continue
        if runs and runs[-1][1].stop == there.start:
            last_here, last_there = runs.pop()
            here, there = slice(last_here.start, here.stop), slice(last_there.start, there.stop)
        runs.append((here, there))
    return runs


def zeros(kind: type, *shapes: tuple[int, int]) -> list[Array]:
    """Written at once, which is quicker than the page faults of `np.zeros` are."""
    return [np.full(shape, 0, kind, order="F") for shape in shapes]
