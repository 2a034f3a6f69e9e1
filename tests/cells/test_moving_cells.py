"""Cells that follow a front on an interval, against travelling waves and Riemann problems."""

import numpy as np
import pytest
from checking import holds
from scipy import stats

import pinnwright as pw
from pinnwright.cells.transient import passes
from pinnwright.cells.transient.motion import Motion
from pinnwright.cells.transient.steps import Track
from pinnwright.errors import Diverged

WAVE = {"g": "1 - tanh((x - t)/0.02)"}


@pytest.fixture(scope="module")
def wave():
    """Burgers' travelling wave, which crosses fifty of its own widths."""
    conditions = ["u = g", "u = g on t == 0"]
    problem = pw.Problem(
        "u_t + u*u_x = 0.01*u_xx", "box(x=[-0.5, 2])", conditions, time=[0, 1], let=WAVE, exact="g"
    )
    return pw.solve(problem, tol=1e-7)


def test_a_travelling_wave_takes_few_steps(wave):
    assert wave.report.verdict == "solved" and wave.report.true_error < 1e-7
    assert wave.report.method["slabs"] < 60  # 129 on cells at rest


@pytest.mark.parametrize("derivative", ["u_x", "u_t", "u_xx", "u_xt", "u_tt"])
def test_derivatives_are_those_at_a_fixed_place(wave, derivative):
    s = np.tanh(0.01 / 0.02)
    first, second = -(1 - s**2) / 0.02, 2 * s * (1 - s**2) / 0.02**2
    right = (first if len(derivative) == 3 else second) * (-1) ** derivative.count("t")
    assert holds(wave.ask(f"{derivative}(0.71, 0.7)"), right, 0.01 * abs(right))


def test_questions_find_the_front_where_it_is(wave):
    assert holds(wave.ask("reaches(u, 1, t=0.63)"), 0.63, 1e-5)
    assert holds(wave.ask("integral(u, t=0.63)"), 2 * 1.13, 1e-5)
    assert holds(wave.ask("maximum(-u_x, t=0.63)"), 50, 0.05)


def test_a_saved_wave_has_the_same_values(wave, tmp_path):
    wave.save(tmp_path / "wave.npz")
    points = [[0.3, 0.31], [0.9, 0.88]]
    np.testing.assert_array_equal(pw.load(tmp_path / "wave.npz")(points), wave(points))


def test_coefficients_and_conditions_stay_where_they_are():
    terms = "(2 + sin(x))*diff({0}, t) + {0}*diff({0}, x) - 0.01*diff((1 + x^2)*diff({0}, x), x)"
    conditions = ["u = g on x == -1", "u_x + u = diff(g, x) + g on x == 2", "u = g on t == 0"]
    problem = pw.Problem(
        f"{terms.format('u')} = {terms.format('g')}",
        "box(x=[-1, 2])",
        conditions,
        time=[0, 2],
        let={"g": "1 - tanh((x - t)/0.3)"},
        exact="g",
    )
    report = pw.solve(problem, tol=1e-7).report
    assert report.verdict == "solved" and report.true_error < 1e-7


def test_a_sensitivity_follows_the_front():
    """With the inflow a, the front moves at a/2, so the store grows at a²/2."""
    conditions = ["u = a on x == -0.5", "u = 0 on x == 2", "u = a*(1 - tanh(x/0.02))/2 on t == 0"]
    problem = pw.Problem(
        "u_t + u*u_x = 0.01*u_xx",
        "box(x=[-0.5, 2])",
        conditions,
        time=[0, 1],
        let={"a": 2},
        ask={"gain": "sensitivity(integral(u, t=1), a)"},
    )
    assert holds(pw.solve(problem, tol=1e-5).report.answers["gain"], 2.5, 1e-2)


def test_a_flood_enters_still_water():
    """No wave moves in the still water, so nothing there drew the wall's value in."""
    problem = pw.Problem(
        "u_t + u*u_x = 0", "box(x=[0, 1])", ["u = 1 on x == 0", "u = 0 on t == 0"], time=[0, 1]
    )
    solution = pw.solve(problem, tol=0.05)
    assert solution.report.verdict == "solved" and holds(solution.ask("integral(u, t=1)"), 0.5, 0.05)


