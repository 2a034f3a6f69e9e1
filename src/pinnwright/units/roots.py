"""Powers of the distance from where the data are singular."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import quote
from pinnwright.problem.forms import dense
from pinnwright.units.family import Family, Resolution, Stage, Units, monomials
from pinnwright.units.radial import Radial
from pinnwright.units.sharp_data import isotropic_lengths

DISTANCES = np.array([1e-5, 1e-8])  # at which the growth of the data is measured
STEEPEST = 0.9  # the power of 1/r up to which they leave the slope finite, with a margin for that measurement


def _root_units(axes: Array, centre: Array, metric: Array, lowest: float, levels: Sequence[int]) -> Units:
    """Powers of the distance from a point or a plane, in steps of one over the level."""
    exponents = np.arange(1, 4 * levels[0]) / levels[0]
    exponents = exponents[(exponents > lowest) & (exponents != 2)]
    centres, widths = (np.tile(part, (len(exponents), 1)) for part in (centre, 2 * metric))
    return Units(Radial(axes, centres, widths, exponents / 2), (np.arange(len(exponents)) % 2 == 1)[None])


def _has_finite_slope(stage: Stage, near: Array, axes: Array, centre: Array) -> bool:
    """Whether the other terms, over the second derivatives, grow more slowly than 1/r towards a place.

    Powers up to the first would then only put an infinite slope there, however small their coefficients were.
    """
    points, inward = np.tile(near, (len(DISTANCES), 1)), np.where(centre > 0, -1.0, 1.0)
    points[:, axes] = centre + np.outer(DISTANCES, inward)
    rows, target = stage.problem.equation.form.rows(points)
    matrix, drift, reaction = dense(rows)
    with np.errstate(all="ignore"):
        others = np.abs(target) + np.abs(reaction) + np.abs(drift).sum(axis=1)
        further, nearer = others / np.abs(matrix[:, axes, axes]).sum(axis=1) * DISTANCES**STEEPEST
    return bool(nearer <= further < np.inf)


def singular_data(stage: Stage) -> Iterator[Family]:
    """Where the data are singular, the solution goes like a power of the distance."""
    features = [f for f in stage.problem.features if f.is_singular and f.place == "equation"]
    for i, feature in enumerate(features):
        reason = f"{quote(feature.text)} is singular at {stage.problem.setting.describe(feature.points[0])}"
        places = [(np.arange(stage.space), peak, isotropic_lengths(stage, peak)) for peak in feature.peaks]
        planes = [wall for wall in feature.walls if wall.flat and len(wall.axes) == 1]
        places += [(wall.axes, wall.origin[wall.axes], np.ones(1)) for wall in planes]
        for j, (axes, centre, metric) in enumerate(places):
            # Across a plane inside the domain, a power up to the first would hide a delta function.
            is_within = len(axes) == 1 and abs(centre[0]) < 1 - 1e-9
            lowest = 1.0 if is_within or _has_finite_slope(stage, feature.points[0], axes, centre) else 0.0
            build = functools.partial(_root_units, axes, centre, metric, lowest)
            for region in stage.regions:
                family = Family(
                    f"root {i + 1}.{j + 1}", reason, region, (Resolution(2, 12),), build, crowding=0.05
                )
                yield family.times(monomials(axes, centre)).times(stage.across(region, list(axes)))
