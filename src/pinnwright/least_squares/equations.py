"""What must hold at the sites of cells, and how much each row counts.

Rows are weighted so that their sum of squares is the usual residual estimate of the error's energy:
h²/k inside, h/k on a flux and k/h on a value, for a conductivity k and a length h. So a poor conductor is
held no harder than its effect deserves.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.least_squares.carving import Site
from pinnwright.problem.conditions import BARE, NEAR, Condition
from pinnwright.problem.contacts import Contact
from pinnwright.problem.forms import first_order, zeroth_order
from pinnwright.problem.rows import Constraint, Kind, Rows
from pinnwright.problem.statement import Statement

LEAST_SIZE = 0.02  # of the operator, over its size in the middle of the cell, for where it degenerates
CROSSWIND = 0.01  # the share of a drift that counts across a face along which it runs
AT_END = 100.0  # a point that stands for fewer tolerances of length may be within one of a corner
INWARD = 1e-11  # the step to the side on which boundary data that jump are taken


class Batch(NamedTuple):
    """Constraints that share their points, which are those of several sites in order."""

    constraints: tuple[Constraint, ...]  # whose `measure` makes the sum of residuals what is conserved
    sites: Sequence[Site]
    owners: Array  # (n,): the site of each point
    chosen: Array | slice = slice(None)  # its points, among all of those sites'


class _Gathered:
    """The points of many sites as one array, so that formulas are evaluated once."""

    def __init__(self, problem: Statement, sites: Sequence[Site]):
        self.problem, self.sites = problem, sites
        self.owners = np.repeat(np.arange(len(sites)), [len(site.points) for site in sites])
        self.points = np.concatenate([site.points for site in sites])
        self.weights = np.concatenate([site.weights for site in sites])

    @cached_property
    def beyond(self) -> Array:
        """The points as each site's second cell sees them."""
        if not any(np.any(site.shift) for site in self.sites):
            return self.points
        return np.concatenate([site.points + site.shift for site in self.sites])

    def normals(self) -> Array:
        return np.concatenate([site.normals for site in self.sites])

    def witnesses(self, side: int) -> Array:
        return np.array([site.cells[side].witness for site in self.sites])

    def wavenumbers(self, side: int) -> Array:
        return np.array([site.cells[side].wavenumbers for site in self.sites])[self.owners]

    def typical(self, side: int) -> Rows:
        """For each point, the operator in the middle of its cell."""
        rows = self.problem.equation.form.rows(self.witnesses(side))[0]
        return rows[self.owners] if len(self.sites) > 1 else rows

    def stiffness(self, side: int, normals: Array) -> Array:
        """The flux across each point that a unit change of value there drives."""
        rows, rate = self.typical(side), np.linalg.norm(normals * self.wavenumbers(side), axis=1)
        across, drift = np.abs((rows.conormal(normals) * normals).sum(axis=1)), first_order(rows)
        carried, decay = np.abs((drift * normals).sum(axis=1)), np.abs(zeroth_order(rows))
        changes = np.abs(drift) * self.wavenumbers(side)
        if self.problem.setting.timed:
            decay = decay + changes[:, -1]
        crosswind = CROSSWIND * np.linalg.norm(changes, axis=1) / rate
        return across * rate + carried + crosswind + np.sqrt(decay * across)


def _size(rows: Rows, wavenumbers: Array) -> Array:
    """The size of each row on a function that varies at its own rates."""
    return sum(np.abs(c) * wavenumbers[:, list(axes)].prod(axis=1) for axes, c in rows.terms())


def _constraint(
    kind: Kind, label: str, terms: tuple[Rows, ...], target: Array, measure: Array, weight: Array
) -> Constraint:
    """A point at which the data are not finite gets no weight."""
    usable = np.isfinite(weight + target + measure) & (weight > 0)
    target, measure, weight = (np.where(usable, column, 0) for column in (target, measure, weight))
    return Constraint(kind, label, terms, target, measure, weight)


def batches(problem: Statement, sites: Sequence[Site]) -> Iterator[Batch]:
    groups = defaultdict(list)
    for site in sites:
        groups[_role(problem, site)].append(site)
    for build in (_equation, _start, _conditions, _joins, _joins_of_value, _joins_of_waves):
        if groups[build]:
            yield from build(_Gathered(problem, groups[build]))


