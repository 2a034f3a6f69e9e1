"""Gaussians on a ladder of widths, for the narrow peaks of the data."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import quote
from pinnwright.problem.features import Feature
from pinnwright.problem.sides import Side
from pinnwright.units.family import Family, Resolution, Stage, Units, every_third, monomials
from pinnwright.units.poles import plane_of, poles
from pinnwright.units.radial import Radial
from pinnwright.units.sharp_data import LADDER_STEP, isotropic_lengths, rungs_from, stays, touches

POLE_WIDTHS = (1e-4, 0.05)  # the widths of a peak in boundary data for which poles are offered
POLE_STEP = 5.0  # the first pole is this many widths out, and each of the others this many times further


def _peak_units(centre: Array, aspect: Array, metric: Array, width: float, levels: Sequence[int]) -> Units:
    """Gaussians whose widths step through that of the peak; far out they take the operator's shape."""
    ratio = np.exp(LADDER_STEP / levels[0])
    narrower = 1 + int(0.35 * levels[0])
    scales = width * ratio ** (0.5 + np.arange(-narrower, rungs_from(width, levels[0])))
    within = np.minimum(scales, width)
    beyond = (scales**2 - width**2).clip(0) ** 0.5
    widths = np.hypot(within[:, None] * aspect, np.outer(beyond, metric))
    basis = Radial(np.arange(len(centre)), np.tile(centre, (len(scales), 1)), widths)
    return Units(basis, every_third(len(scales))[None])


def peaks(stage: Stage) -> Iterator[Family]:
    for number, feature in enumerate(stage.problem.features, 1):
        is_root = feature.is_singular and feature.place == "equation"
        if feature.place == "boundary":
            yield from _boundary_peaks(stage, feature, number)
        elif not is_root and stays(stage, feature):
            yield from _inner_peaks(stage, feature, number)


def _inner_peaks(stage: Stage, feature: Feature, number: int) -> Iterator[Family]:
    axes, time = np.arange(stage.space), feature.points[0, stage.space :]
    for j, (centre, aspect) in enumerate(zip(feature.peaks, feature.aspect, strict=True), 1):
        width = 2 * float(feature.lengths(np.append(centre, time)[None])[0, 0])
        reason = f"{quote(feature.text)} is sharp at {stage.problem.setting.describe(centre)}"
        for region in stage.regions:
            if touches(stage, region, centre[None], width):
                metric = isotropic_lengths(stage, centre)
                build = functools.partial(_peak_units, centre, aspect, metric, width / 2**0.5)
                family = Family(
                    f"peak {number}.{j}", reason, region, (Resolution(4, 16),), build, crowding=0.04
                )
                yield family.times(monomials(axes, centre)).times(stage.across(region, list(axes)))


def _boundary_peaks(stage: Stage, feature: Feature, number: int) -> Iterator[Family]:
    """Poles just outside the places where boundary data are sharp."""
    if stage.space != 2:
        return
    for i, side in enumerate(stage.problem.sides, 1):
        point, normal, width = _sharpest(stage, feature, side)
        plane = plane_of(stage, side.region, (point - 1e-7 * normal)[None])
        if plane is None or not POLE_WIDTHS[0] < width < POLE_WIDTHS[1]:
            continue
        reason = f"{quote(feature.text)} is sharp at {stage.problem.setting.describe(point)}"
        count = np.log(0.1 / width) // np.log(POLE_STEP) + 1
        for j, depth in enumerate(width * POLE_STEP * POLE_STEP ** np.arange(count), 1):
            centre, name = point + depth * normal, f"poles {number}.{i}.{j}"
            if stage.is_outside(centre, side.region, 0.3 * depth):
                yield poles(stage, side.region, name, reason, centre, plane / depth, depth)


def _sharpest(stage: Stage, feature: Feature, side: Side) -> tuple[Array, Array, float]:
    """The point of a side at which a feature is narrowest, by ever finer scans; its normal; and that width."""
    s = np.linspace(0, 1, 129)
    for _ in range(5):
        points, _, normals = side.patch.place(s[:, None])
        at_end = np.column_stack([points, np.full(len(s), stage.window[1])])
        lengths = feature.lengths(at_end[:, : feature.points.shape[1]])
        best = int(lengths.argmin())
        s = np.linspace(s[max(best - 1, 0)], s[min(best + 1, len(s) - 1)], 33)
    return points[best], normals[best], float(lengths.min())
