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


@pytest.mark.parametrize("equation", ["laplace(u) = 0", "laplace(u) = 1e-30*u^2"])
@pytest.mark.parametrize(
    ("question", "right"),
    [
        ("maximum(u + 3/(1 + ((x - 0.3)/1e-6)^2))", 3.3),
        ("maximum(u + 3*max(0, 1 - 1e4*norm(X - [0.3, 0.6])))", 3.3),
        (
            "integral(u*sin(pi*x)^10000)",
            integrate.quad(lambda x: np.sin(np.pi * x) ** 10000, 0.45, 0.55)[0] / 2,
        ),
        ("integral(u*spot(x, y))", 0.3 * np.pi * 2e-3**2),
    ],
)
def test_a_narrow_feature_of_a_question_is_found(equation, question, right):
    let = {"spot": lambda points: np.exp(-((points - [0.3, 0.6]) ** 2).sum(axis=1) / 2e-3**2)}
    answer = report(equation, SQUARE, "u = x", let=let, ask={"asked": question}).answers["asked"]
    assert answer.value == pytest.approx(right, rel=1e-6)


@pytest.mark.parametrize("sensor", ["mean(u)", "u(0.99)"])
def test_a_tiny_mode_that_a_sensor_feeds_through_a_wall_grows(sensor):
    conditions = [
        "u_x = 0 on x == 0",
        f"u_x = 30*({sensor} - 1)*(2 - {sensor}) on x == 1",
        "u = 1 + 1e-9 on t == 0",
    ]
    found = report(
        "u_t = u_xx", "box(x=[0, 1])", conditions, 1e-3, time=[0, 50], ask={"end": "mean(u, t=50)"}
    )
    assert found.verdict == "solved"
    assert abs(found.answers["end"].value - 2) <= found.answers["end"].error < 0.01


def test_a_spike_in_a_slope_is_not_stepped_over():
    """The flux rises by 1 where the slope passes 0.5, so the slope at 0.25 is 0.5; without the spike it is -0.5."""
    equation = "u_xx*(1 + 1e4*exp(-((u_x - 0.5)/1e-4)^2)/sqrt(pi)) = 2"
    keys = {"guess": "x^2/2", "ask": {"slope": "u_x(0.25)"}}
    found = report(equation, "box(x=[0, 1])", ["u = 0 on x == 0", "u_x = 1 on x == 1"], 1e-3, **keys)
    assert found.verdict == "inaccurate" and "too sharp" in found.message


@pytest.mark.parametrize(
    "domain",
    [
        "box(x=[0, 1], y=[0, 1]) | box(x=[1 + gap, 2], y=[0, 1])",
        "box(x=[0, 2], y=[0, 1]) - (box(x=[0, 1 + gap], y=[0.5, 2]) & box(x=[1, 2], y=[0.5, 2]))",
        "box(x=[0, 1], y=[0, 1], z=[0, 1]) | box(x=[1 + gap, 2], y=[0, 1], z=[0, 1])",
    ],
)
def test_a_gap_too_narrow_to_see_is_not_closed_in_silence(domain):
    conditions = ["u = 0 on x == 0", "u = 1 on x == 2", "dn(u) = 0 elsewhere"]
    found = report("laplace(u) = 0", domain, conditions, 1e-2, let={"gap": 1e-10})
    assert found.verdict == "inaccurate" and "a gap near x = 1," in found.message
    assert report("laplace(u) = 0", domain, conditions, 1e-2, let={"gap": 3e-16}).verdict == "solved"
