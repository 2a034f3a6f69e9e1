"""`solved` needs a digit in each answer, and notation that misleads is refused."""

import numpy as np
import pytest

import pinnwright as pw

SQUARE = "box(x=[0, 1], y=[0, 1])"


def test_a_small_answer_is_given_a_digit_by_a_tighter_solve():
    problem = pw.Problem(
        "u_xx = where(x < 0.5, 400, 100)*u",
        "box(x=[0, 1])",
        ["u = 1 on x == 0", "u_x = 0 on x == 1"],
        ask={"far": "1/u(1)"},
    )
    report = pw.solve(problem, tol=1e-2).report
    truth = np.cosh(10) * np.cosh(5) + np.sinh(10) * np.sinh(5) / 2
    far = report.answers["far"]
    assert report.verdict == "solved" and abs(far.value - truth) <= far.error <= abs(far.value) / 2


def test_an_answer_that_is_zero_needs_no_digit():
    problem = pw.Problem("-laplace(u) = 1", SQUARE, "u = 0", ask={"slope": "u_x(0.5, 0.3)"})
    report = pw.solve(problem, tol=1e-5).report
    assert report.verdict == "solved" and abs(report.answers["slope"].value) <= report.answers["slope"].error


def test_a_product_with_a_gradient_that_reads_two_ways_is_refused():
    with pytest.raises(pw.ProblemError, match=r"grad\(U\) @ U"):
        pw.Problem("dot(U, grad(U)) = laplace(U)", SQUARE, "U = 0", unknown=["u", "v"], let={"U": "[u, v]"})


def test_a_numbered_coordinate_that_looks_like_a_constant_is_refused():
    with pytest.raises(pw.ProblemError, match="x0"):
        pw.Problem("-laplace(u) = exp(-(x - x0)^2)", SQUARE, "u = 0")


def test_a_conserved_tracer_thins_where_its_speed_doubles():
    problem = pw.Problem(
        "u_t + diff(where(x < 1, 1, 2)*u, x) = 0",
        "box(x=[0, 3])",
        ["u = 0 on t == 0", "u = 1 - exp(-10*t^2) on x == 0"],
        time=[0, 3],
        ask={"beyond": "u(2, 2.5)"},
    )
    report = pw.solve(problem, tol=1e-3).report
    found = report.answers["beyond"]
    assert report.verdict == "solved" and abs(found.value - (1 - np.exp(-10)) / 2) <= found.error < 0.01


@pytest.mark.filterwarnings("ignore::pinnwright.AccuracyWarning")
def test_a_fit_is_not_solved_if_the_noise_leaves_an_answer_no_digit():
    times = np.linspace(0.5, 3, 6)
    problem = pw.Problem(
        "u_t = -k*u",
        None,
        "u = 1 on t == 0",
        time=[0, 100],
        find={"k": 1},
        measured={"quantity": "u", "points": times, "values": np.exp(-0.1 * times), "noise": 0.03},
        ask={"late": "u(100)"},
    )
    report = pw.solve(problem, tol=1e-8).report
    assert report.verdict == "inaccurate" and "`late` has no certain digit" in report.message
    assert report.constants.values["k"].value == pytest.approx(0.1, rel=1e-3)
    assert report.answers["late"].value == pytest.approx(np.exp(-10), rel=1e-2)
    assert report.answers["late"].error > np.exp(-10)
