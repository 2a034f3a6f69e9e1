"""Seeded draws of slivers, thin walls, high contrasts and nearly incompressible solids, each with a closed form.

Each is solved on cells, must end `solved`, and must have its true error within the estimate.
"""

from dataclasses import replace

import numpy as np
import pytest
from fixed_cells import HOOKE, elasticity, poisson

import pinnwright as pw
from pinnwright.adaptive import routes
from pinnwright.cells.rounds import Context

TOL = 1e-6
UNHURRIED = 600  # seconds, so that no verdict depends on the machine's speed
SQUARE = "box(x=[0, 1], y=[0, 1])"
GAPS = [10.0**-power for power in range(3, 11)]


@pytest.fixture(autouse=True)
def always_on_cells(monkeypatch):
    monkeypatch.setattr(routes, "reason_for_cells", lambda problem: "the test asks for cells")


@pytest.fixture
def tile_side_at(monkeypatch):
    """Splits the first tiles at a given x, so that a test can choose how near to a wall their sides pass."""
    first_plan = Context.first_plan

    def place(problem, x):
        side = problem.frame.to_unit(np.full((1, problem.setting.dim), x))[0, 0]

        def split_there(context):
            plan = first_plan(context)
            tree = plan.tree
            tiles = tree.tiles[(tree.lows[tree.tiles, 0] < side) & (side < tree.highs[tree.tiles, 0])]
            assert len(tiles)
            return replace(plan, tree=tree.split(tiles, 0, np.full(len(tiles), side)))

        monkeypatch.setattr(Context, "first_plan", split_there)
        return problem

    return place


def check(problem, tol=TOL):
    report = pw.solve(problem, tol=tol, max_seconds=UNHURRIED).report
    assert report.verdict == "solved", report.message
    assert "cells" in report.method
    assert report.true_error <= report.error_estimate <= tol


def generator(*numbers):
    """Seeded by a test's parameters."""
    return np.random.default_rng(np.array(numbers, float).view(np.uint32))


def uniform(rng, low, high):
    return round(float(rng.uniform(low, high)), 4)


def wave(rng):
    a, b, c = (uniform(rng, 1, 4) for _ in range(3))
    return f"exp(x/{c})*sin({a}*x + {b}*y + {c})"


def circle(rng):
    """The centre and the radius of one that lies well inside the square."""
    return uniform(rng, 0.4, 0.6), uniform(rng, 0.4, 0.6), uniform(rng, 0.15, 0.3)


def two_materials(level, contrast, rng):
    """The solution 1 + f/k, where f is zero on the interface, has a continuous value and the flux grad(f)."""
    let = {"k": f"where({level} < 0, {contrast!r}, 1)", "f": f"({level})*{wave(rng)}", "g": "1 + f/k"}
    conditions = ["u = g on x == 0 or x == 1", "k*dn(u) = dn(f) elsewhere"]
    return pw.Problem("div(k*grad(u)) = laplace(f)", SQUARE, conditions, let=let, exact="g")


@pytest.mark.parametrize("way", [-1, 1], ids=["short of it", "past it"])
@pytest.mark.parametrize("gap", GAPS)
def test_a_round_wall_that_grazes_the_side_of_a_tile(gap, way, tile_side_at):
    rng = generator(gap, way)
    x, y, radius = circle(rng)
    fixed = rng.choice(["x == 0", "x > 0"])
    problem = poisson(f"{SQUARE} - ball([{x}, {y}], {radius})", wave(rng), fixed)
    check(tile_side_at(problem, x + radius - way * gap))


@pytest.mark.parametrize("gap", GAPS)
def test_a_straight_wall_that_leaves_a_sliver_of_a_tile(gap, tile_side_at):
    rng = generator(gap)
    x, fixed = uniform(rng, 0.4, 0.7), rng.choice(["x == 0", "x > 0"])
    domain = f"{SQUARE} - box(x=[{x}, 2], y=[{uniform(rng, 0.3, 0.7)}, 2])"
    check(tile_side_at(poisson(domain, wave(rng), fixed), x - gap))


@pytest.mark.parametrize("gap", GAPS)
def test_a_slanted_wall_that_leaves_a_wedge_of_a_tile(gap):
    """The wall leans from the upright by the gap, so the tiles through its ends hold a needle."""
    rng = generator(gap)
    x, y = uniform(rng, 0.4, 0.7), uniform(rng, 0.3, 0.7)
    domain = f"polygon([[0, 0], [1, 0], [1, {y}], [{x + gap!r}, {y}], [{x}, 1], [0, 1]])"
    check(elasticity(domain, [wave(rng), wave(rng)], "x == 0"))


