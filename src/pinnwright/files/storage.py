"""The saved form of a solution: its problem, data files, fields and report, in an archive."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import zipfile
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.files.archive import Decoder, Encoder, read_archive, write_archive
from pinnwright.files.output import PathLike
from pinnwright.problem.constants import Readings
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field, Rows
from pinnwright.problem.setting import Setting
from pinnwright.problem.spec import Spec
from pinnwright.tables import Request, Sheet
from pinnwright.verification.rendering import strict
from pinnwright.verification.report import Neighbours, Report, Uncertainty

FORMAT = 3
MANIFEST = "pinnwright"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Contents:
    """The data of a solution. All are saved but the problem, whose text the setting holds."""

    setting: Setting
    field: Field  # in unit coordinates
    uncertainty: Uncertainty | None  # None when nothing is known of the error
    report: Report
    history: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # columns, "seconds" first
    problem: Problem | None = None
    neighbours: Neighbours | None = None  # if it has constants that were found
    readings: tuple[Readings, ...] = ()  # that those were fitted to


def check_replaceable(path: PathLike) -> None:
    """Refuse to save over a file of another kind, such as a problem file that was named by a slip."""
    if os.fspath(path).lower().endswith(".npz") or not (os.path.isfile(path) and os.path.getsize(path)):
        return
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if f"{MANIFEST}.npy" in archive.namelist():
            return
    raise ProblemError(
        f"Cannot write {quote(path)}: it exists, and is not a saved solution. Give a name that ends in .npz."
    )


def write(path: PathLike, contents: Contents) -> None:
    write_archive(path, MANIFEST, *packed(contents))


def packed(contents: Contents) -> tuple[dict[str, Any], list[Array]]:
    """Return the JSON and arrays of a solution."""
    setting = contents.setting
    for name, value in setting.spec.let.items():  # a later question may need a table that nothing has read
        if isinstance(value, str):
            with contextlib.suppress(ProblemError):
                setting.scope.build(name)
    spec = setting.spec.as_keys()
    spec["let"] = {name: None if callable(value) else value for name, value in setting.spec.let.items()}
    encoder = Encoder()
    manifest = {
        "format": FORMAT,
        "problem": strict(spec),
        "report": contents.report.to_dict(),
        "history": {name: encoder.encode(np.array(own, float)) for name, own in contents.history.items()},
        "sheets": {name: encoder.encode(sheet) for name, sheet in setting.sheets.items()},
        "frame": encoder.encode(setting.frame),
        "field": encoder.encode(contents.field),
        "uncertainty": encoder.encode(contents.uncertainty),
        "neighbours": encoder.encode(contents.neighbours),
        "readings": encoder.encode(contents.readings),
        "objects": encoder.objects,
    }
    return manifest, encoder.arrays


def read(path: PathLike) -> Contents:
    if not os.path.isfile(path):
        raise ProblemError(f"Cannot read {quote(path)}: there is no such file.")
    return read_archive(path, MANIFEST, unpacked, "Cannot load {}: {}", "a saved solution from `--save`")


def unpacked(manifest: dict[str, Any], arrays: list[Array]) -> Contents:
    """Rebuild a solution from its JSON and arrays."""
    if manifest["format"] not in range(1, FORMAT + 1):
        raise ProblemError(
            f"it has format {quote(manifest['format'])}, and this version reads formats up to {FORMAT}. "
            "It is from a newer pinnwright: upgrade."
        )
    decode = Decoder(manifest["objects"], arrays).decode
    sheets = {name: decode(sheet) for name, sheet in manifest["sheets"].items()}

    def saved_sheet(request: Request) -> Sheet:
        """Format 1 kept all of a file's numbers, under its name."""
        if request.key not in sheets and request.file not in sheets:
            raise ProblemError(f"the data file {quote(request.key)} was not saved with the solution.")
        if request.key in sheets:
            return sheets[request.key]
        whole = sheets[request.file]
        columns = [i for (i,) in request.choose(whole.names, range(whole.values.shape[1]), whole.source)]
        names = tuple(whole.names[i] for i in columns if whole.names)
        return Sheet(whole.source, names, whole.values[:, columns])

    problem = manifest["problem"]
    written = {name: value for name, value in problem["let"].items() if value is not None}
    spec = Spec.checked(**problem | {"let": written})
    let = dict.fromkeys(problem["let"]) | spec.let  # None stands for a Python function
    setting = Setting.of(dataclasses.replace(spec, let=let), saved_sheet, decode(manifest["frame"]))
    setting.sheets.update(sheets)
    field, uncertainty = decode(manifest["field"]), decode(manifest["uncertainty"])
    report = Report.from_dict(manifest["report"])
    history = {name: decode(column).tolist() for name, column in manifest["history"].items()}
    _try_out(setting, field, uncertainty, report)
    neighbours, readings = decode(manifest.get("neighbours")), decode(manifest.get("readings", []))
    return Contents(setting, field, uncertainty, report, history, None, neighbours, readings)


def _try_out(setting: Setting, field: Field, uncertainty: Uncertainty | None, report: Report) -> None:
    """Use each part once, so that damage is found now."""
    rows = Rows.derivative(setting.scatter(7)[:7])
    others = [] if uncertainty is None else [uncertainty.spread, uncertainty.reference or field]
    shapes = [np.shape(part.apply(rows)) for part in (field, *others)]
    has_every_unknown = np.prod(shapes[0]) == setting.count * len(rows)
    if not has_every_unknown or any(shape[-1] != len(rows) for shape in shapes):
        raise ValueError("a field has the wrong shape")
    str(report)
    report._repr_html_()
