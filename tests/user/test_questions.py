from dataclasses import replace
from math import acos, e, erf, exp, log, pi, sin, sqrt

import numpy as np
import pytest
from formulas import SQUARE, Formula, solution_of
from scipy.special import erfcinv, erfcx

import pinnwright as pw
from pinnwright.fields.composite import Materials, Windows
from pinnwright.results.questions import relative_error

DISC, LINE = "ball([0, 0], 1)", "box(x=[0, 2])"
HOLED = "box(x=[-2, 2], y=[-1, 1]) - ball([0.5, 0], 0.5)"
ELL = "polygon([[0, 0], [2, 0], [2, 1], [1, 1], [1, 2], [0, 2]])"
SPIKE = "exp(-((x - 0.31)^2 + (y - 0.73)^2)/1e-8)"

KNOWN = [
    ("exp(x)*sin(y)", SQUARE, "u(0.5, 1)", exp(0.5) * sin(1)),
    ("x^3*y^2", "box(x=[1, 5], y=[0, 0.1])", "u_xy(2, 0.05) + u_xx(x=2, y=0.1)", 1.2 + 0.12),
    ("x^2 + y", DISC, "integral(u)", pi / 4),
    ("1 + 0*x", HOLED, "integral(u)", 8 - pi / 4),
    ("x", ELL, "mean(u)", 5 / 6),
    ("x", SQUARE, "sqrt(integral((u - mean(u))^2))", sqrt(1 / 12)),
    ("x", SQUARE, "integral(where(inside(ball([0.5, 0.5], 0.3)), u, 0))", 0.045 * pi),
    ("x", SQUARE, f"1e8*integral(u*{SPIKE})", 0.31 * pi),
    ("x", LINE, "integral(u*exp(-x/1e-6))*1e12", 1),
    ("x^2 + y^2", HOLED, "boundary_integral(dn(u))", 4 * (8 - pi / 4)),
    ("x*y", "box(x=[0, 3], y=[0, 0.5])", "boundary_integral(dn(u), y == 0.5 and x < 1)", 0.5),
    ("x^2", "ellipse([0, 0], [3, 1])", "boundary_integral(dn(u))", 6 * pi),
    ("y", SQUARE, "boundary_integral(where(y < 1, 2, 7)*dn(u), y == 1)", 2),
    ("sqrt(x)", SQUARE, "boundary_integral(u_x, y == 0)", 1),
    ("x^2", LINE, "boundary_integral(dn(u), x == 2)", 4),
    ("x^2 + y^2", DISC, "flux(0.6, 0.8)", 2),
    ("x^2", "ball(dim=3)", "integral(u) + boundary_integral(u)", 4 * pi / 15 + 4 * pi / 3),
    ("z^2", "sphere(dim=2)", "mean(u)", 1 / 3),
    ("sin(pi*x)*y*(1 - y)", SQUARE, "maximum(u)", 0.25),
    ("x + 2*y", DISC, "minimum(u)", -sqrt(5)),
    ("x + y", ELL, "maximum(u, x=1.5)", 2.5),
    ("x", SQUARE, f"maximum(u*{SPIKE})", 0.31 + 1e-8 / (4 * 0.31)),
    ("x - 0.3", LINE, "minimum(abs(u))", 0),
    ("x + y + z", "sphere(dim=2)", "maximum(u)", sqrt(3)),
    ("x + 0.3*y + z", "ball(dim=3) & box(x=[-1, 1], y=[-1, 1], z=[-1, 0])", "maximum(u)", sqrt(1.09)),
    ("exp(-sum((X - 0.3)^2))", "cube(dim=8)", "maximum(u)", 1),
    ("cos(10*x)", LINE, "reaches(u, 0.5)", acos(0.5) / 10),
    ("exp(x)", LINE, "reaches(u, 2*u(0))", log(2)),
    ("x", HOLED, "reaches(u^3, 3.375, y=0)", 1.5),
]


@pytest.mark.parametrize(("formula", "domain", "question", "truth"), KNOWN)
def test_known_answers_lie_within_tight_bars(formula, domain, question, truth):
    answer = solution_of(formula, domain, let={"flux": "dn(u)"}).ask(question)
    assert abs(answer.value - truth) <= answer.error + 1e-14
    assert answer.error < 1e-8


