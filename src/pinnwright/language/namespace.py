"""What each name stands for: a definition, a coordinate, an unknown or its derivative; and what to say if nothing."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pinnwright import limits
from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote, suggest
from pinnwright.geometry.constructors import SHAPES
from pinnwright.geometry.shapes import Shape, with_axes
from pinnwright.language import nodes
from pinnwright.language.data import DRAWN, READERS, Data
from pinnwright.language.functions import ALGEBRA, Value
from pinnwright.language.nodes import make
from pinnwright.language.perturbations import Perturbed, perturbation
from pinnwright.language.questions import QUESTIONS
from pinnwright.language.smoothing import Smoothing
from pinnwright.language.sources import PythonFunction
from pinnwright.language.vectors import VectorCalculus
from pinnwright.tables import Reader

CALLABLES = (*ALGEBRA, "floor", "mod", *SHAPES, *READERS, *DRAWN, *QUESTIONS, *VectorCalculus(1).functions)
# In a call, these give way to a user's name of the same spelling.
YIELDING = frozenset(
    {"transpose", "real", "imag", "conj", "arg", "curl", "delta", "jump", "floor", "mod"}
    | {"det", "inv", "cross", "log10", "sym", *DRAWN}
    | {"segment", "cylinder", "extrude", "move", "repeat", "rotate"}
)
OTHER_SPELLINGS = {"e": "exp(1)", "ln": "log", "arcsin": "asin", "arccos": "acos", "arctan": "atan"}
OTHER_SPELLINGS |= {"Δ": "laplace", "Δu": "laplace(u)", "circle": "ball", "disc": "ball", "rectangle": "box"}
OTHER_SPELLINGS |= {"δ": "delta", "dirac": "delta", "translate": "move", "line": "segment"}
OTHER_SPELLINGS |= {"I": "identity", "eye": "identity", "stl": "solid", "dxf": "drawing"}
INFINITE = {"inf", "infinity", "infty", "oo"}
SIDES = {"left", "right", "top", "bottom", "front", "back", "inlet", "outlet", "wall", "walls", "boundary"}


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

    def is_built_in(self, name: str, args: Sequence[Value]) -> bool:
        """Say whether a call is of one of the language's own functions, where the user may have the same name.

        Within that name's definition it is. So is any but the YIELDING ones, unless it reads as a value at a point.
        """
        is_known = name in CALLABLES or name in SHAPES
        if not (is_known and self.is_users(name)) or name in self._pending:
            return is_known
        numbers = [arg for arg in args if isinstance(arg, nodes.Node) and arg.is_number]
        is_at_a_point = 0 < len(numbers) == len(args) == len(self.names)
        return not (name in YIELDING or (is_at_a_point and _holds_unknowns(self.lookup(name))))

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
        if name in self.unknowns or name in self._pending:
            return name in self.unknowns
        return isinstance(value := self._let(name), np.ndarray) and _holds_unknowns(value)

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


def _holds_unknowns(value: Value) -> bool:
    """Whether it is a number, a vector or a matrix with an unknown in every component."""
    return all(isinstance(item, nodes.Node) and item.degree for item in np.ravel(value))


def subscripts(symbol: str, stem: str, axes: Mapping[str, int]) -> list[int]:
    """The axes in u_xy or u_theta_theta, for the stem u; none if the symbol is not the stem and coordinates."""
    if not symbol.startswith(f"{stem}_"):
        return []
    text = symbol.removeprefix(stem)
    found: list[int] = []
    while text := text.lstrip("_"):
        name = max((name for name in axes if text.startswith(name)), key=len, default=None)
        if name is None or len(found) > limits.DERIVATIVES:
            return []
        found.append(axes[name])
        text = text[len(name) :]
    return found


def unknown_name(
    name: str, let: Iterable[str], coordinates: Sequence[str], unknowns: Sequence[str]
) -> ProblemError:
    """Return the error for a name that is not defined, with the nearest one that is."""
    if name in CALLABLES:
        define = " For a number of that name, define it under [let]." if name in YIELDING else ""
        return ProblemError(f"{quote(name)} is a function. Write {name}(...).{define}")
    own = [*let, *coordinates, *unknowns]
    hint = suggest(name, [*own, "pi", "normal", *CALLABLES]) or " Define it under [let]."
    if name in OTHER_SPELLINGS:
        hint = f" Write {quote(OTHER_SPELLINGS[name])}."
    elif name in ("i", "j"):
        hint = " Define it under [let]. The imaginary unit is `1j`."
    elif name == "n":
        hint = " Define it under [let]. The outward normal is `normal`."
    elif name.lower() in INFINITE:
        hint = " Nothing here is infinite. For open space, take a box many times larger than what is in it."
    elif name.lower() in SIDES and coordinates:
        hint = suggest(name, own) or (
            f" Sides have no names. Pick one by a test, as in `on {coordinates[0]} == 0`, or give that test this name "
            "under [let]."
        )
    elif name == "t" or any(name in (f"{stem}_t", f"{stem}_tt") for stem in unknowns):
        hint = " A problem in time needs the key `time = [start, end]`."
    elif name.startswith(tuple(f"{stem}_" for stem in unknowns)) or name in ("x", "y", "z"):
        hint = f" The coordinates are {', '.join(coordinates[:9]) or 'not known here'}."
    return ProblemError(f"unknown name {quote(name)}.{hint}")
