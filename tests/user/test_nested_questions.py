"""Searches inside other questions, and integrands with a jump or a kink that no test announces."""

import numpy as np
import pytest
from scipy.integrate import dblquad
from scipy.optimize import brentq

import pinnwright as pw

ODD = np.arange(1, 400, 2) * np.pi


def temperature(x, t):
    return 120 - 400 * np.sum(np.sin(ODD * x) * np.exp(-(ODD**2) * t) / ODD)


def mean_temperature(t):
    return 120 - 800 * np.sum(np.exp(-(ODD**2) * t) / ODD**2)


def when(history, level):
    return brentq(lambda t: history(t) - level, 0.01, 0.6)


def centre(t):
    return temperature(0.5, t)


@pytest.fixture(scope="module")
def heated_slab():
    problem = pw.Problem(
        "T_t = T_xx", "box(x=[0, 1])", ["T = 120", "T = 20 on t == 0"], unknown="T", time=[0, 0.6]
    )
    return pw.solve(problem, tol=1e-2, max_seconds=200)


@pytest.mark.parametrize(
    ("question", "truth"),
    [
        ("reaches(minimum(T), 100)", when(centre, 100)),
        ("reaches(maximum(T) - minimum(T), 5)", when(centre, 115)),
        (
            "reaches(T(0.1, t) - T(0.5, t), 40)",
            brentq(lambda t: temperature(0.1, t) - centre(t) - 40, 0.001, 0.015),
        ),
        ("reaches(T, maximum(T, x=0.5)/2, x=0.5)", when(centre, centre(0.6) / 2)),
        ("reaches(mean(T), 0.9*maximum(mean(T)))", when(mean_temperature, 0.9 * mean_temperature(0.6))),
        (
            "integral(T > maximum(T, t=0.01)/2, t=0.01)",
            2 * brentq(lambda x: temperature(x, 0.01) - 60, 0, 0.5),
        ),
    ],
)
def test_searches_nest_in_time(heated_slab, question, truth):
    found = heated_slab.ask(question)
    assert abs(found.value - truth) <= found.error < 0.03 * truth and found.place is None


def test_an_inner_extreme_that_may_be_of_a_moment_or_of_the_span_is_refused(heated_slab):
    with pytest.raises(pw.ProblemError, match="of each moment, or of the whole span"):
        heated_slab.ask("reaches(T, maximum(T)/2, x=0.5)")


def test_searches_nest_in_space():
    """The solution is 0.4 (1 - x²/4 - y²)."""
    duct = pw.solve(pw.Problem("-laplace(u) = 1", "ellipse([0, 0], [2, 1])", ["u = 0"]))
    for question, truth in (
        ("integral(u > 0.9*maximum(u))", 0.2 * np.pi),
        ("reaches(u, maximum(u)/2, y=0)", -(2**0.5)),
    ):
        found = duct.ask(question)
        assert abs(found.value - truth) <= found.error < 1e-5


@pytest.mark.parametrize("extra", ["", " + 1e-30*u^3"], ids=["network", "cells"])
def test_rules_are_cut_where_an_angle_jumps_or_a_root_bends(extra):
    solution = pw.solve(pw.Problem(f"laplace(u) = 0{extra}", "box(x=[-1, 1], y=[-0.7, 1])", ["u = y"]))
    angle = dblquad(lambda y, x: np.arctan2(y, x), -1, 1, 0.7, 1)[0]
    for question, truth in [
        ("integral(atan2(y, x))", angle),
        ("integral(atan2(u, x))", angle),
        ("integral(atan((x + 2)/y))", dblquad(lambda y, x: np.arctan((x + 2) / y), -1, 1, 0.7, 1)[0]),
        ("integral(sqrt((x - 0.748)^2))", 1.7 * (1 + 0.748**2)),
    ]:
        found = solution.ask(question)
        assert abs(found.value - truth) <= found.error < 1e-3


@pytest.mark.parametrize("extra", ["", " + 1e-30*u^3"], ids=["network", "cells"])
def test_an_extreme_on_the_far_side_of_a_jump_is_found(extra):
    solution = pw.solve(pw.Problem(f"u_xx = 0{extra}", "box(x=[0, 1])", ["u = x"]))
    found = solution.ask("minimum(where(u > 0.6137, 1000*(u - 0.6137) - 0.01, 0))")
    assert abs(found.value + 0.01) <= min(found.error, 1e-6)


def test_a_root_of_an_excess_has_a_bar_where_its_threshold_may_hide():
    """The level u = 0 is a triple one, so that it may lie anywhere between the samples."""
    solution = pw.solve(pw.Problem("u_xx = 6*x - 1.8", "box(x=[0, 1])", ["u = (x - 0.3)^3"]))
    found = solution.ask("integral(max(u, 0)^1.5)")
    assert abs(found.value - 0.7**5.5 / 5.5) <= found.error < 1e-5
