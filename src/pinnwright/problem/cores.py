"""The tiny places over which a problem's point sources and impulses are spread."""

import contextlib
import functools

from pinnwright.errors import ProblemError
from pinnwright.problem.conditions import read_conditions
from pinnwright.problem.deltas import Core
from pinnwright.problem.equation import read_equations
from pinnwright.problem.setting import Setting


@functools.lru_cache(maxsize=4)
def cores_of(setting: Setting) -> list[Core]:
    """Return the cores over which deltas are spread, read from the texts so that a saved solution has them too."""
    spec, found = setting.spec, list[Core]()
    if "delta" not in str((spec.equations, spec.conditions, list(spec.let.values()))) or spec.eigen:
        return found
    with contextlib.suppress(ProblemError):  # they use a Python function that was not saved
        found += [core for _, own in read_equations(setting) for core in own.cores]
    with contextlib.suppress(ProblemError):
        found += [core for condition in read_conditions(setting) for core in condition.cores]
    return list(dict.fromkeys(found))


def is_impulse(core: Core, setting: Setting) -> bool:
    return core.axes == (setting.time_axis,)


def has_impulses(setting: Setting) -> bool:
    return any(is_impulse(core, setting) for core in cores_of(setting))


def core_notes(setting: Setting) -> list[str]:
    """Return a note on the size of each core."""
    cores, notes = cores_of(setting), []
    if radii := [core.radii[0] for core in cores if not (is_impulse(core, setting) or core.is_release)]:
        notes.append(
            f"A point source is spread over a radius of {max(radii):.1g}. The solution and `tol` hold from a few such "
            "radii away."
        )
    if widths := [core.radii[0] for core in cores if core.is_release]:
        notes.append(
            f"A release at a point starts with a width of {max(widths):.1g}. The solution and `tol` hold once it has "
            "spread well past that."
        )
    if lengths := [abs(core.radii[0]) for core in cores if is_impulse(core, setting)]:
        notes.append(
            f"An impulse acts within a time of {max(lengths):.1g}. The solution and `tol` hold outside that."
        )
    return notes
