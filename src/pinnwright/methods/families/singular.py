"""Units for corners and edges, and for holes, where the solution does not extend smoothly."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.cells import evenly
from pinnwright.geometry.patches import ellipsoid_surface
from pinnwright.geometry.shapes import Box, Ellipsoid
from pinnwright.methods.families.base import Family, Knob, Stage, Units, monomials, near_points
from pinnwright.models.local import Octant, Radial
from pinnwright.models.powers import Powers
from pinnwright.problem.constraints import Focus
from pinnwright.problem.corners import HIGHEST_EXPONENT, Corner, isotropic
from pinnwright.problem.forms import dense

MOST_CORNERS = 120
MOST_POLES = 24
WHOLE = 1e-4  # an exponent this near a whole number is replaced by logarithms, to avoid cancellation


def _is_harmonic(stage: Stage) -> bool:
    return stage.problem.equation.is_principal and stage.problem.setting.dim == 2 == stage.space


def _orders(corner: Corner, shifted: bool) -> list[tuple[float, int]]:
    """The powers of r in the expansion, each with how far it lies above the exponent that breeds it."""
    bases = np.append(corner.exponents, [0.0] if corner.jump else [])
    found: dict[float, tuple[float, int]] = {}
    for base in np.sort(bases)[:12] if shifted else ():
        for j in range(int(HIGHEST_EXPONENT - base)):
            found.setdefault(round(base + j, 7), (base + j, j))
    for base in bases:
        found.setdefault(round(base, 7), (base, 0))
    kept: list[tuple[float, int]] = []
    for order, j in sorted(found.values()):
        if not kept or order < 2.5 or order - kept[-1][0] > 0.02 * order:  # a near neighbour stands in
            kept.append((order, j))
    return kept


def _powers(axes: Array, centre: Array, turn: Array, cut: float, terms: list[tuple[float, ...]]) -> Units:
    """Each term is (λ, μ, k, has a real part, has an imaginary part, then whether it is in each shell)."""
    table = np.array(sorted(terms, key=lambda term: term[2]), dtype=float)
    kept = np.flatnonzero(table[:, 3:5].T)
    return Units(Powers(axes, centre, turn, cut, table[:, :3], kept), np.tile(table[:, 5:].T, 2)[:, kept] > 0)


def _corner_units(corner: Corner, orders: list[tuple[float, int]], levels: Sequence[int], _: float) -> Units:
    count, conjugates = levels[0], levels[1] if len(levels) > 1 else 0
    terms: list[tuple[float, ...]] = []
    for rank, (order, j) in enumerate(orders[:count]):
        miss = abs(order - round(order))
        for mu in range(min(conjugates, 2 * j) + 1):
            shells = (rank == count - 1, mu == conjugates)[: len(levels)]
            if miss > WHOLE or (order > 0.5 and corner.cut < np.inf and not mu):
                terms.append((order - mu, mu, 0, 1, 1, *shells))
            if miss <= WHOLE:
                terms.append((round(order) - mu, mu, 1, order > 0.5, 1, *shells))
                if (j and (conjugates or not corner.plain) and order > 1.5) or miss > 1e-9:
                    terms.append((round(order) - mu, mu, 2, 1, 1, *shells))
    return _powers(corner.axes, corner.point, corner.turn / 2, corner.cut / 2, terms)


def _filler_units(corner: Corner, levels: Sequence[int], _: float) -> Units:
    """A spread of exponents, which together approximate any other (Müntz's theorem)."""
    exponents = np.geomspace(0.5 if levels[0] < 4 else 0.2, 3.7, 2 * levels[0] + 1)
    terms = [(exponent + 0.011, 0, 0, 1, 1, i % 3 == 1) for i, exponent in enumerate(exponents)]
    return _powers(corner.axes, corner.point, corner.turn / 2, corner.cut / 2, terms)  # type: ignore


def corners(stage: Stage) -> Iterator[Family]:
    problem, harmonic = stage.problem, _is_harmonic(stage)
    found = sorted(problem.corners, key=lambda corner: 0 if corner.jump else corner.exponents[0])[
        :MOST_CORNERS
    ]
    floor = float(np.clip(stage.tol**0.5, 1e-5, 3e-3)) if problem.setting.dim == 2 else 1e-2
    foci = []
    for axes in dict.fromkeys(tuple(corner.axes) for corner in found):
        group = [corner for corner in found if tuple(corner.axes) == axes]
        floors = np.array([floor if c.jump or c.exponents[0] < 1.5 else floor**0.6 for c in group])
        foci.append(Focus(near_points(np.array(axes), np.array([c.point for c in group]), floors), 2))
    for i, corner in enumerate(found):
        if not corner.cut:
            continue
        orders = _orders(corner, shifted=not (harmonic and corner.plain and corner.cut == np.inf))
        start = max(1, sum(order < (2.1 if len(found) < 20 else 1.5) for order, _ in orders))
        knobs = (Knob(start, len(orders)), Knob(0, 8))[: 2 - harmonic]
        place = np.full(stage.space, np.nan)
        place[corner.axes] = corner.point
        where = ", ".join(p for p in problem.setting.describe(place).split(", ") if not p.endswith("nan"))
        cause = (
            "the boundary values jump" if corner.jump else f"its first exponent is {corner.exponents[0]:.4g}"
        )
        name, build = (
            f"{'corner' if stage.space == 2 else 'edge'} {i + 1}",
            functools.partial(_corner_units, corner, orders),
        )
        family = Family(name, f"at {where}; {cause}", corner.region, knobs, build, tuple(foci))
        factor, foci = stage.across(corner.region, list(corner.axes)), []
        mild = problem.setting.timed and all(not c.jump and c.exponents[0] > 1.5 for c in found)
        yield (family.asleep() if mild and stage.space == 3 else family).times(factor)
        if problem.setting.dim == 2 and len(found) < 20:
            reason = f"at {where}, if the data have exponents of their own"
            build = functools.partial(_filler_units, corner)
            yield replace(
                family,
                name=f"other powers {i + 1}",
                reason=reason,
                knobs=(Knob(0, 12),),
                build=build,
                foci=(),
                crowding=0.3,
            )


def vertices(stage: Stage) -> Iterator[Family]:
    """The vertices of a box, where the singularities of three edges meet."""
    problem = stage.problem
    if stage.space != 3 or not isinstance(problem.regions[0].shape, Box) or not problem.corners:
        return
    for i, vertex in enumerate(np.array(list(itertools.product((-1.0, 1.0), repeat=3)))):
        diagonal = stage.operator(0.999 * vertex[None]).diagonal
        if diagonal is None or not (size := np.abs(diagonal[0, :3])).all():
            continue
        jump = any(
            corner.jump and np.allclose(vertex[corner.axes], corner.point) for corner in problem.corners
        )
        basis = Octant(vertex, -vertex * np.sqrt(size.max() / size), jump)
        reason = f"at {problem.setting.describe(vertex)}" + "; the boundary values jump" * jump
        family = Family.fixed(f"vertex {i + 1}", reason, 0, basis)
        family = family.asleep() if problem.setting.timed and not jump else family
        yield family.times(monomials(np.arange(3), vertex) if jump else None).times(
            stage.across(0, [0, 1, 2])
        )


def _pole_units(centre: Array, turn: Array, levels: Sequence[int], _: float) -> Units:
    order, conjugates = levels[0], levels[1] if len(levels) > 1 else 0
    terms: list[tuple[float, ...]] = []
    for mu in range(conjugates + 1):
        last = max(1, order - mu)
        terms += [(-k, mu, 0, 1, 1, k == last, mu == conjugates) for k in range(1, last + 1)]
        terms += [(mu - b, b, 1, 1, 2 * b != mu, 0, mu == conjugates) for b in range(mu // 2 + 1)]
    return _powers(np.arange(2), centre, turn, 0.0, [term[: 5 + len(levels)] for term in terms])


def poles(
    stage: Stage, region: int, name: str, reason: str, centre: Array, turn: Array, floor: float
) -> Family:
    """Multipoles about a point outside a region, at which |turn·(x - centre)| = 1 is the nearest boundary."""
    knobs = (Knob(2, 60), Knob(0, 8))[: 2 - _is_harmonic(stage)]
    foci = (Focus(near_points(np.arange(2), centre[None], floor / 4), 2),) if floor < 0.15 else ()
    family = Family(
        name,
        reason,
        region,
        knobs,
        functools.partial(_pole_units, centre, turn),
        foci,
        crowding=0.15 * bool(foci),
    )
    return family.times(stage.across(region, [0, 1]))


def plane_of(stage: Stage, region: int, near: Array) -> Array | None:
    """The complex coordinate that makes the operator isotropic, on average over some points."""
    return isotropic(np.nanmean(dense(stage.operator(near))[0][:, :2, :2], axis=0))


def holes(stage: Stage) -> Iterator[Family]:
    """Poles at the centres of the largest circles that fit in holes, slots and concave bends."""
    for region in stage.regions if stage.space == 2 else ():
        curves = stage.problem.regions[region].curves
        if not curves or (plane := plane_of(stage, region, stage.inside[region])) is None:
            continue
        s = (np.arange(count := int(np.clip(240 / len(curves), 1, 31)) | 1) + 0.5) / count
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
                for j, (image, gap) in enumerate(
                    _images(stage, region, centre, size, plane) if size > 0.25 * largest else ()
                ):
                    reason = "the mirror image of a hole in a wall near it"
                    yield poles(
                        stage,
                        region,
                        f"poles {i + 1}.{j + 1}",
                        reason,
                        back @ [image.real, image.imag],
                        plane / gap,
                        1.0,
                    )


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


def _source_units(centre: Array, semi_axes: Array, metric: Array, levels: Sequence[int], _: float) -> Units:
    count = (levels[0] + 1) ** 2
    cube = np.column_stack([evenly(count, 1), (np.arange(count) + 0.5) / count])
    inner = np.maximum(
        np.sqrt(semi_axes**2 - metric**2 * np.min(semi_axes / metric) ** 2 * 0.999), 0.25 * semi_axes
    )
    centres = np.vstack([centre, ellipsoid_surface(centre, inner).place(cube).points])
    basis = Radial(
        np.arange(3), centres, np.tile(metric * semi_axes.min(), (count + 1, 1)), np.full(count + 1, -0.5)
    )
    return Units(basis, (np.arange(count + 1) % 4 == 1)[None])


def cavities(stage: Stage) -> Iterator[Family]:
    """Point sources inside each part that is taken out of a solid."""
    for region in stage.regions if stage.space == 3 else ():
        shape, rows = stage.problem.regions[region].shape, stage.operator(stage.inside[region])
        if (
            rows.diagonal is None
            or not (metric := np.sqrt(np.abs(np.nanmean(rows.diagonal[:, :3], axis=0)))).all()
        ):
            continue
        for i, part in enumerate(shape.primitives[1:]):
            centre, half = np.mean(part.bounds, axis=0), np.ptp(part.bounds, axis=0) / 2
            enclosed = (
                np.abs(centre).max() < 1.5 > half.max()
                if isinstance(part, Ellipsoid)
                else np.abs(part.bounds).max() < 1
            )
            if enclosed and shape.level(centre[None])[0] > 0.5 * half.min():
                build = functools.partial(
                    _source_units,
                    centre,
                    half * (1 if isinstance(part, Ellipsoid) else 0.7),
                    metric / metric.max(),
                )
                foci = (
                    (Focus(near_points(np.arange(3), centre[None], half.min() / 4), 2),)
                    if half.min() < 0.15
                    else ()
                )
                reason = f"there is a cavity around {stage.problem.setting.describe(centre)}"
                family = Family(f"sources {i + 1}", reason, region, (Knob(2, 28),), build, foci)
                family = (
                    family
                    if stage.problem.equation.is_principal
                    else family.times(monomials(np.arange(3), centre))
                )
                yield family.times(stage.across(region, [0, 1, 2]))
