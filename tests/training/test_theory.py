import json

import numpy as np
import pytest
import scipy.integrate
from operators import on_line

from pinnwright.errors import ProblemError
from pinnwright.networks.training.kernel_flow import Flow
from pinnwright.networks.training.kernels import FunctionKernel, MaternKernel, TangentKernel
from pinnwright.networks.training.networks import Network, Perceptron
from pinnwright.networks.training.objective import LinearResiduals, Training, loss
from pinnwright.problem.rows import Rows
from pinnwright.theory import bounds, spectra, two_layer
from pinnwright.theory.experiments import cheng_chen_lin as ccl
from pinnwright.theory.experiments import reproduce
from pinnwright.theory.experiments.luo_yang import flow_risks
from pinnwright.theory.experiments.stiff_flow import gradient_flow

GRID = on_line((np.arange(10) + 0.5) / 10, 2)


def rounded(values, digits):
    return [float(f"{value:.{n}g}") for value, n in zip(values, digits, strict=True)]


def test_bounds_match_the_reference():
    sizes = {"dimension": 2, "samples": 10_000}
    found = [
        bounds.required_width(dimension=2, samples=10, smallest_eigenvalue=1e-3),
        bounds.rademacher_bound(1, **sizes),
        bounds.posterior_bound(1, largest_source=1, **sizes),
        bounds.least_penalty(dimension=2),
        bounds.prior_bound(1, width=1000, largest_source=1, **sizes),
        bounds.approximation_bound(1, width=1000),
    ]
    expected = [4.350136265e24, 0.2664174756, 4.911876642, 247.5968187, 566.6232403, 0.006]
    assert rounded(found, [10] * 6) == expected


def test_weight_moments_match_their_closed_forms():
    expected = [10395, 665280 + 2076672 / np.pi, 7577955 + 67965624 / np.pi]
    np.testing.assert_allclose([bounds.weight_moment(d) for d in (1, 2, 3)], expected, rtol=1e-13)


def test_sizes_of_the_smooth_approximation_by_hand():
    found = bounds.smooth_approximation(dimension=2, smoothness=1, n=2, layers=2)
    assert found == pytest.approx((22 * 9 * 2 * 4 * 3, 18 * 4 * 2 + 4, 85 * 4 * 8 / 4))


def test_smallest_eigenvalue_matches_the_reference():
    assert rounded([two_layer.smallest_eigenvalue(GRID)], [7]) == [7.943831e-5]


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: two_layer.smallest_eigenvalue(GRID, bias=False), "Assumption 4.1"),
        (lambda: two_layer.operator_bound(on_line([3.0], 2)), "at most 1"),
        (lambda: two_layer.path_norm(Network().initialise(1, np.random.default_rng(0))), "relu3"),
        (lambda: two_layer.BarronRepresentation(np.ones(2), np.eye(2), np.ones(2)), "summing to 1"),
        (lambda: bounds.posterior_bound(1, dimension=2, samples=9, largest_source=100), "Divide f"),
        (lambda: bounds.least_penalty(dimension=2, delta=1), "probability"),
        (lambda: bounds.least_penalty(dimension=2, operator_bound=0.5), "Assumption 3.1"),
        (
            lambda: bounds.prior_bound(1, dimension=2, samples=9, width=9, largest_source=1, penalty=1),
            "247.597",
        ),
        (lambda: spectra.sphere_spectrum(FunctionKernel(lambda x, y: x[0] * y[0]), 2, 3), "rotations"),
        (lambda: reproduce("rong", "unused"), "Did you mean `ring`"),
    ],
)
def test_assumptions_are_checked(call, words):
    with pytest.raises(ProblemError, match=words):
        call()


def test_norms_by_hand():
    outer, inner = np.array([2.0, -1.0]), np.array([[1.0, -1.0], [0.0, 3.0]])
    assert two_layer.path_norm(Perceptron.two_layer(outer, inner)) == 2 * 8 + 27
    representation = two_layer.BarronRepresentation(outer, inner, np.array([0.25, 0.75]))
    assert representation.norm == pytest.approx(np.sqrt(16**2 / 4 + 27**2 * 3 / 4))
    rows = Rows(np.ones((1, 2)), np.array([-3.0]), mixed=np.array([[8.0]]), pairs=((0, 1),))
    assert two_layer.operator_bound(rows) == 4


def test_gram_matrices_tend_to_their_limits():
    network = Network(100_000, 1, "relu3", "luo-yang", 0.5).initialise(1, np.random.default_rng(0))
    (a, w), (limit_a, limit_w) = two_layer.gram_matrices(network, GRID), two_layer.limit_gram_matrices(GRID)
    np.testing.assert_allclose(a, limit_a, rtol=0.1)
    np.testing.assert_allclose(w, 0.5**2 * limit_w, rtol=0.1)


