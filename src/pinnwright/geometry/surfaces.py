"""Smooth surfaces as zero sets, and what slicing a box needs of them. In the plane they are curves."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.implicit import Implicit

GRAZE = 1e-13  # a surface that enters a box by less than this only touches it
SAMPLES = 17  # along a line, among which a function with no formula for its roots must change sign
BOX_SAMPLES = 7  # the same along each axis of a box
TRACES_KEPT = 64  # of quadrics on planes; each tile along a curve asks for the same few
ROOT_STEPS = 16  # of the Illinois method, which gains more than a digit with each
DIFFERENCE = 1e-7  # the step for the slopes of a surface that has no formula for them


def grid(low: Array, high: Array, count: int) -> Array:
    """Points of a box, its corners included, with `count` along each axis on which it has a width."""
    return low + (high - low) * _unit_grid(tuple(np.where(high > low, count, 1).tolist()))


@functools.cache
def _unit_grid(counts: tuple[int, ...]) -> Array:
    return np.indices(counts).reshape(len(counts), -1).T / np.maximum(np.array(counts) - 1, 1)


def placed(points: Array, axis: int, values: Array | float) -> Array:
    """A copy of the points with one coordinate replaced."""
    points = points.copy()
    points[:, axis] = values
    return points


class Surface(ABC):
    """The zero set of a function, which may cut tiles."""

    last_step = 1e-16  # the search for a root ends with one this short
    has_outline = True  # whether rules are cut where it folds over, which takes a search within a search

    @abstractmethod
    def values(self, points: Array) -> Array:
        """(n,): zero on the surface. The sign tells its sides apart."""

    def slopes(self, points: Array) -> Array:
        """(n, d): the gradient of the values."""
        steps = DIFFERENCE * np.eye(points.shape[1])
        around = points + np.array([steps, -steps])[:, :, None]
        ahead, behind = self.values(around.reshape(-1, points.shape[1])).reshape(around.shape[:-1])
        return (ahead - behind).T / (2 * DIFFERENCE)

    def depends_on(self, axis: int) -> bool:
        return True

    def crosses(self, low: Array, high: Array) -> bool:
        values = self.values(grid(low, high, BOX_SAMPLES))
        return bool((values > 0).any() and (values < 0).any())

    def roots(self, feet: Array, axis: int, low: float, high: float) -> Array:
        """(n, k): where the line along the axis through each foot meets the surface, rising; NaN for none."""
        stops = np.linspace(low, high, SAMPLES)
        lines = placed(np.repeat(feet, SAMPLES, axis=0), axis, np.tile(stops, len(feet)))
        values = self.values(lines).reshape(len(feet), SAMPLES)
        changes = ((values[:, :-1] > 0) != (values[:, 1:] > 0)) & np.isfinite(np.diff(values))
        line, step = np.nonzero(changes)
        a, at_a = stops[step], values[line, step]
        b, at_b = stops[step + 1], values[line, step + 1]
        for _ in range(ROOT_STEPS if len(line) else 0):
            c = np.where(at_a == at_b, b, b - at_b * (b - a) / (at_b - at_a + 1e-300))
            if not (np.abs(c - b) > self.last_step).any():
                break
            at_c = self.values(placed(feet[line], axis, c))
            same = (at_c > 0) == (at_b > 0)
            a, at_a = np.where(same, a, b), np.where(same, at_a / 2, at_b)
            b, at_b = c, at_c
        found = np.full((len(feet), max(1, changes.sum(axis=1).max(initial=0))), np.nan)
        found[line, np.cumsum(changes, axis=1)[line, step] - 1] = b
        return found

    def cuts(self, low: Array, high: Array, axis: int) -> list[float]:
        """Where it crosses a box that is a segment along the axis."""
        if not (self.depends_on(axis) and self.crosses(low, high)):
            return []
        start, end = low[axis], high[axis]
        return [at for at in self.roots(low[None], axis, start, end)[0].tolist() if start < at < end]

    def crossings(self, starts: Array, ends: Array) -> Array:
        """Return where it crosses some segments whose ends lie on either side. That is exact for a quadric."""
        before, after = self.values(starts), self.values(ends)
        bend = 2 * (before + after) - 4 * self.values((starts + ends) / 2)
        slope = after - before - bend
        root = np.sqrt((slope**2 - 4 * bend * before).clip(0)) + 1e-300
        shares = -2 * before / (slope - np.sign(before) * root)
        return starts + (ends - starts) * shares.clip(0, 1)[:, None]

    def turning(self, axis: int) -> Surface:
        """Where the slope along an axis is zero."""
        return _ZeroSet(lambda points: self.slopes(points)[:, axis])

    def moved(self, shift: Array) -> Surface:
        return _ZeroSet(lambda points: self.values(points - shift))


@dataclass(frozen=True, eq=False)
class Quadric(Surface):
    """The zero set of y·(square y) + linear·y + constant, with y = x - origin."""

    origin: Array
    square: Array  # (d, d), symmetric
    linear: Array
    constant: float

    @staticmethod
    def plane(point: Array, normal: Array) -> Quadric:
        return Quadric(point, np.zeros((len(point),) * 2), normal, 0.0)

    @staticmethod
    def across(axis: int, position: float, dim: int) -> Quadric:
        """The plane on which one coordinate is fixed."""
        normal = np.eye(dim)[axis]
        return Quadric.plane(position * normal, normal)

    @functools.cached_property
    def is_flat(self) -> bool:
        return not self.square.any()

    @functools.cached_property
    def axes(self) -> list[int]:
        """The coordinates that it depends on."""
        return np.flatnonzero((self.linear != 0) | self.square.any(axis=0)).tolist()

    def depends_on(self, axis: int) -> bool:
        return axis in self.axes

    def values(self, points: Array) -> Array:
        y = points - self.origin
        plane = y @ self.linear + self.constant
        return plane if self.is_flat else plane + np.einsum("ij,ij->i", y @ self.square, y)

    def slopes(self, points: Array) -> Array:
        return 2 * (points - self.origin) @ self.square + self.linear

    def crosses(self, low: Array, high: Array) -> bool:
        """Say whether it crosses a box. That is exact without mixed terms; with them it may also say yes of a box that
        is only near.
        """
        y, half = (low + high) / 2 - self.origin, (high - low) / 2
        slope = 2 * y @ self.square + self.linear
        least = most = float(y @ (slope + self.linear)) / 2 + self.constant
        # Plain floats are several times quicker than arrays of two or three numbers, and this is called very often.
        rates, bends, reaches = slope.tolist(), self.square.diagonal().tolist(), half.tolist()
        for rate, bend, reach in zip(rates, bends, reaches, strict=True):
            turn = min(max(-rate / (2 * bend), -reach), reach) if bend else reach
            changes = [step * (rate + bend * step) for step in (-reach, reach, turn)]
            least = least + min(changes) + GRAZE * abs(rate)
            most = most + max(changes) - GRAZE * abs(rate)
        slack = 0.0 if self._mixed is None else half @ self._mixed @ half
        return bool(least - slack < 0 < most + slack)

    @functools.cached_property
    def _mixed(self) -> Array | None:
        sizes = np.abs(self.square - np.diag(self.square.diagonal()))
        return sizes if sizes.any() else None

    def roots(self, feet: Array, axis: int, low: float, high: float) -> Array:
        """Return the roots along an axis, which may lie outside the range."""
        feet = placed(feet, axis, self.origin[axis])
        a, b, c = self.square[axis, axis], self.slopes(feet)[:, axis], self.values(feet)
        if not a:
            return (self.origin[axis] - c / b)[:, None]
        far = -(b + np.copysign(np.sqrt(b * b - 4 * a * c), b)) / 2
        return self.origin[axis] + np.sort(np.column_stack([far / a, c / far]), axis=1)

    def cuts(self, low: Array, high: Array, axis: int) -> list[float]:
        """In plain floats, as `crosses` is."""
        y, origin = low - self.origin, self.origin.item(axis)
        y[axis] = 0
        bent = self.square @ y
        a, b = self.square.item(axis, axis), 2 * bent.item(axis) + self.linear.item(axis)
        c = float(y @ (bent + self.linear) + self.constant)
        if b * b <= 4 * a * c:
            return []
        far = -(b + math.copysign(math.sqrt(b * b - 4 * a * c), b)) / 2
        roots = (origin + c / far, origin + far / a) if a else (origin - c / b,)
        found = [at for at in roots if low.item(axis) < at < high.item(axis)]
        return found if found and self.crosses(low, high) else []

    @functools.cached_property
    def diagonals(self) -> tuple[Quadric, ...]:
        """In the plane, the lines on which its normal is diagonal. Between them it is a gentle graph over one axis."""
        if self.is_flat or len(self.origin) != 2:
            return ()
        x, y = self.turning(0), self.turning(1)
        lines = ((x.linear + sign * y.linear, x.constant + sign * y.constant) for sign in (1, -1))
        return tuple(Quadric(x.origin, x.square, *line) for line in lines)

    def turning(self, axis: int) -> Quadric:
        return Quadric(self.origin, 0 * self.square, 2 * self.square[axis], self.linear[axis])

    def moved(self, shift: Array) -> Quadric:
        return replace(self, origin=self.origin + shift)

    @functools.lru_cache(TRACES_KEPT)  # noqa: B019
    def on(self, plane: Quadric, axis: int) -> Quadric:
        """Return its values on a plane, as a function of the other coordinates."""
        height = (plane.constant + plane.linear @ (self.origin - plane.origin)) / -plane.linear[axis]
        onto = np.eye(len(self.origin))
        onto[axis] -= plane.linear / plane.linear[axis]
        linear = (2 * height * self.square[axis] + self.linear) @ onto
        constant = height * (height * self.square[axis, axis] + self.linear[axis]) + self.constant
        return Quadric(self.origin, onto.T @ self.square @ onto, linear, constant)

    @functools.cached_property
    def ellipse(self) -> tuple[Array, Array] | None:
        """Return the centre of an ellipsoid or a cylinder and the half-widths of its box, which are infinite along a
        cylinder.
        """
        square, linear = self.square[np.ix_(self.axes, self.axes)], self.linear[self.axes]
        bends = np.linalg.eigvalsh(square)
        if not bends[0] * bends[-1] > 1e-14 * np.abs(bends).max() ** 2:
            return None
        shift = np.linalg.solve(square, -linear / 2)
        squares = (shift @ square @ shift - self.constant) * np.linalg.inv(square).diagonal()
        centre, radii = self.origin.copy(), np.full(len(self.origin), np.inf)
        centre[self.axes] += shift
        radii[self.axes] = np.sqrt(squares.clip(0))
        return centre, radii

    def dividers(self, low: Array, high: Array) -> list[Quadric]:
        """The planes through an ellipse's centre on which it fills a box, and so cuts its outside in two."""
        if self.ellipse is None:
            return []
        centre, found = self.ellipse[0], []
        for axis in self.axes:
            if low[axis] + GRAZE < centre[axis] < high[axis] - GRAZE:
                section = placed(grid(low, high, 2), axis, centre[axis])
                if (self.values(section) * self.square[axis, axis] <= 0).all():
                    found.append(Quadric.across(axis, centre[axis], len(low)))
        return found


