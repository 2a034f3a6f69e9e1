"""A solution's values on a grid, as CSV and as VTK."""

from __future__ import annotations

from typing import BinaryIO, TextIO

import numpy as np

from pinnwright.arrays import Array
from pinnwright.discrete.fields import columns_at
from pinnwright.errors import ProblemError, quote
from pinnwright.files.meshes import mesh
from pinnwright.files.output import PathLike, replacing, suffix_of
from pinnwright.geometry.shapes import Sphere
from pinnwright.problem.rows import Field
from pinnwright.problem.setting import Setting

RESOLUTION = {1: 401, 2: 101, 3: 31}  # points along each axis, by the dimension of space
MOST_POINTS = 20_000_000
MOMENTS = 11  # the times at which two or more dimensions of space are written
SCATTERED = 10_000  # points above three dimensions, where no grid fits
CELL_TYPES = {2: 3, 3: 5, 4: 9, 8: 12}  # by number of vertices: VTK's line, triangle, quad, hexahedron
CSV_BLOCK = 2**17  # numbers


def write_csv(file: TextIO, setting: Setting, points: Array, values: Array) -> None:
    """The header holds only names, which are letters, digits and `_`: no spreadsheet runs them."""
    file.write(",".join([*setting.names, *setting.component_names]) + "\n")
    line, block = ",".join(["%r"] * (setting.dim + setting.count)) + "\n", 1 + CSV_BLOCK // setting.dim
    for start in range(0, len(points), block):
        rows = np.column_stack([points[start : start + block], values[start : start + block]])
        file.write(line * len(rows) % tuple(rows.ravel().tolist()))


def check_export(setting: Setting, path: PathLike) -> None:
    if suffix_of(path, (".csv", ".vtk")) == ".vtk" and setting.space_dim > 3:
        raise ProblemError(f"Cannot write {quote(path)}: VTK holds up to three dimensions. Export a .csv.")


def export(setting: Setting, field: Field, path: PathLike, resolution: int | None) -> None:
    check_export(setting, path)
    dim = setting.space_dim - isinstance(setting.domain, Sphere)
    if resolution is None:
        resolution = RESOLUTION.get(dim, 2)
    if not (
        isinstance(resolution, int) and 2 <= resolution <= MOST_POINTS ** (1 / min(dim + setting.timed, 4))
    ):
        raise ProblemError(
            f"`resolution` is a whole number from 2 to a limit of {MOST_POINTS:,} points in all."
        )
    if setting.space_dim > 3:
        unit, cells, times = setting.scatter(SCATTERED)[None], np.zeros((0, 2)), np.zeros(1)
    else:
        nodes, cells = mesh(setting, resolution)
        times = np.linspace(0, 1, min(resolution, RESOLUTION[2]) if dim == 1 else MOMENTS)
        unit = nodes[None]
        if setting.timed:
            unit = np.array([np.column_stack([nodes, np.full(len(nodes), time)]) for time in times])
    values = np.array([columns_at(field, points) for points in unit])
    user = setting.frame.to_user(unit)
    with replacing(path) as scratch:
        if scratch.suffix.lower() == ".csv":
            with scratch.open("w", encoding="utf-8", newline="") as text:
                write_csv(text, setting, user.reshape(-1, setting.dim), values.reshape(-1, setting.count))
        else:
            moments = [f"(t={time:.9g})" for time in user[:, 0, -1]] if setting.timed else [""]
            arrays = {
                name + moment: column
                for moment, columns in zip(moments, values, strict=True)
                for name, column in zip(setting.component_names, columns.T, strict=True)
            }
            with scratch.open("wb") as file:
                _write_vtk(file, user[0, :, : setting.space_dim], cells, arrays)


def _write_vtk(file: BinaryIO, points: Array, cells: Array, arrays: dict[str, Array]) -> None:
    """The legacy binary format: an unstructured grid with its point data."""

    def section(header: str, numbers: Array, dtype: str) -> None:
        file.write(f"{header}\n".encode() + np.asarray(numbers).astype(dtype).tobytes() + b"\n")

    count, vertices = cells.shape
    file.write(b"# vtk DataFile Version 3.0\npinnwright solution\nBINARY\nDATASET UNSTRUCTURED_GRID\n")
    section(f"POINTS {len(points)} double", np.pad(points, ((0, 0), (0, 3 - points.shape[1]))), ">f8")
    section(f"CELLS {count} {count * (vertices + 1)}", np.insert(cells, 0, vertices, axis=1), ">i4")
    section(f"CELL_TYPES {count}", np.full(count, CELL_TYPES[vertices]), ">i4")
    (first, values), *others = arrays.items()
    section(f"POINT_DATA {len(points)}\nSCALARS {first} double 1\nLOOKUP_TABLE default", values, ">f8")
    if others:
        file.write(f"FIELD later {len(others)}\n".encode())
    for name, values in others:
        section(f"{name} 1 {len(points)} double", values, ">f8")
