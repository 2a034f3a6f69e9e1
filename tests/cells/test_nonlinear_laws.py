"""Textbook laws with a removable pole, a root that starts at zero, a wall with no total flux, or an unstable level."""

import numpy as np
import pytest
from checking import holds, solved_on
from scipy.integrate import solve_ivp

import pinnwright as pw

ROD = "box(x=[0, 1])"


def test_a_removable_pole_in_a_rate_needs_no_cells():
    conditions = ["u = 2*cos(pi*x) - 0.3 on t == 0", "u_x = 0"]
    solution = solved_on(
        "slabs", "u_t = 1e-12*u_xx + u/(1 - exp(-u))", ROD, conditions, time=[0, 1], tol=1e-4
    )
    right = solve_ivp(lambda _, u: u / -np.expm1(-u), [0, 1], [-0.3], rtol=1e-11, atol=1e-12).y[0, -1]
    assert holds(solution.ask("u(0.5, 1)"), right, 1e-2)
    assert solution.report.method["cells"] < 20 * solution.report.method["slabs"]


def test_ions_between_blocking_electrodes_reach_boltzmanns_law():
    cell = solved_on(
        "slabs",
        ["p_t = div(grad(p) + p*grad(V))", "n_t = div(grad(n) - n*grad(V))", "-2e-4*laplace(V) = p - n"],
        ROD,
        ["[p, n] = 1 on t == 0", "V = 2 - 4*x", "dn(p) + p*dn(V) = 0", "dn(n) - n*dn(V) = 0"],
        unknown=["p", "n", "V"],
        time=[0, 5],
        tol=1e-3,
    )
    assert holds(cell.ask("n(0, 5)/p(0, 5)"), np.exp(4), 0.01) and cell.report.method["slabs"] < 200


def test_a_front_that_invades_an_unstable_level():
    x = np.linspace(0.025, 99.975, 2000)
    lines = solve_ivp(
        lambda _, u: np.diff(np.pad(u, 1, "edge"), 2) / 0.05**2 + u * (1 - u),
        [0, 40],
        1.0 * (x < 5),
        "LSODA",
        t_eval=[40],
        lband=1,
        uband=1,
        rtol=1e-7,
        atol=1e-30,
    )
    conditions = ["u = where(x < 5, 1, 0) on t == 0", "u_x = 0"]
    front = solved_on(
        "slabs", "u_t = u_xx + u*(1 - u)", "box(x=[0, 100])", conditions, time=[0, 40], tol=1e-3
    )
    assert holds(front.ask("mean(u, t=40)"), lines.y.mean(), 0.01)


def test_a_pattern_at_rest_takes_long_steps():
    laws = ["u_xx + 100*(0.1 - u + u^2*v)", "40*v_xx + 100*(0.9 - u^2*v)"]
    pattern = solved_on(
        "slabs",
        [f"u_t = {laws[0]}", f"v_t = {laws[1]}"],
        "box(x=[0, 3])",
        ["u = 1 + 0.01*cos(5*pi*x/3) on t == 0", "v = 0.9 on t == 0", "[u_x, v_x] = 0"],
        unknown=["u", "v"],
        time=[0, 50],
        tol=1e-3,
    )
    assert holds(pattern.ask("mean(u, t=50)"), 1.0, 0.01)  # the sum of the two laws, at rest
    assert pattern.ask("u(0, 50)").value > 2 and pattern.report.method["slabs"] < 200


def test_a_level_at_rest_that_is_truly_unstable_is_still_left():
    conditions = ["u = 1 + 1e-9*cos(pi*x) on t == 0", "u_x = 0"]
    equation = "u_t = u_xx + (pi^2 + 15)*(u - 1) - 30*(mean(u) - 1) - 1e-9*(u - 1)^3"
    level = solved_on("slabs", equation, ROD, conditions, time=[0, 1.3], tol=1e-3)
    assert holds(level.ask("u(0, 1.3) - 1"), 1e-9 * np.exp(15 * 1.3), 0.1)


def test_separating_phases_keep_their_mean():
    conditions = ["c = 0.1 + 0.05*cos(2*pi*x) on t == 0", "c_x = 0", "c_xxx = 0"]
    equation = "c_t = laplace(c^3 - c - 0.01*c_xx)"
    phases = solved_on("slabs", equation, ROD, conditions, unknown="c", time=[0, 0.5], tol=1e-3)
    assert phases.ask("mean(c, t=0.5)").value == pytest.approx(0.1, abs=1e-7)


