"""Data that few points see: spikes in tables, and many small sources of several formulas."""

from __future__ import annotations

import numpy as np
from scipy.special import erf, exp1

from manufactured.case import Draft, Units, end_point
from manufactured.domains import whole_surface

RIGHT_END = end_point("p == 1", 1, 1)
NO_BOUNDS = ()


def held_at_ends(twice_integrated):
    """The solution of -u'' = f on [-1, 1] that is 0 at both ends, from any function whose u'' is f."""
    left, right = twice_integrated(np.array([-1.0, 1.0]))
    return lambda points: left + (right - left) * (points[:, 0] + 1) / 2 - twice_integrated(points[:, 0])


def as_csv(header: str, *columns: np.ndarray) -> str:
    return (
        header + "\n" + "".join(",".join(map(repr, row)) + "\n" for row in np.column_stack(columns).tolist())
    )


def spiked_table(rng: np.random.Generator, units: Units) -> Draft:
    """A long table of one value, but for a few rows."""
    places = np.linspace(-1, 1, int(10 ** rng.uniform(1.5, 3.7)))
    step, rows = (
        places[1] - places[0],
        rng.choice(np.flatnonzero(np.abs(places) < 0.8), rng.integers(1, 4), False),
    )
    rows = rows[np.abs(places[rows] - 0.12) > 0.07 + step]  # clear of the slope that is asked for
    heights = 10 ** rng.uniform(-3, 0, len(rows)) / step
    source = np.ones(len(places))
    source[rows] += heights

    def twice_integrated(p: np.ndarray) -> np.ndarray:
        offsets = (p[:, None] - places[rows]) / step
        hats = np.where(np.abs(offsets) < 1, (1 - np.abs(offsets)) ** 3 / 6, 0) + offsets.clip(0)
        return p**2 / 2 + step**2 * hats @ heights

    return Draft(
        "-L^2*u_xx = U*g(p)",
        units.box([-1], [1]),
        ["u = 0"],
        held_at_ends(twice_integrated),
        [0.1],
        RIGHT_END,
        {"g": "table('source.csv')"},
        bounds=NO_BOUNDS,
        files={"source.csv": as_csv("place,source", places, source)},
    )


def _gaussian(z: np.ndarray) -> np.ndarray:
    return np.sqrt(np.pi) / 2 * z * erf(z) + np.exp(-(z**2)) / 2


# Each bump's formula in Z, and a function whose second derivative it is.
BUMPS = [
    ("exp(-Z^2)", _gaussian),
    ("(exp(-Z^2/10))^10", _gaussian),
    ("1/(1 + Z^2)^1.5", lambda z: np.sqrt(1 + z**2)),
    ("1/cosh(min(abs(Z), 300))^2", lambda z: np.logaddexp(z, -z)),
    ("where(abs(Z) < 1, 1, 0)", lambda z: np.where(np.abs(z) < 1, (z**2 + 1) / 2, np.abs(z))),
    ("max(0, 1 - abs(Z))", lambda z: np.abs(z) / 2 + (1 - np.abs(z)).clip(0) ** 3 / 6),
]


def bumps(rng: np.random.Generator, units: Units) -> Draft:
    """Up to thirty narrow sources on a rod, some of them weak."""
    text, shape = BUMPS[rng.integers(len(BUMPS))]
    centres = rng.uniform(0.25, 0.85, int(30 ** rng.random())) * rng.choice([-1, 1])
    width, powers = 10 ** rng.uniform(-4.5, -2), 10 ** rng.uniform(-3, 0, len(centres))
    terms = (
        f"{q / width}*" + text.replace("Z", f"((p - ({c}))/{width})")
        for c, q in zip(centres, powers, strict=True)
    )
    return Draft(
        f"-L^2*u_xx = U*(1 + {' + '.join(terms)})",
        units.box([-1], [1]),
        ["u = 0"],
        held_at_ends(lambda p: p**2 / 2 + width * shape((p[:, None] - centres) / width) @ powers),
        [0.05],
        RIGHT_END,
        bounds=NO_BOUNDS,
        landmarks=[[centres[0]]],
        digits=8,
    )


def heaters(rng: np.random.Generator, units: Units) -> Draft:
    """Small round or Gaussian sources in a disc: each is a point source and its image, but within itself."""
    count, width, is_round = int(12 ** rng.random()), 10 ** rng.uniform(-3.3, -1.7), rng.random() < 0.5
    centres = rng.uniform(0.4, 0.75, count) * np.exp(2j * np.pi * (np.arange(count) + rng.random()) / count)
    powers = 10 ** rng.uniform(-2, 0, count)

    def solution(points: np.ndarray) -> np.ndarray:
        z = points[:, :1] + 1j * points[:, 1:]
        square = np.abs(z - centres) ** 2 / width**2 + 1e-300
        own = np.where(square < 1, square - 1, np.log(square)) if is_round else np.log(square) + exp1(square)
        images = np.log(np.abs(1 - z * centres.conj()) ** 2 / width**2)
        return (1 - np.abs(z[:, 0]) ** 2 + (images - own) @ powers) / 4

    shape = "where({} < 1, 1, 0)" if is_round else "exp(-{})"
    squares = (f"((p - ({c.real}))^2 + (q - ({c.imag}))^2)/{width**2}" for c in centres)
    source = " + ".join(f"{q / width**2}*{shape.format(s)}" for q, s in zip(powers, squares, strict=True))
    return Draft(
        f"-L^2*laplace(u) = U*(1 + {source})",
        units.ball([0, 0], 1),
        ["u = 0"],
        solution,
        [0.0, 0.05],
        whole_surface(np.ones(2)),
        bounds=NO_BOUNDS,
        landmarks=[[centres[0].real, centres[0].imag]],
        digits=6,
    )
