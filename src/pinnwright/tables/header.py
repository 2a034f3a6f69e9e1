"""The line of a file that names the columns that are wanted."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from pinnwright.errors import ProblemError, quote, suggest
from pinnwright.tables.cells import WHITESPACE, is_skipped, is_value, split, without_comment
from pinnwright.tables.dates import is_date
from pinnwright.tables.layout import COLUMNS, DELIMITERS
from pinnwright.tables.names import bare_name, header_cells
from pinnwright.tables.request import Request
from pinnwright.tables.sheet import find_columns


@dataclass(frozen=True)
class Header:
    index: int  # of its line
    delimiter: str
    cells: list[str]
    chosen: list[tuple[int, ...]]  # for each column that is wanted, the cells that are joined to make it

    def finds_values_in(self, line: str) -> bool:
        cells = split(line, self.delimiter)
        return any(is_value(joined_cell(cells, columns)) for columns in self.chosen)


def joined_cell(cells: list[str], columns: tuple[int, ...]) -> str:
    """Empty if any of its parts is."""
    parts = [without_comment(cells[i]) if i < len(cells) else "" for i in columns]
    return " ".join(parts) if all(parts) else ""


def find_header(head: Sequence[str], request: Request, source: str) -> Header | None:
    """The last line that names every column, before the first row that has values in them."""
    header = None
    for index, line in enumerate(head):
        if header and header.finds_values_in(line) and not is_skipped(line.lstrip("#")):
            return header
        if any(map(str.isalpha, line)):
            header = _as_header(index, line, request, source) or header
    return None


def _as_header(index: int, line: str, request: Request, source: str) -> Header | None:
    delimiters = [delimiter for delimiter in DELIMITERS if delimiter != WHITESPACE and delimiter in line]
    if not is_skipped(line):  # the words of a comment are no names
        delimiters.append(WHITESPACE)
    for delimiter in delimiters:
        cells = header_cells(line, delimiter)
        if 1 < len(cells) <= COLUMNS and (chosen := _chosen(cells, request, source)):
            return Header(index, delimiter, cells, chosen)
    return None


def _chosen(cells: list[str], request: Request, source: str) -> list[tuple[int, ...]] | None:
    """A name is matched as it stands, or else without its unit. 'Date+Time' joins two columns."""
    names = list(map(bare_name, cells))
    parts: list[list[tuple[str, ...]]] = []
    for aliases in request.columns:
        if "+" in aliases[0] and aliases[0] not in (*cells, *names):
            parts.append([(part.strip(),) for part in aliases[0].split("+")])
        else:
            parts.append([aliases])
    wanted = list(itertools.chain(*parts))
    spelt = {alias for aliases in wanted for alias in aliases}
    offered = [cell if cell in spelt else name for cell, name in zip(cells, names, strict=True)]
    found = find_columns(offered, wanted, source)
    if len(found) < len(wanted):
        return None
    columns = (found[position] for position in range(len(wanted)))
    return [tuple(itertools.islice(columns, len(own))) for own in parts]


def refuse_unknown_names(head: Sequence[str], request: Request, source: str) -> None:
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
