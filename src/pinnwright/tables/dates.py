"""A column of dates or times of day, as time since its first row."""

import contextlib
import re
from collections.abc import Sequence
from datetime import datetime

from pinnwright.errors import quote

SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800, "years": 31_557_600}
SECONDS |= {"s": 1, "min": 60, "h": 3600, "d": 86_400}
ORDERS = ("day first", "month first", "year first")
SOME_DAY = datetime(2000, 1, 1)  # for what a cell leaves out

_FIELDS = re.compile(r"(\d{1,2})([-./])(\d{1,2})\2(\d{4}|\d\d)(?!\d)")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"{_FIELDS.pattern}|\d{{4}}[-./]\d\d?[-./]\d|\d{{4}}-\d\d$|\d\d?:\d\d|\d{{8}}T"
    rf"|(?:[a-z]{{3,9}},? )?(?:\d\d?[-/ ]?{_MONTH}|{_MONTH}[- ] ?\d)",
    re.IGNORECASE,
)


class DateError(Exception):
    """The row's position in the column, and the cause."""


def is_date(cell: str) -> bool:
    return _DATE.match(cell) is not None


def elapsed(cells: Sequence[str], unit: str, order: str) -> list[float]:
    """Raises DateError."""
    from dateutil import parser  # slow to import, and seldom needed

    order = order or _order_shown(cells)
    zones, found = set[str](), list[datetime]()

    def offset(name: str, seconds: int | None) -> int | None:
        if name and seconds is None:
            zones.add(name)
        return seconds

    def parsed(cell: str) -> datetime:
        with contextlib.suppress(ValueError):  # fifty times as quick
            return datetime.fromisoformat(cell)
        first = {
            "dayfirst": order == "day first" and bool(_FIELDS.match(cell)),
            "yearfirst": order == "year first",
        }
        return parser.parse(cell, default=SOME_DAY, tzinfos=offset, **first)  # type: ignore[call-overload]

    for i, cell in enumerate(cells):
        try:
            found.append(parsed(cell))
        except (ValueError, OverflowError):
            raise DateError(i, f"{quote(cell)} is not a date. Write it as 2024-02-01 13:30.") from None
        if cause := _clash(cell, order, found, zones):
            raise DateError(i, cause)
    return [(moment - found[0]).total_seconds() / SECONDS[unit or "seconds"] for moment in found]


def _clash(cell: str, order: str, found: list[datetime], zones: set[str]) -> str:
    """Why the last moment does not go with those before it, if it does not."""
    last, fields = found[-1], _FIELDS.match(cell)
    if len(zones) > 1 or (last.tzinfo is None) != (found[0].tzinfo is None):
        return f"{quote(cell)} is in another time zone than the first row. Give each an offset such as +01:00, or none."
    if fields and int(fields[1]) != (last.day, last.month, last.year % 100)[ORDERS.index(order)]:
        return f"{quote(cell)} is not a date with the {order}, as the others are."
    is_time_alone = re.match(r"\d\d?:", cell) and last.date() == SOME_DAY.date()
    if is_time_alone and len(found) > 1 and last < found[-2]:
        return (
            f"{quote(cell)} is before the row above. To pass midnight, join the two columns, as 'Date+Time'."
        )
    return ""


def _order_shown(cells: Sequence[str]) -> str:
    """Points mean that the day is first. Otherwise a number above 12 must show it."""
    matches = [(i, match) for i, cell in enumerate(cells) if (match := _FIELDS.match(cell))]
    if not matches:
        return "month first"
    first, second, last = ([int(match[field]) for _, match in matches] for field in (1, 3, 4))
    # The last number may be the day if it changes most. Two values may be a new year, if more changes with it.
    changes_most = len(set(last)) > max(len(set(first)), 2)
    changes_alone = len(set(last)) > len(set(first)) == len(set(second)) == 1
    may_be_days = max(last) <= 31 and (changes_most or changes_alone)
    has_points = matches[0][1][2] == "."
    if not may_be_days:
        if max(first) <= 12 < max(second):
            return "month first"
        if max(first) > 12 or has_points or first == second:
            return "day first"
    raise DateError(
        matches[0][0],
        f"the date {quote(matches[0][1][0])} is ambiguous, and no row shows which number is the day. "
        f"Add dates='day first', 'month first' or 'year first'.",
    )
