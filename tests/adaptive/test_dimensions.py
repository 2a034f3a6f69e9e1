"""The default method in more than four dimensions: its units, its search, and the honesty of its reports."""

import re
import tracemalloc
import warnings
from dataclasses import astuple, replace

import numpy as np
import pytest
import scipy.integrate
import scipy.special

import pinnwright as pw
from pinnwright.arrays import load_jax
from pinnwright.geometry.shapes import Box, Ellipsoid, Sphere
from pinnwright.linalg.least_squares import backward, forward, triangle
from pinnwright.networks.fitting import variable_projection
from pinnwright.networks.units.means import exact_means
from pinnwright.networks.units.moving import Separable, Waves
from pinnwright.networks.units.sparse import Logarithmic, Modes, Profile, Sparse
from pinnwright.problem.forms import dense
from pinnwright.problem.rows import Rows

DIM = 5
AXES = np.array([[0, 0, 0], [1, 0, 0], [0, 3, 0], [1, 2, 4], [2, 4, 0]])
DEGREES = np.array([[0, 0, 0], [4, 0, 0], [2, 2, 0], [2, 1, 3], [4, 2, 0]])
POWERS = np.array([3, 0, 1, 2, 2])
WIDE = "cube(dim={}, side=[-1, 1])"


def bases(rng):
    modes = Modes(rng.normal(size=DIM) / 9, 1 + rng.random(DIM), 0.5 + rng.random(DIM), np.arange(DIM) == 3)
    profile = Profile(rng.random(DIM) / 3, rng.normal(size=DIM) / 5, -0.5)
    return {
        "sparse": Sparse(modes, AXES, DEGREES),
        "radial": Sparse(modes, AXES, DEGREES, profile, POWERS),
        "logarithmic": Sparse(modes, AXES, DEGREES, Logarithmic(*astuple(profile), -1.8), POWERS),
        "waves": Waves(rng.normal(size=(3, DIM))),
        "separable": Separable(modes, rng.normal(size=(2, DIM, 4))),
    }


def random_rows(rng, count=7):
    parts = [rng.normal(size=(count, *shape)) for shape in ((), (DIM,), (DIM,), (3,))]
    return Rows(rng.uniform(-1, 1, (count, DIM)), *parts, pairs=((0, 3), (1, 2), (2, 4)))


def manufactured(exact, domain, operator="laplace(u)", conditions=("u = g",), **more):
    equation = f"{operator} = {operator.replace('(u', '(g').replace('*u', '*g')}"
    let = {"g": exact}
    return pw.Problem(equation, domain=domain, conditions=list(conditions), let=let, exact="g", **more)


def quietly(problem, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pw.AccuracyWarning)
        return pw.solve(problem, **options)


def test_a_sum_of_pairs_that_vanishes_on_a_sphere_is_found_and_saved(tmp_path):
    weights = np.random.default_rng(0).normal(size=11).tolist()
    exact = f"(1 - sum(X^2))*sum({weights}*sin(X[:-1] + cos(X[1:]) + X[1:]*cos(X[:-1])))"
    solution = pw.solve(manufactured(exact, "ball(dim=12)", conditions=["u = 0"]), tol=1e-3, max_seconds=300)
    assert solution.report.verdict == "solved" and solution.report.true_error < 1e-3
    solution.save(tmp_path / "pairs.npz")
    points = np.full((1, 12), 0.1)
    assert pw.load(tmp_path / "pairs.npz")(points) == solution(points)


