"""Problems in time that need cells, against closed forms and series."""

import functools

import numpy as np
import pytest
from checking import holds, solved_on
from scipy import optimize, special

import pinnwright as pw
from pinnwright.adaptive import routes
from pinnwright.cells.transient import march

ROD = "box(x=[0, 1])"
ODD = 2 * np.arange(4000) + 1


@pytest.fixture(autouse=True)
def on_cells(monkeypatch):
    monkeypatch.setattr(routes, "MOST_SIDES", {1: 0, 2: 0, 3: 0})


solved = functools.partial(solved_on, "cells", tol=1e-6)


def test_a_spreading_gaussian_and_its_questions(tmp_path):
    let = {"g": "exp(-x^2/(4*(t + 0.001)))/sqrt(4*pi*(t + 0.001))"}
    conditions = ["u = g on t == 0", "u = g"]
    solution = solved("u_t = u_xx", "box(x=[-1, 1])", conditions, time=[0, 1], let=let, exact="g")
    for time in (0, 0.25, 1):
        spread = np.sqrt(4 * (time + 0.001))
        assert holds(solution.ask(f"integral(u, t={time})"), special.erf(1 / spread), 1e-4)
        assert holds(solution.ask(f"maximum(u, t={time})"), 1 / spread / np.sqrt(np.pi), 1e-4)
    flux = -np.exp(-1 / 4.004) / np.sqrt(4.004 * np.pi) / 1.001
    assert holds(solution.ask("boundary_integral(dn(u), t=1)"), flux, 1e-2)
    assert holds(solution.ask("reaches(u, 1, x=0)"), 1 / (4 * np.pi) - 0.001, 1e-3)
    solution.save(tmp_path / "saved.npz")
    assert pw.load(tmp_path / "saved.npz").ask("mean(u, t=0.5)") == solution.ask("mean(u, t=0.5)")


@pytest.mark.parametrize("rim", ["x <= 0", "x == 0"])
def test_a_tank_keeps_its_own_initial_value(rim):
    """A stirred tank on the end of a long rod, of the capacity of one unit of its length: exp(t) erfc(√t)."""
    conditions = [f"u = where({rim}, 1, 0) on t == 0", "u_t = u_x on x == 0", "u = 0 on x == 12"]
    solution = solved("u_t = u_xx", "box(x=[0, 12])", conditions, time=[0, 1], tol=1e-4)
    assert holds(solution.ask("u(0, 0.5)"), special.erfcx(np.sqrt(0.5)), 1e-3)


def test_a_tank_along_a_plate_shares_its_heat():
    conditions = ["u = where(x == 0, 1, 0) on t == 0", "u_t = u_x on x == 0", "dn(u) = 0 elsewhere"]
    solution = solved("u_t = laplace(u)", "box(x=[0, 1], y=[0, 1])", conditions, time=[0, 10], tol=1e-3)
    assert holds(solution.ask("u(0.7, 0.2, 10)"), 0.5, 1e-2)


def test_a_problem_that_runs_backwards():
    conditions = ["V = sin(pi*x) on t == 2", "V = 0"]
    solved("V_t + V_xx = 0", ROD, conditions, unknown="V", time=[1, 2], exact="exp(pi^2*(t - 2))*sin(pi*x)")


def test_a_pulse_goes_round_a_ring():
    let = {"g": "exp(3*cos(2*pi*(x - t)))"}
    solved(
        "u_t + u_x = 0", ROD, ["u = g on t == 0", "periodic in x"], time=[0, 2], tol=1e-4, let=let, exact="g"
    )


def test_a_wave_from_rest_and_a_push():
    conditions = ["u = 0", "u = sin(pi*x) on t == 0", "u_t = 6*pi*sin(3*pi*x) on t == 0"]
    exact = "sin(pi*x)*cos(2*pi*t) + sin(3*pi*x)*sin(6*pi*t)"
    solved("u_tt = 4*u_xx", ROD, conditions, time=[0, 2], exact=exact)


