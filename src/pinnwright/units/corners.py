"""A corner's own powers and logarithms, and those of an edge."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.discrete.points import Focus
from pinnwright.problem.corners import Corner
from pinnwright.problem.sectors import HIGHEST_EXPONENT
from pinnwright.units.family import Family, Knob, Stage, Units, near_points
from pinnwright.units.powers import Powers

MOST_CORNERS = 120
WHOLE = 1e-4  # an exponent this near a whole number is replaced by logarithms, to avoid cancellation


def is_harmonic(stage: Stage) -> bool:
    return stage.problem.equation.is_principal and stage.problem.setting.dim == 2 == stage.space


def _orders(corner: Corner, shifted: bool) -> list[tuple[float, int]]:
    """The powers of r in the expansion, each with how far it lies above the exponent that breeds it."""
    bases = np.append(corner.exponents, [0.0] if corner.jump else [])
    found: dict[float, tuple[float, int]] = {}
    if shifted:
        for base in np.sort(bases)[:12]:
            for j in range(int(HIGHEST_EXPONENT - base)):
                found.setdefault(round(base + j, 7), (base + j, j))
    for base in bases:
        found.setdefault(round(base, 7), (base, 0))
    kept: list[tuple[float, int]] = []
    for order, j in sorted(found.values()):
        if not kept or order < 2.5 or order - kept[-1][0] > 0.02 * order:  # a near neighbour stands in
            kept.append((order, j))
    return kept


def tabled_powers(
    axes: Array, centre: Array, turn: Array, cut: float, terms: list[tuple[float, ...]]
) -> Units:
    """Each term is (λ, μ, k, has a real part, has an imaginary part, then whether it is in each shell)."""
    table = np.array(sorted(terms, key=lambda term: term[2]), dtype=float)
    kept = np.flatnonzero(table[:, 3:5].T)
    return Units(Powers(axes, centre, turn, cut, table[:, :3], kept), np.tile(table[:, 5:].T, 2)[:, kept] > 0)


def _corner_units(corner: Corner, orders: list[tuple[float, int]], levels: Sequence[int]) -> Units:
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
    return tabled_powers(corner.axes, corner.point, corner.turn / 2, corner.cut / 2, terms)


def _filler_units(corner: Corner, levels: Sequence[int]) -> Units:
    """A spread of exponents, which together approximate any other (Müntz's theorem)."""
    exponents = np.geomspace(0.5 if levels[0] < 4 else 0.2, 3.7, 2 * levels[0] + 1)
    terms = [(exponent + 0.011, 0, 0, 1, 1, i % 3 == 1) for i, exponent in enumerate(exponents)]
    return tabled_powers(corner.axes, corner.point, corner.turn / 2, corner.cut / 2, terms)  # type: ignore


def corners(stage: Stage) -> Iterator[Family]:
    problem, harmonic = stage.problem, is_harmonic(stage)
    strongest_first = sorted(problem.corners, key=lambda corner: 0 if corner.jump else corner.exponents[0])
    found = strongest_first[:MOST_CORNERS]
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
        knobs: tuple[Knob, ...] = (Knob(start, len(orders)),)
        if not harmonic:
            knobs += (Knob(0, 8),)
        place = np.full(stage.space, np.nan)
        place[corner.axes] = corner.point
        where = ", ".join(p for p in problem.setting.describe(place).split(", ") if not p.endswith("nan"))
        cause = (
            "the boundary values jump" if corner.jump else f"its first exponent is {corner.exponents[0]:.4g}"
        )
        name = f"{'corner' if stage.space == 2 else 'edge'} {i + 1}"
        build = functools.partial(_corner_units, corner, orders)
        family = Family(
            name, f"at {where}; {cause}", corner.region, knobs, build, tuple(foci), at_a_corner=True
        )
        foci = []  # the first family carries those of all the corners
        factor = stage.across(corner.region, list(corner.axes))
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
                at_a_corner=False,
                crowding=0.3,
            )
