"""Small positive functions whose images under some rows lie above given floors, and the bases that they are sought in.

Each basis has the constant as its first function.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.fields.composite import Expansion
from pinnwright.networks.bounds.defects import Part
from pinnwright.networks.units.bases import Monomials
from pinnwright.problem.forms import dense, first_order, zeroth_order
from pinnwright.problem.rows import Basis, Field, Rows
from pinnwright.problem.setting import Setting

FITS = 2  # in each basis
# How hard w is pulled towards 0. The first suits w of size 1; a nearly insulated body needs a far larger w.
PULLS = (1e-3, 1e-6, 1e-10, 1e-14)
NEWTON_STEPS = 25  # the rows that fall short settle in about ten
# The fit asks for 1. A w that reaches less than this somewhere would loosen the bound, so it is fitted again.
ENOUGH = 0.4
BARELY = 0.02  # under this, the sign between the points cannot be trusted
CLEARANCE = 0.03  # the lowest sampled w, as a share of its range: it stays positive between the points


@dataclass(frozen=True)
class Paraboloids:
    """1, |x|² and the time if there is one: their extremes are known in any dimension."""

    space_dim: int
    timed: bool

    @property
    def size(self) -> int:
        return 3 if self.timed else 2

    def apply(self, rows: Rows) -> Array:
        space, first, zeroth = rows.points[:, : self.space_dim], first_order(rows), zeroth_order(rows)
        trace = 0.0 if rows.diagonal is None else rows.diagonal[:, : self.space_dim].sum(axis=1)
        bowl = (
            zeroth * (space**2).sum(axis=1) + 2 * (first[:, : self.space_dim] * space).sum(axis=1) + 2 * trace
        )
        return np.array([zeroth, bowl, zeroth * rows.points[:, -1] + first[:, -1]][: self.size])


@dataclass(frozen=True, eq=False)
class PeriodicPolynomials:
    """The polynomials that take the same values at both ends of each periodic axis."""

    monomials: Monomials
    axes: Sequence[int]

    @cached_property
    def _combinations(self) -> Array:
        """Along such an axis, x is left out and every higher odd power has x taken from it."""
        powers = self.monomials.exponents
        matrix = np.eye(len(powers))
        for axis in self.axes:
            lowered = np.where(np.arange(powers.shape[1]) == axis, 1, powers)
            odd = powers[:, axis, None] % 2
            matrix = matrix @ (np.eye(len(powers)) - odd * (lowered[:, None] == powers).all(axis=2))
        return matrix[matrix.any(axis=1)]

    @property
    def size(self) -> int:
        return len(self._combinations)

    def apply(self, rows: Rows) -> Array:
        return self._combinations @ self.monomials.apply(rows)


class Peak(NamedTuple):
    """The function -(ρ^power - 1) / power, or -log ρ for a power of 0, times `sign`.

    ρ² = (x - centre) · metric (x - centre) + width², so a metric of rank one gives a ridge.
    """

    centre: Array
    metric: Array
    power: float
    width: float = 0.0
    sign: float = 1.0


@dataclass(frozen=True, eq=False)
class WithPeaks:
    """Polynomials, then peaks, which those could follow only at a high degree."""

    polynomials: Basis
    peaks: Sequence[Peak]

    @property
    def size(self) -> int:
        return self.polynomials.size + len(self.peaks)

    def apply(self, rows: Rows) -> Array:
        centres, metrics, *numbers = map(np.array, zip(*self.peaks, strict=True))
        power, width, sign = (column[:, None] for column in numbers)
        offsets = rows.points - centres[:, None]
        slopes = offsets @ metrics
        square = np.einsum("knd,knd->kn", slopes, offsets) + width**2
        logarithm = np.log(square) / 2
        raised = np.exp(power * logarithm)
        total = zeroth_order(rows) * np.where(power, (raised - 1) / np.where(power, power, 1), logarithm)
        if rows.order:
            matrix, first, _ = dense(rows)
            trace = metrics.reshape(len(metrics), -1) @ matrix.reshape(len(rows), metrics[0].size).T
            bend = np.einsum("knd,knd->kn", rows.conormal(slopes), slopes) * (power - 2) / square
            total = total + (np.einsum("knd,nd->kn", slopes, first) + trace + bend) * raised / square
        return np.concatenate([self.polynomials.apply(rows), -sign * total])


def polynomials(setting: Setting, degree: int, periodic: Sequence[int], peaks: Sequence[Peak]) -> Basis:
    """Return the polynomials up to a total degree that are periodic along these axes, and then the peaks."""
    monomials = Monomials.filling(setting, degree)
    basis = PeriodicPolynomials(monomials, periodic) if periodic else monomials
    return WithPeaks(basis, peaks) if peaks else basis


class Goal(NamedTuple):
    """The sum of `terms`, applied to w, should reach `floor`."""

    terms: tuple[Rows, ...]
    floor: Array  # (n,), positive
    chosen: Array  # the indices of the rows that the first fit uses


@dataclass(frozen=True, eq=False)
class Comparison:
    """A comparison function w, with the least that the operator and the conditions make of it."""

    function: Field
    values: Array  # w at the points inside
    inside: Array  # L w
    flux: Array  # B w
    top: float  # the largest w
    least: float  # the least share of what the fit asked for that L w or B w reaches
    name: str

    def at(self, points: Array) -> Array:
        return self.function.apply(Rows.derivative(points))

    def multiple(self, inside: Array, flux: Array) -> float:
        """The least K ≥ 0 with K L w ≥ `inside` and K B w ≥ `flux`."""
        return float(max((inside / self.inside).max(initial=0.0), (flux / self.flux).max(initial=0.0)))

    def height(self, inside: Part, flux: Part) -> float:
        """The largest error that the residuals inside and in the fluxes can cause."""
        return self.multiple(inside.residual, flux.residual) * self.top

    def for_unit_values(self, inside: Part, flux: Part) -> float:
        """The least K that makes 1 + K w a supersolution: 0 unless a zeroth-order term is negative."""
        return self.multiple(-zeroth_order(inside.rows), -zeroth_order(flux.rows))


def spread(total: int, count: int) -> Array:
    """At most `count` indices, by a step that falls in with no pattern of the points."""
    if total <= count:
        return np.arange(total)
    return (np.arange(count) * (np.sqrt(5) - 1) / 2 % 1 * total).astype(int)


def fits_above(
    basis: Basis,
    name: str,
    goals: Sequence[Goal],
    everywhere: Array,
    pulled: int,
    added: int,
    signs: int = 0,
    pulls: Sequence[float] = PULLS,
    enough: float = ENOUGH,
) -> Iterator[Comparison]:
    """Fit to the goals inside and on the flux sides, and again unless that fails or reaches `enough` of every floor.

    The next fit also has the `added` rows of each goal at which the last did worst. It is pulled towards 0 at
    `pulled` of the points `everywhere`, which begin with those inside, and its last `signs` coefficients are not
    negative.
    """
    heights = basis.apply(Rows.derivative(everywhere[spread(len(everywhere), pulled)]))
    for _ in range(FITS):
        scaled = [_image(basis, goal.terms, goal.chosen) / goal.floor[goal.chosen] for goal in goals]
        coefficients = _coefficients(np.hstack(scaled), heights, signs, pulls)
        if coefficients is None:
            return
        function, values = _raised(basis, coefficients, everywhere)
        images = [_image(function, goal.terms) for goal in goals]
        reached = [image / goal.floor for image, goal in zip(images, goals, strict=True)]
        least = float(np.concatenate(reached).min())
        inside, flux = images
        yield Comparison(function, values[: len(inside)], inside, flux, float(values.max()), least, name)
        if least >= enough:
            return
        goals = [
            goal._replace(chosen=np.union1d(goal.chosen, np.argsort(shares)[:added]))
            for goal, shares in zip(goals, reached, strict=True)
        ]


def _image(model: Field | Basis, terms: Sequence[Rows], chosen: Array | slice = slice(None)) -> Array:
    return sum(model.apply(rows[chosen]) for rows in terms)


def _raised(basis: Basis, coefficients: Array, everywhere: Array) -> tuple[Field, Array]:
    """The fitted function plus the constant that makes it clearly positive, and its values."""
    values = Expansion((basis,), coefficients).apply(Rows.derivative(everywhere))
    shift = max(0.0, CLEARANCE * np.ptp(values) - values.min())
    raised = np.append(coefficients[0] + shift, coefficients[1:])
    return Expansion((basis,), raised), values + shift


def _coefficients(images: Array, heights: Array, signs: int, pulls: Sequence[float]) -> Array | None:
    """Return the coefficients of a small w ≥ 0 whose images are at least about 1, or None."""
    signed = slice(len(images) - signs, None)
    floors = np.diag(np.linalg.norm(images, axis=1))[:, signed]
    matrix = np.hstack([images, heights, floors])
    wanted = np.zeros(matrix.shape[1])
    wanted[: images.shape[1]] = 1
    gram = heights @ heights.T
    ridge = 1e-14 * np.diag((matrix**2).sum(axis=1))
    if not images[0].max() > 0:  # only a constant that helps can be huge
        pulls = pulls[:2]
    for pull in pulls:
        coefficients = _newton(matrix, wanted, pull * gram + ridge)
        coefficients[signed] = coefficients[signed].clip(0)
        if (coefficients @ images).min() >= (1 + ENOUGH) / 2:
            return coefficients
    return coefficients if (coefficients @ images).min() > BARELY else None


def _newton(matrix: Array, wanted: Array, penalty: Array) -> Array:
    """Minimise the squared shortfalls plus a quadratic, by least squares on the rows that fall short."""
    coefficients, gaps = np.zeros(len(matrix)), wanted
    for _ in range(NEWTON_STEPS):
        active = matrix[:, gaps > 0]
        step = np.linalg.solve(active @ active.T + penalty, active @ wanted[gaps > 0]) - coefficients
        gains, pulled = step @ matrix, step @ penalty
        if ((gaps > 0) == (gaps > gains)).all():
            return coefficients + step
        length = _best_length(gaps, gains, pulled @ coefficients, pulled @ step)
        coefficients, gaps = coefficients + length * step, gaps - length * gains
    return coefficients


def _best_length(gaps: Array, gains: Array, linear: float, quadratic: float) -> float:
    """The t in [0, 1] that minimises Σ max(gaps - t gains, 0)² + 2 linear t + quadratic t².

    Between the lengths at which a row starts or stops falling short, that is a parabola.
    """
    short = gaps > 0
    turning = np.flatnonzero(short != (gaps > gains))
    turning = turning[np.argsort(gaps[turning] / gains[turning])]
    signed = np.where(short[turning], -1, 1) * gains[turning]
    slopes = np.append(gaps[short] @ gains[short] - linear, signed * gaps[turning]).cumsum()
    bends = np.append(gains[short] @ gains[short] + quadratic, signed * gains[turning]).cumsum()
    ends = np.append(gaps[turning] / gains[turning], 1.0)
    reached = np.flatnonzero((slopes <= bends * ends) & (bends > 0))
    return float(slopes[reached[0]] / bends[reached[0]]) if len(reached) else 1.0
