"""Reference values come from two-dimensional quadrature and from closed forms."""

import numpy as np
import pytest
import scipy.special
from operators import by_hessian, jnp, on_line, random_rows

from pinnwright.errors import ProblemError
from pinnwright.networks.training.kernels import (
    EmpiricalKernel,
    FunctionKernel,
    KernelExpansion,
    MaternKernel,
    TangentKernel,
    TwoLayerKernel,
)
from pinnwright.networks.training.networks import Network, Perceptron
from pinnwright.problem.rows import Rows


def test_tanh_kernel_matches_the_reference():
    x, y = [0, 0.3, 1], [0, -0.5, 0.8]
    found = [
        TangentKernel(depth).matrix(on_line(x, i), on_line(y, j)).diagonal()
        for depth, i, j in [(1, 0, 0), (1, 0, 2), (1, 2, 2), (4, 0, 0)]
    ]
    expected = [
        [1.8586973928, 1.6145479366, 2.1480895898],
        [-0.7611053012, 0.0839155907, -0.7065267386],
        [5.2090796713, -1.6315930552, 1.9160259821],
        [2.4001890268, 2.3312149596, 2.4138178758],
    ]
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-10)


def test_relu_cubed_kernels_match_the_reference():
    x, y = on_line([0.5, 0.2, 0], 2), on_line([0.5, 0.7, 1], 2)
    found = [TwoLayerKernel(*parts).matrix(x, y).diagonal() for parts in [(1, 0), (0, 1)]]
    expected = [[3.375, 2.6280355770, 2.0799296586], [6.875, 5.0919447676, 3.7390846016]]
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-10)
    points = np.array([[0.2], [0.7]])
    rows = Rows(points, -np.ones(1), points, 1 + points)
    assert TwoLayerKernel().matrix(rows, rows)[0, 1] == pytest.approx(5.5131174796, abs=2e-10)


