"""The singular functions of a cell: the own powers of a corner or an edge, and the poles of a hole.

With ζ = turn·(x - point) and z = along·(x - point), each is ζ^a conj(ζ)^b z^k, alone or times
α log ζ + β conj(log ζ). Round a ball it is also divided by r^n, with r² = |ζ|² + z². Its real part, its
imaginary part or both are basis functions.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.least_squares.legendre import Terms
from pinnwright.problem.junctions import Junction
from pinnwright.problem.wedges import mixed_powers

WHOLE = 1e-7  # an exponent this near a whole number is one, and gives a logarithm instead of a power
CORRECTIONS = 2  # orders beyond each power, for lower terms, varying coefficients and curved sides
HIGHEST_AT_EDGE = 1.9  # in space each power costs many columns, and tolerances are looser
MOST_MULTIPOLE = 4  # 35 functions; polynomials follow what is left
AT_POINT = 1e-14  # nearer is the point itself, where a low power still changes by much within rounding
TINY = 1e-100  # ζ there
SAME_DIGITS = 14  # exponents that agree so far differ by rounding
BOTH, REAL, IMAGINARY = (1, 1), (1, 0), (0, 1)


@dataclass(frozen=True, eq=False)
class Series:
    """T complex functions."""

    powers: Array  # (T, 6): a, b, k, α, β, n
    parts: Array  # (T, 2): whether the real and the imaginary part are wanted

    @staticmethod
    def of(table: Iterable[tuple]) -> Series:
        """Like corners get one object, so that their points are evaluated together."""
        rows = np.array([(*powers, *parts) for powers, parts in table], float).reshape(-1, 8)
        return _series_of(rows.round(SAME_DIGITS).tobytes())

    @functools.cached_property
    def size(self) -> int:
        return int(self.parts.sum())

    @property
    def lowest(self) -> float:
        """Of the powers of |ζ|."""
        return float(self.powers[:, :2].real.sum(axis=1).min())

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

    def real_rows(self, offsets: Array, turn: Array, along: Array, each: Sequence[Terms]) -> list[Array]:
        """The same as `apply` for the real parts that are wanted, and then the imaginary ones."""
        real, imaginary = self.parts.T
        every = self.apply(offsets, turn, along, each)
        return [np.concatenate([rows.real[real], rows.imag[imaginary]]) for rows in every]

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


@functools.lru_cache(maxsize=256)
def _series_of(table: bytes) -> Series:
    rows = np.frombuffer(table).reshape(-1, 8)
    return Series(rows[:, :6], rows[:, 6:] > 0)


class Wedge(Series):
    """In the plane, with no logarithm. Its powers may be complex, and its derivatives of any order."""

    @staticmethod
    def of_exponents(exponents: Array) -> Wedge:
        both = np.union1d(exponents, exponents.conj())
        powers = np.array([(lam - b, b, 0, 0, 0, 0) for lam in both for b in (0, 1)]).reshape(-1, 6)
        return Wedge(powers, np.full((len(powers), 2), True))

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


class Source(NamedTuple):
    """A series at its place."""

    series: Series
    point: Array
    turn: Array  # (d,), complex
    along: Array  # (d,): zero in the plane


def corner_series(
    junction: Junction, degree: int, harmonic: bool, at_edge: float = HIGHEST_AT_EDGE
) -> Series:
    """`harmonic` says that the operator is the Laplacian in each material, after a linear map."""
    is_edge = len(junction.point) == 3
    highest = at_edge if is_edge else degree / 2 + 0.5 + (harmonic and junction.plain)
    orders = 0 if harmonic and junction.plain else CORRECTIONS
    steps = [(n, b) for n in range(orders + 1) for b in range(1 if harmonic else orders + 1 - n)]
    exponents = junction.exponents[junction.exponents < highest]
    is_whole = np.abs(exponents - exponents.round()) < WHOLE
    distinct = {(round(lam + n, 7), b): lam + n for lam in exponents[~is_whole] for n, b in steps}
    table = [(a, b, 0, BOTH) for (_, b), a in distinct.items() if abs(a - round(a)) > WHOLE]
    # Where materials meet, a whole exponent may be a double root, which the search for them steps over.
    whole = range(1, int(highest) + 1) if junction.interfaces else exponents[is_whole].round()
    logarithms = {(a + n, b) for a in (*whole, *([0] if junction.jump else [])) for n, b in steps}
    table += [(a, b, 1, BOTH if a + b else IMAGINARY) for a, b in sorted(logarithms)]
    return Series.of(
        ((a, b, k, alpha, 0, 0), parts)
        for a, b, alpha, parts in table
        for k in range(degree + 1 - int(np.ceil(a + b)) if is_edge else 1)
        if a + b < highest
    )


@functools.cache
def hole_series(degree: int, harmonic: bool) -> Series:
    orders = range(1 if harmonic else CORRECTIONS + 1)
    poles = [((-n, b, 0, 0, 0, 0), BOTH) for b in orders for n in range(1, degree + 1 - 2 * b)]
    pairs = [(a, b) for a in orders for b in orders if b <= a and a + b in orders]
    return Series.of(poles + [((a, b, 0, 0.5, 0.5, 0), BOTH if a > b else REAL) for a, b in pairs])


@functools.cache
def bore_series(degree: int) -> Series:
    """The poles of a hole, times polynomials along it."""
    poles = [((-n, 0, k, 0, 0, 0), BOTH) for n in range(1, degree) for k in range(degree - n)]
    return Series.of(poles + [((0, 0, k, 0.5, 0.5, 0), REAL) for k in range(degree)])


@functools.cache
def ball_series(degree: int) -> Series:
    """Polynomials of each degree l over r^(2l + 1), among which are the multipoles."""
    orders = range(min(degree, MOST_MULTIPOLE + 1))
    return Series.of(
        ((a, b, k, 0, 0, 2 * (a + b + k) + 1), BOTH if a > b else REAL)
        for a, b, k in itertools.product(orders, repeat=3)
        if b <= a and a + b + k in orders
    )
