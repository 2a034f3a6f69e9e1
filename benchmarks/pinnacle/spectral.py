"""References on boxes, by series of sines, cosines or both, and Runge-Kutta steps with an integrating factor.

Each takes a `fineness`, which multiplies the modes and the steps, and returns the first unknown at the `points`. Their
last coordinate is a time that ends one of the `STAGES` equal parts of the span.
"""

import numpy as np
from scipy import fft

STAGES = 20


class Series:
    """Sines, which vanish on the sides of a square, or cosines, whose slopes do."""

    def __init__(self, low, high, count, is_sine):
        self.low, self.is_sine = low, is_sine
        self.waves = np.pi / (high - low) * (np.arange(count) + is_sine)
        line = low + (high - low) * (np.arange(count) + 0.5) / count
        self.x, self.y = np.meshgrid(line, line, indexing="ij")
        self.laplacian = -np.add.outer(self.waves**2, self.waves**2)

    def coefficients(self, values):
        return (fft.dstn if self.is_sine else fft.dctn)(values, axes=(-2, -1), norm="forward")

    def values(self, coefficients):
        return (fft.idstn if self.is_sine else fft.idctn)(coefficients, axes=(-2, -1), norm="forward")

    def at(self, coefficients, points):
        phases = np.multiply.outer(points[:, :2].T - self.low, self.waves)
        modes = 2 * (np.sin if self.is_sine else np.cos)(phases)
        modes[..., -1 if self.is_sine else 0] /= 2
        return ((modes[0] @ coefficients) * modes[1]).sum(axis=1)


def marched(state, linear, rest, end, steps, points, read):
    """Solves state' = linear*state + rest(t, state) by Lawson's method of order four, with `steps` in each stage."""
    step = end / STAGES / steps
    half, found = np.exp(linear * step / 2), np.zeros(len(points))
    for stage in range(STAGES):
        for time in (stage * steps + np.arange(steps)) * step:
            first = rest(time, state)
            second = rest(time + step / 2, half * (state + step / 2 * first))
            third = rest(time + step / 2, half * state + step / 2 * second)
            fourth = rest(time + step, half * (half * state + step * third))
            state = half * (half * (state + step / 6 * first) + step / 3 * (second + third))
            state += step / 6 * fourth
        now = np.rint(points[:, -1] / end * STAGES) == stage + 1
        found[now] = read(state, points[now])
    return found


def heat_long(points, fineness):
    series = Series(0, 1, int(128 * fineness), is_sine=True)
    pattern = 5 * np.sin(4 * np.pi * series.x) * np.sin(2 * np.pi * series.y)

    def source(time, state):
        return series.coefficients(np.sin(series.values(state) ** 2) * pattern) * (
            1 + 2 * np.sin(np.pi * time / 4)
        )

    start = series.coefficients(np.sin(4 * np.pi * series.x) * np.sin(3 * np.pi * series.y))
    return marched(start, 0.001 * series.laplacian, source, 100, int(250 * fineness), points, series.at)


def wave_varying(points, fineness):
    series = Series(-1, 1, int(128 * fineness), is_sine=False)
    x, y = series.x, series.y
    speed2 = np.exp(
        0.6 * np.sin(2 * x + 1.5 * y) + 0.3 * np.cos(4.5 * x - 2.5 * y) + 0.1 * np.sin(3.5 * x + 8 * y)
    )

    def rates(_, state):
        return np.stack([state[1], series.coefficients(speed2 * series.values(series.laplacian * state[0]))])

    start = series.coefficients(np.stack([np.exp(-((x + 0.5) ** 2 + y**2) / 0.18), 0 * x]))
    return marched(start, 0.0, rates, 5, int(80 * fineness), points, lambda s, p: series.at(s[0], p))


def gray_scott(points, fineness):
    series = Series(-1, 1, int(256 * fineness), is_sine=False)
    x, y = series.x, series.y

    def reactions(_, state):
        u, v = series.values(state)
        return series.coefficients(np.stack([0.04 * (1 - u) - u * v**2, u * v**2 - 0.1 * v]))

    u = 1 - np.exp(-80 * ((x + 0.05) ** 2 + (y + 0.02) ** 2))
    v = np.exp(-80 * ((x - 0.05) ** 2 + (y - 0.02) ** 2))
    start, linear = series.coefficients(np.stack([u, v])), np.multiply.outer([1e-5, 5e-6], series.laplacian)
    return marched(start, linear, reactions, 200, int(12 * fineness), points, lambda s, p: series.at(s[0], p))


def _periodic(start, waves, linear, speed, steps, points):
    """Solves u_t + speed*u*u_x = linear*u up to the time 1."""

    def convection(_, state):
        return -speed / 2 * 1j * waves * fft.rfft(fft.irfft(state, norm="forward") ** 2, norm="forward")

    def read(state, points):
        return (2 * np.exp(1j * np.outer(points[:, 0], waves)) @ state - state[0]).real

    return marched(fft.rfft(start, norm="forward"), linear, convection, 1, steps, points, read)


def kuramoto(points, fineness):
    count = int(256 * fineness)
    x, waves = 2 * np.pi * np.arange(count) / count, np.arange(count // 2 + 1.0)
    linear = 100 / 16**2 * waves**2 - 100 / 16**4 * waves**4
    return _periodic(np.cos(x) * (1 + np.sin(x)), waves, linear, 100 / 16, int(2000 * fineness), points)


def burgers1d(points, fineness):
    """The solution is odd about each end, and so periodic."""
    count = int(2048 * fineness)
    x, waves = 2 * np.arange(count) / count, np.pi * np.arange(count // 2 + 1)
    linear = -0.01 / np.pi * waves**2
    return _periodic(-np.sin(np.pi * x), waves, linear, 1, int(200 * fineness), points)
