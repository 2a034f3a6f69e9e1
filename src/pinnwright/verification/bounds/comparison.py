"""A comparison function: w > 0 with L w > 0 inside and B w > 0 on the flux sides.

Any such w will do, so it comes from a small loose fit and is then checked at every point.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array
from pinnwright.discrete.constraints import SLOWEST_WAVE
from pinnwright.discrete.fields import Expansion
from pinnwright.geometry.patches import LOW_DIMENSION
from pinnwright.geometry.shapes import Ellipsoid
from pinnwright.problem.forms import magnitude, zeroth_order
from pinnwright.problem.rows import Basis, Field, Rows
from pinnwright.problem.setting import Setting
from pinnwright.units.monomials import Monomials
from pinnwright.verification.bounds.bases import Paraboloids, Peak, WithPeaks
from pinnwright.verification.bounds.defects import NoBound, Part

# By dimension, for when the first degree fails. The last has at most 120 terms, so failing stays cheap.
DEGREES = {1: (6, 12), 2: (6, 11), 3: (4, 7), 4: (4,)}
MOST_HOLES = 25  # each adds two terms
HOLE_DEPTH = 0.3  # in radii: nearer to the domain, a singular term could hide between the points
POINTS_PER_TERM = 12  # in the fit, inside and on the flux sides each
FEWEST_POINTS = 120
# How hard w is pulled towards 0. The first suits w of size 1; a nearly insulated body needs a far larger w.
PULLS = (1e-3, 1e-6, 1e-10, 1e-14)
NEWTON_STEPS = 25  # the rows that fall short settle in about ten
# The fit asks for 1. A w that reaches less than this somewhere would loosen the bound, so it is fitted again.
ENOUGH = 0.4
BARELY = 0.02  # under this, the sign between the points cannot be trusted
TALL = 40.0  # a cube held on one face needs a height of 16; well above that, a higher degree may do better
LOPSIDED = 5.0  # more than this would gain little, and leave the smaller image too near 0
CLEARANCE = 0.03  # the lowest sampled w, as a share of its range: it stays positive between the points


@dataclass(frozen=True, eq=False)
class Comparison:
    function: Field
    values: Array  # w at the points inside
    inside: Array  # L w
    flux: Array  # B w
    top: float  # the largest w
    name: str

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
    """`rim` holds the other points of the boundary, and `share` is how much is asked of L w beside B w.

    `degree` is the first that is tried. Raises NoBound if no w is found.
    """
    rates = np.ones(setting.dim)
    sizes = [min(share, 1) * magnitude(inside, SLOWEST_WAVE * rates), magnitude(flux, rates) / max(share, 1)]
    everywhere = np.concatenate([inside.points, flux.points, rim, _extremes(setting)])
    best, lowest = None, np.inf
    # With a negative zeroth-order term there is often no w at all, so the search is kept short.
    effort = 2 if any((zeroth_order(rows) < 0).any() for rows in (inside, flux)) else None
    for basis, name in itertools.islice(_bases(setting, degree), effort):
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
    count = max(FEWEST_POINTS, POINTS_PER_TERM * basis.size)
    chosen = [spread(len(part), count) for part in rows]
    heights = basis.apply(Rows.derivative(everywhere[spread(len(everywhere), count)]))
    best, lowest = None, np.inf
    for _ in range(2):  # the second fit also has the points at which the first did worst
        images = [basis.apply(r[c]) / s[c] for r, c, s in zip(rows, chosen, sizes, strict=True)]
        coefficients = fit_above(np.hstack(images), heights)
        if coefficients is None:
            break
        found = raised(basis, coefficients, *rows, everywhere, name)
        reached = [found.inside / sizes[0], found.flux / sizes[1]]
        least = min(part.min(initial=np.inf) for part in reached)
        if least > BARELY and found.top / least < lowest:
            best, lowest = found, found.top / least
        if least >= ENOUGH:
            break
        chosen = [np.union1d(c, np.argsort(r)[: count // 3]) for c, r in zip(chosen, reached, strict=True)]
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


def spread(total: int, count: int) -> Array:
    """At most `count` indices, by a step that falls in with no pattern of the points."""
    if total <= count:
        return np.arange(total)
    return (np.arange(count) * (np.sqrt(5) - 1) / 2 % 1 * total).astype(int)


def fit_above(images: Array, heights: Array, signs: int = 0, pulls: Sequence[float] = PULLS) -> Array | None:
    """Coefficients of a small w ≥ 0 whose images are at least about 1, or None. The last `signs`
    coefficients are not negative."""
    floors = np.diag(np.linalg.norm(images, axis=1))[:, len(images) - signs :]
    matrix = np.hstack([images, heights, floors])
    wanted = 1.0 * (np.arange(matrix.shape[1]) < images.shape[1])
    gram = heights @ heights.T
    ridge = 1e-14 * np.diag((matrix**2).sum(axis=1))
    if not images[0].max() > 0:  # only a constant that helps can be huge
        pulls = pulls[:2]
    for pull in pulls:
        coefficients = _newton(matrix, wanted, pull * gram + ridge)
        coefficients[len(images) - signs :] = coefficients[len(images) - signs :].clip(0)
        if (coefficients @ images).min() >= (1 + ENOUGH) / 2:
            return coefficients
    return coefficients if (coefficients @ images).min() > BARELY else None


def _newton(matrix: Array, wanted: Array, penalty: Array) -> Array:
    """Minimise the squared shortfalls plus a quadratic, by least squares on the rows that fall short."""
    coefficients, gaps = np.zeros(len(matrix)), wanted
    for _ in range(NEWTON_STEPS):
        active = matrix[:, gaps > 0]
        step = np.linalg.solve(active @ active.T + penalty, active @ wanted[gaps > 0]) - coefficients
        gains, pulled = step @ matrix, step @ penalty
        if ((gaps > 0) == (gaps > gains)).all():
            return coefficients + step
        length = _best_length(gaps, gains, pulled @ coefficients, pulled @ step)
        coefficients, gaps = coefficients + length * step, gaps - length * gains
    return coefficients


def _best_length(gaps: Array, gains: Array, linear: float, quadratic: float) -> float:
    """The t in [0, 1] that minimises Σ max(gaps - t gains, 0)² + 2 linear t + quadratic t².

    Between the lengths at which a row starts or stops falling short, that is a parabola.
    """
    short = gaps > 0
    turning = np.flatnonzero(short != (gaps > gains))
    turning = turning[np.argsort(gaps[turning] / gains[turning])]
    signed = np.where(short[turning], -1, 1) * gains[turning]
    slopes = np.append(gaps[short] @ gains[short] - linear, signed * gaps[turning]).cumsum()
    bends = np.append(gains[short] @ gains[short] + quadratic, signed * gains[turning]).cumsum()
    ends = np.append(gaps[turning] / gains[turning], 1.0)
    reached = np.flatnonzero((slopes <= bends * ends) & (bends > 0))
    return float(slopes[reached[0]] / bends[reached[0]]) if len(reached) else 1.0


def raised(
    basis: Basis, coefficients: Array, inside: Rows, flux: Rows, everywhere: Array, name: str
) -> Comparison:
    """The fitted function plus the constant that makes it clearly positive."""
    heights = Expansion((basis,), coefficients).apply(Rows.derivative(everywhere))
    shift = max(0.0, CLEARANCE * np.ptp(heights) - heights.min())
    function = Expansion((basis,), coefficients + shift * np.eye(1, basis.size)[0])
    values, top = heights[: len(inside)] + shift, float(heights.max() + shift)
    return Comparison(function, values, function.apply(inside), function.apply(flux), top, name)
