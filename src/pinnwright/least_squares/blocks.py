"""The weighted rows of each cell as dense blocks, with the mean of each group held almost exactly.

Plain least squares finds it cheaper to lose heat than to resolve a corner. With the means held, each cell
conserves what the equation conserves, and a residual can only do harm near where it is.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from pinnwright.arrays import Array
from pinnwright.least_squares.carving import Site
from pinnwright.least_squares.cell import Cell
from pinnwright.least_squares.equations import Batch
from pinnwright.least_squares.legendre import Terms, legendre_rows
from pinnwright.least_squares.singular import Series
from pinnwright.linalg.fronts import shared_names
from pinnwright.linalg.unlocked import stacked
from pinnwright.problem.rows import Constraint, Rows

# The weight of a mean. What a cell loses is its residual over the square of this, and rounding grows with it.
HEAVY = 3e3
NEGLIGIBLE = 1e-14  # a direction of a cell's trace on a facet, over its largest, that is not worth sharing
POINTS_AT_ONCE = 800  # their values then stay in the cache
NAMES_PER_BLOCK = 2**12  # more than the unknowns that any block shares
_serials = itertools.count(0, NAMES_PER_BLOCK)


class Block(NamedTuple):
    cell: Cell
    rows: Array  # (n, m + 1), with the target last
    heavy: int  # how many of the first rows are means; in a join, one
    shared: Array = None  # for a join, the name of the unknown that each row equals
    neighbour: Cell | None = None  # for a join
    mass: Array = None  # with the equation's block: R, where |R c|² integrates the square of a function
    stiffness: float = 0.0  # and the factor from that to the square of the function's weighted rows


def triangle(rows: Array) -> Array:
    """R of the rows, with no more rows than columns."""
    count, columns = rows.shape
    if count < columns:
        return np.triu(lapack.dgeqrt(min(16, count), rows)[0])
    empty = np.zeros((columns, columns), order="F")  # under it, tall rows go a third quicker than by dgeqrt
    return stacked(empty, rows.copy("F"))


def square(upper: Array) -> Array:
    """A triangle, padded with rows of zeros if they are fewer than its columns."""
    missing = upper.shape[1] - len(upper)
    return np.pad(upper, ((0, missing), (0, 0))) if missing else upper


def mass_at(values: Array, weights: Array) -> Array:
    """R, where |R c|² integrates the square of a function, from the (n, m) values at the points of a rule."""
    return triangle((values.T * np.sqrt(weights)).T)


def mass_of(cell: Cell, values: Array, weights: Array) -> Array:
    """The same for the cell's own rule."""
    if cell.is_plain:  # Legendre's polynomials are orthogonal
        return np.diag(np.sqrt(weights.sum() / (2 * cell.exponents + 1).prod(axis=1)))
    return mass_at(values, weights)


def _terms(rows: Rows) -> Terms:
    found = {
        axes: np.broadcast_to(np.nan_to_num(c, posinf=0, neginf=0), len(rows)) for axes, c in rows.terms()
    }
    return {axes: c for axes, c in found.items() if c.any()} or {(): np.zeros(len(rows))}


def _applied(
    cells: Sequence[Cell], spans: Sequence[slice], points: Array, each: list[Terms]
) -> list[list[Array]]:
    """Each cell's functions at its span of the points. Those of one degree, or of one series, are taken together."""
    users: dict[Series | int, list[tuple[int, int]]] = defaultdict(list)  # each cell, and which of its parts
    for i, cell in enumerate(cells):
        for part, source in enumerate(cell.sources):
            users[source.series].append((i, part))
        users[cell.tile.degree].append((i, len(cell.sources)))
    parts: list[list[list[Array]]] = [[[]] * (len(cell.sources) + 1) for cell in cells]
    for kind, own in users.items():
        index = np.concatenate([np.arange(spans[i].start, spans[i].stop) for i, _ in own])
        counts = [spans[i].stop - spans[i].start for i, _ in own]
        some = [{axes: c[index] for axes, c in terms.items()} for terms in each]
        if isinstance(kind, Series):
            places = zip(*(cells[i].sources[part][1:] for i, part in own), strict=True)
            point, turn, along = (np.repeat(column, counts, axis=0) for column in places)
            matrices = kind.real_rows(points[index] - point, turn, along, some)
        else:
            boxes = np.repeat([(cells[i].centre, cells[i].half) for i, _ in own], counts, axis=0)
            matrices = legendre_rows(points[index], boxes[:, 0], boxes[:, 1], kind, some)
        for (i, part), end, count in zip(own, itertools.accumulate(counts), counts, strict=True):
            parts[i][part] = [matrix[:, end - count : end] for matrix in matrices]
    return [own[0] if len(own) == 1 else list(map(np.concatenate, zip(*own, strict=True))) for own in parts]


