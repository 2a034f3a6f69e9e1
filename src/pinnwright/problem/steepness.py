"""The length over which one operation of a formula changes.

A formula can only be sharp where the argument of an exponential, a sigmoid, a root, a logarithm or a
high or negative power is steep. That argument is smooth, so its length scale can be read anywhere and
falls steadily towards the feature, however narrow it is.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.calculus import derivative
from pinnwright.language.evaluation import Program, values
from pinnwright.language.nodes import Node
from pinnwright.problem.setting import Frame

FINEST, WIDEST = 1e-9, 3.0  # lengths in unit coordinates: from the narrowest tile to more than the domain
SINGULAR = 1e-5  # a true singularity is followed down to this scale
SIGMOIDS = frozenset({"tanh", "erf", "erfc", "atan", "cosh", "sinh"})
HIGH_POWER = 12  # above this, a power falls away from its largest value as an exponential does


@dataclass(frozen=True, eq=False)
class Steepness:
    """The length over which a function of `argument` changes: the argument's gap to where the function
    varies, over its slope."""

    argument: Node
    frame: Frame
    kind: Literal["exp", "sigmoid", "root"]
    top: float = 0.0  # the largest argument seen

    @property
    def is_root(self) -> bool:
        """Whether the function is singular where its argument vanishes, as a logarithm or a pole is too."""
        return self.kind == "root"

    @cached_property
    def _axes(self) -> list[int]:
        return [axis for axis in range(len(self.frame.origin)) if self.argument.depends_on(axis)]

    @cached_property
    def _program(self) -> Program:
        slopes = [derivative(self.argument, axis) for axis in self._axes]
        return Program.of([self.argument, *slopes, *map(derivative, slopes, self._axes)])

    def _derivatives(self, points: Array) -> tuple[Array, Array, Array]:
        """The argument, and its first and second derivatives along each axis."""
        parts = self._program(self.frame.to_user(points))
        found = np.array([np.broadcast_to(part, len(points)) for part in parts])
        slope, bend = np.zeros((2, *points.shape))
        slope[:, self._axes], bend[:, self._axes] = np.split(found[1:].T, 2, axis=1)
        return found[0], slope * self.frame.scale, bend * self.frame.scale**2

    def slope(self, points: Array) -> Array:
        return self._derivatives(points)[1]

    def _gap(self, value: Array) -> tuple[Array, Array]:
        """How far the argument is past where the function varies, and how much it must change to matter."""
        if self.is_root:
            return value, np.abs(value)
        away = value
        if self.kind == "exp" and self.top > 0:
            away = np.where(value > self.top / 2, np.minimum(value - self.top, 0), value)
        return away, np.abs(away) + 1

    def scales(self, points: Array) -> tuple[Array, Array]:
        """The length scale at each point, and a step towards where it is smallest."""
        with np.errstate(all="ignore"):
            value, slope, bend = self._derivatives(points)
            away, gap = self._gap(value)
            steep = np.linalg.norm(slope, axis=1)
            length = gap / (steep + np.sqrt(gap * np.abs(bend).max(axis=1)))
            step = -slope * (away / steep**2)[:, None]
        if self.is_root:
            length = np.nan_to_num(length, nan=SINGULAR).clip(FINEST, WIDEST) + SINGULAR
        else:
            length = np.nan_to_num(length, nan=WIDEST).clip(FINEST, WIDEST)
        return length, np.nan_to_num(step, posinf=0, neginf=0)

    def __call__(self, points: Array) -> Array:
        return self.scales(points)[0][:, None]

    def along(self, points: Array) -> Array:
        """(n, d): the length scale along each axis."""
        with np.errstate(all="ignore"):
            value, slope, bend = self._derivatives(points)
            gap = self._gap(value)[1][:, None]
            lengths = gap / (np.abs(slope) + np.sqrt(gap * np.abs(bend)))
        lengths = np.nan_to_num(lengths, nan=np.inf)
        return lengths + SINGULAR if self.is_root else lengths


def steepness_of(node: Node, frame: Frame, points: Array) -> Steepness | None:
    """Return the length scale of a node as a function of the place, if it may be sharp."""
    if not node.free or not node.args or not node.ops.isdisjoint({"normal", "u"}):
        return None
    argument, exponent = node.args[0], node.args[-1]
    if node.op in SIGMOIDS:
        return Steepness(argument, frame, "sigmoid")
    if node.op == "exp" or (node.op == "^" and argument.is_number and argument.value > 0):
        argument = argument if node.op == "exp" else exponent * float(np.log(argument.value))
        top = np.nan_to_num(values(argument, frame.to_user(points)), posinf=0).max()
        return Steepness(argument, frame, "exp", float(top))
    if node.exponent > HIGH_POWER:
        top = float(np.nanmax(np.abs(values(argument, frame.to_user(points))))) or 1.0
        return Steepness(((argument / top) ** 2 - 1) * (exponent.value / 2), frame, "exp")
    if node.op == "atan2":
        argument = argument**2 + exponent**2
    elif node.exponent.is_integer():
        if exponent.value > 0 or argument.op == "coordinate":  # 1/r at an axis leaves the solution smooth
            return None
    elif node.op not in ("^", "log"):
        return None
    if not argument.ops.isdisjoint({"exp", "cosh", "sinh", "call"}):
        return None
    return Steepness(argument, frame, "root")
