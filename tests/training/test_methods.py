"""The three methods, against exact solutions. Their fits are read directly, without the report."""

import time

import numpy as np
import optax
import pytest
from operators import jax, jnp

from pinnwright import solve, theory
from pinnwright.contract import Run
from pinnwright.errors import ProblemError
from pinnwright.networks.training import sampling
from pinnwright.networks.training.gauss_newton import GaussNewton
from pinnwright.networks.training.gradient_descent import GradientDescent
from pinnwright.networks.training.kernel_flow import KernelFlow
from pinnwright.networks.training.kernels import MaternKernel, TangentKernel
from pinnwright.networks.training.loss import Posing
from pinnwright.networks.training.networks import Network
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Rows

SMALL = Network(16)
METHODS = {
    "gauss-newton": (GaussNewton(SMALL, steps=100), 1e-3),
    "gradient-descent": (GradientDescent(SMALL, steps=1500), 1e-2),
    "kernel-flow": (KernelFlow(points=150), 1e-3),
}
PAPERS_POINTS = {"points": np.linspace(-0.8, 0.8, 9), "rescale": False}


def interval():
    return Problem("u_xx = 2", "box(x=[-1, 1])", ["u = 0"])


def fitted(method, problem, seconds=1e6, tol=1e-8, progress=lambda line: None):
    return method.fit(problem, Run(tol, 0, time.perf_counter() + seconds, progress))


def values(fit, problem, points):
    return fit.field.apply(Rows.derivative(problem.frame.to_unit(points)))


