"""The method of lines: a problem in time as equations F(t, u, u') = 0 for a vector u, on cells or with no space at all.

With K = ∂F/∂u and M = ∂F/∂u', a step of an implicit method solves with K + γM for a few complex shifts γ.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.sizes import UNDERSHOOT
from pinnwright.cells.terms import DIRECTIONS, Jets, Terms
from pinnwright.cells.transient.motion import Motion
from pinnwright.cells.transient.radau import Solve, Step
from pinnwright.errors import Diverged
from pinnwright.language import nodes
from pinnwright.language.nodes import Node
from pinnwright.language.perturbations import Directions
from pinnwright.problem.evolution import Evolution
from pinnwright.problem.law import SHIFT, TIME


class Lines(ABC):
    """The semi-discrete equations F(t, u, u′) = 0 of the method of lines."""

    is_linear: bool
    is_linear_in_the_shift = True  # whether K + γM is the Jacobian for every γ
    size: int
    shares: Array  # (cells,): of the volume
    groups: Array  # which of the user's unknowns share one size
    roots: list[Node]  # of the equations
    stored: Sequence[Node] = ()  # the nonlinear quantities whose differences they hold besides
    magnitudes: Array  # (equations, unknowns): of their terms, when they were last linearised
    motion: Motion | None = None  # of the cells, during the next step
    renewal_cost = 1.0  # of a Jacobian and its factors, in iterations
    flops = 0.0  # of one factorisation, if they count
    factor_work: float  # the operations of a factor for one stage; infinite if the stages cannot be coupled

    @abstractmethod
    def on_cells(self, states: Array) -> Array:
        """(..., cells, unknowns, m): the coefficients of orthonormal polynomials."""

    @abstractmethod
    def residuals(self, step: Step, directions: Directions | None = None) -> Array:
        """Return F at each stage. Whatever is read of a state afterwards is read at the last stage's time and rate."""

    @abstractmethod
    def linearise(self, state: Array, rate: Array, time: float, shift: float) -> None:
        """Take K and M there. `shift` is about the size of those that will be asked for."""

    @abstractmethod
    def inverse(self, shift: complex) -> Solve:
        """Return the inverse of K + γM. Raises Diverged."""

    @abstractmethod
    def coupled_inverse(self, step: Step) -> Solve:
        """Return the inverse of the exact Jacobian of all the stages, for (..., stages, size) loads.

        Raises Diverged.
        """

    @abstractmethod
    def symbols(self, waves: Array) -> tuple[Array, Array]:
        """K and M as (cells, waves, equations, unknowns) matrices, for plane waves on each cell's means."""

    @abstractmethod
    def samples(self, states: Array) -> tuple[Array, Array]:
        """Some of the user's points, (n, d), with all those on walls; and the unknowns there, (states, n, unknowns)."""

    @abstractmethod
    def is_negative(self, step: Step, allowed: Array) -> bool:
        """Say whether the base of a root ends a step below zero, by more than the `allowed` errors explain."""

    @property
    def further_unknowns(self) -> dict[Node, Node]:
        """Return the unknowns, after all the others, that stand for the nonlocal terms in those samples."""
        return {}

    def go_on_from(self, step: Step) -> None:  # noqa: B027
        """Keep whatever the next step needs of one that is finished."""

    def fed(self) -> Array:
        """(cells,): the rate, in the user's units, at which a mode that a wall or an inner surface feeds falls off."""
        return np.zeros(len(self.shares))

    def squares(self, states: Array) -> Array:
        """The mean square of each of the user's unknowns. The components of a vector share one."""
        own = self.on_cells(states)[..., : len(self.groups), :]
        return self.shares @ (own**2).sum(axis=-1) @ self.groups


class Ordinary(Lines):
    """Ordinary differential equations, as one cell with one polynomial. K and M are inverted outright."""

    def __init__(self, evolution: Evolution):
        self.roots = [node for _, node in evolution.equations]
        self.roots += [
            nodes.unknown((), j) - own for j, own in enumerate(evolution.velocities, evolution.count)
        ]
        self.size, self.shares, self.groups = len(self.roots), np.ones(1), evolution.problem.setting.groups
        self._terms, self.is_linear = Terms(self.roots, evolution.frame), evolution.problem.is_linear
        self.factor_work = 2.0 * self.size**3
        self._bases = Terms(evolution.positive, evolution.frame)

    def on_cells(self, states: Array) -> Array:
        return states[..., None, :, None]

    def samples(self, states: Array) -> tuple[Array, Array]:
        return np.zeros((1, 1)), states[:, None]

    def _jets(self, states: Array, rates: Array) -> Jets:
        return lambda own: rates[..., ~own.unknown] if own.unknown < 0 else states[..., own.unknown]

    def residuals(self, step: Step, directions: Directions | None = None) -> Array:
        found, jets = np.empty_like(step.increments), self._jets(step.states, step.rates)
        parameters = {TIME.value: step.times} | ({DIRECTIONS: directions.stacked(1)} if directions else {})
        for i, own in enumerate(self._terms.values((), jets, parameters)):
            found[..., i] = own
        return found

    def is_negative(self, step: Step, allowed: Array) -> bool:
        bases = self._bases.values((), self._jets(step.end, step.rates[-1]), {TIME.value: step.times[-1]})
        pairs = zip(bases, self._bases.keys, strict=True)
        return any(base.item() < -UNDERSHOOT * allowed[by.unknown] for base, (_, by) in pairs)

    def linearise(self, state: Array, rate: Array, time: float, shift: float) -> None:
        both, jets = np.zeros((2, self.size, self.size)), self._jets(state[None], rate[None])
        for matrix, own in zip(both, (0.0, shift), strict=True):
            parameters = {TIME.value: time, SHIFT.value: own}
            for (e, (j, _)), slope in self._terms.slopes((), jets, parameters).items():
                matrix[e, j] = slope.item()
        self._matrices = both[0], (both[1] - both[0]) / shift
        self.magnitudes = np.abs(both[0]) + np.abs(both[1] - both[0])

    def inverse(self, shift: complex) -> Solve:
        stiffness, mass = self._matrices
        return _inverse(stiffness + (shift if shift.imag else shift.real) * mass).T.__rmatmul__

    def coupled_inverse(self, step: Step) -> Solve:
        rows, derivative = [], step.derivative
        for i, (state, rate, time) in enumerate(zip(step.states, step.rates, step.times, strict=True)):
            self.linearise(state, rate, time, derivative[-1, -1])
            stiffness, mass = self._matrices
            rows.append(np.kron(np.arange(len(derivative)) == i, stiffness) + np.kron(derivative[i], mass))
        inverse = _inverse(np.vstack(rows))
        return lambda loads: (loads.reshape(-1, len(inverse)) @ inverse.T).reshape(loads.shape)

    def symbols(self, waves: Array) -> tuple[Array, Array]:
        return self._matrices[0][None, None], self._matrices[1][None, None]


def _inverse(matrix: Array) -> Array:
    try:
        return np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        raise Diverged from None
