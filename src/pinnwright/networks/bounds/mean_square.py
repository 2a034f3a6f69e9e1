"""Bounds on the root-mean-square error from integrals of squared residuals.

These are Cheng, Chen and Lin's Lemma 3.9, with its constants computed. The error is split by its cause. Each part takes
the smaller of a form below and of its share of the bound on the largest error, and the parts are added.

With a comparison function w, φ = e²/w has L φ ≤ r²/L w and B φ ≤ s²/B w. Let z be one for the adjoint problem, and
scale B so that its derivative is A n · grad. Then Green's formula gives

    ∫ e² ≤ max(w / L*z) (∫ z r²/L w + ∮ z s²/B w).

For an initial error e₀, or a jump between windows, the same argument with 1 + K₀ w gives ∫ e² ≤ G ∫ z m e₀² / min L*z,
where m is the coefficient of u_t. A residual s on Dirichlet sides gives ∫ e² ≤ G ∮ P s². The weight
is P = -A grad(z) · n, where L* z = 1 and z = 0 on the Dirichlet sides.

These forms need coefficients that are smooth formulas, flux conditions along the conormal, no bare side, and no sphere.
In high dimension only they are used, with w and z made of 1, |x|² and t. On a box with Dirichlet data and diagonal A,
Poincaré's inequality also gives ‖e‖ ≤ ‖r‖/λ, where λ = Σ min Aᵢᵢ (π/sideᵢ)² + min(q - div(b + div A)/2).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.patches import LOW_DIMENSION
from pinnwright.geometry.shapes import Ellipsoid, Shape
from pinnwright.geometry.walls import Wall
from pinnwright.networks.bounds.adjoint import Adjoint
from pinnwright.networks.bounds.comparison import find_comparison
from pinnwright.networks.bounds.defects import Defects, NoBound, Part
from pinnwright.networks.bounds.supersolutions import Comparison
from pinnwright.networks.units.jets import Jet
from pinnwright.problem.forms import first_order, zeroth_order
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Rows

Z_SHARE = 10.0  # B* z need only be positive, so little is asked of it
Z_DEGREE = 4  # lets z fall towards the Dirichlet sides, where residuals crowd: a quarter less than with 2

FLAT = 1e-9  # in unit coordinates: points this near a plane lie on it
MOST_PLANES = 12  # beyond two for each axis; more normals than that come from a curved side
STEEPNESS = (1.0, 3.0, 10.0, 30.0)  # of 1 - exp(-k depth / thickness), for a drift that defeats a parabola


@dataclass(frozen=True, eq=False)
class MeanSquare:
    """The error split by cause; each method bounds one part's root mean square, or raises NoBound."""

    problem: Problem
    defects: Defects
    growth: float  # the largest error that a unit error in the values can cause

    @cached_property
    def _adjoint(self) -> Adjoint:
        return Adjoint.of(self.problem)

    @cached_property
    def _inside(self) -> Rows:
        return self._adjoint.rows(self.defects.inside.points)

    @cached_property
    def _flux(self) -> tuple[Rows, Array]:
        return self._adjoint.on_flux_sides(self.defects.flux)

    @cached_property
    def _z(self) -> Comparison:
        return find_comparison(
            self.problem.setting, self._inside, self._flux[:1], self.defects.value.points, Z_SHARE, Z_DEGREE
        )

    def from_sources(self, w: Comparison) -> float:
        """The part caused by the residuals inside and on the flux sides."""
        inside, flux, z = self.defects.inside, self.defects.flux, self._z
        total = inside.measure @ (z.values * inside.residual**2 / w.inside)
        total += flux.measure @ (z.at(flux.points) * flux.residual**2 / (self._flux[1] * w.flux))
        return float(np.sqrt((w.values / z.inside).max() * total / self.defects.volume))

    def by_coercivity(self) -> float:
        """‖r‖/λ, with λ from Poincaré's inequality on the box. It grows with the dimension, as w cannot."""
        setting, inside = self.problem.setting, self.defects.inside
        if setting.timed or len(self.defects.flux) or inside.rows.pairs:
            return np.inf
        if isinstance(setting.body.shape, Ellipsoid) or inside.rows.diagonal is None:
            return np.inf
        reaction = (zeroth_order(inside.rows) + zeroth_order(self._inside)).min() / 2  # q - div(c)/2
        coercivity = (np.pi / 2) ** 2 * (-inside.rows.diagonal).min(axis=0).sum() + reaction
        return inside.rms / coercivity if coercivity > 0 else np.inf

    def from_given(self) -> float:
        """The part caused by the residuals in given values."""
        return self._from_starts() + self._from_values()

    def _from_starts(self) -> float:
        """The part caused by the initial residual and the jumps between windows."""
        total, span = 0.0, abs(self.problem.frame.scale[-1])
        for start in self.defects.starts:
            capacity = first_order(self._adjoint.operator(start.points))[:, -1] * span
            weighted = start.measure @ (capacity * self._z.at(start.points) * start.residual**2)
            total += np.sqrt(self.growth / self._z.inside.min() * weighted / self.defects.volume)
        return float(total)

    def _from_values(self) -> float:
        """The part caused by the residual on the Dirichlet sides."""
        value, setting = self.defects.value, self.problem.setting
        if not len(value):
            return 0.0
        conormal = self._adjoint.conormal(value)
        weights = exit_weights(setting.body.shape, value, conormal, self._inside, self._flux[0])
        # Where the diffusion vanishes, values enter with the drift, which the weights leave out.
        known = np.isfinite(weights) & (weights > 0)
        if setting.dim > LOW_DIMENSION and not known.all():
            raise NoBound("no barrier was found for a Dirichlet side")
        weighted = value.measure[known] @ (weights[known] * value.residual[known] ** 2)
        return (
            float(np.sqrt(self.growth * weighted / self.defects.volume)) + self.growth * value[~known].largest
        )