def test_a_heated_disc_loses_what_its_series_says():
    conditions = ["u = 0 on t == 0", "u = 0"]
    solution = solved("u_t = laplace(u) + 1", "ball([0, 0], 1)", conditions, time=[0, 0.2], tol=3e-3)
    zeros = special.jn_zeros(0, 50)
    assert holds(solution.ask("mean(u, t=0.1)"), 1 / 8 - 4 * np.sum(np.exp(-0.1 * zeros**2) / zeros**4), 0.02)
    lost = np.pi * (1 - 4 * np.sum(np.exp(-0.1 * zeros**2) / zeros**2))
    assert holds(solution.ask("boundary_integral(-dn(u), t=0.1)"), lost, 0.1)


@pytest.mark.parametrize("seed", range(3))
def test_a_rod_with_a_random_pulse_matches_its_series(seed):
    rng = np.random.default_rng(seed)
    length, span = 10 ** rng.uniform(-4, 4, 2)
    start, lasting, rate = rng.uniform(0.1, 0.6), 10 ** rng.uniform(-4, -1), 10 ** rng.uniform(-1.5, 0)
    let = {"a": rate * length**2 / span, "first": start * span, "last": (start + lasting) * span}
    equation = "u_t = a*u_xx + where(t > first and t < last, 1/(last - first), 0)"
    solution = solved(
        equation, f"box(x=[0, {length}])", ["u = 0 on t == 0", "u = 0"], time=[0, span], tol=1e-4, let=let
    )
    decay = rate * (np.pi * ODD) ** 2
    modes = -np.expm1(-decay * lasting) / (decay * lasting) * np.exp(-decay * (0.8 - start - lasting))
    assert holds(solution.ask(f"mean(u, t={0.8 * span})"), modes @ (8 / (np.pi * ODD) ** 2), 0.02)


def test_a_kink_on_a_damped_string_is_followed():
    conditions = ["u = 0", "u = x*(1 - x) on t == 0", "u_t = 1 - 2*x on t == 0"]
    solution = pw.solve(
        pw.Problem("u_xx = u_tt/4 + 3*u_t", "box(x=[0, 1])", conditions, time=[0, 1]), tol=1e-3
    )
    k = np.pi * np.arange(1, 200_001)
    start, push = 4 * (1 - np.cos(k)) / k**3, 2 * (1 + np.cos(k)) / k
    rate = np.sqrt(4 * k**2 - 36)
    in_time = np.exp(-6 * 0.4) * (start * np.cos(0.4 * rate) + (push + 6 * start) / rate * np.sin(0.4 * rate))
    assert solution.report.verdict == "solved"
    assert solution([0.5, 0.4]) == pytest.approx(in_time @ np.sin(k / 2), abs=1e-4)


def test_a_slug_with_sharp_edges_goes_round_a_ring_unchanged():
    conditions = ["periodic in x", "u = where(abs(x - 0.5) < 0.1, 1, 0) on t == 0"]
    solution = pw.solve(pw.Problem("u_t + u_x = -u", "box(x=[0, 1])", conditions, time=[0, 1.5]))
    assert solution.report.verdict == "solved"
    assert solution([[0.099, 1.5], [0.101, 1.5]]) == pytest.approx([np.exp(-1.5), 0], abs=1e-6)


def test_a_tank_keeps_its_own_initial_value_in_a_nonlinear_problem():
    conditions = ["u = where(x == 0, 1, 0) on t == 0", "u_t = u_x on x == 0", "u = 0 on x == 12"]
    solution = solved("u_t = u_xx - 1e-9*u^2", "box(x=[0, 12])", conditions, time=[0, 1], tol=1e-4)
    assert holds(solution.ask("u(0, 0.5)"), special.erfcx(np.sqrt(0.5)), 1e-3)


def test_a_dose_is_given_each_time_and_never_overshoots():
    problem = pw.Problem("u_t = -0.2*u + 100*delta(t % 8)", None, "u = 0 on t == 0", time=[0, 23.5])
    solution, after_third = pw.solve(problem), 100 * (1 + np.exp(-1.6) + np.exp(-3.2))
    assert holds(solution.ask("u(23)"), after_third * np.exp(-1.4), 1e-4)
    assert solution.ask("maximum(u)").value == pytest.approx(after_third, rel=1e-4)