def _role(problem: Statement, site: Site) -> Callable[[_Gathered], Iterator[Batch]] | None:
    """What gives a site its constraints. The last time has none."""
    if site.normals is None:
        return _equation
    if site.is_characteristic:  # what is merely carried along does not cross it at all
        return _joins_of_waves if problem.equation.form.order == 2 else None
    onward = site.normals[0, -1] if problem.setting.timed and not site.normals[:, :-1].any() else 0.0
    if len(site.cells) == 2:
        has_flux = problem.equation.time_order == 2 if onward else problem.equation.form.order == 2
        return _joins if has_flux else _joins_of_value
    if onward > 0:
        return None
    return _start if onward < 0 else _conditions


def _equation(at: _Gathered) -> Iterator[Batch]:
    form, wavenumbers = at.problem.equation.form, at.wavenumbers(0)
    rows, target = form.rows(at.points)
    size = np.maximum(_size(rows, wavenumbers), LEAST_SIZE * _size(at.typical(0), wavenumbers))
    constraint = _constraint("interior", form.text, (rows,), target, at.weights, np.sqrt(at.weights / size))
    yield Batch((constraint,), at.sites, at.owners)


def _which(at: _Gathered, normals: Array) -> Array:
    """The condition at each point. Tests have a tolerance, so a point at the very end of a site asks its middle."""
    which = at.problem.boundary.which(at.points, normals)
    starts = np.searchsorted(at.owners, np.arange(len(at.sites)))
    middles = starts + [site.weights.argmax() for site in at.sites]
    is_at_end = at.weights < (AT_END * NEAR) ** max(1, at.points.shape[1] - 1)
    return np.where(is_at_end, which[middles][at.owners], which)


def _conditions(at: _Gathered) -> Iterator[Batch]:
    which = _which(at, at.normals())
    for index in sorted(set(which.tolist()) - {BARE}):
        condition = at.problem.boundary.conditions[index]
        if condition.place != "periodic":
            yield _condition(at, condition, which == index, ("value", "flux"))


def _start(at: _Gathered) -> Iterator[Batch]:
    for condition in at.problem.placed("initial"):
        yield _condition(at, condition, np.full(len(at.points), True), ("initial", "velocity"))


def _condition(at: _Gathered, condition: Condition, own: Array, kinds: tuple[Kind, Kind]) -> Batch:
    """At some of the points. `kinds` are for a condition without and with a derivative."""
    problem, normals = at.problem, at.normals()
    points, normal, area = at.points[own], normals[own], at.weights[own]
    side = points - (INWARD + problem.frame.clearance) * normal
    rows, target = condition.form.rows(points, problem.frame.user_normals(normal)[0], side)
    wavenumbers = at.wavenumbers(0)[own]
    size = np.abs(zeroth_order(rows)) + np.linalg.norm(first_order(rows) * wavenumbers, axis=1)
    size = size + _size(replace(rows, zeroth=None, first=None), wavenumbers)
    stiffness = at.stiffness(0, normals)[own]
    weight, measure = np.sqrt(area * stiffness) / size, area * stiffness / size
    if rows.order:  # what is conserved is the equation's flux, of which the row holds a multiple
        operator = problem.equation.form.rows(points, side=at.witnesses(0)[at.owners[own]])[0]
        slope = (first_order(rows) * normal).sum(axis=1)
        conserved = area * np.abs((operator.conormal(normal) * normal).sum(axis=1)) / slope
        measure = np.where(np.isfinite(conserved) & (conserved != 0), conserved, measure)
    constraint = _constraint(kinds[rows.order > 0], condition.text, (rows,), target, measure, weight)
    return Batch((constraint,), at.sites, at.owners[own], own)


def _joins_of_value(at: _Gathered) -> Iterator[Batch]:
    """Where the equation has only a first derivative across the join, nothing else carries on."""
    softer = np.minimum(*(at.stiffness(side, at.normals()) for side in (0, 1)))
    yield Batch((_continuity(at, softer),), at.sites, at.owners)


def _joins_of_waves(at: _Gathered) -> Iterator[Batch]:
    """No flux crosses a characteristic, and the slope may jump. The value counts as it does from time to time."""
    onward = np.broadcast_to([0.0, 1.0], at.points.shape)
    yield Batch((_continuity(at, at.stiffness(0, onward)),), at.sites, at.owners)


