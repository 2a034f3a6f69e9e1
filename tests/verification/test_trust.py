"""Problems on which a small loss lies: each must get the right verdict, or an honest `inaccurate`."""

import re

import numpy as np
import pytest
from scipy import special

import pinnwright as pw
from pinnwright.adaptive import routes
from pinnwright.clock import OutOfTime
from pinnwright.networks.fitting import steady

pytestmark = pytest.mark.filterwarnings("ignore::pinnwright.AccuracyWarning")

ROD = "box(x=[0, 1])"
SQUARE = "box(x=[0, 1], y=[0, 1])"
DISC = "ball([0, 0], 1)"
BESSEL = float(special.jn_zeros(1, 1)[0])


def report(equation, domain, conditions, tol=1e-6, seconds=40, **keys):
    return pw.solve(pw.Problem(equation, domain, conditions, **keys), tol=tol, max_seconds=seconds).report


@pytest.mark.parametrize(
    ("equation", "domain", "conditions", "floor"),
    [
        ("laplace(u) = 2", "torus(dim=1)", ["u(-pi) = 0"], 4.0),
        ("laplace(u) = 3 + z", "sphere(dim=2)", [], 9.0),
        # With residuals r inside and s on the boundary, area·r + perimeter·s is the imbalance.
        ("-laplace(u) = 1", SQUARE, ["dn(u) = 0"], 1 / 17),
        ("laplace(u) = 0", "ball([5, 5], 2)", ["dn(u) = 3"], 4.5),
        # The null function of the adjoint is sin(pi x), with slope pi at both ends.
        ("u_xx + pi^2*u = 1", ROD, ["u = 0"], (2 / np.pi) ** 2 / (0.5 + 4 * np.pi**2)),
        ("laplace(u) + 5*pi^2*u = x*y", SQUARE, ["u = 0"], None),
        (f"laplace(u) + {BESSEL**2!r}*u = 0", DISC, ["u = x"], None),
        ("-u_xx + 3*u_x = 1", ROD, ["periodic in x"], None),
        ("laplace(u) = 0", ROD, ["dn(u) = 2*u + x"], None),
    ],
)
def test_no_solution(equation, domain, conditions, floor):
    found = report(equation, domain, conditions)
    assert found.verdict == "inconsistent"
    assert found.error_estimate is None
    assert found.loss_floor > 0
    if floor is not None:
        assert found.loss_floor == pytest.approx(floor, rel=0.02)


def test_no_solution_is_told_on_cells_too():
    found = report("div(where(x < 0.4, 1, 50)*grad(u)) = 1e-3", SQUARE, ["dn(u) = 0"])
    assert (found.verdict, found.error_estimate) == ("inconsistent", None)


def test_no_solution_is_told_even_if_time_runs_out_for_the_floor(monkeypatch):
    def too_slow(*_):
        raise OutOfTime

    monkeypatch.setattr(steady, "_loss_floor", too_slow)
    found = report("u_xx = 1", ROD, ["dn(u) = 0"])
    assert (found.verdict, found.loss_floor) == ("inconsistent", None)
    assert found.message.startswith("No solution exists. ")


@pytest.mark.parametrize(
    ("equation", "domain", "conditions"),
    [
        ("u_xx + pi^2*u = sin(2*pi*x)", ROD, ["u = 0"]),
        ("u_xx + 400*pi^2*u = 0", ROD, ["u = 0"]),
        ("laplace(u) + 13*pi^2*u = 13*pi^2*(1 + x)", SQUARE, ["u = 1 + x"]),
        ("laplace(u) + 2*u = 1", "sphere(dim=2)", []),
        ("laplace(u) = 0", "ball([0, 0], 1) | ball([3, 0], 1)", ["u = 1 on x < 1.5", "dn(u) = 0 elsewhere"]),
    ],
)
def test_many_solutions(equation, domain, conditions):
    assert report(equation, domain, conditions).verdict == "not_unique"


def test_a_point_condition_picks_one_of_many_solutions():
    found = report("u_xx + pi^2*u = 0", ROD, ["u = 0", "u(0.5) = 2"], exact="2*sin(pi*x)")
    assert found.verdict == "solved"
    assert found.true_error < 1e-6


@pytest.mark.parametrize("gap", [1e-3, 1e-7])
def test_the_estimate_grows_near_an_eigenvalue(gap):
    found = report(
        "u_xx + k^2*u = 1",
        ROD,
        ["u = 0"],
        let={"k": np.pi - gap},
        exact="(1 - cos(k*(x - 0.5))/cos(k/2))/k^2",
    )
    assert found.verdict in ("solved", "inaccurate")
    assert found.true_error <= 3 * found.error_estimate


