"""The families of units that the default method may use, each offered by a rule on the problem."""

from pinnwright.units.cavities import cavities
from pinnwright.units.corners import corners
from pinnwright.units.family import Family, Stage
from pinnwright.units.first_terms import products
from pinnwright.units.fronts import fronts
from pinnwright.units.kinks import travelling_kinks
from pinnwright.units.layers import boundary_layers
from pinnwright.units.peaks import peaks
from pinnwright.units.poles import holes
from pinnwright.units.sines import sines
from pinnwright.units.travelling_waves import travelling_waves
from pinnwright.units.vertices import vertices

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
    """The families for one window of time. Each region's first holds its constant function first."""
    if stage.problem.setting.is_high:
        return list(products(stage))
    return [family for rule in RULES for family in rule(stage)]
