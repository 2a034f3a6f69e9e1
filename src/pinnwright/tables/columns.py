"""Some columns of a file, by their names. The others may hold anything."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright import limits
from pinnwright.errors import ProblemError, quote
from pinnwright.tables.cells import (
    MISSING,
    WHITESPACE,
    CellError,
    Notation,
    is_plain_number,
    is_skipped,
    is_total,
    is_value,
    looks_numeric,
    marks_a_total,
    refusal,
    shows_grouping,
    split,
    without_comment,
)
from pinnwright.tables.dates import DateError, elapsed, is_date
from pinnwright.tables.files import read_text
from pinnwright.tables.header import Header, find_header, joined_cell, refuse_unknown_names
from pinnwright.tables.names import INDEX_NAMES, bare_name
from pinnwright.tables.reader import HEAD_LINES, LINES_PER_ROW, blocks, head_of, sheet_of
from pinnwright.tables.request import Request
from pinnwright.tables.sheet import Sheet, find_columns

GAPS = MISSING | {"", "-", "--", "---", "nat", "#nv", "#value!", "#div/0!"}
UNIT_ROWS = 3  # under a header; Campbell's loggers write two
REMARK_LINES = 20  # of one cell in quotes
LABEL = re.compile(r'"?#\d')  # a row that is numbered so is no comment
DAMAGED_NUMBER = re.compile(r"[-+]?\d[\d.,]")  # a unit such as 1/s starts with one digit at most

Row = tuple[int, list[str]]  # the index of its line, and its cells


def read_columns(
    path: str | os.PathLike[str],
    request: Request,
    *,
    max_bytes: int = limits.TABLE_FILE_BYTES,
    max_rows: int = limits.TABLE_ROWS,
) -> Sheet:
    """Whatever is wrong with those columns, or has two readings, raises `ProblemError`."""
    source, text = os.path.basename(path), read_text(path, max_bytes)
    head = head_of(text, source)
    header = find_header(head, request, source) if request.columns else None
    if header is None or text.count("\n") > LINES_PER_ROW * max_rows + HEAD_LINES:
        if request.time_unit is not None:
            refuse_unknown_names(head, request, source)
        return request.picked(sheet_of(text, source, max_rows))
    rows = _Rows(text, source, header, request)
    if not request.time_unit and rows.starts_with_numbers_only():
        with contextlib.suppress(ProblemError):  # that reader is ten times as quick
            return request.picked(sheet_of(text, source, max_rows))
    return rows.sheet(max_rows)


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
        header, has_started = self.header, False
        may_be_labelled = (0,) not in header.chosen
        for index, line in self._lines():
            is_label = may_be_labelled and LABEL.match(line) and header.finds_values_in(line)
            if is_skipped(line) and not is_label:
                continue
            cells = split(without_comment(line) if header.delimiter == WHITESPACE else line, header.delimiter)
            may_be_units = not has_started and index <= header.index + UNIT_ROWS
            if cells == header.cells or (may_be_units and self._are_units(cells)):
                continue
            has_started = True
            may_be_labelled = may_be_labelled and not looks_numeric(cells[0])
            yield index, cells

    def _are_units(self, cells: list[str]) -> bool:
        if any(map(is_value, cells)):
            return False
        own = (joined_cell(cells, columns) for columns in self.header.chosen)
        return not any(cell.lower() in MISSING or DAMAGED_NUMBER.match(cell) for cell in own)

    def starts_with_numbers_only(self) -> bool:
        _, cells = next(self._rows(), (0, []))
        return all(map(is_plain_number, cells))

    def _reading(self) -> tuple[int, ...]:
        """The one other column of numbers, or else the one of that name."""
        names, used = list(map(bare_name, self.header.cells)), set(itertools.chain(*self.header.chosen))
        rows = [cells for _, cells in itertools.islice(self._rows(), HEAD_LINES)]
        unused = [i for i, name in enumerate(names) if i not in used and name not in INDEX_NAMES]
        others = [i for i in unused if any(is_plain_number(joined_cell(cells, (i,))) for cells in rows)]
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
            rows.append([joined_cell(cells, columns) for columns in chosen])
            if len(rows) > max_rows:
                raise ProblemError(
                    f"{quote(self.source)} has too many rows: the limit is {max_rows:,}. Keep fewer."
                )
        if label := next(filter(is_total, cells), None):
            raise refusal(self.source, lines[-1], marks_a_total(label))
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
                    moments = [column[i] for i in filled]
                    values[filled, j] = elapsed(moments, request.time_unit or "", request.dates)
                else:
                    for i in filled:
                        values[i, j] = read(column[i])
            except CellError as error:
                faults.append((i, str(error)))
            except DateError as error:
                position, cause = error.args
                faults.append((filled[position], cause))
        if faults:
            row, cause = min(faults)
            raise refusal(self.source, lines[row], cause)
        return values

    def _holds_dates(self, column: Sequence[str]) -> bool:
        first = next((cell for cell in column if cell.lower() not in GAPS), "")
        is_compact = bool(self.request.time_unit and re.fullmatch(r"(?:19|20)\d{6}", first))
        return self.request.time_unit is not None and (is_date(first) or is_compact)
