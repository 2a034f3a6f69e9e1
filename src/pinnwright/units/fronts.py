"""Error functions and bells across the fronts of the data."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.errors import quote
from pinnwright.geometry.walls import Wall
from pinnwright.units.family import Family, Knob, Stage, Units
from pinnwright.units.layers import Layers
from pinnwright.units.peaks import LADDER_STEP, rungs_from, stays, touches


def _front_units(wall: Wall, width: float, levels: Sequence[int]) -> Units:
    narrower = int((0.4 + levels[0] / 30) * levels[0])
    scales = width * np.exp(LADDER_STEP / levels[0]) ** np.arange(-narrower, rungs_from(width, levels[0]))
    return Units(Layers(wall, 1 / scales, True), np.tile(np.arange(len(scales)) % 3 == 1, 2)[None])


def fronts(stage: Stage) -> Iterator[Family]:
    seen: list[Wall] = []
    for feature in stage.problem.features:
        if (
            feature.is_singular
            and feature.place == "equation"
            and all(len(w.axes) == 1 for w in feature.walls)
        ):
            continue
        if (feature.place == "boundary" and stage.space != 1) or not stays(stage, feature):
            continue
        for wall in feature.walls:
            if any(len(wall.origin) == len(other.origin) and wall.same_as(other) for other in seen):
                continue
            seen.append(wall)
            for region in stage.regions:
                if touches(stage, region, feature.points, feature.width):
                    where = stage.problem.setting.describe(feature.points[0])
                    reason = f"{quote(feature.text)} is sharp around {where}"
                    build = functools.partial(_front_units, wall, feature.width * 2**0.5)
                    family = Family(
                        f"front {len(seen)}", reason, region, (Knob(4, 20),), build, crowding=0.05
                    )
                    yield stage.along(family, wall)
