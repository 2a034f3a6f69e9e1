"""Any expression evaluated, drawn and exported; and a tolerance on the answers."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pytest
import vtk
from expecting import ROD, SQUARE
from vtk.util.numpy_support import vtk_to_numpy

import pinnwright as pw
from pinnwright.cli import main
from pinnwright.files.export import export
from pinnwright.files.shown import Shown

POINTS = np.array([[0.2, 0.3], [0.0, 0.5], [0.9, 1.0]])


@pytest.fixture(scope="module")
def wall():
    """Of two materials, with u = 1.6 x in the first."""
    conditions = ["u = x on x == 0 or x == 1", "dn(u) = 0 elsewhere", "jump(u) = 0 on x == 0.5"]
    let = {"k": "where(inside(box(x=[0, 0.5], y=[0, 1])), 1, 4)"}
    return pw.solve(pw.Problem("div(k*grad(u)) = 0", SQUARE, conditions, let=let))


def read(path):
    reader = vtk.vtkUnstructuredGridReader()
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput()


def test_expressions_at_points(wall):
    assert wall(POINTS, "k*grad(u)") == pytest.approx(np.tile([1.6, 0], (3, 1)), abs=1e-8)
    assert wall(POINTS[0], "u - mean(u) + 2j") == pytest.approx(0.32 - 0.65 + 2j)
    assert wall(POINTS, "hessian(u)").shape == (3, 2, 2)
    with pytest.raises(pw.ProblemError, match="grad"):
        wall(POINTS, "dn(u)")


def test_pictures(wall):
    plt.switch_backend("agg")
    flux = wall.plot(of="-k*grad(u)", x=[0.25, 1])
    assert flux.get_xlim() == (0.25, 1) and len(flux.patches) > 5  # the streamlines' arrows
    assert np.vstack(wall.plot().collections[1].get_segments())[:, 0] == pytest.approx(0.5, abs=1e-3)
    assert "2 cells" in wall.plot("cells").get_title()
    assert wall.plot("deformed", of="[u, 0]", magnify=1).dataLim.x1 == pytest.approx(2)
    plt.close("all")


def test_the_command_shows(wall, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    wall.save("wall.npz")
    (tmp_path / "points.csv").write_text("id,x,y\nP1,0.25,0.5\n#2,0.75,0.5\n")
    assert main(["eval", "wall.npz", "points.csv", "--show", "q=k*grad(u)", "--show", "u_x"]) == 0
    header, *rows = capsys.readouterr().out.split()
    assert header == "x,y,u,q_x,q_y,u_x"
    assert [float(row.split(",")[-1]) for row in rows] == pytest.approx([1.6, 0.4])
    assert main(["eval", "wall.npz", "points.csv", "--show", "u=2*u"]) == 2


def test_a_series_far_from_time_zero(tmp_path):
    conditions, start = ["u = x + (t - 1.7e9)", "u = x on t == 1.7e9"], 1.7e9
    solution = pw.solve(
        pw.Problem("u_t = laplace(u) + 1", SQUARE, conditions, time=[start, start + 2]), tol=1e-3
    )
    solution.export(tmp_path / "u.vtk", np.int64(3))
    assert read(tmp_path / "u.vtk").GetPointData().GetNumberOfArrays() == 11
    solution.export(tmp_path / "u.vtk.series", 3, show={"slope": "grad(u)"})
    last = json.loads((tmp_path / "u.vtk.series").read_text())["files"][-1]
    data = read(tmp_path / last["name"]).GetPointData()
    assert last["time"] == start + 2 and vtk_to_numpy(data.GetScalars()).max() == pytest.approx(3, abs=1e-3)
    assert vtk_to_numpy(data.GetVectors()).mean(axis=0) == pytest.approx([1, 0, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("domain", "volume"),
    [
        ("ball([0, 0, 0], 1) - ball([0, 0, 0], 0.95)", 4 / 3 * np.pi * (1 - 0.95**3)),
        ("box(x=[0, 1], y=[0, 1], z=[0, 0.1]) | box(x=[0.1, 0.11], y=[0, 1], z=[0.1, 1])", 0.109),
        ("cylinder([0, 0, 0], [1, 1, 1], 0.2)", 0.04 * np.pi * 3**0.5),
    ],
)
def test_an_exported_solid_has_its_volume(domain, volume, tmp_path):
    setting = pw.Problem("laplace(u) = 0", domain, "u = x").setting
    export(
        setting,
        [Shown("level", lambda points: setting.body.shape.level(points)[:, None])],
        tmp_path / "u.vtk",
        None,
    )
    sizes = vtk.vtkCellSizeFilter()
    sizes.SetInputData(read(tmp_path / "u.vtk"))
    sizes.Update()
    assert vtk_to_numpy(sizes.GetOutput().GetCellData().GetArray("Volume")).sum() == pytest.approx(
        volume, rel=0.02
    )
    assert vtk_to_numpy(sizes.GetOutput().GetPointData().GetScalars()).max() < 1e-9


def test_answers_are_tightened_until_they_meet_their_tolerance():
    problem = pw.Problem("u_xx = 100*u", ROD, ["u(0) = 1", "u_x(1) = 0"], ask={"tip": "u(1)"})
    report = pw.solve(problem, answer_tol=1e-3).report
    tip = report.answers["tip"]
    assert report.verdict == "solved" and abs(tip.value - 1 / np.cosh(10)) <= tip.error <= 1e-3 * tip.value


def test_an_answer_of_zero_cannot_meet_one():
    problem = pw.Problem("u_xx = sin(x)", "box(x=[-1, 1])", "u = 0", ask={"middle": "u(0)"})
    with pytest.warns(pw.AccuracyWarning, match="may be zero"):
        pw.solve(problem, answer_tol=1e-3)
    with pytest.raises(pw.ProblemError, match="there are none"):
        pw.solve(pw.Problem("u_xx = 1", ROD, "u = 0"), answer_tol=1e-3)
