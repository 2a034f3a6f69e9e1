"""Errors that a drift or a wave carries on, from one cell in space and time to the next.

Least squares damps a mode that its cells follow poorly, a little in each of them and always the same way. A worse
fit has lost the same mode sooner, so the distance to it does not show that. Such errors are added up along time.
"""

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.fit import CellFit
from pinnwright.problem.forms import dense

CROSSING = 2.0  # the width of the domain in unit coordinates


def carried_error(fit: CellFit, shares: Array) -> float:
    """The least error to be believed, given the most that each cell's residual causes."""
    if not fit.carved.terrain.timed:
        return 0.0
    lasting, influence = _lasting(fit)
    shares = np.maximum(shares, influence * shares / (fit.influence + 1e-300))
    spans = np.array([(cell.tile.low[-1], cell.tile.high[-1]) for cell in fit.carved.cells])
    times, ends = np.unique(spans, return_inverse=True)
    rates, squares = lasting * (shares / np.diff(spans)[:, 0]) ** 2, np.zeros(len(times))
    for (first, last), rate in zip(ends.reshape(-1, 2).tolist(), rates.tolist(), strict=True):
        squares[first:last] += rate
    along_time = np.sqrt(squares[:-1]) @ np.diff(times)
    return float(max(along_time, np.linalg.norm(shares[lasting > 0]) / 2))


def _lasting(fit: CellFit) -> tuple[Array, Array]:
    """For each cell, the share of the span for which its finest detail is carried; 0 if that diffuses away sooner.

    And the influence of a miss that is carried so long. The adjoint solutions lack it, since cells damp them too.
    """
    terrain, cells = fit.carved.terrain, fit.carved.cells
    if terrain.problem.equation.time_order == 2:
        return np.ones(len(cells)), fit.influence
    matrix, drift, _ = dense(
        terrain.problem.equation.form.rows(np.array([cell.witness for cell in cells]))[0]
    )
    wavenumbers = np.array([cell.wavenumbers[:-1] for cell in cells])
    carrying = (np.abs(drift[:, :-1]) * wavenumbers).sum(axis=1)
    damping = (np.abs(np.diagonal(matrix, axis1=1, axis2=2)[:, :-1]) * wavenumbers**2).sum(axis=1)
    outward = np.abs(np.delete(drift[:, :-1], terrain.periodic, axis=1)).max(axis=1, initial=0)
    crossings = outward / (CROSSING * np.abs(drift[:, -1]))
    lasting = np.where(carrying > damping, 1 / np.fmax(crossings, 1.0), 0.0)
    left = np.minimum(lasting, [1 - cell.tile.low[-1] for cell in cells])
    return lasting, np.sqrt(left / (np.abs(drift[:, -1]) * fit.volume))
