"""All the numbers of a CSV file."""

import functools
import os
from collections.abc import Iterator

import numpy as np

from pinnwright import limits
from pinnwright.errors import ProblemError, quote
from pinnwright.tables.cells import (
    WHITESPACE,
    CellError,
    Notation,
    is_remark,
    is_skipped,
    is_total,
    marks_a_total,
    refusal,
    shows_grouping,
    split,
    without_comment,
)
from pinnwright.tables.files import read_text
from pinnwright.tables.layout import Layout, find_layout
from pinnwright.tables.names import INDEX_NAMES
from pinnwright.tables.sheet import Sheet

LINE_LENGTH = 100_000  # characters; a point in 1,000 dimensions takes 25,000
BLOCK_LENGTH = 250_000  # characters split into lines at a time, which keeps the memory near the file's size
HEAD_LINES = 1_000  # the numbers must start within these; instruments write a few dozen lines of preamble
LINES_PER_ROW = 3  # room for an empty line and a comment beside each row


def read_sheet(
    path: str | os.PathLike[str],
    *,
    max_bytes: int = limits.TABLE_FILE_BYTES,
    max_rows: int = limits.TABLE_ROWS,
) -> Sheet:
    """The numbers and column names of a CSV file, in any of the forms in docs/data-files.md.

    Whatever is wrong with the file, or has two readings, raises `ProblemError`.
    """
    return sheet_of(read_text(path, max_bytes), os.path.basename(path), max_rows)


def sheet_of(text: str, source: str, max_rows: int) -> Sheet:
    _check_rows(text, source, max_rows)
    layout = find_layout(head_of(text, source), source)
    values, names = _Body(text, source, layout).values(), layout.names
    if len(names) > 2 and names[0] in INDEX_NAMES and _is_row_index(values[:, 0]):
        values, names = values[:, 1:], names[1:]
    return Sheet(source, names, values)


def blocks(text: str, source: str) -> Iterator[tuple[int, list[str]]]:
    """The text's lines, a block at a time, with the index of each block's first line."""
    position = first = 0
    while position < len(text):
        end = text.find("\n", position + BLOCK_LENGTH)
        end = len(text) if end < 0 else end
        lines = text[position:end].split("\n")
        longest = max(lines, key=len)
        if len(longest) > LINE_LENGTH:
            cause = f"the line is too long: {len(longest):,} characters, and the limit is {LINE_LENGTH:,}."
            raise refusal(source, first + lines.index(longest), cause)
        yield first, lines
        position, first = end + 1, first + len(lines)


def head_of(text: str, source: str) -> list[str]:
    """The lines among which the numbers must start."""
    _, lines = next(blocks(text, source), (0, []))
    return lines[:HEAD_LINES]


def _check_rows(text: str, source: str, max_rows: int) -> None:
    """Refuse a long file before any time goes into its numbers."""
    count = text.count("\n") + 1
    if max_rows < count <= LINES_PER_ROW * max_rows + HEAD_LINES:
        head = head_of(text, source)
        count = sum(not is_skipped(line) for _, lines in blocks(text, source) for line in lines)
        count -= sum(not is_skipped(line) for line in head[: find_layout(head, source).start])
    if count > max_rows:
        raise ProblemError(
            f"{quote(source)} has too many rows: {count:,}, and the limit is {max_rows:,}. Keep fewer rows."
        )


def _is_row_index(column: np.ndarray) -> bool:
    """Whether an unnamed first column is the row labels that pandas and R write."""
    return bool(np.all(column == np.round(column))) and len(np.unique(column)) == len(column)


class _Body:
    """The lines from the first row of numbers to the end."""

    def __init__(self, text: str, source: str, layout: Layout) -> None:
        self.text, self.source, self.layout = text, source, layout
        self.notation = Notation.infer(self._marked_cells(), layout.delimiter)

    def values(self) -> np.ndarray:
        parts = []
        for first, lines in self._blocks():
            plain = self._read_plain(lines)
            parts.append(self._read_carefully(first, lines) if plain is None else plain)
        return np.concatenate(parts)

    def _blocks(self) -> Iterator[tuple[int, list[str]]]:
        for first, lines in blocks(self.text, self.source):
            skip = max(self.layout.start - first, 0)
            yield first + skip, lines[skip:]

    def _marked_cells(self) -> Iterator[str]:
        """The cells of the rows where some cell may hold a point or a comma."""
        delimiter = self.layout.delimiter
        comma = '"' if delimiter == "," else ","
        for _, lines in self._blocks():
            for line in lines:
                if ("." in line or comma in line) and not is_skipped(line):
                    yield from split(without_comment(line), delimiter)

    @functools.cached_property
    def _grouped(self) -> bool:
        return any(map(shows_grouping, self._marked_cells()))

    def _read_plain(self, lines: list[str]) -> np.ndarray | None:
        """A block of nothing but plain numbers, at the speed of NumPy's reader; None for any other."""
        delimiter = None if self.layout.delimiter == WHITESPACE else self.layout.delimiter
        irregular = self.layout.columns.start or self.layout.remarks
        if irregular or not self.notation.settled or not any(map(str.strip, lines)):
            return None
        if self.notation.decimal_mark == ",":
            if delimiter == "," or any("." in line for line in lines):
                return None
            lines = [line.replace(",", ".") for line in lines]
        try:
            values = np.loadtxt(lines, delimiter=delimiter, comments=None, ndmin=2)
        except ValueError:
            return None
        return values if values.shape[1] == len(self.layout.columns) and np.isfinite(values).all() else None

    def _read_carefully(self, first: int, lines: list[str]) -> np.ndarray:
        rows = []
        for index, line in enumerate(lines, first):
            if line != self.layout.header and not is_skipped(line):
                try:
                    rows.append(self._read_row(line))
                except CellError as error:
                    raise refusal(self.source, index, error) from None
        return np.array(rows, dtype=float).reshape(-1, len(self.layout.columns))

    def _read_row(self, line: str) -> list[float]:
        columns = self.layout.columns
        cells = split(without_comment(line), self.layout.delimiter)
        if remarks := self.layout.remarks:
            if any(cell and not is_remark(cell) for i, cell in enumerate(cells) if i in remarks):
                raise CellError(
                    f"{quote(line)} has no text in a column that holds text on line {self.layout.start + 1}. "
                    "Correct one of the two rows, or remove the column."
                )
            if is_total(cells[0]) and self.text.rstrip(" \t\n,;").endswith(line.rstrip(" \t,;")):
                raise CellError(marks_a_total(cells[0]))
            cells = [cell for i, cell in enumerate(cells) if i not in remarks]
        values = [self._read_cell(cell) for cell in cells if cell]
        if len(values) != len(columns) or len(cells) != columns.stop or any(cells[: columns.start]):
            cause = "a value is missing" if len(values) <= len(columns) else "there are too many values"
            raise CellError(
                f"{cause} in {quote(line)}: each row needs {len(columns)}, one in each column. "
                "Correct the row or delete it."
            )
        return values

    def _read_cell(self, cell: str) -> float:
        try:
            return self.notation.read(cell, grouped=False)
        except CellError:  # only now is the search for thousands separators worth its time
            return self.notation.read(cell, self._grouped)
