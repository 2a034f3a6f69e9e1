"""Parts that each need one of the cells' mechanisms, against closed forms and published values."""

import numpy as np
import pytest
from checking import holds

import pinnwright as pw
from pinnwright.adaptive import routes

SQUARE, CUBE = "box(x=[0, 1], y=[0, 1])", "box(x=[0, 1], y=[0, 1], z=[0, 1])"
ACROSS = ["u = x on x == 0 or x == 1", "dn(u) = 0 elsewhere"]


@pytest.fixture
def on_cells(monkeypatch):
    monkeypatch.setattr(routes, "MOST_SIDES", {1: 0, 2: 0, 3: 0})


def solved(*text, tol, **keys):
    solution = pw.solve(pw.Problem(*text, **keys), tol=tol, max_seconds=300)
    report = solution.report
    assert report.verdict == "solved"
    assert "exact" not in keys or report.true_error <= report.error_estimate
    return solution


@pytest.mark.parametrize("cells", [False, True])
def test_a_shell_a_thousandth_thick(cells, request):
    if cells:
        request.getfixturevalue("on_cells")
    shell, conditions = "ball(dim=3) - core", ["u = 1 on core", "u = 0 elsewhere"]
    keys = {"let": {"core": "ball([0, 0, 0], 0.999)"}, "exact": "999*(1/norm(X) - 1)"}
    solution = solved("laplace(u) = 0", shell, conditions, tol=1e-4, **keys)
    assert holds(solution.ask("u(0.9995, 0, 0)"), 999 * (1 / 0.9995 - 1), 2e-3)


def test_a_small_cube_of_source():
    chip = "abs(x - 0.3) < 0.01 and abs(y - 0.4) < 0.01 and abs(z - 0.6) < 0.01"
    solution = solved(f"-laplace(u) + u = 1 + where({chip}, 0.02^-3, 0)", CUBE, ["dn(u) = 0"], tol=0.01)
    assert holds(solution.ask("mean(u)"), 2, 0.05)


def test_a_ball_in_a_cube_has_its_dipole(on_cells):
    """Maxwell's inclusion, ten times as conductive as what is round it."""
    let = {
        "r": "norm(X - 0.5)",
        "k": "where(inside(ball([0.5, 0.5, 0.5], 0.3)), 10, 1)",
        "g": "(x - 0.5)*where(r < 0.3, 0.25, 1 - 0.75*(0.3/r)^3)",
    }
    solved("div(k*grad(u)) = 0", CUBE, ["u = g"], tol=1e-3, let=let, exact="g")


def test_the_two_sides_of_a_slender_hole_are_separate(on_cells):
    """Flow past an ellipse, by Joukowski's map: across it, the potential jumps."""
    let = {
        "hole": "ellipse([0, 0], [0.5, 0.02])",
        "c": "sqrt(0.5^2 - 0.02^2)",
        "s": "(sqrt((x - c)^2 + y^2) + sqrt((x + c)^2 + y^2))/2",
        "b": "sqrt(s^2 - c^2)",
        "g": "y*(1 + 0.5*0.52/(b*(s + b)))",
    }
    conditions = ["dn(u) = 0 on hole", "u = g elsewhere"]
    solution = solved(
        "laplace(u) = 0", "box(x=[-1, 1], y=[-1, 0.7]) - hole", conditions, tol=1e-4, let=let, exact="g"
    )
    assert holds(solution.ask("u(0, 0.02) - u(0, -0.02)"), 1.04, 1e-2)


def test_a_corner_under_strong_shear_matches_the_same_corner_unsheared(on_cells):
    """x -> x - 3y turns the operator into the Laplacian."""
    corners = np.array([[-1, -1], [0, -1], [0, 0], [1, 0], [1, 1], [-1, 1]])
    sheared = solved("10*u_xx + 6*u_xy + u_yy = -1", f"polygon({corners.tolist()})", ["u = 0"], tol=1e-6)
    plain = solved(
        "laplace(u) = -1", f"polygon({(corners @ [[1, 0], [-3, 1]]).tolist()})", ["u = 0"], tol=1e-6
    )
    one, other = sheared.ask("u(-0.5, 0.5)"), plain.ask("u(-2, 0.5)")
    assert abs(one.value - other.value) <= one.error + other.error < 1e-6


