"""What must hold at each kind of site, linearised about a state.

A state is given as *jets*, (sides, points, derivatives, unknowns): the derivatives that a relation lists, in the
user's units, as each of a site's one or two cells sees them.
"""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.nodes import Partial
from pinnwright.problem.contacts import Contact
from pinnwright.problem.coupled import Coupled
from pinnwright.problem.forms import Form, State
from pinnwright.problem.rows import Source

Axes = tuple[int, ...]


class Places(NamedTuple):
    """The points of some sites, in unit coordinates."""

    points: Array  # (sides, n, d); they differ across a periodic pair of sides
    deciding: Sequence[Array | None]  # for each side, where the tests in the data are read
    normals: Array = None
    user_normals: Array = None


class Linearised(NamedTuple):
    """coefficients · jets = target"""

    coefficients: Array  # (sides, points, rows, unknowns, derivatives)
    target: Array  # (points, rows)

    def misses(self, jets: Array) -> Array:
        return np.einsum("spruk,spku->pr", self.coefficients, jets) - self.target


class Relation(ABC):
    derivatives: list[Axes]  # the value is the first
    labels: list[str]  # of its rows
    leaders: list[int]  # for each row, the unknown that it mostly bears on
    is_flux: Sequence[bool] = ()  # for each row of a join: whether the stiffer side sets its weight
    only_means: Sequence[int] = ()  # the rows of which only the moments must vanish
    needed: Sequence[int] = ()  # the derivatives that its linearisation depends on; none if it is linear

    @abstractmethod
    def linearised(self, at: Places, jets: Array) -> Linearised:
        """A linear relation takes None for the jets."""

    def misses(self, at: Places, jets: Array) -> Array:
        return self.linearised(at, jets).misses(jets)

    def passes_a_pole(self, at: Places, jets: Array, others: Array) -> bool:
        """Whether a formula is infinite on the way from one state to another."""
        return False

    def _empty(self, at: Places, count: int) -> Linearised:
        sides, points = at.points.shape[:2]
        shape = (sides, points, len(self.labels), count, len(self.derivatives))
        return Linearised(np.zeros(shape), np.zeros(shape[1:3]))

    def _state(self, jets: Array, side: int) -> State:
        return lambda partial: jets[side, :, self.derivatives.index(partial.axes), partial.unknown]

    def _take(self, forms: Iterable[Form], nonlinear: Iterable[Partial], more: Iterable[Axes] = ()) -> None:
        """List the derivatives of these forms."""
        self.derivatives = sorted({(), *more, *(axes for form in forms for _, axes in form.partials)})
        self.needed = sorted({self.derivatives.index(axes) for _, axes in nonlinear})


def _leader(problem: Coupled, form: Form) -> int:
    is_multiplier = problem.structure.is_multiplier
    return max(
        form.jacobian, key=lambda partial: (not is_multiplier[partial.unknown], len(partial.axes))
    ).unknown


class Forms(Relation):
    """The equations, or some conditions."""

    def __init__(self, problem: Coupled, forms: Sequence[Form]):
        self.problem, self.forms = problem, forms
        self.labels, is_inside = [form.text for form in forms], forms is problem.equations
        self.leaders = (
            problem.structure.leaders.tolist() if is_inside else [_leader(problem, f) for f in forms]
        )
        self._take(forms, (partial for form in forms for partial in form.nonlinear_partials))

    def linearised(self, at: Places, jets: Array) -> Linearised:
        found = self._empty(at, self.problem.setting.count)
        for i, form in enumerate(self.forms):
            terms, found.target[:, i] = form.linearised(
                at.points[0], at.user_normals, at.deciding[0], self._state(jets, 0)
            )
            for j, axes, coefficient in terms:
                found.coefficients[0, :, i, j, self.derivatives.index(axes)] = coefficient
        return found

    def misses(self, at: Places, jets: Array) -> Array:
        where = at.points[0], at.user_normals, at.deciding[0], self._state(jets, 0)
        return np.column_stack([form.residual(*where) for form in self.forms])

    def passes_a_pole(self, at: Places, jets: Array, others: Array) -> bool:
        where = at.points[0], at.user_normals, at.deciding[0]
        for form in self.forms:
            ends = (form.denominators(*where, self._state(own, 0)) for own in (jets, others))
            if any((one * other < 0).any() for one, other in zip(*ends, strict=True)):
                return True
        return False


