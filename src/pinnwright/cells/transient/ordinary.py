"""The method of lines with no space: K and M are small dense matrices, and are inverted outright."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.terms import DIRECTIONS, Terms
from pinnwright.cells.transient.lines import COUPLED_WORK, Lines, Solve, Stages
from pinnwright.errors import Diverged
from pinnwright.language import nodes
from pinnwright.language.nodes import Partial
from pinnwright.language.perturbations import Directions
from pinnwright.problem.evolution import Evolution
from pinnwright.problem.law import SHIFT, TIME


class Ordinary(Lines):
    """Ordinary differential equations, as one cell with one polynomial."""

    def __init__(self, evolution: Evolution):
        self.roots = [node for _, node in evolution.equations]
        self.roots += [
            nodes.unknown((), evolution.count + i) - own for i, own in enumerate(evolution.velocities)
        ]
        self.size, self.shares, self.groups = len(self.roots), np.ones(1), evolution.problem.setting.groups
        self._terms, self.is_linear = Terms(self.roots, evolution.frame), evolution.problem.is_linear

    def on_cells(self, states: Array) -> Array:
        return states[..., None, :, None]

    def samples(self, states: Array) -> tuple[Array, Array]:
        return np.zeros((1, 1)), states[:, None]

    def _jets(self, states: Array, rates: Array) -> Callable[[Partial], Array]:
        return lambda own: rates[..., ~own.unknown] if own.unknown < 0 else states[..., own.unknown]

    def residuals(self, stages: Stages, directions: Directions | None = None) -> Array:
        found, jets = np.empty_like(stages.increments), self._jets(stages.states, stages.rates)
        parameters = {TIME.value: stages.times} | ({DIRECTIONS: directions.stacked(1)} if directions else {})
        for i, own in enumerate(self._terms.values((), jets, parameters)):
            found[..., i] = own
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
        return _inverse(
            self._matrices[0] + (shift if shift.imag else shift.real) * self._matrices[1]
        ).T.__rmatmul__

    def coupled_inverse(self, stages: Stages) -> Solve:
        rows = []
        for i, own in enumerate(zip(stages.states, stages.rates, stages.times, strict=True)):
            self.linearise(own[0], own[1], own[2], stages.derivative[-1, -1])
            stiffness, mass = self._matrices
            rows.append(
                np.kron(np.arange(len(stages.times)) == i, stiffness) + np.kron(stages.derivative[i], mass)
            )
        inverse = _inverse(np.vstack(rows))
        return lambda loads: (loads.reshape(-1, len(inverse)) @ inverse.T).reshape(loads.shape)

    def can_couple(self, stages: int) -> bool:
        return 2 * (stages * self.size) ** 3 < COUPLED_WORK

    def symbols(self, waves: Array) -> tuple[Array, Array]:
        return self._matrices[0][None, None], self._matrices[1][None, None]


def _inverse(matrix: Array) -> Array:
    try:
        return np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        raise Diverged from None
