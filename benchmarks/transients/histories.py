"""Problems in time with two and three dimensions of space, each with its solution from a series or a formula.

A solution takes (n, d) points in space and one time.
"""

import numpy as np
from scipy import optimize, special

import pinnwright as pw

TERMS = 400


def _roots(function, count, step):
    places = step * (np.arange(4 * count) + 1e-6)
    changes = np.flatnonzero(np.diff(np.sign(function(places))))[:count]
    return np.array([optimize.brentq(function, *places[i : i + 2], xtol=1e-14) for i in changes])


def billet():
    """A steel bar, 80 mm across, from the furnace into oil."""
    radius, k, capacity, film = 0.04, 28.0, 4.9e6, 3000.0
    problem = pw.Problem(
        f"{capacity}*T_t = {k}*laplace(T)",
        f"ball([0, 0], {radius})",
        ["T = 850 on t == 0", f"-{k}*dn(T) = {film}*(T - 60)"],
        unknown="T",
        time=[0, 600],
        ask={"core": "T(0, 0, 120)", "skin": f"T({radius}, 0, 2)", "hardened": "reaches(T, 300, x=0, y=0)"},
        solver={"tol": 1e-5},
    )
    z = _roots(lambda z: z * special.j1(z) - film * radius / k * special.j0(z), TERMS, 1.0)
    weights = 2 * special.j1(z) / z / (special.j0(z) ** 2 + special.j1(z) ** 2)

    def solution(points, t):
        modes = special.j0(np.outer(np.hypot(*points.T) / radius, z))
        return 60 + 790 * modes @ (weights * np.exp(-k / capacity * (z / radius) ** 2 * t))

    return problem, solution


def drum():
    """A drumhead, 30 cm across, struck off its centre by a soft mallet."""
    radius, speed, place, width = 0.15, 90.0, 0.05, 0.025
    problem = pw.Problem(
        f"w_tt = {speed}^2*laplace(w)",
        f"ball([0, 0], {radius})",
        ["w = 0", "w = 0 on t == 0", f"w_t = exp(-((x - {place})^2 + y^2)/{width}^2) on t == 0"],
        unknown="w",
        time=[0, 0.004],
        ask={"centre": "w(0, 0, 0.004)", "struck": f"w({place}, 0, 0.001)"},
        solver={"tol": 1e-2},
    )
    orders = np.arange(20)[:, None]
    k = np.array([special.jn_zeros(n, 20) for n in range(20)]) / radius
    overlap = np.pi * width**2 * np.exp(-((k * width) ** 2) / 4) * special.jv(orders, k * place)
    weights = overlap / (np.pi * radius**2 * special.jv(orders + 1, k * radius) ** 2 / (1 + (orders > 0)))

    def solution(points, t):
        r, angle = np.hypot(*points.T)[:, None, None], np.arctan2(*points.T[::-1])[:, None, None]
        modes = special.jv(orders, k * r) * np.cos(orders * angle)
        return (modes * weights * np.sin(speed * k * t) / (speed * k)).sum(axis=(1, 2))

    return problem, solution


def estuary():
    """A spill that a tide carries to and fro, in metres and hours. The operator changes all the time."""
    cloud = "1e4/(t + 2)*exp(-((x - 1200*sin(w*t))^2 + (y - 40*t)^2)/(4*D*(t + 2)) - 0.02*t)"
    problem = pw.Problem(
        "c_t + 1200*w*cos(w*t)*c_x + 40*c_y = D*laplace(c) - 0.02*c",
        "box(x=[-4000, 4000], y=[-2500, 3000])",
        ["c = cloud on t == 0", "c = cloud"],
        unknown="c",
        time=[0, 12.4],
        let={"w": "2*pi/12.4", "D": 2e4, "cloud": cloud},
        ask={"intake": "c(1000, 200, 4)", "later": "c(0, 500, 12.4)"},
        solver={"tol": 1e-3},
    )

    def solution(points, t):
        square = (points[:, 0] - 1200 * np.sin(2 * np.pi * t / 12.4)) ** 2 + (points[:, 1] - 40 * t) ** 2
        return 1e4 / (t + 2) * np.exp(-square / (8e4 * (t + 2)) - 0.02 * t)

    return problem, solution


