"""A CSV file as a sheet of numbers."""

import array
import contextlib
import functools
import os
import re
from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright import limits
from pinnwright.errors import ProblemError, quote
from pinnwright.tables.cells import GAPS, CellError, Notation, is_number, is_total, is_value
from pinnwright.tables.dates import SECONDS, DateError, dated_columns, read_dates
from pinnwright.tables.files import check_rows, read_text
from pinnwright.tables.layout import find_layout
from pinnwright.tables.records import WHITESPACE, Record, lines_of, records, refusal
from pinnwright.tables.sheet import Request, Sheet, bare_name


def read_sheet(
    path: str | os.PathLike[str],
    request: Request,
    max_bytes: int = limits.TABLE_FILE_BYTES,
    max_rows: int = limits.TABLE_ROWS,
) -> Sheet:
    """The columns that are asked of a file. Whatever is wrong with them, or has two readings, is refused."""
    sheet = _Body(read_text(path, max_bytes, max_rows), os.path.basename(path), request).sheet()
    check_rows(len(sheet.values), max_rows, sheet.source)
    return sheet


class _Body:
    """The rows of a file, in any of the forms in docs/data-files.md."""

    def __init__(self, text: str, source: str, request: Request) -> None:
        self.text, self.source, self.request = text, source, request
        self.layout = layout = find_layout(text, request, source)
        self.width, self.start = layout.width, layout.rows[0].number
        self.columns = request.choose(layout.header, layout.numeric_columns(), source)
        self.unused = sorted(set(range(self.width)).difference(*self.columns))
        names = list(map(bare_name, layout.header))
        self.names = tuple(" ".join(names[i] for i in column) for column in self.columns if names)
        self.labels = {row.cells[0] for row in layout.rows if not row.is_marked}
        self.notes: dict[str, str] = {}  # the first of each kind
        self.dated: tuple[int, ...] = ()
        if request.time_unit is not None:
            cells = ((row.cell(*own) for row in filter(self._is_row, layout.rows)) for own in self.columns)
            firsts = [next((cell for cell in column if cell.lower() not in GAPS), "") for column in cells]
            self.dated = dated_columns(firsts, request.time_unit, request.dates, source)

    def sheet(self) -> Sheet:
        if not self.dated and (plain := self._plain_numbers()) is not None:
            return Sheet(self.source, self.names, plain)
        (lines, values, dates), start = self._read(), None
        for column, cells in dates.items():
            filled = [i for i, cell in enumerate(cells) if cell.lower() not in GAPS]
            try:
                start, seconds, note = read_dates([cells[i] for i in filled], self.request.dates, start)
            except DateError as error:
                raise refusal(self.source, lines[filled[error.row]], error) from None
            values[filled, column] = seconds / SECONDS[self.request.time_unit or "seconds"]
            self.notes["dates"] = note and f"In {quote(self.source)}, {note}"
        is_whole, names = np.isfinite(values).all(axis=1), quote(", ".join(self.names) or "its columns")
        if not is_whole.any():
            raise ProblemError(f"{quote(self.source)} has no row with a value in each of {names}.")
        if not is_whole.all():
            self.notes["gaps"] = (
                f"{np.count_nonzero(~is_whole):,} row(s) of {quote(self.source)} have a gap in {names}, "
                f"and were skipped. The first is on line {lines[int(is_whole.argmin())]}."
            )
        notes = tuple(filter(None, self.notes.values()))
        return Sheet(self.source, self.names, values[is_whole], notes=notes, start=start, dated=self.dated)

    def _rows(self) -> Iterator[Record]:
        return filter(self._is_row, records(self.text, self.layout.delimiter, self.source, self.start))

    def _is_row(self, record: Record) -> bool:
        """Whether it is no comment and no repeated header. A label may start as a comment does, as `#B2`."""
        if record.is_skipped or not record.is_marked:
            return not record.is_skipped and record.cells != self.layout.header
        label = record.cells[0].lstrip("#%/")
        has_labels = 0 in self.unused and not (self.labels and all(map(is_value, self.labels)))
        has_values = any(is_value(record.cell(*column)) for column in self.columns)
        is_wide = (
            record.text.count(self.layout.delimiter) >= max(map(max, self.columns))
            or len(record.cells) >= self.width
        )
        if not (has_labels and has_values and is_wide) or label in self.labels or is_total(label):
            return False
        is_row = not re.match(r"\s*(?:[#%]+\s|//)", record.text)
        fate = (
            "read as a row. A comment needs a space after its sign"
            if is_row
            else "skipped. A label needs quotes"
        )
        place = f"Line {record.number} of {quote(self.source)}"
        self.notes.setdefault(fate, f"{place} starts with {quote(record.cells[0])}, and was {fate}.")
        return is_row

    def _plain_numbers(self) -> np.ndarray | None:
        """The values at the speed of NumPy's reader, if every line is a full row of plain numbers."""
        delimiter, lines = self.layout.delimiter, lines_of(self.text, self.start)
        if delimiter == ";" or (delimiter != "," and "," in self.layout.rows[0].text):
            if not self._notation.settled:
                return None
            if self._notation.decimal_mark == ",":
                lines = (line.replace(".", "?").replace(",", ".") for line in lines)
        with contextlib.suppress(ValueError):
            values = np.loadtxt(lines, delimiter=delimiter.strip(" ") or None, comments=None, ndmin=2)
            if values.shape[1] == self.width and np.isfinite(values).all():
                return values[:, [column for (column,) in self.columns]]
        return None

    def _read(self) -> tuple[Sequence[int], np.ndarray, dict[int, list[str]]]:
        """Each row's line, its numbers with NaN for a gap or a date, and the cells of each column of dates."""
        lines, numbers, dates = array.array("q"), array.array("d"), {j: list[str]() for j in self.dated}
        row = self.layout.rows[0]
        try:
            for row in self._rows():
                lines.append(row.number)
                for j, column in enumerate(self.columns):
                    cell = row.cell(*column)
                    if j in dates:
                        dates[j].append(cell)
                    is_gap = j in dates or (self.request.skips_gaps and cell.lower() in GAPS)
                    numbers.append(np.nan if is_gap else self._notation.read(cell))
                self._check_width(row)
            if label := next(filter(is_total, row.cells), None):
                raise CellError(
                    f"{quote(label)} marks a total, not data. Delete the row, or start it with #."
                )
        except CellError as error:
            raise refusal(self.source, row.number, f"{error} The row is {quote(row.text)}.") from None
        return lines, np.array(numbers).reshape(-1, len(self.columns)), dates

    def _check_width(self, row: Record) -> None:
        """Refuse a row whose values may be in the wrong columns. A last remark may hold delimiters of its own."""
        count, width = len(row.cells), self.width
        is_long = count > width and is_number(row.cells[width - 1]) and len(row.before_comment) > width
        if is_long or (count < width and self.layout.delimiter == WHITESPACE):
            raise CellError(
                f"there are too {'many' if is_long else 'few'} values: {count}, for {width} columns. Use one "
                "delimiter throughout; with decimal commas, separate the columns by semicolons."
            )

    @functools.cached_property
    def _notation(self) -> Notation:
        def cells(columns: Sequence[int]) -> Iterator[str]:
            return (row.cell(i) for row in (self._rows() if columns else ()) for i in columns)

        numeric = [column[0] for j, column in enumerate(self.columns) if j not in self.dated]
        return Notation.infer(lambda: cells(numeric), cells(self.unused), self.layout.delimiter)
