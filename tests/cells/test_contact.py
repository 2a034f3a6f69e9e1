"""Obstacles, walls and thresholds that are touched over a small part or for a moment."""

import numpy as np
import pytest
from checking import holds, solved_on
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

LINE, PEG = "box(x=[0, 1])", {"peg": "1e-3 - (x - 0.37)^2/0.01"}


def test_a_peg_lifts_a_string_though_no_first_point_feels_it():
    string = solved_on("cells", "min(-u_xx, u - peg) = 0", LINE, "u = 0", let=PEG, tol=1e-6)
    touching = np.sqrt(0.37**2 - 1e-5)  # where the line from the left end is tangent to the peg
    assert holds(string.ask("u(0.37)"), 1e-3, 1e-5)
    assert holds(string.ask("u(0.2)"), 0.2 * 200 * (0.37 - touching), 1e-4)


def test_a_sagging_cable_comes_to_rest_on_a_peg():
    text = "u_t = u_xx - 0.08 + 1e7*max(peg - 0.006 - u, 0)", LINE, ["u = 0", "u = 0 on t == 0"]
    cable = solved_on("slabs", *text, let=PEG, time=[0, 3], tol=1e-3)
    assert cable.ask("u(0.37, 3)").value == pytest.approx(-0.005, rel=3e-3)  # It is -0.0093 with no peg.


def test_a_ball_pokes_a_membrane():
    text = "min(-laplace(u), u - 1e-3 + (x^2 + y^2)/0.01) = 0", "ball([0, 0], 0.5)", "u = 0"
    rim = brentq(lambda r: 1e-3 - 100 * r**2 - 200 * r**2 * np.log(0.5 / r), 1e-6, 0.01)
    assert holds(solved_on("cells", *text, tol=1e-3).ask("u(0.1, 0)"), 200 * rim**2 * np.log(5), 0.01)


@pytest.mark.parametrize(
    "contact", ["min(dn(u), u) = 0", "0 = 2*max(-dn(u), -1e3*u)", "min(u + 1, dn(u) + 1) = 1"]
)
def test_signorinis_condition(contact):
    exact = "((x - 0.13)^2 + y^2)^0.75*cos(1.5*atan2(y, x - 0.13))"
    conditions = [f"{contact} on y == 0", f"u = {exact} elsewhere"]
    solution = solved_on(
        "cells", "laplace(u) = 0", "box(x=[-1, 1], y=[0, 1])", conditions, exact=exact, tol=1e-4
    )
    assert holds(solution.ask("u(0.63, 0)"), 0.5**1.5, 1e-3)


def test_a_round_wall_is_touched_between_its_points():
    """The solution is nowhere under the obstacle, whose top on the wall is 1e-4, and nowhere over that top."""
    contact = "min(dn(u), u - 1e-4 + (x - 0.6)^2 + (y - 0.8)^2) = 0"
    solution = solved_on("cells", "-laplace(u) + u = 0", "ball([0, 0], 1)", contact, tol=1e-3)
    assert holds(solution.ask("u(0.6, 0.8)"), 1e-4, 0.02)


def test_hertzs_ball_on_a_block_ten_times_its_radius():
    """Hertz's pressure is for a half-space. The block's held sides add a tenth of a percent."""
    let = {
        "U": "[u, w]",
        "e": "(grad(U) + transpose(grad(U)))/2",
        "s": "2e5/1.3*(e + 0.75*trace(e)*identity)",
    }
    conditions = [
        "U = 0 on z == -100 or r == 100",
        "(s @ normal)[0] = 0 on z == 0",
        "min(-(s @ normal)[1], r^2/20 - 0.01 - w) = 0 on z == 0",
    ]
    text = "div(s) = 0", "box(r=[0, 100], z=[-100, 0])", conditions
    block = solved_on(
        "cells", *text, unknown=["u", "w"], let=let | {"p": "-s[1][1]"}, axisymmetric="r", tol=1e-4
    )
    assert holds(block.ask("w(0, 0)"), -0.01, 1e-3)
    assert block.ask("p(0, 0)").value == pytest.approx(2 / np.pi * 2e5 / 0.91 * np.sqrt(0.01 / 10), rel=3e-3)


