"""Vector calculus in the space coordinates: flat, on a sphere, or in a solid of revolution."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pinnwright import limits
from pinnwright.errors import ProblemError
from pinnwright.geometry.shapes import Shape
from pinnwright.language import nodes
from pinnwright.language.allowance import OPERAND, spend
from pinnwright.language.calculus import across_jumps, deferred
from pinnwright.language.functions import Value, elementwise, matmul, of_rank, scalar
from pinnwright.language.nodes import ONE, ZERO, Node, add, compare


@dataclass(frozen=True)
class VectorCalculus:
    """The differential operators of a problem's space.

    On a sphere, derivatives are tangential. With `keeps_fluxes`, those of fluxes are deferred.
    """

    dim: int
    on_sphere: bool = False
    keeps_fluxes: bool = False

    @property
    def position(self) -> np.ndarray:
        return np.array([nodes.coordinate(axis) for axis in range(self.dim)])

    @property
    def normal(self) -> np.ndarray:
        return np.array([nodes.make("normal", value=axis) for axis in range(self.dim)])

    @property
    def identity(self) -> np.ndarray:
        return np.where(np.eye(self.dim), np.array(ONE), np.array(ZERO))

    @property
    def measure(self) -> Node:
        """The true volume that a unit volume of the coordinates stands for."""
        return ONE

    def matmul(self, left: Value, right: Value) -> Value:
        return matmul(left, right)

    def dn(self, value: Value) -> Value:
        return self.matmul(self.grad(scalar(value) if np.size(value) == 1 else value), self.normal)

    def along(self, node: Node, axis: int) -> Node:
        if self.keeps_fluxes:
            return deferred(node, axis)
        slope = across_jumps(node, axis)
        if not self.on_sphere or axis >= self.dim:
            return slope
        return slope - nodes.coordinate(axis) * self._radial(node)

    def _radial(self, node: Node) -> Node:
        return add(x * across_jumps(node, i) for i, x in enumerate(self.position))

    def laplace(self, value: Value) -> Value:
        if np.size(value) > 1:
            return elementwise(self.laplace, value)
        node = scalar(value)
        if not self.on_sphere:
            return self.div(self.grad(node))
        if self.dim - 1 > limits.SPHERE_LAPLACIAN and node.degree:
            raise ProblemError(
                f"on a sphere it has dim² terms, and the limit is {limits.SPHERE_LAPLACIAN} dimensions."
            )
        radial = self._radial(node)  # this form has dim² terms, where div(grad(f)) has dim³
        return VectorCalculus(self.dim).laplace(node) - self._radial(radial) - radial * (self.dim - 2)

    def diff(self, value: Value, *coordinates: Value) -> Value:
        """`diff(f, x, y)`, and `diff(f, x, 2)` for a repeated coordinate."""
        axes: list[int] = []
        for item in map(scalar, coordinates):
            if axes and item.is_number and item.value in (1, 2, 3, 4):
                axes += axes[-1:] * (int(item.value) - 1)
            elif item.op == "coordinate":
                axes.append(item.value)
            else:
                raise ProblemError("`diff` takes an expression and then coordinates, as in diff(f, x, y).")
        if not 0 < len(axes) <= limits.DERIVATIVES:
            raise ProblemError(f"`diff` takes from 1 coordinate to the limit of {limits.DERIVATIVES}.")
        for axis in axes:
            value = elementwise(functools.partial(self.along, axis=axis), value)
        return value

    def grad(self, value: Value) -> np.ndarray:
        value = of_rank(value, 0, 1)
        spend(2 * OPERAND * value.size * self.dim)
        slopes = [self.along(item, axis) for item in value.ravel() for axis in range(self.dim)]
        return np.array(slopes).reshape(*value.shape, self.dim)

    def div(self, vector: Value) -> Value:
        if np.ndim(vector) == 2:
            return np.array([self.div(row) for row in vector])
        ranks = (0, 1) if self.dim == 1 else (1,)
        vector = np.atleast_1d(of_rank(vector, *ranks))
        if len(vector) != self.dim:
            raise ProblemError(f"`div` needs a vector of {self.dim} components, not {len(vector)}.")
        if any("normal" in item.ops for item in vector):
            raise ProblemError("`normal` exists only on the boundary, so its divergence is not allowed.")
        return add(map(self.along, vector, range(self.dim)))

    def curl(self, value: Value) -> Value:
        """Return the curl. In the plane a vector's is a number, and a number's is a vector."""
        slopes = self.grad(value)
        if slopes.shape == (2,):
            return np.array([slopes[1], -slopes[0]])
        if slopes.shape not in ((2, 2), (3, 3)):
            raise ProblemError("`curl` needs a vector with a component for each of two or three axes.")
        turns = slopes - slopes.T
        return turns[1, 0] if self.dim == 2 else turns[[2, 0, 1], [1, 2, 0]]

    def inside(self, shape: Value) -> Node:
        if not isinstance(shape, Shape) or shape.dim != self.dim:
            raise ProblemError(f"`inside` needs a shape of {self.dim} dimensions.")
        return compare("<=", nodes.make("level", self.position, shape))

    @functools.cached_property
    def functions(self) -> dict[str, Callable[..., Value]]:
        return {
            "diff": self.diff,
            "grad": self.grad,
            "div": self.div,
            "laplace": self.laplace,
            "hessian": lambda value: self.grad(self.grad(scalar(value))),
            "dn": self.dn,
            "dot": self.matmul,
            "curl": self.curl,
            "inside": self.inside,
        }


@dataclass(frozen=True)
class Revolved(VectorCalculus):
    """The differential operators of a solid of revolution.

    Nothing varies or moves round the axis. A vector has a component for each coordinate, and a matrix has one more row
    and column, which are the last, for the hoop direction.
    """

    radial: int = 0

    @property
    def radius(self) -> Node:
        return nodes.coordinate(self.radial)

    @property
    def measure(self) -> Node:
        return self.radius * (2 * np.pi)

    @property
    def identity(self) -> np.ndarray:
        return VectorCalculus(self.dim + 1).identity

    def matmul(self, left: Value, right: Value) -> Value:
        if {np.shape(left), np.shape(right)} != {(self.dim,), (self.dim + 1,) * 2}:
            return matmul(left, right)
        return matmul(*(side[: self.dim, : self.dim] if side.ndim == 2 else side for side in (left, right)))

    def grad(self, value: Value) -> np.ndarray:
        if np.ndim(value) != 1:
            return super().grad(value)
        if len(value) != self.dim:
            raise ProblemError(
                f"with `axisymmetric`, a vector that is differentiated has {self.dim} component(s). Write out the "
                "equation of a swirl, or of each species, by itself."
            )
        found = self.identity * ZERO
        found[:-1, :-1], found[-1, -1] = super().grad(value), value[self.radial] / self.radius
        return found

    def div(self, vector: Value) -> Value:
        if np.ndim(vector) < 2 and self.keeps_fluxes:
            return super().div(elementwise(self.radius.__mul__, vector)) / self.radius
        if np.ndim(vector) < 2:
            return super().div(vector) + np.atleast_1d(vector)[self.radial] / self.radius
        if np.shape(vector) != (self.dim + 1,) * 2:
            raise ProblemError(
                f"with `axisymmetric`, `div` needs a matrix of {self.dim + 1} rows, the hoop direction last."
            )
        found = np.array([self.div(row) for row in vector[:-1, :-1]])
        found[self.radial] -= vector[-1, -1] / self.radius
        return found

    def laplace(self, value: Value) -> Value:
        return self.div(self.grad(value))

    def curl(self, value: Value) -> Value:
        """A number stands for a hoop component, with r, the angle and z right-handed."""
        if self.dim != 2:
            raise ProblemError("with `axisymmetric`, `curl` needs both r and the coordinate along the axis.")
        handedness = 1.0 if self.radial else -1.0
        if np.ndim(value):
            slopes = self.grad(value)
            return (slopes[1, 0] - slopes[0, 1]) * handedness
        found = super().curl(value) * handedness
        found[1 - self.radial] += scalar(value) / self.radius
        return found
