"""Powers of a complex coordinate: the singular units of corners, and the multipoles of holes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.networks.units.bases import powers
from pinnwright.networks.units.jets import Jet
from pinnwright.problem.rows import Rows


@dataclass(frozen=True, eq=False)
class Powers:
    """Real and imaginary parts of ζ^λ conj(ζ)^μ log(ζ)^k, with ζ = z / (1 + z/cut), z = turn·(x - centre).

    The branch cut runs from z = 0 to z = -cut. With μ = 0 a unit is harmonic in z; Lehman's expansion of a
    solution at a corner needs the others when the operator has more than its constant principal part.
    With a `cut` of 0 there is none: ζ = z, λ is whole and the logarithm is that of |z|.
    """

    axes: Array  # (2,)
    centre: Array
    turn: Array  # (2,), complex
    cut: float
    terms: Array  # (t, 3): λ, μ and k, sorted by k
    kept: Array  # which of the t real parts and then the t imaginary parts are units

    @property
    def size(self) -> int:
        return len(self.kept)

    @cached_property
    def _factors(self) -> tuple[Array, Array, Array, int]:
        """λ as a fraction and a whole number, since few fractions occur and each costs an exponential."""
        whole = np.floor(self.terms[:, 0] + 1e-9).astype(int)
        fractions = self.terms[:, 0] - whole
        _, first, which = np.unique(fractions.round(11), return_index=True, return_inverse=True)
        lowest = min(whole.min(), 0)
        return fractions[first], which, whole - lowest, lowest

    @cached_property
    def _symbols(self) -> list[Array]:
        """The weights of c, Lw, L conj(w), and the three products of their gradients, where w = log ζ;
        then their first and second derivatives in the direction of the logarithm."""
        a, b = (1.0, 0.0) if self.cut else (0.5, 0.5)
        lam, mu, logs = self.terms.T
        one = np.ones_like(lam)
        plain = np.column_stack([one, lam, mu, lam**2, mu**2, 2 * lam * mu])
        once = np.column_stack([0 * one, a * one, b * one, 2 * a * lam, 2 * b * mu, 2 * (a * mu + b * lam)])
        twice = np.outer(one, [0, 0, 0, 2 * a * a, 2 * b * b, 4 * a * b])
        return [plain + 0j, once[logs > 0] + 0j, twice[logs > 1] + 0j]

    def apply(self, rows: Rows) -> Array:
        xp = namespace(rows.points)
        x, y = (Jet.coordinate(rows, axis) - self.centre[i] for i, axis in enumerate(self.axes))
        z = x * self.turn[0] + y * self.turn[1] + 1e-60
        zeta, other = z.value, 0.0
        if 0 < self.cut < np.inf:
            other = 1 / (z.value + self.cut)
            zeta = z.value * (self.cut * other)
        logarithm = xp.log(abs(zeta)) + 1j * xp.arctan2(zeta.imag, zeta.real)
        w = z.chain(logarithm, 1 / z.value - other, other**2 - 1 / z.value**2)
        mirrored = Jet(rows, None, {axis: g.conj() for axis, g in w.gradient.items()})
        first, square = w.derivatives + 0j, w.inner(w) + 0j
        zeroth = 0.0 if rows.zeroth is None else rows.zeroth
        parts = [zeroth, first, xp.conj(first), square, xp.conj(square), w.inner(mirrored)]
        parts = xp.stack(xp.broadcast_arrays(*parts, zeta)[:-1])
        plain, once, twice = (symbol @ parts for symbol in self._symbols)
        ell = logarithm if self.cut else logarithm.real
        single, double = len(plain) - len(once), len(plain) - len(twice)
        if len(once):
            with_log = plain[single:] * ell + once
            with_two = (with_log[double - single :] + once[double - single :]) * ell + twice
            plain = xp.concatenate([plain[:single], with_log[: double - single], with_two])
        fractions, which, whole, lowest = self._factors
        roots = xp.stack([xp.exp(f * logarithm) if f else xp.ones_like(zeta) for f in fractions])
        roots = roots * zeta**lowest
        plain *= roots[which]
        plain *= powers(zeta, int(whole.max()))[whole]
        if (mu := self.terms[:, 1].astype(int)).any():
            plain *= powers(zeta.conj(), int(mu.max()))[mu]
        return xp.concatenate([plain.real, plain.imag])[self.kept]
