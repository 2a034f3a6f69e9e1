"""What a family of units is, and what its rule may look at."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.body import Body
from pinnwright.geometry.walls import Wall
from pinnwright.networks.collocation.points import Focus
from pinnwright.networks.units.bases import Lattice, Monomials, Product, exponents_up_to, within
from pinnwright.networks.units.powers import Powers
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Rows
from pinnwright.problem.sides import Side

GOLDEN = 0.618034  # its multiples spread evenly over [0, 1], however many are taken


class Units(NamedTuple):
    basis: Any
    newest: Array  # (resolutions, m): for each resolution, the units that its last step added


@dataclass(frozen=True)
class Resolution:
    """A whole number that sets a family's size. A family whose first resolution is 0 sleeps until fitting stalls."""

    start: int
    most: int
    role: str = ""  # "time" or "along" for a smooth factor's frequencies


@dataclass(frozen=True, eq=False)
class Family:
    """A family of units, with the reason why it is offered and the whole numbers that set its size."""

    name: str  # unique in its stage, and the same in the next window
    reason: str
    resolutions: tuple[Resolution, ...]
    build: Callable[[Sequence[int]], Units]  # from the resolutions' levels
    foci: tuple[Focus, ...] = ()
    smooth: bool = False
    at_a_corner: bool = False
    crowding: float = 0.0  # points in each cell near a focus for each unit, if more than a corner needs
    region: int = 0  # that of the stage which offered it

    @staticmethod
    def fixed(name: str, reason: str, basis: Any) -> Family:
        """A family that has one size only."""
        units = Units(basis, np.zeros((1, basis.size), bool))
        return Family(name, reason, (Resolution(1, 1),), lambda _: units)

    def times(self, factor: SmoothFactor | None) -> Family:
        """The family with each unit multiplied by each of a smooth factor's."""
        if factor is None:
            return self
        own = len(self.resolutions)

        def build(levels: Sequence[int]) -> Units:
            left, right = self.build(levels[:own]), factor.build(levels[own:])
            newest = [
                np.repeat(left.newest, right.basis.size, axis=1),
                np.tile(right.newest, left.basis.size),
            ]
            return Units(Product(left.basis, right.basis), np.concatenate(newest))

        return replace(self, resolutions=self.resolutions + factor.resolutions, build=build)


class SmoothFactor(NamedTuple):
    resolutions: tuple[Resolution, ...]
    build: Callable[[Sequence[int]], Units]


def every_third(count: int) -> Array:
    """What stands for the newest units on a ladder of scales: their loss shows if more rungs would help."""
    return np.arange(count) % 3 == 1


def monomials(axes: Array, centre: Array, role: str = "") -> SmoothFactor:
    def build(levels: Sequence[int]) -> Units:
        exponents = exponents_up_to(len(axes), levels[0])
        return Units(Monomials(axes, centre, exponents), (exponents.sum(axis=1) == levels[0])[None])

    return SmoothFactor((Resolution(1, 12, role),), build)


