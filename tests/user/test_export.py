import numpy as np
import pytest
from formulas import SQUARE, solution_of
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersVerdict import vtkCellSizeFilter
from vtkmodules.vtkIOLegacy import vtkUnstructuredGridReader

import pinnwright as pw


def read_vtk(path):
    reader, sizes = vtkUnstructuredGridReader(), vtkCellSizeFilter()
    reader.SetFileName(str(path))
    sizes.SetInputConnection(reader.GetOutputPort())
    sizes.Update()
    return sizes.GetOutput()


@pytest.mark.parametrize(
    ("domain", "measure", "size", "within"),
    [
        ("box(x=[1, 3])", "Length", 2, 1e-12),
        ("polygon([[0, 0], [2, 0], [2, 1], [1, 1], [1, 2], [0, 2]])", "Area", 3, 1e-12),
        ("ball([0, 0], 2) - ball([0.5, 0], 1)", "Area", 3 * np.pi, 1e-3),
        ("sphere(dim=2)", "Area", 4 * np.pi, 1e-3),
        ("box(x=[0, 1], y=[0, 2], z=[0, 3])", "Volume", 6, 1e-12),
        ("ball(dim=3)", "Volume", 4 * np.pi / 3, 1e-2),
        ("cube(dim=3) - cube(dim=3, side=[0.5, 1])", "Volume", 7 / 8, 1e-12),
    ],
)
def test_vtk_reads_the_values_on_cells_that_fill_the_domain(tmp_path, domain, measure, size, within):
    solution_of("1 + x^2", domain).export(tmp_path / "u.vtk")
    grid = read_vtk(tmp_path / "u.vtk")
    x = vtk_to_numpy(grid.GetPoints().GetData())[:, 0]
    np.testing.assert_allclose(vtk_to_numpy(grid.GetPointData().GetScalars("u")), 1 + x**2)
    assert vtk_to_numpy(grid.GetCellData().GetArray(measure)).sum() == pytest.approx(size, rel=within)


def test_vtk_has_an_array_for_each_time(tmp_path):
    solution_of("x*t", time=[0, 5]).export(tmp_path / "u.vtk", resolution=5)
    grid = read_vtk(tmp_path / "u.vtk")
    x = vtk_to_numpy(grid.GetPoints().GetData())[:, 0]
    np.testing.assert_allclose(vtk_to_numpy(grid.GetPointData().GetArray("u(t=2.5)")), 2.5 * x)


@pytest.mark.parametrize(("domain", "header"), [(SQUARE, "x,y,t,u"), ("cube(dim=5)", "x,y,z,x3,x4,t,u")])
def test_csv(tmp_path, domain, header):
    solution_of("x + t", domain, time=[1, 2]).export(tmp_path / "u.csv", resolution=4)
    assert (tmp_path / "u.csv").read_text().splitlines()[0] == header
    table = np.loadtxt(tmp_path / "u.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(table[:, -1], table[:, 0] + table[:, -2])


@pytest.mark.parametrize(
    ("domain", "name", "resolution"),
    [
        (SQUARE, "u.xlsx", None),
        ("cube(dim=4)", "u.vtk", None),
        (SQUARE, "u.csv", 10**6),
        (SQUARE, "no/u.csv", 3),
    ],
)
def test_refusals_write_nothing(tmp_path, domain, name, resolution):
    with pytest.raises(pw.ProblemError):
        solution_of("x", domain).export(tmp_path / name, resolution=resolution)
    assert not list(tmp_path.iterdir())
