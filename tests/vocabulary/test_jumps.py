"""Conditions that hold a jump, those with a second derivative, and questions about a part of the domain."""

import numpy as np
import pytest
from expecting import DISC, ROD, SQUARE, expect
from hypothesis import given, settings
from hypothesis import strategies as st

import pinnwright as pw

RESISTS = "jump(u) = dn(u) on x == 0.5"
ACROSS = ["u = x on x == 0 or x == 1", "dn(u) = 0 elsewhere"]
decades = st.floats(-3, 3).map(lambda power: 10**power)


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(decades, decades, st.floats(0.1, 0.9))
def test_resistances_in_series(contrast, resistance, place):
    flux = 1 / (place / contrast + resistance + 1 - place)
    let = {"k": f"where(x < {place}, {contrast}, 1)", "R": resistance, "flux": "k*u_x"}
    truths = {"flux(0)": flux, f"boundary_integral(k*dn(u), x == {place})": flux}
    expect(truths, "div(k*grad(u)) = 0", ROD, ["u = x", f"jump(u) = R*k*dn(u) on x == {place}"], let=let)


@pytest.mark.parametrize(
    ("value", "condition"),
    [
        (-0.25, "jump(u) = 2 on 0.5 == x"),
        (0.375, "jump(dn(u)) = -1 on x == 0.5"),
        (1 / 6, "jump(u/where(x < 0.5, 1, 2)) = 0 on x == 0.5"),
        (0.75, "jump(u) = 2 on box(x=[0.5, 1])"),
        ((3 - np.sqrt(5)) / 8, "dn(u) = jump(u)*abs(jump(u)) on x == 0.5"),
    ],
)
def test_each_kind_of_jump(value, condition):
    expect({"u(0.25)": value}, "u_xx = 0", ROD, ["u = x", condition])


@pytest.mark.parametrize("place", [0.3, 0.5, 0.77])
def test_a_level_that_is_jumped_over_is_reached_at_the_jump(place):
    conditions = ["u = 0 on x == 0", "u = 3 on x == 1", f"jump(u) = 2 on x == {place}"]
    answer = pw.solve(pw.Problem("u_xx = 0", ROD, conditions)).ask("reaches(u, 1.5)")
    assert abs(answer.value - place) <= answer.error < 1e-9


def test_a_heated_core():
    rim = np.log(2) / 8 + 0.025
    truths = {
        "u(0, 0)": rim + 1 / 16,
        "mean(u, core)": rim + 1 / 32,
        "boundary_integral(dn(u), core)": -np.pi / 4,
    }
    conditions, let = ["u = 0", "jump(u) = 0.1*dn(u) on core"], {"core": "ball([0, 0], 0.5)"}
    expect(truths, "-laplace(u) = where(inside(core), 1, 0)", DISC, conditions, let=let)


def test_two_shapes_that_only_touch():
    left = {"left": "box(x=[0, 0.5], y=[0, 1])"}
    conditions = [*ACROSS, "jump(u) = dn(u) on left"]
    expect(
        {"mean(u, left)": 0.125}, "laplace(u) = 0", "left | box(x=[0.5, 1], y=[0, 1])", conditions, let=left
    )


@pytest.mark.parametrize(("domain", "conditions"), [(ROD, ["u = x"]), (SQUARE, ACROSS)])
def test_in_time(domain, conditions):
    truths = {"mean(u, x < 0.5, t=9)": 0.125, "boundary_integral(dn(u), x == 0.5, t=9)": 0.5}
    expect(
        truths, "u_t = laplace(u)", domain, [*conditions, RESISTS, "u = x on t == 0"], tol=1e-4, time=[0, 9]
    )


def test_in_a_system():
    conditions = ["u = x", "v = x", RESISTS, "jump(v) = 3*jump(u) on x == 0.5"]
    expect(
        {"u(0.25)": 0.125, "v(0.25)": -0.125}, ["u_xx = 0", "v_xx = 0"], ROD, conditions, unknown=["u", "v"]
    )


@pytest.mark.parametrize(
    ("conditions", "cause"),
    [
        (["jump(u) = 1"], "needs its surface"),
        (["jump(u) = 1 on x == 1"], "selects nothing"),
        (["jump(x) = u on x == 0.5"], "no unknown jumps"),
        ([RESISTS, "jump(u) = 0 on x == 0.5"], "already"),
        (["jump(u_xx) = 0 on x == 0.5"], "order"),
    ],
)
def test_refusals(conditions, cause):
    with pytest.raises(pw.ProblemError, match=cause):
        pw.Problem("u_xx = 0", ROD, ["u = x", *conditions])


def test_no_other_method_drops_a_jump():
    with pytest.raises(pw.ProblemError, match="jump"):
        pw.solve(pw.Problem("u_xx = 0", ROD, ["u = x", RESISTS]), "kernel-flow")


def test_parts_of_one_network():
    truths = {"integral(u, ball([0.5, 0.5], 0.25))": np.pi / 64, "boundary_integral(dn(u), y == x/2)": 0.375}
    solution = expect(truths, "laplace(u) = 0", SQUARE, "u = x*y")
    assert solution.ask("boundary_integral(u, segment([0.5, 0.2], [0.5, 0.6]))").value == pytest.approx(0.08)
    with pytest.raises(pw.ProblemError, match="selects nothing"):
        solution.ask("mean(u, ball([3, 3], 1))")


def test_a_second_derivative_at_a_far_end():
    equation = "V_t + 0.02*S^2*V_SS + 0.05*S*V_S = 0.05*V"
    conditions = ["V = max(S - 100, 0) on t == 1", "V_SS = 0 on S == 400"]
    solution = expect(
        {"V(100, 0)": 10.450583572}, equation, "box(S=[0, 400])", conditions, unknown="V", time=[0, 1]
    )
    assert solution.report.max_error_bound is None


def test_conditions_at_points_stand_in_for_the_ends():
    expect({"u(3)": np.cos(3)}, "u_xx + u = 0", "box(x=[-5, 5])", ["u(0) = 1", "u_x(0) = 0"])