def test_a_pulse_in_a_sheet_is_not_stepped_over():
    equation = "u_t = u_xx + 1000*exp(-((t - 0.37)/1e-3)^2)*delta(x - 0.5)"
    solution = solved(equation, ROD, ["dn(u) = 0", "u = 1 on t == 0"], time=[0, 1], tol=1e-4)
    assert holds(solution.ask("integral(u, t=1)"), 1 + np.sqrt(np.pi), 1e-3)


def test_a_soliton_keeps_its_shape():
    let = {"g": "2/cosh(x - 4*t)^2"}
    conditions = ["u = g on t == 0", "u = g", "u_x = diff(g, x) on x == 6"]
    solved(
        "u_t + 6*u*u_x + u_xxx = 0", "box(x=[-4, 6])", conditions, time=[0, 0.5], let=let, exact="g", tol=1e-5
    )


def test_a_vortex_decays_with_its_pressure():
    let = {"U": "[u, v]", "G": "[-cos(x)*sin(y), sin(x)*cos(y)]*exp(-0.2*t)"}
    solution = solved(
        ["U_t + grad(U) @ U + grad(p) = 0.1*laplace(U)", "div(U) = 0"],
        "box(x=[0, pi], y=[0, pi])",
        ["U = G on t == 0", "U = G"],
        unknown=["u", "v", "p"],
        time=[0, 2],
        let=let,
        tol=1e-3,
    )
    assert holds(solution.ask("p(0.3, 0.5, 1.5)"), -(np.cos(0.6) + np.cos(1.0)) / 4 * np.exp(-0.6), 0.05)


def test_a_system_in_a_solid():
    let = {"g": "exp(-3*t)*cos(x + y + z)"}
    solved(
        ["u_t = laplace(u) - v", "v_t = laplace(v) + u"],
        "box(x=[0, 1], y=[0, 1], z=[0, 1])",
        ["[u, v] = [g, 0] on t == 0", "[u, v] = g*[cos(t), sin(t)]"],
        unknown=["u", "v"],
        time=[0, 0.5],
        let=let,
        exact=["g*cos(t)", "g*sin(t)"],
        tol=1e-2,
    )


def test_a_wave_in_a_varying_medium_is_not_taken_for_one_that_grows():
    rate = np.hypot(np.pi / np.log(2), 0.5)
    conditions = ["u = 0", "u = sqrt(1 + x)*sin(pi*log(1 + x)/log(2)) on t == 0", "u_t = 0 on t == 0"]
    solution = pw.solve(pw.Problem("u_tt = (1 + x)^2*u_xx", ROD, conditions, time=[0, 10]), tol=1e-4)
    assert solution.report.verdict == "solved" and solution.report.method["slabs"] < 100
    answer = solution.ask("u(sqrt(2) - 1, 10)")
    assert abs(answer.value - 2**0.25 * np.cos(10 * rate)) <= answer.error < 1e-2


def test_a_slug_that_reacts_nonlinearly_is_followed_along_its_characteristics():
    conditions = ["u = 1/(1 + x/4) on t == 0", "u = where(0.1 < t < 0.3, 2, 1) on x == 0"]
    solution = pw.solve(pw.Problem("u_t + 2*u_x = -u^2/2", ROD, conditions, time=[0, 1]), tol=1e-5)
    answer = solution.ask("u(0.5, 0.45)")
    assert solution.report.verdict == "solved" and abs(answer.value - 1.6) <= answer.error < 1e-3


def test_a_tiny_mode_that_grows_beside_a_travelling_jump_is_not_damped_unseen():
    """The solution reaches 2, where coarse cells in space and time would leave it at 1."""
    conditions = ["u = 1 + 1e-9 on t == 0", "u = 1 + where(t < 0.5, 1e-9, 2e-9) on x == 0"]
    with pytest.warns(pw.AccuracyWarning, match="the equation itself feeds"):
        pw.solve(pw.Problem("u_t + u_x = 400*(u - 1)*(2 - u)", ROD, conditions, time=[0, 1]), tol=1e-3)


