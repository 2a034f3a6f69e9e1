"""Answers that are infinite, or that a rule's points could miss, against what is known of them."""

import numpy as np
import pytest
from scipy.special import jv

import pinnwright as pw

pytestmark = pytest.mark.filterwarnings("ignore::pinnwright.AccuracyWarning")
SQUARE = "box(x=[0, 1], y=[0, 1])"


def test_the_force_on_a_sliding_lid_has_no_bar_and_that_on_the_floor_has():
    """The shear is like 1/r at the lid's ends, as in Taylor's scraping flow."""
    problem = pw.Problem(
        ["div(S) = 0", "div(U) = 0"],
        SQUARE,
        ["U = [1, 0] on y == 1", "U = 0 elsewhere"],
        unknown=["u", "v", "p"],
        let={"U": "[u, v]", "S": "-p*identity + grad(U) + transpose(grad(U))"},
        ask={"lid": "boundary_integral(S[0][1], y == 1)", "floor": "boundary_integral(S[0][1], y == 0)"},
    )
    answers = pw.solve(problem, tol=1e-2).report.answers
    assert answers["lid"].error is None
    assert answers["floor"].error < 0.1 * abs(answers["floor"].value)


def test_the_heat_through_a_hot_side_has_no_bar_but_that_through_the_opposite_side_is_the_series():
    ask = {name: f"boundary_integral((1 + u)*dn(u), y == {y})" for name, y in [("hot", 1), ("cold", 0)]}
    problem = pw.Problem("div((1 + u)*grad(u)) = 0", SQUARE, ["u = 1 on y == 1", "u = 0 elsewhere"], ask=ask)
    answers = pw.solve(problem, tol=1e-3).report.answers
    odd = np.pi * np.arange(1, 21, 2)
    assert answers["hot"].error is None
    assert abs(answers["cold"].value + 1.5 * np.sum(8 / odd / np.sinh(odd))) < answers["cold"].error < 1e-2


@pytest.mark.parametrize("tol", [1e-3, 1e-4])
def test_the_largest_stress_at_a_clamped_corner_is_not_solved(tol):
    """It is like r^-0.24, by Williams's expansion."""
    problem = pw.Problem(
        "div(S) = 0",
        SQUARE,
        ["U = 0 on x == 0", "S @ normal = [1, 0] on x == 1", "S @ normal = 0 elsewhere"],
        unknown=["u", "v"],
        let={"U": "[u, v]", "e": "(grad(U) + transpose(grad(U)))/2", "S": "0.7*e + 0.3*trace(e)*identity"},
        ask={"peak": "maximum(S[0][0])"},
    )
    report = pw.solve(problem, tol=tol).report
    assert report.error_estimate < tol
    assert report.verdict == "inaccurate" and "`peak`" in report.message


@pytest.mark.parametrize("seed", range(4))
def test_a_narrow_weight_is_found_wherever_it_is(seed):
    rng = np.random.default_rng(seed)
    (x, y), width = rng.uniform(0.1, 0.9, 2), 10 ** rng.uniform(-5, -2.5)
    solution = pw.solve(pw.Problem("laplace(u) = 0", SQUARE, "u = x"))
    found = solution.ask(f"integral(u*exp(-((x - {x})^2 + (y - {y})^2)/{width}^2))/(pi*{width}^2)")
    assert abs(found.value - x) < found.error < 1e-6


@pytest.mark.parametrize("question", ["integral(u, norm(X - 0.5) < 0.5)", "integral(exp(-20*u))"])
def test_an_integral_that_few_random_points_carry_has_no_bar(question):
    solution = pw.solve(pw.Problem("laplace(u) = 30", "cube(dim=15)", "u = sum(X^2)"))
    assert solution.ask(question).error is None
    assert solution.ask("mean(u)").value == pytest.approx(5, rel=1e-4)


def test_the_layer_round_a_hole_in_high_dimension_is_followed():
    dim, radius = 20, 0.525
    problem = pw.Problem(
        "laplace(u) = 0",
        f"ball(dim={dim}) - hole",
        ["u = 2 on hole", "u = 1 elsewhere"],
        let={"hole": f"ball({[0] * dim}, 0.5)"},
    )
    found = pw.solve(problem).ask(f"u(X={radius / dim**0.5})")
    assert abs(found.value - 1 - (radius ** (2 - dim) - 1) / (2 ** (dim - 2) - 1)) < found.error < 1e-2