def test_a_free_beam_lifts_off_its_bed():
    """The part that stays down has the length π/β, and sinks by coth(π/2) times as much as a beam that is tied down
    (Weitsman, On foundations that react in compression only).
    """
    text = "2e6*w_xxxx + 1e7*max(w, 0) = 1e5*delta(x)", "box(x=[-4, 4])", ["w_xx = 0", "w_xxx = 0"]
    beta = (1e7 / 8e6) ** 0.25
    assert holds(
        solved_on("cells", *text, unknown="w", tol=1e-6).ask("w(0)"), beta / 200 / np.tanh(np.pi / 2), 1e-5
    )


def test_two_bodies_touch_on_a_short_piece_of_their_interface():
    """The force is by a cosine Green's function on that interface, and nonnegative least squares."""
    spring = "dn(u) = 1e4*min(jump(u) - 0.001 + (y - 0.37)^2, 0) on x == 0"
    text = (
        "laplace(u) = 0",
        "box(x=[-1, 1], y=[0, 1])",
        ["u = 0 on abs(x) == 1", "dn(u) = 0 elsewhere", spring],
    )
    assert holds(
        solved_on("cells", *text, tol=1e-3).ask("boundary_integral(dn(u), x == 1)"), -2.23924e-4, 0.01
    )


def test_a_sheet_gives_off_only_where_it_is_hottest():
    equations = ["laplace(T) = 0", "laplace(c) = c - delta(x - 0.4)*max(T - 99.9, 0)"]
    conditions = ["T = 100 - 100*(y - 0.37)^2 + 100*(x - 0.4)^2", "dn(c) = 0"]
    solution = solved_on(
        "cells", equations, "box(x=[0, 1], y=[0, 1])", conditions, unknown=["T", "c"], tol=1e-3
    )
    assert holds(solution.ask("integral(c)"), 4 / 3 * 0.1 * np.sqrt(1e-3), 0.01)


def test_an_integral_in_an_equation_takes_in_only_the_top_of_a_hill():
    equations = ["-laplace(T) = 400", "c - laplace(c) = integral(max(T - 99.9, 0))"]
    solution = solved_on(
        "cells", equations, "ball([0, 0], 1)", ["T = 0", "dn(c) = 0"], unknown=["T", "c"], tol=1e-2
    )
    assert holds(solution.ask("c(0.5, 0)"), np.pi / 200 * 0.1**2, 0.1)


HOT_FOR = np.pi - 2 * np.arcsin(0.9995)  # The end of this rod, at 37 + 20 sin(t), is over 56.99 for so long.


@pytest.mark.parametrize(
    ("equation", "walls", "question", "right"),
    [
        (
            "c_t = c_xx",
            ["dn(c) = 0 on x == 0", "dn(c) = where(T > 56.99, 1, 0) on x == 1"],
            "mean(c, t=3)",
            HOT_FOR,
        ),
        ("c_t = where(T(1) > 56.99, 1, 0)", [], "c(0.5, 3)", HOT_FOR),
        ("c_t = max(T - 56.99, 0)", [], "c(1, 3)", 40 * np.sin(HOT_FOR / 2) - 19.99 * HOT_FOR),
    ],
)
def test_a_threshold_is_passed_only_between_two_stages(equation, walls, question, right):
    conditions = ["T = 37 on x == 0", "dn(T) = 20*sin(t) on x == 1", "[T, c] = [37, 0] on t == 0", *walls]
    text = ["T_t = T_xx + 20*x*cos(t)", equation], LINE, conditions
    assert holds(
        solved_on("slabs", *text, unknown=["T", "c"], time=[0, 3], tol=1e-3).ask(question), right, 0.02
    )


def test_a_swing_grazes_a_stop():
    def rates(_, y):
        return [y[1], -y[0] - 1e6 * max(y[0] - 0.9999, 0)]

    right = solve_ivp(rates, [0, 3], [0, 1], "DOP853", rtol=1e-10, atol=1e-12, max_step=2e-3).y[0, -1]
    text = (
        "u_tt = u_xx - u - 1e6*max(u - 0.9999, 0)",
        LINE,
        ["dn(u) = 0", "u = 0 on t == 0", "u_t = 1 on t == 0"],
    )
    assert holds(solved_on("slabs", *text, time=[0, 3], tol=1e-4).ask("u(0.5, 3)"), right, 0.02)
