"""The error of a solution, as the larger of two measures.

- The *prediction* is the response to the cells' roughness (see `indicators.py`), and in a solid what each cell lacks
  itself. It costs one solve, and steers every round. It is multiplied by how far the last refinement moved the
  solution, over how far the prediction fell.
- The *distances* to the solutions of one and two degrees less are taken once the prediction is small enough, and
  extrapolated by their ratio, and by the decay of the series.
  Those solutions have coarser Gauss rules, so the distances hold the error of quadrature.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.basis import by_degree, size_of, tails
from pinnwright.cells.field import Polynomials
from pinnwright.cells.fluxes import resultants_of, wall_gradients, with_resultants
from pinnwright.cells.sizes import norms_of
from pinnwright.cells.system import System
from pinnwright.problem.law import at_eigenvalue

SAFETY = 1.3  # on the estimate
# The least and the most that the error is of the distance to one degree less. On smooth solutions it was 0.1 to 0.35.
FASTEST, SLOWEST = 0.4, 4.0
PAIR_SAFETY = 1.5  # in laminates, the error was up to three times what the decay of the series gave
SLOWEST_DECAY = 0.5  # of a cell's series from one degree to the next, as it was beside the edges of solids
ON_WALLS = 1.0  # the least for a flux, which holds the slowly falling error of a rough source's quadrature
UNMEASURED = 3.0  # the factor for each measure that there was no time for
GAINED = 0.3  # of the prediction: a refinement that gained less is taken to have gained this
# The same where the error is known to fall slowly: under a source x^-0.9, by a sixth in a round.
LEAST_FALL = 0.05
BAR_SAFETY = 2.5  # a value at a point may be this much further off than the differences there show
BAR_NEXT_SHARE = 0.3  # of a cell's degree below the highest, in a bar: the highest may be small by chance
DRIFTING = 0.3  # of the estimate: a share of the solution itself that every bar allows for
ROUNDING = 2e-15  # of a sum of polynomials


def extrapolation(first: Array, second: Array) -> Array:
    """The error over the distance to one degree less, given that to two less. If steps fall by ρ, it is ρ/(1 - ρ).

    Each unknown has its own, since one that converges slowly may hide behind another's large second distance.
    """
    ratio = first / np.maximum(second - first, np.where(first > 0, first, 1.0))
    return np.clip(ratio / np.maximum(1 - ratio, 1 / SLOWEST), FASTEST, SLOWEST)


def highest_pairs(series: Array, degree: int, dim: int) -> tuple[Array, Array]:
    """Return the part of some series in their two highest degrees, and the part in the two below."""
    ends = [size_of(degree - less, dim) for less in (4, 2)]
    pairs = np.searchsorted(ends, np.arange(series.shape[-1]), "right")
    return series * (pairs == 2), series * (pairs == 1)


def pair_factor(top: Array, below: Array) -> Array:
    """Return the error over the step from two degrees less to one less, from the norms of the `highest_pairs`.

    A solution that is even or odd on each cell, as between the seams of a laminate, gains from every other degree only.
    Its highest degree and its first distance may then be zero, however large the error is.
    """
    ratio = top / np.maximum(below, np.where(top > 0, top, 1.0))
    return PAIR_SAFETY * ratio / np.maximum(1 - ratio, 1 / SLOWEST)


def random_series(rng: np.random.Generator, shape: tuple[int, ...], first: Array | int) -> Array:
    """Return the coefficients of random polynomials with a mean square of 1, which are zero before the `first`."""
    found = rng.standard_normal(shape) * (np.arange(shape[-1]) >= first)
    return found / np.linalg.norm(found, axis=-1, keepdims=True)


class Fit(NamedTuple):
    """The solution of one system, as a stack of one state; or its modes, with some to spare."""

    system: System
    states: Array
    unsolved: float  # what Newton's method or the search for modes has left, over the size
    eigenvalues: Array = None
    factors: int = 1  # the number of factorisations that it took
    eigenvalue_errors: Array = None  # as predicted
    tangents: Array = None  # (directions, size)

    @property
    def on_cells(self) -> Array:
        return self.system.on_cells(self.states)

    def on(self, system: System) -> Array:
        """Return the (states, cells, unknowns, m) projections on another system's cells, which its own hold."""
        return system.space.transferred(self.system.space, self.on_cells.swapaxes(0, 1)).swapaxes(0, 1)

    def wall_gradients(self, count: int | None = None) -> Array:
        """(cells, states, unknowns, d, m), for the first states."""
        found = []
        for i, state in enumerate(self.states[:count]):
            with self.system.given({} if self.eigenvalues is None else at_eigenvalue(self.eigenvalues[i])):
                found.append(wall_gradients(self.system, state))
        return np.stack(found, axis=1)


