"""The modes of A u = μ B u on one set of cells, by inverse iteration with the factorised rows of A - shift·B."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.linalg.least_squares import keep_to
from pinnwright.newton.feeding import RESOLVED, blind_axes, fed_steepness, fed_wavenumbers
from pinnwright.newton.jacobian import Jacobian, linearised
from pinnwright.newton.mesh import Group, Mesh
from pinnwright.newton.relations import Forms, Linearised
from pinnwright.newton.weights import Gauge
from pinnwright.problem.forms import Form
from pinnwright.problem.pencil import directions_of
from pinnwright.problem.rows import Source

DEPTH, MOST_RESTARTS = 5, 12  # blocks of a Krylov space, which then starts again from its best vectors
STALLED = 0.9  # a restart that leaves this share of the change has come to rounding
MOST_CORRECTIONS = 4
# Times the half-width of the domain, among which the lowest wave is sought.
WAVENUMBERS = np.geomspace(0.5, 1e4, 25)
INDEPENDENT = 1e-12  # the least that a new direction keeps of its length, to be more than rounding

Masses = Mapping[Form, Form]  # for each form of the shifted problem, its part of B


class Modes(NamedTuple):
    """Nearest to the shift first."""

    gaps: Array  # complex: each eigenvalue less the shift
    coefficients: Array  # (k, unknowns, all the cells' functions): each of mean square 1
    unsolved: Array  # the relative change that another step would make


def by_cell(mesh: Mesh, coefficients: Array) -> list[Array]:
    return np.split(coefficients, np.cumsum([cell.size for cell in mesh.carved.cells])[:-1], axis=-1)


def _jets(group: Group, cells: Sequence[Array]) -> Array:
    """(sides, points, derivatives, k, unknowns)"""
    found = group.jets([own.reshape(-1, own.shape[-1]) for own in cells])
    return found.reshape(*found.shape[:3], *cells[0].shape[:2])


def _mass_of(group: Group, masses: Masses) -> Array | None:
    """(points, rows, unknowns, derivatives): the coefficients of B, if it has any there."""
    if not isinstance(relation := group.relation, Forms):
        return None
    at, count = group.at, group.problem.setting.count
    found = np.zeros((at.points.shape[1], len(relation.forms), count, len(relation.derivatives)))
    for i, form in enumerate(relation.forms):
        for j, axes, c in masses[form].linearised(at.points[0], at.user_normals, at.deciding[0])[0]:
            if np.any(c):
                found[:, i, j, relation.derivatives.index(axes)] = c
    return found * np.asarray(group.holds)[..., None, None] if found.any() else None


class Inverse:
    """u → (A - shift·B)⁻¹ B u, in the sense of least squares.

    It takes functions as *vectors*: their weighted values at points, and then their loads B u. Coefficients would not
    do, since those of a small function may be huge.
    """

    def __init__(self, jacobian: Jacobian, masses: Masses):
        self.jacobian, self.mesh = jacobian, jacobian.mesh
        every = enumerate(_mass_of(group, masses) for group in self.mesh.groups)
        self.masses = {i: mass for i, mass in every if mass is not None}
        # A pressure has no part in a size.
        self.is_counted = ~self.mesh.inside.problem.structure.is_multiplier
        self._roots = np.sqrt(self.mesh.true_weights / self.mesh.true_weights.sum())
        # The number of a vector's first entries that are weighted values, and so give means of products.
        self.measured = len(self._roots) * int(self.is_counted.sum())

    def vectors(self, coefficients: Array) -> Array:
        cells = by_cell(self.mesh, coefficients)
        return self._vectors({i: _jets(self.mesh.groups[i], cells)[0] for i in {0, *self.masses}})

    def _vectors(self, jets: Mapping[int, Array]) -> Array:
        values = np.moveaxis(jets[0][:, 0][..., self.is_counted] * self._roots[:, None, None], 1, 0)
        loads = (np.einsum("prud,pdku->kpr", mass, jets[i]) for i, mass in self.masses.items())
        return np.hstack([part.reshape(len(values), -1) for part in (values, *loads)])

    def of_source(self, source: Source, count: int) -> Array:
        """The vectors of `count` functions on other cells."""
        jets = {}
        for i in {0, *self.masses}:
            group = self.mesh.groups[i]
            derivatives = group.relation.derivatives
            jets[i] = np.zeros((sum(group.counts), len(derivatives), count, len(self.is_counted)))
            in_load = np.flatnonzero(self.masses[i].any(axis=(0, 1, 2))).tolist() if i in self.masses else []
            for d in {0, *in_load}:
                jets[i][:, d] = np.moveaxis(source(derivatives[d], group.at.points[0], group.inner[0]), -1, 0)
        return self._vectors(jets)

    def of_noise(self, count: int, rng: np.random.Generator) -> Array:
        """The vectors of random polynomials, with as much in a small cell as in a large one."""
        sizes = np.concatenate(
            [
                np.pad(volume**-0.5 / (1 + cell.exponents.sum(axis=1)), (cell.singular_size, 0))
                for cell, volume in zip(self.mesh.carved.cells, self.mesh.volumes, strict=True)
            ]
        )
        return self.vectors(rng.standard_normal((count, len(self.is_counted), len(sizes))) * sizes)

    def lowest(self, way: float) -> float:
        """The least eigenvalue less the shift, times `way`, of any plane wave under the coefficients at one point.

        Of a system, only the terms with no derivative are read.
        """
        if 0 not in self.masses:
            return np.inf
        group, problem = self.mesh.inside, self.mesh.inside.problem
        waves = np.zeros((1, problem.setting.dim))
        if problem.setting.count == 1:
            sizes = WAVENUMBERS / problem.frame.scale.max()
            waves = np.vstack([waves, *np.multiply.outer(sizes, directions_of(problem.setting.dim))])
        symbols = np.array(
            [(1j * waves[:, list(axes)]).prod(axis=1).real for axes in group.relation.derivatives]
        )
        stiffness = self.jacobian.linear[0].coefficients[0]
        found = np.inf
        for symbol in symbols.T:
            mass = self.masses[0] @ symbol
            found = min(found, (way * (stiffness @ symbol)[mass != 0] / mass[mass != 0]).min(initial=np.inf))
        mass = self.masses[0][..., 0]
        if problem.setting.count == 1:
            return float(found)
        if (is_regular := np.linalg.matrix_rank(mass) == problem.setting.count).any():
            coupled = np.linalg.solve(mass[is_regular], stiffness[is_regular, ..., 0])
            found = min(found, (way * np.linalg.eigvals(coupled).real).min())
        return float(found)

    def blind_axes(self, gap: float) -> Array:
        """(cells, d): where the cells are too coarse for a mode so far from the shift, or for one that a side feeds."""
        mesh, wavenumbers = self.mesh, self.jacobian.gauge.wavenumbers
        at_gap = [
            own.coefficients - gap * self.masses.get(i, 0.0) for i, own in enumerate(self.jacobian.linear)
        ]
        found = blind_axes(mesh, fed_wavenumbers(mesh, Linearised(at_gap[0], None)), wavenumbers)
        for group, coefficients in zip(mesh.groups, at_gap, strict=True):
            if (normals := group.at.normals) is not None:
                shown = RESOLVED * np.linalg.norm(normals * wavenumbers[group.cells[0]], axis=1)
                is_fed = fed_steepness(group, coefficients) > shown
                np.logical_or.at(found, group.cells[0], is_fed[:, None] & (np.abs(normals) > 0.5))
        return found

    def __call__(self, vectors: Array, accuracy: float) -> tuple[Array, Array]:
        """Coefficients, and their vectors. Normal equations lose digits, which solving for the residual wins back."""
        ends = np.cumsum([self.measured, *(mass[..., 0, 0].size for mass in self.masses.values())])
        parts = zip(self.masses.items(), np.split(vectors, ends[:-1], axis=1)[1:], strict=True)
        loads = {i: part.reshape(len(vectors), *mass.shape[:2]) for (i, mass), part in parts}
        coefficients, last = np.concatenate(self.jacobian.response(loads), axis=-1), np.inf
        found = self.vectors(coefficients)
        for _ in range(MOST_CORRECTIONS):
            clock.check()
            cells = by_cell(self.mesh, coefficients)
            misses = {
                i: loads.get(i, 0.0) - np.moveaxis(_applied(linear, _jets(group, cells)), -1, 0)
                for i, (group, linear) in enumerate(zip(self.mesh.groups, self.jacobian.linear, strict=True))
            }
            coefficients = coefficients + np.concatenate(self.jacobian.response(misses, cells), axis=-1)
            before, found = found, self.vectors(coefficients)
            change = (self.sizes(found - before) / self.sizes(found)).max()
            if change * min(1.0, change / min(last, 1.0)) < accuracy or change > last / 2:
                break
            last = change
        return coefficients, found

    def sizes(self, vectors: Array) -> Array:
        return np.linalg.norm(vectors[:, : self.measured], axis=1) + 1e-300

    def products(self, some: Array, others: Array) -> Array:
        return some[:, : self.measured] @ others[:, : self.measured].T


def _applied(linear: Linearised, jets: Array) -> Array:
    """(points, rows, k)"""
    sides, points, rows = linear.coefficients.shape[:3]
    by_point = np.moveaxis(jets, 4, 2).reshape(sides, points, -1, jets.shape[3])
    return (linear.coefficients.reshape(sides, points, rows, -1) @ by_point).sum(axis=0)


def _orthonormal(inverse: Inverse, block: Array, basis: Array) -> Array:
    """What a block of vectors adds to an orthonormal basis."""
    block = block / inverse.sizes(block)[:, None]
    for least in (INDEPENDENT, 0.1):  # twice, against rounding
        block = block - inverse.products(block, basis) @ basis
        triangle, order = scipy.linalg.qr(block[:, : inverse.measured].T, mode="r", pivoting=True)
        if not (rank := int(np.count_nonzero(np.abs(triangle.diagonal()) > least))):
            return block[:0]
        block = scipy.linalg.solve_triangular(triangle[:rank, :rank], block[order[:rank]], trans="T")
    return block


def nearest_modes(inverse: Inverse, block: Array, wanted: int, accuracy: float, deadline: float) -> Modes:
    """As many as the starting block has vectors, the first `wanted` of them accurately. A block finds repeated ones,
    which a single Krylov sequence does only by rounding."""
    count, least = len(block), np.inf
    for _ in range(MOST_RESTARTS):
        basis, images, coefficients, unsolved = block[:0], block[:0], list[Array](), 1.0
        for _ in range(DEPTH):
            if not len(block := _orthonormal(inverse, block, basis)):
                break
            basis = np.concatenate([basis, block])
            own, block = inverse(block, accuracy / unsolved)  # a later block only adds what the others lack
            images = np.concatenate([images, block])
            coefficients.append(own)
            modes, ritz = _ritz(inverse, basis, images, np.concatenate(coefficients), count)
            if (unsolved := min(1.0, modes.unsolved[:wanted].max())) <= accuracy:
                return modes
            keep_to(deadline)
        if unsolved > STALLED * least:
            break
        block, least = ritz, unsolved
    return modes


def _ritz(
    inverse: Inverse, basis: Array, images: Array, coefficients: Array, count: int
) -> tuple[Modes, Array]:
    """And their vectors. A complex pair is given by the real and the imaginary part of its mode."""
    projected = inverse.products(basis, images)
    values, mixing = scipy.linalg.eig(projected)
    chosen = np.argsort(-np.abs(values), kind="stable")[:count]
    values, mixing = values[chosen], np.where(values.imag < 0, mixing.imag, mixing.real)[:, chosen].T
    vectors = mixing @ images
    sizes = inverse.sizes(vectors)[:, None]
    mixing, vectors = mixing / sizes, vectors / sizes
    unsolved = inverse.sizes(vectors - mixing @ projected.T @ basis)
    return Modes(1 / values, np.tensordot(mixing, coefficients, 1), unsolved), vectors


def squared_residuals(mesh: Mesh, gauge: Gauge, masses: Masses, gaps: Array, coefficients: Array) -> Array:
    """(k, cells): of the weighted rows of A - μB, for each mode at its own eigenvalue."""
    cells, found = by_cell(mesh, coefficients), np.zeros((len(mesh.volumes), len(gaps)))
    for group in mesh.groups:
        linear, jets = linearised(group, None), _jets(group, cells)
        misses = _applied(linear, jets)
        if (mass := _mass_of(group, masses)) is not None:
            misses -= gaps * np.einsum("prud,pdku->prk", mass, jets[0])
        misses *= gauge.weighting(group, linear).weight[..., None]
        misses[:, list(group.relation.only_means)] = 0
        for numbers in group.numbers.T:  # a join's residual is halved between its two sides, as in the fit
            np.add.at(found, numbers, group.sums((misses**2).sum(axis=1)) / len(group.cells) ** 2)
    return found.T
