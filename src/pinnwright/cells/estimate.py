"""The error of a solution, from its distances to solutions of one and two degrees less on the same cells.

The lower ones have their own, coarser Gauss rules, so the distances hold the error of quadrature too. The distance to
one degree less is multiplied by the largest of three measures of how slowly the error falls: the ratio of the two
distances, the powers at the corners where the error lies, and how far the last refinement moved the solution.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.basis import size_of
from pinnwright.cells.field import Polynomials
from pinnwright.cells.fluxes import wall_gradients
from pinnwright.cells.sizes import cell_norms
from pinnwright.cells.system import System

SAFETY = 1.2  # on the estimate
# Of the distance to two degrees less. One degree may add next to nothing, as it does to an even function.
SECOND_SHARE = 0.1
SLOWEST = 4.0  # the most that the ratio of the two distances may multiply the first by; it is a noisy measure
UNMEASURED = 3.0  # the factor for one of those measures that there was no time for
GAINED = 0.3  # of the estimate: a refinement that gained less is taken to have gained this
BAR_SAFETY = 2.5  # a value at a point may be this much further off than the differences there show
DRIFTING = 0.3  # of the estimate: a share of the solution itself that every bar allows for
ROUNDING = 2e-15  # of a sum of polynomials


class Fit(NamedTuple):
    """The solution of one system, as a stack of one state; or its modes, with some to spare."""

    system: System
    states: Array
    unsolved: float  # what Newton's method or the search for modes has left, over the size
    eigenvalues: Array = None
    factors: int = 1  # the number of factorisations that it took

    @property
    def on_cells(self) -> Array:
        return self.system.parts(self.states)[0]

    def wall_gradients(self, count: int | None = None) -> Array:
        """(cells, states, unknowns, d, m), for the first states."""
        found, parameters = [], dict(self.system.parameters)
        for i, state in enumerate(self.states[:count]):
            if self.eigenvalues is not None:
                self.system.parameters["eigenvalue"] = self.eigenvalues[i].real
            found.append(wall_gradients(self.system, state))
        self.system.parameters = parameters
        return np.stack(found, axis=1)


class Lower(NamedTuple):
    """A fit of a lower degree, or on the cells before, against the one that is judged."""

    fit: Fit
    mixing: Array  # (wanted, states): the combinations of its states that stand for the wanted ones
    differences: Array  # (wanted, cells, unknowns, m)
    distance: float  # the largest, over the sizes


@dataclass(frozen=True, eq=False)
class Estimate:
    fit: Fit
    sizes: Array  # (wanted, user's unknowns)
    weights: Array  # (cells, user's unknowns): zero where an unknown is not judged
    lower: tuple[Lower, ...] = ()  # by one degree, and then by two
    slowness: float = 1.0  # from the corners
    history: float | None = None  # the error over the first distance, as the last refinement measured it

    def against(self, other: Fit, mixing: Array, on_cells: Array) -> Lower:
        """`on_cells` are the other fit's states, projected on this one's space."""
        differences = self.fit.on_cells[: len(mixing)] - np.tensordot(mixing, on_cells, 1)
        distance = (cell_norms(self.fit.system, differences, self.weights) / self.sizes).max()
        return Lower(other, mixing, differences, float(np.nan_to_num(distance, nan=np.inf)))

    @property
    def distance(self) -> float:
        distances = [own.distance for own in self.lower] or [np.inf]
        return max(distances[0], SECOND_SHARE * distances[-1])

    @property
    def factor(self) -> float:
        """The error over that distance. Those measures that have not been taken yet do not count."""
        by_degrees = 1.0
        if len(self.lower) > 1 and self.distance > 0:
            ratio = self.distance / max(self.lower[1].distance - self.distance, self.distance)
            by_degrees = min(SLOWEST, ratio / max(1 - ratio, 1 / SLOWEST))
        return SAFETY * max(1.0, by_degrees, self.slowness, self.history or 0.0)

    @property
    def floor(self) -> float:
        return self.fit.unsolved + ROUNDING + self.fit.system.space.frame.grain

    @property
    def error(self) -> float:
        return self.factor * self.distance + self.floor

    def after(self, before: Estimate, moved: float) -> Estimate:
        """With the measure from the last refinement, which `moved` the solution by about the error that it removed."""
        gained = max(before.lower[0].distance - self.distance, GAINED * before.lower[0].distance)
        is_rounding = moved < 10 * (self.floor + before.floor)
        return replace(self, history=1.0 if is_rounding or not gained else moved / gained)

    def cautious(self) -> Estimate:
        """With a factor in place of the measures that are missing."""
        if len(self.lower) > 1 and self.history is not None:
            return self
        return replace(self, history=UNMEASURED * max(self.history or 1.0, self.slowness))

    def fields(self, rng: np.random.Generator) -> tuple[Polynomials, Polynomials]:
        """The (wanted, unknowns) functions, and for each a bundle of errors whose root mean square gives any bar.

        Those are the two differences; two random ones of each cell's own size, since the differences may vanish at
        any one point; and a share of the function itself, since their integrals may.
        """
        space, wanted = self.fit.system.space, len(self.sizes)
        own, gradients = np.moveaxis(self.fit.on_cells[:wanted], 1, 0), self.fit.wall_gradients(wanted)
        errors, wall_errors = [], []
        for lower, share in zip(self.lower, (1.0, SECOND_SHARE), strict=False):
            theirs = np.einsum("ws,cs...->cw...", lower.mixing, lower.fit.wall_gradients())
            errors.append(share * self.factor * np.moveaxis(lower.differences, 1, 0))
            wall_errors.append(
                share * self.factor * (gradients - space.transferred(lower.fit.system.space, theirs))
            )
        top = size_of(space.degree - 1, space.dim)
        local = np.linalg.norm(own[..., top:], axis=-1, keepdims=True) / BAR_SAFETY
        for first in (1, top):
            noise = rng.standard_normal(own.shape) * (np.arange(space.cell_size) >= first)
            errors.append(local * noise / np.linalg.norm(noise, axis=-1, keepdims=True))
            wall_errors.append(0 * gradients)
        share = DRIFTING * self.error / BAR_SAFETY + self.floor
        errors.append(share * own)
        wall_errors.append(share * gradients)
        scale = BAR_SAFETY * len(errors) ** 0.5
        spread = space.field(scale * np.stack(errors, axis=3), scale * np.stack(wall_errors, axis=3))
        return space.field(own, gradients), spread
