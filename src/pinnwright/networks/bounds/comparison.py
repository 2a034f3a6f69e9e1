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
from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.patches import LOW_DIMENSION
from pinnwright.geometry.shapes import Ellipsoid
from pinnwright.networks.bounds.defects import Defects, NoBound, Part
from pinnwright.networks.bounds.supersolutions import (
    BARELY,
    Comparison,
    Goal,
    Paraboloids,
    Peak,
    fits_above,
    polynomials,
    spread,
)
from pinnwright.networks.collocation.constraints import SLOWEST_WAVE
from pinnwright.problem.forms import dense, magnitude, zeroth_order
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Basis, Rows
from pinnwright.problem.setting import Setting

# By dimension, for when the first degree fails. The last has at most 120 terms, so failing stays cheap.
DEGREES = {1: (6, 12), 2: (6, 11), 3: (4, 7), 4: (4,)}
POINTS_PER_TERM = 12  # in the fit, inside and on the flux sides each
FEWEST_POINTS = 120
MOST_HOLES = 25  # each adds two terms
HOLE_DEPTH = 0.3  # in radii: nearer to the domain, a singular term could hide between the points
TALL = 40.0  # a cube held on one face needs a height of 16; well above that, a higher degree may do better
LOPSIDED = 5.0  # more than this would gain little, and leave the smaller image too near 0
BASES_IF_FED = 2  # with a negative zeroth-order term there is often no w at all, so the search is kept short

WIDTHS = (0.01, 0.07)  # in unit coordinates; the points crowd at the boundary enough to see both
MOST_RIDGES, MOST_SPOTS = 8, 4
APART = 0.3  # between spots
WORTH = 3.0  # a residual whose largest value is under this many times its mean has nothing to gain
POINTS = 150  # in the fit: so many with the largest residuals, and as many spread evenly
DEGREE = 3  # enough to follow variable coefficients; the peaks do the rest
# Shares of its target that a fit must pass at every point: to be used at all, and to need no second fit.
USABLE, CLOSE_ENOUGH = 0.1, 0.6
# A lift carries the jump's singularity at an end of its seam all along the side there. These distances,
# in unit coordinates, reach down to where the points stop crowding.
LAYERS = (1e-7, 1e-5, 1e-3, 3e-2)
ON_WALL = 1e-9  # in unit coordinates
CLOSE_PULLS = (1e-3, 1e-5)  # the targets are scaled so that the smooth w has height 1