@dataclass(frozen=True, eq=False)
class Contour(Surface):
    """The zero set of any smooth formula."""

    implicit: Implicit

    def values(self, points: Array) -> Array:
        return self.implicit.value_and_gradient(points)[0]

    def slopes(self, points: Array) -> Array:
        return self.implicit.value_and_gradient(points)[1]

    def crosses(self, low: Array, high: Array) -> bool:
        """Say whether it crosses a box, or may pass between the samples there."""
        values, slopes = self.implicit.value_and_gradient(grid(low, high, BOX_SAMPLES))
        reach = np.abs(slopes) @ (high - low) / (2 * BOX_SAMPLES - 2)
        return bool((values + reach > 0).any() and (values - reach < 0).any())


@dataclass(frozen=True, eq=False)
class _ZeroSet(Surface):
    function: Callable[[Array], Array]

    def values(self, points: Array) -> Array:
        return self.function(points)


@dataclass(frozen=True, eq=False)
class _Trace(Surface):
    """One surface's values on the first or last sheet of another; NaN where that has none."""

    surface: Surface
    carrier: Surface
    axis: int
    span: tuple[float, float]
    sheet: int
    last_step = 1e-12  # each value is a search of its own, and a misplaced kink costs only the square of this

    @property
    def has_outline(self) -> bool:  # type: ignore[override]
        return self.surface.has_outline and self.carrier.has_outline

    def depends_on(self, axis: int) -> bool:
        return axis != self.axis

    def values(self, points: Array) -> Array:
        heights = self.carrier.roots(points, self.axis, *self.span)[:, self.sheet]
        found, known = np.full(len(points), np.nan), np.isfinite(heights)
        found[known] = self.surface.values(placed(points[known], self.axis, heights[known]))
        return found


