"""A column of dates, as seconds. Each cell is parted into a day and a time, and one format must fit every day."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

import numpy as np

from pinnwright.errors import ProblemError, quote

SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800, "years": 31_557_600}
SECONDS |= {"s": 1, "min": 60, "h": 3600, "d": 86_400}
# The formats that are tried, with a space for whatever parts the fields.
ORDERS = {
    "day first": ("%d %m %Y", "%d %m %y", "%d %b %y"),
    "month first": ("%m %d %Y", "%m %d %y"),
    "year first": ("%y %m %d", "%y %b %d"),
}
IN_ANY_ORDER = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%b %d %y")
IN_ANY_ORDER_OF_MONTHS = ("%Y %m", "%m %Y", "%Y %b", "%b %Y", "%b %y")
NO_DAY = datetime(2, 1, 1)  # for a time that comes alone; no log is so old
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_MONTH = rf"(?i:(?:{'|'.join(MONTHS)})(?:r?uary|ch|il|e|y|ust|t|t?ember|o?ber)?(?![a-z]))"
_WEEKDAY = r"(?i:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*)"
_DATE = re.compile(
    rf"(?:{_WEEKDAY}\.?,? )?(?:\d\d?([-./]) ?\d\d?\1 ?(?:\d{{4}}|\d\d)(?!\d)|\d{{4}}[-./]\d\d?[-./]\d|\d{{8}},?[T _]\d"
    rf"|\d{{4}}[-/]\d\d$|\d\d?[-/]\d{{4}}$|\d+:\d\d|\d+(?:st|nd|rd|th)?[-./ ]*{_MONTH}|{_MONTH}[-./ ]+\d)"
)
_CLOCK = re.compile(
    r"(?<!\d)(?P<hour>\d{1,3}):(?P<minute>\d\d?)(?::(?P<second>\d\d?))?(?:[.,:](?P<fraction>\d+))?(?!\d)"
    r"(?: ?(?P<half>[AaPp])\.? ?[Mm]\b\.?)?(?: ?(?P<utc>(?i:Z|UTC|GMT))\b)?"
    r"(?: ?(?P<sign>[+-])(?P<east>\d\d??):?(?P<east_minutes>\d\d)?(?![-./:\d]))?"
    rf"(?: \(?(?!{_MONTH}|{_WEEKDAY})(?P<zone>[A-Z]{{2,5}})\b\)?)?"
)
# Without colons a time is known only by its place after a whole date: 13.30, 13-30, 13h30, 1330 or 13.
_BARE_CLOCK = re.compile(
    rf"^(\d{{8}},?[ T_]?|(?:{_WEEKDAY},? )?+(?:(?:\w+[-./, ]+){{2}}|\d\d?{_MONTH})\d+,?[ T_])(\d\d|\d(?!\d))"
    r"(?:([-.h]?)(\d\d)(?:\3(\d\d)([.,]\d+)?)?)?(?![\d.,:])"
)
_ADVICE = "Write it as 2024-02-01 13:30:00, or give its format, as in dates='%d/%m/%Y %H:%M'."


class DateError(Exception):
    """The cause and the fix for a date that cannot be read, and its position in the column."""

    def __init__(self, cause: str, row: int = 0) -> None:
        super().__init__(cause)
        self.row = row


class Moment(NamedTuple):
    """A date and time, or a time alone on NO_DAY. A `zone` such as CET is only a name, with no known offset."""

    when: datetime
    zone: str = ""

    @property
    def has_day(self) -> bool:
        return self.when.year != NO_DAY.year

    def since(self, other: Moment, row: int = 0) -> float:
        """The seconds from another moment to this one."""
        if self.zone != other.zone or (self.when.tzinfo is None) != (other.when.tzinfo is None):
            cause = "are in different time zones. Give each an offset such as +01:00, or none."
            raise DateError(f"{quote(self)} and {quote(other)} {cause}", row)
        return (self.when - other.when).total_seconds()

    def __str__(self) -> str:
        return f"{self.when if self.has_day else self.when.timetz()} {self.zone}".strip()


def is_date(cell: str) -> bool:
    """Whether the cell starts as a date or a time of day does."""
    return _DATE.match(cell) is not None


def dated_columns(firsts: Sequence[str], time_unit: str, dates: str, source: str) -> tuple[int, ...]:
    """Which columns hold dates, from the first cell of each. Bare digits count only where dates are expected."""
    found = [j for j, cell in enumerate(firsts) if is_date(cell)]
    if not found and "%" in dates:
        found = [next((j for j, cell in enumerate(firsts[:-1]) if _fit(cell, dates)), len(firsts) - 2)]
    if not found and time_unit:
        found = [j for j, cell in enumerate(firsts) if re.fullmatch(r"(?:19|20)\d{6}(?:\d\d){0,3}", cell)]
    if not found and time_unit:
        cells = quote(", ".join(firsts))
        raise ProblemError(f"`time_unit` is for dates, and {quote(source)} shows none in {cells}. {_ADVICE}")
    return tuple(found)


def read_dates(
    cells: Sequence[str], dates: str = "", start: Moment | None = None
) -> tuple[Moment, np.ndarray, str]:
    """The start, by default the first cell; the seconds since; and any note. `dates` is an order or a format."""
    if "%" in dates:
        whens, note = [_by_format(cell, dates, row) for row, cell in enumerate(cells)], ""
        moments = list(map(Moment, _in_a_run(whens, dates)))
    else:
        texts, clocks = zip(*map(_parted, cells), strict=True)
        days, note = _days(texts, dates)
        has_no_hours = not texts[0] and any(own and own["fraction"] and not own["second"] for own in clocks)
        moments = [_moment(days[text], clocks[row], has_no_hours, row) for row, text in enumerate(texts)]
    start = start or moments[0]
    seconds = np.array([moment.since(start, row) for row, moment in enumerate(moments)])
    if not start.has_day and len(earlier := np.flatnonzero(np.diff(seconds) < 0) + 1):
        cause = "is before the row above. To pass midnight, join the two columns, as 'Date+Time'."
        raise DateError(f"{quote(cells[earlier[0]])} {cause}", earlier[0])
    return start, seconds, note


def _fit(text: str, pattern: str) -> datetime | None:
    with contextlib.suppress(ValueError, re.error):
        when = datetime.strptime(text, pattern)
        return when if re.search("%[yYGcx]", pattern) else when.replace(year=NO_DAY.year)
    return None


def _by_format(cell: str, pattern: str, row: int) -> datetime:
    """The moment in a format that the user gave. `strptime` does not know that 24:00 ends a day."""
    if re.search("%[mbB]", pattern) and not re.search("%[yY]", pattern):
        raise DateError(f"the format {quote(pattern)} has no year, so the days between rows are not known.")
    for days, text in enumerate((cell, re.sub(r"(?<![\d:])24(?=:00)", "00", cell))):
        if when := _fit(text, pattern):
            return when + timedelta(days)
    raise DateError(f"{quote(cell)} does not fit the format {quote(pattern)}. Correct one of them.", row)


def _parted(cell: str) -> tuple[str, re.Match[str] | None]:
    """The text of the cell's day, and the fields of its time of day."""
    cell = " ".join(cell.split())
    if bare := _BARE_CLOCK.match(cell):
        day, hour, _, minute, second, fraction = bare.groups("")
        cell = f"{day} {hour}:{minute or '00'}:{second or '00'}{fraction}{cell[bare.end() :]}"
    if clock := _CLOCK.search(cell):
        return f"{cell[: clock.start()].rstrip(' T')} {cell[clock.end() :]}".strip(" ,:_-"), clock
    return cell, None