@pytest.mark.parametrize("loss", ["140*(T - 20)^1.25", "140*((T - 20)/16)^0.25*2*(T - 20)"])
@pytest.mark.parametrize("is_steady", [True, False])
def test_free_convection_from_the_ambient_temperature(loss, is_steady):
    conditions = ["200*dn(T) = 1e5 on x == 0", f"-200*dn(T) = {loss} on x == 1"]
    if is_steady:
        wall = solved_on("cells", "T_xx = 0", ROD, conditions, unknown="T", tol=1e-5).ask("T(1)")
    else:
        conditions.append("T = 20 on t == 0")
        wall = solved_on("slabs", "T_t = T_xx", ROD, conditions, unknown="T", time=[0, 30], tol=1e-4).ask(
            "T(1, 30)"
        )
    assert holds(wall, 20 + (1e5 / 140) ** 0.8, 1e-3)


def test_a_root_whose_base_is_truly_negative_is_not_solved():
    conditions = [
        "200*dn(T) = -1e4 on x == 0",
        "-200*dn(T) = 140*(T - 20)^1.25 on x == 1",
        "T = 20 on t == 0",
    ]
    with pytest.warns(pw.AccuracyWarning, match="the base of a root is negative"):
        pw.solve(pw.Problem("T_t = T_xx", ROD, conditions, unknown="T", time=[0, 30]), tol=1e-3)


@pytest.mark.parametrize(
    "stress", ["abs(u_x)^-0.4*u_x", "sign(u_x)*abs(u_x)^0.6", "(u_x^2 + 1e-30)^-0.2*u_x"]
)
def test_a_thinning_fluid_from_rest_with_a_plane_of_symmetry(stress):
    conditions = ["u = 0 on t == 0", "u_x = 0 on x == 0", "u = 0 on x == 1"]
    flow = solved_on("slabs", f"u_t = diff({stress}, x) + 1", ROD, conditions, time=[0, 20], tol=1e-3)
    assert holds(flow.ask("u(0, 20)"), 0.6 / 1.6, 0.01)


def test_a_conductivity_in_pieces_that_meet():
    conditions = ["T = 1000 on x == 0", "T = 20 on x == 1"]
    let = {"k": "where(T < 800, 54 - T/30, 54 - 800/30)"}
    wall = solved_on("cells", "div(k*grad(T)) = 0", ROD, conditions, unknown="T", let=let, tol=1e-5)
    flow = 54 * 780 - (800**2 - 20**2) / 60 + 200 * (54 - 800 / 30)  # by Kirchhoff's transform
    assert holds(wall.ask("boundary_integral(k*dn(T), x == 0)"), flow, 1e-2)


def test_rain_on_two_soils_as_van_genuchtens_curves_are_typed():
    let = {
        "n": "where(z > 80, 1.56, 1.89)",
        "m": "1 - 1/n",
        "S": "where(h < 0, (1 + (0.036*abs(h))^n)^-m, 1)",
        "theta": "0.078 + 0.352*S",
        "q": "25*sqrt(S)*(1 - (1 - S^(1/m))^m)^2*(h_z + 1)",
    }
    conditions = ["h = -100 on t == 0", "q = 5 on z == 100", "q = 0 on z == 0"]
    column = "box(z=[0, 100])"
    soil = solved_on(
        "slabs",
        "diff(theta, t) = diff(q, z)",
        column,
        conditions,
        unknown="h",
        let=let,
        time=[0, 1],
        tol=1e-2,
    )
    assert holds(soil.ask("integral(theta, t=1) - integral(theta, t=0)"), 5, 0.1)


@pytest.mark.parametrize(
    "flux", ["grad(f)*where(tau < 1, 1, (100*tau - 99)/tau)", "grad(f)/where(tau < 1, 1, tau/(100*tau - 99))"]
)
def test_a_bar_that_is_twisted_past_its_yield(flux):
    """The strain is 10 r, so the stress is 1 + (10 r - 1)/100 beyond r = 0.1. The law is continuous at the yield."""
    text, let = (f"-div({flux}) = 20", "ball([0, 0], 1)", "f = 0"), {"tau": "norm(grad(f))"}
    bar = solved_on("cells", *text, unknown="f", let=let, tol=1e-3)
    torque = 2 * np.pi * (10 * 0.1**4 / 4 + 0.99 * (1 - 0.1**3) / 3 + 0.1 * (1 - 0.1**4) / 4)
    assert holds(bar.ask("2*integral(f)"), torque, 0.01) and "jumps" not in str(bar.report.notes)


def test_the_speed_of_nagumos_front_as_an_unknown():
    equations = ["u_xx + c*u_x + u*(1 - u)*(u - 0.25) = 0", "c_x = 0"]
    conditions, guess = ["u = 1 on x == -40", "u = 0 on x == 40", "u(0) = 0.5"], ["1/(1 + exp(x))", "0.3"]
    front = solved_on(
        "cells", equations, "box(x=[-40, 40])", conditions, unknown=["u", "c"], guess=guess, tol=1e-6
    )
    assert holds(front.ask("c(0)"), 0.5 / np.sqrt(2), 1e-5)
