"""The calls that read a data file, and tables as functions."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.drawn import Loops, Solid
from pinnwright.geometry.shapes import Shape
from pinnwright.geometry.triangles import Triangles
from pinnwright.language import nodes
from pinnwright.language.functions import Value, constant, elementwise, scalar
from pinnwright.language.nodes import Node, make
from pinnwright.language.sources import Samples
from pinnwright.tables import Reader, Request, Sheet, Table

READERS = ("table", "samples")
DRAWN = ("drawing", "solid")
OPTIONS = ("time_unit", "dates")
SHAPES_KEPT = 8  # a problem is read several times over, and a solid's search tables are slow to build


class Data:
    """The data files that a problem's texts refer to.

    `notes` gains a sentence for whatever a user might not expect of a file.
    """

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

    def drawn(self, name: str, args: list[Value], named: dict[str, Value]) -> Shape:
        """The shape of a call of `drawing` or `solid`."""
        keys = ("file", "layer", "scale") if name == "drawing" else ("file", "scale")
        given = dict(zip(keys, args, strict=False)) | named
        file, layer = given.get("file"), given.get("layer", "")
        is_valid = len(given) == len(args) + len(named) and given.keys() <= set(keys)
        if not (is_valid and isinstance(file, str) and isinstance(layer, str)):
            example = "drawing('part.dxf', layer='outline'" if name == "drawing" else "solid('part.stl'"
            raise ProblemError(
                f"it takes a file's name in quotes, as in {example}, scale=0.001). The keywords may be left out."
            )
        scale = constant(scalar(given.get("scale", nodes.ONE)))
        if not 0 < scale < np.inf:
            raise ProblemError(
                f"`scale` multiplies the file's coordinates, so it is above zero, not {scale:g}."
            )
        sheet = self.sheet(Request(file, shape=name, layer=layer.casefold()))
        return _shape_of(sheet, scale, f"{name}({file!r}{f', {layer!r}' * bool(layer)}, scale={scale!r})")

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


@functools.lru_cache(maxsize=SHAPES_KEPT)
def _shape_of(sheet: Sheet, scale: float, text: str) -> Shape:
    if sheet.values.shape[1] == 9:
        return Solid(Triangles(scale * sheet.values.reshape(-1, 3, 3)), text=text)
    return Loops(scale * sheet.values[:, :6].reshape(-1, 3, 2), sheet.values[:, 6], text=text)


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
