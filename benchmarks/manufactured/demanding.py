"""Solids, nonlinear materials, unstable states, inner surfaces and impulses."""

from __future__ import annotations

import numpy as np

from manufactured.case import Draft, Units, segment
from manufactured.domains import random_domain

RIGHT_SIDE = segment("p == 1", [1, -1], [1, 1])


def angle_bar(rng: np.random.Generator, units: Units) -> Draft:
    """A solid with a re-entrant edge, whose singularity varies along it."""
    half, slope = rng.uniform(0.3, 1), rng.uniform(-1, 1)

    def solution(points: np.ndarray) -> np.ndarray:
        p, q, r = points.T
        return np.hypot(p, q) ** (2 / 3) * np.cos(2 / 3 * np.arctan2(-p - q, q - p)) * (1 + slope * r)

    return Draft(
        "laplace(u) = 0",
        f"{units.box([-1, -1, -half], [1, 1, half])} - {units.box([0, -2, -2], [2, 0, 2])}",
        [f"u = U*(p^2 + q^2)^(1/3)*cos(2/3*atan2(-p - q, q - p))*(1 + {slope}*r)"],
        solution,
        [-0.4, 0.3, 0.1],
        None,
        bounds=(),
        landmarks=[[-0.03, 0.02, 0.1]],
        digits=3.3,
    )


def bead(rng: np.random.Generator, units: Units) -> Draft:
    """Maxwell's ball of another conductivity, in a uniform field."""
    radius, contrast = rng.uniform(0.25, 0.7), 10 ** rng.uniform(-2, 2)
    dipole = (1 - contrast) / (2 + contrast)

    def solution(points: np.ndarray) -> np.ndarray:
        distance = np.maximum(np.linalg.norm(points, axis=1), radius)
        return 1 + points[:, 0] * (1 + dipole * (radius / distance) ** 3)

    return Draft(
        f"div(where(inside(bead), {contrast}, 1)*grad(u)) = 0",
        units.box([-1] * 3, [1] * 3),
        [f"u = U*(1 + p*(1 + {dipole * radius**3}/(p^2 + q^2 + r^2)^1.5))"],
        solution,
        [0.8, 0.1, -0.2],
        None,
        let={"bead": units.ball([0] * 3, radius)},
        bounds=(),
        landmarks=[[0.1, 0.05, 0]],
        digits=3.3,
    )


def saturating(rng: np.random.Generator, units: Units) -> Draft:
    """A flux that is a power of the slope, or that levels off as a soap film's does; each round a point outside."""
    domain, power = random_domain(rng, units, 2), rng.choice([1.5, 3, 4])
    neck, centre = rng.uniform(0.5, 1.2), rng.uniform(3, 4)
    distance = f"sqrt((p + {centre})^2 + q^2)"
    law, text = f"(steepness + 1e-30)^{power / 2 - 1}", f"{distance}^{(power - 2) / (power - 1)}"
    if is_film := rng.random() < 0.5:
        law, text = (
            "1/sqrt(1 + steepness)",
            f"{neck}*log({distance}/{neck} + sqrt(({distance}/{neck})^2 - 1))",
        )

    def solution(points: np.ndarray) -> np.ndarray:
        found = np.hypot(points[:, 0] + centre, points[:, 1])
        return neck * np.arccosh(found / neck) if is_film else found ** ((power - 2) / (power - 1))

    return Draft(
        f"div({law}*grad(u)) = 0",
        domain.text,
        [f"u = U*{text}"],
        solution,
        domain.probe,
        domain.side,
        let=domain.let | {"steepness": "(L/U)^2*(u_x^2 + u_y^2)"},
        bounds=(),
        digits=7,
    )


def switch(rng: np.random.Generator, units: Units) -> Draft:
    """Two species start almost level, and each drives the other away. Only their difference grows."""
    seed, diffusion = 10 ** rng.uniform(-9, -2), 10 ** rng.uniform(-2, 0)
    growth = -np.log(seed) * rng.uniform(0.8, 2)

    def half_gap(points: np.ndarray) -> np.ndarray:
        return 1 / np.sqrt(1 + (seed**-2 - 1) * np.exp(-2 * growth * points[:, 1]))

    def level(points: np.ndarray) -> np.ndarray:
        return 2 + np.cos(np.pi * points[:, 0]) * np.exp(-diffusion * np.pi**2 * points[:, 1])

    return Draft(
        [f"T*u_t = {diffusion}*L^2*u_xx + drive", f"T*v_t = {diffusion}*L^2*v_xx - drive"],
        units.box([-1], [1]),
        [f"[u, v] = U*(2 + cos(pi*p) + [{seed}, -{seed}]) on t == 0", "dn(u) = 0", "dn(v) = 0"],
        lambda points: level(points) + half_gap(points),
        [0.13],
        None,
        let={"gap": "(u - v)/(2*U)", "drive": f"{growth}*U*gap*(1 - gap^2)"},
        timed=True,
        bounds=(),
        others={"v": lambda points: level(points) - half_gap(points)},
        line=None,
        digits=5,
        known_to=1e-15 / seed,
    )


def contact(rng: np.random.Generator, units: Units) -> Draft:
    """A resistance across a plane, or a sheet on it that takes or gives in proportion to the value."""
    place, wave, strength = rng.uniform(-0.6, 0.3), rng.uniform(0.5, 3), 10 ** rng.uniform(-2, 1)
    if rng.random() < 0.5:
        condition, value, slope = f"jump(u) = {strength}*L*dn(u)", 1 + strength * wave, 1.0
    else:
        condition, value, slope = f"jump(L*dn(u)) = {strength}*u", 1.0, 1 + strength / wave
    across = f"{wave}*(p - {place})"

    def solution(points: np.ndarray) -> np.ndarray:
        z = wave * (points[:, 0] - place)
        return np.where(z < 0, np.exp(z), value * np.cosh(z) + slope * np.sinh(z)) * np.cos(
            wave * points[:, 1]
        )

    known = f"where(p < {place}, exp({across}), {value}*cosh({across}) + {slope}*sinh({across}))"
    return Draft(
        "laplace(u) = 0",
        units.box([-1, -1], [1, 1]),
        [f"u = U*{known}*cos({wave}*q)", f"{condition} on p == {place}"],
        solution,
        [0.6, -0.21],
        RIGHT_SIDE,
        bounds=(),
        landmarks=[[place - 0.01, 0.3]],
        digits=7,
    )


def doses(rng: np.random.Generator, units: Units) -> Draft:
    """An impulse that repeats, into a rod that loses it."""
    period, diffusion, loss = rng.uniform(0.04, 0.6), 10 ** rng.uniform(-2, 0), rng.uniform(0, 8)

    def solution(points: np.ndarray) -> np.ndarray:
        ages = points[:, 1:] - period * np.arange(1 / period)
        each = np.exp(-loss * abs(ages)) * (
            2 + np.cos(np.pi * points[:, :1]) * np.exp(-diffusion * np.pi**2 * abs(ages))
        )
        return (each * (ages >= 0)).sum(axis=1)

    return Draft(
        f"T*u_t = {diffusion}*L^2*u_xx - {loss}*u + T*U*(2 + cos(pi*p))*delta(t % ({period}*T))",
        units.box([-1], [1]),
        ["u = 0 on t == 0", "dn(u) = 0"],
        solution,
        [0.13],
        None,
        timed=True,
        bounds=(),
        line=None,
        digits=6,
    )
