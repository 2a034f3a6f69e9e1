"""The method of lines: a problem in time as equations F(t, u, u') = 0 for a vector u, on cells or with no space at all.

With K = ∂F/∂u and M = ∂F/∂u', a step of an implicit method solves with K + γM for a few complex shifts γ.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.transient.motion import Motion
from pinnwright.language.nodes import Node
from pinnwright.language.perturbations import Directions

# Floating-point operations, or about a second: the most for a factor of all the stages together.
COUPLED_WORK = 3e10

Solve = Callable[[Array], Array]


class Stages(NamedTuple):
    """The stages of one step. For tangents, the start and the increments have a first axis for the directions."""

    start: Array
    increments: Array  # (stages, size)
    derivative: Array  # from the increments to the rates
    times: Array

    @property
    def states(self) -> Array:
        return self.start[..., None, :] + self.increments

    @property
    def rates(self) -> Array:
        return self.derivative @ self.increments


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

    @abstractmethod
    def on_cells(self, states: Array) -> Array:
        """(..., cells, unknowns, m): the coefficients of orthonormal polynomials."""

    @abstractmethod
    def residuals(self, stages: Stages, directions: Directions | None = None) -> Array:
        """Return F at each stage. Whatever is read of a state afterwards is read at the last stage's time and rate."""

    @abstractmethod
    def linearise(self, state: Array, rate: Array, time: float, shift: float) -> None:
        """Take K and M there. `shift` is about the size of those that will be asked for."""

    @abstractmethod
    def inverse(self, shift: complex) -> Solve:
        """Return the inverse of K + γM. Raises Diverged."""

    @abstractmethod
    def coupled_inverse(self, stages: Stages) -> Solve:
        """Return the inverse of the exact Jacobian of all the stages, for (..., stages, size) loads.

        Raises Diverged.
        """

    @abstractmethod
    def can_couple(self, stages: int) -> bool:
        """Whether that is cheap enough."""

    @abstractmethod
    def symbols(self, waves: Array) -> tuple[Array, Array]:
        """K and M as (cells, waves, equations, unknowns) matrices, for plane waves on each cell's means."""

    @abstractmethod
    def samples(self, states: Array) -> tuple[Array, Array]:
        """Some of the user's points, (n, d), with all those on walls; and the unknowns there, (states, n, unknowns)."""

    @property
    def further_unknowns(self) -> dict[Node, Node]:
        """Return the unknowns, after all the others, that stand for the nonlocal terms in those samples."""
        return {}

    def fed(self) -> Array:
        """(cells,): the rate, in the user's units, at which a mode that a wall or an inner surface feeds falls off."""
        return np.zeros(len(self.shares))

    def response(self, shift: float) -> Solve | None:
        """Return (K + γM)⁻¹M on the cells' coefficients, or None if M acts on more or the symbols are exact."""
        return None

    def feeds_back(self, rate: float) -> bool:
        """Whether an integral or a point value in a condition makes a mode grow faster than this."""
        return False

    def squares(self, on_cells: Array) -> Array:
        """The mean square of each of the user's unknowns. The components of a vector share one."""
        return self.shares @ (on_cells[..., : len(self.groups), :] ** 2).sum(axis=-1) @ self.groups
