"""A sheet as a function: its last column, interpolated linearly in the others."""

from __future__ import annotations

import copy
import itertools
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.errors import ProblemError, quote
from pinnwright.tables.sheet import Sheet

SLACK = 1e-9  # of an argument's range; boundary points land this near to its ends, on either side
OVERSHOOT = 0.01  # of that range: the error of a solution at the loosest tolerance in common use
LARGEST = 1e150  # so that differences and slopes of entries cannot overflow
MOST_LEVELS = 400  # of one argument of scattered rows; with more, they are not readings at set times
KNOT_ROUNDING = 16 * np.finfo(float).eps  # of a knot or a value, with room for the arithmetic that made it
# A bend stands out at this many times the median of those around it. Noise all but never does.
OUTSTANDING = 12.0
AROUND = 41  # knots, over which that median is taken
# Rows by number of arguments. The count of simplices grows so fast that each takes a few seconds.
MOST_ROWS = {2: 250_000, 3: 50_000, 4: 5_000, 5: 1_000, 6: 250}
ARGUMENTS = max(MOST_ROWS)  # a grid cell has 2^n corners, and a triangulation grows faster still
INWARD = 4e-9  # a point just outside the hull moves this part of the way to the centre: 1e-9 of the extent


class Table:
    """Multilinear where the rows fill a grid (in any order), and linear on triangles where they do not."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self._slack = sheet, SLACK
        self.arity = sheet.values.shape[1] - 1
        name = quote(sheet.source)
        if not 1 <= self.arity <= ARGUMENTS:
            raise ProblemError(
                f"A table has 1 to {ARGUMENTS} columns of arguments and then the value, "
                f"but {name} has {self.arity + 1} in all."
            )
        if np.abs(sheet.values).max() > LARGEST:
            raise ProblemError(f"{name} holds a number above {LARGEST:g}, the limit. Use larger units.")
        points, values = _distinct_rows(sheet)
        axes = tuple(np.unique(column) for column in points.T)
        for i, axis in enumerate(axes):
            if len(axis) < 2:
                raise ProblemError(
                    f"{self._argument(i)} of {name} is always {axis[0]:.12g}, so there is nothing to "
                    "interpolate between. Add rows, or remove that column."
                )
        self.ranges = tuple((float(axis[0]), float(axis[-1])) for axis in axes)
        self._axes, shape = axes, tuple(map(len, axes))
        self._interpolant = (
            Grid(axes, values.reshape(shape))
            if math.prod(shape) == len(values)
            else Scattered(points, values, sheet.source)
        )

    def evaluate(self, args: Sequence[Array], derivative: tuple[int, ...] = ()) -> Array:
        """The value at broadcast arguments, or its derivative by the arguments listed in `derivative`.

        Arguments out of range are refused, except under a JAX trace, where they give NaN.
        """
        if len(args) != self.arity:
            raise ProblemError(
                f"The table {quote(self.sheet.source)} has {self.arity + 1} columns, so it takes "
                f"{self.arity} argument{'s' if self.arity > 1 else ''}, not {len(args)}."
            )
        xp = namespace(*args)
        arrays = xp.broadcast_arrays(*(xp.asarray(x, dtype=float) for x in args))
        within = [self._clamp(i, x) for i, x in enumerate(arrays)]
        found = self._interpolant.evaluate(within, derivative)
        for i in range(self.arity) if self._slack > SLACK and not derivative else ():
            found = found + (arrays[i] - within[i]) * self._interpolant.evaluate(within, (i,))
        return found

    @cached_property
    def extended(self) -> Table:
        """Return the table continued a little along its last slopes, for a solution that overshoots its last row."""
        found = copy.copy(self)
        found._slack = OVERSHOOT
        return found

    @property
    def is_scattered(self) -> bool:
        return isinstance(self._interpolant, Scattered)

    def bounds(self, lows: Sequence[Array], highs: Sequence[Array]) -> tuple[Array, Array]:
        """Return bounds of a table on a grid, over the parts of some boxes that it covers."""
        assert isinstance(self._interpolant, Grid)
        ends = np.broadcast_arrays(*map(np.atleast_1d, (*lows, *highs)))
        within = [np.clip(own, *self.ranges[i % self.arity]) for i, own in enumerate(ends)]
        return self._interpolant.bounds(within[: self.arity], within[self.arity :])

    def kinks(self, i: int, most: int = sys.maxsize) -> np.ndarray:
        """The sorted interior values of argument i where the slope changes; empty for scattered rows."""
        return self._interpolant.kinks(i, most) if isinstance(self._interpolant, Grid) else np.empty(0)

    def bends(self, i: int) -> np.ndarray:
        """The same, or for scattered rows the values that they have, if those are few enough to be levels."""
        if isinstance(self._interpolant, Grid):
            return self.kinks(i)
        return levels if len(levels := self._axes[i]) <= MOST_LEVELS else np.empty(0)

    def _clamp(self, i: int, x: Array) -> Array:
        xp = namespace(x)
        low, high = self.ranges[i]
        slack = self._slack * (high - low) + 4 * math.ulp(max(-low, high))
        outside = (x < low - slack) | (x > high + slack)
        try:
            refused = bool(outside.any())
        except TypeError:  # what JAX raises for a tracer
            refused = False
        if refused:
            asked = f"[{float(xp.nanmin(x)):.12g}, {float(xp.nanmax(x)):.12g}]"
            raise ProblemError(
                f"{self._argument(i)} is outside the range of the table {quote(self.sheet.source)}: the "
                f"table covers [{low:.12g}, {high:.12g}], and the range asked is {asked}. "
                "Add rows that cover it, and check that the units agree."
            )
        # `clip` would halve JAX's derivative at the two ends.
        return xp.where(outside, xp.nan, xp.where(x < low, low, xp.where(x > high, high, x)))

    def _argument(self, i: int) -> str:
        names = self.sheet.names
        return f"Argument {quote(names[i]) if names and names[i] else i + 1}"


def _distinct_rows(sheet: Sheet) -> tuple[np.ndarray, np.ndarray]:
    """The points in the order of a grid's entries, and their values. A repeated row counts once."""
    rows = sheet.values[np.lexsort(sheet.values.T[::-1])]
    points, values = rows[:, :-1], rows[:, -1]
    repeats = (points[1:] == points[:-1]).all(axis=1)
    clashes = np.flatnonzero(repeats & (values[1:] != values[:-1]))
    if clashes.size:
        first = clashes[0]
        point = ", ".join(f"{x:.12g}" for x in points[first])
        raise ProblemError(
            f"{quote(sheet.source)} is ambiguous: it gives two values at {point}, {values[first]:.15g} and "
            f"{values[first + 1]:.15g}. Keep one; write a jump with `where`. The value is the last column."
        )
    keep = np.concatenate([[True], ~repeats])
    return points[keep], values[keep]