def _moment(day: datetime, clock: re.Match[str] | None, has_no_hours: bool, row: int) -> Moment:
    """The moment at a time of a day. 24:00 ends the day, and a spreadsheet's `00:10.5` is minutes and seconds."""
    if clock is None:
        return Moment(day)
    hour, minute, second, fraction, half, utc, sign, east, east_minutes, zone = clock.groups("")
    if has_no_hours and not second:
        hour, minute, second = "0", hour, minute
    hours = int(hour) % 12 + 12 * (half in "Pp") if half else int(hour)
    time = timedelta(0, 3600 * hours + 60 * int(minute) + float(f"0{second}.{fraction}"))
    is_in_range = int(hour) <= 12 if half else time <= timedelta(1) or (day == NO_DAY and second)
    with contextlib.suppress(ValueError, OverflowError):
        if is_in_range and max(int(minute), int(second or 0)) < 60 and (second or not fraction):
            if not (utc or sign):
                return Moment(day + time, zone)
            offset = int(sign + "1") * timedelta(hours=int(east or 0), minutes=int(east_minutes or 0))
            return Moment(day.replace(tzinfo=timezone(offset)) + time)
    raise DateError(f"{quote(clock[0])} is not a time of day. {_ADVICE}", row)


def _fields(day: str) -> str:
    """The day's numbers with spaces between them. A month's name becomes `m2`, which no locale changes."""
    day = re.sub(rf"^{_WEEKDAY}|(?<=\d)(?:st|nd|rd|th)\b|\bat$", "", day)
    day = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", day)
    day = re.sub(_MONTH, lambda name: f" m{MONTHS.index(name[0][:3].casefold()) + 1} ", day)
    return " ".join(re.sub("[-./,']", " ", day).split())


