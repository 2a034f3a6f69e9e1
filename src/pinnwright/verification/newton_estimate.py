"""How wrong a fit by Newton's method may be: as any fit on cells, for the problem linearised at the answer.

Errors are relative, each unknown's to its own size. Newton's last change is added, and in time what a slab inherits.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.newton.check import NewtonCheck
from pinnwright.newton.fit import NewtonFit
from pinnwright.problem.coupled import Coupled
from pinnwright.verification.carrying import carried_in_slab
from pinnwright.verification.cell_estimate import BAR_SAFETY, CAUTIOUS, CellEstimate, cell_estimate
from pinnwright.verification.estimate import TERM_ROUNDING
from pinnwright.verification.slab_estimate import LEAST_ALIGNMENT

# The least where cells bend: their small turns add up, and on a plate's small cells rounding does too.
BENT_ALIGNMENT, PLATE_ALIGNMENT = 0.1, 1.0
CARRIED_ALIGNMENT = 0.3  # the least in time where nothing diffuses, and each cell's error lasts
FED_ALIGNMENT = 1.0  # the least where a wall makes one mode grow, which then takes up every residual


@dataclass(frozen=True, eq=False)
class NewtonEstimate:
    fit: NewtonFit
    cells: CellEstimate
    check: NewtonCheck | None
    measured: float  # the alignment that the next slab may take over

    size = 1.0

    @property
    def residual(self) -> float:
        return self.cells.worst

    @property
    def error(self) -> float:
        """Without what it inherits."""
        return self.cells.error + self.fit.unsolved

    @property
    def is_believed(self) -> bool:
        is_steady = self.fit.mesher.problem.time is None
        is_odd = self.fit.is_bent or self.fit.blind.any() or self.fit.cells.is_singular
        return (self.cells.settled or not is_steady) and not is_odd


def least_alignment(problem: Coupled) -> float:
    """No less than the loop counts on, since near a fold rounding is amplified too."""
    if problem.structure.space_orders.max() == 4:
        return PLATE_ALIGNMENT
    return BENT_ALIGNMENT if problem.bends else CAUTIOUS


def newton_estimate(
    fit: NewtonFit, check: NewtonCheck | None, others: Sequence[NewtonEstimate], alignment: float | None
) -> NewtonEstimate:
    """`others` are of other fits to the same problem. In time, `alignment` is the last that was measured."""
    cells = cell_estimate(fit.cells, check and check.cells, [other.cells for other in others])
    cells = replace(cells, alignment=max(cells.alignment, least_alignment(fit.mesher.problem)))
    if alignment is None:
        return NewtonEstimate(fit, cells, check, cells.alignment)
    if cells.reference is not None:
        alignment = max(cells.alignment, _least_in_time(fit.mesher.problem))
    least = FED_ALIGNMENT if fit.is_fed_at_a_wall else 0.0
    if not fit.mesher.problem.setting.is_ordinary and 0 < cells.worst < np.inf:
        least = max(least, carried_in_slab(fit.cells, fit.gauge, cells.shares) / cells.worst)
    return NewtonEstimate(fit, replace(cells, alignment=max(alignment, least)), check, alignment)


def _least_in_time(problem: Coupled) -> float:
    diffuses = (problem.structure.space_orders == 2).any() and problem.structure.time_orders.max() == 1
    return LEAST_ALIGNMENT if diffuses else CARRIED_ALIGNMENT


def size_of(fields: Sequence[Array], fit: NewtonFit) -> float:
    """The relative root mean square of (k, unknowns, m) error fields."""
    each = zip(fields, fit.masses, fit.cells.factors.T, strict=True)
    squares = sum(np.sum((factor[:, None] * own @ mass.T) ** 2) for own, mass, factor in each)
    return float(np.sqrt(squares / len(fields[0]) / fit.cells.volume))


def errors_in_time(found: NewtonEstimate, rng: np.random.Generator) -> tuple[list[Array], float]:
    """A slab's error fields with those that it inherits, as large as if they had one sign; and that size."""
    fit, cells = found.fit, found.fit.cells
    leak = BAR_SAFETY * (found.check.cells.leak(cells) if found.check else 0.0)
    own = [
        errors + leak * np.resize(leaks, errors.shape) + TERM_ROUNDING * c * rng.standard_normal(errors.shape)
        for errors, leaks, c in zip(cells.errors, cells.leaks, cells.coefficients, strict=True)
    ]
    factor = found.error / (size_of(own, fit) or 1.0)
    if not fit.inherited:
        return [factor * part for part in own], found.error
    both = [factor * part + older for part, older in zip(own, fit.inherited, strict=True)]
    size = found.error + size_of(fit.inherited, fit)
    factor = size / (size_of(both, fit) or 1.0)
    return [factor * part for part in both], size
