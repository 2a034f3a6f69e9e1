"""The values of expressions on arrays of points."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array, namespace
from pinnwright.language.nodes import (
    CHOICES,
    COMPARISONS,
    FUNCTIONS,
    Node,
    Partial,
    implementation,
    make,
    walk,
)

# Of a nonlocal term or an eigenvalue, before there is a solution. No formula vanishes there by chance.
ANY_VALUE = 0.7390851
_FOLDS = {"+": operator.add, "*": operator.mul, "and": operator.and_, "or": operator.or_}

# The operations that take no complex step by themselves.
_REAL = frozenset({"^", "atan2", "call", "floor", "level", *COMPARISONS})

Given = Callable[[str, Any], Array]  # supplies the leaves that are not coordinates: u, normal, ...


@dataclass(frozen=True, eq=False)
class Program:
    """Expressions as a list of steps (operation, earlier steps, value), each shared one done once."""

    steps: tuple[tuple[str, tuple[int, ...], Any], ...]
    outputs: tuple[int, ...]

    @staticmethod
    def of(roots: Iterable[Node]) -> Program:
        roots = list(roots)
        index = {node: i for i, node in enumerate(walk(roots))}
        steps = tuple((node.op, tuple(index[arg] for arg in node.args), node.value) for node in index)
        return Program(steps, tuple(index[root] for root in roots))

    def roots(self) -> list[Node]:
        """Return the expressions again. A saved program has plain tuples for its derivatives."""
        built: list[Node] = []
        for op, args, value in self.steps:
            built.append(make(op, (built[i] for i in args), Partial(*value) if op == "u" else value))
        return [built[i] for i in self.outputs]

    @functools.cached_property
    def _numbers(self) -> list[Any]:
        return [np.float64(value) if op == "number" else None for op, _, value in self.steps]

    @functools.cached_property
    def _work(self) -> list[tuple[int, str, tuple[int, ...], Any, list[int]]]:
        """The other steps, each after its place, and before the results that nothing needs after it."""
        last_use = {arg: i for i, (_, args, _) in enumerate(self.steps) for arg in args}
        expiring: list[list[int]] = [[] for _ in self.steps]
        for arg in last_use.keys() - set(self.outputs):
            expiring[last_use[arg]].append(arg)
        return [(i, *step, expiring[i]) for i, step in enumerate(self.steps) if step[0] != "number"]

    @functools.cached_property
    def _tests(self) -> Program | None:
        """The steps that decide its choices, floors and branches of an angle, with a zero in place of every other."""
        found = tuple(args[0] for op, args, _ in self.steps if op in CHOICES)
        found += tuple(i for i, (op, _, _) in enumerate(self.steps) if op in ("floor", "atan2"))
        needed = set(found)
        for i in reversed(range(len(self.steps))):
            if i in needed:
                needed.update(self.steps[i][1])
        steps = tuple(step if i in needed else ("number", (), 0.0) for i, step in enumerate(self.steps))
        return Program(steps, found) if found else None

    def __call__(self, points: Array, given: Given | None = None, side: Array | None = None) -> list[Array]:
        """One array or number for each expression. Choices are decided at the points `side`, if given."""
        clock.check()
        xp = namespace(points)
        decided = {}
        if side is not None and self._tests is not None:
            decided = dict(zip(self._tests.outputs, self._tests(side, given), strict=True))
        results = self._numbers.copy()
        with np.errstate(all="ignore"):
            for i, op, indices, value, expiring in self._work:
                if i in decided and op != "atan2":
                    results[i] = decided[i]
                elif op in _FOLDS:
                    results[i] = functools.reduce(_FOLDS[op], map(results.__getitem__, indices))
                else:
                    results[i] = _step(op, [results[j] for j in indices], value, points, given, xp)
                    if i in decided:  # on its cut, an angle has the branch of the side
                        turns = xp.round((decided[i] - results[i]).real / (2 * np.pi))
                        results[i] = results[i] + 2 * np.pi * turns
                for j in expiring:
                    results[j] = None
        return [results[i] for i in self.outputs]

    def table(self, points: Array, given: Given | None = None) -> Array:
        """Return the values as one (expressions, n) array."""
        return np.array([np.broadcast_to(own, len(points)) for own in self(points, given)])


def _step(op: str, args: list[Array], value: Any, points: Array, given: Given | None, xp: Any) -> Array:
    if given and op in ("u", "data", "parameter"):
        return given(op, value)
    if op == "coordinate":
        return points[:, value]
    if given and op in ("step", "motion"):
        return given(op, (value, args))
    if op in _REAL and xp is np and any(map(np.iscomplexobj, args)):
        return _with_complex_step(op, args, value, points)
    if op == "^":
        return _power(args[0], args[1], xp)
    if op in FUNCTIONS:
        return implementation(op, xp)(*args)
    if op in CHOICES:
        return xp.where(*args)
    if op == "truth":
        return np.bool_(value)
    if op == "not":
        return ~args[0]
    if op in COMPARISONS:
        return COMPARISONS[op](args[0], 0)
    if op == "floor":
        return xp.clip(xp.floor(args[0]), *value)  # outside the domain it has no steps that were not listed
    if op in ("delta", "perturbation"):
        return np.float64(0)
    if op == "nonlocal":
        return np.float64(ANY_VALUE)
    if op == "level":
        each = _at_each_point(args, points, xp)
        return value.level(xp.stack([own.ravel() for own in each], axis=1)).reshape(each[0].shape)
    if op == "call":
        source, derivative = value
        each = _at_each_point(args, points, xp)
        if each[0].ndim < 2:
            return source.evaluate(each, derivative)
        return xp.reshape(source.evaluate([own.ravel() for own in each], derivative), each[0].shape)
    assert given is not None, f"no value for {op}"
    return given(op, value)


def _with_complex_step(op: str, args: list[Array], value: Any, points: Array) -> Array:
    """Evaluate an operation to first order in its arguments' imaginary parts.

    A slope that is not finite counts as zero.
    """
    real = [np.real(own) for own in args]
    found = _step(op, real, value, points, None, np)
    if op == "^":
        slopes = [real[1] * _power(real[0], real[1] - 1, np), found * np.log(real[0])]
    elif op == "atan2":
        slopes = [own / (real[0] ** 2 + real[1] ** 2) for own in (real[1], -real[0])]
    elif op == "call" and not value[1]:
        slopes = [_step(op, real, (value[0], (i,)), points, None, np) for i in range(len(args))]
    else:
        return found
    finite = (np.where(np.isfinite(slope), slope, 0.0) for slope in slopes)
    return found + 1j * sum(slope * np.imag(own) for slope, own in zip(finite, args, strict=True))


def _at_each_point(args: list[Array], points: Array, xp: Any) -> list[Array]:
    return xp.broadcast_arrays(*args, points[:, 0])[:-1]


def _power(base: Array, exponent: Array, xp: Any) -> Array:
    is_number = isinstance(exponent, float)
    if is_number and exponent in (-2, 3, 4):  # pow is slow for a negative base
        square = base * base
        if exponent == -2:
            return 1 / square
        return square * (base if exponent == 3 else square)
    return xp.asarray(base) ** (float(exponent) if is_number else exponent)


def values(node: Node, points: Array, given: Given | None = None) -> Array:
    """One expression at (n, d) points, as an (n,) array."""
    return np.broadcast_to(Program.of([node])(points, given)[0], len(points))
