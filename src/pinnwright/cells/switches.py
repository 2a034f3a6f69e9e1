"""The tests on the unknowns at which a `min`, `max` or `where` of a problem switches, and their values in a state.

Each switches where its *level* changes sign. It may stand in a law, a condition, a sheet or a nonlocal term.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.atlas import NOWHERE
from pinnwright.cells.basis import size_of
from pinnwright.cells.field import Polynomials
from pinnwright.cells.joins import JumpSurface
from pinnwright.cells.system import Equations, System
from pinnwright.cells.terms import Parameters, Terms
from pinnwright.language.comparisons import levels_of
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import Node, Partial, occurrences
from pinnwright.problem.forms import Form
from pinnwright.problem.inner import ASIDE
from pinnwright.problem.law import SPACING, TIME
from pinnwright.problem.rows import Rows
from pinnwright.problem.unilateral import PARTED

ACROSS = 1e-7  # in unit coordinates: the step that measures how a surface's function rises through it
PROJECTIONS = 5  # onto a curved surface, each of which gains a digit or more near the point that was left
Part = Callable[[Array, Array], Array]  # tells of some points and normals which are on a part of the walls


class Places(NamedTuple):
    """Unit points with their cells, and with their normals if they are on a surface."""

    points: Array
    normals: Array
    cells: Array

    def picked(self, some: Array) -> Places:
        return Places(*(own[some] for own in self))


class States(NamedTuple):
    """Some states of a system, as the (states, modes) combinations of a bundle of polynomials.

    The last two are the one before them with errors that it may have: a slight change of scale, and in its slopes
    those of its highest degree.
    """

    system: System
    bundle: Polynomials  # the modes, and then that highest degree
    mixing: Array
    parameters: Parameters  # Each is a number, or a column with one for each state.

    @staticmethod
    def of(system: System, modes: Array, mixing: Array, times: Array | None, change: float) -> States:
        """`times` are the states' own unit times, if they are not the system's. `change` is that of the scale."""
        space, mixing = system.space, np.vstack([mixing, (1 + change) * mixing[-1], mixing[-1]])
        found = system.parameters_of(mixing @ modes) if system.nonlocal_terms else dict(system.parameters)
        found = {key: np.reshape(own, (-1, 1)) if np.ndim(own) else own for key, own in found.items()}
        found |= {} if times is None else {TIME.value: np.append(times, times[[-1, -1]])[:, None]}
        on_cells = system.on_cells(np.vstack([modes, mixing[-1] @ modes]))
        on_cells[-1, ..., : size_of(space.degree - 1, space.dim)] = 0
        return States(system, space.field(np.moveaxis(on_cells, 0, 1)), mixing, found)

    def jets(self, points: Array, cells: Array, partial: Partial) -> Array:
        rows = self.system.space.frame.unit_rows(Rows.derivative(points, partial.axes, region=cells))
        of_bundle = self.bundle[:, partial.unknown].apply(rows)
        found = self.mixing @ of_bundle[:-1]
        found[-1] += of_bundle[-1] * bool(partial.axes)
        return found


class Switch(NamedTuple):
    """A level, which counts inside the domain unless it has a `part` of the walls or an inner `surface`."""

    text: str
    level: Terms | Form  # It is a form in a condition on a jump.
    part: Part | None = None
    surface: JumpSurface | None = None

    def places(self, system: System) -> Places:
        """Return the points of the rules that may take it in. On an inner surface, those are in the cells before it."""
        mesh = system.space.mesh
        if not self.surface:
            rules = mesh.walls if self.part else mesh.inside
            return Places(rules.points, rules.normals, rules.owners)
        some = system.space.is_parted[mesh.faces.owners]
        points, normals = mesh.faces.points[some], mesh.faces.normals[some]
        return self._located(system, points, normals * self.surface.place.facing(points, normals)[:, None])

    def moved(self, system: System, start: Places, steps: Array) -> Places:
        """Return the places after some steps, which on a surface are taken along it."""
        (points, normals, _), mesh = start, system.space.mesh
        found = points + steps - normals * (steps * normals).sum(axis=1, keepdims=True)
        if (self.part or self.surface) and mesh.names:
            height = partial(self._height, system)
            rises = (height(points + ACROSS * normals) - height(points - ACROSS * normals)) / (2 * ACROSS)
            for _ in range(PROJECTIONS):
                found -= normals * np.where(rises != 0, height(found) / rises, 0.0)[:, None]
        return self._located(system, found.clip(mesh.tree.lows[0], mesh.tree.highs[0]), normals)

    def _height(self, system: System, points: Array) -> Array:
        """Return a function that is zero on its surface."""
        if self.surface:
            return values(self.surface.place.equalities[0], system.space.frame.to_user(points))
        shape = system.equations.laws.setting.body.shape
        return shape.level(points[:, : shape.dim])

    def _located(self, system: System, points: Array, normals: Array) -> Places:
        within = points - (ASIDE + system.space.frame.clearance) * normals
        return Places(points, normals, system.space.mesh.atlas.locate(within)[0])

    def levels(self, states: States, at: Places) -> Array:
        """Return the (states, places) levels, with NaN where it does not count."""
        counts, found = at.cells != NOWHERE, np.full((len(states.mixing), len(at.cells)), np.nan)
        if holds := self.surface.place.facing if self.surface else self.part:
            counts &= holds(at.points, at.normals) > 0
        if counts.any():
            evaluate = self._of_terms if isinstance(self.level, Terms) else self._of_jumps
            found[:, counts] = evaluate(states, at.picked(counts))
        return np.where(np.isfinite(found), found, np.nan)

    def _of_terms(self, states: States, at: Places) -> Array:
        assert isinstance(self.level, Terms)
        space = states.system.space
        data = self.level.data(at.points[None], space.frame.user_normals(at.normals)[0][None])
        given = {**states.parameters, SPACING.value: space.spacings[at.cells], PARTED.value: 0.0}
        return self.level.values(data, partial(states.jets, at.points, at.cells), given)[0]

    def _of_jumps(self, states: States, at: Places) -> Array:
        """Evaluate a condition's form for all the states at once, as if each had its own points."""
        assert isinstance(self.level, Form) and self.surface and self.surface.contact
        system, count = states.system, len(states.mixing)
        step = (ASIDE + system.space.frame.clearance) * at.normals
        beyond = self._located(system, at.points, -at.normals).cells
        sides = [
            lambda own, cells=cells: states.jets(at.points, cells, own).ravel()
            for cells in (at.cells, beyond)
        ]
        places = [np.tile(at.points + way * step, (count, 1)) for way in (0, -1, 1)]
        if (times := states.parameters.get(TIME.value)) is not None:
            places = [
                np.column_stack([own, np.broadcast_to(times, (count, len(step))).ravel()]) for own in places
            ]
        normals = np.tile(system.space.frame.user_normals(at.normals)[0], (count, 1))
        state = self.surface.contact.with_jumps(places[0], normals, places[1:], sides)
        return self.level.residual(places[0], normals, places[1], state).reshape(count, -1)


