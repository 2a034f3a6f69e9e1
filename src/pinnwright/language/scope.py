"""The walk that turns parsed text into expressions and shapes."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.shapes import Shape, combine
from pinnwright.language import calls, functions, nodes
from pinnwright.language.allowance import OPERAND, Allowance, spend
from pinnwright.language.complexes import is_complex, parts_of
from pinnwright.language.functions import Value, constant, elementwise, scalar
from pinnwright.language.namespace import Namespace
from pinnwright.language.nodes import IMAGINARY, Node, make
from pinnwright.language.questions import surface_test
from pinnwright.language.smoothing import smoothed
from pinnwright.language.syntax import Syntax, parse
from pinnwright.tables import Reader

LARGEST_INDEX = 1e9  # far past any vector, and safe to hand to NumPy


class Located(ProblemError):
    """A refusal that already quotes its text."""


class Scope(Namespace):
    """A problem's names, and what any text means with them."""

    def __init__(
        self, let: Mapping[str, Any], unknowns: Sequence[str], read: Reader, is_complex: bool = False
    ):
        super().__init__(let, unknowns, read, is_complex)
        self.vectors: list[list[int]] = []  # the real unknowns that were listed as the components of one
        self.origins: dict[Node, Syntax] = {}  # the first text that gave each node, for messages
        self._allowance = Allowance()
        self._side: Syntax | None = None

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
            text = source if isinstance(source, str) else source.text
            raise Located(f"In {quote(text)}: {error}") from None

    def side(self, syntax: Syntax) -> Value:
        """Build one side of an equation. A list there, as in [p, v] = 0, only saves writing and is no vector."""
        self._side = syntax
        return self.converted(syntax, functions.numeric)

    def part(self, source: str | Syntax) -> Node:
        """The test that selects a part of the boundary."""
        return self.converted(source, self._test)

    def one_each(self, text: str, key: str) -> list[Node]:
        """A formula in the coordinates for each real unknown, from one for each unknown or one for all."""
        return self.converted(text, lambda value: self._one_each(value, key))

    def culprit(self, root: Node, guilty: Callable[[Node], bool]) -> str | None:
        """The text of the innermost part of an expression that meets a test."""
        found = (node for node in nodes.walk([root]) if node in self.origins and guilty(node))
        return next((self.origins[node].text for node in found), None)

    def _one_each(self, value: Value, key: str) -> list[Node]:
        items = np.ravel(functions.pointwise(value))
        if len(items) not in (1, len(self.unknowns)):
            raise ProblemError(f"`{key}` has {len(items)} components, for {len(self.unknowns)} unknown(s).")
        if any(item.degree or "normal" in item.ops for item in items):
            raise ProblemError(f"`{key}` is a formula in the coordinates.")
        if not self.is_complex and any(map(is_complex, items)):
            raise ProblemError(f"`{key}` is complex, and the equations and conditions are real.")
        each = np.resize(items, len(self.unknowns)).tolist()
        return [part for item in each for part in parts_of(item)] if self.is_complex else each

    def _walk(self, syntax: Syntax) -> Value:
        try:
            value = self._call(syntax) if syntax.kind == "call" else self._value(syntax)
            spend(OPERAND * np.size(value))
            if self.smoothing and isinstance(value, Node | np.ndarray):
                value = elementwise(lambda node: smoothed(node, self.smoothing), value, convert=False)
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

    def _value(self, syntax: Syntax) -> Value:
        parts = list(map(self._walk, syntax.parts))
        match syntax.kind:
            case "number":
                return nodes.number(syntax.value)
            case "imaginary":
                return nodes.IMAGINARY * syntax.value
            case "text":
                return syntax.value
            case "name":
                return self.lookup(syntax.value)
            case "minus":
                return elementwise(Node.__neg__, *parts)
            case "not":
                return nodes.logic("not", [self._test(*parts)])
            case "power":
                return calls.with_its_test(self, elementwise(nodes.power, *parts))
            case "list":
                return self._list(parts, may_be_vector=syntax is not self._side)
            case "index":
                return self._index(parts[0], syntax.value)
            case "comparison":
                return _comparison(parts, syntax.value)
        return self._chain(parts, syntax.value)

    def _test(self, value: Value) -> Node:
        if isinstance(value, Shape):
            return surface_test(value, self.require_space())
        return functions.test(value)

    def _list(self, values: list[Value], may_be_vector: bool) -> Value:
        items = list(map(functions.numeric, values))
        if len({np.shape(item) for item in items}) != 1 or np.ndim(items[0]) > 1:
            raise ProblemError("a list holds numbers, or rows of equal length.")
        if may_be_vector and np.ndim(items[0]) == 0 and self.space and len(items) == self.space.dim:
            self._note_vector(items)
        return np.array(items)

    def _note_vector(self, items: list[Node]) -> None:
        parts = [part for item in items if item.degree for part in parts_of(item) if part is not nodes.ZERO]
        if len(parts) > 1 and all(part.op == "u" and not part.value.axes for part in parts):
            self.vectors.append([part.value.unknown for part in parts])

    def _index(self, target: Value, indices: list[list[Syntax | None]]) -> Value:
        """Each index is one number, or the two or three of a slice."""
        target = functions.numeric(target)
        numbers = [list(map(self._whole_number, index)) for index in indices]
        picks = tuple(slice(*index) if len(index) > 1 else index[0] for index in numbers)
        with contextlib.suppress(IndexError, TypeError, ValueError):
            found = np.asarray(target)[picks]
            if np.size(found) and None not in picks:
                return found
        raise ProblemError(f"the index selects nothing from {np.size(target)} components, counted from 0.")

    def _whole_number(self, syntax: Syntax | None) -> int | None:
        if syntax is None:
            return None
        value = constant(scalar(self._walk(syntax)))
        if not value.is_integer() or abs(value) > LARGEST_INDEX:
            raise ProblemError("an index is a whole number.")
        return int(value)

    def _chain(self, values: list[Value], signs: list[str]) -> Value:
        """The signs between the values are all of one level, such as + and -."""
        sign = signs[0]
        if sign in ("|", "&", "+", "-") and all(isinstance(value, Shape) for value in values):
            if "+" in signs:
                raise ProblemError("shapes are joined with `|`, not `+`.")
            return functools.reduce(functools.partial(combine, sign), values)
        if sign in ("and", "&"):
            return nodes.logic("and", map(self._test, values))
        if sign in ("or", "|"):
            return nodes.logic("or", map(self._test, values))
        if sign in ("+", "-"):
            return elementwise(functools.partial(_sum, signs), *values)
        return self._product(values, signs)

    def _product(self, values: list[Value], signs: list[str]) -> Value:
        matmul = self.space.matmul if self.space else functions.matmul
        factors = values[:1]
        for sign, value in zip(signs, values[1:], strict=True):
            if sign == "*":
                factors.append(value)
            elif sign == "/":
                factors.append(elementwise(nodes.power, value, -nodes.ONE))
            else:
                left = elementwise(functions.product, *factors)
                factors = [matmul(left, value) if sign == "@" else calls.mod(self, left, value)]
        ranks = [np.ndim(factor) for factor in factors]
        if 1 in ranks and ranks.count(2) == 1:  # A*grad(u) can only mean the matrix product
            arrays = [factor for factor in factors if np.ndim(factor)]
            factors = [f for f in factors if not np.ndim(f)] + [functools.reduce(matmul, arrays)]
        return elementwise(functions.product, *factors)

    def _call(self, syntax: Syntax) -> Value:
        name, keywords = syntax.value
        if name == "sensitivity" and name not in self.let:
            return self._sensitivity(syntax.parts, keywords)
        args = [self._walk(part) for part in syntax.parts]
        named = {key: self._walk(part) for key, part in keywords.items()}
        return calls.call(self, name, args, named)

    def _sensitivity(self, parts: Sequence[Syntax], keywords: Mapping[str, Syntax]) -> Node:
        if len(parts) != 2 or keywords or parts[1].kind != "name":
            raise ProblemError("it takes a question and a name, as in sensitivity(u(0.5), k).")
        question, name = parts
        own = scalar(self._walk(question))
        if "sensitivity" in own.ops or not scalar(self._walk(name)).is_number:
            raise ProblemError("a sensitivity is of a plain question, to a number in [let].")
        texts = [f"real({question.text})", f"imag({question.text})"] if is_complex(own) else [question.text]
        real, *imaginary = (make("sensitivity", value=(text, name.value)) for text in texts)
        return real + nodes.add(imaginary) * IMAGINARY


def _sum(signs: list[str], first: Node, *others: Node) -> Node:
    return nodes.add(
        [first, *(-term if sign == "-" else term for sign, term in zip(signs, others, strict=True))]
    )


def _comparison(sides: list[Value], signs: list[str]) -> Value:
    """Build a chain such as a < b <= c, which holds if both comparisons do."""
    tests = [
        elementwise(functools.partial(functions.comparison, sign), left, right)
        for sign, (left, right) in zip(signs, itertools.pairwise(sides), strict=True)
    ]
    return elementwise(lambda *items: nodes.logic("and", items), *tests, convert=False)