@pytest.mark.parametrize(
    ("family", "source", "moment"),
    [
        ("peak", "exp(-((x - 0.6)^2 + y^2 + (z - 0.8)^2)/0.002)", 0.8 * 0.0005 * 0.999),
        ("front", "tanh(50*z)", 0.5 - np.pi**2 / 24 / 50**2),
    ],
)
def test_narrow_data_on_a_sphere_get_units_of_their_own(family, source, moment):
    """No cells can take over there. The operator multiplies z by 3, and `moment` is the source's mean against z."""
    solution = pw.solve(pw.Problem(f"u - laplace(u) = {source}", "sphere(dim=2)"), tol=1e-4)
    assert solution.report.verdict == "solved" and family in solution.report.method["families"]
    assert solution.ask("mean(z*u)").value == pytest.approx(moment / 3, rel=1e-4)


def test_a_narrow_peak_at_a_pole_of_a_sphere_needs_few_units():
    problem = pw.Problem("u - laplace(u) = exp(-(x^2 + y^2 + (z - 1)^2)/0.001)", "sphere(dim=2)")
    solution = pw.solve(problem, tol=1e-4)
    assert solution.report.verdict == "solved" and solution.report.method["units"] < 500
    assert solution.ask("mean(u)").value == pytest.approx(0.001 / 4, rel=1e-4)


def holds(answer, truth):
    return abs(answer.value - truth) <= answer.error


@pytest.mark.parametrize(("dim", "radius"), [(5, 0.1), (8, 0.3), (20, 0.5)])
def test_the_committor_between_two_spheres_is_found_and_saved(dim, radius, tmp_path):
    let = {"hole": f"ball({[0] * dim}, {radius})"}
    problem = pw.Problem(
        "laplace(u) = 0", f"ball(dim={dim}) - hole", ["u = 1 on hole", "u = 0 elsewhere"], let=let
    )
    solution = pw.solve(problem, tol=1e-3, max_seconds=300)
    point = np.eye(dim)[:1] * 1.1 * radius
    found = solution.ask(f"u({', '.join(map(str, point[0]))})")
    assert solution.report.verdict == "solved" and found.error < 1e-3
    assert holds(found, ((1.1 * radius) ** (2 - dim) - 1) / (radius ** (2 - dim) - 1))
    solution.save(tmp_path / "shell.npz")
    assert pw.load(tmp_path / "shell.npz")(point) == solution(point)


def test_a_narrow_gaussian_off_the_centre_is_found():
    exact = "exp(-10*sum([1, 2, 1, 1, 0.5, 1, 1, 3]*(X - 0.4)^2))"
    solution = pw.solve(manufactured(exact, "cube(dim=8)"), tol=1e-4, max_seconds=300)
    found = solution.ask("u(X=0.4)")
    assert solution.report.verdict == "solved" and holds(found, 1) and found.error < 1e-3


def test_a_gaussian_spreads_as_the_heat_kernel_does():
    conditions = ["u = 0", "u = exp(-dot(X, X)) on t == 0"]
    problem = pw.Problem("u_t = laplace(u)", "cube(dim=5, side=[-5, 5])", conditions, time=[0, 0.25])
    solution = pw.solve(problem, tol=1e-2, max_seconds=300)
    found = solution.ask("u(X=0, t=0.25)")
    assert solution.report.verdict == "solved" and holds(found, 2**-2.5) and found.error < 0.01