@pytest.mark.parametrize(
    ("domain", "question", "truth"),
    [
        ("cube(dim=10)", "mean(1 + x)", 1.5),
        ("cube(dim=10)", "mean(u)", (sqrt(pi) / 2 * erf(1)) ** 10),
        ("cube(dim=3) - ball([0, 0, 0], 0.5)", "integral(1 + 0*u)", 1 - pi / 48),
    ],
)
def test_sampled_integrals_carry_their_sampling_error(domain, question, truth):
    answer = solution_of("exp(-dot(X, X))", domain).ask(question)
    assert abs(answer.value - truth) <= answer.error < 0.01 * truth


@pytest.mark.parametrize("periods", [4, 50, 377])
@pytest.mark.parametrize(("domain", "shape"), [(LINE, "sin(pi*x/2)"), (DISC, "(x + y)/sqrt(2)")])
def test_the_highest_of_many_nearly_equal_hills_is_found(domain, shape, periods):
    highest = 1.25 / periods
    formula = f"{shape}*sin(2*pi*{periods}*t)*(1 - 0.01*(t - {highest})^2)"
    answer = solution_of(formula, domain, time=[0, 1], pointwise=1e-10).ask("maximum(u)")
    assert abs(answer.value - 1) <= answer.error < 1e-4


def test_hills_that_are_too_many_to_climb_widen_the_bar():
    answer = solution_of("x*sin(2*pi*20000*x)", LINE, pointwise=1e-10).ask("maximum(u)")
    assert abs(answer.value - (2 - 0.75 / 20000)) <= answer.error


def test_the_highest_period_is_found_among_many_slabs():
    problem = pw.Problem("u_tt + u = 0", None, ["u = 0 on t == 0", "u_t = 1 on t == 0"], time=[0, 600])
    answer = pw.solve(problem).ask("maximum(u*cos((t - 100.5*pi)/200))")
    assert abs(answer.value - 1) <= answer.error < 1e-5


def test_questions_in_time():
    solution = solution_of("x*exp(-t)", LINE, time=[0, 3])
    truths = {
        "u(1, 2)": exp(-2),
        "u_t(x=1, t=0)": -1,
        "integral(u*where(x < t, 1, 0), t=1)": 0.5 / e,
        "boundary_integral(dn(u), x == 2, t=1)": 1 / e,
        "maximum(u, t=1)": 2 / e,
        "reaches(u, 1, x=2)": log(2),
        "reaches(u, 0.5, t=1)": e / 2,
    }
    for question, truth in truths.items():
        assert solution.ask(question).value == pytest.approx(truth, abs=1e-12), question
    assert solution.ask("maximum(u)").place == pytest.approx({"x": 2, "t": 0}, abs=1e-9)


QUESTIONS = [
    "u(0.3, 0.4)",
    "u_x(1, 0.5)/u(0.5, 0.5)",
    "integral(u^2)",
    "mean((u - mean(u))^2)",
    "boundary_integral(dn(u), x == 1)",
    "maximum(u*(1 - x)*y*(1 - y))",
    "reaches(u, 2, y=0.5)",
]


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("source", ["reference", "spread"])
def test_bars_cover_a_known_error_and_little_more(question, source):
    exact, error = "exp(x) + y", "1e-6*(1 + x^2)"
    knowledge = {"reference": exact} if source == "reference" else {"spread": f"[{error}, -{error}]"}
    answer = solution_of(f"{exact} + {error}", **knowledge).ask(question)
    miss = abs(answer.value - solution_of(exact).ask(question).value)
    assert 0.999 * miss <= answer.error <= 1.5 * miss


def test_the_pointwise_part_goes_through_arithmetic_and_leaves_integrals_alone():
    solution = solution_of("1 + x", pointwise=1e-6)
    assert solution.ask("u(1, 0)^3").error == pytest.approx(12e-6, rel=1e-3)
    assert solution.ask("maximum(u)").error == pytest.approx(1e-6, rel=1e-3)
    assert solution.ask("integral(u)").error < 1e-12


