"""Every family's closed-form derivatives against automatic differentiation of its own values."""

import numpy as np
import pytest
from scipy import integrate, special

from pinnwright.arrays import load_jax
from pinnwright.files.released.similarity import Film, Onsets, Quarter
from pinnwright.geometry.walls import Wall
from pinnwright.linalg.least_squares import QRFactor, triangle
from pinnwright.networks.units.bases import Lattice, Monomials, Product, Radial
from pinnwright.networks.units.characteristics import Kinks, RidgeLattice
from pinnwright.networks.units.corners import Octant
from pinnwright.networks.units.layers import Layers
from pinnwright.networks.units.powers import Powers
from pinnwright.problem.forms import dense
from pinnwright.problem.rows import Rows

RNG = np.random.default_rng(0)
POINTS = RNG.uniform(0.1, 0.9, (6, 3))
PAIRS = ((0, 1), (0, 2), (1, 2))
ROWS = Rows(POINTS, RNG.normal(size=6), *RNG.normal(size=(3, 6, 3)), PAIRS)
PLANE = Wall.plane(np.zeros(2), np.array([0.6, 0.8]))
CIRCLE = Wall(np.array([0.1, -0.2]), np.array([0.5, 0.7]), np.zeros(2), -0.1)
LEFT, BOTTOM = (Wall.plane(np.zeros(2), normal) for normal in np.eye(2))
LATTICE = Lattice.covering(np.zeros(3), np.ones(3), [2, 1, 2])
TERMS = np.array([[2 / 3, 0, 0], [-0.5, 2, 0], [2, 1, 1], [1, 0, 1], [2, 1, 2]])
WHOLE_TERMS = np.array([[-2.0, 1, 0], [1, 1, 1], [0, 0, 1]])
TURN = np.array([1 + 0.2j, 0.3 + 0.9j])
BASES = {
    "lattice": LATTICE,
    "ridge lattice": RidgeLattice(np.array([1.0, -2, 0.5]), Lattice.covering(np.zeros(1), np.ones(1), [3])),
    "corner": Powers(np.array([0, 2]), np.zeros(2), TURN, np.inf, TERMS, np.arange(10)),
    "corner with a short cut": Powers(np.arange(2), np.zeros(2), TURN, 0.7, TERMS, np.arange(10)),
    "poles": Powers(np.arange(2), np.zeros(2), TURN, 0.0, WHOLE_TERMS, np.arange(5)),
    "gaussians": Radial(np.arange(3), RNG.random((3, 3)), 0.3 + RNG.random((3, 3))),
    "sources": Radial(np.arange(3), -RNG.random((2, 3)), 0.3 + RNG.random((2, 3)), np.array([-0.5, 2])),
    "monomials": Monomials(np.array([0, 2]), np.full(2, 0.5), np.array([[0, 0], [1, 2], [3, 1]])),
    "layers": Layers(CIRCLE, np.array([1.0, 4.0])),
    "fronts": Layers(PLANE, np.array([1.0, 4.0]), True),
    "kinks": Kinks(RNG.normal(size=(3, 3)), np.full(3, 0.3), np.array([1, 2, 3])),
    "octant": Octant(np.ones(3), np.array([-1.0, -2, -0.5]), True),
    "onsets": Onsets(CIRCLE, 0.0, 0.3, np.array([[0, 0], [0, 3], [2, -1], [4, -2]])),
    "film": Film(PLANE, 0.0, 0.3, 4.0),
    "strong film": Film(PLANE, 0.0, 0.3, 300.0),
    "quarter": Quarter((LEFT, BOTTOM), 0.0, np.array([0.3, 0.5])),
    "product": Product(Layers(PLANE, np.array([1.0, 4.0])), LATTICE),
}


@pytest.mark.parametrize("name", BASES)
def test_derivatives_match_autodiff(name):
    jax, basis = load_jax(), BASES[name]

    def values(point):
        return basis.apply(Rows.derivative(point[None]))[:, 0]

    def derivatives(point):
        return values(point), jax.jacfwd(values)(point), jax.jacfwd(jax.jacfwd(values))(point)

    value, gradient, hessian = map(np.asarray, jax.jit(jax.vmap(derivatives))(POINTS))
    a, b, c = dense(ROWS)
    right = np.einsum("nij,nmij->mn", a, hessian) + np.einsum("ni,nmi->mn", b, gradient) + c * value.T
    assert right.shape == (basis.size, len(POINTS))
    np.testing.assert_allclose(basis.apply(ROWS), right, rtol=1e-7, atol=1e-7 * np.abs(right).max())


def test_similarity_units_match_their_definitions():
    x, y, t = POINTS[0]
    at = Rows.derivative(POINTS[:1])
    reach = 2 * np.sqrt(0.3 * t)
    integral = integrate.quad(special.erfc, x / reach, np.inf)[0]
    assert Onsets(LEFT, 0.0, 0.3, np.array([[0, 1]])).apply(at)[0, 0] == pytest.approx(reach * integral)
    owen = 4 * special.owens_t(y / np.sqrt(0.6 * t), x / y)
    assert Quarter((LEFT, BOTTOM), 0.0, np.full(2, 0.3)).apply(at)[0, 0] == pytest.approx(owen)


def test_blocks_of_rows_give_the_same_least_squares_as_one_matrix():
    matrix = np.random.default_rng(1).normal(size=(90, 13))
    factor = QRFactor.of(triangle(np.asfortranarray(block) for block in np.split(matrix, [5, 40])), 12)
    right, leftover = np.linalg.lstsq(matrix[:, :12], matrix[:, 12])[:2]
    np.testing.assert_allclose(factor.solve(factor.projected)[:, 0], right)
    without = np.linalg.lstsq(matrix[:, 3:12], matrix[:, 12])[1]
    assert factor.importance([np.arange(3)])[0] ** 2 == pytest.approx(without[0] - leftover[0])
