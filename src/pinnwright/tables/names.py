"""The names of columns, the units that are written beside them, and which column a name means."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from pinnwright.errors import ProblemError, quote
from pinnwright.tables.records import WHITESPACE, Record, records

INDEX_NAMES = ("", "Unnamed: 0")  # of the row labels that pandas and R write

_BRACKETED_UNIT = r"（[^（）]{0,40}）|\([^()]{0,40}\)|\[[^\[\]]{0,40}\]"
_NAME_UNIT = re.compile(rf"(?:{_BRACKETED_UNIT}|/.{{0,40}}| in \S{{1,40}})$")
_UNIT = re.compile(
    rf"{_BRACKETED_UNIT}|-?|%|°.?|(?:[nµμumckMG]?(?:m|s|g|K|Pa|W|J|N|V|A|Hz)|h|min|sec|deg.?|rad|C|bar|in|ft)"
    r"(?:[/*·^²³23].{0,20})?"
)


def is_unit(cell: str) -> bool:
    """Whether the cell is a common unit, anything in brackets, or empty."""
    return _UNIT.fullmatch(cell) is not None


def is_time(name: str) -> bool:
    """Whether a column's name spells out the coordinate `t`."""
    return name.casefold() == "time"


def header_cells(record: Record, delimiter: str) -> list[str]:
    """The record's cells as a header. It may be written as a comment, and `x [m]` is one name."""
    text = record.text.lstrip("#%/ \t") if record.is_marked else record.text
    if delimiter == WHITESPACE:
        text = re.sub(rf"(?<=\w)[ \t](?:{_BRACKETED_UNIT})", "", text)
    if text == record.text or (record.is_marked and text.startswith(delimiter)):
        return record.cells
    return next(records(text, delimiter, "", strict=False), record).cells


def bare_name(cell: str) -> str:
    """The column's name without its unit: `x (m)`, `x [m]`, `x / m` and `x in m` are all `x`."""
    if indexed := re.fullmatch(r"([xX])\[(\d+)\]", cell):
        return indexed[1] + indexed[2]
    cell = " ".join(cell.strip("'\u201c\u201d\ufeff\u200b").split())
    return _NAME_UNIT.sub("", cell).strip(" ,_") or cell


def find_columns(
    names: Sequence[str], wanted: Sequence[Sequence[str]], source: str, unknowns: Collection[str] = ()
) -> dict[int, int]:
    """The column of each wanted position that has one. Each position is given by its aliases.

    Exact names go first, then `time` for `t`, and then names in any letter case. A column that has the exact name
    of one of the `unknowns` takes no part in the last, so that a temperature `T` is never the time.
    """
    rounds: list[tuple[Sequence[str | None], Callable[[str], str]]] = [
        (names, str),
        (["t" if is_time(name) else None for name in names], str),
        ([None if name in unknowns else name.casefold() for name in names], str.casefold),
    ]
    found: dict[int, int] = {}
    for offered, fold in rounds:
        columns, taken = defaultdict(list), set(found.values())
        for column, name in enumerate(offered):
            columns[name].append(column)
        for position, aliases in enumerate(wanted):
            if position in found:
                continue
            matches = sorted({column for alias in aliases for column in columns[fold(alias)]} - taken)
            if len(matches) > 1:
                raise ProblemError(
                    f"{quote(source)} is ambiguous: columns {matches[0] + 1} and {matches[1] + 1} "
                    f"both name {quote(aliases[0])}. Rename or remove one."
                )
            if matches:
                found[position] = matches[0]
                taken.add(matches[0])
    return found
