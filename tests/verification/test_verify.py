"""`verify` passes a true solution, and catches each way of spoiling it."""

import warnings

import numpy as np
import pytest

import pinnwright as pw
from pinnwright.arrays import load_jax

jnp = load_jax().numpy
TOL = 1e-5
NODES, WEIGHTS = np.polynomial.legendre.leggauss(200)
GRID = np.stack(np.meshgrid(NODES + 1, NODES + 1), axis=-1).reshape(-1, 2).T / 2
SHARES = np.outer(WEIGHTS, WEIGHTS).ravel() / 4


def truth(p):
    return jnp.exp(p[0]) * jnp.sin(2 * p[1]) + 1


def rms(values):
    return float(np.sqrt(SHARES @ np.asarray(values) ** 2))


@pytest.fixture(scope="module")
def plate():
    return pw.Problem(
        "-laplace(u) = 3*exp(x)*sin(2*y)",
        "box(x=[0, 1], y=[0, 1])",
        ["dn(u) + u = 2*exp(1)*sin(2*y) + 1 on x == 1", "u = exp(x)*sin(2*y) + 1 elsewhere"],
        ask={"middle": "u(0.4, 0.6)", "total": "integral(u)"},
    )


@pytest.fixture(scope="module")
def rod():
    return pw.Problem("-u_xx = sin(x)", "box(x=[0, 3])", ["u = sin(x)"])


def test_the_true_solution_is_solved(plate):
    with warnings.catch_warnings():
        warnings.simplefilter("error", pw.AccuracyWarning)
        report = pw.verify(plate, truth, tol=TOL)
    assert report.verdict == "solved"
    assert max(report.error_estimate, report.max_error_bound, report.l2_error_bound) < TOL


DAMAGED = {
    "scaled": lambda p: 1.001 * truth(p),
    "raised": lambda p: truth(p) + 0.001,
    "moved": lambda p: truth([p[0] + 0.001, p[1]]),
    "bumped": lambda p: truth(p) + 0.01 * jnp.exp(-((p[0] - 0.4) ** 2 + (p[1] - 0.6) ** 2) / 0.1**2),
    "narrowly bumped": lambda p: truth(p) + 0.1 * jnp.exp(-((p[0] - 0.4) ** 2 + (p[1] - 0.6) ** 2) / 0.02**2),
    "harmonic added": lambda p: truth(p) + 0.001 * p[0] * p[1],
}


@pytest.mark.parametrize("name", DAMAGED)
def test_damage_is_caught(plate, name):
    function = DAMAGED[name]
    with pytest.warns(pw.AccuracyWarning):
        report = pw.verify(plate, function, tol=TOL)
    error = function(GRID) - truth(GRID)
    relative = rms(error) / rms(truth(GRID))
    assert report.verdict == "inaccurate"
    assert relative <= report.error_estimate <= 30 * relative
    for bound, size in (("max_error_bound", np.abs(error).max()), ("l2_error_bound", rms(error))):
        if name == "narrowly bumped" and getattr(report, bound) is None:
            assert "more than the solution's own size" in report.basis[bound]
        else:
            assert getattr(report, bound) >= size
    right = {"middle": float(truth([0.4, 0.6])), "total": (np.e - 1) * (1 - np.cos(2)) / 2 + 1}
    for key, answer in report.answers.items():
        assert abs(answer.value - right[key]) <= answer.error


def with_derivatives(factor):
    return lambda p: (factor * np.sin(p[0]), [factor * np.cos(p[0])], [[-factor * np.sin(p[0])]])


def test_a_function_may_bring_its_own_derivatives(rod):
    assert pw.verify(rod, with_derivatives(1), tol=TOL).verdict == "solved"
    with pytest.warns(pw.AccuracyWarning):
        report = pw.verify(rod, with_derivatives(1.01), tol=TOL)
    assert report.verdict == "inaccurate"
    assert report.error_estimate >= 0.01 and report.max_error_bound >= 0.01


def test_a_kink_with_no_residual_is_caught(rod):
    with pytest.warns(pw.AccuracyWarning):
        report = pw.verify(rod, lambda p: jnp.sin(p[0]) + 0.01 * (1.5 - jnp.abs(p[0] - 1.5)), tol=TOL)
    assert report.verdict == "inaccurate"
    assert report.max_error_bound is None or report.max_error_bound >= 0.015


def test_a_function_that_is_undefined_in_places_is_not_solved(rod):
    with pytest.warns(pw.AccuracyWarning):
        report = pw.verify(rod, lambda p: jnp.sin(p[0]) + 0 * jnp.sqrt(2.5 - p[0]), tol=TOL)
    assert report.verdict == "inaccurate"


def test_time_comes_last():
    problem = pw.Problem("u_t = u_xx", "box(x=[0, pi])", ["u = 0", "u = sin(x) on t == 0"], time=[0, 1])
    assert pw.verify(problem, lambda p: jnp.sin(p[0]) * jnp.exp(-p[1]), tol=TOL).verdict == "solved"
    with pytest.warns(pw.AccuracyWarning):
        report = pw.verify(problem, lambda p: jnp.sin(p[0]) * jnp.exp(-1.01 * p[1]), tol=TOL)
    assert report.verdict == "inaccurate"


@pytest.mark.parametrize("function", [lambda p: np.sin(p[0]), lambda x, y: x, lambda p: (1, 2), "sin(x)"])
def test_a_function_of_the_wrong_kind_is_refused(rod, function):
    with pytest.raises(pw.ProblemError, match="one point"):
        pw.verify(rod, function)


@pytest.mark.parametrize("width", [0.004, 0.001])
def test_a_narrow_bump_in_a_model_is_measured(plate, width):
    def model(points):
        x, y = points.T
        return np.exp(x) * np.sin(2 * y) + 1 + np.exp(-((x - 0.71) ** 2 + (y - 0.2) ** 2) / width**2)

    error = width * np.sqrt(np.pi / 2) / rms(truth(GRID))
    with pytest.warns(pw.AccuracyWarning, match=r"x = 0\.(71|709)"):
        report = pw.verify(plate, model, batched=True, tol=error / 5, max_seconds=600)
    assert 0.8 * error < report.error_estimate < 3 * error


def test_a_model_of_a_solution_that_is_zero_is_judged_by_its_values_too():
    problem = pw.Problem("u_xx = 0", "box(x=[0, 1])", "u = 0")
    with pytest.warns(pw.AccuracyWarning):
        assert pw.verify(problem, lambda x: x * (1 - x), batched=True).verdict == "inaccurate"
