"""Several unknowns in values, files and pictures, and under the other methods."""

import csv

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOLegacy import vtkUnstructuredGridReader

import pinnwright as pw
from pinnwright.cli import main

TEXT = """
unknown = ["a", "b"]
equation = ["laplace(a) = a*b - g", "laplace(b) = 2"]
domain = "box(x=[0, 1], y=[0, 2])"
conditions = ["a = x + y", "b = x^2 on y < 2", "dn(b) = 0 elsewhere"]
let = {g = "(x + y)*x^2"}
ask = {sum = "a(0.5, 1) + b(0.5, 1)"}
"""


def exact(points):
    return np.stack([points[..., 0] + points[..., 1], points[..., 0] ** 2], axis=-1)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    found = tmp_path_factory.mktemp("pair") / "pair.toml"
    found.write_text(TEXT)
    return found


@pytest.fixture(scope="module")
def solution(path):
    return pw.solve(pw.Problem.from_file(path))


def test_values_have_a_last_axis_of_unknowns(solution):
    points = np.random.default_rng(0).random((3, 4, 2))
    assert solution(points) == pytest.approx(exact(points))
    assert np.asarray(jax.jacobian(solution)(jnp.array([0.5, 1.0]))) == pytest.approx(
        np.array([[1, 1], [1, 0]])
    )


def test_a_saved_system_is_evaluated_with_a_column_each(solution, tmp_path, capsys):
    solution.save(tmp_path / "pair.npz")
    (tmp_path / "points.csv").write_text("x,y\n0.5,1\n")
    assert main(["eval", str(tmp_path / "pair.npz"), str(tmp_path / "points.csv")]) == 0
    header, row = csv.reader(capsys.readouterr().out.splitlines())
    assert header == ["x", "y", "a", "b"]
    assert list(map(float, row)) == pytest.approx([0.5, 1, 1.5, 0.25])
    assert pw.load(tmp_path / "pair.npz").ask("integral(a*b)").value == pytest.approx(7 / 6)


def test_exports_hold_every_unknown(solution, tmp_path):
    solution.export(tmp_path / "pair.csv", resolution=5)
    table = np.loadtxt(tmp_path / "pair.csv", delimiter=",", skiprows=1)
    assert table[:, 2:] == pytest.approx(exact(table), abs=1e-8)
    solution.export(tmp_path / "pair.vtk", resolution=5)
    reader = vtkUnstructuredGridReader()
    reader.SetFileName(str(tmp_path / "pair.vtk"))
    reader.Update()
    grid = reader.GetOutput()
    points, values = map(vtk_to_numpy, (grid.GetPoints().GetData(), grid.GetPointData().GetArray("b")))
    assert values == pytest.approx(exact(points)[:, 1], abs=1e-8)


def test_a_plot_has_a_panel_for_each_unknown(solution):
    assert len(solution.plot()) == len(solution.plot("residual")) == 2
    line = solution.plot(unknown="b", y=1)
    assert line.get_ylabel() == "b"
    assert line.lines[0].get_ydata() == pytest.approx(line.lines[0].get_xdata() ** 2, abs=1e-8)
    with pytest.raises(pw.ProblemError, match="one of `a, b`"):
        solution.plot(unknown="c")


def test_check_says_where_each_condition_holds(path, tmp_path, capsys):
    assert main(["check", str(path), "--plot", str(tmp_path / "sides.png")]) == 0
    printed = capsys.readouterr().out
    assert "nonlinear and a system" in printed
    assert "a = x + y (100.0% of the boundary)" in printed
    assert "dn(b) = 0 elsewhere (16.7% of the boundary)" in printed


def test_verify_judges_each_unknown_against_its_own_size(solution):
    right = pw.verify(solution.problem, lambda p: (p[0] + p[1], p[0] ** 2))
    assert right.verdict == "solved"
    with pytest.warns(pw.AccuracyWarning):
        wrong = pw.verify(solution.problem, lambda p: jnp.array([p[0] + p[1], 1.01 * p[0] ** 2]))
    assert 0.01 <= wrong.error_estimate <= 0.02
    assert abs(wrong.answers["sum"].value - 1.75) <= wrong.answers["sum"].error


def test_gauss_newton_trains_a_network_for_each_unknown(solution, tmp_path):
    trained = pw.solve(
        solution.problem, pw.GaussNewton(pw.Network(width=12), steps=150), tol=1e-3, max_seconds=300
    )
    assert trained.report.verdict == "solved"
    trained.save(tmp_path / "trained.npz")
    assert pw.load(tmp_path / "trained.npz")([0.5, 1]) == pytest.approx([1.5, 0.25], abs=1e-3)


@pytest.mark.parametrize("method", [pw.GaussNewton, pw.GradientDescent])
def test_training_starts_from_the_guess(method):
    problem = pw.Problem("u_xx + 2*exp(u) = 0", "box(x=[0, 1])", "u = 0", guess="3*sin(pi*x)")
    trained = pw.solve(problem, method(pw.Network(width=16), steps=600), tol=1e-2, max_seconds=300)
    assert trained.report.verdict == "solved"
    assert trained(0.5) == pytest.approx(2.8955312655, rel=1e-2)


def test_a_method_names_what_it_cannot_take(solution):
    with pytest.raises(pw.ProblemError, match="`kernel-flow` is for one real linear.*nonlinear and a system"):
        pw.solve(solution.problem, "kernel-flow")
    mixed = pw.Problem("-u_xx + integral(u) = 1", "box(x=[0, 1])", "u = 0")
    with pytest.raises(pw.ProblemError, match="`gauss-newton` cannot take an integral"):
        pw.solve(mixed, "gauss-newton")


def test_a_network_is_trained_on_a_beam():
    beam = pw.Problem("u_xxxx = 1", "box(x=[0, 1])", ["u = 0", "u_x = 0"])
    assert pw.solve(beam, pw.GaussNewton(pw.Network(8)), tol=1e-3)(0.5) == pytest.approx(1 / 384, rel=1e-3)
