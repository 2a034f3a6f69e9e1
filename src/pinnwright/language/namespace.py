"""What each name stands for: a definition, a coordinate, an unknown or one of its derivatives."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pinnwright import limits
from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.shapes import Shape, with_axes
from pinnwright.language import nodes
from pinnwright.language.data import Data
from pinnwright.language.functions import Value
from pinnwright.language.names import subscripts, unknown_name
from pinnwright.language.nodes import make
from pinnwright.language.perturbations import Perturbed, perturbation
from pinnwright.language.smoothing import Smoothing
from pinnwright.language.sources import PythonFunction
from pinnwright.language.vectors import VectorCalculus
from pinnwright.tables import Reader


class Namespace(ABC):
    """The `let` names and, once the domain is known, the coordinates and the unknown.

    A `let` value is text, a number, an array, a Python function, or None for a function that was not saved.
    """

    def __init__(self, let: Mapping[str, Any], unknowns: Sequence[str], read: Reader, is_complex: bool):
        self.let, self.unknowns, self.read, self.is_complex = let, unknowns, read, is_complex
        self.eigenvalue = ""  # its name, in questions on an eigenvalue problem
        self.modes = 1
        self.perturbed: Mapping[str, Perturbed] = {}
        self.smoothing: Smoothing = {}
        self.axes: dict[str, int] = {}
        self.names: tuple[str, ...] = ()
        self.example = np.zeros((0, 0))
        self.box = np.zeros((2, 0))
        self.notes: list[str] = []
        self.data = Data(read, unknowns, self.notes)
        self.space: VectorCalculus | None = None
        self._values: dict[str, Value] = {}
        self._pending: list[str] = []  # the names whose definitions are being built, outermost first

    @abstractmethod
    def build(self, source: str) -> Value:
        """The value of a text."""

    def place(self, names: tuple[str, ...], space: VectorCalculus, example: Array, box: Array) -> None:
        """Give the coordinates their names, time last. `example` holds a few points of the domain, and `box` the
        lowest and highest corners round it."""
        self.space, self.names, self.example, self.box = space, names, example, box
        self.axes = {f"x{axis}": axis for axis in range(space.dim) if f"x{axis}" not in self.let}
        self.axes |= {name: axis for axis, name in enumerate(names)}
        for name in (*names, *self.unknowns):
            if name in ("pi", "π"):
                raise ProblemError(f"{quote(name)} is not allowed as a coordinate or as the unknown.")
            if name in self.let or (name in self.unknowns and name in names):
                raise ProblemError(f"{quote(name)} names a coordinate or the unknown already. Rename one.")
        for name in self.let:
            if any(subscripts(name, unknown, self.axes) for unknown in self.unknowns):
                self.notes.append(
                    f"{quote(name)} is defined under [let], so it is that value and not the derivative. "
                    "Rename it if the derivative was meant."
                )

    def require_space(self) -> VectorCalculus:
        if self.space is None:
            raise ProblemError("the domain is made of constants, and cannot use coordinates or the unknown.")
        return self.space

    def is_users(self, name: str) -> bool:
        return name in self.let or name in self.unknowns or name in self.axes

    def lookup(self, name: str) -> Value:
        """Return the value of a name."""
        if name in self.let:
            return self._let(name)
        if name == self.eigenvalue:
            return np.array([eigenvalue(mode, self.is_complex) for mode in range(self.modes)])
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
            return self.require_space().identity
        if name == "X":
            return self.require_space().position
        if name == "normal":
            return self.require_space().normal
        for stem in sorted((*self.unknowns, *self.let), key=len, reverse=True):
            axes = subscripts(name, stem, self.axes)
            if axes and self._takes_subscripts(stem):
                return self.require_space().diff(self.lookup(stem), *map(nodes.coordinate, axes))
        raise unknown_name(name, self.let, self.names, self.unknowns)

    def on_our_axes(self, shape: Shape) -> Shape:
        """One of fewer dimensions keeps its own, since it may yet be extruded."""
        if self.space is None or shape.dim < self.space.dim:
            return shape
        return with_axes(shape, self.names[: shape.dim])

    def _takes_subscripts(self, name: str) -> bool:
        return name in self.unknowns or (name not in self._pending and is_array_of_unknowns(self._let(name)))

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
            if how := self.perturbed.get(name):
                change = perturbation(name, list(map(self.lookup, how.coordinates)))
                self._values[name] += self._values[name] * change if how.is_relative else change
            self._pending.pop()
        value = self._values[name]
        return self.on_our_axes(value) if isinstance(value, Shape) else value

    def _defined(self, name: str, given: Any) -> Value:
        if isinstance(given, str):
            return self.build(given)
        if given is None:
            raise ProblemError(f"{quote(name)} was a Python function, and functions are not saved.")
        if not callable(given):
            return np.frompyfunc(nodes.number, 1, 1)(given)
        self.require_space()
        where = [nodes.coordinate(axis) for axis in range(len(self.names))]
        shape = PythonFunction(name, given).whole(self.example).shape[1:]
        calls = [make("call", where, (PythonFunction(name, given, index), ())) for index in np.ndindex(shape)]
        return np.array(calls).reshape(shape)[()]


def eigenvalue(mode: int, is_complex: bool) -> nodes.Node:
    """The leaf of an imaginary part has the number -1 - mode."""
    real = make("eigenvalue", value=mode)
    return real + nodes.IMAGINARY * make("eigenvalue", value=~mode) if is_complex else real


def is_array_of_unknowns(value: Value) -> bool:
    """Whether it is a vector or a matrix with an unknown in every component."""
    return isinstance(value, np.ndarray) and all(item.degree for item in value.flat)
