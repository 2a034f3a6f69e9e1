"""Comparison functions that take the same values on two periodic sides."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.networks.bounds.bases import Peak, WithPeaks
from pinnwright.networks.bounds.comparison import DEGREES
from pinnwright.networks.bounds.defects import NoBound
from pinnwright.networks.bounds.fitting import (
    BARELY,
    FEWEST_POINTS,
    Candidate,
    Goal,
    fits_above,
    points_for,
    spread,
)
from pinnwright.networks.bounds.tailoring import WORTH
from pinnwright.networks.units.monomials import Monomials
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Basis, Rows

FIRST_DEGREE = 3
ON_WALL = 1e-9  # in unit coordinates
MOST_TERMS = 400  # a fit with more would take longer than most solves
# The least that is asked of an image, beside the largest residual: so w does not dip where one was small
# by chance.
FLOOR = 0.05
FITS = 3  # in each basis
# A lift carries the jump's singularity at an end of its seam all along the side there. These distances,
# in unit coordinates, reach down to where the points stop crowding.
LAYERS = (1e-7, 1e-5, 1e-3, 3e-2)


@dataclass(frozen=True, eq=False)
class Demand:
    """The sum of `terms`, applied to a supersolution, must reach `residual`."""

    terms: tuple[Rows, ...]
    residual: Array  # (n,), not negative
    size: Array  # (n,): of the terms applied to a function of size 1
    measure: Array | None = None  # (n,), for the rows inside


@dataclass(frozen=True, eq=False)
class Wrapped:
    """The polynomials that take the same values at both ends of each periodic axis."""

    monomials: Monomials
    axes: Sequence[int]

    @cached_property
    def _combinations(self) -> Array:
        """Along such an axis, x is left out and every higher odd power has x taken from it."""
        powers = self.monomials.exponents
        matrix = np.eye(len(powers))
        for axis in self.axes:
            lowered = np.where(np.arange(powers.shape[1]) == axis, 1, powers)
            odd = powers[:, axis, None] % 2
            matrix = matrix @ (np.eye(len(powers)) - odd * (lowered[:, None] == powers).all(axis=2))
        return matrix[matrix.any(axis=1)]

    @property
    def size(self) -> int:
        return len(self._combinations)

    def apply(self, rows: Rows) -> Array:
        return self._combinations @ self.monomials.apply(rows)


@dataclass(frozen=True, eq=False)
class Layered:
    """A basis, then peaks."""

    basis: Basis
    peaks: WithPeaks  # with only the constant before them

    @property
    def size(self) -> int:
        return self.basis.size + len(self.peaks.peaks)

    def apply(self, rows: Rows) -> Array:
        return np.concatenate([self.basis.apply(rows), self.peaks.apply(rows)[1:]])


def find_wrapped(problem: Problem, demands: Sequence[Demand], everywhere: Array) -> tuple[Candidate, int]:
    """A w > 0 whose images are all positive, and its degree. Raises NoBound if none is found."""
    levels = np.array([(demand.residual / demand.size).max() for demand in demands])
    levels = np.maximum(levels / (levels.max() or 1.0), FLOOR if levels.any() else 1.0)
    wanted = [level * demand.size for level, demand in zip(levels, demands, strict=True)]
    for degree in (FIRST_DEGREE, *DEGREES[problem.setting.dim]):
        basis = Wrapped(Monomials.filling(problem.setting, degree), problem.periodic_axes)
        if basis.size <= MOST_TERMS and (w := _fitted(basis, demands, wanted, everywhere)) is not None:
            close = _following(problem, basis, demands, everywhere)
            if close is not None:
                w = min(w, close, key=lambda found: _height(found, demands))
            return w, degree
    raise NoBound(
        "no positive function w with L w > 0 and a positive jump in flux was found, so the maximum "
        "principle may fail"
    )


def _height(w: Candidate, demands: Sequence[Demand]) -> float:
    return least_multiple(w, [demand.residual for demand in demands]) * w.top


def least_multiple(w: Candidate, wanted: Sequence[Array]) -> float:
    """The least K ≥ 0 with which each image of K w reaches what is wanted of it."""
    return max(0.0, *(float((own / image).max()) for own, image in zip(wanted, w.images, strict=True)))


def _following(
    problem: Problem,
    basis: Basis,
    demands: Sequence[Demand],
    everywhere: Array,
) -> Candidate | None:
    """A w fitted above the residuals themselves, and above their mean, if they peak in layers."""
    ratios = [demand.residual / demand.size for demand in demands]
    floor = max(
        r.max() if d.measure is None else np.average(r, weights=d.measure)
        for d, r in zip(demands, ratios, strict=True)
    )
    if not max(r.max() for r in ratios) > WORTH * floor > 0:
        return None
    if not (peaks := list(_layers(problem, everywhere))):
        return None
    wanted = [np.maximum(r / floor, 1) * d.size for d, r in zip(demands, ratios, strict=True)]
    layered = Layered(basis, WithPeaks(Monomials.filling(problem.setting, 0), peaks))
    return _fitted(layered, demands, wanted, everywhere, len(peaks))


def _layers(problem: Problem, everywhere: Array) -> Iterator[Peak]:
    """Logarithms of the time, and of the depth below each flat side that has the domain on one hand."""
    setting, periodic = problem.setting, problem.periodic_axes
    normals = [-np.eye(setting.dim)[-1]] if setting.timed else []
    for side in problem.sides:
        if side.patch.flat and setting.space_dim > 1:
            point, normal = (np.pad(a[0], (0, int(setting.timed))) for a in side.survey[::2])
            outermost = (everywhere @ normal).max() <= point @ normal + ON_WALL
            if outermost and not normal[periodic].any() and not any(np.allclose(normal, n) for n in normals):
                normals.append(normal)
    for normal in normals:
        for distance in LAYERS:
            centre = ((everywhere @ normal).max() + distance) * normal
            yield Peak(centre, np.outer(normal, normal), 0.0, sign=-1.0)


def _fitted(
    basis: Basis, demands: Sequence[Demand], wanted: list[Array], everywhere: Array, signs: int = 0
) -> Candidate | None:
    count = points_for(basis)
    each = max(FEWEST_POINTS // 4, 2 * count // len(demands))
    goals = []
    for demand, floor in zip(demands, wanted, strict=True):
        largest = np.argsort(-demand.residual / demand.size)[: each // 2]
        goals.append(Goal(demand.terms, floor, np.union1d(spread(len(floor), each), largest)))
    fits = itertools.islice(fits_above(basis, goals, everywhere, count, added=each // 3, signs=signs), FITS)
    usable = [found for found in fits if found.least > BARELY]
    return max(usable, key=lambda found: found.least, default=None)
