"""References by NGSolve's finite elements, called as those of spectral.py are. A point outside the domain gets NaN."""

import itertools
import math

import ngsolve as ng
import numpy as np
from netgen import occ
from ngsolve import cos, exp, pi, sin, x, y, z
from spectral import STAGES

ng.ngsglobals.msg_level = 0
VISCOSITY = 0.01
# The weights of the new and the earlier states in a rate, and of the earlier ones in an extrapolation, by order.
BACKWARD_DIFFERENCES = {1: ((1, -1), (1,)), 2: ((1.5, -2, 0.5), (2, -1))}


def _order(fineness):
    return int(2 + 2 * fineness)


def _rectangle(x0, x1, y0, y1):
    shape = occ.MoveTo(x0, y0).Rectangle(x1 - x0, y1 - y0).Face()
    shape.edges.name = "wall"
    return shape


def _discs(name, circles):
    shape = occ.Compound([occ.Circle(circle[:2], circle[2]).Face() for circle in circles])
    shape.edges.name = name
    return shape


def _mesh(shape, size, fineness, dim=2, layers=0):
    mesh = ng.Mesh(occ.OCCGeometry(shape, dim=dim).GenerateMesh(maxh=size))
    if layers:
        mesh.RefineHP(int(layers * fineness), 0.25)
    return mesh.Curve(_order(fineness))


def _read(function, mesh, points):
    located = mesh(*np.ascontiguousarray(points[:, : mesh.dim].T))
    values, inside = np.full(len(points), np.nan), located["nr"] >= 0
    values[inside] = function(located[inside])[:, 0]
    return values


def _steady(space, bilinear, linear, points, given=None):
    solution = ng.GridFunction(space)
    if given:
        solution.Set(space.mesh.BoundaryCF(given), ng.BND)
    matrix = ng.BilinearForm(bilinear, symmetric=True).Assemble().mat
    residual = (ng.LinearForm(linear).Assemble().vec - matrix * solution.vec).Evaluate()
    solution.vec.data += matrix.Inverse(space.FreeDofs(), inverse="sparsecholesky") * residual
    return _read(solution, space.mesh, points)


def _marched(space, mass, stiffness, load, end, steps, points, hold=None):
    """From rest, by backward differences of order two. `load(time, extrapolated state)` is taken explicitly."""
    step, found = end / STAGES / steps, np.zeros(len(points))
    masses = ng.BilinearForm(mass).Assemble().mat
    solution = ng.GridFunction(space)
    history = [solution.vec.CreateVector(copy=True)] * 2
    history[0][:] = 0
    for count in range(1, STAGES * steps + 1):
        if count in BACKWARD_DIFFERENCES:
            rate, ahead = BACKWARD_DIFFERENCES[count]
            matrix = ng.BilinearForm(rate[0] / step * mass + stiffness).Assemble().mat
            inverse = matrix.Inverse(space.FreeDofs(), inverse="umfpack")
        states = [state.FV().NumPy() for state in history]
        solution.vec.FV().NumPy()[:] = sum(map(np.multiply, ahead, states))
        earlier = solution.vec.CreateVector()
        earlier.FV().NumPy()[:] = sum(map(np.multiply, rate[1:], states)) / step
        side = (load(count * step, solution.vec) - masses * earlier).Evaluate()
        if hold:
            hold(count * step, solution)
        solution.vec.data += inverse * (side - matrix * solution.vec).Evaluate()
        history = [(1.0 * solution.vec).Evaluate(), history[0]]
        if count % steps == 0:
            now = np.rint(points[:, -1] / end * STAGES) == count // steps
            found[now] = _read(solution.components[0] if hold else solution, space.mesh, points[now])
    return found


def poisson_holes(points, fineness):
    holes = _discs("hole", itertools.product((-0.3, 0.3), (-0.3, 0.3), (0.1,)))
    mesh = _mesh(_rectangle(-0.5, 0.5, -0.5, 0.5) - holes, 0.05, fineness)
    space = ng.H1(mesh, order=_order(fineness), dirichlet=".*")
    u, v = space.TnT()
    return _steady(space, ng.grad(u) * ng.grad(v) * ng.dx, 1e-300 * v * ng.dx, points, {"wall": 1})


def poisson_screened(points, fineness):
    holes = _discs("hole", [(0.5, 0.5, 0.2), (0.4, -0.4, 0.4), (-0.2, -0.7, 0.1), (-0.6, 0.5, 0.3)])
    mesh = _mesh(_rectangle(-1, 1, -1, 1) - holes, 0.06, fineness)
    space = ng.H1(mesh, order=_order(fineness), dirichlet=".*")
    u, v = space.TnT()
    source = 10 * (17 + x**2 + y**2) * sin(pi * x) * sin(4 * pi * y)
    bilinear = (ng.grad(u) * ng.grad(v) + 64 * u * v) * ng.dx
    return _steady(space, bilinear, source * v * ng.dx, points, {"wall": 0.2, "hole": 1})


def poisson3d(points, fineness):
    layers = [occ.Box((0, 0, low), (1, 1, low + 0.5)) for low in (0, 0.5)]
    for *centre, radius in (
        (0.4, 0.3, 0.6, 0.2),
        (0.6, 0.7, 0.6, 0.2),
        (0.2, 0.8, 0.7, 0.1),
        (0.6, 0.2, 0.3, 0.1),
    ):
        layers = [layer - occ.Sphere(tuple(centre), radius) for layer in layers]
    space = ng.H1(_mesh(occ.Glue(layers), 0.15, fineness, dim=3), order=_order(fineness))
    u, v = space.TnT()
    a, b, c, r2 = sin(pi * x), sin(10 * pi * y), sin(5 * pi * z), x**2 + y**2 + z**2
    source = 20 * exp(a + b + c) * (r2 - 1) / (r2 + 1) + 100 * a * b * c
    bilinear = (ng.grad(u) * ng.grad(v) + ng.IfPos(z - 0.5, 100, 64) * u * v) * ng.dx
    return _steady(space, bilinear, source * v * ng.dx(bonus_intorder=6), points)


