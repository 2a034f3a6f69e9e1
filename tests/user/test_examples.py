"""Each shipped problem is solved, and its answers hold against closed forms or published values."""

import numpy as np
import pytest
from numpy import arccosh, cosh, exp, log, pi, sin, sinh, sqrt, tanh
from scipy.optimize import brentq
from scipy.special import jn_zeros, ndtr

import pinnwright as pw
from pinnwright.cli.commands import EXAMPLES

ODD, WHOLE = np.arange(1.0, 20_000, 2), np.arange(1.0, 60)


def torsion():
    """Saint-Venant's series."""
    n = ODD[:20]
    return {
        "rigidity": 1 / 3 - 64 / pi**5 * np.sum(tanh(ODD * pi / 2) / ODD**5),
        "peak": 1 / 4 - 8 / pi**3 * np.sum(sin(n * pi / 2) / n**3 / cosh(n * pi / 2)),
    }


def capacitor():
    """Two line charges at points that are mirror images in both circles."""
    near, far = np.sort(np.roots([0.5, -(1 + 0.5**2 - 0.25**2), 0.5]))
    charge = 1 / arccosh((1 + 0.25**2 - 0.5**2) / 0.5)
    return {
        "capacitance": 2 * pi * charge,
        "strongest_field": charge * (1 / (0.75 - near) + 1 / (far - 0.75)),
    }


def fin():
    m = sqrt(250 * 0.11 / (20 * 6e-4))
    return {
        "tip": 1200 - 900 / cosh(0.05 * m),
        "base_heat": 20 * 6e-4 * 900 * m * tanh(0.05 * m),
        "above_900_from": 0.05 - arccosh(cosh(0.05 * m) / 3) / m,
    }


def rod():
    def middle(t):
        return 50 - 200 / pi * np.sum(sin(WHOLE * pi / 2) / WHOLE * exp(-((WHOLE * pi) ** 2) * t))

    return {"middle": middle(0.1), "time_to_40": brentq(lambda t: middle(t) - 40, 0.1, 0.3, xtol=1e-15)}


def option():
    """Black and Scholes's formula, on a half-line; cutting it at S = 150 changes the ninth digit."""
    d = (log(50 / 50) + 0.05 + 0.2**2 / 2) / 0.2
    return {"price": (50 * ndtr(d) - 50 * exp(-0.05) * ndtr(d - 0.2), 2e-8), "delta": (ndtr(d), 2e-8)}


TRUTH = {  # a pair is a value and how well it is known
    "ball": {"hottest": 32 / 27, "heat_out": 8 * pi},
    "capacitor": capacitor(),
    "drum": {"lowest": jn_zeros(0, 1)[0], "overtone": jn_zeros(1, 1)[0] / jn_zeros(0, 1)[0]},
    "fin": fin(),
    "front": {"arrival": 30 * sqrt(2)},
    "inclusion": {"field_inside": 2 / 11},
    "lshape": {"near_corner": (1.02679192610, 1e-10)},  # Gopal and Trefethen
    "option": option(),
    "plate": {"edge": (18.25375654, 1e-8), "heat_in": (10287.95, 0.01)},  # NAFEMS gives 18.3
    "rod": rod(),
    "sphere": {"average": sinh(1)},
    "step": {"outflow": 0.5},
    "strip": {"concentration": (4.348, 2e-3)},  # Howland's, as Isida refined it
    "string": {"energy": 5 * pi**2},
    "torsion": torsion(),
}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.stem)
def test_example(path):
    report = pw.solve(pw.Problem.from_file(path)).report
    assert report.verdict == "solved" and (report.true_error or 0) <= report.tol
    assert report.answers.keys() == TRUTH[path.stem].keys()
    for name, answer in report.answers.items():
        truth, known_to = np.append(TRUTH[path.stem][name], 0)[:2]
        assert abs(answer.value - truth) <= answer.error + known_to + 1e-14 * abs(truth), name
        assert answer.error <= 1e4 * report.tol * abs(truth), name
