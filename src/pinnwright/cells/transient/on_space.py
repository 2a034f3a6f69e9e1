"""The method of lines on cells: the steady system with a rate, its mass matrix, and the factors of K + γM."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.assembly import BatchTerms
from pinnwright.cells.basis import exponents
from pinnwright.cells.batches import transposed
from pinnwright.cells.factor import Factor, Inverse
from pinnwright.cells.resonance import fed_at_joins, fed_at_walls, feedback
from pinnwright.cells.sizes import is_negative
from pinnwright.cells.system import System
from pinnwright.cells.terms import DIRECTIONS, Parameters
from pinnwright.cells.transient.lines import Lines
from pinnwright.cells.transient.motion import Motion
from pinnwright.cells.transient.radau import Solve, Step
from pinnwright.language import nodes
from pinnwright.language.nodes import Node
from pinnwright.language.perturbations import Directions
from pinnwright.problem.law import MOTION, PACE, SHIFT, TIME, VISCOSITY

SAMPLES = 6  # points of each cell
# An iteration takes as long as a factorisation would for this many operations: by the bytes that it reads, and besides.
FLOPS_PER_BYTE, ITERATION_FLOPS = 1.5, 2e7


def _mass(terms: BatchTerms, capacities: dict[tuple[int, int], Array]) -> Array:
    """(cells, laws, m, unknowns, m), from the capacity of some laws for some unknowns at the cells' points."""
    space, batch = terms.space, terms.batch
    found = np.zeros((len(batch.cells), *(space.unknowns, space.cell_size) * 2))
    for (e, j), capacity in capacities.items():
        weighted = np.where(np.isfinite(capacity), capacity, 0.0) * terms.volumes[:, None]
        if capacity.shape[1] == 1:
            found[:, e, :, j] = weighted[..., None] * np.eye(space.cell_size)
        else:
            found[:, e, :, j] = (transposed(batch.values) * (weighted * batch.shares)[:, None]) @ batch.values
    return found


