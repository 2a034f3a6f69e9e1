"""Exact means of the units of high dimension, where sampling could fix a free constant to few digits only."""

from __future__ import annotations

import numpy as np

from pinnwright.arrays import Array, special
from pinnwright.geometry.shapes import Box, Ellipsoid, Shape, Sphere
from pinnwright.networks.units.moving import Separable, Waves
from pinnwright.networks.units.sparse import LEGENDRE, Sparse, polynomials
from pinnwright.problem.rows import Basis


def exact_means(basis: Basis, shape: Shape) -> Array | None:
    """Each unit's mean over a shape that fills [-1, 1] on every axis; None if there is no formula."""
    if isinstance(shape, Box):
        if isinstance(basis, Waves):
            return np.pad(np.sinc(basis.weights / np.pi).prod(axis=1), (0, len(basis.weights)))
        if isinstance(basis, Separable):  # every mode but the first has mean zero
            return basis.weights[..., 0].prod(axis=1)
        if isinstance(basis, Sparse) and basis.profile is None:
            return np.where(basis.degrees.any(axis=1), 0.0, 1.0)
    elif isinstance(shape, Ellipsoid | Sphere):
        solid = isinstance(shape, Ellipsoid)
        if isinstance(basis, Waves):
            parameter = shape.dim / 2 + 1 if solid else shape.dim / 2
            means = special(np).hyp0f1(parameter, -(basis.weights**2).sum(axis=1) / 4)
            return np.pad(means, (0, len(means)))
        if isinstance(basis, Sparse):
            return _over_ball(basis, shape.dim, solid)
    return None


def _over_ball(basis: Sparse, dim: int, solid: bool) -> Array | None:
    """On the unit sphere x^(2α) has the mean Π (2α_i - 1)!! / (d (d + 2) ... (d + 2|α| - 2))."""
    profile, total = basis.profile, int(basis.degrees.sum(axis=1).max())
    if profile is not None and (profile.linear.any() or np.ptp(profile.square)):
        return None
    halves = np.arange(total // 2 + 1)
    # Each mode's coefficients of even powers, by the discrete Fourier transform on the unit circle.
    count = 2 * len(halves)
    circle = np.exp(2j * np.pi * np.arange(count) / count)
    values = polynomials(circle, basis.modes.parameter[0], int(basis.degrees.max()), 0)[0]
    even = np.fft.fft(values).real[:, ::2] / count * np.cumprod(np.maximum(2.0 * halves - 1, 1))
    even[2 * halves > np.arange(len(even))[:, None]] = 0  # above a mode's degree there is only rounding
    sums = np.zeros((basis.size, len(halves)))
    for unit, degrees in zip(sums, basis.degrees, strict=True):
        if (degrees % 2).any():  # an odd factor has mean zero
            continue
        unit[0] = 1
        for degree in degrees:
            unit[:] = np.convolve(unit, even[degree])[: len(unit)]
    sums /= np.cumprod(np.where(halves, dim + 2.0 * halves - 2, 1))
    powers = np.zeros(basis.size, int) if basis.powers is None else basis.powers
    squares, weights = np.ones(1), np.ones(1)
    if solid:
        nodes, weights = special(np).roots_jacobi(len(halves) + int(powers.max()), 0, dim / 2 - 1)
        squares, weights = (nodes + 1) / 2, weights / weights.sum()
    z = squares if profile is None else profile.square[0] * squares + profile.constant
    outer = polynomials(z, LEGENDRE, int(powers.max()), 0)[0][powers]
    return (outer * (sums @ squares ** halves[:, None])) @ weights
