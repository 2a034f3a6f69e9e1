"""Multipoles in holes and slots, and point sources in cavities, into which the solution does not extend smoothly."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.curves import Curve
from pinnwright.geometry.panels import evenly
from pinnwright.geometry.patches import ellipsoid_surface
from pinnwright.geometry.shapes import Ellipsoid, Primitive
from pinnwright.networks.collocation.points import Focus
from pinnwright.networks.units.bases import Radial
from pinnwright.networks.units.corners import CornerPower, is_harmonic, tabled_powers
from pinnwright.networks.units.family import Family, Resolution, Stage, Units, monomials, near_points
from pinnwright.problem.forms import dense
from pinnwright.problem.sectors import isotropic

MOST_POLES = 24
NEAR_POLE = 0.15  # points crowd towards a pole that is nearer than this to the boundary
SAMPLES, MOST_ON_A_CURVE = 240, 31  # points of the boundary from which circles are grown
WIDEST = 2.0  # a larger circle lies round the domain, and not in a hole of it
OPPOSED = -0.1  # the cosine under which two walls face one another, rather than meet in a corner
SAME_HOLE = 0.45  # of the sum of two radii: circles whose centres are nearer share one pole
MIRRORED = 0.25  # of the largest radius: smaller holes get no images in the walls

SMALL_CAVITY = 0.15  # points crowd round a cavity whose least half-width is under this
INNERMOST = 0.25  # the share of each semi-axis to which the surface of sources may shrink
NEARBY = 1.5  # in half-widths of the domain: a round cut that is larger or further off is no cavity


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


def _source_units(centre: Array, semi_axes: Array, metric: Array, levels: Sequence[int]) -> Units:
    count = (levels[0] + 1) ** 2
    cube = np.column_stack([evenly(count, 1), (np.arange(count) + 0.5) / count])
    # The solution extends into the cavity as far as the flattest ellipsoid that has the same foci.
    flattest = np.sqrt(semi_axes**2 - metric**2 * np.min(semi_axes / metric) ** 2 * 0.999)
    inner = np.maximum(flattest, INNERMOST * semi_axes)
    centres = np.vstack([centre, ellipsoid_surface(centre, inner).place(cube).points])
    widths = np.tile(metric * semi_axes.min(), (len(centres), 1))
    basis = Radial(np.arange(3), centres, widths, np.full(len(centres), -0.5))
    return Units(basis, (np.arange(len(centres)) % 4 == 1)[None])


def cavities(stage: Stage) -> Iterator[Family]:
    """Point sources inside each round part that is taken out of a solid."""
    if stage.space != 3 or (diagonal := stage.operator(stage.body.inside).diagonal) is None:
        return
    metric = np.sqrt(np.abs(np.nanmean(diagonal[:, :3], axis=0)))
    if not metric.all():
        return
    for number, part in enumerate(stage.body.shape.primitives[1:], 1):
        if family := _sources(stage, f"sources {number}", part, metric / metric.max()):
            yield family.times(stage.across([0, 1, 2]))


def _sources(stage: Stage, name: str, part: Primitive, metric: Array) -> Family | None:
    """Return the sources of one part, or None if it is no cavity of the region."""
    centre, half = np.mean(part.bounds, axis=0), np.ptp(part.bounds, axis=0) / 2
    is_round = isinstance(part, Ellipsoid) and np.abs(centre).max() < NEARBY and half.max() < NEARBY
    if not is_round or stage.level(centre) <= half.min() / 2:
        return None
    foci: tuple[Focus, ...] = ()
    if half.min() < SMALL_CAVITY:
        foci = (Focus(near_points(np.arange(3), centre[None], half.min() / 4), 2),)
    reason = f"there is a cavity around {stage.problem.setting.describe(centre)}"
    build = functools.partial(_source_units, centre, half, metric)
    family = Family(name, reason, (Resolution(2, 28),), build, foci)
    return family if stage.problem.equation.is_principal else family.times(monomials(np.arange(3), centre))