def applied_in_runs(
    cells: Sequence[Cell],
    points: Sequence[Array],
    derivatives: Sequence[tuple[int, ...]],
    factors: Array = 1.0,
) -> Iterator[list[Array]]:
    """For each cell, (m, n) for each derivative of its functions at its own points, times that one's factor."""
    starts, every = np.cumsum([0, *map(len, points)]).tolist(), np.concatenate(points)
    each: list[Terms] = [
        {axes: np.full(len(every), factor)}
        for axes, factor in zip(derivatives, np.broadcast_to(factors, len(derivatives)), strict=True)
    ]
    for _, run in itertools.groupby(range(len(cells)), lambda i: starts[i] // POINTS_AT_ONCE):
        own = list(run)
        yield from _applied([cells[i] for i in own], [slice(*starts[i : i + 2]) for i in own], every, each)


def tables_at(
    sites: Sequence[Site], side: int, derivatives: Sequence[tuple[int, ...]], scale: Array | float = 1.0
) -> list[Array]:
    """For each site, (points, derivatives, functions) of its cell on one side. Lengths are multiplied by the `scale`.

    Plain cells with one degree and one rule differ only in their size, and the first of them stands for the rest.
    """
    cells, firsts, models = [site.cells[side] for site in sites], dict[Hashable, int](), []
    for i, (site, cell) in enumerate(zip(sites, cells, strict=True)):
        is_standard = cell.is_plain and site.is_whole
        models.append(firsts.setdefault((cell.tile.degree, len(site.points)) if is_standard else i, i))
    own = list(firsts.values())
    points = [sites[i].points + side * sites[i].shift for i in own]
    orders = np.array(
        [np.bincount(np.array(axes, int), minlength=len(cells[0].half)) for axes in derivatives]
    )
    applied = applied_in_runs([cells[i] for i in own], points, derivatives, 1 / (scale**orders).prod(axis=1))
    tables = {i: np.stack([rows.T for rows in some], axis=1) for i, some in zip(own, applied, strict=True)}
    sized = {(i, cells[i].half.tobytes()): table for i, table in tables.items()}
    for cell, model in zip(cells, models, strict=True):
        if (model, cell.half.tobytes()) not in sized:
            factors = ((cells[model].half / cell.half) ** orders).prod(axis=1)
            sized[model, cell.half.tobytes()] = tables[model] * factors[:, None]
    return [sized[model, cell.half.tobytes()] for cell, model in zip(cells, models, strict=True)]


def _sites(batch: Batch) -> Iterator[tuple[Site, slice, Sequence[list[Array]]]]:
    """Each site, its span of the batch, and for each of its cells the constraints' matrices, then the values inside."""
    constraints, sites, owners, _ = batch
    terms = [[_terms(rows) for rows in side] for side in zip(*(c.terms for c in constraints), strict=True)]
    if constraints[0].kind == "interior":
        terms[0].append({(): np.ones(len(owners))})
    starts = np.flatnonzero(np.diff(owners, prepend=-1, append=-1)).tolist()
    for _, run in itertools.groupby(itertools.pairwise(starts), lambda span: span[0] // POINTS_AT_ONCE):
        spans = list(itertools.starmap(slice, run))
        own = [sites[owners[span.start]] for span in spans]
        sides = [
            _applied([site.cells[side] for site in own], spans, constraints[0].terms[side].points, each)
            for side, each in enumerate(terms)
        ]
        yield from zip(own, spans, zip(*sides, strict=True), strict=True)


def blocks_of(batch: Batch) -> Iterator[tuple[Site, list[Block]]]:
    constraints = batch.constraints
    for site, own, applied in _sites(batch):
        found = []
        for k, constraint in enumerate(constraints):
            rows, mean = _weighted(constraint, own, [side[k] for side in applied])
            if len(site.cells) == 2:
                found += shared_blocks(site.cells, rows, mean[None])
                continue
            rest = triangle(rows) if len(rows) > 1.5 * rows.shape[1] else rows
            found.append(Block(site.cells[0], np.vstack([HEAVY * mean @ rows, rest]), 1))
        if site.normals is None:
            mass, weight = mass_of(site.cells[0], applied[0][1].T, site.weights), constraints[0].weight[own]
            found[0] = found[0]._replace(mass=mass, stiffness=site.weights.sum() / (weight @ weight))
        yield site, found


def _weighted(constraint: Constraint, own: slice, matrices: list[Array]) -> tuple[Array, Array]:
    """The rows (n, columns + 1), and the unit vector whose product with them is a multiple of their mean."""
    weight = constraint.weight[own]
    mean = constraint.measure[own] / np.where(weight > 0, weight, 1)
    rows = np.concatenate([*matrices, constraint.target[None, own]])
    rows *= weight
    return rows.T, mean / (math.sqrt(mean @ mean) or 1.0)


def shared_blocks(cells: tuple[Cell, ...], rows: Array, means: Array, each: int = 1) -> list[Block]:
    """The rows of a join, each split in two by an unknown that is the value that both sides give it.

    They are first turned so that the orthonormal `means` come first, and so that few touch the simpler cell. The
    rest belong to the other cell alone. A cell has its functions for `each` unknown.
    """
    heavy = len(means)
    for i in range(heavy):
        mirror = means[i].copy()
        mirror[i] += np.copysign(1, mirror[i])
        rows = rows - np.outer(mirror, mirror @ rows * (2 / (mirror @ mirror)))
        means = means - np.outer(means @ mirror * (2 / (mirror @ mirror)), mirror)
    rows[:heavy] *= HEAVY
    sides = [(cells[0], rows[:, : each * cells[0].size]), (cells[1], rows[:, each * cells[0].size : -1])]
    (simple, near), (other, far) = sorted(sides, key=lambda side: side[0].size)
    far, rank = np.column_stack([far, rows[:, -1]]), len(rows)
    if len(rows) > max(simple.tile.degree + 2, heavy):
        packed, order, scales, _, _ = lapack.dgeqp3(near[heavy:])
        sizes = np.abs(packed.diagonal())
        rank = heavy + int(np.count_nonzero(sizes > NEGLIGIBLE * sizes[0]))
        far[heavy:] = lapack.dormqr(
            "L", "T", packed[:, : len(scales)], scales, far[heavy:], 64 * far.shape[1]
        )[0]
        near = near[:rank].copy()
        near[heavy:, order - 1] = np.triu(packed[: rank - heavy])
    names = shared_names(next(_serials), rank, simple.path, other.path)
    found = [
        Block(simple, np.column_stack([near, np.zeros(rank)]), heavy, names, other),
        Block(other, -far[:rank], heavy, names, simple),
    ]
    return found + [Block(other, far[rank:], 0)] if rank < len(far) else found
