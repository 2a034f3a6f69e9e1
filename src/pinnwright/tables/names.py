"""The names of columns, and the units that are written beside them."""

import re

from pinnwright.tables.cells import WHITESPACE, split

INDEX_NAMES = ("", "Unnamed: 0")  # of the row labels that pandas and R write

_BRACKETED_UNIT = r"（[^（）]{0,40}）|\([^()]{0,40}\)|\[[^\[\]]{0,40}\]"
_NAME_UNIT = re.compile(rf"(?:{_BRACKETED_UNIT}|/.{{0,40}}| in \S{{1,40}})$")
_UNIT = re.compile(
    rf"{_BRACKETED_UNIT}|-?|%|°.?|(?:[nµμumckMG]?(?:m|s|g|K|Pa|W|J|N|V|A|Hz)|h|min|sec|deg.?|rad|C|bar|in|ft)"
    r"(?:[/*·^²³23].{0,20})?"
)


def is_unit(cell: str) -> bool:
    return _UNIT.fullmatch(cell) is not None


def header_cells(line: str, delimiter: str) -> list[str]:
    if delimiter == WHITESPACE:  # `x [m]` is one name
        line = re.sub(rf"(?<=\w)[ \t](?:{_BRACKETED_UNIT})", "", line)
    return split(line, delimiter)


def bare_name(cell: str) -> str:
    """The column's name without its unit: `x (m)`, `x [m]`, `x / m` and `x in m` are all `x`."""
    if indexed := re.fullmatch(r"([xX])\[(\d+)\]", cell):
        return indexed[1] + indexed[2]
    cell = " ".join(cell.strip("'\u201c\u201d\ufeff\u200b").split())
    return _NAME_UNIT.sub("", cell).strip(" ,_") or cell
