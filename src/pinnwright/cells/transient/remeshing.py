"""Changing the cells during a march: merging tiles where the solution has become smooth, and moving states over."""

from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.basis import size_of
from pinnwright.cells.space import Space, box_table
from pinnwright.cells.transient.context import MarchContext
from pinnwright.cells.transient.on_space import OnSpace
from pinnwright.cells.tree import LEAF, Tree
from pinnwright.geometry.gauss import cube_rule
from pinnwright.problem.rows import Rows

MOST_SHIFTS = 30  # of Newton's method for one number, with its halvings
RESTORED = 1e-4  # of a loss: what may be left of it
LOSS_ROUNDING = 1e-14  # of the amount
LEVELS = 4  # that may be merged at once
# Of the goal: the error that all the tiles would have, if each had as much as a merged one may.
MERGED_SHARE = 0.1


def merged(
    context: MarchContext, lines: OnSpace, state: Array, sizes: Array, goal: float, is_needed: Array
) -> Tree:
    """Return the tiles, merged where a state is smooth. `is_needed` tells the boxes that a guard wants split.

    A whole box is merged if its highest degree, and what is lost, add little to the mean square.
    """
    space, corners = lines.system.space, context.corners
    tree, dim, degree = space.mesh.tree, space.dim, space.degree
    own = lines.on_cells(state)[:, : len(context.evolution.numbers)]
    norms = np.sqrt(lines.shares @ (own[:, len(sizes) :] ** 2).sum(axis=2))
    field = space.field(own / np.append(sizes, np.where(norms > 0, norms, 1.0))[:, None])
    allowed = (MERGED_SHARE * goal) ** 2 * space.volumes.mean() / space.jacobian
    is_kept = is_needed | (tree.lower < len(context.base[0].lows))
    at_corners, which = corners.touching(tree.lows, tree.highs, context.partition.touch)
    is_kept[at_corners[corners.is_strong[which]]] = True
    points, weights = cube_rule((True,) * dim, degree + 2)
    lower = box_table(degree, dim, degree + 2)[:, : size_of(degree - 1, dim)]
    for _ in range(LEVELS):
        boxes = np.flatnonzero((tree.axes >= 0) & ~is_kept)
        boxes = boxes[(tree.axes[tree.lower[boxes]] == LEAF) & (tree.axes[tree.lower[boxes] + 1] == LEAF)]
        is_kept[boxes] = True  # so that each is tried once
        boxes = boxes[[not context.mesher.surfaces(tree, box) for box in boxes.tolist()]]
        if not len(boxes):
            break
        places = tree.lows[boxes, None] + tree.widths[boxes, None] * points
        values = field.apply(Rows.derivative(places.reshape(-1, dim))).reshape(-1, len(boxes), len(points))
        lost = ((values - (values * weights) @ lower @ lower.T) ** 2 @ weights).sum(axis=0)
        tree = tree.merged(boxes[lost * tree.widths[boxes].prod(axis=1) <= allowed])
    return context.evened(tree)


def _projected(coefficients: Array, old: Space, new: Space) -> Array:
    """Project some polynomials on other cells. Their (cells, ..., size) coefficients may be of a lower degree."""
    size, padded = coefficients.shape[-1], np.zeros((*coefficients.shape[:-1], old.cell_size))
    padded[..., :size] = coefficients
    field = old.field(padded)
    return new.projected(lambda points: np.nan_to_num(field.apply(Rows.derivative(points))))[..., :size]


def moved(series: Sequence[Array], old: OnSpace, new: OnSpace) -> Array:
    """Project some states on other cells."""
    before, after, states = old.system, new.system, np.asarray(series)
    on_cells = _projected(np.moveaxis(old.on_cells(states), 0, 1), before.space, after.space)
    borders = before.parts(states)[2] if before.border.size == after.border.size else np.zeros(len(series))
    return np.array(list(map(after.state_of, np.moveaxis(on_cells, 1, 0), borders)))


def moved_conserving(series: Array, old: OnSpace, new: OnSpace, time: float) -> Array:
    """Project a state and its rates on other cells, and restore what the laws store: slopes, and nonlinear amounts.

    The new cells' rule finds another amount at a front, and that error would last. So the unknown is shifted on the
    cells that changed, which puts the difference where the capacity is.
    """
    found = moved(series, old, new)
    before, after = old.system.space, new.system.space
    if old.system.equations.has_rates_on_faces:
        new.remember(found[0], _projected(old.gradients_at(series[0]), before, after))
    if not old.system.equations.storages:
        return found
    wanted = old.amounts(series[0], time)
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
