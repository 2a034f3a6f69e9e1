"""Pulses, readings in a table, kinks that travel, and a plate that is quenched."""

from __future__ import annotations

import numpy as np
from scipy.special import erfc

from manufactured.case import Draft, Units, end_point, segment
from manufactured.narrow import as_csv
from manufactured.series import reflected

RIGHT_END = end_point("p == 1", 1, 1)


def _stepped(points: np.ndarray, rate: float, start: float) -> np.ndarray:
    """A cold rod whose ends are held at 1 from `start` on."""
    later = points - [0, start]
    return reflected(lambda distance, spread: erfc(distance / spread), later, rate) * (later[:, 1] > 0)


def _ramped(points: np.ndarray, rate: float, start: float) -> np.ndarray:
    """The same for ends that rise at the rate 1."""

    def kernel(distance: np.ndarray, spread: np.ndarray) -> np.ndarray:
        z = (distance / spread).clip(None, 30)
        return (1 + 2 * z**2) * erfc(z) - 2 * z * np.exp(-(z**2)) / np.sqrt(np.pi)

    later = points - [0, start]
    return reflected(kernel, later, rate) * later[:, 1].clip(0)


def pulse(rng: np.random.Generator, units: Units) -> Draft:
    """The ends of a rod are hot for a moment."""
    rate, start, length = 10 ** rng.uniform(-1, 0), rng.uniform(0.02, 0.15), 10 ** rng.uniform(-4, -1)
    return Draft(
        f"T*u_t = {rate}*L^2*u_xx",
        units.box([-1], [1]),
        ["u = 0 on t == 0", f"u = where({start} < s < {start + length}, U, 0)"],
        lambda points: _stepped(points, rate, start) - _stepped(points, rate, start + length),
        [0.6],
        RIGHT_END,
        timed=True,
        bounds=(),
        digits=4,
    )


def logged(rng: np.random.Generator, units: Units) -> Draft:
    """The ends follow a table of readings."""
    rate, times = 10 ** rng.uniform(-1, 0), np.linspace(0, 1, rng.integers(4, 16))
    readings = np.append(0, rng.normal(size=len(times) - 1))
    bends = np.diff(np.diff(readings) / np.diff(times), prepend=0)
    return Draft(
        f"T*u_t = {rate}*L^2*u_xx",
        units.box([-1], [1]),
        ["u = 0 on t == 0", "u = U*g(s)"],
        lambda points: sum(
            bend * _ramped(points, rate, time) for bend, time in zip(bends, times, strict=False)
        ),
        [0.6],
        None,
        {"g": "table('readings.csv')"},
        timed=True,
        bounds=(),
        files={"readings.csv": as_csv("when,reading", times, readings)},
        digits=5,
        known_to=1e-12,
    )


def carried(rng: np.random.Generator, units: Units) -> Draft:
    """A slug with sharp edges enters a pipe, and decays."""
    speed, decay, (start, length) = rng.uniform(1.5, 4), rng.uniform(0, 2), rng.uniform(0.05, 0.2, 2)

    def solution(points: np.ndarray) -> np.ndarray:
        age = (points[:, 0] + 1) / speed
        entry = points[:, 1] - age
        return np.exp(-decay * age) * (1 + ((start < entry) & (entry < start + length)))

    conditions = [f"u = U*exp(-{decay}*(p + 1)/{speed}) on t == 0"]
    conditions.append(f"u = U*where({start} < s < {start + length}, 2, 1) on p == -1")
    equation = f"T*u_t + {speed}*L*u_x + {decay}*u = 0"
    return Draft(
        equation, units.box([-1], [1]), conditions, solution, [0.3], None, timed=True, bounds=(), line=None
    )


def quenched_plate(rng: np.random.Generator, units: Units) -> Draft:
    rate = 10 ** rng.uniform(-1, 0)
    return Draft(
        f"T*u_t = {rate}*L^2*laplace(u)",
        units.box([-1, -1], [1, 1]),
        ["u = U on t == 0", "u = 0"],
        lambda points: (1 - _stepped(points[:, ::2], rate, 0)) * (1 - _stepped(points[:, 1:], rate, 0)),
        [0.6, 0.2],
        segment("p == 1", [1, -1], [1, 1]),
        timed=True,
        bounds=(),
        digits=2.7,
    )