def brick():
    """A brick, in millimetres, that cools in a draught on all six faces."""
    halves, rate, film = np.array([107.5, 51.0, 32.5]), 0.5, 0.06
    problem = pw.Problem(
        f"T_t = {rate}*laplace(T)",
        "box(x=[-107.5, 107.5], y=[-51, 51], z=[-32.5, 32.5])",
        ["T = 900 on t == 0", f"-dn(T) = {film}*(T - 20)"],
        unknown="T",
        time=[0, 3600],
        ask={"core": "T(0, 0, 0, 1800)", "corner": "T(107.5, 51, 32.5, 600)"},
        solver={"tol": 1e-3},
    )
    roots = [_roots(lambda z, a=a: z * np.sin(z) - film * a * np.cos(z), TERMS, 1.0) for a in halves]

    def solution(points, t):
        factors = [
            np.cos(np.outer(x / a, z))
            @ (4 * np.sin(z) / (2 * z + np.sin(2 * z)) * np.exp(-rate * (z / a) ** 2 * t))
            for x, a, z in zip(points.T, halves, roots, strict=True)
        ]
        return 20 + 880 * np.prod(factors, axis=0)

    return problem, solution


def wells():
    """A well of finite bore in a round aquifer, whose level is held down for two days and then let go."""
    inner, outer, rate, stop = 0.5, 100.0, 400.0, 2.0
    problem = pw.Problem(
        f"s_t = {rate}*laplace(s)",
        f"ball([0, 0], {outer}) - ball([0, 0], {inner})",
        ["s = 0 on t == 0", f"s = where(t < {stop}, 5, 0) on x^2 + y^2 < 1", "s = 0 elsewhere"],
        unknown="s",
        time=[0, 4],
        ask={"near": "s(3, 4, 0.1)", "recovered": "s(0, 20, 4)"},
        solver={"tol": 1e-3},
    )

    def transform(points, s):
        q, r = np.sqrt(s / rate), np.hypot(*points.T)[:, None]

        def outward(r):
            reflected = special.kve(0, q * outer) / special.ive(0, q * outer) * special.ive(0, q * r)
            return special.kve(0, q * r) - reflected * np.exp((q + q.real) * (r - outer))

        return 5 / s * np.exp(-q * (r - inner)) * outward(r) / outward(inner)

    def solution(points, t):
        return sum(
            sign * inverted(lambda s: transform(points, s), t - at) for sign, at in ((1, 0), (-1, stop))
        )

    return problem, solution


def inverted(transform, t, count=24):
    """Talbot's inversion of a Laplace transform, on Weideman's contour. It is zero before time 0."""
    if t <= 0:
        return 0.0
    angle = (np.arange(count // 2) + 0.5) * 2 * np.pi / count
    s = count / t * (0.5017 * angle / np.tan(0.6407 * angle) - 0.6122 + 0.2645j * angle)
    slope = 0.5017 / np.tan(0.6407 * angle) - 0.5017 * 0.6407 * angle / np.sin(0.6407 * angle) ** 2 + 0.2645j
    return 2 / t * (transform(s) @ (np.exp(s * t) * slope)).imag


def cycles(count):
    """A plate with a hole, one side of which is warmed and cooled so many times."""
    return pw.Problem(
        "u_t = laplace(u)",
        "box(x=[0, 2], y=[0, 1]) - ball([0.7, 0.4], 0.2)",
        ["u = 0 on t == 0", "u = sin(2*pi*t) on x == 0", "dn(u) = 0 elsewhere"],
        time=[0, count],
        solver={"tol": 1e-4},
    )


HISTORIES = {build.__name__: build for build in (billet, drum, estuary, brick, wells)}
