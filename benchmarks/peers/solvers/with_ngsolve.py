"""NGSolve at high order on coarse meshes, with static condensation. The time is mesh, assembly and solve."""

import itertools

import ngsolve as ng
import numpy as np
from cases import CASES, CORNER_VERTICES, HOLE_CENTRE, HOLE_RADIUS
from measure import Solution, Trace
from netgen.geom2d import SplineGeometry
from ngsolve.meshes import MakeStructured2DMesh, MakeStructured3DMesh

from solvers import ngsolve_parts, ngsolve_solids

ORDERS = range(2, 17)
CELLS = (1, 2, 3)  # along a unit length
CORNER_LEVELS = (6, 8, 10)  # of geometric refinement
CORNER_FACTOR = 0.2  # between levels; near the best for a point singularity, (sqrt(2) - 1)^2


def make_mesh(problem: str, cells: int, order: int, levels: int) -> ng.Mesh:
    if problem == "smooth3d":
        return MakeStructured3DMesh(hexes=True, nx=cells)
    if problem not in ("holed", "corner"):
        return MakeStructured2DMesh(quads=True, nx=cells, ny=cells)
    outline = SplineGeometry()
    if problem == "holed":
        outline.AddRectangle((-1, -1), (1, 1))
        outline.AddCircle(HOLE_CENTRE, HOLE_RADIUS, leftdomain=0, rightdomain=1)
    else:
        vertices = [outline.AppendPoint(*vertex, hpref=vertex == (0, 0)) for vertex in CORNER_VERTICES]
        for start, end in itertools.pairwise([*vertices, vertices[0]]):
            outline.Append(["line", start, end])
    mesh = ng.Mesh(outline.GenerateMesh(maxh=1 / cells))
    if problem == "holed":
        mesh.Curve(order)
    else:
        mesh.RefineHP(levels, CORNER_FACTOR)
    return mesh


def run(problem: str, trace: Trace) -> None:
    ng.SetNumThreads(1)
    ng.SetHeapSize(200_000_000)  # one element of the highest order in three dimensions
    if problem not in CASES:
        (ngsolve_solids if problem in ngsolve_solids.SOLVES else ngsolve_parts).run(problem, trace)
        return
    case = CASES[problem]
    coordinates = (ng.x, ng.y, ng.z)[: case.dim]
    exact, source = (ng.CF(case.function(f, ng)(coordinates)).Compile() for f in (case.exact, case.source))
    terms = {axes: case.function(term, ng)(coordinates) for axes, term in case.weak_terms().items()}
    symmetric = all(i == j for i, j in terms)  # then the form is a * grad(u) . grad(v)

    def solve(cells: int, order: int, levels: int) -> Solution:
        mesh = make_mesh(problem, cells, order, levels)
        space = ng.H1(mesh, order=order, dirichlet=".*")
        u, v = space.TnT()
        du, dv = ng.grad(u), ng.grad(v)
        if symmetric:
            integrand = terms[0, 0] * du * dv
        else:
            parts = [
                a * (u if i is None else du[i]) * (v if j is None else dv[j]) for (i, j), a in terms.items()
            ]
            integrand = sum(parts[1:], parts[0]).Compile()
        form = ng.BilinearForm(integrand * ng.dx, symmetric=symmetric, condense=True).Assemble()
        load = ng.LinearForm(space)
        if not case.homogeneous:
            load += -source * v * ng.dx
        residual = load.Assemble().vec
        solution = ng.GridFunction(space)
        solution.Set(exact, ng.BND)
        inverse = form.mat.Inverse(space.FreeDofs(True), inverse="sparsecholesky" if symmetric else "umfpack")
        residual.data += form.harmonic_extension_trans * residual
        solution.vec.data += inverse * (residual - form.mat * solution.vec).Evaluate()
        solution.vec.data += form.harmonic_extension * solution.vec
        solution.vec.data += form.inner_solve * residual

        def values(points: np.ndarray) -> np.ndarray:
            located = mesh(*np.ascontiguousarray(points.T))
            found = located["nr"] >= 0  # a coarse hole can cover a test point, which then counts as exact
            result = case.column(case.exact)(points)
            result[found] = solution(located[found])
            return result

        return values

    for cells, levels in itertools.product(CELLS, CORNER_LEVELS if problem == "corner" else (0,)):
        trace.refine(solve, ({"cells": cells, "order": order, "levels": levels} for order in ORDERS))