class Along(Relation):
    """Across a join within one material, each unknown's derivatives below its own order are continuous.

    Tractions and shear forces hold derivatives along the join too. To conserve those, their moments must agree.
    """

    def __init__(self, problem: Coupled, axis: int):
        structure, self.count = problem.structure, problem.setting.count
        orders = (structure.time_orders if axis == problem.time else structure.space_orders).tolist()
        self.rows = [Partial(j, (axis,) * r) for j, order in enumerate(orders) for r in range(order)]
        across = len(self.rows)
        if problem.bends and axis != problem.time:
            for j, order in enumerate(orders):
                every = (itertools.combinations_with_replacement(problem.space_axes, r) for r in range(order))
                self.rows += [Partial(j, axes) for axes in itertools.chain(*every) if set(axes) - {axis}]
        self.only_means = range(across, len(self.rows))
        self.derivatives = sorted({(), *(axes for _, axes in self.rows)})
        self.labels, self.leaders = ["a join of cells"] * len(self.rows), [j for j, _ in self.rows]
        self.is_flux = [2 * len(axes) >= orders[j] or structure.is_multiplier[j] for j, axes in self.rows]

    def linearised(self, at: Places, jets: Array) -> Linearised:
        found = self._empty(at, self.count)
        signs = np.array([[1.0], [-1.0]])[: len(at.points)]
        for i, (j, axes) in enumerate(self.rows):
            found.coefficients[:, :, i, j, self.derivatives.index(axes)] = signs
        return found


class Handed(Along):
    """The same at the start of a slab of time, with the end of the one before."""

    def __init__(self, problem: Coupled, before: Source):
        assert problem.time is not None
        super().__init__(problem, problem.time)
        self.before, self.labels = before, ["the start of a slab of time"] * len(self.rows)

    def targets(self, at: Places, source: Source) -> Array:
        """(..., points, rows) for any functions."""
        values = [source(axes, at.points[0], at.deciding[0]) for axes in self.derivatives]
        return np.stack([values[len(axes)][..., j, :] for j, axes in self.rows], axis=-1)

    def linearised(self, at: Places, jets: Array) -> Linearised:
        return super().linearised(at, jets)._replace(target=self.targets(at, self.before))


class Pinned(Relation):
    """Each free mode is held at one point, by its value and slopes there."""

    def __init__(self, problem: Coupled, modes: Array):
        self.modes, self.scale = modes, problem.frame.scale
        self.derivatives = [(), *((axis,) for axis in problem.space_axes)]
        self.labels = ["the choice of a free mode"] * len(modes)
        self.leaders = np.abs(modes).max(axis=2).argmax(axis=1).tolist()

    def linearised(self, at: Places, jets: Array) -> Linearised:
        found, space = self._empty(at, self.modes.shape[1]), self.modes.shape[2] - 1
        found.coefficients[..., 0] = self.modes[..., 0] + self.modes[..., 1:] @ at.points[0, 0, :space]
        found.coefficients[..., 1:] = self.modes[..., 1:] * self.scale[:space]
        return found


