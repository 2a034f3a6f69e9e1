"""Modes that amplify or grow, and problems that have no solution or many."""

from __future__ import annotations

import numpy as np
from scipy.special import erf, erfi

from manufactured.case import Draft, Units, end_point, segment
from manufactured.domains import whole_surface

RIGHT_END = end_point("p == 1", 1, 1)
RIGHT_SIDE = segment("p == 1", [1, -1], [1, 1])


def _mode(numbers: np.ndarray) -> tuple[str, float]:
    """Of [-1, 1] along each axis, with the value 0 all round; and its eigenvalue."""
    text = "*".join(f"sin({n}*pi*({name} + 1)/2)" for n, name in zip(numbers, "pq", strict=False))
    return text, float(np.sum((numbers * np.pi / 2) ** 2))


def _values(numbers: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.sin(numbers * np.pi * (points[:, : len(numbers)] + 1) / 2).prod(axis=1)


def _cube(units: Units, dim: int) -> tuple[str, list[float], object]:
    return units.box([-1] * dim, [1] * dim), [0.13, -0.21][:dim], RIGHT_END if dim == 1 else RIGHT_SIDE


def resonant(rng: np.random.Generator, units: Units) -> Draft:
    """Close to a high eigenvalue, whose mode the data excite very slightly."""
    dim = int(rng.integers(1, 3))
    numbers, lowest = rng.integers(3, {1: 40, 2: 9}[dim], dim), np.ones(dim, int)
    (high, eigenvalue), (low, least) = _mode(numbers), _mode(lowest)
    square = eigenvalue * (1 + 10 ** rng.uniform(-7, -2))
    amplitude, (domain, probe, side) = 10 ** rng.uniform(-3, 0), _cube(units, dim)
    return Draft(
        f"L^2*laplace(u) + {square}*u = U*({square - least}*{low} + {amplitude * (square - eigenvalue)}*{high})",
        domain,
        ["u = 0"],
        lambda points: _values(lowest, points) + amplitude * _values(numbers, points),
        probe,
        side,
        bounds=(),
        digits=5,
        known_to=1e-15 * square / (square - eigenvalue),
    )


def trap(rng: np.random.Generator, units: Units) -> Draft:
    """A drift towards the middle, from which the time to leave is exponentially long."""
    depth = rng.uniform(2, 12)
    nodes, weights = np.polynomial.legendre.leggauss(60)

    def solution(points: np.ndarray) -> np.ndarray:
        p = points[:, :1]
        z = np.sqrt(depth) * (np.abs(p) + (1 - np.abs(p)) * (nodes + 1) / 2)
        slopes = np.sqrt(np.pi / depth) / 2 * np.exp(z**2) * erf(z)
        return (slopes @ weights) * (1 - np.abs(p[:, 0])) / 2 / erfi(np.sqrt(depth))

    equation = f"L^2*u_xx - {2 * depth}*p*L*u_x = -U/{erfi(np.sqrt(depth))}"
    return Draft(equation, units.box([-1], [1]), ["u = 0"], solution, [0.5], RIGHT_END, bounds=(), digits=6)


def growing(rng: np.random.Generator, units: Units) -> Draft:
    """A small mode that overtakes the rest. A reaction feeds it, or the two ends do."""
    rate, growth, is_at_ends = 10 ** rng.uniform(-1.5, -0.5), rng.uniform(3, 12), rng.random() < 0.5
    seed = np.exp(-growth) * 10 ** rng.uniform(-2, 0)
    if is_at_ends:
        k = np.sqrt(growth / rate)
        feed = k * np.tanh(k)
        wave = np.pi
        for _ in range(60):  # wave tan(wave) = -feed
            wave = np.pi - np.arctan(feed / wave)
        start = f"cos({wave}*p) + {seed}*cosh({k}*p)/{np.cosh(k)}"
        equation, condition = f"T*u_t = {rate}*L^2*u_xx", f"L*dn(u) = {feed}*u"

        def solution(points: np.ndarray) -> np.ndarray:
            p, s = points.T
            return np.cos(wave * p) * np.exp(-rate * wave**2 * s) + seed * np.cosh(k * p) / np.cosh(
                k
            ) * np.exp(growth * s)
    else:
        wave = np.pi * np.ceil(np.sqrt(growth / rate) / np.pi)
        start = f"cos({wave}*p) + {seed}"
        equation, condition = f"T*u_t = {rate}*L^2*u_xx + {growth}*u", "dn(u) = 0"

        def solution(points: np.ndarray) -> np.ndarray:
            p, s = points.T
            return (np.cos(wave * p) * np.exp(-rate * wave**2 * s) + seed) * np.exp(growth * s)

    conditions = [f"u = U*({start}) on t == 0", condition]
    return Draft(
        equation,
        units.box([-1], [1]),
        conditions,
        solution,
        [0.3],
        RIGHT_END,
        timed=True,
        bounds=(),
        digits=5,
        known_to=1e-15 * np.exp(growth),
    )


def ill_posed(rng: np.random.Generator, units: Units) -> Draft:
    """Each kind has no solution or many, by a margin that may be as small as 1e-5."""
    dim, margin = int(rng.integers(1, 3)), 10 ** rng.uniform(-5, 0)
    (domain, probe, side), (mode, eigenvalue) = (
        _cube(units, dim),
        _mode(rng.integers(2, {1: 20, 2: 7}[dim], dim)),
    )
    low, let = (
        _mode(np.ones(dim, int))[0],
        {"island": units.ball([1.5] + [0] * (dim - 1), 10 ** rng.uniform(-2, -0.7))},
    )
    if dim == 1:
        let["island"] = units.box([1.4], [1.4 + 10 ** rng.uniform(-2, -0.5)])
    number, disc = int(rng.integers(1, 9)), (units.ball([0, 0], 1), [0.1, 0.2], whole_surface(np.ones(2)))
    kinds = [
        (f"L^2*laplace(u) = U*(p + {margin})", ["dn(u) = 0"]),
        (f"L^2*laplace(u) + {eigenvalue}*u = U*({low} + {margin}*{mode})", ["u = 0"]),
        (f"L^2*laplace(u) + {eigenvalue}*u = U*{low}", ["u = 0"]),
        (f"L^2*laplace(u) = U*where(p > 1.1, {margin}, 1)", ["u = 0 on p < 1.1", "dn(u) = 0 elsewhere"]),
        ("laplace(u) = 0", [f"L*dn(u) - {number}*u = U*(1 + {margin}*cos({number}*atan2(q, p)))"]),
        (f"L^2*div(where(p < 0.2, 1, {10 ** rng.uniform(-2, 2)})*grad(u)) = U*(p + {margin})", ["dn(u) = 0"]),
    ]
    kind = int(rng.integers(len(kinds)))
    domain, probe, side = disc if kind == 4 else (domain + " | island" * (kind == 3), probe, side)
    return Draft(
        kinds[kind][0], domain, kinds[kind][1], None, probe, side, let if kind == 3 else {}, digits=6
    )
