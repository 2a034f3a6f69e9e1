"""Nonlinear equations, systems and plates, with classical solutions."""

from __future__ import annotations

import numpy as np
from scipy.special import erfc

from manufactured.case import Draft, Units, end_point, segment
from manufactured.domains import random_domain

RIGHT_END = end_point("p == 1", 1, 1)
FOLD = 0.8784576797812903  # the largest load of Bratu's problem on [-1, 1]
FOLD_ANGLE = 1.1996786402577337
WILLIAMS = 0.5444837367824639  # the lowest power of a free re-entrant right angle


def _elastic(poisson: float) -> dict[str, str]:
    """Plane stress, with a modulus of 1 in reference units."""
    return {
        "V": "[u, v]",
        "strain": "L/U*(grad(V) + transpose(grad(V)))/2",
        "stress": f"(strain + {poisson / (1 - poisson)}*L/U*div(V)*identity)/{1 + poisson}",
    }


def bratu(rng: np.random.Generator, units: Units) -> Draft:
    """Either branch, from far off to within 0.01% of the fold. The upper one needs a guess."""
    angle = FOLD_ANGLE + rng.choice([-1, 1.5]) * 10 ** rng.uniform(-2, 0)
    height = 2 * np.log(np.cosh(angle))
    return Draft(
        f"L^2*u_xx + {2 * angle**2 / np.cosh(angle) ** 2}*U*exp(u/U) = 0",
        units.box([-1], [1]),
        ["u = 0"],
        lambda points: height - 2 * np.log(np.cosh(angle * points[:, 0])),
        [0.13],
        RIGHT_END,
        bounds=(),
        guess=f"{1.3 * height}*U*(1 - p^2)" if angle > FOLD_ANGLE else None,
        known_to=1e-15 / abs(angle - FOLD_ANGLE),
        digits=8,
    )


def hot_conductor(rng: np.random.Generator, units: Units) -> Draft:
    """A conductivity of exp(u), whose integral is harmonic."""
    domain, rate, contrast = random_domain(rng, units, 2), rng.uniform(0.3, 1.2), 10 ** rng.uniform(-1.5, 0)
    level = (1 + contrast) * np.exp(1.6 * rate)
    return Draft(
        "div(exp(u/U)*grad(u)) = 0",
        domain.text,
        [f"u = U*log({level} + exp({rate}*p)*cos({rate}*q))"],
        lambda points: np.log(level + np.exp(rate * points[:, 0]) * np.cos(rate * points[:, 1])),
        domain.probe,
        domain.side,
        let=domain.let,
        bounds=(),
        digits=7,
    )


def front(rng: np.random.Generator, units: Units) -> Draft:
    """Burgers' shock, or Nagumo's front, on its way across."""
    width, speed = 10 ** rng.uniform(-1.3, -0.3), rng.uniform(-0.8, 0.8)
    shape = f"tanh((p - {speed}*s)/{width})"
    equation = f"T*u_t + L*(u/U + {speed})*u_x = {width / 2}*L^2*u_xx"
    if rng.random() < 0.5:
        equation = f"T*u_t = {width}*L^2*u_xx + (2*u/U + {speed})*(U - u^2/U)/{width}"
    return Draft(
        equation,
        units.box([-1], [1]),
        [f"u = -U*{shape} on t == 0", f"u = -U*{shape}"],
        lambda points: -np.tanh((points[:, 0] - speed * points[:, 1]) / width),
        [0.13],
        None,
        timed=True,
        bounds=(),
        digits=5,
    )


def oscillators(rng: np.random.Generator, units: Units) -> Draft:
    """A plane wave of a λ-ω system on a ring: two species that chase each other."""
    diffusion, turning = rng.uniform(0.002, 0.02), rng.uniform(1, 8)
    radius = np.sqrt(1 - diffusion * np.pi**2)

    def wave(points: np.ndarray) -> np.ndarray:
        return radius * np.exp(1j * (np.pi * points[:, 0] + turning * radius**2 * points[:, 1]))

    return Draft(
        [
            f"T*u_t = {diffusion}*L^2*u_xx + (1 - square)*u - {turning}*square*v",
            f"T*v_t = {diffusion}*L^2*v_xx + (1 - square)*v + {turning}*square*u",
        ],
        units.box([-1], [1]),
        [f"[u, v] = {radius}*U*[cos(pi*p), sin(pi*p)] on t == 0", "periodic(x)"],
        lambda points: wave(points).real,
        [0.13],
        None,
        let={"square": "(u^2 + v^2)/U^2"},
        timed=True,
        bounds=(),
        others={"v": lambda points: wave(points).imag},
        line=None,
        digits=6,
    )


