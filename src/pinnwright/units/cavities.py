"""Point sources in the cavities of a solid."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.discrete.points import Focus
from pinnwright.geometry.panels import evenly
from pinnwright.geometry.patches import ellipsoid_surface
from pinnwright.geometry.shapes import Box, Ellipsoid
from pinnwright.units.family import Family, Knob, Stage, Units, monomials, near_points
from pinnwright.units.radial import Radial

SMALL_CAVITY = 0.15  # points crowd round a cavity whose least half-width is under this


def _source_units(centre: Array, semi_axes: Array, metric: Array, levels: Sequence[int]) -> Units:
    count = (levels[0] + 1) ** 2
    cube = np.column_stack([evenly(count, 1), (np.arange(count) + 0.5) / count])
    inner = np.maximum(
        np.sqrt(semi_axes**2 - metric**2 * np.min(semi_axes / metric) ** 2 * 0.999), 0.25 * semi_axes
    )
    centres = np.vstack([centre, ellipsoid_surface(centre, inner).place(cube).points])
    basis = Radial(
        np.arange(3), centres, np.tile(metric * semi_axes.min(), (count + 1, 1)), np.full(count + 1, -0.5)
    )
    return Units(basis, (np.arange(count + 1) % 4 == 1)[None])


def cavities(stage: Stage) -> Iterator[Family]:
    """Point sources inside each part that is taken out of a solid."""
    if stage.space != 3:
        return
    for region in stage.regions:
        shape, rows = stage.problem.regions[region].shape, stage.operator(stage.inside[region])
        if (
            rows.diagonal is None
            or not (metric := np.sqrt(np.abs(np.nanmean(rows.diagonal[:, :3], axis=0)))).all()
        ):
            continue
        for i, part in enumerate(shape.primitives[1:]):
            centre, half = np.mean(part.bounds, axis=0), np.ptp(part.bounds, axis=0) / 2
            if isinstance(part, Ellipsoid):
                enclosed = np.abs(centre).max() < 1.5 and half.max() < 1.5
            else:
                enclosed = np.abs(part.bounds).max() < 1
            if (
                enclosed
                and isinstance(part, Box | Ellipsoid)
                and shape.level(centre[None])[0] > 0.5 * half.min()
            ):
                build = functools.partial(
                    _source_units,
                    centre,
                    half * (1 if isinstance(part, Ellipsoid) else 0.7),
                    metric / metric.max(),
                )
                foci: tuple[Focus, ...] = ()
                if half.min() < SMALL_CAVITY:
                    foci = (Focus(near_points(np.arange(3), centre[None], half.min() / 4), 2),)
                reason = f"there is a cavity around {stage.problem.setting.describe(centre)}"
                family = Family(f"sources {i + 1}", reason, region, (Knob(2, 28),), build, foci)
                if not stage.problem.equation.is_principal:
                    family = family.times(monomials(np.arange(3), centre))
                yield family.times(stage.across(region, [0, 1, 2]))
