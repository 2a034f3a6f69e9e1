"""Problems with plain or rough data, whose solutions are series or closed forms that the data do not show."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import erfc

from manufactured.case import Draft, Side, Units, end_point, segment

RIGHT_END = end_point("p == 1", 1, 1)
MEAN_SQUARE = ("l2_error_bound",)  # jumps in boundary values, and waves, have no bound on the largest error
IMAGES = 14  # reflections: each is smaller than the last by exp(-pi) or more


def _odd_sum(decay: np.ndarray, power: int) -> np.ndarray:
    """The sum of exp(-n decay) / n^power over odd n, for power 1 or 3 and Re decay ≥ 0.

    Near a side the series is useless, so power 3 is power 1 integrated twice, by the trapezoid rule in log s.
    """
    if power == 1:
        return np.arctanh(np.exp(-decay))
    if (slowest := decay.real.min()) > 0.5:
        odd = np.arange(1, 2 + 36 / slowest, 2)
        return np.exp(-decay[:, None] * odd) @ odd**-3
    steps = np.exp(np.arange(-20, 3.8, 0.25))
    return np.arctanh(np.exp(-decay[:, None] - steps)) @ (0.25 * steps**2)


def _from_bottom(points: np.ndarray, height: float, power: int) -> np.ndarray:
    """The harmonic function on [0, 1] × [0, height] that is the sum of sin(n pi p) / n^power over odd n
    at q = 0, and 0 on the other sides."""
    p, q = points[:, 0], points[:, 1].clip(0, height)
    total = np.zeros(len(points))
    for k in range(IMAGES):
        for sign, distance in ((1, 2 * k * height + q), (-1, 2 * (k + 1) * height - q)):
            total += sign * _odd_sum(np.pi * (distance - 1j * p), power).imag
    return total


def _rectangle(rng: np.random.Generator, units: Units) -> tuple[float, str, list[float], Side]:
    height = rng.uniform(0.5, 2)
    top = segment(f"q == {height} and abs(p - 0.5) < 0.25", [0.75, height], [0.25, height])
    return (
        height,
        units.box([0, 0], [1, height]),
        [rng.uniform(0.25, 0.7), height * rng.uniform(0.35, 0.65)],
        top,
    )


def torsion(rng: np.random.Generator, units: Units) -> Draft:
    """A constant source in a rectangle: r² log r at each corner."""
    height, domain, probe, side = _rectangle(rng, units)

    def solution(points: np.ndarray) -> np.ndarray:
        both = _from_bottom(points, height, 3) + _from_bottom([0, height] + [1, -1] * points, height, 3)
        return points[:, 0] * (1 - points[:, 0]) - 8 / np.pi**3 * both

    return Draft("-L^2*laplace(u) = 2*U", domain, ["u = 0"], solution, probe, side, line=(0, 1))


def hot_side(rng: np.random.Generator, units: Units) -> Draft:
    """One side of a rectangle is held above the others: the data jump at two corners."""
    height, domain, probe, side = _rectangle(rng, units)
    conditions = ["u = U on q == 0", "u = 0 elsewhere"]
    return Draft(
        "laplace(u) = 0",
        domain,
        conditions,
        lambda p: 4 / np.pi * _from_bottom(p, height, 1),
        probe,
        side,
        bounds=MEAN_SQUARE,
        landmarks=[[1e-3, 2e-3]],
        line=(0, 1),
    )


def sector(rng: np.random.Generator, units: Units) -> Draft:
    """A disc with a wedge cut out. Its second straight side is held at 0 or insulated."""
    opening, insulated = rng.uniform(1.1, 1.8) * np.pi, rng.random() < 0.5
    angles = np.linspace(opening, 2 * np.pi, 4)
    wedge = np.vstack([[0, 0], 2 * np.column_stack([np.cos(angles), np.sin(angles)])])
    wedge[-1, 1] = 0
    powers = (np.arange(1, 4) - 0.5 * insulated) * np.pi / opening
    weights = np.append(1, rng.uniform(-0.5, 0.5, 2))

    def solution(points: np.ndarray) -> np.ndarray:
        turned = (points[:, 0] + 1j * points[:, 1]) * np.exp(-0.5j * opening)
        return (
            np.abs(turned)[:, None] ** powers
            * np.sin((np.angle(turned)[:, None] + opening / 2) * powers)
            @ weights
        )

    cosine, sine = np.cos(opening / 2), np.sin(opening / 2)
    angle = f"atan2(({cosine})*q - ({sine})*p, ({cosine})*p + ({sine})*q) + {opening / 2}"
    data = " + ".join(f"({w})*sin({k}*angle)" for w, k in zip(weights.tolist(), powers.tolist(), strict=True))
    conditions = [f"u = U*({data}) on disc", "u = 0 on q == 0 and p > 0"]
    conditions.append("dn(u) = 0 elsewhere" if insulated else "u = 0 elsewhere")
    side = segment("q == 0 and p > 0.3 and p < 0.8", [0.3, 0], [0.8, 0])
    let = {"disc": units.ball([0, 0], 1), "angle": angle}
    return Draft(
        "laplace(u) = 0",
        f"disc - {units.polygon(wedge)}",
        conditions,
        solution,
        [-0.2, 0.4],
        side,
        let,
        landmarks=[[-1e-4, 1e-4]],
    )


def split_disc(rng: np.random.Generator, units: Units) -> Draft:
    """The data on a circle jump at two points, so the solution is the angle under which an arc is seen."""
    half = rng.uniform(0.4, 1.6)

    def solution(points: np.ndarray) -> np.ndarray:
        z = points[:, 0] + 1j * points[:, 1]
        return (half + np.angle(1 - z * np.exp(-1j * half)) - np.angle(1 - z * np.exp(1j * half))) / np.pi

    nodes, weights = np.polynomial.legendre.leggauss(48)
    arc = np.column_stack([-np.cos(0.6 * nodes), np.sin(0.6 * nodes)])
    side = Side(f"p < {-np.cos(0.6)}", arc, arc, 0.6 * weights)
    conditions = [f"u = where(p > {np.cos(half)}, U, 0)"]
    return Draft(
        "laplace(u) = 0", units.ball([0, 0], 1), conditions, solution, [0.1, 0.3], side, bounds=MEAN_SQUARE
    )


def reflected(
    kernel: Callable[[np.ndarray, np.ndarray], np.ndarray], points: np.ndarray, rate: float
) -> np.ndarray:
    """The alternating sum of kernel(distance, spread) over the images of both ends of [-1, 1]."""
    p, spread = points[:, 0], 2 * np.sqrt(rate * points[:, 1].clip(1e-300))
    return sum((-1) ** k * kernel(2 * k + 1 + end * p, spread) for k in range(IMAGES) for end in (-1, 1))


def quench(rng: np.random.Generator, units: Units) -> Draft:
    """The initial value clashes with the value at the ends."""
    rate = 10 ** rng.uniform(-1.5, 0.3)

    def solution(points: np.ndarray) -> np.ndarray:
        return 1 - reflected(lambda distance, spread: erfc(distance / spread), points, rate)

    equation, conditions = f"u_t = {rate}*L^2/T*u_xx", ["u = U on t == 0", "u = 0"]
    return Draft(equation, units.box([-1], [1]), conditions, solution, [0.6], RIGHT_END, timed=True)


def kink(rng: np.random.Generator, units: Units) -> Draft:
    """Heat from a triangle."""
    rate = 10 ** rng.uniform(-1.5, 0.3)

    def solution(points: np.ndarray) -> np.ndarray:
        p, spread = points[:, 0], 2 * np.sqrt(rate * points[:, 1].clip(1e-300))
        total = 1 - np.abs(p)
        for k in range(-IMAGES, IMAGES + 1):
            z = (np.abs(p - 2 * k) / spread).clip(0, 30)
            total = total - (-1) ** abs(k) * spread * (np.exp(-(z**2)) / np.sqrt(np.pi) - z * erfc(z))
        return total

    equation, conditions = f"u_t = {rate}*L^2/T*u_xx", ["u = U*(1 - abs(p)) on t == 0", "u = 0"]
    return Draft(equation, units.box([-1], [1]), conditions, solution, [0.3], RIGHT_END, timed=True)


def string(rng: np.random.Generator, units: Units) -> Draft:
    """A string let go from rest, for up to three periods: d'Alembert's solution."""
    speed, lean = rng.uniform(1, 12), rng.uniform(0.3, 1.2)

    def shape(p: np.ndarray) -> np.ndarray:
        return np.cos(np.pi * p / 2) * np.exp(lean * np.sin(np.pi * p / 2))

    def solution(points: np.ndarray) -> np.ndarray:
        return (shape(points[:, 0] - speed * points[:, 1]) + shape(points[:, 0] + speed * points[:, 1])) / 2

    conditions = [f"u = U*cos(pi*p/2)*exp({lean}*sin(pi*p/2)) on t == 0", "u_t = 0 on t == 0", "u = 0"]
    equation, domain = f"u_tt = ({speed}*L/T)^2*u_xx", units.box([-1], [1])
    return Draft(equation, domain, conditions, solution, [0.3], RIGHT_END, timed=True, bounds=MEAN_SQUARE)
