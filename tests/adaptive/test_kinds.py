"""One or more problems of each kind that the default method has units for, against closed forms."""

import numpy as np
import pytest
from scipy import special

import pinnwright as pw

SQUARE = "box(x=[0, 1], y=[0, 1])"
ROD = "box(x=[0, 1])"
N = np.arange(1, 200001)
ODD = 2 * N[:400] - 1


def case(name, equation, domain, conditions, answers=None, tol=1e-6, **keys):
    return pytest.param((equation, domain, conditions), keys, answers or {}, tol, id=name)


def heated_square(x, y, t):
    """u_t = laplace(u) from u = 1, with cold sides: the product of two rods."""
    rod = [
        np.sum(4 / np.pi / ODD * np.sin(np.pi * ODD * s) * np.exp(-((np.pi * ODD) ** 2) * t)) for s in (x, y)
    ]
    return rod[0] * rod[1]


def gaussian_potential(r, s):
    """-laplace of this is a Gaussian of unit mass in the plane."""
    return -(np.log(r) + special.exp1((r / s) ** 2) / 2) / (2 * np.pi)


STEADY = [
    case(
        "a micrometre far from the origin",
        "-laplace(u) = 2e12*pi^2*g",
        "box(x=[1, 1.000001], y=[-2, -1.999999])",
        ["u = 0"],
        let={"g": "sin(pi*(x - 1)/1e-6)*sin(pi*(y + 2)/1e-6)"},
        exact="g",
        tol=1e-7,
    ),
    case(
        "oblique and Robin conditions on a union",
        "-div(K@grad(u)) + u_x = -div(K@grad(g)) + diff(g, x)",
        "box(x=[0, 2], y=[0, 1]) | ball([2, 0.5], 0.5)",
        [
            "u = g on x == 0",
            "u_y + u_x/3 = diff(g, y) + diff(g, x)/3 on y == 1",
            "dn(u) + u = dn(g) + g elsewhere",
        ],
        let={"K": "[[2 + y, 0.5], [0.5, 1]]", "g": "cos(x)*exp(y)"},
        exact="g",
        tol=1e-8,
    ),
    case(
        "an axis needs no condition",
        "u_rr + u_r/r + u_zz = 0",
        "box(r=[0, 1], z=[0, 2])",
        ["u = g on r == 1 or z == 0 or z == 2"],
        let={"g": "1/sqrt(r^2 + (z + 1)^2)"},
        exact="g",
        tol=1e-8,
    ),
    case(
        "a corner with reaction",
        "laplace(u) = 4*u",
        "ball([0, 0], 1) - box(x=[0, 2], y=[-2, 0])",
        ["u = 0 on x == 0 or y == 0", "u = sin(2*(atan2(-x - y, y - x) + 3*pi/4)/3) elsewhere"],
        {"u(-0.3, 0.3)": special.iv(2 / 3, 2 * np.sqrt(0.18)) / special.iv(2 / 3, 2)},
        tol=1e-8,
    ),
    case(
        "a corner of an anisotropic material",
        "u_xx + 9*u_yy = 0",
        "polygon([[0, 0], [1, 0], [1, 2], [-1, 2], [-1, -3], [0, -3]])",
        ["u = 0 on (y == 0 and x > 0) or (x == 0 and y < 0)", "u = g elsewhere"],
        let={"g": "(x^2 + y^2/9)^(1/3)*sin(2*(atan2(-x - y/3, y/3 - x) + 3*pi/4)/3)"},
        exact="g",
        tol=1e-8,
    ),
    case(
        "data that jump on a circle",
        "laplace(u) = 0",
        "ball([0, 0], 0.02)",
        ["u = 80 on y > 0", "u = 20 elsewhere"],
        {"u(0, 0.01)": 50 + 120 / np.pi * np.arctan(0.5)},
        tol=1e-9,
    ),
    case(
        "a condition that changes type along a side",
        "laplace(u) = 0",
        "box(x=[-3, 2], y=[0, 2])",
        ["u = 0 on y == 0 and x > 0", "dn(u) = 0 on y == 0 and x < 0", "u = g elsewhere"],
        let={"g": "(x^2 + y^2)^0.25*sin(atan2(y, x)/2)"},
        exact="g",
        tol=1e-8,
    ),
    case(
        "a narrow heater on the boundary",
        "laplace(u) = 0",
        SQUARE,
        ["u = exp(-((x - 0.37)/0.002)^2) on y == 0", "u = 0 elsewhere"],
        {
            "u(0.5, 0.5)": np.sum(
                2
                * 0.002
                * np.sqrt(np.pi)
                * np.exp(-((0.001 * np.pi * N[:60]) ** 2))
                * np.sin(0.37 * np.pi * N[:60])
                * np.sin(np.pi * N[:60] / 2)
                / (2 * np.cosh(np.pi * N[:60] / 2))
            )
        },
        tol=1e-5,
    ),
    case(
        "a narrow source",
        "-laplace(u) = exp(-((x - 12)^2 + (y - 5)^2)/0.02^2)/(pi*0.02^2)",
        "box(x=[0, 30], y=[0, 20])",
        ["u = -log((x - 12)^2 + (y - 5)^2)/(4*pi)"],
        {"u(12.01, 5)": gaussian_potential(0.01, 0.02), "u(20, 5)": gaussian_potential(8, 0.02)},
    ),
    case(
        "a small hole",
        "laplace(u) = 0",
        "ball([0, 0], 1) - wire",
        ["u = 1 on wire", "u = 0 elsewhere"],
        {"boundary_integral(dn(u), wire)": 2 * np.pi / np.arccosh((1 + 1e-8 - 0.25) / 2e-4)},
        let={"wire": "ball([0.3, 0.4], 1e-4)"},
        tol=1e-8,
    ),
    case(
        "a square hole",
        "laplace(u) = 0",
        "box(x=[-2, 2], y=[-2, 2]) - core",
        ["u = 1 on core", "u = 0 elsewhere"],
        {"boundary_integral(dn(u), core)": 10.2340925693681},  # Bowman's square coaxial line
        let={"core": "box(x=[-1, 1], y=[-1, 1])"},
    ),
    case(
        "an oblique front",
        "laplace(u) = laplace(g)",
        SQUARE,
        ["u = g"],
        let={"g": "tanh((x + 0.4*y - 0.7)/0.01)"},
        exact="g",
        tol=1e-5,
    ),
    case(
        "a circular front",
        "laplace(u) = laplace(g)",
        SQUARE,
        ["u = g"],
        let={"g": "atan(60*(sqrt((x + 0.05)^2 + (y + 0.05)^2) - 0.7))"},
        exact="g",
        tol=1e-4,
    ),
    case(
        "a wavy front",
        "laplace(u) = laplace(g)",
        SQUARE,
        ["u = g"],
        let={"g": "tanh((y - 0.5 - 0.2*sin(4*x))/0.04)"},
        exact="g",
        tol=1e-2,
    ),
    case(
        "a reaction layer round a disc",
        "laplace(u) = 4e4*u",
        "ball([0, 0], 1)",
        ["u = 1"],
        {"u(0, 0.99)": special.i0e(198) / special.i0e(200) * np.exp(-2)},
    ),
    case(
        "a thin outflow layer",
        "-1e-6*u_xx + u_x = 1",
        ROD,
        ["u(0) = 0", "u(1) = 0"],
        {"u(0.999999)": 0.999999 - np.exp((0.999999 - 1) * 1e6), "u(0.3)": 0.3},
    ),
    case(
        "three materials in a wall",
        "diff(k*u_x, x) = 0",
        "box(x=[0, 0.3])",
        ["k*dn(u) = 25*(-5 - u) on x == 0", "u = 20 elsewhere"],
        {"k(0.1)*u_x(0.1)": 25 / (1 / 25 + 0.2 / 0.7 + 0.099 / 0.035 + 0.001 / 50)},
        let={"k": "where(x < 0.2, 0.7, where(x < 0.299, 0.035, 50))"},
        tol=1e-9,
    ),
    case(
        "an elliptical inclusion",
        "div(where(x^2/4 + y^2 < 1, 0.1, 1)*grad(u)) = -2.5",
        "ellipse([0, 0], [4, 2])",
        ["u = 0"],
        {"u(0, 0)": 3 + 10},
        tol=1e-8,
    ),
    case(
        "a wavy interface",
        "div(k*grad(u)) = laplace(s)",
        SQUARE,
        ["u = s/k"],
        let={"s": "y - 0.5 - 0.1*sin(5*x)", "k": "where(s < 0, 1, 20)"},
        exact="s/k",
    ),
    case(
        "a chequerboard",  # Keller: its conductance is the geometric mean
        "div(k*grad(u)) = 0",
        "box(x=[-1, 1], y=[-1, 1])",
        ["u = 0 on x == -1", "u = 1 on x == 1", "dn(u) = 0 elsewhere"],
        {"boundary_integral(k*dn(u), x == 1)": 3.0},
        let={"k": "where((x < 0 and y < 0) or (x > 0 and y > 0), 9, 1)"},
    ),
    case(
        "a heater in a patch",
        "-laplace(u) = where(inside(ball([0, 0], 0.2)), 1, 0)",
        "ball([0, 0], 1)",
        ["u = 0"],
        {"u(0, 0)": 0.01 - 0.02 * np.log(0.2)},
        tol=1e-8,
    ),
    case(
        "a spherical cavity",
        "laplace(u) = 0",
        "cube(dim=3, side=[-1, 1]) - ball([0.2, 0, 0.1], 0.3)",
        ["u = g"],
        let={"g": "1/norm(X - [0.25, 0, 0.1])"},
        exact="g",
        tol=1e-4,
    ),
    case(
        "a box with one hot face",  # the six such problems add up to u = 1
        "laplace(u) = 0",
        "cube(dim=3, side=[0, 0.1])",
        ["u = 60 on z == 0.1", "u = 0 elsewhere"],
        {"u(X=0.05)": 10.0},
        tol=1e-2,
    ),
    case(
        "two materials in space",
        "div(where(z < 0.3, 5, 1)*grad(u)) = 0",
        "cube(dim=3)",
        ["u = 0 on z == 0", "u = 1 on z == 1", "dn(u) = 0 elsewhere"],
        {"u(0.2, 0.6, 0.3)": 0.06 / 0.76},
    ),
]

