"""NGSolve on the solids of parts.py. The time is geometry, mesh, assembly, solve and answers."""

import itertools

import ngsolve as ng
import numpy as np
from measure import Trace
from netgen import occ
from parts import tol_of

from solvers.ngsolve_steps import meshed, solved

ORDERS = range(2, 8)
SIZES = (1, 0.5)  # of the elements, as shares of a size that suits each part
LAYERS = (0, 1, 2, 3)  # of geometric refinement at the singular edges
YOUNG, POISSON = 210e3, 0.3


def _stress(displacement):
    strain = ng.Sym(ng.Grad(displacement))
    return YOUNG / (1 + POISSON) * (strain + POISSON / (1 - 2 * POISSON) * ng.Trace(strain) * ng.Id(3))


def _bent(mesh, order, traction):
    space = ng.VectorH1(mesh, order=order, dirichlet="held")
    u, v = space.TnT()
    energy = ng.InnerProduct(_stress(u), ng.Sym(ng.Grad(v))).Compile()
    return solved(space, energy * ng.dx, ng.CF(traction) * v * ng.ds("loaded"))


def angle(size, order, layers):
    shape = occ.Box((0, 0, 0), (60, 40, 8)) + occ.Box((0, 0, 0), (8, 40, 50))
    shape -= occ.Cylinder((40, 20, -1), occ.Z, r=7, h=10)
    shape.faces.Min(occ.X).name, shape.faces.Max(occ.X).name = "held", "loaded"
    shape.edges.Nearest((8, 20, 8)).hpref = shape.edges.Nearest((0, 20, 0)).hpref = 1
    mesh = meshed(shape, 16 * size, order, layers)
    return (_bent(mesh, order, (0, 0, -3))(mesh(60, 20, 4))[2],)


def bracket(size, order, layers):
    fillet = occ.Box((6, 6, 0), (12, 12, 40)) - occ.Cylinder((12, 12, -1), occ.Z, r=6, h=42)
    shape = occ.Box((0, 0, 0), (60, 6, 40)) + occ.Box((0, 0, 0), (6, 50, 40)) + fillet
    for height in (10, 30):
        bolt = occ.Cylinder((-1, 38, height), occ.X, r=3.3, h=8)
        bolt.faces.name = "held"
        shape -= bolt
    shape -= occ.Cylinder((45, -1, 20), occ.Y, r=5, h=8)
    shape.faces.Max(occ.X).name = "loaded"
    for edge in shape.faces["held"].edges:
        edge.hpref = float(abs(edge.center.x - 3) > 1)  # the rims, and not the seams
    mesh = meshed(shape, 16 * size, order, layers)
    moved = _bent(mesh, order, (0, -500 / 240, 0))
    deviator = ng.Deviator(_stress(moved))
    return moved(mesh(60, 3, 20))[1], ng.sqrt(1.5 * ng.InnerProduct(deviator, deviator))(mesh(20, 6, 20))


def muffler(size, order, layers):
    """In millimetres, which the mesher prefers."""
    pipes = ((-100, 0, 0), 25, 100), ((0, 0, 0), 75, 300), ((300, 35, 0), 25, 100)
    inlet, chamber, outlet = (occ.Cylinder(start, occ.X, r=r, h=length) for start, r, length in pipes)
    shape = inlet + chamber + outlet
    shape.faces.Min(occ.X).name, shape.faces.Max(occ.X).name = "inlet", "outlet"
    for edge in shape.edges:
        edge.hpref = float(abs(edge.mass - 50 * np.pi) < 1 and -1 < edge.center.x < 301)
    mesh, k = meshed(shape, 80 * size, order, layers), 2 * np.pi * 0.8 / 343
    space = ng.H1(mesh, order=order, complex=True)
    u, v = space.TnT()
    bilinear = (ng.grad(u) * ng.grad(v) - k**2 * u * v) * ng.dx + 1j * k * u * v * ng.ds("inlet|outlet")
    pressure = solved(space, bilinear, 2j * k * v * ng.ds("inlet"))
    power = ng.Integrate(ng.Norm(pressure) ** 2, mesh, definedon=mesh.Boundaries("outlet"), order=2 * order)
    return (-10 * np.log10(power / (np.pi * 25**2)),)


def fichera(size, order, layers):
    shape = occ.Box((-1, -1, -1), (1, 1, 1)) - occ.Box((0, 0, 0), (1, 1, 1))
    for middle in np.eye(3) / 2:
        shape.edges.Nearest(tuple(middle)).hpref = 1
    shape.vertices.Nearest((0, 0, 0)).hpref = 1
    mesh = meshed(shape, size, order, layers)
    space = ng.H1(mesh, order=order, dirichlet=".*")
    u, v = space.TnT()
    solution = solved(space, ng.grad(u) * ng.grad(v) * ng.dx, v * ng.dx)
    return ng.Integrate(solution, mesh, order=order), solution(mesh(-0.3, -0.3, -0.3))


def sink3d(size, order, layers):
    """In millimetres."""
    shape = occ.Box((-20, -20, 0), (20, 20, 4))
    for left in (-20, -1, 18):
        shape += occ.Box((left, -20, 4), (left + 2, 20, 30))
    shape.faces.name, shape.faces.Min(occ.Z).name = "air", "base"
    chip = occ.MoveTo(-5, -5).Rectangle(10, 10).Face()
    chip.name = "chip"
    shape = occ.Glue([chip, shape])
    shape.faces.Nearest((0, 0, 0)).name = "chip"
    for x in (-18, -1, 1, 18):
        shape.edges.Nearest((x, 0, 4)).hpref = 1
    mesh = meshed(shape, 20 * size, order, layers)
    space = ng.H1(mesh, order=order)
    u, v = space.TnT()
    bilinear = 0.2 * ng.grad(u) * ng.grad(v) * ng.dx + 4e-5 * u * v * ng.ds("air")
    rise = solved(space, bilinear, 0.1 * v * ng.ds("chip"))
    return 25 + rise(mesh(0, 0, 0)), ng.Integrate(
        4e-5 * rise, mesh, definedon=mesh.Boundaries("air"), order=order
    )


SOLVES = {solve.__name__: solve for solve in (angle, bracket, muffler, fichera, sink3d)}


def run(problem: str, trace: Trace) -> None:
    def solve(**resolution):
        answers = SOLVES[problem](**resolution)
        return lambda _: answers

    for size, layers in itertools.product(SIZES, LAYERS):
        trace.refine(
            solve, ({"size": size, "order": order, "layers": layers} for order in ORDERS), tol_of(problem)
        )
