"""A slab's least-squares system, for any data.

Schur's form of the derivative in time parts it into stages. Each is a steady fit with a complex shift, and
conjugate stages share a factor. They are solved by Cholesky's method, in columns that are orthonormal on
each cell, so that the solution has to be refined on its residual.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from pinnwright.arrays import Array
from pinnwright.cells.blocks import HEAVY, triangle
from pinnwright.linalg.dissection import Cholesky, by_joins
from pinnwright.slabs.mesh import Mesh
from pinnwright.slabs.radau import Radau, combined
from pinnwright.slabs.stations import INSIDE, Group, Reading

RIDGE = 1e-10  # relative to each column's norm. On a sliver, or beside powers, some polynomials are idle
FIRM = 10.0  # the least factor on the joins of a wave; at 3 it grows by a tenth in each short slab
NEGLIGIBLE = 1e-13  # a direction of a join's rows, over the largest, that couples nothing
PROBES = 8  # random functionals, whose adjoint solutions give each cell's influence to about a quarter


class Weighting:
    """The weights of one group's (n, c) equations, and each station's mean of them."""

    def __init__(self, group: Group, reading: Reading, firmness: Array):
        """`firmness` is a factor on each station's weights, but not on its means."""
        self.counts, self._firsts = group.counts, [span.start for span in group.spans]
        self.weight, self.heavy = reading.weight * self.spread(firmness)[:, None], HEAVY / firmness
        mean = reading.measure / np.where(self.weight > 0, self.weight, 1)
        norms = np.sqrt(self.sums(mean**2))
        self.mean = mean / self.spread(np.where(norms > 0, norms, 1))

    def sums(self, rows: Array) -> Array:
        """From (n, c, ...) to (stations, c, ...)."""
        return np.add.reduceat(rows, self._firsts)

    def spread(self, values: Array) -> Array:
        return np.repeat(values, self.counts, axis=0)

    def means(self, rows: Array) -> Array:
        """Of weighted rows (n, c, k)."""
        return self.sums(self.mean[..., None] * rows)

    def along_means(self, values: Array) -> Array:
        """The rows that the system is given for a miss in each station's means."""
        return self.mean[..., None] * self.spread(self.heavy[:, None, None] * values)

    def weighted(self, rows: Array) -> Array:
        """Those that the system is given for (n, c, k) in the problem's own units."""
        rows = rows * self.weight[..., None]
        return rows + self.along_means(self.means(rows))


def _firmness(mesh: Mesh, time: float, inside: Reading) -> Array:
    """For each cell, the factor on its joins and walls.

    A wave damps nothing, and grows at joins that give way. They must outweigh the inertia of the cell, which
    rises as the slab shortens.
    """
    group = mesh.fitted[0]
    if not group.problem.carries_waves:
        return np.ones(len(mesh.cells))
    firsts = [span.start for span in group.spans]
    at_rest, moving = (
        np.add.reduceat(r.weight[:, 0] ** 2, firsts) for r in (group.read([time], 0.0)[0], inside)
    )
    return np.clip(FIRM * np.sqrt(at_rest / moving), FIRM, HEAVY)


