"""One fit on a slab, its residuals at fresh points and times, and what they and earlier errors cause."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.fit import CellFit
from pinnwright.slabs.mesh import Mesh
from pinnwright.slabs.radau import Radau, combined, polynomials
from pinnwright.slabs.stations import Group, operator_at
from pinnwright.slabs.system import SlabSystem

ERROR_FIELDS = 4
COLUMNS = 1 + 2 * ERROR_FIELDS  # the solution, the errors of earlier slabs, and those of the last one
SOLUTION, OLDER, NEWEST = 0, slice(1, 1 + ERROR_FIELDS), slice(1 + ERROR_FIELDS, COLUMNS)
MOST_CORRECTIONS = 12  # of the solution, by its residual; one is enough unless the operator changes in time
FIRST_SOLVE = 1e-5  # the most that rounding has been seen to leave for them; more would show in the residual
CONTRACTION = 0.7  # a correction that is no smaller than this share of the last ends them
MEAN_FACTOR = 10.0  # on a mean that fresh points find missed: what it loses has one sign, and stays lost


class Span(NamedTuple):
    """A slab's place in unit time."""

    start: float
    end: float
    latest: float  # the data are read no later, since they may jump at the end

    @property
    def length(self) -> float:
        return self.end - self.start

    def times(self, shares: Array) -> Array:
        return np.minimum(self.start + self.length * shares, self.latest)


@dataclass(frozen=True, eq=False)
class SlabFit:
    """Functions of time have their modes along the first axis, and all have the units along the last."""

    mesh: Mesh
    radau: Radau
    span: Span
    in_space: CellFit  # whose coefficients are the solution's modes
    modes: Array  # (modes, COLUMNS, units), of what was handed on
    ends: Array  # (orders, COLUMNS, units)
    errors: (
        Array  # (modes, ERROR_FIELDS, units): what random residuals cause, each row's as large as its cell's
    )
    error_ends: Array  # (orders, ERROR_FIELDS, units)
    jumps: Array  # (orders, units): of the solution at the start, which is how far it is from smooth in time
    second_jumps: Array  # those of a solution that starts from them
    jump_ends: Array  # and its end
    lost: Array  # (orders, cells): in the projection at the start
    lost_modes: Array  # (modes, ERROR_FIELDS, units): what becomes of that
    lost_ends: Array
    unfollowed: float  # the share of `errors` that is due to data that vary too fast in time
    unsolved: float  # the last correction

    @property
    def rate(self) -> float:
        return self.radau.rate / self.span.length

    @property
    def units(self) -> int:
        return self.mesh.units * self.radau.stages


def _misses(
    groups: Sequence[Group], system: SlabSystem, rates: Array, span: Span, shares: Array
) -> Iterator[Array]:
    """For each group (n, c, times): target less rows, for a function with these (orders, stages, units)."""
    orders, stages, units = rates.shape
    at_times = np.einsum("ts,osu->uto", polynomials(shares, stages), rates).reshape(units, -1)
    for group in groups:
        values = group.values(system.mesh.spans, at_times)
        values = values.reshape(*values.shape[:3], len(shares), orders)
        yield np.stack(
            [
                reading.target - np.einsum("sncod,sndo->nc", reading.terms, values[:, :, :, i])
                for i, reading in enumerate(group.readings(span.times(shares)))
            ],
            axis=-1,
        )


def _sides(system: SlabSystem, at_nodes: Iterator[Array]) -> Array:
    """(rows, stages, 1), from each group's values at the nodes."""
    weighted = [
        own.weighted(rows @ system.radau.from_nodes.T)
        for own, rows in zip(system.fitted, at_nodes, strict=True)
    ]
    return np.concatenate([rows.reshape(-1, system.radau.stages, 1) for rows in weighted])


def _solved(system: SlabSystem, span: Span, starts: Array, negligible: float) -> tuple[Array, float]:
    """(stages, COLUMNS, units), and the size of the last correction to the solution."""
    mesh, radau = system.mesh, system.radau
    targets = (
        np.stack([r.target for r in g.readings(span.times(radau.nodes))], axis=-1) for g in mesh.fitted
    )
    found, last = system.solve(_sides(system, targets), starts), np.inf
    first, final = (operator_at(mesh.fitted[0].problem, time) for time in span.times(radau.nodes[[0, -1]]))
    if first == final and negligible > FIRST_SOLVE * np.linalg.norm(mesh.norms(found[:, SOLUTION])):
        return found, 0.0
    for _ in range(MOST_CORRECTIONS):
        rates = radau.rates(found[:, SOLUTION], starts[:, SOLUTION], system.length)
        sides = _sides(system, _misses(mesh.fitted, system, rates, span, radau.nodes))
        correction = system.solve(sides, 0 * starts[:, :1])[:, 0]
        found[:, SOLUTION] += correction
        before, last = last, float(np.linalg.norm(mesh.norms(correction)))
        if not negligible < last < CONTRACTION * before:
            break
    return found, last


