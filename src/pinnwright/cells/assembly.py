"""The residual of the balance laws on a batch of cells, and its Jacobian.

For a test function v, with values μ on the faces, a cell's part of the residual is

    ∫ flux(u, G u) · G v + source(u, G u) v  +  Σ penalty ∮ (λ - u)(μ - v)  +  the terms of its walls,

where G is the lifted gradient. Fluxes are evaluated inside the cell only. Taking v = 1 shows that each cell conserves
what the law conserves.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.batches import Batch, transposed
from pinnwright.cells.space import Space
from pinnwright.cells.terms import Jets, Parameters, Slopes, Terms
from pinnwright.cells.walls import EVERY, WallTerms
from pinnwright.language.nodes import Partial
from pinnwright.problem.dilatation import EXCESS
from pinnwright.problem.law import SPACING


@dataclass(eq=False)
class Local:
    """A discrete function on a batch of cells. Its arrays may have a leading axis, for the stages of a step."""

    batch: Batch
    is_lifted: Array  # by unknown
    coefficients: Array  # (g, unknowns, m)
    on_slots: Array = None  # (g, unknowns, h·k)
    jumps: Array = None  # those less the cells' traces
    gradients: Array = None  # (g, unknowns, d, q)
    steps: Array = None  # on the walls
    rate: Local | None = None  # its derivative in time
    _values: dict[Partial, Array] = field(default_factory=dict)

    def with_gradients(self, gradients: Array) -> Local:
        return replace(self, gradients=gradients, _values={})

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


class Assumed(NamedTuple):
    """What a law is taken at, in place of a state's own gradients and dilatations."""

    gradients: Array  # (g, unknowns, d, q)
    excess: Array  # (dilatations, g, points): over the dilatations of those gradients


class Residual(NamedTuple):
    on_cells: Array  # (g, laws, m)
    on_slots: Array  # (g, laws, h·k): the moments of the flux that each cell passes to its slots
    sources: Array  # (g, laws): their integrals
    outflows: Array  # on the walls: the normal part of the conserved flux