def find_comparison(
    setting: Setting,
    inside: Rows,
    flux: tuple[Rows, ...],
    rim: Array,
    share: float = 1.0,
    degree: int = 2,
    periodic: Sequence[int] = (),
) -> Comparison:
    """Fit a comparison function.

    B is the sum of the terms in `flux`, and `rim` holds the other points of the boundary. `share` is how much is asked
    of L w beside B w, `degree` is the first that is tried, and w is periodic along the axes in `periodic`. Raises
    NoBound if no w is found.
    """
    rates = np.ones(setting.dim)
    sizes = [
        min(share, 1) * magnitude(inside, SLOWEST_WAVE * rates),
        magnitude(flux[0], rates) / max(share, 1),
    ]
    everywhere = np.concatenate([inside.points, flux[0].points, rim, _extremes(setting)])
    best, lowest = None, np.inf
    is_fed = any((zeroth_order(rows) < 0).any() for rows in (inside, *flux))
    for basis, name in itertools.islice(_bases(setting, degree, periodic), BASES_IF_FED if is_fed else None):
        found, height = _in_basis(basis, name, ((inside,), flux), sizes, everywhere)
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
    basis: Basis, name: str, terms: Sequence[tuple[Rows, ...]], sizes: list[Array], everywhere: Array
) -> tuple[Comparison | None, float]:
    """A comparison function, and its height when scaled so that its images are at least `sizes`."""
    count = max(FEWEST_POINTS, POINTS_PER_TERM * basis.size)
    goals = [Goal(own, size, spread(len(size), count)) for own, size in zip(terms, sizes, strict=True)]
    best, lowest = None, np.inf
    for found in fits_above(basis, name, goals, everywhere, count, added=count // 3):
        if found.least > BARELY and found.top / found.least < lowest:
            best, lowest = found, found.top / found.least
    return best, lowest


def _bases(setting: Setting, first: int, periodic: Sequence[int]) -> Iterator[tuple[Basis, str]]:
    if setting.dim > LOW_DIMENSION:
        yield Paraboloids(setting.space_dim, setting.timed), "a paraboloid"
        return
    peaks = [] if periodic else hole_peaks(setting)
    for degree in (first, *(d for d in DEGREES[setting.dim] if d > first + 1)):
        name = f"a polynomial of degree {degree}" + (" with terms for holes" if peaks else "")
        yield polynomials(setting, degree, periodic, peaks), name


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


def fitted_to_residual(problem: Problem, defects: Defects, w: Comparison) -> Comparison:
    """The lower of w and a function fitted above the residuals themselves.

    A fit's residual is often a hundred times larger in a thin layer along a side, or at a corner, than elsewhere. A
    smooth w pays for that height everywhere; one with ridges and peaks there pays for the area.

    Everywhere it must also reach the mean residual, so it does not dip where a sample was small by chance.
    """
    parts, images = (defects.inside, defects.flux), (w.inside, w.flux)
    ratios = [part.residual / image for part, image in zip(parts, images, strict=True)]
    floor = max(
        part.measure @ r / part.measure.sum() for part, r in zip(parts, ratios, strict=True) if len(part)
    )
    if not w.height(*parts) > WORTH * floor * w.top > 0:
        return w
    wanted = [np.maximum(r / floor, 1) * image / w.top for r, image in zip(ratios, images, strict=True)]
    everywhere = np.concatenate([defects.inside.points, defects.flux.points, defects.value.points])
    if periodic := problem.periodic_axes:  # no other peaks take the same values on two sides
        free, peaks = [], list(_logarithms(problem, everywhere))
    else:
        free = hole_peaks(problem.setting)
        peaks = [*_ridges(problem), *_cones(problem, defects, ratios, WORTH * floor)]
    basis = polynomials(problem.setting, DEGREE, periodic, free + peaks)
    chosen = [np.union1d(spread(len(r), POINTS), np.argsort(-r)[:POINTS]) for r in ratios]
    goals = [Goal(part.terms, least, own) for part, least, own in zip(parts, wanted, chosen, strict=True)]
    name = "a cubic with ridges and peaks where the residual is large"
    for close in fits_above(
        basis, name, goals, everywhere, POINTS, POINTS, len(peaks), CLOSE_PULLS, CLOSE_ENOUGH
    ):
        if close.least > USABLE and close.height(*parts) < w.height(*parts):
            w = close
    return w


def _ridges(problem: Problem) -> Iterator[Peak]:
    """Concave creases along the flat sides, and steep rises just after the start and before the end."""
    setting = problem.setting
    timed = (0, int(setting.timed))
    flat = [side.survey for side in problem.sides if side.patch.flat][:MOST_RIDGES]
    for width in WIDTHS:
        for points, _, normals in flat:
            normal = np.pad(np.asarray(normals)[0], timed)
            yield Peak(np.pad(points[0], timed), np.outer(normal, normal), 1.0, width)
        if setting.timed:
            time = np.eye(setting.dim)[-1]
            yield Peak(-width / 2 * time, np.diag(time), 0.0, sign=-1.0)
            yield Peak((1 + width / 2) * time, np.diag(time), 0.0)


def _logarithms(problem: Problem, everywhere: Array) -> Iterator[Peak]:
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


def _cones(problem: Problem, defects: Defects, ratios: list[Array], least: float) -> Iterator[Peak]:
    """Concave cones where the residual inside peaks, and sources just outside where a flux's does."""
    inside, flux, space = defects.inside, defects.flux, problem.setting.space_dim
    if space == 1:
        return
    for i in _spots(inside, ratios[0], least, space):
        metric = _metric(inside.rows[i : i + 1], space)
        yield from (Peak(inside.points[i], metric, 1.0, width) for width in WIDTHS)
    for i in _spots(flux, ratios[1], least, space):
        point, normal = flux.points[i], np.asarray(flux.normals)[i]
        nearest = np.linalg.norm(inside.points - point, axis=1).argmin()
        metric = _metric(inside.rows[nearest : nearest + 1], space)
        yield Peak(point, metric, 1.0, WIDTHS[0])
        for width in WIDTHS:
            centre = point + width * normal / np.linalg.norm(normal)
            if problem.setting.body.shape.level(centre[None, :space])[0] > width / 2:
                yield Peak(centre, metric, 0.0)


def _spots(part: Part, ratios: Array, least: float, space: int) -> Iterator[int]:
    for _ in range(MOST_SPOTS):
        if not ratios.max(initial=0.0) > least:
            return
        yield (i := int(ratios.argmax()))
        ratios = ratios * (np.linalg.norm((part.points - part.points[i])[:, :space], axis=1) > APART)


def _metric(row: Rows, space: int) -> Array:
    """The inverse of A at one point, in which a logarithm is harmonic. Its largest entry is 1."""
    diffusion = -dense(row)[0][0, :space, :space]
    inverse = np.linalg.inv(diffusion + (1e-3 * np.abs(diffusion).max() or 1.0) * np.eye(space))
    return np.pad(inverse / inverse.max(), (0, row.points.shape[1] - space))
