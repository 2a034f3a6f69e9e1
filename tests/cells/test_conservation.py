"""Each cell, each material and the whole domain conserve to rounding, on cells too coarse to be accurate."""

import numpy as np
import pytest
from fixed_cells import HOOKE, solved_on_tiles, true_error

import pinnwright as pw
from pinnwright.adaptive import routes
from pinnwright.cells.fluxes import accounts_of

ROUNDING = 1e-11  # of the flows that are summed
POOR = 0.01  # the least error of the solution itself
DEGREE = 2

SQUARE = "box(x=[0, 1], y=[0, 1])"
HOLED = f"{SQUARE} - ball([0.47, 0.54], 0.2)"
SLANTED = "polygon([[0, 0], [1, 0.17], [0.83, 1], [0, 0.71]])"
BORED = "box(x=[0, 1], y=[0, 1], z=[0, 1]) - cylinder([0.4, 0.45, -1], [0.6, 0.5, 2], 0.2)"
CORE = "ball([0.47, 0.54], 0.2)"

# The waves on the walls are what the cells cannot follow.
SOURCE = "3 + 2*x"
WALLS = ["u = sin(25*y) on x == 0", "k*dn(u) + 2*u = cos(19*x) elsewhere"]


def conduction(domain, k="1", drift="0*grad(u)", **keys):
    return pw.Problem(f"div({drift} - k*grad(u)) = {SOURCE}", domain, WALLS, let={"k": k}, **keys)


def loaded_body(domain):
    conditions = ["U = [0, sin(25*y)] on x == 0", "stress @ normal = [cos(19*x), 0] elsewhere"]
    let = HOOKE | {"U": "[u, v]", "nu": 0.3}
    return pw.Problem(f"-div(stress) = [{SOURCE}, {SOURCE}]", domain, conditions, unknown=["u", "v"], let=let)


CASES = {
    "boxes": lambda: conduction(SQUARE),
    "curved wall": lambda: conduction(HOLED),
    "slanted walls": lambda: conduction(SLANTED),
    "curved interface": lambda: conduction(SQUARE, k=f"where(inside({CORE}), 1000, 1)"),
    "drift": lambda: conduction(HOLED, drift="[3, 1 + x]*u"),
    "nonlinear": lambda: conduction(HOLED, k="1 + u^2/4"),
    "elasticity": lambda: loaded_body(HOLED),
    "solid": lambda: conduction(BORED),
}


def flows_of(system, state):
    """The conserved flows into cells: (faces, 2, laws) on each side of a face, and (cells, laws) through walls.

    Of a face's slots only the first holds a constant, so the others carry nothing.
    """
    space, laws = system.space, system.equations.laws.count
    by_half, by_wall = np.zeros((2 * len(space.sides) + 2, laws)), np.zeros((len(space.volumes), laws))
    residuals = system.local_residuals(state, system.locals_of(state))
    for batch, residual in zip(space.batches, residuals, strict=True):
        by_half[batch.halves] = residual.on_slots[:, :, :: space.slot_size].swapaxes(1, 2)
        if wall := batch.wall:
            by_wall[batch.cells[wall.rows]] = np.einsum("wnl,wn->wl", residual.outflows, wall.weights)
    return by_half[:-2].reshape(-1, 2, laws)[space.first_slots], by_wall


def sources_of(system):
    """The integral of SOURCE over each cell, by the cells' rule."""
    space = system.space
    x = space.frame.to_user(space.mesh.inside.points)[:, 0]
    return space.mesh.inside.sums(space.mesh.inside.weights * (3 + 2 * x)) * space.jacobian


def distance_to_a_higher_degree(problem, system, state):
    """The relative L2 distance to the solution of four more degrees on the same cells."""
    finer, better = solved_on_tiles(problem, 1, DEGREE + 4)
    right = finer.parts(better)[0]
    change = right - finer.space.transferred(system.space, system.parts(state)[0])
    squares = finer.space.volumes @ np.stack([(own**2).sum(axis=(1, 2)) for own in (change, right)], axis=1)
    return np.sqrt(squares[0] / squares[1])


@pytest.mark.parametrize("name", CASES)
def test_each_cell_passes_on_what_it_is_given(name):
    problem = CASES[name]()
    system, state = solved_on_tiles(problem, 1, DEGREE)
    assert distance_to_a_higher_degree(problem, system, state) > POOR

    by_face, by_wall = flows_of(system, state)
    size = np.abs(by_face).max()
    assert np.abs(by_face.sum(axis=1)).max() < ROUNDING * size

    gained = by_wall + sources_of(system)[:, None]
    np.add.at(gained, system.space.mesh.sides, by_face)
    assert np.abs(gained).max() < ROUNDING * size
    assert np.abs(by_wall.sum(axis=0) + sources_of(system).sum()).max() < ROUNDING * size


def test_the_walls_pass_the_closed_form_of_the_source_while_the_solution_is_poor():
    """The source of g is 12 x², whose integral over the square is 4."""
    let = {"g": "exp(-6*x)*sin(6*y) - x^4/10"}
    problem = pw.Problem("-10*laplace(u) = 12*x^2", SQUARE, ["u = g"], let=let, exact="g")
    system, state = solved_on_tiles(problem, 1, DEGREE)
    accounts = accounts_of(system, state)
    assert true_error(problem, system, state) > POOR
    assert accounts.source == pytest.approx([4], rel=ROUNDING)
    assert accounts.outflow - accounts.inflow == pytest.approx([4], rel=ROUNDING)


def test_each_material_has_an_account_that_closes():
    system, state = solved_on_tiles(CASES["curved interface"](), 1, DEGREE)
    _, source, inflow, outflow = accounts_of(system, state)
    assert len(source) == 2
    assert (np.abs(source + inflow - outflow) < ROUNDING * (source + inflow + outflow)).all()


@pytest.mark.parametrize(
    ("domain", "k", "materials"),
    [(SLANTED, "1", 1), (HOLED, "1 + x*y", 1), (SQUARE, f"where(inside({CORE}), 1000, 1)", 2)],
)
def test_a_rough_solve_reports_a_balance_and_a_wall_flux_that_are_exact(domain, k, materials, monkeypatch):
    monkeypatch.setattr(routes, "reason_for_cells", lambda problem: "the test asks for cells")
    solution = pw.solve(conduction(domain, k), tol=0.05)
    report = solution.report
    assert report.verdict == "solved" and "cells" in report.method
    assert report.error_estimate > 1e6 * ROUNDING
    assert len(report.balance) == materials
    for own in report.balance:
        assert abs(own.imbalance) < ROUNDING * (own.source + own.inflow + own.outflow)

    source = sum(own.source for own in report.balance)
    assert solution.ask(f"integral({SOURCE})").value == pytest.approx(source, rel=1e-9)
    assert solution.ask("boundary_integral(k*dn(u))").value == pytest.approx(-source, rel=1e-8)
