"""NGSolve on the problems of parts.py. The time is geometry, mesh, assembly, solve and answers."""

import itertools

import ngsolve as ng
import numpy as np
from measure import Trace
from netgen import occ
from parts import holes_of, tol_of
from scipy.sparse import linalg

ORDERS = range(2, 13)
GRADINGS = (0, 0.5, 1, 1.5)  # layers of geometric refinement at the corners, for each order
GRADING_FACTOR = 0.2
NEWTON_STEPS, NEWTON_TOL = 20, 1e-8
LEAST_TIME_STEPS = 4  # for each order


def _rectangle(x0, x1, y0, y1):
    return occ.MoveTo(x0, y0).Rectangle(x1 - x0, y1 - y0).Face()


def _mesh(shape, size, order=1, layers=0):
    mesh = ng.Mesh(occ.OCCGeometry(shape, dim=2).GenerateMesh(maxh=size, parallel_meshing=False))
    if layers:
        mesh.RefineHP(layers, GRADING_FACTOR)
    return mesh.Curve(order) if order > 1 else mesh


def _solve(solution, integrand, load=None):
    """With static condensation. The solution comes with its boundary values."""
    space = solution.space
    form = ng.BilinearForm(integrand, symmetric=True, condense=True).Assemble()
    side = (ng.LinearForm(space) if load is None else ng.LinearForm(load)).Assemble().vec
    side.data += form.harmonic_extension_trans * side
    inverse = form.mat.Inverse(space.FreeDofs(True), inverse="sparsecholesky")
    solution.vec.data += inverse * (side - form.mat * solution.vec).Evaluate()
    solution.vec.data += form.harmonic_extension * solution.vec
    solution.vec.data += form.inner_solve * side


def holes(problem, order, layers):
    plate, circles = _rectangle(0, 1, 0, 1), holes_of(problem)
    plate.edges.Min(occ.X).name = plate.edges.Max(occ.X).name = "held"
    plate -= occ.Compound([occ.Circle((x, y), radius).Face() for x, y, radius in circles])
    mesh, k = _mesh(plate, 1, order), 1 + ng.x * ng.y
    solution = ng.GridFunction(ng.H1(mesh, order=order, dirichlet="held"))
    solution.Set(ng.x, definedon=mesh.Boundaries("held"))
    u, v = solution.space.TnT()
    _solve(solution, k * ng.grad(u) * ng.grad(v) * ng.dx)
    return ng.Integrate(k * ng.grad(solution)[0], mesh, order=2 * order), solution(mesh(0.4, 0.6))


def three_fins(problem, order, layers):
    """In millimetres, which the mesher prefers."""
    shape = _rectangle(-20, 20, 0, 4)
    for left in (-20, -0.75, 18.5):
        shape += _rectangle(left, left + 1.5, 4, 30)
    shape.edges.name, shape.edges.Min(occ.Y).name = "air", "hot"
    shape.vertices[occ.Y < 5].hpref = 1
    mesh = _mesh(shape, 10, layers=layers)
    solution = ng.GridFunction(ng.H1(mesh, order=order, dirichlet="hot"))
    solution.Set(55, definedon=mesh.Boundaries("hot"))
    u, v = solution.space.TnT()
    _solve(solution, 200 * ng.grad(u) * ng.grad(v) * ng.dx + 0.04 * u * v * ng.ds("air"))
    heat = ng.Integrate(0.04 * solution, mesh, definedon=mesh.Boundaries("air"), order=order)
    return 25 + solution(mesh(0, 30)), heat


def heat_sink(problem, order, layers):
    """In millimetres."""
    sink, chip = _rectangle(0, 58, 0, 4), _rectangle(19, 39, -1, 0)
    for fin in range(12):
        sink += _rectangle(0.5 + 5 * fin, 2.5 + 5 * fin, 4, 29)
    sink.faces.name, chip.faces.name = "sink", "chip"
    shape = occ.Glue([sink, chip])
    shape.edges[occ.Y > 0.1].name = "air"
    shape.vertices[occ.Y < 5].hpref = 1
    mesh = _mesh(shape, 10, layers=layers)
    solution, k = ng.GridFunction(ng.H1(mesh, order=order)), mesh.MaterialCF({"chip": 130}, default=200)
    u, v = solution.space.TnT()
    _solve(
        solution, k * ng.grad(u) * ng.grad(v) * ng.dx + 0.04 * u * v * ng.ds("air"), 50 * v * ng.dx("chip")
    )
    return 25 + solution(mesh(29, -1)), 25 + solution(mesh(1.5, 29))


