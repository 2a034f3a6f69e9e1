"""The balance, the offset, interval ranges over the data, and modes that the conditions leave free or feed."""

import warnings

import numpy as np
import pytest
from scipy import optimize, special
from scipy.integrate import quad
from scipy.special import erfc

import pinnwright as pw
from pinnwright.adaptive import routes
from pinnwright.results.local_search import summit

pytestmark = pytest.mark.filterwarnings("ignore::pinnwright.AccuracyWarning")


@pytest.fixture(params=["network", "cells"])
def either(request, monkeypatch):
    if request.param == "cells":
        monkeypatch.setattr(routes, "MOST_SIDES", {1: 0, 2: 0, 3: 0})


def test_the_report_has_the_balance_of_each_material(either, tmp_path):
    problem = pw.Problem(
        "-div(where(x < 0.02, 5, 50)*grad(u)) = where(x < 0.02, 1e6, 0)",
        "box(x=[0, 0.05], y=[0, 0.01])",
        ["5*dn(u) = 3000 on x == 0", "u = 20 on x == 0.05", "dn(u) = 0 elsewhere"],
    )
    solution = pw.solve(problem)
    heated, passive = sorted(solution.report.balance, key=lambda part: part.place["x"])
    assert (heated.source, heated.inflow, heated.outflow) == pytest.approx((200, 30, 230), rel=0.01)
    assert (passive.source, passive.inflow, passive.outflow) == pytest.approx((0, 230, 230), rel=0.01)
    assert max(abs(heated.imbalance), abs(passive.imbalance)) < 1e-4
    solution.save(tmp_path / "wall.npz")
    assert pw.load(tmp_path / "wall.npz").report.balance == solution.report.balance
    assert "busiest of 2 parts" in " ".join(str(solution.report).split())


@pytest.mark.parametrize(("offset", "is_noted"), [(300, True), (0, False)])
def test_a_small_variation_on_a_large_offset_is_noted(offset, is_noted):
    report = pw.solve(pw.Problem("-u_xx = 1", "box(x=[0, 1])", [f"u = {offset}"])).report
    assert any("measured against the offset" in note for note in report.notes) == is_noted


def test_a_peak_that_no_single_function_shows_is_found_and_followed():
    text = "((((((1 - (x - 0.3137)^2)^10)^10)^10)^10)^10)^10"
    report = pw.solve(
        pw.Problem(f"-u_xx = 1 + 100*{text}", "box(x=[0, 1])", ["u = 0"], ask={"a": "u(0.5)"})
    ).report
    heat = quad(lambda s: (1 - s * s) ** 1e6, -0.01, 0.01, epsabs=1e-13)[0]
    assert report.verdict == "solved"
    assert (
        abs(report.answers["a"].value - 0.125 - 100 * heat * 0.3137 / 2) <= report.answers["a"].error + 1e-10
    )


def test_a_spike_among_scattered_rows_is_not_lost(tmp_path):
    ring = 0.43 + 0.61j + 2e-4 * np.exp(2j * np.pi * np.arange(6) / 6)
    rows = [
        (0, 0, 1),
        (1, 0, 1),
        (0, 1, 1),
        (1, 1, 1),
        *((z.real, z.imag, 1) for z in ring),
        (0.43, 0.61, 1e6),
    ]
    np.savetxt(tmp_path / "q.csv", rows, delimiter=",")
    problem = pw.Problem(
        "-laplace(u) = q(x, y)",
        "box(x=[0, 1], y=[0, 1])",
        ["u = 0"],
        let={"q": "table('q.csv')"},
        folder=tmp_path,
    )
    solution = pw.solve(problem, tol=1e-3, max_seconds=3)
    assert solution.report.verdict != "solved" or solution([0.5, 0.5]) > 0.0737 + 0.005


@pytest.mark.parametrize("source", [1e-5, 0.3, 0])
def test_a_separate_part_that_nothing_holds_is_never_solved(either, source):
    problem = pw.Problem(
        f"u_xx = where(x > 1.1, {source}, 1)",
        "box(x=[-1, 1]) | box(x=[1.4, 1.55])",
        ["u = 0 on x < 1.1", "dn(u) = 0 elsewhere"],
    )
    report = pw.solve(problem, tol=1e-3).report
    assert report.verdict != "solved" and "separate part" in report.message


def test_a_mode_that_a_condition_feeds_is_followed_as_it_grows():
    rate, k, wave = 0.047, 15.0, np.pi
    for _ in range(60):
        wave = np.pi - np.arctan(k * np.tanh(k) / wave)
    exact = f"cos({wave}*x)*exp(-{rate * wave**2}*t) + 4e-7*cosh({k}*x)/cosh({k})*exp({rate * k**2}*t)"
    conditions = ["u = g on t == 0", f"dn(u) = {k * np.tanh(k)}*u"]
    problem = pw.Problem(
        f"u_t = {rate}*u_xx", "box(x=[-1, 1])", conditions, time=[0, 1], let={"g": exact}, exact="g"
    )
    report = pw.solve(problem, tol=4e-5).report
    assert report.verdict == "solved" and report.true_error < report.error_estimate + 1e-10