def test_a_crossing_keeps_its_bar_when_the_values_are_noisy():
    answer = solution_of("x + 1e-12*sin(1e14*x)", LINE, pointwise=1e-6).ask("reaches(u, 0.7)")
    assert answer.value == pytest.approx(0.7, abs=1e-11) and answer.error == pytest.approx(1e-6, rel=0.01)


def test_integrals_follow_the_materials_of_each_window():
    solution = solution_of("0", DISC, time=[0, 1])
    core = pw.ball([0, 0], 0.5)
    fields = tuple(Formula(solution.setting, text) for text in ("3", "1"))
    field = Materials((core, solution.setting.body.shape - core), fields)
    answer = replace(solution, field=Windows([0.5], (field, field))).ask("integral(u, t=0.7)")
    assert abs(answer.value - 1.5 * pi) <= answer.error < 1e-10


def test_a_flux_on_an_interface_takes_its_factors_from_one_side():
    solution = solution_of("0", LINE, let={"k": "where(x <= 1, 1, 4)", "flux": "k*u_x"})
    fields = tuple(Formula(solution.setting, text) for text in ("x", "(3 + x)/4"))
    for order in (1, -1):
        field = Materials((pw.box(x=[-1, 0]), pw.box(x=[0, 1]))[::order], fields[::order])
        for question in ("flux(1)", "maximum(flux)", "minimum(flux)"):
            answer = replace(solution, field=field).ask(question)
            assert abs(answer.value - 1) <= answer.error < 1e-10


def test_an_unbounded_slope_has_no_bar():
    assert solution_of("sqrt(abs(x) + 1e-40)", "box(x=[-1, 1])").ask("u_x(0)").error is None


def test_the_steepest_slope_at_a_reentrant_corner_has_no_bar():
    solution = pw.solve(pw.Problem("-laplace(u) = 1", ELL, ["u = 0"]), tol=1e-4)
    assert solution.ask("maximum(norm(grad(u)))").error is None
    assert solution.ask("maximum(norm(grad(u)), y=0.5)").error < 0.01


def test_a_flux_that_diverges_at_a_jump_has_no_bar():
    assert solution_of("atan2(y, x)").ask("boundary_integral(dn(u), y == 0)").error is None


@pytest.mark.parametrize("source", ["1", "1 + u^2/100"], ids=["network", "cells"])
def test_an_integral_of_a_strong_singularity_covers_what_bisection_did_not_reach(source):
    problem = pw.Problem(f"-laplace(u) = {source}", SQUARE, ["u = 0"])
    solution = pw.solve(problem, tol=1e-3)
    for question in ("integral(x^-0.9)", "boundary_integral(x^-0.9, y == 0)"):
        finite = solution.ask(question)
        assert abs(finite.value - 10) <= finite.error < 6, question
    assert solution.ask("integral(u/x^2)").error is None


def test_what_is_unknown_is_none():
    solution = solution_of("x", LINE)
    assert solution.ask("reaches(u, 5)") == solution.ask("log(-u(1))") == pw.Answer(None, None)
    assert replace(solution, uncertainty=None).ask("integral(u)") == pw.Answer(pytest.approx(2), None)


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ("u", "varies"),
        ("boundary_integral(u, u > 1)", "not allowed"),
        ("u(3, 0)", "outside"),
        ("maximum(u, x=9)", "selects nothing"),
        ("boundary_integral(u, x == 0 or x == 0.5)", "both a wall and a surface inside"),
        ("v(0, 0)", "unknown"),
    ],
)
def test_bad_questions_are_refused(question, cause):
    with pytest.raises(pw.ProblemError, match=cause):
        solution_of("x").ask(question)


def test_relative_error():
    solution = solution_of("1 + 1e-3*x", DISC)
    exact = solution.setting.scope.build("1")
    assert relative_error(solution.setting, solution.field, [exact]) == pytest.approx(5e-4, rel=0.02)


