"""The modes of A u = μ B u on one set of cells, by inverse iteration with the factorised rows of A - shift·B."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.linalg.least_squares import keep_to
from pinnwright.newton.jacobian import Jacobian, linearised
from pinnwright.newton.mesh import Group, Mesh
from pinnwright.newton.relations import Forms
from pinnwright.newton.weights import Gauge
from pinnwright.problem.forms import Form
from pinnwright.problem.rows import Source

DEPTH, MOST_RESTARTS = 5, 12  # blocks of a Krylov space, which then starts again from its best vectors
INDEPENDENT = 1e-13  # the least that a new direction keeps of its length, to be more than rounding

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
    """u → (A - shift·B)⁻¹ B u, in the sense of least squares."""

    def __init__(self, jacobian: Jacobian, masses: Masses):
        self.jacobian, self.mesh = jacobian, jacobian.mesh
        every = enumerate(_mass_of(group, masses) for group in self.mesh.groups)
        self.masses = {i: mass for i, mass in every if mass is not None}
        self.is_counted = ~self.mesh.inside.problem.structure.is_multiplier

    def __call__(self, coefficients: Array) -> Array:
        cells = by_cell(self.mesh, coefficients)
        return self._of({i: _jets(self.mesh.groups[i], cells)[0] for i in self.masses})

    def _of(self, jets: Mapping[int, Array]) -> Array:
        clock.check()
        loads = {
            i: np.einsum("prud,pdku->kpr", mass, jets[i], optimize=True) for i, mass in self.masses.items()
        }
        return np.concatenate(self.jacobian.response(loads), axis=-1)

    def of_source(self, source: Source, count: int) -> Array:
        """Of `count` functions on other cells."""
        jets = {}
        for i, mass in self.masses.items():
            group = self.mesh.groups[i]
            jets[i] = np.zeros((len(mass), mass.shape[3], count, mass.shape[2]))
            for d in np.flatnonzero(mass.any(axis=(0, 1, 2))).tolist():
                values = source(group.relation.derivatives[d], group.at.points[0], group.inner[0])
                jets[i][:, d] = np.moveaxis(values, -1, 0)
        return self._of(jets)

    def of_noise(self, count: int, rng: np.random.Generator) -> Array:
        return self._of(
            {i: rng.standard_normal((len(m), m.shape[3], count, m.shape[2])) for i, m in self.masses.items()}
        )

    def measured(self, coefficients: Array) -> Array:
        """(k, n): vectors whose products are those of the functions, as means over the domain. Pressures are left out."""
        each = zip(by_cell(self.mesh, coefficients[:, self.is_counted]), self.mesh.masses, strict=True)
        found = np.concatenate([own @ mass.T for own, mass in each], axis=-1)
        return found.reshape(len(found), -1) / np.sqrt(self.mesh.volumes.sum())


def _orthonormal(inverse: Inverse, block: Array, basis: Array, known: Array) -> tuple[Array, Array]:
    """What the block adds to an orthonormal basis, whose measured vectors are `known`; and its own."""
    block = block / np.linalg.norm(inverse.measured(block), axis=1)[:, None, None]
    for least in (INDEPENDENT, 0.1):  # twice, against rounding
        block = block - np.tensordot(inverse.measured(block) @ known.T, basis, 1)
        triangle, order = scipy.linalg.qr(inverse.measured(block).T, mode="r", pivoting=True)
        if not (rank := int(np.count_nonzero(np.abs(triangle.diagonal()) > least))):
            return block[:0], known[:0]
        mixing = scipy.linalg.solve_triangular(triangle[:rank, :rank], np.eye(rank))
        block = np.tensordot(mixing.T, block[order[:rank]], 1)
    return block, inverse.measured(block)


def nearest_modes(inverse: Inverse, block: Array, wanted: int, accuracy: float, deadline: float) -> Modes:
    """As many as the starting block has, the first `wanted` of them accurately. A block finds repeated ones, which
    a single Krylov sequence does only by rounding."""
    count = len(block)
    for _ in range(MOST_RESTARTS):
        basis, images, known = block[:0], block[:0], inverse.measured(block)[:0]
        for _ in range(DEPTH):
            block, measured = _orthonormal(inverse, block, basis, known)
            if not len(block):
                break
            basis, known = np.concatenate([basis, block]), np.concatenate([known, measured])
            images = np.concatenate([images, block := inverse(block)])
            modes = _ritz(inverse, known, images, count)
            if modes.unsolved[:wanted].max() <= accuracy:
                return modes
            keep_to(deadline)
        block = modes.coefficients
    return modes


def _ritz(inverse: Inverse, known: Array, images: Array, count: int) -> Modes:
    """A complex pair is given by the real and the imaginary part of its mode."""
    measured = inverse.measured(images)
    projected = known @ measured.T
    values, vectors = scipy.linalg.eig(projected)
    chosen = np.argsort(-np.abs(values), kind="stable")[:count]
    values, vectors = values[chosen], np.where(values.imag < 0, vectors.imag, vectors.real)[:, chosen]
    sizes = np.linalg.norm(vectors.T @ measured, axis=1)
    unsolved = np.linalg.norm(vectors.T @ measured - (projected @ vectors).T @ known, axis=1) / sizes
    return Modes(1 / values, np.tensordot((vectors / sizes).T, images, 1), unsolved)


def squared_residuals(mesh: Mesh, gauge: Gauge, masses: Masses, gaps: Array, coefficients: Array) -> Array:
    """(k, cells): of the weighted rows of A - μB, for each mode at its own eigenvalue."""
    cells, found = by_cell(mesh, coefficients), np.zeros((len(mesh.volumes), len(gaps)))
    for group in mesh.groups:
        linear, jets = linearised(group, None), _jets(group, cells)
        misses = np.einsum("sprud,spdku->prk", linear.coefficients, jets, optimize=True)
        if (mass := _mass_of(group, masses)) is not None:
            misses -= gaps * np.einsum("prud,pdku->prk", mass, jets[0], optimize=True)
        misses *= gauge.weighting(group, linear).weight[..., None]
        misses[:, list(group.relation.only_means)] = 0
        for numbers in group.numbers.T:  # a join's residual is halved between its two sides, as in the fit
            np.add.at(found, numbers, group.sums((misses**2).sum(axis=1)) / len(group.cells) ** 2)
    return found.T
