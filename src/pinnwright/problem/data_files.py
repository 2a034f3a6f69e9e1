"""The data files of a problem, and the one moment from which their dates count."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC
from pathlib import Path

from pinnwright.cad.drawings import read_drawing
from pinnwright.cad.solids import ROUGHEST, read_solid
from pinnwright.errors import ProblemError, quote
from pinnwright.language.data import READERS, request_of
from pinnwright.language.scope import Scope
from pinnwright.problem.constants import request_for
from pinnwright.problem.mentions import is_call, syntax_in
from pinnwright.problem.spec import Spec
from pinnwright.tables import Request, Sheet, read_sheet
from pinnwright.tables.dates import SECONDS, DateError, Moment, read_dates


@dataclass(frozen=True, eq=False)
class Files:
    """The data files of a folder, each read once."""

    folder: Path
    sheets: dict[Request, Sheet] = field(default_factory=dict)
    # Where t = 0 and why, by whether it has a day: times of day alone cannot be placed among dates.
    origins: dict[bool, tuple[Moment, str]] = field(default_factory=dict)

    tol: float = ROUGHEST  # that the facets of a STEP file are fine enough for

    @staticmethod
    def of(spec: Spec, folder: str | os.PathLike[str]) -> Files:
        """The files of a problem. Those that may hold dates are read now, since each bears on the others' times."""
        files, sheets = Files(Path(folder).absolute()), {}
        for request in dict.fromkeys(_named_columns(spec, files)):
            sheets[request] = read_sheet(files.folder / request.file, request)
        starts = [(sheet.start, sheet.source) for sheet in sheets.values() if sheet.start]
        starts.sort(key=lambda own: own[0].when.replace(tzinfo=own[0].when.tzinfo or UTC))
        for start, source in starts:
            files.origins.setdefault(start.has_day, (start, f"the first row of {quote(source)}"))
        if spec.origin is not None:
            origin = _stated_origin(spec.origin, [moment for moment, _ in files.origins.values()])
            files.origins[origin.has_day] = origin, "the problem's `origin`"
        for request, sheet in sheets.items():
            files.sheets[request] = files._from_origin(sheet, request)
        return files

    def __call__(self, request: Request) -> Sheet:
        if request not in self.sheets and request.shape == "drawing":
            self.sheets[request] = read_drawing(self.folder / request.file, request.layer)
        elif request not in self.sheets and request.shape:
            self.sheets[request] = read_solid(self.folder / request.file, self.tol)
        elif request not in self.sheets:
            self.sheets[request] = self._from_origin(read_sheet(self.folder / request.file, request), request)
        return self.sheets[request]

    def faceted_for(self, tol: float) -> Files:
        """These, or else the same with the solids left out whose facets are too coarse, to be read again."""
        kept = {
            request: sheet
            for request, sheet in self.sheets.items()
            if not (request.shape == "solid" and sheet.faceting and tol < self.tol)
        }
        return self if len(kept) == len(self.sheets) else replace(self, sheets=kept, tol=tol)

    def _from_origin(self, sheet: Sheet, request: Request) -> Sheet:
        """The sheet with its dates counted from the origin, and a note that names it."""
        if sheet.start is None:
            return sheet
        own = sheet.start, f"the first row of {quote(sheet.source)}"
        origin, reason = self.origins.setdefault(sheet.start.has_day, own)
        try:
            seconds = sheet.start.since(origin)
        except DateError as error:
            raise ProblemError(
                f"The dates of {quote(sheet.source)} count from {reason}, but {error}"
            ) from None
        values = sheet.values.copy()
        values[:, sheet.dated] += seconds / SECONDS[request.time_unit or "seconds"]
        note = f"{'Dates' if origin.has_day else 'Times with no date'} count from {origin}, {reason}."
        return replace(sheet, values=values, notes=(*sheet.notes, note), start=origin)


def _named_columns(spec: Spec, files: Files) -> Iterator[Request]:
    """The requests in which the user names columns. A faulty one is left to be refused where it is used."""
    scope = Scope(spec.let, spec.unknowns, files)
    names = set(READERS).difference(spec.let, spec.unknowns)
    for call in syntax_in(spec, READERS):
        if is_call(call, *names) and len(call.parts) > 1:
            with contextlib.suppress(ProblemError):
                named = {key: scope.build(part) for key, part in call.value[1].items()}
                yield request_of(call.value[0], list(map(scope.build, call.parts)), named)
    for measured in spec.measured:
        if len(measured.get("columns", ())) > 1:
            yield request_for(measured)


def _stated_origin(text: str, starts: list[Moment]) -> Moment:
    """The moment that the key `origin` gives. With no zone of its own, it has that of the earliest row."""
    try:
        origin, _, doubt = read_dates([text])
    except DateError:
        doubt = text
    if doubt or not text:
        raise ProblemError(f'`origin` is a date and time such as "2025-03-01 09:30", not {quote(text)}.')
    start = next((start for start in starts if start.has_day == origin.has_day), None)
    if start is None:
        kind = "dates" if origin.has_day else "times with no date"
        raise ProblemError(f"`origin` is {quote(text)}, and no data file has {kind} among its named columns.")
    return origin if origin.zone else Moment(origin.when.replace(tzinfo=start.when.tzinfo), start.zone)
