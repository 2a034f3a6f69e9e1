"""The residual of the balance laws on a batch of cells, and its Jacobian.

For a test function v, with values μ on the faces, a cell's part of the residual is

    ∫ flux(u, G u) · G v + source(u, G u) v  +  Σ penalty ∮ (λ - u)(μ - v)  +  the terms of its walls,

where G is the lifted gradient. Fluxes are evaluated inside the cell only. Taking v = 1 shows that each cell conserves
what the law conserves.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.space import Batch, Space, transposed
from pinnwright.cells.terms import Jets, Parameters, Slopes, Terms
from pinnwright.cells.walls import WallTerms
from pinnwright.language.nodes import Partial
from pinnwright.problem.law import SPACING


@dataclass(eq=False)
class Local:
    """A discrete function on a batch of cells. Its arrays may have a leading axis, for the stages of a step."""

    batch: Batch
    is_lifted: Array  # by unknown
    coefficients: Array  # (g, unknowns, m)
    on_slots: Array  # (g, unknowns, h·k)
    jumps: Array  # those less the cells' traces
    gradients: Array  # (g, unknowns, d, q)
    steps: Array = None  # on the walls
    rate: Local | None = None  # its derivative in time
    _values: dict[Partial, Array] = field(default_factory=dict)

    def within(self, partial: Partial) -> Array:
        """The coefficients of a derivative of the cells' own polynomials."""
        if self.rate and partial.unknown < 0:
            return self.rate.within(Partial(~partial.unknown, partial.axes))
        own = self.coefficients[..., partial.unknown, :]
        for axis in partial.axes:
            own = (self.batch.slopes[:, axis] @ own[..., None])[..., 0]
        return own

    def series(self, partial: Partial) -> Array:
        """The same, but that a slope is lifted."""
        j, axes = partial
        if self.rate and j < 0:
            return self.rate.series(Partial(~j, axes))
        is_lifted = len(axes) == 1 and self.is_lifted[j]
        return self.gradients[..., j, axes[0], :] if is_lifted else self.within(partial)

    def jets(self, partial: Partial) -> Array:
        """Return the function that gives each derivative of an unknown at the cells' points."""
        if partial not in self._values:
            self._values[partial] = self.batch.at_points(self.series(partial)[..., None, :])[..., 0, :]
        return self._values[partial]


class Residual(NamedTuple):
    on_cells: Array  # (g, laws, m)
    on_slots: Array  # (g, laws, h·k): the moments of the flux that each cell passes to its slots
    sources: Array  # (g, laws): their integrals
    outflows: Array  # on the walls: the normal part of the conserved flux


