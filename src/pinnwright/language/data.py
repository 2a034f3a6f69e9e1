"""The calls that read a data file, and tables as functions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.language import nodes
from pinnwright.language.functions import Value, elementwise
from pinnwright.language.nodes import Node, make
from pinnwright.language.sources import Samples
from pinnwright.tables import Reader, Request, Sheet, Table

READERS = ("table", "samples")
OPTIONS = ("time_unit", "dates")


class Data:
    """`notes` gains a sentence for whatever a user might not expect of a file."""

    def __init__(self, read: Reader, unknowns: Sequence[str], notes: list[str]):
        self._read, self._unknowns, self._notes = read, unknowns, notes
        self._tables: dict[tuple[Sheet, tuple[int, ...]], Table] = {}  # by the order of their columns
        self._in_order: set[Sheet] = set()  # those whose columns the user has listed

    def sheet(self, request: Request) -> Sheet:
        found = self._read(request)
        self.keep_notes([found])
        return found

    def keep_notes(self, sheets: Iterable[Sheet]) -> None:
        """Add the notes on these sheets to the problem's, each once."""
        self._notes.extend(note for sheet in sheets for note in sheet.notes if note not in self._notes)

    def table(self, args: list[Value], named: dict[str, Value]) -> Sheet:
        request = request_of("table", args, named)
        sheet = self.sheet(request)
        if request.columns:
            self._in_order.add(sheet)
        return sheet

    def samples(self, args: list[Value], named: dict[str, Value], coordinates: tuple[str, ...]) -> Node:
        request = request_of("samples", args, named)
        if not request.columns:
            request = Request.at(request.file, coordinates, self._unknowns, reading="")
        elif len(request.columns) != len(coordinates) + 1:
            raise ProblemError(
                f"it needs a column for each of {quote(', '.join(coordinates))}, and then the value."
            )
        source = Samples.averaged(request.file, self.sheet(request).values)
        return make("call", map(nodes.coordinate, range(len(coordinates))), (source, ()))

    def outline(self, args: list[Value], named: dict[str, Value]) -> Array:
        request = request_of("polygon", args, named)
        columns = request.columns or (("x",), ("y",))
        return self.sheet(Request(request.file, columns, or_any=not request.columns)).values

    def call(self, name: str, sheet: Sheet, args: list[Value], coordinates: tuple[str, ...]) -> Value:
        table = self._function(name, sheet, args, coordinates)
        if len(args) != table.arity:
            raise ProblemError(
                f"the table {quote(name)} takes {table.arity} argument(s), in order. To use only some of its columns, "
                f"name them, the value last: table('{sheet.source}', 'time', 'value')."
            )
        return elementwise(lambda *items: make("call", items, (table, ())), *args)

    def _function(self, name: str, sheet: Sheet, args: list[Value], coordinates: tuple[str, ...]) -> Table:
        """The sheet with the columns that are named for the call's coordinates bound to them."""
        plain = order = tuple(range(sheet.values.shape[1]))
        labels = [coordinates[a.value] if isinstance(a, Node) and a.op == "coordinate" else "" for a in args]
        if len(args) == len(plain) - 1 and sheet not in self._in_order:
            order = tuple(sheet.order_for(labels, coordinates, self._unknowns))
        # A call with no coordinate, as g(0.5, 0), means the function that the others have made of the sheet.
        if not any(labels):
            order = next((known for other, known in self._tables if other is sheet), order)
        if (sheet, order) not in self._tables:
            names = tuple(sheet.names[column] for column in order) if sheet.names else ()
            self._tables[sheet, order] = Table(Sheet(sheet.source, names, sheet.values[:, order]))
            if order != plain:
                self._notes.append(
                    f"The columns of {quote(sheet.source)} were taken by their names, not in their order: "
                    f"{quote(name)} is {quote(names[-1])} as a function of {quote(', '.join(names[:-1]))}."
                )
        return self._tables[sheet, order]


def request_of(name: str, args: list[Value], named: dict[str, Value]) -> Request:
    """What a call such as table('log.csv', 'Date', 'Air') asks of its file."""
    if not args or not all(isinstance(arg, str) for arg in (*args, *named.values())):
        raise ProblemError(
            f"it needs a file's name, and any of its columns, in quotes, as in {name}('data.csv')."
        )
    if len(args) == 2 or not named.keys() <= set(OPTIONS if args[1:] else ()):
        raise ProblemError(
            f"name two columns or more, the value last, as in {name}('log.csv', 'Date', 'Air', time_unit='days'). "
            f"The keywords are {' and '.join(OPTIONS)}."
        )
    return Request.of(args[0], args[1:], **named)
