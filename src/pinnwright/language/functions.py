"""The language's operators and functions, on scalars (nodes) and vectors (NumPy arrays of nodes)."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pinnwright.errors import ProblemError
from pinnwright.geometry.shapes import Shape
from pinnwright.language import nodes
from pinnwright.language.allowance import OPERAND, spend
from pinnwright.language.comparisons import is_stepwise
from pinnwright.language.complexes import is_complex, parts_of
from pinnwright.language.nodes import ONE, TESTS, ZERO, Node, add, choose, compare, multiply

MOST_ROWS = 6  # of a matrix whose determinant is written out, with a term for each permutation
Value = Any  # a Node, an array of nodes, a Shape, a Sheet or a file's name
PAST_PI = 1e-6  # the rounding of a π that is typed with seven digits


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


def constant(value: Value) -> Any:
    """The number, or nested list of numbers, that a value stands for."""
    if isinstance(value, np.ndarray):
        return [constant(item) for item in value]
    if not scalar(value).is_number:
        raise ProblemError("a constant is needed here, not something that varies from point to point.")
    return scalar(value).value


def test(value: Value) -> Node:
    if not (isinstance(value, Node) and value.op in TESTS):
        raise ProblemError("a test such as `x < 1` is needed here.")
    return value


def of_rank(value: Value, *ranks: int) -> np.ndarray:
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
    (shape,) = shapes
    return np.array(list(map(function, *(np.broadcast_to(own, shape).flat for own in values)))).reshape(shape)


def product(*factors: Node) -> Node:
    """A product, with its exponentials merged, so that exp(-x^2)*exp(-y^2) is seen as one peak."""
    result = multiply(factors)
    exponents = [factor.args[0] for factor in result.args if factor.op == "exp"]
    if result.op != "*" or len(exponents) < 2:
        return result
    return multiply([*(f for f in result.args if f.op != "exp"), nodes.function("exp", add(exponents))])


def matmul(left: Value, right: Value) -> Value:
    left, right = of_rank(left, 1, 2), of_rank(right, 1, 2)
    if left.shape[-1] != len(right):
        raise ProblemError(f"the sizes {left.shape} and {right.shape} do not match.")
    spend(OPERAND * left.size * right.size / len(right))
    columns = right.reshape(len(right), -1).T
    sums = [add(row * column) for row in np.atleast_2d(left) for column in columns]
    return np.array(sums).reshape(left.shape[:-1] + right.shape[1:])[()]


def comparison(sign: str, left: Node, right: Node) -> Node:
    if sign == "!=":
        return nodes.logic("not", [comparison("==", left, right)])
    if sign in (">", ">="):
        return comparison(sign.replace(">", "<"), right, left)
    level, op = left - right, "==" if sign == "=" else sign
    if op == "==" and is_stepwise(level) and level.ops.isdisjoint({"u", "normal"}):
        return nodes.logic("and", [compare("<=", level), compare("<=", -level)])  # It holds on whole pieces.
    if op == "<" or (ray := _on_a_ray(level)) is None:
        return compare(op, level)
    return ray if op == "==" else nodes.logic("or", [compare("<", level), ray])


def _on_a_ray(level: Node) -> Node | None:
    """Return the test that a level a·atan2(y, x) + b is zero, by straight lines. None for any other level.

    The angle jumps on the negative axis, so no change of its sign shows where such a test holds.
    """
    terms = list(level.terms)
    constant = terms.pop(0).value if len(terms) > 1 and terms[0].is_number else 0.0
    *factors, theta = terms[0].factors
    if len(terms) > 1 or theta.op != "atan2" or not all(own.is_number for own in factors):
        return None
    angle = -constant / math.prod(own.value for own in factors)
    if abs(angle) > math.pi + PAST_PI:
        return None
    (y, x), cosine, sine = theta.args, round(math.cos(angle), 15), round(math.sin(angle), 15)
    return nodes.logic("and", [compare("==", y * cosine - x * sine), compare("<", -x * cosine - y * sine)])


def _extreme(sign: int, first: Value, *others: Value) -> Value:
    def pair(a: Node, b: Node) -> Node:
        return choose("join", compare("<", (a - b) * sign), a, b)

    items = [first, *others] if others else of_rank(first, 1)
    return functools.reduce(functools.partial(elementwise, pair), items)


def _where(condition: Value, yes: Value, no: Value) -> Value:
    def one(condition: Node, yes: Node, no: Node) -> Node:
        return choose("where", test(condition), yes, no)

    return elementwise(one, condition, numeric(yes), numeric(no), convert=False)


def _square(matrix: Value, most_rows: float = np.inf) -> np.ndarray:
    matrix = of_rank(matrix, 2)
    if len(matrix) != len(matrix.T):
        raise ProblemError("it needs a square matrix.")
    if len(matrix) > most_rows:
        raise ProblemError(f"the matrix has {len(matrix)} rows, over the limit of {most_rows}.")
    return matrix


def _cofactor(matrix: np.ndarray, row: int, column: int) -> Node:
    return _determinant(np.delete(np.delete(matrix, row, 0), column, 1)) * (-1) ** (row + column)


def _determinant(matrix: np.ndarray) -> Node:
    return add(own * _cofactor(matrix, 0, j) for j, own in enumerate(matrix[0])) if len(matrix) else ONE


def _inverse(matrix: Value) -> np.ndarray:
    matrix = _square(matrix, MOST_ROWS)
    determinant, each = _determinant(matrix), range(len(matrix))
    return np.array([[_cofactor(matrix, j, i) / determinant for j in each] for i in each])


def _cross(left: Value, right: Value) -> Value:
    """Return the cross product, which in the plane is a number."""
    left, right = of_rank(left, 1), of_rank(right, 1)
    if len(left) != len(right) or len(left) not in (2, 3):
        raise ProblemError("it needs two vectors of two components each, or of three.")
    turns = np.outer(left, right) - np.outer(right, left)
    return turns[0, 1] if len(left) == 2 else turns[[1, 2, 0], [2, 0, 1]]


def absolute(node: Node) -> Node:
    """Return the absolute value."""
    if is_complex(node):
        return parts_of(node).square_of_size ** 0.5
    return choose("join", compare("<", node), -node, node)


def _sign(node: Node) -> Node:
    return choose("where", compare("<", node), -ONE, choose("where", compare("<=", node), ZERO, ONE))


def _components(value: Value) -> np.ndarray:
    return of_rank(value, 0, 1, 2).ravel()


def _norm(vector: Value) -> Node:
    return add(parts_of(item).square_of_size for item in _components(vector)) ** 0.5


def _delta(level: Node) -> Node:
    if level.degree or not level.free or not level.ops.isdisjoint({"dirac", "jump", "normal", "i"}):
        raise ProblemError("`delta` takes a formula in the coordinates, as in delta(x - 1).")
    return nodes.make("dirac", [level])


def _jump(node: Node) -> Node:
    if not node.ops.isdisjoint({"dirac", "jump"}):
        raise ProblemError("`jump` is not allowed of another jump, or of `delta`.")
    return nodes.make("jump", [node])


def pointwise(value: Value) -> Value:
    """The same, if it has a value at each point."""
    value = numeric(value)
    for item in np.ravel(value):
        if "dirac" in item.ops:
            raise ProblemError(
                "`delta` is allowed only in an equation or a condition. Ask for a value at its place."
            )
        if "jump" in item.ops:
            raise ProblemError("`jump` is allowed only in a condition. Ask for the values on either side.")
    return value


def _one_argument(function: Callable[[Node], Node]) -> Callable[[Value], Value]:
    return lambda value: elementwise(function, value)


ALGEBRA: dict[str, Callable[..., Value]] = {
    **{name: _one_argument(functools.partial(nodes.function, name)) for name in nodes.FUNCTIONS},
    "atan2": lambda y, x: elementwise(functools.partial(nodes.function, "atan2"), y, x),
    "sqrt": _one_argument(lambda a: a**0.5),
    "abs": _one_argument(absolute),
    "sign": _one_argument(_sign),
    "min": lambda first, *others: _extreme(1, first, *others),
    "max": lambda first, *others: _extreme(-1, first, *others),
    "where": _where,
    "sum": lambda vector: add(_components(vector)),
    "prod": lambda vector: product(*_components(vector)),
    "dot": matmul,
    "norm": _norm,
    "trace": lambda matrix: add(_square(matrix).diagonal()),
    "det": lambda matrix: _determinant(_square(matrix, MOST_ROWS)),
    "inv": _inverse,
    "cross": _cross,
    "log10": _one_argument(lambda a: nodes.function("log", a) / np.log(10)),
    "transpose": lambda matrix: of_rank(matrix, 2).T,
    "sym": lambda matrix: (_square(matrix) + _square(matrix).T) / 2,
    "real": _one_argument(lambda a: parts_of(a).real),
    "imag": _one_argument(lambda a: parts_of(a).imag),
    "conj": _one_argument(lambda a: parts_of(a).real - nodes.IMAGINARY * parts_of(a).imag),
    "arg": _one_argument(lambda a: parts_of(a).angle),
    "delta": lambda level: product(*map(_delta, _components(level))),
    "jump": _one_argument(_jump),
}