HARD = {
    "a needle of a source in a rod": (
        ("-u_xx = exp(-((x - 0.31)/1e-6)^2)/(1e-6*sqrt(pi))", ROD, ["u = 0"]),
        {"u(0.5)": 0.155},
    ),
    "a needle beside a broad source": (
        ("-laplace(u) = 4 + 1e-3/(pi*1e-10)*exp(-((x - 0.5)/1e-5)^2)*exp(-(y/1e-5)^2)", DISC, ["u = 0"]),
        {"u(0, 0)": 1 + 1e-3 * np.log(2) / (2 * np.pi)},
    ),
    "a needle that is a test": (
        ("-laplace(u) = where((x - 0.5)^2 + y^2 < 1e-8, 1e8/pi, 0)", DISC, ["u = 0"]),
        {"u(0, 0)": np.log(2) / (2 * np.pi)},
    ),
    "a needle in a ball": (
        ("-laplace(u) = exp(-((x - 0.5)^2 + y^2 + z^2)/1e-6)/(1e-9*pi^1.5)", "ball(dim=3)", ["u = 0"]),
        {"u(X=0)": 1 / (4 * np.pi)},
    ),
    "a needle in a balanced Neumann problem": (
        ("-u_xx = 1/(2e-4*cosh((x - 0.25)/1e-4)^2) - 1", ROD, ["dn(u) = 0"]),
        {"u(0) - u(1)": 0.25},
    ),
    "a sliver of boundary": (
        ("laplace(u) = 0", DISC, ["u = 1e4 on abs(y - 0.6) < 1e-5 and x > 0", "u = 0 elsewhere"]),
        {"u(0, 0)": 1e4 * (np.arcsin(0.60001) - np.arcsin(0.59999)) / (2 * np.pi)},
    ),
    "a spot on a sphere's skin": (
        ("laplace(u) = 0", "ball(dim=3)", ["u = 1 + 1e6*exp(-((x - 0.6)^2 + y^2 + (z - 0.8)^2)/1e-6)"]),
        {"u(X=0)": 1.25},
    ),
    "a small patch on a face": (
        ("laplace(u) = 0", "ball(dim=3)", ["u = where(z > 0.99999, 2e5, 0) + 1"]),
        {"u(X=0)": 2.0},
    ),
    "a thin insulating film": (
        (
            "div(where(abs(x - 0.3) < 5e-7, 1e-6, 1)*grad(u)) = 0",
            SQUARE,
            ["u = x on x == 0 or x == 1", "dn(u) = 0 elsewhere"],
        ),
        {"u(0.2, 0.5)": 0.2 / (2 - 1e-6)},
    ),
    "a film that is smooth": (
        ("diff(u_x/(1 + exp(-((x - 0.3)/1e-5)^2)/(1e-5*sqrt(pi))), x) = 0", ROD, ["u = x"]),
        {"u(0.2)": 0.1},
    ),
    "a pinhole in a solid": (
        (
            "laplace(u) = 0",
            "ball(dim=3) - ball([0, 0, 0], 1e-3)",
            ["u = 1 on norm(X) < 0.5", "u = 0 elsewhere"],
        ),
        {"u(0.5, 0, 0)": 1 / 999},
    ),
    "a line source from a kink": (("u_xx = diff(abs(x - 0.3), x, x)", ROD, ["u = 0"]), {"u(0.3)": -0.42}),
    "a turning point": (
        ("-0.01*u_xx + x*u_x = 0", "box(x=[-1, 1])", ["u = x"]),
        {"u(0.9)": special.erfi(0.9 / np.sqrt(0.02)) / special.erfi(1 / np.sqrt(0.02))},
    ),
    "a weak Robin condition": (("-u_xx = 1", ROD, ["dn(u) + 1e-9*u = 0"]), {"u(0)": 5e8}),
    "a flash in time": (
        ("u_t = u_xx + exp(-((t - 0.37)/1e-5)^2)/(1e-5*sqrt(pi))", ROD, ["u = 1 on t == 0", "dn(u) = 0"]),
        {"u(0.5, 1)": 2.0},
    ),
    "a flash on the boundary": (
        ("u_t = u_xx", ROD, ["u = 1 on t == 0", "dn(u) = exp(-((t - 0.37)/1e-5)^2)/(1e-5*sqrt(pi))"]),
        {"mean(u, t=1)": 3.0},
    ),
    "a hot speck at the start": (
        ("u_t = u_xx", ROD, ["u = 1 + exp(-((x - 0.3)/1e-5)^2)/(1e-5*sqrt(pi)) on t == 0", "dn(u) = 0"]),
        {"mean(u, t=1)": 2.0},
    ),
    "a hot sliver at the start": (
        (
            "u_t = laplace(u)",
            SQUARE,
            [
                "u = where(inside(polygon([[0.3, 0.3], [0.301, 0.3], [0.3, 0.301]])), 2e6, 1) on t == 0",
                "dn(u) = 0",
            ],
        ),
        {"mean(u, t=1)": 2.0 - 5e-7},
    ),
    "a moving sliver": (
        ("u_t = u_xx + where(abs(x - 0.3 - t/5) < 5e-6, 1e5, 0)", ROD, ["u = 1 on t == 0", "dn(u) = 0"]),
        {"mean(u, t=1)": 2.0},
    ),
}


