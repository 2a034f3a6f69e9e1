"""What a call means: one of the language's functions, a table, or a formula or an unknown at a place."""

from __future__ import annotations

import functools
import inspect
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from pinnwright import limits
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.constructors import SHAPES
from pinnwright.geometry.shapes import Shape
from pinnwright.language import functions, nodes
from pinnwright.language.branches import as_a_wave, branch_level, is_a_wave, with_test
from pinnwright.language.calculus import derivative, expanded, smooth_part
from pinnwright.language.data import DRAWN
from pinnwright.language.functions import ALGEBRA, Value, constant, elementwise, scalar
from pinnwright.language.namespace import Namespace
from pinnwright.language.nodes import ZERO, Node
from pinnwright.language.perturbations import unperturbed
from pinnwright.language.questions import QUESTIONS, Place, question
from pinnwright.language.ranges import range_of
from pinnwright.tables import Sheet

ANSWERS = frozenset({"at", "integral", "search", "eigenvalue"})
BRANCHED = frozenset({"sqrt", "norm", "asin", "acos", "atan", "atan2", "arg"})


def call(scope: Namespace, name: str, args: list[Value], named: dict[str, Value]) -> Value:
    """Return the value of a call of a function, a shape or a question."""
    if "mode" in named and scope.eigenvalue:
        mode = constant(named.pop("mode"))
        return elementwise(lambda node: _of_mode(scope, node, mode), call(scope, name, args, named))
    if scope.is_built_in(name, args):
        return _built_in(scope, name, args, named)
    target = scope.lookup(name)
    if name == "identity" and not scope.is_users(name):
        gives_its_size = len(args) == 1 and args[0] is nodes.number(len(target))
        if named or (args and not gives_its_size):
            raise ProblemError("`identity` has the size of the domain's space. Write it with no argument.")
        return target
    if isinstance(target, Sheet):
        if named:
            raise ProblemError(f"the table {quote(name)} takes its arguments in order, with no keywords.")
        return scope.data.call(name, target, args, scope.names)
    items = np.ravel(functions.numeric(target))
    words = set(re.findall(r"\w+", str(scope.let.get(name, ""))))  # a formula may be constant by chance
    varying = {*scope.axes, *scope.unknowns}
    is_constant = all(unperturbed(own).is_number for own in items) and words.isdisjoint(varying)
    if is_constant or all(own.op == "coordinate" for own in items):
        raise ProblemError(f"{quote(name)} is not a function. For a product write {name}*(...).")
    place = _location(scope, args, named)
    return elementwise(lambda node: _at(scope, node, place), target if len(items) > 1 else items[0])


def mod(scope: Namespace, value: Value, period: Value) -> Value:
    return elementwise(lambda node, own: node - own * _floor_of(scope, node / own), value, period)


def _floor_of(scope: Namespace, node: Node) -> Node:
    """Return a floor that knows the whole numbers that it takes on the domain, so that its jumps can be followed."""
    if node.is_number:
        return nodes.floor(node)
    if node.degree or not node.ops.isdisjoint(ANSWERS):
        raise ProblemError("`floor` and `mod` take a formula in the coordinates, and not the unknown.")
    (low,), (high,) = range_of(node, scope.box[:1], scope.box[1:])
    if not np.isfinite(high - low):
        raise ProblemError(
            "`floor` and `mod` need a bounded formula, with no table or Python function in it."
        )
    if high - low > limits.STEPS:
        raise ProblemError(
            f"it jumps {high - low:.0f} times, and the limit is {limits.STEPS:,}. Use its mean instead."
        )
    return nodes.floor(node, (math.floor(low), math.floor(high)))


def _of_mode(scope: Namespace, node: Node, mode: float) -> Node:
    """Replace the unknowns of the first mode, which is meant where none is named, by those of another."""
    if mode not in range(scope.modes):
        raise ProblemError(f"`mode` is a whole number from 0 to {scope.modes - 1}, one less than `count`.")
    count = len(scope.unknowns) * (1 + scope.is_complex)

    def shifted(leaf: Node) -> Node:
        j, axes = leaf.value
        return nodes.unknown(axes, j + count * int(mode)) if j < count else leaf

    return nodes.rewritten(node, "u", shifted)


def _built_in(scope: Namespace, name: str, args: list[Value], named: dict[str, Value]) -> Value:
    if name == "table":
        return scope.data.table(args, named)
    if name in DRAWN:
        return scope.data.drawn(name, args, named)
    if name == "samples":
        scope.require_space()
        return scope.data.samples(args, named, scope.names)
    if name == "polygon" and args and isinstance(args[0], str):
        return SHAPES[name](scope.data.outline(args, named))
    if name in SHAPES:
        numbers = {key: _shape_or_constant(value) for key, value in named.items()}
        shape = _checked_call(name, SHAPES[name], list(map(_shape_or_constant, args)), numbers)
        return scope.on_our_axes(shape)
    if name in QUESTIONS:
        return _question(scope, name, args, named)
    known = ALGEBRA | {"mod": functools.partial(mod, scope)}
    known["floor"] = lambda value: elementwise(functools.partial(_floor_of, scope), value)
    if scope.space or name not in known:
        known |= scope.require_space().functions
    found = _checked_call(name, known[name], args, named)
    return with_its_test(scope, found) if name in BRANCHED else found


