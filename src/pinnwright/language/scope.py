"""Names, and the walk that turns parsed text into expressions and shapes."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pinnwright import limits
from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.constructors import SHAPES
from pinnwright.geometry.shapes import Shape, combine, with_axes
from pinnwright.language import functions, nodes
from pinnwright.language.allowance import OPERAND, Allowance, spend
from pinnwright.language.complexes import is_complex, parts_of
from pinnwright.language.data import Data
from pinnwright.language.functions import ALGEBRA, Value, constant, elementwise, scalar
from pinnwright.language.names import CALLABLES, YIELDING, subscripts, unknown_name
from pinnwright.language.nodes import Node, make
from pinnwright.language.questions import QUESTIONS, question, surface_test
from pinnwright.language.sources import PythonFunction
from pinnwright.language.stairs import floor_on, with_floors_on
from pinnwright.language.syntax import Syntax, parse
from pinnwright.language.vectors import VectorCalculus
from pinnwright.tables import Reader, Sheet


class Located(ProblemError):
    """A refusal that already quotes its text."""


class Scope:
    """The `let` names and, once the domain is known, the coordinates and the unknown.

    A `let` value is text, a number, an array, a Python function, or None for a function that was not saved.
    """

    def __init__(
        self,
        let: Mapping[str, Any],
        unknowns: Sequence[str],
        read: Reader,
        is_complex: bool = False,
    ):
        self.let, self.unknowns, self.read, self.is_complex = let, unknowns, read, is_complex
        self.eigenvalue = ""  # its name, in questions on an eigenvalue problem
        self.modes = 1
        self.vectors: list[list[int]] = []  # the real unknowns that were listed as the components of one
        self.space: VectorCalculus | None = None
        self.axes: dict[str, int] = {}
        self.names: tuple[str, ...] = ()
        self.example = np.zeros((0, 0))
        self.origins: dict[Node, Syntax] = {}  # the first text that gave each node, for messages
        self.notes: list[str] = []
        self.data = Data(read, self.notes)
        self._box = np.zeros((2, 0))
        self._values: dict[str, Value] = {}
        self._pending: list[str] = []
        self._allowance = Allowance()

    def place(self, names: tuple[str, ...], space: VectorCalculus, example: Array, box: Array) -> None:
        """Give the coordinates their names, time last. `example` holds a few points of the domain, and `box` the
        lowest and highest corners round it."""
        self.space, self.names, self.example, self._box = space, names, example, box
        self.axes = {f"x{axis}": axis for axis in range(space.dim) if f"x{axis}" not in self.let}
        self.axes |= {name: axis for axis, name in enumerate(names)}
        for name in (*names, *self.unknowns):
            if name in ("pi", "π"):
                raise ProblemError(f"{quote(name)} is not allowed as a coordinate or as the unknown.")
            if name in self.let or (name in self.unknowns and name in names):
                raise ProblemError(f"{quote(name)} names a coordinate or the unknown already. Rename one.")
        for name in self.let:
            if any(
                name.startswith(f"{u}_") and subscripts(name[len(u) + 1 :], self.axes) for u in self.unknowns
            ):
                self.notes.append(
                    f"{quote(name)} is defined under [let], so it is that value and not the derivative. "
                    "Rename it if the derivative was meant."
                )

    def build(self, source: str | Syntax) -> Value:
        syntax = parse(source) if isinstance(source, str) else source
        if self._pending:
            return self._walk(syntax)
        try:
            with self._allowance.in_force():
                return self._walk(syntax)
        except RecursionError:
            raise Located(f"{quote(syntax.text)} is nested past the limit, once `let` is expanded.") from None
        finally:
            self._pending.clear()

    def converted(self, source: str | Syntax, convert: Callable[[Value], Any]) -> Any:
        """Build the text and pass it through a check such as `scalar`, whose refusal then quotes it."""
        value = self.build(source)
        try:
            return convert(value)
        except ProblemError as error:
            raise Located(
                f"In {quote(source if isinstance(source, str) else source.text)}: {error}"
            ) from None

    def _walk(self, syntax: Syntax) -> Value:
        try:
            value = getattr(self, "_" + syntax.kind)(syntax)
            spend(OPERAND * np.size(value))
            for node in value.flat if isinstance(value, np.ndarray) else [value]:
                if isinstance(node, Node):
                    self.origins.setdefault(node, syntax)
                    if node.is_number and not math.isfinite(node.value):
                        raise ProblemError("its value is not finite.")
        except Located:
            raise
        except ProblemError as error:
            within = "" if syntax.text == syntax.source else f", part of {quote(syntax.source)}"
            raise Located(f"In {quote(syntax.text)}{within}: {error}") from error.__cause__
        return value

    def culprit(self, root: Node, guilty: Callable[[Node], bool]) -> str | None:
        """The text of the innermost part of an expression that meets a test."""
        found = (node for node in nodes.walk([root]) if node in self.origins and guilty(node))
        return next((self.origins[node].text for node in found), None)

    def one_each(self, value: Value, key: str) -> list[Node]:
        """A formula in the coordinates for each real unknown, from one for each unknown or one for all."""
        items = np.ravel(functions.pointwise(value))
        if len(items) not in (1, len(self.unknowns)):
            raise ProblemError(f"`{key}` has {len(items)} components, for {len(self.unknowns)} unknown(s).")
        if any(item.degree or "normal" in item.ops for item in items):
            raise ProblemError(f"`{key}` is a formula in the coordinates.")
        if not self.is_complex and any(map(is_complex, items)):
            raise ProblemError(f"`{key}` is complex, and the equations and conditions are real.")
        pairs = map(parts_of, np.resize(items, len(self.unknowns)))
        return [part for pair in pairs for part in pair[: 1 + self.is_complex]]

    def _imaginary(self, syntax: Syntax) -> Value:
        return nodes.IMAGINARY * syntax.value

    def _number(self, syntax: Syntax) -> Value:
        return nodes.number(syntax.value)

    def _text(self, syntax: Syntax) -> Value:
        return syntax.value

    def _minus(self, syntax: Syntax) -> Value:
        return elementwise(Node.__neg__, self._walk(syntax.parts[0]))

    def _not(self, syntax: Syntax) -> Value:
        return nodes.logic("not", [self._test(self._walk(syntax.parts[0]))])

    def _power(self, syntax: Syntax) -> Value:
        return elementwise(nodes.power, *map(self._walk, syntax.parts))

    def _list(self, syntax: Syntax) -> Value:
        items = [functions.numeric(self._walk(part)) for part in syntax.parts]
        if len({np.shape(item) for item in items}) != 1 or np.ndim(items[0]) > 1:
            raise ProblemError("a list holds numbers, or rows of equal length.")
        if np.ndim(items[0]) == 0 and self.space and len(items) == self.space.dim:
            leaves = [
                part for item in items if item.degree for part in parts_of(item) if part is not nodes.ZERO
            ]
            if len(leaves) > 1 and all(leaf.op == "u" and not leaf.value.axes for leaf in leaves):
                self.vectors.append([leaf.value.unknown for leaf in leaves])
        return np.array(items)

    def _index(self, syntax: Syntax) -> Value:
        def whole(part: Syntax | None) -> int | None:
            value = None if part is None else constant(scalar(self._walk(part)))
            if value is not None and (value != int(value) or abs(value) > 1e9):
                raise ProblemError("an index is a whole number.")
            return value if value is None else int(value)

        target = functions.numeric(self._walk(syntax.parts[0]))
        indices = [[whole(part) for part in index] for index in syntax.value]
        picks = tuple(slice(*i) if len(i) > 1 else i[0] for i in indices)
        try:
            found = np.array([]) if None in picks else np.asarray(target)[picks]
        except (IndexError, TypeError, ValueError):
            found = np.array([])
        if not np.size(found):
            raise ProblemError(
                f"the index selects nothing from {np.size(target)} components, counted from 0."
            )
        return found

    def _test(self, value: Value) -> Node:
        return surface_test(value, self._space()) if isinstance(value, Shape) else functions.test(value)

    def part(self, source: str | Syntax) -> Node:
        """The test that selects a part of the boundary."""
        return self.converted(source, self._test)

    def _comparison(self, syntax: Syntax) -> Value:
        sides = [self._walk(part) for part in syntax.parts]
        tests = [
            elementwise(functools.partial(functions.comparison, "==" if sign == "=" else sign), left, right)
            for sign, left, right in zip(syntax.value, sides, sides[1:], strict=False)
        ]
        return elementwise(lambda *items: nodes.logic("and", items), *tests, convert=False)

    def _chain(self, syntax: Syntax) -> Value:
        values, signs = [self._walk(part) for part in syntax.parts], syntax.value
        if signs[0] in "|&+-" and all(isinstance(value, Shape) for value in values):
            if "+" in signs:
                raise ProblemError("shapes are joined with `|`, not `+`.")
            return functools.reduce(lambda left, right: combine(signs[0], left, right), values)
        if signs[0] in ("and", "or", "|", "&"):
            return nodes.logic("and" if signs[0] in ("and", "&") else "or", map(self._test, values))
        if signs[0] in "+-":
            negated = [
                elementwise(Node.__neg__, v) if s == "-" else v
                for s, v in zip(signs, values[1:], strict=True)
            ]
            return elementwise(lambda *terms: nodes.add(terms), values[0], *negated)
        return self._product(values, signs)

    def _product(self, values: list[Value], signs: list[str]) -> Value:
        factors, matmul = values[:1], self.space.matmul if self.space else functions.matmul
        for sign, value in zip(signs, values[1:], strict=True):
            if sign in "@%":
                operation = matmul if sign == "@" else self._mod
                factors = [operation(elementwise(functions.product, *factors), value)]
            else:
                factors.append(value if sign == "*" else elementwise(nodes.power, value, -nodes.ONE))
        if sorted(map(np.ndim, factors))[-2:] == [1, 2]:  # A*grad(u) can only mean the matrix product
            arrays = [factor for factor in factors if np.ndim(factor)]
            factors = [f for f in factors if not np.ndim(f)] + [functools.reduce(matmul, arrays)]
        return elementwise(functions.product, *factors)

    def _floor(self, value: Value) -> Value:
        return elementwise(functools.partial(floor_on, self._box), value)

    def _mod(self, value: Value, period: Value) -> Value:
        return elementwise(lambda a, b: a - b * self._floor(a / b), value, period)

    def _space(self) -> VectorCalculus:
        if self.space is None:
            raise ProblemError("the domain is made of constants, and cannot use coordinates or the unknown.")
        return self.space

    def _name(self, syntax: Syntax) -> Value:
        return self.lookup(syntax.value)

    def lookup(self, name: str) -> Value:
        if name in self.let:
            return self._let(name)
        if name == self.eigenvalue:
            return np.array([make("eigenvalue", value=mode) for mode in range(self.modes)])
        if name in ("pi", "π"):
            return nodes.number(math.pi)
        if name in self.axes:
            return nodes.coordinate(self.axes[name])
        if name in self.unknowns:
            j = self.unknowns.index(name)
            if self.is_complex:
                return nodes.unknown((), 2 * j) + nodes.IMAGINARY * nodes.unknown((), 2 * j + 1)
            return nodes.unknown((), j)
        if name == "identity":
            return self._space().identity
        if name in ("X", "normal"):
            return self._space().position if name == "X" else self._space().normal
        stems = [stem for stem in (*self.unknowns, *self.let) if name.startswith(stem + "_")]
        for stem in sorted(stems, key=len, reverse=True):
            axes = subscripts(name[len(stem) + 1 :], self.axes)
            if axes and (stem in self.unknowns or self._is_vector(stem)):
                return self._space().diff(self.lookup(stem), *map(nodes.coordinate, axes))
        raise unknown_name(name, self.let, self.names, self.unknowns)

    def _is_vector(self, name: str) -> bool:
        """Whether a `let` name is a vector of unknowns, which takes subscripts as they do."""
        value = self._let(name) if name not in self._pending else None
        return isinstance(value, np.ndarray) and all(item.degree for item in value.flat)

    def _let(self, name: str) -> Value:
        if name in self._pending:
            cycle = " -> ".join([*self._pending[self._pending.index(name) :], name])
            raise ProblemError(f"the names in [let] form a cycle: {quote(cycle)}.")
        if name not in self._values:
            if len(self._pending) > limits.NESTING:
                raise ProblemError(
                    f"[let] names refer to one another past the limit of {limits.NESTING} deep."
                )
            self._pending.append(name)
            self._values[name] = self._defined(name, self.let[name])
            self._pending.pop()
        value = self._values[name]
        return self._on_our_axes(value) if isinstance(value, Shape) else value

    def _on_our_axes(self, shape: Shape) -> Shape:
        """One of fewer dimensions keeps its own, since it may yet be extruded."""
        return (
            with_axes(shape, self.names[: shape.dim]) if self.space and shape.dim >= self.space.dim else shape
        )

    def _defined(self, name: str, given: Any) -> Value:
        if isinstance(given, str):
            return self.build(given)
        if given is None:
            raise ProblemError(f"{quote(name)} was a Python function, and functions are not saved.")
        if not callable(given):
            return np.frompyfunc(nodes.number, 1, 1)(given)
        self._space()
        where = [nodes.coordinate(axis) for axis in range(len(self.names))]
        shape = PythonFunction(name, given).whole(self.example).shape[1:]
        calls = [make("call", where, (PythonFunction(name, given, index), ())) for index in np.ndindex(shape)]
        return np.array(calls).reshape(shape)[()]

    def _call(self, syntax: Syntax) -> Value:
        name, keywords = syntax.value
        if name == "sensitivity" and name not in self.let:
            return self._sensitivity(syntax)
        args = [self._walk(part) for part in syntax.parts]
        named = {key: self._walk(part) for key, part in keywords.items()}
        if "mode" in named and self.eigenvalue:
            mode = constant(named.pop("mode"))
            return elementwise(functools.partial(self._of_mode, mode=mode), self._called(name, args, named))
        return self._called(name, args, named)

    def _sensitivity(self, syntax: Syntax) -> Node:
        parts = syntax.parts
        if len(parts) != 2 or syntax.value[1] or parts[1].kind != "name":
            raise ProblemError("it takes a question and a name, as in sensitivity(u(0.5), k).")
        if "sensitivity" in scalar(self._walk(parts[0])).ops or not scalar(self._walk(parts[1])).is_number:
            raise ProblemError("a sensitivity is of a plain question, to a number in [let].")
        return make("sensitivity", value=(parts[0].text, parts[1].value))

    def _of_mode(self, node: Node, mode: float) -> Node:
        """With the unknowns of the first mode, which is meant where none is named, made those of another."""
        if mode not in range(self.modes):
            raise ProblemError(f"`mode` is a whole number from 0 to {self.modes - 1}, one less than `count`.")
        count = len(self.unknowns)
        leaves = (part for part in nodes.walk([node]) if part.op == "u" and part.value.unknown < count)
        others = {
            leaf: nodes.unknown(leaf.value.axes, leaf.value.unknown + count * int(mode)) for leaf in leaves
        }
        return nodes.substitute(node, others)

    def _called(self, name: str, args: list[Value], named: dict[str, Value]) -> Value:
        is_users = name in YIELDING and (name in self.let or name in self.unknowns or name in self.axes)
        if (name in CALLABLES or name in SHAPES) and not is_users:
            return self._built_in(name, args, named)
        target = self.lookup(name)
        if name == "identity" and name not in self.let and name not in self.unknowns:
            if named or args not in ([], [nodes.number(len(target))]):
                raise ProblemError(
                    "`identity` has the size of the domain's space. Write it with no argument."
                )
            return target
        if isinstance(target, Sheet):
            if named:
                raise ProblemError(f"the table {quote(name)} takes its arguments in order, with no keywords.")
            return self.data.call(name, target, args, self.names)
        if (
            np.size(target) > 1
            and isinstance(target, np.ndarray)
            and all(item.degree for item in target.flat)
        ):
            return elementwise(functools.partial(self._at, place=self._location(args, named)), target)
        if scalar(target).is_number or scalar(target).op == "coordinate":
            raise ProblemError(f"{quote(name)} is not a function. For a product write {name}*(...).")
        return self._at(scalar(target), self._location(args, named))

    def _built_in(self, name: str, args: list[Value], named: dict[str, Value]) -> Value:
        if name == "table":
            return self.data.table(args, named)
        if name == "samples":
            self._space()
            return self.data.samples(args, named, self.names)
        if name == "polygon" and args and isinstance(args[0], str):
            return SHAPES[name](self.data.outline(args, named))
        if name in SHAPES:
            numbers = {key: _shape_or_constant(value) for key, value in named.items()}
            shape = _checked_call(name, SHAPES[name], list(map(_shape_or_constant, args)), numbers)
            return self._on_our_axes(shape)
        if name in QUESTIONS:
            return self._question(name, args, named)
        known: dict[str, Any] = {**ALGEBRA, "floor": self._floor, "mod": self._mod}
        known |= self.space.functions if self.space else {}
        return _checked_call(name, known.get(name) or self._space().functions[name], args, named)

    def _location(self, args: list[Value], named: dict[str, Value]) -> dict[int, Node]:
        """Coordinates given in order or by name, less those that are left free as in u(0, t)."""
        dim = self._space().dim
        place = dict(enumerate(item for arg in args for item in np.ravel(functions.numeric(arg))))
        for key, value in named.items():
            if key == "X" and np.shape(value) in ((), (dim,)) and place.keys() <= {dim}:
                place |= dict(enumerate(np.broadcast_to(functions.numeric(value), dim)))
            elif key in self.axes and self.axes[key] not in place:
                place[self.axes[key]] = scalar(value)
            else:
                raise ProblemError(f"{quote(key)} is not a coordinate, or is given twice or at a wrong size.")
        if len(place) > len(self.names):
            raise ProblemError(f"it gives {len(place)} coordinates, and the problem has {len(self.names)}.")
        return {axis: node for axis, node in place.items() if node is not nodes.coordinate(axis)}

    def _at(self, node: Node, place: dict[int, Node]) -> Node:
        if not node.degree:
            moved = nodes.substitute(node, {nodes.coordinate(axis): value for axis, value in place.items()})
            return with_floors_on(self._box, moved)
        return make("at", [node], tuple((a, constant(place[a])) for a in sorted(place))) if place else node

    def _question(self, name: str, args: list[Value], named: dict[str, Value]) -> Node:
        if name == "boundary_integral" and len(args) == 1:  # `y = 0` reads as a keyword
            sides = [key for key in named if self.axes.get(key, math.inf) < self._space().dim]
            tests = [functions.comparison("==", self.lookup(key), scalar(named.pop(key))) for key in sides]
            args.append(nodes.logic("and", tests))
        place = tuple((axis, constant(value)) for axis, value in sorted(self._location([], named).items()))
        return question(name, args, place, self._space())


def _shape_or_constant(value: Value) -> Any:
    return value if isinstance(value, Shape) else constant(value)


def _checked_call(
    name: str, function: Callable[..., Value], args: list[Value], named: dict[str, Any]
) -> Value:
    signature = inspect.signature(function) if inspect.ismethod(function) else _signature(function)
    try:
        if named and name not in SHAPES:
            raise TypeError("it takes no keywords")
        signature.bind(*args, **named)
    except TypeError as error:
        wanted = ", ".join(signature.parameters).replace("sides", "x=[a, b], ...")
        raise ProblemError(f"{name}({wanted}) was given the wrong arguments: {error}.") from None
    return function(*args, **named)


_signature = functools.lru_cache(maxsize=128)(inspect.signature)
