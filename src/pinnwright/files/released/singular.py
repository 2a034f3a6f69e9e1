"""The singular functions of a cell: the own powers of a corner or an edge, and the poles of a hole.

With ζ = turn·(x - point) and z = along·(x - point), each is ζ^a conj(ζ)^b z^k, alone or times
α log ζ + β conj(log ζ). Round a ball it is also divided by r^n, with r² = |ζ|² + z². Its real part, its
imaginary part or both are basis functions.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array
from pinnwright.files.released.legendre import Terms

WHOLE = 1e-7  # an exponent this near a whole number is one, and gives a logarithm instead of a power
AT_POINT = 1e-14  # nearer is the point itself, where a low power still changes by much within rounding
TINY = 1e-100  # ζ there


@dataclass(frozen=True, eq=False)
class ComplexSeries:
    """T complex functions."""

    powers: Array  # (T, 6): a, b, k, α, β, n
    parts: Array  # (T, 2): whether the real and the imaginary part are wanted

    @functools.cached_property
    def _factors(self) -> tuple[Array, Array]:
        """ζ d/dζ and its conjugate turn a function into multiples of itself, with and without the logarithm.

        The columns are for 1, d, conj d, d², conj d² and d conj d.
        """
        a, b, _, alpha, beta, _ = self.powers.T
        same = [a**0, a, b, a * (a - 1), b * (b - 1), a * b]
        lower = [0 * a, alpha, beta, alpha * (2 * a - 1), beta * (2 * b - 1), a * beta + b * alpha]
        return np.array(same, complex).T, np.array(lower, complex).T

    @functools.cached_property
    def _split(self) -> tuple[Array, Array, Array]:
        """The distinct fractional parts of a, which one each has, and the whole part."""
        whole = np.floor(self.powers[:, 0] + WHOLE)
        fractions = self.powers[:, 0] - whole
        _, first, which = np.unique(fractions.round(12), return_index=True, return_inverse=True)
        return fractions[first], which, whole.astype(int)

    def apply(self, offsets: Array, turn: Array, along: Array, each: Sequence[Terms]) -> list[Array]:
        """Complex (T, n) for each set of terms, at offsets from the point. `turn` and `along` are (d,) or (n, d)."""
        decays = self.powers[:, 5]
        if not decays.any():
            return self._numerators(offsets, turn, along, each)
        # With s = r², the product rule needs the terms on the numerator g, on g·s and on s, s.
        metric = (
            np.real(turn[..., :, None] * turn.conj()[..., None, :])
            + along[..., :, None] * along[..., None, :]
        )
        slope = 2 * (metric * offsets[:, None]).sum(axis=2)
        square, power = (slope * offsets).sum(axis=1) / 2, -decays[:, None] / 2
        found = []
        for terms in each:
            once: dict[tuple[int, ...], Array] = {(): np.zeros(len(offsets))}
            twice = np.zeros(len(offsets))
            for axes, c in terms.items():
                for i, axis in enumerate(axes):
                    rest = axes[:i] + axes[i + 1 :]
                    once[rest] = once.get(rest, 0) + c * slope[:, axis] / square
                if len(axes) == 2:
                    once[()] += 2 * c * metric[..., axes[0], axes[1]] / square
                    twice += c * slope[:, axes[0]] * slope[:, axes[1]] / square**2
            plain, first, second = self._numerators(offsets, turn, along, [terms, once, {(): twice}])
            found.append(square**power * (plain + power * (first + (power - 1) * second)))
        return found

    def _numerators(self, offsets: Array, turn: Array, along: Array, each: Sequence[Terms]) -> list[Array]:
        zeta = np.einsum("ij->i", offsets * turn)  # quicker than `sum`, along so short an axis
        zeta[np.einsum("ij->i", np.abs(offsets * (turn != 0))) < AT_POINT] = TINY
        log = np.log(np.abs(zeta)) + 1j * np.angle(zeta)  # several times quicker than the complex logarithm
        fractions, which, whole = self._split
        _, b, k, alpha, beta, _ = self.powers.T
        power = _whole_powers(zeta, whole)
        if fractions.any():
            power *= np.exp(np.outer(fractions, log))[which]
        if b.any():
            power *= _whole_powers(zeta.conj(), b.astype(int))
        logged = np.flatnonzero(alpha + beta)
        logarithms = np.outer(alpha[logged], log) + np.outer(beta[logged], log.conj())
        slopes = np.atleast_2d(turn).T / zeta

        def in_plane(terms: Iterable[tuple[tuple[int, ...], Array]]) -> Array:
            rates, order = np.zeros((6, len(zeta)), complex), 0
            for axes, c in terms:
                steps, order = [slopes[axis] for axis in axes], max(order, len(axes))
                if len(axes) == 2:
                    rates[3] += c * steps[0] * steps[1]
                    rates[5] += 2 * c * (steps[0] * steps[1].conj()).real
                else:
                    rates[len(axes)] += c * steps[0] if axes else c
            rates[2], rates[4] = rates[1].conj(), rates[3].conj()
            used = (order + 1) * (order + 2) // 2
            same, lower = (factors[:, :used] for factors in self._factors)
            found = same @ rates[:used] if order else same * rates[0]
            if len(logged):
                found[logged] = found[logged] * logarithms + lower[logged] @ rates[:used]
            return found

        if not k.any():
            return [power * in_plane(terms.items()) for terms in each]
        z, found = (offsets * along).sum(axis=1), []
        lengthwise = [_whole_powers(z, (k.astype(int) - order).clip(0)) for order in range(3)]
        for terms in each:  # the product rule
            once = [
                (a[:i] + a[i + 1 :], c * along[..., a[i]]) for a, c in terms.items() for i in range(len(a))
            ]
            twice = [((), c * along[..., a[0]] * along[..., a[1]]) for a, c in terms.items() if len(a) == 2]
            total = lengthwise[0] * in_plane(terms.items())
            for order, lower, factor in ((1, once, k), (2, twice, k * (k - 1))):
                if any(c.any() for _, c in lower):
                    total += factor[:, None] * lengthwise[order] * in_plane(lower)
            found.append(power * total)
        return found


class Wedge(ComplexSeries):
    """The functions of a wedge in the plane, with no logarithm.

    Its powers may be complex, and its derivatives of any order.
    """

    def apply(self, offsets: Array, turn: Array, along: Array, each: Sequence[Terms]) -> list[Array]:
        zeta = (offsets * turn).sum(axis=1)
        zeta[np.abs(offsets).sum(axis=1) < AT_POINT] = AT_POINT**3  # its fourth power must not underflow
        a, b, log = self.powers[:, :1], self.powers[:, 1:2], np.log(zeta)
        return [sum(c * mixed_powers(a, b, log, turn, axes) for axes, c in terms.items()) for terms in each]


def _whole_powers(base: Array, exponents: Array) -> Array:
    lowest = min(0, exponents.min())
    table = np.empty((max(0, exponents.max()) - lowest + 1, len(base)), base.dtype)
    table[-lowest] = 1
    for row in range(1 - lowest, len(table)):  # `np.cumprod` takes four times as long
        np.multiply(table[row - 1], base, out=table[row])
    inverse = 1 / base if lowest else base
    for row in reversed(range(-lowest)):
        np.multiply(table[row + 1], inverse, out=table[row])
    return table[exponents - lowest]


def mixed_powers(a: Array, b: Array, log: Array, turn: Array, axes: tuple[int, ...]) -> Array:
    """A derivative of ζ^a conj(ζ)^b, where ζ = turn·x has the logarithm `log`."""
    weights: list[Array] = [1.0]  # by how many times ζ is differentiated, and not its conjugate
    for axis in axes:
        step = turn[..., axis]
        weights = [
            one * step + other * step.conj() for one, other in zip([0, *weights], [*weights, 0], strict=True)
        ]

    def falling(power: Array, count: int) -> Array:
        return functools.reduce(np.multiply, (power - i for i in range(count)), 1.0)

    rates = (
        weight * falling(a, m) * falling(b, len(axes) - m) * np.exp(-m * log - (len(axes) - m) * log.conj())
        for m, weight in enumerate(weights)
    )
    return np.exp(a * log + b * log.conj()) * sum(rates)
