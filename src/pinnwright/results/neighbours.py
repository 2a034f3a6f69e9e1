"""What the errors of fitted constants and functions do to an answer, from solutions at neighbouring values."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

import numpy as np

from pinnwright.arrays import Array
from pinnwright.problem.queries import Query
from pinnwright.problem.setting import Setting
from pinnwright.results.questions import Known, answer
from pinnwright.verification.report import Answer, Neighbours


@lru_cache(maxsize=1)  # A function's long formula is read once for each neighbour, and not for each question.
def settings_of(neighbours: Neighbours, setting: Setting) -> list[Setting]:
    lets = (setting.spec.let | dict(zip(neighbours.names, own, strict=True)) for own in neighbours.values)
    each = zip(lets, neighbours.frames, strict=True)
    return [Setting.of(replace(setting.spec, let=let), setting.scope.read, frame) for let, frame in each]


def spread_of(neighbours: Neighbours, each: Array, centre: Array) -> Array:
    """The bar of some quantities, from their (neighbours, ...) values and those at what was found."""
    count = len(neighbours.slack)
    changes, ends = each[1 : 1 + count] - each[0], np.abs(each[1 + count :] - centre)
    errors = np.abs(np.tensordot(neighbours.roots, changes, (0, 0)))
    errors[: len(ends) // 2] = np.maximum(errors[: len(ends) // 2], np.fmax(ends[::2], ends[1::2]))
    return np.hypot.reduce(errors, initial=0.0) + np.tensordot(neighbours.slack, np.abs(changes), 1)


def widened(found: Answer, query: Query, neighbours: Neighbours, known: Known) -> Answer:
    """Add to a bar what the errors of the constants and functions that were found do to the answer."""
    if found.error is None:
        return found
    pairs = zip(settings_of(neighbours, query.setting), neighbours.fields, strict=True)
    each = [answer(Query(query.text, setting), field, None, known) for setting, field in pairs]
    values = np.array([(own.value, own.imag or 0.0) for own in (found, *each)], float) @ [1, 1j]
    error = found.error + float(spread_of(neighbours, values[1:], values[0]))
    return replace(found, error=error if np.isfinite(error) else None)
