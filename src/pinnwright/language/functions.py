"""The language's operators and functions, on scalars (nodes) and vectors (NumPy arrays of nodes)."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnwright import limits
from pinnwright.errors import ProblemError
from pinnwright.geometry.shapes import Shape
from pinnwright.language import nodes
from pinnwright.language.allowance import OPERAND, spend
from pinnwright.language.calculus import derivative
from pinnwright.language.complexes import conjugate, is_complex, parts_of
from pinnwright.language.nodes import ONE, TESTS, ZERO, Node, add, choose, compare, multiply

Value = Any  # a Node, an array of nodes, a Shape, a Sheet or a file's name


def numeric(value: Value) -> Value:
    """The value as a number or an array of numbers; a test counts as 1 or 0."""
    if isinstance(value, Node):
        return choose("where", value, ONE, ZERO) if value.op in TESTS else value
    if isinstance(value, np.ndarray):
        return np.frompyfunc(numeric, 1, 1)(value)
    if isinstance(value, Shape):
        raise ProblemError("a shape is not a number. Use inside(shape) to test for it.")
    if isinstance(value, str):
        raise ProblemError("text in quotes is not allowed here.")
    raise ProblemError("a table is a function. Call it with its arguments, as in g(x).")


def scalar(value: Value) -> Node:
    value = numeric(value)
    if isinstance(value, np.ndarray) and value.size != 1:
        raise ProblemError(f"it has {value.size} components where one number is needed.")
    return value if isinstance(value, Node) else value.item()


def test(value: Value) -> Node:
    if not (isinstance(value, Node) and value.op in TESTS):
        raise ProblemError("a test such as `x < 1` is needed here.")
    return value


def _array(value: Value, *ranks: int) -> np.ndarray:
    value = np.asarray(numeric(value))
    if value.ndim not in ranks:
        raise ProblemError(f"it needs {' or '.join(('a number', 'a vector', 'a matrix')[r] for r in ranks)}.")
    return value


def elementwise(function: Callable[..., Node], *values: Value, convert: bool = True) -> Value:
    values = tuple(map(numeric, values)) if convert else values
    if not any(isinstance(value, np.ndarray) for value in values):
        return function(*values)
    shapes = {np.shape(value) for value in values} - {()}
    if len(shapes) > 1:
        raise ProblemError(
            f"the sizes {' and '.join(map(str, sorted(shapes)))} do not match: the lengths differ."
        )
    return np.array([function(*items) for items in np.broadcast(*values)]).reshape(shapes.pop())


def product(*factors: Node) -> Node:
    """A product, with its exponentials merged, so that exp(-x^2)*exp(-y^2) is seen as one peak."""
    result = multiply(factors)
    exponents = [factor.args[0] for factor in result.args if result.op == "*" and factor.op == "exp"]
    if len(exponents) < 2:
        return result
    return multiply([*(f for f in result.args if f.op != "exp"), nodes.function("exp", add(exponents))])


def matmul(left: Value, right: Value) -> Value:
    left, right = _array(left, 1, 2), _array(right, 1, 2)
    if left.shape[-1] != len(right):
        raise ProblemError(f"the sizes {left.shape} and {right.shape} do not match.")
    spend(OPERAND * left.size * right.size / len(right))
    columns = right.reshape(len(right), -1).T
    sums = [add(row * column) for row in np.atleast_2d(left) for column in columns]
    return np.array(sums).reshape(left.shape[:-1] + right.shape[1:])[()]


def comparison(sign: str, left: Node, right: Node) -> Node:
    if sign == "!=":
        return nodes.logic("not", [compare("==", left - right)])
    return compare(sign.replace(">", "<"), right - left if ">" in sign else left - right)


def _extreme(sign: int, first: Value, *others: Value) -> Value:
    def pair(a: Node, b: Node) -> Node:
        return choose("join", compare("<", (a - b) * sign), a, b)

    items = [first, *others] if others else _array(first, 1)
    return functools.reduce(functools.partial(elementwise, pair), items)


def _where(condition: Value, yes: Value, no: Value) -> Value:
    def one(condition: Node, yes: Node, no: Node) -> Node:
        return choose("where", test(condition), yes, no)

    return elementwise(one, condition, numeric(yes), numeric(no), convert=False)


def _trace(matrix: Value) -> Node:
    matrix = _array(matrix, 2)
    if len(matrix) != len(matrix.T):
        raise ProblemError("it needs a square matrix.")
    return add(matrix.diagonal())


def _size(node: Node) -> Node:
    return (
        parts_of(node).square_of_size ** 0.5
        if is_complex(node)
        else choose("join", compare("<", node), -node, node)
    )


def _one_argument(function: Callable[[Node], Node]) -> Callable[[Value], Value]:
    return lambda value: elementwise(function, value)


ALGEBRA: dict[str, Callable[..., Value]] = {
    **{name: _one_argument(functools.partial(nodes.function, name)) for name in nodes.FUNCTIONS},
    "atan2": lambda y, x: elementwise(functools.partial(nodes.function, "atan2"), y, x),
    "sqrt": _one_argument(lambda a: a**0.5),
    "abs": _one_argument(_size),
    "sign": _one_argument(
        lambda a: choose("where", compare("<", a), -ONE, choose("where", compare("<=", a), ZERO, ONE))
    ),
    "min": functools.partial(_extreme, 1),
    "max": functools.partial(_extreme, -1),
    "where": _where,
    "sum": lambda vector: add(_array(vector, 0, 1, 2).ravel()),
    "prod": lambda vector: product(*_array(vector, 0, 1, 2).ravel()),
    "dot": matmul,
    "norm": lambda vector: (
        add(parts_of(item).square_of_size for item in _array(vector, 0, 1, 2).ravel()) ** 0.5
    ),
    "trace": _trace,
    "transpose": lambda matrix: _array(matrix, 2).T,
    "real": _one_argument(lambda a: parts_of(a).real),
    "imag": _one_argument(lambda a: parts_of(a).imag),
    "conj": _one_argument(conjugate),
    "arg": _one_argument(lambda a: parts_of(a).angle),
}
YIELDING = frozenset(
    {"transpose", "real", "imag", "conj", "arg", "curl"}
)  # to a user's name of the same spelling


@dataclass(frozen=True)
class VectorCalculus:
    """Vector calculus in the space coordinates. On a sphere, derivatives are tangential."""

    dim: int
    on_sphere: bool = False

    @property
    def position(self) -> np.ndarray:
        return np.array([nodes.coordinate(axis) for axis in range(self.dim)])

    @property
    def normal(self) -> np.ndarray:
        return np.array([nodes.make("normal", value=axis) for axis in range(self.dim)])

    def along(self, node: Node, axis: int) -> Node:
        slope = derivative(node, axis, across_jumps=True)
        if not self.on_sphere or axis >= self.dim:
            return slope
        return slope - nodes.coordinate(axis) * self._radial(node)

    def _radial(self, node: Node) -> Node:
        return add(x * derivative(node, i, across_jumps=True) for i, x in enumerate(self.position))

    def laplace(self, value: Value) -> Value:
        if np.size(value) > 1:
            return elementwise(self.laplace, value)
        node = scalar(value)
        if not self.on_sphere:
            return self.div(self.grad(node))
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
        value = _array(value, 0, 1)
        spend(2 * OPERAND * value.size * self.dim)
        slopes = [self.along(item, axis) for item in value.ravel() for axis in range(self.dim)]
        return np.array(slopes).reshape(*value.shape, self.dim)

    def div(self, vector: Value) -> Value:
        if np.ndim(vector) == 2:
            return np.array([self.div(row) for row in vector])
        vector = np.atleast_1d(_array(vector, *((0, 1) if self.dim == 1 else (1,))))
        if len(vector) != self.dim:
            raise ProblemError(f"`div` needs a vector of {self.dim} components, not {len(vector)}.")
        if any("normal" in item.ops for item in vector):
            raise ProblemError("`normal` exists only on the boundary, so its divergence is not allowed.")
        return add(map(self.along, vector, range(self.dim)))

    def curl(self, value: Value) -> Value:
        """In the plane a vector's is a number, and a number's is a vector."""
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
            "dn": lambda value: matmul(
                self.grad(scalar(value) if np.size(value) == 1 else value), self.normal
            ),
            "curl": self.curl,
            "inside": self.inside,
        }
