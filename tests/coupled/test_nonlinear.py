"""Nonlinear problems against closed forms and ordinary integrators."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import pinnwright as pw

ROD = "box(x=[0, 1])"
AMPLE = {"max_seconds": 300}


def assert_answers(solution, **truths):
    assert solution.report.verdict == "solved", solution.report.message
    for name, truth in truths.items():
        answer = solution.report.answers[name]
        assert abs(answer.value - truth) <= answer.error + 1e-10 * abs(truth) < 1e-2 * abs(truth)


def bratu(load, **keys):
    return pw.Problem(f"u_xx + {load}*exp(u) = 0", ROD, "u = 0", ask={"top": "u(0.5)"}, **keys)


def bratu_top(load, low, high):
    return 2 * np.log(np.cosh(brentq(lambda a: 8 * a**2 / np.cosh(a) ** 2 - load, low, high)))


def test_a_guess_or_a_start_picks_the_branch():
    lower, upper = pw.solve(bratu(2)), pw.solve(bratu(2, guess="3*sin(pi*x)"))
    assert_answers(lower, top=bratu_top(2, 0, 1.2))
    assert_answers(upper, top=bratu_top(2, 1.2, 9))
    assert_answers(pw.solve(bratu(2.3), start=upper), top=bratu_top(2.3, 1.2, 9))
    assert "other solutions may exist" in " ".join(lower.report.notes)


def test_a_start_must_have_the_same_unknowns():
    plane = pw.solve(pw.Problem("laplace(u) = 1", "ball([0, 0], 1)", "u = 0"))
    with pytest.raises(pw.ProblemError, match="`start` holds `u of x, y`"):
        pw.solve(bratu(2), start=plane)


def test_a_load_past_the_fold_says_how_much_of_it_was_borne():
    with pytest.warns(pw.AccuracyWarning, match=r"(4[0-9]|50)(\.\d+)?%"):
        assert pw.solve(bratu(7.0277)).report.verdict == "inaccurate"


def test_a_blow_up_says_the_time_reached_and_has_no_values_beyond():
    problem = pw.Problem(
        "a_t = a^2", None, "a = 1 on t == 0", unknown="a", time=[0, 2], ask={"late": "a(1.5)"}
    )
    with pytest.warns(pw.AccuracyWarning, match=r"only reached t = (0\.99|1,)"):
        solution = pw.solve(problem, **AMPLE)
    assert solution.report.answers["late"].value is None
    assert solution(0.5) == pytest.approx(2, rel=1e-6)


def test_a_step_that_would_overflow_is_shortened():
    problem = pw.Problem(
        "u_xx = sinh(u)", "box(x=[0, 30])", ["u = 12 on x == 0", "u = 0 on x == 30"], ask={"near": "u(0.1)"}
    )
    assert_answers(pw.solve(problem, **AMPLE), near=4 * np.arctanh(np.tanh(3) * np.exp(-0.1)))


def test_a_radiating_wall_of_two_linings_whose_conductivities_rise_with_temperature():
    def lost(outside):
        return 0.8 * 5.67e-8 * (outside**4 - 300**4) + 10 * (outside - 300)

    def joint(outside):
        return brentq(
            lambda t: 0.8 * (1500 - t) + 3e-4 * (1500**2 - t**2) - 0.23 * lost(outside), -1300, 1500
        )

    outside = brentq(
        lambda t: 0.1 * (joint(t) - t) + 1e-4 * (joint(t) ** 2 - t**2) - 0.12 * lost(t), 310, 500
    )
    problem = pw.Problem(
        "div(k*grad(T)) = 0",
        "box(x=[0, 0.35])",
        ["T = 1500 on x == 0", "-k*dn(T) = 0.8*5.67e-8*(T^4 - 300^4) + 10*(T - 300) on x == 0.35"],
        unknown="T",
        let={"k": "where(x < 0.23, 0.8 + 6e-4*T, 0.1 + 2e-4*T)"},
        ask={"joint": "T(0.23)", "outside": "T(0.35)"},
    )
    assert_answers(pw.solve(problem), joint=joint(outside), outside=outside)


def test_a_table_may_take_the_unknown(tmp_path):
    (tmp_path / "k.csv").write_text("T,k\n-1,0.5\n3,2.5\n")
    conditions, let = ["u = 0 on x == 0", "u = 2 on x == 1"], {"k": "table('k.csv')"}
    problem = pw.Problem(
        "div(k(u)*grad(u)) = 0", ROD, conditions, let=let, ask={"middle": "u(0.5)"}, folder=tmp_path
    )
    assert_answers(pw.solve(problem), middle=np.sqrt(10) - 2)


def lorenz(end):
    equations = ["a_t = 10*(b - a)", "b_t = a*(28 - c) - b", "c_t = a*b - 8/3*c"]
    return pw.Problem(
        equations,
        None,
        "[a, b, c] = 1 on t == 0",
        unknown=list("abc"),
        time=[0, end],
        ask={"last": f"a({end})"},
    )


def test_ordinary_equations_need_no_domain():
    def rates(t, y):
        return 10 * (y[1] - y[0]), y[0] * (28 - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]

    truth = solve_ivp(rates, (0, 3), [1, 1, 1], method="DOP853", rtol=1e-13, atol=1e-13).y[0, -1]
    assert_answers(pw.solve(lorenz(3), **AMPLE), last=truth)


def test_chaos_outruns_any_tolerance():
    with pytest.warns(pw.AccuracyWarning):
        assert pw.solve(lorenz(80), max_seconds=4).report.verdict == "inaccurate"


def test_ordinary_equations_may_run_back_from_the_last_time():
    problem = pw.Problem("u_t = u^2", None, "u = 1 on t == 3", time=[1, 3], ask={"first": "u(1)"})
    assert_answers(pw.solve(problem), first=1 / 3)


def test_five_dimensions():
    problem = pw.Problem(
        "laplace(u) - u^3 = laplace(g) - g^3",
        "cube(dim=5, side=[-1, 1])",
        "u = g",
        let={"g": "sum(X^2)/5 + x*y"},
        exact="g",
    )
    report = pw.solve(problem, tol=1e-4, **AMPLE).report
    assert report.verdict == "solved"
    assert report.true_error <= report.error_estimate


def test_data_that_bend_along_a_diagonal_get_a_ridge(tmp_path):
    let = {"g": "log(cosh(sum(X)/2)) + sum(X^2)"}
    problem = pw.Problem("laplace(u) = laplace(g)", "cube(dim=8, side=[-1, 1])", "u = g", let=let, exact="g")
    solution = pw.solve(problem, tol=1e-4, **AMPLE)
    assert solution.report.verdict == "solved"
    assert solution.report.true_error <= 1e-4
    solution.save(tmp_path / "ridge.npz")
    assert pw.load(tmp_path / "ridge.npz")(np.full(8, 0.3)) == solution(np.full(8, 0.3))


def test_growth_early_in_a_long_span_is_followed():
    problem = pw.Problem("u_t = u*(1 - u)", None, "u = 0.01 on t == 0", time=[0, 1e5])
    assert pw.solve(problem)(5.0) == pytest.approx(1 / (1 + 99 * np.exp(-5)), rel=1e-6)


@pytest.mark.parametrize("centre", [0.5, 0.8])
def test_the_tail_of_a_late_pulse_may_underflow(centre):
    problem = pw.Problem(
        f"u_t = (1 + u^2)*exp(-((t - {centre})/0.02)^2)", None, "u = 0 on t == 0", time=[0, 1]
    )
    assert pw.solve(problem)(1.0) == pytest.approx(np.tan(0.02 * np.pi**0.5), rel=1e-6)


@pytest.mark.parametrize("source", [1e3, 1e6])
def test_a_body_that_only_radiates_is_hot(source):
    wall = "15*dn(T) + 5.67e-8*T^4 = 0 on r == 0.01"
    problem = pw.Problem(
        f"15*laplace(T) + {source} = 0", "box(r=[0, 0.01])", wall, unknown="T", axisymmetric="r"
    )
    assert pw.solve(problem)(0.01) == pytest.approx((source * 0.005 / 5.67e-8) ** 0.25, rel=1e-6)


def test_an_unknown_may_stay_at_rest():
    conditions = ["[a, b] = [1, 0] on t == 0", "[a_t, b_t] = 0 on t == 0"]
    problem = pw.Problem(["a_tt = -a", "b_tt = -b"], None, conditions, unknown=["a", "b"], time=[0, 3])
    assert pw.solve(problem)(3.0) == pytest.approx([np.cos(3), 0], abs=1e-6)


def test_the_root_of_a_table_is_not_searched_beyond_its_rows(tmp_path):
    (tmp_path / "inflow.csv").write_text("t,q\n0,1\n1,4\n")
    let = {"q": "table('inflow.csv')"}
    conditions = ["u = 1 on t == 0", "u = sqrt(q(t))"]
    problem = pw.Problem("u_t = u_xx", "box(x=[0, 1])", conditions, time=[0, 1], let=let, folder=tmp_path)
    assert pw.solve(problem, tol=1e-3)([0.0, 1.0]) == pytest.approx(2, rel=1e-2)


@pytest.mark.parametrize(("height", "width", "time"), [(-0.9, 0.3, 600.0), (150.0, 5.0, 311.0)])
def test_a_narrow_feature_in_a_condition_is_not_stepped_over(height, width, time):
    """A copper plate on a boiling curve, against Galerkin's method on ten of Legendre's polynomials."""
    loss = f"200*(T - 373)*(1 + {height}*exp(-((T - 420)/{width})^2))"
    conditions = ["T = 700 on t == 0", f"400*dn(T) = -{loss} on x == 0", "dn(T) = 0 on x == 0.01"]
    problem = pw.Problem("3.4e6*T_t = 400*T_xx", "box(x=[0, 0.01])", conditions, unknown="T", time=[0, 900])
    slopes = [np.polynomial.Legendre.basis(k, [0, 0.01]).deriv() for k in range(10)]
    stiffness = 400 * np.array([[(a * b).integ(lbnd=0)(0.01) for a in slopes] for b in slopes])
    at_wall, masses = (-1.0) ** np.arange(10), 3.4e4 / (2 * np.arange(10) + 1)

    def rates(_, modes):
        wall = at_wall @ modes
        flux = 200 * (wall - 373) * (1 + height * np.exp(-(((wall - 420) / width) ** 2)))
        return -(stiffness @ modes + flux * at_wall) / masses

    truth = (
        solve_ivp(rates, (0, time), 700 * np.eye(10)[0], "LSODA", rtol=1e-10, max_step=width).y[:, -1].sum()
    )
    answer = pw.solve(problem, tol=1e-3).ask(f"T(0.01, {time})")
    assert abs(answer.value - truth) < answer.error < 1


def test_there_is_no_false_bar_in_a_layer_that_no_cell_can_follow():
    """Kirchhoff's transform gives a flux of 128,000, through a layer that is 1e-13 wide."""
    conditions = ["u = 0.05 on x == 0", "u = 40 on x == 0.1"]
    problem = pw.Problem("diff(q, x) = 0", "box(x=[0, 0.1])", conditions, let={"q": "0.02*u^3*u_x"})
    solution = pw.solve(problem, tol=1e-4, max_seconds=300)
    at_wall, inside = solution.ask("q(0)"), solution.ask("q(0.05)")
    assert at_wall.error is None or abs(at_wall.value - 128_000) < at_wall.error
    assert abs(inside.value - 128_000) < inside.error < 1000


@pytest.mark.parametrize("latent", ["2e6*exp(-((T - 330)/0.1)^2)/sqrt(pi)", "where(330 < T < 330.5, 4e5, 0)"])
def test_a_latent_heat_is_not_stepped_over(latent):
    problem = pw.Problem(
        f"(2000 + {latent})*T_t = 100", None, "T = 300 on t == 0", unknown="T", time=[0, 5000]
    )
    assert pw.solve(problem, tol=1e-4)(5000.0) == pytest.approx(450, rel=1e-3)


@pytest.mark.parametrize("source", ["5*sin(u)", "5*u*(1 - u)"])
def test_below_its_critical_load_a_guess_leads_to_the_trivial_solution(source):
    solution = pw.solve(pw.Problem(f"u_xx + {source} = 0", "box(x=[0, 1])", ["u = 0"], guess="sin(pi*x)/2"))
    assert solution.report.verdict == "solved" and solution([0.5]) == 0
