"""One line of a CSV file: its cells, and the numbers that they spell."""

import csv
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from pinnwright.errors import ProblemError, quote
from pinnwright.tables.dates import is_date

WHITESPACE = " "  # the delimiter that stands for any run of spaces and tabs
LONGEST_NUMBER = 400  # characters; 1e308 written out in full fits
MARK_NAMES = {".": "point", ",": "comma"}
OTHER_MARK = {".": ",", ",": "."}
MISSING = frozenset({"nan", "na", "n/a", "#n/a", "null", "none", "inf", "-inf", "?"})
TOTALS = frozenset({"total", "totals", "grand total", "sum", "summe", "gesamt", "average"})

_BLANK = r"""[\s\ufeff\x1a,;|"]"""
# A spreadsheet's failed cells (#N/A, #DIV/0!, ####) start like comments, and must not be skipped.
_COMMENT = r"(?:#(?!N/A|NV\b|[A-Z/0]{3,8}[!?]|#{2,30}[,;\t] ?-?\d)|%|//|```)"
_SKIPPED = re.compile(rf'{_BLANK}*+$|[ \t"]*+{_COMMENT}')
_END_COMMENT = re.compile(rf"(?<=[ \t]){_COMMENT}")
_NUMBER = re.compile(r"([+-]?)([0-9]++(?:[.,' ][0-9]++)*+\.?|[.,][0-9]++)(?:[eEdD]([+-]?[0-9]++))?")
_ONE_GROUP = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([.,' ])(?:[0-9]{2,3}\1)*[0-9]{3}")
_TYPOGRAPHY = str.maketrans("\u2212\u2013\xa0\u202f\u2009\u2019", "--   '")


class CellError(Exception):
    """The cause and the fix for one bad line; the reader adds the file and the line number."""


def refusal(source: str, index: int, cause: object) -> ProblemError:
    return ProblemError(f"{quote(source)}, line {index + 1}: {cause}")


def is_skipped(line: str) -> bool:
    """Whether the line is empty, only delimiters, or a comment."""
    return _SKIPPED.match(line) is not None


def without_comment(line: str) -> str:
    comment = _END_COMMENT.search(line)
    return line[: comment.start()].rstrip(" ") if comment else line


def split(line: str, delimiter: str) -> list[str]:
    """The line's cells, unquoted and stripped, without the empty ones at its end."""
    if delimiter == WHITESPACE:
        line = " ".join(line.split())
    if '"' in line:
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            cells = [line]
    else:
        cells = line.split(delimiter)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _match(cell: str) -> re.Match[str] | None:
    if len(cell) > LONGEST_NUMBER:
        return None
    return _NUMBER.fullmatch(cell if cell.isascii() else cell.translate(_TYPOGRAPHY))


def looks_numeric(cell: str) -> bool:
    return _match(cell) is not None


def is_plain_number(cell: str) -> bool:
    """Not a date such as 1.2.24, which also looks numeric."""
    return looks_numeric(cell) and not is_date(cell)


def is_value(cell: str) -> bool:
    return looks_numeric(cell) or is_date(cell)


def is_total(cell: str) -> bool:
    return cell.lower().rstrip(":") in TOTALS


def is_remark(cell: str) -> bool:
    return cell[:1].isalpha() and cell.lower() not in MISSING


def marks_a_total(cell: str) -> str:
    return f"{quote(cell)} marks a total, not data. Delete the row, or start it with #."


def not_a_number(cell: str) -> str:
    if is_date(cell):
        return (
            f"{quote(cell)} is a date, where a number is needed. A table reads dates once its columns are named, "
            "the value last, as in table('log.csv', 'Date', 'Air', time_unit='days')."
        )
    return (
        f"{quote(cell)} is not a number. Write a plain number (units belong in the header), delete the row, "
        "or start it with #."
    )


@dataclass(frozen=True)
class Notation:
    """How a file writes numbers.

    `1,234` can be either of two numbers. It is read only when other cells settle it: as a fraction
    when they show its mark to be the decimal one, as thousands when they show grouped digits.
    """

    decimal_mark: str
    settled: bool = True

    @staticmethod
    def infer(cells: Iterable[str], delimiter: str) -> "Notation":
        """The notation shown by the first cell that has only one reading."""
        for match in filter(None, map(_match, cells)):
            digits = match[2]
            marks = [c for c in digits if c in MARK_NAMES]
            if marks and (match[3] or not _ONE_GROUP.fullmatch(digits)):
                repeated = marks.count(marks[-1]) > 1
                return Notation(OTHER_MARK[marks[-1]] if repeated else marks[-1])
        # Semicolons come from countries where 1.234 is a thousand; elsewhere a point is decimal.
        return Notation(".", settled=delimiter != ";")

    def read(self, cell: str, grouped: bool) -> float:
        """The cell's value. `grouped` says that the file is known to write thousands separators."""
        match = _match(cell)
        if match is None or is_date(cell):
            raise CellError(not_a_number(cell))
        sign, digits, exponent = match.groups()
        whole, mark, fraction = digits.partition(self.decimal_mark)
        if _ONE_GROUP.fullmatch(digits) and not (self.settled if mark else grouped):
            plain = sign + digits.replace(",", "").replace(".", "")
            decimal = sign + digits.replace(",", ".")
            raise CellError(
                f"{quote(cell)} is ambiguous: it can mean {decimal} or {plain}. Save the file without "
                f"thousands separators and with one kind of decimal mark, writing {cell}0 or {plain}."
            )
        if _GROUPED.fullmatch(whole):
            whole = re.sub(r"\D", "", whole)
        if not (whole + fraction).isdigit():
            raise CellError(
                f"{quote(cell)} is not a number with a decimal {MARK_NAMES[self.decimal_mark]}, which the "
                "file uses elsewhere. Use one kind of decimal mark, and no thousands separators."
            )
        value = float(f"{sign}{whole}.{fraction}e{exponent or 0}")
        if not math.isfinite(value):
            raise CellError(f"{quote(cell)} is not finite in double precision. Use larger units.")
        return value


def shows_grouping(cell: str) -> bool:
    """Whether the cell has two marks, like `1,234.5`, so that one must separate thousands."""
    return cell.count(",") + cell.count(".") > 1 and looks_numeric(cell)
