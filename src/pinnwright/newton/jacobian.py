"""The least-squares system of a problem linearised about a state, factorised on the tree of cells."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.newton import Diverged
from pinnwright.least_squares.blocks import HEAVY, Block, shared_blocks
from pinnwright.least_squares.cell import Cell
from pinnwright.least_squares.system import RIDGE, CellRows, Factoriser, flops_of, rows_of
from pinnwright.linalg.least_squares import keep_to
from pinnwright.linalg.threads import in_parallel
from pinnwright.newton.mesh import Group, Mesh
from pinnwright.newton.relations import Linearised
from pinnwright.newton.weights import Gauge, Weighting

Jets = list[Array]  # for each group; None for a linear one, but the first always has them


def linearised(group: Group, jets: Array) -> Linearised:
    """Raises Diverged at a state for which a formula has no value."""
    found = group.relation.linearised(group.at, jets)
    if group.holds is not True:
        found.coefficients[:, ~group.holds], found.target[~group.holds] = 0, 0
    if not (np.isfinite(found.target).all() and np.isfinite(found.coefficients).all()):
        raise Diverged
    return found


class Jacobian:
    """Its unknowns are each cell's coefficients, one unknown after another."""

    def __init__(
        self,
        mesh: Mesh,
        jets: Jets,
        sizes: Array,
        factoriser: Factoriser,
        deadline: float,
        memory: float,
        ridge: float,
    ):
        """A `response` is by normal equations, which need more of a `ridge` where cells have singular functions."""
        self.mesh, self.jets, self.count = mesh, jets, len(sizes)
        self.linear = [linearised(group, own) for group, own in zip(mesh.groups, jets, strict=True)]
        self.gauge = Gauge.of(mesh, self.linear[0], sizes)
        self.weightings = list(map(self.gauge.weighting, mesh.groups, self.linear))
        blocks: dict[Cell, list[Block]] = defaultdict(list)
        for parts in zip(mesh.groups, self.linear, self.weightings, strict=True):
            for block in _blocks(*parts):
                blocks[block.cell].append(block)
            keep_to(deadline)
        cells, flops = mesh.carved.cells, flops_of(itertools.chain(*blocks.values()))

        def reduced(cell: Cell) -> CellRows:
            own = blocks.pop(cell)
            return rows_of(own, own[0], ridge if cell.sources else RIDGE)

        self.rows = dict(zip(cells, in_parallel(reduced, cells, flops), strict=True))
        self.factor = factoriser.factorised(self.rows, deadline, memory)
        self.solved = self.factor.solution()
        self.solution = [own[..., 0, :, :] for own in self._by_unknown(self.solved)]

    def _by_unknown(self, columns: Sequence[Array]) -> list[Array]:
        """(k, unknowns, m) for each cell."""
        return [
            x[: rows.leaf.own].T.reshape(x.shape[1], self.count, -1)
            for x, rows in zip(columns, self.rows.values(), strict=True)
        ]

    def rows_measuring(self, factors: Array) -> list[CellRows]:
        """As a fit of one function has them: each unknown counts in its size by (cells, unknowns) factors."""
        stiffness = self.gauge.stiffness(np.arange(len(factors))).mean(axis=1)
        each = zip(self.rows.values(), factors, self.mesh.masses, stiffness, strict=True)
        return [
            own._replace(inside=own.inside._replace(mass=np.kron(np.diag(factor), mass), stiffness=stiff))
            for own, factor, mass, stiff in each
        ]

    def response(self, changes: dict[int, Array], held: Sequence[Array] = ()) -> list[Array]:
        """(k, unknowns, m) for each cell: what these (k, points, rows) changes to some groups' targets do.

        If the changes are the misses of some functions, those are `held`, so that the ridge's misses count too.
        """
        count = len(next(iter(changes.values())))
        sides = [np.zeros((rows.leaf.own + len(rows.leaf.kept), count)) for rows in self.rows.values()]
        for side, own_rows, own in zip(sides, self.rows.values(), held, strict=False):
            side[: own_rows.leaf.own] -= own_rows.ridge[:, None] ** 2 * own.reshape(count, -1).T
        for i, change in changes.items():
            group, (weight, means) = self.mesh.groups[i], self.weightings[i]
            rows = weight[..., None] * np.moveaxis(change, 0, -1)
            heavy = HEAVY**2 * sum(mean * group.spread(group.sums(mean * rows)) for mean in means[..., None])
            rows[:, list(group.relation.only_means)] = 0
            rows += heavy
            rows *= weight[..., None] / len(group.cells)  # each side of a join takes half
            pulled = np.einsum("sprud,prk->spduk", self.linear[i].coefficients, rows)
            for station, cells, span in zip(group.stations, group.numbers.tolist(), group.spans, strict=True):
                for cell, table, own in zip(cells, station.tables, pulled, strict=True):
                    part = table.reshape(-1, table.shape[2]).T @ own[span].reshape(-1, self.count * count)
                    part = part.reshape(-1, self.count, count).swapaxes(0, 1).reshape(-1, count)
                    sides[cell][: len(part)] += part
        return self._by_unknown(self.factor.solve_normal(sides))

    def corrected(self, jets: Jets) -> list[Array]:
        """Where a step from another state ends, with this Jacobian. Raises Diverged if a formula has no value there."""
        for group, own, other in zip(self.mesh.groups, self.jets, jets, strict=True):
            if group.relation.needed and group.relation.passes_a_pole(group.at, own, other):
                raise Diverged
        remainders = {
            i: np.where(group.holds, self.linear[i].misses(own) - group.relation.misses(group.at, own), 0)[
                None
            ]
            for i, (group, own) in enumerate(zip(self.mesh.groups, jets, strict=True))
            if group.relation.needed
        }
        if not all(np.isfinite(remainder).all() for remainder in remainders.values()):
            raise Diverged
        if not remainders:
            return self.solution
        return [own + change[0] for own, change in zip(self.solution, self.response(remainders), strict=True)]


def _blocks(group: Group, linear: Linearised, weighting: Weighting) -> Iterator[Block]:
    coefficients = linear.coefficients * weighting.weight[..., None, None]
    target = linear.target * weighting.weight
    count, each, derivatives = coefficients.shape[2:]
    for (site, tables), span in zip(group.stations, group.spans, strict=True):
        points, means = span.stop - span.start, weighting.means[:, span]
        sides = (
            own[span].reshape(points, -1, derivatives) @ table
            for own, table in zip(coefficients, tables, strict=True)
        )
        rows = np.concatenate(
            [*(side.reshape(points, count, -1) for side in sides), target[span, :, None]], axis=2
        )
        if len(tables) == 1:
            heavy = HEAVY * np.einsum("kpr,prc->krc", means, rows)[means.any(axis=1)]
            yield Block(site.cells[0], np.concatenate([heavy, rows.reshape(points * count, -1)]), len(heavy))
            continue
        for row in np.flatnonzero(means[0].any(axis=0)).tolist():
            own = means[means[..., row].any(axis=1), :, row]
            if row in group.relation.only_means:
                blocks = shared_blocks(site.cells, own @ rows[:, row], np.eye(len(own)), each)
            else:
                blocks = shared_blocks(site.cells, rows[:, row], own, each)
            for block in blocks:
                yield block if block.heavy else block._replace(rows=block.rows * 0.5**0.5)
