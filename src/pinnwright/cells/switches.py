"""The guard against a switch that an unknown throws only between a cell's points, as where a ball first touches a wall.

A `min`, `max` or `where` switches where its *level* changes sign. In each cell whose points all see one sign, a grid of
trial points closes in on the level's extreme, until it finds the other sign or there is no room left for that.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.atlas import NOWHERE
from pinnwright.cells.data_audit import Unseen
from pinnwright.cells.field import Polynomials
from pinnwright.cells.mesh import Rules
from pinnwright.cells.system import Equations, System
from pinnwright.cells.terms import Parameters, Terms
from pinnwright.language.comparisons import levels_of
from pinnwright.language.nodes import Partial, occurrences
from pinnwright.problem.law import SPACING
from pinnwright.problem.rows import Rows
from pinnwright.problem.unilateral import PARTED

STEPS = (-1.0, -0.5, 0.0, 0.5, 1.0)  # of the grid along each axis. It is halved in each round
FIRST_REACH = 0.3  # of a tile: about the widest gap between its Gauss points
MOST_ROUNDS = 30  # which reach the narrowest tile
ROOM = 0.5  # of the spread of some samples: how far a level may fall between them. At a cone's tip it is 1/4
SLIGHT = (
    0.1  # times the tolerance: a switch that so small a relative change in the unknowns undoes is left alone
)
LEVEL_ROUNDING = 1e-13  # of its largest size
ACROSS = 1e-7  # in unit coordinates: the step that measures how a shape's level rises through its wall


class _Switch(NamedTuple):
    text: str
    level: Terms
    condition: int | None  # its number, if the switch is on a wall


def unseen_switches(system: System, state: Array, tol: float) -> Unseen:
    """Return the cells within which a law or a condition switches, though none of their points sees that."""
    space, text = system.space, ""
    axes = np.zeros((len(space.volumes), space.dim), bool)
    if switches := _switches_of(system.equations):
        field = space.field(system.parts(state)[0])
        for switch in switches:
            if len(cells := _Search(system, field, system.parameters_of(state), switch).cells(tol)):
                axes[cells], text = True, switch.text
    return Unseen(axes, text)


@lru_cache(maxsize=4)
def _switches_of(equations: Equations) -> list[_Switch]:
    """Return the switches that look at the unknowns and their slopes.

    Those that look at a rate are left out, and so are those that read a table, which a trial might leave.
    """

    def formulas() -> Iterator[tuple[str, list, int | None]]:
        yield from ((law.text, [law.source, *law.flux], None) for law in equations.laws.at_rest.laws)
        yield from ((own.text, [own.node], i) for i, own in enumerate(equations.border.boundary.conditions))

    found = {
        (level, condition): text
        for text, roots, condition in formulas()
        for level in levels_of(roots)
        if level.degree
        and all(leaf.value.unknown >= 0 for leaf in occurrences("u", [level]))
        and not any(call.degree for call in occurrences("call", [level]))
    }
    frame = equations.laws.setting.frame
    return [_Switch(text, Terms([level], frame), condition) for (level, condition), text in found.items()]


class _Search(NamedTuple):
    """The search for the other sign of one level, in a state whose polynomials are `field`."""

    system: System
    field: Polynomials
    parameters: Parameters
    switch: _Switch

    def cells(self, tol: float) -> Array:
        """Return the cells in which it is found."""
        mesh = self.system.space.mesh
        rules = mesh.inside if self.switch.condition is None else mesh.walls
        levels, nudged = self._levels(rules.points, rules.normals, rules.owners, (1.0, 1 + SLIGHT * tol))
        slight = np.fmax.reduce(np.abs(nudged - levels) + LEVEL_ROUNDING * np.abs(levels), initial=0.0)
        least, most = np.full((2, len(mesh.tiles)), np.nan)
        np.fmin.at(least, rules.owners, levels)
        np.fmax.at(most, rules.owners, levels)
        signs = np.select([least >= 0, most <= 0], [1.0, -1.0])
        nearest = np.where(signs > 0, least, most)
        is_open = (signs != 0) & (signs * nearest - ROOM * (most - least) < -slight)
        starts = np.flatnonzero(is_open[rules.owners] & (levels == nearest[rules.owners]))
        starts = starts[np.unique(rules.owners[starts], return_index=True)[1]]
        return np.concatenate([starts[:0], *self._closing_in(rules, starts, signs, slight)])

    def _closing_in(self, rules: Rules, starts: Array, signs: Array, slight: float) -> Iterator[Array]:
        """Yield the cells that each round finds. A search ends in a cell whose points do not all have its sign."""
        mesh = self.system.space.mesh
        points, normals, cells = rules.points[starts], rules.normals[starts], rules.owners[starts]
        reaches, ways = FIRST_REACH * mesh.tree.widths[mesh.tiles[cells]], signs[cells]
        grid = np.array(list(itertools.product(STEPS, repeat=mesh.dim)))
        for _ in range(MOST_ROUNDS):
            if not len(points):
                return
            facing = normals.repeat(len(grid), axis=0)
            trials = self._moved(points.repeat(len(grid), axis=0), reaches[:, None] * grid, facing)
            holders = mesh.atlas.locate(trials)[0]
            heights = self._levels(trials, facing, holders, (1.0,)).reshape(len(points), -1) * ways[:, None]
            best = np.where(np.isnan(heights), np.inf, heights).argmin(axis=1) + len(grid) * np.arange(
                len(points)
            )
            points, cells, lowest = trials[best], holders[best], heights.ravel()[best]
            is_blind = signs[cells] == ways
            yield cells[is_blind & (lowest < -slight)]
            room = ROOM * (np.fmax.reduce(heights, axis=1) - lowest)
            goes_on = is_blind & (lowest - room < -slight) & (-slight <= lowest)
            points, normals, reaches, ways = (own[goes_on] for own in (points, normals, reaches / 2, ways))

    def _moved(self, points: Array, steps: Array, normals: Array) -> Array:
        """Return points that have taken some steps. Those with a normal stay on their wall."""
        mesh, steps = self.system.space.mesh, steps.reshape(points.shape)
        found = points + steps - normals * (steps * normals).sum(axis=1, keepdims=True)
        if self.switch.condition is not None and mesh.names:
            shape = self.system.equations.laws.setting.body.shape

            def level(at: Array) -> Array:
                return shape.level(at[:, : shape.dim])[:, None]

            rises = (level(points + ACROSS * normals) - level(points - ACROSS * normals)) / (2 * ACROSS)
            for _ in range(3):
                found -= normals * np.where(rises > 0, level(found) / rises, 0.0)
        return found.clip(mesh.tree.lows[0], mesh.tree.highs[0])

    def _levels(self, points: Array, normals: Array, cells: Array, factors: tuple[float, ...]) -> Array:
        """Return the level at some unit points with the unknowns times each factor, and NaN where it has no say."""
        system, terms, frame = self.system, self.switch.level, self.system.space.frame
        has_say, found = cells != NOWHERE, np.full((len(factors), len(points)), np.nan)
        if self.switch.condition is not None:
            has_say &= system.border.boundary.cover(points, normals)[self.switch.condition]
        points, normals, cells = points[has_say], normals[has_say], cells[has_say]

        def jets(partial: Partial) -> Array:
            rows = frame.unit_rows(Rows.derivative(points, partial.axes, region=cells))
            return np.multiply.outer(factors, self.field[partial.unknown].apply(rows))

        if len(points):
            data = terms.data(points[None], frame.user_normals(normals)[0][None])
            given = {**self.parameters, SPACING.value: system.space.spacings[cells], PARTED.value: 0.0}
            (found[:, has_say],) = terms.values(data, jets, given)
        return np.where(np.isfinite(found), found, np.nan)
