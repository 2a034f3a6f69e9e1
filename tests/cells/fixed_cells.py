"""Solves on tiles and at a degree that the test chooses, with no refinement, and the problems that they share."""

import numpy as np

import pinnwright as pw
from pinnwright.cells.rounds import Context
from pinnwright.cells.steady.newton import solved
from pinnwright.cells.system import System
from pinnwright.cells.tiling import split_tiles
from pinnwright.contract import Run
from pinnwright.results.questions import relative_error

ROUNDING = 1e-14  # the goal of Newton's method, and of iterative refinement
MOST_FACTORS = 20

HOOKE = {
    "strain": "(grad(U) + transpose(grad(U)))/2",
    "stress": "2*strain + 2*nu/(1 - 2*nu)*div(U)*identity",
}


@np.errstate(all="ignore")  # as in a whole solve, where a line that misses a surface has a root of NaN
def solved_on_tiles(problem, halvings, degree):
    """The system and its solution, after the first tiles are halved so many times along every axis."""
    run = Run(tol=1e-6, seed=0, deadline=np.inf)
    context = Context(problem, run, np.random.default_rng(0), watch=lambda _: None)
    tree = context.first_plan().tree
    for _ in range(halvings):
        tree = split_tiles(tree, context.partition, tree.tiles, np.full(tree.lows[tree.tiles].shape, 0.5))
    system = System(context.equations, context.mesher.mesh(tree, degree + 1), degree, {})
    return system, solved(system, np.zeros(system.size), ROUNDING, MOST_FACTORS)[0].states[0]


def true_error(problem, system, state):
    """The relative L2 distance from the problem's `exact`, on points that are not the cells' own."""
    on_cells = system.parts(state)[0][:, : len(problem.exact)]
    return relative_error(problem.setting, system.space.field(on_cells), problem.exact)


def cut_cells(system):
    return len(system.space.mesh.tiles) - system.space.mesh.boxes


def poisson(domain, exact, fixed):
    """With the value given where `fixed` holds, and the flux elsewhere."""
    conditions = [f"u = g on {fixed}", "dn(u) = dn(g) elsewhere"]
    return pw.Problem("-laplace(u) = -laplace(g)", domain, conditions, let={"g": exact}, exact="g")


def elasticity(domain, exact, fixed, nu=0.3):
    """With a shear modulus of 1, the displacement given where `fixed` holds, and the traction elsewhere."""
    unknowns = ["u", "v", "w"][: len(exact)]
    let = HOOKE | {
        "nu": nu,
        "U": f"[{', '.join(unknowns)}]",
        "G": f"[{', '.join(exact)}]",
        "exact_stress": "grad(G) + transpose(grad(G)) + 2*nu/(1 - 2*nu)*div(G)*identity",
    }
    conditions = [f"U = G on {fixed}", "stress @ normal = exact_stress @ normal elsewhere"]
    return pw.Problem(
        "div(stress) = div(exact_stress)", domain, conditions, unknown=unknowns, let=let, exact=exact
    )
