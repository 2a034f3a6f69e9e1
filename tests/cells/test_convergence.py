"""On smooth solutions the L2 error falls as h^(p + 1) in the cells' size, and geometrically in their degree p."""

from itertools import product

import numpy as np
import pytest
from fixed_cells import cut_cells, elasticity, poisson, solved_on_tiles, true_error

import pinnwright as pw

SQUARE = "box(x=[0, 1], y=[0, 1])"
HOLED = f"{SQUARE} - ball([0.47, 0.54], 0.2)"
SLANTED = "polygon([[0, 0], [1, 0.17], [0.83, 1], [0, 0.71]])"
DISC = "ball([0.5, 0.5], 0.5)"
CAPPED = "box(x=[0, 1], y=[0, 1], z=[0, 1]) & ball([-0.1, -0.2, -0.15], 1.2)"

SLACK = 0.5  # of the order, which cells of these sizes have not quite reached
# What two more degrees must gain. An algebraic rate p^-k would need k > 13 to gain it from degree 8 to 10.
GAIN = 20

WAVE = "exp(x)*sin(4*y + 3*x)"
DISPLACEMENT = [WAVE, "cos(4*x - 3*y) + x*y"]


def clamped_plate(domain):
    equation, conditions = "laplace(laplace(u)) = laplace(laplace(g))", ["u = g", "dn(u) = dn(g)"]
    return pw.Problem(equation, domain, conditions, let={"g": WAVE}, exact="g")


def inclusion():
    """The solution f/k has a continuous value, since f is zero on the circle, and the continuous flux grad(f)."""
    let = {
        "k": "where(inside(ball([0.47, 0.54], 0.2)), 0.1, 1)",
        "f": f"((x - 0.47)^2 + (y - 0.54)^2 - 0.2^2)*{WAVE}",
    }
    return pw.Problem("div(k*grad(u)) = laplace(f)", SQUARE, ["u = f"], let=let, exact="f/k")


def errors_of(problem, is_cut, resolutions):
    """The true error for each pair of a number of halvings and a degree."""
    fits = [solved_on_tiles(problem, halvings, degree) for halvings, degree in resolutions]
    assert all(bool(cut_cells(system)) == is_cut for system, _ in fits)
    return np.array([true_error(problem, *fit) for fit in fits])


# Each problem, and whether its cells are cut.
MEMBRANES = {
    "poisson, boxes": (lambda: poisson(SQUARE, WAVE, "x == 0"), False),
    "poisson, curved wall with a flux": (lambda: poisson(HOLED, WAVE, "x == 0"), True),
    "poisson, curved wall with a value": (lambda: poisson(HOLED, WAVE, "x > 0"), True),
    "poisson, slanted walls": (lambda: poisson(SLANTED, WAVE, "x > 0"), True),
    "poisson, curved interface": (inclusion, True),
    "elasticity, boxes": (lambda: elasticity(SQUARE, DISPLACEMENT, "x == 0"), False),
    "elasticity, curved wall": (lambda: elasticity(HOLED, DISPLACEMENT, "x == 0"), True),
    "elasticity, slanted walls": (lambda: elasticity(SLANTED, DISPLACEMENT, "x == 0"), True),
}
PLATES = {
    "plate, boxes": (lambda: clamped_plate(SQUARE), False),
    "plate, curved wall": (lambda: clamped_plate(DISC), True),
    "plate, slanted walls": (lambda: clamped_plate(SLANTED), True),
}
CASES = MEMBRANES | PLATES


@pytest.mark.parametrize(
    ("name", "degree"), [*product(MEMBRANES, (2, 3, 4)), *product(PLATES, (4, 5))], ids=str
)
def test_the_order_in_size_is_one_more_than_the_degree(name, degree):
    build, is_cut = CASES[name]
    coarse, fine = errors_of(build(), is_cut, [(2, degree), (3, degree)])
    assert np.log2(coarse / fine) > degree + 1 - SLACK


@pytest.mark.parametrize("name", CASES)
def test_the_error_falls_geometrically_in_the_degree(name):
    build, is_cut = CASES[name]
    errors = errors_of(build(), is_cut, [(1, degree) for degree in (4, 6, 8, 10)])
    assert (errors[:-1] > GAIN * errors[1:]).all()
    assert errors[-1] < 1e-7


SOLIDS = {
    "poisson": lambda: poisson(CAPPED, "exp(x)*sin(2*y + x - 2*z)", "x == 0"),
    "elasticity": lambda: elasticity(CAPPED, ["exp(x)*sin(y - z)", "cos(x + 2*z)", "x*sin(2*y)"], "x == 0"),
}


@pytest.mark.parametrize("name", SOLIDS)
def test_a_solid_with_a_spherical_face_converges_in_size_and_in_degree(name):
    resolutions = [(1, 3), (2, 3), (1, 5), (1, 7)]
    coarse, finer, fifth, seventh = errors_of(SOLIDS[name](), True, resolutions)
    assert np.log2(coarse / finer) > 4 - SLACK
    assert coarse > GAIN * fifth > GAIN**2 * seventh
