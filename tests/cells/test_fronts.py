"""Fronts in time: latent heat, dry soil, degenerate diffusion, obstacles and shocks, against similarity solutions."""

import warnings

import numpy as np
import pytest
from checking import holds, solved_on
from scipy import integrate

import pinnwright as pw
from pinnwright.language import nodes
from pinnwright.language.antiderivative import antiderivative
from pinnwright.language.evaluation import values

ROD = "box(x=[0, 1])"


def quietly(problem, **options):
    with warnings.catch_warnings(action="ignore", category=pw.AccuracyWarning):
        return pw.solve(problem, **options)


@pytest.mark.parametrize(
    ("capacity", "function", "spike"),
    [
        (
            "1 + 500/cosh((u - 3)/0.001)^2",
            lambda u: 1 + 500 / np.cosh(min(abs(u - 3) / 1e-3, 300)) ** 2,
            [2.99, 3, 3.01],
        ),
        (
            "where(abs(u) < 0.01, 200, 2 + sin(u))",
            lambda u: 200 if abs(u) < 0.01 else 2 + np.sin(u),
            [-0.01, 0.01],
        ),
        ("(1 + x)*exp(u/50) + x", lambda u: 1.5 * np.exp(u / 50) + 0.5, []),
    ],
)
def test_the_enthalpy_is_the_integral_of_the_capacity(capacity, function, spike):
    problem = pw.Problem(f"({capacity})*u_t = u_xx", ROD, ["u = 0", "u = 0 on t == 0"], time=[0, 1])
    stored = antiderivative(problem.setting.scope.build(capacity), nodes.unknown())

    def at(u):
        return values(stored, np.array([[0.5, 0.0]]), lambda *_: np.array([u]))[0]

    first = at(-1.0)
    for last in (0.005, 2.0, 7.0, -90.0, 400.0):
        points = [own for own in spike if -1 < own < last]
        right = integrate.quad(function, -1, last, points=points or None, epsabs=0, epsrel=1e-11, limit=500)[
            0
        ]
        assert at(last) - first == pytest.approx(right, rel=1e-9)


def test_a_melting_front_keeps_the_heat_that_came_in():
    """Whatever the front does, the enthalpy grows by the flux times the time."""
    let = {"H": "T + 5*tanh(T/0.02)", "C": "1 + 250/cosh(T/0.02)^2"}
    conditions = ["T = -0.5 on t == 0", "dn(T) = 4 on x == 0", "dn(T) = 0 on x == 1"]
    solution = solved_on(
        "cells", "C*T_t = T_xx", ROD, conditions, unknown="T", time=[0, 1], let=let, tol=1e-2
    )
    assert holds(solution.ask("integral(H, t=1)"), -5.5 + 4, 0.1)


def test_water_enters_dry_sand():
    """Horizontal, so that the uptake goes as the root of the time."""
    let = {"Se": "(1 + (0.0335*h)^2)^(-0.5)", "K": "0.00922*sqrt(Se)*(1 - (1 - Se^2)^0.5)^2"}
    conditions = ["h = -1000 on t == 0", "h = -75 on x == 0", "h = -1000 on x == 8"]
    equation = "diff(0.266*Se, t) = diff(K*h_x, x)"
    solution = solved_on(
        "cells", equation, "box(x=[0, 8])", conditions, unknown="h", time=[0, 400], let=let, tol=0.03
    )
    early, late = (solution.ask(f"integral(Se - (1 + 33.5^2)^(-0.5), t={t})").value for t in (100, 400))
    assert late / early == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize("equation", ["u_t = div(2*u*grad(u))", "u_t = laplace(u^2)"])
def test_barenblatts_solution_spreads_with_a_sharp_edge(equation):
    let = {"g": "t^(-1/3)*max(0, 1 - x^2/(12*t^(2/3)))"}
    solved_on(
        "cells",
        equation,
        "box(x=[-6, 6])",
        ["u = 0", "u = g on t == 1"],
        time=[1, 3],
        let=let,
        exact="g",
        tol=3e-3,
    )


def test_a_diffusivity_that_turns_negative_is_not_continued():
    problem = pw.Problem(
        "u_t = div(u*grad(u)) - 1", ROD, ["dn(u) = 0", "u = 0.5 + 0.1*cos(pi*x) on t == 0"], time=[0, 1]
    )
    report = quietly(problem, tol=1e-2, max_seconds=20).report
    assert report.verdict == "inaccurate" and "is negative" in report.message


def test_a_dead_core_forms_on_an_obstacle():
    conditions = ["u = 0.1", "u = 0.1 on t == 0"]
    solution = solved_on("cells", "min(u_t - u_xx + 2, u) = 0", ROD, conditions, time=[0, 1], tol=1e-3)
    assert holds(solution.ask("u(0.1, 1)"), (np.sqrt(0.1) - 0.1) ** 2, 1e-2)


@pytest.mark.parametrize("carried", ["u*u_x", "diff(u^2/2, x)"])
def test_a_shock_moves_at_the_speed_of_rankine_and_hugoniot(carried):
    """It forms on a face, where the product u*u_x once held it still."""
    conditions = ["u = 1 on x == -1", "u = min(1, max(0, 1 - 2*x)) on t == 0"]
    exact = "where(t < 0.5, min(1, max(0, (1 - 2*x)/(1 - 2*t))), where(x < 0.25 + t/2, 1, 0))"
    solution = solved_on(
        "cells", f"u_t + {carried} = 0", "box(x=[-1, 2])", conditions, time=[0, 1.5], exact=exact, tol=0.05
    )
    assert holds(solution.ask("reaches(u, 0.5, t=1.5)"), 1.0, 0.05)
    assert any("A shock forms" in note for note in solution.report.notes)