def test_in_the_plane_a_mode_that_a_wall_feeds_is_followed():
    """The solution is I0(kr) exp(k²t), where k I1(k) = 3 I0(k)."""
    k = optimize.brentq(lambda k: k * special.i1(k) - 3 * special.i0(k), 1, 10)
    problem = pw.Problem(
        "u_t = laplace(u)", "ball([0, 0], 1)", ["u = 1 on t == 0", "dn(u) = 3*u"], time=[0, 1]
    )
    solution = pw.solve(problem, tol=0.01, max_seconds=300)
    right = 2 * special.i1(k) / k / (special.i0(k) ** 2 - special.i1(k) ** 2) * np.exp(k**2)
    answer = solution.ask("u(0, 0, 1)")
    assert solution.report.verdict == "solved" and abs(answer.value - right) < answer.error < 0.1 * right


def test_a_threshold_is_found_in_every_one_of_many_waves():
    problem = pw.Problem("-u_xx = (40*pi)^2*sin(40*pi*x)", "box(x=[0, 1])", ["u = 0"])
    answer = pw.solve(problem).ask("integral(where(u > 0.9, 1, 0))")
    assert abs(answer.value - np.arccos(0.9) / np.pi) <= answer.error < 1e-4


def test_a_coefficient_that_is_infinite_at_the_poles_is_no_missed_peak():
    problem = pw.Problem(
        "u_xx/cos(y)^2 + diff(cos(y)*u_y, y)/cos(y) = cos(y)*sin(x)",
        "box(x=[0, 2*pi], y=[-pi/2, pi/2])",
        ["periodic in x", "u = 0 on abs(y) == pi/2"],
        exact="-cos(y)*sin(x)/2",
    )
    report = pw.solve(problem, max_seconds=30).report
    assert report.verdict == "solved" and report.true_error <= report.tol


SQUARE, PATCH = "box(x=[0, 1], y=[0, 1])", "((x - 0.3)^2 + (y - 0.3)^2 - 1e-6)"


@pytest.mark.parametrize(
    ("equation", "domain", "conditions", "keys"),
    [
        (f"laplace(u) = 1 + sqrt{PATCH}", SQUARE, "u = 0", {}),
        (f"laplace(u) = u^3 + sqrt{PATCH}", SQUARE, "u = 0", {}),
        (f"laplace(u) = acos(1 - {PATCH})", SQUARE, "u = 0", {}),
        ("laplace(u) = 0", SQUARE, "u = 1 + sqrt((x - 0.3)^2 + y^2 - 1e-9)^3", {}),
        (
            "u_t = u_xx",
            "box(x=[0, 1])",
            ["u = sqrt((x - 0.3)^2 - 1e-9)^3 on t == 0", "dn(u) = 0"],
            {"time": [0, 1]},
        ),
        ("laplace(u) = sqrt(norm(X)^2 - 0.01)", "cube(10, [-1, 1])", "u = 0", {}),
        ("u - laplace(u) = sqrt(0.99999 - x3)", "sphere(3)", [], {}),
    ],
)
def test_a_patch_where_the_data_have_no_value_is_not_passed_over(equation, domain, conditions, keys):
    with pytest.warns(pw.AccuracyWarning, match="has no value around"):
        pw.solve(pw.Problem(equation, domain, conditions, **keys), tol=0.1, max_seconds=2)


@pytest.mark.parametrize(
    ("equation", "domain", "conditions"),
    [
        ("laplace(u) = u^3 + where(x > 0.5, (x - 0.5)^2.5, 0)", SQUARE, "u = 1"),
        ("laplace(u) = (x - 0.5)^where(x < 0.25, 2, 4)", SQUARE, "u = 1"),
        ("div((1 + sqrt(max(x - 0.75, 0)))*grad(u)) = 0", "box(x=[0, 1])", "u = x"),
        ("laplace(u) = sqrt(1 - x^2 - y^2)", "ball([0, 0], 1)", "u = 1"),
        ("laplace(u) = 0", SQUARE, ["u = 1 + (x - 0.5)^2.5 on x > 0.5", "u = 1 elsewhere"]),
    ],
)
def test_a_root_that_is_guarded_or_ends_with_its_part_has_a_value(equation, domain, conditions):
    assert pw.solve(pw.Problem(equation, domain, conditions), tol=0.01).report.verdict == "solved"