def test_two_shocks_merge_within_a_hundredth():
    conditions = ["u = 2 on x == -1", "u = where(x < 0, 2, where(x < 1, 1, 0)) on t == 0"]
    solution = pw.solve(pw.Problem("u_t + u*u_x = 0", "box(x=[-1, 4])", conditions, time=[0, 2]), tol=0.01)
    x, t = (np.random.default_rng(0).random((400_000, 2)) * [5, 2] - [1, 0]).T
    right = np.where(x < np.minimum(1.5 * t, 0.5 + t), 2, (t < 1) & (x < 1 + t / 2))
    assert solution.report.verdict == "solved"
    assert np.linalg.norm(solution(np.column_stack([x, t])) - right) < 0.01 * np.linalg.norm(right)


@pytest.mark.parametrize("seed", range(5))
def test_a_moved_point_is_traced_back(seed):
    rng = np.random.default_rng(seed)
    edges = np.sort([-1, *rng.uniform(-1, 1, 6), 1])
    motion = Motion(0.2, edges, np.pad(rng.normal(size=6), 1))
    places, times = rng.uniform(-1, 1, 50), 0.2 + motion.longest_step * rng.random(50)
    np.testing.assert_allclose(motion.origin(motion.position(places, times), times), places, atol=1e-12)


def test_an_unknown_that_nothing_carries_stays_behind():
    """It has no values on faces, which must not count as jumps."""
    peak = "1 + exp(-((x - 0.5)/0.02)^2)"
    problem = pw.Problem(
        ["u_t + u*u_x = 0.01*u_xx", "v_t = -v"],
        "box(x=[-1, 2])",
        ["u = g", "u = g on t == 0", f"v = {peak} on t == 0"],
        unknown=["u", "v"],
        time=[0, 1],
        let=WAVE,
        exact=["g", f"({peak})*exp(-t)"],
    )
    report = pw.solve(problem, tol=1e-4).report
    assert report.verdict == "solved" and report.true_error < 1e-4


def test_cells_follow_hot_gas_into_a_packed_bed():
    """The problem is linear, and nothing carries the solid's temperature. Schumann solved it."""
    text = (
        ["f_t + 2*f_x = 5*(s - f)", "s_t = 0.01*(f - s)"],
        "box(x=[0, 2])",
        ["[f, s] = [20, 20] on t == 0", "f = 300 on x == 0"],
    )
    solution = pw.solve(pw.Problem(*text, unknown=["f", "s"], time=[0, 1500]), tol=1e-3, max_seconds=200)
    answer, right = solution.ask("f(2, 600)"), 20 + 280 * stats.ncx2.sf(2 * 5, 2, 2 * 0.01 * 599)
    assert solution.report.verdict == "solved" and solution.report.method["slabs"] < 150
    assert abs(answer.value - right) <= answer.error


def spreads_though_steps_fail(monkeypatch, diffusivity, amount, tol, fails):
    """The `amount` that enters is that of the similarity solution."""
    step, failures = Track.step, []

    def failing(track, span, *rest):
        if fails(track, span, failures):
            failures.append(span.start)
            raise Diverged
        return step(track, span, *rest)

    monkeypatch.setattr(Track, "step", failing)
    conditions = ["u = 0 on t == 0", "u = 1 on x == 0", "u = 0 on x == 7"]
    problem = pw.Problem(f"u_t = diff({diffusivity}*u_x, x)", "box(x=[0, 7])", conditions, time=[0, 1])
    solution = pw.solve(problem, tol=tol, max_seconds=200)
    is_solved = failures and solution.report.verdict == "solved"
    return is_solved and holds(solution.ask("integral(u, t=1)"), amount, 10 * tol)


def test_cells_rest_where_newtons_method_fails_soon_after_a_sudden_start(monkeypatch):
    def fails(track, span, before):
        return track.lines.motion and span.start in (before or [span.start])

    monkeypatch.setattr(passes, "SLIGHT_WORK", 0.0)
    assert spreads_though_steps_fail(monkeypatch, "u", 0.887497, 1.5e-3, fails)


def test_a_cheap_pass_in_which_newtons_method_fails_is_repeated_more_finely(monkeypatch):
    def fails(track, span, _):
        return len(track.scheme.nodes) == 1 and span.start > 0

    assert spreads_though_steps_fail(monkeypatch, "1", 2 / np.sqrt(np.pi), 1.5e-3, fails)
