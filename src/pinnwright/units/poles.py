"""Multipoles in holes and slots, where the solution does not extend smoothly."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.discrete.points import Focus
from pinnwright.problem.forms import dense
from pinnwright.problem.sectors import isotropic
from pinnwright.units.corners import is_harmonic, tabled_powers
from pinnwright.units.family import Family, Knob, Stage, Units, near_points

MOST_POLES = 24
NEAR_POLE = 0.15  # points crowd towards a pole that is nearer than this to the boundary


def _pole_units(centre: Array, turn: Array, levels: Sequence[int]) -> Units:
    order, conjugates = levels[0], levels[1] if len(levels) > 1 else 0
    terms: list[tuple[float, ...]] = []
    for mu in range(conjugates + 1):
        last = max(1, order - mu)
        terms += [(-k, mu, 0, 1, 1, k == last, mu == conjugates) for k in range(1, last + 1)]
        terms += [(mu - b, b, 1, 1, 2 * b != mu, 0, mu == conjugates) for b in range(mu // 2 + 1)]
    return tabled_powers(np.arange(2), centre, turn, 0.0, [term[: 5 + len(levels)] for term in terms])


def poles(
    stage: Stage, region: int, name: str, reason: str, centre: Array, turn: Array, floor: float
) -> Family:
    """Multipoles about a point outside a region, at which |turn·(x - centre)| = 1 is the nearest boundary."""
    knobs: tuple[Knob, ...] = (Knob(2, 60),)
    if not is_harmonic(stage):
        knobs += (Knob(0, 8),)
    foci = (Focus(near_points(np.arange(2), centre[None], floor / 4), 2),) if floor < NEAR_POLE else ()
    family = Family(
        name,
        reason,
        region,
        knobs,
        functools.partial(_pole_units, centre, turn),
        foci,
        crowding=0.15 if foci else 0.0,
    )
    return family.times(stage.across(region, [0, 1]))


def plane_of(stage: Stage, region: int, near: Array) -> Array | None:
    """The complex coordinate that makes the operator isotropic, on average over some points."""
    return isotropic(np.nanmean(dense(stage.operator(near))[0][:, :2, :2], axis=0))


def holes(stage: Stage) -> Iterator[Family]:
    """Poles at the centres of the largest circles that fit in holes, slots and concave bends."""
    if stage.space != 2:
        return
    for region in stage.regions:
        curves = stage.problem.regions[region].curves
        if not curves or (plane := plane_of(stage, region, stage.inside[region])) is None:
            continue
        count = int(np.clip(240 / len(curves), 1, 31)) | 1  # odd, so that the middle of a curve is sampled
        s = (np.arange(count) + 0.5) / count
        z = np.concatenate([curve.point(s) for curve in curves]) @ plane
        normal = -1j * (np.concatenate([curve.tangent(s) for curve in curves]) @ plane)
        normal /= np.abs(normal)
        chord = z - z[:, None]
        outward = (chord * normal.conj()[:, None]).real
        with np.errstate(all="ignore"):
            radii = np.where(outward > 1e-7 * np.abs(chord), np.abs(chord) ** 2 / (2 * outward), np.inf)
        radius, touched = radii.min(axis=1), radii.argmin(axis=1)
        same_curve = touched // len(s) == np.arange(len(z)) // len(s)
        enclosed = (radius < 2) & (same_curve | ((normal * normal[touched].conj()).real < -0.1))
        back = np.linalg.inv([plane.real, plane.imag])
        centres, radius = (z + radius.clip(max=2) * normal)[enclosed], radius[enclosed]
        largest = radius.max(initial=0)
        for i in range(MOST_POLES):
            if not radius.any():
                break
            centre, size = centres[radius.argmax()], radius.max()
            radius = np.where(np.abs(centres - centre) < 0.45 * (size + radius), 0, radius)
            point = back @ [centre.real, centre.imag]
            if stage.problem.regions[region].shape.level(point[None])[0] > 0:
                reason = f"the boundary curves round {stage.problem.setting.describe(point)}"
                yield poles(stage, region, f"poles {i + 1}", reason, point, plane / size, size)
                if size > 0.25 * largest:
                    reason = "the same, mirrored in a wall near it"
                    for j, (image, gap) in enumerate(_images(stage, region, centre, size, plane)):
                        mirrored = back @ [image.real, image.imag]
                        name = f"poles {i + 1}.{j + 1}"
                        yield poles(stage, region, name, reason, mirrored, plane / gap, 1.0)


def _images(
    stage: Stage, region: int, centre: complex, size: float, plane: Array
) -> Iterator[tuple[complex, float]]:
    """A hole's reflections in straight walls close to it, in the isotropic plane, with their distances."""
    found: list[complex] = []
    for side in stage.problem.sides:
        if side.region == region and side.patch.flat and side.wall and stage.supports(side.wall, region):
            start, end = side.patch.place(np.array([[0.0], [1.0]])).points @ plane
            local = (centre - start) / (end - start)
            image, gap = start + np.conj(local) * (end - start), abs(local.imag * (end - start))
            if (
                0 < local.real < 1
                and 1.01 * size < gap < min(3 * size, 0.7)
                and all(abs(image - o) > size for o in found)
            ):
                found.append(image)
                yield image, gap
