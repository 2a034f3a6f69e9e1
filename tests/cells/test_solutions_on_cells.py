"""Everything that can be done with a solution can be done with one on cells."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import pinnwright as pw
from pinnwright.arrays import load_jax
from pinnwright.cells import tiling
from pinnwright.cells.steady import refinement

# A slit, a hole and a wavy interface with nothing different behind it. u = Im √(x + iy), cut along the slit.
SLIT = pw.Problem(
    "div(k*grad(u)) = 0",
    "polygon([[0, 0], [1, 0], [1, 1], [-1, 1], [-1, -1], [1, -1], [1, 0]]) - hole",
    ["u = g"],
    let={
        "hole": "ball([-0.5, 0.5], 0.2)",
        "g": "sqrt((sqrt(x^2 + y^2) - x)/2)",
        "k": "where(y < 0.1*sin(3*x) - 0.6, 1, 1 + 1e-13)",
    },
    exact="g",
)
POINTS = np.array([[-0.3, -0.2], [0.5, 1e-9], [0.5, -1e-9], [-1e-4, 0], [-0.3, 0.5], [1, 1], [0, 0]])


def exact(points):
    return np.sqrt((np.hypot(*points.T) - points[:, 0]) / 2)


@pytest.fixture(scope="module")
def solution():
    return pw.solve(SLIT, tol=1e-7)


def holds(answer, right, within):
    return abs(answer.value - right) <= answer.error <= within


def test_the_report_counts_cells_and_gives_no_bound(solution):
    report = solution.report
    assert report.verdict == "solved" and report.method["cells"] > 4
    assert report.true_error <= report.error_estimate
    assert report.max_error_bound is None and "joins of cells" in report.basis["max_error_bound"]


def test_values_on_either_side_of_the_slit_and_on_the_boundary(solution):
    np.testing.assert_allclose(solution(POINTS[:-1]), exact(POINTS[:-1]), atol=2e-6)
    assert holds(
        solution.ask("u(0, 0)"), 0, 1e-3
    )  # The tolerance is for the mean square, and this is the tip.
    with pytest.warns(UserWarning, match="outside"):
        assert np.isnan(solution([[-0.5, 0.5]]))


def test_a_turned_slit_with_data_that_only_touch_zero():
    cos, sin = np.cos(0.7), np.sin(0.7)
    outline = np.array([[0, 0], [1, 0], [1, 1.3], [-0.8, 1], [-1, -1], [1, -0.7], [1, 0]])
    let = {
        "a": f"{cos}*x + {sin}*y",
        "b": f"{cos}*y - {sin}*x",
        "g": "30*sqrt(abs(sqrt(a^2 + b^2) - a)/2) + 2*a*b",
    }
    domain = f"polygon({(outline @ [[cos, sin], [-sin, cos]]).tolist()})"
    report = pw.solve(pw.Problem("laplace(u) = 0", domain, ["u = g"], let=let, exact="g"), tol=1e-6).report
    assert report.verdict == "solved" and report.true_error <= report.error_estimate


def test_it_runs_under_jit_vmap_and_hessian(solution):
    jax = load_jax()
    points = jax.numpy.asarray(POINTS[[0, 3]])
    np.testing.assert_allclose(jax.jit(solution)(jax.numpy.asarray(POINTS)), solution(POINTS), atol=1e-9)
    slope = (
        0.5 / np.sqrt(POINTS[[0, 3]] @ [1, 1j]) * np.array([-1, 1])
    )  # of the root with its cut on the slit
    np.testing.assert_allclose(
        jax.vmap(jax.grad(solution))(points), np.column_stack([slope.imag, slope.real]), rtol=1e-3, atol=1e-2
    )
    assert abs(np.trace(jax.hessian(solution)(points[0]))) < 1e-3


@pytest.mark.parametrize(
    ("question", "right", "within"),
    [
        ("integral(1)", 4 - 0.04 * np.pi, 1e-8),
        ("integral(where(x + y < -1.5, 1, 0))", 0.125, 1e-8),
        ("integral(exp(-1e8*((x - 0.3)^2 + (y - 0.4)^2)))", np.pi * 1e-8, 1e-12),
        ("boundary_integral(1)", 10 + 0.4 * np.pi, 1e-8),  # both faces of the slit count
        (
            "boundary_integral(u, hole)",
            0.4 * np.pi * exact(np.array([[-0.5, 0.5]]))[0],
            1e-5,
        ),  # the mean value
        ("boundary_integral(dn(u), y == 0 and x > 0 and x < 0.25)", -1.0, 1e-3),
        ("maximum(u)", exact(np.array([[-1.0, 1.0]]))[0], 1e-4),
        ("minimum(u, x=-0.04)", 0.2, 1e-4),
        ("reaches(u, 0.5, y=0)", -0.25, 1e-4),
    ],
)
def test_questions(solution, question, right, within):
    assert holds(solution.ask(question), right, within)


def test_it_is_saved_whole(solution, tmp_path):
    solution.save(tmp_path / "cells.npz")
    loaded = pw.load(tmp_path / "cells.npz")
    np.testing.assert_array_equal(loaded(POINTS), solution(POINTS))
    for question in ("u_x(-0.2, 0.1)", "boundary_integral(dn(u), x == -1)"):
        assert loaded.ask(question) == solution.ask(question)


def test_pictures_and_export(solution, tmp_path):
    plt.switch_backend("agg")
    assert all(solution.plot(kind).has_data() for kind in ("solution", "residual", "history"))
    plt.close("all")
    solution.export(tmp_path / "u.csv", resolution=21)
    table = np.loadtxt(tmp_path / "u.csv", delimiter=",", skiprows=1)
    table = table[table[:, :2].any(axis=1)]  # but for the tip
    np.testing.assert_allclose(table[:, 2], exact(table[:, :2]), atol=2e-6)


def test_a_checkpoint_keeps_the_tiles(solution, tmp_path):
    pw.solve(SLIT, tol=1e-7, checkpoint=tmp_path / "state.npz")
    again = pw.solve(SLIT, tol=1e-7, checkpoint=tmp_path / "state.npz")
    assert again.report.verdict == "solved" and "Resumed" in again.report.notes[-1]
    assert again.history["units"][0] == solution.history["units"][-1] > solution.history["units"][0]


def test_a_fit_that_would_not_fit_in_memory_is_not_started(monkeypatch):
    sizes = iter([1e12, 1e12])
    monkeypatch.setattr(refinement, "capacity", lambda: next(sizes, 1e3))
    with pytest.warns(pw.AccuracyWarning, match="memory"):
        report = pw.solve(SLIT, tol=1e-12).report
    assert report.method["fits"] == 2 and report.true_error <= report.error_estimate


def test_geometry_past_the_limit_is_refused_by_name(monkeypatch):
    monkeypatch.setitem(tiling.MOST_TILES, 2, 2)
    with pytest.raises(pw.ProblemError, match="limit of 2 cells"):
        pw.solve(SLIT)
