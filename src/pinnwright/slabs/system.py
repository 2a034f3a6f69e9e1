"""A slab's least-squares system, for any data.

Schur's form of the derivative in time parts it into stages. Each is a steady fit with a complex shift, and
conjugate stages share a factor. They are solved by Cholesky's method on the normal equations, which
leaves about five digits until the solution is corrected by its residual.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import blas

from pinnwright.arrays import Array
from pinnwright.least_squares.fit import PROBES
from pinnwright.linalg.dissection import Cholesky, by_joins
from pinnwright.slabs.mesh import Mesh
from pinnwright.cells.radau import Radau, combined
from pinnwright.slabs.rows import Join, assembled
from pinnwright.slabs.weighting import firmness_of, weightings


class SlabSystem:
    """For the operator at one `time`."""

    def __init__(self, mesh: Mesh, radau: Radau, time: float, length: float, deadline: float, memory: float):
        """Raises MemoryError, before they are made, if its factors need more bytes."""
        self.mesh, self.radau, self.length = mesh, radau, length
        rate = radau.rate / length
        fitted = [group.read([time], rate)[0] for group in mesh.fitted]
        fresh = [group.read([time], rate)[0] for group in mesh.fresh]
        firmness = firmness_of(mesh, time, fitted[0])
        self.fitted = weightings(mesh, mesh.fitted, fitted, firmness)
        self.fresh = weightings(mesh, mesh.fresh, fresh, firmness)
        self._cells, joins = assembled(mesh, self.fitted, fitted, rate)
        self._spanned = list(zip(self._cells, mesh.spans.values(), strict=True))
        self._orders = fitted[0].terms.shape[3]
        self._shifts = np.diagonal(radau.schur[0]) / length

        sizes = [cell.size for cell in self._cells] + [len(join.sides[0]) for join in joins]
        pairs = np.array([join.cells for join in joins], int).reshape(-1, 2)
        self._order = by_joins(np.array([cell.centre for cell in mesh.cells]), sizes, pairs)
        if 16 * (radau.stages // 2 * self._order.stored + self._order.workspace) > memory:
            raise MemoryError
        self._factors = self._factorised(joins, deadline)

    def _powers(self, stage: int) -> Array:
        """The factor on the rows of each order in time."""
        return self._shifts[stage] ** np.arange(self._orders)

    def _factorised(self, joins: Sequence[Join], deadline: float) -> dict[int, Cholesky]:
        """For the first stage of each pair: the normal equations, with unknowns at the joins.

        Eliminating those would couple the cells as the joins' rows do, and take away what is added here.
        """
        count, added, couplings = len(self._cells), [cell.ridge.copy() for cell in self._cells], {}
        for number, (cells, (near, far)) in enumerate(joins, count):
            for cell, rows in zip(cells, (near, -far), strict=True):
                couplings[number, cell] = rows
                added[cell] += rows.T @ rows

        def factor(stage: int) -> Cholesky:
            products = np.outer(self._powers(stage).conj(), self._powers(stage))
            parts = np.array([products.real, products.imag])

            def block(i: int, j: int) -> Array:
                if i != j:
                    return couplings[i, j]
                if i >= count:
                    return np.eye(self._order.sizes[i])
                gram = self._cells[i].gram.reshape((self._orders, self._cells[i].size) * 2)
                real, imaginary = np.tensordot(parts, gram, ((1, 2), (0, 2)))
                return real + added[i] + 1j * imaginary

            return self._order.factorised(block, complex, deadline)

        return {stage: factor(stage) for stage in range(0, self.radau.stages, 2)}

    def _solve_stage(self, stage: int, sides: Array) -> Array:
        if stage not in self._factors:
            return self._solve_stage(stage - 1, sides.conj()).conj()
        padded = np.zeros((self._order.starts[-1], sides.shape[1]), complex)
        padded[: len(sides)] = sides
        return self._factors[stage].solve(padded)[: len(sides)]

    def _pulled(self, rows: Array) -> Array:
        """(orders, units, ...): the transpose of each order's rows, times (rows, ...)."""
        flat, shape = rows.reshape(len(rows), -1), (self._orders, -1, *rows.shape[1:])
        return np.concatenate([(c.rows.T @ flat[c.places]).reshape(shape) for c in self._cells], axis=1)

    def _pushed(self, rates: Array) -> Array:
        """The same, times the rows of functions with these complex (orders - 1, units, k) derivatives in time."""
        parts, width = rates.view(float), 2 * rates.shape[2]
        found = [
            cell.gram[:, cell.size :] @ parts[:, span].reshape(-1, width) for cell, span in self._spanned
        ]
        return np.concatenate([own.reshape(self._orders, -1, width) for own in found], axis=1).view(complex)

    def solve(self, rows: Array, starts: Array) -> Array:
        """(stages, k, units): the functions that meet weighted rows, from (orders, k, units) values and rates.

        `rows` is (rows, stages, j) for the first j of them. The rest have zero there.
        """
        radau, count, (triangular, unitary) = self.radau, starts.shape[1], self.radau.schur
        starts = np.concatenate(
            [cell.upper @ starts[..., span].swapaxes(1, 2) for cell, span in self._spanned], 1
        )
        from_starts = radau.rates(np.zeros((radau.stages, *starts.shape[1:])), starts, self.length)[1:]
        from_starts = np.einsum("sj,osuk->jouk", unitary.conj(), from_starts)
        from_rows = np.einsum("sj,ousk->jouk", unitary.conj(), self._pulled(rows))
        derivatives = np.array(
            [np.linalg.matrix_power(triangular / self.length, n) for n in range(1, self._orders)]
        )

        found = np.zeros((radau.stages, self.mesh.units, count), complex)
        for j in reversed(range(radau.stages)):
            sides = -self._pushed(from_starts[j] + combined(derivatives[:, j, j + 1 :], found[j + 1 :]))
            sides[..., : rows.shape[2]] += from_rows[j]
            found[j] = self._solve_stage(j, combined(self._powers(j).conj(), sides))
        modes = combined(unitary, found).real.swapaxes(1, 2).reshape(-1, self.mesh.units)
        parts = [
            blas.dtrsm(1.0, cell.upper, modes[:, span], side=1, trans_a=1) for cell, span in self._spanned
        ]
        return np.concatenate(parts, axis=1).reshape(radau.stages, count, -1)

    @cached_property
    def influence(self) -> Array:
        """For each cell, in proportion to the most error that a residual of norm 1 in its rows can cause."""
        rng, stage = np.random.default_rng(0), min(self._factors, key=lambda j: abs(self._shifts[j]))
        sides = [
            blas.dtrsm(1.0, cell.upper, mass.T @ rng.standard_normal((cell.size, PROBES)), trans_a=1)
            for cell, mass in zip(self._cells, self.mesh.masses, strict=True)
        ]
        responses = self._solve_stage(stage, np.concatenate(sides))
        total = np.zeros((sum(weighting.weight.size for weighting in self.fitted), PROBES), complex)
        for cell, span in self._spanned:
            rates = np.multiply.outer(self._powers(stage), responses[span]).reshape(-1, PROBES)
            total[cell.places] += (cell.rows @ rates.view(float)).view(complex)
        squares = (np.abs(total) ** 2).sum(axis=1)
        return np.sqrt([squares[cell.places].sum() for cell in self._cells])