@pytest.mark.parametrize(
    ("source", "domain", "total"),
    [
        ("sqrt(x)", "box(x=[0, 1])", 2 / 3),
        ("1/sqrt(x)", "box(x=[0, 1])", 2),
        ("sqrt(1 - cos(2*pi*x))", SQUARE, 8**0.5 / np.pi),
        ("sqrt(x*y)", SQUARE, 4 / 9),
        ("-log(x^2 + y^2)", "ball([0, 0], 1)", np.pi),
    ],
)
def test_all_of_a_singular_source_leaves_through_the_walls(source, domain, total):
    problem = pw.Problem(f"-laplace(u) = {source}", domain, "u = 0", ask={"out": "-boundary_integral(dn(u))"})
    found = pw.solve(problem).report.answers["out"]
    assert abs(found.value - total) <= found.error < 1e-4


@pytest.mark.parametrize(
    ("level", "laps", "diffusion", "tol", "more"),
    [(300, 100, 1e-6, 3e-5, ""), (0.05, 30, 0, 0.03, ""), (300, 100, 1e-6, 3e-5, " + 1e-14*u^2")],
)
def test_a_ripple_that_cells_damp_on_its_way_round_is_not_passed_over(level, laps, diffusion, tol, more):
    conditions = [f"u = {level} + 0.05*cos(8*pi*x) on t == 0", "periodic in x"]
    problem = pw.Problem(f"u_t + u_x = {diffusion}*u_xx{more}", "box(x=[0, 1])", conditions, time=[0, laps])
    with warnings.catch_warnings(action="ignore", category=pw.AccuracyWarning):
        solution = pw.solve(problem, tol=tol, max_seconds=2)
    x, t = (np.random.default_rng(0).random((500, 2)) * [1, laps]).T
    truth = level + 0.05 * np.cos(8 * np.pi * (x - t)) * np.exp(-diffusion * (8 * np.pi) ** 2 * t)
    error = np.linalg.norm(solution(np.column_stack([x, t])) - truth) / np.linalg.norm(truth)
    assert solution.report.verdict != "solved" or error < tol


def test_a_fast_phase_is_not_damped_away():
    conditions = ["u = 300 + 0.05*cos(4*pi*x) on t == 0", "periodic in x"]
    problem = pw.Problem("1j*u_t = -u_xx", "box(x=[0, 1])", conditions, time=[0, 100])
    with pytest.warns(pw.AccuracyWarning):
        pw.solve(problem, tol=3e-5, max_seconds=2)


def test_a_step_that_a_drift_outruns_is_not_believed():
    """The ripple is 1.2e-4 of the solution, and lasts."""
    conditions = ["u = 300 + 0.05*cos(8*pi*x) on t == 0", "periodic in x and y"]
    exact = "300 + 0.05*cos(8*pi*(x - t))*exp(-64e-6*pi^2*t)"
    problem = pw.Problem("u_t + u_x = 1e-6*laplace(u)", SQUARE, conditions, time=[0, 10], exact=exact)
    report = pw.solve(problem, tol=3e-5, max_seconds=300).report
    assert report.verdict == "solved" and report.true_error < report.error_estimate


def test_the_estimate_counts_what_a_rule_misses_of_an_infinite_source():
    problem = pw.Problem(
        "u_t = u_xx + t^(-0.75)",
        "box(x=[0, 1])",
        ["u = 0 on t == 0", "dn(u) = 0"],
        time=[0, 1],
        exact="4*t^0.25",
    )
    report = pw.solve(problem, tol=0.01).report
    assert report.true_error < 2 * report.error_estimate


def test_a_plucked_string_keeps_its_energy():
    conditions = ["u = min(x/0.2, (1 - x)/0.8) on t == 0", "u_t = 0 on t == 0", "u = 0"]
    solution = pw.solve(pw.Problem("u_tt = u_xx", "box(x=[0, 1])", conditions, time=[0, 3]))
    for time in (0.3, 0.55, 2.45):
        found = solution.ask(f"integral(u_t^2 + u_x^2, t={time})")
        assert abs(found.value - 6.25) <= found.error < 1e-9


def test_a_peak_just_inside_a_cell_is_climbed():
    def height(cube):
        return -((cube[:, 0] - 0.999) ** 2)

    top, _ = summit(height, np.ones(1), np.full(1, 0.1), 1e-14, -np.inf)
    assert top == pytest.approx([0.999], abs=1e-6)


def test_a_wall_layer_that_is_too_thick_from_the_inlet_on_is_counted():
    conditions = ["u = 300 on x == 0", "dn(u) = 0 on x == 1", "u = 350 elsewhere"]
    solution = pw.solve(
        pw.Problem("100*u_x = 1.4e-7*laplace(u)", "box(x=[0, 1], y=[0, 0.01])", conditions), tol=0.01
    )
    points = np.random.default_rng(0).random((40_000, 2)) * [1, 0.005]
    truth = 300 + 50 * erfc(points[:, 1] / np.sqrt(4 * 1.4e-9 * points[:, 0]))
    assert (
        np.linalg.norm(solution(points) - truth) / np.linalg.norm(truth)
        < 1.5 * solution.report.error_estimate
    )
