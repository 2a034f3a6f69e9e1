"""Ordinary equations that start or turn suddenly, or which a constraint ties to larger unknowns."""

import numpy as np
import pytest
from checking import holds, solved_on
from scipy.integrate import quad, solve_ivp
from scipy.special import wrightomega

import pinnwright as pw

ROBERTSON = ["a_t = -0.04*a + 1e4*b*c", "b_t = 0.04*a - 1e4*b*c - 3e7*b^2"]
START = "[a, b] = [1, 0] on t == 0"


@pytest.mark.parametrize(
    ("last", "conditions", "span"),
    [
        ("c_t = 3e7*b^2", [START, "c = 0 on t == 0"], 1e9),
        ("c_t = 3e7*b^2", [START, "c = 0 on t == 0"], 4e10),
        ("a + b + c = 1", [START], 1e5),
    ],
)
def test_robertsons_reactions_are_right_in_their_first_moments(last, conditions, span):
    def rates(_, y):
        slow, fast = 0.04 * y[0] - 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
        return [-slow, slow - fast, fast]

    right = solve_ivp(rates, [0, 40], [1, 0, 0], "Radau", [1e-4, 40], rtol=1e-11, atol=1e-18).y
    text = [*ROBERTSON, last], None, conditions
    solution = solved_on("slabs", *text, unknown=["a", "b", "c"], time=[0, span], tol=1e-4)
    assert holds(solution.ask("b(1e-4)"), right[1, 0], 0.2)
    assert holds(solution.ask("a(40)"), right[0, 1], 1e-3)


def test_a_daughter_nuclide_grows_in_at_the_start_of_a_span_that_is_a_trillion_times_longer():
    text = ["a_t = -a/1e12", "b_t = a/1e12 - b"], None, [START]
    solution = solved_on("slabs", *text, unknown=["a", "b"], time=[0, 1e12], tol=1e-6)
    assert holds(solution.ask("b(0.1)"), -1e-12 * np.expm1(-0.1), 0.05)


def test_a_rectifier_whose_current_has_no_rate_charges_its_capacitor():
    def current(t, v):  # Shockley's law with a series resistance, solved by Wright's omega function
        drive = (5 * np.sin(2000 * np.pi * t) - v + 1e-11) / 0.026
        return 0.0026 * wrightomega(np.log(1e-12 / 0.0026) + drive).real - 1e-12

    def rate(t, v):
        return 1e6 * (current(t, v) - v / 1000)

    right = solve_ivp(rate, [0, 1e-3], [0], "Radau", rtol=1e-9, atol=1e-12, max_step=1e-5).y[0, -1]
    equations = ["1e-6*v_t = i - v/1000", "i = 1e-12*(exp((5*sin(2000*pi*t) - v - 10*i)/0.026) - 1)"]
    keys = {"unknown": ["v", "i"], "time": [0, 1e-3], "tol": 1e-5}
    assert holds(solved_on("slabs", equations, None, ["v = 0 on t == 0"], **keys).ask("v(1e-3)"), right, 1e-4)


@pytest.mark.parametrize("tol", [1e-2, 1e-4])
def test_van_der_pols_oscillator_passes_its_sudden_turns(tol):
    """The value at the end is by LSODA, at a tolerance of 1e-12."""
    start = ["u = 2 on t == 0", "u_t = 0 on t == 0"]
    solution = solved_on("slabs", "u_tt - 1000*(1 - u^2)*u_t + u = 0", None, start, time=[0, 3000], tol=tol)
    assert holds(solution.ask("u(3000)"), -1.5106069368, tol)


def test_an_explosion_that_burns_out_is_not_taken_for_a_blow_up():
    def rates(_, y):
        burning = y[1] * np.exp(y[0] / (1 + 0.03 * y[0]))
        return [burning - 2 * y[0], -0.01 * burning]

    right = solve_ivp(rates, [0, 5], [0, 1], "LSODA", rtol=1e-12, atol=1e-18).y[0, -1]
    text = ["T_t = burning - 2*T", "c_t = -0.01*burning"], None, "[T, c] = [0, 1] on t == 0"
    keys = {"unknown": ["T", "c"], "let": {"burning": "c*exp(T/(1 + 0.03*T))"}, "time": [0, 5]}
    assert holds(solved_on("slabs", *text, **keys, tol=1e-2).ask("T(5)"), right, 1e-2)


def test_a_bubble_whose_inertia_changes_with_its_radius():
    def rates(_, y):
        pressure = 1e5 * (1e-5 / y[0]) ** 4.2 - 1e5 - 4e-3 * y[1] / y[0]
        return [y[1], (pressure / 1e3 - 1.5 * y[1] ** 2) / y[0]]

    right = solve_ivp(rates, [0, 2e-5], [3e-5, 0], "DOP853", rtol=1e-12, atol=1e-20).y[0, -1]
    equation = "1e3*(R*R_tt + 1.5*R_t^2) = 1e5*(1e-5/R)^4.2 - 1e5 - 4e-3*R_t/R"
    start = ["R = 3e-5 on t == 0", "R_t = 0 on t == 0"]
    bubble = solved_on("slabs", equation, None, start, unknown="R", time=[0, 2e-5], tol=1e-4)
    assert holds(bubble.ask("R(2e-5)"), right, 1e-4)


def test_a_diode_that_newtons_method_overshoots_does_not_pass_for_converged():
    def rate(t, v):
        return 1e-8 * np.expm1(np.minimum((10 * np.sin(100 * np.pi * t) - v) / 0.026, 100)) - 10 * v

    right = solve_ivp(rate, [0, 0.1], [0], "LSODA", rtol=1e-10, atol=1e-12, max_step=1e-4).y[0, -1]
    equation = "1e-4*u_t = 1e-12*(exp((10*sin(100*pi*t) - u)/0.026) - 1) - u/1000"
    solution = solved_on("slabs", equation, None, "u = 0 on t == 0", time=[0, 0.1], tol=1e-2)
    assert holds(solution.ask("u(0.1)"), right, 1e-2)


def test_what_newtons_method_leaves_does_not_delay_a_runaway_unseen():
    right = quad(lambda T: np.exp(16200 / T) / (2.5e13 * (720 - T)), 420, 600, epsrel=1e-13)[0]
    text = ["T_t = 300*k*a", "a_t = -k*a"], None, "[T, a] = [420, 1] on t == 0"
    keys = {"unknown": ["T", "a"], "let": {"k": "2.5e13*exp(-16200/T)"}, "time": [0, 3600]}
    assert holds(solved_on("slabs", *text, **keys, tol=1e-4).ask("reaches(T, 600)"), right, 1e-4)


@pytest.mark.parametrize(
    ("equation", "half_way", "at_last"),
    [("u_t = -0.1*sqrt(u)", 0.25, 0), ("u_t = 0.15*(2 - u)^(2/3)", 1.875, 2)],
)
def test_a_root_that_reaches_zero_stays_there(equation, half_way, at_last):
    solution = solved_on("slabs", equation, None, "u = 1 on t == 0", time=[0, 30], tol=1e-5)
    last = solution.ask("u(30)")
    assert holds(solution.ask("u(10)"), half_way, 1e-5) and abs(last.value - at_last) <= last.error < 1e-5


def test_a_tank_is_not_pumped_below_its_floor():
    with pytest.warns(pw.AccuracyWarning, match="negative"):
        solution = pw.solve(pw.Problem("u_t = -0.1*sqrt(u) - 0.01", None, "u = 1 on t == 0", time=[0, 30]))
    assert solution.report.verdict == "inaccurate"
