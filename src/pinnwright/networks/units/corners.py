"""The singular functions of a corner and an edge, which are powers and logarithms, and those of a box's vertex."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.geometry.shapes import Box
from pinnwright.networks.collocation.points import Focus
from pinnwright.networks.units.family import Family, Resolution, Stage, Units, monomials, near_points
from pinnwright.networks.units.jets import Jet
from pinnwright.networks.units.powers import Powers
from pinnwright.problem.corners import Corner
from pinnwright.problem.rows import Rows
from pinnwright.problem.sectors import HIGHEST_EXPONENT

MOST_CORNERS = 120
MANY_CORNERS = 20  # with so many, each starts with fewer powers
MILD = 1.5  # a corner whose exponents are above this needs few points near it
WHOLE = 1e-4  # an exponent this near a whole number is replaced by logarithms, to avoid cancellation
NEAR_POWER = 0.02  # of a power above LOW_POWER: a neighbour this near stands in for it
LOW_POWER = 2.5
MOST_SHIFTED = 12  # the lowest exponents, which also come raised by whole numbers


class CornerPower(NamedTuple):
    """ζ^power conj(ζ)^conjugate log(ζ)^logs, as in `Powers`."""

    power: float
    conjugate: int
    logs: int
    newest: tuple[bool, ...]  # for each resolution, whether its last step added this
    has_real: bool = True
    has_imaginary: bool = True


def is_harmonic(stage: Stage) -> bool:
    return stage.problem.equation.is_principal and stage.problem.setting.dim == 2 == stage.space


def _orders(corner: Corner, shifted: bool) -> list[tuple[float, int]]:
    """The powers of r in the expansion, each with how far it lies above the exponent that breeds it."""
    bases = np.append(corner.exponents, [0.0] if corner.jump else [])
    found: dict[float, tuple[float, int]] = {}
    if shifted:
        for base in np.sort(bases)[:MOST_SHIFTED]:
            for j in range(int(HIGHEST_EXPONENT - base)):
                found.setdefault(round(base + j, 7), (base + j, j))
    for base in bases:
        found.setdefault(round(base, 7), (base, 0))
    kept: list[tuple[float, int]] = []
    for order, j in sorted(found.values()):
        if not kept or order < LOW_POWER or order - kept[-1][0] > NEAR_POWER * order:
            kept.append((order, j))
    return kept


def tabled_powers(axes: Array, centre: Array, turn: Array, cut: float, terms: list[CornerPower]) -> Units:
    terms = sorted(terms, key=lambda term: term.logs)
    table = np.array([(term.power, term.conjugate, term.logs) for term in terms], dtype=float)
    kept = np.flatnonzero([term.has_real for term in terms] + [term.has_imaginary for term in terms])
    newest = np.array([term.newest for term in terms]).T
    return Units(Powers(axes, centre, turn, cut, table, kept), np.tile(newest, 2)[:, kept])


def _corner_units(corner: Corner, orders: list[tuple[float, int]], levels: Sequence[int]) -> Units:
    count = levels[0]
    conjugates = levels[1] if len(levels) > 1 else 0
    terms = []
    for rank, (order, shift) in enumerate(orders[:count]):
        whole = round(order)
        miss = abs(order - whole)
        is_bred = shift > 0 and whole > 1 and (conjugates > 0 or not corner.plain)
        for mu in range(min(conjugates, 2 * shift) + 1):
            newest = (rank == count - 1, mu == conjugates)[: len(levels)]
            # A whole power of z is a polynomial, which the sines have. One of ζ with a short cut is not.
            if miss > WHOLE or (whole > 0 and corner.cut < np.inf and mu == 0):
                terms.append(CornerPower(order - mu, mu, 0, newest))
            if miss <= WHOLE:
                terms.append(CornerPower(whole - mu, mu, 1, newest, has_real=whole > 0))
                if is_bred or miss > 1e-9:
                    terms.append(CornerPower(whole - mu, mu, 2, newest))
    return tabled_powers(corner.axes, corner.point, corner.turn / 2, corner.cut / 2, terms)


def _strength(corner: Corner) -> float:
    """Its lowest exponent."""
    return 0 if corner.jump else corner.exponents[0]


def _foci(stage: Stage, found: list[Corner]) -> tuple[Focus, ...]:
    """Points crowd down to a floor, which is finer for a small tolerance and for a strong corner."""
    floor = float(np.clip(stage.tol**0.5, 1e-5, 3e-3)) if stage.problem.setting.dim == 2 else 1e-2
    foci = []
    for axes in dict.fromkeys(tuple(corner.axes) for corner in found):
        group = [corner for corner in found if tuple(corner.axes) == axes]
        points = np.array([corner.point for corner in group])
        floors = np.array([floor if _strength(corner) < MILD else floor**0.6 for corner in group])
        foci.append(Focus(near_points(np.array(axes), points, floors), 2))
    return tuple(foci)


def _described(stage: Stage, corner: Corner) -> str:
    """Where it is, without the coordinate along an edge."""
    place = np.full(stage.space, np.nan)
    place[corner.axes] = corner.point
    parts = stage.problem.setting.describe(place).split(", ")
    return ", ".join(part for part in parts if not part.endswith("nan"))


def corners(stage: Stage) -> Iterator[Family]:
    """Offer each corner's own powers and logarithms."""
    setting, harmonic = stage.problem.setting, is_harmonic(stage)
    found = sorted(stage.problem.corners, key=_strength)[:MOST_CORNERS]
    if setting.timed and stage.space == 3 and all(_strength(corner) > MILD for corner in found):
        return  # where sines do not suffice, cells are quicker than so many units
    starts_below = 2.1 if len(found) < MANY_CORNERS else MILD
    kind = "corner" if stage.space == 2 else "edge"
    foci = _foci(stage, found)
    for number, corner in enumerate(found, 1):
        if corner.region != stage.region or not corner.cut:
            continue
        orders = _orders(corner, shifted=not (harmonic and corner.plain and corner.cut == np.inf))
        start = max(1, sum(order < starts_below for order, _ in orders))
        resolutions: tuple[Resolution, ...] = (Resolution(start, len(orders)),)
        if not harmonic:
            resolutions += (Resolution(0, 8),)
        where = _described(stage, corner)
        if corner.jump:
            reason = f"at {where}; the boundary values jump"
        else:
            reason = f"at {where}; its first exponent is {corner.exponents[0]:.4g}"
        build = functools.partial(_corner_units, corner, orders)
        family = Family(f"{kind} {number}", reason, resolutions, build, foci, at_a_corner=True)
        foci = ()  # the first family carries those of all the corners
        yield family.times(stage.across(list(corner.axes)))