@dataclass(frozen=True, eq=False)
class Grid:
    """A table whose rows fill a grid, of which a line is the simplest. It is multilinear in each cell."""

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
            reach += slope * (high - low) / 2
            least, most = np.fmax(least, -below), np.fmin(most, above)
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


class Scattered:
    """A table whose rows are scattered, which is linear on the simplices of their Delaunay triangulation."""

    def __init__(self, points: np.ndarray, values: np.ndarray, source: str) -> None:
        from scipy.spatial import Delaunay, QhullError

        count, arity = points.shape
        if count > MOST_ROWS[arity]:
            raise ProblemError(
                f"{quote(source)} has too many scattered rows: {count:,}, and the limit for {arity} "
                f"arguments is {MOST_ROWS[arity]:,}. Keep fewer rows, or give the values on a full grid."
            )
        # Axes are in the user's units, and unscaled they would give slivers for triangles.
        self.centre, self.extent = points.mean(axis=0), np.ptp(points, axis=0)
        self.values, self.source = values, source
        try:
            self.mesh = Delaunay((points - self.centre) / self.extent)
        except (QhullError, ValueError):
            raise ProblemError(
                f"The points of {quote(source)} lie on a line or a plane, so they do not define a function "
                f"of {arity} arguments. Add points, or keep only the arguments and then one value column."
            ) from None

    def evaluate(self, args: Sequence[Array], derivative: tuple[int, ...]) -> np.ndarray:
        try:
            points = np.stack([np.asarray(x).ravel() for x in args], axis=1)
        except TypeError:  # what JAX raises for a tracer
            raise ProblemError(
                f"The scattered table {quote(self.source)} cannot be traced by JAX. Give it on a full grid."
            ) from None
        known = ~np.isnan(points).any(axis=1)
        scaled = np.where(known[:, None], (points - self.centre) / self.extent, 0.0)
        simplex = self._locate(scaled, points)
        corners = self.values[self.mesh.simplices[simplex]]
        transform = self.mesh.transform[simplex]  # barycentric coordinates are T (p - r); r is the last row
        gradient = np.einsum("ni,nij->nj", corners[:, :-1] - corners[:, -1:], transform[:, :-1])
        if not derivative:
            result = corners[:, -1] + np.einsum("nj,nj->n", gradient, scaled - transform[:, -1])
        elif len(derivative) == 1:
            result = gradient[:, derivative[0]] / self.extent[derivative[0]]
        else:
            result = np.zeros(len(points))
        return np.where(known, result, np.nan).reshape(args[0].shape)

    def _locate(self, scaled: np.ndarray, points: np.ndarray) -> np.ndarray:
        simplex = self.mesh.find_simplex(scaled)
        missed = simplex < 0
        simplex[missed] = self.mesh.find_simplex(scaled[missed] * (1 - INWARD))
        if (simplex < 0).any():
            point = ", ".join(f"{x:.12g}" for x in points[np.argmin(simplex)])
            covered = _spans(self.mesh.points * self.extent + self.centre)
            raise ProblemError(
                f"({point}) is outside the convex hull of the points of {quote(self.source)}. The table's "
                f"range is {covered} and the range asked is {_spans(points)}, but its points do not fill "
                "that. Add rows around the edge of the domain, corners included."
            )
        return simplex


def _spans(points: np.ndarray) -> str:
    return " x ".join(f"[{np.nanmin(column):.6g}, {np.nanmax(column):.6g}]" for column in points.T)
