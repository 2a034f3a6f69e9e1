"""What an answer may owe to a point source or an impulse being spread over its core."""

import functools
from dataclasses import replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.geometry.panels import evenly
from pinnwright.language import nodes
from pinnwright.language.nodes import Node
from pinnwright.problem.balance_law import equations_with_fluxes
from pinnwright.problem.cores import has_begun, is_impulse, unit_cores
from pinnwright.problem.deltas import Core
from pinnwright.problem.rows import Field
from pinnwright.problem.setting import Setting
from pinnwright.results.asked import Asked
from pinnwright.results.integrals import integral
from pinnwright.results.variants import Variants

SAMPLES, REACH = 100, 2.0  # points about a core, and how many radii they span
MANY_SAMPLES = 4000  # so that some fall in a release that has not spread far
ROUNDINGS = 4.0  # of a coordinate, by which a core's edges and points may be off
BLUR_SAFETY = 2.0  # the fourth differences are only the blur's first term
SHELLS = 4.0, 40.0  # times those spans: where a nonlinear term is sampled outside the core
LEAST_FALL = 0.01  # of its integral from one shell to the next, which is taken where it does not fall
SHELL_SAFETY = 5.0  # For exp(u) round a line source, the error of a value was up to half of what this gives.
SOON = 100.0  # times an impulse's length: until then the change of a quantity is measured, and later it is slight
NOTICEABLE = 0.01  # of a quantity's size. If a core decides more of it, it may well be infinite
EVERYWHERE = Core((), (), ())  # the points about it are scattered over the whole domain


def spreading_error(asked: Asked, value: float, top: Array | None) -> float:
    """Return the error that spreading a delta causes in a functional's value. `top` is an extreme's unit point."""
    setting, total = asked.setting, 0.0
    if not (asked.expression.degree and np.isfinite(value)):
        return 0.0
    asked = asked if top is None else replace(asked, fixed=dict(enumerate(top)))
    for core in _cores(setting, asked.fixed.get(setting.dim - 1, 1.0)):
        total += abs(value) * (_rounding(core, setting) + _absorbed(core, asked.variants))
        if core.is_release:
            total += _blur(core, asked, _scattered(asked)).mean() * asked.setting.most_measure(asked.kind)
        elif asked.is_integral and not is_impulse(core, setting):
            total += _in_an_integral(core, asked)
        elif asked.fixed.keys() >= set(core.axes):
            total += _at_a_distance(core, asked, abs(value))
    return total


def spreading_share(setting: Setting, field: Field) -> float:
    """Return the error that spreading a delta causes in the solution, over its size.

    A release is judged at the last time.
    """
    total, variants = 0.0, Variants(setting, field, None)
    for core in _cores(setting, 1.0):
        total += _rounding(core, setting) + _absorbed(core, variants)
        for j in range(setting.count) if core.is_release else ():
            unknown = Asked("at", nodes.unknown((), j), {setting.dim - 1: 1.0}, variants)
            points = _scattered(unknown, MANY_SAMPLES)
            size = np.linalg.norm(np.nan_to_num(unknown.at(points)))
            total += np.linalg.norm(_blur(core, unknown, points)) / (size or 1.0)
    return float(total)


def _cores(setting: Setting, time: float) -> list[Core]:
    """Return the cores in space, and one impulse for all: the last before a unit time, or else the first listed."""
    impulses = unit_cores(setting, in_time=True)
    impulses.sort(key=lambda own: time - own.centre[0] if own.centre[0] < time else np.inf)
    return unit_cores(setting, in_time=False) + impulses[:1]


def _at_a_distance(core: Core, asked: Asked, size: float) -> float:
    """Return the error of a functional of some size, which fixes its place against a core.

    A kernel errs by its third moment, or in time by its second.
    """
    setting, place = asked.setting, np.array([asked.fixed[axis] for axis in core.axes])
    in_time, is_point = is_impulse(core, setting), not asked.is_free.any()
    if in_time and not has_begun(core, place[0], setting):
        return 0.0
    radii = float(np.linalg.norm((place - core.centre) / core.radii))
    change = np.ptp(_about(core, asked)) if is_point else 0.0
    if radii > REACH:
        error = (change + size) / radii ** (2 if in_time else 3)
    else:
        error = change if 0 < change < NOTICEABLE * size else np.inf
    can_drift = in_time and radii < SOON and (asked.is_integral or is_point)
    return min(error, _drift(core, asked)) if can_drift else error