def test_rademacher_estimate_at_one_point_is_the_best_single_unit():
    # At x = 1 the response is w² (w + b)₊, whose largest value with |w| + |b| = 1 is 1.
    assert two_layer.rademacher_estimate(3, on_line([1.0], 2), np.random.default_rng(0)) == pytest.approx(3)


def test_sampled_networks_have_the_variance_of_one_unit_over_the_width():
    rng = np.random.default_rng(1)
    function = two_layer.BarronRepresentation(rng.standard_normal(5), rng.standard_normal((5, 2)))
    system = [LinearResiduals.mean_square(GRID, function.apply(GRID), 0.5)]
    risk = np.mean([loss(system, function.sample(50, rng)) for _ in range(2000)])
    units = function.outer[:, None] * two_layer.unit_responses(function.inner, GRID)
    assert risk == pytest.approx(units.var(axis=0).mean() / 2 / 50, rel=0.1)
    assert risk < bounds.approximation_bound(function.norm, width=50)


def test_stiff_flow_matches_an_implicit_runge_kutta_method():
    def residual(x):
        return np.array([30 * (x[1] - x[0] ** 2), 1 - x[0]])

    def jacobian(x):
        return np.array([[-60 * x[0], 30], [-1, 0]])

    times, start = np.linspace(0, 5, 6), np.array([-0.5, 0.3])
    expected = scipy.integrate.solve_ivp(
        lambda _, x: -2 * residual(x) @ jacobian(x), (0, 5), start, "Radau", times, rtol=1e-9, atol=1e-12
    )
    np.testing.assert_allclose(list(gradient_flow(residual, jacobian, start, times)), expected.y.T, atol=1e-2)


def test_a_wide_network_stays_under_the_envelope():
    network = Network(1000, 1, "relu3", "antisymmetric").initialise(1, np.random.default_rng(0))
    system, times = (
        [LinearResiduals.mean_square(GRID, np.sin(3 * GRID.points[:, 0]), 0.5)],
        np.linspace(0, 500, 6)[1:],
    )
    envelope = bounds.decay_envelope(
        times, width=1000, samples=10, smallest_eigenvalue=7.943831e-5, initial_risk=loss(system, network)
    )
    assert np.all(flow_risks(Training(network, system), times) < envelope)


def test_ring_spectrum_matches_the_reference():
    expected = [1.54106669, 0.293682408, 0.0310481114, 0.00999019266]
    assert rounded(spectra.sphere_spectrum(TangentKernel(), 1, 3), [9] * 4) == expected
    assert rounded(spectra.torus_spectrum(TangentKernel(), 1, 3), [9] * 4) == expected


def test_sphere_spectrum_sums_to_the_kernel_by_the_addition_theorem():
    assert spectra.sphere_spectrum(MaternKernel(), 2, 60) @ (2 * np.arange(61) + 1) == pytest.approx(
        1, rel=1e-9
    )


def test_torus_modes_of_equal_frequency_can_differ():
    spectrum = spectra.torus_spectrum(TangentKernel(), 2, 5)
    np.testing.assert_allclose(spectrum, spectrum.T, atol=1e-14)
    assert spectrum[3, 4] > 1.1 * spectrum[5, 0] or spectrum[3, 4] < spectrum[5, 0] / 1.1


def ring_values(source, test):
    for count in ccl.RING_SAMPLES:
        r = ccl.ring_points(count)
        model, _ = Flow.of(TangentKernel(), ccl.torus_equations(r, source(r))).at(1000)
        yield model.apply(ccl.torus_values(test))


def test_flow_on_the_ring_matches_the_reference():
    r = np.linspace(-1, 1, 401)[:, None]
    exact = ccl.cubic_solution(r)
    errors = [np.linalg.norm(u - exact) / np.linalg.norm(exact) for u in ring_values(ccl.cubic, r)]
    assert rounded(errors, [3, 2, 2, 2, 2]) == [0.347, 2.6e-3, 3.4e-6, 4.6e-7, 4.1e-7]


def test_negative_example_matches_the_reference():
    sizes = [abs(u).max() for u in ring_values(lambda r: 2.0, ccl.RING_TEST)]
    assert rounded(sizes, [4, 4, 4, 4, 3]) == [1.773, 9.018, 2.616, 0.2368, 0.0802]


def test_an_experiment_writes_its_figure_and_numbers(tmp_path):
    done = reproduce("approximation-rate", tmp_path / "new")
    figure, numbers = done.files
    assert figure.read_bytes().startswith(b"\x89PNG") and str(figure) in str(done)
    assert list(json.loads(numbers.read_text())["findings"].values()) == pytest.approx([-1, -1], abs=0.1)
