"""Units for boundary layers, and for the narrow peaks and fronts of the data."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import quote
from pinnwright.geometry.walls import Wall
from pinnwright.methods.families.base import Family, Knob, Stage, Units, ladder, monomials, near_wall
from pinnwright.methods.families.singular import plane_of, poles
from pinnwright.models.local import Layers, Radial
from pinnwright.problem.constraints import Focus
from pinnwright.problem.features import Feature
from pinnwright.problem.forms import first_order, zeroth_order
from pinnwright.problem.sides import Side, stepped

THIN = 25.0  # a layer's rate times its region's half-width; sine units resolve anything slower
BROAD = 0.35  # local units reach out to this width, where sine units take over


def _decay_rates(stage: Stage, side: Side) -> Array:
    """At points of a side, the rates k of solutions exp(-k × depth), and of layers that grow along it."""
    points, _, normals = side.survey
    rows = stage.operator(stepped(points, normals, -1e-7))
    deep = stage.operator(stepped(points, normals, -1e-6))
    normals = np.pad(normals, ((0, 0), (0, rows.points.shape[1] - stage.space)))
    drift = first_order(rows)
    across, outflow = -(rows.conormal(normals) * normals).sum(axis=1), (drift * normals).sum(axis=1)
    past = np.sqrt(((drift[:, : stage.space] ** 2).sum(axis=1) - outflow**2).clip(0))
    with np.errstate(all="ignore"):
        rates = (outflow + np.sqrt(outflow**2 + 4 * across * (zeroth_order(rows).clip(0) + past))) / (
            2 * across
        )
        # An axis, or a side where diffusion vanishes, has no layer: its coefficients change at once.
        change = -(deep.conormal(normals) * normals).sum(axis=1) / across - 1
        change = np.abs(change) + np.abs((first_order(deep) * normals).sum(axis=1) - outflow) / (
            rates * across
        )
    return rates[np.isfinite(rates) & (change < 0.1)]


def _layer_units(wall: Wall, rates: Array, levels: Sequence[int], _: float) -> Units:
    """One rate where the coefficients are constant; then ever more about it."""
    spread = 1 + levels[0] / 3
    found, shell = ladder(max(rates.min() / spread, 4.0), rates.max() * spread, 2 * levels[0] + 1)
    return Units(Layers(wall, found), shell)


def boundary_layers(stage: Stage) -> Iterator[Family]:
    if stage.problem.equation.is_principal or stage.space > 3:
        return
    seen: list[tuple[int, Wall]] = []
    for side in stage.problem.sides:
        rates, wall = _decay_rates(stage, side), side.wall
        if (
            not rates.size
            or rates.max() * np.ptp(stage.box(side.region), axis=0)[: stage.space].max() < 2 * THIN
        ):
            continue
        if wall is None or not stage.supports(wall, side.region):
            continue
        if not any(region == side.region and wall.same_as(other) for region, other in seen):
            seen.append((side.region, wall))
            where = stage.problem.setting.describe(side.survey.points[len(side.survey.points) // 2])
            reason = f"convection or reaction makes a layer {1 / rates.max() / 2:.1g} of the domain thick at {where}"
            foci = (Focus(near_wall(wall, 0.5 / rates.max()), 1),)
            build = functools.partial(_layer_units, wall, rates)
            yield stage.along(
                Family(f"layer {len(seen)}", reason, side.region, (Knob(2, 30),), build, foci), wall
            )


def feature_foci(stage: Stage) -> list[Focus]:
    """Every sharp feature draws points, whether or not there are units for it."""
    foci = []
    for feature in stage.problem.features:
        codimension = (min(stage.space, 2) if len(feature.peaks) else 1) if feature.place == "equation" else 0
        foci.append(Focus(feature.lengths, codimension, feature.place != "boundary", hidden=True))
    return foci


def _rungs(narrowest: float, level: int) -> int:
    return 2 + int(level * np.log(max(BROAD / narrowest, 2)) / 1.5)


def _peak_units(
    centre: Array, aspect: Array, metric: Array, width: float, levels: Sequence[int], _: float
) -> Units:
    """Gaussians whose widths step through that of the peak; far out they take the operator's shape."""
    ratio = np.exp(1.5 / levels[0])
    scales = width * ratio ** (0.5 + np.arange(-int(0.35 * levels[0]) - 1, _rungs(width, levels[0])))
    widths = np.hypot(
        np.minimum(scales, width)[:, None] * aspect, np.outer((scales**2 - width**2).clip(0) ** 0.5, metric)
    )
    basis = Radial(np.arange(len(centre)), np.tile(centre, (len(scales), 1)), widths)
    return Units(basis, (np.arange(len(scales)) % 3 == 1)[None])


