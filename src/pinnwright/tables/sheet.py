"""The numbers that were read from a data file, the request for them, and which column a name means."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from pinnwright.errors import ProblemError, quote, suggest
from pinnwright.tables.dates import ORDERS, SECONDS, Moment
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


@dataclass(frozen=True, eq=False)
class Sheet:
    """Columns of numbers from one file.

    Those that were dates hold the time since `start`, in the unit that was asked.
    """

    source: str  # the file's name, for messages
    names: tuple[str, ...]  # without units; empty when the file has no header
    values: np.ndarray  # (n, k), finite
    faceting: float = 0.0  # of a part: the relative error that its curves or facets may cause
    notes: tuple[str, ...] = ()  # on whatever a user might not expect, such as rows that were left out
    start: Moment | None = None
    dated: tuple[int, ...] = ()  # the columns that were dates

    def order_for(
        self, arguments: Sequence[str], coordinates: Sequence[str], unknowns: Sequence[str]
    ) -> list[int]:
        """The columns that a call means, the value last. An argument is a coordinate's name, or else empty.

        The last column stops being the value only if the header leaves no doubt: `x, y` called as g(y) is a
        plain graph, and `hour, T` called as g(t) is a temperature.
        """
        width, wanted = self.values.shape[1], [(name,) if name else () for name in arguments]
        found = find_columns(self.names, wanted, self.source, unknowns)
        rest = [column for column in range(width) if column not in found.values()]
        if width - 1 not in rest:
            is_exact = all(self.names[j] == arguments[i] or is_time(self.names[j]) for i, j in found.items())
            is_clear = len(rest) == 1 and self.names[rest[0]] not in coordinates
            if not (is_clear and (is_exact or len(found) > 1)):
                return list(range(width))
        return [found[place] if place in found else rest.pop(0) for place in range(width)]


@dataclass(frozen=True)
class Request:
    """A file, the columns that are wanted of it, and how its dates are read."""

    file: str
    columns: tuple[tuple[str, ...], ...] = ()  # each by its aliases; with none, all that hold numbers
    # For one more column after those: its name, if there are several to choose from.
    reading: str | None = None
    or_any: bool = False  # whether just so many columns will do, whatever their names
    skips_gaps: bool = False
    time_unit: str | None = None  # None if no column may hold dates; empty if the user named no unit
    dates: str = ""  # the order of day and month, or a format for `strptime`
    unknowns: tuple[str, ...] = ()  # names that are no coordinate's in another letter case
    shape: str = ""  # "drawing" or "solid", for a file of a part
    layer: str = ""  # of a drawing

    @staticmethod
    def of(file: str, columns: Sequence[str], time_unit: str = "", dates: str = "") -> Request:
        """The request for columns as a user names them."""
        if time_unit and time_unit not in SECONDS:
            hint = suggest(time_unit, SECONDS) or f" It is one of {', '.join(SECONDS)}."
            raise ProblemError(f"`time_unit` cannot be {quote(time_unit)}.{hint}")
        if dates and dates not in ORDERS and "%" not in dates:
            raise ProblemError(
                f"`dates` is {', '.join(map(repr, ORDERS))} or a format such as '%d/%m/%Y %H:%M', not {quote(dates)}."
            )
        if len(set(columns)) < len(columns):
            raise ProblemError(f"The columns {quote(', '.join(columns))} hold one name twice.")
        if not columns:
            return Request(file)
        return Request(
            file, tuple((name,) for name in columns), skips_gaps=True, time_unit=time_unit, dates=dates
        )

    @staticmethod
    def at(
        file: str, coordinates: Sequence[str], unknowns: Sequence[str], reading: str | None = None
    ) -> Request:
        """The request for points, and with a `reading` for a value at each, which may have gaps."""
        columns = tuple((name, f"x{axis}") for axis, name in enumerate(coordinates))
        others = (*unknowns, reading) if reading else tuple(unknowns)
        return Request(file, columns, reading, skips_gaps=reading is not None, unknowns=others)

    @property
    def key(self) -> str:
        """The name under which its sheet is kept, in a saved solution too."""
        if self.shape:
            return f"{self.file}: {self.shape} {self.layer}"
        reading = "*" if self.reading == "" else self.reading
        words = [*(aliases[0] for aliases in self.columns), reading, self.time_unit, self.dates]
        return f"{self.file}: {', '.join(filter(None, words))}" if self.columns else self.file

    def named_in(self, header: Sequence[str], source: str) -> list[tuple[int, ...]]:
        """For each wanted column, the header's cells that make it: none if it is not named, two for 'Date+Time'.

        A name is matched as it stands, or else without its unit.
        """
        spelt = {alias for aliases in self.columns for alias in aliases}
        names = [own if (own := " ".join(cell.split())) in spelt else bare_name(cell) for cell in header]
        parts = [
            [(part.strip(),) for part in own[0].split("+")]
            if "+" in own[0] and own[0] not in names
            else [own]
            for own in self.columns
        ]
        found = find_columns(names, list(itertools.chain(*parts)), source, self.unknowns)
        places = (found.get(position, -1) for position in itertools.count())
        columns = [tuple(itertools.islice(places, len(own))) for own in parts]
        return [() if -1 in column else column for column in columns]

    def choose(self, header: Sequence[str], numeric: Sequence[int], source: str) -> list[tuple[int, ...]]:
        """The cells that make each column of the sheet: by name, or by position among the `numeric` ones."""
        columns, names = self.named_in(header, source), list(map(bare_name, header))
        wanted = [aliases[0] for aliases in self.columns] + ["value"] * (self.reading is not None)
        is_positional = not all(columns) and (self.or_any or (not header and self.time_unit is None))
        if numeric and (not wanted or (is_positional and len(numeric) == len(wanted))):
            return [(i,) for i in numeric]
        listed = quote(", ".join(names))
        known = f"Its columns are {listed}" if header else f"It has {len(numeric)} columns and no header"
        if not wanted:
            raise ProblemError(f"{quote(source)} has no column of numbers. {known}.")
        if not all(columns):
            name = wanted[columns.index(())]
            needs = f"and it needs {quote(', '.join(wanted))}.{suggest(name, names)}"
            raise ProblemError(f"{quote(source)} has no column named {quote(name)}. {known}, {needs}")
        if self.reading is None:
            return columns
        others = [i for i in numeric if (i,) not in columns and names[i] not in INDEX_NAMES]
        named = find_columns([names[i] for i in others], [(self.reading or "value",)], source)
        if len(others) != 1 and not named:
            raise ProblemError(
                f"{quote(source)} has {len(others)} columns of numbers beside the coordinates, where exactly 1 "
                f"must hold the value. {known}. Name those to use, the value last."
            )
        return [*columns, (others[named.get(0, 0)],)]


Reader = Callable[[Request], Sheet]
