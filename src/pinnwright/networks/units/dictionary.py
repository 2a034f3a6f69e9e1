"""The families of units that the default method may use, each offered by a rule on the problem.

Sines serve every region, on a lattice of frequencies so that exp(i w·x) factorises by axis: a product costs a twentieth
of a sine. The other families follow what sines cannot. A corner gets its own exponents and not clustered poles, since
it then needs 2 to 40 units, and they extend to variable coefficients. Each family's size is set by a few whole numbers.
"""

from dataclasses import replace

from pinnwright.networks.units.characteristics import travelling_kinks, travelling_waves
from pinnwright.networks.units.corners import corners, vertices
from pinnwright.networks.units.design import products
from pinnwright.networks.units.family import Family, Stage
from pinnwright.networks.units.layers import boundary_layers
from pinnwright.networks.units.narrow_features import fronts, peaks
from pinnwright.networks.units.poles import cavities, holes
from pinnwright.networks.units.sines import sines

RULES = (
    sines,
    corners,
    vertices,
    holes,
    cavities,
    boundary_layers,
    peaks,
    fronts,
    travelling_kinks,
    travelling_waves,
)


def offer(stage: Stage) -> list[Family]:
    """The families for one window of time, region by region. Each region's first holds its constant function first."""
    if stage.problem.setting.is_high:
        return list(products(stage))
    stages = (replace(stage, region=region) for region in range(len(stage.problem.regions)))
    return [replace(family, region=own.region) for own in stages for rule in RULES for family in rule(own)]