def _residuals(system: SlabSystem, span: Span, rates: Array) -> tuple[Array, Array]:
    """The norms of the weighted residuals at fresh points, (cells, modes), and of their means in space and time."""
    mesh, radau = system.mesh, system.radau
    squares = np.zeros((2, len(mesh.cells), len(radau.fresh)))
    misses = _misses(mesh.fresh, system, rates, span, radau.fresh)
    for group, weighting, miss in zip(mesh.fresh, system.fresh, misses, strict=True):
        rows = weighting.weight[..., None] * (miss @ radau.from_fresh.T)
        own = np.array([weighting.sums(rows**2).sum(axis=1), (weighting.means(rows) ** 2).sum(axis=1)])
        sides = mesh.cells_of(group).T
        for cells in sides:  # a join's residual is halved between its two sides
            np.add.at(squares.swapaxes(0, 1), cells, own.swapaxes(0, 1) / len(sides) ** 2)
    return np.sqrt(squares[0]), MEAN_FACTOR * np.sqrt(squares[1, :, 0])


def _noise(system: SlabSystem, residuals: Array, means: Array, rng: np.random.Generator) -> Array:
    """(rows, stages, ERROR_FIELDS): in each mode, every row is about as large as its cell's residual."""
    stages, found = system.radau.stages, []
    residuals = np.column_stack(
        [residuals[:, : stages - 1], np.linalg.norm(residuals[:, stages - 1 :], axis=1)]
    )
    for group, weighting in zip(system.mesh.fitted, system.fitted, strict=True):
        cells = system.mesh.cells_of(group)
        count, each = weighting.weight.shape
        sizes = weighting.spread(np.linalg.norm(residuals[cells], axis=1))[:, None, :, None]
        rows = sizes * rng.standard_normal((count, each, stages, ERROR_FIELDS), np.float32)
        missed = np.linalg.norm(means[cells], axis=1)[:, None, None]
        rows[:, :, 0] += weighting.along_means(missed * rng.standard_normal((len(cells), each, ERROR_FIELDS)))
        found.append(rows.reshape(-1, stages, ERROR_FIELDS))
    return np.concatenate(found)


def _like_lost(mesh: Mesh, lost: Array, rng: np.random.Generator) -> Array:
    """(orders, ERROR_FIELDS, units): random polynomials of the two highest degrees, as large as what was lost."""
    found = np.zeros((len(lost), ERROR_FIELDS, mesh.units))
    for i in np.flatnonzero(lost.any(axis=0)).tolist():
        cell = mesh.cells[i]
        is_highest = np.pad(cell.exponents.sum(axis=1) >= cell.tile.degree - 1, (cell.singular_size, 0))
        some = rng.standard_normal((len(lost), ERROR_FIELDS, cell.size)) * is_highest
        sizes = np.linalg.norm(some @ mesh.masses[i].T, axis=-1, keepdims=True)
        found[..., mesh.spans[cell]] = some * lost[:, i, None, None] / sizes
    return found


def fit_slab(
    system: SlabSystem, span: Span, starts: Array, lost: Array, negligible: float, rng: np.random.Generator
) -> SlabFit:
    """`starts` and `lost` are what was handed to its cells. A correction may be `negligible`."""
    mesh, radau, orders = system.mesh, system.radau, len(starts)
    solved, unsolved = _solved(system, span, starts, negligible)
    rates = radau.rates(solved, starts, system.length)
    residuals, means = _residuals(system, span, rates[:, :, SOLUTION])
    jumps = np.array([radau.jump(rates[n, :, SOLUTION], starts[n, SOLUTION]) for n in range(orders)])

    seeds = np.concatenate([0 * starts[:, OLDER], _like_lost(mesh, lost, rng), jumps[:, None]], axis=1)
    caused = radau.rates(system.solve(_noise(system, residuals, means, rng), seeds), seeds, system.length)
    caused_ends = np.array([combined(radau.last, own) for own in caused[:orders]])
    errors = radau.continuous(caused[0, :, :ERROR_FIELDS], seeds[0, :ERROR_FIELDS])
    modes = radau.continuous(rates[0], starts[0])

    in_all = np.hypot(np.linalg.norm(residuals, axis=1), means)
    too_fast = np.sqrt(2) * np.linalg.norm(residuals[:, radau.stages :], axis=1)
    soft = np.linalg.norm(system.influence[:, None] * residuals)
    shared = np.linalg.norm(system.influence * in_all) or 1.0
    worst = np.linalg.norm(mesh.norms(errors)) / np.sqrt(ERROR_FIELDS)
    inside = system.fitted[0]
    in_space = CellFit(
        mesh.carved,
        mesh.by_cell(modes[:, SOLUTION]),
        mesh.by_cell(np.linalg.norm(mesh.orthonormal(modes[:, SOLUTION]), axis=0) * np.sqrt(mesh.volume)),
        in_all,
        system.influence * worst / shared,
        (),
        np.array([cell.rule.weights.sum() for cell in mesh.cells]) / inside.sums(inside.weight**2)[:, 0],
        mesh.joins,
    )
    return SlabFit(
        mesh,
        radau,
        span,
        in_space,
        modes,
        np.array([combined(radau.last, own) for own in rates[:orders]]),
        errors,
        caused_ends[:, :ERROR_FIELDS],
        jumps,
        np.array([radau.jump(caused[n, :, -1], jumps[n]) for n in range(orders)]),
        caused_ends[:, -1],
        lost,
        radau.continuous(caused[0, :, ERROR_FIELDS:-1], seeds[0, ERROR_FIELDS:-1]),
        caused_ends[:, ERROR_FIELDS:-1],
        float(np.linalg.norm(system.influence * too_fast) / (soft or 1.0)),
        unsolved,
    )
