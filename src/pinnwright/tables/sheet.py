"""The contents of a CSV file, and the choice of its columns by name."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnwright.errors import ProblemError, quote


@dataclass(frozen=True, eq=False)
class Sheet:
    source: str  # the file's name, for messages
    names: tuple[str, ...]  # without units; empty when the file has no header
    values: np.ndarray  # (n, k), finite
    note: str = ""  # on rows that were left out

    def select(self, wanted: Sequence[Sequence[str]], extra: int = 0) -> np.ndarray:
        """The wanted columns in order, then the `extra` remaining ones: (n, len(wanted) + extra).

        Each wanted column is given by its aliases, matched exactly and then in any letter case, or by
        position when there is no header. With `extra=0`, other named columns are ignored.
        """
        width = self.values.shape[1]
        needed = quote(", ".join([aliases[0] for aliases in wanted] + ["value"] * extra))
        if not self.names:
            if width != len(wanted) + extra:
                raise ProblemError(
                    f"{quote(self.source)} has {width} columns and no header, but {len(wanted) + extra} are "
                    f"needed: {needed}. Give it those columns, or a header that names them."
                )
            return self.values

        found = find_columns(self.names, wanted, self.source)
        header = f"Its columns are {quote(', '.join(self.names))}, and it needs {needed}."
        for position, aliases in enumerate(wanted):
            if position not in found:
                names = " or ".join(map(quote, dict.fromkeys(aliases)))
                raise ProblemError(f"{quote(self.source)} has no column named {names}. {header}")
        rest = sorted(set(range(width)) - set(found.values())) if extra else []
        if len(rest) != extra:
            raise ProblemError(
                f"{quote(self.source)} has {len(rest)} columns beside the coordinates, where exactly "
                f"{extra} must hold the value. {header}"
            )
        return self.values[:, [found[position] for position in range(len(wanted))] + rest]

    def order_for(self, arguments: Sequence[str], coordinates: Sequence[str]) -> tuple[int, ...]:
        """The columns that a call means, the value last. An argument is a coordinate's name, or else empty.

        The last column stops being the value only if the header leaves no doubt: `x, y` called as g(y) is a
        plain graph, and `time, T` called as g(t) is a temperature.
        """
        width, wanted = self.values.shape[1], [(name,) if name else () for name in arguments]
        found = find_columns(self.names, wanted, self.source)
        rest = [column for column in range(width) if column not in found.values()]
        if width - 1 not in rest:
            is_exact = all(self.names[column] == arguments[place] for place, column in found.items())
            is_clear = len(rest) == 1 and self.names[rest[0]] not in coordinates
            if not (is_clear and (is_exact or len(found) > 1)):
                return tuple(range(width))
        return tuple(found[place] if place in found else rest.pop(0) for place in range(width))


def find_columns(names: Sequence[str], wanted: Sequence[Sequence[str]], source: str) -> dict[int, int]:
    """The column of each wanted position. Exact names go first, so `T` is never taken for `t`."""
    found: dict[int, int] = {}
    for fold in (str, str.casefold):
        columns = defaultdict(list)
        for column, name in enumerate(names):
            columns[fold(name)].append(column)
        taken = set(found.values())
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
