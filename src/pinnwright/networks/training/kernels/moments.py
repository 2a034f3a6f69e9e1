"""E σ(u)σ(v) and E σ'(u)σ'(v) for centred Gaussians with variances p and q and covariance r.

Powers of ReLU have closed forms. The other activations are odd, and Mehler's formula gives

    E σ(u)σ(v) = Σ h_k(p) h_k(q) ρ^k over odd k,   ρ = r / sqrt(pq),

where h_k is a Hermite coefficient. That needs one quadrature a point, and none a pair. For tanh the
series takes about 600 terms, but they vary smoothly with k, so Gauss rules for sums replace them with
about 60. The rules' weights are positive, which keeps the kernel positive definite.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array, namespace, special
from pinnwright.errors import ProblemError
from pinnwright.networks.training.activations import relu_power
from pinnwright.networks.training.kernels.taylor import ONE, Powers, Taylor

LEADING = 3  # k = 1, 3 and 5, whose powers of ρ five derivatives can exhaust, are summed one by one
EXACT_TERMS = 12  # before the Gauss rules take over; each panel after them is as long as all before it
PANEL_NODES = 8  # the error in four derivatives of the tanh kernel is then 5e-12; with 7 it is 5e-10
TAIL = 1e-13  # the series ends at the first panel that adds less than this to a fifth derivative
STEP = 0.25  # of the trapezoid rule for h_k; the poles of tanh's spectrum limit it to an error of 1e-20
LARGEST_VARIANCE = 2_000  # the grid for h_k grows with its root; the cube in 1,000 dimensions is inside
LEAST_EXPONENT = -300.0  # smaller powers of ρ would turn denormal, which is slow
# Closer than this angle, the singular derivatives of a ReLU kernel are dropped. They sum to the size of
# the angle, while their rounding error grows as 1e-16 over its cube.
LEAST_ANGLE = 1e-4

# σ(z) = ∫ sin(ωz) spectrum(ω) dω over ω > 0
SPECTRA = {
    "tanh": lambda xp, w: -2 * xp.exp(-math.pi * w / 2) / xp.expm1(-math.pi * w),
    "erf": lambda xp, w: 2 / math.pi * xp.exp(-w * w / 4) / w,
}


def _gauss_sum(start: int, count: int, nodes: int) -> tuple[Array, Array]:
    """Nodes and weights for a sum over `count` whole numbers from `start`."""
    n = np.arange(1.0, nodes)
    coupling = np.sqrt(n * n * (count * count - n * n) / (16 * n * n - 4))
    roots, vectors = np.linalg.eigh(np.diag(coupling, -1))
    return start + (count - 1) / 2 + roots, count * vectors[0] ** 2


@dataclass(frozen=True, eq=False)
class HermiteSeries:
    """The Hermite series of an activation, from which its Gaussian moments are summed."""

    activation: str
    k: Array
    weights: Array

    @functools.cached_property
    def _grid(self) -> tuple[Array, Array]:
        t = np.arange(STEP / 2, math.sqrt(self.k[-1]) + 9, STEP)[:, None]
        logarithm = self.k * np.log(t) - t * t / 2 - special(np).gammaln(self.k + 1) / 2
        return t[:, 0], STEP * np.exp(np.maximum(logarithm, LEAST_EXPONENT))

    def coefficients(self, p: Taylor) -> Taylor:
        """h_k(p + δ) (p / (p + δ))^(k/2) but for its sign, with k along a new last axis."""
        xp, variance = namespace(p.value), p.value[..., None]
        if self.activation == "sine":
            h = xp.exp((self.k * xp.log(variance) - variance - special(np).gammaln(self.k + 1)) / 2)
            expansion = [h, -h / 2, h / 8]
        else:
            t, table = self._grid
            w = t / xp.sqrt(variance)
            density = (SPECTRA[self.activation](xp, w) / xp.sqrt(variance)).reshape(-1, len(t))
            decay = -(w * w).reshape(density.shape) / 2
            expansion = [
                ((density * decay**a) @ table).reshape(*p.value.shape, -1) / math.factorial(a)
                for a in range(max(p.orders) + 1)
            ]
        return _with_axis(p).substituted(expansion)

    def variance(self, p: Taylor) -> Taylor:
        """E σ(u)²."""
        h = self.coefficients(p)
        terms = h * h * (_with_axis(p) * (1 / p.value[..., None])).power(self.k)
        return p.like({powers: term @ self.weights for powers, term in terms.terms.items()})

    def moments(self, p: Taylor, q: Taylor, r: Taylor) -> tuple[Taylor, Taylor]:
        xp = namespace(r.value)
        scale = 1 / xp.sqrt(p.value * q.value)
        rho = r.value * scale
        base = 2 * LEADING + 1
        low = [1.0, rho]
        for _ in range(base - 1):
            low.append(low[-1] * rho)
        logarithm = xp.log(xp.maximum(rho * rho, 1e-100))[..., None] / 2
        high = xp.exp(xp.maximum(logarithm * (self.k[LEADING:] - base), LEAST_EXPONENT))
        binomials = [self.weights * special(np).binom(self.k, c) for c in range(r.degree + 2)]
        left, right = self.coefficients(p), self.coefficients(q)

        # slopes[c] is the c-th Taylor coefficient in ρ, as a polynomial in the changes of p and q.
        slopes: list[dict[Powers, Array]] = [{} for _ in binomials]
        for (_, b, _), h_q in right.terms.items():
            wanted = [(a, c) for a, _, _ in left.terms for c in range(r.degree + 2 - a - b)]
            h_p = xp.stack([left.terms[a, 0, 0][:, 0] * binomials[c] for a, c in wanted], axis=1)
            tails = h_p[..., LEADING:] @ xp.swapaxes(high * h_q[..., LEADING:], 1, 2)
            for index, (a, c) in enumerate(wanted):
                total = tails[:, index] * low[base - c]
                for j in range(c // 2, LEADING):
                    total = total + h_p[:, index, j, None] * h_q[..., j] * low[2 * j + 1 - c]
                slopes[c][a, b, 0] = total
        series, change = [r.like(terms) for terms in slopes], r * scale
        derivative = [term * (c * scale) for c, term in enumerate(series) if c]
        return change.substituted(series[:-1]), change.substituted(derivative)


def _with_axis(p: Taylor) -> Taylor:
    xp = namespace(p.value)
    return p.like({powers: xp.asarray(term)[..., None] for powers, term in p.terms.items()})


@functools.lru_cache(maxsize=32)
def _series(activation: str, variance: int) -> HermiteSeries:
    if variance > LARGEST_VARIANCE:
        raise ProblemError(
            f"The points lie up to {math.sqrt(variance):.3g} from the origin, too far for the exact "
            f"{activation} kernel. Leave `rescale` on, or state the problem in larger units."
        )
    k, weights, start = 2.0 * np.arange(EXACT_TERMS) + 1, np.ones(EXACT_TERMS), EXACT_TERMS
    p = Taylor({ONE: np.array([float(variance)])}, (0, 0))
    while True:
        if activation == "sine":  # its terms have a narrow peak at k = p, and end soon after
            index, share = start + np.arange(float(start)), np.ones(start)
        else:
            index, share = _gauss_sum(start, start, PANEL_NODES)
        panel = HermiteSeries(activation, 2 * index + 1, share)
        h = panel.coefficients(p).value[0]
        if start > variance and (share * h * h * (panel.k / variance) ** 5).sum() < TAIL:
            return HermiteSeries(activation, k, weights)
        k, weights, start = np.append(k, panel.k), np.append(weights, share), 2 * start


@dataclass(frozen=True)
class ArcCosine:
    """For max(z, 0)^n / n!, E σ(u)σ(v) = (pq)^(n/2) J_n(ρ), and the derivative of J_n is J_(n−1)."""

    power: int

    def variance(self, p: Taylor) -> Taylor:
        n = self.power
        return p.power(n) * (math.prod(range(1, 2 * n, 2)) / (2 * math.factorial(n) ** 2))

    def moments(self, p: Taylor, q: Taylor, r: Taylor) -> tuple[Taylor, Taylor]:
        xp, rho = namespace(r.value), r * (p.power(-0.5) * q.power(-0.5))
        cos = xp.clip(rho.value, -1.0, 1.0)
        square = (1 - cos) * (1 + cos)
        # Rounding leaves parallel vectors an angle of 1e-8, and the arc cosine has no slope at its ends.
        parallel = square < 8 * np.finfo(float).eps
        sin = xp.where(parallel, 0.0, xp.sqrt(xp.where(parallel, 1.0, square)))
        inverse = xp.where(sin < LEAST_ANGLE, 0.0, 1 / xp.maximum(sin, LEAST_ANGLE)) / (2 * math.pi)
        j = {-2: cos * inverse**3 * (2 * math.pi) ** 2, -1: inverse, 0: xp.arctan2(sin, -cos) / (2 * math.pi)}
        j[1] = cos * j[0] + sin / (2 * math.pi)
        for n in range(2, self.power + 1):
            j[n] = ((2 * n - 1) * cos * j[n - 1] + square * j[n - 2]) / n**2

        def moment(n: int) -> Taylor:
            angular = rho.substituted([j[n - c] / math.factorial(c) for c in range(r.degree + 1)])
            return angular * (p.power(n / 2) * q.power(n / 2))

        return moment(self.power), moment(self.power - 1)


def gaussian_moments(activation: str, variance: float) -> HermiteSeries | ArcCosine:
    """The moments of an activation, good for variances up to this one."""
    power = relu_power(activation)
    return _series(activation, math.ceil(variance)) if power is None else ArcCosine(power)