def error(method, problem, exact):
    points = problem.frame.to_user(problem.setting.scatter(200))
    truth = exact(*points.T)
    return np.linalg.norm(values(fitted(method, problem), problem, points) - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("name", METHODS)
def test_heat_in_awkward_units(name):
    conditions = ["u = 500*sin(pi*x/0.02) on t == 0", "u = 0"]
    problem = Problem("u_t = 1e-6*u_xx", "box(x=[0, 0.02])", conditions, time=[0, 50])
    method, limit = METHODS[name]
    rate = 1e-6 * (np.pi / 0.02) ** 2
    assert error(method, problem, lambda x, t: 500 * np.sin(np.pi * x / 0.02) * np.exp(-rate * t)) < limit


@pytest.mark.parametrize("name", METHODS)
def test_wave_with_a_free_end(name):
    conditions = ["u = 0 on t == 0", "u_t = sin(x) on t == 0", "u = 0 on x == 0", "dn(u) = 0 elsewhere"]
    problem = Problem("u_tt = u_xx", "box(x=[0, pi/2])", conditions, time=[0, 2])
    method, limit = METHODS[name]
    assert error(method, problem, lambda x, t: np.sin(x) * np.sin(t)) < limit


def test_periodic_sides_have_two_terms():
    conditions = ["periodic in x", "u = cos(x + 1)*exp(y) elsewhere"]
    problem = Problem("laplace(u) = 0", "box(x=[0, 2*pi], y=[0, 1])", conditions)
    assert error(KernelFlow(MaternKernel(6.5)), problem, lambda x, y: np.cos(x + 1) * np.exp(y)) < 1e-3


def test_torus_and_sphere():
    torus = Problem("laplace(u) = -5*sin(x + 2*y)", "torus(dim=2)", ["u(0, 0) = 1"])
    assert error(KernelFlow(points=300), torus, lambda x, y: 1 + np.sin(x + 2 * y)) < 1e-3
    sphere = Problem("laplace(u) = -6*x*z", "sphere(dim=2)", ["u(0, 0, 1) = 1"])
    assert error(KernelFlow(points=150), sphere, lambda x, y, z: 1 + x * z) < 1e-4


@pytest.mark.parametrize("name", METHODS)
def test_noise_is_not_fitted(name, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 200)
    table = np.column_stack([x, np.sin(np.pi * x) + 0.2 * rng.standard_normal(200)])
    np.savetxt(tmp_path / "f.csv", table, delimiter=",", header="x,f", comments="")
    problem = Problem("u_xx = samples('f.csv')", "box(x=[-1, 1])", ["u = 0"], folder=tmp_path)
    grid = np.linspace(-1, 1, 101)
    source = fitted(METHODS[name][0], problem).field.apply(Rows.derivative(grid[:, None], (0, 0)))
    assert np.sqrt(np.mean((source - np.sin(np.pi * grid)) ** 2)) < 0.2 / 3


def test_the_papers_setting_gives_the_reference_flow():
    problem = interval()
    fit = fitted(KernelFlow(stopping_time=10, **PAPERS_POINTS), problem)
    np.testing.assert_allclose(
        values(fit, problem, np.array([[0], [0.5]])), [-0.9867312268, -0.7399310966], atol=1e-8
    )
    assert (
        fitted(KernelFlow(stopping_time="N^0.5", **PAPERS_POINTS), problem).description["stopping_time"] == 3
    )


def test_plain_descent_in_the_papers_setting_tracks_the_reference_flow():
    network = Network(4000, initialisation="mirror")
    method = GradientDescent(network, optimiser="sgd", learning_rate=0.01, steps=1000, **PAPERS_POINTS)
    fit = fitted(method, problem := interval())
    np.testing.assert_allclose(values(fit, problem, np.array([[0], [0.5]])), [-0.9867, -0.7399], atol=5e-3)
    assert fit.history["loss"][0] == pytest.approx(4) and fit.history["step"][-1] == 1000


@pytest.mark.parametrize(
    "conditions",
    [
        ["u = exp(x)"],
        ["u = e on x == 1", "dn(u) = e^3 on x == 3"],
        ["2*dn(u) = -2*e on x == 1", "u = e^3 on x == 3"],
        ["u_x = exp(x)"],
    ],
)
def test_exact_conditions_on_an_interval(conditions):
    problem = Problem("u_xx - 2*u = -exp(x)", "box(x=[1, 3])", conditions, let={"e": np.e})
    assert error(KernelFlow(boundary="exact", points=40), problem, np.exp) < 1e-6


def test_exact_conditions_on_a_ball_and_with_a_lifting():
    ball = Problem("-laplace(u) = 6", "ball([1, 0, 0], 2)", ["u = 5"])
    method = GaussNewton(Network(4, depth=2), boundary="exact", steps=60)
    assert error(method, ball, lambda x, y, z: 9 - (x - 1) ** 2 - y * y - z * z) < 1e-5
    box = Problem("laplace(u) = -5*sin(x)*sin(2*y)", "box(x=[0, pi], y=[0, pi])", ["u = x*y"])
    method = KernelFlow(MaternKernel(6.5), boundary="exact", lifting=lambda p: p[:, 0] * p[:, 1])
    assert error(method, box, lambda x, y: x * y + np.sin(x) * np.sin(2 * y)) < 1e-4
    with pytest.raises(ProblemError, match="misses the boundary data"):
        fitted(KernelFlow(boundary="exact", lifting=lambda p: p[:, 0]), box)
    with pytest.raises(ProblemError, match="need a `lifting`"):
        fitted(KernelFlow(boundary="exact"), box)


def test_a_kernel_of_ones_own_and_its_solution_under_jax():
    problem = interval()
    fit = fitted(KernelFlow(lambda x, y: jnp.exp(-jnp.sum((x - y) ** 2)), points=20), problem)
    slope = jax.jit(jax.grad(lambda x: values(fit, problem, x[None, None])[0]))(0.3)
    assert slope == pytest.approx(0.6, abs=1e-4) and "cannot be saved" in fit.notes[0]


def test_fresh_samples_with_an_optax_optimiser():
    optimiser = optax.adam(optax.cosine_decay_schedule(0.03, 1500))
    method = GradientDescent(SMALL, optimiser=optimiser, points=4, steps=1500, fresh_samples=True)
    problem = Problem("u_xx = -4*sin(2*x)", "box(x=[-1, 1])", ["u = sin(2*x)"])
    assert error(method, problem, lambda x: np.sin(2 * x)) < 2e-2


def test_path_penalty_is_the_papers_and_shrinks_the_network():
    network, problem = Network(8, 1, "relu3", "luo-yang"), interval()
    fit = fitted(GradientDescent(network, path_penalty=1e-3, steps=500, **PAPERS_POINTS), problem)
    start = network.initialise(1, np.random.default_rng(0))
    risk = np.mean((start.apply(theory.operator_at(problem, PAPERS_POINTS["points"])) - 2) ** 2)
    risk += np.mean(start.apply(Rows.derivative(np.array([[-1.0], [1.0]]))) ** 2)
    assert fit.history["loss"][0] / 2 == pytest.approx(risk / 2 + 1e-3 / 3 * theory.path_norm(start) ** 3)
    free = fitted(GradientDescent(network, optimiser="adam", steps=500, **PAPERS_POINTS), problem)
    assert theory.path_norm(fit.field.model) < theory.path_norm(free.field.model)


@pytest.mark.parametrize("optimiser", ["sgd", "adam"])
def test_a_diverging_rate_is_refused_with_the_stable_limit(optimiser):
    with pytest.raises(ProblemError, match=r"diverged.*stable limit.* 0\.\d+"):
        fitted(GradientDescent(SMALL, optimiser=optimiser, learning_rate=1e3, steps=50), interval())


@pytest.mark.parametrize("method", [GaussNewton(SMALL), GradientDescent(SMALL), KernelFlow(points=600)])
def test_no_time_still_gives_a_finite_fit_and_a_note(method):
    fit = fitted(method, problem := interval(), seconds=0)
    assert np.isfinite(values(fit, problem, np.zeros((1, 1)))).all() and "ran out" in fit.notes[0]


def test_ctrl_c_leaves_the_flow_on_fewer_constraints():
    def interrupt(line):
        if "602 of" in line:
            raise KeyboardInterrupt

    fit = fitted(KernelFlow(points=600), problem := interval(), progress=interrupt)
    assert (
        values(fit, problem, np.zeros((1, 1))) == pytest.approx(-1, abs=1e-5) and "202 of 602" in fit.notes[0]
    )


@pytest.mark.parametrize("name", METHODS)
def test_zero_data_give_zero(name):
    problem = Problem("u_xx = 0", "box(x=[-1, 1])", ["u = 0"])
    assert not values(fitted(METHODS[name][0], problem), problem, np.array([[0.3]])).any()


def test_uniform_points_are_uniform():
    problem, rng = Problem("laplace(u) = 1", "ball([0, 0], 1)", ["u = 0"]), np.random.default_rng(0)
    points = np.concatenate([s.points for s in sampling.uniform(problem.regions[0].interior, 4000, rng)])
    assert len(points) == 4000 and np.mean((points**2).sum(axis=1) < 0.25) == pytest.approx(0.25, abs=0.02)


def test_own_boundary_points_find_their_conditions_and_the_papers_weights():
    problem = Problem("laplace(u) = 1", "box(x=[0, 4], y=[0, 1])", ["u = 2 on y == 0", "dn(u) = 3 elsewhere"])
    options = Posing(points=5, boundary_points=[[1, 0], [4, 0.5], [2, 1]], rescale=False, boundary_weight=12)
    inside, value, flux = options.pose(problem, 1, np.random.default_rng(0)).system()
    assert (inside.target**2).sum() == pytest.approx(1)
    np.testing.assert_allclose(np.append(value.target, flux.target), [4, 6, 6])
    np.testing.assert_allclose(sorted(flux.terms[0].first.tolist()), [[0, 2], [2, 0]], atol=1e-12)


def test_points_outside_the_domain_of_a_nonlinear_problem_are_refused():
    problem = Problem("u_xx = u^3", "box(x=[0, 1])", "u = 1")
    with pytest.raises(ProblemError, match="outside the domain"):
        solve(problem, GaussNewton(points=[[0.5], [2.0]]))


@pytest.mark.parametrize(
    "make, words",
    [
        (lambda: GaussNewton(points=0), "whole number"),
        (lambda: GaussNewton(points=[[np.nan]]), "finite coordinates"),
        (lambda: GaussNewton(points=[[2.0]]), "outside the domain"),
        (lambda: GaussNewton(points=[[0.0, 0.0]]), "1 coordinates"),
        (lambda: GaussNewton(boundary_points=[0.5]), "not on the boundary"),
        (lambda: GaussNewton(points=10**9), "memory"),
        (lambda: GaussNewton(Network(activation="relu2")), "relu3"),
        (lambda: GaussNewton(64), "Network"),
        (lambda: GradientDescent(optimiser="adma"), "Did you mean `adam`"),
        (lambda: GradientDescent(optimiser="lbfgs", learning_rate=1), "set their own"),
        (lambda: GradientDescent(Network(depth=2), path_penalty=1), "depth 1"),
        (lambda: KernelFlow(stopping_time="soon"), "N\\^0.3"),
        (lambda: KernelFlow(stopping_time=-1), "positive"),
        (lambda: KernelFlow(points=9000), "limit"),
        (lambda: KernelFlow(TangentKernel), "TangentKernel\\(\\)"),
    ],
)
def test_bad_options_are_refused(make, words):
    with pytest.raises(ProblemError, match=words):
        fitted(make(), interval())


def test_pinn_distance_by_hand():
    # The difference x³ is ±1 at the ends, and its second derivative 6x has mean square 12.
    distance = theory.pinn_distance(interval(), lambda p: p[:, 0] ** 3 + p[:, 0], lambda p: p[:, 0])
    assert distance == pytest.approx(np.sqrt(13), rel=1e-4)


def test_the_negative_example_has_its_floor_and_a_zero_population_flow():
    ring = Problem("laplace(u) = 2", "torus(dim=1)", ["u(-pi) = 0"])
    assert theory.loss_floor(ring, TangentKernel()) == pytest.approx(4, rel=1e-3)
    assert abs(theory.population_flow(ring, TangentKernel()).values(10, [-1.0, 0.0, 2.0])).max() < 1e-3
    assert theory.loss_floor(interval(), TangentKernel(), points=60) < 1e-8


def test_a_kernel_that_lacks_the_solution_has_the_floor_of_its_span():
    # Its span is the straight lines, whose second derivative misses the source 2 everywhere.
    assert theory.loss_floor(interval(), lambda x, y: 1 + x @ y, points=20) == pytest.approx(4)


def test_the_transformed_operator_has_its_own_bound():
    # With h = x(1 − x), (hv)'' = h v'' + 2(1 − 2x) v' − 2v.
    problem = Problem("u_xx = 1", "box(x=[0, 1])", ["u = 0"])
    assert theory.operator_bound(theory.operator_at(problem, 20)) == 1
    assert theory.operator_bound(theory.operator_at(problem, 20, boundary="exact")) == pytest.approx(2)
