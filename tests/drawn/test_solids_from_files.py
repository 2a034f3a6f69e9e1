"""Surfaces of triangles, against trimesh's own volumes and areas, and against harmonic functions."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import trimesh
import vtk
from matplotlib.figure import Figure

import pinnwright as pw
from pinnwright.geometry import faceted
from pinnwright.geometry.triangles import Triangles

HARMONIC = "exp(x/2)*cos(y/2) + z"
BRACKET = Path(__file__).parents[2] / "docs" / "cookbook" / "bracket.step"
TURN = trimesh.transformations.rotation_matrix(0.6, [1, 2, 3])


def block(shift=(0, 0, 0)):
    return trimesh.creation.box([2, 1, 1]).apply_translation(shift)


def solved(folder, mesh, name="part.stl", domain="solid('{}')", tol=1e-3, **options):
    mesh.export(folder / name, **options)
    ask = {"size": "integral(1)", "area": "boundary_integral(1)"}
    problem = pw.Problem(
        "laplace(u) = 0", domain.format(name), f"u = {HARMONIC}", exact=HARMONIC, ask=ask, folder=folder
    )
    solution = pw.solve(problem, tol=tol)
    assert (
        solution.report.verdict == "solved" and solution.report.true_error <= solution.report.error_estimate
    )
    return solution


def measures(solution):
    return [answer.value for answer in solution.report.answers.values()]


@pytest.mark.parametrize("seed", range(8))
def test_the_rules_in_a_box_obey_the_divergence_theorem(seed):
    """Over eight boxes that hold a tetrahedron, for a polynomial of degree five."""
    rng = np.random.default_rng(seed)
    surface = Triangles(trimesh.convex.convex_hull(rng.uniform(-1, 1, (4, 3))).triangles)
    middle, inside, through = rng.uniform(-0.2, 0.2, 3), 0.0, 0.0
    for corner in 2 * np.array(list(np.ndindex(2, 2, 2))) - 1.0:
        low, high = np.sort([middle, corner], axis=0)
        points, weights = faceted.volume_rule(low, high, [surface], 5)
        inside += (weights * (surface.values(points) < 0)) @ (3 * points[:, 0] ** 2 * points[:, 1] ** 2 + 1)
        (points, weights), normals = faceted.surface_rule(low, high, surface, [], 5)
        through += weights * normals[:, 0] @ (points[:, 0] ** 3 * points[:, 1] ** 2 + points[:, 0])
    assert inside == pytest.approx(through, rel=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.stl", {}), ("b.STL", {"file_type": "stl_ascii"}), ("c.obj", {}), ("d.ply", {})],
)
def test_each_format(tmp_path, name, options):
    found = solved(tmp_path, block().apply_transform(TURN), name, **options)
    assert measures(found) == pytest.approx([2, 10], rel=1e-5)


def test_flipped_repeated_and_degenerate_triangles(tmp_path):
    mesh = block().apply_transform(TURN)
    faces = np.vstack([mesh.faces[:5, ::-1], mesh.faces[5:], mesh.faces[7], [0, 0, 1]])
    assert measures(solved(tmp_path, trimesh.Trimesh(mesh.vertices, faces, process=False))) == pytest.approx(
        [2, 10], rel=1e-5
    )


@pytest.mark.parametrize(("shift", "area"), [((3, 0.3, 0), 20), ((2, 0, 0), 18)])
def test_two_bodies_apart_or_face_to_face(tmp_path, shift, area):
    assert measures(solved(tmp_path, block() + block(shift))) == pytest.approx([4, area], rel=1e-5)


def test_cells_do_not_refine_at_each_facet(tmp_path):
    mesh = trimesh.creation.icosphere(4)
    solution = solved(tmp_path, mesh)
    assert solution.report.method["cells"] < 100
    for found, truth in zip(solution.report.answers.values(), (mesh.volume, mesh.area), strict=True):
        assert abs(found.value - truth) <= found.error + 1e-6 * truth < 1e-2 * truth


def test_no_cell_joins_the_two_sides_of_a_narrow_gap(tmp_path):
    """Each block is held by its own wall alone, so the one with the source is the warmer by a known amount."""
    mesh = (block() + block([0, 1.05, 0])).apply_transform(
        trimesh.transformations.rotation_matrix(0.3, [0, 0, 1])
    )
    mesh.export(tmp_path / "part.stl")
    conditions = [
        "u = 0 on z == -0.5",
        "dn(u) = where(y*cos(0.3) - x*sin(0.3) < 0.525, 1, 0) on z == 0.5",
        "dn(u) = 0 elsewhere",
    ]
    solution = pw.solve(
        pw.Problem("laplace(u) = 0", "solid('part.stl')", conditions, folder=tmp_path), tol=1e-3
    )
    assert solution([[0, 0.45, 0.5], [0, 0.65, 0.5]]) == pytest.approx([1, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("domain", "size"),
    [
        ("rotate(solid('{}', scale=0.5), 0.4, [0, 0, 0], [1, 1, 0])", 0.25),
        ("rotate(solid('{}'), 0.4) - cylinder([0, 0, -1], [0, 0, 1], 0.3)", 2 - 0.09 * np.pi),
        ("rotate(solid('{}'), 0.4) & box(x=[-2, 2], y=[-2, 2], z=[0, 2])", 1),
        ("rotate(solid('{0}') | move(solid('{0}'), [1, 0, 0]), 0.4)", 3),
    ],
)
def test_it_is_a_shape_like_any_other(tmp_path, domain, size):
    assert measures(solved(tmp_path, block(), domain=domain))[0] == pytest.approx(size, rel=1e-3)


def test_it_marks_a_material_and_goes_through_time(tmp_path):
    block().export(tmp_path / "part.stl")
    let = {
        "part": "rotate(solid('part.stl'), 0.4, [0, 0, 0], [1, 0, 0])",
        "k": "where(inside(move(part, [1, 0, 0])), 3, 1)",
    }
    conditions = ["u = 0 on x == -1", "u = 4 on x == 1", "dn(u) = 0 elsewhere"]
    steady = pw.solve(
        pw.Problem("div(k*grad(u)) = 0", "part", conditions, let=let, folder=tmp_path), tol=1e-3
    )
    assert steady([0, 0.1, 0.1]) == pytest.approx(3, rel=1e-3)
    conditions = ["dn(u) = 0", "u = 1 + sin(pi*x/2) on t == 0"]
    problem = pw.Problem("u_t = laplace(u)", "part", conditions, let=let, time=[0, 0.2], folder=tmp_path)
    assert pw.solve(problem, tol=1e-3)([1, 0, 0, 0.2]) == pytest.approx(
        1 + np.exp(-(np.pi**2) / 20), rel=2e-3
    )


def test_a_step_file_counts_its_faceting_and_opens_without_the_extra(tmp_path, monkeypatch):
    shutil.copy(BRACKET, tmp_path)
    volume = 30 * (50 * 5 + 35 * 5 + 25 * (1 - np.pi / 4)) - 5 * np.pi * (2 * 3**2 + 4**2)
    problem = pw.Problem("laplace(u) = 0", "solid('bracket.step')", "u = x", folder=tmp_path)
    solution = pw.solve(problem, tol=0.01)
    assert "50 × 40 × 30 millimetres" in solution.report.notes[0] and solution.report.error_estimate > 1e-4
    solution.save(tmp_path / "part.npz")
    (tmp_path / "bracket.step").unlink()
    for name in ("trimesh", "cascadio"):
        monkeypatch.setitem(sys.modules, name, None)
    found = pw.load(tmp_path / "part.npz").ask("integral(1)")
    assert abs(found.value - volume) <= found.error < 0.01 * volume
    shutil.copy(BRACKET, tmp_path)
    with pytest.raises(pw.ProblemError, match=r"pinnwright\[cad\]"):
        pw.Problem("laplace(u) = 0", "solid('bracket.step')", "u = x", folder=tmp_path)


def test_its_picture_and_its_export_follow_the_surface(tmp_path):
    solution = solved(tmp_path, block().apply_transform(TURN))
    whole, cut = (solution.plot(ax=Figure().subplots(), view=(0, 0), cut=own) for own in (None, {"z": 0}))
    corners = [np.vstack([path.vertices for path in ax.collections[0].get_paths()]) for ax in (whole, cut)]
    assert np.ptp(corners[0], axis=0) == pytest.approx(block().apply_transform(TURN).extents[1:], abs=0.01)
    assert corners[1][:, 1].min() == pytest.approx(0, abs=0.01)
    solution.export(tmp_path / "part.vtu")
    reader, sums = vtk.vtkXMLUnstructuredGridReader(), vtk.vtkIntegrateAttributes()
    reader.SetFileName(str(tmp_path / "part.vtu"))
    sums.SetInputConnection(reader.GetOutputPort())
    sums.Update()
    assert sums.GetOutput().GetPointData().GetArray("u").GetValue(0) == pytest.approx(
        solution.ask("integral(u)").value, rel=0.01
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (
            "open.stl",
            lambda: trimesh.Trimesh(block().vertices, block().faces[1:]).export(file_type="stl"),
            "not closed.*near",
        ),
        (
            "overlap.stl",
            lambda: (block() + block([0.7, 0.2, 0.3])).export(file_type="stl"),
            "crosses or touches",
        ),
        ("empty.stl", bytes, "empty.stl"),
        ("short.stl", lambda: block().export(file_type="stl")[:400], "short.stl"),
        ("large.stl", lambda: bytes(80) + (600_001).to_bytes(4, "little") + bytes(50 * 600_001), "limit"),
        ("cut.step", lambda: BRACKET.read_bytes()[:9000], "cut.step"),
        ("part.sldprt", bytes, "read from"),
    ],
)
def test_what_is_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content())
    with pytest.raises(pw.ProblemError, match=cause):
        pw.Problem("laplace(u) = 0", f"solid('{name}')", "u = x", folder=tmp_path)


def test_negative_numbers_in_an_obj_file_count_back_from_their_own_line(tmp_path):
    faces = "f -4 -2 -3\nf -4 -3 -1\nf -4 -1 -2\nf -3 -2 -1\n"
    bodies = (f"o at{x}\nv {x} 0 0\nv {x + 1} 0 0\nv {x} 1 0\nv {x} 0 1\n{faces}" for x in (0, 3))
    (tmp_path / "two.obj").write_text("".join(bodies))
    problem = pw.Problem("laplace(u) = 0", "solid('two.obj')", "u = 1", folder=tmp_path)
    assert pw.solve(problem).ask("integral(u)").value == pytest.approx(1 / 3)
