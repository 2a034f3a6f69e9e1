"""The discrete equations of a steady problem on one space: their residual, and the solves of their Jacobian.

A state is one vector: the cells' coefficients, then the slots', and then the unknowns of the border.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import starmap

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.cells.assembly import Assumed, BatchTerms, Local, Residual
from pinnwright.cells.batches import Batch, transposed
from pinnwright.cells.equations import Equations
from pinnwright.cells.factor import Factor, Inverse
from pinnwright.cells.functionals import OFF_FACE, Quadrature
from pinnwright.cells.joins import Join, facings_of
from pinnwright.cells.mesh import Mesh
from pinnwright.cells.penalties import Coefficients, Penalties
from pinnwright.cells.plates import Plate
from pinnwright.cells.space import Space
from pinnwright.cells.terms import Jets, Parameters, Slopes
from pinnwright.cells.walls import WallTerms
from pinnwright.language.nodes import Node
from pinnwright.language.perturbations import STEP
from pinnwright.problem.law import HUGE, SHIFT


class System:
    """The discrete equations on one space.

    Penalties, and what each condition does, are those of the state that was last frozen.
    """

    def __init__(self, equations: Equations, mesh: Mesh, degree: int, parameters: Parameters):
        self.equations, self.parameters = equations, dict(parameters)
        self.border, self.is_linear = equations.border, equations.laws.is_linear
        self._facings = facings_of(equations.surfaces, mesh)
        frame, unknowns = equations.laws.setting.frame, equations.unknowns
        is_parted = self._facings.any(axis=0)
        self.space = Space(mesh, frame, degree, equations.is_full, unknowns, is_parted, equations.bases)
        self.parts, self.size = self.space.parts, self.space.state_size + self.border.size

    def on_cells(self, states: Array) -> Array:
        """Return a view of the (..., cells, unknowns, m) coefficients of some states."""
        return self.parts(states)[0]

    def load_of(self, source: Array) -> Array:
        """Return the load of a source with (..., cells, unknowns, m) coefficients."""
        found = np.zeros((*source.shape[:-3], self.size))
        self.on_cells(found)[:] = source * self.space.volumes[:, None, None]
        return found

    @contextmanager
    def given(self, parameters: Parameters) -> Iterator[None]:
        """Set some parameters for a while."""
        usual, self.parameters = self.parameters, {**self.parameters, **parameters}
        try:
            yield
        finally:
            self.parameters = usual

    @contextmanager
    def assuming(self, assumed: Sequence[Assumed]) -> Iterator[None]:
        """Take the laws for a while at what is assumed for each batch, whatever a state's own gradients are."""
        try:
            for terms, own in zip(self.batches, assumed, strict=True):
                terms.assumed = own
            yield
        finally:
            for terms in self.batches:
                terms.assumed = None

    def state_of(self, on_cells: Array, on_border: Array | float = 0.0) -> Array:
        """Return the state that has these coefficients on the cells, and the mean of their traces on each slot."""
        state, space = np.zeros(self.size), self.space
        own, on_slots, border = self.parts(state)
        own[:, : on_cells.shape[1]], border[:] = on_cells, on_border
        for batch in space.batches:
            np.add.at(on_slots, batch.halves // 2, space.by_slot(own[batch.cells] @ transposed(batch.traces)))
        on_slots[:-1] /= 2 - space.is_parted[space.slot_faces, None, None]
        return state

    @cached_property
    def batches(self) -> list[BatchTerms]:
        equations, space, found = self.equations, self.space, []
        for batch in space.batches:
            own = self.border.boundary, equations.conditions, equations.fluxes
            walls = WallTerms(space, batch, *own) if batch.wall else None
            found.append(
                BatchTerms(
                    space, batch, equations.inside, walls, equations.is_lifted, equations.of_dilatations
                )
            )
        return found

    @cached_property
    def plates(self) -> list[Plate]:
        first = self.equations.laws.count
        return [Plate(self.space, j, first + i) for i, j in enumerate(self.equations.plates)]

    @cached_property
    def joins(self) -> list[Join]:
        laws, surfaces = self.equations.laws, self.equations.surfaces
        faces = np.flatnonzero(self.space.is_parted).tolist()
        return [Join(self.space, laws, face, surfaces, self._facings[:, face]) for face in faces]

    @cached_property
    def nonlocal_terms(self) -> dict[Node, Quadrature]:
        return {leaf: own.on(self.batches) for leaf, own in self.equations.nonlocal_terms.items()}

    @cached_property
    def shortfalls(self) -> list[tuple[int, Quadrature]]:
        return [(j, own.on(self.batches)) for j, own in self.equations.shortfalls]

    def parameters_of(self, state: Array) -> Parameters:
        """Return the system's parameters, the unknowns of the border, and the value of each nonlocal term with any
        nudge.
        """
        on_cells, _, border = self.parts(state)
        border = np.moveaxis(border, -1, 0)[..., None, None] if state.ndim > 1 else border
        found = self.parameters | dict(enumerate(border))
        for leaf, own in self.nonlocal_terms.items():
            found[leaf] = own.value(on_cells, found) + found.get(leaf, 0.0)
        return found

    def slopes_of(self, functional: Quadrature, state: Array) -> Array:
        found = np.zeros(self.size)
        self.on_cells(found)[:] = functional.slopes(self.on_cells(state), self.parameters_of(state))
        return found

    def nudged(self, leaf: Node, state: Array) -> Array:
        """The residual's derivative by the value of a nonlocal term."""
        with self.given({leaf: 1j * STEP}):
            return self.residual(state + 0j).imag / STEP

    def set_rate(self, rate: Array, of_gradients: Array = None) -> None:
        """Take the derivative in time of the states that are given next, and perhaps that of their `gradients`."""
        on_cells, on_slots, _ = self.parts(rate)
        is_lifted = self.equations.has_rates_on_faces
        for terms in self.batches:
            terms.rate = None  # so that the new one does not hold the old
            terms.rate = terms.local(on_cells, on_slots) if is_lifted else terms.unlifted(on_cells)
            if of_gradients is not None:
                terms.rate.gradients = of_gradients[..., terms.batch.cells, :, :, :]

    def gradients(self, state: Array, has_steps: bool = True) -> Array:
        """Return the (..., cells, unknowns, d, q) lifted gradients of some states, with the walls' steps or without."""
        each = self.locals_of(state) if has_steps else (local for _, local in self.unstepped(state))
        found = self.space.by_cell([np.moveaxis(local.gradients, -4, 0) for local in each])
        return np.moveaxis(found, 0, -4)

    def wall_steps(self, state: Array) -> list[Array]:
        """Return the steps from the cells' values to those that walls hold, for each batch that has any."""
        parameters = self.parameters_of(state)
        return [walls.steps(jets, parameters) for walls, jets in self.on_walls(state) if walls.has_steps]

    def locals_of(self, state: Array) -> list[Local]:
        parameters = self.parameters_of(state)
        return [terms.stepped(local, parameters) for terms, local in self.unstepped(state)]

    def unstepped(self, state: Array) -> Iterator[tuple[BatchTerms, Local]]:
        """Yield each batch with its part of a state, which lacks the steps of the walls."""
        on_cells, on_slots, _ = self.parts(state)
        return ((terms, terms.local(on_cells, on_slots)) for terms in self.batches)

    def felt(self, state: Array) -> Iterator[tuple[BatchTerms, Local]]:
        """Yield each batch with the part of a state at which its laws are checked.

        The steps of the walls are left out, as a start's are huge. But only with them is a dilatation positive.
        """
        if not self.equations.is_strained:
            return self.unstepped(state)
        return zip(self.batches, self.locals_of(state), strict=True)

    def on_walls(self, state: Array) -> list[tuple[WallTerms, Jets]]:
        """Return each batch's walls, with the values there of the cells' own polynomials."""
        pairs = ((own.walls, own.unlifted(self.on_cells(state))) for own in self.batches if own.walls)
        return [(walls, walls.jets(local.within)) for walls, local in pairs]

    def freeze(self, state: Array) -> None:
        """Choose the penalties, and what each condition does, from the coefficients at a state."""
        equations, parameters = self.equations, self.parameters_of(state)
        slopes = self.linearised(state, parameters)
        self.coefficients = own = Coefficients.of(self.space, slopes)
        if equations.may_form_shocks:
            self.coefficients, self.fastest_wave = own.with_waves(self.space, parameters[SHIFT.value])
        kinds = equations.orders, equations.vectors, equations.is_differentiated, equations.is_strained
        self.penalties = Penalties(self.space, self.coefficients, *kinds)
        sizes = np.abs(self.on_cells(state)[:, :, 0]).max(axis=0)
        for terms in self.batches:
            terms.set_penalties(self.penalties.by_half * equations.is_lifted)
        for walls, jets in self.on_walls(state):
            walls.freeze(jets, parameters, self.penalties, sizes)
            if walls.has_steps and not self.is_linear:
                walls.take_stiffer_side(jets, parameters)
        for plate in self.plates:
            plate.freeze(self.batches, slopes)
        for join in self.joins:
            join.freeze(self.penalties)

    def linearised(self, state: Array, parameters: Parameters) -> list[Slopes]:
        """Return the derivatives of the laws' terms by the unknowns, for each batch."""
        return [terms.slopes(local.jets, parameters) for terms, local in self.unstepped(state)]

    def divisor_signs(self, state: Array) -> Array:
        """Count the points at which each divisor and diffusivity is negative, and those at which it is positive."""
        divisors, parameters = self.equations.divisors, self.parameters_of(state)
        by_batch = [terms.values(local.jets, parameters, divisors) for terms, local in self.felt(state)]
        values = (np.concatenate(own, axis=None) for own in zip(*by_batch, strict=True))
        pairs = zip(values, self.equations.undershoots, strict=True)
        counts = [[(own < -share * own.max(initial=0)).sum(), (own > 0).sum()] for own, share in pairs]
        return np.reshape(counts, (-1, 2))

    def local_residuals(self, state: Array, locals_: Sequence[Local] = ()) -> Iterator[Residual]:
        """Yield each batch's part of the residual. `locals_` are the state's own, if they are at hand."""
        parameters = self.parameters_of(state)
        for terms, local in zip(self.batches, locals_ or self.locals_of(state), strict=True):
            found = terms.residual(local, parameters, self.is_linear)
            for plate in self.plates:
                plate.add_residual(terms, local, found.on_cells, found.on_slots)
            yield found

    @cached_property
    def takes_stacks(self) -> bool:
        """Whether `residual` takes several states at once, each with its own rate and time."""
        return not (self.plates or self.joins or self.border.loads)

    def residual(self, state: Array) -> Array:
        """Return the residual of a state, or of each of a stack of them."""
        space, found, locals_ = self.space, np.zeros_like(state), self.locals_of(state)
        on_cells, on_slots, on_border = self.parts(found)
        on_halves = np.zeros((*state.shape[:-1], len(space.areas), *on_slots.shape[-2:]), state.dtype)
        for batch, own in zip(space.batches, self.local_residuals(state, locals_), strict=True):
            on_cells[..., batch.cells, :, :] = own.on_cells
            on_halves[..., batch.halves, :, :] = space.by_slot(own.on_slots)
        on_slots[..., :-1, :, :] = on_halves[..., :-2:2, :, :] + on_halves[..., 1:-2:2, :, :]
        for join in self.joins:
            join.change_residual(on_slots, join.rows(locals_, self.parameters_of(state)))
        if self.border.size:
            at = self.on_cells(state), self.parameters_of(state)
            at_points = (own.value(*at)[..., 0] for own in self._point_conditions)
            on_border[:] = np.concatenate([state @ self._mode_rows.T, *at_points], axis=-1)
        if self.border.loads:
            found += self.parts(state)[2][-self.border.loads :] @ self._loads(self._border_rows(state))
        return found

    def blocks(self, state: Array, locals_: Sequence[Local] = ()) -> Iterator[tuple[Batch, Array]]:
        """Yield each batch with its cells' parts of the Jacobian. `locals_` are as for the residuals."""
        parameters, locals_ = self.parameters_of(state), locals_ or self.locals_of(state)
        joins = defaultdict(list)
        for join in self.joins:
            rows = list(join.rows(locals_, parameters))
            for side, (batch, _) in enumerate(join.places):
                joins[batch].append((join, side, rows))
        for i, (terms, local) in enumerate(zip(self.batches, locals_, strict=True)):
            clock.check()
            matrices = terms.jacobian(local, parameters)
            for plate in self.plates:
                plate.add_jacobian(terms, matrices)
            for join, side, rows in joins[i]:
                join.change_jacobian(matrices, terms, side, rows)
            yield terms.batch, matrices

    def inverse(self, state: Array) -> Inverse:
        """Freeze a state, and return the inverse of the Jacobian there."""
        self.freeze(state)
        return self.factored(state, self.blocks(state))

    def factored(self, state: Array, blocks: Iterator[tuple[Batch, Array]], more: complex = 0.0) -> Inverse:
        """Factorise the cells' matrices, and border them with the rows and columns at a state.

        In time, those matrices may be for a shift that is `more` than the system's own.
        """
        if not ((border := self.border).size or self.nonlocal_terms):
            none = np.zeros((0, self.size))
            return Inverse(Factor(self.space, blocks), none, none)
        # Springs hold each unknown's polynomials of degree up to one, in the largest cell.
        j, k = np.indices((self.equations.laws.count, 1 + self.space.dim)).reshape(2, -1)
        cell, springs, on_pins = self.space.volumes.argmax(), np.zeros(len(j)), np.zeros((len(j), self.size))
        self.on_cells(on_pins)[np.arange(len(j)), cell, j, k] = 1.0

        def pinned(batch: Batch, matrices: Array) -> tuple[Batch, Array]:
            for row in np.flatnonzero(batch.cells == cell):
                springs[:] = np.abs(matrices[row, j, k, j, k])
                matrices[row, j, k, j, k] += springs
            return batch, matrices

        factor = Factor(self.space, starmap(pinned, blocks))
        rows = self._border_rows(state)
        steps = HUGE * np.eye(border.size - border.loads, self.size, self.size - border.size)
        here = self.residual(state) if len(steps) else 0.0
        columns = [(self.residual(state + step) - here) / HUGE for step in steps]
        columns += [*self._loads(rows), *(-on_pins * springs[:, None])]
        columns += [self.nudged(leaf, state) for leaf in self.nonlocal_terms]
        if more and self.equations.has_rates_on_faces:  # A condition at an end may hold a rate.
            with self.given({SHIFT.value: 2 * (shift := self.parameters[SHIFT.value])}):
                rows = rows + more / shift * (self._border_rows(state) - rows)
        read = [self.slopes_of(own, state) for own in self.nonlocal_terms.values()]
        return Inverse(factor, np.vstack([rows, on_pins, *read]), np.array(columns), len(read))

    @cached_property
    def _point_conditions(self) -> list[Quadrature]:
        return [own.on(self.batches) for own in self.border.points]

    @cached_property
    def _mode_rows(self) -> Array:
        """The mean of a state times each free mode."""
        modes, density = self.border.modes, self.equations.laws.setting.density
        sources = np.zeros((len(modes), *self.space.shape))
        if len(modes):
            shapes = self.space.projected(
                lambda at: modes @ np.vstack([np.ones(len(at)), at.T]) * density(at)
            )
            sources[:, :, : modes.shape[1]] = np.moveaxis(shapes, 0, 1)
        return self.load_of(sources)

    def _border_rows(self, state: Array) -> Array:
        """Return the derivatives of the border's conditions by a state."""
        return np.vstack([self._mode_rows, *(self.slopes_of(own, state) for own in self._point_conditions)])

    def _loads(self, rows: Array) -> Array:
        """The last columns. A load does work on what its condition holds, or for a curvature on the value."""
        count = self.border.loads
        found = rows[len(rows) - count :].copy()
        for load, own in zip(found[::-1], self.border.points[::-1], strict=False):
            (_, (j, axes)), *_ = own.terms.keys
            if len(axes) > 1:
                cells = self.space.mesh.atlas.locate(own.point[None], OFF_FACE)[0]
                load[:] = 0
                self.on_cells(load)[cells[0], j] = self.space.table(cells, own.point[None, None])[0, 0]
        return found
