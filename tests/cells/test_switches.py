"""Laws that switch with the unknown, against an explicit integrator in very short steps."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import pinnwright as pw


def error_of(solution, points, right):
    return np.linalg.norm(solution(points) - right) / np.linalg.norm(right)


@pytest.mark.parametrize("tol", [3e-2, 1e-3])
def test_a_diode_conducts_at_each_crest_and_no_longer(tol):
    """Between crests the steps are long. On the stiff branch, a correction that passes the kink is small."""
    times = np.linspace(0, 5, 2001)
    right = solve_ivp(
        lambda t, u: 1e4 * np.maximum(0, np.sin(6 * t) - u - 0.1) - u,
        (0, 5),
        [0],
        t_eval=times,
        max_step=2e-4,
    ).y[0]
    problem = pw.Problem("u_t = 1e4*max(0, sin(6*t) - u - 0.1) - u", None, "u = 0 on t == 0", time=[0, 5])
    solution = pw.solve(problem, tol=tol)
    assert solution.report.verdict == "solved"
    assert error_of(solution, times, right) < min(tol, 3 * solution.report.error_estimate)


def test_an_oscillator_that_grazes_a_stop_is_thrown_back():
    times, start = np.linspace(0, 20, 2001), ["u = 0 on t == 0", "u_t = 1 on t == 0"]

    def rates(_, y):
        return y[1], -y[0] - 1e5 * max(0, y[0] - 0.995)

    right = solve_ivp(rates, (0, 20), [0, 1], t_eval=times, max_step=2e-3, rtol=1e-9, atol=1e-12).y[0]
    solution = pw.solve(pw.Problem("u_tt = -u - 1e5*max(0, u - 0.995)", None, start, time=[0, 20]), tol=1e-3)
    assert solution.report.verdict == "solved" and error_of(solution, times, right) < 1e-3


def test_a_relief_valve_shuts_when_the_level_falls():
    """Nothing passes a shut valve, so the rod then loses just what the sink takes."""
    conditions = ["u_x = 0 on x == 0", "-u_x = 1e6*max(0, u - 0.3) on x == 1", "u = 0 on t == 0"]
    problem = pw.Problem("u_t = u_xx + 10*sin(9*t)", "box(x=[0, 1])", conditions, time=[0, 0.7])
    solution = pw.solve(problem, tol=1e-3)
    loss = solution.ask("integral(u, t=0.55) - integral(u, t=0.68)")
    assert solution.report.verdict == "solved" and solution.ask("u(1, 0.55)").value < 0.29
    assert loss.value == pytest.approx(10 / 9 * (np.cos(9 * 0.68) - np.cos(9 * 0.55)), abs=1e-3)


def test_an_uptake_is_not_followed_past_its_pole():
    """Beyond u = -K the uptake is 1 again, and the level would fall for ever."""
    problem = pw.Problem("u_t = -u/(1e-5 + u)", None, "u = 1 on t == 0", time=[0, 3])
    times, solution = np.linspace(0, 3, 301), pw.solve(problem, tol=3e-3)
    assert solution.report.verdict == "solved" and error_of(solution, times, (1 - times).clip(0)) < 3e-3


def test_a_removable_pole_is_passed():
    problem = pw.Problem(
        "u_t = u/(1 - exp(-u)) - u/2 - u/(2*tanh(u/2)) + 1", None, "u = -0.7 on t == 0", time=[0, 2]
    )
    solution = pw.solve(problem, tol=1e-6)
    assert solution.report.verdict == "solved" and solution(2) == pytest.approx(1.3, abs=1e-6)


def test_an_uptake_that_saturates_at_once_leaves_a_dead_core():
    conditions = ["u = 1 on x == 0", "u_x = 0 on x == 1", "u = 1 on t == 0"]
    problem = pw.Problem("u_t = u_xx - 8*u/(1e-4 + u)", "box(x=[0, 1])", conditions, time=[0, 3])
    solution = pw.solve(problem, tol=1e-2)
    assert solution.report.verdict == "solved" and solution([0.25, 3]) == pytest.approx(0.25, abs=5e-3)


def test_a_steady_uptake_that_saturates_at_once_leaves_a_dead_core():
    conditions = ["u = 1 on x == 0", "dn(u) = 0 elsewhere"]
    solution = pw.solve(
        pw.Problem("laplace(u) = 8*u/(1e-4 + u)", "box(x=[0, 1], y=[0, 1])", conditions), tol=1e-3
    )
    assert solution.report.verdict == "solved" and solution([0.25, 0.5]) == pytest.approx(0.25, abs=1e-3)


def test_a_membrane_rests_on_a_stiff_floor():
    """It is a parabola out to where it lands, at x = 1/2, and the floor gives way by the load over its stiffness."""
    conditions = ["u = 1 on x == 0", "dn(u) = 0 elsewhere"]
    problem = pw.Problem("laplace(u) = 8 - 1e7*max(0, -u)", "box(x=[0, 1], y=[0, 1])", conditions)
    solution = pw.solve(problem, tol=1e-3)
    assert solution.report.verdict == "solved" and solution([0.25, 0.5]) == pytest.approx(0.25, abs=1e-3)


def test_a_python_function_throws_a_switch():
    """The store is filled to the crest each time, and leaks by a fifteenth until the next."""
    let = {"g": lambda p: np.sin(19 * p[:, 0])}
    problem = pw.Problem("u_t = 1e4*max(0, g - u) - 0.2*u", None, "u = 0 on t == 0", time=[0, 3], let=let)
    solution = pw.solve(problem, tol=3e-3)
    assert solution.report.verdict == "solved" and solution(np.linspace(0.1, 3, 300)).min() > 0.93


def test_a_conductivity_with_a_pole_below_zero_keeps_its_meaning_there():
    conditions = ["u = -0.5 on x == 0", "u = 99 on x == 1"]
    problem = pw.Problem("diff(u_x/(1 + u), x) = 0", "box(x=[0, 1])", conditions, exact="0.5*200^x - 1")
    report = pw.solve(problem, tol=1e-6).report
    assert report.verdict == "solved" and report.true_error < 1e-6


def test_the_errors_of_a_relay_are_not_taken_to_fall_with_the_degree():
    """Each swing of u_tt = -sign(u) is a parabola, and every crossing of zero lies within a step."""
    times = np.linspace(0, 20, 2001)
    phases = (times + 2**0.5) % 8**0.5 - 2**0.5
    right = (1 - phases**2 / 2) * (-1) ** ((times + 2**0.5) // 8**0.5)
    problem = pw.Problem("u_tt = -sign(u)", None, ["u = 1 on t == 0", "u_t = 0 on t == 0"], time=[0, 20])
    for tol in (3e-2, 1e-2):
        solution = pw.solve(problem, tol=tol)
        assert error_of(solution, times, right) < solution.report.error_estimate <= tol


def test_a_tiny_value_has_a_bar_for_what_newtons_method_left():
    """Uptake keeps the substrate near zero, where it follows its supply s as 1e-5 s/(1 - s)."""
    problem = pw.Problem("u_t = -u/(1e-5 + u) + 0.5*sin(t)^2", None, "u = 1 on t == 0", time=[0, 8])
    solution, times = pw.solve(problem, tol=3e-2), np.linspace(2.2, 3, 9)
    for time, supply in zip(times, 0.5 * np.sin(times) ** 2, strict=True):
        answer = solution.ask(f"u({time})")
        assert abs(answer.value - 1e-5 * supply / (1 - supply)) < answer.error + 2e-10


def test_a_threshold_that_is_passed_by_far_less_than_the_tolerance_still_drives_its_source():
    """u = x(1 - x) passes it by a parabola of height e, whose area is 4 e^1.5 / 3."""
    equations = ["-u_xx = 2", "-v_xx = 1e6*max(u - 0.25 + 2.5e-6, 0)"]
    problem = pw.Problem(
        equations, "box(x=[0, 1])", ["u = 0", "v = 0"], unknown=["u", "v"], ask={"it": "v(0.25)"}
    )
    answer, right = pw.solve(problem, tol=1e-3).report.answers["it"], 1e6 * 4 / 3 * 2.5e-6**1.5 / 8
    assert abs(answer.value - right) <= answer.error < 0.01 * right
