"""Which tiles can be merged again, where a solution in time has become smooth."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.basis import size_of
from pinnwright.cells.field import Polynomials
from pinnwright.cells.mesh import Mesher
from pinnwright.cells.space import box_table
from pinnwright.cells.tree import LEAF, Tree
from pinnwright.geometry.gauss import cube_rule
from pinnwright.problem.rows import Rows

LEVELS = 4  # that may be merged at once


def merged(
    tree: Tree, mesher: Mesher, field: Polynomials, allowed: float, is_kept: Callable[[Array], Array]
) -> Tree:
    """A whole box is merged if its highest degree, and what is lost, add no more than `allowed` to the mean square.

    `field` is a bundle of the unknowns over their sizes. `is_kept` tells which of some boxes must stay split.
    """
    dim, degree = tree.lows.shape[1], field.degree
    points, weights = cube_rule((True,) * dim, degree + 2)
    table, tried = box_table(degree, dim, degree + 2), np.zeros(len(tree.lows), bool)
    for _ in range(LEVELS):
        boxes = np.flatnonzero((tree.axes >= 0) & ~tried)
        boxes = boxes[(tree.axes[tree.lower[boxes]] == LEAF) & (tree.axes[tree.lower[boxes] + 1] == LEAF)]
        tried[boxes] = True
        boxes = boxes[
            ~is_kept(boxes) & np.array([not mesher.surfaces(tree, box) for box in boxes.tolist()], bool)
        ]
        if not len(boxes):
            break
        places = tree.lows[boxes, None] + tree.widths[boxes, None] * points
        values = field.apply(Rows.derivative(places.reshape(-1, dim))).reshape(-1, len(boxes), len(points))
        lower = table[:, : size_of(degree - 1, dim)]
        lost = ((values - (values * weights) @ lower @ lower.T) ** 2 @ weights).sum(axis=0)
        tree = tree.merged(boxes[lost * tree.widths[boxes].prod(axis=1) <= allowed])
    return tree
