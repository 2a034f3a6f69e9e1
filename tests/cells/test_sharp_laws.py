"""Fluxes and stored quantities that jump with an unknown, against Kirchhoff's transform and Neumann's solution."""

import numpy as np
import pytest
from checking import holds, solved_on
from scipy.optimize import brentq
from scipy.special import erf

import pinnwright as pw

ROD = "box(x=[0, 1])"
FROZEN_WALL = "div(k*grad(T)) = 0", ROD, ["T = -20 on x == 0", "T = 10 on x == 1"]


@pytest.mark.parametrize(
    "conductivity", ["where(T < 0, 2.2, 0.6)", "0.6 + 1.6*(not T >= 0)", "1.4 - 0.8*sign(T)"]
)
def test_a_conductivity_that_jumps_at_the_freezing_point_has_kirchhoffs_solution(conductivity):
    exact = "where(x < 0.88, (50*x - 44)/2.2, (50*x - 44)/0.6)"
    solution = solved_on("cells", *FROZEN_WALL, unknown="T", let={"k": conductivity}, exact=exact, tol=1e-6)
    assert holds(solution.ask("reaches(T, 0)"), 0.88, 1e-4)
    assert holds(solution.ask("boundary_integral(k*dn(T), x == 1)"), 50, 1e-5)
    assert any("spread over" in note for note in solution.report.notes)


def test_a_band_of_values_may_have_its_own_conductivity_and_a_saved_solution_keeps_the_bars(tmp_path):
    let = {"k": "where(T > -5 and T < 5, 3, 1)"}
    solution = solved_on("cells", *FROZEN_WALL, unknown="T", let=let, tol=1e-5)
    solution.save(tmp_path / "wall.npz")
    answer = pw.load(tmp_path / "wall.npz").ask("reaches(T, 5)")
    assert holds(answer, 0.9, 1e-3) and answer == solution.ask("reaches(T, 5)")


def test_a_lump_of_ice_takes_its_latent_heat_before_it_warms():
    keys = {"unknown": "T", "time": [0, 10], "let": {"H": "2*T + 30*(T > 0)"}}
    solution = solved_on("slabs", "diff(H, t) = 5", None, ["T = -3 on t == 0"], **keys, tol=1e-3)
    assert holds(solution.ask("T(10)"), 7, 1e-2)


@pytest.mark.parametrize(("start", "test", "end"), [(0, ">", 10), (0, ">=", 25), (-1e-3, ">=", 10 - 1e-3)])
def test_a_start_at_the_melting_point_has_the_phase_that_the_test_gives_it(start, test, end):
    keys = {"unknown": "T", "time": [0, 10], "let": {"H": f"2*T + 30*(T {test} 0)"}}
    solution = solved_on("slabs", "diff(H, t) = 5", None, [f"T = {start} on t == 0"], **keys, tol=1e-2)
    assert holds(solution.ask("T(10)"), end, 5e-2)


def test_the_enthalpy_form_of_melting_has_neumanns_front():
    def stefan(s):
        return np.exp(-(s**2)) * (1 / erf(s) - 1 / (1 - erf(s)) / 2) / np.sqrt(np.pi) - s

    conditions = ["u = -0.5 on t == 0", "u = 1 on x == 0", "dn(u) = 0 elsewhere"]
    text = "diff(u + (u > 0), t) = u_xx", "box(x=[0, 5])", conditions
    solution = solved_on("slabs", *text, time=[0, 1], tol=2e-2)
    assert holds(solution.ask("reaches(u, 0, t=1)"), 2 * brentq(stefan, 0.01, 2), 5e-2)


def test_what_no_smooth_step_can_stand_for_is_refused():
    with pytest.raises(pw.ProblemError, match="slope of a `min` or `max`"):
        pw.Problem("laplace(max(u, 0) + u) = 1", ROD, ["u = x - 0.5"])
    problem = pw.Problem(*FROZEN_WALL, unknown="T", let={"k": "where(T < 0, 2.2, 0.6)"})
    with pytest.raises(pw.ProblemError, match="a law that jumps"):
        pw.solve(problem, "gauss-newton")


def test_the_enthalpy_of_a_melting_lump_rises_while_its_temperature_stands_still(tmp_path):
    keys = {"unknown": "T", "time": [0, 40], "let": {"H": "2*T + 300*(T > 0)"}}
    solved_on("slabs", "diff(H, t) = 10", None, ["T = -10 on t == 0"], **keys, tol=1e-3).save(
        tmp_path / "a.npz"
    )
    solution = pw.load(tmp_path / "a.npz")
    assert holds(solution.ask("H(10)"), 80, 0.5) and holds(solution.ask("reaches(T < 0, 0.5)"), 17, 0.1)
    assert solution([5, 25], "H") == pytest.approx([30, 230], abs=0.1)


def test_a_bingham_plug_carries_the_stress_that_balances_the_pressure():
    keys = {"let": {"s": "u_x + 0.3*sign(u_x)"}, "tol": 1e-3}
    solution = solved_on("cells", "diff(s, x) = -1", "box(x=[-1, 1])", ["u = 0"], **keys)
    assert holds(solution.ask("s(0.15)"), -0.15, 1e-2) and holds(solution.ask("u(0)"), 0.245, 1e-2)


def test_on_a_wall_that_is_held_at_the_switch_a_flux_has_a_bar_and_a_slope_has_none():
    keys = {"unknown": "T", "let": {"k": "where(T < 0, 2.2, 0.6)"}, "tol": 1e-3}
    solution = solved_on("cells", "div(k*grad(T)) = 0", ROD, ["T = 10*x"], **keys)
    assert holds(solution.ask("boundary_integral(k*dn(T), x == 0)"), -6, 3)
    assert holds(solution.ask("T_x(0.5)"), 10, 0.1)
    for question in ("T_x(0)", "minimum(T_x)", "boundary_integral(dn(T), x == 0)"):
        assert solution.ask(question).error is None
