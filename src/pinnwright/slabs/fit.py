"""One fit on a slab, its residuals at fresh points and times, and what they and earlier errors cause."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.least_squares.fit import CellFit
from pinnwright.slabs.mesh import Mesh
from pinnwright.cells.radau import Radau, Span, combined
from pinnwright.slabs.residuals import Residuals, fresh_residuals, misses_of, noise_like
from pinnwright.slabs.stations import operator_at
from pinnwright.slabs.system import SlabSystem

ERROR_FIELDS = 4
COLUMNS = 1 + 2 * ERROR_FIELDS  # the solution, the errors of earlier slabs, and those of the last one
SOLUTION, OLDER, NEWEST = 0, slice(1, 1 + ERROR_FIELDS), slice(1 + ERROR_FIELDS, COLUMNS)
MOST_CORRECTIONS = 12  # of the solution, by its residual; one is enough unless the operator changes in time
FIRST_SOLVE = 1e-5  # the most that rounding has been seen to leave for them; more would show in the residual
CONTRACTION = 0.7  # a correction that is no smaller than this share of the last ends them


class Courses(NamedTuple):
    """What k functions do during a slab. A wave has two orders, its value and its rate."""

    modes: Array  # (stages + 1, k, units), of the value
    ends: Array  # (orders, k, units)
    jumps: Array  # the same at the start, which is how far each is from smooth in time

    @staticmethod
    def of(system: SlabSystem, solved: Array, starts: Array) -> Courses:
        radau = system.radau
        rates = radau.rates(solved, starts, system.length)[:-1].swapaxes(0, 1)
        return Courses(
            radau.continuous(solved, starts[0]), combined(radau.last, rates), radau.jump(rates, starts)
        )

    def of_columns(self, chosen: slice | int) -> Courses:
        return Courses(*(part[:, chosen] for part in self))


@dataclass(frozen=True, eq=False)
class SlabFit:
    mesh: Mesh
    radau: Radau
    span: Span
    in_space: CellFit  # whose coefficients are the solution's modes
    solution: Courses  # with no axis of columns
    older: Courses  # the errors of earlier slabs
    newest: Courses  # and of the last one
    from_noise: Courses  # what random residuals cause, if each row's is as large as its cell's
    from_jump: Courses  # what starts from the solution's jump; one function too
    from_loss: Courses  # what starts from random functions as large as `lost`
    lost: Array  # (orders, cells): in the projection at the start
    unfollowed: float  # the share of the residual that is due to data that vary too fast in time
    unsolved: float  # the last correction

    @property
    def rate(self) -> float:
        return self.radau.rate / self.span.length

    @property
    def units(self) -> int:
        return self.mesh.units * self.radau.stages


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
        sides = _sides(system, misses_of(mesh.fitted, system, rates, span, radau.nodes))
        correction = system.solve(sides, 0 * starts[:, :1])[:, 0]
        found[:, SOLUTION] += correction
        before, last = last, float(np.linalg.norm(mesh.norms(correction)))
        if not negligible < last < CONTRACTION * before:
            break
    return found, last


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


def _in_space(system: SlabSystem, modes: Array, residuals: Residuals, worst: float) -> CellFit:
    """The fit as refinement sees a steady one. The cells' influence is scaled to add up to the `worst` case."""
    mesh, inside = system.mesh, system.fitted[0]
    volumes = np.array([cell.rule.weights.sum() for cell in mesh.cells])
    return CellFit(
        carved=mesh.carved,
        coefficients=mesh.by_cell(modes),
        modes=mesh.by_cell(np.linalg.norm(mesh.orthonormal(modes), axis=0) * np.sqrt(mesh.volume)),
        residuals=residuals.in_all,
        influence=system.influence * worst / (np.linalg.norm(system.influence * residuals.in_all) or 1.0),
        errors=(),
        leaks=(),
        stiffness=volumes / inside.sums(inside.weight**2)[:, 0],
        joins=mesh.joins,
    )


def fit_slab(
    system: SlabSystem, span: Span, starts: Array, lost: Array, negligible: float, rng: np.random.Generator
) -> SlabFit:
    """`starts` and `lost` are what was handed to its cells. A correction may be `negligible`."""
    mesh, radau = system.mesh, system.radau
    solved, unsolved = _solved(system, span, starts, negligible)
    handed = Courses.of(system, solved, starts)
    solution = handed.of_columns(SOLUTION)
    rates = radau.rates(solved[:, SOLUTION], starts[:, SOLUTION], system.length)
    residuals = fresh_residuals(system, span, rates, rng)

    at_rest = np.zeros((len(starts), ERROR_FIELDS, mesh.units))
    seeds = np.concatenate([at_rest, _like_lost(mesh, lost, rng), solution.jumps[:, None]], axis=1)
    caused = Courses.of(system, system.solve(noise_like(system, residuals, ERROR_FIELDS, rng), seeds), seeds)
    from_noise = caused.of_columns(slice(ERROR_FIELDS))
    return SlabFit(
        mesh,
        radau,
        span,
        _in_space(system, solution.modes, residuals, size_of(mesh, from_noise.modes)),
        solution,
        older=handed.of_columns(OLDER),
        newest=handed.of_columns(NEWEST),
        from_noise=from_noise,
        from_jump=caused.of_columns(-1),
        from_loss=caused.of_columns(slice(ERROR_FIELDS, -1)),
        lost=lost,
        unfollowed=residuals.share_unfollowed(system.influence),
        unsolved=unsolved,
    )


def size_of(mesh: Mesh, fields: Array) -> float:
    """Of error fields (..., ERROR_FIELDS, units), with modes in time along any axis before."""
    return float(np.linalg.norm(mesh.norms(fields)) / np.sqrt(ERROR_FIELDS))