@pytest.mark.parametrize("way", [-1, 1], ids=["short of it", "past it"])
@pytest.mark.parametrize("gap", GAPS)
def test_a_round_interface_that_grazes_the_side_of_a_tile(gap, way, tile_side_at):
    rng = generator(gap, way)
    x, y, radius = circle(rng)
    problem = two_materials(f"(x - {x})^2 + (y - {y})^2 - {radius}^2", 10 ** uniform(rng, -3, 3), rng)
    check(tile_side_at(problem, x + radius - way * gap))


@pytest.mark.parametrize("gap", GAPS)
def test_a_straight_interface_beside_the_side_of_a_tile(gap, tile_side_at):
    rng = generator(gap)
    x = uniform(rng, 0.3, 0.7)
    check(tile_side_at(two_materials(f"x - {x}", 10 ** uniform(rng, -3, 3), rng), x + gap))


@pytest.mark.parametrize("contrast", [1e-6, 1e-3, 1e3, 1e6])
@pytest.mark.parametrize("shape", ["round", "slanted"])
def test_a_high_contrast(shape, contrast):
    rng = generator(contrast)
    x, y, radius = circle(rng)
    levels = {"round": f"(x - {x})^2 + (y - {y})^2 - {radius}^2", "slanted": f"x - {x} + {radius}*(y - {y})"}
    check(two_materials(levels[shape], contrast, rng))


@pytest.mark.parametrize("thickness", [1e-2, 1e-3, 1e-4])
def test_a_thin_tube_conducts(thickness):
    """Heat crosses the wall and also flows round it."""
    rng = generator(thickness)
    radius = uniform(rng, 0.5, 2)
    outer = radius * (1 + thickness)
    exact = f"log((x^2 + y^2)/{radius}^2)/{thickness} + {wave(rng)}"
    domain = f"ball([0, 0], {outer!r}) - ball([0, 0], {radius})"
    check(poisson(domain, exact, f"x^2 + y^2 < {radius * outer!r}"))


@pytest.mark.parametrize("thickness", [1e-2, 1e-3, 1e-4])
def test_a_thin_slanted_fin(thickness):
    """The solution varies only along the fin, so its faces and its tip pass no flux."""
    rng = generator(thickness)
    angle, m = uniform(rng, 0.2, 1.3), uniform(rng, 1, 4)
    domain = f"rotate(box(x=[0, 1], y=[0, {thickness}]), {angle}, [0, 0])"
    let = {"s": f"x*cos({angle}) + y*sin({angle})", "g": f"cosh({m}*(1 - s))"}
    conditions = ["u = g on s == 0", "dn(u) = 0 elsewhere"]
    check(pw.Problem(f"laplace(u) = {m}^2*u", domain, conditions, let=let, exact="g"))


def pressed_tube(inner, outer, nu):
    """A quarter of Lamé's tube in plane strain, with a pressure of 1 inside it."""
    amplitude = inner**2 / (outer**2 - inner**2) / 2
    let = HOOKE | {
        "U": "[u, v]",
        "nu": nu,
        "bore": f"ball([0, 0], {inner!r})",
        "stretch": f"{amplitude!r}*(1 - 2*nu + {outer!r}^2/(x^2 + y^2))",
    }
    conditions = [
        "u = 0 on x == 0",
        "stress[0][1] = 0 on x == 0",
        "v = 0 on y == 0",
        "stress[0][1] = 0 on y == 0",
        "stress @ normal = -normal on bore",
        "stress @ normal = 0 elsewhere",
    ]
    domain = f"(ball([0, 0], {outer!r}) & box(x=[0, 9], y=[0, 9])) - bore"
    exact = ["stretch*x", "stretch*y"]
    return pw.Problem("div(stress) = 0", domain, conditions, unknown=["u", "v"], let=let, exact=exact)


@pytest.mark.parametrize("thickness", [1e-1, 1e-2, 1e-3])
def test_a_thin_tube_under_pressure(thickness):
    rng = generator(thickness)
    inner = uniform(rng, 0.5, 2)
    check(pressed_tube(inner, inner * (1 + thickness), uniform(rng, 0.2, 0.4)))


@pytest.mark.parametrize("nu", [0.49, 0.499, 0.4999])
def test_a_nearly_incompressible_tube_does_not_lock(nu):
    rng = generator(nu)
    inner = uniform(rng, 0.5, 2)
    check(pressed_tube(inner, inner * uniform(rng, 1.5, 3), nu))


@pytest.mark.parametrize("fixed", ["x == 0", "x > 0"])
@pytest.mark.parametrize("nu", [0.49, 0.499, 0.4999, 0.49999])
def test_a_nearly_incompressible_plate_with_a_hole_does_not_lock(nu, fixed):
    """The displacement is a curl, plus a dilatation so small that the pressure stays of the size of the shear."""
    rng = generator(nu)
    x, y, radius = circle(rng)
    stream = wave(rng)
    exact = [f"diff({stream}, y) + (1 - 2*nu)*{wave(rng)}", f"-diff({stream}, x)"]
    check(elasticity(f"{SQUARE} - ball([{x}, {y}], {radius})", exact, fixed, nu))
