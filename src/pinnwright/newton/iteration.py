"""Damped Newton's method on one set of cells. Steps are judged by the change that they leave, as Deuflhard does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.newton.jacobian import Diverged, Jacobian, Jets
from pinnwright.newton.mesh import Mesh
from pinnwright.newton.weights import TINY
from pinnwright.problem.rows import Source

CHORD = 0.35  # a Jacobian serves for further steps while each is under this share of the last
MOST_CHORDS = 25
FAR = 0.3  # a relative change after which it no longer speaks for the solution's errors
LEAST_DAMPING = 1e-10
MOST_FEEBLE, FEEBLE = 6, 0.02  # steps that are damped further than this
MISJUDGED = 30.0  # the factor by which unknowns may differ in size from what the weights assumed
UNBORN = 1e-6  # of its next size: a product that only other products make, and whose change says nothing yet
ROUNDING = 1e-7  # a relative change that stops falling under this is put down to rounding


class Effort(NamedTuple):
    """Changes are relative."""

    goal: float  # a change that is not worth another step
    enough: float  # and one that is not worth another Jacobian
    most_jacobians: int
    least_sizes: Array  # of the unknowns


class Converged(NamedTuple):
    jacobian: Jacobian
    coefficients: list[Array]  # (unknowns, m) for each cell
    change: float  # in the last step
    jacobians: int


class Iteration:
    def __init__(self, mesh: Mesh, effort: Effort, linearise: Callable[[Jets, Array], Jacobian]):
        self.mesh, self.effort, self.linearise, self.problem = mesh, effort, linearise, mesh.inside.problem
        self._shares = mesh.inside.weights / mesh.volumes.sum()
        self._together = self.problem.setting.groups

    def jets(self, coefficients: Sequence[Array]) -> Jets:
        return [
            g.jets(coefficients) if g.relation.needed or g is self.mesh.inside else None
            for g in self.mesh.groups
        ]

    def _first_jets(self, start: Source) -> Jets:
        inside, *others = self.mesh.groups
        found = [
            group.jets_of(start, group.relation.needed) if group.relation.needed else None for group in others
        ]
        return [inside.jets_of(start, sorted({0, *inside.relation.needed})), *found]

    def sizes(self, jets: Jets) -> Array:
        return np.maximum(
            np.sqrt(self._shares @ jets[0][0, :, 0] ** 2 @ self._together), self.effort.least_sizes
        )

    def distance(self, one: Jets, other: Jets, sizes: Array) -> float:
        """A pressure, which may be infinite at a corner, follows from the rest."""
        squares = self._shares @ (one[0][0, :, 0] - other[0][0, :, 0]) ** 2
        return float(np.sqrt((squares / (sizes**2 + TINY**2))[~self.problem.structure.is_multiplier].sum()))

    def converged(self, start: Source) -> Converged:
        """Raises Diverged."""
        jets, damping, feeble, last = self._first_jets(start), 1.0, 0, np.inf
        for count in range(1, 1 + self.effort.most_jacobians):
            jacobian = self.linearise(jets, self.sizes(jets))
            full = self.jets(jacobian.solution)
            if not np.isfinite(full[0]).all():
                raise Diverged
            if self.problem.is_linear:
                if count > 2 or not self._is_misjudged(jacobian, full):
                    return Converged(jacobian, jacobian.solution, 0.0, count)
                jets = full
                continue
            sizes = np.maximum.reduce([self.sizes(jets), self.sizes(full), self._least(jacobian)])
            step = self.distance(full, jets, sizes)
            damping, trial, coefficients = self._damped(jacobian, jets, full, sizes, min(1.0, 4 * damping))
            if damping < FEEBLE:
                feeble += 1
            if feeble > MOST_FEEBLE:
                break
            if damping < 1:
                jets = trial
                continue
            coefficients, end, change = self._chords(jacobian, full, coefficients, sizes, step)
            is_fresh = self.distance(end, jets, sizes) < FAR and not self._is_misjudged(jacobian, end)
            if is_fresh and (change <= self.effort.enough or last / 2 < change < ROUNDING):
                return Converged(jacobian, coefficients, change, count)
            jets, last = end, change
        raise Diverged

    def _least(self, jacobian: Jacobian) -> Array:
        """An unknown that is zero changes only by rounding and the fit's error."""
        return (
            jacobian.gauge.amplitudes[0] * (jacobian.gauge.driven > 0) * ~self.problem.structure.is_multiplier
        )

    def _is_misjudged(self, jacobian: Jacobian, jets: Jets) -> bool:
        ratios = self.sizes(jets) / jacobian.gauge.amplitudes[0]
        ratios = ratios[
            ~self.problem.structure.is_multiplier
            & ((ratios > 1) | (jacobian.gauge.driven == 0))
            & (ratios > 0)
        ]
        return (
            self.problem.setting.count > 1
            and not self._together.all()
            and bool(np.abs(np.log(ratios)).max(initial=0) > np.log(MISJUDGED))
        )

    def _damped(
        self, jacobian: Jacobian, jets: Jets, full: Jets, sizes: Array, damping: float
    ) -> tuple[float, Jets, list[Array]]:
        """The share of the step that is taken, the state there, and where the next step would end."""
        while damping > LEAST_DAMPING:
            trial = [None if a is None else a + damping * (b - a) for a, b in zip(jets, full, strict=True)]
            try:
                coefficients = jacobian.corrected(trial)
            except (Diverged, ProblemError):  # past the range of a function, or of a table
                damping /= 3
                continue
            ahead = self.jets(coefficients)
            is_unborn = sizes < UNBORN * self.sizes(ahead)
            sizes = sizes if is_unborn.all() else np.where(is_unborn, np.inf, sizes)
            step = self.distance(full, jets, sizes)
            if self.distance(ahead, trial, sizes) <= max(
                (1 - damping / 4) * step, self.effort.enough, ROUNDING
            ):
                return damping, trial, coefficients
            best = damping**2 * step / (2 * self.distance(ahead, full, sizes))
            damping = float(np.clip(np.nan_to_num(best), damping / 10, damping / 2))
        raise Diverged

    def _chords(
        self, jacobian: Jacobian, full: Jets, coefficients: list[Array], sizes: Array, step: float
    ) -> tuple[list[Array], Jets, float]:
        """From the end of a full step: the last good coefficients, their state, and the change that is left."""
        best, jets = jacobian.solution, full
        for _ in range(MOST_CHORDS):
            ahead = self.jets(coefficients)
            change = self.distance(ahead, jets, sizes)
            if not self.effort.goal < change < CHORD * step:
                return (coefficients, ahead, change) if change < CHORD * step else (best, jets, change)
            try:
                best, jets, step, coefficients = coefficients, ahead, change, jacobian.corrected(ahead)
            except (Diverged, ProblemError):
                return best, jets, change
        return best, jets, change
