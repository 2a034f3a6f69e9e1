"""Gaussians on a ladder of widths, for the narrow peaks of the data."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.discrete.points import Focus
from pinnwright.errors import quote
from pinnwright.problem.features import Feature
from pinnwright.problem.forms import first_order
from pinnwright.units.family import Family, Knob, Stage, Units, monomials
from pinnwright.units.poles import plane_of, poles
from pinnwright.units.radial import Radial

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


def rungs_from(narrowest: float, level: int) -> int:
    return 2 + int(level * np.log(max(BROAD / narrowest, 2)) / LADDER_STEP)


def _peak_units(centre: Array, aspect: Array, metric: Array, width: float, levels: Sequence[int]) -> Units:
    """Gaussians whose widths step through that of the peak; far out they take the operator's shape."""
    ratio = np.exp(LADDER_STEP / levels[0])
    scales = width * ratio ** (0.5 + np.arange(-int(0.35 * levels[0]) - 1, rungs_from(width, levels[0])))
    widths = np.hypot(
        np.minimum(scales, width)[:, None] * aspect, np.outer((scales**2 - width**2).clip(0) ** 0.5, metric)
    )
    basis = Radial(np.arange(len(centre)), np.tile(centre, (len(scales), 1)), widths)
    return Units(basis, (np.arange(len(scales)) % 3 == 1)[None])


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
    return stage.problem.equation.type == "parabolic" and not speed > 20 * feature.width


def touches(stage: Stage, region: int, points: Array, width: float) -> bool:
    return bool(stage.problem.regions[region].shape.level(points[:, : stage.space]).min() < 10 * width)


def peaks(stage: Stage) -> Iterator[Family]:
    for i, feature in enumerate(stage.problem.features):
        if feature.place == "boundary":
            yield from _boundary_peaks(stage, feature, i)
            continue
        if (feature.is_singular and feature.place == "equation") or not stays(stage, feature):
            continue
        for j, (centre, aspect) in enumerate(zip(feature.peaks, feature.aspect, strict=True)):
            width = 2 * float(
                feature.lengths(np.append(centre, feature.points[0, stage.space :])[None])[0, 0]
            )
            for region in stage.regions:
                if touches(stage, region, centre[None], width):
                    reason = f"{quote(feature.text)} is sharp at {stage.problem.setting.describe(centre)}"
                    build = functools.partial(
                        _peak_units, centre, aspect, isotropic_lengths(stage, centre), width / 2**0.5
                    )
                    family = Family(
                        f"peak {i + 1}.{j + 1}", reason, region, (Knob(4, 16),), build, crowding=0.04
                    )
                    axes = np.arange(stage.space)
                    yield family.times(monomials(axes, centre)).times(stage.across(region, list(axes)))


def _boundary_peaks(stage: Stage, feature: Feature, number: int) -> Iterator[Family]:
    """Poles just outside the places where boundary data are sharp."""
    if stage.space != 2:
        return
    for i, side in enumerate(stage.problem.sides):
        s = np.linspace(0, 1, 129)
        for _ in range(5):
            points, _, normals = side.patch.place(s[:, None])
            lengths = feature.lengths(
                np.column_stack([points, np.full(len(s), stage.window[1])])[:, : feature.points.shape[1]]
            )
            best = int(lengths.argmin())
            s = np.linspace(s[max(best - 1, 0)], s[min(best + 1, len(s) - 1)], 33)
        width, plane = float(lengths.min()), plane_of(stage, side.region, points[:1] - 1e-7 * normals[:1])
        if plane is None or not 10 * 1e-5 < width < 0.05:
            continue
        for j, depth in enumerate(width * 5 * 5.0 ** np.arange(np.log(0.1 / width) // np.log(5) + 1)):
            centre = points[best] + depth * normals[best]
            if stage.problem.regions[side.region].shape.level(centre[None])[0] > 0.3 * depth:
                reason = f"{quote(feature.text)} is sharp at {stage.problem.setting.describe(points[best])}"
                yield poles(
                    stage,
                    side.region,
                    f"poles {number + 1}.{i + 1}.{j + 1}",
                    reason,
                    centre,
                    plane / depth,
                    depth,
                )