def exit_weights(shape: Shape, value: Part, conormal: Array, inside: Rows, flux: Rows) -> Array:
    """A bound on P at each point of `value`, or infinity. The rows are those of L* and B*.

    A supersolution that vanishes on one side lies above z, so its slope there bounds P. Those tried here are functions
    of the depth below a plane that has the whole domain on one side, or below the surface of an ellipsoid.
    """
    normals = np.asarray(value.normals)
    lengths = np.linalg.norm(normals, axis=1)
    slopes = np.full(len(value), np.inf)
    if isinstance(shape, Ellipsoid) and shape.dim > 1:
        # In unit coordinates it is the unit ball, and the depth is (1 - |x|²) / 2.
        zero = np.zeros(shape.dim)
        slopes[:] = _least_slope(Wall(zero, zero - 0.5, zero, 0.5), 0.5, inside, flux)
    else:
        everywhere = np.concatenate([inside.points, flux.points, value.points])
        for normal, chosen in _planes(normals / lengths[:, None]):
            axes = np.flatnonzero(normal)  # A box has 2d faces, so each must cost one column, and not d.
            heights = everywhere[:, axes] @ normal[axes]
            on_top = chosen[value.points[chosen] @ normal > heights.max() - FLAT]
            if len(on_top):
                plane = Wall.plane(heights.max() * normal, -normal)
                slopes[on_top] = _least_slope(plane, np.ptp(heights), inside, flux)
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


def _least_slope(wall: Wall, thickness: float, inside: Rows, flux: Rows) -> float:
    """Return the slope on a wall of the first profile f of the depth below it with L* f ≥ 1 and B* f ≥ 0."""
    within, on_sides = Jet.offset(inside, wall), Jet.offset(flux, wall)
    rounding = 1e-12 * np.max(np.abs(on_sides.derivatives), initial=0.0)
    for f, on_flux_sides in zip(_profiles(within, thickness), _profiles(on_sides, thickness), strict=True):
        if (least := f.applied.min()) > 0 and (on_flux_sides.applied >= -rounding).all():
            return float(1 / least)
    return np.inf


def _profiles(depth: Jet, thickness: float) -> Iterator[Jet]:
    """Yield functions of the depth with f(0) = 0 and f'(0) = 1: two parabolas, and then exponentials."""
    s = depth.value
    for span in (thickness, 2 * thickness):
        yield depth.chain(s * (1 - s / span), 1 - 2 * s / span, -2 / span)
    for rate in np.divide(STEEPNESS, thickness):
        slope = np.exp(-rate * s)
        yield depth.chain((1 - slope) / rate, slope, -rate * slope)
