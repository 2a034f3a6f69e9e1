"""What the families for peaks and fronts share."""

import numpy as np

from pinnwright.arrays import Array
from pinnwright.networks.collocation.points import Focus
from pinnwright.networks.units.family import Stage
from pinnwright.problem.features import Feature
from pinnwright.problem.forms import first_order

BROAD = 0.35  # local units reach out to this width, where sine units take over
LADDER_STEP = 1.5  # at level n, each width is exp(LADDER_STEP / n) times the one before
TRAVEL = 20  # widths: a feature that a stream carries further over the time span leaves its units behind
REACH = 10  # widths, within which a feature matters to a region


def feature_foci(stage: Stage) -> list[Focus]:
    """Every sharp feature draws points, whether or not there are units for it."""
    foci = []
    for feature in stage.problem.features:
        codimension = 0
        if feature.place == "equation":
            codimension = min(stage.space, 2) if len(feature.peaks) else 1
        foci.append(Focus(feature.lengths, codimension, feature.place != "boundary", hidden=True))
    return foci


def rungs_from(narrowest: float, level: int) -> int:
    """How many widths lead from the narrowest out to BROAD."""
    return 2 + int(level * np.log(max(BROAD / narrowest, 2)) / LADDER_STEP)


def isotropic_lengths(stage: Stage, point: Array) -> Array:
    """The relative lengths along the axes over which the operator acts alike."""
    diagonal = stage.operator(point[None] + 1e-6).diagonal
    found = np.ones(1) if diagonal is None else np.sqrt(np.abs(diagonal[0, : stage.space]))
    return found / found.min() if 0 < found.min() <= found.max() < np.inf else np.ones(stage.space)


def stays(stage: Stage, feature: Feature) -> bool:
    """Whether a feature stays in place. One in the initial data leaves with a wave or a stream."""
    if feature.place != "initial":
        return True
    rows = stage.operator(feature.points[:1, : stage.space])
    with np.errstate(all="ignore"):
        speed = np.abs(first_order(rows)[0, :-1]).max() / stage.problem.equation.leading_in_time(rows)[0]
    return stage.problem.equation.type == "parabolic" and not speed > TRAVEL * feature.width


def touches(stage: Stage, points: Array, width: float) -> bool:
    return bool(stage.body.shape.level(points[:, : stage.space]).min() < REACH * width)