def _metric(stage: Stage, point: Array) -> Array:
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


def _root_units(
    axes: Array, centre: Array, metric: Array, lowest: float, levels: Sequence[int], _: float
) -> Units:
    """Powers of the distance from a point or a plane, in steps of one over the level."""
    exponents = np.arange(1, 4 * levels[0]) / levels[0]
    exponents = exponents[(exponents > lowest) & (exponents != 2)]
    centres, widths = (np.tile(part, (len(exponents), 1)) for part in (centre, 2 * metric))
    return Units(Radial(axes, centres, widths, exponents / 2), (np.arange(len(exponents)) % 2 == 1)[None])


def roots(stage: Stage) -> Iterator[Family]:
    """Where the data are singular, the solution goes like a power of the distance."""
    features = [f for f in stage.problem.features if f.is_singular and f.place == "equation"]
    for i, feature in enumerate(features):
        places = [(np.arange(stage.space), centre, _metric(stage, centre)) for centre in feature.peaks]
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


def _touches(stage: Stage, region: int, points: Array, width: float) -> bool:
    return bool(stage.problem.regions[region].shape.level(points[:, : stage.space]).min() < 10 * width)


def peaks(stage: Stage) -> Iterator[Family]:
    for i, feature in enumerate(stage.problem.features):
        if feature.place == "boundary":
            yield from _boundary_peaks(stage, feature, i)
        if feature.place == "boundary" or (feature.is_singular and feature.place == "equation"):
            continue
        for j, (centre, aspect) in enumerate(
            zip(feature.peaks, feature.aspect, strict=True) if stays(stage, feature) else ()
        ):
            width = 2 * float(
                feature.lengths(np.append(centre, feature.points[0, stage.space :])[None])[0, 0]
            )
            for region in stage.regions:
                if _touches(stage, region, centre[None], width):
                    reason = f"{quote(feature.text)} is sharp at {stage.problem.setting.describe(centre)}"
                    build = functools.partial(
                        _peak_units, centre, aspect, _metric(stage, centre), width / 2**0.5
                    )
                    family = Family(
                        f"peak {i + 1}.{j + 1}", reason, region, (Knob(4, 16),), build, crowding=0.04
                    )
                    axes = np.arange(stage.space)
                    yield family.times(monomials(axes, centre)).times(stage.across(region, list(axes)))


def _boundary_peaks(stage: Stage, feature: Feature, number: int) -> Iterator[Family]:
    """Poles just outside the places where boundary data are sharp."""
    for i, side in enumerate(stage.problem.sides if stage.space == 2 else ()):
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


def _front_units(wall: Wall, width: float, levels: Sequence[int], _: float) -> Units:
    scales = width * np.exp(1.5 / levels[0]) ** np.arange(
        -int((0.4 + levels[0] / 30) * levels[0]), _rungs(width, levels[0])
    )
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
        for wall in (
            feature.walls
            if (feature.place != "boundary" or stage.space == 1) and stays(stage, feature)
            else ()
        ):
            if any(len(wall.origin) == len(other.origin) and wall.same_as(other) for other in seen):
                continue
            seen.append(wall)
            for region in stage.regions:
                if _touches(stage, region, feature.points, feature.width):
                    where = stage.problem.setting.describe(feature.points[0])
                    reason = f"{quote(feature.text)} is sharp around {where}"
                    build = functools.partial(_front_units, wall, feature.width * 2**0.5)
                    family = Family(
                        f"front {len(seen)}", reason, region, (Knob(4, 20),), build, crowding=0.05
                    )
                    yield stage.along(family, wall)
