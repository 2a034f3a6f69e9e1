"""What the errors of the constants and functions that were found add to the bar of an answer."""

import weakref
from dataclasses import replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.problem.queries import Query
from pinnwright.problem.setting import Setting
from pinnwright.results import questions
from pinnwright.verification.report import Answer, Neighbours

# A function's long formula is read once for each neighbour, and not again for each question.
_SETTINGS = weakref.WeakKeyDictionary[Neighbours, tuple[Setting, list[Setting]]]()


def settings_of(neighbours: Neighbours, setting: Setting) -> list[Setting]:
    if neighbours not in _SETTINGS or _SETTINGS[neighbours][0] is not setting:
        lets = (setting.spec.let | dict(zip(neighbours.names, own, strict=True)) for own in neighbours.values)
        each = zip(lets, neighbours.frames, strict=True)
        found = [Setting.of(replace(setting.spec, let=let), setting.scope.read, frame) for let, frame in each]
        _SETTINGS[neighbours] = setting, found
    return _SETTINGS[neighbours][1]


def functions_found(setting: Setting, neighbours: Neighbours) -> dict[str, list[int]]:
    """Each with the axes along which it varies."""
    found = {}
    for name in neighbours.names:
        if isinstance(setting.spec.let.get(name), str):
            node = setting.scope.lookup(name)
            found[name] = [axis for axis in range(setting.dim) if node.depends_on(axis)]
    return {name: axes for name, axes in found.items() if axes}


def spread_of(neighbours: Neighbours, each: Array, centre: Array) -> Array:
    """The bar of some quantities, from their (neighbours, ...) values and those at what was found."""
    count = len(neighbours.slack)
    changes, ends = each[1 : 1 + count] - each[0], np.abs(each[1 + count :] - centre)
    errors = np.abs(np.tensordot(neighbours.roots, changes, (0, 0)))
    errors[: len(ends) // 2] = np.maximum(errors[: len(ends) // 2], np.fmax(ends[::2], ends[1::2]))
    return np.hypot.reduce(errors, initial=0.0) + np.tensordot(neighbours.slack, np.abs(changes), 1)


def widened(answer: Answer, query: Query, neighbours: Neighbours, known: questions.Known) -> Answer:
    if answer.error is None:
        return answer
    pairs = zip(settings_of(neighbours, query.setting), neighbours.fields, strict=True)
    each = [questions.answer(Query(query.text, setting), field, None, known) for setting, field in pairs]
    centre, *others = (
        np.nan if own.value is None else complex(own.value, own.imag or 0.0) for own in (answer, *each)
    )
    error = answer.error + float(spread_of(neighbours, np.array(others), centre))
    return replace(answer, error=error if np.isfinite(error) else None)