IN_TIME = [
    case(
        "a quenched steel sphere",
        "u_t = 1.2e-5*(u_rr + 2*u_r/r)",
        "box(r=[0, 0.05])",
        ["u = 800 on t == 0", "u = 20 on r == 0.05"],
        {
            "u(0, 30)": 20
            + 1560 * np.sum(-((-1.0) ** N[:50]) * np.exp(-((np.pi * N[:50]) ** 2) * 1.2e-5 * 30 / 0.05**2))
        },
        time=[0, 120],
    ),
    case(
        "a fast transient in a long span",
        "u_t = u_xx",
        ROD,
        ["u(x, 0) = 0", "u(0, t) = 1", "u(1, t) = 1"],
        {"u(0.5, 0.01)": 1 - heated_square(0.5, 0.5, 0.01) ** 0.5, "u(0.5, 1e5)": 1.0},
        time=[0, 1e5],
    ),
    case(
        "a hot slab that spreads",
        "u_t = u_xx",
        "box(x=[-8, 8])",
        ["u = where(abs(x) < 1, 1, 0) on t == 0", "u = 0"],
        {"u(0.8, 0.1)": (special.erf(0.2 / np.sqrt(0.4)) + special.erf(1.8 / np.sqrt(0.4))) / 2},
        time=[0, 1],
    ),
    case(
        "a heater that is switched off",
        "u_t = u_xx",
        "box(x=[0, 10])",
        ["u = 0 on t == 0", "dn(u) = where(t < 0.3, 1, 0) on x == 0", "u = 0 elsewhere"],
        {"u(0, 0.7)": 2 * (np.sqrt(0.7) - np.sqrt(0.4)) / np.sqrt(np.pi)},
        time=[0, 1],
    ),
    case(
        "two bodies put in contact",  # the interface takes the mean weighted by effusivity
        "where(x < 0, 4, 1)*u_t = diff(where(x < 0, 9, 1)*u_x, x)",
        "box(x=[-12, 8])",
        ["u = where(x < 0, 70, 0) on t == 0", "dn(u) = 0"],
        {"u(0, 0.5)": 60.0},
        time=[0, 1],
    ),
    case(
        "a cooling square",
        "u_t = laplace(u)",
        SQUARE,
        ["u = 1 on t == 0", "u = 0"],
        {"u(0.3, 0.5, 0.02)": heated_square(0.3, 0.5, 0.02)},
        time=[0, 0.1],
        tol=1e-3,
    ),
    case(
        "a quenched cylinder",
        "u_t = laplace(u)",
        "ball([0, 0], 1)",
        ["u = 1 on t == 0", "u = 0"],
        {"u(0, 0, 0.1)": sum(2 * np.exp(-0.1 * z**2) / (z * special.j1(z)) for z in special.jn_zeros(0, 20))},
        time=[0, 0.2],
        tol=1e-3,
    ),
    case(
        "growth",
        "u_t = u_xx + 14*u",
        ROD,
        ["u = sin(pi*x) on t == 0", "u = 0"],
        time=[0, 4],
        exact="sin(pi*x)*exp((14 - pi^2)*t)",
    ),
    case(
        "a pulse carried by a stream",
        "u_t + u_x = 0.002*u_xx",
        "box(x=[-0.5, 2])",
        ["u = g on t == 0", "u = g"],
        let={"g": "exp(-(x - t)^2/(0.01 + 0.008*t))/sqrt(1 + 0.8*t)"},
        time=[0, 1],
        exact="g",
        tol=1e-4,
    ),
    case(
        "a plucked string",
        "u_tt = 200^2*u_xx",
        "box(x=[0, 0.6])",
        ["u = min(x/0.2, (0.6 - x)/0.4) on t == 0", "u_t = 0 on t == 0", "u = 0"],
        {"u(0.4, 0.009)": -1.0, "u(0.2, 0.0005)": 0.625},
        time=[0, 0.01],
    ),
    case(
        "a damped string",
        "u_tt + 0.4*u_t = u_xx",
        ROD,
        ["u = 0 on t == 0", "u_t = sin(pi*x) on t == 0", "u = 0"],
        let={"w": "sqrt(pi^2 - 0.04)"},
        time=[0, 20],
        exact="sin(pi*x)*exp(-0.2*t)*sin(w*t)/w",
    ),
    case(
        "a drum",
        "u_tt = laplace(u)",
        SQUARE,
        ["u = sin(pi*x)*sin(pi*y) on t == 0", "u_t = 0 on t == 0", "u = 0"],
        time=[0, 1.5],
        exact="sin(pi*x)*sin(pi*y)*cos(sqrt(2)*pi*t)",
        tol=1e-5,
    ),
]


@pytest.mark.parametrize(("text", "keys", "answers", "tol"), STEADY + IN_TIME)
def test_solved_and_right(text, keys, answers, tol):
    solution = pw.solve(pw.Problem(*text, **keys), tol=tol, max_seconds=300)
    report = solution.report
    assert report.verdict == "solved"
    assert answers or report.true_error is not None
    if report.true_error is not None:
        assert report.true_error <= min(tol, 3 * report.error_estimate + 1e-13)
    for question, right in answers.items():
        found = solution.ask(question)
        assert abs(found.value - right) <= found.error + 1e-11 * abs(right)
        assert found.error <= 3000 * tol * max(abs(right), 1)