@dataclass(frozen=True, eq=False)
class Stage:
    """One region of a problem during one window of unit time.

    Only noisy samples bring several regions to a network. Any other such problem goes to cells.
    """

    problem: Problem
    tol: float
    window: tuple[float, float] = (0.0, 1.0)
    region: int = 0

    @property
    def space(self) -> int:
        return self.problem.setting.space_dim

    @property
    def body(self) -> Body:
        return self.problem.regions[self.region]

    @property
    def sides(self) -> list[Side]:
        return [side for side in self.problem.sides if side.region == self.region]

    @property
    def box(self) -> Array:
        """The lowest and the highest corner in space and time, as (2, d)."""
        box = np.array(self.body.bounds)
        return np.column_stack([box, self.window]) if self.problem.setting.timed else box

    def in_time(self, points: Array) -> Array:
        """Points in space, spread over the window."""
        if not self.problem.setting.timed:
            return points
        shares = np.arange(1, len(points) + 1) * GOLDEN % 1
        return np.column_stack([points, np.interp(shares, [0, 1], self.window)])

    @functools.cached_property
    def rim(self) -> Array:
        """A few points on the boundary."""
        return np.concatenate([self.body.inside[:1], *(side.survey.points for side in self.sides)])

    def level(self, point: Array) -> float:
        """Return about how far a point in space lies outside the region."""
        return float(self.body.shape.level(point[None])[0])

    def operator(self, points: Array) -> Rows:
        """The equation at points in space, signed as u_t - A : hessian(u) + ... with A positive."""
        equation = self.problem.equation
        return equation.form.rows(self.in_time(points))[0].times(equation.sign)

    def supports(self, wall: Wall) -> bool:
        """Whether the whole region lies on the positive side of the wall."""
        return bool(wall.offset(self.rim).min() > -1e-7)

    def lattice(
        self, axes: Sequence[int], start: Sequence[int] | int = 1, most: int = 40
    ) -> SmoothFactor | None:
        """Sine units along some axes of the box; None if there are no axes."""
        axes, box = list(axes), self.box
        if not axes:
            return None

        def build(levels: Sequence[int]) -> Units:
            basis = Lattice.covering(box[0, axes], box[1, axes], levels, np.array(axes))
            newest = []
            for i, fewer in enumerate(np.array(levels) - np.eye(len(axes))):
                is_new = ~within(basis.index, fewer)
                if fewer[i] <= 0:
                    is_new |= basis.index[:, i] != 0
                newest.append(basis.per_unit(is_new))
            return Units(basis, np.array(newest))

        resolutions = []
        for axis, level in zip(axes, np.broadcast_to(start, len(axes)), strict=True):
            resolutions.append(
                Resolution(min(int(level), most), most, "time" if axis == self.space else "along")
            )
        return SmoothFactor(tuple(resolutions), build)

    def across(self, axes: Sequence[int]) -> SmoothFactor | None:
        """Sine units along every axis but these, time included."""
        return self.lattice([a for a in range(self.problem.setting.dim) if a not in axes])

    def along(self, family: Family, wall: Wall) -> Family:
        """The family times smooth functions along a wall."""
        dim = len(wall.origin)
        later = list(range(dim, self.problem.setting.dim))
        if len(wall.axes) == 1:
            return family.times(self.lattice([a for a in range(dim) if a not in wall.axes] + later))
        centre = self.box.mean(axis=0)[:dim]
        turn = 2 / np.ptp(self.box, axis=0)[:dim]
        if not wall.flat:
            centre[wall.axes], turn[wall.axes] = wall.ellipse[0], 1 / wall.ellipse[1]
        factor = _harmonics(centre, turn) if dim == 2 else monomials(np.arange(dim), centre, "along")
        return family.times(factor).times(self.lattice(later))


def _harmonics(centre: Array, scale: Array) -> SmoothFactor:
    """Harmonic polynomials in the plane: on a line they are polynomials, and on a circle sines."""

    def build(levels: Sequence[int]) -> Units:
        degrees = np.arange(levels[0] + 1)
        kept = np.delete(np.arange(2 * len(degrees)), len(degrees))
        basis = Powers(np.arange(2), centre, scale * [1, 1j], 0.0, np.outer(degrees, [1.0, 0, 0]), kept)
        return Units(basis, (np.tile(degrees, 2)[kept] == levels[0])[None])

    return SmoothFactor((Resolution(2, 30, "along"),), build)


def near_points(axes: Array, points: Array, floors: Array | float) -> Callable[[Array], Array]:
    """The distance from each of some points (edges, if there are more axes), plus a floor."""

    def lengths(where: Array) -> Array:
        squares = sum((where[:, axis, None] - points[:, i]) ** 2 for i, axis in enumerate(axes))
        return np.sqrt(squares) + floors

    return lengths