def meeting(surface: Surface, carrier: Surface, axis: int, span: tuple[float, float]) -> list[Surface]:
    """Where two surfaces meet, seen along an axis: surfaces that do not depend on that coordinate."""
    if not (surface.depends_on(axis) and carrier.depends_on(axis)):
        return [] if surface.depends_on(axis) else [surface]
    if isinstance(surface, Quadric) and isinstance(carrier, Quadric):
        if carrier.is_flat or surface.is_flat:
            return [surface.on(carrier, axis) if carrier.is_flat else carrier.on(surface, axis)]
        # Two balls meet on a plane, which a multiple of one less the other gives.
        ratio = surface.square[axis, axis] / (carrier.square[axis, axis] or np.inf)
        if np.allclose(surface.square, ratio * carrier.square, rtol=1e-12, atol=0):
            here = surface.origin[None]
            slope = surface.linear - ratio * carrier.slopes(here)[0]
            value = surface.constant - ratio * carrier.values(here)[0]
            return meeting(Quadric(surface.origin, 0 * surface.square, slope, value), carrier, axis, span)
    elif isinstance(surface, Quadric):  # whose roots have a formula
        surface, carrier = carrier, surface
    two_sheets = isinstance(carrier, Quadric) and not carrier.is_flat
    return [_Trace(surface, carrier, axis, span, sheet) for sheet in ((0, -1) if two_sheets else (0,))]


def sides_of(surfaces: tuple[Surface, ...], points: Array) -> Array:
    """For each point, a whole number whose bit i says that it is on the positive side of surface i."""
    codes = np.zeros(len(points), int)
    for bit, surface in enumerate(surfaces):
        codes += (surface.values(points) > 0) << bit
    return codes
