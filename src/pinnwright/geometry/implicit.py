"""The set where a smooth function is negative, for interfaces that are no box, ball or polygon."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.geometry.curves import Curve, Spline
from pinnwright.geometry.patches import Patch, Placed
from pinnwright.geometry.shapes import Primitive, Shape

REACH = 1.05  # the function is looked at this far out, in a domain that fills [-1, 1]
TRACING_GRID = 256
SPLINE_NODES = 600  # a quintic spline through this many is exact to about 1e-13 on a gentle curve
SPLINE_MISS = 1e-9  # a spline that strays further between its nodes has met a corner
NEWTON_STEPS = 12


@dataclass(frozen=True, eq=False)
class Implicit(Primitive):
    """A shape that is given by the sign of a function.

    `function` maps the user's points to its value and gradient; the shape is in unit coordinates.
    """

    function: Callable[[Array], list[Array]]
    origin: Array
    scale: Array
    traced: list[Curve] = field(default_factory=list, init=False, repr=False)

    def value_and_gradient(self, points: Array) -> tuple[Array, Array]:
        xp = namespace(points)
        user = self.origin + self.scale * points
        value, *gradient, _ = xp.broadcast_arrays(*self.function(user), points[:, 0])
        return value, xp.stack(gradient, axis=1) * self.scale

    def level(self, points: Array) -> Array:
        value, gradient = self.value_and_gradient(points)
        return value / namespace(points).sqrt((gradient**2).sum(axis=1) + value**2 + 1e-300)

    @property
    def bounds(self) -> tuple[Array, Array]:
        return np.full(len(self.origin), -REACH), np.full(len(self.origin), REACH)

    def in_frame(self, origin: Array, scale: Array) -> Shape:
        return Implicit(self.function, self.origin + self.scale * origin, self.scale * scale)

    def project(self, points: Array, steps: int = NEWTON_STEPS) -> Array:
        """Move points onto the zero set by Newton's method."""
        for _ in range(steps):
            value, gradient = self.value_and_gradient(points)
            step = gradient * (value / (gradient**2).sum(axis=1))[:, None]
            points = points - step
            if not (np.abs(step) > 1e-15).any():
                break
        return points

    def curves(self) -> list[Curve]:
        """Trace the shape's outline. Raises ValueError where the zero set is not a smooth curve."""
        if not self.traced:
            from contourpy import contour_generator

            x, y = np.meshgrid(*[np.linspace(-REACH, REACH, TRACING_GRID)] * 2)
            values = self.value_and_gradient(np.column_stack([x.ravel(), y.ravel()]))[0].reshape(x.shape)
            lines = contour_generator(x, y, np.ma.masked_invalid(values)).lines(0.0)
            self.traced.extend([self._smoothed(line) for line in lines])
        return self.traced

    def _smoothed(self, line: Array) -> Curve:
        from scipy.interpolate import make_interp_spline

        closed = np.allclose(line[0], line[-1])
        even = np.linspace(0, 1, SPLINE_NODES)
        line = np.column_stack([np.interp(even, _progress(line), column) for column in line.T])
        for _ in range(2):  # the second pass spaces the nodes smoothly
            line = self.project(line)
            if closed:
                line[-1] = line[0]
            spline = make_interp_spline(_progress(line), line, k=5, bc_type="periodic" if closed else None)
            line = spline(even)
        midpoints = spline(even[1:] - even[1] / 2)
        if not np.abs(self.level(midpoints)).max() < SPLINE_MISS:
            raise ValueError("the curve is not smooth")
        return Spline(spline)

    def faces(self) -> list[Patch]:
        """The zero set as a graph over the other axes. Raises ValueError where it is not one."""
        dim = len(self.origin)
        slopes = self.value_and_gradient(np.random.default_rng(0).uniform(-1, 1, (500, dim)))[1]
        steady = np.maximum(slopes.min(axis=0), -slopes.max(axis=0))
        axis = int(np.argmax(steady))
        if not steady[axis] > 0:
            raise ValueError("the surface is not a graph")

        def place(cube: Array) -> Placed:
            points = np.insert(2 * cube - 1, axis, 0.0, axis=1)
            for _ in range(NEWTON_STEPS):
                value, gradient = self.value_and_gradient(points)
                points[:, axis] = (points[:, axis] - value / gradient[:, axis]).clip(-REACH, REACH)
            normals = gradient / np.linalg.norm(gradient, axis=1, keepdims=True)
            return Placed(points, 2.0 ** (dim - 1) / np.abs(normals[:, axis]), normals)

        return [Patch(dim - 1, place, flat=False)]


def _progress(line: Array) -> Array:
    """The share of a polyline's length that lies before each of its points."""
    length = np.append(0, np.cumsum(np.linalg.norm(np.diff(line, axis=0), axis=1)))
    return length / length[-1]