def test_bias_free_laplacian_kernel_has_its_closed_form():
    d, points = 4, np.random.default_rng(0).standard_normal((5, 4))
    rows, lengths = Rows(points, diagonal=np.ones((1, d))), np.linalg.norm(points, axis=1)
    size = np.outer(lengths, lengths)
    angle = np.arccos(np.clip(points @ points.T / size, -1, 1))
    expected = (d + 2) * (d + 4) * size * (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / (2 * np.pi)
    np.testing.assert_allclose(TwoLayerKernel(bias=False).matrix(rows, rows), expected, rtol=1e-10)


def closed_form(activation, depth):
    def moments(p, q, r):
        if activation == "sine":
            return jnp.exp(-(p + q) / 2) * jnp.sinh(r), jnp.exp(-(p + q) / 2) * jnp.cosh(r)
        size = (1 + 2 * p) * (1 + 2 * q)
        return 2 / np.pi * jnp.arcsin(2 * r / jnp.sqrt(size)), 4 / np.pi / jnp.sqrt(size - 4 * r * r)

    def kernel(x, y):
        p, q, r = 1 + x @ x, 1 + y @ y, 1 + x @ y
        total = r
        for _ in range(depth):
            values, slopes = moments(p, q, r)
            p, q, r = 1 + moments(p, p, p)[0], 1 + moments(q, q, q)[0], 1 + values
            total = r + total * slopes
        return total

    return kernel


@pytest.mark.parametrize(
    "activation, depth, orders", [("erf", 1, (2, 2)), ("sine", 2, (1, 2)), ("erf", 3, (1, 1))]
)
def test_series_matches_differentiated_closed_forms(activation, depth, orders):
    rng = np.random.default_rng(1)
    left, right = (random_rows(rng, 4, 2, order) for order in orders)
    right.points[0] = left.points[0]
    expected = FunctionKernel(closed_form(activation, depth)).matrix(left, right)
    np.testing.assert_allclose(TangentKernel(depth, activation).matrix(left, right), expected, atol=1e-9)


@pytest.mark.parametrize("activation", ["erf", "sine"])
def test_series_holds_far_from_the_origin(activation):
    points = np.array([[0.0, 0.1], [9.0, -7.0], [9.0, -6.9], [-9.0, 7.0]])
    expected = [[closed_form(activation, 1)(x, y) for y in points] for x in points]
    rows = Rows.derivative(points)
    np.testing.assert_allclose(TangentKernel(1, activation).matrix(rows, rows), expected, atol=1e-9)


@pytest.mark.parametrize("kernel", [TangentKernel(), TwoLayerKernel(1, 1), MaternKernel(2.5, 0.7)])
def test_expansions_differentiate_under_jax_as_their_rows_say(kernel):
    rng = np.random.default_rng(2)
    centres, rows = (
        random_rows(rng, 3, 2, order=2 if isinstance(kernel, MaternKernel) else 0),
        random_rows(rng, 3, 2),
    )
    field = KernelExpansion.of(kernel.prepared(centres.points), [(centres, rng.standard_normal(3))])
    np.testing.assert_allclose(field.apply(rows), by_hessian(field, rows), rtol=1e-8)


@pytest.mark.parametrize("smoothness", [2.5, 5.5])
def test_matern_kernel_is_the_bessel_formula(smoothness):
    kernel, distances = MaternKernel(smoothness, 0.7), np.array([0.01, 0.3, 2.0])
    s = np.sqrt(2 * smoothness) * distances / 0.7
    expected = (
        2 ** (1 - smoothness)
        / scipy.special.gamma(smoothness)
        * s**smoothness
        * scipy.special.kv(smoothness, s)
    )
    np.testing.assert_allclose(kernel.matrix(on_line([0]), on_line(distances))[0], expected, rtol=1e-12)
    fourth = (
        3 * smoothness**2 / ((smoothness - 1) * (smoothness - 2) * 0.7**4)
    )  # the spectrum's fourth moment
    assert kernel.matrix(on_line([1], 2), on_line([1], 2))[0, 0] == pytest.approx(fourth, rel=1e-12)


def test_gram_matrix_is_symmetric_and_positive_across_tiles():
    rows = random_rows(np.random.default_rng(3), 170, 2)
    matrix = TangentKernel().matrix(rows, rows)
    np.testing.assert_allclose(matrix, TangentKernel().matrix(rows, rows[:]), atol=1e-11)
    values = np.linalg.eigvalsh(matrix)
    assert values[0] > -1e-14 * values[-1]


@pytest.mark.parametrize("depth, widths, draws", [(1, (160, 2560), 200), (4, (40, 160), 80)])
def test_empirical_kernel_approaches_the_exact_one_as_one_over_the_width(depth, widths, draws):
    rng, x = np.random.default_rng(4), np.tile(np.linspace(-0.9, 0.9, 4), 2)[:, None]
    curved = np.repeat([0.0, 1.0], 4)
    rows = Rows(x, 1 - curved, diagonal=curved[:, None])
    exact = TangentKernel(depth).matrix(rows, rows)

    def distance(width):
        network = Network(width, depth, initialisation="mirror").initialise(1, rng)
        features = EmpiricalKernel(network).features(rows)
        return np.mean((features @ features.T - exact) ** 2)

    # One draw in a hundred can carry the mean at depth 4, so it is the logarithm that is averaged.
    means = [np.mean([np.log(distance(width)) for _ in range(draws)]) for width in widths]
    assert np.polyfit(np.log(widths), means, 1)[0] == pytest.approx(-1, abs=0.2)


def test_one_unit_scatters_about_the_exact_kernel_by_the_reference_amounts():
    """The mean square distance at width m is this over m, by quadrature over one unit's three weights."""
    grid = np.arange(-7, 7.01, 0.2)
    a, w, b = (part.ravel() for part in np.meshgrid([0, np.sqrt(3)], grid, grid))
    shares = np.where(a, 1 / 3, 2 / 3) * np.exp(-(w * w + b * b) / 2) * 0.2**2 / (2 * np.pi)
    kernel = EmpiricalKernel(Perceptron.two_layer(a, np.stack([w, b], axis=1), "tanh"))
    rows = {k: on_line(np.linspace(-0.9, 0.9, 19), k) for k in (0, 2)}
    features = {k: kernel.features(rows[k]).reshape(19, 3, -1) for k in rows}
    found = []
    for i, j in [(0, 0), (2, 0), (2, 2)]:
        single = np.einsum("xpu,ypu->xyu", features[i], features[j]) + (i == 0)
        found.append(((single - TangentKernel().matrix(rows[i], rows[j])[..., None]) ** 2 @ shares).mean())
    assert [float(f"{value:.3g}") for value in found] == [0.651, 3.34, 146]


def test_kernels_refuse_what_they_cannot_do():
    with pytest.raises(ProblemError, match="too rough"):
        TangentKernel(1, "relu2").matrix(on_line([0], 2), on_line([1], 2))
    with pytest.raises(ProblemError, match="too far"):
        TangentKernel().matrix(on_line([1e4]), on_line([1]))
    with pytest.raises(ProblemError, match="smoothness"):
        MaternKernel(1.5)
    with pytest.raises(ProblemError, match="JAX can trace"):
        FunctionKernel(lambda x, y: np.exp(-np.sum((x - y) ** 2))).prepared(np.ones((2, 1)))
