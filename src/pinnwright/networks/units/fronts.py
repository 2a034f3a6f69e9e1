"""Error functions and bells across the fronts of the data on a sphere."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.errors import quote
from pinnwright.geometry.walls import Wall
from pinnwright.networks.units.family import Family, Resolution, Stage, Units, every_third
from pinnwright.networks.units.layers import Layers
from pinnwright.networks.units.sharp_data import LADDER_STEP, rungs_from, stays, touches


def _front_units(wall: Wall, width: float, levels: Sequence[int]) -> Units:
    narrower = int((0.4 + levels[0] / 30) * levels[0])
    scales = width * np.exp(LADDER_STEP / levels[0]) ** np.arange(-narrower, rungs_from(width, levels[0]))
    return Units(Layers(wall, 1 / scales, True), np.tile(every_third(len(scales)), 2)[None])


def fronts(stage: Stage) -> Iterator[Family]:
    """Offer error functions along each front of the data."""
    seen: list[Wall] = []
    for feature in stage.problem.features:
        if feature.place == "boundary" or not (
            stays(stage, feature) and touches(stage, feature.points, feature.width)
        ):
            continue
        reason = f"{quote(feature.text)} is sharp around {stage.problem.setting.describe(feature.points[0])}"
        for wall in feature.walls:
            if any(len(wall.origin) == len(other.origin) and wall.same_as(other) for other in seen):
                continue
            seen.append(wall)
            build = functools.partial(_front_units, wall, feature.width * 2**0.5)
            family = Family(f"front {len(seen)}", reason, (Resolution(4, 20),), build, crowding=0.05)
            yield stage.along(family, wall)