def test_a_complex_extra_condition_is_refused_and_its_two_parts_give_the_impedance_of_a_wire():
    current, wire = "integral(V - 8j*A)", ("-laplace(A) + 8j*A = V", "ball([0, 0], 1)")
    with pytest.raises(pw.ProblemError, match="is complex"):
        pw.Problem(*wire, ["A = 0", f"{current} = 1"], unknown="A", find={"V": 1})
    conditions = ["A = 0", f"real({current}) = 1", f"imag({current}) = 0"]
    problem = pw.Problem(*wire, conditions, unknown="A", let={"V": "a + 1j*b"}, find={"a": 1, "b": 1})
    found, k = pw.solve(problem).report.constants.values, np.sqrt(-8j)
    assert found["a"].value + 1j * found["b"].value == pytest.approx(k * jv(0, k) / (2 * np.pi * jv(1, k)))


@pytest.mark.parametrize(
    "values", [np.array([1j, 2]), np.ma.masked_equal([1.0, 0.0], 0), np.array([1, 2], "timedelta64[m]")]
)
def test_readings_that_a_cast_would_change_are_refused(values):
    measured = [{"quantity": "u", "points": [0.3, 0.6], "values": values}]
    with pytest.raises(pw.ProblemError, match="complex, masked"):
        pw.Problem("-k*u_xx = 2", "box(x=[0, 1])", "u = 0", find={"k": 1}, measured=measured)


def test_an_audit_does_not_drop_an_imaginary_part():
    with pytest.raises(pw.ProblemError, match="complex"):
        pw.verify(pw.Problem("-u_xx = 2", "box(x=[0, 1])", "u = 0"), lambda x: x * (1 - x) + 1j, batched=True)


def test_the_flow_across_a_line_that_ends_at_a_jump_has_no_bar():
    solution = pw.solve(
        pw.Problem("laplace(u) = 0", SQUARE, ["u = 1 on y == 0 and x < 0.5", "u = 0 elsewhere"])
    )
    assert solution.ask("boundary_integral(u_x, x == 0.5)").error is None
    assert solution.ask("boundary_integral(u_x, x == 0.25)").error < 1e-4


@pytest.mark.parametrize("extra", ["", " + 1e-30*u^3"], ids=["network", "cells"])
def test_a_jump_that_is_far_under_the_tolerance_still_makes_slopes_infinite(extra):
    conditions = ["u = g + 0.001 on x == 0", "u = g elsewhere"]
    problem = pw.Problem(f"laplace(u) = 0{extra}", SQUARE, conditions, let={"g": "exp(3*x)*sin(3*y)"})
    solution = pw.solve(problem, tol=1e-3)
    for question in [
        "maximum(norm(grad(u)))",
        "boundary_integral(dn(u), x == 0)",
        "integral(u_x^2)",
        "u_y(0, 0)",
    ]:
        assert solution.ask(question).error is None, question
    found, odd = solution.ask("boundary_integral(dn(u), x == 1)"), np.pi * np.arange(1, 21, 2)
    truth = np.exp(3) * (1 - np.cos(3)) - 0.001 * np.sum(8 / odd / np.sinh(odd))
    assert abs(found.value - truth) <= found.error < 0.01 * truth


@pytest.mark.parametrize("outer", ["ball([0, 0], 1)", "box(x=[-1, 1.2], y=[-0.1, 2])"])
def test_the_flow_between_two_held_walls_that_touch_has_no_bar(outer):
    conditions, let = ["u = 1 on core", "u = 0 elsewhere"], {"core": "ball([0.3, 0.4], 0.5)"}
    solution = pw.solve(pw.Problem("laplace(u) = 0", f"{outer} - core", conditions, let=let), tol=1e-2)
    assert solution.ask("boundary_integral(dn(u), core)").error is None


