"""How wrong a fit on cells may be. Every factor in its estimate and in its error bars is here.

    error = alignment × the root sum of squares, over the cells, of residual × influence; and what has leaked

A cell's influence comes from adjoint solutions, so a small cell, or one of a poor conductor, counts for
what it does to the whole. The alignment is the share of that worst case which a clearly worse fit met.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.least_squares.blocks import applied_in_runs
from pinnwright.least_squares.check import CellCheck
from pinnwright.least_squares.fit import ERROR_FIELDS, CellFit
from pinnwright.least_squares.mosaic import Mosaic
from pinnwright.problem.rows import ANYWHERE, Rows
from pinnwright.verification.carrying import carried_error
from pinnwright.verification.estimate import TERM_ROUNDING, UNSETTLED, VALUE_ROUNDING, Errors

CLEARLY = 3.0  # the fall in the worst case that makes one fit the reference for another
SAFETY = 3.0  # on the alignment that was measured, since the next fit's may be larger
LEAST_ALIGNMENT = 0.002  # the estimate is never under this share of the worst case
CAUTIOUS = 0.02  # and the loop counts on no less, since the bars do not narrow with the alignment
WAVE_ALIGNMENT = 0.5  # a wave carries each cell's error on undamped, and two fits may share the largest
GROWTH_ALIGNMENT = 3.0  # the least where a mode grows: a few random probes may read a third of its influence
AGREEING = 2.0  # the influence is believed once it grows by less than this from one fit to the next
LENT = 1.5  # on an alignment that was measured on another problem
BAR_SAFETY = 3.0  # a few random error fields may read a third of a question's sensitivity
# Of the worst case: a value inside a poorly fitted cell can meet it, however aligned the rest is.
LEAST_BAR = 1.0
PROJECTION_RIDGE = 1e-12  # on normal equations, a little above their rounding


@dataclass(frozen=True, eq=False)
class CellEstimate:
    fit: CellFit
    check: CellCheck | None  # None for a fit that is not worth fresh points yet
    shares: Array  # the most error that each cell's residual causes
    alignment: float
    settled: bool  # whether another fit agrees on the influence; if not, a resonance may be hiding
    reference: "CellEstimate | None" = None  # the clearly worse fit that the alignment was measured on
    unsolved: float = 0.0  # the last change in Newton's method

    @property
    def size(self) -> float:
        return self.fit.size

    @property
    def worst(self) -> float:
        return float(np.nan_to_num(np.linalg.norm(self.shares), nan=np.inf, posinf=np.inf))

    @property
    def residual(self) -> float:
        """In the unknown's units, as a network's is."""
        return self.worst

    @property
    def leaked(self) -> Array:
        """The error from each cell whose rule sums its sources wrongly. These may all have one sign."""
        return 0 * self.shares if self.check is None else np.nan_to_num(self.fit.leakage * self.check.missed)

    @property
    def error(self) -> float:
        """As the loop takes it."""
        return float(np.hypot(max(self.alignment, CAUTIOUS) * self.worst, self.leaked.sum()))

    @property
    def amplification(self) -> float:
        return float(np.linalg.norm(self.fit.influence))


def _distance(fit: CellFit, other: CellFit) -> float:
    rows, weights = fit.survey
    change = fit.field.apply(rows) - other.field.apply(replace(rows, region=ANYWHERE))
    if fit.carved.terrain.problem.floats:
        change -= change @ weights
    factors = 1.0 if fit.factors is None else fit.factors[:, rows.region]
    return float(np.sqrt(np.sum((factors * change) ** 2 @ weights)))


def cell_estimate(fit: CellFit, check: CellCheck | None, others: Sequence[CellEstimate]) -> CellEstimate:
    """`others` are of other fits to the same problem, oldest first."""
    others = [other for other in others if other.fit is not fit]
    shares = fit.influence * (fit.residuals if check is None else np.maximum(fit.residuals, check.residuals))
    found = CellEstimate(fit, check, shares, 1.0, False)
    if not 0 < found.worst < np.inf:
        return replace(found, settled=bool(others))
    found = replace(
        found, settled=found.amplification <= AGREEING * max([0, *(o.amplification for o in others)])
    )
    earlier = [*others, *(other.reference for other in others if other.reference)]
    worse = [other for other in earlier if CLEARLY * found.worst < other.worst < np.inf]
    carried = carried_error(fit, shares)
    if not worse:  # the cells' errors are then taken to have one sign, and to be as large as the fits differ
        apart = max((_distance(fit, other.fit) for other in others[-2:]), default=0.0)
        return replace(found, alignment=max(shares.sum(), SAFETY * apart, carried) / found.worst)
    reference = replace(min(worse, key=lambda other: other.worst), check=None, reference=None)
    terrain = fit.carved.terrain
    least = WAVE_ALIGNMENT if terrain.timed and terrain.problem.carries_waves else LEAST_ALIGNMENT
    least = max(least, carried / found.worst)
    if check is not None and CLEARLY * np.linalg.norm(check.residuals) < np.linalg.norm(fit.residuals):
        # Most of the residual is the rounding of the means, which no other fit foretells.
        least = max(least, CAUTIOUS)
    alignment = max(SAFETY * _distance(fit, reference.fit) / reference.worst, least)
    return replace(found, alignment=alignment, reference=reference)


def taught(found: CellEstimate, lesson: Any) -> CellEstimate:
    """For a first fit, on cells that served a like problem. If it amplifies no more, it is aligned as that was."""
    if lesson is None or not found.amplification <= AGREEING * lesson.amplification:
        return found
    return replace(found, alignment=LENT * max(lesson.alignment, CAUTIOUS), settled=True)


def under_growth(found: CellEstimate) -> CellEstimate:
    """Where a mode grows in time. Least squares damps it, and so understates the amplification; and two like fits
    damp it alike. So nothing under the worst case is believed, and that only beside a clearly worse fit."""
    is_confirmed = found.settled and found.reference is not None
    return replace(found, alignment=max(found.alignment, GROWTH_ALIGNMENT), settled=is_confirmed)


def hidden_growth(found: CellEstimate, finer: CellEstimate) -> float:
    """The factor on a fit's error for what finer cells showed it to be blind to, as a mode that grows."""
    return float(np.fmax(1.0, finer.amplification / (AGREEING * found.amplification + 1e-300)))


