"""What starts far under the tolerance, or lies between the points, must still be found."""

import numpy as np
import pytest
from scipy.optimize import brentq

import pinnwright as pw

ROD = "box(x=[0, 1])"


def answer(equation, domain, conditions, question, end):
    problem = pw.Problem(equation, domain, conditions, time=[0, end], ask={"it": question})
    report = pw.solve(problem, tol=1e-3).report
    assert report.verdict == "solved"
    return report.answers["it"]


def test_growth_through_a_mean_is_followed():
    equation = "u_t = u_xx + 3000*(mean(u) - 1)*(2 - mean(u))"
    found = answer(equation, ROD, ["u_x = 0", "u = 1 + 1e-9 on t == 0"], "u(0.5, 1)", 1)
    assert abs(found.value - 2) <= found.error < 0.05


@pytest.mark.parametrize(
    ("source", "jumps"),
    [(" + 40*delta(x - 0.5)*(u - 1)", []), ("", ["jump(dn(u)) = -40*(u - 1) on x == 0.5"])],
)
def test_growth_that_a_sheet_feeds_is_followed(source, jumps):
    k = brentq(lambda k: 2 * k * np.tanh(k / 2) - 40, 1, 100)
    start = f"u = 1 + 1e-9*cosh({k}*(0.5 - abs(x - 0.5)))/{np.cosh(k / 2)} on t == 0"
    found = answer("u_t = u_xx" + source, ROD, ["u_x = 0", start, *jumps], "u(0.5, 0.05)", 0.05)
    assert abs(found.value - 1 - 1e-9 * np.exp(0.05 * k**2)) <= found.error < 0.7


def test_a_spike_in_a_velocity_is_not_stepped_over():
    equation = "u_tt = 1/(1 + 1e3*exp(-((u_t - 0.5)/1e-3)^2)/sqrt(pi))"
    found = answer(equation, None, ["u = 0 on t == 0", "u_t = 0 on t == 0"], "u_t(2)", 2)
    assert abs(found.value - 1) <= found.error < 0.2


@pytest.mark.filterwarnings("ignore::pinnwright.AccuracyWarning")
def test_an_electrode_that_the_cells_cannot_see_is_named():
    conditions = ["u = 1 on y == 0 and abs(x - 0.3) < 1e-9", "u = 0 on y == 1", "dn(u) = 0 elsewhere"]
    report = pw.solve(pw.Problem("laplace(u) = 0", "box(x=[0, 1], y=[0, 1])", conditions), tol=1e-3).report
    assert report.verdict == "inaccurate" and "too small for the cells" in report.message


@pytest.mark.parametrize("domain", [None, "box(x=[0, 1])"])
def test_a_population_that_dies_back_grows_again(domain):
    """Its rate integrates to zero, so it ends as it began, after falling to 5e-11."""
    equation = "u_t = " + "u_xx + " * bool(domain) + "(t - 7)*u*(1 - u/2)"
    problem = pw.Problem(equation, domain, ["u = 1 on t == 0"] + ["dn(u) = 0"] * bool(domain), time=[0, 14])
    answer = pw.solve(problem, tol=1e-3).ask("u(0.5, 14)" if domain else "u(14)")
    assert abs(answer.value - 1) < answer.error < 0.01


def test_a_small_swing_about_an_offset_is_not_damped():
    problem = pw.Problem(
        "u_tt = -1e4*(u - 1)", None, ["u = 1.0001 on t == 0", "u_t = 0 on t == 0"], time=[0, 1]
    )
    answer = pw.solve(problem, tol=1e-2).ask("u_t(1)")
    assert abs(answer.value + 0.01 * np.sin(100)) < answer.error < 1e-3


def test_a_mass_at_rest_answers_a_blow_at_the_first_moment():
    problem = pw.Problem("u_tt + u_t = delta(t)", None, ["u = 0 on t == 0", "u_t = 0 on t == 0"], time=[0, 1])
    assert pw.solve(problem)(1) == pytest.approx(1 - np.exp(-1), rel=1e-6)


def test_a_tank_fills_from_empty():
    """Its outflow has no slope there. It reaches a level a at the time -2 √a - 2 log(1 - √a)."""
    solution = pw.solve(pw.Problem("u_t = 1 - sqrt(u)", None, "u = 0 on t == 0", time=[0, 1]))
    assert solution(2 * np.log(2) - 1) == pytest.approx(0.25, rel=1e-6)
