"""Arcs of conics, as rational quadratic Bézier curves: two ends, an apex where their tangents meet, and its weight.

Lines, circles and ellipses are all exact in this form, and an affine map only moves the control points.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.curves import Curve
from pinnwright.geometry.surfaces import Quadric

STEPS = 4  # toward the nearest point; each doubles the digits for a point that is near the curve
AT_END = 1e-6  # of the parameter: a turn so near to an end is at it


def points_of(controls: Array, weights: Array, s: Array) -> tuple[Array, Array]:
    """The points and the tangents of (n, 3, 2) conics, each at its own parameter."""
    s, weights = s[:, None], np.reshape(weights, (-1, 1))
    apex, end = controls[:, 1] - controls[:, 0], controls[:, 2] - controls[:, 0]
    divisor = 1 + 2 * (weights - 1) * s * (1 - s)
    offsets = (2 * weights * s * (1 - s) * apex + s**2 * end) / divisor
    tangents = 2 * (1 - 2 * s) * (weights * apex - (weights - 1) * offsets) + 2 * s * end
    return controls[:, 0] + offsets, tangents / divisor


def nearest_on(controls: Array, weights: Array, points: Array) -> Array:
    """For each conic, the parameter of a point that is close to the closest to its own point."""
    chords = controls[:, 2] - controls[:, 0]
    s = (((points - controls[:, 0]) * chords).sum(axis=1) / (chords**2).sum(axis=1)).clip(0, 1)
    for _ in range(STEPS):
        at, tangents = points_of(controls, weights, s)
        s = (s + ((points - at) * tangents).sum(axis=1) / (tangents**2).sum(axis=1)).clip(0, 1)
    return s


def crossing_of(coordinates: Array, weights: Array, value: Array) -> Array:
    """The parameter at which one coordinate has a value, from its (n, 3) controls, on conics where it is monotone."""
    offsets = (coordinates - value[:, None]) * np.sign(coordinates[:, 2:] - coordinates[:, :1])
    first, middle, last = offsets[:, 0].clip(None, 0), weights * offsets[:, 1], offsets[:, 2].clip(0)
    root = np.sqrt(middle**2 - first * last)
    with np.errstate(all="ignore"):
        found = np.where(middle > 0, -first / (middle + root - first), 1 - last / (root - middle + last))
    return np.nan_to_num(found)


@dataclass(frozen=True, eq=False)
class Conic(Curve):
    """A rational quadratic Bézier curve, which is an arc of a conic."""

    controls: Array  # (3, 2)
    weight: float

    def point(self, s: Array) -> Array:
        return points_of(self.controls[None], self.weight, s)[0]

    def tangent(self, s: Array) -> Array:
        return points_of(self.controls[None], self.weight, s)[1]

    @property
    def ends(self) -> Array:
        return self.controls[::2]

    def part(self, start: float, end: float) -> Conic:
        """Return a part, by the blossom of the curve in homogeneous coordinates.

        The part has a parameter of its own.
        """
        s, t = np.array([[start, start, end], [start, end, end]])
        shares = np.column_stack([(1 - s) * (1 - t), self.weight * (s + t - 2 * s * t), s * t])
        sums = shares.sum(axis=1)
        return Conic(shares / sums[:, None] @ self.controls, float(sums[1] / np.sqrt(sums[0] * sums[2])))

    def nearest(self, points: Array) -> Array:
        return nearest_on(self.controls[None], self.weight, points)

    def height(self, x: Array) -> Array:
        return self.point(crossing_of(self.controls[None, :, 0], self.weight, x))[:, 1]

    def turns(self, axis: int = 0) -> list[float]:
        first, middle, last = self.controls[:, axis]
        before, after = self.weight * (middle - first), self.weight * (last - middle)
        if before * after >= 0:
            return []
        (ratio,) = (own for own in np.roots([after, last - first, before]).real if own > 0)
        return [s for s in [ratio / (1 + ratio)] if AT_END < s < 1 - AT_END]

    @cached_property
    def quadric(self) -> Quadric:
        """Return the conic's implicit equation.

        In barycentric coordinates it is b₁² = 4 w² b₀ b₂. Its slope is about 1.
        """
        start, apex, end = self.controls
        middle, last = np.linalg.inv(np.column_stack([apex - start, end - start]))
        factor = 4 * self.weight**2
        square = np.outer(middle, middle) + factor * np.outer(middle + last, last)
        length = factor * np.linalg.norm(last)
        square = (square + square.T) / (2 * length)
        square[np.abs(square) < 1e-13 * np.abs(square).max()] = 0
        return Quadric(start, square, -factor * last / length, 0.0)
