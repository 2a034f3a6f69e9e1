"""Errors that a drift or a wave carries on, from one cell to the next.

Least squares damps a mode that its cells follow poorly, a little in each of them and always the same way. A worse
fit has lost the same mode sooner, and the adjoint solutions lack it too, so neither shows what the residual does.
Each miss is therefore taken to last as long as the equation would keep it, and they are added up along time.
"""

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import ZERO
from pinnwright.least_squares.fit import CellFit
from pinnwright.newton.weights import Gauge
from pinnwright.problem.forms import dense
from pinnwright.problem.section import Section
from pinnwright.problem.statement import Statement
from pinnwright.verification.trapping import drift_of

WIDTH = 2.0  # of the domain, in unit coordinates
# A mode that fades within a cell leaves about this many times less residual than one that jumps.
GRADUAL = 3.0
FOLLOWED = 5.0  # radians that a mode may turn within a slab of Radau's method
FEW_CELLS = 10.0  # detail that crosses no more of them in a slab of Newton's method is not lost unseen


def carried_error(fit: CellFit, shares: Array) -> float:
    """Of a linear problem: the least error to be believed, given the most that each cell's residual causes."""
    terrain, cells = fit.carved.terrain, fit.carved.cells
    if isinstance(terrain.problem, Section):  # slabs hand their errors on themselves
        return 0.0
    if terrain.timed and terrain.problem.equation.time_order == 2:
        return _along_time(fit, shares)
    matrix, drift, _ = dense(
        terrain.problem.equation.form.rows(np.array([cell.witness for cell in cells]))[0]
    )
    wavenumbers, space = np.array([cell.wavenumbers for cell in cells]), slice(terrain.space)
    carrying = (np.abs(drift) * wavenumbers)[:, space].sum(axis=1)
    damping = (np.abs(np.diagonal(matrix, axis1=1, axis2=2)) * wavenumbers**2)[:, space].sum(axis=1)
    if not terrain.timed:  # what such a cell misses goes downstream whole
        return float(np.linalg.norm(shares[carrying > damping]))
    capacity = np.abs(drift[:, -1])
    outward = np.abs(np.delete(drift[:, :-1], terrain.periodic, axis=1)).max(axis=1, initial=0) / capacity
    is_carried = (carrying > damping) & (capacity > 0)
    stay = np.where(is_carried, 1 / np.fmax(outward / WIDTH, 1.0), 0.0)  # as a share of the span
    influence = GRADUAL * np.sqrt(np.minimum(stay, 1 - _spans(fit)[:, 0]) / (capacity * fit.volume))
    shares = np.where(stay > 0, np.fmax(shares, influence * _residuals(fit, shares)), 0.0)
    return max(_along_time(fit, np.sqrt(stay) * shares), float(np.linalg.norm(shares)) / 2)


def carried_in_slab(fit: CellFit, gauge: Gauge, shares: Array) -> float:
    """The same for one slab of a coupled problem."""
    spans, crossings = _spans(fit), gauge.crossings
    duration = np.ptp(spans)
    if not (crossings * duration / np.diff(spans)[:, 0] > FEW_CELLS).any():
        return 0.0
    onward = np.tile(np.eye(gauge.wavenumbers.shape[1])[-1], (len(spans), 1))
    stiffness = gauge.stiffness(np.arange(len(spans)), onward).min(axis=1)
    influence = np.sqrt((spans.max() - spans[:, 0]) / (stiffness * fit.volume))
    return _along_time(fit, np.maximum(shares, influence * _residuals(fit, shares)) * (crossings > 0))


def outruns_slab(problem: Statement, points: Array, length: float) -> bool:
    """Whether at some of these points a drift turns a mode faster than a slab of this length follows, and
    diffusion leaves it. The slab then damps a mode that nothing else does."""
    drift, time, frame = drift_of(problem), problem.setting.space_dim, problem.frame
    if set(drift) <= {time} or problem.equation.time_order > 1:
        return False
    speeds = np.column_stack(
        [values(drift.get(axis, ZERO), frame.to_user(points)) for axis in range(time + 1)]
    )
    speeds = np.abs(speeds / frame.scale)
    diffusion = np.abs(np.diagonal(dense(problem.equation.form.rows(points)[0])[0], axis1=1, axis2=2))
    peclet = length * (speeds[:, :time] ** 2 / (diffusion[:, :time] + 1e-200)).sum(axis=1) / speeds[:, time]
    return bool((peclet > FOLLOWED**2).any())


def _residuals(fit: CellFit, shares: Array) -> Array:
    """The larger of the fitted and the fresh ones, as in the shares."""
    return shares / (fit.influence + 1e-300)


def _spans(fit: CellFit) -> Array:
    """(cells, 2): the first and the last time of each."""
    return np.array([(cell.tile.low[-1], cell.tile.high[-1]) for cell in fit.carved.cells])


def _along_time(fit: CellFit, shares: Array) -> float:
    """The sum over time, of the root sum of squares over space."""
    spans = _spans(fit)
    times, ends = np.unique(spans, return_inverse=True)
    squares = np.zeros(len(times) - 1)
    for (first, last), rate in zip(ends.reshape(-1, 2), shares / np.diff(spans)[:, 0], strict=True):
        squares[first:last] += rate**2
    return float(np.sqrt(squares) @ np.diff(times))
