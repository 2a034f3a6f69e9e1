"""scikit-fem with quartic triangles on structured meshes. The time is mesh, assembly and solve."""

import numpy as np
import skfem
from cases import CASES, HOLE_CENTRE, HOLE_RADIUS
from measure import Solution, Trace

CELLS = (3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 18, 20, 22, 24, 28, 32, 36, 40, 48, 56, 64)  # along a unit length
CORNER_GRADINGS = (4, 5)  # the distance to the corner is raised to this power
PROBE_POINTS = 100  # at a time: the search for their cells can take points x cells of memory


def ring(cells: int) -> skfem.MeshTri:
    """Rays from the hole to the square. The hole is a polygon with exact data, which spares curved cells."""
    around, layers = 8 * cells, cells + 1
    edge = np.linspace(-1, 1, 2 * cells, endpoint=False)
    outer = np.concatenate([(1 + 1j * edge) * 1j**turn for turn in range(4)])
    centre = complex(*HOLE_CENTRE)
    inner = centre + HOLE_RADIUS * np.exp(1j * np.angle(outer - centre))
    nodes = np.linspace(inner, outer, layers).ravel()
    index = np.arange(layers * around).reshape(layers, around)
    following = np.roll(index, -1, axis=1)
    a, b, c, d = (part.ravel() for part in (index[:-1], index[1:], following[1:], following[:-1]))
    return skfem.MeshTri(np.array([nodes.real, nodes.imag]), np.hstack([[a, b, c], [a, c, d]]))


def graded_corner(cells: int, grading: int) -> skfem.MeshTri:
    """Three mirrored quadrants, so that every diagonal points at the corner, shrunk towards it."""
    quadrant = skfem.MeshTri.init_tensor(*[np.linspace(0, 1, cells + 1)] * 2)
    left = [skfem.MeshTri(quadrant.p * [[-1], [sign]] + 0.0, quadrant.t) for sign in (1, -1)]
    mesh = quadrant + left[0] + left[1]
    return skfem.MeshTri(mesh.p * abs(mesh.p).max(axis=0) ** (grading - 1), mesh.t)


def run(problem: str, trace: Trace) -> None:
    case = CASES[problem]
    exact, source = case.function(case.exact), case.function(case.source)
    terms = {axes: case.function(coefficient) for axes, coefficient in case.weak_terms().items()}

    def solve(cells: int, grading: int) -> Solution:
        if problem == "holed":
            mesh = ring(cells)
        elif problem == "corner":
            mesh = graded_corner(cells, grading)
        else:
            mesh = skfem.MeshTri.init_tensor(*[np.linspace(0, 1, cells + 1)] * 2)
        basis = skfem.Basis(mesh, skfem.ElementTriP4())
        x = np.asarray(basis.global_coordinates())
        coefficients, load = {axes: term(x) for axes, term in terms.items()}, -source(x)

        def form(u, v, _):
            return sum(
                value * (u if i is None else u.grad[i]) * (v if j is None else v.grad[j])
                for (i, j), value in coefficients.items()
            )

        matrix = skfem.BilinearForm(form).assemble(basis)
        vector = skfem.LinearForm(lambda v, _: load * v).assemble(basis)
        fixed, u = basis.get_dofs().all(), basis.zeros()
        u[fixed] = exact(basis.doflocs[:, fixed])
        u = skfem.solve(*skfem.condense(matrix, vector, x=u, D=fixed), permc_spec="MMD_AT_PLUS_A")
        return lambda points: np.concatenate(
            [basis.probes(part.T) @ u for part in np.array_split(points, len(points) // PROBE_POINTS)]
        )

    for grading in CORNER_GRADINGS if problem == "corner" else (1,):
        trace.refine(solve, ({"cells": cells, "grading": grading} for cells in CELLS))