class BatchTerms:
    """The laws on one batch. The expressions of `terms` are each law's source, and then its flux along each axis."""

    def __init__(self, space: Space, batch: Batch, terms: Terms, walls: WallTerms | None, is_lifted: Array):
        self.space, self.batch, self.terms, self.walls, self.is_lifted = space, batch, terms, walls, is_lifted
        self.data = terms.data(batch.points)
        self.volumes = space.volumes[batch.cells]
        depths = 2 / np.linalg.norm(space.matrices[batch.cells], axis=2).max(axis=1, keepdims=True)
        self.spacing = {SPACING.value: 2 * depths / space.degree**2}
        self.rate: Local | None = None
        self.is_undefined = False  # whether a linear law had no value somewhere

    def set_penalties(self, by_half: Array) -> None:
        """An unknown with no penalty has no values on faces, and its slots are held at zero."""
        halves, size = self.batch.halves, self.space.slot_size
        areas = self.space.areas[halves][..., None]
        self.penalties = transposed(by_half[halves] * areas).repeat(size, axis=2)
        self.unused = transposed((by_half[halves] == 0) & (areas > 0)).repeat(size, axis=2)

    def local(self, on_cells: Array, on_slots: Array) -> Local:
        """Return the batch's part of a state, without the steps of the walls, which `stepped` adds."""
        batch, own = self.batch, on_cells[..., self.batch.cells, :, :]
        slots = on_slots[..., batch.halves // 2, :, :].swapaxes(-3, -2).reshape(*own.shape[:-1], -1)
        jumps = slots - own @ transposed(batch.traces)
        gradients = own[..., None, :, :] @ transposed(batch.slopes[:, :, : self.space.gradient_size])
        gradients += jumps[..., None, :, :] @ transposed(batch.lifts)
        return Local(batch, self.is_lifted, own, slots, jumps, gradients.swapaxes(-3, -2), rate=self.rate)

    def stepped(self, local: Local, parameters: Parameters) -> Local:
        if not (walls := self.walls):
            return local
        steps, gradients = walls.steps(walls.jets(local.within), parameters), local.gradients.copy()
        if walls.has_steps:
            gradients[..., walls.wall.rows, :, :, :] += walls.lifted(steps)
        return replace(local, gradients=gradients, steps=steps, _values={})

    def slopes(self, jets: Jets, parameters: Parameters) -> Slopes:
        return self.terms.slopes(self.data, jets, {**parameters, **self.spacing})

    def residual(self, local: Local, parameters: Parameters, is_linear: bool) -> Residual:
        """Return each cell's part of the residual, tested against its own polynomials and those of its faces."""
        batch, space, leading = self.batch, self.space, local.coefficients.shape[:-2]
        values = np.zeros(
            (*leading, space.unknowns * (1 + space.dim), batch.shares.shape[1]), local.coefficients.dtype
        )
        for row, own in enumerate(self.terms.values(self.data, local.jets, {**parameters, **self.spacing})):
            values[..., row, :] = own
        if is_linear and not np.isfinite(values.sum()):
            values, self.is_undefined = np.nan_to_num(values, posinf=0, neginf=0), True
        projected = batch.moments(values).reshape(*leading, space.unknowns, 1 + space.dim, -1)
        sources = projected[..., 0, :] * self.volumes[:, None, None]
        projected = projected[..., 1:, : space.gradient_size]
        fluxes = projected.swapaxes(-3, -2) * self.volumes[:, None, None, None]
        on_slots = (fluxes @ batch.lifts).sum(axis=-3) + self.penalties * local.jumps
        on_cells = sources + (fluxes @ batch.slopes[:, :, : space.gradient_size]).sum(axis=-3)
        on_cells -= on_slots @ batch.traces
        outflows = None
        if walls := self.walls:
            outflows = walls.numerical_outflows(walls.jets(local.series), parameters, local.steps, projected)
            on_cells[..., walls.wall.rows, :, :] -= walls.moments(outflows)
        return Residual(on_cells, on_slots + self.unused * local.on_slots, sources[..., 0], outflows)

    def gradient_matrices(self) -> Array:
        """(g, d·q, m + h·k): from one unknown's coefficients on a cell and its slots to its lifted gradient."""
        batch = self.batch
        on_cell = batch.slopes[:, :, : self.space.gradient_size] - batch.lifts @ batch.traces[:, None]
        found = np.concatenate([on_cell, batch.lifts], axis=3)
        return found.reshape(len(found), -1, found.shape[3])

    def whole_gradient(self, row: int) -> Array:
        """(unknowns, d, q, unknowns, m + h·k): the same for one cell, with the steps of its walls."""
        space, walls, batch = self.space, self.walls, self.batch
        n, m, q = space.unknowns, space.cell_size, space.gradient_size
        own = np.concatenate(
            [batch.slopes[row, :, :q] - batch.lifts[row] @ batch.traces[row], batch.lifts[row]], 2
        )
        found = np.eye(n)[:, None, None, :, None] * own[:, :, None]
        if walls and walls.has_steps and row in walls.wall.rows:
            lifted = self._lifted(walls.step_matrices()[0])[np.searchsorted(walls.wall.rows, row)]
            found[..., :m] += lifted.reshape(n, space.dim, q, n, m)
        return found

    def jacobian(self, local: Local, parameters: Parameters) -> Array:
        """Return each cell's Jacobian, as (g, laws, m + h·k, unknowns, m + h·k)."""
        space, walls, count = self.space, self.walls, len(self.batch.cells)
        n, m = space.unknowns, space.cell_size
        moments, lifts = self._moments(local, parameters), self.gradient_matrices()
        size, length = moments.shape[2], lifts.shape[2]
        tested = (moments.reshape(count, -1, size)[..., m:] @ lifts).reshape(count, n, size, n, length)
        tested[..., :m] += moments[..., :m]
        if walls and walls.has_steps:
            rows, (trial, test) = walls.wall.rows, walls.step_matrices()
            by_gradient = moments[rows, ..., m:].reshape(len(rows), n * size, -1)
            tested[rows, ..., :m] += (by_gradient @ self._lifted(trial)).reshape(len(rows), n, size, n, m)
        tested = tested.reshape(count, n, size, n * length)
        found = transposed(lifts)[:, None] @ tested[:, :, m:]
        found[:, :, :m] += tested[:, :, :m]
        if walls and walls.has_steps:
            fluxes = tested[rows, :, m:].reshape(len(rows), -1, n * length)
            found[rows, :, :m] += (transposed(self._lifted(test)) @ fluxes).reshape(len(rows), n, m, -1)
        found = found.reshape(count, n, length, n, length)
        if walls and walls.has_steps:
            weighted = test * (walls.penalties * walls.wall.weights[..., None])[..., None]
            held = transposed(weighted.reshape(len(rows), -1, n * m)) @ trial.reshape(len(rows), -1, n * m)
            found[rows, :, :m, :, :m] += held.reshape(len(rows), n, m, n, m)
        self._add_penalties(found)
        return found

    def _lifted(self, steps: Array) -> Array:
        """(cells with walls, unknowns·d·q, unknowns·m), from the step matrices of the walls."""
        assert self.walls is not None
        count, points, n, columns = steps.shape
        lifted = self.walls.lifted(steps.reshape(count, points, -1)).reshape(count, n, columns, -1)
        return transposed(lifted).reshape(count, -1, columns)

    def _moments(self, local: Local, parameters: Parameters) -> Array:
        """(g, laws, m + d·q, unknowns, m + d·q): the linearised terms, between values and lifted gradients."""
        space, batch, walls = self.space, self.batch, self.walls
        m, q = space.cell_size, space.gradient_size
        parts = [slice(0, m), *(slice(m + axis * q, m + (axis + 1) * q) for axis in range(space.dim))]
        found = np.zeros((len(batch.cells), *(space.unknowns, parts[-1].stop) * 2))

        def add(cells: Array | slice, e: int, part: slice, partial: Partial, products: Array) -> None:
            """`products` are those of the polynomials, with m columns."""
            j, axes = partial
            if len(axes) == 1 and self.is_lifted[j]:
                found[cells, e, part, j, parts[1 + axes[0]]] += products[..., :q]
            else:
                found[cells, e, part, j, :m] += products @ batch.derivative(axes)[cells] if axes else products

        for (row, partial), slope in self.slopes(local.jets, parameters).items():
            e, part = divmod(row, 1 + space.dim)
            rows, weighted = q if part else m, slope * self.volumes[:, None]
            if slope.shape[1] == 1:
                products = weighted[..., None] * np.eye(rows, m)
            else:
                products = (
                    transposed(batch.values[..., :rows]) * (weighted * batch.shares)[:, None]
                ) @ batch.values
            add(slice(None), e, parts[part], partial, products)
        if walls:
            for partial, slope in walls.flux_slopes(walls.jets(local.series), parameters).items():
                for e in np.flatnonzero(slope.any(axis=(0, 1))).tolist():
                    products = walls.moments(slope[..., e, None] * walls.wall.values)
                    add(walls.wall.rows, e, parts[0], partial, products)
        return found

    def _add_penalties(self, matrices: Array) -> None:
        m, traces = self.space.cell_size, self.batch.traces
        diagonal = m + np.arange(traces.shape[1])
        for j in range(self.space.unknowns):
            own, weighted = matrices[:, j, :, j], traces * self.penalties[:, j, :, None]
            own[:, :m, :m] += transposed(traces) @ weighted
            own[:, m:, :m] -= weighted
            own[:, :m, m:] -= transposed(weighted)
            own[:, diagonal, diagonal] += self.penalties[:, j] + self.unused[:, j]