def _drift(impulse: Core, asked: Asked) -> float:
    """Return how much a functional changes over the time by which spreading an impulse may shift it.

    That is since the impulse's end. If it is a noticeable share of the functional, and of its usual size,
    the result is infinite.
    """
    (axis,), (start,), (length,) = impulse.axes, impulse.centre, impulse.radii
    time = asked.fixed[axis]
    times = [time, *np.clip(time + length * REACH * np.array([-1, 1, 2]), start + length, 1)]
    moved = (replace(asked, fixed=asked.fixed | {axis: own}) for own in times)
    found = [integral(own)[0][0] if own.is_integral else _values(own, _scattered(own))[0] for own in moved]
    usual = np.abs(_about(EVERYWHERE, replace(asked, fixed={}))).mean() * asked.setting.most_measure(
        asked.kind
    )
    return float(np.ptp(found)) if np.ptp(found) <= NOTICEABLE * max(np.abs(found).max(), usual) else np.inf


def _rounding(core: Core, setting: Setting) -> float:
    """Return the rounding of the source's strength, since the core's edges and points are rounded."""
    return ROUNDINGS * setting.frame.grain / min(core.radii)


@functools.lru_cache(maxsize=4)
def _nonlinear_sources(setting: Setting) -> list[Node]:
    """Return what is left of each nonlinear equation without its fluxes and its highest derivatives."""
    try:
        equations = [node for _, node in equations_with_fluxes(setting.spec, setting)]
    except ProblemError:  # They use a Python function that was not saved.
        return []
    parts = (own for own in nodes.walk(equations) if own.op in ("derivative", "sheet", "u"))
    dropped = {own: nodes.ZERO for own in parts if own.op != "u" or len(own.value.axes) > 1}
    sources = (nodes.substitute(own, dropped) for own in equations)
    return [own for own in sources if own.degree >= nodes.NONLINEAR]


def _absorbed(core: Core, variants: Variants) -> float:
    """Return the share of the sources that a nonlinear term would add within a point source's core, were it a point.

    The solution grows toward the point, and such a term may grow faster. Its integrals over two shells are continued
    inward as a geometric series. If that diverges, the answer is decided by the core's size.
    """
    setting, found = variants.setting, 0.0
    if core.is_release or is_impulse(core, setting):
        return found
    for source in (Asked("integral", own, {}, variants) for own in _nonlinear_sources(setting)):
        volume = np.prod(2 * REACH * np.array(core.radii))
        shells = (core._replace(radii=tuple(reach * own for own in core.radii)) for reach in SHELLS)
        near, far = (np.median(np.abs(_about(own, source))) for own in shells)
        ratio = near / far * (SHELLS[0] / SHELLS[1]) ** len(core.axes) if far else 0.0
        whole = volume * np.abs(_about(core, source)).mean()
        whole += 2 ** len(core.axes) * np.abs(_about(EVERYWHERE, source)).mean()
        inner = near * volume * SHELLS[0] ** len(core.axes) * ratio / max(1 - ratio, LEAST_FALL)
        found += SHELL_SAFETY * inner / (whole or 1.0)
    return float(found)


def _scattered(asked: Asked, count: int = SAMPLES) -> Array:
    return asked.scatter(count)[: None if asked.is_free.any() else 1]


def _blur(core: Core, asked: Asked, points: Array) -> Array:
    """At each point, what the kernel of a release does to a quantity: a 32nd of its fourth differences."""
    found, setting = np.zeros(len(points)), asked.setting
    for axis, width in zip(core.axes, core.radii, strict=True):
        around = points + np.multiply.outer(np.arange(-2, 3), width * np.eye(setting.dim)[axis])[:, None]
        is_whole = setting.contains(around.reshape(-1, setting.dim)).reshape(5, -1).all(axis=0)
        if is_whole.any():
            values = _values(asked, around[:, is_whole].reshape(-1, setting.dim)).reshape(5, -1)
            found[is_whole] += np.abs(np.nan_to_num(np.diff(values, 4, axis=0)[0]))
    return BLUR_SAFETY * len(core.axes) / 32 * found


def _values(asked: Asked, points: Array) -> Array:
    has_normal = "normal" in asked.expression.ops
    return asked.at(points, np.ones((len(points), asked.setting.space_dim)) if has_normal else None)


def _in_an_integral(core: Core, asked: Asked) -> float:
    """All that the core adds to one over a volume. A surface that passes through it has only its own bar."""
    if asked.is_on_surface:
        return 0.0
    near = float(np.prod(REACH * np.array(core.radii))) * np.abs(_about(core, asked)).max()
    typical = np.abs(_about(EVERYWHERE, asked)).mean()
    return np.inf if near > NOTICEABLE * typical > 0 else near * asked.setting.most_measure(asked.kind)


def _about(core: Core, asked: Asked) -> Array:
    """The finite values at points about a core in unit coordinates, whose other coordinates are fixed or scattered."""
    points = np.resize(_scattered(asked), (SAMPLES, asked.setting.dim))
    if core.axes:
        offsets = 2 * evenly(len(points), len(core.axes)) - 1
        points[:, list(core.axes)] = core.centre + REACH * np.array(core.radii) * offsets
    points = points[asked.setting.contains(points)]
    found = _values(asked, points) if len(points) else np.zeros(1)
    finite = found[np.isfinite(found)]
    return finite if len(finite) else np.zeros(1)
