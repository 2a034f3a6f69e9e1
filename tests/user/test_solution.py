import numpy as np
import pytest
from formulas import solution_of

import pinnwright as pw
from pinnwright.arrays import load_jax


def test_points_of_any_shape():
    plane, line = solution_of("x + 10*y"), solution_of("x^2", "box(x=[0, 3])")
    assert plane([0.5, 1]) == 10.5 and plane(np.zeros((4, 3, 2))).shape == (4, 3)
    assert plane(np.zeros((0, 2))).shape == (0,)
    assert line([1, 2]) == pytest.approx([1, 4]) == line([[1], [2]]) and line(3) == pytest.approx(9)


def test_the_boundary_is_inside_and_beyond_it_is_nan():
    solution = solution_of("x + t", "ball([0, 0], 1)", time=[0, 1])
    with pytest.warns(UserWarning, match="3 of 4 points are outside"):
        values = solution([[0.6, 0.8, 1], [0.6, 0.81, 1], [0, 0, 1.1], [np.nan, 0, 0]])
    np.testing.assert_allclose(values, [1.6, np.nan, np.nan, np.nan])


def test_a_torus_wraps():
    assert solution_of("sin(x)", "torus(dim=1)")(7.0) == pytest.approx(np.sin(7))


@pytest.mark.parametrize("points", [[[1, 2, 3]], "text", [[1, 2], [3]], 1.0])
def test_bad_points_are_refused(points):
    with pytest.raises(pw.ProblemError, match="oints"):
        solution_of("x")(points)


def test_jit_vmap_and_grad():
    jax = load_jax()
    domain = pw.box(x=[0, 2], y=[0, 1]) - pw.ball([2, 1], 0.3)
    solution = pw.solve(pw.Problem("laplace(u) = 0", domain, ["u = exp(x)*sin(y)"]), tol=1e-8)
    points = jax.numpy.array([[0.3, 0.4], [1.5, 0.2], [3.0, 0.0]])
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(solution)))(points)
    x, y = np.asarray(points[:2]).T
    np.testing.assert_allclose(values, [*np.exp(x) * np.sin(y), np.nan], rtol=1e-6)
    np.testing.assert_allclose(slopes[:2], (np.exp(x) * [np.sin(y), np.cos(y)]).T, rtol=1e-5)
