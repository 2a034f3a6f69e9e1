"""The answers for each part by NGSolve, on meshes graded towards corners, or from a closed form."""

import ngsolve as ng
import numpy as np
from netgen import occ
from shapes import ATTACK, CONTRAST, WIRES, naca_0012, scattered

ng.ngsglobals.msg_level = 0


def _rectangle(x0, x1, y0, y1):
    return occ.MoveTo(x0, y0).Rectangle(x1 - x0, y1 - y0).Face()


def _mesh(shape, size, order, dim=2, layers=0):
    mesh = ng.Mesh(occ.OCCGeometry(shape, dim=dim).GenerateMesh(maxh=size))
    if layers:
        mesh.RefineHP(layers, 0.25)
    mesh.Curve(order)
    return mesh


def _solved(mesh, order, fixed, value, bilinear, linear=None):
    space = ng.H1(mesh, order=order, dirichlet=fixed)
    u, v = space.TnT()
    matrix, solution = ng.BilinearForm(bilinear(u, v)).Assemble().mat, ng.GridFunction(space)
    solution.Set(value, definedon=mesh.Boundaries(fixed))
    side = (-matrix * solution.vec).Evaluate()
    if linear:
        side += ng.LinearForm(linear(v)).Assemble().vec
    solution.vec.data += matrix.Inverse(space.FreeDofs(), inverse="sparsecholesky") * side
    return solution


def _laplace(u, v):
    return ng.grad(u) * ng.grad(v) * ng.dx


def airfoil(order):
    outline = occ.MoveTo(*naca_0012()[0])
    for point in naca_0012()[1:]:
        outline.LineTo(*point)
    wing, box = outline.Close().Face(), _rectangle(-2, 3, -2, 2)
    wing.edges.name, box.edges.name, wing.vertices.hpref = "wing", "far", 1
    mesh = _mesh(box - wing, 0.3, 1, layers=order)
    stream = mesh.BoundaryCF({"far": ng.y * np.cos(ATTACK) - ng.x * np.sin(ATTACK)}, default=0)
    u = _solved(mesh, order, "wing|far", stream, _laplace)
    lift = _solved(mesh, 1, "wing|far", mesh.BoundaryCF({"wing": 1}, default=0), _laplace)
    return {
        "above": u(mesh(0.3, 0.1)),
        "circulation": ng.Integrate(ng.grad(u) * ng.grad(lift), mesh, order=2 * order),
    }


def coil(order):
    """In millimetres, which the mesher prefers."""
    core = _rectangle(-18, 18, -18, 18) - _rectangle(-12, 12, -12, 12) - _rectangle(10, 20, -0.5, 0.5)
    core.faces.name, core.vertices.hpref, air = "core", 1, _rectangle(-50, 50, -50, 50)
    air.edges.name, air.faces.name = "far", "air"
    parts = [core]
    for x, y in WIRES:
        parts.append(occ.Circle((1e3 * x, 1e3 * y), 2).Face())
        parts[-1].faces.name = "go" if x > -0.015 else "back"
    for part in parts:
        air -= part
    mesh = _mesh(occ.Glue([air, *parts]), 3, order, layers=2 * order)
    nu, current = (
        mesh.MaterialCF({"core": 1 / 2000}, default=1),
        mesh.MaterialCF({"go": 1, "back": -1}, default=0),
    )
    u = _solved(
        mesh,
        order,
        "far",
        0,
        lambda u, v: nu * ng.grad(u) * ng.grad(v) * ng.dx,
        lambda v: 4e-7 * np.pi * current * v * ng.dx,
    )
    return {"flux": u(mesh(12, 8)) - u(mesh(18, 8)), "gap": 1e3 * ng.grad(u)(mesh(15, 0))[0]}


def screened(order):
    plate, (centres, radius) = _rectangle(0, 1, 0, 1), scattered(30, 1)
    for centre in centres:
        hole = occ.Circle(tuple(centre), radius).Face()
        hole.edges.name = "hole"
        plate -= hole
    mesh = _mesh(plate, 0.03, order)
    u = _solved(mesh, order, "hole", 1, lambda u, v: _laplace(u, v) + 400 * u * v * ng.dx)
    return {"charge": ng.Integrate(400 * u, mesh, order=2 * order), "corner": u(mesh(0, 0))}


def laminate(order):
    return {"heat": 0.2 / (0.5 + 0.5 / CONTRAST), "middle": 0.5}


def bracket(order):
    """In millimetres."""
    solid = (
        occ.Box((0, 0, 0), (40, 20, 5)) + occ.Box((0, 0, 0), (5, 20, 30)) + occ.Box((0, 8, 0), (20, 12, 15))
    )
    solid -= occ.Sphere((30, 10, 6), 4)
    solid.faces.name, solid.faces.Min(occ.X).name = "air", "hot"
    order = order // 2 + 1
    mesh, film = _mesh(solid, 1.5, order, dim=3), 200 / 50 * 1e-3
    u = _solved(
        mesh,
        order,
        "hot",
        100,
        lambda u, v: _laplace(u, v) + film * u * v * ng.ds("air"),
        lambda v: 20 * film * v * ng.ds("air"),
    )
    heat = 1e-6 * ng.Integrate(200 * (u - 20), mesh, definedon=mesh.Boundaries("air"), order=2 * order)
    return {"toe": u(mesh(40, 10, 0)), "heat": heat}