def consolidation(rng: np.random.Generator, units: Units) -> Draft:
    """A wet soil that drains through one side under a sudden load, while a rising shear deforms it."""
    rate, shear = 10 ** rng.uniform(-1.5, -0.5), rng.uniform(0.02, 0.1)
    depth = f"2*sqrt({rate}*s)"
    settled = f"((1 - p)*erfc((1 - p)/({depth})) - {depth}*exp(-((1 - p)/({depth}))^2)/sqrt(pi))"

    def fields(points: np.ndarray) -> list[np.ndarray]:
        p, q, s = points.T
        drained, sheared = 2 * np.sqrt(rate * s), shear * s * np.exp(p + 1j * q)
        wet = erfc((1 - p) / drained)
        settlement = (1 - p) * wet - drained * np.exp(-(((1 - p) / drained) ** 2)) / np.sqrt(np.pi)
        return [settlement + sheared.real, -sheared.imag, 1 - wet]

    return Draft(
        ["div(stress) = 0", f"T*diff(div(V), t) = {rate}*L*laplace(w)"],
        units.box([-1, -1], [1, 1]),
        [
            "V = 0 on t == 0",
            "stress @ normal = [-1, 0] + W on p == 1",
            f"V = U*(W + [{settled}, 0]) on p == -1",
            f"stress @ normal = [W[1], -W[0] - erf((1 - p)/({depth}))]*q on abs(q) == 1",
            "w = 0 on p == 1",
            f"w = U*erf(2/({depth})) on p == -1",
            "dn(w) = 0 on abs(q) == 1",
        ],
        lambda points: fields(points)[0],
        [0.8, 0.3],
        None,
        let={
            "V": "[u, v]",
            "W": f"{shear}*s*exp(p)*[cos(q), -sin(q)]",
            "stress": "(L*(grad(V) + transpose(grad(V)))/2 - w*identity)/U",
        },
        timed=True,
        bounds=(),
        others={"v": lambda points: fields(points)[1], "w": lambda points: fields(points)[2]},
        digits=3,
    )


def cantilever(rng: np.random.Generator, units: Units) -> Draft:
    """Timoshenko's beam under a shear at its end, and Flamant's load near its tip, which no polynomial follows."""
    half, poisson = 10 ** rng.uniform(-1.5, -0.4), rng.uniform(0, 0.45)
    shear, force = 1 / (2 + 2 * poisson), half**3 * rng.uniform(0.5, 3)
    kappa, pole = (3 - poisson) / (1 + poisson), 1 + half * 10 ** rng.uniform(-1, 0)
    # Kelvin's point force across the beam, a little beyond the tip.
    kelvin = f"{force / (2 * np.pi * shear * (1 + kappa))}*[a*q/rr, q^2/rr - {kappa / 2}*log(rr)]"
    beam = (
        f"[q*((12 - 3*b)*b + {2 + poisson}*(q^2 - {half**2})), "
        f"-({3 * poisson}*q^2*(2 - b) + {(4 + 5 * poisson) * half**2}*b + (6 - b)*b^2)]/16"
    )

    def moved(points: np.ndarray) -> np.ndarray:
        a, b, q = points[:, 0] - pole, points[:, 0] + 1, points[:, 1]
        rr = a**2 + q**2
        along = q * ((12 - 3 * b) * b + (2 + poisson) * (q**2 - half**2))
        down = 3 * poisson * q**2 * (2 - b) + (4 + 5 * poisson) * half**2 * b + (6 - b) * b**2
        point = np.array([a * q / rr, q**2 / rr - kappa / 2 * np.log(rr)])
        return np.array([along, -down]) / 16 + force / (2 * np.pi * shear * (1 + kappa)) * point

    known = {"a": f"p - {pole}", "b": "p + 1", "rr": "a^2 + q^2", "W": f"{beam} + {kelvin}"}
    known["load"] = (
        f"L*(grad(W) + transpose(grad(W)) + {2 * poisson / (1 - poisson)}*div(W)*identity)*{shear}"
    )
    return Draft(
        "div(stress) = 0",
        units.box([-1, -half], [1, half]),
        ["V = U*W on p == -1", "stress @ normal = load @ normal elsewhere"],
        lambda points: moved(points)[0],
        [0.3, 0.6 * half],
        None,
        let=_elastic(poisson) | known,
        bounds=(),
        others={"v": lambda points: moved(points)[1]},
        digits=5,
    )