def test_the_tail_of_a_bump_in_held_values_is_no_jump():
    conditions, odd = ["u = exp(-100*(x - 0.5)^2) on y == 0", "u = 0 elsewhere"], np.pi * np.arange(1, 60, 2)
    solution = pw.solve(pw.Problem("laplace(u) = 0", SQUARE, conditions), tol=1e-5)
    terms = 0.4 * np.sqrt(np.pi) * np.exp(-(odd**2) / 400) * np.sin(odd / 2) / np.tanh(odd)
    found = solution.ask("boundary_integral(dn(u), y == 0)")
    assert abs(found.value - terms.sum()) <= found.error < 1e-2


def test_the_flow_beside_a_jump_is_finite_if_nothing_diffuses_along_the_wall():
    """The coordinate y is a time here, and the flux falls as its root."""
    conditions, odd = ["u = 1 on x == 0", "u = 0 on x == 1 or y == 0"], np.pi * np.arange(1, 10)
    found = pw.solve(pw.Problem("u_y = u_xx", SQUARE, conditions), tol=1e-3).ask(
        "boundary_integral(dn(u), x == 0)"
    )
    assert abs(found.value - (4 / 3 - 2 * np.sum(np.exp(-(odd**2)) / odd**2))) <= found.error


ELL = "box(x=[0, 2], y=[0, 2]) - box(x=[1, 2], y=[1, 2])"


@pytest.mark.parametrize("equation", ["laplace(u) = 0", "laplace(u) = 1e-30*u^2"], ids=["network", "cells"])
def test_a_peak_slope_takes_in_a_singular_corner_that_is_far_from_the_highest_hill(equation):
    """With no x² in the data the solution is exp(x) sin(y), whose slope is exp(x). With it, that is r^(-1/3)."""

    def asked(share, question):
        problem = pw.Problem(equation, ELL, f"u = exp(x)*sin(y) + {share}*x^2")
        return pw.solve(problem, tol=1e-5, max_seconds=200).ask(question)

    smooth = asked(0, "maximum(norm(grad(u)))")
    assert abs(smooth.value - np.exp(2)) <= smooth.error < 0.05
    assert asked(0.1, "maximum(norm(grad(u)))").error is None
    assert asked(0.1, "minimum(1/norm(grad(u)))").error is None
    assert asked(0.1, "maximum(where(x > 1.2, norm(grad(u)), 0))").error < 0.05
    assert asked(0.1, "minimum(norm(grad(u)))").error < 0.05


@pytest.mark.parametrize(
    ("wall", "start", "lowest", "highest"),
    [
        ("20", "800", 20, 800),
        ("20 + 80*exp(-30*t)", "20", 20, 100),
        ("where(t > 0.3, 100, 20)", "20", 20, 100),
    ],
)
def test_the_extremes_after_a_quench_are_those_of_the_maximum_principle(wall, start, lowest, highest):
    problem = pw.Problem(
        "u_t = u_xx", "box(x=[0, 1])", [f"u = {wall}", f"u = {start} on t == 0"], time=[0, 1]
    )
    solution = pw.solve(problem, tol=1e-5, max_seconds=200)
    most, least = solution.ask("maximum(u)"), solution.ask("minimum(u)")
    assert abs(most.value - highest) <= most.error and abs(least.value - lowest) <= least.error
    assert abs(most.value - highest) < 1e-3 * highest and abs(least.value - lowest) < 1e-3 * highest


def test_a_thin_hot_layer_that_fades_within_the_first_steps_is_the_maximum():
    conditions = ["u = 80", "u = where(abs(x - 0.4) < 0.002, 100, 20) on t == 0"]
    solution = pw.solve(pw.Problem("u_t = u_xx", "box(x=[0, 1])", conditions, time=[0, 1]), tol=1e-5)
    most = solution.ask("maximum(u)")
    assert abs(most.value - 100) <= min(most.error, 10) and abs(most.place["x"] - 0.4) < 0.002


def test_the_extremes_beside_a_hot_side_are_the_held_values():
    problem = pw.Problem("div((1 + 0.01*u)*grad(u)) = 0", SQUARE, ["u = 100 on y == 1", "u = 20 elsewhere"])
    solution = pw.solve(problem, tol=1e-4)
    for question, held in ("maximum(u)", 100), ("minimum(u)", 20), ("maximum(u, y=1)", 100):
        answer = solution.ask(question)
        assert abs(answer.value - held) <= min(answer.error, 0.1) and answer.error < 3
    assert 20 < solution.ask("maximum(u, x=0, y=1)").value < 110