class Interface(Relation):
    """Between materials, all but each unknown's highest normal derivative are continuous, and each equation's flux."""

    def __init__(self, problem: Coupled):
        self.problem, self.bending = problem, problem.moments_of_bending
        orders = problem.structure.space_orders.tolist()
        bent = {j for form in self.bending for j, _ in form.jacobian}
        self.smooth = [(j, r) for j, order in enumerate(orders) for r in range(order - 1 - (j in bent))]
        terms = list(map(problem.flux_terms, problem.equations))
        self.fluxes = [own for own in terms if own]
        self.leaders = [j for j, _ in self.smooth] + [_leader(problem, form) for form in self.bending]
        self.leaders += [
            leader for leader, own in zip(problem.structure.leaders.tolist(), terms, strict=True) if own
        ]
        self.labels = ["an interface condition"] * len(self.leaders)
        self.is_flux = [2 * r >= orders[j] for j, r in self.smooth] + [True] * (
            len(self.leaders) - len(self.smooth)
        )

        self._rows = {row: i for i, row in enumerate(self.smooth)}  # by unknown and order
        for i, j in enumerate(self.leaders[len(self.smooth) :], len(self.smooth)):
            self._rows[j, orders[j] - 1 - (i < len(self.smooth) + len(self.bending))] = i

        factors = [term.coefficient for own in self.fluxes for term in own]
        forms = [*self.bending, *(term.flux for own in self.fluxes for term in own)]
        nonlinear = [
            *(p for form in factors for p in form.partials),
            *(p for f in forms for p in f.nonlinear_partials),
        ]
        if any(form.partials for form in factors):
            nonlinear += [partial for form in forms for partial in form.partials]
        normal = (
            tuple(sorted(axes))
            for _, r in self.smooth
            for axes in itertools.product(problem.space_axes, repeat=r)
        )
        in_contacts = [partial for contact in problem.contacts for partial in contact.partials]
        if not all(contact.is_linear for contact in problem.contacts):
            nonlinear += in_contacts
        self._take([*factors, *forms], nonlinear, [*normal, *(axes for _, axes in in_contacts)])

    def linearised(self, at: Places, jets: Array) -> Linearised:
        found, normals = self._empty(at, self.problem.setting.count), at.user_normals

        def add_jump(row: int, form: Form, factor: Array) -> None:
            for side, sign in enumerate((1, -1)):
                terms, target = form.linearised(
                    at.points[side], None, at.deciding[side], self._state(jets, side)
                )
                found.target[:, row] += sign * factor * target
                for j, axes, coefficient in terms:
                    found.coefficients[side, :, row, j, self.derivatives.index(axes)] += (
                        sign * factor * coefficient
                    )

        for row, (j, order) in enumerate(self.smooth):
            for axes in itertools.product(self.problem.space_axes, repeat=order):
                factor = np.outer([1, -1], normals[:, list(axes)].prod(axis=1))
                found.coefficients[:, :, row, j, self.derivatives.index(tuple(sorted(axes)))] += factor
        for row, form in enumerate(self.bending, len(self.smooth)):
            add_jump(row, form, 1.0)
        for row, terms in enumerate(self.fluxes, len(self.smooth) + len(self.bending)):
            for axis, coefficient, flux in terms:
                both = [
                    coefficient.residual(at.points[s], None, at.deciding[s], self._state(jets, s))
                    for s in (0, 1)
                ]
                add_jump(row, flux, normals[:, axis] * (both[0] + both[1]) / 2)
        for contact in self.problem.contacts:
            self._put_in(contact, found, at, jets)
        return found

    def _put_in(self, contact: Contact, found: Linearised, at: Places, jets: Array) -> None:
        """In place of the row that it replaces, where it holds."""
        is_periodic, row = (at.points[0] != at.points[1]).any(axis=1), self._rows[contact.replaces]
        facing = contact.surface.between(at.deciding[0], at.deciding[1], at.normals) * ~is_periodic
        for way in set(facing.tolist()) - {0}:
            own, order = facing == way, [0, 1] if way > 0 else [1, 0]
            terms, target = contact.linearised(
                at.points[0],
                way * at.user_normals,
                [at.deciding[s] for s in order],
                [self._state(jets, s) for s in order],
            )
            found.target[own, row], found.coefficients[:, own, row] = target[own], 0.0
            for side, some in zip(order, terms, strict=True):
                for j, axes, coefficient in some:
                    found.coefficients[side, :, row, j, self.derivatives.index(axes)] += np.where(
                        own, coefficient, 0.0
                    )