class OnSpace(Lines):
    """The semi-discrete equations on cells.

    If shocks may form, the viscosity is `shock_width` times the speed of the fastest wave. A stored quantity is
    bounded, and at a front no polynomial may have its moments. So degree k of p gets a further capacity, of the cell's
    mean one times aim^(1 - k/p). That conserves as before, and changes a solution whose highest degree is within the
    aim by about the aim.
    """

    def __init__(self, system: System, aim: float, shock_width: float):
        degrees = exponents(system.space.degree, system.space.dim).sum(axis=1)
        self._profile = aim ** (1 - degrees / system.space.degree) * (degrees > 0)
        self.shock_width = shock_width
        self._remembered: Array = 0.0  # what the gradients at the start of a step have beyond its state's own
        self.is_linear = system.is_linear and not system.equations.nonlocal_terms
        self.system, self.size, laws = system, system.size, system.equations.laws.at_rest
        self.shares, self.groups = system.space.shares, laws.setting.groups
        # A condition that holds a rate has a step with a rate, and the rate of that step enters the fluxes.
        self.is_linear_in_the_shift = not system.equations.has_rates_on_faces
        self.roots = laws.roots + [own.node for own in laws.conditions]
        self.stored = [law.storage for law in laws.laws]
        flops, memory = system.space.costs
        self.flops = flops
        self.renewal_cost = 1 + flops / (FLOPS_PER_BYTE * memory + ITERATION_FLOPS)
        self.factor_work = np.inf if system.border.size or system.equations.nonlocal_terms else flops

    @property
    def motion(self) -> Motion | None:  # type: ignore[override]
        return self.system.parameters.get(MOTION)

    def on_cells(self, states: Array) -> Array:
        return self.system.on_cells(states)

    def samples(self, states: Array) -> tuple[Array, Array]:
        space, own, places, found = self.system.space, np.moveaxis(self.on_cells(states), 0, 1), [], []
        for batch in space.batches:
            some = slice(None, None, 1 + batch.points.shape[1] // SAMPLES)
            tables = [(batch.cells, batch.points[:, some], batch.values[..., some, :])]
            if wall := batch.wall:
                tables.append((batch.cells[wall.rows], wall.points, wall.values))
            for cells, points, values in tables:
                places.append(points.reshape(-1, space.dim))
                at_points = np.einsum("...sjm,...nm->s...nj", own[cells], values, optimize=True)
                found.append(at_points.reshape(len(states), -1, space.unknowns))
        values, parameters = np.concatenate(found, axis=1), self.system.parameters_of(states)
        further = (
            np.broadcast_to(parameters[leaf][..., 0], values.shape[:2]) for leaf in self.further_unknowns
        )
        return space.frame.to_user(np.concatenate(places)), np.dstack([values, *further])

    @property
    def further_unknowns(self) -> dict[Node, Node]:
        leaves = enumerate(self.system.nonlocal_terms, self.system.space.unknowns)
        return {leaf: nodes.unknown((), number) for number, leaf in leaves}

    def is_negative(self, step: Step, allowed: Array) -> bool:
        return is_negative(self.system, step.end, allowed)

    def steepest(self, state: Array) -> Array:
        """Return about the largest slope of each of the user's unknowns, or zero if nothing carries it."""
        slopes = [
            np.linalg.norm(own.gradients, axis=3).max(axis=(0, 2)) for own in self.system.locals_of(state)
        ]
        return (np.max(slopes, axis=0) * self.system.equations.is_carried)[: len(self.groups)]

    def held_steps(self, state: Array) -> Array:
        """For each of the user's unknowns, the largest step from the cells' values to those that walls hold."""
        steps = [np.abs(own).max(axis=(0, 1))[: len(self.groups)] for own in self.system.wall_steps(state)]
        return np.nan_to_num(np.max(steps, axis=0, initial=0.0), posinf=0)

    def move_to(self, rate: Array, time: Array, of_gradients: Array = None) -> System:
        self.system.parameters[TIME.value] = time
        self.system.set_rate(rate, of_gradients)
        return self.system

    def _at_stages(
        self,
        function: Callable[[Array], Array],
        step: Step,
        directions: Directions | None,
        of_gradients: Array = None,
    ) -> Array:
        """Return a function of the states, each of which is at its own time and rate."""
        system, states, rates, times = self.system, step.states, step.rates, step.times
        if system.takes_stacks:
            system.parameters |= {DIRECTIONS: directions.stacked(3)} if directions else {}
            self.move_to(rates, times[:, None, None], of_gradients)
            found = function(states)
        else:
            each = []
            for index in np.ndindex(states.shape[:-1]):
                system.parameters |= {DIRECTIONS: directions.picked(index[0])} if directions else {}
                self.move_to(
                    rates[index], times[index[-1]], None if of_gradients is None else of_gradients[index]
                )
                each.append(function(states[index]))
            found = np.reshape(each, states.shape[:-1] + each[0].shape)
        system.parameters.pop(DIRECTIONS, None)
        self.move_to(rates.real.reshape(-1, self.size)[-1], times[-1])
        return found

    def residuals(self, step: Step, directions: Directions | None = None) -> Array:
        """Return the stages' residuals. The rate of a slope is the difference of the lifted gradients."""
        system, of_gradients = self.system, None
        if system.equations.has_rates_on_faces:
            first = self.gradients_at(step.start)[..., None, :, :, :, :]
            changes = self._at_stages(system.gradients, step, directions) - first
            of_gradients = np.einsum("ij,...jcudq->...icudq", step.derivative, changes)
        found = self._at_stages(system.residual, step, directions, of_gradients)
        if system.equations.storages:
            padding = self._padding * self.on_cells(step.rates)
            self.on_cells(found)[:] += self._stored_rates(step, directions) + padding
        return found

    def gradients_at(self, start: Array) -> Array:
        """Return the gradients that the next step starts from."""
        return self.system.gradients(start, has_steps=False) + self._remembered

    def remember(self, start: Array, gradients: Array) -> None:
        """Let the next step start from some gradients, which may not be its state's own.

        A law may store a slope, as a soil's pores store div(U). Its pressure would magnify any slight change in that.
        """
        self._remembered = gradients - self.system.gradients(start, has_steps=False)

    def go_on_from(self, step: Step) -> None:
        if self.system.equations.has_rates_on_faces:
            self.remember(step.end, self.move_to(step.rates[-1], step.times[-1]).gradients(step.end))

    def _stored_rates(self, step: Step, directions: Directions | None) -> Array:
        """(..., stages, cells, laws, m): the moments of the stored quantities' differences."""
        parameters: dict[object, Array] = {DIRECTIONS: directions.stacked(3)} if directions else {}
        if self.motion:
            times = np.append(self.motion.start, step.times)[:, None, None]
            parameters |= {MOTION: self.motion, TIME.value: times}
        found = self._stored(np.concatenate([step.start[..., None, :], step.states], -2), parameters)
        changes = found[..., 1:, :, :, :] - found[..., :1, :, :, :]
        return np.einsum("ij,...jcem->...icem", step.derivative, changes)

    def _stored(self, states: Array, parameters: Parameters) -> Array:
        """(..., cells, laws, m): the moments of the stored quantities."""
        on_cells, storages = self.on_cells(states), self.system.equations.storages
        found = np.empty_like(on_cells)
        for terms in self.system.batches:
            batch, local = terms.batch, terms.unlifted(on_cells)
            stored = np.zeros((*local.coefficients.shape[:-1], batch.shares.shape[1]), states.dtype)
            for e, own in enumerate(terms.values(local.jets, parameters, storages)):
                stored[..., e, :] = own
            found[..., batch.cells, :, :] = batch.moments(stored) * terms.volumes[:, None, None]
        return found

    def _stored_slopes(self, state: Array) -> Iterator[tuple[BatchTerms, dict[tuple[int, int], Array]]]:
        """Yield each batch with the slopes of the laws' stored quantities by the unknowns, at its points."""
        system, storages = self.system, self.system.equations.storages
        for terms in system.batches:
            jets = terms.unlifted(self.on_cells(state)).jets
            slopes = terms.slopes(jets, system.parameters, storages) if storages else {}
            yield terms, {(e, j): own for (e, (j, _)), own in slopes.items()}

    def linearise(self, state: Array, rate: Array, time: float, shift: float) -> None:
        system, self._state, self._shift = self.move_to(rate, time), state, shift
        self._blocks = self.masses = list[Array]()  # before the next are made
        system.parameters |= {SHIFT.value: shift, PACE.value: shift, VISCOSITY.value: 0.0}
        system.freeze(state)
        if self.shock_width:
            system.parameters[VISCOSITY.value] = self.shock_width * system.fastest_wave
            system.freeze(state)
        self.magnitudes = system.coefficients.magnitudes.copy()
        for leaf, own in system.nonlocal_terms.items():
            driven = np.abs(self.on_cells(system.nudged(leaf, state))[..., 0]).sum(axis=0)
            read = own.magnitudes(self.on_cells(state), system.parameters_of(state))
            self.magnitudes += np.outer(driven / system.space.volumes.sum(), read)
        if system.equations.storages:
            means = system.space.by_cell([own[:, :, 0, :, 0] for own in self._stored_masses(state)])
            self._padding = np.abs(means.diagonal(axis1=1, axis2=2))[..., None] * self._profile
        self._blocks, self.masses = self._matrices(state)

    def _matrices(self, state: Array) -> tuple[list[Array], list[Array]]:
        """Assemble K + γM and M, by batch. Mostly M is in the cells alone, and else a second shift gives it."""
        system, equations, locals_ = self.system, self.system.equations, self.system.locals_of(state)
        blocks, masses = [matrices for _, matrices in system.blocks(state, locals_)], []
        if equations.has_rates_on_faces:
            self._set_shift(state, 2 * self._shift)
            pairs = zip(blocks, system.blocks(state), strict=True)
            masses = [(second - first) / self._shift for first, (_, second) in pairs]
            self._set_shift(state, self._shift)
        else:
            parameters = system.parameters_of(state)
            for terms, local in zip(system.batches, locals_, strict=True):
                own = terms.values(local.jets, parameters, equations.capacities)
                masses.append(_mass(terms, dict(zip(equations.stored, own, strict=True))))
        if equations.storages:
            j, k = np.indices(self._padding.shape[1:])
            for batch, block, mass in zip(system.space.batches, blocks, masses, strict=True):
                block[:, j, k, j, k] += self._shift * self._padding[batch.cells]
                mass[:, j, k, j, k] += self._padding[batch.cells]
        return blocks, masses

    def _set_shift(self, state: Array, shift: float) -> None:
        self.system.parameters[SHIFT.value] = shift
        for walls, jets in self.system.on_walls(state):
            walls.slopes = walls.condition_slopes(jets, self.system.parameters_of(state))

    def coupled_inverse(self, step: Step) -> Solve:
        """Return the inverse of the Jacobian of all the stages.

        Its block (i, j) is δᵢⱼ Kᵢ + Dᵢⱼ M, where M is that of stage j for a stored quantity, and else of stage i.
        """
        space, count, derivative = self.system.space, len(step.increments), step.derivative
        found: list[Array] = []
        for i, (state, rate, time) in enumerate(zip(step.states, step.rates, step.times, strict=True)):
            self.move_to(rate, time)
            blocks, masses = self._matrices(state)
            found = found or [np.zeros((len(own), *(count, *own.shape[1:3]) * 2)) for own in blocks]
            factors = derivative[i] - self._shift * (np.arange(count) == i)
            of_stored = self._stored_masses(state)
            for whole, block, mass, stored in zip(found, blocks, masses, of_stored, strict=True):
                size, m = mass.shape[2], space.cell_size
                whole[:, i, :, :, i] += block
                whole[:, i, :, :size, :, :, :size] += mass[:, :, :, None] * factors[:, None, None]
                whole[:, i, :, :m, :, :, :m] -= stored[:, :, :, None] * derivative[i, :, None, None]
                whole[:, :, :, :m, i, :, :m] += stored[:, None] * derivative[:, i, None, None, None, None]
        merged = (own.reshape(len(own), *(count * space.unknowns, own.shape[3]) * 2) for own in found)
        return Factor(space, zip(space.batches, merged, strict=True), count)

    def amounts(self, state: Array, time: float) -> Array:
        """Return the integral of each law's stored quantity at the start of a step, by the cells' own rule."""
        return self._stored(state, self.system.parameters | {TIME.value: time})[..., 0].sum(axis=0)

    def capacities(self, state: Array) -> Array:
        """Return the (cells, laws, points) slope of each law's stored quantity by its own unknown; or zero."""
        space, parts = self.system.space, []
        for terms, slopes in self._stored_slopes(state):
            zeros = np.zeros(terms.batch.shares.shape)
            parts.append(np.stack([zeros + slopes.get((e, e), 0.0) for e in range(space.unknowns)], axis=1))
        return space.by_cell(parts)

    def _stored_masses(self, state: Array) -> list[Array]:
        """Return the part of M that the stored quantities have, by batch."""
        return [_mass(terms, slopes) for terms, slopes in self._stored_slopes(state)]

    def inverse(self, shift: complex) -> Inverse:
        more = shift - self._shift if shift.imag else shift.real - self._shift

        def shifted(block: Array, mass: Array) -> Array:
            found, size = block.astype(type(more)), mass.shape[2]
            found[:, :, :size, :, :size] += more * mass
            return found

        blocks = zip(self.system.space.batches, map(shifted, self._blocks, self.masses), strict=True)
        return self.system.factored(self._state, blocks, more)

    def mass_times(self, on_cells: Array) -> Array:
        """Return the product of M with a state, of which it must need only these coefficients on the cells."""
        found = np.zeros(self.size)
        for batch, mass in zip(self.system.space.batches, self.masses, strict=True):
            self.on_cells(found)[batch.cells] = np.einsum("cemjk,cjk->cem", mass, on_cells[batch.cells])
        return found

    def symbols(self, waves: Array) -> tuple[Array, Array]:
        system, count = self.system, self.system.equations.laws.count
        both = np.zeros((2, len(self.shares), len(waves), count, count), complex)
        parameters = system.parameters_of(self._state)
        for terms, local in system.unstepped(self._state):
            for found, shift in zip(both, (0.0, self._shift), strict=True):
                slopes = terms.slopes(local.jets, {**parameters, SHIFT.value: shift})
                for (row, (j, axes)), slope in slopes.items():
                    e, part = divmod(row, 1 + system.space.dim)
                    every = [part - 1, *axes] if part else list(axes)
                    means = (slope * terms.batch.shares).sum(axis=1) * (-1 if part else 1)
                    found[terms.batch.cells, :, e, j] += means[:, None] * (1j * waves[:, every]).prod(axis=1)
        stiffness, mass = both[0], (both[1] - both[0]) / self._shift
        if system.equations.nonlocal_terms:
            stiffness[:, 0] += feedback(system, self._state)  # It counts with the longest wave.
        return stiffness, mass

    def fed(self) -> Array:
        system, state = self.system, self._state
        with system.given({SHIFT.value: 0.0}):
            at_walls = fed_at_walls(system, state, system.parameters_of(state))
            return np.maximum(at_walls, fed_at_joins(system, state))
