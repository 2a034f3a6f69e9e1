import subprocess
import sys

import numpy as np
import optax
import pytest
import scipy.linalg
from operators import interval_equations, on_line

from pinnwright.linalg.levenberg import dense_step, levenberg_marquardt
from pinnwright.networks.training.descent import descend, stable_learning_rate
from pinnwright.networks.training.kernel_flow import Flow
from pinnwright.networks.training.kernels import EmpiricalKernel, TangentKernel
from pinnwright.networks.training.networks import Network
from pinnwright.networks.training.objective import LinearResiduals, Training, loss


def valley(x):
    return np.array([10 * (x[1] - x[0] ** 2), 1 - x[0]])


def valley_step(x):
    return dense_step(np.array([[-20 * x[0], 10], [-1, 0]]))


@pytest.mark.parametrize("accelerate", [False, True])
def test_levenberg_marquardt_follows_rosenbrocks_valley(accelerate):
    found = levenberg_marquardt(valley, valley_step, np.array([-1.2, 1]), goal=1e-26, accelerate=accelerate)
    np.testing.assert_allclose(found.parameters, 1, atol=1e-12)
    assert found.reason == "goal" and np.all(np.diff(found.losses) < 0)


@pytest.mark.parametrize("shape", [(9, 4), (4, 9)])
def test_levenberg_marquardt_stalls_at_the_least_squares_solution(shape):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal(shape), rng.standard_normal(shape[0])
    found = levenberg_marquardt(lambda x: a @ x - b, lambda x: dense_step(a), np.zeros(shape[1]))
    np.testing.assert_allclose(found.parameters, np.linalg.pinv(a) @ b, atol=1e-7)


def interrupt(step, loss):
    if step >= 3:
        raise KeyboardInterrupt


def test_levenberg_marquardt_keeps_its_best_point_when_stopped():
    start = np.array([-1.2, 1])
    assert levenberg_marquardt(valley, valley_step, start, deadline=0).reason == "deadline"
    found = levenberg_marquardt(valley, valley_step, start, watch=interrupt)
    assert found.reason == "interrupted"
    assert (valley(found.parameters) ** 2).sum() == pytest.approx(min(found.losses))


def test_fitting_and_models_import_without_jax():
    modules = (
        "linalg.levenberg",
        "networks.training.descent",
        "networks.training.objective",
        "networks.training.kernel_flow",
        "networks.training.trial",
    )
    code = (
        "".join(f"import pinnwright.{name}; " for name in modules) + "import sys; exit('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    "time, values, error",
    [
        (1, [-0.6316551341, -0.4830188493], pytest.approx(0.360, abs=5e-4)),
        (10, [-0.9867312268, -0.7399310966], pytest.approx(0.01495, abs=5e-6)),
        (np.inf, [-0.9954458883, -0.7452728516], pytest.approx(0.00611, abs=5e-6)),
    ],
)
def test_flow_on_the_interval_matches_the_reference(time, values, error):
    model, _ = Flow.of(TangentKernel(), interval_equations()).at(time)
    np.testing.assert_allclose(model.apply(on_line([0, 0.5])), values, rtol=0, atol=1e-8)
    x = np.linspace(-1, 1, 401)
    assert np.linalg.norm(model.apply(on_line(x)) - (x * x - 1)) / np.linalg.norm(x * x - 1) == error


def test_flow_loses_what_the_matrix_exponential_says():
    system = interval_equations()
    flow, target = Flow.of(TangentKernel(), system), np.concatenate([e.target for e in system])
    expected = ((scipy.linalg.expm(-2 * 0.7 * flow.matrix) @ target) ** 2).sum()
    found = [flow.modes.losses(0.7)[0], loss(system, flow.at(0.7)[0]), flow.test_losses(system, 0.7)[0]]
    np.testing.assert_allclose(found, expected, rtol=1e-10)


def test_cross_validation_stops_before_the_noise_is_fitted():
    rng = np.random.default_rng(1)
    x, test = rng.uniform(-1, 1, 80), np.linspace(-1, 1, 200)
    noisy = LinearResiduals.mean_square(on_line(x, 2), np.sin(3 * x) + 0.3 * rng.standard_normal(80))
    flow = Flow.of(TangentKernel(), [interval_equations()[0], noisy])
    clean = [LinearResiduals.mean_square(on_line(test, 2), np.sin(3 * test))]
    chosen, last = flow.test_losses(clean, np.array([flow.cross_validated_time(rng), np.inf]))
    assert chosen < 3 * flow.test_losses(clean, flow.modes.times()).min() and chosen < last / 3


def mirrored(width):
    network = Network(width, initialisation="mirror").initialise(1, np.random.default_rng(2))
    return Training(network, interval_equations())


def test_a_wide_trained_network_tracks_the_flow():
    training, test = mirrored(10_240), on_line(np.linspace(-0.9, 0.9, 19))
    run = descend(training.loss, training.start, training.data, optax.sgd(0.005), 400, record=100)
    flow = Flow.of(TangentKernel(), training.system)
    assert len(run.snapshots) == 5 and len(run.losses) == 400
    for index, weights in enumerate(run.snapshots):
        np.testing.assert_allclose(
            training.model(weights).apply(test), flow.at(index / 2)[0].apply(test), atol=0.02
        )


def test_descent_diverges_only_above_the_stable_rate():
    training = mirrored(300)
    limit = stable_learning_rate(lambda weights: training.residual(weights, training.data), training.start)
    flow = Flow.of(EmpiricalKernel(training.network), training.system)
    assert limit == pytest.approx(1 / flow.modes.values[-1], rel=0.01)
    slow, fast = (
        descend(training.loss, training.start, training.data, optax.sgd(factor * limit), 60)
        for factor in (0.9, 5)
    )
    assert slow.reason == "steps" and slow.losses[-1] < slow.losses[0] / 100
    assert fast.reason == "diverged" and np.isfinite(training.flatten(fast.best)).all()


def test_descent_keeps_its_best_weights_when_stopped():
    def run(**options):
        return descend(lambda x, _: (x**2).sum(), np.ones(2), None, optax.sgd(0.25), 1000, **options)

    assert run(deadline=0).reason == "deadline"
    stopped = run(watch=interrupt)
    assert stopped.reason == "interrupted"
    np.testing.assert_allclose(stopped.parameters, 0.5 ** len(stopped.losses))
