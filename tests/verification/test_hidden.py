"""Modes, imbalances and data that the sample points do not show."""

import numpy as np
import pytest
from scipy import integrate

import pinnwright as pw

pytestmark = pytest.mark.filterwarnings("ignore::pinnwright.AccuracyWarning")

SQUARE = "box(x=[0, 1], y=[0, 1])"
DISC = "ball([0, 0], 1)"


def report(equation, domain, conditions, tol=1e-6, seconds=60, **keys):
    return pw.solve(pw.Problem(equation, domain, conditions, **keys), tol=tol, max_seconds=seconds).report


def test_a_narrow_well_amplifies_a_weak_source():
    depth, width, source = 11, 0.03, 0.004
    drift = f"{2 * depth / width**2}*x*exp(-(x/{width})^2)"
    found = report(f"u_xx - {drift}*u_x = -{source}", "box(x=[-1, 1])", ["u = 1"], 1e-3, ask={"top": "u(0)"})

    x = np.linspace(0, 1, 200_001)
    weight = np.exp(depth * np.exp(-((x / width) ** 2)))  # the integrating factor
    slope = source * integrate.cumulative_simpson(weight, x=x, initial=0) / weight
    right = 1 + integrate.simpson(slope, x=x)
    assert right > 2
    assert found.verdict == "solved"
    assert abs(found.answers["top"].value - right) <= found.answers["top"].error < 0.05 * right


def test_a_small_part_that_nothing_cools_has_no_steady_state():
    found = report(
        "-laplace(u) = 2", f"{DISC} | ball([0, 2.5], 0.015)", ["u = 0 on y < 2", "dn(u) = 0 elsewhere"]
    )
    assert found.verdict == "inconsistent"


def test_a_loose_tolerance_does_not_excuse_an_imbalance():
    assert report("-laplace(u) = cos(pi*y) + 3e-4", SQUARE, ["dn(u) = 0"], 1e-2).verdict == "inconsistent"
    assert report("-laplace(u) = cos(pi*y)", SQUARE, ["dn(u) = 0"], 1e-2).verdict == "solved"


def test_a_robin_condition_at_an_eigenvalue():
    """r³ cos 3θ meets the condition with zero data."""
    assert report("laplace(u) = 0", DISC, ["dn(u) - 3*u = y"]).verdict == "not_unique"


def test_a_derivative_that_turns_through_the_boundary_leaves_many_solutions():
    """They are 2y + a + bx."""
    assert report("laplace(u) = 0", DISC, ["u_y = 2"], seconds=20).verdict == "not_unique"


def test_every_narrow_slot_that_one_test_picks_counts():
    period, level = 0.163, 0.99998
    flux = f"dn(u) = where(sin(2*pi*x/{period}) > {level}, 500, 0) on y == 0"
    found = report(
        "laplace(u) = 0", SQUARE, [flux, "u = 0 on y == 1", "dn(u) = 0 elsewhere"], 1e-3, ask={"m": "mean(u)"}
    )

    slots = len(np.arange(period / 4, 1, period))
    right = 500 * slots * period * np.arccos(level) / np.pi / 2
    assert abs(found.answers["m"].value - right) <= found.answers["m"].error < 0.02 * right


def test_a_bump_that_no_sample_point_reaches_in_high_dimension():
    problem = pw.Problem(
        "u_t = laplace(u)",
        "cube(dim=7)",
        ["u = 1 + prod(sin(pi*X/2)^24) on t == 0", "dn(u) = 0"],
        time=[0, 0.01],
    )
    found = pw.solve(problem, tol=1e-4, max_seconds=5).report
    assert found.verdict == "inaccurate"
    assert "peak around" in found.message
