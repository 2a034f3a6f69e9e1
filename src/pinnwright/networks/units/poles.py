"""Multipoles in holes and slots, where the solution does not extend smoothly."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.curves import Curve
from pinnwright.networks.collocation.points import Focus
from pinnwright.networks.units.corners import CornerPower, is_harmonic, tabled_powers
from pinnwright.networks.units.family import Family, Resolution, Stage, Units, near_points
from pinnwright.problem.forms import dense
from pinnwright.problem.sectors import isotropic

MOST_POLES = 24
NEAR_POLE = 0.15  # points crowd towards a pole that is nearer than this to the boundary
SAMPLES, MOST_ON_A_CURVE = 240, 31  # points of the boundary from which circles are grown
WIDEST = 2.0  # a larger circle lies round the domain, and not in a hole of it
OPPOSED = -0.1  # the cosine under which two walls face one another, rather than meet in a corner
SAME_HOLE = 0.45  # of the sum of two radii: circles whose centres are nearer share one pole
MIRRORED = 0.25  # of the largest radius: smaller holes get no images in the walls


def _pole_units(centre: Array, turn: Array, levels: Sequence[int]) -> Units:
    conjugates = levels[1] if len(levels) > 1 else 0
    terms = []
    for mu in range(conjugates + 1):
        last = max(1, levels[0] - mu)
        for k in range(1, last + 1):
            terms.append(CornerPower(-k, mu, 0, (k == last, mu == conjugates)[: len(levels)]))
        for b in range(mu // 2 + 1):
            newest = (False, mu == conjugates)[: len(levels)]
            terms.append(CornerPower(mu - b, b, 1, newest, has_imaginary=2 * b != mu))
    return tabled_powers(np.arange(2), centre, turn, 0.0, terms)


def _poles(stage: Stage, name: str, reason: str, centre: Array, turn: Array, floor: float) -> Family:
    """Multipoles about a point outside a region, at which |turn·(x - centre)| = 1 is the nearest boundary."""
    resolutions: tuple[Resolution, ...] = (Resolution(2, 60),)
    if not is_harmonic(stage):
        resolutions += (Resolution(0, 8),)
    foci = (Focus(near_points(np.arange(2), centre[None], floor / 4), 2),) if floor < NEAR_POLE else ()
    build = functools.partial(_pole_units, centre, turn)
    family = Family(name, reason, resolutions, build, foci, crowding=0.15 if foci else 0.0)
    return family.times(stage.across([0, 1]))


def holes(stage: Stage) -> Iterator[Family]:
    """Poles at the centres of the largest circles that fit in holes, slots and concave bends."""
    if stage.space != 2 or not stage.body.curves:
        return
    # This complex coordinate makes the operator isotropic, on average.
    plane = isotropic(np.nanmean(dense(stage.operator(stage.body.inside))[0][:, :2, :2], axis=0))
    if plane is None:
        return
    back = np.linalg.inv([plane.real, plane.imag])
    circles = _largest_apart(*_circles(stage.body.curves, plane))
    for i, (centre, radius) in enumerate(circles, 1):
        point = back @ [centre.real, centre.imag]
        if stage.level(point) <= 0:
            continue
        reason = f"the boundary curves round {stage.problem.setting.describe(point)}"
        yield _poles(stage, f"poles {i}", reason, point, plane / radius, radius)
        if radius > MIRRORED * circles[0][1]:
            reason = "the same, mirrored in a wall near it"
            for j, (image, gap) in enumerate(_images(stage, centre, radius, plane), 1):
                yield _poles(
                    stage, f"poles {i}.{j}", reason, back @ [image.real, image.imag], plane / gap, 1.0
                )


def _circles(curves: list[Curve], plane: Array) -> tuple[Array, Array]:
    """The complex centres and the radii of circles grown outwards from the boundary until they touch it again."""
    count = int(np.clip(SAMPLES / len(curves), 1, MOST_ON_A_CURVE))
    if count % 2 == 0:  # so that the middle of a curve is sampled
        count += 1
    s = (np.arange(count) + 0.5) / count
    z = np.concatenate([curve.point(s) for curve in curves]) @ plane
    normal = -1j * (np.concatenate([curve.tangent(s) for curve in curves]) @ plane)
    normal /= np.abs(normal)
    chord = z - z[:, None]
    outward = (chord * normal.conj()[:, None]).real
    with np.errstate(all="ignore"):
        radii = np.where(outward > 1e-7 * np.abs(chord), np.abs(chord) ** 2 / (2 * outward), np.inf)
    radius, touched = radii.min(axis=1), radii.argmin(axis=1)
    same_curve = touched // count == np.arange(len(z)) // count
    is_opposed = (normal * normal[touched].conj()).real < OPPOSED
    enclosed = (radius < WIDEST) & (same_curve | is_opposed)
    return z[enclosed] + radius[enclosed] * normal[enclosed], radius[enclosed]


def _largest_apart(centres: Array, radii: Array) -> list[tuple[complex, float]]:
    """One circle for each hole, the largest first."""
    found: list[tuple[complex, float]] = []
    while radii.any() and len(found) < MOST_POLES:
        centre, radius = centres[radii.argmax()], radii.max()
        found.append((centre, radius))
        radii = np.where(np.abs(centres - centre) < SAME_HOLE * (radius + radii), 0, radii)
    return found


def _images(stage: Stage, centre: complex, size: float, plane: Array) -> Iterator[tuple[complex, float]]:
    """A hole's reflections in straight walls close to it, in the isotropic plane, with their distances."""
    found: list[complex] = []
    for side in stage.sides:
        if side.patch.flat and side.wall and stage.supports(side.wall):
            start, end = side.patch.place(np.array([[0.0], [1.0]])).points @ plane
            local = (centre - start) / (end - start)
            image, gap = start + np.conj(local) * (end - start), abs(local.imag * (end - start))
            is_close = 0 < local.real < 1 and 1.01 * size < gap < min(3 * size, 0.7)
            if is_close and all(abs(image - other) > size for other in found):
                found.append(image)
                yield image, gap
