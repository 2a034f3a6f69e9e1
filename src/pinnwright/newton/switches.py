"""Residuals between a cell's points, where the solution passes a narrow feature of its equations or conditions.

A latent heat or an end stop acts only in a thin range of the unknown, which a fit can step over with no residual at
any of its points. So the search closes in on the zeros and the extremes of each function that switches such a term.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.geometry.surfaces import grid
from pinnwright.language.nodes import Node, order_of, walk
from pinnwright.language.ranges import STEEP
from pinnwright.language.tests import levels_of
from pinnwright.least_squares.mosaic import Mosaic
from pinnwright.least_squares.sliding import Slides
from pinnwright.newton.mesh import Group, Mesh
from pinnwright.newton.relations import Forms
from pinnwright.newton.weights import Weighting
from pinnwright.problem.forms import Form, State
from pinnwright.problem.rows import Rows
from pinnwright.tables import Table

MOST_SWITCHES = 40
BEYOND = 0.3  # of a function's spread at a cell's points: how much further it may go between them
GENTLE = 10.0  # a steep function whose argument changes less within a cell is seen by its points
FIRST_RADIUS, ZOOMS = 0.3, 14  # of the cell's half-width; the last radius is 1e-5 of it


def hidden_residuals(mesh: Mesh, coefficients: Sequence[Array], weightings: Sequence[Weighting]) -> Array:
    """For each cell the largest weighted residual that the search meets, in the equations or on its walls."""
    found = np.zeros(len(mesh.volumes))
    for number, search in searches(mesh, coefficients).items():
        group, weight = search.group, weightings[number].weight
        least_spreads = [switch.least_spread for switch in search.switches]
        which, ways, firsts = search.starts(search.levels(), least_spreads)
        if len(firsts):
            _, misses = search.closed_in(which, ways, firsts)
            sizes = np.linalg.norm(weight[firsts] * misses, axis=1)
            np.maximum.at(found, group.cells[0, firsts], sizes)
    return found


def searches(mesh: Mesh, coefficients: Sequence[Array], has_divisors: bool = False) -> dict[int, Search]:
    """By its number, for each group that has any switch. A divisor is one only if asked for: its tails are seen."""
    searched = {
        number: (group, switches)
        for number, group in enumerate(mesh.groups)
        if isinstance(group.relation, Forms)
        and (switches := _switches(tuple(group.relation.forms), has_divisors))
    }
    if not searched:
        return {}
    field, found = Mosaic.of(mesh.carved.atlas(), mesh.carved.cells, coefficients), {}
    for number, (group, switches) in searched.items():
        slides = None if group.at.normals is None else Slides(mesh.carved, group, group.at.normals)
        found[number] = Search(group, switches, field, slides)
    return found


class Switch(NamedTuple):
    """A function of the solution near whose zeros a term changes."""

    form: Form
    least_spread: float  # at a cell's points, that is worth a search


@functools.lru_cache(maxsize=8)
def _switches(forms: tuple[Form, ...], has_divisors: bool) -> list[Switch]:
    roots = [form.smooth for form in forms]
    found: dict[Node, float] = {node.args[0]: GENTLE for node in walk(roots) if node.op in STEEP}
    found |= dict.fromkeys(levels_of(roots), 0.0)
    for call in walk(roots):
        if call.op == "call" and isinstance(table := call.value[0], Table):
            found |= {
                a - float(bend): 0.0 for i, a in enumerate(call.args) if a.degree for bend in table.bends(i)
            }
    if has_divisors:
        found |= {node: 0.0 for form in forms for node in form.divisors if not order_of([node])}
    own = [(node, spread) for node, spread in found.items() if node.degree][:MOST_SWITCHES]
    return [Switch(Form(node, "", forms[0].frame), spread) for node, spread in own]


def _scores(levels: Array, ways: Array | int) -> Array:
    """Highest at the least value for a way of -1, at the zero for 0, and at the greatest for 1."""
    return np.nan_to_num(np.where(ways, ways * levels, -np.abs(levels)), nan=-np.inf)


@dataclass(frozen=True)
class Search:
    """Each search starts at one of a group's points, its origin, and takes its cell and its side of any test."""

    group: Group
    switches: Sequence[Switch]
    field: Mosaic
    slides: Slides | None  # if the group is on walls

    @property
    def forms(self) -> Sequence[Form]:
        assert isinstance(self.group.relation, Forms)
        return self.group.relation.forms

    def state(self, points: Array, origins: Array) -> State:
        frame, cells = self.group.problem.frame, self.group.cells[0, origins]

        @functools.cache
        def derivative(axes: tuple[int, ...]) -> Array:
            return self.field.apply(frame.unit_rows(Rows.derivative(points, axes, cells)))

        return lambda partial: derivative(partial.axes)[partial.unknown]

    def values(
        self, forms: Sequence[Form], points: Array, origins: Array, state: State | None = None
    ) -> Array:
        """(forms, points), at the fit's own state if no other is given."""
        normals = side = None
        if self.slides:
            normals = self.group.problem.frame.user_normals(self.slides.normals(points, origins))[0]
            side = self._within(points, origins)
        state = state or self.state(points, origins)
        return np.array([form.residual(points, normals, side, state) for form in forms])

    def levels(self) -> Array:
        """(switches, points of the group)"""
        points = self.group.at.points[0]
        return self.values([switch.form for switch in self.switches], points, np.arange(len(points)))

    def _within(self, points: Array, origins: Array) -> Array:
        """The points, off their wall if they are on one."""
        inner = self.group.inner[0]
        return points if inner is None else points + (inner - self.group.at.points[0])[origins]

    def starts(self, every: Array, least_spreads: Sequence[float]) -> Array:
        """(3, searches): the switch, the way and the first point of each. Three start at each site that is near one.

        `every` has the levels of each switch at the group's points, perhaps for several states.
        """
        group, found = self.group, list[tuple[int, int, int]]()
        for i, (own, least_spread) in enumerate(zip(every, least_spreads, strict=True)):
            own = np.atleast_2d(own)
            levels = own[0]
            low = np.minimum.reduceat(own.min(axis=0), group.firsts)
            high = np.maximum.reduceat(own.max(axis=0), group.firsts)
            beyond = BEYOND * (high - low)
            is_near = (high - low > least_spread) & (low - beyond <= 0) & (high + beyond >= 0)
            for span in itertools.compress(group.spans, is_near):
                found += [
                    (i, way, span.start + int(_scores(levels[span], way).argmax())) for way in (-1, 0, 1)
                ]
        return np.array(found, int).reshape(-1, 3).T

    def closed_in(self, which: Array, ways: Array, firsts: Array) -> tuple[Array, Array]:
        """Where the searches end, and the (searches, forms) largest residuals on the way."""
        group, field = self.group, self.field
        centres, cells = group.at.points[0, firsts], group.cells[0, firsts]
        count, dim = centres.shape
        is_free = np.full((count, dim), True)
        if self.slides:
            is_free[np.arange(count), self.slides.steepest[firsts]] = False
        stencil = grid(-np.ones(dim), np.ones(dim), 5 if dim < 3 else 3)
        steps = (field.halves[cells] * is_free)[:, None] * stencil
        origins, visited = np.repeat(firsts, len(stencil)), []
        for zoom in range(ZOOMS):
            points = centres[:, None] + FIRST_RADIUS / 2**zoom * steps
            if self.slides:
                points = self.slides.onto_walls(points.reshape(-1, dim), origins).reshape(points.shape)
                points = np.where(np.isnan(points), centres[:, None], points)
            is_own = self._is_own(points, firsts, is_free)
            visited.append(np.where(is_own[..., None], points, centres[:, None]))
            used, rows = np.unique(which, return_inverse=True)
            levels = self.values([self.switches[i].form for i in used], visited[-1].reshape(-1, dim), origins)
            levels = levels.reshape(len(used), count, -1)[rows, np.arange(count)]
            centres = visited[-1][np.arange(count), _scores(levels, ways[:, None]).argmax(axis=1)]
        flat, forms = np.concatenate(visited, axis=1).reshape(-1, dim), self.forms
        try:
            misses = self.values(forms, flat, np.repeat(firsts, ZOOMS * len(stencil)))
        except ProblemError:  # past the end of a table, which the check at fresh points reports
            return centres, np.zeros((count, len(forms)))
        largest = np.abs(np.nan_to_num(misses, posinf=0, neginf=0)).reshape(len(forms), count, -1).max(axis=2)
        return centres, largest.T * (True if group.holds is True else group.holds[firsts])

    def _is_own(self, points: Array, firsts: Array, is_free: Array) -> Array:
        """Whether each of (searches, k, d) points is still in the cell of its search."""
        field, cells = self.field, self.group.cells[0, firsts, None]
        inner = self._within(points.reshape(-1, points.shape[2]), np.repeat(firsts, points.shape[1]))
        is_in_box = (np.abs(points - field.centres[cells]) < field.halves[cells]) | ~is_free[:, None]
        return (field.atlas.locate(inner)[0].reshape(points.shape[:2]) == cells) & is_in_box.all(axis=2)