class SlabSystem:
    """For the operator at one `time`. Arrays of functions are (stages, k, units), and of rows (rows, stages, k)."""

    def __init__(self, mesh: Mesh, radau: Radau, time: float, length: float, deadline: float, memory: float):
        """Raises MemoryError, before they are made, if its factors need more bytes."""
        self.mesh, self.radau, self.length = mesh, radau, length
        rate = radau.rate / length
        fitted, fresh = (
            [group.read([time], rate)[0] for group in groups] for groups in (mesh.fitted, mesh.fresh)
        )
        firmness = _firmness(mesh, time, fitted[0])

        def weighting(group: Group, reading: Reading) -> Weighting:
            beside = firmness[mesh.cells_of(group)].max(axis=1)
            return Weighting(group, reading, np.ones(len(beside)) if group.role == INSIDE else beside)

        self.fitted, self.fresh = (
            list(map(weighting, mesh.fitted, fitted)),
            list(map(weighting, mesh.fresh, fresh)),
        )
        self._orders = fitted[0].terms.shape[3]
        self._assemble([reading.terms for reading in fitted], rate)
        if 16 * (radau.stages // 2 * self._order.stored + self._order.workspace) > memory:
            raise MemoryError
        self._shifts = np.diagonal(radau.schur[0]) / length
        self._factors = {j: self._factorised(self._shifts[j], deadline) for j in range(0, radau.stages, 2)}

    def _assemble(self, terms: Sequence[Array], rate: float) -> None:
        """Each cell's rows, as (rows, orders, functions) in its orthonormal columns, and the joins' products."""
        mesh, first = self.mesh, 0
        blocks, places, joins = defaultdict(list), defaultdict(list), []
        for group, weighting, own in zip(mesh.fitted, self.fitted, terms, strict=True):
            own = own * weighting.weight[..., None, None]
            sides, _, each, orders, derivatives = own.shape
            for (site, tables), span, heavy in zip(group.stations, group.spans, weighting.heavy, strict=True):
                mean, index = weighting.mean[span], first + np.arange(each * span.start, each * span.stop)
                for cell, table, side in zip(site.cells, tables, own, strict=True):
                    rows = (side[span].reshape(len(table), -1, derivatives) @ table).reshape(
                        len(table), each, -1
                    )
                    rows += heavy * mean[..., None] * np.einsum("nc,nck->ck", mean, rows)
                    blocks[cell].append(rows.reshape(-1, orders, cell.size))
                    places[cell].append(index)
                if sides == 2:
                    ends = (sum(map(len, places[cell])) for cell in site.cells)
                    joins.append(
                        [
                            (mesh.numbers[c], slice(e - len(index), e))
                            for c, e in zip(site.cells, ends, strict=True)
                        ]
                    )
            first += weighting.weight.size
        self.places = [np.concatenate(places[cell]) for cell in mesh.cells]
        self._triangles, self._rows, ridges = zip(
            *(_orthonormal(np.concatenate(blocks.pop(cell)), rate) for cell in mesh.cells), strict=True
        )
        self._grams = [(flat := rows.reshape(len(rows), -1)).T @ flat for rows in self._rows]
        self._fixed, self._couplings = list(ridges), dict[tuple[int, int], Array]()
        sizes = [cell.size for cell in mesh.cells]
        for (i, here), (j, there) in joins:
            near, far = _shared(self._rows[i][here, 0], self._rows[j][there, 0])
            for leaf, rows in ((i, near), (j, -far)):
                self._couplings[len(sizes), leaf] = rows
                self._fixed[leaf] += rows.T @ rows
            sizes.append(len(near))
        pairs = np.array([(i, j) for (i, _), (j, _) in joins], int).reshape(-1, 2)
        self._order = by_joins(np.array([cell.centre for cell in mesh.cells]), sizes, pairs)

    def _powers(self, shift: complex) -> Array:
        return shift ** np.arange(self._orders)

    def _factorised(self, shift: complex, deadline: float) -> Cholesky:
        """Of the normal equations with unknowns at the joins, whose elimination would couple the cells."""
        factors = np.outer(self._powers(shift).conj(), self._powers(shift))

        parts = np.array([factors.real, factors.imag])

        def block(i: int, j: int) -> Array:
            if i != j:
                return self._couplings[i, j]
            if i >= len(self._grams):
                return np.eye(self._order.sizes[i])
            gram = self._grams[i].reshape(self._orders, -1, self._orders, self._order.sizes[i])
            real, imaginary = np.tensordot(parts, gram, ((1, 2), (0, 2)))
            return real + self._fixed[i] + 1j * imaginary

        return self._order.factorised(block, complex, deadline)

    def _solve_stage(self, stage: int, sides: Array) -> Array:
        if stage not in self._factors:
            return self._solve_stage(stage - 1, sides.conj()).conj()
        padded = np.zeros((self._order.starts[-1], sides.shape[1]), complex)
        padded[: len(sides)] = sides
        return self._factors[stage].solve(padded)[: len(sides)]

    def solve(self, rows: Array, starts: Array) -> Array:
        """The functions that meet these weighted rows, from these (orders, k, units) values and rates.

        There may be fewer columns of rows than of starts: the rest are zero.
        """
        radau, spans, count = self.radau, self.mesh.spans.values(), starts.shape[1]
        triangular, unitary = radau.schur
        starts = np.concatenate(
            [r @ starts[..., span].swapaxes(1, 2) for r, span in zip(self._triangles, spans, strict=True)],
            axis=1,
        )
        known = radau.rates(np.zeros((radau.stages, *starts.shape[1:])), starts, self.length)[1:]
        known = np.einsum("sj,osuk->jouk", unitary.conj(), known)
        flat = rows.reshape(len(rows), -1)
        pulls = [
            (own.reshape(len(own), -1).T @ flat[index]).reshape(self._orders, -1, *rows.shape[1:])
            for own, index in zip(self._rows, self.places, strict=True)
        ]
        pulls = np.einsum("sj,ousk->jouk", unitary.conj(), np.concatenate(pulls, axis=1))
        powers = np.array(
            [np.linalg.matrix_power(triangular / self.length, n) for n in range(1, self._orders)]
        )
        found = np.zeros((radau.stages, self.mesh.units, count), complex)
        for j in reversed(range(radau.stages)):
            rates = (known[j] + combined(powers[:, j, j + 1 :], found[j + 1 :])).view(float)
            pushes = [
                (gram[:, span.stop - span.start :] @ rates[:, span].reshape(-1, 2 * count)).reshape(
                    self._orders, -1, 2 * count
                )
                for gram, span in zip(self._grams, spans, strict=True)
            ]
            sides = -np.concatenate(pushes, axis=1).view(complex)
            sides[..., : rows.shape[2]] += pulls[j]
            found[j] = self._solve_stage(j, combined(self._powers(self._shifts[j]).conj(), sides))
        modes = combined(unitary, found).real.swapaxes(1, 2).reshape(-1, self.mesh.units)
        parts = [
            blas.dtrsm(1.0, r, modes[:, span], side=1, trans_a=1)
            for r, span in zip(self._triangles, spans, strict=True)
        ]
        return np.concatenate(parts, axis=1).reshape(radau.stages, count, -1)

    @cached_property
    def influence(self) -> Array:
        """For each cell, in proportion to the most error that a residual of norm 1 in its rows can cause."""
        mesh, rng = self.mesh, np.random.default_rng(0)
        stage = min(self._factors, key=lambda j: abs(self._shifts[j]))
        sides = [
            blas.dtrsm(1.0, r, mass.T @ rng.standard_normal((len(mass), PROBES)), trans_a=1)
            for r, mass in zip(self._triangles, mesh.masses, strict=True)
        ]
        responses = self._solve_stage(stage, np.concatenate(sides))
        total = np.zeros((sum(weighting.weight.size for weighting in self.fitted), PROBES), complex)
        for own, index, span in zip(self._rows, self.places, mesh.spans.values(), strict=True):
            rates = np.multiply.outer(self._powers(self._shifts[stage]), responses[span]).reshape(-1, PROBES)
            total[index] += (own.reshape(len(own), -1) @ rates.view(float)).view(complex)
        squares = (np.abs(total) ** 2).sum(axis=1)
        return np.sqrt([squares[index].sum() for index in self.places])


def _orthonormal(rows: Array, rate: float) -> tuple[Array, Array, Array]:
    """R of a cell's rows at a real shift; the rows over R; and the ridge's part of their normal equations."""
    shifted = rate ** np.arange(rows.shape[1]) @ rows
    norms = np.linalg.norm(shifted, axis=0)
    ridge = np.diag(RIDGE * np.maximum(norms, 1e-3 * np.median(norms) + 1e-140))
    upper = np.asfortranarray(triangle(np.concatenate([shifted, ridge])))
    turned = blas.dtrsm(1.0, upper, rows.reshape(-1, len(upper)).T, trans_a=1, overwrite_b=True).T
    ridge = blas.dtrsm(1.0, upper, ridge, side=1)
    return upper, turned.reshape(rows.shape), ridge.T @ ridge


def _shared(one: Array, other: Array) -> tuple[Array, Array]:
    """The two sides of a join's rows, with as few rows as keep their product."""
    if one.shape[1] > other.shape[1]:
        return _shared(other, one)[::-1]
    packed, order, scales, _, _ = lapack.dgeqp3(one)
    sizes = np.abs(packed.diagonal())
    rank = max(1, int(np.count_nonzero(sizes > NEGLIGIBLE * sizes[0])))
    near = np.empty((rank, one.shape[1]))
    near[:, order - 1] = np.triu(packed[:rank])
    return near, lapack.dormqr("L", "T", packed[:, : len(scales)], scales, other, 64 * other.shape[1])[0][
        :rank
    ]
