"""The records of a CSV text: each is a line, or several where a quoted cell holds line breaks."""

import csv
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from pinnwright.errors import ProblemError, quote
from pinnwright.tables.cells import MARK, is_value, without_comment

WHITESPACE = " "  # the delimiter that stands for any run of spaces and tabs
# The comma comes after those that leave it free to be a decimal mark.
DELIMITERS = ("\t", ";", "|", ",", WHITESPACE)
LINE_LENGTH = 100_000  # characters; a point in 1,000 dimensions takes 25,000
BLOCK_LENGTH = 250_000  # characters split into lines at a time, which keeps the memory near the file's size
HEAD_RECORDS = 1_000  # the numbers must start within these; instruments write a few dozen lines of preamble

_MARKED = re.compile(rf'[ \t"]*+{MARK}')
_BLANK = re.compile(r'[\s\ufeff\x1a,;|"]*+$')
_UNCLOSED = 'a quotation mark opens a cell, and none closes it. Delete it, or write it as `""` inside quotes.'


class Record(NamedTuple):
    """The cells are unquoted and stripped, and the empty ones at the end are left off."""

    number: int  # of its first line, from 1
    text: str
    cells: list[str]

    @property
    def is_marked(self) -> bool:
        """Whether it starts as a comment does. So may a row, with a label such as `#B2`."""
        return _MARKED.match(self.text) is not None

    @property
    def is_skipped(self) -> bool:
        """Whether it is empty, or a comment that cannot be a row."""
        return bool(_BLANK.match(self.text)) or (self.is_marked and not any(map(is_value, self.cells[1:])))

    @property
    def before_comment(self) -> list[str]:
        """The cells up to a comment at the end of the line."""
        for i, cell in enumerate(self.cells):
            if (kept := without_comment(cell)) != cell:
                return self.cells[:i] + [kept] * bool(kept)
        return self.cells

    def cell(self, *columns: int) -> str:
        """A cell without its comment, or several with spaces between them. It is empty if any of them is."""
        parts = [without_comment(self.cells[i]) if i < len(self.cells) else "" for i in columns]
        return " ".join(parts) if all(parts) else ""


def refusal(source: str, number: int, cause: object) -> ProblemError:
    """The error for a fault on one line of a file."""
    return ProblemError(f"{quote(source)}, line {number}: {cause}")


def lines_of(text: str, start: int = 1) -> Iterator[str]:
    """The text's lines from the one numbered `start`, without their endings."""
    blocks = re.finditer(rf"(?s:.{{1,{BLOCK_LENGTH}}}).*\n?", text)
    lines = itertools.chain.from_iterable(block[0].removesuffix("\n").split("\n") for block in blocks)
    return itertools.islice(lines, start - 1, None)


def records(text: str, delimiter: str, source: str, start: int = 1, strict: bool = True) -> Iterator[Record]:
    """The records from the line numbered `start`. If `strict`, a stray quotation mark may hide no lines."""
    number, taken = start, list[str]()

    def tidied(line: str) -> str:
        return (" ".join(line.split()) if delimiter == WHITESPACE else line) + "\n"

    def supply() -> Iterator[str]:
        for line in lines_of(text, start):
            if len(line) > LINE_LENGTH:
                cause = f"the line is too long: {len(line):,} characters, and the limit is {LINE_LENGTH:,}."
                raise refusal(source, number + len(taken), cause)
            is_prose = '"' in line and not taken and line.lstrip().startswith(("# ", "% ", "//"))
            taken.append(line)
            yield tidied(line.replace('"', "") if is_prose else line)

    try:
        for cells in csv.reader(supply(), delimiter=delimiter, skipinitialspace=True):
            if strict and len(taken) > 1:
                next(csv.reader(map(tidied, taken), delimiter=delimiter, skipinitialspace=True, strict=True))
                if any(cell.startswith("\n") and cell.endswith(delimiter) for cell in cells):  # ditto marks
                    raise refusal(source, number, _UNCLOSED)
            cells = [cell.strip() for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            yield Record(number, "\n".join(taken), cells)
            number += len(taken)
            taken.clear()
    except csv.Error:
        if strict:
            raise refusal(source, number, _UNCLOSED) from None


def heads_of(text: str, source: str) -> dict[str, list[Record]]:
    """The first records of a text as each delimiter would part them, for finding its layout."""
    head = text[: text.find("\n", BLOCK_LENGTH) + 1 or len(text)]
    return {
        delimiter: list(itertools.islice(records(head, delimiter, source, strict=False), HEAD_RECORDS))
        for delimiter in DELIMITERS
        if delimiter in head or delimiter == WHITESPACE
    }
