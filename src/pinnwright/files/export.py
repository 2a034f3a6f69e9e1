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
VTU_HEADER = {"type": "UnstructuredGrid", "byte_order": "LittleEndian", "header_type": "UInt64"}


class ExportGrid(NamedTuple):
    points: Array  # (n, 3), in the user's coordinates of space
    cells: Array  # (cells, vertices)
    types: Array  # VTK's number for each cell's kind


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
    is_series = str(path).lower().endswith(SERIES)
    suffix = SERIES if is_series else suffix_of(path, (".csv", ".vtk", ".vtu", SERIES))
    if suffix != ".csv" and setting.space_dim > 3:
        raise ProblemError(f"Cannot write {quote(path)}: VTK holds up to three dimensions. Export a .csv.")
    if is_series and not setting.timed:
        raise ProblemError(f"Cannot write {quote(path)}: a series needs a domain and `time`. Export a .vtk.")
    return suffix


def export(setting: Setting, shown: Sequence[Shown], path: PathLike, resolution: int | None) -> None:
    """Write the solution to a file, in the format that its suffix names."""
    suffix = check_export(setting, path)
    dim = setting.space_dim - 1 if isinstance(setting.domain, Sphere) else setting.space_dim
    resolution = RESOLUTION.get(dim, 2) if resolution is None else resolution
    most = MOST_POINTS ** (1 / min(dim + setting.timed, 4))
    if not (isinstance(resolution, numbers.Integral) and 2 <= resolution <= most):
        raise ProblemError(
            f"`resolution` is a whole number from 2 to a limit of {MOST_POINTS:,} points in all."
        )
    if setting.space_dim > 3:
        return _export_csv(setting, shown, path, [setting.scatter(SCATTERED)])
    nodes, cells = mesh(setting, int(resolution))
    count = FRAMES if suffix == SERIES else min(resolution, RESOLUTION[2]) if dim == 1 else MOMENTS
    unit_times = np.linspace(0, 1, count if setting.timed else 0)
    moments = [np.column_stack([nodes, np.full(len(nodes), time)]) for time in unit_times] or [nodes]
    if suffix == ".csv":
        return _export_csv(setting, shown, path, moments)
    points = np.pad(setting.frame.to_user(nodes), ((0, 0), (0, 3 - nodes.shape[1])))
    grid = ExportGrid(points, cells, np.full(len(cells), CELL_TYPES[dim, cells.shape[1]]))
    times = [float(setting.frame.user_time(time)) for time in unit_times]
    frames = (dict(_arrays(setting, shown, own)) for own in counted(moments, "moment"))
    if suffix == SERIES:
        return _write_series(Path(path), grid, times, frames)
    labelled = zip(_time_labels(times) or [""], frames, strict=True)
    write = _write_vtu if suffix == ".vtu" else _write_vtk
    return write(path, grid, {name + label: own for label, frame in labelled for name, own in frame.items()})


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


def _write_series(path: Path, grid: ExportGrid, times: list[float], each: Iterator[dict[str, Array]]) -> None:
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
    root = ElementTree.Element("VTKFile", VTU_HEADER)
    sizes = {"NumberOfPoints": str(len(grid.points)), "NumberOfCells": str(count)}
    piece = child(child(root, "UnstructuredGrid"), "Piece", sizes)
    offsets = vertices * np.arange(1, count + 1)
    cells = {"connectivity": grid.cells.ravel(), "offsets": offsets, "types": grid.types}
    for title, own in (("Points", {"points": grid.points}), ("Cells", cells), ("PointData", arrays)):
        kind, dtype = ("Int64", "<i8") if title == "Cells" else ("Float64", "<f8")
        section = child(piece, title)
        for name, values in own.items():
            data, width = values.astype(dtype).tobytes(), str(values.size // len(values))
            tag = child(section, "DataArray", type=kind, Name=name, NumberOfComponents=width, format="binary")
            tag.text = base64.b64encode(len(data).to_bytes(8, "little") + data).decode()
    with replacing(path) as scratch:
        ElementTree.ElementTree(root).write(scratch, encoding="utf-8", xml_declaration=True)


def _write_vtk(path: PathLike, grid: ExportGrid, arrays: dict[str, Array]) -> None:
    """The legacy binary format: an unstructured grid with its point data."""
    points, cells, types = grid
    (first, values), *others = arrays.items()
    count, vertices = cells.shape
    with replacing(path) as scratch, scratch.open("wb") as file:

        def section(header: str, numbers: Array, dtype: str) -> None:
            file.write(f"{header}\n".encode() + np.asarray(numbers).astype(dtype).tobytes() + b"\n")

        file.write(b"# vtk DataFile Version 3.0\npinnwright solution\nBINARY\nDATASET UNSTRUCTURED_GRID\n")
        section(f"POINTS {len(points)} double", points, ">f8")
        section(f"CELLS {count} {count * (vertices + 1)}", np.insert(cells, 0, vertices, axis=1), ">i4")
        section(f"CELL_TYPES {count}", types, ">i4")
        section(f"POINT_DATA {len(points)}\nSCALARS {first} double 1\nLOOKUP_TABLE default", values, ">f8")
        # The first vector is the one that a viewer's arrows follow.
        if vector := next((pair for pair in others if pair[1].shape[1] == 3), None):
            section(f"VECTORS {vector[0]} double", vector[1], ">f8")
            others = [pair for pair in others if pair is not vector]
        if others:
            file.write(f"FIELD later {len(others)}\n".encode())
        for name, values in others:
            section(f"{name} {values.shape[1]} {len(points)} double", values, ">f8")