# Those that are not solved, each with what its message must say to show that the feature was seen.
UNSOLVED = {
    "a spot on a sphere's skin": r"around x = 0\.(59|6)",
    "a small patch on a face": r"around .*z = (1|0\.9)",
    "a turning point": r"amplifies a residual \de\+1\d times|has a solution of its own, to within rounding",
    "a hot sliver at the start": r"around x = 0\.(19|[23])\d*, y = 0\.(19|[23])",
}


def hard(name, **options):
    text, answers = HARD[name]
    solution = pw.solve(pw.Problem(*text, time=[0, 1] if "u_t" in text[0] else None), **options)
    ((question, right),) = answers.items()
    return solution.report, solution.ask(question), right


@pytest.mark.parametrize("name", [name for name in HARD if name not in UNSOLVED])
def test_a_narrow_feature_is_solved(name):
    found, answer, right = hard(name, tol=0.01 if name == "a needle in a ball" else 1e-4)
    assert found.verdict == "solved"
    assert abs(answer.value - right) <= answer.error + 1e-8 * abs(right) <= 0.1 * abs(right)


@pytest.mark.parametrize("name", UNSOLVED)
def test_a_feature_that_is_not_solved_is_pointed_out(name):
    def stop_after_one_step(line):  # The heat spreads, so the place must not depend on the machine's speed.
        if "at t = " in line:
            raise KeyboardInterrupt

    found, answer, right = hard(name, tol=1e-4, max_seconds=3, progress=stop_after_one_step)
    assert found.verdict == "inaccurate"
    assert re.search(UNSOLVED[name], found.message)
    assert answer.error is None or abs(answer.value - right) <= answer.error


def test_a_python_function_that_jumps_inside_a_divergence_is_not_solved():
    import jax.numpy as jnp

    found = report(
        "div(k*grad(u)) = 0",
        ROD,
        ["u = x"],
        let={"k": lambda p: jnp.where(p[:, 0] < 0.5, 1.0, 10.0)},
        seconds=1,
    )
    assert found.verdict == "inaccurate"
    assert "jumps" in found.message


def test_a_narrow_python_source_is_not_missed():
    def source(points):
        return 4 + np.exp(-((points[:, 0] - 0.5) ** 2 + points[:, 1] ** 2) / 0.003**2) / (np.pi * 0.003**2)

    solution = pw.solve(pw.Problem("-laplace(u) = f", DISC, ["u = 0"], let={"f": source}), tol=1e-4)
    found = solution.ask("u(0, 0)")
    assert solution.report.verdict == "solved"
    assert abs(found.value - 1 - np.log(2) / (2 * np.pi)) <= found.error < 1e-3


def test_zero_data_give_the_zero_solution():
    solution = pw.solve(pw.Problem("laplace(u) = 0", DISC, ["u = 0"]))
    assert solution.report.verdict == "solved"
    assert solution([[0.1, 0.2]]) == 0


def test_the_same_seed_gives_the_same_answer():
    problem = pw.Problem("-laplace(u) = exp(x)", SQUARE, ["u = 0"])
    first, second, other = (pw.solve(problem, seed=seed)([[0.3, 0.4]])[0] for seed in (1, 1, 2))
    assert first == second != other


