"""The singular functions of round edges."""

import jax
import numpy as np
import pytest

import pinnwright as pw
from pinnwright.least_squares.rims import Bent, find_rims, unbent
from pinnwright.problem.terrain import Terrain

PIN = "box(x=[-2, 2], y=[-2, 2], z=[0, 0.5]) | cylinder([0, 0, 0.5], [0, 0, 1.5], 0.7)"


@pytest.mark.parametrize("axes", [(), (0,), (2,), (0, 0), (0, 1), (1, 2), (2, 2)])
def test_derivatives_are_those_of_autodiff(axes):
    metric, along, turn = np.array([0.8, 0, 1.3]), np.array([0.3, 0, -0.7]), np.array([0.7, 1j, 0.3])
    series = Bent(np.array([[2 / 3, 1, 2, 0, 0, 0]]), np.array([[True, True]]), metric)
    point = np.array([0.9, 0.2, 0.5])

    def function(x):
        zeta = unbent(x, metric, along) @ turn
        return (zeta ** (2 / 3) * zeta.conj() * (x @ along) ** 2).imag

    with jax.enable_x64(True):
        expected = np.asarray([function, jax.grad(function), jax.hessian(function)][len(axes)](point))[axes]
    assert series.apply(point[None], turn, along, [{axes: np.ones(1)}])[0].imag[0, 0] == pytest.approx(
        expected
    )


def test_a_pin_on_a_plate_has_the_powers_of_its_foot_and_keeps_them_when_saved(tmp_path):
    problem = pw.Problem("laplace(u) = 0", PIN, ["u = 1 on z == 0", "dn(u) + u = 0 elsewhere"])
    lowest = [rim.junction.exponents.min() for rim in find_rims(Terrain(problem))]
    assert min(lowest) == pytest.approx(2 / 3)
    solution = pw.solve(problem, tol=1e-2)
    assert any(isinstance(series, Bent) for series in solution.field.series)
    solution.save(tmp_path / "u.npz")
    points = np.array([[0.45, 0.5, 0.52], [-0.6, 0.4, 0.48], [0, 0, 1]])
    with jax.enable_x64(True):
        assert pw.load(tmp_path / "u.npz")(jax.numpy.array(points)) == pytest.approx(solution(points))
