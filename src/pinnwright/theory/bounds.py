"""The formulas of Luo and Yang's theorems.

All are far from sharp at usable sizes, so no verdict rests on one. `dimension` is the length of the
network's input: d + 1 for our networks, which take (x, 1). `operator_bound` is the paper's M, and each
statement holds with probability 1 − `delta`.
"""

import math
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.networks.training.options import check_count, check_positive

FIXED_POINT_STEPS = 50  # the width enters its own bound by a logarithm, so each step gains a digit


def _check(dimension: int, samples: int, operator_bound: float, delta: float = 0.5) -> None:
    check_count("dimension", dimension)
    check_count("samples", samples)
    if not 1 <= operator_bound < math.inf:
        raise ProblemError("Assumption 3.1 takes the bound M on the coefficients to be at least 1.")
    if not 0 < delta < 1:
        raise ProblemError("`delta` is a probability of failure, strictly between 0 and 1.")


def _check_source(largest_source: float) -> None:
    if not 0 <= largest_source <= 1:
        raise ProblemError(
            "The theorem needs max |f| ≤ 1, though the paper does not say so. Divide f, and with it the "
            "outer weights, by max |f|."
        )


def _check_eigenvalue(smallest_eigenvalue: float) -> None:
    if not 0 < smallest_eigenvalue < math.inf:
        raise ProblemError("Assumption 4.1 needs the smallest eigenvalue λ_S to be positive.")


def weight_moment(dimension: int) -> float:
    """C_d = E ‖w‖₁¹² for a standard normal w, from the moments of the half-normal distribution."""
    check_count("dimension", dimension)
    order = 12
    moments = [2 ** (k / 2) * math.gamma((k + 1) / 2) / math.sqrt(math.pi) for k in range(order + 1)]
    one = [moment / math.factorial(k) for k, moment in enumerate(moments)]
    series = np.ones(1)  # the moment generating function of a sum is the product of its terms' ones
    for _ in range(dimension):
        series = np.convolve(series, one)[: order + 1]
    return float(series[order] * math.factorial(order))


def required_width(
    *,
    dimension: int,
    samples: int,
    smallest_eigenvalue: float,
    initial_risk: float = 0.5,
    operator_bound: float = 1.0,
    delta: float = 0.1,
) -> float:
    """The least width for which Theorem 3.1 promises linear convergence."""
    _check(dimension, samples, operator_bound, delta)
    _check_eigenvalue(smallest_eigenvalue)
    check_positive("initial_risk", initial_risk, zero=True)
    d, n, m, least, root = dimension, samples, operator_bound, smallest_eigenvalue, math.sqrt(initial_risk)
    width = 512 * n**4 * m**4 * weight_moment(d) / (least**2 * delta)
    for _ in range(FIXED_POINT_STEPS):
        log = math.log(4 * max(width, 1) * (d + 1) / delta)
        width = max(
            width,
            200 * math.sqrt(2) * m * d**3 * n * log * root / least,
            2**23 * m**3 * d**9 * n**2 * log**4 * root / least**2,
        )
    return width


def decay_envelope(
    times: Array, *, width: int, samples: int, smallest_eigenvalue: float, initial_risk: float
) -> Array:
    """Theorem 3.1's bound on the empirical risk along the flow: exp(−N λ_S t / n) times its first value."""
    check_count("width", width)
    check_count("samples", samples)
    _check_eigenvalue(smallest_eigenvalue)
    return initial_risk * np.exp(-width * smallest_eigenvalue * np.asarray(times) / samples)


def rademacher_bound(path_norm: float, *, dimension: int, samples: int, operator_bound: float = 1.0) -> float:
    """Lemma 5.2, for the operator applied to all networks with at most this path norm."""
    _check(dimension, samples, operator_bound)
    check_positive("path_norm", path_norm, zero=True)
    return 4 * operator_bound * path_norm * dimension**2 * math.sqrt(2 * math.log(2 * dimension) / samples)


def _complexity(dimension: int, delta: float) -> float:
    confidence = math.sqrt(math.log(math.pi**2 / (3 * delta)))
    return 1 + 4 * dimension**2 * math.sqrt(math.log(2 * dimension)) + confidence


def posterior_bound(
    path_norm: float,
    *,
    dimension: int,
    samples: int,
    largest_source: float,
    operator_bound: float = 1.0,
    delta: float = 0.1,
) -> float:
    """Theorem 3.2: the gap between the population risk and the empirical risk of any network."""
    _check(dimension, samples, operator_bound, delta)
    _check_source(largest_source)
    check_positive("path_norm", path_norm, zero=True)
    return (path_norm + 1) ** 3 * math.sqrt(8 / samples) * operator_bound**2 * _complexity(dimension, delta)


def least_penalty(*, dimension: int, operator_bound: float = 1.0, delta: float = 0.1) -> float:
    """The least λ that Theorem 3.3 allows. It shrinks the solution badly below a million samples."""
    _check(dimension, 1, operator_bound, delta)
    return 8 * math.sqrt(2) * operator_bound**2 * _complexity(dimension, delta / 2)


def approximation_bound(barron_norm: float, *, width: int, operator_bound: float = 1.0) -> float:
    """Proposition 5.1: some network of this width has at most this population risk."""
    _check(1, 1, operator_bound)
    check_count("width", width)
    check_positive("barron_norm", barron_norm, zero=True)
    return 6 * operator_bound**2 * barron_norm**2 / width


def prior_bound(
    barron_norm: float,
    *,
    dimension: int,
    samples: int,
    width: int,
    largest_source: float,
    penalty: float | None = None,
    operator_bound: float = 1.0,
    delta: float = 0.1,
) -> float:
    """Theorem 3.3: the population risk of the penalised minimiser. `penalty` is λ, by default the least."""
    _check(dimension, samples, operator_bound, delta)
    _check_source(largest_source)
    least = least_penalty(dimension=dimension, operator_bound=operator_bound, delta=delta)
    if penalty is not None and not penalty >= least:
        raise ProblemError(f"Theorem 3.3 needs a penalty of at least {least:.6g}.")
    factor = ((penalty or least) + 8 * math.sqrt(2) * operator_bound**2) * _complexity(dimension, delta / 2)
    approximation = approximation_bound(barron_norm, width=width, operator_bound=operator_bound)
    return approximation + (8 * barron_norm**3 + 2) / math.sqrt(samples) * factor


class ApproximationSizes(NamedTuple):
    width: float
    depth: float
    error: float  # in the maximum norm, for a function of unit C^s norm


def smooth_approximation(*, dimension: int, smoothness: int, n: int, layers: int) -> ApproximationSizes:
    """Theorem 2.1: a ReLU network that approximates a C^s function on the cube, for the paper's N and L."""
    for name, value in {"dimension": dimension, "smoothness": smoothness, "n": n, "layers": layers}.items():
        check_count(name, value)
    d, s = dimension, smoothness
    try:
        return ApproximationSizes(
            22 * s ** (d + 1) * 3**d * d * (n + 2) * math.log2(4 * n),
            18 * s**2 * (layers + 2) * math.log2(2 * layers) + 2 * d,
            85 * (s + 1) ** d * 8**s * (n * layers) ** (-2 * s / d),
        )
    except OverflowError as error:
        raise ProblemError("The sizes of Theorem 2.1 pass 1e308 at this dimension and smoothness.") from error