@pytest.mark.parametrize("name", ["sparse", "radial", "logarithmic", "waves", "separable"])
def test_closed_forms_match_differences_and_jax(name):
    rng = np.random.default_rng(0)
    basis, rows, h = bases(rng)[name], random_rows(rng), 1e-4

    def at(shift):
        return basis.apply(Rows.derivative(rows.points + shift))

    a, b, c = dense(rows)
    wanted = c * at(0) + (at(h * b) - at(-h * b)) / (2 * h)
    for axis, step in enumerate(h * np.eye(DIM)):
        row = h * a[:, axis]
        wanted += (at(step + row) - at(step - row) - at(row - step) + at(-step - row)) / (4 * h * h)
    np.testing.assert_allclose(basis.apply(rows), wanted, atol=1e-5 * np.abs(wanted).max())
    traced = load_jax().jit(lambda points: basis.apply(replace(rows, points=points)))
    np.testing.assert_allclose(traced(rows.points), basis.apply(rows), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", ["waves", "separable"])
def test_jacobians_match_differences(name):
    rng = np.random.default_rng(1)
    basis, rows = bases(rng)[name], random_rows(rng)
    outer, move = rng.normal(size=basis.size), 1e-6 * rng.normal(size=basis.weights.shape)
    ahead, behind = (outer @ basis.moved(basis.weights + sign * move).apply(rows) for sign in (1, -1))
    np.testing.assert_allclose(move.ravel() @ basis.jacobian(rows, outer), (ahead - behind) / 2, rtol=1e-6)


def test_the_factored_jacobian_finds_the_same_waves(monkeypatch):
    rng = np.random.default_rng(2)
    truth, rows = Waves(rng.normal(size=(2, DIM))), random_rows(rng, 300)
    start = Waves(truth.weights + 0.1 * rng.normal(size=(2, DIM)))
    for limit in (0, 100):
        monkeypatch.setattr(variable_projection, "DENSE_WEIGHTS", limit)
        fit = variable_projection.Projection(
            start, [[rows]], np.ones((300, 1)), truth.apply(rows).sum(axis=0) + 3
        )
        np.testing.assert_allclose(fit.minimise(30, 1e-9, np.inf)[0].weights, truth.weights, atol=1e-7)


def test_selection_keeps_just_the_columns_that_made_the_target():
    rng = np.random.default_rng(3)
    columns = rng.normal(size=(400, 30))
    target = columns[:, [0, 7, 19]] @ [1, 2, 0.1] + 1e-3 * rng.normal(size=400)
    upper = triangle([np.asfortranarray(np.column_stack([columns, target]))])
    assert forward(upper, 2, 400)[:2] == [5, 17]
    kept = backward(upper, np.arange(30), np.arange(30) != 1, 400)
    assert {0, 1, 7, 19} <= set(kept)
    assert len(kept) < 10


@pytest.mark.parametrize("kind", ["box", "ball", "sphere"])
def test_exact_means_match_sampling(kind):
    rng, count, ones = np.random.default_rng(4), 100_000, np.ones(DIM)
    modes = Modes(0 * ones, ones, ones * (0.5 if kind == "box" else 2), ones < 0)
    points = rng.normal(size=(count, DIM))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    shape, points, other = {
        "box": (
            Box(-ones, ones),
            rng.uniform(-1, 1, points.shape),
            Separable(modes, rng.random((2, DIM, 2))),
        ),
        "ball": (Ellipsoid(0 * ones, ones), points * rng.random((count, 1)) ** (1 / DIM), None),
        "sphere": (Sphere(DIM), points, None),
    }[kind]
    other = other or Sparse(modes, AXES, DEGREES, Profile(2 * ones, 0 * ones, -1.0), POWERS)
    for basis in (Sparse(modes, AXES, DEGREES), Waves(rng.normal(size=(3, DIM))), other):
        values = basis.apply(Rows.derivative(points))
        miss = np.abs(exact_means(basis, shape) - values.mean(axis=1))
        assert (miss <= 5 * values.std(axis=1) / count**0.5 + 1e-10).all()


HEAT = {"operator": "diff(u, t) - laplace(u)", "conditions": ["u = g", "u = g on t == 0"], "time": [0, 1]}
SOLVED = {
    "one coordinate at a time": (1e-10, "sum(exp(X))", "cube(dim=6)", {}),
    "pairs": (1e-4, "sum(cos(X[:-1]*X[1:]))", WIDE.format(9), {}),
    "pairs among sixty": (1e-6, "sum(X[:30]*X[30:])", WIDE.format(60), {}),
    "radial times one": (1e-5, "exp(-dot(X, X))*cos(X[0])", "ball(dim=20)", {}),
    "ridge": (1e-6, "sin(sum(X)/3)", WIDE.format(20), {}),
    "product": (1e-4, "prod(sin(pi*X))", "cube(dim=8)", {}),
    "heat": (1e-4, "exp(-t)*cos(x) + y*X[4]*t", WIDE.format(5), HEAT),
    "mean zero": (1e-7, "sum(X^3) + x*y*exp(z)", WIDE.format(6), {"conditions": ["dn(u) = dn(g)"]}),
    "mean zero in a ball": (1e-7, "x^2 - 1/8 + y*z", "ball(dim=6)", {"conditions": ["dn(u) = dn(g)"]}),
    "torus": (1e-6, "cos(2*x)*sin(y) + cos(X[5])", "torus(dim=6)", {"conditions": []}),
    "mixed": (1e-5, "x*exp(y)", WIDE.format(6), {"operator": "div((2 + x*z)*grad(u)) + diff(u, x, y)"}),
}


@pytest.mark.parametrize("name", SOLVED)
def test_solves_and_covers_its_error(name):
    tol, exact, domain, more = SOLVED[name]
    report = pw.solve(manufactured(exact, domain, **more), tol=tol, max_seconds=600).report
    assert report.verdict == "solved"
    assert report.true_error <= max(report.error_estimate, 1e-13)


def test_a_thousand_dimensions_need_no_array_of_hessians():
    problem = manufactured("dot(X, X)", WIDE.format(1000))
    tracemalloc.start()
    report = pw.solve(problem, max_seconds=600).report
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.verdict == "solved"
    assert peak < 1e9


def test_the_bar_holds_at_the_centre_of_a_ball(tmp_path):
    problem = pw.Problem("laplace(u) = 100*u", domain="ball(dim=30)", conditions=["u = 1"])
    solution = pw.solve(problem, tol=1e-3)
    assert holds(solution.ask("u(X=0)"), 1 / scipy.special.hyp0f1(15, 25))
    solution.save(tmp_path / "ball.npz")
    assert pw.load(tmp_path / "ball.npz").ask("u(X=0)") == solution.ask("u(X=0)")


def test_bars_hold_at_the_centre_and_in_the_corners_of_a_cube():
    solution = pw.solve(manufactured("exp(sum(X)/6)", WIDE.format(8)), tol=1e-2)
    for place in (-1, 0, 1):
        assert holds(solution.ask(f"u(X={place})"), np.exp(8 * place / 6))
    assert holds(solution.ask("mean(u)"), (6 * np.sinh(1 / 6)) ** 8)


def test_a_drift_that_traps_is_seen_to_amplify():
    problem = pw.Problem("laplace(u) - 30*dot(X, grad(u)) = -1", domain="ball(dim=8)", conditions=["u = 0"])

    def slope(r):
        return scipy.special.gammainc(4, 15 * r**2) * 3 / 15**4 * np.exp(15 * r**2) / r**7

    solution = pw.solve(problem, tol=1e-3, max_seconds=600)
    assert holds(solution.ask("u(X=0)"), scipy.integrate.quad(slope, 0, 1, epsrel=1e-12)[0])


def test_a_small_source_in_a_trap_is_not_passed_over():
    """The source raises the solution from 1 to about 5, and leaves a residual of a thousandth."""
    problem = pw.Problem(
        "laplace(u) - 30*dot(X, grad(u)) = -0.001", domain=WIDE.format(6), conditions=["u = 1"]
    )
    report = quietly(problem, tol=0.01, max_seconds=1).report
    assert report.verdict == "inaccurate"
    assert re.search(r"amplifies a small mismatch \de\+0[4-9] times", report.message)


def test_a_bump_that_random_points_miss_is_not_passed_over():
    """In free space A exp(-k r²) gives A / (2k (d - 2)) at its centre."""
    problem = pw.Problem("-laplace(u) = 1000*exp(-30*dot(X - 0.4, X - 0.4))", WIDE.format(10), ["u = 1"])
    solution = pw.solve(problem, tol=0.01, max_seconds=300)
    for question in ("u(X=0.4)", "maximum(u)"):
        top = solution.ask(question)
        assert holds(top, 1 + 1000 / 480) and top.error < 0.5


def test_a_bump_that_no_unit_follows_is_not_passed_over():
    """The same time solves it with no bump."""
    equation = "-laplace(u) = A*exp(-300*sum((X - 0.4)^4))"
    without, bumped = (
        quietly(pw.Problem(equation, WIDE.format(10), ["u = 1"], let={"A": height}), tol=0.01, max_seconds=4)
        for height in (0, 1000)
    )
    assert (without.report.verdict, bumped.report.verdict) == ("solved", "inaccurate")


def test_the_estimate_allows_for_an_eigenfunction_outside_the_span():
    def amplification(reaction):
        problem = manufactured("sum(exp(X))", WIDE.format(8), f"laplace(u) + {reaction}*u")
        history = pw.solve(problem, tol=1e-4).history
        return history["estimate"][-1] / history["residual"][-1]

    lowest = 8 * (np.pi / 2) ** 2
    assert amplification(lowest / 2) < 20
    assert amplification(lowest * (1 - 1e-4)) > 1e4
    assert amplification(lowest * (1 + 1e-4)) > 1e4


def test_an_unknown_distance_to_the_spectrum_is_never_solved():
    report = quietly(manufactured("x", "ball(dim=6)", "laplace(u) + 200*u")).report
    assert (report.verdict, report.error_estimate) == ("inaccurate", None)
    assert "eigenvalue" in report.message


def test_an_unbalanced_flux_is_inconsistent():
    problem = pw.Problem("laplace(u) = 1", domain="ball(dim=7)", conditions=["dn(u) = 0"])
    assert quietly(problem).report.verdict == "inconsistent"


def test_a_fit_that_falls_short_says_so_and_its_bar_holds():
    problem = pw.Problem("laplace(u)/2 = -1", domain=WIDE.format(10), conditions=["u = 0"])
    solution = quietly(problem, tol=1e-4, max_seconds=5)
    odd = 2 * np.arange(2000) + 1

    def survival(t):
        return (4 / np.pi * (-1) ** (odd // 2) / odd @ np.exp(-((np.pi * odd) ** 2) * t / 8)) ** 10

    centre = solution.ask("u(X=0)")
    assert solution.report.verdict == "inaccurate"
    assert holds(centre, scipy.integrate.quad(survival, 0, 10)[0])
    assert centre.error < 1


def test_a_mixed_derivative_in_ten_dimensions_is_that_of_the_harmonic_polynomial():
    problem = pw.Problem("laplace(u) = 0", "cube(dim=10)", "u = 3*x0*x1 + x2")
    answer = pw.solve(problem, tol=1e-8).ask("mean(diff(u, x0, x1))")
    assert abs(answer.value - 3) <= answer.error < 1e-5


@pytest.mark.filterwarnings("ignore::pinnwright.AccuracyWarning")
@pytest.mark.parametrize(
    ("other", "is_apart"),
    [
        ("ball([3, 0, 0, 0], 1)", True),
        ("ball([1.6, 1.6, 0, 0], 1)", True),
        ("ball([1.5, 0, 0, 0], 1)", False),
        ("cube(dim=4, side=[0.4, 2])", False),
    ],
)
def test_a_part_whose_level_nothing_fixes_is_not_solved(other, is_apart):
    conditions = ["u = x0 on x0 < 0", "dn(u) = normal[0] elsewhere"]
    problem = pw.Problem("laplace(u) = 0", f"ball([0, 0, 0, 0], 1) | {other}", conditions)
    report = pw.solve(problem, tol=1e-4).report
    assert (report.verdict == "solved") != is_apart
    assert ("separate part" in report.message) == is_apart