@dataclass(frozen=True, eq=False)
class Octant:
    """What the vertex of a box does to a solution.

    The first unit, the sum over rotations of yz atanh(x/r) - x² atan(yz / xr) / 2, is zero on the faces and
    has a constant Laplacian. With `angles`, the three atan(yz / xr) follow: each is harmonic, π/2 on one
    face and zero on the others.
    """

    vertex: Array  # (3,)
    scale: Array  # (3,): signed, so that scale × (x - vertex) is positive inside and isotropic
    angles: bool

    axes = (0, 1, 2)

    @property
    def size(self) -> int:
        return 4 if self.angles else 1

    def apply(self, rows: Rows) -> Array:
        xp = namespace(rows.points)

        def log(w: Jet) -> Jet:
            return w.chain(xp.log(w.value), 1 / w.value, -(w.value**-2))

        x, y, z = ((Jet.coordinate(rows, i) - self.vertex[i]) * self.scale[i] + 1e-30 for i in self.axes)
        radius, potential, angles = (x * x + y * y + z * z) ** 0.5, 0.0, []
        for across, one, other in ((x, y, z), (y, z, x), (z, x, y)):
            angle = log(across * radius + one * other * 1j)
            inverse_tanh = log(radius + across) - log(one * one + other * other) * 0.5
            potential = potential + (one * other * inverse_tanh).applied
            potential = potential - (across * across * angle).applied.imag / 2
            angles.append(angle.applied.imag)
        return xp.stack([potential, *angles][: self.size])


def vertices(stage: Stage) -> Iterator[Family]:
    """The vertices of a box, where the singularities of three edges meet."""
    problem = stage.problem
    if (
        stage.space != 3
        or len(problem.regions) > 1
        or not isinstance(stage.body.shape, Box)
        or not problem.corners
    ):
        return
    for i, vertex in enumerate(np.array(list(itertools.product((-1.0, 1.0), repeat=3)))):
        diagonal = stage.operator(0.999 * vertex[None]).diagonal
        if diagonal is None or not (size := np.abs(diagonal[0, :3])).all():
            continue
        jump = any(c.jump and np.allclose(vertex[c.axes], c.point) for c in problem.corners)
        basis = Octant(vertex, -vertex * np.sqrt(size.max() / size), jump)
        reason = f"at {problem.setting.describe(vertex)}"
        if jump:
            reason += "; the boundary values jump"
        family = Family.fixed(f"vertex {i + 1}", reason, basis)
        if jump:
            family = family.times(monomials(np.arange(3), vertex))
        elif problem.setting.timed:
            continue
        yield family.times(stage.across([0, 1, 2]))
