"""Where the rows of a CSV file start, what separates their cells, and which of its columns hold numbers."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from pinnwright import limits
from pinnwright.errors import ProblemError, quote
from pinnwright.tables.cells import MISSING, is_number, is_text, is_value, starts_as_number
from pinnwright.tables.records import WHITESPACE, Record, heads_of, refusal
from pinnwright.tables.sheet import INDEX_NAMES, Request, bare_name, header_cells, is_unit

COLUMNS = 2 * limits.DIMENSION  # every coordinate, and room for other columns beside them
UNIT_ROWS = 3  # under a header; Campbell's loggers write two

_WORD = re.compile(r"[^\W\d]\w*")
_DECIMAL_COMMA = re.compile(r" *[+\-\u2212]?\d+(?:,\d+)?(?:[eE][+-]?\d+)? *")


class FileLayout(NamedTuple):
    """The top of a file, as one delimiter parts it."""

    delimiter: str
    header: list[str]  # empty if there is none
    rows: list[Record]  # the first few, without comments

    @property
    def width(self) -> int:
        return len(self.header or self.rows[0].before_comment)

    def numeric_columns(self) -> list[int]:
        """All but those of text, the empty ones that pad a spreadsheet, and the row labels of pandas and R."""
        rows = [row for row in self.rows if not row.is_marked and row.cells != self.header] or self.rows
        found = []
        for i, name in enumerate(self.header or [""] * self.width):
            cells = [row.cell(i) for row in rows]
            has_text = any(is_text(row.cells[i]) for row in rows if self.header and i < len(row.cells))
            is_counted = all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)
            is_index = not i and len(self.header) > 2 and name in INDEX_NAMES and is_counted
            if not is_index and (any(map(is_number, cells)) or (not has_text and (name or any(cells)))):
                found.append(i)
        return found


def find_layout(text: str, request: Request, source: str) -> FileLayout:
    """The layout under a header that names the wanted columns, or else that of the earliest row of numbers."""
    heads = heads_of(text, source)
    named = [own for key, head in heads.items() if (own := _by_names(head, key, request, source))]
    if named:  # columns that are aligned by runs of tabs are full only when parted at any white space
        return max(named, key=lambda own: all(_is_full(row, own.delimiter, own.width) for row in own.rows))
    layout = _by_shape({delimiter: _content(head, delimiter) for delimiter, head in heads.items()})
    if layout is None:
        fault = f"has no row of numbers. It starts {quote(text)}" if text.strip() else "is empty"
        raise ProblemError(f"{quote(source)} {fault}.")
    if layout.width > COLUMNS:
        cause = f"{layout.width:,} columns are too many; the limit is {COLUMNS:,}."
        raise refusal(source, layout.rows[0].number, cause)
    return layout._replace(header=layout.header or _commented_header(heads, layout))


def _commented_header(heads: dict[str, list[Record]], layout: FileLayout) -> list[str]:
    """The names in the last comment above the rows, where `numpy.savetxt` writes them; or else none."""
    for delimiter in (layout.delimiter, WHITESPACE):
        above = [own for own in heads[delimiter] if own.number < layout.rows[0].number and own.cells]
        cells = header_cells(above[-1], delimiter) if above and above[-1].is_marked else []
        if len(cells) == layout.width and all(_WORD.fullmatch(bare_name(cell)) for cell in cells):
            return cells
    return []


def _by_names(head: Sequence[Record], delimiter: str, request: Request, source: str) -> FileLayout | None:
    """The header is the last record that names every wanted column, before the first with values in them."""
    header, columns, start = list[str](), list[tuple[int, ...]](), 0
    for i, record in enumerate(head if request.columns else ()):
        if not record.is_skipped and any(is_value(record.cell(*column)) for column in columns):
            rows = [row for row in head[start:] if not row.is_skipped]
            units = 0
            while units < UNIT_ROWS and _is_units(rows[units], columns):
                units += 1
            return FileLayout(delimiter, header, rows[units:])
        cells = header_cells(record, delimiter) if any(map(is_text, record.cells)) else []
        if 1 < len(cells) <= COLUMNS and not (record.is_marked and delimiter == WHITESPACE):
            if all(found := request.named_in(cells, source)):
                header, columns, start = cells, found, i + 1
            elif header and head[start - 1].is_marked and not (record.is_marked or all(map(is_unit, cells))):
                header, columns = [], []  # that was a comment, and this is the header
    return None


def _is_units(record: Record, columns: Sequence[tuple[int, ...]]) -> bool:
    """Whether a record under the header is no damaged row. A unit such as 1/s starts with one digit at most."""
    own = (record.cell(*column).lower() for column in columns)
    is_damaged = any(cell in MISSING or re.match(r"[-+]?\d[\d.,]", cell) for cell in own)
    return not is_damaged and not any(map(is_value, [*record.cells, *(record.cell(*c) for c in columns)]))


def _by_shape(contents: dict[str, list[Record]]) -> FileLayout | None:
    """The layout of the earliest row of numbers, or failing that of the first record with a value among others."""
    starts = [(key, i) for key, content in contents.items() if (i := _first_row(content, key)) >= 0]
    if starts:
        delimiter, first = min(starts, key=lambda start: contents[start[0]][start[1]].number)
        return _from_row(contents[delimiter], first, delimiter)
    for delimiter, content in contents.items():
        for i, record in enumerate(content):
            if len(record.cells) > 1 and any(map(is_value, record.cells)) and not record.is_marked:
                return _from_row(content, i, delimiter)
    return None


def _content(head: Sequence[Record], delimiter: str) -> list[Record]:
    """The records without comments, Excel's `sep=;`, and a row of units under a row of names."""
    kept = [own for own in head if not own.is_skipped and not own.text.lower().lstrip('"').startswith("sep=")]

    def is_units(above: Record, own: Record) -> bool:
        if not all(map(is_unit, own.cells)):
            return False
        is_padded = delimiter != WHITESPACE and above.text.count(delimiter) == own.text.count(delimiter)
        return is_padded or len(header_cells(above, delimiter)) == len(own.cells)

    return kept[:1] + [own for above, own in itertools.pairwise(kept) if not is_units(above, own)]


