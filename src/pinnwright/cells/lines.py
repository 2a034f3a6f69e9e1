"""The method of lines: a problem in time as equations F(t, u, u') = 0 for a vector u, on cells or with no space at all.

With K = ∂F/∂u and M = ∂F/∂u', a step of an implicit method solves with K + γM for a few complex shifts γ.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.assembly import BatchTerms, Local
from pinnwright.cells.factor import Singular
from pinnwright.cells.resonance import fed_at_walls
from pinnwright.cells.space import transposed
from pinnwright.cells.system import System
from pinnwright.cells.terms import Terms
from pinnwright.language import nodes
from pinnwright.language.nodes import Node, Partial
from pinnwright.problem.evolution import Evolution
from pinnwright.problem.law import SHIFT, TIME

SAMPLES = 6  # points of each cell

Solve = Callable[[Array], Array]


class Lines(ABC):
    size: int
    shares: Array  # (cells,): of the volume
    groups: Array  # which of the user's unknowns share one size
    roots: list[Node]  # of the equations
    magnitudes: Array  # (equations, unknowns): of their terms, when they were last linearised

    @abstractmethod
    def on_cells(self, states: Array) -> Array:
        """(..., cells, unknowns, m): the coefficients of orthonormal polynomials."""

    @abstractmethod
    def residuals(self, states: Array, rates: Array, times: Array) -> Array:
        """F, at each of some stages."""

    @abstractmethod
    def linearise(self, state: Array, rate: Array, time: float, shift: float) -> None:
        """Take K and M there. `shift` is about the size of those that will be asked for."""

    @abstractmethod
    def inverse(self, shift: complex) -> Solve:
        """Of K + γM. Raises Singular."""

    @abstractmethod
    def symbols(self, waves: Array) -> tuple[Array, Array]:
        """K and M as (cells, waves, equations, unknowns) matrices, for plane waves on each cell's means."""

    @abstractmethod
    def samples(self, states: Array) -> tuple[Array, Array]:
        """Some of the user's points, (n, d), with all those on walls; and the unknowns there, (states, n, unknowns)."""

    def fed(self) -> Array:
        """(cells,): the rate, in the user's units, at which a mode that a wall's condition feeds falls off inward."""
        return np.zeros(len(self.shares))

    def squares(self, on_cells: Array) -> Array:
        """The mean square of each of the user's unknowns. The components of a vector share one."""
        return self.shares @ (on_cells[..., : len(self.groups), :] ** 2).sum(axis=-1) @ self.groups