def with_its_test(scope: Namespace, value: Value) -> Value:
    """Give a function of one coordinate the test at which it changes branch in the domain, if it does."""

    def tested(node: Node) -> Node:
        if node.sole_axis is None or not node.ops.isdisjoint({"u", "i", "call", *ANSWERS}):
            return node
        if is_a_wave(node):
            (low,), (high,) = range_of(node.args[0].args[0], scope.box[:1], scope.box[1:])
            is_followed = high - low < np.pi * limits.STEPS
            return as_a_wave(node, functools.partial(_floor_of, scope)) if is_followed else node
        if (level := branch_level(node)) is None or (node.op == "^" and node.args[0].op == "+"):
            return node
        (low,), (high,) = range_of(level, scope.box[:1], scope.box[1:])
        return with_test(node, level) if low < 0 < high else node

    return elementwise(tested, value)


def _location(scope: Namespace, args: list[Value], named: dict[str, Value]) -> dict[int, Node]:
    """Coordinates given in order or by name, less those that are left free as in u(0, t)."""
    dim = scope.require_space().dim
    place = dict(enumerate(item for arg in args for item in np.ravel(functions.numeric(arg))))
    for key, value in named.items():
        if key == "X" and np.shape(value) in ((), (dim,)) and place.keys() <= {dim}:
            place |= dict(enumerate(np.broadcast_to(functions.numeric(value), dim)))
        elif key in scope.axes and scope.axes[key] not in place:
            place[scope.axes[key]] = scalar(value)
        else:
            raise ProblemError(f"{quote(key)} is not a coordinate, or is given twice or at a wrong size.")
    if len(place) > len(scope.names):
        raise ProblemError(f"it gives {len(place)} coordinates, and the problem has {len(scope.names)}.")
    return {axis: node for axis, node in place.items() if node is not nodes.coordinate(axis)}


def _fixed(place: dict[int, Node]) -> Place:
    return tuple((axis, constant(place[axis])) for axis in sorted(place))


def _at(scope: Namespace, node: Node, place: dict[int, Node]) -> Node:
    """Return a formula at another place. Data take it in place of their coordinates, unless an integral binds those."""
    if node.degree or not node.ops.isdisjoint(ANSWERS):
        return nodes.make("at", [node], _fixed(place)) if place else node

    def taken(part: Node) -> Node:
        """Take a deferred derivative, or drop its jump, unless the move is only a shift along its axis."""
        axis = part.value
        if all(derivative(value - nodes.coordinate(own), axis) is ZERO for own, value in place.items()):
            return part
        if axis not in place or place[axis].free:
            raise ProblemError(
                "the derivative of a jump may be shifted, or taken at a point, but not stretched."
            )
        return smooth_part(expanded(part))

    if "level" in node.ops and any(
        value.free for axis, value in place.items() if axis < scope.require_space().dim
    ):
        raise ProblemError(
            "a call cannot move the shape of `inside`. Use `move`, or write the test as inequalities."
        )
    node = nodes.rewritten(node, {"delta", "derivative"}, taken)
    moved = nodes.substitute(node, {nodes.coordinate(axis): value for axis, value in place.items()})
    # In g(t - 5), the floors of g take other values.
    return nodes.rewritten(moved, "floor", lambda own: _floor_of(scope, own.args[0]))


def _question(scope: Namespace, name: str, args: list[Value], named: dict[str, Value]) -> Node:
    space = scope.require_space()
    if name == "boundary_integral" and len(args) == 1:  # `y = 0` reads as a keyword
        sides = [key for key in named if scope.axes.get(key, math.inf) < space.dim]
        tests = [functions.comparison("==", scope.lookup(key), scalar(named.pop(key))) for key in sides]
        args.append(nodes.logic("and", tests))
    return question(name, args, _fixed(_location(scope, [], named)), space)


def _shape_or_constant(value: Value) -> Any:
    return value if isinstance(value, Shape) else constant(value)


def _checked_call(
    name: str, function: Callable[..., Value], args: list[Value], named: dict[str, Any]
) -> Value:
    signature = inspect.signature(function)
    try:
        if named and name not in SHAPES:
            raise TypeError("it takes no keywords")
        signature.bind(*args, **named)
    except TypeError as error:
        wanted = ", ".join(signature.parameters).replace("sides", "x=[a, b], ...")
        raise ProblemError(f"{name}({wanted}) was given the wrong arguments: {error}.") from None
    return function(*args, **named)
