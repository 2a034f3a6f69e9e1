"""Multilinear interpolation on a full grid, of which a line is the simplest."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array, namespace

KNOT_ROUNDING = 16 * np.finfo(float).eps  # of a knot or a value, with room for the arithmetic that made it
# A bend stands out at this many times the median of those around it. Noise all but never does.
OUTSTANDING = 12.0
AROUND = 41  # knots, over which that median is taken


@dataclass(frozen=True, eq=False)
class Grid:
    """A table whose rows fill a grid."""

    axes: tuple[np.ndarray, ...]  # each increasing, with at least two knots
    values: np.ndarray  # one dimension for each axis

    def evaluate(self, args: Sequence[Array], derivative: tuple[int, ...]) -> Array:
        """The value or a derivative at arguments within the axes. At a knot, the slope is the next cell's."""
        xp = namespace(*args)
        if len(set(derivative)) < len(derivative):
            return xp.zeros_like(args[0])
        cells, weights = [], []
        for i, (axis, x) in enumerate(zip(self.axes, args, strict=True)):
            knots = xp.asarray(axis)
            cell = xp.clip(xp.searchsorted(knots, x, side="right") - 1, 0, len(axis) - 2)
            step = knots[cell + 1] - knots[cell]
            fraction = (x - knots[cell]) / step
            cells.append(cell)
            weights.append((-1 / step, 1 / step) if i in derivative else (1 - fraction, fraction))
        values = xp.asarray(self.values)
        total = xp.zeros_like(args[0])
        for corner in itertools.product((0, 1), repeat=len(cells)):
            term = values[tuple(cell + side for cell, side in zip(cells, corner, strict=True))]
            for weight, side in zip(weights, corner, strict=True):
                term = term * weight[side]
            total = total + term
        return total

    def bounds(
        self, lows: Sequence[np.ndarray], highs: Sequence[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a lower and an upper bound on each of some boxes within the axes.

        They are the value at the middle, less and plus what the steepest slope along each axis can add. Neither passes
        the entries of the rows that the box spans.
        """
        middle = self.evaluate([(low + high) / 2 for low, high in zip(lows, highs, strict=True)], ())
        reach, least, most = 0.0, -np.inf, np.inf
        for knots, rows, low, high in zip(self.axes, self._by_interval, lows, highs, strict=True):
            ends = np.searchsorted(knots[1:-1], np.column_stack([low, high]), "right") + np.arange(2)
            spans, which = np.unique(ends, axis=0, return_inverse=True)
            slope, below, above = np.maximum.reduceat(rows, spans.ravel())[::2][which.ravel()].T
            reach, least, most = (
                reach + slope * (high - low) / 2,
                np.fmax(least, -below),
                np.fmin(most, above),
            )
        return np.maximum(middle - reach, least), np.minimum(middle + reach, most)

    @cached_property
    def _by_interval(self) -> list[np.ndarray]:
        """Return for each axis the steepest slope, minus the least entry and the largest one between each two knots.

        A last row is padding.
        """
        found = []
        for i, knots in enumerate(self.axes):
            values = np.moveaxis(self.values, i, 0).reshape(len(knots), -1)
            slopes = np.abs(np.diff(values, axis=0)).max(axis=1) / np.diff(knots)
            ends = np.hstack([values[:-1], values[1:]])
            found.append(
                np.pad(np.column_stack([slopes, -ends.min(axis=1), ends.max(axis=1)]), ((0, 1), (0, 0)))
            )
        return found

    def kinks(self, i: int, most: int) -> np.ndarray:
        """The interior knots of axis i where some slope changes by more than rounding explains.

        If there are more than `most`, those that stand out from the knots around them. The others are a smooth
        curve or noise, either of which any points see.
        """
        knots = self.axes[i]
        values = np.moveaxis(self.values, i, 0).reshape(len(knots), -1)
        steps = np.diff(knots)[:, None]
        slopes = np.diff(values, axis=0) / steps
        noise = KNOT_ROUNDING * (np.abs(values).max() + np.abs(slopes) * np.abs(knots).max()) / steps
        bends = np.abs(np.diff(slopes, axis=0))
        is_kink = bends > noise[1:] + noise[:-1]
        if is_kink.any(axis=1).sum() > most:
            from scipy.ndimage import median_filter

            is_kink &= bends > OUTSTANDING * median_filter(bends, (AROUND, 1), mode="mirror")
        return knots[1:-1][is_kink.any(axis=1)]
