"""The discrete equations of a steady problem on one space: their residual, and the solves of their Jacobian.

A state is one vector: the cells' coefficients, then the slots', and then the unknowns of the border.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.cells.assembly import BatchTerms, Local, Residual
from pinnwright.cells.batches import Batch, transposed
from pinnwright.cells.borders import border_of
from pinnwright.cells.cut_bases import CutBases
from pinnwright.cells.factor import Factor
from pinnwright.cells.functionals import OFF_FACE, Functional, Quadrature
from pinnwright.cells.inverse import Inverse
from pinnwright.cells.joins import Join, facings_of, surfaces_of
from pinnwright.cells.mesh import Mesh
from pinnwright.cells.penalties import Coefficients, Penalties
from pinnwright.cells.plates import Plate
from pinnwright.cells.space import Space
from pinnwright.cells.terms import Parameters, Terms
from pinnwright.cells.walls import WallTerms
from pinnwright.language import nodes
from pinnwright.language.functions import ALGEBRA
from pinnwright.language.nodes import Node
from pinnwright.language.nonlocal_terms import leaves_in
from pinnwright.language.perturbations import STEP
from pinnwright.problem.balance_law import BalanceLaws
from pinnwright.problem.conditions import Condition
from pinnwright.problem.forms import divisors_in_force
from pinnwright.problem.law import HUGE, SHIFT, VISCOSITY

# Of its largest value: how far below zero the polynomials' wiggles may take a diffusivity, ahead of a front.
UNDERSHOOT = 0.5


class Equations:
    """Balance laws with their border, ready for any mesh. `modes` are the free ones, as `free_modes` gives them."""

    def __init__(self, laws: BalanceLaws, modes: Array):
        self.border = border_of(laws, modes)
        self.laws, frame, dim = self.border.laws, laws.setting.frame, laws.setting.dim
        self.plates = [j for j, order in enumerate(laws.orders) if order > 2]
        # Each plate's slope is an unknown too.
        self.orders = np.array([*laws.orders, *[0] * len(self.plates)])
        self.unknowns = len(self.orders)
        storages = [law.storage for law in laws.laws]
        self.inside = Terms(self.laws.roots, frame, {e * (1 + dim): own for e, own in enumerate(storages)})
        self.storages = Terms(storages, frame) if any(own.degree for own in storages) else None
        on_walls = (
            nodes.substitute(node, {VISCOSITY: nodes.ZERO}) for law in self.laws.laws for node in law.flux
        )
        self.fluxes = Terms(list(on_walls), frame)
        conditions = self.border.boundary.conditions
        self.conditions = [
            None if own.place == "periodic" else Terms([own.node], frame) for own in conditions
        ]
        self.at_points = [
            Functional(Terms([own.node], frame), own.point, normal=own.normal) for own in self.border.points
        ]
        self.surfaces = surfaces_of(self.laws)
        self.is_full = laws.has_drift or bool(self.plates)
        self.vectors = np.eye(self.unknowns, dtype=bool)
        self.vectors[: laws.setting.count, : laws.setting.count] = laws.setting.groups
        self.is_differentiated = np.zeros((self.unknowns, dim))
        for _, (j, axes) in self.inside.keys:
            self.is_differentiated[j, list(axes)] = 1.0
        self.is_lifted, self.may_form_shocks = self.orders <= 2, laws.is_viscous
        self._cut_bases = CutBases()
        capacities = {(e, j): law.capacity(j) for e, law in enumerate(laws.laws) for j in range(laws.count)}
        self.stored = [key for key, own in capacities.items() if own is not None]
        self.capacities = Terms([own for own in capacities.values() if own is not None], frame)
        elsewhere = [node for law in laws.laws for node in (*law.flux, *(own.strength for own in law.sheets))]
        leaves = nodes.occurrences("u", elsewhere + [own.node for own in laws.conditions])
        leaves += [leaf for leaf in nodes.occurrences("u", laws.roots) if leaf.value.axes]
        self.has_rates_on_faces = any(leaf.value.unknown < 0 for leaf in leaves)
        leaves = leaves_in(laws.roots + elsewhere + [own.node for own in laws.conditions])
        self.nonlocal_terms = {leaf: Functional.of(leaf.value, laws.setting) for leaf in leaves}
        divisors, diffusivities = divisors_in_force(laws.roots), laws.diffusivities
        self.divisors = Terms(divisors + diffusivities, frame)
        self.undershoots = [0.0] * len(divisors) + [UNDERSHOOT] * len(diffusivities)
        self.shortfalls = [self._shortfall(*own) for own in laws.positive]

    def _shortfall(self, base: Node, condition: Condition | None) -> tuple[int, Functional]:
        """Return the unknown of something that must not be negative, and the integral of its negative part squared."""
        boundary = self.laws.problem.boundary

        def part(points: Array, normals: Array) -> Array:
            return boundary.cover(points, normals)[[own is condition for own in boundary.conditions]].any(
                axis=0
            )

        terms = Terms([ALGEBRA["min"](base, nodes.ZERO) ** 2], self.laws.setting.frame)
        return nodes.occurrences("u", [base])[0].value.unknown, Functional(
            terms, part=part if condition else None
        )

    def system(self, mesh: Mesh, degree: int, parameters: Parameters) -> System:
        facings = facings_of(self.surfaces, mesh)
        frame = self.laws.setting.frame
        return System(
            self,
            Space(mesh, frame, degree, self.is_full, self.unknowns, facings.any(axis=0), self._cut_bases),
            facings,
            parameters,
        )


class System:
    """The discrete equations on one space.

    Penalties, and what each condition does, are those of the state that was last frozen.
    """

    def __init__(self, equations: Equations, space: Space, facings: Array, parameters: Parameters):
        self.equations, self.space, self.parameters, self._facings = (
            equations,
            space,
            dict(parameters),
            facings,
        )
        self.border, self.is_linear = equations.border, equations.laws.is_linear
        self._shapes = (
            (len(space.volumes), space.unknowns, space.cell_size),
            (len(space.sides) + 1, space.unknowns, space.slot_size),
        )
        self._ends = np.cumsum([np.prod(shape) for shape in self._shapes]).tolist()
        self.size = int(self._ends[-1]) + self.border.size

    def parts(self, state: Array) -> tuple[Array, Array, Array]:
        """Views of the cells', the slots' and the border's parts of a state, or of each of a stack of them."""
        leading, (first, second) = state.shape[:-1], self._ends
        return (
            state[..., :first].reshape(*leading, *self._shapes[0]),
            state[..., first:second].reshape(*leading, *self._shapes[1]),
            state[..., second:],
        )

    def state_of(self, on_cells: Array, on_border: Array | float = 0.0) -> Array:
        """Return the state that has these coefficients on the cells, and the mean of their traces on each slot."""
        state, space = np.zeros(self.size), self.space
        own, on_slots, border = self.parts(state)
        own[:, : on_cells.shape[1]], border[:] = on_cells, on_border
        for batch in space.batches:
            traces = (own[batch.cells] @ transposed(batch.traces)).reshape(
                len(batch.cells), space.unknowns, -1, space.slot_size
            )
            np.add.at(on_slots, batch.halves // 2, traces.swapaxes(1, 2))
        on_slots[:-1] /= 2 - space.is_parted[space.slot_faces, None, None]
        return state

    @cached_property
    def batches(self) -> list[BatchTerms]:
        equations, space, found = self.equations, self.space, []
        for batch in space.batches:
            own = self.border.boundary, equations.conditions, equations.fluxes
            walls = WallTerms(space, batch, *own) if batch.wall else None
            found.append(BatchTerms(space, batch, equations.inside, walls, equations.is_lifted))
        return found

    @cached_property
    def places(self) -> Array:
        """(cells, 2): each one's batch, and its row there."""
        rows = [
            np.column_stack([0 * own.cells + i, np.arange(len(own.cells))])
            for i, own in enumerate(self.space.batches)
        ]
        return self.space.by_cell(rows)

    @cached_property
    def plates(self) -> list[Plate]:
        first = self.equations.laws.count
        return [Plate(self.space, j, first + i) for i, j in enumerate(self.equations.plates)]

    @cached_property
    def joins(self) -> list[Join]:
        surfaces, found = self.equations.surfaces, []
        for face in np.flatnonzero(self.space.is_parted).tolist():
            own = [
                (surface, way) for surface, way in zip(surfaces, self._facings[:, face], strict=True) if way
            ]
            found.append(Join(self.space, self.equations.laws, face, own))
        return found

    @cached_property
    def nonlocal_terms(self) -> dict[Node, Quadrature]:
        return {leaf: own.on(self.space, self.batches) for leaf, own in self.equations.nonlocal_terms.items()}

    @cached_property
    def shortfalls(self) -> list[tuple[int, Quadrature]]:
        return [(j, own.on(self.space, self.batches)) for j, own in self.equations.shortfalls]

    def parameters_of(self, state: Array) -> Parameters:
        """Return the system's parameters, the unknowns of the border, and the value of each nonlocal term with any
        nudge.
        """
        on_cells, _, border = self.parts(state)
        found = self.parameters | dict(
            enumerate(np.moveaxis(border, -1, 0)[..., None, None] if state.ndim > 1 else border)
        )
        for leaf, own in self.nonlocal_terms.items():
            found[leaf] = own.value(on_cells, found) + found.get(leaf, 0.0)
        return found

    def slopes_of(self, functional: Quadrature, state: Array) -> Array:
        found = np.zeros(self.size)
        self.parts(found)[0][:] = functional.slopes(self.parts(state)[0], self.parameters_of(state))
        return found

    def nudged(self, leaf: Node, state: Array) -> Array:
        """The residual's derivative by the value of a nonlocal term."""
        self.parameters[leaf] = 1j * STEP
        found = self.residual(state + 0j).imag / STEP
        del self.parameters[leaf]
        return found

    def set_rate(self, rate: Array, wall_rates: Sequence[Array] = ()) -> None:
        """Take the derivative in time of the states that are given next, and that of their `wall_steps`."""
        on_cells, on_slots, _ = self.parts(rate)
        for terms in self.batches:
            terms.rate = None
            if self.equations.has_rates_on_faces:
                terms.rate = terms.local(on_cells, on_slots)
            else:
                terms.rate = Local(
                    terms.batch, terms.is_lifted, on_cells[..., terms.batch.cells, :, :], None, None, None
                )
        for terms, own in zip(self._held, wall_rates, strict=False):
            assert terms.rate and terms.walls
            terms.rate.gradients[..., terms.walls.wall.rows, :, :, :] += terms.walls.lifted(own)

    @property
    def _held(self) -> list[BatchTerms]:
        return [terms for terms in self.batches if terms.walls and terms.walls.has_steps]

    def wall_steps(self, state: Array) -> list[Array]:
        """Return the steps from the cells' values to those that walls hold, for each batch that has any."""
        parameters, (on_cells, on_slots, _) = self.parameters_of(state), self.parts(state)
        return [terms.stepped(terms.local(on_cells, on_slots), parameters).steps for terms in self._held]

    def locals_of(self, state: Array) -> list[Local]:
        parameters, (on_cells, on_slots, _) = self.parameters_of(state), self.parts(state)
        return [terms.stepped(terms.local(on_cells, on_slots), parameters) for terms in self.batches]

    def freeze(self, state: Array) -> None:
        """Choose the penalties, and what each condition does, from the coefficients at a state."""
        equations, parameters = self.equations, self.parameters_of(state)
        locals_ = [terms.local(*self.parts(state)[:2]) for terms in self.batches]
        slopes = [
            terms.slopes(own.jets, parameters) for terms, own in zip(self.batches, locals_, strict=True)
        ]
        self.coefficients = Coefficients.of(self.space, slopes)
        if equations.may_form_shocks:
            self.coefficients, self.fastest_wave = self.coefficients.with_waves(
                self.space, parameters[SHIFT.value]
            )
        kinds = equations.orders, equations.vectors
        self.penalties = Penalties(self.space, self.coefficients, *kinds, equations.is_differentiated)
        sizes = np.abs(self.parts(state)[0][:, :, 0]).max(axis=0)
        for terms, local in zip(self.batches, locals_, strict=True):
            terms.set_penalties(self.penalties.by_half * equations.is_lifted)
            if terms.walls:
                terms.walls.freeze(terms.walls.jets(local.within), parameters, self.penalties, *kinds, sizes)
                if terms.walls.has_steps and not self.is_linear:
                    terms.walls.take_stiffer_side(terms.walls.jets(local.within), parameters)
        for plate in self.plates:
            plate.freeze(self.batches, slopes)
        for join in self.joins:
            join.freeze(self.penalties)

    def divisor_signs(self, state: Array) -> Array:
        """Count the points at which each divisor and diffusivity is negative, and those at which it is positive."""
        divisors, parameters = self.equations.divisors, self.parameters_of(state)
        by_batch = [
            divisors.values(data, terms.local(*self.parts(state)[:2]).jets, parameters)
            for terms, data in zip(self.batches, self._divisor_data, strict=True)
        ]
        values = (np.concatenate(own, axis=None) for own in zip(*by_batch, strict=True))
        pairs = zip(values, self.equations.undershoots, strict=True)
        counts = [[(own < -share * own.max(initial=0)).sum(), (own > 0).sum()] for own, share in pairs]
        return np.reshape(counts, (-1, 2))

    @cached_property
    def _divisor_data(self) -> list[list[Array]]:
        return [self.equations.divisors.data(batch.points) for batch in self.space.batches]

    def local_residuals(self, state: Array, locals_: Sequence[Local]) -> Iterator[Residual]:
        parameters = self.parameters_of(state)
        for terms, local in zip(self.batches, locals_, strict=True):
            found = terms.residual(local, parameters, self.is_linear)
            for plate in self.plates:
                plate.add_residual(terms, local, found.on_cells, found.on_slots)
            yield found

    def join_rows(self, join: Join, state: Array, locals_: Sequence[Local]) -> list:
        sides = [(locals_[batch], row) for batch, row in self.places[join.cells].tolist()]
        return list(join.rows(sides, self.parameters_of(state)))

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
            by_slot = own.on_slots.reshape(*own.on_slots.shape[:-1], -1, space.slot_size)
            on_halves[..., batch.halves, :, :] = by_slot.swapaxes(-3, -2)
        on_slots[..., :-1, :, :] = on_halves[..., :-2:2, :, :] + on_halves[..., 1:-2:2, :, :]
        for join in self.joins:
            join.change_residual(on_slots, self.join_rows(join, state, locals_))
        if self.border.size:
            on_border[:] = self._border_values(state)
        if self.border.loads:
            found += self.parts(state)[2][-self.border.loads :] @ self._loads(self._border_rows(state))
        return found

    def blocks(self, state: Array) -> Iterator[tuple[Batch, Array]]:
        """Each batch with its cells' parts of the Jacobian."""
        parameters, locals_ = self.parameters_of(state), self.locals_of(state)
        joins = defaultdict(list)
        for join in self.joins:
            rows = self.join_rows(join, state, locals_)
            for side, (batch, row) in enumerate(self.places[join.cells].tolist()):
                joins[batch].append((join, row, side, rows))
        for i, (terms, local) in enumerate(zip(self.batches, locals_, strict=True)):
            clock.check()
            matrices = terms.jacobian(local, parameters)
            for plate in self.plates:
                plate.add_jacobian(terms, matrices)
            for join, row, side, rows in joins[i]:
                join.change_jacobian(matrices[row], terms, local, row, side, rows)
            yield terms.batch, matrices

    def inverse(self, state: Array) -> Inverse:
        """Freeze a state, and return the inverse of the Jacobian there."""
        self.freeze(state)
        return self.factored(state, self.blocks(state))

    def factored(self, state: Array, blocks: Iterator[tuple[Batch, Array]]) -> Inverse:
        """Factorise the cells' matrices, and border them with the rows and columns at a state."""
        if not ((border := self.border).size or self.nonlocal_terms):
            none = np.zeros((0, self.size))
            return Inverse(self.parts, Factor(self.space, blocks), none, none)
        pins, springs = self._pins(), list[float]()
        factor = Factor(self.space, self._pinned(blocks, pins, springs))
        on_pins = np.zeros((len(pins), self.size))
        self.parts(on_pins)[0][(np.arange(len(pins)), *pins.T)] = 1.0
        rows = self._border_rows(state)
        steps = HUGE * np.eye(border.size - border.loads, self.size, self.size - border.size)
        here = self.residual(state) if len(steps) else 0.0
        columns = [(self.residual(state + step) - here) / HUGE for step in steps]
        columns += [*self._loads(rows), *(-on_pins * np.array(springs)[:, None])]
        columns += [self.nudged(leaf, state) for leaf in self.nonlocal_terms]
        rows = np.vstack(
            [rows, on_pins, *(self.slopes_of(own, state) for own in self.nonlocal_terms.values())]
        )
        return Inverse(self.parts, factor, rows, np.array(columns), len(self.nonlocal_terms))

    def _pins(self) -> Array:
        """(k, 3): the largest cell, each unknown, and each of the polynomials of degree up to one."""
        unknowns, polynomials = np.indices((self.equations.laws.count, 1 + self.space.dim)).reshape(2, -1)
        return np.column_stack([np.full(len(unknowns), self.space.volumes.argmax()), unknowns, polynomials])

    def _pinned(
        self, blocks: Iterator[tuple[Batch, Array]], pins: Array, springs: list[float]
    ) -> Iterator[tuple[Batch, Array]]:
        """Yield the cells' matrices with those coefficients held by springs, whose stiffnesses are put in a list."""
        cell, unknowns, polynomials = pins[0, 0], pins[:, 1], pins[:, 2]
        for batch, matrices in blocks:
            for row in np.flatnonzero(batch.cells == cell):
                diagonal = row, unknowns, polynomials, unknowns, polynomials
                springs += np.abs(matrices[diagonal]).tolist()
                matrices[diagonal] += springs
            yield batch, matrices

    @cached_property
    def _point_conditions(self) -> list[Quadrature]:
        return [own.on(self.space, self.batches) for own in self.equations.at_points]

    @cached_property
    def _mode_rows(self) -> Array:
        """The mean of a state times each free mode."""
        modes, setting = self.border.modes, self.equations.laws.setting
        found = np.zeros((len(modes), self.size))
        if len(modes):
            shapes = self.space.projected(
                lambda points: modes @ np.vstack([np.ones(len(points)), points.T]) * setting.density(points)
            )
            self.parts(found)[0][:, :, : modes.shape[1]] = (
                np.moveaxis(shapes, 0, 1) * self.space.volumes[:, None, None]
            )
        return found

    def _border_values(self, state: Array) -> Array:
        """Return the values of the border's conditions, for a state or for each of a stack of them."""
        on_cells, parameters = self.parts(state)[0], self.parameters_of(state)
        at_points = (own.value(on_cells, parameters)[..., 0] for own in self._point_conditions)
        return np.concatenate([state @ self._mode_rows.T, *at_points], axis=-1)

    def _border_rows(self, state: Array) -> Array:
        """Return their derivatives by a state."""
        return np.vstack([self._mode_rows, *(self.slopes_of(own, state) for own in self._point_conditions)])

    def _loads(self, rows: Array) -> Array:
        """The last columns. A load does work on what its condition holds, or for a curvature on the value."""
        count = self.border.loads
        found = rows[len(rows) - count :].copy()
        for load, own in zip(found[::-1], self.equations.at_points[::-1], strict=False):
            (_, (j, axes)), *_ = own.terms.keys
            if len(axes) > 1:
                cells = self.space.mesh.atlas.locate(own.point[None], OFF_FACE)[0]
                load[:] = 0
                self.parts(load)[0][cells[0], j] = self.space.table(cells, own.point[None, None])[0, 0]
        return found
