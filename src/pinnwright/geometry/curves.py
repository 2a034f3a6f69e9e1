"""Curves in the plane, each traced by s from 0 to 1 with the inside of its shape on the left."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.roots import SCAN, TOUCHING, roots


class Curve(ABC):
    """A curve in the plane, with a parameter from 0 to 1."""

    @abstractmethod
    def point(self, s: Array) -> Array: ...

    @abstractmethod
    def tangent(self, s: Array) -> Array:
        """The derivative of `point`."""

    @abstractmethod
    def part(self, start: float, end: float) -> Curve:
        """The stretch between two parameters, reversed if `end` is the smaller."""

    @abstractmethod
    def nearest(self, points: Array) -> Array:
        """For each point, the parameter of a point of the curve that is close to the closest."""

    @abstractmethod
    def height(self, x: Array) -> Array:
        """y at x, on a curve with no vertical tangent between its ends."""

    @abstractmethod
    def turns(self) -> list[float]:
        """The parameters of the vertical tangents."""

    @property
    def ends(self) -> Array:
        return self.point(np.array([0.0, 1.0]))

    def normal(self, s: Array) -> Array:
        tangent = self.tangent(s)
        return tangent[:, ::-1] * [1, -1] / np.hypot(*tangent.T)[:, None]

    def cut(self, parameters: list[float]) -> list[Curve]:
        """The pieces between the parameters. Of two cuts that nearly coincide, the first is made."""
        kept = [0.0, 1.0]
        for s in parameters:
            if min(abs(s - other) for other in kept) > 10 * TOUCHING:
                kept.append(float(s))
        kept.sort()
        return [self] if len(kept) == 2 else list(map(self.part, kept, kept[1:]))


@dataclass(frozen=True, eq=False)
class Segment(Curve):
    """A straight curve."""

    start: Array
    end: Array

    def point(self, s: Array) -> Array:
        return self.start + s[:, None] * (self.end - self.start)

    def tangent(self, s: Array) -> Array:
        return np.repeat([self.end - self.start], len(s), axis=0)

    def part(self, start: float, end: float) -> Curve:
        return Segment(*self.point(np.array([start, end])))

    def nearest(self, points: Array) -> Array:
        along = self.end - self.start
        return ((points - self.start) @ along / (along @ along)).clip(0, 1)

    def height(self, x: Array) -> Array:
        along = self.end - self.start
        return self.start[1] + (x - self.start[0]) * (along[1] / along[0])

    def turns(self) -> list[float]:
        return []


@dataclass(frozen=True, eq=False)
class Arc(Curve):
    """Part of an ellipse whose axes are those of the coordinates, until `shear` times x is added to y."""

    centre: Array
    semi_axes: Array
    start: float = -np.pi
    sweep: float = 2 * np.pi
    shear: float = 0.0

    def _mapped(self, x: Array, y: Array) -> Array:
        """Map points of the unit circle to the ellipse."""
        across = self.semi_axes[0] * x
        return np.column_stack([across, self.semi_axes[1] * y + self.shear * across])

    def point(self, s: Array) -> Array:
        angle = self.start + self.sweep * s
        return self.centre + self._mapped(np.cos(angle), np.sin(angle))

    def tangent(self, s: Array) -> Array:
        angle = self.start + self.sweep * s
        return self.sweep * self._mapped(-np.sin(angle), np.cos(angle))

    def part(self, start: float, end: float) -> Curve:
        return replace(self, start=self.start + self.sweep * start, sweep=self.sweep * (end - start))

    def nearest(self, points: Array) -> Array:
        x, y = (points - self.centre).T
        x, y = x / self.semi_axes[0], (y - self.shear * x) / self.semi_axes[1]
        from_middle = (np.arctan2(y, x) - self.start - self.sweep / 2 + np.pi) % (2 * np.pi) - np.pi
        return (0.5 + from_middle / self.sweep).clip(0, 1)

    def height(self, x: Array) -> Array:
        across = (x - self.centre[0]) / self.semi_axes[0]
        upper = np.sign(np.sin(self.start + self.sweep / 2))
        middle = self.centre[1] + self.shear * (x - self.centre[0])
        return middle + upper * self.semi_axes[1] * np.sqrt(((1 - across) * (1 + across)).clip(0))

    def turns(self) -> list[float]:
        found = (np.pi * np.arange(-1, 2) - self.start) / self.sweep
        return [s for s in found if 0 < s < 1]


@dataclass(frozen=True, eq=False)
class Spline(Curve):
    """Part of a curve that was traced numerically: a SciPy spline from a parameter to the plane."""

    spline: Callable[..., Array]
    start: float = 0.0
    sweep: float = 1.0

    def point(self, s: Array) -> Array:
        return self.spline(self.start + self.sweep * s)

    def tangent(self, s: Array) -> Array:
        return self.sweep * self.spline(self.start + self.sweep * s, nu=1)

    def part(self, start: float, end: float) -> Curve:
        return replace(self, start=self.start + self.sweep * start, sweep=self.sweep * (end - start))

    def nearest(self, points: Array) -> Array:
        s = SCAN[np.linalg.norm(points[:, None] - self.point(SCAN), axis=2).argmin(axis=1)]
        for _ in range(4):  # Gauss-Newton steps
            tangent = self.tangent(s)
            step = ((points - self.point(s)) * tangent).sum(axis=1) / (tangent**2).sum(axis=1)
            s = (s + step).clip(0, 1)
        return s

    def height(self, x: Array) -> Array:
        low, high = np.zeros_like(x), np.ones_like(x)
        rightwards = self.ends[1, 0] > self.ends[0, 0]
        for _ in range(48):  # bisections, down to rounding
            middle = (low + high) / 2
            short = (self.point(middle)[:, 0] < x) == rightwards
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return self.point(low)[:, 1]

    def turns(self) -> list[float]:
        return roots(lambda s: self.tangent(s)[:, 0])
