"""A solution's values on a grid, as CSV and as VTK."""

from __future__ import annotations

import base64
import json
import numbers
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO
from xml.etree import ElementTree

import numpy as np

from pinnwright.arrays import Array
from pinnwright.clock import counted
from pinnwright.errors import ProblemError, quote
from pinnwright.files.meshes import mesh
from pinnwright.files.output import PathLike, replacing, suffix_of
from pinnwright.files.shown import Shown, all_columns
from pinnwright.geometry.shapes import Sphere
from pinnwright.problem.setting import Setting

RESOLUTION = {1: 401, 2: 101, 3: 31}  # points along each axis, by the dimension of space
MOST_POINTS = 20_000_000
MOMENTS = 11  # the times that one file holds, with two or more dimensions of space
FRAMES = 41  # the times in a series of files
SCATTERED = 10_000  # points above three dimensions, where no grid fits
CELL_TYPES = {(1, 2): 3, (2, 4): 9, (3, 4): 10, (3, 8): 12}  # VTK's, by dimension and number of vertices
CSV_BLOCK = 2**17  # numbers
SERIES = ".vtk.series"


class ExportGrid(NamedTuple):
    points: Array  # in the user's coordinates of space
    cells: Array  # (cells, vertices)
    cell_type: int


def write_csv(file: TextIO, setting: Setting, shown: Sequence[Shown], points: Array, values: Array) -> None:
    """The header holds only names, which are letters, digits and `_`: no spreadsheet runs them."""
    labels = [*setting.names, *(label for own in shown for label in own.labels(setting))]
    file.write(",".join(labels) + "\n")
    line, block = ",".join(["%r"] * len(labels)) + "\n", 1 + CSV_BLOCK // len(labels)
    for start in range(0, len(points), block):
        rows = np.column_stack([points[start : start + block], values[start : start + block]])
        file.write(line * len(rows) % tuple(rows.ravel().tolist()))


def check_export(setting: Setting, path: PathLike) -> str:
    """Refuse a path that cannot be exported to, and return its suffix."""
    suffix = (
        SERIES if str(path).lower().endswith(SERIES) else suffix_of(path, (".csv", ".vtk", ".vtu", SERIES))
    )
    if suffix != ".csv" and setting.space_dim > 3:
        raise ProblemError(f"Cannot write {quote(path)}: VTK holds up to three dimensions. Export a .csv.")
    if suffix == SERIES and not setting.timed:
        raise ProblemError(
            f"Cannot write {quote(path)}: a series needs a domain and a `time`. Export a .vtk."
        )
    return suffix


def export(setting: Setting, shown: Sequence[Shown], path: PathLike, resolution: int | None) -> None:
    """Write the solution to a file, in the format that its suffix names."""
    suffix = check_export(setting, path)
    dim = setting.space_dim - 1 if isinstance(setting.domain, Sphere) else setting.space_dim
    resolution = RESOLUTION.get(dim, 2) if resolution is None else resolution
    axes = dim + 1 if setting.timed else dim
    most = MOST_POINTS ** (1 / min(axes, 4))
    if not (isinstance(resolution, numbers.Integral) and 2 <= resolution <= most):
        raise ProblemError(
            f"`resolution` is a whole number from 2 to a limit of {MOST_POINTS:,} points in all."
        )
    if setting.space_dim > 3:
        _export_csv(setting, shown, path, [setting.scatter(SCATTERED)])
        return
    nodes, cells = mesh(setting, int(resolution))
    moments, times = [nodes], []
    if setting.timed:
        unit_times = np.linspace(0, 1, _moment_count(suffix, dim, resolution))
        moments = [np.column_stack([nodes, np.full(len(nodes), time)]) for time in unit_times]
        times = [float(setting.frame.user_time(time)) for time in unit_times]
    if suffix == ".csv":
        _export_csv(setting, shown, path, moments)
        return
    grid = ExportGrid(setting.frame.to_user(nodes), cells, CELL_TYPES[dim, cells.shape[1]])
    frames = (dict(_arrays(setting, shown, points)) for points in counted(moments, "moment"))
    if suffix == SERIES:
        _write_series(Path(path), grid, times, frames)
        return
    labelled = zip(_time_labels(times) if setting.timed else [""], frames, strict=True)
    write = _write_vtu if suffix == ".vtu" else _write_vtk
    write(path, grid, {name + label: own for label, frame in labelled for name, own in frame.items()})


def _moment_count(suffix: str, dim: int, resolution: int) -> int:
    if suffix == SERIES:
        return FRAMES
    return min(resolution, RESOLUTION[2]) if dim == 1 else MOMENTS


def _export_csv(setting: Setting, shown: Sequence[Shown], path: PathLike, moments: list[Array]) -> None:
    values = np.vstack([all_columns(shown, points) for points in counted(moments, "moment")])
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as text:
        write_csv(text, setting, shown, setting.frame.to_user(np.vstack(moments)), values)


