"""Gaussians on a ladder of widths, for the narrow peaks of the data on a sphere."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import quote
from pinnwright.networks.units.family import Family, Resolution, Stage, Units, every_third, monomials
from pinnwright.networks.units.radial import Radial
from pinnwright.networks.units.sharp_data import LADDER_STEP, isotropic_lengths, rungs_from, stays, touches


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
    """Offer Gaussians at each peak of the data that stays in place."""
    axes = np.arange(stage.space)
    for number, feature in enumerate(stage.problem.features, 1):
        if feature.place == "boundary" or not stays(stage, feature):
            continue
        for j, (centre, aspect) in enumerate(zip(feature.peaks, feature.aspect, strict=True), 1):
            width = 2 * float(
                feature.lengths(np.append(centre, feature.points[0, stage.space :])[None])[0, 0]
            )
            if touches(stage, centre[None], width):
                reason = f"{quote(feature.text)} is sharp at {stage.problem.setting.describe(centre)}"
                metric = isotropic_lengths(stage, centre)
                build = functools.partial(_peak_units, centre, aspect, metric, width / 2**0.5)
                family = Family(f"peak {number}.{j}", reason, (Resolution(4, 16),), build, crowding=0.04)
                yield family.times(monomials(axes, centre)).times(stage.across(list(axes)))
