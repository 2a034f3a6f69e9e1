"""Faces on which a condition lets the solution jump, or a sheet of source lies.

Each side of such a face has its own slots. The first side's rows say that the fluxes balance, and the second's that the
values agree. A condition takes the place of one or the other. Slopes in it are those that give the conserved flux.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial as bound
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.assembly import BatchTerms, Local
from pinnwright.cells.mesh import Mesh
from pinnwright.cells.penalties import Penalties
from pinnwright.cells.space import Space
from pinnwright.cells.terms import Parameters, Terms
from pinnwright.language import nodes
from pinnwright.language.calculus import derivative
from pinnwright.language.nodes import Partial
from pinnwright.problem.balance_law import BalanceLaws
from pinnwright.problem.contacts import Contact
from pinnwright.problem.inner import ASIDE, InnerSurface
from pinnwright.problem.law import TIME


class JumpSurface(NamedTuple):
    """An inner surface with its condition, or with the strength of its source in one law."""

    place: InnerSurface
    contact: Contact | None = None
    law: int = 0
    strength: Terms | None = None


def surfaces_of(laws: BalanceLaws) -> list[JumpSurface]:
    setting = laws.setting
    found = [JumpSurface(InnerSurface(own.surface.test, setting), own) for own in laws.problem.contacts]
    for e, law in enumerate(laws.laws):
        for strength, level in law.sheets:
            slope = nodes.add(derivative(level, axis) ** 2 for axis in range(setting.dim)) ** 0.5
            place = InnerSurface(nodes.compare("==", level), setting)
            found.append(JumpSurface(place, None, e, Terms([strength / slope], setting.frame)))
    return found


def facings_of(surfaces: Sequence[JumpSurface], mesh: Mesh) -> Array:
    """(surfaces, faces): 1 where a face lies on a surface and faces as it does, -1 for the other way, and else 0."""
    found = np.zeros((len(surfaces), len(mesh.sides)))
    for own, surface in zip(found, surfaces if mesh.is_interface.any() else (), strict=False):
        own[mesh.is_interface] = surface.place.facing(*mesh.faces.middles(mesh.is_interface))
    return found


class _Row(NamedTuple):
    """A term of one unknown's rows on a side's slots: its values at the points, and its slopes on each side."""

    unknown: int
    side: int
    values: Array
    slopes: tuple[list[tuple[Partial, Array]], ...]
    ties_slots: bool = False  # whether it only makes the two sides' slots agree, used or not


class Join:
    """One parted face."""

    def __init__(
        self, space: Space, laws: BalanceLaws, face: int, surfaces: Sequence[JumpSurface], ways: Array
    ):
        """`ways` tells how it faces on each of the `surfaces`, as `facings_of` does."""
        self.space, self.laws = space, laws
        self.surfaces = [(surface, way) for surface, way in zip(surfaces, ways, strict=True) if way]
        faces = np.array([face])
        self.points, self.weights, self.normals, self.basis = (own[0] for own in space.face_table(faces))
        self.unit_normals = space.mesh.faces.padded(faces)[2][0]
        self.cells = space.mesh.sides[face]
        self.slots = [space.slots_of(faces, side)[0] for side in (0, 1)]
        self.places = space.places[self.cells].tolist()
        # For the cell on each side, the places of each side's slots among its own.
        self._columns = [[self._among(i, row, slots) for slots in self.slots] for i, row in self.places]
        self.tables = space.table(self.cells, np.array([self.points] * 2))
        self.tests = (self.basis * self.weights[:, None]).T
        self.replaced = [self._reduced(s.contact.replaces) for s, _ in self.surfaces if s.contact]
        self._scales: dict[Contact, float] = {}

    def _reduced(self, derivative: tuple[int, int]) -> tuple[int, int]:
        """The unknown of the laws whose value or slope is some derivative along the first axis."""
        j, axes = self._of_laws(Partial(derivative[0], (0,) * derivative[1]))
        return j, len(axes)

    def _of_laws(self, partial: Partial) -> Partial:
        leaf = nodes.unknown(partial.axes, partial.unknown)
        return self.laws.reductions.get(leaf, leaf).value

    def freeze(self, penalties: Penalties) -> None:
        halves = [2 * slots[0] + side for side, slots in enumerate(self.slots)]
        shares = self.space.facings[halves[0]].diagonal()
        self.stiffness = penalties.coefficients.stiffness[self.cells] @ shares  # (sides, unknowns)
        self.steepness = np.nan_to_num(penalties.by_half[halves] / self.stiffness, posinf=0)
        self.penalties = np.where(penalties.by_half[halves[0]] > 0, penalties.by_half[halves[0]], 1.0)
        # An unknown with no penalty here, as one with no derivative in space, has values only in the cells.
        self.uses_slots, self._scales = penalties.by_half[halves] > 0, {}

    def _among(self, batch: int, row: int, slots: Array) -> Array:
        first = int(np.argmax(self.space.batches[batch].halves[row] // 2 == slots[0]))
        return np.arange(self.space.slot_size * first, self.space.slot_size * (first + len(slots)))

    def _jets(self, local: Local, side: int, partial: Partial, of_slots: bool = False) -> Array:
        j, axes = partial = self._of_laws(partial)
        if local.rate and j < 0:
            return self._jets(local.rate, side, Partial(~j, axes))
        row, own = self.places[side][1], self._columns[side][side]
        if not axes and (of_slots or self.uses_slots[side, j]):
            return self.basis @ local.on_slots[row, j, own]
        series = local.series(partial)[row]
        found = self.tables[side][:, : len(series)] @ series
        return found + self._from_jump(side, partial) @ local.jumps[row, j, own] if axes else found

    def _from_jump(self, side: int, partial: Partial) -> Array:
        """What the penalty adds to a slope."""
        j, axes = partial
        factor = (1 - 2 * side) * self.steepness[side, j] * (len(axes) == 1)
        return factor * self.normals[:, axes[0], None] * self.basis

    def rows(self, locals_: Sequence[Local], parameters: Parameters) -> Iterator[_Row]:
        """Yield the join's rows, for a function that is given on every batch."""
        states = [bound(self._jets, locals_[batch], side) for side, (batch, _) in enumerate(self.places)]
        for j in range(self.space.unknowns):
            if (j, 0) not in self.replaced:
                value, factor = Partial(j, ()), self.penalties[j]
                jump = states[1](value, of_slots=True) - states[0](value, of_slots=True)
                yield _Row(j, 1, factor * jump, ([(value, -factor)], [(value, factor)]), ties_slots=True)
        for (_, contact, law, strength), way in self.surfaces:
            if contact:
                yield self._condition(contact, int(way), states, parameters.get(TIME.value))
            elif strength:
                arguments = strength.data(self.points[None]), lambda p: states[0](p)[None], parameters
                slopes = [(p, own[0]) for (_, p), own in strength.slopes(*arguments).items()]
                yield _Row(law, 0, strength.values(*arguments)[0][0], (slopes, []))

    def _condition(self, contact: Contact, way: int, states: Sequence, time: float | None) -> _Row:
        step = way * (ASIDE + self.space.frame.clearance) * self.unit_normals
        places = [self.points, self.points - step, self.points + step]
        if time is not None:
            places = [np.column_stack([own, np.full(len(own), time)]) for own in places]
        points, *sides = places
        terms, target = contact.linearised(points, way * self.normals, sides, states[::way])
        slopes = tuple([(Partial(j, axes), c) for j, axes, c in own] for own in terms[::way])
        values = sum(c * state(p) for own, state in zip(slopes, states, strict=True) for p, c in own) - target
        j, order = self._reduced(contact.replaces)
        if contact not in self._scales:  # so that its rows are as large as those that they replace
            steepness = self.steepness.max() or 1.0
            size = sum(np.abs(c).mean() * steepness ** len(p.axes) for own in slopes for p, c in own)
            self._scales[contact] = self.penalties[j] / (size or 1.0)
        scale = self._scales[contact]
        slopes = tuple([(p, scale * c) for p, c in own] for own in slopes)
        return _Row(j, 1 - min(order, 1), scale * values, slopes)

    def fed(self, rows: Iterator[_Row]) -> float:
        """The largest κ at which a exp(-κ distance) on one side, and b times that on the other, meet the rows."""
        # (power of κ, unknown, row, side, point): the factors on a and b
        found = np.zeros((2, self.space.unknowns, 2, 2, len(self.points)))
        for j in (j for j in range(self.space.unknowns) if (j, 1) not in self.replaced):
            found[1, j, 0] = self.stiffness[:, j, None]
        for j, row, _, slopes, _ in rows:
            for side, own in enumerate(slopes):
                for axes, slope in ((p.axes, c) for p, c in own if p.unknown == j and len(p.axes) < 2):
                    along = (1 - 2 * side) * self.normals[:, axes[0]] if axes else 1.0
                    found[len(axes), j, row, side] += slope * along

        def crossed(first: int, second: int) -> Array:
            upper, lower = found[first, :, 0], found[second, :, 1]
            return upper[:, 0] * lower[:, 1] - upper[:, 1] * lower[:, 0]

        determinants = np.reshape([crossed(1, 1), crossed(0, 1) + crossed(1, 0), crossed(0, 0)], (3, -1))
        distinct = np.unique(np.nan_to_num(determinants, posinf=0, neginf=0), axis=1)
        return max(float(np.roots(own).real.max(initial=0.0)) for own in distinct.T)

    def change_residual(self, on_slots: Array, rows: Iterator[_Row]) -> None:
        first, second = self.slots
        on_slots[first] += on_slots[second]
        on_slots[second] = 0
        for j, order in self.replaced:
            on_slots[first, j] *= order == 0
        for j, side, values, *_ in rows:
            moments = self.tests @ np.broadcast_to(values, len(self.points))
            on_slots[self.slots[side], j] += moments.reshape(len(first), -1)

    def change_jacobian(self, matrices: Array, terms: BatchTerms, side: int, rows: Sequence[_Row]) -> None:
        """Add the join's terms to the Jacobian of the cell on one side, which is among those of its batch."""
        matrix, places = matrices[self.places[side][1]], self.space.cell_size + np.array(self._columns[side])
        matrix[:, places[0]] += matrix[:, places[1]] if side else 0
        matrix[:, places[1]] = 0
        for j, order in self.replaced:
            matrix[j, places[0]] *= order == 0
        for j, target, _, slopes, ties_slots in rows:
            for partial, slope in slopes[side]:
                trial = self._trial(terms, side, self._of_laws(partial), ties_slots)
                matrix[j, places[target]] += np.tensordot(self.tests * slope, trial, 1)

    def _trial(self, terms: BatchTerms, side: int, partial: Partial, of_slots: bool) -> Array:
        """(points, unknowns, m + h·k): from a cell's coefficients and its slots' to a derivative on this face."""
        batch, (j, axes), m = terms.batch, partial, self.space.cell_size
        row, own = self.places[side][1], self._columns[side][side]
        found = np.zeros((len(self.points), self.space.unknowns, m + batch.traces.shape[1]))
        if not axes and (of_slots or self.uses_slots[side, j]):
            found[:, j, m + own] = self.basis
        elif not axes:
            found[:, j, :m] = self.tables[side]
        elif len(axes) > 1 or not terms.is_lifted[j]:
            found[:, j, :m] = self.tables[side] @ batch.derivative(axes)[row]
        else:
            gradient = terms.whole_gradient(row)[j, axes[0]]
            found += np.tensordot(self.tables[side][:, : len(gradient)], gradient, 1)
            found[:, j, m + own] += self._from_jump(side, partial)
            found[:, j, :m] -= self._from_jump(side, partial) @ batch.traces[row, own]
        return found
