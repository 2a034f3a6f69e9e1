"""How much an error at each point of a Dirichlet side can matter to the mean square inside.

The weight is P = -A grad(z) · n, where L* z = 1 and z = 0 on the Dirichlet sides. A supersolution that
vanishes on one side lies above z, so its slope there bounds P. Those tried here are functions of the
depth below a plane that has the whole domain on one side, or below the surface of an ellipsoid.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.shapes import Ellipsoid, Shape
from pinnwright.networks.bounds.defects import Part
from pinnwright.problem.forms import first_order, zeroth_order
from pinnwright.problem.rows import Rows

FLAT = 1e-9  # in unit coordinates: points this near a plane lie on it
MOST_PLANES = 12  # beyond two for each axis; more normals than that come from a curved side
STEEPNESS = (1.0, 3.0, 10.0, 30.0)  # of 1 - exp(-k depth / thickness), for a drift that defeats a parabola


class Depth(NamedTuple):
    """With these, rows applied to f(depth) are zeroth f + first f' + second f''."""

    values: Array
    zeroth: Array
    first: Array
    second: Array | float

    def image(self, thickness: float, profile: float) -> Array:
        """f has f(0) = 0 and f'(0) = 1. A `profile` below 0 is a parabola that returns to 0 at
        -profile thicknesses, and one above 0 is the steepness of an exponential."""
        if profile < 0:
            span = -profile * thickness
            f, slope, bend = self.values * (1 - self.values / span), 1 - 2 * self.values / span, -2 / span
        else:
            slope = np.exp(-profile / thickness * self.values)
            f, bend = (1 - slope) * thickness / profile, -slope * profile / thickness
        return self.zeroth * f + self.first * slope + self.second * bend


def exit_weights(shape: Shape, value: Part, conormal: Array, inside: Rows, flux: Rows) -> Array:
    """A bound on P at each point of `value`, or infinity. The rows are those of L* and B*."""
    normals = np.asarray(value.normals)
    lengths = np.linalg.norm(normals, axis=1)
    slopes = np.full(len(value), np.inf)
    if isinstance(shape, Ellipsoid) and shape.dim > 1:
        slopes[:] = _least_slope(_below_sphere(inside, shape.dim), _below_sphere(flux, shape.dim), 0.5)
    else:
        everywhere = np.concatenate([inside.points, flux.points, value.points])
        for normal, chosen in _planes(normals / lengths[:, None]):
            heights = _along(everywhere, normal)
            on_top = chosen[value.points[chosen] @ normal > heights.max() - FLAT]
            within, on_sides = (_below_plane(rows, normal, heights.max()) for rows in (inside, flux))
            slopes[on_top] = _least_slope(within, on_sides, np.ptp(heights)) if len(on_top) else np.inf
    across = (conormal * normals).sum(axis=1) / lengths
    return np.where(np.isfinite(slopes), np.nan_to_num(slopes, posinf=0.0) * across, np.inf)


def _planes(normals: Array) -> Iterator[tuple[Array, Array]]:
    """The commonest unit normals, each with the indices of its points."""
    # Irrational weights give each direction a number of its own.
    keys = np.round(normals @ np.sqrt(2 + np.pi * np.arange(normals.shape[1])), 11)
    _, first, which, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    for k in np.argsort(-counts)[: 2 * normals.shape[1] + MOST_PLANES]:
        if counts[k] > 1 or np.count_nonzero(normals[first[k]]) == 1:
            yield normals[first[k]], np.flatnonzero(which == k)


def _below_plane(rows: Rows, normal: Array, height: float) -> Depth:
    second = np.ravel(rows.quadratic(normal[None]))
    depths = height - _along(rows.points, normal)
    return Depth(depths, zeroth_order(rows), -_along(first_order(rows), normal), second)


def _along(vectors: Array, normal: Array) -> Array:
    """vectors @ normal. A box has 2d faces, so each must cost one column, not d."""
    axes = np.flatnonzero(normal)
    return vectors[:, axes] @ normal[axes]


def _below_sphere(rows: Rows, dim: int) -> Depth:
    """The depth is (1 - |x|²) / 2: in unit coordinates every ellipsoid is the unit ball."""
    space = rows.points.copy()
    space[:, dim:] = 0
    trace = 0.0 if rows.diagonal is None else rows.diagonal[:, :dim].sum(axis=1)
    first = -(first_order(rows) * space).sum(axis=1) - trace
    second = (rows.conormal(space) * space).sum(axis=1)
    return Depth((1 - (space**2).sum(axis=1)) / 2, zeroth_order(rows), first, second)


def _least_slope(inside: Depth, flux: Depth, thickness: float) -> float:
    """The slope at depth 0 of the first profile with L* f ≥ 1 and B* f ≥ 0."""
    rounding = 1e-12 * np.abs(flux.first).max(initial=0.0)
    for profile in (-1.0, -2.0, *STEEPNESS):
        least = inside.image(thickness, profile).min()
        if least > 0 and (flux.image(thickness, profile) >= -rounding).all():
            return float(1 / least)
    return np.inf
