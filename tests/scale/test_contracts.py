"""What we owe to the libraries around us: their settings, their limits and their optimisers."""

import subprocess
import sys

import numpy as np
import optax
import pytest

import pinnwright as pw
from pinnwright import theory
from pinnwright.linalg import groups, threads

ROD = pw.Problem("u_xx = sin(3*x)", "box(x=[0, 1])", ["u = 0"])
TINY = pw.Network(width=4)


def test_the_users_jax_stays_in_float32_and_solutions_are_right_in_it():
    code = """
import jax, jax.numpy as jnp, numpy as np, warnings, pinnwright as pw
problem = pw.Problem("u_xx = f", "box(x=[1000, 1001])", "u = 0", let={"f": lambda p: jnp.sin(jnp.pi * p[:, 0])})
solution = pw.solve(problem, tol=1e-9)
assert solution.report.verdict == "solved"
warnings.simplefilter("ignore", pw.AccuracyWarning)
pw.solve(problem, pw.GaussNewton(pw.Network(width=4), steps=2), tol=0.1)([1000.5])
x = jnp.array([[1000.25], [1000.5]])
assert np.allclose(jax.jit(solution)(x), -np.sin(np.pi * np.array([0.25, 0.5])) / np.pi**2, rtol=1e-6)
assert np.allclose(jax.grad(solution)(x[0]), -np.cos(np.pi / 4) / np.pi, rtol=1e-6)
assert jnp.ones(1).dtype == np.float32
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", threads.THREAD_LIMITS)
def test_no_more_threads_than_the_environment_allows(name, monkeypatch):
    monkeypatch.setenv(name, "1")
    assert threads.cores() == 1


@pytest.mark.parametrize(("text", "quota"), [("150000 100000", 1.5), ("max 100000", np.inf)])
def test_a_containers_quota_is_read(text, quota, monkeypatch, tmp_path):
    (tmp_path / "cpu.max").write_text(text)
    monkeypatch.setattr(groups, "folders", lambda controller: [tmp_path])
    assert threads._quota.__wrapped__() == quota


@pytest.mark.filterwarnings("ignore::pinnwright.AccuracyWarning")
def test_an_optimiser_with_a_random_key_works_and_lookahead_is_refused():
    noisy = pw.GradientDescent(TINY, optimiser=optax.noisy_sgd(1e-3, eta=1e-8, key=0), steps=20)
    losses = pw.solve(ROD, noisy, tol=0.1).history["loss"]
    assert losses[-1] < losses[0]
    with pytest.raises(pw.ProblemError, match="lookahead"):
        pw.solve(ROD, pw.GradientDescent(TINY, optimiser=optax.lookahead(optax.sgd(1e-3), 2, 0.5), steps=2))


def test_a_loss_that_rounding_holds_up_is_not_called_a_floor():
    with pytest.warns(pw.AccuracyWarning, match="no floor"):
        theory.loss_floor(pw.Problem("u_xx = sin(100*x)", "box(x=[0, 1])", ["u = 0"]), pw.TangentKernel())


def test_the_transformed_operator_takes_powers_and_a_lifting():
    rows = theory.operator_at(ROD, np.array([0.25]), boundary="exact", powers=(0.5, 1))
    assert rows.diagonal[0, 0] == pytest.approx(0.5 * 0.75)
    square = pw.Problem("laplace(u) = 0", "box(x=[0, 1], y=[0, 1])", "u = x")
    assert len(theory.operator_at(square, 5, boundary="exact", lifting=lambda p: p[:, 0])) == 5
    with pytest.raises(pw.ProblemError, match="two numbers"):
        theory.operator_at(ROD, 3, boundary="exact", powers=(1,))


@pytest.mark.parametrize(
    ("equation", "domain", "conditions", "exact"),
    [
        ("2*laplace(u) = 2*laplace(f)", "torus(dim=1)", ["u(0) = 1"], "exp(sin(x))"),
        ("laplace(u) = laplace(f)", "torus(dim=1)", [], "sin(2*sin(x))"),
        ("laplace(u) = laplace(f)", "sphere(dim=2)", [], "sin(2*x + y)"),
    ],
)
def test_the_loss_bounds_the_error_on_a_ring_and_a_sphere(equation, domain, conditions, exact):
    report = pw.solve(pw.Problem(equation, domain, conditions, let={"f": exact}, exact="f"), tol=1e-3).report
    assert 2 * report.true_error < report.l2_error_bound < 0.05
