"""Moving a state from one mesh to the next, so that it keeps what its laws store."""

from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.transient.on_space import OnSpace
from pinnwright.problem.rows import Rows

MOST_SHIFTS = 30  # of Newton's method for one number, with its halvings
RESTORED = 1e-4  # of a loss: what may be left of it
LOSS_ROUNDING = 1e-14  # of the amount


def moved(series: Sequence[Array], old: OnSpace, new: OnSpace) -> Array:
    """Project some states on other cells."""
    before, after, states = old.system, new.system, np.asarray(series)
    field = before.space.field(np.moveaxis(old.on_cells(states), 0, 1))
    on_cells = after.space.projected(lambda points: np.nan_to_num(field.apply(Rows.derivative(points))))
    borders = before.parts(states)[2] if before.border.size == after.border.size else np.zeros(len(series))
    return np.array(list(map(after.state_of, np.moveaxis(on_cells, 1, 0), borders)))


def moved_conserving(series: Array, old: OnSpace, new: OnSpace, time: float) -> Array:
    """Project a state and its rates on other cells, and restore the amounts of any nonlinear stored quantities.

    The new cells' rule finds another amount at a front, and that error would last. So the unknown is shifted on the
    cells that changed, which puts the difference where the capacity is.
    """
    found = moved(series, old, new)
    if not old.system.equations.storages:
        return found
    before, after, wanted = old.system.space, new.system.space, old.amounts(series[0], time)
    holders = before.mesh.atlas.locate(after.mesh.inner_points)[0]
    is_changed = ~np.isclose(after.volumes, before.volumes[holders], atol=0)
    for j in np.flatnonzero(wanted != new.amounts(found[0], time)).tolist():
        unit = np.zeros(new.on_cells(found[0]).shape)
        unit[is_changed, j, 0] = 1.0
        direction = new.system.state_of(unit)
        loss, damping = wanted[j] - new.amounts(found[0], time)[j], 1.0
        enough = max(RESTORED * abs(loss), LOSS_ROUNDING * abs(wanted[j]))
        for _ in range(MOST_SHIFTS):
            capacity = (after.volumes * new.capacities(found[0])[:, j].mean(axis=1))[is_changed].sum()
            if abs(loss) <= enough or not capacity:
                break
            trial = found[0] + damping * loss / capacity * direction
            if abs(left := wanted[j] - new.amounts(trial, time)[j]) < abs(loss):
                found[0], loss, damping = trial, left, 1.0
            else:
                damping /= 2
    return found
