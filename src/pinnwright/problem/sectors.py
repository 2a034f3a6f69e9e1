"""The sectors round a vertex, and the exponents of the solution's singularity there."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.problem.conditions import BARE
from pinnwright.problem.forms import dense, first_order
from pinnwright.problem.layout import Layout
from pinnwright.problem.sides import at_time

STEP = 1e-6  # how far from a corner its sides are examined
HIGHEST_EXPONENT = 24.0
# Exponents are looked for between these. A contrast of 1e6 between materials gives one near 0.001.
SCAN = np.append(np.geomspace(1e-5, 0.003, 8), np.linspace(0.004, HIGHEST_EXPONENT, 1531))
HALVINGS = 40  # of a step of that scan, which leave about 1e-14
HALF_WAVES = 60  # across one sector; a full turn reaches the highest exponent with 48
DRIFTS = 30  # given values jump at a vertex if they differ by this many times their change beside it


@dataclass(frozen=True, eq=False)
class Ray:
    """What holds on one side of a sector."""

    label: int  # the number of its condition, or BARE
    # (2,): the direction of the condition's derivative. It is zero for a value, and NaN with no condition.
    slope: Array = (np.nan, np.nan)
    value: float = np.nan  # of a Dirichlet condition
    drift: float = 0.0  # how much that value changes on the way to the corner
    robin: bool = False


@dataclass(frozen=True, eq=False)
class Sector:
    """A wedge of one material at a corner, and the conditions on its sides."""

    point: Array  # in all of space
    axes: Array
    directions: Array  # (2, 2); the inside lies anticlockwise from the first to the second
    rays: tuple[Ray, ...]
    plane: Array  # (2,), complex: the map that makes the operator's principal part the Laplacian
    conductance: float
    straight: bool

    @property
    def mapped(self) -> Array:
        return self.directions @ self.plane

    @property
    def angle(self) -> float:
        return float(np.angle(self.mapped[1] / self.mapped[0]) % (2 * np.pi))

    def demand(self, side: int) -> Array:
        """The condition on a side as weights of (u, conductance × u_θ / λ)."""
        slope = self.rays[side].slope @ self.plane / self.mapped[side]
        return np.array([slope.real, slope.imag / self.conductance]) if slope else np.array([1.0, 0.0])


def isotropic(matrix: Array) -> Array | None:
    """The complex coordinate in which A : hessian is a multiple of the Laplacian, if A is definite."""
    (a, b), (_, c) = matrix * np.sign(np.trace(matrix))
    if not (np.isfinite(matrix).all() and a * c - b * b > 1e-14 * a * c):
        return None
    plane = np.array([1, (-b + 1j * np.sqrt(a * c - b * b)) / c])
    return plane / np.abs(plane).max()


def boundary_ray(problem: Layout, vertex: Array, point: Array, normal: Array, axes: Array) -> Ray:
    """What holds on the boundary at a point near a vertex."""
    index = int(problem.boundary.which(at_time(point[None], problem.setting), normal[None])[0])
    if index == BARE or (condition := problem.boundary.conditions[index]).place == "periodic":
        return Ray(index)
    both = at_time(np.array([point, (point + vertex) / 2]), problem.setting)
    rows, target = condition.form.rows(both, problem.frame.user_normals(np.array([normal, normal]))[0])
    slope = first_order(rows)[0, axes]
    zeroth = 0.0 if rows.zeroth is None else float(rows.zeroth[0])
    values = target / zeroth if zeroth and not slope.any() else np.full(2, np.nan)
    return Ray(index, slope, values[0], abs(values[1] - values[0]), bool(zeroth and slope.any()))


def sector_at(
    problem: Layout, point: Array, axes: Array, directions: Array, rays: list[Ray], straight: bool
) -> Sector | None:
    inside = point.copy()
    inside[axes] += STEP * (directions[0] + 0.1 * directions[0][::-1] * [-1, 1])
    where, side = (at_time(p[None], problem.setting) for p in (point, inside))
    matrix = dense(problem.equation.form.rows(where, side=side)[0])[0][0][np.ix_(axes, axes)]
    if not np.isfinite(matrix).all():
        matrix = dense(problem.equation.form.rows(side)[0])[0][0][np.ix_(axes, axes)]
    if (plane := isotropic(matrix)) is None:
        return None
    conductance = float(np.sqrt(np.linalg.det(matrix))) if problem.equation.has_flux else 1.0
    return Sector(point, axes, directions, tuple(rays), plane, conductance, straight)


def exponents_of(chain: list[Sector], closed: bool) -> Array:
    """The λ for which r^λ f(θ), carried through some sectors, meets the conditions at both ends.

    If they are `closed`, it comes round to the first instead.
    """
    clock.check()
    if not closed and np.isnan([chain[0].rays[0].slope, chain[-1].rays[1].slope]).any():
        return np.arange(1.0, HIGHEST_EXPONENT)  # a periodic or bare side, to which no rule applies
    if len(chain) == 1:
        (sector,) = chain
        demands = sector.demand(0), sector.demand(1)
        first, second = (np.arctan2(flux * sector.conductance, value) for value, flux in demands)
        found = (np.pi * np.arange(HALF_WAVES) + (first - second) % np.pi) / sector.angle
        return found[(found > 1e-6) & (found < HIGHEST_EXPONENT)]

    def mismatch(lam: Array) -> Array:
        transfer = np.eye(2)
        for sector in chain:
            cos, sin, k = np.cos(lam * sector.angle), np.sin(lam * sector.angle), sector.conductance
            stretch = abs(sector.mapped[1] / sector.mapped[0]) ** lam
            transfer = (stretch * np.array([[cos, -k * sin], [sin / k, cos]])).T @ transfer
        if closed:
            return np.linalg.det(transfer - np.eye(2))
        return transfer @ (chain[0].demand(0)[::-1] * [1, -1]) @ chain[-1].demand(1)

    values = np.sign(mismatch(SCAN))
    crossing = np.flatnonzero(values[:-1] * values[1:] < 0)
    low, high = SCAN[crossing], SCAN[crossing + 1]
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        same = np.sign(mismatch(middle)) == values[crossing]
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    return np.union1d(low, [1.0])


def values_jump(chain: list[Sector]) -> bool:
    """Whether the values that are given on the two outer sides differ at the vertex."""
    first, last = chain[0].rays[0], chain[-1].rays[1]
    noise = DRIFTS * (first.drift + last.drift) + 1e-12 * abs(first.value)
    return bool(abs(first.value - last.value) > noise)
