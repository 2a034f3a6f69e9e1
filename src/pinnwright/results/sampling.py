"""A field's values at the user's points."""

from __future__ import annotations

import numpy as np

from pinnwright.arrays import Array
from pinnwright.discrete.fields import columns_at
from pinnwright.problem.rows import Field
from pinnwright.problem.setting import Setting

BLOCK_NUMBERS = 2**16  # coordinates taken at a time, which bounds the memory for any field


def values_at(setting: Setting, field: Field, points: Array) -> tuple[Array, int]:
    """At (n, d) NumPy points a column for each real unknown, NaN outside the domain, and the number of those."""
    values, outside = np.full((len(points), setting.count), np.nan), 0
    block = max(256, BLOCK_NUMBERS // setting.dim)
    for start in range(0, len(points), block):
        with np.errstate(all="ignore"):
            unit = setting.wrapped(setting.frame.to_unit(points[start : start + block]))
            inside = np.flatnonzero(setting.contains(unit))
        outside += len(unit) - len(inside)
        if len(inside):
            values[start + inside] = columns_at(field, unit[inside])
    return values, outside
