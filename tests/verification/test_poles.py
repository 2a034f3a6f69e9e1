"""Logarithms, quotients and phases of a value that is far under the solution's error, against closed forms."""

import numpy as np
import pytest
from scipy.special import erfc, ive

import pinnwright as pw

pytestmark = pytest.mark.filterwarnings("ignore::pinnwright.AccuracyWarning")


def decay(rate, question, extra="", **options):
    """The solution is cosh(rate (1 - x)) / cosh(rate)."""
    problem = pw.Problem(
        f"u_xx = {rate}^2*u{extra}",
        "box(x=[0, 1])",
        ["u = 1 on x == 0", "u_x = 0 on x == 1"],
        let={"level": "log(abs(u))"},
        ask={"it": question},
    )
    return pw.solve(problem, max_seconds=200, **options).report


@pytest.mark.parametrize("extra", ["", " + 1e-30*u^3"], ids=["network", "cells"])
@pytest.mark.parametrize(
    ("question", "truth"),
    [
        ("20*log10(abs(u(1)))", -20 * np.log10(np.cosh(20))),
        ("level(1)", -np.log(np.cosh(20))),
        ("u(0.9)/u(1)", np.cosh(2)),
        ("integral(1/u)", np.cosh(20) * np.arctan(np.sinh(20)) / 20),
        ("reaches(level, -16)", 1 - np.arccosh(np.exp(-16) * np.cosh(20)) / 20),
    ],
)
def test_an_attenuation_far_under_the_tolerance_is_solved_for(question, truth, extra):
    report = decay(20, question, extra, tol=1e-2)
    assert report.verdict == "solved" and report.tol == 1e-2
    assert abs(report.answers["it"].value - truth) <= report.answers["it"].error


def test_answer_tol_reaches_such_an_attenuation():
    answer = decay(20, "level(1)", answer_tol=1e-3).answers["it"]
    assert abs(answer.value + np.log(np.cosh(20))) <= answer.error < 0.02


@pytest.mark.parametrize("question", ["level(1)", "1/u(1)", "u(0.9)/u(1)"])
def test_an_attenuation_past_rounding_has_no_bar(question):
    report = decay(200, question, tol=1e-6)
    assert report.verdict == "inaccurate" and report.answers["it"].error is None
    assert "cannot be told from zero" in report.message


def test_an_expression_that_has_a_limit_at_the_zero_keeps_its_bar():
    report = decay(200, "abs(u(1))*log(abs(u(1)))", tol=1e-6)
    assert report.verdict == "solved" and abs(report.answers["it"].value) <= report.answers["it"].error < 1e-3


def test_the_phase_in_the_middle_of_a_rod_ten_skin_depths_thick_is_bessels():
    problem = pw.Problem(
        "laplace(H) = 200j*H",
        "box(r=[0, 1])",
        "H = 1",
        unknown="H",
        axisymmetric="r",
        ask={"it": "arg(H(0))"},
    )
    answer = pw.solve(problem, tol=1e-2, max_seconds=200).report.answers["it"]
    assert abs(answer.value + np.angle(ive(0, np.sqrt(200j)))) <= answer.error < 1


def test_a_divergent_integral_of_a_quotient_is_not_taken_for_zero():
    """The solution vanishes as the distance to the wall does."""
    problem = pw.Problem("-laplace(u) = 1", "box(x=[0, 1], y=[0, 1])", "u = 0", ask={"it": "integral(1/u)"})
    assert pw.solve(problem, tol=1e-2, max_seconds=200).report.verdict == "inaccurate"


def test_the_logarithm_of_a_concentration_far_ahead_of_a_front_is_that_of_erfc():
    """The noise there may be negative, and then has no logarithm."""
    conditions = ["u = 1 on x == 0", "u = 0 on x == 20", "u = 0 on t == 0"]
    problem = pw.Problem(
        "u_t = u_xx", "box(x=[0, 20])", conditions, time=[0, 1], ask={"it": "log10(u(8, 1))"}
    )
    answer = pw.solve(problem, tol=1e-4, max_seconds=200).report.answers["it"]
    assert abs(answer.value - np.log10(erfc(4))) <= answer.error < 1


@pytest.mark.parametrize("extra", ["", " + 1e-30*u^3"], ids=["network", "cells"])
@pytest.mark.parametrize("domain", ["box(x=[0, 1])", "box(x=[0, 1], y=[0, 1])"], ids=["rod", "square"])
def test_a_pole_inside_the_domain_leaves_a_bar_only_if_it_is_integrable(domain, extra):
    solution = pw.solve(pw.Problem(f"laplace(u) = 0{extra}", domain, "u = x"), tol=1e-4)
    for question in ["integral(u/abs(x - 0.37))", "integral(1/(u - 0.37))", "integral(u/norm(X - 0.37)^2)"]:
        assert solution.ask(question).error is None, question
    assert solution.ask("maximum(u/abs(x - 0.37))").error is None
    found = solution.ask("integral(abs(x - 0.37)^-0.5)")
    assert abs(found.value - 2 * (0.37**0.5 + 0.63**0.5)) <= found.error < 0.5
