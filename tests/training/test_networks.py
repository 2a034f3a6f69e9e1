import numpy as np
import pytest
from operators import by_hessian, jnp, on_line, random_rows

from pinnwright.errors import ProblemError
from pinnwright.networks.training.ansatzes import (
    DirichletInterval,
    DirichletRegion,
    MixedInterval,
    NeumannInterval,
)
from pinnwright.networks.training.networks import Network, Perceptron
from pinnwright.networks.training.trial import TrialField, TrialForm
from pinnwright.problem.rows import Rows


def random_field(rng, dimension, ansatz=None, angles=0):
    form = TrialForm(np.zeros(dimension), np.ones(dimension), 1.7, ansatz, angles)
    network = Perceptron.two_layer(rng.standard_normal(6), rng.standard_normal((6, form.inputs + 1)), "tanh")
    return TrialField(form, network, rng.standard_normal(2 if isinstance(ansatz, NeumannInterval) else 0))


@pytest.mark.parametrize(
    "activation, depth", [("tanh", 1), ("tanh", 3), ("sine", 2), ("erf", 2), ("relu3", 2)]
)
def test_operator_matches_the_full_hessian(activation, depth):
    rng = np.random.default_rng(0)
    network, rows = Network(7, depth, activation).initialise(3, rng), random_rows(rng, 5, 3)
    np.testing.assert_allclose(network.apply(rows), by_hessian(network, rows), rtol=1e-11)


def test_relu_cubed_is_zero_with_its_derivatives_on_the_negative_side():
    unit = Perceptron.two_layer(np.ones(1), np.array([[1.0, 0.0]]))
    found = [unit.apply(on_line([-2, 3], k)) for k in range(3)]
    np.testing.assert_allclose(found, [[0, 4.5], [0, 4.5], [0, 3]])


@pytest.mark.parametrize("shape", [Network(8, 3, "tanh", "mirror"), Network(8, 1, "relu3", "antisymmetric")])
def test_paired_networks_start_at_zero(shape):
    rng = np.random.default_rng(1)
    np.testing.assert_allclose(shape.initialise(2, rng).apply(random_rows(rng, 6, 2)), 0, atol=1e-13)


def test_gamma_is_the_size_of_the_outer_weights():
    outer, inner = (
        Network(20_000, 1, "relu3", "luo-yang", 0.3).initialise(2, np.random.default_rng(0)).units()
    )
    assert (outer.std(), inner.std()) == pytest.approx((0.3, 1), rel=0.02)


@pytest.mark.parametrize(
    "ansatz, derivatives",
    [
        (DirichletInterval(-1, 2, 3, 4), (0, 0)),
        (DirichletInterval(-1, 2, 3, 4, (0.5, 0.75)), (0, 0)),
        (MixedInterval(-1, 2, 3, 4), (1, 0)),
        (MixedInterval(2, -1, 4, 3, 1.5), (0, 1)),
        (NeumannInterval(-1, 2, 3, 4), (1, 1)),
        (NeumannInterval(-1, 2, 3, 4, (1.5, 1.25)), (1, 1)),
    ],
)
def test_interval_ansatz_meets_its_conditions_and_transforms_the_operator(ansatz, derivatives):
    rng = np.random.default_rng(2)
    field, rows = random_field(rng, 1, ansatz), random_rows(rng, 4, 1)
    ends = [field.apply(on_line([x], k))[0] for x, k in zip((-1, 2), derivatives, strict=True)]
    np.testing.assert_allclose(ends, [3, 4], rtol=1e-13)
    np.testing.assert_allclose(field.apply(rows), by_hessian(field, rows), rtol=1e-11)


def test_neumann_ansatz_does_not_overflow_far_from_the_origin():
    field = random_field(np.random.default_rng(3), 1, NeumannInterval(-2000, -1999, 3, 4))
    np.testing.assert_allclose(field.apply(on_line([-2000, -1999], 1)), [3, 4], rtol=1e-12)


@pytest.mark.parametrize("round_", [False, True])
def test_region_ansatz_takes_the_lifting_on_the_boundary(round_):
    rng = np.random.default_rng(4)
    centre, radii = rng.standard_normal(3), rng.uniform(1, 2, 3)
    field = random_field(rng, 3, DirichletRegion(round_, centre, radii, lambda x: jnp.sin(x[:, 0] * x[:, 2])))
    directions = rng.standard_normal((20, 3))
    edge = centre + radii * directions / np.linalg.norm(directions, 2 if round_ else np.inf, 1)[:, None]
    np.testing.assert_allclose(
        field.apply(Rows.derivative(edge)), np.sin(edge[:, 0] * edge[:, 2]), atol=1e-13
    )
    rows = random_rows(rng, 4, 3)
    np.testing.assert_allclose(field.apply(rows), by_hessian(field, rows), rtol=1e-11)


def test_embedded_torus_is_periodic_and_keeps_the_operator():
    rng = np.random.default_rng(5)
    field, rows = random_field(rng, 3, angles=2), random_rows(rng, 4, 3)
    np.testing.assert_allclose(field.apply(rows), by_hessian(field, rows), rtol=1e-11)
    turned = rows.stretched(np.array([2 * np.pi, -2 * np.pi, 0]), np.ones(3))
    np.testing.assert_allclose(field.apply(turned), field.apply(rows), rtol=1e-11)


@pytest.mark.parametrize(
    "options, words",
    [
        ({"width": 0}, "whole number"),
        ({"depth": 1.5}, "whole number"),
        ({"activation": "tahn"}, "Did you mean `tanh`"),
        ({"initialisation": "luo-yang", "depth": 2}, "depth 1"),
        ({"initialisation": "antisymmetric", "width": 3}, "even"),
        ({"gamma": 0.1}, "luo-yang"),
    ],
)
def test_bad_networks_are_refused(options, words):
    with pytest.raises(ProblemError, match=words):
        Network(**options)
