"""A binary tree of boxes, held in arrays. Its leaves are the tiles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.tiles import BEYOND

LEAF = -1  # in place of the axis along which a box is split
GONE = -2  # likewise, for a box that was merged away


class Touching(NamedTuple):
    """The pairs of tiles that share a face. One of a pair may be BEYOND the root."""

    below: Array
    above: Array
    axes: Array
    lows: Array  # (pairs, d): the corners of the face
    highs: Array
    periods: Array  # across periodic sides, how far the tile above must move to touch


@dataclass(frozen=True, eq=False)
class Tree:
    """A binary tree of boxes, whose leaves are the tiles.

    Boxes keep their numbers as the tree grows. Two trees may give one number to different boxes.
    """

    lows: Array  # (boxes, d)
    highs: Array
    axes: Array  # (boxes,)
    lower: Array  # (boxes,): the lower part of a box that is split. The upper part is the next box
    parents: Array

    @staticmethod
    def of_box(low: Array, high: Array) -> Tree:
        return Tree(low[None], high[None], np.array([LEAF]), np.zeros(1, int), np.zeros(1, int))

    @cached_property
    def tiles(self) -> Array:
        return np.flatnonzero(self.axes == LEAF)

    @cached_property
    def names(self) -> list[bytes]:
        """For each box its corners, under which what is known of it is kept from tree to tree; and b"" for BEYOND."""
        return [*map(np.ndarray.tobytes, np.hstack([self.lows, self.highs])), b""]

    @cached_property
    def widths(self) -> Array:
        return self.highs - self.lows

    def split(self, tiles: Array, axes: Array | int, positions: Array) -> Tree:
        """Return the tree with each of some tiles in two. Their parts are the last boxes, in the same order."""
        lows, highs = self.lows[tiles].repeat(2, axis=0), self.highs[tiles].repeat(2, axis=0)
        pairs = 2 * np.arange(len(tiles))
        highs[pairs, axes] = lows[pairs + 1, axes] = positions
        all_axes, lower = np.append(self.axes, np.full(len(lows), LEAF)), np.pad(self.lower, (0, len(lows)))
        all_axes[tiles], lower[tiles] = axes, len(self.lows) + pairs
        parents = np.append(self.parents, np.repeat(tiles, 2))
        return Tree(np.vstack([self.lows, lows]), np.vstack([self.highs, highs]), all_axes, lower, parents)

    def split_at(self, tiles: Array, positions: Array) -> Tree:
        """Return the tree with each tile cut across every axis on which its row of `positions` is not NaN."""
        tree = self
        for axis in range(self.lows.shape[1]):
            is_cut = ~np.isnan(positions[:, axis])
            first = len(tree.lows)
            tree = tree.split(tiles[is_cut], axis, positions[is_cut, axis])
            tiles = np.append(tiles[~is_cut], np.arange(first, len(tree.lows)))
            positions = np.vstack([positions[~is_cut], positions[is_cut].repeat(2, axis=0)])
        return tree

    def merged(self, boxes: Array) -> Tree:
        """Return the tree with some boxes, whose parts are tiles, made tiles again."""
        axes = self.axes.copy()
        axes[boxes], axes[self.lower[boxes]], axes[self.lower[boxes] + 1] = LEAF, GONE, GONE
        return Tree(self.lows, self.highs, axes, self.lower, self.parents)

    def touching(self, chosen: Array, periodic: Sequence[int] = ()) -> Touching:
        """Every face of the chosen tiles, once. `chosen` has a truth value for each box."""
        found = [self._across(axis, chosen, axis in periodic) for axis in range(self.lows.shape[1])]
        return Touching(*map(np.concatenate, zip(*found, strict=True)))

    def _across(self, axis: int, chosen: Array, is_periodic: bool) -> Touching:
        """Each split's two parts are followed down together, to the pairs of tiles that still touch."""
        lows, highs, tiles = self.lows, self.highs, self.tiles
        below = self.lower[self.axes == axis]
        above = below + 1
        if is_periodic:
            below, above = np.append(below, 0), np.append(above, 0)
        others, pairs = np.arange(lows.shape[1]) != axis, []
        while len(below):
            is_pair = (self.axes[below] == LEAF) & (self.axes[above] == LEAF)
            pairs.append((below[is_pair], above[is_pair]))
            below, above = self._parts(below[~is_pair], above[~is_pair], axis, facing=1)
            above, below = self._parts(above, below, axis, facing=0)
            overlaps = np.minimum(highs[below], highs[above]) > np.maximum(lows[below], lows[above])
            kept = overlaps[:, others].all(axis=1)
            below, above = below[kept], above[kept]
        if not is_periodic:
            first, last = (tiles[ends[tiles, axis] == ends[0, axis]] for ends in (lows, highs))
            pairs += [(np.full(len(first), BEYOND), first), (last, np.full(len(last), BEYOND))]
        below, above = map(np.concatenate, zip(*pairs, strict=True))
        one, other = np.where(below == BEYOND, above, below), np.where(above == BEYOND, below, above)
        kept = chosen[one] | chosen[other]
        below, above, one, other = below[kept], above[kept], one[kept], other[kept]
        low, high = np.maximum(lows[one], lows[other]), np.minimum(highs[one], highs[other])
        low[:, axis] = high[:, axis] = np.where(below == BEYOND, lows[above, axis], highs[below, axis])
        periods = np.where(above == BEYOND, 0.0, high[:, axis] - lows[above, axis])
        return Touching(below, above, np.full(len(below), axis), low, high, periods)

    def _parts(self, boxes: Array, partners: Array, axis: int, facing: int) -> tuple[Array, Array]:
        """The parts of the boxes that face their partners across an axis, and those partners."""
        axes, lower = self.axes[boxes], self.lower[boxes]
        first = np.where(axes == LEAF, boxes, lower + facing * (axes == axis))
        has_two = (axes != LEAF) & (axes != axis)
        return np.append(first, lower[has_two] + 1), np.append(partners, partners[has_two])


def long_axes(widths: Array) -> Array:
    """Return the axes along which each of some boxes is at least about half as wide as along its longest."""
    return widths > widths.max(axis=1, keepdims=True, initial=0) / 2.1
