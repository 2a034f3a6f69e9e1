"""A sheet as a function: its last column, interpolated linearly in the others."""

import copy
import functools
import math
import sys
from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.errors import ProblemError, quote
from pinnwright.tables.grid import Grid
from pinnwright.tables.scattered import MOST_ROWS, Scattered
from pinnwright.tables.sheet import Sheet

ARGUMENTS = max(MOST_ROWS)  # a grid cell has 2^n corners, and a triangulation grows faster still
SLACK = 1e-9  # of an argument's range; boundary points land this near to its ends, on either side
OVERSHOOT = 0.01  # of that range: the error of a solution at the loosest tolerance in common use
LARGEST = 1e150  # so that differences and slopes of entries cannot overflow
MOST_LEVELS = 400  # of one argument of scattered rows; with more, they are not readings at set times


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

    @functools.cached_property
    def extended(self) -> "Table":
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
        return self._interpolant.kinks(i, most)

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
