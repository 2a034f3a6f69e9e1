"""High dimension: oblique directions, and values at points from random paths."""

import numpy as np
import pytest
from scipy import integrate, special

import pinnwright as pw


def survival(x, t):
    """The chance that Brownian motion from x has stayed within [-1, 1]."""
    k = np.arange(1, 400, 2)
    return (4 / np.pi / k * np.sin(k * np.pi * (x + 1) / 2) * np.exp(-((k * np.pi) ** 2) * t / 8)).sum()


def oblique(dim, formula, seed, **keys):
    rows = np.random.default_rng(seed).normal(0, dim**-0.5, (2, dim)).round(3)
    let = {name: f"dot({row.tolist()}, X)" for name, row in zip("ab", rows, strict=True)}
    return pw.Problem(domain=f"cube(dim={dim}, side=[-1, 1])", let=let | {"f": formula}, exact="f", **keys)


def test_two_oblique_directions_in_twenty_dimensions(tmp_path):
    problem = oblique(20, "cos(a + b^2)/(3 + b^2)", 1, equation="laplace(u) = laplace(f)", conditions="u = f")
    solution = pw.solve(problem, tol=1e-3)
    assert solution.report.true_error < solution.report.error_estimate < 1e-3
    solution.save(tmp_path / "u.npz")
    points = np.random.default_rng(0).uniform(-1, 1, (5, 20))
    assert pw.load(tmp_path / "u.npz")(points) == pytest.approx(solution(points))


def test_directions_are_read_in_unit_coordinates_and_once():
    problem = pw.Problem(
        "laplace(u) = sin(sum(X))", "cube(dim=6, side=[0, 4])", "u = cos(2*sum(X))*exp(x + y - z)"
    )
    expected = np.array([np.ones(6) / 6**0.5, np.array([1, 1, -1, 0, 0, 0]) / 3**0.5])
    assert np.abs(problem.directions @ expected.T).max(axis=0) == pytest.approx(1)
    assert len(problem.directions) == 2


@pytest.mark.parametrize(
    ("equation", "domain", "conditions", "keys", "truth"),
    [
        (
            "laplace(u)/2 - 3*u/4 = -1",
            "cube(dim=6, side=[0, 4])",
            "u = 0",
            {"ask": {"a": "u(3.2, 2, 2, 2, 2, 2)/4"}},
            integrate.quad(lambda t: np.exp(-3 * t) * survival(0.6, t) * survival(0, t) ** 5, 0, 5)[0],
        ),
        (
            "2*u_t = laplace(u)",
            "cube(dim=6, side=[-1, 1])",
            ["u = 1 on t == 0", "u = 0"],
            {"ask": {"a": "u(X=0, t=0.2)"}, "time": [0, 0.3]},
            survival(0, 0.2) ** 6,
        ),
        (
            "laplace(u) = 0",
            "ball(dim=8)",
            ["u = 1 on x > 0.1", "u = 0 elsewhere"],
            {"ask": {"a": "u(X=0)"}},
            special.betainc(3.5, 0.5, 0.99) / 2,
        ),
    ],
)
def test_paths_give_a_value_that_the_network_cannot(equation, domain, conditions, keys, truth):
    report = pw.solve(
        pw.Problem(equation, domain, conditions, **keys), answer_tol=0.04, max_seconds=20
    ).report
    assert report.verdict == "solved" and report.method["paths"]["answers"] == ["a"]
    assert abs(report.answers["a"].value - truth) < report.answers["a"].error < 0.04 * truth


def test_a_cap_that_no_point_meets_is_not_taken_for_zero():
    problem = pw.Problem("laplace(u) = 0", "ball(dim=8)", "u = where(x > 0.9, 1, 0)")
    with pytest.warns(pw.AccuracyWarning, match="too small for the points"):
        pw.solve(problem, max_seconds=2)


def test_vast_data_that_no_path_meets_widen_the_bar():
    conditions = "u = where(sum(X) > 7, 1e9, 0)"
    problem = pw.Problem("laplace(u) = -1", "cube(dim=8, side=[-1, 1])", conditions, ask={"a": "u(X=0)"})
    with pytest.warns(pw.AccuracyWarning):
        assert pw.solve(problem, answer_tol=0.01, max_seconds=2).report.answers["a"].share > 1
