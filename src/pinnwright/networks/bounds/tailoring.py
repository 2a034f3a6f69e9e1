"""A comparison function that follows the residual.

A fit's residual is often a hundred times larger in a thin layer along a side, or at a corner, than
elsewhere. A smooth w pays for that height everywhere; one with ridges and peaks there pays for the area.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from pinnwright.arrays import Array
from pinnwright.networks.bounds.bases import Peak, WithPeaks
from pinnwright.networks.bounds.comparison import FITS, Comparison, hole_peaks
from pinnwright.networks.bounds.defects import Defects, Part
from pinnwright.networks.bounds.fitting import Goal, fits_above, spread
from pinnwright.networks.units.monomials import Monomials
from pinnwright.problem.forms import dense
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Rows

WIDTHS = (0.01, 0.07)  # in unit coordinates; the points crowd at the boundary enough to see both
MOST_RIDGES, MOST_SPOTS = 8, 4
APART = 0.3  # between spots
WORTH = 3.0  # a residual whose largest value is under this many times its mean has nothing to gain
POINTS = 150  # in the fit: so many with the largest residuals, and as many spread evenly
DEGREE = 3  # enough to follow variable coefficients; the peaks do the rest
# Shares of its target that a fit must pass at every point: to be used at all, and to need no second fit.
USABLE, ENOUGH = 0.1, 0.6
PULLS = (1e-3, 1e-5)  # the targets are scaled so that the smooth w has height 1


def tailored(problem: Problem, defects: Defects, w: Comparison) -> Comparison:
    """The lower of w and a function fitted above the residuals themselves.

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
    free = hole_peaks(problem.setting)
    peaks = [*_ridges(problem), *_cones(problem, defects, ratios, WORTH * floor)]
    basis = WithPeaks(Monomials.filling(problem.setting, DEGREE), free + peaks)
    chosen = [np.union1d(spread(len(r), POINTS), np.argsort(-r)[:POINTS]) for r in ratios]
    everywhere = np.concatenate([defects.inside.points, defects.flux.points, defects.value.points])
    goals = [Goal((part.rows,), least, own) for part, least, own in zip(parts, wanted, chosen, strict=True)]
    fits = fits_above(
        basis, goals, everywhere, POINTS, added=POINTS, signs=len(peaks), pulls=PULLS, enough=ENOUGH
    )
    for found in itertools.islice(fits, FITS):
        close = Comparison.of(found, "a cubic with ridges and peaks where the residual is large")
        if found.least > USABLE and close.height(*parts) < w.height(*parts):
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
