"""One fit by Newton's method, seen as refinement sees any fit on cells."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.least_squares.fit import CellFit, fit_of, residuals_of
from pinnwright.newton.feeding import blind_axes, fed_wavenumbers, is_fed_at_a_wall
from pinnwright.newton.iteration import Converged, Iteration
from pinnwright.newton.jacobian import Diverged, Jacobian
from pinnwright.newton.mesh import Mesh, Mesher
from pinnwright.newton.relations import Handed
from pinnwright.newton.switches import hidden_residuals
from pinnwright.newton.weights import TINY, Gauge
from pinnwright.problem.rows import Source

NOUGHT = 0.1  # of the tolerance, times what could drive it: a smaller unknown counts as zero
AWAY = 0.2  # in unit coordinates; nearer to a point where it is infinite, a pressure counts for less
LIKELY_ERROR = 0.2  # of the worst case
BENT = 0.5  # a step from an error's distance must undo all but this share of it, or no solution need be that near


class Judging(NamedTuple):
    """How the unknowns' errors are measured."""

    tol: float
    modes: Array  # that are free
    clashes: Array  # (k, space): points at which given values jump


@dataclass(frozen=True, eq=False)
class NewtonFit:
    cells: CellFit  # whose coefficients are (unknowns, m), and whose sizes are relative
    mesher: Mesher
    gauge: Gauge
    masses: Sequence[Array]  # the mesh's
    least_sizes: Array  # of the unknowns, from earlier times
    own_sizes: Array
    sizes: Array  # what their errors are judged against
    unsolved: float  # Newton's last change
    jacobians: int
    fed: Array  # (points inside, d): the wavenumbers that the equations feed
    blind: Array  # (cells, d): along which axes each is too coarse to be believed
    nearly_blind: Array  # (cells,): whether one of twice the width would be
    is_fed_at_a_wall: bool
    is_bent: bool  # whether the problem is too nonlinear, within the error, for its linearisation to hold
    inherited: Sequence[Array]  # (k, unknowns, m) for each cell: the errors of the slab before; or none

    @property
    def units(self) -> int:
        return sum(own.size for own in self.cells.coefficients)


def newton_fit(
    iteration: Iteration,
    found: Converged,
    mesher: Mesher,
    judging: Judging,
    errors_before: Source | None,
    rng: np.random.Generator,
) -> NewtonFit:
    mesh, jacobian, problem = iteration.mesh, found.jacobian, iteration.problem
    counting = _counting(mesh, judging.clashes)
    modes = _on_cells(mesh, judging.modes if problem.time is None else judging.modes[:0])
    coefficients = _without(
        modes, found.coefficients, mesh, counting / jacobian.gauge.amplitudes.mean(axis=0)
    )
    squares = sum(
        ((own @ mass.T) ** 2).sum(axis=1) * share**2
        for own, mass, share in zip(coefficients, mesh.masses, counting, strict=True)
    )
    own_sizes = np.sqrt(squares @ problem.setting.groups / mesh.volumes.sum())
    sizes = np.maximum(own_sizes, iteration.effort.least_sizes)
    sizes = np.where(sizes > NOUGHT * judging.tol * jacobian.gauge.driven, sizes, jacobian.gauge.driven)
    sizes = np.where(sizes > TINY, sizes, 1.0)

    factors = counting / sizes
    rows = jacobian.rows_measuring(factors)
    hidden = hidden_residuals(mesh, found.coefficients, jacobian.weightings)
    residuals = np.maximum(residuals_of(rows, jacobian.solved), hidden)
    fit = fit_of(rows, jacobian.factor, jacobian.solved, mesh.carved, rng, residuals)
    errors, leaks = (
        _without(modes, [own.reshape(len(own), len(sizes), -1) for own in fields], mesh, factors)
        for fields in (fit.errors, fit.leaks)
    )
    each = zip(coefficients, mesh.masses, factors, strict=True)
    fit = replace(
        fit,
        coefficients=coefficients,
        modes=[np.linalg.norm(factor[:, None] * own @ mass.T, axis=0) for own, mass, factor in each],
        errors=errors,
        leaks=leaks,
        factors=factors.T,
    )
    is_bent = problem.time is None and not problem.is_linear and _is_bent(iteration, found, errors, sizes)
    fed = fed_wavenumbers(mesh, jacobian.linear[0])
    return NewtonFit(
        fit,
        mesher,
        jacobian.gauge,
        mesh.masses,
        iteration.effort.least_sizes,
        own_sizes,
        sizes,
        found.change,
        found.jacobians,
        fed,
        blind_axes(mesh, fed, jacobian.gauge.wavenumbers),
        blind_axes(mesh, fed, jacobian.gauge.wavenumbers / 2)[:, :-1].any(axis=1),
        problem.time is not None and is_fed_at_a_wall(mesh, jacobian.linear),
        is_bent,
        _inherited(jacobian, errors_before) if errors_before else (),
    )