def test_a_released_cantilever_rings_in_its_modes():
    """At this degree a mode would grow, if the conditions at the ends did work."""
    roots = [optimize.brentq(lambda b: np.cos(b) + 1 / np.cosh(b), k, k + 3) for k in np.pi * np.arange(60)]
    right = np.sum(24 / np.array(roots) ** 4 * np.cos(0.3 * np.array(roots) ** 2))
    ends = ["u = 0 on x == 0", "u_x = 0 on x == 0", "u_xx = 0 on x == 1", "u_xxx = 0 on x == 1"]
    start = ["u = x^2*(3 - x) on t == 0", "u_t = 0 on t == 0"]
    solution = solved("u_tt + u_xxxx = 0", ROD, ends + start, time=[0, 0.3], tol=1e-4)
    assert holds(solution.ask("u(1, 0.3)"), right, 1e-3)


def test_with_no_tolerance_a_travelling_kink_gets_the_digits_that_are_enough(monkeypatch):
    monkeypatch.setattr(march, "TRIAL_WORK", 0.5)
    monkeypatch.setattr(march, "MOST_WORK", 0.5)
    conditions = ["u = 0", "u = min(x/0.3, (1 - x)/0.7) on t == 0", "u_t = 0 on t == 0"]
    solution = pw.solve(pw.Problem("u_tt = u_xx", ROD, conditions, time=[0, 0.2]), max_seconds=200)
    assert solution.report.verdict == "solved" and solution.report.error_estimate > 1e-5
    assert holds(solution.ask("u(0.3, 0.2)"), (0.1 / 0.3 + 0.5 / 0.7) / 2, 1e-2)


def test_the_bar_of_a_rate_counts_the_ripples_ahead_of_a_front():
    conditions = ["u = 0 on t == 0", "u = where(t < 10, 1, 0) on x == 0", "u_x = 0 on x == 100"]
    solution = solved("u_t + 0.5*u_x = 0.05*u_xx", "box(x=[0, 100])", conditions, time=[0, 100], tol=1e-2)
    rates = [solution.ask(f"u_t({x}, {t})") for x in (80, 95, 100) for t in (14, 23.5, 32.5, 45)]
    assert all(abs(rate.value) <= rate.error < 1e-2 for rate in rates)


def test_the_cells_see_a_narrow_load_that_crosses_a_beam():
    equation = "u_tt + u_xxxx = exp(-((x - 0.1 - t)/0.014)^2)/(0.014*sqrt(pi))"
    conditions = ["u = 0", "u_xx = 0", "u = 0 on t == 0", "u_t = 0 on t == 0"]
    solution = solved(equation, ROD, conditions, time=[0, 0.8], tol=1e-2)
    k, t = np.pi * ODD, 0.4
    free = np.sin(0.1 * k) * np.cos(k**2 * t) + np.cos(0.1 * k) * np.sin(k**2 * t) / k
    modes = 2 * np.exp(-((0.007 * k) ** 2)) * (np.sin(k * (0.1 + t)) - free) / (k**4 - k**2)
    assert holds(solution.ask("u(0.5, 0.4)"), modes @ np.sin(k / 2), 0.03)
    assert solution.report.method["slabs"] < 150


def test_a_cantilever_swings_a_mass_at_its_tip():
    """The right value is the sum of its modes."""
    ends = ["u = 0 on x == 0", "u_x = 0 on x == 0", "u_xx = 0 on x == 1", "u_xxx = 0.5*u_tt on x == 1"]
    start = ["u = x^2*(3 - x) on t == 0", "u_t = 0 on t == 0"]
    solution = solved("u_tt + u_xxxx = 0", ROD, ends + start, time=[0, 2], tol=1e-3)
    assert holds(solution.ask("u(1, 2)"), -1.2578982, 2e-3)
