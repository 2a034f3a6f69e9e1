"""What one cell of a CSV file holds, and the number that it spells."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pinnwright.errors import quote
from pinnwright.tables.dates import is_date

LONGEST_NUMBER = 400  # characters; 1e308 written out in full fits
MARK_NAMES = {".": "point", ",": "comma"}
OTHER_MARK = {".": ",", ",": "."}
MISSING = frozenset({"nan", "na", "n/a", "#n/a", "null", "none", "inf", "-inf", "?"})
GAPS = MISSING | {"", "-", "--", "---", "nat", "#nv", "#value!", "#div/0!"}
TOTALS = frozenset({"total", "totals", "grand total", "sum", "summe", "gesamt", "average"})
# What starts a comment. A spreadsheet's failed cells (#N/A, #DIV/0!, ####) look alike, and must not be skipped.
MARK = r"(?:#(?!N/A|NV\b|[A-Z/0]{3,8}[!?]|#{2,30}[,;\t] ?-?\d)|%|//|```)"

_END_COMMENT = re.compile(rf"(?:^|\s){MARK}")
_NUMBER = re.compile(r"([+-]?)([0-9]++(?:[.,' ][0-9]++)*+\.?|[.,][0-9]++)(?:[eEdD]([+-]?[0-9]++))?")
_ONE_GROUP = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([.,' ])(?:[0-9]{2,3}\1)*[0-9]{3}")
_TYPOGRAPHY = str.maketrans("\u2212\u2013\xa0\u202f\u2009\u2019", "--   '")


class CellError(Exception):
    """The cause and the fix for one bad row; the reader adds the file and the line number."""


def without_comment(cell: str) -> str:
    """The cell up to a comment at the end of its line, as in `1.5  # cold`."""
    comment = _END_COMMENT.search(cell)
    return cell[: comment.start()].rstrip() if comment else cell


def _match(cell: str) -> re.Match[str] | None:
    if len(cell) > LONGEST_NUMBER:
        return None
    return _NUMBER.fullmatch(cell if cell.isascii() else cell.translate(_TYPOGRAPHY))


def is_number(cell: str) -> bool:
    """Whether the cell is a number in some notation. A date such as 1.2.24 is not."""
    return _match(cell) is not None and not is_date(cell)


def is_value(cell: str) -> bool:
    """Whether the cell is a number or a date."""
    return _match(cell) is not None or is_date(cell)


def is_total(cell: str) -> bool:
    """Whether the cell labels a row of sums or averages."""
    return cell.lower().rstrip(":") in TOTALS


def is_text(cell: str) -> bool:
    """Whether the cell is a label or a remark, and neither a gap nor a damaged number."""
    return cell.lower() not in GAPS and not starts_as_number(cell) and not is_date(cell)


def starts_as_number(cell: str) -> bool:
    """Whether the cell starts with a digit, after any sign and decimal mark."""
    return re.match(r"[+\-\u2212]?[.,]?\d", cell) is not None


@dataclass(frozen=True)
class Notation:
    """How a file writes numbers.

    `1,234` can be either of two numbers. It is read only when other cells settle it: as a fraction
    when they show its mark to be the decimal one, as thousands when they show grouped digits.
    """

    decimal_mark: str
    settled: bool
    is_grouped: Callable[[], bool]  # asked only in doubt, since it may search the whole file

    @staticmethod
    def infer(own: Callable[[], Iterable[str]], others: Iterable[str], delimiter: str) -> "Notation":
        """The notation shown by the first cell with only one reading: of those that are read, or else of others."""
        is_grouped = functools.cache(lambda: any(map(_shows_grouping, own())))
        for match in filter(None, map(_match, filter(is_number, itertools.chain(own(), others)))):
            marks = [c for c in match[2] if c in MARK_NAMES]
            if marks and (match[3] or not _ONE_GROUP.fullmatch(match[2])):
                repeated = marks.count(marks[-1]) > 1
                return Notation(OTHER_MARK[marks[-1]] if repeated else marks[-1], True, is_grouped)
        # Semicolons come from countries where 1.234 is a thousand; elsewhere a point is decimal.
        return Notation(".", delimiter != ";", is_grouped)

    def read(self, cell: str) -> float:
        """The cell's value. Raises CellError."""
        if not cell:
            raise CellError("a value is missing. Correct the row or delete it.")
        if is_date(cell):
            raise CellError(
                f"{quote(cell)} is a date, where a number is needed. Dates are read once the columns are named, the "
                "value last, as in table('log.csv', 'Date', 'Air', time_unit='days') or by `columns` in [[measured]]."
            )
        if (match := _match(cell)) is None:
            raise CellError(
                f"{quote(cell)} is not a number. Write a plain number (units belong in the header), delete the row, "
                "or start it with `#` and a space."
            )
        sign, digits, exponent = match.groups()
        whole, mark, fraction = digits.partition(self.decimal_mark)
        if _ONE_GROUP.fullmatch(digits) and not (self.settled if mark else self.is_grouped()):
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


def _shows_grouping(cell: str) -> bool:
    """Whether the cell has two marks, like `1,234.5`, so that one must separate thousands."""
    return cell.count(",") + cell.count(".") > 1 and is_number(cell)
