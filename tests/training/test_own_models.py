"""What a researcher brings: her own architecture, a chain of optimisers, and a model to audit."""

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pytest

import pinnwright as pw
from pinnwright import theory

POINTS = np.linspace(0, np.pi, 17)


@pytest.fixture(scope="module")
def sine():
    return pw.Problem("u_xx = -sin(x)", "box(x=[0, pi])", ["u = 0"])


def cosines(parameters, point):
    return parameters["height"] @ jnp.cos(parameters["rate"] * point[0] + parameters["phase"])


def start_of_cosines():
    rng = np.random.default_rng(0)
    return {name: rng.standard_normal(5) for name in ("height", "rate", "phase")}


def test_a_model_of_ones_own_is_trained_and_handed_back(sine, tmp_path):
    solution = pw.solve(sine, pw.GaussNewton(pw.Network.of(cosines, start_of_cosines())), tol=1e-5)
    assert solution.report.verdict == "solved"
    assert solution(POINTS) == pytest.approx(np.sin(POINTS), abs=1e-4)
    assert [float(cosines(solution.parameters, [x])) for x in POINTS] == pytest.approx(
        np.sin(POINTS), abs=1e-4
    )
    with pytest.raises(pw.ProblemError, match="parameters"):
        solution.save(tmp_path / "own.npz")


def test_a_model_with_the_wrong_number_of_outputs_is_refused(sine):
    network = pw.Network.of(lambda parameters, point: parameters * point[0], np.ones(3))
    with pytest.raises(pw.ProblemError, match="3 value"):
        pw.solve(sine, pw.GaussNewton(network))


@pytest.mark.parametrize(
    "options",
    [
        {"width": [6, 4], "activation": "gelu"},
        {"width": 8, "activation": "silu"},
        {"width": 6, "fourier": (4, 1.0)},
    ],
    ids=str,
)
def test_other_architectures_train_and_are_saved_whole(sine, options, tmp_path):
    solution = pw.solve(sine, pw.GaussNewton(pw.Network(**options)), tol=1e-3)
    assert solution(POINTS) == pytest.approx(np.sin(POINTS), abs=1e-3)
    solution.save(tmp_path / "net.npz")
    assert pw.load(tmp_path / "net.npz")(POINTS) == pytest.approx(solution(POINTS), abs=1e-14)


def test_an_activation_may_be_a_function(sine):
    solution = pw.solve(sine, pw.GaussNewton(pw.Network(8, activation=jnp.arctan)), tol=1e-3)
    assert solution(POINTS) == pytest.approx(np.sin(POINTS), abs=1e-3)


@pytest.mark.filterwarnings("ignore::pinnwright.AccuracyWarning")
def test_gauss_newton_goes_on_from_adams_weights(sine):
    network = pw.Network(8)
    rough = pw.solve(sine, pw.GradientDescent(network, optimiser="adam", steps=400))
    fresh, chained = (pw.solve(sine, pw.GaussNewton(network, steps=5), start=s) for s in (None, rough))
    assert chained.history["loss"][0] < 0.2 * fresh.history["loss"][0]
    assert chained.history["loss"][0] <= 2 * rough.history["loss"][-1]
    wider = [pw.solve(sine, pw.GaussNewton(pw.Network(12), steps=1), start=s) for s in (None, rough)]
    assert wider[1].history["loss"][0] < 0.2 * wider[0].history["loss"][0]


def test_the_history_parts_the_loss_by_equation_and_condition(sine):
    history = pw.solve(sine, pw.GaussNewton(pw.Network(8)), tol=1e-3).history
    parts = [history[name] for name in history if name.startswith("loss of")]
    assert len(parts) == 2
    assert np.sum(parts, axis=0) == pytest.approx(history["loss"], rel=1e-6)


def test_points_that_follow_the_residual_find_a_layer():
    problem = pw.Problem("u_xx = 2500*u", "box(x=[0, 1])", ["u = 0 on x == 0", "u = 1 on x == 1"])
    solution = pw.solve(problem, pw.GaussNewton(pw.Network([8, 8]), sampling="residual", points=60), tol=1e-2)
    places = np.linspace(0.9, 1, 11)
    assert solution(places) == pytest.approx(np.sinh(50 * places) / np.sinh(50), abs=1e-2)


def test_the_kernel_matrix_is_the_kernel_under_each_pair_of_equations(sine):
    inside = np.array([0.5, 1.0, 2.5])
    found = theory.kernel_matrix(sine, lambda x, y: jnp.exp(-((x - y) ** 2).sum() / 2), inside)
    gap = inside[:, None] - inside
    assert found.matrix[:3, :3] == pytest.approx((gap**4 - 6 * gap**2 + 3) * np.exp(-(gap**2) / 2))
    gap = inside[:, None] - found.points[3:, 0]
    assert found.blocks["u_xx = -sin(x)", "u = 0"] == pytest.approx((gap**2 - 1) * np.exp(-(gap**2) / 2))
    assert found.eigenvalues.sum() == pytest.approx(3 * 3 + 2)


def test_the_gap_between_the_sampled_and_the_population_flow_falls_with_the_sample(sine):
    def gap(points):
        draws = [
            theory.sampling_gap(sine, pw.TangentKernel(), [3.0], points=points, seed=s) for s in range(3)
        ]
        return np.median(draws)

    assert gap(320) < gap(10) / 2


@pytest.mark.filterwarnings("ignore::pinnwright.AccuracyWarning")
def test_a_model_is_audited_from_its_values_alone():
    problem = pw.Problem("-laplace(u) = 2*pi^2*sin(pi*x)*sin(pi*y)", "box(x=[0, 1], y=[0, 1])", ["u = 0"])

    def predict(points):
        assert isinstance(points, np.ndarray)
        return 1.01 * np.sin(np.pi * points).prod(axis=1)

    report = pw.verify(problem, predict, batched=True, tol=0.05)
    assert report.verdict == "solved" and 0.01 <= report.error_estimate < 0.02
    assert pw.verify(problem, predict, batched=True, tol=0.005).verdict == "inaccurate"
    plt.switch_backend("agg")
    assert np.ravel(report.plot())[0].collections
    plt.close("all")
