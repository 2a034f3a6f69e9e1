"""The guard against a mode that grows, which an implicit step damps in the solution and its companions alike.

With coefficients frozen on each cell, a plane wave exp(i k·x + λt) solves (λM + K(k)) a = 0. Steps are kept short
against each such λ with a positive real part, and cells narrow against its k. Frozen coefficients also show growth
within each spot or front of a pattern that is stable as a whole, so at rest the system's own exponents are measured.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.transient.context import MarchContext
from pinnwright.cells.transient.lines import Lines
from pinnwright.cells.transient.on_space import OnSpace
from pinnwright.cells.transient.radau import Scheme
from pinnwright.language.nonlocal_terms import leaves_in

HARMLESS = 1.5  # e-foldings in the whole span
TURN, TURN_AIM = 0.5, 1e-3  # the radians of a growing mode that a step may span for each stage, at that aim
# The radians that an e-folding counts as. Long steps damp a turning mode far sooner than one that only grows.
E_FOLDING = 0.5
BELOW_POLE = 0.8  # A scheme with an odd number of stages has a real pole, past which it turns a mode's sign.
WAVENUMBERS = np.geomspace(1e-3, 1e5, 17)  # in unit coordinates
LOOP_RATES = HARMLESS * 3.0 ** np.arange(16)  # each costs a factorisation, but only while a mode grows faster
REAL_SHARE = 1e-6  # of an exponent: a smaller real part is rounding
RESCALED = 1e-9  # of the largest: a smaller eigenvalue of (K + γM)⁻¹M is that of a constraint
# Where a level grows by so many e-foldings, a ripple that spreads through a wide cell starts a front of its own. On an
# interval, where they are cheap, cells are then so many times narrower.
INVADING, CONFINING = 15.0, 7.0
KRYLOV = 60  # vectors of Arnoldi's iteration
# With m of those it finds the rightmost exponent to the shift times the square of this over m, as Chebyshev's
# polynomials tell for a mode that is a thousandth of the first vector.
RESOLUTION = 4.0
STIFF = 0.2  # over the shift: a smaller eigenvalue of (K + γM)⁻¹M is of a mode far faster than any that grows
LIGHT_DAMPING = 0.2  # of its frequency: a mode that is found to decay more slowly may yet grow
CORNER_RADIUS = 0.15  # of half the domain's least width: within it, the shear is a singular corner's own


def _exponents(stiffness: Array, mass: Array, shift: float) -> Array:
    """Return the exponents of the modes of M u' + K u = 0, from the eigenvalues of (K + γM)⁻¹M.

    A constraint's is NaN.
    """
    matrices = stiffness + shift * mass
    if matrices.shape[-1] == 1:
        ratios = (mass / matrices)[..., 0]
    else:
        sizes = np.abs(matrices).max(axis=-1, keepdims=True) + 1e-300
        regular = matrices / sizes + 1e-16 * np.eye(matrices.shape[-1])
        try:
            ratios = np.linalg.eigvals(np.nan_to_num(np.linalg.solve(regular, mass / sizes)))
        except np.linalg.LinAlgError:
            ratios = np.zeros(matrices.shape[:-1])
    return np.where(np.abs(ratios) * shift > RESCALED, shift - 1 / ratios, np.nan)


def _mean_rates(exponents: Array, shares: Array, periodic: Sequence[int]) -> Array:
    """Return the (d, wavenumbers) rates at which waves grow that are carried through the whole domain.

    A wave that grows no faster than the shortest ones do feels the mean over the cells. Between walls it runs both ways
    in turn, so what it gains toward a slower medium it loses on its way back.
    """
    ways = [
        np.fmax.reduce(np.where(sign * exponents.imag >= 0, exponents.real, np.nan), axis=3)
        for sign in (1, -1)
    ]
    ways = [np.where(np.isnan(own), other, own) for own, other in (ways, ways[::-1])]
    means = np.tensordot(np.nan_to_num(ways), shares, (1, 0))
    is_periodic = np.isin(np.arange(exponents.shape[1]), periodic)[:, None]
    return np.where(is_periodic, means.max(axis=0), means.mean(axis=0))


def _loop_rate(lines: Lines) -> float:
    """Return the first of some rates that a mode fed through a condition's nonlocal term does not reach; or zero.

    At the exponent of such a mode the loop's gain is one, and it falls as the exponent rises.
    """
    assert isinstance(lines, OnSpace)
    found = 0.0
    if leaves_in([own.node for own in lines.system.equations.laws.conditions]):
        for rate, following in itertools.pairwise(LOOP_RATES.tolist()):
            if not lines.inverse(complex(rate)).loop_gains().real.max() > 1:
                break
            found = following
    return found


def _may_grow(context: MarchContext, lines: Lines) -> Array:
    """Return the cells whose frozen coefficients tell of growth.

    At a singular corner of a flow the shear is unbounded, but over less than any wave that it could feed.
    """
    if not (isinstance(lines, OnSpace) and context.problem.statement.structure.is_multiplier.any()):
        return np.full(len(lines.shares), True)
    corners, space = context.corners, lines.system.space
    ends = np.vstack([corners.ends[corners.is_strong], context.clashes[:, None].repeat(2, axis=1)])
    points, scale = space.mesh.inner_points[:, None], np.abs(space.frame.scale)
    distances = np.linalg.norm((points - points.clip(ends[:, 0], ends[:, 1])) * scale, axis=2)
    return distances.min(axis=1, initial=np.inf) > CORNER_RADIUS * scale.min()


class Growth(NamedTuple):
    """What the modes that grow need, from the symbol of the whole linearised system."""

    rate: float  # the largest size of such a mode's exponent, in unit time
    real_rate: float  # the largest real part of one that hardly turns
    stiffness: float  # the largest size of any exponent of the longest waves, whether they grow or not
    wavenumbers: Array  # (cells, d): the largest at which one grows faster than the shortest waves do
    contraction: float = 0.0  # with no space: the fastest rate of decay, or zero if some mode rings

    @staticmethod
    def of(context: MarchContext, lines: Lines, shift: float) -> Growth:
        """Measure the growth at the last linearisation."""
        scale, counts = context.problem.frame.scale[:-1], _may_grow(context, lines)
        dim, count, fed = len(scale), len(scale) * len(WAVENUMBERS), lines.fed()
        waves = (np.eye(dim)[:, None] * WAVENUMBERS[:, None] / scale).reshape(count or 1, dim)
        # Such a mode is a wave with an imaginary wavenumber, which the domain confines.
        if steepness := fed.max():
            decays = 1j * np.eye(dim) * np.sqrt(steepness * (steepness + np.sum(1 / scale)))
            waves = np.vstack([waves, decays, -decays])
        stiffness, mass = lines.symbols(waves)
        exponents = np.where(counts[:, None, None], _exponents(stiffness, mass, shift), np.nan)
        rounding = REAL_SHARE * np.abs(exponents) + 1e-3 * RESCALED * shift
        grows = exponents.real > HARMLESS + rounding
        grows[fed == 0, count or 1 :] = False
        capacities = mass.diagonal(axis1=2, axis2=3).real  # An unknown's own drift only moves a wave.
        drifts = 1j * stiffness.diagonal(axis1=2, axis2=3).imag / np.where(capacities, capacities, np.inf)
        turning = np.abs((exponents[..., None] + drifts[:, :, None]).imag).min(axis=3)
        sizes = np.where(grows, np.hypot(turning, E_FOLDING * exponents.real), 0).max(axis=2)
        reals = np.where(grows & (turning < exponents.real), exponents.real, 0).max(axis=2)
        fastest = float(np.nan_to_num(np.abs(exponents[:, 0])).max())
        if not dim:
            rings = (np.abs(exponents.imag) > np.abs(exponents.real)).any()
            contraction = 0.0 if rings else float(np.nanmax(-exponents.real, initial=0))
            return Growth(float(sizes.max()), float(reals.max()), fastest, np.zeros((1, 0)), contraction)
        is_known = (np.abs(exponents.real) > rounding) | (rounding < HARMLESS)
        known = np.where(is_known, exponents, np.nan)[:, :count].reshape(len(fed), dim, len(WAVENUMBERS), -1)
        rates = np.fmax.reduce(known.real, axis=3)
        shortest = len(WAVENUMBERS) - 1 - np.isfinite(rates)[..., ::-1].argmax(axis=2, keepdims=True)
        is_fed = rates > np.take_along_axis(rates, shortest, 2).clip(0) + HARMLESS
        is_carried = _mean_rates(known, lines.shares, context.problem.periodic_axes) > HARMLESS
        matters = is_fed | is_carried | (WAVENUMBERS[0] == WAVENUMBERS)
        sizes[:, :count] *= matters.reshape(len(fed), count)
        at_walls = (fed * sizes[:, count:].any(axis=1))[:, None] * scale
        loop = _loop_rate(lines)
        rate, real_rate = (max(float(own.max()), loop) for own in (sizes, reals * (sizes > 0)))
        is_invaded = (reals[:, :1] > INVADING) & (dim == 1)
        wavenumbers = (is_fed * WAVENUMBERS).max(axis=2) * np.where(is_invaded, CONFINING, 1.0)
        return Growth(rate, real_rate, fastest, np.maximum(wavenumbers, at_walls))

    def measured(self, lines: Lines, state: Array, sizes: Array, rng: np.random.Generator) -> Growth:
        """Return the growth of the system's own modes, by Arnoldi's iteration. `sizes` are the user's unknowns'."""
        if not isinstance(lines, OnSpace) or lines.system.equations.has_rates_on_faces:
            return self
        shift = 2 * max(self.rate, self.real_rate)
        inverse = lines.inverse(complex(shift))
        weights = np.zeros(lines.on_cells(state).shape)
        weights[:, : len(sizes)] = (lines.shares[:, None] / sizes**2)[..., None]
        vector = rng.standard_normal(weights.shape) / np.sqrt(np.where(weights > 0, weights, np.inf))
        count = min(KRYLOV, int(np.count_nonzero(weights)) // 2)
        basis, hessenberg = np.zeros((count, *weights.shape)), np.zeros((count + 1, count))
        for k in range(count):
            basis[k] = vector / np.sqrt((weights * vector**2).sum())
            vector = lines.on_cells(inverse(lines.mass_times(basis[k])))
            for _ in range(2):
                parts = np.tensordot(basis[: k + 1], weights * vector, 3)
                hessenberg[: k + 1, k] += parts
                vector -= np.tensordot(parts, basis[: k + 1], 1)
            hessenberg[k + 1, k] = np.sqrt((weights * vector**2).sum())
        if not np.isfinite(hessenberg).all():
            return self
        ratios = np.linalg.eigvals(hessenberg[:-1])
        exponents = shift - 1 / ratios[np.abs(ratios) * shift > STIFF]
        exponents = exponents[exponents.real > HARMLESS - LIGHT_DAMPING * np.abs(exponents.imag)]
        least = shift * (RESOLUTION / count) ** 2
        rate = np.hypot(exponents.imag, E_FOLDING * exponents.real).max(initial=least)
        real_rate = exponents.real.max(initial=least)
        found = self._replace(rate=min(self.rate, rate), real_rate=min(self.real_rate, real_rate))
        is_unresolved = HARMLESS < rate == least < shift / 10  # so that a smaller shift may tell more
        return found.measured(lines, state, sizes, rng) if is_unresolved else found

    def longest_step(self, schemes: Sequence[Scheme], aim: float) -> float:
        """Return the longest step that follows those modes, by the solution's scheme and then its companions'.

        Its error in them has twice the order of its stages.
        """
        stages, shifts = len(schemes[0].nodes), np.concatenate([scheme.shifts for scheme in schemes])
        turn = TURN * stages * min(1.0, aim / TURN_AIM) ** (0.5 / stages)
        pole = BELOW_POLE * shifts.real[shifts.imag == 0].min()
        return 1 / max(self.rate / turn, self.real_rate / pole, 1e-300)
