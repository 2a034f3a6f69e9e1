"""Integrals and values at points in equations and conditions, against closed forms."""

import numpy as np
import pytest
from scipy.optimize import brentq

import pinnwright as pw

ROD, SQUARE = "box(x=[0, 1])", "box(x=[0, 1], y=[0, 1])"
KIRCHHOFF = brentq(lambda a: a * (1 + a**2 * np.pi**2 / 2) - 1, 0, 1)


@pytest.mark.parametrize(
    ("equation", "domain", "conditions", "exact"),
    [
        ("-u_xx + 12*integral(u) = 4", ROD, ["u = 0"], "x*(1 - x)"),
        ("-u_xx + 8*u(0.5) = 4", ROD, ["u = 0"], "x*(1 - x)"),
        ("-u_xx + mean(u) = 3 + pi^2*cos(pi*x)", ROD, ["u_x = 0"], "3 + cos(pi*x)"),
        ("-u_xx + integral(u, x < 0.3) = 2.036", ROD, ["u = 0"], "x*(1 - x)"),
        ("-u_xx = 360*integral((u - mean(u))^2) - 500*(u - x*(1 - x))", ROD, ["u = 0"], "x*(1 - x)"),
        ("-(1 + integral(u_x^2))*u_xx = pi^2*sin(pi*x)", ROD, ["u = 0"], f"{KIRCHHOFF}*sin(pi*x)"),
        ("u_xx = 0", ROD, ["u(0) = 1", "u(1) = 3*u(0.5)"], "1 - 4*x"),
        ("u_xx = 0", ROD, ["u(0) = 1", "u(1) = integral(u) + 1"], "1 + 2*x"),
        ("u_xx = u", ROD, ["u(0) + u(1) = 1 + exp(1)", "u_x(0) = 1"], "exp(x)"),
        ("-u_xx = exp(x)/integral(exp(x))", ROD, ["u = 0"], "x - (exp(x) - 1)/(exp(1) - 1)"),
        ("-laplace(u) = u(0, 0) + 3", "ball([0, 0], 1)", ["u = 0"], "1 - x^2 - y^2"),
        ("-div((1 + mean(u))*grad(u)) = 6", "ball([0, 0], 1)", ["u = 0"], "1 - x^2 - y^2"),
        (
            "laplace(u) = 0",
            SQUARE,
            [
                "u = 1 on x == 0",
                "dn(u) = 5 - 5*boundary_integral(u, x == 1 and y < 0.3) on x == 1",
                "dn(u) = 0 elsewhere",
            ],
            "1 + 1.4*x",
        ),
    ],
)
def test_a_steady_problem(equation, domain, conditions, exact):
    report = pw.solve(pw.Problem(equation, domain, conditions, exact=exact), tol=1e-7).report
    assert report.verdict == "solved" and report.true_error < 1e-7


@pytest.mark.parametrize(
    ("equation", "conditions", "exact"),
    [
        (
            "u_t = u_xx - t*mean(u)",
            ["u_x = 0", "u = 1 + cos(pi*x) on t == 0"],
            "exp(-t^2/2) + exp(-pi^2*t)*cos(pi*x)",
        ),
        ("u_t = u_xx + u*(1 - integral(u))", ["u_x = 0", "u = 0.5 on t == 0"], "1/(1 + exp(-t))"),
        ("u_t = u_xx", ["u(1, t) = u(0, t) + 1", "u_x(0, t) = 0", "u = x^2 on t == 0"], "x^2 + 2*t"),
    ],
)
def test_in_time_they_are_taken_at_the_present_moment(equation, conditions, exact):
    report = pw.solve(pw.Problem(equation, ROD, conditions, time=[0, 1], exact=exact), tol=1e-6).report
    assert report.verdict == "solved" and report.true_error < 1e-6


def test_a_number_beside_an_integral_has_a_sensitivity():
    ask = {"slope": "sensitivity(u(0.5), a)"}
    problem = pw.Problem("-u_xx + a*integral(u) = 4", ROD, ["u = 0"], let={"a": 12}, ask=ask)
    found = pw.solve(problem).report.answers["slope"]
    assert abs(found.value + 1 / 96) <= found.error < 1e-6


@pytest.mark.parametrize(
    ("equation", "keys", "cause"),
    [
        ("-u_xx = maximum(u)", {}, "only in a question"),
        ("-u_xx = u(2)", {}, "outside the domain"),
        ("-u_xx = integral(u_xx)", {}, "no other derivative"),
        ("u_t = u_xx + u(0.5, 0.1)", {"time": [0, 1]}, "present moment"),
        ("u_t = u_xx + diff(integral(u), t)", {"time": [0, 1]}, "cannot be differentiated"),
        ("-laplace(u) = u(x=0)", {"domain": SQUARE}, "every coordinate"),
        ("-u_xx + mean(u) = E*u", {"eigen": {"value": "E"}}, "cannot take an integral"),
    ],
)
def test_what_is_refused(equation, keys, cause):
    conditions = ["u = 0", *["u = 0 on t == 0"] * ("time" in keys)]
    with pytest.raises(pw.ProblemError, match=cause):
        pw.Problem(equation, **{"domain": ROD, "conditions": conditions} | keys)
