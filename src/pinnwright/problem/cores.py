"""The tiny places over which a problem's point sources and impulses are spread."""

import contextlib
import functools

import numpy as np

from pinnwright.arrays import Array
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


def unit_cores(setting: Setting, in_time: bool) -> list[Core]:
    """Return the impulses, or else the other cores, in unit coordinates."""
    found = []
    for core in (own for own in cores_of(setting) if is_impulse(own, setting) == in_time):
        origin, scale = setting.frame.origin[list(core.axes)], setting.frame.scale[list(core.axes)]
        found.append(core._replace(centre=(core.centre - origin) / scale, radii=core.radii / scale))
    return found


def has_begun(impulse: Core, times: Array, setting: Setting) -> Array:
    """Say whether an impulse has begun by some unit times. No value is from before one that comes at the first time."""
    (start,), (length,) = impulse.centre, impulse.radii
    return (start < times) | (start < setting.first_time + length)


def past_impulses(setting: Setting, times: Array) -> Array:
    """Return some unit times, each moved to the end of any impulse that it is within."""
    for impulse in unit_cores(setting, in_time=True):
        end = impulse.centre[0] + impulse.radii[0]
        times = np.where(has_begun(impulse, times, setting), np.maximum(times, end), times)
    return times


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
