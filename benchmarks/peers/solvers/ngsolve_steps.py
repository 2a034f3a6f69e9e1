"""Meshing a solid and solving on it with NGSolve."""

import ngsolve as ng
from netgen import occ

GRADING_FACTOR = 0.25


def meshed(shape, size, order, layers=0):
    """Mesh a shape, graded in so many layers toward the edges that have `hpref`.

    It takes one thread. On one core, Netgen's four would spend two seconds waiting for each other.
    """
    ng.ngsglobals.msg_level = 0
    mesh = ng.Mesh(occ.OCCGeometry(shape).GenerateMesh(maxh=size, parallel_meshing=False))
    if layers:
        mesh.RefineHP(layers, GRADING_FACTOR)
    return mesh.Curve(order)


def solved(space, bilinear, linear):
    """With static condensation, and zero on the space's fixed boundaries."""
    form = ng.BilinearForm(bilinear, symmetric=True, condense=True).Assemble()
    side, solution = ng.LinearForm(linear).Assemble().vec, ng.GridFunction(space)
    side.data += form.harmonic_extension_trans * side
    solution.vec.data = form.mat.Inverse(space.FreeDofs(True), inverse="sparsecholesky") * side
    solution.vec.data += form.harmonic_extension * solution.vec
    solution.vec.data += form.inner_solve * side
    return solution
