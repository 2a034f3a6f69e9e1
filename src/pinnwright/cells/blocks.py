"""The weighted rows of each cell as dense blocks, with the mean of each group held almost exactly.

Plain least squares finds it cheaper to lose heat than to resolve a corner. With the means held, each cell
conserves what the equation conserves, and a residual can only do harm near where it is.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from pinnwright.arrays import Array
from pinnwright.cells.carving import Site
from pinnwright.cells.cell import VALUE, Cell
from pinnwright.cells.equations import Batch
from pinnwright.cells.legendre import Terms
from pinnwright.linalg.tree_qr import shared_names
from pinnwright.problem.rows import Constraint, Rows

# The weight of a mean. What a cell loses is its residual over the square of this, and rounding grows with it.
HEAVY = 1e3
NEGLIGIBLE = 1e-14  # a direction of a cell's trace on a facet, over its largest, that is not worth sharing
NAMES_PER_BLOCK = 2**12  # more than the unknowns that any block shares
_serials = itertools.count(0, NAMES_PER_BLOCK)


class Block(NamedTuple):
    cell: Cell
    rows: Array  # (n, m + 1), with the target last
    heavy: bool  # whether the first row is a mean
    shared: Array = None  # for a join, the name of the unknown that each row equals
    neighbour: Cell | None = None  # for a join
    mass: Array = None  # with the equation's block: R, where |R c|² integrates the square of a function
    stiffness: float = 0.0  # and the factor from that to the square of the function's weighted rows


def triangle(rows: Array) -> Array:
    """R of the rows, with no more rows than columns."""
    return np.triu(lapack.dgeqrt(min(16, *rows.shape), rows)[0][: rows.shape[1]])


def _terms(rows: Rows) -> Terms:
    found = {
        axes: np.broadcast_to(np.nan_to_num(c, posinf=0, neginf=0), len(rows)) for axes, c in rows.terms()
    }
    return {axes: c for axes, c in found.items() if c.any()} or {(): np.zeros(len(rows))}


def blocks_of(batch: Batch) -> Iterator[tuple[Site, list[Block]]]:
    constraints, sites, owners = batch
    terms = [[_terms(rows) for rows in constraint.terms] for constraint in constraints]
    starts = np.flatnonzero(np.diff(owners, prepend=-1, append=-1)).tolist()
    for start, end in itertools.pairwise(starts):
        site, own, applied = sites[owners[start]], slice(start, end), []
        for side, cell in enumerate(site.cells):
            each: list[Terms] = [{axes: c[own] for axes, c in both[side].items()} for both in terms]
            points = constraints[0].terms[side].points[own]
            applied.append(cell.apply(points, [*each, VALUE] if site.normals is None else each))
        found = []
        for k, constraint in enumerate(constraints):
            rows, mean = _weighted(constraint, own, [side[k] for side in applied])
            if len(site.cells) == 2:
                found += _shared(site.cells, rows, mean)
                continue
            rest = triangle(rows) if len(rows) > rows.shape[1] else rows
            found.append(Block(site.cells[0], np.vstack([HEAVY * mean @ rows, rest]), True))
        if site.normals is None:
            mass, weight = triangle((applied[0][1] * np.sqrt(site.weights)).T), constraints[0].weight[own]
            found[0] = found[0]._replace(mass=mass, stiffness=site.weights.sum() / (weight @ weight))
        yield site, found


def _weighted(constraint: Constraint, own: slice, matrices: list[Array]) -> tuple[Array, Array]:
    """The rows (n, columns + 1), and the unit vector whose product with them is a multiple of their mean."""
    weight = constraint.weight[own]
    mean = constraint.measure[own] / np.where(weight > 0, weight, 1)
    rows = np.concatenate([*matrices, constraint.target[None, own]])
    rows *= weight
    return rows.T, mean / (np.sqrt(mean @ mean) or 1.0)


def _shared(cells: tuple[Cell, ...], rows: Array, mean: Array) -> list[Block]:
    """The rows of a join, each split in two by an unknown that is the value that both sides give it.

    They are first turned so that the mean is the first, and so that few touch the simpler cell. The
    rest belong to the other cell alone.
    """
    mirror = mean.copy()
    mirror[0] += np.copysign(1, mean[0])
    rows = rows - np.outer(mirror, mirror @ rows * (2 / (mirror @ mirror)))
    rows[0] *= HEAVY
    sides = [(cells[0], rows[:, : cells[0].size]), (cells[1], rows[:, cells[0].size : -1])]
    (simple, near), (other, far) = sorted(sides, key=lambda side: side[0].size)
    far, rank = np.column_stack([far, rows[:, -1]]), len(rows)
    if len(rows) > simple.tile.degree + 2:
        packed, order, scales, _, _ = lapack.dgeqp3(near[1:])
        sizes = np.abs(packed.diagonal())
        rank = 1 + np.count_nonzero(sizes > NEGLIGIBLE * sizes[0])
        far[1:] = lapack.dormqr("L", "T", packed[:, : len(scales)], scales, far[1:], 64 * far.shape[1])[0]
        near = near[:rank].copy()
        near[1:, order - 1] = np.triu(packed[: rank - 1])
    names = shared_names(next(_serials), rank, simple.path, other.path)
    found = [
        Block(simple, np.column_stack([near, np.zeros(rank)]), True, names, other),
        Block(other, -far[:rank], True, names, simple),
    ]
    return found + [Block(other, far[rank:], False)] if rank < len(far) else found