def _time_labels(times: Sequence[float]) -> list[str]:
    """Return labels with as many digits as tell the times apart."""
    labels = ([f"(t={time:.{digits}g})" for time in times] for digits in range(9, 18))
    return next(own for own in labels if len(set(own)) == len(times))


def _arrays(setting: Setting, shown: Sequence[Shown], points: Array) -> Iterator[tuple[str, Array]]:
    """(n, components) by name. To VTK a vector has three, and a matrix nine."""
    for own in shown:
        values = all_columns([own], points)
        if own.shape and max(own.shape) <= 3 and min(own.shape) >= setting.space_dim and not own.is_complex:
            padding = [(0, 0), *((0, 3 - size) for size in own.shape)]
            yield own.name, np.pad(values.reshape(-1, *own.shape), padding).reshape(len(points), -1)
        else:
            yield from zip(own.labels(setting), values.T[:, :, None], strict=True)


def _write_series(
    path: Path, grid: ExportGrid, times: Sequence[float], each: Iterator[dict[str, Array]]
) -> None:
    """ParaView's list of files with their times. The files go in a folder beside it."""
    folder = path.with_name(path.name[: -len(SERIES)] + ".frames")
    with replacing(path) as scratch:
        folder.mkdir(exist_ok=True)
        for i, arrays in enumerate(each):
            _write_vtk(folder / f"{i:03}.vtk", grid, arrays)
        in_order = sorted(enumerate(times), key=lambda numbered: numbered[1])  # time may run backwards
        files = [{"name": f"{folder.name}/{i:03}.vtk", "time": time} for i, time in in_order]
        listing = {"file-series-version": "1.0", "files": files}
        scratch.write_text(json.dumps(listing, indent=1), encoding="utf-8")


def _write_vtu(path: PathLike, grid: ExportGrid, arrays: dict[str, Array]) -> None:
    """The XML format, with each array in base 64 after its length in bytes."""
    (count, vertices), child = grid.cells.shape, ElementTree.SubElement
    root = ElementTree.Element(
        "VTKFile", type="UnstructuredGrid", byte_order="LittleEndian", header_type="UInt64"
    )
    piece = child(
        child(root, "UnstructuredGrid"),
        "Piece",
        NumberOfPoints=str(len(grid.points)),
        NumberOfCells=str(count),
    )
    offsets, types = vertices * np.arange(1, count + 1), np.full(count, grid.cell_type)
    sections = {
        "Points": {"points": np.pad(grid.points, ((0, 0), (0, 3 - grid.points.shape[1])))},
        "Cells": {"connectivity": grid.cells.ravel(), "offsets": offsets, "types": types},
        "PointData": arrays,
    }
    for title, own in sections.items():
        section, (kind, dtype) = (
            child(piece, title),
            ("Int64", "<i8") if title == "Cells" else ("Float64", "<f8"),
        )
        for name, values in own.items():
            data, columns = values.astype(dtype).tobytes(), str(values.size // len(values))
            array = child(
                section, "DataArray", type=kind, Name=name, NumberOfComponents=columns, format="binary"
            )
            array.text = base64.b64encode(len(data).to_bytes(8, "little") + data).decode()
    with replacing(path) as scratch:
        ElementTree.ElementTree(root).write(scratch, encoding="utf-8", xml_declaration=True)


def _write_vtk(path: PathLike, grid: ExportGrid, arrays: dict[str, Array]) -> None:
    """The legacy binary format: an unstructured grid with its point data."""
    points, cells, cell_type = grid
    (first, values), *others = arrays.items()
    count, vertices = cells.shape
    with replacing(path) as scratch, scratch.open("wb") as file:

        def section(header: str, numbers: Array, dtype: str) -> None:
            file.write(f"{header}\n".encode() + np.asarray(numbers).astype(dtype).tobytes() + b"\n")

        file.write(b"# vtk DataFile Version 3.0\npinnwright solution\nBINARY\nDATASET UNSTRUCTURED_GRID\n")
        section(f"POINTS {len(points)} double", np.pad(points, ((0, 0), (0, 3 - points.shape[1]))), ">f8")
        section(f"CELLS {count} {count * (vertices + 1)}", np.insert(cells, 0, vertices, axis=1), ">i4")
        section(f"CELL_TYPES {count}", np.full(count, cell_type), ">i4")
        section(f"POINT_DATA {len(points)}\nSCALARS {first} double 1\nLOOKUP_TABLE default", values, ">f8")
        # The first vector is the one that a viewer's arrows follow.
        if vector := next((pair for pair in others if pair[1].shape[1] == 3), None):
            section(f"VECTORS {vector[0]} double", vector[1], ">f8")
            others = [pair for pair in others if pair is not vector]
        if others:
            file.write(f"FIELD later {len(others)}\n".encode())
        for name, values in others:
            section(f"{name} {values.shape[1]} {len(points)} double", values, ">f8")
