"""Gaussians at the data's narrow peaks and error functions across their fronts, for spheres, which have no cells."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import quote
from pinnwright.geometry.walls import Wall
from pinnwright.networks.collocation.points import Focus
from pinnwright.networks.units.bases import Radial
from pinnwright.networks.units.family import Family, Resolution, Stage, Units, every_third, monomials
from pinnwright.networks.units.layers import Layers

BROAD = 0.35  # local units reach out to this width, where sine units take over
LADDER_STEP = 1.5  # at level n, each width is exp(LADDER_STEP / n) times the one before


def feature_foci(stage: Stage) -> list[Focus]:
    """Every sharp feature draws points, whether or not there are units for it."""
    foci = []
    for feature in stage.problem.features:
        codimension = 0
        if feature.place == "equation":
            codimension = min(stage.space, 2) if len(feature.peaks) else 1
        foci.append(Focus(feature.lengths, codimension, feature.place != "boundary", hidden=True))
    return foci


def _rungs_from(narrowest: float, level: int) -> int:
    """How many widths lead from the narrowest out to BROAD."""
    return 2 + int(level * np.log(max(BROAD / narrowest, 2)) / LADDER_STEP)


def _peak_units(centre: Array, aspect: Array, width: float, levels: Sequence[int]) -> Units:
    """Gaussians whose widths step through that of the peak; far out they are round."""
    ratio = np.exp(LADDER_STEP / levels[0])
    narrower = 1 + int(0.35 * levels[0])
    scales = width * ratio ** (0.5 + np.arange(-narrower, _rungs_from(width, levels[0])))
    within = np.minimum(scales, width)
    beyond = (scales**2 - width**2).clip(0) ** 0.5
    widths = np.hypot(within[:, None] * aspect, beyond[:, None])
    basis = Radial(np.arange(len(centre)), np.tile(centre, (len(scales), 1)), widths)
    return Units(basis, every_third(len(scales))[None])


def peaks(stage: Stage) -> Iterator[Family]:
    """Offer Gaussians at each peak of the data."""
    axes = np.arange(stage.space)
    for number, feature in enumerate(stage.problem.features, 1):
        if feature.place == "boundary":
            continue
        for j, (centre, aspect) in enumerate(zip(feature.peaks, feature.aspect, strict=True), 1):
            width = 2**0.5 * feature.lengths(np.append(centre, feature.points[0, stage.space :])[None]).item()
            reason = f"{quote(feature.text)} is sharp at {stage.problem.setting.describe(centre)}"
            build = functools.partial(_peak_units, centre, aspect, width)
            family = Family(f"peak {number}.{j}", reason, (Resolution(4, 16),), build, crowding=0.04)
            yield family.times(monomials(axes, centre)).times(stage.across(list(axes)))


def _front_units(wall: Wall, width: float, levels: Sequence[int]) -> Units:
    narrower = int((0.4 + levels[0] / 30) * levels[0])
    scales = width * np.exp(LADDER_STEP / levels[0]) ** np.arange(-narrower, _rungs_from(width, levels[0]))
    return Units(Layers(wall, 1 / scales, True), np.tile(every_third(len(scales)), 2)[None])


def fronts(stage: Stage) -> Iterator[Family]:
    """Offer error functions along each front of the data."""
    seen: list[Wall] = []
    for feature in stage.problem.features:
        if feature.place == "boundary":
            continue
        reason = f"{quote(feature.text)} is sharp around {stage.problem.setting.describe(feature.points[0])}"
        for wall in feature.walls:
            if any(len(wall.origin) == len(other.origin) and wall.same_as(other) for other in seen):
                continue
            seen.append(wall)
            build = functools.partial(_front_units, wall, feature.width * 2**0.5)
            family = Family(f"front {len(seen)}", reason, (Resolution(4, 20),), build, crowding=0.05)
            yield stage.along(family, wall)