def test_no_source_hides_at_a_corner_of_an_axisymmetric_part(on_cells):
    equation = "diff(r*k*u_r, r) + diff(r*k*u_z, z) = -r*q"
    let = {"k": "where(r < 0.5 and z < 1, 100, 1)", "q": "where(r < 0.2 and z < 0.3, 100, 0)"}
    domain = "box(r=[0, 1], z=[0, 2]) | box(r=[1, 2], z=[0.9, 1.1])"
    solution = solved(equation, domain, ["-k*dn(u) = 5*u on r > 0"], tol=1e-6, let=let)
    assert holds(solution.ask("boundary_integral(5*r*u)"), 100 * 0.3 * 0.2**2 / 2, 1e-5)


def test_a_periodic_array_of_squares_has_obnosovs_conductivity(on_cells):
    let = {"k": "where(abs(x - 0.5) < 0.25 and abs(y - 0.5) < 0.25, 100, 1)"}
    conditions = ["periodic in x", "periodic in y"]
    solution = solved("div(k*(grad(u) + [1, 0])) = 0", SQUARE, conditions, tol=1e-5, let=let)
    assert holds(solution.ask("mean(k*(u_x + 1))"), np.sqrt(301 / 103), 1e-3)


def test_a_flux_that_is_infinite_where_an_interface_meets_a_wall(on_cells):
    """Two materials that swap under a quarter turn conduct as their geometric mean (Dykhne)."""
    let = {"k": "where((x - y)*(x + y - 1) > 0, 10, 1)"}
    solution = solved("div(k*grad(u)) = 0", SQUARE, ACROSS, tol=1e-6, let=let)
    assert holds(solution.ask("boundary_integral(k*dn(u), x == 1)"), np.sqrt(10), 1e-5)


def test_a_wall_of_two_hundred_layers():
    let = {"k": "where(sin(200*pi*x) > 0, 1000, 1)"}
    solution = solved("diff(k*u_x, x) = 0", "box(x=[0, 1])", ["u = x"], tol=1e-8, let=let)
    assert holds(solution.ask("boundary_integral(k*dn(u), x == 1)"), 2000 / 1001, 1e-5)


def test_a_corner_with_two_conditions(on_cells):
    """Held on one side of a re-entrant right angle and insulated on the other: u = r^(1/3) sin(θ/3)."""
    let = {"g": "(x^2 + y^2)^(1/6)*sin((atan2(-x - y, y - x) + 3*pi/4)/3)"}
    conditions = ["dn(u) = 0 on x == 0 and y <= 0", "u = g elsewhere"]
    domain = "box(x=[-1, 1], y=[-1, 1]) - box(x=[0, 1], y=[-1, 0])"
    solved("laplace(u) = 0", domain, conditions, tol=1e-7, let=let, exact="g")


def test_splits_that_differ_by_rounding_leave_no_wall_at_the_corner(on_cells):
    x, y, radius = 3.387799604027017, -4.055353748362594, 0.12309511459818123
    cut = [[x, y], [3.3017655644238633, -4.286021849714559], [3.63, -4.29], [3.63, y]]
    slope = (y - cut[1][1]) / (x - cut[1][0])
    let = {
        "p": f"(x - {x})/{radius}",
        "q": f"(y - {y})/{radius}",
        "power": np.pi / 2 / (np.pi + np.arctan(slope)),
    }
    let |= {
        "disc": f"ball([{x}, {y}], {radius})",
        "g": "(p^2 + q^2)^(power/2)*sin(power*(atan2(-p - q, q - p) + 3*pi/4))",
    }
    conditions = ["u = g on disc", "u = 0 on q == 0 and p > 0", "dn(u) = 0 elsewhere"]
    solved("laplace(u) = 0", f"disc - polygon({cut})", conditions, tol=1e-6, let=let, exact="g")


def test_a_change_of_condition_on_a_curved_wall(on_cells):
    """The disc between two opposite quarters of its rim is its own dual, so its conductance is 1."""
    conditions = ["u = sign(x) on abs(x) > sqrt(0.5)", "dn(u) = 0 elsewhere"]
    solution = solved("laplace(u) = 0", "ball([0, 0], 1)", conditions, tol=1e-7)
    assert holds(solution.ask("integral(u_x^2 + u_y^2)"), 4, 1e-4)