def _counting(mesh: Mesh, clashes: Array) -> Array:
    """(cells, unknowns): the factor on each one's size and errors."""
    problem = mesh.inside.problem
    found = np.ones((len(mesh.volumes), problem.setting.count))
    is_multiplier = problem.structure.is_multiplier
    if len(clashes):
        centres = np.array([cell.centre[: clashes.shape[1]] for cell in mesh.carved.cells])
        distances = np.linalg.norm(centres[:, None] - clashes, axis=2).min(axis=1)
        found[:, is_multiplier] = np.minimum(distances / AWAY, 1.0)[:, None] ** 2
    return found


def _on_cells(mesh: Mesh, modes: Array) -> list[Array]:
    """(k, unknowns, m) for each cell, of functions a + b·x."""
    if not len(modes):
        return []
    found = []
    for cell in mesh.carved.cells:
        own, first = np.zeros((*modes.shape[:2], cell.size)), cell.singular_size
        own[..., first] = modes[..., 0] + modes[..., 1:] @ cell.centre
        linear = cell.exponents[1 : 1 + len(cell.centre)]
        own[..., first + 1 : first + 1 + len(linear)] = modes[..., 1:] * cell.half @ linear.T
        found.append(own)
    return found


def _without(modes: Sequence[Array], functions: Sequence[Array], mesh: Mesh, factors: Array) -> list[Array]:
    """Functions (..., unknowns, m) on each cell, less their parts along the modes."""
    if not modes:
        return list(functions)
    gram = products = 0.0
    for mode, function, mass, factor in zip(modes, functions, mesh.true_masses, factors, strict=True):
        dual = factor[:, None] ** 2 * mode @ mass.T @ mass
        gram = gram + np.tensordot(mode, dual, ((1, 2), (1, 2)))
        products = products + np.tensordot(function, dual, ((-2, -1), (1, 2)))
    amounts = products @ np.linalg.inv(gram)
    return [
        function - np.tensordot(amounts, mode, 1) for function, mode in zip(functions, modes, strict=True)
    ]


def _is_bent(iteration: Iteration, found: Converged, errors: Sequence[Array], sizes: Array) -> bool:
    """Kantorovich's condition, along the largest of the error fields."""
    squares = sum(
        (((own @ mass.T) ** 2).sum(axis=2) / sizes**2).sum(axis=1)
        for own, mass in zip(errors, iteration.mesh.masses, strict=True)
    )
    here, largest = iteration.jets(found.coefficients), np.argmax(squares)
    for step in (LIKELY_ERROR, -LIKELY_ERROR):  # the second, if a formula has no value at the first
        beside = iteration.jets(
            [own + step * e[largest] for own, e in zip(found.coefficients, errors, strict=True)]
        )
        with contextlib.suppress(Diverged, ProblemError):
            left = iteration.distance(iteration.jets(found.jacobian.corrected(beside)), here, sizes)
            return (
                left
                > BENT * iteration.distance(beside, here, sizes) + 3 * found.change + iteration.effort.goal
            )
    return False  # the solution is at the edge of a function's range, as a concentration of 0 is


def _inherited(jacobian: Jacobian, errors: Source) -> list[Array]:
    groups = enumerate(jacobian.mesh.groups)
    return jacobian.response(
        {i: g.relation.targets(g.at, errors) for i, g in groups if isinstance(g.relation, Handed)}
    )