def _continuity(at: _Gathered, stiffness: Array) -> Constraint:
    values, zero = (Rows.derivative(at.points), Rows.derivative(at.beyond).times(-1.0)), 0 * at.weights
    return _constraint(
        "interface", "continuity of value", values, zero, at.weights, np.sqrt(at.weights * stiffness)
    )


def _joins(at: _Gathered) -> Iterator[Batch]:
    equation, normals = at.problem.equation, at.normals()
    user_normals, stretch = at.problem.frame.user_normals(normals)
    sides = [at.witnesses(side)[at.owners] for side in (0, 1)]
    (here, known), (there, known_there) = equation.interface(at.points, user_normals, sides)
    if at.beyond is not at.points:
        there, known_there = equation.interface(at.beyond, user_normals, sides)[1]
    stiffness = [at.stiffness(side, normals) for side in (0, 1)]
    softer, stiffer = np.minimum(*stiffness), np.maximum(*stiffness)
    fluxes = here, replace(there, points=at.beyond).times(-1.0)
    constraints = (
        _continuity(at, softer),
        _constraint(
            "interface",
            "continuity of flux",
            fluxes,
            known_there - known,
            at.weights * stretch,
            stretch * np.sqrt(at.weights / stiffer),
        ),
    )
    facings = [contact.surface.between(sides[0], sides[1], normals) for contact in at.problem.contacts]
    is_periodic = (at.beyond != at.points).any(axis=1)
    in_contact = np.any([0 * is_periodic, *facings], axis=0) & ~is_periodic
    if not in_contact.any():
        yield Batch(constraints, at.sites, at.owners)
        return
    changed = list(constraints)
    for contact, facing in zip(at.problem.contacts, facings, strict=True):
        order = contact.replaces[1]
        for way in set(facing.tolist()) - {0}:
            changed[order] = _blended(
                facing == way, _contact(at, contact, way, stiffness, stretch), changed[order]
            )
    for own, chosen in ((constraints, ~in_contact), (changed, in_contact)):
        if chosen.any():
            yield Batch(tuple(constraint[chosen] for constraint in own), at.sites, at.owners[chosen], chosen)


def _contact(
    at: _Gathered, contact: Contact, way: float, stiffness: list[Array], stretch: Array
) -> Constraint:
    """As if it held at all the points, and faced along their normals for a `way` of 1, or else against them."""
    frame, order = at.problem.frame, [0, 1] if way > 0 else [1, 0]
    normals = way * frame.user_normals(at.normals())[0]
    terms, target = contact.linearised(at.points, normals, [at.witnesses(side)[at.owners] for side in order])
    rows = []
    for side in (0, 1):
        coefficients: dict[tuple[int, ...], Array] = defaultdict(float)
        for _, axes, coefficient in terms[order[side]]:
            coefficients[axes] = coefficients[axes] + coefficient
        rows.append(frame.unit_rows(Rows.of(at.points, coefficients)))
    level = np.maximum(*(np.abs(zeroth_order(own)) for own in rows))
    slopes = [
        np.linalg.norm(first_order(own) * at.wavenumbers(side), axis=1) for side, own in enumerate(rows)
    ]
    # A value is held as firmly as the softer side and the resistance together hold it, and a flux as the stiffer does.
    held = (np.maximum if contact.replaces[1] else np.minimum)(*stiffness)
    size = level + np.maximum(*(slope * held / own for slope, own in zip(slopes, stiffness, strict=True)))
    return _constraint(
        "jump", contact.text, tuple(rows), target, at.weights * stretch, np.sqrt(at.weights * held) / size
    )


def _blended(chosen: Array, new: Constraint, old: Constraint) -> Constraint:
    """The new one at the chosen points, and the old one at the others."""

    def either(one: Array, other: Array) -> Array:
        return np.where(chosen, one.T, other.T).T

    terms = tuple(
        Rows(a.points, either(zeroth_order(a), zeroth_order(b)), either(first_order(a), first_order(b)))
        for a, b in zip(new.terms, old.terms, strict=True)
    )
    columns = either(new.target, old.target), either(new.measure, old.measure), either(new.weight, old.weight)
    return Constraint(new.kind, new.label, terms, *columns)
