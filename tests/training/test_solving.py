"""The three methods through `solve`: options from a file, an honest report, and the saved form."""

import numpy as np
import pytest

import pinnwright as pw
from pinnwright import theory

pytestmark = pytest.mark.filterwarnings("ignore::pinnwright.errors.AccuracyWarning")

POINTS = np.random.default_rng(0).random((500, 2))


def poisson(**solver):
    equation = "-laplace(u) = 2*pi^2*sin(pi*x)*sin(pi*y)"
    return pw.Problem(equation, "box(x=[0, 1], y=[0, 1])", ["u = 0"], solver={"max_seconds": 1e6, **solver})


@pytest.mark.parametrize(
    "method, tol", [("gauss-newton", 1e-6), ("gradient-descent", 1e-3), ("kernel-flow", 1e-3)]
)
def test_defaults_solve_poissons_equation_with_an_honest_report(method, tol, tmp_path):
    solution = pw.solve(poisson(method=method, tol=tol))
    truth = np.sin(np.pi * POINTS).prod(axis=1)
    misses = solution(POINTS) - truth
    error, report = np.linalg.norm(misses) / np.linalg.norm(truth), solution.report
    assert report.verdict == "solved" and error < tol
    assert error < 1.5 * report.error_estimate and abs(misses).max() <= report.max_error_bound
    solution.save(tmp_path / "saved.npz")
    np.testing.assert_array_equal(pw.load(tmp_path / "saved.npz")(POINTS), solution(POINTS))


def test_solver_keys_reach_the_method_and_a_poor_fit_is_not_called_solved():
    solution = pw.solve(
        poisson(method="gauss-newton", width=3, depth=2, activation="sine", points=50, steps=2)
    )
    chosen = {key: solution.report.method[key] for key in ("activation", "points", "steps")}
    assert (
        chosen == {"activation": "sine", "points": 50, "steps": 2} and solution.report.verdict == "inaccurate"
    )
    with pytest.warns(UserWarning, match="rescale=False"):
        assert theory.network_of(solution).size == 9 + 12 + 4


def test_a_key_of_another_method_is_refused():
    with pytest.raises(pw.ProblemError, match="`width` is not allowed with kernel-flow"):
        pw.solve(poisson(method="kernel-flow", width=8))


def test_a_free_constant_is_fixed_by_mean_zero_and_an_ansatz_is_saved(tmp_path):
    problem = pw.Problem("u_xx = 2", "box(x=[0, 3])", ["u_x = 2*x"])
    pw.solve(problem, pw.KernelFlow(boundary="exact", points=30)).save(tmp_path / "saved.npz")
    np.testing.assert_allclose(pw.load(tmp_path / "saved.npz")([0, 1, 3]), [-3, -2, 6], atol=1e-6)


def test_a_solution_that_holds_a_function_says_why_it_cannot_be_saved(tmp_path):
    problem = pw.Problem("u_xx = 2", "box(x=[-1, 1])", ["u = 0"])
    solution = pw.solve(problem, pw.KernelFlow(lambda x, y: (1 + x @ y) ** 2, points=20))
    assert theory.pinn_distance(problem, solution, lambda p: p[:, 0] ** 2 - 1, points=20) < 1e-9
    with pytest.raises(pw.ProblemError, match="cannot be saved"):
        solution.save(tmp_path / "saved.npz")


def test_a_free_constant_gives_mean_zero_over_a_body_of_revolution():
    problem = pw.Problem("laplace(u) = r - 2/3", "box(r=[0, 1], z=[0, 1])", "dn(u) = 0", axisymmetric="r")
    solution = pw.solve(problem, pw.KernelFlow(points=100), tol=1e-3)
    assert solution.report.verdict == "solved" and abs(solution.ask("mean(u)").value) < 1e-8
