"""Point sources in the cavities of a solid."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.panels import evenly
from pinnwright.geometry.patches import ellipsoid_surface
from pinnwright.geometry.shapes import Box, Ellipsoid, Primitive
from pinnwright.networks.collocation.points import Focus
from pinnwright.networks.units.family import Family, Resolution, Stage, Units, monomials, near_points
from pinnwright.networks.units.radial import Radial

SMALL_CAVITY = 0.15  # points crowd round a cavity whose least half-width is under this
IN_A_BOX = 0.7  # the sources of a box are those of an ellipsoid with this share of its half-widths
INNERMOST = 0.25  # the share of each semi-axis to which the surface of sources may shrink
NEARBY = 1.5  # in half-widths of the domain: a round cut that is larger or further off is no cavity


def _source_units(centre: Array, semi_axes: Array, metric: Array, levels: Sequence[int]) -> Units:
    count = (levels[0] + 1) ** 2
    cube = np.column_stack([evenly(count, 1), (np.arange(count) + 0.5) / count])
    # The solution extends into the cavity as far as the flattest ellipsoid that has the same foci.
    flattest = np.sqrt(semi_axes**2 - metric**2 * np.min(semi_axes / metric) ** 2 * 0.999)
    inner = np.maximum(flattest, INNERMOST * semi_axes)
    centres = np.vstack([centre, ellipsoid_surface(centre, inner).place(cube).points])
    widths = np.tile(metric * semi_axes.min(), (len(centres), 1))
    basis = Radial(np.arange(3), centres, widths, np.full(len(centres), -0.5))
    return Units(basis, (np.arange(len(centres)) % 4 == 1)[None])


def cavities(stage: Stage) -> Iterator[Family]:
    """Point sources inside each part that is taken out of a solid."""
    if stage.space != 3 or (diagonal := stage.operator(stage.body.inside).diagonal) is None:
        return
    metric = np.sqrt(np.abs(np.nanmean(diagonal[:, :3], axis=0)))
    if not metric.all():
        return
    for number, part in enumerate(stage.body.shape.primitives[1:], 1):
        if family := _sources(stage, f"sources {number}", part, metric / metric.max()):
            yield family.times(stage.across([0, 1, 2]))


def _sources(stage: Stage, name: str, part: Primitive, metric: Array) -> Family | None:
    """Return the sources of one part, or None if it is no cavity of the region."""
    centre, half = np.mean(part.bounds, axis=0), np.ptp(part.bounds, axis=0) / 2
    if isinstance(part, Ellipsoid) and np.abs(centre).max() < NEARBY and half.max() < NEARBY:
        semi_axes = half
    elif isinstance(part, Box) and np.abs(part.bounds).max() < 1:
        semi_axes = IN_A_BOX * half
    else:
        return None
    if stage.level(centre) <= half.min() / 2:
        return None
    foci: tuple[Focus, ...] = ()
    if half.min() < SMALL_CAVITY:
        foci = (Focus(near_points(np.arange(3), centre[None], half.min() / 4), 2),)
    reason = f"there is a cavity around {stage.problem.setting.describe(centre)}"
    build = functools.partial(_source_units, centre, semi_axes, metric)
    family = Family(name, reason, (Resolution(2, 28),), build, foci)
    return family if stage.problem.equation.is_principal else family.times(monomials(np.arange(3), centre))
