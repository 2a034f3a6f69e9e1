"""A patch's cube cut into panels that are small where something happens, and samples drawn from them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.patches import LOW_DIMENSION, Patch, Placed

VARIATION = 0.85  # a panel is split if a length scale changes across it by more than this share of itself
MOST_PANELS = 5000
NARROWEST = 1e-13  # a panel this narrow is all rounding, and is not split

Lengths = Callable[[Array], Array]  # (n, d) points to (n, j): the local length scale of j features


class Sample(NamedTuple):
    points: Array
    measure: Array  # quadrature weights
    normals: Array  # None inside

    def where(self, chosen: Array) -> Sample:
        return Sample(*(None if part is None else part[chosen] for part in self))


@functools.cache
def _irrational_steps(dim: int) -> Array:
    """Powers of the root of x^(dim+1) = x + 1, the generalised golden ratio."""
    root = 2.0
    for _ in range(40):
        root = (1 + root) ** (1 / (dim + 1))
    return root ** -np.arange(1.0, dim + 1)


def warped(cube: Array) -> Array:
    """Points of the unit cube, moved to crowd at its faces."""
    return np.sin(np.pi / 2 * cube) ** 2


def evenly(count: int, dim: int, rng: np.random.Generator | None = None) -> Array:
    """Points in the unit cube: a randomly shifted Kronecker sequence, or in high dimension random."""
    if dim > LOW_DIMENSION:
        return (rng or np.random.default_rng(0)).random((count, dim))
    shift = 0.37 if rng is None else rng.random(dim)
    sums = shift + np.arange(count)[:, None] * _irrational_steps(dim)
    return sums - np.floor(sums)  # several times quicker than `% 1`


def numbered(counts: Array) -> tuple[Array, Array]:
    """Return each point's panel and its rank within that, given so many points in each panel."""
    panel = np.repeat(np.arange(len(counts)), counts)
    first = np.cumsum(counts) - counts
    return panel, np.arange(len(panel)) - first[panel]


@dataclass(frozen=True, eq=False)
class Panels:
    """Boxes in a cube that is warped as Chebyshev points are: smooth bases need points near the ends."""

    patch: Patch
    low: Array  # (panels, patch.dim)
    size: Array
    complete: bool = True  # False if refinement ran out of panels

    @staticmethod
    def whole(patch: Patch) -> Panels:
        return Panels(patch, np.zeros((1, patch.dim)), np.ones((1, patch.dim)))

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, chosen: Array) -> Panels:
        return Panels(self.patch, self.low[chosen], self.size[chosen])

    def place(self, cube: Array) -> Placed:
        if self.patch.dim > LOW_DIMENSION or not (self.patch.smooth or self.patch.flat):
            return self.patch.place(cube)
        sine, cosine = np.sin(np.pi / 2 * cube), np.cos(np.pi / 2 * cube)
        points, density, normals = self.patch.place(sine**2)
        return Placed(points, density * math.prod((np.pi * sine * cosine).T), normals)

    def split(self, axes: Array) -> Panels:
        """Halve each panel along the axes marked in its row of `axes`."""
        low, size = self.low, self.size.copy()
        for axis in np.flatnonzero(axes.any(axis=0)):
            chosen = axes[:, axis]
            size[chosen, axis] /= 2
            upper = low[chosen]
            upper[:, axis] += size[chosen, axis]
            low = np.concatenate([low, upper])
            size = np.concatenate([size, size[chosen]])
            axes = np.concatenate([axes, axes[chosen]])
        return Panels(self.patch, low, size)

    def refined(self, lengths: Lengths | None) -> Panels:
        """Split until every length scale is roughly constant on every panel."""
        dim = self.patch.dim
        if lengths is None or not 0 < dim <= LOW_DIMENSION:
            return self
        active, done, complete = self, list[Panels](), True
        while len(active):
            axes = active._axes_to_split(lengths)
            if sum(map(len, done)) + (2 ** axes.sum(axis=1)).sum() > MOST_PANELS:
                axes[:], complete = False, False
            more = axes.any(axis=1)
            done.append(active[~more])
            active = active[more].split(axes[more])
        low = np.concatenate([panels.low for panels in done])
        size = np.concatenate([panels.size for panels in done])
        return Panels(self.patch, low, size, complete)

    def _axes_to_split(self, lengths: Lengths) -> Array:
        """For each panel on which a length scale varies too much, the axes along which it varies most."""
        dim = self.patch.dim
        stencil = 0.5 + 0.499 * np.concatenate([np.zeros((1, dim)), np.eye(dim), -np.eye(dim)])
        probes = self.low[:, None] + self.size[:, None] * stencil  # the centre, and just within each face
        points = self.place(probes.reshape(-1, dim)).points
        length = lengths(points).reshape(len(self), len(stencil), -1)
        change = np.abs(length[:, 1:] / length[:, :1] - 1)
        change = np.maximum(change[:, :dim], change[:, dim:])  # (panels, axes, features)
        is_urgent = change.sum(axis=1, keepdims=True) > VARIATION
        is_leading = change >= 0.5 * change.max(axis=1, keepdims=True)
        return (is_urgent & is_leading).any(axis=2) & (self.size > NARROWEST)

    def sample(self, count: float, least: Array = 1, rng: np.random.Generator | None = None) -> Sample:
        """About `count` points spread over the cube, and at least `least` in each panel."""
        dim, volume = self.patch.dim, self.size.prod(axis=1)
        counts = np.ceil(np.maximum(count * volume, least)).astype(int) if dim else np.ones(1, int)
        panel, rank = numbered(counts)
        within = evenly(len(panel), dim, rng)
        if 0 < dim <= LOW_DIMENSION:  # stratify the first axis
            shift = 0.5 if rng is None else rng.uniform(0.1, 0.9)
            within = np.column_stack([(rank + shift) / counts[panel], evenly(len(panel), dim - 1, rng)])
        points, density, normals = self.place(self.low[panel] + self.size[panel] * within)
        return Sample(points, density * (volume / counts)[panel], normals).where(density > 0)


def joined(samples: list[Sample]) -> Sample:
    points, measures, normals = zip(*samples, strict=True)
    together = None if normals[0] is None else np.concatenate(normals)
    return Sample(np.concatenate(points), np.concatenate(measures), together)