_known: WeakKeyDictionary[Equations, list[Switch]] = WeakKeyDictionary()


def switches_of(equations: Equations) -> list[Switch]:
    """Return the switches of some laws, of their conditions and sheets, and of their nonlocal terms."""
    if equations not in _known:
        _known[equations] = _switches(equations)
    return _known[equations]


def _switches(equations: Equations) -> list[Switch]:
    laws, boundary = equations.laws.at_rest, equations.border.boundary

    def each(
        text: str, roots: list[Node], part: Part | None = None, surface: JumpSurface | None = None
    ) -> list[Switch]:
        return [Switch(text, Terms([own], laws.setting.frame), part, surface) for own in _levels_in(roots)]

    def covers(condition: int, points: Array, normals: Array) -> Array:
        return boundary.cover(points, normals)[condition]

    found = [own for law in laws.laws for own in each(law.text, [law.source, *law.flux])]
    for i, condition in enumerate(boundary.conditions):
        found += each(condition.text, [condition.node], partial(covers, i))
    for leaf, term in equations.nonlocal_terms.items():
        found += each("a nonlocal term", [leaf.value.integrand] * (term.point is None), term.part)
    strengths = iter(own.strength for law in laws.laws for own in law.sheets)
    for surface in equations.surfaces:
        if contact := surface.contact:
            forms = (Form(own, contact.text, contact.outer.frame) for own in _levels_in([contact.outer.node]))
            found += (Switch(contact.text, form, None, surface) for form in forms)
        else:
            found += each(laws.laws[surface.law].text, [next(strengths)], None, surface)
    return found


def _levels_in(roots: list[Node]) -> list[Node]:
    """Return the levels that look at the unknowns or their slopes, and at no rate.

    Nothing sets in at a table's ends or at the zero of an `abs` or of a continued root. A level that reads a table is
    left out too, since a search might leave its range.
    """
    idle = levels_of([argument for call in occurrences("call", roots) for argument in call.args])
    joins = occurrences("join", roots)
    sizes = [own for own in joins if own.args[1] is -own.args[2]]
    sizes += [own for own in joins if own.args[2].exponent > 0 and own.args[2].args[0] is own.args[0].args[0]]
    idle += [own.args[0].args[0] * sign for own in sizes for sign in (1, -1)]
    return [
        level
        for level in levels_of(roots)
        if level not in idle
        and not level.ops.isdisjoint({"u", "nonlocal"})
        and all(leaf.value.unknown >= 0 for leaf in occurrences("u", [level]))
        and not any(call.degree for call in occurrences("call", [level]))
    ]
