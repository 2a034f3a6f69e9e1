"""The nonlinear problems of the PINN literature: residuals, given values, and solutions from elsewhere."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import fft, optimize, special

VISCOSITY = 0.01 / np.pi
TRUE_VISCOSITY, FIRST_VISCOSITY, NOISE, READINGS = 0.05, 0.2, 0.01, 200
REYNOLDS, DECAY = 40, 20 - np.sqrt(400 + 4 * np.pi**2)
HERMITE_NODES = 200
COSINES, STEPS = 2**13, 2000  # of the Allen-Cahn reference; doubling both moves it by under 1e-6


def burgers(points: np.ndarray, viscosity: float = VISCOSITY) -> np.ndarray:
    """By Cole and Hopf's integral."""
    nodes, weights = special.roots_hermite(HERMITE_NODES)
    origins = points[:, :1] - np.sqrt(4 * viscosity * points[:, 1:]) * nodes
    shares = special.softmax(np.log(weights) - np.cos(np.pi * origins) / (2 * np.pi * viscosity), axis=1)
    return -(shares * np.sin(np.pi * origins)).sum(axis=1, keepdims=True)


def allen_cahn(points: np.ndarray) -> np.ndarray:
    """By cosines, since the solution is even, and Strang's splitting with both parts exact. Times are whole steps."""
    step, waves = 1 / STEPS, np.pi * np.arange(COSINES)
    x = (np.arange(COSINES) + 0.5) / COSINES
    u, found = x**2 * np.cos(np.pi * x), np.zeros((len(points), 1))
    for count in range(1, STEPS + 1):
        u = _reacted(u, step / 2)
        u = _reacted(fft.idct(fft.dct(u) * np.exp(-1e-4 * waves**2 * step)), step / 2)
        now = np.rint(points[:, 1] * STEPS) == count
        series = fft.dct(u) / COSINES
        found[now, 0] = np.cos(np.outer(points[now, 0], waves)) @ series - series[0] / 2
    return found


def _reacted(u: np.ndarray, time: float) -> np.ndarray:
    return u / np.sqrt(u**2 + (1 - u**2) * np.exp(-10 * time))


def kovasznay(points: np.ndarray) -> np.ndarray:
    wake, angle = np.exp(DECAY * points[:, 0]), 2 * np.pi * points[:, 1]
    return np.c_[1 - wake * np.cos(angle), DECAY / (2 * np.pi) * wake * np.sin(angle)]


@functools.cache
def readings() -> np.ndarray:
    """Made-up ones, in rows of x, t and u."""
    rng = np.random.default_rng(7)
    points = rng.uniform([-1, 0], [1, 1], (READINGS, 2))
    return np.c_[points, burgers(points, TRUE_VISCOSITY) + rng.normal(0, NOISE, (READINGS, 1))]


def best_fit(points: np.ndarray) -> np.ndarray:
    """Burgers' solution at the viscosity that fits the readings best."""

    def misfit(viscosity: np.ndarray) -> np.ndarray:
        return burgers(readings()[:, :2], viscosity[0])[:, 0] - readings()[:, 2]

    return burgers(points, optimize.least_squares(misfit, [TRUE_VISCOSITY], xtol=1e-14, ftol=1e-14).x[0])


def _burgers_residual(d: Callable, viscosity: object = VISCOSITY) -> list:
    return [d(0, 1) + d(0) * d(0, 0) - viscosity * d(0, 0, 0)]


def _allen_cahn_residual(d: Callable) -> list:
    return [d(0, 1) - 1e-4 * d(0, 0, 0) - 5 * d(0) + 5 * d(0) ** 3]


def _navier_stokes_residual(d: Callable) -> list:
    momentum = [
        d(0) * d(k, 0) + d(1) * d(k, 1) + d(2, k) - (d(k, 0, 0) + d(k, 1, 1)) / REYNOLDS for k in (0, 1)
    ]
    return [*momentum, d(0, 0) + d(1, 1)]


@dataclass(frozen=True)
class Nonlinear:
    residual: Callable  # of d(unknown, *axes), and of the viscosity if that is sought
    exact: Callable[[np.ndarray], np.ndarray]
    on_boundary: Callable[[np.ndarray], np.ndarray]
    unknowns: int = 1
    low: tuple[float, float] = (-1, 0)
    high: tuple[float, float] = (1, 1)
    has_time: bool = True
    is_inverse: bool = False

    def interior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        points = rng.uniform(self.low, self.high, (count, 2))
        points[:, 1] = np.ceil(points[:, 1] * STEPS) / STEPS
        return points

    def boundary(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Points where a value is given: on every side but the last time."""
        points, axes = self.interior(count, rng), rng.integers(2, size=count)
        is_high = rng.integers(2, size=count) * (1 - axes * self.has_time)
        points[np.arange(count), axes] = np.array([self.low, self.high])[is_high, axes]
        return points


def _sine(points: np.ndarray) -> np.ndarray:
    return -np.sin(np.pi * points[:, :1])


NONLINEAR = {
    "burgers": Nonlinear(_burgers_residual, burgers, _sine),
    # The ends are held at -1, as in DeepXDE's demo. The periodic solution differs only in thin layers there.
    "allen_cahn": Nonlinear(
        _allen_cahn_residual, allen_cahn, lambda p: p[:, :1] ** 2 * np.cos(np.pi * p[:, :1])
    ),
    "kovasznay": Nonlinear(
        _navier_stokes_residual, kovasznay, kovasznay, 3, (-0.5, -0.5), (1, 1.5), has_time=False
    ),
    "find_viscosity": Nonlinear(_burgers_residual, best_fit, _sine, is_inverse=True),
}
