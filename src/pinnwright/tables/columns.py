"""Some columns of a file, by their names. The others may hold anything."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pinnwright import limits
from pinnwright.errors import ProblemError, quote, suggest
from pinnwright.tables.cells import (
    WHITESPACE,
    CellError,
    Notation,
    is_skipped,
    looks_numeric,
    shows_grouping,
    split,
    without_comment,
)
from pinnwright.tables.dates import DateError, elapsed, is_date
from pinnwright.tables.files import read_text
from pinnwright.tables.layout import COLUMNS, DELIMITERS, MISSING, bare_name, header_cells, is_total, refusal
from pinnwright.tables.reader import HEAD_LINES, LINES_PER_ROW, blocks, sheet_of
from pinnwright.tables.request import Request
from pinnwright.tables.sheet import Sheet, find_columns

GAPS = MISSING | {"", "-", "--", "---", "nat", "#nv", "#value!", "#div/0!"}
UNIT_ROWS = 3  # under a header; Campbell's loggers write two
REMARK_LINES = 20  # of one cell in quotes
LABEL = re.compile(r'"?#\d')  # a row that is numbered so is no comment

Row = tuple[int, list[str]]  # the index of its line, and its cells


class Header(NamedTuple):
    index: int  # type: ignore[assignment]
    delimiter: str
    cells: list[str]
    chosen: list[tuple[int, ...]]  # for each column that is wanted, the cells that are joined to make it


def read_columns(
    path: str | os.PathLike[str],
    request: Request,
    *,
    max_bytes: int = limits.TABLE_FILE_BYTES,
    max_rows: int = limits.TABLE_ROWS,
) -> Sheet:
    """Whatever is wrong with those columns, or has two readings, raises `ProblemError`."""
    source, text = os.path.basename(path), read_text(path, max_bytes)
    head = next(blocks(text, source), (0, []))[1][:HEAD_LINES]
    header = _find_header(head, request, source) if request.columns else None
    if header is None or text.count("\n") > LINES_PER_ROW * max_rows + HEAD_LINES:
        if request.time_unit is not None:
            _refuse_unknown_names(head, request, source)
        return request.picked(sheet_of(text, source, max_rows))
    rows = _Rows(text, source, header, request)
    if not request.time_unit and rows.starts_with_numbers_only():
        with contextlib.suppress(ProblemError):  # that reader is ten times as quick
            return request.picked(sheet_of(text, source, max_rows))
    return rows.sheet(max_rows)


def _chosen(cells: list[str], request: Request, source: str) -> list[tuple[int, ...]] | None:
    """A name is matched as it stands, or else without its unit. 'Date+Time' joins two columns."""
    names = list(map(bare_name, cells))
    parts = [
        [aliases]
        if aliases[0] in (*cells, *names) or "+" not in aliases[0]
        else [(p.strip(),) for p in aliases[0].split("+")]
        for aliases in request.columns
    ]
    wanted = list(itertools.chain(*parts))
    spelt = {alias for aliases in wanted for alias in aliases}
    found = find_columns(
        [cell if cell in spelt else name for cell, name in zip(cells, names, strict=True)], wanted, source
    )
    if len(found) < len(wanted):
        return None
    columns = (found[position] for position in range(len(wanted)))
    return [tuple(itertools.islice(columns, len(own))) for own in parts]


def _find_header(head: Sequence[str], request: Request, source: str) -> Header | None:
    """The last line that names every column, before the first row that has values in them."""
    header = None
    for index, line in enumerate(head):
        if header and _has_values(split(line, header.delimiter), header) and not is_skipped(line.lstrip("#")):
            break
        if not any(map(str.isalpha, line)):
            continue
        for delimiter in DELIMITERS[: -1 if is_skipped(line) else None]:
            cells = header_cells(line, delimiter) if delimiter in line or delimiter == WHITESPACE else []
            if 1 < len(cells) <= COLUMNS and (chosen := _chosen(cells, request, source)):
                header = Header(index, delimiter, cells, chosen)
                break
    else:
        return None
    return header


def _has_values(cells: list[str], header: Header) -> bool:
    own = [_cell(cells, columns) for columns in header.chosen]
    return any(looks_numeric(cell) or is_date(cell) for cell in own)


def _cell(cells: list[str], columns: tuple[int, ...]) -> str:
    parts = [without_comment(cells[i]) if i < len(cells) else "" for i in columns]
    return " ".join(parts) if all(parts) else ""


def _refuse_unknown_names(head: Sequence[str], request: Request, source: str) -> None:
    """For columns that the user named, if the likeliest header lacks one."""
    lines = (header_cells(line.lstrip("# "), delimiter) for line in head for delimiter in DELIMITERS)
    wanted = {part.strip().casefold() for (name,) in request.columns for part in (name, *name.split("+"))}

    def likeness(cells: list[str]) -> tuple[int, int]:
        words = [cell for cell in cells if cell[:1].isalpha() and not is_date(cell)]
        matches = len(wanted & {bare_name(cell).casefold() for cell in cells})
        return matches, len(words) if len(words) == len(cells) else 0

    cells = max(lines, key=likeness, default=[])
    names = [bare_name(cell) for cell in cells if cell] if any(likeness(cells)) else []
    for (name,) in request.columns:
        if not find_columns(names, [(name,)], source) and name not in cells:
            known = f"Its columns are {quote(', '.join(names))}." if names else "It has no header."
            raise ProblemError(
                f"{quote(source)} has no column named {quote(name)}. {known}{suggest(name, names)}"
            )


class _Rows:
    def __init__(self, text: str, source: str, header: Header, request: Request):
        self.text, self.source, self.header, self.request = text, source, header, request

    def _lines(self) -> Iterator[tuple[int, str]]:
        """Those under the header, with a remark in quotes that runs over several made one."""
        every = (pair for first, lines in blocks(self.text, self.source) for pair in enumerate(lines, first))
        opens = re.compile(rf'(?:^|{re.escape(self.header.delimiter)})"(?:[^"]|"")*+$')
        for index, line in (below := itertools.islice(every, self.header.index + 1, None)):
            if line.count('"') % 2 and opens.search(line):
                for _ in range(REMARK_LINES):
                    line += " " + next(below, (0, ""))[1]
                    if not line.count('"') % 2:
                        break
                if line.count('"') % 2 and opens.search(line):
                    raise refusal(self.source, index, "a quotation mark opens a cell, and none closes it.")
            yield index, line

    def _rows(self) -> Iterator[Row]:
        header, count, may_be_labelled = self.header, 0, (0,) not in self.header.chosen
        for index, line in self._lines():
            is_label = (
                may_be_labelled and LABEL.match(line) and _has_values(split(line, header.delimiter), header)
            )
            if is_skipped(line) and not is_label:
                continue
            cells = split(without_comment(line) if header.delimiter == WHITESPACE else line, header.delimiter)
            if cells == header.cells or (
                not count and index <= header.index + UNIT_ROWS and self._are_units(cells)
            ):
                continue
            count, may_be_labelled = count + 1, may_be_labelled and not looks_numeric(cells[0])
            yield index, cells

    def _are_units(self, cells: list[str]) -> bool:
        has_number = any(looks_numeric(cell) or is_date(cell) for cell in cells)
        own = (_cell(cells, columns) for columns in self.header.chosen)
        return not has_number and not any(
            cell.lower() in MISSING or re.match(r"[-+]?\d[\d.,]", cell) for cell in own
        )

    def starts_with_numbers_only(self) -> bool:
        cells = next(self._rows(), (0, []))[1]
        return all(looks_numeric(cell) and not is_date(cell) for cell in cells)

    def _reading(self) -> tuple[int, ...]:
        """The one other column of numbers, or else the one of that name."""
        names, used = list(map(bare_name, self.header.cells)), set(itertools.chain(*self.header.chosen))
        rows = [cells for _, cells in itertools.islice(self._rows(), HEAD_LINES)]
        others = [
            i
            for i, name in enumerate(names)
            if i not in used and name not in ("", "Unnamed: 0")
            if any(looks_numeric(cell := _cell(cells, (i,))) and not is_date(cell) for cells in rows)
        ]
        named = find_columns([names[i] for i in others], [(self.request.reading or "value",)], self.source)
        if len(others) != 1 and not named:
            raise ProblemError(
                f"{quote(self.source)} has {len(others)} columns of numbers beside the coordinates, where exactly 1 "
                f"must hold the value. Its columns are {quote(', '.join(names))}. Name those to use, the value last."
            )
        return (others[named.get(0, 0)],)

    def _check_width(self, index: int, cells: list[str]) -> None:
        """A remark in the last column may have delimiters of its own."""
        width, is_spaced = len(self.header.cells), self.header.delimiter == WHITESPACE
        ends_in_text = len(cells) >= width and not (looks_numeric(without_comment(cells[width - 1])))
        if (len(cells) > width and not ends_in_text) or (is_spaced and len(cells) < width):
            raise refusal(
                self.source,
                index,
                f"it has {len(cells)} values, which do not match the {width} names on line {self.header.index + 1}. "
                "Give each row one value in each column; with decimal commas, separate the columns by semicolons.",
            )

    def sheet(self, max_rows: int) -> Sheet:
        chosen = self.header.chosen + ([] if self.request.reading is None else [self._reading()])
        lines, rows, cells = [], [], list[str]()
        for index, cells in self._rows():
            self._check_width(index, cells)
            lines.append(index)
            rows.append([_cell(cells, columns) for columns in chosen])
            if len(rows) > max_rows:
                raise ProblemError(
                    f"{quote(self.source)} has too many rows: the limit is {max_rows:,}. Keep fewer."
                )
        if label := next(filter(is_total, cells), None):
            raise refusal(
                self.source,
                lines[-1],
                f"{quote(label)} marks a total, not data. Delete the row, or start it with #.",
            )
        names = tuple(" ".join(bare_name(self.header.cells[i]) for i in columns) for columns in chosen)
        values = self._values(lines, list(zip(*rows, strict=True)), names)
        is_whole = np.isfinite(values).all(axis=1)
        if not is_whole.any():
            raise ProblemError(
                f"{quote(self.source)} has no row with a value in each of {quote(', '.join(names))}."
            )
        note = (
            f"{np.count_nonzero(~is_whole):,} row(s) of {quote(self.source)} have a gap in {quote(', '.join(names))}, "
            f"and were skipped. The first is on line {lines[is_whole.argmin()] + 1}."
        )
        return Sheet(self.source, names, values[is_whole], "" if is_whole.all() else note)

    def _values(self, lines: list[int], columns: list[tuple[str, ...]], names: tuple[str, ...]) -> np.ndarray:
        """With NaN for a gap. Of several faults, the one on the first line is raised."""
        request, values, faults = self.request, np.full((len(lines), len(names)), np.nan), []
        dated = list(map(self._holds_dates, columns))
        if request.time_unit and not any(dated):
            raise ProblemError(
                f"`time_unit` is for dates, and {quote(', '.join(names))} of {quote(self.source)} hold none."
            )
        numbers = [cell for column, own in zip(columns, dated, strict=True) if not own for cell in column]
        others = (cell for _, cells in self._rows() for cell in cells if not is_date(cell))
        notation = Notation.infer(itertools.chain(numbers, others), self.header.delimiter)
        read = functools.partial(notation.read, grouped=any(map(shows_grouping, numbers)))
        for j, column in enumerate(columns):
            filled = [i for i, cell in enumerate(column) if cell.lower() not in GAPS]
            if len(filled) < len(column) and not request.skips_gaps:
                gap = min(set(range(len(column))) - set(filled))
                faults.append(
                    (gap, f"a value is missing in {quote(names[j])}. Correct the row or delete it.")
                )
            try:
                if dated[j]:
                    values[filled, j] = elapsed(
                        [column[i] for i in filled], request.time_unit or "", request.dates
                    )
                else:
                    for i in filled:
                        values[i, j] = read(column[i])
            except CellError as error:
                faults.append((i, str(error)))
            except DateError as error:
                faults.append((filled[error.args[0]], error.args[1]))
        if faults:
            raise refusal(self.source, lines[min(faults)[0]], min(faults)[1])
        return values

    def _holds_dates(self, column: Sequence[str]) -> bool:
        first = next((cell for cell in column if cell.lower() not in GAPS), "")
        is_compact = bool(self.request.time_unit and re.fullmatch(r"(?:19|20)\d{6}", first))
        return self.request.time_unit is not None and (is_date(first) or is_compact)