def cylinder_flow(problem, order, layers):
    """Taylor and Hood's elements and Newton's method. The forces come from the residual."""
    channel, disc = _rectangle(0, 2.2, 0, 0.41), occ.Circle((0.2, 0.2), 0.05).Face()
    channel.edges.name, disc.edges.name, disc.edges.maxh = "wall", "disc", 0.02
    channel.edges.Min(occ.X).name, channel.edges.Max(occ.X).name = "inlet", "outlet"
    mesh = _mesh(channel - disc, 0.15, order)
    space = ng.VectorH1(mesh, order=order, dirichlet="wall|inlet|disc") * ng.H1(mesh, order=order - 1)
    (u, p), (v, q) = space.TnT()
    integrand = (
        1e-3 * ng.InnerProduct(ng.grad(u), ng.grad(v)) + ng.grad(u) * u * v - ng.div(v) * p - ng.div(u) * q
    )
    form, solution = ng.BilinearForm(integrand.Compile() * ng.dx), ng.GridFunction(space)
    solution.components[0].Set((1.2 * ng.y * (0.41 - ng.y) / 0.41**2, 0), definedon=mesh.Boundaries("inlet"))
    ng.solvers.Newton(
        form, solution, maxit=NEWTON_STEPS, maxerr=NEWTON_TOL, inverse="umfpack", printing=False
    )
    residual, forces = solution.vec.CreateVector(), []
    form.Apply(solution.vec, residual)
    for direction in ((1, 0), (0, 1)):
        test = ng.GridFunction(space)
        test.components[0].Set(direction, definedon=mesh.Boundaries("disc"))
        forces.append(-500 * ng.InnerProduct(residual, test.vec))
    pressure = solution.components[1]
    return *forces, pressure(mesh(0.15 - 1e-9, 0.2)) - pressure(mesh(0.25 + 1e-9, 0.2))


def _l_shape(order, layers):
    shape = _rectangle(-1, 1, -1, 1) - _rectangle(0, 1, 0, 1)
    shape.vertices.Nearest((0, 0, 0)).hpref = 1
    space = ng.H1(_mesh(shape, 0.5, layers=layers), order=order, dirichlet=".*")
    u, v = space.TnT()
    integrands = (ng.grad(u) * ng.grad(v), u * v)
    return space, *(ng.BilinearForm(f * ng.dx, symmetric=True).Assemble().mat for f in integrands)


def heated_l(problem, order, layers):
    """Alexander's implicit Runge-Kutta method of two stages, which factorises once."""
    space, stiffness, mass = _l_shape(order, layers)
    steps, share = LEAST_TIME_STEPS * order, 1 - np.sqrt(0.5)
    step, matrix = 0.1 / steps, mass.CreateMatrix()
    matrix.AsVector().data = mass.AsVector() + share * step * stiffness.AsVector()
    inverse, solution = matrix.Inverse(space.FreeDofs(), inverse="sparsecholesky"), ng.GridFunction(space)
    load = ng.LinearForm(space.TestFunction() * ng.dx).Assemble().vec
    for _ in range(steps):
        for weight in (1 - share, share):
            rate = (inverse * (load - stiffness * solution.vec).Evaluate()).Evaluate()
            solution.vec.data += weight * step * rate
    return solution(space.mesh(-0.1, -0.1)), ng.Integrate(solution, space.mesh, order=order)


def l_membrane(problem, order, layers):
    """ARPACK, on NGSolve's inverse."""
    space, stiffness, mass = _l_shape(order, layers)
    solver, work = (
        stiffness.Inverse(space.FreeDofs(), inverse="sparsecholesky") @ mass,
        mass.CreateRowVector(),
    )

    def apply(vector):
        work.FV().NumPy()[:] = vector
        return (solver * work).Evaluate().FV().NumPy().copy()

    inverses = linalg.eigs(
        linalg.LinearOperator((space.ndof,) * 2, apply), 4, tol=1e-9, return_eigenvectors=False
    )
    return sorted(1 / inverses.real)


SOLVES = {"nine_holes": holes, "hundred_holes": holes} | {
    solve.__name__: solve for solve in (three_fins, heat_sink, cylinder_flow, heated_l, l_membrane)
}
SMOOTH = (holes, cylinder_flow)  # these have no corner to refine


def run(problem: str, trace: Trace) -> None:
    def solve(order, layers):
        answers = SOLVES[problem](problem, order, layers)
        return lambda _: answers

    for grading in itertools.islice(GRADINGS, 1 if SOLVES[problem] in SMOOTH else None):
        trace.refine(
            solve, ({"order": order, "layers": int(grading * order)} for order in ORDERS), tol_of(problem)
        )
