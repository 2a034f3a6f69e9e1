"""The right answers for solids.py. Each reference is the name of its source, and each answer with its error."""

import math
from functools import partial

YOUNG, POISSON = 210e3, 0.3
ORDERS = 4, 5  # of NGSolve's elements. The error of the higher is taken from the change
# At a clamped or re-entrant edge the error falls slowly with the order, and may be this many times the last change.
SLOW = 3.0


def recorded(**answers):
    return "recorded", answers


def closed_form(**answers):
    return "closed form", {key: (value, 1e-13 * abs(value)) for key, value in answers.items()}


def by_ngsolve(solve):
    coarse, fine = map(solve, ORDERS)
    return "NGSolve", {key: (value, SLOW * abs(value - coarse[key])) for key, value in fine.items()}


def sphere():
    """Lamé's solution, on the surface of the cavity."""
    inner, outer, pressure = 30, 50, 100
    mean, ratio = pressure * inner**3 / (outer**3 - inner**3), (outer / inner) ** 3 / 2
    swelling = mean * inner / YOUNG * (1 - 2 * POISSON + (1 + POISSON) * ratio)
    area = math.pi * inner**2 / 2
    return closed_form(swelling=swelling, hoop_stress=mean * (1 + ratio), work=pressure * swelling * area)


def can():
    """Odd quarter waves along it, and the lowest mode across it, which has two directions."""
    from scipy.special import jnp_zeros

    quarter, across = math.pi / 2 / 0.3, jnp_zeros(1, 1)[0] / 0.1
    waves = quarter, 3 * quarter, math.hypot(quarter, across), math.hypot(quarter, across)
    names = "first", "second", "third", "fourth"
    return closed_form(**{name: 343 * k / (2 * math.pi) for name, k in zip(names, waves, strict=True)})


def _cooled(mesh, order, water, air):
    """The temperature of steel between water at 90 and air at 20, with those film coefficients; and the heat."""
    import ngsolve as ng
    from peers.solvers.ngsolve_steps import solved

    space = ng.H1(mesh, order=order, dirichlet="cold")
    u, v = space.TnT()
    films = water * u * v * ng.ds("water") + air * u * v * ng.ds("air")
    rise = solved(space, 0.016 * ng.grad(u) * ng.grad(v) * ng.dx + films, water * 70 * v * ng.ds("water"))
    return 20 + rise, ng.Integrate(water * (70 - rise) * ng.ds("water", bonus_intorder=2 * order), mesh)


def wedge(order):
    from netgen import occ
    from peers.solvers.ngsolve_steps import meshed

    section = occ.MoveTo(0, 0).LineTo(60, 8).LineTo(60, 14).LineTo(0, 30).Close().Face()
    fin = occ.Prism(section, occ.Vec(0, 0, 30))
    pipe = occ.Cylinder(occ.Pnt(14, 12, -10), occ.Dir(12, 4, 50), r=5, h=math.hypot(12, 4, 50))
    fin.faces.name, pipe.faces.name = "air", "water"
    mesh = meshed(fin - pipe, 4, order)
    temperature, heat = _cooled(mesh, order, water=0.005, air=0.0002)
    return {"tip": temperature(mesh(60, 11, 15)), "heat": heat}


def tee(order):
    from netgen import occ
    from peers.solvers.ngsolve_steps import meshed

    steel = occ.Cylinder((-40, 0, 0), occ.X, r=20, h=80) + occ.Cylinder((0, 0, 0), occ.Z, r=13, h=45)
    water = occ.Cylinder((-41, 0, 0), occ.X, r=15, h=82) + occ.Cylinder((0, 0, 0), occ.Z, r=9, h=46)
    steel.faces.name, water.faces.name = "air", "water"
    steel.faces.Max(occ.Z).name = "cold"
    shape = steel - water
    shape.edges[occ.Z > 10].maxh = 1.5  # where the pipes meet, and the cold end
    mesh = meshed(shape, 6, order)
    temperature, heat = _cooled(mesh, order, water=0.002, air=0.00005)
    return {"crotch": temperature(mesh(12, 0, 19)), "heat": heat}


def tilted_plate(order):
    """Solved along the plate's own axes, with the load and the answers turned."""
    import ngsolve as ng
    from netgen import occ
    from peers.solvers.ngsolve_steps import meshed, solved

    shape = occ.Box((0, 0, 0), (60, 30, 6)) - occ.Cylinder((25, 15, -1), occ.Z, r=7, h=8)
    shape.faces.Min(occ.X).name, shape.faces.Max(occ.X).name = "clamped", "loaded"
    shape.faces.Min(occ.X).edges.hpref = 1
    mesh = meshed(shape, 6, order, layers=3)
    space = ng.VectorH1(mesh, order=order, dirichlet="clamped")
    u, v = space.TnT()
    strains = ng.InnerProduct(ng.Sym(ng.Grad(u)), ng.Sym(ng.Grad(v)))
    energy = YOUNG / (1 + POISSON) * (strains + POISSON / (1 - 2 * POISSON) * ng.div(u) * ng.div(v))
    up, sideways = ng.CF((-math.sin(math.pi / 6), 0, math.cos(math.pi / 6))), ng.CF((0, 1, 0))
    moved = solved(space, energy.Compile() * ng.dx, (sideways - 2 * up) * v * ng.ds("loaded"))
    end = ng.ds("loaded", bonus_intorder=order)
    return {
        key: ng.Integrate(moved * way * end, mesh) / 180 for key, way in (("sag", up), ("sway", sideways))
    }


# The recorded values were computed once, and not by pinnwright.
REFERENCES = {
    "core": partial(recorded, gap=(1.29288, 5e-5), limb=(1.80576, 2e-5)),
    "sphere": sphere,
    "wedge": partial(by_ngsolve, wedge),
    "tilted_plate": partial(by_ngsolve, tilted_plate),
    "tee": partial(by_ngsolve, tee),
    "can": can,
}