def notch(rng: np.random.Generator, units: Units) -> Draft:
    """Williams' opening of a re-entrant corner whose two faces are free."""
    poisson, lam = rng.uniform(0, 0.45), WILLIAMS
    kappa, wide = (3 - poisson) / (1 + poisson), 0.75 * np.pi
    ratio = -np.cos((lam - 1) * wide) / np.cos((lam + 1) * wide)
    first, second = kappa - ratio * (lam + 1), kappa + ratio * (lam + 1)

    def moved(points: np.ndarray) -> np.ndarray:
        z = points[:, 0] + 1j * points[:, 1]
        along = first * np.cos(lam * np.angle(z)) - lam * np.cos((lam - 2) * np.angle(z))
        across = second * np.sin(lam * np.angle(z)) + lam * np.sin((lam - 2) * np.angle(z))
        return np.abs(z) ** lam * np.array([along, across])

    given = (
        f"U*(p^2 + q^2)^{lam / 2}*[{first}*cos({lam}*angle) - {lam}*cos({lam - 2}*angle), "
        f"{second}*sin({lam}*angle) + {lam}*sin({lam - 2}*angle)]"
    )
    return Draft(
        "div(stress) = 0",
        units.polygon([[0, 0], [-0.7, -0.7], [0, -1.4], [1.4, 0], [0, 1.4], [-0.7, 0.7]]),
        ["stress @ normal = 0 on abs(q) == -p", f"V = {given} elsewhere"],
        lambda points: moved(points)[0],
        [0.4, 0.1],
        None,
        let=_elastic(poisson) | {"angle": "atan2(q, p)"},
        bounds=(),
        others={"v": lambda points: moved(points)[1]},
        landmarks=[[1e-3, 1e-3]],
        digits=5,
    )


def wake(rng: np.random.Generator, units: Units) -> Draft:
    """Kovasznay's flow behind a grid."""
    reynolds = 10 ** rng.uniform(0.7, 1.8)
    rate = reynolds / 2 - np.sqrt(reynolds**2 / 4 + np.pi**2)
    mean = np.sinh(2 * rate) / (2 * rate)
    return Draft(
        [f"grad(V) @ V/U + grad(P) = L*laplace(V)/{reynolds}", "div(V) = 0"],
        units.box([-1, -1], [1, 1]),
        [f"V = U*[1 - exp({rate}*p)*cos(pi*q), {rate / np.pi}*exp({rate}*p)*sin(pi*q)]"],
        lambda points: 1 - np.exp(rate * points[:, 0]) * np.cos(np.pi * points[:, 1]),
        [0.13, -0.21],
        segment("p == 1", [1, -1], [1, 1]),
        let={"V": "[u, v]"},
        bounds=(),
        others={
            "v": lambda points: rate / np.pi * np.exp(rate * points[:, 0]) * np.sin(np.pi * points[:, 1]),
            "P": lambda points: (mean - np.exp(2 * rate * points[:, 0])) / 2,
        },
        digits=7,
    )


def loaded_plate(rng: np.random.Generator, units: Units) -> Draft:
    """Lévy's series for a uniform load. The two ends are simply supported, and the sides are too or are clamped."""
    half, is_clamped = 10 ** rng.uniform(-0.3, 0.4), rng.random() < 0.5
    k = np.pi / 2 * np.arange(1, 800, 2)[:, None]
    edge, slope = k * half, np.tanh(k * half)
    second = slope / (slope + edge * (1 - slope**2)) if is_clamped else 0.5

    def solution(points: np.ndarray) -> np.ndarray:
        z = k * np.abs(points[:, 1])
        rising, falling = np.exp(z - edge) / (1 + np.exp(-2 * edge)), np.exp(-2 * z)
        shape = 1 - rising * ((1 + second * edge * slope) * (1 + falling) - second * z * (1 - falling))
        return (2 / k**5 * shape * np.sin(k * (points[:, 0] + 1))).sum(axis=0)

    sides = "dn(u) = 0" if is_clamped else "u_yy = 0"
    return Draft(
        "L^4*laplace(laplace(u)) = U",
        units.box([-1, -half], [1, half]),
        ["u = 0", "u_xx = 0 on abs(p) == 1", f"{sides} on abs(q) == {half}"],
        solution,
        [0.13, -0.21],
        None,
        bounds=(),
        known_to=1e-11,
        digits=6,
    )


def runaway(rng: np.random.Generator, units: Units) -> Draft:
    """No solution: a load past the fold, or a span past the time of a blow-up."""
    excess = 1 + 10 ** rng.uniform(-4, 0)
    if rng.random() < 0.6:
        equation = f"L^2*u_xx + {FOLD * excess}*U*exp(u/U) = 0"
        return Draft(equation, units.box([-1], [1]), ["u = 0"], None, [0.0], None, bounds=())
    conditions = [f"u = {excess}*U on t == 0", "dn(u) = 0"]
    return Draft(
        "T*u_t = L^2*u_xx + u^2/U", units.box([-1], [1]), conditions, None, [0.0], None, timed=True, bounds=()
    )
