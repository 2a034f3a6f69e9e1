"""The eigenvalues of A u = μ B u nearest to a shift σ, by block Arnoldi iteration on (A - σB)⁻¹B."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lstsq, matrix_balance

from pinnwright.arrays import Array
from pinnwright.cells.system import System
from pinnwright.language import nodes
from pinnwright.problem.law import EIGENVALUE, at_eigenvalue

DROWNING = 2.0**200  # an eigenvalue at which the terms of A are lost beside those of B
DEPTH = 8  # blocks, after which the iteration starts again from its best vectors
DEPENDENT = 1e-12  # of a new vector's length: what is left of one that the others span
# A smaller condition number comes of uneven masses, or of a repeated eigenvalue's basis.
WELL_CONDITIONED = 10.0
BASIS_ENTRIES = 4e7  # of the vectors that are held, which limits the depth in a large problem


class RitzPairs(NamedTuple):
    gaps: Array  # μ - σ, nearest first; complex ones come in pairs
    states: Array
    residuals: Array  # of each, over its length; and times its condition number, which a drift can make huge


def _mass_of(system: System) -> Callable[[Array], Array]:
    """Return the matrix B as a function of a stack of states. The system must be frozen."""
    equations, laws = system.equations, system.equations.laws
    others = [node for law in laws.laws for node in law.flux] + [own.node for own in laws.conditions]
    others += [slope for law in laws.laws for _, axes, slope in law.slopes() if axes]

    def residuals(states: Array) -> Array:
        with system.given({EIGENVALUE.value: DROWNING}):
            return np.array([system.residual(state) for state in states]) / -DROWNING

    if any(node is EIGENVALUE for node in nodes.walk(others)):
        return residuals
    densities = [terms.slopes(lambda _: 0.0, at_eigenvalue(DROWNING)) for terms in system.batches]
    holders = {
        (e, j) for e, law in enumerate(laws.laws) for j, _, slope in law.slopes() if "parameter" in slope.ops
    }

    def sources(states: Array) -> Array:
        on_cells = system.on_cells(states)
        found = np.zeros_like(on_cells)
        for batch, slopes in zip(system.space.batches, densities, strict=True):
            for (row, (j, axes)), slope in slopes.items():
                e, part = divmod(row, 1 + equations.laws.setting.dim)
                if (e, j) in holders and not (part or axes):
                    own, density = on_cells[:, batch.cells, j].swapaxes(0, 1), slope[:, None] / -DROWNING
                    is_constant = slope.shape[1] == 1
                    own = own * density if is_constant else batch.moments(batch.at_points(own) * density)
                    found[:, batch.cells, e] += own.swapaxes(0, 1)
        return system.load_of(found)

    return sources


class ShiftInvert:
    """The operator (A - σB)⁻¹B of a system, which it leaves frozen at that shift. Raises Diverged."""

    def __init__(self, system: System, shift: complex, is_complex: bool):
        self.system, self.is_complex, system.parameters = system, is_complex, at_eigenvalue(shift)
        self.inverse = system.inverse(np.zeros(system.size))
        self._mass, self._weights = _mass_of(system), balanced_weights(system)

    def _apply(self, states: Array) -> Array:
        found = self.inverse(loads := self._mass(states))
        # These lose digits, which one refinement wins back.
        if self.system.border.size or self.system.plates:
            found += self.inverse(loads - np.array([self.system.residual(state) for state in found]))
        return found

    def nearest(self, starts: Array, wanted: int, accuracy: float, cycles: int) -> RitzPairs:
        """Find as many modes as there are starts, the first `wanted` of them to an accuracy."""
        found = self._iterated(real_states(starts), wanted * (1 + self.is_complex), accuracy, cycles)
        return _of_complex_unknowns(found, self.system) if self.is_complex else found

    def _iterated(self, starts: Array, wanted: int, accuracy: float, cycles: int) -> RitzPairs:
        count, block = len(starts), self._apply(starts)
        depth = int(np.clip(BASIS_ENTRIES / (2 * starts.size), 3, DEPTH))
        for _ in range(cycles):
            basis, images = np.zeros((2, 0, starts.shape[1]))
            for _ in range(depth):
                block = _orthonormal(block, basis, self._weights)
                if not len(block):
                    break
                basis, images = np.vstack([basis, block]), np.vstack([images, self._apply(block)])
                block = images[-len(block) :]
                found = _ritz(basis, images, self._weights, count)
                if found.residuals[:wanted].max() <= accuracy:
                    return found
            block = found.states
        return found


def _of_complex_unknowns(modes: RitzPairs, system: System) -> RitzPairs:
    """Return half as many modes, with complex states x - iJx, where J multiplies the unknowns of a real state x by i.

    With a complex shift, each eigenvalue of the real system is one of a conjugate pair, whose states are x and ±Jx.
    That sign tells which of the two is the complex problem's.
    """
    count = len(modes.gaps) // 2
    first = np.flatnonzero(modes.gaps.imag <= 0)[:count]
    second = np.minimum(first + 1, len(modes.gaps) - 1)
    unknowns = system.equations.laws.setting.count
    x, y = (system.on_cells(modes.states[own])[:, :, :unknowns] for own in (first, second))
    turns = x[:, :, ::2] * y[:, :, 1::2] - x[:, :, 1::2] * y[:, :, ::2]
    signs = np.where(turns.sum(axis=(2, 3)) @ system.space.volumes < 0, -1.0, 1.0)
    gaps = modes.gaps[first].real + 1j * signs * modes.gaps[first].imag
    residuals = np.where(gaps.imag == 0, np.maximum(modes.residuals[first], 1.0), modes.residuals[first])
    return RitzPairs(gaps, modes.states[first] - 1j * signs[:, None] * modes.states[second], residuals)


def real_states(states: Array) -> Array:
    """Return the real states of complex ones: each x, and then each Jx."""
    return np.vstack([states.real, -states.imag]) if np.iscomplexobj(states) else states


def _orthonormal(block: Array, basis: Array, weights: Array) -> Array:
    """An orthonormal set that spans what a block adds to a basis."""
    for _ in range(2):
        lengths = np.sqrt(block**2 @ weights)
        block = block[lengths > 0] / lengths[lengths > 0, None]
        block = block - (block * weights) @ basis.T @ basis
        counted = weights > 0
        triangle = np.linalg.qr((block[:, counted] * np.sqrt(weights[counted])).T, mode="r")
        _, singular, directions = np.linalg.svd(triangle, full_matrices=False)
        block = (directions / singular[:, None])[singular > DEPENDENT] @ block
    return block


def _ritz(basis: Array, images: Array, weights: Array, count: int) -> RitzPairs:
    values, vectors = np.linalg.eig((basis * weights) @ images.T)
    order = np.argsort(-np.abs(values), kind="stable")[:count]
    # Some rows of the inverse, by QR. LAPACK's SVD may not converge on a matrix that is nearly orthogonal.
    lefts = lstsq(vectors.T, np.eye(len(values))[:, order], cond=0, lapack_driver="gelsy")[0]
    conditions = np.linalg.norm(lefts, axis=0)
    factors = np.maximum(conditions / WELL_CONDITIONED, 1.0)
    values, vectors = values[order], vectors[:, order].T
    if not np.iscomplexobj(values):
        states = vectors @ images / values[:, None]
        return RitzPairs(1 / values, states, factors * np.sqrt((states - vectors @ basis) ** 2 @ weights))
    scaled = vectors / values[:, None]
    squares = sum(
        (part(scaled) @ images - part(vectors) @ basis) ** 2 @ weights for part in (np.real, np.imag)
    )
    states = np.where(values.imag[:, None] < 0, scaled.imag, scaled.real) @ images
    return RitzPairs(1 / values, states, factors * np.sqrt(squares))


def _weights(system: System) -> Array:
    """Return the weights of the mean square of the user's unknowns. A pressure has other units, and is left out."""
    found, statement = np.zeros(system.size), system.equations.laws.problem
    counted = np.flatnonzero(~statement.structure.is_multiplier)
    system.on_cells(found)[:, counted] = system.space.shares[:, None, None]
    return found