class BatchTerms:
    """The laws on one batch. The expressions of `terms` are each law's source, and then its flux along each axis."""

    def __init__(
        self,
        space: Space,
        batch: Batch,
        terms: Terms,
        walls: WallTerms | None,
        is_lifted: Array,
        dilatations: Terms,
    ):
        self.space, self.batch, self.terms, self.walls, self.is_lifted = space, batch, terms, walls, is_lifted
        self._data = cache(lambda terms: terms.data(batch.points))
        self.volumes = space.volumes[batch.cells]
        self._spacing = {SPACING.value: space.spacings[batch.cells, None]}
        self._dilatations = dilatations
        self.assumed: Assumed | None = None
        self.rate: Local | None = None
        self.is_undefined = False  # whether a linear law had no value somewhere

    def set_penalties(self, by_half: Array) -> None:
        """An unknown with no penalty has no values on faces, and its slots are held at zero."""
        halves, size = self.batch.halves, self.space.slot_size
        areas = self.space.areas[halves][..., None]
        self.penalties = transposed(by_half[halves] * areas).repeat(size, axis=2)
        self.unused = transposed((by_half[halves] == 0) & (areas > 0)).repeat(size, axis=2)

    def unlifted(self, on_cells: Array) -> Local:
        """Return the batch's part of a state, if only the cells' own polynomials are needed."""
        return Local(self.batch, self.is_lifted, on_cells[..., self.batch.cells, :, :], rate=self.rate)

    def local(self, on_cells: Array, on_slots: Array) -> Local:
        """Return the batch's part of a state, without the steps of the walls, which `stepped` adds."""
        batch, own = self.batch, on_cells[..., self.batch.cells, :, :]
        slots = on_slots[..., batch.halves // 2, :, :].swapaxes(-3, -2).reshape(*own.shape[:-1], -1)
        jumps = slots - own @ transposed(batch.traces)
        if self.assumed:
            gradients = self.assumed.gradients
        else:
            gradients = self.slopes_within(own)
            gradients += (jumps[..., None, :, :] @ transposed(batch.lifts)).swapaxes(-3, -2)
        return Local(batch, self.is_lifted, own, slots, jumps, gradients, rate=self.rate)

    def slopes_within(self, coefficients: Array) -> Array:
        """Return the (g, unknowns, d, q) gradients of the cells' own polynomials, with nothing lifted."""
        slopes = transposed(self.batch.slopes[:, :, : self.space.gradient_size])
        return (coefficients[..., None, :, :] @ slopes).swapaxes(-3, -2)

    def dilatations(self, local: Local) -> Array:
        """Return the (dilatations, g, points) values of those that the laws hold."""
        return np.reshape(self.values(local.jets, {}, self._dilatations), (-1, *self.batch.shares.shape))

    def _given(self, parameters: Parameters) -> Parameters:
        """Return some parameters with those that differ from cell to cell."""
        excess = self.assumed.excess if self.assumed else [0.0] * self._dilatations.count
        return {**parameters, **self._spacing, **{(EXCESS, i): own for i, own in enumerate(excess)}}

    def stepped(self, local: Local, parameters: Parameters) -> Local:
        if not (walls := self.walls):
            return local
        steps, gradients = walls.steps(walls.jets(local.within), parameters), local.gradients.copy()
        if walls.has_steps and not self.assumed:
            gradients[..., walls.wall.rows, :, :, :] += walls.lifted(steps)
        return replace(local, gradients=gradients, steps=steps, _values={})

    def values(self, jets: Jets, parameters: Parameters, terms: Terms | None = None) -> list[Array]:
        """Return the values of the laws' terms, or of some others, at the cells' points."""
        terms = terms or self.terms
        return terms.values(self._data(terms), jets, self._given(parameters))

    def slopes(self, jets: Jets, parameters: Parameters, terms: Terms | None = None) -> Slopes:
        """Return their derivatives by the unknowns."""
        terms = terms or self.terms
        return terms.slopes(self._data(terms), jets, self._given(parameters))

    def residual(self, local: Local, parameters: Parameters, is_linear: bool) -> Residual:
        """Return each cell's part of the residual, tested against its own polynomials and those of its faces."""
        batch, space, leading = self.batch, self.space, local.coefficients.shape[:-2]
        values = np.zeros(
            (*leading, space.unknowns * (1 + space.dim), batch.shares.shape[1]), local.coefficients.dtype
        )
        for row, own in enumerate(self.values(local.jets, parameters)):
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

    def gradient_matrices(self, rows: Array | slice = EVERY) -> Array:
        """Return the (g, d, q, m + h·k) maps from the coefficients on a cell and its slots to the gradient."""
        batch, lifts = self.batch, self.batch.lifts[rows]
        on_cell = batch.slopes[rows, :, : self.space.gradient_size] - lifts @ batch.traces[rows, None]
        return np.concatenate([on_cell, lifts], axis=3)

    def whole_gradient(self, row: int) -> Array:
        """(unknowns, d, q, unknowns, m + h·k): the same for one cell, with the steps of its walls."""
        walls, own = self.walls, self.gradient_matrices(np.array([row]))[0]
        found = np.eye(self.space.unknowns)[:, None, None, :, None] * own[:, :, None]
        if walls and walls.has_steps and len(some := np.flatnonzero(walls.wall.rows == row)):
            found[..., : self.space.cell_size] += walls.lifted_matrices(walls.step_matrices(some)[0], some)[0]
        return found

    def jacobian(self, local: Local, parameters: Parameters) -> Array:
        """Return each cell's Jacobian, as (g, laws, m + h·k, unknowns, m + h·k)."""
        walls, gradients = self.walls, self.gradient_matrices()
        n, m = self.space.unknowns, self.space.cell_size
        count, length, held = len(gradients), gradients.shape[3], None
        if walls and walls.has_steps:
            some = np.flatnonzero(walls.stepping.any(axis=(1, 2, 3)))
            rows, (trial, test) = walls.wall.rows[some], walls.step_matrices(some)
            held = rows, walls.lifted_matrices(trial, some)
        sources, fluxes, widths = self._linearised(local, parameters, gradients, held)
        found = np.empty((count, n, length, n, length))
        tests = transposed(gradients.reshape(count, -1, length))
        for (e, j), width in np.ndenumerate(widths):
            flux = fluxes[:, e, :, :, j, :width].reshape(count, tests.shape[2], width)
            np.matmul(tests, flux, out=found[:, e, :, j, :width])
            found[:, e, :, j, width:] = 0
        found[:, :, :m] += sources
        if walls and held:
            tests = transposed(walls.lifted_matrices(test, some).reshape(len(rows), -1, n * m))
            by_tests = tests @ fluxes[rows].reshape(len(rows), -1, n * length)
            found[rows, :, :m] += by_tests.reshape(len(rows), n, m, n, length)
            weighted = test * (walls.penalties * walls.wall.weights[..., None])[some, ..., None]
            by_steps = transposed(weighted.reshape(len(rows), -1, n * m)) @ trial.reshape(
                len(rows), -1, n * m
            )
            found[rows, :, :m, :, :m] += by_steps.reshape(len(rows), n, m, n, m)
        self._add_penalties(found)
        return found

    def _linearised(
        self, local: Local, parameters: Parameters, gradients: Array, held: tuple[Array, Array] | None
    ) -> tuple[Array, Array, Array]:
        """Return the derivatives of the sources' and the fluxes' moments, by each unknown's m + h·k coefficients.

        They are (g, laws, m, unknowns, m + h·k) and (g, laws, d, q, unknowns, m + h·k). In a system most of the second
        is zero, so the last array, (laws, unknowns), tells how many of its columns are filled. `held` has the rows of
        the cells whose walls have steps, and what those add to their `gradients`.
        """
        space, batch, walls = self.space, self.batch, self.walls
        (count, dim, q, length), n, m = gradients.shape, space.unknowns, space.cell_size
        sources, fluxes = np.zeros((count, n, m, n, length)), np.zeros((count, n, dim, q, n, length))
        widths = np.zeros((n, n), int)

        def add(moments: Array, partial: Partial, products: Array) -> Array:
            """Add `products`, which are (g, rows, m), or (g, 1, 1) for a multiple of the identity.

            Return the number of each unknown's columns that they reach.
            """
            (j, axes), reached = partial, np.zeros(n, int)
            size, is_constant = moments.shape[1], products.shape[1:] == (1, 1)

            def times(products: Array, matrices: Array) -> Array:
                if is_constant:
                    return products * matrices[:, :size]
                return products[..., : matrices.shape[1]] @ matrices

            if len(axes) != 1 or not self.is_lifted[j]:
                moments[:, :, j, :m] += times(products, batch.derivative(axes) if axes else np.eye(m)[None])
                reached[j] = m
                return reached
            moments = moments[:, :q] if is_constant else moments
            moments[:, :, j] += times(products, gradients[:, axes[0]])
            if held and (steps := held[1][:, j, axes[0]]).any():
                change = times(products[held[0]], steps.reshape(len(steps), q, -1))
                moments[held[0], :, :, :m] += change.reshape(len(steps), -1, n, m)
                reached[steps.any(axis=(0, 1, 3))] = m
            reached[j] = length
            return reached

        for (row, partial), slope in self.slopes(local.jets, parameters).items():
            e, part = divmod(row, 1 + dim)
            moments = fluxes[:, e, part - 1] if part else sources[:, e]
            products = (slope * self.volumes[:, None])[:, None]
            if slope.shape[1] > 1:
                tests = transposed(batch.values[..., : moments.shape[1]])
                products = (tests * (products * batch.shares[:, None])) @ batch.values
            widths[e] = np.maximum(widths[e], add(moments, partial, products) * bool(part))
        if walls:
            for partial, slope in walls.flux_slopes(walls.jets(local.series), parameters).items():
                for e in np.flatnonzero(slope.any(axis=(0, 1))).tolist():
                    products = np.zeros((count, m, m))
                    products[walls.wall.rows] = walls.moments(slope[..., e, None] * walls.wall.values)
                    add(sources[:, e], partial, products)
        return sources, fluxes, widths

    def _add_penalties(self, matrices: Array) -> None:
        m, traces = self.space.cell_size, self.batch.traces
        diagonal = m + np.arange(traces.shape[1])
        for j in range(self.space.unknowns):
            own, weighted = matrices[:, j, :, j], traces * self.penalties[:, j, :, None]
            own[:, :m, :m] += transposed(traces) @ weighted
            own[:, m:, :m] -= weighted
            own[:, :m, m:] -= transposed(weighted)
            own[:, diagonal, diagonal] += self.penalties[:, j] + self.unused[:, j]
