"""Parts from files: three STEP solids beside NGSolve, the cookbook's bracket, and the cost of more triangles.

    python benchmarks/drawn.py [parts] [bracket] [triangles]

It needs the `cad` extra, and NGSolve, which also makes the parts. Each part is heated within and cooled all round.
"""

import resource
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import trimesh

import pinnwright as pw

TOL = 3e-3
COOKBOOK = Path(__file__).parents[1] / "docs" / "cookbook"


def parts():
    from netgen import occ

    flange = occ.Cylinder((0, 0, 0), occ.Z, 3, 0.6) + occ.Cylinder((0, 0, 0), occ.Z, 1.5, 3)
    root = [edge for edge in flange.edges if abs(edge.center[2] - 0.6) < 1e-6 and 9 < edge.mass < 10]
    yield "filleted flange", flange.MakeFillet(root, 0.4) - occ.Cylinder((0, 0, -1), occ.Z, 1, 5)
    block = (
        occ.Box((0, 0, 0), (4, 3, 2))
        - occ.Sphere((2, 1.5, 2.2), 1.2)
        - occ.Cylinder((-1, 0.6, 0.5), occ.X, 0.3, 6)
    )
    yield "tilted socket", block.Rotate(occ.Axis((0, 0, 0), (1, 2, 3)), 25)
    rings = [
        occ.WorkPlane(occ.Axes((x, 0, z), occ.Z)).Circle(0, 0, r).Wire()
        for x, z, r in ((0, 0, 1.5), (0.6, 2, 0.8), (0, 4, 1.1))
    ]
    yield "lofted horn", occ.ThruSections(rings)


def by_ngsolve(shape):
    import ngsolve as ng
    from netgen.occ import OCCGeometry

    mesh = ng.Mesh(OCCGeometry(shape).GenerateMesh(maxh=0.5, parallel_meshing=False))
    mesh.Curve(4)
    space = ng.H1(mesh, order=4)
    u, v = space.TnT()
    matrix = ng.BilinearForm(ng.grad(u) * ng.grad(v) * ng.dx + u * v * ng.ds).Assemble().mat
    found = ng.GridFunction(space)
    found.vec.data = matrix.Inverse(inverse="sparsecholesky") * ng.LinearForm(v * ng.dx).Assemble().vec
    return ng.Integrate(found, mesh, order=8) / ng.Integrate(1, mesh, order=8)


def ours(path):
    started = time.perf_counter()
    problem = pw.Problem(
        "-laplace(u) = 1", f"solid('{path.name}')", "dn(u) = -u", ask={"mean": "mean(u)"}, folder=path.parent
    )
    solution = pw.solve(problem, tol=TOL, max_seconds=120)
    return solution, time.perf_counter() - started


def beside_ngsolve(folder):
    for name, shape in parts():
        shape.WriteStep(str(folder / "part.step"))
        started = time.perf_counter()
        theirs, seconds = by_ngsolve(shape), time.perf_counter() - started
        solution, own = ours(folder / "part.step")
        report = solution.report
        print(
            f"{name}: {report.verdict}, {report.answers['mean']} in {own:.1f} s;",
            f"NGSolve {theirs:.6f} in {seconds:.1f} s",
            flush=True,
        )
        if "pictures" in sys.argv:
            solution.plot().figure.savefig(f"{name}.png")


def bracket(_):
    text = COOKBOOK.with_suffix(".md").read_text(encoding="utf-8").split("# bracket.toml")[1].split("```")[0]
    report = pw.solve(pw.Problem(**tomllib.loads(text), folder=COOKBOOK)).report
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"bracket: {report.verdict} in {report.seconds:.1f} s and {memory:.2f} GB", flush=True)


def triangles(folder):
    for count in (100, 316):
        mesh = trimesh.creation.torus(2, 0.8, 2 * count, count)
        mesh.export(folder / "ring.stl")
        solution, seconds = ours(folder / "ring.stl")
        report = solution.report
        print(
            f"{len(mesh.faces):,} triangles: {report.verdict}, {report.answers['mean']},",
            f"{report.method['cells']} cells, {seconds:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    runs = {"bracket": bracket, "parts": beside_ngsolve, "triangles": triangles}
    with tempfile.TemporaryDirectory() as scratch:
        for name in [name for name in runs if name in sys.argv] or runs:
            runs[name](Path(scratch))