@pytest.mark.parametrize("more", ["", " + 1e-12*u^3"])  # for a network, and for a march
def test_an_integral_is_searched_through_time(more):
    problem = pw.Problem(
        "u_t = u_xx" + more, "box(x=[0, 1])", ["u = sin(pi*x) on t == 0", "u = 0"], time=[0, 1]
    )
    solution = pw.solve(problem, tol=1e-5)
    truths = {
        "reaches(mean(u)/mean(u, t=0), 0.5)": np.log(2) / np.pi**2,
        "maximum(t*integral(u))": 2 / np.pi**3 / np.e,
        "minimum(boundary_integral(u_x, x == 1))": -np.pi,
    }
    for question, truth in truths.items():
        found = solution.ask(question)
        assert abs(found.value - truth) <= found.error < 1e-2 * abs(truth)
    assert solution.ask("reaches(mean(u), 5)") == pw.Answer(None, None)


@pytest.mark.parametrize("flux", ["reaches(-u_x, {}, x=0)", "reaches(boundary_integral(dn(u), x == 0), {})"])
@pytest.mark.parametrize(
    ("wall", "level"), [("u = 1", (np.pi * 0.02) ** -0.5), ("dn(u) = 10*(1 - u)", 10 * erfcx(10 * 0.02**0.5))]
)
def test_a_flux_that_leaps_at_the_start_falls_to_a_level(flux, wall, level):
    """The levels are those of a half space at t = 0.02."""
    conditions = ["u = 0 on t == 0", wall + " on x == 0", "dn(u) = 0 on x == 1"]
    solution = pw.solve(pw.Problem("u_t = u_xx", "box(x=[0, 1])", conditions, time=[0, 1]), tol=1e-3)
    found = solution.ask(flux.format(level))
    assert abs(found.value - 0.02) <= found.error < 1e-3


def test_a_peak_just_after_an_impulse_has_a_bar():
    conditions = ["u = 0 on t == 0", "dn(u) = 0"]
    problem = pw.Problem("u_t = u_xx - u + 2*x*delta(t - 2)", "box(x=[0, 1])", conditions, time=[0, 10])
    solution = pw.solve(problem, tol=1e-3)
    for question, truth in {
        "maximum(u, x=0.7)": 1.4,
        "maximum(integral(u))": 1,
        "mean((u - mean(u, t=2.00001))^2, t=2.00001)": 1 / 3,
    }.items():
        found = solution.ask(question)
        assert abs(found.value - truth) <= found.error < 1e-2
    assert solution.ask("reaches(u, 1, t=2.00001)").value == pytest.approx(0.5, abs=1e-3)


def test_no_value_is_claimed_partway_through_a_flash():
    conditions = ["u = 0 on t == 0", "dn(u) = delta(t) on x == 0", "dn(u) = 0 on x == 1"]
    solution = pw.solve(pw.Problem("u_t = u_xx", "box(x=[0, 1])", conditions, time=[0, 1]), tol=1e-3)
    assert solution.ask("integral(u, t=0)").error is None
    peak = solution.ask("maximum(integral(u))")
    assert abs(peak.value - 1) <= peak.error < 0.02


@pytest.mark.parametrize(
    ("equation", "start", "question", "truth"),
    [
        ("u_t = -u + delta(t)", ["u = 0"], "reaches(u_t, -0.5)", np.log(2)),
        ("u_t = -u", ["u = 1"], "reaches((u - u^2)/(1 - u), 0.5)", np.log(2)),
        ("u_t = 1 + t", ["u = 0"], "reaches(u/t, 1.5)", 1),
        ("u_tt = -u", ["u = 1", "u_t = 0"], "reaches(1/u, -2)", 2 * np.pi / 3),
    ],
)
def test_a_level_is_not_reached_in_an_impulse_or_at_a_pole(equation, start, question, truth):
    problem = pw.Problem(equation, None, [own + " on t == 0" for own in start], time=[0, 3])
    found = pw.solve(problem).ask(question)
    assert abs(found.value - truth) <= found.error < 1e-4


def test_a_ripple_after_a_sudden_start_hides_no_later_crossing():
    conditions = ["u = 0 on t == 0", "u = 1 on x == 0", "u = 0 on x == 1"]
    solution = pw.solve(pw.Problem("u_t = u_xx", "box(x=[0, 1])", conditions, time=[0, 5]), tol=1e-2)
    found, truth = solution.ask("reaches(u, 1e-3, x=0.5)"), (0.25 / erfcinv(1e-3)) ** 2
    assert abs(found.value - truth) <= min(found.error, 0.1 * truth)
