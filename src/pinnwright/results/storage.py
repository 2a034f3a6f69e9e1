"""The saved form: one .npz that holds a JSON manifest and numbered arrays, and no pickle."""

from __future__ import annotations

import contextlib
import json
import os
import zipfile
from dataclasses import fields, replace
from typing import Any

import numpy as np

from pinnwright import limits
from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.problem.rows import Field, Rows
from pinnwright.problem.setting import Setting
from pinnwright.problem.spec import Spec
from pinnwright.results.encoding import NUMERIC, Decoder, Encoder
from pinnwright.results.files import PathLike, replacing
from pinnwright.tables import Sheet
from pinnwright.verification.rendering import strict
from pinnwright.verification.report import Answer, Report, Uncertainty

FORMAT = 1
MANIFEST = "pinnwright"

Contents = tuple[Setting, Field, Uncertainty | None, Report, dict[str, list[float]]]


def write(path: PathLike, contents: Contents) -> None:
    setting, field, uncertainty, report, history = contents
    for name, value in setting.spec.let.items():  # a later question may need a table that nothing has read
        if isinstance(value, str):
            with contextlib.suppress(ProblemError):
                setting.scope.build(name)
    spec = {key.name: getattr(setting.spec, key.name) for key in fields(Spec)}
    spec["let"] = {name: None if callable(value) else value for name, value in setting.spec.let.items()}
    encoder = Encoder()
    manifest = {
        "format": FORMAT,
        "problem": strict(spec),
        "report": report.to_dict(),
        "history": {name: encoder.encode(np.array(column, float)) for name, column in history.items()},
        "sheets": {name: encoder.encode(sheet) for name, sheet in setting.sheets.items()},
        "frame": encoder.encode(setting.frame),
        "field": encoder.encode(field),
        "uncertainty": encoder.encode(uncertainty),
        "objects": encoder.objects,
    }
    text = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    arrays: dict[str, Any] = {MANIFEST: text} | {str(i): array for i, array in enumerate(encoder.arrays)}
    if (
        len(text) > limits.SAVED_TEXT_BYTES
        or sum(a.nbytes + 256 for a in arrays.values()) > limits.SAVED_BYTES
    ):
        raise ProblemError(f"The solution is over the limit of {limits.SAVED_BYTES:,} bytes for a saved one.")
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)


def read(path: PathLike) -> Contents:
    if not os.path.isfile(path):
        raise ProblemError(f"Cannot read {quote(path)}: there is no such file.")
    try:
        return _rebuilt(*_unpacked(path))
    except ProblemError as error:
        raise ProblemError(f"Cannot load {quote(path)}: {error}") from None
    except PermissionError as error:
        raise ProblemError(f"Cannot read {quote(path)}: {error.strerror}.") from None
    except Exception as error:  # damage can surface as any exception, from zipfile to a field's formula
        raise ProblemError(
            f"Cannot load {quote(path)}: it is not a saved solution, or is truncated or damaged. "
            "Make one with `pinnwright solve FILE --save OUT.npz`."
        ) from error


def _unpacked(path: PathLike) -> tuple[dict[str, Any], list[Array]]:
    too_large = ProblemError(f"it is over the limit of {limits.SAVED_BYTES:,} bytes, or holds too much text.")
    if os.path.getsize(path) > 1.1 * limits.SAVED_BYTES:
        raise too_large
    with zipfile.ZipFile(path) as archive:

        def array(name: object) -> Array:
            with archive.open(f"{name}.npy") as member:
                found = np.lib.format.read_array(member, allow_pickle=False)
            if found.dtype.kind not in NUMERIC:
                raise TypeError("an array does not hold numbers")
            return found

        sizes = [member.file_size for member in archive.infolist()]
        text_size = archive.getinfo(f"{MANIFEST}.npy").file_size
        if sum(sizes) > limits.SAVED_BYTES or text_size > limits.SAVED_TEXT_BYTES + 256:
            raise too_large
        manifest = json.loads(array(MANIFEST).tobytes())
        if manifest["format"] != FORMAT:
            raise ProblemError(
                f"it has format {quote(manifest['format'])}, and this version reads format {FORMAT}. "
                "It is from a newer pinnwright: upgrade."
            )
        return manifest, [array(i) for i in range(len(sizes) - 1)]


def _rebuilt(manifest: dict[str, Any], arrays: list[Array]) -> Contents:
    decode = Decoder(manifest["objects"], arrays).decode
    sheets = {name: decode(sheet) for name, sheet in manifest["sheets"].items()}

    def saved_sheet(name: str) -> Sheet:
        if name not in sheets:
            raise ProblemError(f"the data file {quote(name)} was not saved with the solution.")
        return sheets[name]

    problem = manifest["problem"]
    functions = {name: None for name, value in problem["let"].items() if value is None}
    spec = Spec.checked(**problem | {"let": {k: v for k, v in problem["let"].items() if k not in functions}})
    setting = Setting.of(replace(spec, let=spec.let | functions), saved_sheet, decode(manifest["frame"]))
    setting.sheets.update(sheets)
    field, uncertainty = decode(manifest["field"]), decode(manifest["uncertainty"])
    report = manifest["report"]
    answers = {name: Answer(**answer) for name, answer in report["answers"].items()}
    report = Report(**report | {"answers": answers, "notes": tuple(report["notes"])})
    history = {name: decode(column).tolist() for name, column in manifest["history"].items()}
    _try_out(setting, field, uncertainty, report)
    return setting, field, uncertainty, report, history


def _try_out(setting: Setting, field: Field, uncertainty: Uncertainty | None, report: Report) -> None:
    """Use each part once, so that damage is found now."""
    rows = Rows.derivative(setting.scatter(7)[:7])
    others = [] if uncertainty is None else [uncertainty.spread, uncertainty.reference or field]
    shapes = [np.shape(part.apply(rows)) for part in (field, *others)]
    if shapes[0] != (len(rows),) or any(shape[-1] != len(rows) for shape in shapes) or not str(report):
        raise ValueError("a field has the wrong shape")