def poisson_blocks(points, fineness):
    corners = range(-10, 10, 4)
    shape = occ.Glue([_rectangle(i, i + 4, j, j + 4) for i, j in itertools.product(corners, corners)])
    shape.vertices.hpref = 1
    space = ng.H1(_mesh(shape, 2, fineness, layers=4), order=_order(fineness))
    u, v = space.TnT()
    i, j = (ng.floor((along + 10) / 4 * (1 - 1e-14)) for along in (x, y))
    a = exp(sin(7 * i + 3 * j * j))
    source = cos(5 * i * i + j) + sin(i + 11 * j) * sin(pi * (x + 10) / 4) * sin(pi * (y + 10) / 4)
    outside = ng.IfPos((100 - 1e-9 - x * x) * (100 - 1e-9 - y * y), 0, 1)
    bilinear = a * ng.grad(u) * ng.grad(v) * ng.dx + outside * a * u * v * ng.ds(skeleton=True)
    return _steady(space, bilinear, source * v * ng.dx, points)


def heat_varying(points, fineness):
    space = ng.H1(_mesh(_rectangle(0, 1, 0, 1), 0.08, fineness), order=_order(fineness), dirichlet=".*")
    u, v = space.TnT()
    a = exp(0.6 * sin(4 * x + 3 * y) + 0.3 * cos(9 * x - 5 * y) + 0.1 * sin(7 * x + 16 * y))
    source = ng.LinearForm(200 * sin(pi * x) * sin(5 * pi * y) * v * ng.dx).Assemble().vec
    forms = u * v * ng.dx, a * ng.grad(u) * ng.grad(v) * ng.dx
    return _marched(space, *forms, lambda t, _: math.sin(pi * t) * source, 5, int(40 * fineness), points)


def heat_exchanger(points, fineness):
    centres = [*itertools.product((-4, 4), (-9, -3, 3, 9)), (0, -6), (0, 0), (0, 6)]
    large = _discs("large", [(*centre, 1) for centre in centres])
    small = _discs("small", itertools.product((-3.2, 3.2), (-6, 0, 6), (0.4,)))
    mesh = _mesh(_rectangle(-8, 8, -12, 12) - large - small, 0.8, fineness)
    space = ng.H1(mesh, order=_order(fineness))
    u, v = space.TnT()
    source = ng.LinearForm(mesh.BoundaryCF({"large": 5, "small": 1, "wall": 0.1}) * v * ng.ds).Assemble().vec
    forms = u * v * ng.dx, ng.grad(u) * ng.grad(v) * ng.dx + u * v * ng.ds
    return _marched(space, *forms, lambda *_: source, 3, int(30 * fineness), points)


def _flow(mesh, fineness):
    """Taylor and Hood's space, and the forms of inertia, of Stokes's equations and of convection."""
    order = _order(fineness)
    space = ng.VectorH1(mesh, order=order, dirichlet="wall|inlet") * ng.H1(mesh, order=order - 1)
    (u, p), (v, q) = space.TnT()
    # The last term fixes the level of a closed flow's pressure.
    stokes = (
        VISCOSITY * ng.InnerProduct(ng.grad(u), ng.grad(v)) - ng.div(v) * p - ng.div(u) * q - 1e-10 * p * q
    )
    return space, u * v * ng.dx, stokes * ng.dx, (ng.grad(u) * u * v).Compile() * ng.dx


def _steady_flow(mesh, inflow, points, fineness):
    space, _, stokes, convection = _flow(mesh, fineness)
    solution = ng.GridFunction(space)
    solution.components[0].Set((inflow, 0), definedon=mesh.Boundaries("inlet"))
    for equations in (stokes, stokes + convection):
        ng.solvers.Newton(
            ng.BilinearForm(equations), solution, maxerr=1e-8, inverse="umfpack", printing=False
        )
    return _read(solution.components[0], mesh, points)


def cavity(points, fineness):
    shape = _rectangle(0, 1, 0, 1)
    shape.edges.Max(occ.Y).name, shape.vertices.hpref = "inlet", 1
    return _steady_flow(_mesh(shape, 0.1, fineness, layers=2), 4 * x * (1 - x), points, fineness)


def _opened(shape):
    shape.edges.Min(occ.X).name, shape.edges.Max(occ.X).name, shape.vertices.hpref = "inlet", "outlet", 1
    return shape


def step(points, fineness):
    shape = _opened(_rectangle(0, 4, 0, 2) - _rectangle(0, 2, 1, 2))
    return _steady_flow(_mesh(shape, 0.2, fineness, layers=3), 4 * y * (1 - y), points, fineness)


def channel(points, fineness):
    mesh = _mesh(_opened(_rectangle(0, 2, 0, 1)), 0.1, fineness)
    space, inertia, stokes, convection = _flow(mesh, fineness)
    convected = ng.BilinearForm(convection, nonassemble=True).mat
    force = ng.LinearForm(-sin(pi * x) * sin(pi * y) * space.TestFunction()[0][1] * ng.dx).Assemble().vec

    def load(time, state):
        return math.sin(pi * time) * force - convected * state

    def hold(time, solution):
        pulse = sum(math.sin(pi * time * rate) for rate in (1, 3, 5))
        solution.components[0].Set((pulse * sin(pi * y), 0), definedon=mesh.Boundaries("inlet"))

    return _marched(space, inertia, stokes, load, 5, int(125 * fineness), points, hold)