class OnSpace(Lines):
    def __init__(self, system: System):
        self.system, self.size, laws = system, system.size, system.equations.laws
        self.shares, self.groups = system.space.volumes / system.space.volumes.sum(), laws.setting.groups
        self.roots = laws.roots + [own.node for own in laws.conditions]

    def on_cells(self, states: Array) -> Array:
        return self.system.parts(states)[0]

    def samples(self, states: Array) -> tuple[Array, Array]:
        space, own, places, found = self.system.space, np.moveaxis(self.on_cells(states), 0, 1), [], []
        for batch in space.batches:
            some = slice(None, None, 1 + batch.points.shape[1] // SAMPLES)
            tables = [(batch.cells, batch.points[:, some], batch.values[..., some, :])]
            tables += [
                (batch.cells[wall.rows], wall.points, wall.values) for wall in filter(None, [batch.wall])
            ]
            for cells, points, values in tables:
                places.append(points.reshape(-1, space.dim))
                at_points = np.einsum("...sjm,...nm->s...nj", own[cells], values, optimize=True)
                found.append(at_points.reshape(len(states), -1, space.unknowns))
        return space.frame.to_user(np.concatenate(places)), np.concatenate(found, axis=1)

    def move_to(self, rate: Array, time: float) -> System:
        self.system.parameters[TIME.value] = time
        self.system.set_rate(rate)
        return self.system

    def residuals(self, states: Array, rates: Array, times: Array) -> Array:
        stages = zip(states, rates, times.tolist(), strict=True)
        return np.array([self.move_to(rate, time).residual(state) for state, rate, time in stages])

    def linearise(self, state: Array, rate: Array, time: float, shift: float) -> None:
        """The Jacobian is linear in the shift, so a second assembly gives M; but mostly it is in the cells alone."""
        system, self._state, self._shift = self.move_to(rate, time), state, shift
        self._blocks = self.masses = []
        system.parameters[SHIFT.value] = shift
        system.freeze(state)
        self.magnitudes = np.tensordot(self.shares, system.coefficients.magnitudes, 1)
        self._blocks = [matrices for _, matrices in system.blocks(state)]
        if not system.equations.has_rates_on_faces:
            self.masses = list(map(self._mass, system.batches, system.locals_of(state)))
            return
        system.parameters[SHIFT.value] = 2 * shift
        for walls, local in zip(
            (terms.walls for terms in system.batches), system.locals_of(state), strict=True
        ):
            if walls:
                walls.slopes = walls.condition_slopes(walls.jets(local.within), system.parameters_of(state))
        pairs = zip(system.blocks(state), self._blocks, strict=True)
        self.masses = [(matrices - first) / shift for (_, matrices), first in pairs]
        system.parameters[SHIFT.value] = shift

    def _mass(self, terms: BatchTerms, local: Local) -> Array:
        space, batch, capacities = self.system.space, terms.batch, self.system.equations.capacities
        found = np.zeros((len(batch.cells), *(space.unknowns, space.cell_size) * 2))
        parameters = {**self.system.parameters_of(self._state), **terms.spacing}
        own = capacities.values(capacities.data(batch.points), local.jets, parameters)
        for (e, j), capacity in zip(self.system.equations.stored, own, strict=True):
            weighted = np.nan_to_num(capacity) * terms.volumes[:, None]
            if capacity.shape[1] == 1:
                found[:, e, :, j] = weighted[..., None] * np.eye(space.cell_size)
            else:
                found[:, e, :, j] = (
                    transposed(batch.values) * (weighted * batch.shares)[:, None]
                ) @ batch.values
        return found

    def inverse(self, shift: complex) -> Solve:
        more = shift - self._shift if shift.imag else shift.real - self._shift

        def shifted(block: Array, mass: Array) -> Array:
            found, size = block.astype(type(more)), mass.shape[2]
            found[:, :, :size, :, :size] += more * mass
            return found

        blocks = zip(self.system.space.batches, map(shifted, self._blocks, self.masses), strict=True)
        return self.system.factored(self._state, blocks)

    def symbols(self, waves: Array) -> tuple[Array, Array]:
        first, second = (self._symbol(waves, shift) for shift in (0.0, self._shift))
        return first, (second - first) / self._shift

    def fed(self) -> Array:
        return fed_at_walls(
            self.system, self._state, {**self.system.parameters_of(self._state), SHIFT.value: 0.0}
        )

    def _symbol(self, waves: Array, shift: float) -> Array:
        """An unknown's own drift is left out, since it only moves a wave."""
        system, count = self.system, self.system.equations.laws.count
        found = np.zeros((len(self.shares), len(waves), count, count), complex)
        for terms in system.batches:
            jets = terms.local(*system.parts(self._state)[:2]).jets
            parameters = {**system.parameters_of(self._state), SHIFT.value: shift}
            for (row, (j, axes)), slope in terms.slopes(jets, parameters).items():
                e, part = divmod(row, 1 + system.space.dim)
                every = [part - 1, *axes] if part else list(axes)
                if e != j or len(every) != 1:
                    means = (slope * terms.batch.shares).sum(axis=1) * (-1 if part else 1)
                    found[terms.batch.cells, :, e, j] += means[:, None] * (1j * waves[:, every]).prod(axis=1)
        return found


class Ordinary(Lines):
    """Ordinary differential equations, as one cell with one polynomial."""

    def __init__(self, evolution: Evolution):
        self.roots = [node for _, node in evolution.equations]
        self.roots += [
            nodes.unknown((), evolution.count + i) - own for i, own in enumerate(evolution.velocities)
        ]
        self.size, self.shares, self.groups = len(self.roots), np.ones(1), evolution.problem.setting.groups
        self._terms = Terms(self.roots, evolution.frame)

    def on_cells(self, states: Array) -> Array:
        return states[..., None, :, None]

    def samples(self, states: Array) -> tuple[Array, Array]:
        return np.zeros((1, 1)), states[:, None]

    def _jets(self, states: Array, rates: Array) -> Callable[[Partial], Array]:
        return lambda own: rates[:, ~own.unknown] if own.unknown < 0 else states[:, own.unknown]

    def residuals(self, states: Array, rates: Array, times: Array) -> Array:
        found = np.empty(states.shape)
        for i, own in enumerate(self._terms.values((), self._jets(states, rates), {TIME.value: times})):
            found[:, i] = own
        return found

    def linearise(self, state: Array, rate: Array, time: float, shift: float) -> None:
        both = np.zeros((2, self.size, self.size))
        for matrix, own in zip(both, (0.0, shift), strict=True):
            parameters = {TIME.value: time, SHIFT.value: own}
            for (e, (j, _)), slope in self._terms.slopes(
                (), self._jets(state[None], rate[None]), parameters
            ).items():
                matrix[e, j] = slope.item()
        self._matrices = both[0], (both[1] - both[0]) / shift
        self.magnitudes = np.abs(both[0]) + np.abs(both[1] - both[0])

    def inverse(self, shift: complex) -> Solve:
        try:
            inverse = np.linalg.inv(
                self._matrices[0] + (shift if shift.imag else shift.real) * self._matrices[1]
            )
        except np.linalg.LinAlgError:
            raise Singular from None
        return inverse.__matmul__

    def symbols(self, waves: Array) -> tuple[Array, Array]:
        return self._matrices[0][None, None], self._matrices[1][None, None]
