"""Questions whose answer hangs on where the solution passes a level."""

import numpy as np
import pytest
from scipy import optimize

import pinnwright as pw
from pinnwright.adaptive import routes

ROD = pw.Problem("-u_xx = 2", "box(x=[-1, 1])", ["u = 0"])  # each of the three is 1 - r²
DISC = pw.Problem("-laplace(u) = 4", "ball([0, 0], 1)", ["u = 0"])
BALL = pw.Problem("-laplace(u) = 6", "ball([0, 0, 0], 1)", ["u = 0"])


def check(answer, right, accuracy):
    assert abs(answer.value - right) <= answer.error <= accuracy * right


@pytest.mark.parametrize(
    ("problem", "question", "right"),
    [
        (ROD, "integral(where(u > 0.9999, 1, 0))", 0.02),
        (ROD, "integral(where(u > 0.75 and u < 0.7501, 1, 0))", 1 - 2 * 0.2499**0.5),
        (DISC, "integral(where(u > 0.9999, 1, 0))", 1e-4 * np.pi),
        (DISC, "integral(max(u - 0.99, 0))", 0.5e-4 * np.pi),
        (BALL, "integral(where(u > 0.9999, 1, 0))", 4e-6 * np.pi / 3),
    ],
)
def test_the_part_beyond_a_level(problem, question, right):
    check(pw.solve(problem).ask(question), right, 1e-3)


def test_the_part_beyond_a_level_on_cells(monkeypatch):
    monkeypatch.setitem(routes.MOST_SIDES, 2, 0)
    solution = pw.solve(DISC)
    assert "cells" in solution.report.method
    check(solution.ask("integral(where(u > 0.9999, 1, 0))"), 1e-4 * np.pi, 1e-3)


def test_the_part_of_a_boundary_beyond_a_level():
    solution = pw.solve(pw.Problem("laplace(u) = 0", "ball([0, 0], 1)", ["u = x"]))
    check(solution.ask("boundary_integral(where(u > 0.9999, 1, 0))"), 2 * np.arccos(0.9999), 1e-5)


def test_the_first_peak_that_barely_passes_a_level_is_the_one_reached():
    """A string forced at resonance, whose middle swings by (sin(pi t) - pi t cos(pi t)) / 2pi²."""
    conditions = ["u = 0 on t == 0", "u_t = 0 on t == 0", "u = 0"]
    problem = pw.Problem("u_tt = u_xx + sin(pi*x)*sin(pi*t)", "box(x=[0, 1])", conditions, time=[0, 30])
    level = 7 / (2 * np.pi) * (1 - 1e-5)  # just under the peak at t = 7

    def excess(t):
        return (np.sin(np.pi * t) - np.pi * t * np.cos(np.pi * t)) / (2 * np.pi**2) - level

    answer = pw.solve(problem, tol=1e-8).ask(f"reaches(u, {level!r}, x=0.5)")
    check(answer, optimize.brentq(excess, 6.9, 7, xtol=1e-14), 1e-3)


def test_an_infinite_slope_has_no_bar():
    corner = pw.Problem("-laplace(u) = 1", "box(x=[0, 2], y=[0, 2]) - box(x=[1, 2], y=[1, 2])", ["u = 0"])
    solution = pw.solve(corner, tol=1e-3)
    assert solution.ask("u_y(1, 1)").error is None
    assert solution.ask("u_y(0.5, 0.5)").error < 0.01


@pytest.mark.parametrize("equation", ["laplace(u) = 0", "laplace(u) = u^3 - x^3"])
def test_a_small_disc_that_the_solution_and_the_place_pick_out_together(equation):
    solution = pw.solve(pw.Problem(equation, "box(x=[0, 1], y=[0, 1])", "u = x"), tol=1e-6)
    overlap = "x - u + 1e-3 - ((x - 0.37)^2 + (y - 0.6)^2)/0.01"
    for question, right in (f"integral({overlap} > 0)", np.pi * 1e-5), (f"maximum(max({overlap}, 0))", 1e-3):
        answer = solution.ask(question)
        assert abs(answer.value - right) <= answer.error < 1e-4 * right


def test_a_peak_beyond_a_level_that_is_itself_an_answer():
    check(pw.solve(ROD).ask("maximum(max(u - mean(u), 0))"), 1 / 3, 1e-3)


@pytest.mark.parametrize("extra", ["", " + 1e-30*u^3"], ids=["network", "cells"])
def test_a_kink_counts_wherever_it_lies_among_the_points_of_a_rule(extra):
    solution = pw.solve(pw.Problem(f"laplace(u) = 0{extra}", "box(x=[0, 1], y=[0, 1])", "u = x"), tol=1e-4)
    for level in (0.003, 0.37, 0.501):
        check(solution.ask(f"integral(abs(u - {level}))"), (level**2 + (1 - level) ** 2) / 2, 3e-5)
    check(solution.ask("boundary_integral(u > 0.501, y == 0.43)"), 0.499, 1e-9)
