"""The numbers that were read from a data file, or from the file of a part."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnwright.tables.dates import Moment
from pinnwright.tables.names import find_columns, is_time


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