def test_a_thin_viscous_shock_is_not_held_on_a_face():
    conditions = ["u = 1 on x == -1", "u = 0 on x == 1", "u = where(x < 0, 1, 0) on t == 0"]
    problem = pw.Problem("u_t + u*u_x = 1e-3*u_xx", "box(x=[-1, 1])", conditions, time=[0, 0.2])
    assert holds(pw.solve(problem, tol=0.05).ask("integral(u, t=0.2)"), 1.1, 0.08)


def test_a_smooth_conservation_law_keeps_its_digits():
    conditions = ["u = 0 on x == 0", "u = x on t == 0"]
    solved_on("cells", "u_t + u*u_x = 0", ROD, conditions, time=[0, 1.5], exact="x/(1 + t)", tol=1e-9)


def test_a_dam_breaks_as_stoker_found():
    let = {"q": "h*u"}
    equations = ["h_t + diff(q, x) = 0", "diff(q, t) + diff(q*u + h^2/2, x) = 0"]
    conditions = ["[h, u] = [where(x < 0, 2, 1), 0] on t == 0", "u = 0"]
    problem = pw.Problem(equations, "box(x=[-1, 1])", conditions, unknown=["h", "u"], time=[0, 0.4], let=let)
    assert holds(pw.solve(problem, tol=0.1).ask("h(0.1, 0.4)"), 1.4538409, 0.05)


def test_a_constraint_may_leave_a_level_free_on_a_ring():
    equations = ["n_t = -u_x", "u_t = -E", "E_x = 1 - n"]
    conditions = ["n = 1 + 0.02*cos(x) on t == 0", "u = 0 on t == 0", "periodic in x"]
    problem = pw.Problem(equations, "box(x=[0, 2*pi])", conditions, unknown=["n", "u", "E"], time=[0, 10])
    solution = pw.solve(problem, tol=1e-4)
    assert holds(solution.ask("n(1, 10)"), 1 + 0.02 * np.cos(1) * np.cos(10), 1e-4)
    assert any("mean zero" in note for note in solution.report.notes)


def test_an_american_put_leaves_its_payoff_at_the_strike():
    """The first correction there moves only the multiplier. The price is that of fine binomial trees."""
    equation = "min(-(u_t + 0.02*x^2*u_xx + 0.05*x*u_x - 0.05*u), u - payoff) = 0"
    keys = {"time": [0, 1], "let": {"payoff": "max(100 - x, 0)"}}
    problem = pw.Problem(equation, "box(x=[0, 400])", ["u = payoff", "u = payoff on t == 1"], **keys)
    solution = pw.solve(problem, tol=2e-4)
    assert solution.report.verdict == "solved" and holds(solution.ask("u(100, 0)"), 6.09037, 0.01)


def test_a_guess_on_the_obstacle_is_not_taken_for_the_solution():
    keys = {"let": {"g": "abs(x) - 1"}, "guess": "abs(x) - 1", "exact": "1"}
    report = pw.solve(pw.Problem("min(u - u_xx - 1, u - g) = 0", "box(x=[-2, 2])", "u = g", **keys)).report
    assert report.verdict == "solved" and report.true_error < 1e-6


def test_a_tide_is_not_taken_for_a_shock():
    """Its front is steep beside its own height at first. So small a wave is linear."""
    equations = ["e_t + diff((10 + e)*u, x) = 0", "u_t + u*u_x + 10*e_x = 0"]
    conditions = ["[e, u] = [0, 0] on t == 0", "e = 0.001*sin(t/7000) on x == 0", "u = 0 on x == 60000"]
    problem = pw.Problem(equations, "box(x=[0, 60000])", conditions, unknown=["e", "u"], time=[0, 15000])
    solution = pw.solve(problem, tol=1e-2, max_seconds=200)
    assert solution.report.verdict == "solved" and not solution.report.notes
    assert holds(solution.ask("e(60000, 15000)"), 0.002 * np.sin(9 / 7), 0.05)


def test_rain_runs_off_a_dry_slope():
    text = "u_t + diff(5*u^(5/3), x) = 1.4e-5", "box(x=[0, 100])", ["u = 0 on t == 0", "u = 0 on x == 0"]
    solution = pw.solve(pw.Problem(*text, time=[0, 1800]), tol=5e-3, max_seconds=200)
    assert solution.report.verdict == "solved" and holds(solution.ask("u(100, 1500)"), 2.8e-4**0.6, 0.02)


@pytest.mark.parametrize("tol", [1e-2, 2e-3])
def test_the_bar_of_a_freezing_time_counts_the_kink_at_its_end(tol):
    """The right value is from finite volumes in the enthalpy, with explicit steps."""
    equation = "2700*(900 + where(u > 550 and u < 620, 3.9e5/70, 0))*u_t = 150*u_xx"
    conditions = ["u = 700 on t == 0", "150*u_x = 2000*(u - 25) on x == 0", "u_x = 0 on x == 0.05"]
    solution = solved_on("slabs", equation, "box(x=[0, 0.05])", conditions, time=[0, 200], tol=tol)
    assert holds(solution.ask("reaches(u, 550, x=0.05)"), 88.636, 10 * tol)
