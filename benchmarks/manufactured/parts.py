"""Shapes and contrasts that one network cannot solve."""

from __future__ import annotations

import numpy as np

from manufactured.case import Draft, Units, segment
from manufactured.domains import whole_surface

SIDE = segment("p == 1", [1, -1], [1, 1])


def perforated(rng: np.random.Generator, units: Units) -> Draft:
    """Up to sixteen holes, each round a pole of the solution that is off its centre."""
    count = int(rng.integers(2, 5))
    grid = np.linspace(-0.8, 0.8, 2 * count + 1)[1::2]
    centres = (grid[:, None] + 1j * grid).ravel() + (rng.uniform(-0.1, 0.1, (count**2, 2)) @ [1, 1j]) / count
    radii = rng.uniform(0.1, 0.5, len(centres)) / count
    poles, charges = (
        centres + 0.3 * radii * np.exp(2j * np.pi * rng.random(len(centres))),
        rng.normal(size=len(centres)),
    )
    holes = " - ".join(units.ball([c.real, c.imag], r) for c, r in zip(centres, radii, strict=True))
    terms = (
        f"({c})*log((p - ({z.real}))^2 + (q - ({z.imag}))^2)" for c, z in zip(charges, poles, strict=True)
    )
    rim = centres[0] + 1.001 * radii[0]
    return Draft(
        "laplace(u) = 0",
        f"{units.box([-1, -1], [1, 1])} - {holes}",
        ["u = g on abs(p) == 1 or abs(q) == 1", "dn(u) = dn(g) elsewhere"],
        lambda points: np.log(np.abs(points[:, :1] + 1j * points[:, 1:] - poles) ** 2) @ charges,
        [0.1, -0.93],
        SIDE,
        {"g": f"U*({' + '.join(terms)})"},
        bounds=(),
        landmarks=[[rim.real, rim.imag]],
        digits=6,
    )


def buried_chip(rng: np.random.Generator, units: Units) -> Draft:
    """A small good conductor makes heat in a poor one, in a disc or a ball that is warm all round."""
    dim, radius, contrast = (
        int(rng.choice([2, 2, 2, 3])),
        10 ** rng.uniform(-1.7, -0.5),
        10 ** rng.uniform(1, 5),
    )
    offset = float(rng.choice([0, 30]))

    def of_radius(r: np.ndarray) -> np.ndarray:
        beyond = np.maximum(r, radius)
        outside = -np.log(beyond) if dim == 2 else radius / beyond - radius
        return offset + outside + (1 - np.minimum(r / radius, 1) ** 2) / (2 * contrast)

    warm = rng.uniform(radius + 0.1, 0.9)
    return Draft(
        f"-L^2*div(where(inside(chip), {contrast}, 1)*grad(u)) = where(inside(chip), {dim / radius**2}*U, 0)",
        units.ball([0] * dim, 1),
        [f"u = {offset}*U"],
        lambda points: of_radius(np.linalg.norm(points, axis=1)),
        [0.6, 0.2, 0.1][:dim],
        whole_surface(np.ones(dim)),
        {"chip": units.ball([0] * dim, radius)},
        bounds=(),
        landmarks=[[radius] + [0] * (dim - 1)],
        above=(float(of_radius(np.array(warm))), np.pi * warm**2) if dim == 2 else None,
        digits={2: 8, 3: 3}[dim],
    )


def chequered(rng: np.random.Generator, units: Units) -> Draft:
    """Four squares of two materials, whose common corner has a power as low as 0.3."""
    contrast = 10 ** rng.uniform(0.3, 1.25)
    power = 4 / np.pi * np.arctan(contrast**-0.5)
    ratio = np.cos(power * np.pi / 4) / np.sin(power * np.pi / 4)

    def solution(points: np.ndarray) -> np.ndarray:
        p, q = points.T
        angle = power * (np.arctan2(np.abs(q), np.abs(p)) - np.pi / 4)
        around = np.where(p * q > 0, np.cos(angle), -ratio * np.sin(angle))
        return np.hypot(p, q) ** power * np.where(
            p * q == 0, np.sign(p + q) * np.cos(angle), np.sign(p) * around
        )

    let = {"k": f"where(p*q > 0, {contrast}, 1)", "angle": f"{power}*(atan2(abs(q), abs(p)) - pi/4)"}
    data = f"U*(p^2 + q^2)^{power / 2}*sign(p)*where(p*q > 0, cos(angle), -{ratio}*sin(angle))"
    return Draft(
        "div(k*grad(u)) = 0",
        units.box([-1, -1], [1, 1]),
        [f"u = {data}"],
        solution,
        [0.4, 0.5],
        segment("p == 1 and q > 0.2", [1, 0.2], [1, 1]),
        let,
        bounds=(),
        landmarks=[[1e-3, 2e-3]],
        digits=6,
    )