def _is_full(record: Record, delimiter: str, width: int = 0) -> bool:
    """Whether the record is nothing but numbers, after any empty cells, and at least so wide."""
    cells = record.before_comment
    if delimiter == "," and any(" " in cell for cell in cells) and '"' not in record.text:
        return False  # `1,5 250` is two columns with a space between them
    is_parted = delimiter == WHITESPACE or len(cells) > 1 or record.text.rstrip().endswith(delimiter)
    padding = next((i for i, cell in enumerate(cells) if cell), 0)
    return is_parted and len(cells) >= max(width, 1) and all(map(is_number, cells[padding:]))


def _is_names(record: Record) -> bool:
    return len(record.cells) > 1 and not record.is_marked and all(map(is_text, filter(None, record.cells)))


def _first_row(content: Sequence[Record], delimiter: str) -> int:
    """The position of the first record of numbers alone, or of numbers and text under their names; or else -1."""
    for i, record in enumerate(content):
        if _is_full(record, delimiter):
            return i
        may_be_row = (
            delimiter != WHITESPACE and len(record.cells) > 1 and any(map(starts_as_number, record.cells))
        )
        if may_be_row and i and _is_names(content[i - 1]):
            width, rest = len(content[i - 1].cells), content[i:]
            has_wider_names = any(len(own.cells) > width and _is_names(own) for own in rest)
            if not (has_wider_names or any(_is_full(own, delimiter, width) for own in rest)):
                return i  # either would make these two lines part of a preamble
    return -1


def _is_header_of_pandas(content: Sequence[Record], delimiter: str) -> bool:
    """pandas heads unnamed columns 0, 1, ..., after the name of its index if that has one."""
    index, *numbers = content[0].cells
    is_over_a_row = len(content) > 1 and all(content[1].cells) and _is_full(content[1], delimiter, 2)
    is_counted = is_over_a_row and numbers == [str(i) for i in range(len(content[1].cells) - 1)]
    return is_counted and (not index or (is_text(index) and len(numbers) == 1))


def _from_row(content: Sequence[Record], first: int, delimiter: str) -> FileLayout:
    """The layout around a row. Damaged rows above it are rows too, so that they are refused and not lost."""
    if first <= 1 and _is_header_of_pandas(content, delimiter):
        return FileLayout(delimiter, content[0].cells, list(content[1:]))
    row, width = content[first], len(content[first].before_comment)
    while first and (content[first - 1].is_marked or _is_damaged(content[first - 1], row, delimiter)):
        first -= 1
    rows = list(content[first:])
    header = header_cells(content[first - 1], delimiter) if first else []
    text = content[first - 1].text.replace('"', "") if first else ""
    words = [bare_name(word) for word in re.split(r"[,;\t|]", text) if word.strip()]
    are_words = all(map(_WORD.fullmatch, words))
    if len(words) == 1 < width and are_words and all(_DECIMAL_COMMA.fullmatch(row.text) for row in rows):
        return FileLayout(";", header, [row._replace(cells=[row.text.strip()]) for row in rows])
    is_list = len(words) > 1 and (len(words) > width or are_words or not _is_full(row, delimiter))
    if len(header) == width or is_list:
        return FileLayout(delimiter, header, rows)
    return FileLayout(delimiter, [], [row for row in rows if not row.is_marked])  # what is above is a title


def _is_damaged(record: Record, below: Record, delimiter: str) -> bool:
    """Whether a record above a row is another, with a bad cell. `NACA 2412` over fractions is a title."""
    first, *_ = filled = [cell for cell in record.cells if cell]
    if delimiter == WHITESPACE and not is_number(first):
        is_named = len(first) > 1 and first.isalpha() and is_text(first) and "." not in record.text
        if len(filled) != len(below.cells) or (is_named and all("." in cell for cell in below.cells)):
            return False
    return starts_as_number(first) or any(map(is_number, filled)) or set(map(str.lower, filled)) <= MISSING
