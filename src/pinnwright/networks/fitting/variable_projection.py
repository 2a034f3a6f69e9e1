"""Variable projection: move a basis's inner weights, with the outer layer solved exactly at every step.

The Jacobian is Kaufman's: that of the fit at fixed outer coefficients, less its part in the columns' span.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import scipy.linalg

from pinnwright.arrays import Array
from pinnwright.linalg.levenberg import DampedStep, dense_step, levenberg_marquardt
from pinnwright.networks.units.moving import JacobianFactor, Separable, Waves
from pinnwright.problem.rows import Rows

DENSE_WEIGHTS = 900  # above this, a few dozen products with the Jacobian cost less than its Gram matrix
CONJUGATE_STEPS = 30  # an inexact step is enough, since the next one starts afresh
CONJUGATE_GAIN = 1e-3  # the fall in the gradient's norm at which they end early
RIDGE = 1e-13  # relative to each column's norm; it keeps two units that have merged from cancelling
WINDOW, LEAST_FALL = 6, 0.85  # moving ends when so many steps leave more than this share of the loss

Moving = TypeVar("Moving", Waves, Separable)


class _Solved(NamedTuple):
    span: Array  # (n, m): orthonormal, and orthogonal to the fixed columns
    outer: Array
    residual: Array


def _is_slow(losses: list[float]) -> bool:
    return len(losses) > WINDOW + 1 and losses[-1] > LEAST_FALL * losses[-1 - WINDOW]


def _beyond(columns: Array, *spans: Array) -> Array:
    """The columns less their parts in these orthonormal spans."""
    for span in spans:
        columns = columns - span @ (span.T @ columns)
    return columns


@dataclass(eq=False)
class Projection(Generic[Moving]):
    """min |fixed·a + basis(weights)·c - target|. Each group of equations is the sum of its weighted rows."""

    basis: Moving
    groups: Sequence[Sequence[Rows]]
    fixed: Array  # (n, k)
    target: Array  # (n,)

    def __post_init__(self) -> None:
        norms = np.linalg.norm(self.fixed, axis=0)
        span, upper, _ = scipy.linalg.qr(self.fixed / (norms + 1e-300), mode="economic", pivoting=True)
        self._held = span[:, np.abs(upper.diagonal()) > RIDGE]
        self._wanted = _beyond(self.target, self._held)
        self._last: tuple[Array, _Solved] | None = None

    def _solved(self, weights: Array) -> _Solved:
        if self._last is None or self._last[0] is not weights:
            basis = self.basis.moved(weights)
            columns = np.hstack([sum(basis.apply(rows) for rows in group) for group in self.groups]).T
            norms = np.linalg.norm(columns, axis=0) + 1e-300
            if not np.isfinite(norms).all():
                raise np.linalg.LinAlgError
            stacked = np.vstack([_beyond(columns / norms, self._held), RIDGE * np.eye(basis.size)])
            span, upper = scipy.linalg.qr(stacked, mode="economic", overwrite_a=True, check_finite=False)
            span = span[: len(columns)]
            along = span.T @ self._wanted
            outer = scipy.linalg.solve_triangular(upper, along, check_finite=False) / norms
            self._last = weights, _Solved(span, outer, span @ along - self._wanted)
        return self._last[1]

    def residual(self, weights: Array) -> Array:
        return self._solved(weights).residual

    def linearise(self, weights: Array) -> DampedStep:
        basis = self.basis.moved(weights)
        span, outer, _ = self._solved(weights)
        if isinstance(basis, Waves) and weights.size > DENSE_WEIGHTS:
            pieces = [[p for rows in group for p in basis.pieces(rows, outer)] for group in self.groups]
            return _Factored(pieces, basis.weights.shape, (self._held, span)).step
        parts = [sum(basis.jacobian(rows, outer) for rows in group) for group in self.groups]
        return dense_step(_beyond(np.hstack(parts).T, np.hstack([self._held, span])))

    def minimise(self, steps: int, enough: float, deadline: float) -> tuple[Moving, int]:
        """The basis once the residual is down to `enough` or has stopped falling, and the steps taken."""
        try:
            found = levenberg_marquardt(
                self.residual,
                self.linearise,
                self.basis.weights.ravel(),
                steps=steps,
                goal=enough**2,
                deadline=deadline,
                accelerate=False,
                is_slow=_is_slow,
            )
        except np.linalg.LinAlgError:  # the units are not finite where they start
            return self.basis, 0
        if found.reason == "interrupted":
            raise KeyboardInterrupt
        return self.basis.moved(found.parameters), len(found.losses) - 1


@dataclass(eq=False)
class _Factored:
    """Damped steps by conjugate gradients, from a Jacobian that is never written out."""

    pieces: list[list[JacobianFactor]]  # for each group of equations
    shape: tuple[int, ...]  # of the weights: (units, d)
    spans: tuple[Array, ...]

    def __post_init__(self) -> None:
        self.ends = np.cumsum([len(group[0].by_point) for group in self.pieces])[:-1]
        squares = [np.einsum("un,un->u", first.by_unit, first.by_unit) for first, *_ in self.pieces]
        # One scale serves all the weights of a unit, since every coordinate is of size 1.
        self.diagonal = np.sum(squares, axis=0)[:, None] * np.ones(self.shape)

    def times(self, move: Array) -> Array:
        def part(p: JacobianFactor) -> Array:
            return np.einsum("un,un->n", p.by_unit, (move[:, p.axes] * p.by_weight) @ p.by_point.T)

        change = np.concatenate([sum(map(part, group)) for group in self.pieces])
        return _beyond(change, *self.spans)

    def transposed(self, residual: Array) -> Array:
        total = np.zeros(self.shape)
        parts = np.split(_beyond(residual, *self.spans), self.ends)
        for group, part in zip(self.pieces, parts, strict=True):
            for p in group:
                np.add.at(total.T, p.axes, (((p.by_unit * part) @ p.by_point) * p.by_weight).T)
        return total

    def step(self, residual: Array, damping: float) -> tuple[Array, Array]:
        shift = damping * (self.diagonal.max() or 1.0)
        scale = 1 / (self.diagonal + shift)
        move, change, left = np.zeros(self.shape), np.zeros(len(residual)), -self.transposed(residual)
        direction = scale * left
        first = size = np.vdot(left, direction)
        for _ in range(CONJUGATE_STEPS):
            if not size > CONJUGATE_GAIN**2 * first:
                break
            image = self.times(direction)
            length = size / (image @ image + shift * np.vdot(direction, direction))
            move, change = move + length * direction, change + length * image
            left = left - length * (self.transposed(image) + shift * direction)
            size, before = np.vdot(left, scale * left), size
            direction = scale * left + size / before * direction
        return move.ravel(), change
