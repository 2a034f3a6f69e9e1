"""Values at points, and integrals over the cells or their walls, of an expression in a state; and their derivatives."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial as bound
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.assembly import BatchTerms
from pinnwright.cells.terms import Jets, Parameters, Terms
from pinnwright.language.nodes import Partial
from pinnwright.language.nonlocal_terms import Nonlocal
from pinnwright.problem.conditions import Selection
from pinnwright.problem.setting import Setting

OFF_FACE = 1e-11  # a point on a face is taken this far into a cell


class BatchRule(NamedTuple):
    """The points of a functional in some cells of a batch."""

    terms: BatchTerms
    rows: Array  # those cells' places in the batch
    points: Array  # (g, n, d)
    values: Array  # (g, n, m), or (n, m): of their polynomials
    weights: Array  # (g, n)
    data: list[Array]

    def jets(self, on_cells: Array) -> Jets:
        batch = self.terms.batch

        def jets(partial: Partial) -> Array:
            if (rate := self.terms.rate) and partial.unknown < 0:
                own = rate.coefficients[..., self.rows, ~partial.unknown, :, None]
            else:
                own = on_cells[..., batch.cells[self.rows], partial.unknown, :, None]
            own = batch.derivative(partial.axes)[self.rows] @ own if partial.axes else own
            return (self.values @ own)[..., 0]

        return jets

    def at_points(self, series: Jets, partial: Partial) -> Array:
        own = series(partial)[self.rows, :, None]
        return (self.values[..., : own.shape[1]] @ own)[..., 0]


class Functional(NamedTuple):
    """An integral or a point value of an expression in the unknowns."""

    terms: Terms
    point: Array = None  # of a value, in unit coordinates
    part: Callable[[Array, Array], Array] | None = None  # of an integral over walls, by points and normals
    is_mean: bool = False
    normal: Array = None  # at that point, if it is an end of an interval
    way: int = 0  # 1 for a maximum and -1 for a minimum, whose point depends on the state

    @staticmethod
    def of(term: Nonlocal, setting: Setting) -> Functional:
        terms = Terms([term.integrand], setting.frame)
        if term.kind == "at":
            place = np.array([[value for _, value in term.place]])
            return Functional(terms, setting.wrapped(setting.frame.to_unit(place))[0])
        part = Selection(term.part, setting) if term.kind == "boundary_integral" else None
        return Functional(terms, None, part, term.kind == "mean")

    def on(self, batches: list[BatchTerms]) -> Quadrature:
        return Quadrature(self.terms, list(self._rules(batches)))

    def at_its_top(self, batches: list[BatchTerms], on_cells: Array, parameters: Parameters) -> Functional:
        """Return a maximum or a minimum as the value at the best of the cells' and walls' points."""
        if not self.way:
            return self
        on_walls = self._replace(part=lambda points, _: np.ones(len(points), bool))
        every = Quadrature(self.terms, [*self._rules(batches), *on_walls._rules(batches)])
        series = {own: own.unlifted(on_cells).within for own in batches}
        points, _, (heights,) = every.samples(series, parameters)
        return self._replace(point=points[np.nan_to_num(self.way * heights, nan=-np.inf).argmax()])

    def _rules(self, batches: list[BatchTerms]) -> Iterator[BatchRule]:
        space, data = batches[0].space, self.terms.data
        if self.point is not None:
            cells, side = space.mesh.atlas.locate(self.point[None], OFF_FACE)
            point, normal = self.point[None, None], None if self.normal is None else self.normal[None, None]
        for terms in batches:
            batch, wall = terms.batch, terms.batch.wall
            if self.point is not None:
                if len(rows := np.flatnonzero(batch.cells == cells[0])):
                    values, there = space.table(cells, point), data(point, normal, side[None])
                    yield BatchRule(terms, rows, point, values, np.ones((1, 1)), there)
            elif not self.part:
                weights = batch.shares * terms.volumes[:, None] / (space.volumes.sum() if self.is_mean else 1)
                rows = np.arange(len(weights))
                yield BatchRule(terms, rows, batch.points, batch.values, weights, data(batch.points))
            elif wall:
                is_own = self.part(*(own.reshape(-1, space.dim) for own in (wall.points, wall.unit_normals)))
                weights, points = wall.weights * is_own.reshape(wall.weights.shape), wall.points
                yield BatchRule(terms, wall.rows, points, wall.values, weights, data(points, wall.normals))


class Quadrature(NamedTuple):
    """A functional on one space."""

    terms: Terms
    rules: list[BatchRule]

    @property
    def measure(self) -> float:
        return float(sum(rule.weights.sum() for rule in self.rules))

    def value(self, on_cells: Array, parameters: Parameters) -> Array:
        """Return its value for each of a stack of states, with two more axes of one entry each."""
        found = np.zeros((1, 1))
        for rule in self.rules:
            (own,) = self.terms.values(rule.data, rule.jets(on_cells), parameters)
            weighted = np.where(rule.weights != 0, own * rule.weights, 0)
            found = found + weighted.sum(axis=(-2, -1), keepdims=True)
        return found

    def samples(
        self, series: Mapping[BatchTerms, Jets], parameters: Parameters
    ) -> tuple[Array, Array, Array]:
        """Return the (n, d) points at which it counts, their weights, and the (expressions, n) values there.

        `series` gives for each batch the coefficients of the unknowns' derivatives.
        """
        points, found = [], []
        for rule in self.rules:
            values = self.terms.values(rule.data, bound(rule.at_points, series[rule.terms]), parameters)
            points.append(rule.points[rule.weights > 0])
            found.append(np.array(np.broadcast_arrays(rule.weights, *values))[:, rule.weights > 0])
        table = np.hstack(found)
        return np.concatenate(points), table[0], table[1:]

    def _slopes(self, on_cells: Array, parameters: Parameters) -> Iterator[tuple[BatchRule, Partial, Array]]:
        """Yield each rule with each derivative of an unknown that it reads, and the weighted slopes by that."""
        for rule in self.rules:
            for (_, partial), slope in self.terms.slopes(rule.data, rule.jets(on_cells), parameters).items():
                yield rule, partial, slope * rule.weights

    def magnitudes(self, on_cells: Array, parameters: Parameters) -> Array:
        """Return the size of its terms in each unknown, for a function of size 1 that varies over the whole domain."""
        found, lengths = np.zeros(on_cells.shape[1]), np.abs(self.terms.frame.scale)
        for _, (j, axes), slope in self._slopes(on_cells, parameters):
            found[j] += np.abs(slope).sum() / lengths[list(axes)].prod()
        return found

    def slopes(self, on_cells: Array, parameters: Parameters) -> Array:
        """Return its derivatives by the cells' coefficients of one state."""
        found = np.zeros(on_cells.shape)
        for rule, (j, axes), slope in self._slopes(on_cells, parameters):
            batch, moments = rule.terms.batch, slope[:, None] @ rule.values
            moments = moments @ batch.derivative(axes)[rule.rows] if axes else moments
            found[batch.cells[rule.rows], j] += moments[:, 0]
        return found
