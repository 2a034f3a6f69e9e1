"""The bound on the largest error, by a comparison function: w > 0 with L w > 0 inside and B w > 0 on the flux sides.

If one exists the maximum principle holds, whatever the sign of q: at a positive maximum of v/w, L v or B v would be
positive. Let K = max(|r|/L w, |s|/B w), and let K₀ be the least number that makes 1 + K₀ w a supersolution. It is zero
unless q or a Robin coefficient is negative. The principle, applied to ±e - D (1 + K₀ w) - K w, gives

    |e| ≤ G D + K max w,    G = 1 + K₀ max w.

The jumps between windows of time add up, and count in D. Any such w will do, so it comes from a small loose fit and is
then checked at every point. The first try is a quadratic, with a logarithm and an inverse distance for each hole.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.patches import LOW_DIMENSION
from pinnwright.geometry.shapes import Ellipsoid
from pinnwright.networks.bounds.bases import Paraboloids, Peak, WithPeaks
from pinnwright.networks.bounds.defects import NoBound, Part
from pinnwright.networks.bounds.fitting import BARELY, Candidate, Goal, fits_above, points_for, spread
from pinnwright.networks.collocation.constraints import SLOWEST_WAVE
from pinnwright.networks.units.monomials import Monomials
from pinnwright.problem.forms import magnitude, zeroth_order
from pinnwright.problem.rows import Basis, Field, Rows
from pinnwright.problem.setting import Setting

# By dimension, for when the first degree fails. The last has at most 120 terms, so failing stays cheap.
DEGREES = {1: (6, 12), 2: (6, 11), 3: (4, 7), 4: (4,)}
MOST_HOLES = 25  # each adds two terms
HOLE_DEPTH = 0.3  # in radii: nearer to the domain, a singular term could hide between the points
TALL = 40.0  # a cube held on one face needs a height of 16; well above that, a higher degree may do better
LOPSIDED = 5.0  # more than this would gain little, and leave the smaller image too near 0
FITS = 2  # in each basis
BASES_IF_FED = 2  # with a negative zeroth-order term there is often no w at all, so the search is kept short


@dataclass(frozen=True, eq=False)
class Comparison:
    """A comparison function w, with the least that the operator and the conditions make of it."""

    function: Field
    values: Array  # w at the points inside
    inside: Array  # L w
    flux: Array  # B w
    top: float  # the largest w
    name: str

    @staticmethod
    def of(found: Candidate, name: str) -> Comparison:
        """Build it from a fit to the rows inside and on the flux sides, whose points come first in that order."""
        inside, flux = found.images
        return Comparison(found.function, found.values[: len(inside)], inside, flux, found.top, name)

    def at(self, points: Array) -> Array:
        return self.function.apply(Rows.derivative(points))

    def multiple(self, inside: Array, flux: Array) -> float:
        """The least K ≥ 0 with K L w ≥ `inside` and K B w ≥ `flux`."""
        return float(max((inside / self.inside).max(initial=0.0), (flux / self.flux).max(initial=0.0)))

    def height(self, inside: Part, flux: Part) -> float:
        """The largest error that the residuals inside and in the fluxes can cause."""
        return self.multiple(inside.residual, flux.residual) * self.top

    def for_unit_values(self, inside: Part, flux: Part) -> float:
        """The least K that makes 1 + K w a supersolution: 0 unless a zeroth-order term is negative."""
        return self.multiple(-zeroth_order(inside.rows), -zeroth_order(flux.rows))


def find_comparison(
    setting: Setting, inside: Rows, flux: Rows, rim: Array, share: float = 1.0, degree: int = 2
) -> Comparison:
    """Fit a comparison function.

    `rim` holds the other points of the boundary, and `share` is how much is asked of L w beside B w. `degree` is the
    first that is tried. Raises NoBound if no w is found.
    """
    rates = np.ones(setting.dim)
    sizes = [min(share, 1) * magnitude(inside, SLOWEST_WAVE * rates), magnitude(flux, rates) / max(share, 1)]
    everywhere = np.concatenate([inside.points, flux.points, rim, _extremes(setting)])
    best, lowest = None, np.inf
    is_fed = any((zeroth_order(rows) < 0).any() for rows in (inside, flux))
    for basis, name in itertools.islice(_bases(setting, degree), BASES_IF_FED if is_fed else None):
        found, height = _in_basis(basis, name, (inside, flux), sizes, everywhere)
        settled = best is not None and height > lowest / 2  # the problem itself asks for a tall w
        if height < lowest:
            best, lowest = found, height
        if lowest <= TALL or settled:
            break
    if best is None:
        raise NoBound(
            "no positive function w with L w > 0 was found, so the maximum principle may fail, as it does "
            "for Helmholtz's equation above its first eigenvalue"
        )
    return best


def balance(inside: Part, flux: Part) -> float:
    """The `share` that matches the residuals, so that neither kind wastes the height of w."""
    rates = np.ones(inside.points.shape[1])
    within = (inside.residual / magnitude(inside.rows, SLOWEST_WAVE * rates)).max()
    on_sides = (flux.residual / magnitude(flux.rows, rates)).max(initial=0.0)
    return float(np.clip(within / on_sides, 1 / LOPSIDED, LOPSIDED)) if on_sides else 1.0


def _in_basis(
    basis: Basis, name: str, rows: tuple[Rows, Rows], sizes: list[Array], everywhere: Array
) -> tuple[Comparison | None, float]:
    """A comparison function, and its height when scaled so that its images are at least `sizes`."""
    count = points_for(basis)
    goals = [Goal((own,), size, spread(len(own), count)) for own, size in zip(rows, sizes, strict=True)]
    best, lowest = None, np.inf
    for found in itertools.islice(fits_above(basis, goals, everywhere, count, added=count // 3), FITS):
        if found.least > BARELY and found.top / found.least < lowest:
            best, lowest = Comparison.of(found, name), found.top / found.least
    return best, lowest


def _bases(setting: Setting, first: int) -> Iterator[tuple[Basis, str]]:
    if setting.dim > LOW_DIMENSION:
        yield Paraboloids(setting.space_dim, setting.timed), "a paraboloid"
        return
    peaks = hole_peaks(setting)
    for degree in (first, *(d for d in DEGREES[setting.dim] if d > first + 1)):
        basis, name = Monomials.filling(setting, degree), f"a polynomial of degree {degree}"
        yield (WithPeaks(basis, peaks), f"{name} with terms for holes") if peaks else (basis, name)


def hole_peaks(setting: Setting) -> list[Peak]:
    """Near an insulated hole w must rise. A hole is a shape whose middle lies well outside the domain."""
    shape, timed = setting.body.shape, (0, int(setting.timed))
    low, high = np.array([primitive.bounds for primitive in shape.primitives]).transpose(1, 0, 2)
    centres, radii = (low + high) / 2, (high - low) / 2
    chosen = np.flatnonzero(shape.level(centres) > HOLE_DEPTH * radii.min(axis=1))[:MOST_HOLES]
    return [
        Peak(np.pad(centres[i], timed), np.diag(np.pad(radii[i] ** -2, timed)), power)
        for i in chosen
        for power in (0.0, -1.0)
    ]


def _extremes(setting: Setting) -> Array:
    """In high dimension no sample comes near the centre or a corner, where a paraboloid is extreme."""
    if setting.dim <= LOW_DIMENSION:
        return np.zeros((0, setting.dim))
    points = np.zeros((4, setting.dim))
    points[2:, : 1 if isinstance(setting.body.shape, Ellipsoid) else setting.space_dim] = 1
    points[1::2, setting.space_dim :] = 1
    return points
