"""Powers of the distance from where the data are singular."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import quote
from pinnwright.units.family import Family, Knob, Stage, Units, monomials
from pinnwright.units.peaks import isotropic_lengths
from pinnwright.units.radial import Radial


def _root_units(axes: Array, centre: Array, metric: Array, lowest: float, levels: Sequence[int]) -> Units:
    """Powers of the distance from a point or a plane, in steps of one over the level."""
    exponents = np.arange(1, 4 * levels[0]) / levels[0]
    exponents = exponents[(exponents > lowest) & (exponents != 2)]
    centres, widths = (np.tile(part, (len(exponents), 1)) for part in (centre, 2 * metric))
    return Units(Radial(axes, centres, widths, exponents / 2), (np.arange(len(exponents)) % 2 == 1)[None])


def singular_data(stage: Stage) -> Iterator[Family]:
    """Where the data are singular, the solution goes like a power of the distance."""
    features = [f for f in stage.problem.features if f.is_singular and f.place == "equation"]
    for i, feature in enumerate(features):
        places = [
            (np.arange(stage.space), centre, isotropic_lengths(stage, centre)) for centre in feature.peaks
        ]
        planes = [wall for wall in feature.walls if wall.flat and len(wall.axes) == 1]
        places += [(wall.axes, wall.origin[wall.axes], np.ones(1)) for wall in planes]
        for j, (axes, centre, metric) in enumerate(places):
            # Across a plane inside the domain, a power up to the first would hide a delta function.
            lowest = 1.0 if len(axes) == 1 and abs(centre[0]) < 1 - 1e-9 else 0.0
            reason = (
                f"{quote(feature.text)} is singular at {stage.problem.setting.describe(feature.points[0])}"
            )
            build = functools.partial(_root_units, axes, centre, metric, lowest)
            for region in stage.regions:
                family = Family(f"root {i + 1}.{j + 1}", reason, region, (Knob(2, 12),), build, crowding=0.05)
                yield family.times(monomials(axes, centre)).times(stage.across(region, list(axes)))
