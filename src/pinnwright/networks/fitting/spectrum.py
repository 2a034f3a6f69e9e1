"""How much a reaction or a drift can amplify a residual in high dimension, where no span holds every mode.

The eigenfunctions of a box are products over all its axes, which sparse units do not resemble. So the
distance to the spectrum is taken from formulas, and where there is none the error is not estimated.
A drift that holds the solution in is judged by the time that a diffusing particle needs to escape it.
"""

from __future__ import annotations

import numpy as np

from pinnwright.arrays import Array, special
from pinnwright.geometry.shapes import Box, Ellipsoid
from pinnwright.networks.collocation.constraints import SLOWEST_WAVE
from pinnwright.networks.fitting.hidden_modes import feeds_inside
from pinnwright.networks.fitting.least_squares import NetworkFit
from pinnwright.problem.forms import first_order, magnitude, zeroth_order
from pinnwright.problem.rows import Rows

MOST_EIGENVALUES = 20_000  # distinct ones below twice the reaction; more lie too close to miss them all
MOST_SUMS = 50 * MOST_EIGENVALUES  # that are formed at once, most of which repeat or are too large
SLICES = 40  # across the domain, in each of which the drift is taken at its worst
MOST_GROWTH = 50.0  # in e-folds; an error that grows more is beyond any tolerance


def least_amplification(fit: NetworkFit) -> float:
    """A floor for the amplification: 0 if there is no negative reaction term and no drift away from the
    boundary, and infinite if nothing can be said."""
    if fit.can_resonate and not feeds_inside(fit.problem, fit.constraints):
        return np.inf
    problem = fit.problem
    (rows,) = (c.terms[0].times(problem.equation.sign) for c in fit.constraints if c.kind == "interior")
    feed = (-zeroth_order(rows)).max()
    if feed <= 0:
        return 0.0 if problem.setting.timed else _trapping(fit, rows, -feed)
    kinds = {c.kind for c in fit.constraints} - {"interior", "initial", "velocity"}
    lowest = _lowest(fit, rows) if kinds == {"value"} else 0.0
    if problem.setting.timed:
        inertia = np.abs(problem.equation.leading_in_time(rows)).min()
        rate = (max(feed - lowest, 0.0) / (inertia + 1e-300)) ** (1 / problem.equation.time_order)
        return float(np.exp(min(rate * (1 - fit.collocation.window[0]), MOST_GROWTH)))
    gap = lowest - feed
    if gap <= 0 and isinstance(problem.setting.body.shape, Box):
        gap = _gap_in_box(fit, rows, kinds)
    size = magnitude(rows, np.full(problem.setting.dim, SLOWEST_WAVE)).max()
    return float(size / gap) if gap > 0 else np.inf


def _trapping(fit: NetworkFit, rows: Rows, damping: float) -> float:
    """The size of the operator over the rate at which a particle leaves: by any open axis, or outwards."""
    edges = [c for c in fit.constraints if c.kind in ("value", "flux") and c.normals is not None]
    if rows.first is None or rows.diagonal is None or not rows.first.any() or not edges:
        return 0.0
    points, velocity = rows.points, -first_order(rows)
    diffusion = np.broadcast_to(-rows.diagonal, points.shape)
    if isinstance(fit.problem.setting.body.shape, Ellipsoid):
        radius = np.linalg.norm(points, axis=1)
        outward = points / radius[:, None]
        radial = -(rows.conormal(outward) * outward).sum(axis=1)
        speed = (diffusion.sum(axis=1) - radial) / radius + (velocity * outward).sum(axis=1)
        rate = 1 / _escape_time(radius, radial, speed, 0.0)
    else:
        open_ = [c for c in edges if c.kind == "value"] or edges
        rate = 0.0
        for axis in range(points.shape[1]):
            x, a, v = points[:, axis], diffusion[:, axis], velocity[:, axis]
            signs = [s for s in (1, -1) if any((s * c.normals[:, axis] > 0).any() for c in open_)]  # type: ignore
            times = [_escape_time(s * x, a, s * v, -1.0) for s in signs]
            if len(signs) == 2:
                times.append(max(_escape_time(s * x, a, s * v, 0.0) for s in signs))
            rate += 1 / min(times, default=np.inf)
    size = np.median(magnitude(rows, np.full(points.shape[1], SLOWEST_WAVE)))
    return float(size / (rate + damping)) if rate + damping > 0 else 0.0