class Lower(NamedTuple):
    """A fit of a lower degree, or on the cells before, against the one that is judged."""

    fit: Fit
    mixing: Array  # (wanted, states): the combinations of its states that stand for the wanted ones
    differences: Array  # (wanted, cells, unknowns, m)
    distances: Array  # (wanted, user's unknowns), over their sizes

    @property
    def distance(self) -> float:
        return float(self.distances.max())


@dataclass(frozen=True, eq=False)
class Estimate:
    """The measures of a fit's error on cells, from which its estimate is taken."""

    fit: Fit
    sizes: Array  # (wanted, user's unknowns)
    weights: Array  # (cells, user's unknowns): zero where an unknown is not judged
    predicted: Array  # (wanted, size): states that are like the errors
    layers: Array  # (cells, wanted, unknowns): the mean squares of layers that the cells may lack
    lower: tuple[Lower, ...] = ()  # by one degree, and then by two
    history: float | None = None  # the error over the prediction, as the last refinement measured it
    slowness: float = 0.0  # the error over the distance to one degree less, where that is known to be large
    wall_slowness: float = ON_WALLS  # the same for a flux
    # (wanted, states): how much of each other mode a mode may hold; NaN if any amount.
    impurities: Array = None

    def relative(self, on_cells: Array) -> Array:
        """Return the (wanted, user's unknowns) norms of some differences, over the sizes."""
        return np.nan_to_num(norms_of(self.fit.system, on_cells, self.weights) / self.sizes, nan=np.inf)

    @cached_property
    def response(self) -> float:
        """Return the relative error that the cells' roughness causes, near them and far away."""
        return float(self.relative(self.fit.system.on_cells(self.predicted)).max())

    @cached_property
    def local_squares(self) -> Array:
        """(cells,): each one's part in the square of the relative error, by what its own polynomials lack.

        That is its layers, and the degree that would follow its highest. Neither has much energy along a solid's long
        cell, so the response misses them. In the plane, where degrees are higher, counting them gained nothing.
        """
        space, (wanted, count) = self.fit.system.space, self.sizes.shape
        if space.dim < 3:
            return np.zeros(len(space.shares))
        series = self.fit.on_cells[:wanted, :, :count].swapaxes(0, 1)
        below, top = by_degree(series, space.degree, space.dim)[-2:]
        following = top * np.fmin(SLOWEST_DECAY**2, top / below) * self.weights[:, None]
        return self._by_cell(following + self.layers[..., :count])

    @cached_property
    def layer_squares(self) -> Array:
        """(cells,): the same by its layers alone."""
        return self._by_cell(self.layers[..., : self.sizes.shape[1]])

    @property
    def in_layers(self) -> float:
        return float(np.sqrt(self.layer_squares.sum()))

    def _by_cell(self, mean_squares: Array) -> Array:
        return (mean_squares / self.sizes**2).sum(axis=2).max(axis=1) * self.fit.system.space.shares

    @cached_property
    def prediction(self) -> float:
        return float(np.sqrt(self.response**2 + self.local_squares.sum()))

    @property
    def is_confirmed(self) -> bool:
        return len(self.lower) == 2

    @property
    def lower_factors(self) -> list[float]:
        """For each lower fit, the error over its distance."""
        if not self.is_confirmed:
            return [UNMEASURED] * len(self.lower)
        first, second = (own.distance for own in self.lower)
        each = extrapolation(*(own.distances for own in self.lower)) * self.lower[0].distances
        factor = max(float(each.max()) / (first or 1.0), FASTEST, self.slowness)
        by_pairs = float((self.pair_factors * (self.lower[1].distances - self.lower[0].distances)).max())
        return [factor, max(factor * first, by_pairs) / (max(second, first) or 1.0)]

    @cached_property
    def pair_factors(self) -> Array:
        """(wanted, user's unknowns): the error over the second distance less the first, by `pair_factor`."""
        space, on_cells = self.fit.system.space, self.fit.on_cells[: len(self.sizes)]
        return pair_factor(*map(self.relative, highest_pairs(on_cells, space.degree, space.dim)))

    @property
    def predicted_factor(self) -> float:
        return max(1.0, self.history or 0.0)

    @property
    def floor(self) -> float:
        setting = self.fit.system.equations.laws.setting
        return self.fit.unsolved + ROUNDING + setting.frame.grain + setting.faceting

    @property
    def error(self) -> float:
        pairs = zip(self.lower_factors, self.lower, strict=True)
        by_distance = max((factor * own.distance for factor, own in pairs), default=0.0)
        return SAFETY * max(by_distance, self.predicted_factor * self.prediction, self.in_layers) + self.floor

    def after(self, before: Estimate, moved: float) -> Estimate:
        """Return the estimate with the measure from the last refinement, which `moved` the solution by about the error
        that it removed.
        """
        least = LEAST_FALL if before.predicted_factor > UNMEASURED else GAINED
        gained = max(before.prediction - self.prediction, least * before.prediction)
        is_rounding = moved < 10 * (self.floor + before.floor)
        return replace(self, history=1.0 if is_rounding or not gained else moved / gained)

    def after_confirmed(self, before: Estimate, moved: float) -> Estimate:
        """Take the same measure for the distance to a lower degree.

        Under a singular source each degree removes very little of the error.
        """
        earlier, distance = before.lower[0].distance, self.lower[0].distance
        is_rounding = min(earlier, distance) < 10 * (self.floor + before.floor)
        found = 0.0 if is_rounding else moved / max(abs(earlier - distance), LEAST_FALL * earlier)
        # The refinement may have left the cause alone.
        if is_rounding or distance > (1 - LEAST_FALL) * earlier:
            found = max(found, before.slowness)
        return replace(self, slowness=max(self.slowness, found))

    def cautious(self) -> Estimate:
        """Return the estimate with a safe factor in place of each measure that is missing."""
        missing = (self.history is None) + 2 * (not self.lower)
        return replace(self, history=self.predicted_factor * UNMEASURED**missing)

    def _wall_errors(self, gradients: Array, moved: Fit) -> list[Array]:
        """Return the errors of the wall gradients: by the prediction, which gives `moved`, and by each lower fit.

        Under large strain the plain difference of two rotations would swell the material, so each error is given the
        difference of the conserved forces. The prediction comes of a factor that is stale in a corner. In its place the
        forces are as far off as the whole solution is, and by what the gradients miss of them.
        """
        system, found = self.fit.system, []
        for lower in self.lower:
            theirs = np.einsum("ws,cs...->cw...", lower.mixing, lower.fit.wall_gradients())
            found.append(gradients - system.space.transferred(lower.fit.system.space, theirs))
        if system.equations.is_strained:
            state, own = self.fit.states[0], gradients[:, 0]
            forces = resultants_of(system, state)
            changes = [np.copysign(resultants_of(system, state, own) - forces, forces) + self.error * forces]
            changes += [forces - resultants_of(fit.system, fit.states[0]) for fit, *_ in self.lower]
            pairs = zip([0 * gradients, *found], changes, strict=True)
            first, *found = (
                with_resultants(system, state, own, error[:, 0], by)[:, None] for error, by in pairs
            )
        else:
            first = self.predicted_factor * (moved.wall_gradients() - gradients)
        shares = (
            share * max(1.0, self.wall_slowness / self.lower_factors[0]) for share in self.lower_factors
        )
        return [first, *(share * error for share, error in zip(shares, found, strict=True))]

    def fields(self, rng: np.random.Generator, peaking: Array) -> tuple[Polynomials, Polynomials]:
        """The (wanted, unknowns) functions, and for each a bundle of errors whose root mean square gives any bar.

        Those are the prediction and the differences; two random ones of each cell's own size, since the differences
        may vanish at any one point; and a share of the function itself, since their integrals may.
        """
        space, wanted = self.fit.system.space, len(self.sizes)
        own, gradients = np.moveaxis(self.fit.on_cells[:wanted], 1, 0), self.fit.wall_gradients(wanted)
        moved = self.fit._replace(states=self.fit.states[:wanted] + self.predicted)
        errors = [self.predicted_factor * (np.moveaxis(moved.on_cells, 1, 0) - own)]
        wall_errors = self._wall_errors(gradients, moved)
        for lower, share in zip(self.lower, self.lower_factors, strict=True):
            errors.append(share * np.moveaxis(lower.differences, 1, 0))
        top = size_of(space.degree - 1, space.dim)
        local = np.sqrt(tails(own, space.degree, space.dim, BAR_NEXT_SHARE))[..., None] / BAR_SAFETY
        local = np.maximum(local * peaking[:, None, None, None], np.sqrt(self.layers)[..., None])
        for first in (1, top):
            errors.append(local * random_series(rng, own.shape, first))
            wall_errors.append(0 * gradients)
        if np.any(self.impurities):
            shares = self.impurities / BAR_SAFETY
            errors.append(np.einsum("ws,sc...->cw...", shares, self.fit.on_cells))
            wall_errors.append(np.einsum("ws,cs...->cw...", shares, self.fit.wall_gradients()))
        share = DRIFTING * self.error / BAR_SAFETY + self.floor
        errors.append(share * own)
        wall_errors.append(share * gradients)
        scale = SAFETY * BAR_SAFETY * len(errors) ** 0.5
        spread = space.field(scale * np.stack(errors, axis=3), scale * np.stack(wall_errors, axis=3))
        return space.field(own, gradients), spread