def test_an_interrupt_returns_the_best_fit_so_far():
    lines = []

    def interrupt_later(line):
        lines.append(line)
        if len(lines) == 2:
            raise KeyboardInterrupt

    problem = pw.Problem(
        "laplace(u) = laplace(g)", SQUARE, ["u = g"], let={"g": "1/(1.3 + x*y - x)"}, exact="g"
    )
    found = pw.solve(problem, tol=1e-12, progress=interrupt_later).report
    assert found.verdict == "inaccurate"
    assert "interrupted" in found.message
    assert found.true_error <= found.error_estimate


def test_noise_in_samples_is_in_the_estimate(tmp_path):
    rng = np.random.default_rng(0)
    points = rng.random((1500, 2))
    source = 2 * np.pi**2 * np.prod(np.sin(np.pi * points), axis=1) + rng.normal(0, 0.5, len(points))
    np.savetxt(
        tmp_path / "f.csv", np.column_stack([points, source]), delimiter=",", header="x,y,f", comments=""
    )
    keys = {"let": {"f": "samples('f.csv')"}, "exact": "sin(pi*x)*sin(pi*y)", "folder": tmp_path}
    found = report("-laplace(u) = f", SQUARE, ["u = 0"], tol=0.05, **keys)
    assert found.verdict == "solved"
    assert found.true_error <= found.error_estimate
    assert report("-laplace(u) = f", SQUARE, ["u = 0"], tol=1e-5, **keys).verdict == "inaccurate"


def test_a_jump_is_refused_beside_samples(tmp_path):
    """A network cannot impose it, and would solve the problem without it."""
    (tmp_path / "f.csv").write_text("x,f\n" + "".join(f"{x},1\n" for x in np.linspace(0, 1, 50)))
    with pytest.raises(pw.ProblemError, match="`jump` cannot go with `samples`"):
        report("-u_xx = samples('f.csv')", ROD, ["u = 0", "jump(u) = 5 on x == 0.5"], folder=tmp_path)


def test_a_very_thin_strip_is_not_called_singular():
    strip, conditions = "box(x=[0, 1], y=[0, 1e-6])", ["u = 0 on x == 0", "dn(u) = 0 elsewhere"]
    found = report("-laplace(u) = 2", strip, conditions, tol=1e-4, exact="x*(2 - x)")
    assert found.verdict == "solved"
    assert found.true_error <= found.error_estimate


def test_data_whose_squares_leave_float64():
    assert report("-u_xx = 1e-200", ROD, ["u = 0"]).verdict == "inaccurate"
    with pytest.raises(pw.ProblemError, match="Change units"):
        report("-u_xx = 1e200", ROD, ["u = 0"])


def test_a_question_with_no_finite_answer_is_not_solved():
    ask = {"current": "boundary_integral(dn(u), y == 1)"}
    found = report("laplace(u) = 0", SQUARE, ["u = 1 on y == 1", "u = 0 elsewhere"], ask=ask)
    assert (found.verdict, found.answers["current"].error) == ("inaccurate", None)
    assert "current" in found.message


def test_a_point_just_beside_an_interface_takes_its_own_material():
    solution = pw.solve(pw.Problem("diff(where(x < 0.5, 1, 1000)*u_x, x) = 0", ROD, ["u = x"]), tol=1e-12)
    slope, step = 2000 / 1001, 1e-11
    right = [slope * (0.5 - step), slope * (0.5 + step / 1000)]
    np.testing.assert_allclose(solution([[0.5 - step], [0.5 + step]]), right, rtol=0, atol=2e-12)


GROWING = pw.Problem(
    "u_t = u_xx + 39*u", ROD, ["u = sin(2*pi*x) + 1e-6*sin(pi*x) on t == 0", "u = 0"], time=[0, 1]
)


def test_a_small_mode_that_grows_is_not_lost():
    solution, right = pw.solve(GROWING, tol=0.01), 1e-6 * np.exp(39 - np.pi**2)
    answer = solution.ask("u(0.5, 1)")
    assert solution.report.verdict == "solved"
    assert abs(answer.value - right) <= answer.error < 0.1 * right


def test_cells_do_not_lose_it_either(monkeypatch):
    monkeypatch.setitem(routes.MOST_SIDES, 2, 0)
    solution = pw.solve(GROWING, tol=1e-3, max_seconds=300)
    answer = solution.ask("u(0.5, 1)")
    assert solution.report.verdict == "solved"
    assert abs(answer.value - 1e-6 * np.exp(39 - np.pi**2)) < answer.error < 0.01 * answer.value
