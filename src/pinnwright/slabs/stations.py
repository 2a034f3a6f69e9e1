"""The points at which a slab's equations are taken, with the cells' functions there. Neither depends on time."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.nodes import Node, walk
from pinnwright.least_squares.blocks import tables_at
from pinnwright.least_squares.carved import Carved
from pinnwright.least_squares.carving import Site
from pinnwright.least_squares.cell import Cell
from pinnwright.least_squares.equations import batches
from pinnwright.least_squares.kept import Kept
from pinnwright.least_squares.stations import Station, Stations
from pinnwright.problem.section import frozen
from pinnwright.problem.statement import Statement
from pinnwright.tables import Table

INSIDE, WALLS, JOINS = range(3)


class Reading(NamedTuple):
    """What must hold at n points at one time. Each has c equations."""

    terms: Array  # (sides, n, c, orders in time, derivatives in space)
    target: Array  # (n, c)
    weight: Array
    measure: Array


class _InTime(NamedTuple):
    """As much of a cell in space and time as its equations need."""

    witness: Array
    wavenumbers: Array


def _role(site: Site) -> int:
    if site.normals is None:
        return INSIDE
    return WALLS if len(site.cells) == 1 else JOINS


def _derivatives(problem: Statement, role: int) -> list[tuple[int, ...]]:
    """Those in space that the equations of a role may hold; the value is the first."""
    time = problem.setting.space_dim
    if role == INSIDE:
        return sorted({(), *(axes for axes in problem.equation.form.coefficients if time not in axes)})
    bends = {axes for c in problem.boundary.conditions for axes in c.form.coefficients if len(axes) == 2}
    return [(), *((axis,) for axis in range(time)), *(sorted(bends) if role == WALLS else ())]


def _formulas(problem: Statement, role: int, with_data: bool) -> list[Node]:
    """What the equations of a role are made of."""
    equation, conditions = problem.equation, problem.boundary.conditions
    forms = [[equation.form], [c.form for c in conditions], [flux for _, _, flux in equation.fluxes]][role]
    if role == JOINS:
        forms += [form for contact in problem.contacts for form in contact.forms]
    first = 0 if with_data else 1
    found = [node for form in forms for node in form.expressions[first:]]
    if role == WALLS:
        return found + [condition.test for condition in conditions]
    if role == JOINS:
        found += [
            *equation.form.coefficients.values(),
            *(contact.surface.test for contact in problem.contacts),
        ]
        found += [c for delta, c in equation.deltas.items() if with_data or delta.degree]
    return found


def _has_moments(call: Node, time: int) -> bool:
    """Whether it is a table whose rows in time are the ends of slabs."""
    table = call.value[0]
    return isinstance(table, Table) and all(
        len(table.bends(i)) and a.free == 1 << time for i, a in enumerate(call.args) if a.depends_on(time)
    )


def operator_at(problem: Statement, time: float) -> list[Node]:
    """Equal at two times if only the data differ."""
    formulas = (node for role in (INSIDE, WALLS, JOINS) for node in _formulas(problem, role, with_data=False))
    return [frozen(node, problem.frame, time) for node in formulas]


@dataclass(frozen=True, eq=False)
class Group(Stations):
    """The stations of one role: inside cells, on walls, or on joins."""

    problem: Statement
    role: int

    @cached_property
    def _in_space(self) -> list[Site]:
        """The sites with an axis of time, and the cells still without."""
        space = self.problem.setting.space_dim
        lift = np.eye(space, space + 1)
        return [
            Site(
                cells,
                points @ lift,
                weights,
                None if normals is None else normals @ lift,
                shift @ lift if np.ndim(shift) else 0.0,
            )
            for (cells, points, weights, normals, shift, *_), _ in self.stations
        ]

    def sites(self, time: Array, rate: float) -> list[Site]:
        """At a unit time, or at one for each point, and for a solution that varies at that rate."""
        later = np.outer(np.broadcast_to(time, sum(self.counts)), np.eye(self.problem.setting.dim)[-1])
        cells = dict.fromkeys(cell for site, _ in self.stations for cell in site.cells)
        witnesses = np.column_stack([[cell.witness for cell in cells], np.full(len(cells), np.mean(time))])
        wavenumbers = np.column_stack([[cell.wavenumbers for cell in cells], np.full(len(cells), rate)])
        lifted = dict(zip(cells, map(_InTime, witnesses, wavenumbers), strict=True))
        return [
            Site(tuple(map(lifted.get, cells)), points + later[span], weights, normals, shift)  # type: ignore[arg-type]
            for (cells, points, weights, normals, shift, *_), span in zip(
                self._in_space, self.spans, strict=True
            )
        ]

    def read(self, times: Sequence[Array], rate: float = 1.0) -> list[Reading]:
        problem, space = self.problem, self.problem.setting.space_dim
        derivatives, count = _derivatives(problem, self.role), len(times) * sum(self.counts)
        sides = 1 + (self.role == JOINS)
        each = 1 + (self.role == JOINS and problem.equation.form.order == 2)
        terms = np.zeros((sides, count, each, problem.equation.time_order + 1, len(derivatives)))
        target, weight, measure = np.zeros((3, count, each))
        for batch in batches(problem, [site for time in times for site in self.sites(time, rate)]):
            for i, constraint in enumerate(batch.constraints):
                own = batch.chosen, i
                target[own] = constraint.target
                weight[own] = constraint.weight
                measure[own] = constraint.measure
                for side, rows in zip(terms, constraint.terms, strict=True):
                    for axes, coefficient in rows.terms():
                        if coefficient.any():
                            order = axes.count(space)
                            side[(*own, order, derivatives.index(axes[: len(axes) - order]))] = coefficient
        terms[~np.isfinite(terms)] = 0
        parts = (np.split(column, len(times)) for column in (target, weight, measure))
        return list(map(Reading, np.split(terms, len(times), axis=1), *parts))

    @cached_property
    def is_opaque(self) -> bool:
        """Whether its data depend on time through a function or a table whose features no formula shows."""
        time = self.problem.setting.space_dim
        calls = (
            node for node in walk(_formulas(self.problem, self.role, with_data=True)) if node.op == "call"
        )
        return any(call.depends_on(time) and not _has_moments(call, time) for call in calls)

    def readings(self, times: Array) -> list[Reading]:
        """Where the formulas are the same at several times, so is the object."""
        formulas, frame = _formulas(self.problem, self.role, with_data=True), self.problem.frame
        keys = [tuple(frozen(node, frame, time) for node in formulas) for time in times.tolist()]
        known = {key: self._last[key] for key in keys if key in self._last}
        if new := {key: time for key, time in zip(keys, times.tolist(), strict=True) if key not in known}:
            known.update(zip(new, self.read(list(new.values())), strict=True))
        self._last.clear()
        self._last.update(known)
        return [known[key] for key in keys]

    @cached_property
    def _last(self) -> dict[tuple[Node, ...], Reading]:
        return {}

    def values(self, spans: dict[Cell, slice], functions: Array) -> Array:
        """(sides, n, derivatives, k) of the k functions whose coefficients are the columns."""
        shape = self.stations[0].tables[0].shape
        found = np.empty((len(self.stations[0].tables), sum(self.counts), shape[1], functions.shape[1]))
        for (site, tables), span in zip(self.stations, self.spans, strict=True):
            for side, cell, table in zip(found, site.cells, tables, strict=True):
                rows = table.reshape(-1, table.shape[-1]) @ functions[spans[cell]]
                side[span] = rows.reshape(len(table), shape[1], -1)
        return found


class Grouper:
    """`update` moves it on to new tiles. With `finer`, sites have that many more points along each line."""

    def __init__(self, problem: Statement, finer: int):
        self.problem = problem
        self._kept = Kept[Station](finer)

    def update(self, carved: Carved, deadline: float) -> list[Group]:
        """The groups that have stations. The first is inside, and in the order of the cells."""
        every = self._kept.update(carved, functools.partial(_stations_at, self.problem), deadline)
        every.sort(key=lambda station: station.site.cells[0].path)
        by_role = [[station for station in every if _role(station.site) == role] for role in range(3)]
        return [Group(own, self.problem, role) for role, own in enumerate(by_role) if own]


def _stations_at(problem: Statement, sites: list[Site]) -> Iterator[tuple[Site, Station]]:
    for role in (INSIDE, WALLS, JOINS):
        if own := [site for site in sites if _role(site) == role]:
            sides = [tables_at(own, side, _derivatives(problem, role)) for side in range(len(own[0].cells))]
            yield from ((site, Station(site, tables)) for site, *tables in zip(own, *sides, strict=True))
