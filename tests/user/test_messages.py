"""A message says what happened, and blames nothing that is sound."""

import re

import numpy as np
import pytest

import pinnwright as pw

pytestmark = pytest.mark.filterwarnings("ignore::pinnwright.AccuracyWarning")
ROD, SQUARE = "box(x=[0, 1])", "box(x=[0, 1], y=[0, 1])"


def said(report):
    return " ".join([report.message, *report.notes])


@pytest.mark.parametrize(("name", "hint"), [("I", "identity"), ("n", "normal"), ("stl('a')", "solid")])
def test_a_name_from_another_notation_gets_its_own_hint(name, hint):
    with pytest.raises(pw.ProblemError, match=hint):
        pw.Problem(f"laplace(u) = {name}", SQUARE, "u = 0")


def test_a_miss_says_which_tolerance_was_met():
    report = pw.verify(
        pw.Problem("-u_xx = 2", ROD, "u = 0"), lambda x: 1.003 * x * (1 - x), batched=True, tol=1e-3
    )
    assert report.verdict == "inaccurate" and "It meets 0.01" in report.message


def test_progress_shows_the_time_and_how_far_a_march_has_come():
    lines = []
    problem = pw.Problem("u_t = u_xx - u^3", ROD, ["u = 0", "u = sin(pi*x) on t == 0"], time=[0, 1])
    pw.solve(problem, tol=1e-3, progress=lines.append)
    assert lines and all(re.match(r"\s*\d+\.\d s", line) for line in lines)
    assert any("%" in line for line in lines)


def test_a_small_voltage_beside_a_large_temperature_is_not_called_zero():
    problem = pw.Problem(
        ["div(sigma*grad(V)) = 0", "-400*T_xx = sigma*V_x^2"],
        "box(x=[0, 0.1])",
        ["V = 0 on x == 0", "V = 0.02 on x == 0.1", "T = 293"],
        unknown=["V", "T"],
        let={"sigma": "5.8e7/(1 + 0.004*(T - 293))"},
    )
    report = pw.solve(problem, tol=1e-3).report
    assert report.verdict == "solved" and "is zero" not in said(report)


def test_a_linear_periodic_system_with_a_free_level_is_solved():
    problem = pw.Problem(["-u_xx = v", "-v_xx + v = sin(2*pi*x)"], ROD, "periodic in x", unknown=["u", "v"])
    solution = pw.solve(problem)
    assert solution.report.verdict == "solved"
    assert solution(0.25)[1] == pytest.approx(1 / (1 + 4 * np.pi**2))


def test_a_start_that_no_step_can_take_asks_for_no_guess():
    report = pw.solve(pw.Problem("u*u_t = 1", None, "u = 0 on t == 0", time=[0, 1])).report
    assert report.verdict == "inaccurate" and "guess" not in said(report)


def test_a_sine_that_decays_has_no_offset():
    problem = pw.Problem("u_t = u_xx", ROD, ["u = 0", "u = sin(pi*x) on t == 0"], time=[0, 3000])
    assert "offset" not in said(pw.solve(problem).report)


def test_a_thin_plate_with_a_small_patch_is_not_called_singular():
    conditions = ["dn(T) = 1 on z == 0.002 and r < 0.002", "dn(T) = -1e-3*T on z == 0", "dn(T) = 0 elsewhere"]
    problem = pw.Problem(
        "laplace(T) = 0", "box(r=[0, 1], z=[0, 0.002])", conditions, unknown="T", axisymmetric="r"
    )
    solution = pw.solve(problem, tol=1e-3)
    assert solution.report.verdict == "solved"
    assert solution.ask("boundary_integral(1e-3*T, z == 0)").value == pytest.approx(
        np.pi * 0.002**2, rel=1e-3
    )


def test_a_delta_of_a_vector_is_a_point_source():
    solution = pw.solve(pw.Problem("-laplace(u) = delta(X - [0, 0])", "ball([0, 0], 1)", "u = 0"), tol=1e-4)
    assert solution([0.5, 0]) == pytest.approx(np.log(2) / (2 * np.pi), rel=1e-3)


def test_a_formula_of_constants_that_start_at_zero_can_be_asked_at_a_point():
    places = np.linspace(0.1, 0.9, 5)
    problem = pw.Problem(
        "-u_xx = q",
        ROD,
        "u = 0",
        let={"q": "a + b*x"},
        find={"a": 0, "b": 0},
        measured={"quantity": "u", "points": places, "values": places - places**3, "noise": 1e-4},
        ask={"middle": "q(0.5)"},
    )
    assert pw.solve(problem).report.answers["middle"].value == pytest.approx(3, rel=1e-4)


def test_a_flux_that_is_a_root_of_the_slope_is_read():
    problem = pw.Problem("-div(dot(grad(u), grad(u))^0.25*grad(u)) = 1", ROD, "u = 0")
    assert pw.solve(problem, tol=1e-3)(0.5) == pytest.approx(0.6 * 0.5 ** (5 / 3), rel=1e-2)
