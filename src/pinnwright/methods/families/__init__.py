"""The families of units that the default method may use, each offered by a rule on the problem."""

from pinnwright.methods.families import local, singular, smooth, sparse, transient
from pinnwright.methods.families.base import Family, Stage

RULES = (
    smooth.sines,
    singular.corners,
    singular.vertices,
    singular.holes,
    singular.cavities,
    local.boundary_layers,
    local.peaks,
    local.fronts,
    local.roots,
    transient.onsets,
    transient.travelling_kinks,
    transient.travelling_waves,
)


def offer(stage: Stage) -> list[Family]:
    """The families for one window of time. Each region's first holds its constant function first."""
    if sparse.is_high(stage.problem):
        return list(sparse.products(stage))
    return [family for rule in RULES for family in rule(stage)]