def _days(texts: Sequence[str], order: str) -> tuple[dict[str, datetime], str]:
    """The day that each text means in the one format that fits them all, and a note if that was a choice."""
    distinct, readings, furthest = list(dict.fromkeys(texts)), {}, 0
    fields, orders = list(map(_fields, distinct)), [ORDERS[order]] if order else ORDERS.values()
    for pattern in itertools.chain([""], IN_ANY_ORDER, IN_ANY_ORDER_OF_MONTHS, *orders):
        fits = (_fit(own, pattern.replace("%b", "m%m")) for own in fields)
        days = [day for day in itertools.takewhile(bool, fits) if day]
        furthest = max(furthest, len(days))
        if len(days) == len(fields):
            readings[pattern] = _in_a_run(days, pattern)
    if not readings:
        cause = f"is not a date{' in the format of the rows above' * bool(furthest)}. {_ADVICE}"
        if re.fullmatch(r"m?\d\d? m?\d\d?", fields[furthest]):
            cause = (
                "has no year, so the days between rows are not known. Add it, or join its column with `+`."
            )
        raise DateError(
            f"{quote(distinct[furthest] or 'a time alone')} {cause}", texts.index(distinct[furthest])
        )
    days, note = _chosen(readings, distinct[0])
    return dict(zip(distinct, days, strict=True)), note


def _chosen(readings: dict[str, list[datetime]], first: str) -> tuple[list[datetime], str]:
    """The days in the format that custom prefers, among those that fit. Where custom is silent they must agree."""

    def spelt(pattern: str) -> str:
        fields = iter(pattern.split())
        return quote(re.sub(rf"\d+|{_MONTH}", lambda _: next(fields, ""), first))

    # `Jan-22` may be a day with no year. It is a month if no step from row to row is as long as a year.
    months = readings.get("%b %y", [])
    longest_step = max((abs(b - a).days for a, b in itertools.pairwise(months)), default=365)
    if months and longest_step >= 365 and all(1 <= day.year % 100 <= 31 for day in months):
        cause = f"every row fits {spelt('%b %d')}, which has no year, and {spelt('%b %y')}. {_ADVICE}"
        raise DateError(f"the date {quote(first)} is ambiguous: {cause}")
    if "." in first and any(pattern.startswith("%d") for pattern in readings):
        readings = {pattern: days for pattern, days in readings.items() if not pattern.startswith("%m")}
    # Most dates with a short year also fit with the year first. That rare order counts if it makes the log shorter.
    shortest = min(readings, key=lambda pattern: max(readings[pattern]) - min(readings[pattern]))
    rivals = [days for own, days in readings.items() if shortest.startswith("%y") or not own.startswith("%y")]
    if any(days != rivals[0] for days in rivals):
        fits = (
            f"{spelt(own)} (dates='{name}')" for name in ORDERS for own in ORDERS[name] if own in readings
        )
        raise DateError(
            f"the date {quote(first)} is ambiguous: every row fits {' and '.join(fits)}. Add one."
        )
    note = f"{quote(first)} was read as {spelt(shortest)}. If the year is first, add dates='year first'."
    return rivals[0], note if any(days != rivals[0] for days in readings.values()) else ""


def _in_a_run(days: list[datetime], pattern: str) -> list[datetime]:
    """The days, with years of two digits in the centuries that keep them closest together: 68 is next to 69."""
    years = sorted({day.year for day in days})
    _, last = max((later - year, year) for year, later in itertools.pairwise([*years, years[0] + 100]))
    may_move = "%y" in pattern and (last >= 2000 or 2000 not in years)  # 1900 had no 29 February
    return [day.replace(year=day.year - 100) if may_move and day.year > last else day for day in days]