def cautious(found: CellEstimate, last: CellEstimate) -> CellEstimate:
    """For a fit that ends the loop short of its goal."""
    return replace(found, alignment=max(found.alignment, CAUTIOUS) * hidden_growth(found, last))


def _projected(values: Array, weights: Array, target: Array) -> Array:
    """The coefficients of the functions with these (m, n) values that come nearest to a target, to a few digits."""
    weighted = values * weights
    gram = weighted @ values.T
    gram += np.diag(PROJECTION_RIDGE * gram.diagonal() + 1e-280)
    return np.linalg.solve(gram, weighted @ target.T).T


def _changes(fit: CellFit, other: CellFit) -> list[Array]:
    """For each cell, the coefficients of the fit less the other, to a few digits."""
    cells = fit.carved.cells
    before = dict(zip(other.carved.cells, other.coefficients, strict=True))
    now = dict(zip(cells, fit.coefficients, strict=True))
    found = {cell: now[cell] - before[cell] for cell in cells if cell in before}
    if new := [cell for cell in cells if cell not in before]:
        points = [cell.rule.points for cell in new]
        theirs = other.field.apply(Rows.derivative(np.concatenate(points), region=ANYWHERE))
        parts = np.split(theirs, np.cumsum(list(map(len, points)))[:-1], axis=-1)
        for cell, (values,), part in zip(new, applied_in_runs(new, points, [()]), parts, strict=True):
            found[cell] = _projected(values, cell.rule.weights, now[cell] @ values - part)
    return [found[cell] for cell in cells]


def cell_errors(found: CellEstimate, rng: np.random.Generator) -> Errors:
    """The bundle holds random error fields, and the change from the reference, whose cells' errors add up."""
    fit, cells = found.fit, found.fit.carved.cells
    doubt = 1.0 if found.settled else UNSETTLED
    changes = [0 * own for own in fit.coefficients]
    if found.reference is not None:
        share = SAFETY * found.worst / found.reference.worst
        changes = [share * change for change in _changes(fit, found.reference.fit)]
    fresh = (found.worst + found.unsolved) / (np.linalg.norm(fit.influence * fit.residuals) or 1.0)
    factor, bundle = doubt * max(BAR_SAFETY * found.alignment, LEAST_BAR) * fresh, []
    leak = doubt * BAR_SAFETY * (found.check.leak(fit) if found.check else 0.0)
    for coefficients, errors, leaks, change in zip(
        fit.coefficients, fit.errors, fit.leaks, changes, strict=True
    ):
        rounding = TERM_ROUNDING * coefficients * rng.standard_normal(errors.shape)
        bundle.append(
            np.vstack(
                [
                    factor * errors + leak * np.resize(leaks, errors.shape) + rounding,
                    doubt * np.sqrt(ERROR_FIELDS + 1) * change[None],
                ]
            )
        )
    spread = Mosaic.of(fit.atlas, cells, bundle)
    if fit.carved.terrain.problem.floats:
        spread = spread.plus(-fit.mean(spread))
    floor = (fit.carved.terrain.problem.frame.grain + VALUE_ROUNDING) * found.size
    error = float(np.hypot(found.alignment * found.worst, found.leaked.sum()))
    floors = floor if fit.factors is None else floor / fit.factors.max(axis=1)
    return Errors(doubt * error + found.unsolved + floor, spread.plus(floors), 0.0)


def cell_basis(found: CellEstimate) -> str:
    """What the estimate rests on, in words."""
    source = "as if all had one sign" if found.reference is None else "from the distance to a coarser fit"
    return (
        f"In each of {len(found.shares)} cells, the residual of the equation, the conditions and the joins on fresh "
        f"points, times the most that it can do to the solution; in all, times {found.alignment:.2g}, {source}. "
        "Sampled, not proved."
    )