def _escape_time(x: Array, diffusion: Array, velocity: Array, start: float) -> float:
    """The longest mean time from `start` to 1 along x. Its slope s solves s' = (1 - velocity s) / diffusion."""
    within = (x >= start) & (diffusion > 0)
    if not within.any():
        return np.inf
    width = (1 - start) / SLICES
    slices = ((x[within] - start) / width).astype(int).clip(0, SLICES - 1)
    worst = np.full((2, SLICES), -np.inf)
    for row, values in zip(worst, (np.ones(len(x)), -velocity), strict=True):
        np.maximum.at(row, slices, values[within] / diffusion[within])
    known = np.unique(slices)
    source, growth = (np.interp(np.arange(SLICES), known, row[known]) * width for row in worst)
    slope = total = 0.0
    for added, exponent in zip(source, np.minimum(growth, MOST_GROWTH / 4), strict=True):
        slope = slope * np.exp(exponent) + added * (np.expm1(exponent) / exponent if exponent else 1.0)
        total += slope * width
    return float(total)


def _lowest(fit: NetworkFit, rows: Rows) -> float:
    """A lower bound on the first Dirichlet eigenvalue of the operator without its reaction."""
    setting = fit.problem.setting
    space = setting.space_dim
    if rows.diagonal is None:
        return 0.0
    diffusion, drift = -rows.diagonal[:, :space], first_order(rows)[:, :space]
    if rows.mixed is not None:  # Gershgorin's bound
        on_axes = np.eye(setting.dim, space)[list(rows.pairs)].sum(axis=1)  # (pairs, space)
        diffusion = diffusion - np.abs(rows.mixed) @ on_axes / 2
    least = diffusion.min(axis=0)
    if least.min() < 0:
        return 0.0
    found = least.sum() * (np.pi / 2) ** 2
    if isinstance(setting.body.shape, Ellipsoid):
        found = max(found, least.min() * _first_zero(space / 2 - 1) ** 2)
    # A drift that varies can hold the solution in; by the energy identity, by half its divergence at most.
    return float(max(0.0, found - np.ptp(drift, axis=0).sum() / 4))


def _first_zero(order: float) -> float:
    """Return a lower bound on the first zero of Bessel's function."""
    grid = order + np.linspace(0, 2 * order ** (1 / 3) + 3, 4000)
    return float(grid[np.argmax(special(np).jv(order, grid) < 0) - 1])


def _gap_in_box(fit: NetworkFit, rows: Rows, kinds: set) -> float:
    """The distance to the spectrum, for constant coefficients and plain conditions; otherwise 0."""
    robin = any(c.kind == "flux" and zeroth_order(c.terms[0]).any() for c in fit.constraints)
    if rows.diagonal is None or rows.pairs or robin or first_order(rows).any():
        return 0.0
    if np.ptp(rows.diagonal, axis=0).any() or np.ptp(zeroth_order(rows)) or (rows.diagonal >= 0).any():
        return 0.0
    feed, sums = -zeroth_order(rows)[0], np.zeros(1)
    # With values on some sides only, quarter waves fit; the set then holds every eigenvalue, and more.
    if kinds == {"periodic"}:
        step = np.pi
    elif "value" in kinds and len(kinds) > 1:
        step = np.pi / 4
    else:
        step = np.pi / 2
    first_mode = 1 if kinds == {"value"} else 0
    for diffusion in -rows.diagonal[0]:
        count = int(np.sqrt(2 * feed / diffusion) / step) + 2
        if count * len(sums) > MOST_SUMS or len(sums) > MOST_EIGENVALUES:
            return 0.0
        own: Array = diffusion * (step * np.arange(first_mode, count)) ** 2
        sums = np.unique(np.add.outer(sums, own).ravel().astype(float).round(12 - int(np.log10(feed))))
        sums = sums[sums <= 2 * feed]
    return float(np.abs(sums - feed).min(initial=feed))
