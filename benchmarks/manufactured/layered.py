"""Several materials, with contrasts up to 100."""

from __future__ import annotations

import numpy as np
from scipy.optimize import brentq

from manufactured.case import Draft, Units, end_point, segment


def wall(rng: np.random.Generator, units: Units) -> Draft:
    """Three layers that make heat evenly, held at 0 on the left and cooled on the right."""
    edges, k = np.array([-1, rng.uniform(-0.7, -0.3), rng.uniform(0.3, 0.7), 1]), 10 ** rng.uniform(-1, 1, 3)
    cooling = 10 ** rng.uniform(-1, 1)

    def integral(p: np.ndarray, power: int) -> np.ndarray:
        """Of p^(power - 1) / k from the left end."""
        return (p[:, None].clip(edges[:-1], edges[1:]) ** power - edges[:-1] ** power) @ (1 / k) / power

    # k u' = flux - p, and at the right end k u' + cooling u = 0.
    flux = (1 + cooling * integral(np.ones(1), 2)[0]) / (1 + cooling * integral(np.ones(1), 1)[0])
    return Draft(
        "-L^2*div(k*grad(u)) = U",
        units.box([-1], [1]),
        ["u = 0 on p == -1", f"L*k*dn(u) + {cooling}*u = 0 on p == 1"],
        lambda points: flux * integral(points[:, 0], 1) - integral(points[:, 0], 2),
        [0.1],
        end_point("p == -1", -1, -1),
        {"k": f"where(p < {edges[1]}, {k[0]}, where(p < {edges[2]}, {k[1]}, {k[2]}))"},
    )


def laminate(rng: np.random.Generator, units: Units) -> Draft:
    """A conductivity that swings many times, so that the solution is a staircase with no seam to show it."""
    mean, wave, phase = 1 + 10 ** rng.uniform(-1.7, 0), rng.uniform(3, 25), rng.uniform(0, 2 * np.pi)
    ratio = mean - np.sqrt(mean**2 - 1)

    def resistance(p: np.ndarray) -> np.ndarray:
        """The integral of 1/k, but for a factor, from the series of Poisson's kernel."""
        return wave * p - 2 * np.angle(1 + ratio * np.exp(1j * (wave * p + phase)))

    first, last = resistance(np.array([-1.0, 1.0]))
    return Draft(
        "div(k*grad(u)) = 0",
        units.box([-1], [1]),
        ["u = U*(p + 1)/2"],
        lambda points: (resistance(points[:, 0]) - first) / (last - first),
        [0.1],
        None,
        {"k": f"{mean} + cos({wave}*p + {phase})"},
        bounds=(),
        digits=8,
    )


def strata(rng: np.random.Generator, units: Units) -> Draft:
    """Two layers in a square, under one mode of data."""
    level, contrast, wave = rng.uniform(-0.3, 0.5), 10 ** rng.uniform(-2, 2), rng.choice([0.5, 1.5]) * np.pi

    def height(q: np.ndarray) -> np.ndarray:
        below, above = wave * (np.minimum(q, level) + 1), wave * np.maximum(q - level, 0)
        return np.sinh(below) * np.cosh(above) + np.cosh(below) * np.sinh(above) / contrast

    return Draft(
        "div(k*grad(u)) = 0",
        units.box([-1, -1], [1, 1]),
        [f"u = U*cos({wave}*p) on q == 1", "u = 0 elsewhere"],
        lambda points: np.cos(wave * points[:, 0]) * height(points[:, 1]) / height(np.ones(1)),
        [0.2, 0.75],
        segment("q == 1", [1, 1], [-1, 1]),
        {"k": f"where(q < {level}, 1, {contrast})"},
    )


def inclusion(rng: np.random.Generator, units: Units) -> Draft:
    """A round inclusion in a uniform field."""
    radius, contrast = rng.uniform(0.3, 0.6), 10 ** rng.uniform(-2, 2)
    dipole = (1 - contrast) / (1 + contrast) * radius**2
    return Draft(
        "div(k*grad(u)) = 0",
        units.box([-1, -1], [1, 1]),
        [f"u = U*p*(1 + ({dipole})/(p^2 + q^2))"],
        lambda points: points[:, 0] * (1 + dipole / np.maximum((points**2).sum(axis=1), radius**2)),
        [0.75, 0.3],
        segment("p == 1", [1, -1], [1, 1]),
        {"k": f"where(p^2 + q^2 < {radius**2}, {contrast}, 1)"},
    )


def cooling_layers(rng: np.random.Generator, units: Units) -> Draft:
    """The slowest mode of heat in two layers."""
    level, contrast, rate = rng.uniform(-0.4, 0.1), 10 ** rng.uniform(-1, 1), 10 ** rng.uniform(-1, 0)
    root, left, right = np.sqrt(contrast), level + 1, 1 - level

    def mismatch(wave: float) -> float:
        return 1 / np.tan(wave * left) + root / np.tan(wave * right / root)

    wave = brentq(mismatch, 1e-6, np.pi / max(left, right / root) - 1e-9, xtol=1e-16, rtol=1e-15)
    ratio = np.sin(wave * left) / np.sin(wave * right / root)

    def solution(points: np.ndarray) -> np.ndarray:
        p, s = points.T
        mode = np.where(p < level, np.sin(wave * (p + 1)), ratio * np.sin(wave / root * (1 - p)))
        return mode * np.exp(-rate * wave**2 * s)

    mode = f"where(p < {level}, sin({wave}*(p + 1)), {ratio}*sin({wave / root}*(1 - p)))"
    return Draft(
        f"u_t = {rate}*L^2/T*div(k*grad(u))",
        units.box([-1], [1]),
        [f"u = U*{mode} on t == 0", "u = 0"],
        solution,
        [0.5],
        end_point("p == 1", 1, 1),
        {"k": f"where(p < {level}, 1, {contrast})"},
        timed=True,
    )
