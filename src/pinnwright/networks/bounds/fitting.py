"""A small positive function whose images under some rows lie above given floors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.fields.composite import Expansion
from pinnwright.problem.rows import Basis, Field, Rows

POINTS_PER_TERM = 12  # in the fit, inside and on the flux sides each
FEWEST_POINTS = 120
# How hard w is pulled towards 0. The first suits w of size 1; a nearly insulated body needs a far larger w.
PULLS = (1e-3, 1e-6, 1e-10, 1e-14)
NEWTON_STEPS = 25  # the rows that fall short settle in about ten
# The fit asks for 1. A w that reaches less than this somewhere would loosen the bound, so it is fitted again.
ENOUGH = 0.4
BARELY = 0.02  # under this, the sign between the points cannot be trusted
CLEARANCE = 0.03  # the lowest sampled w, as a share of its range: it stays positive between the points


class Goal(NamedTuple):
    """The sum of `terms`, applied to w, should reach `floor`."""

    terms: tuple[Rows, ...]
    floor: Array  # (n,), positive
    chosen: Array  # the indices of the rows that the first fit uses


class Candidate(NamedTuple):
    function: Field
    values: Array  # at all the points
    images: list[Array]  # for each goal, at all its rows
    least: float  # the least share of its floor that any image reaches

    @property
    def top(self) -> float:
        return float(self.values.max())


def points_for(basis: Basis) -> int:
    return max(FEWEST_POINTS, POINTS_PER_TERM * basis.size)


def spread(total: int, count: int) -> Array:
    """At most `count` indices, by a step that falls in with no pattern of the points."""
    if total <= count:
        return np.arange(total)
    return (np.arange(count) * (np.sqrt(5) - 1) / 2 % 1 * total).astype(int)


def fits_above(
    basis: Basis,
    goals: Sequence[Goal],
    everywhere: Array,
    pulled: int,
    added: int,
    signs: int = 0,
    pulls: Sequence[float] = PULLS,
    enough: float = ENOUGH,
) -> Iterator[Candidate]:
    """One fit after another, until one fails or reaches `enough` of every floor.

    Each also has the `added` rows of each goal at which the last did worst. It is pulled towards 0 at `pulled`
    of the points `everywhere`, and the last `signs` of its coefficients are not negative.
    """
    heights = basis.apply(Rows.derivative(everywhere[spread(len(everywhere), pulled)]))
    while True:
        scaled = [_image(basis, goal.terms, goal.chosen) / goal.floor[goal.chosen] for goal in goals]
        coefficients = _coefficients(np.hstack(scaled), heights, signs, pulls)
        if coefficients is None:
            return
        function, values = _raised(basis, coefficients, everywhere)
        images = [_image(function, goal.terms) for goal in goals]
        reached = [image / goal.floor for image, goal in zip(images, goals, strict=True)]
        least = float(np.concatenate(reached).min())
        yield Candidate(function, values, images, least)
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
