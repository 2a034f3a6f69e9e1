"""What is wanted of a data file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pinnwright.errors import ProblemError, quote, suggest
from pinnwright.tables.dates import ORDERS, SECONDS
from pinnwright.tables.sheet import Sheet


@dataclass(frozen=True)
class Request:
    file: str
    columns: tuple[tuple[str, ...], ...] = ()  # each by its aliases; with none, all that hold numbers
    # For one more column after those: its name, if there are several to choose from.
    reading: str | None = None
    or_any: bool = False  # whether just so many columns will do, whatever their names
    skips_gaps: bool = False
    time_unit: str | None = None  # None if no column may hold dates; empty if the user named no unit
    dates: str = ""  # the order of day and month

    @staticmethod
    def of(file: str, columns: Sequence[str], time_unit: str = "", dates: str = "") -> Request:
        """As a user names the columns."""
        if time_unit and time_unit not in SECONDS:
            hint = suggest(time_unit, SECONDS) or f" It is one of {', '.join(SECONDS)}."
            raise ProblemError(f"`time_unit` cannot be {quote(time_unit)}.{hint}")
        if dates and dates not in ORDERS:
            raise ProblemError(f"`dates` is one of {', '.join(map(repr, ORDERS))}, not {quote(dates)}.")
        if not columns:
            return Request(file)
        return Request(
            file, tuple((name,) for name in columns), skips_gaps=True, time_unit=time_unit, dates=dates
        )

    @property
    def key(self) -> str:
        """Under which its sheet is kept, in a saved solution too."""
        reading = "*" if self.reading == "" else self.reading
        words = [*(aliases[0] for aliases in self.columns), reading, self.time_unit, self.dates]
        return f"{self.file}: {', '.join(filter(None, words))}" if self.columns else self.file

    def picked(self, sheet: Sheet) -> Sheet:
        """From all of a file's numbers."""
        names = {name.lower() for name in sheet.names}
        first_names = [aliases[0] for aliases in self.columns]
        fits = sheet.values.shape[1] == len(self.columns) and names != set(first_names)
        if not self.columns or (self.or_any and fits):
            return sheet
        if self.reading is None:
            return Sheet(sheet.source, tuple(first_names), sheet.select(self.columns))
        return Sheet(sheet.source, (*first_names, "value"), sheet.select(self.columns, extra=1))


Reader = Callable[[Request], Sheet]


def aliases_of(coordinates: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    return tuple((name, f"x{axis}") for axis, name in enumerate(coordinates))
