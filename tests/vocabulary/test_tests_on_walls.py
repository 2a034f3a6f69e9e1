"""Boundary data whose tests or branch cuts lie along a wall."""

import numpy as np
import pytest
from expecting import ROD, SQUARE, expect

ON_BOTH_ENGINES = pytest.mark.parametrize("equation", ["laplace(u) = 0", "laplace(u) = 1e-30*u^2"])


@ON_BOTH_ENGINES
@pytest.mark.parametrize(
    "data",
    [
        "where(y == 1, 1, 0)",
        "y >= 1",
        "where(y < 1, 0, 1)",
        "y > 1 - 1e-10",
        "where(y == 1 and x < 0.5, 2, 0)",
    ],
)
def test_one_hot_side_of_four_gives_a_quarter_in_the_middle(equation, data):
    truths = {"u(0.5, 0.5)": 0.25, "boundary_integral(where(y == 1, 1, 0))": 1}
    expect(truths, equation, SQUARE, f"u = ({data})", tol=1e-3)


@ON_BOTH_ENGINES
def test_the_wall_of_a_hole_is_inside_the_hole(equation):
    let = {"hole": "ball([0, 0], 0.25)"}
    expect(
        {"u(0.5, 0)": 0.5}, equation, "ball([0, 0], 1) - hole", "u = where(inside(hole), 1, 0)", 1e-3, let=let
    )


@ON_BOTH_ENGINES
def test_an_angle_on_its_cut_has_the_branch_of_the_domain(equation):
    domain = "box(x=[-1, 1], y=[-1, 0]) - ball([0, 0], 0.1)"
    expect({"u(0, -0.5)": -np.pi / 2}, equation, domain, "u = atan2(y, x)", tol=1e-4)


def test_a_material_keeps_its_coefficient_on_the_wall():
    conditions = ["u = 0 on x == 0", "k*dn(u) = 1 on x == 1"]
    expect({"u(1)": 1 / 3}, "div(k*grad(u)) = 0", ROD, conditions, let={"k": "where(x < 1, 3, 50)"})


def test_a_test_with_a_zero_picks_out_the_flux_through_a_wall():
    expect({"boundary_integral(where(y >= 1, 1, 0)*dn(u))": 1}, "laplace(u) = 0", SQUARE, "u = y")


def test_a_test_tells_two_inner_surfaces_apart():
    conditions = ["u = 0 on x == 0", "u_x = 0 on x == 1"]
    conditions += [f"jump(u) = where(x == 0.25, 1, 2) on x == {place}" for place in (0.25, 0.5)]
    expect({"u(0.4)": 1, "u(0.8)": 3}, "u_xx = 0", ROD, conditions)


def test_a_test_that_also_picks_the_data_is_no_material():
    conditions = ["where(y >= 1, 2, 1)*dn(u) = where(y >= 1, 2, 0) on y > 0", "u = 0 on y == 0"]
    expect({"u(0.5, 1)": 1}, "laplace(u) = 0", SQUARE, conditions)
