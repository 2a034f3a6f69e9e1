"""Data that are not formulas: Python functions and noisy samples."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pinnwright.arrays import Array, load_jax, own_jax_settings
from pinnwright.errors import ProblemError, quote

SCAN = 4001  # values of an unknown. A march scans at every step, so they are fewer than for data.


def _real(values: Any) -> Array:
    if np.iscomplexobj(values):
        raise ValueError("its values are complex, and only real problems are solved")
    return np.asarray(values, dtype=float)


@dataclass(frozen=True, eq=False)
class PythonFunction:
    """One component of a user's function from (n, d) points to n numbers, vectors or matrices."""

    name: str
    function: Callable[[Array], Array]
    component: tuple[int, ...] = ()

    @cached_property
    def scanned(self) -> Scanned:
        return Scanned(self.name, self.function, self.component)

    @own_jax_settings()
    def whole(self, points: Array) -> Array:
        if "jax" in sys.modules:
            load_jax()  # a function written with jax.numpy would otherwise work in single precision
        try:
            result = _real(self.function(points))
        except Exception as error:
            raise ProblemError(
                f"The function {quote(self.name)} failed on an array of points of shape {points.shape}: "
                f"{type(error).__name__}: {error}"
            ) from error
        if result.ndim and len(result) != len(points):
            raise ProblemError(
                f"The function {quote(self.name)} gave shape {result.shape} for points of shape "
                f"{points.shape}. It takes one point in each row, and returns one value for each."
            )
        result = result if result.ndim else np.full(len(points), result)
        return result[:, 0] if result.shape[1:] == (1,) else result

    @own_jax_settings()
    def evaluate(self, args: list[Array], derivative: tuple[int, ...]) -> Array:
        points = np.column_stack(args)
        if not derivative:
            return self.whole(points)[:, *self.component]
        jax = load_jax()

        def along(function: Callable[[Array], Array], axis: int) -> Callable[[Array], Array]:
            direction = jax.numpy.zeros(points.shape).at[:, axis].set(1)
            return lambda p: jax.jvp(function, (p,), (direction,))[1]

        function = self.function
        for axis in derivative:
            function = along(function, axis)
        try:
            slopes = np.asarray(function(jax.numpy.asarray(points)))
        except Exception as error:
            raise ProblemError(
                f"The function {quote(self.name)} is differentiated, so JAX must be able to trace it. "
                f"Write it with jax.numpy, or as text. ({type(error).__name__})"
            ) from error
        return PythonFunction(self.name, lambda _: slopes).whole(points)[:, *self.component]


class Scanned(PythonFunction):
    """A function of one argument, whose bounds are taken from a fine scan. It is NaN wherever it fails."""

    def evaluate(self, args: list[Array], derivative: tuple[int, ...]) -> Array:
        # A search may look a little beyond the values that the function was written for.
        try:
            return super().evaluate(args, derivative)
        except ProblemError:
            return np.full(len(args[0]), np.nan)

    def bounds(self, lows: Sequence[Array], highs: Sequence[Array]) -> tuple[Array, Array]:
        """Return its least and its largest value in each of some intervals."""
        ends = np.column_stack(np.broadcast_arrays(np.atleast_1d(lows[0]), highs[0]))
        if not np.isfinite(ends).all():
            return np.full(len(ends), -np.inf), np.full(len(ends), np.inf)
        places = np.union1d(np.linspace(ends.min(), ends.max(), SCAN), ends)
        found = np.append(self.evaluate([places], ()), np.nan)
        spans = (np.searchsorted(places, ends) + np.arange(2)).ravel()
        return np.fmin.reduceat(found, spans)[::2], np.fmax.reduceat(found, spans)[::2]


@dataclass(frozen=True, eq=False)
class Samples:
    """A function known only at some points, with noise. Elsewhere it takes the nearest point's value."""

    name: str
    points: Array  # (n, d), distinct
    values: Array

    @staticmethod
    def averaged(name: str, table: Array) -> Samples:
        points, which = np.unique(table[:, :-1], axis=0, return_inverse=True)
        return Samples(name, points, np.bincount(which, table[:, -1]) / np.bincount(which))

    @cached_property
    def _spread(self) -> Array:
        return np.where(np.ptp(self.points, axis=0) > 0, np.ptp(self.points, axis=0), 1)

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.points / self._spread)

    def evaluate(self, args: list[Array], derivative: tuple[int, ...]) -> Array:
        if derivative:
            raise ProblemError(f"The samples in {quote(self.name)} are noisy, and cannot be differentiated.")
        return self.values[self._tree.query(np.column_stack(args) / self._spread)[1]]