def balanced_weights(system: System) -> Array:
    """Return those weights for unknowns that are measured in units in which they act on each other equally.

    In a crystal, volts are a billion times metres, and would hide a mode that only moves.
    """
    found, groups = _weights(system), system.equations.laws.setting.groups
    terms = groups @ system.coefficients.magnitudes[: len(groups), : len(groups)] @ groups
    couplings = np.nan_to_num(terms / terms.diagonal()[:, None], posinf=0) * ~groups
    units = matrix_balance(couplings, permute=False, separate=True)[1][0]
    system.on_cells(found)[:, : len(groups)] /= (groups * units).max(axis=1)[:, None] ** 2
    return found


def normalised(states: Array, system: System, values: Array, reach: Array) -> Array:
    """Make the modes of one eigenvalue orthogonal, each with a mean square of 1 and with its largest part positive.

    The parts of a complex state are the complex unknowns, and then the same over i.
    """
    found, weights, space = states.copy(), _weights(system), system.space
    density = system.equations.laws.setting.density
    points = (batch.points for batch in space.batches)
    densities = [density(own.reshape(-1, space.dim)).reshape(len(own), 1, -1) for own in points]
    mean = np.average(density(space.mesh.inside.points), weights=space.mesh.inside.weights)

    def weighted(state: Array) -> Array:
        """Its product with another state is the mean of theirs, over the whole of a solid of revolution."""
        on_cells, moments = system.on_cells(state), np.zeros_like(state)
        for batch, own in zip(space.batches, densities, strict=True):
            values = batch.at_points(on_cells[batch.cells])
            system.on_cells(moments)[batch.cells] = batch.moments(values * own)
        return weights * moments.conj() / mean / parts

    parts, telling = 1 + np.iscomplexobj(states), np.sqrt(weights)
    system.on_cells(telling)[:, 1::2] *= parts == 1
    for k in range(len(found)):
        same = np.flatnonzero(np.abs(values[:k] - values[k]) <= reach[k])
        found[k] -= (found[same] @ weighted(found[k])).conj() @ found[same]
        height = found[k, np.abs(telling * found[k]).argmax()]
        found[k] *= abs(height) / height / np.sqrt((found[k] @ weighted(found[k])).real)
    return found
