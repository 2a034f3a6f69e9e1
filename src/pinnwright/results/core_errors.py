"""What an answer may owe to a point source or an impulse being spread over its core."""

import functools
from collections.abc import Iterator

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.geometry.panels import evenly
from pinnwright.language import nodes
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node
from pinnwright.problem.balance_law import equations_with_fluxes
from pinnwright.problem.cores import cores_of, is_impulse
from pinnwright.problem.deltas import Core
from pinnwright.problem.queries import Query
from pinnwright.problem.rows import Field
from pinnwright.problem.setting import Setting
from pinnwright.results.integrals import integral
from pinnwright.results.unbounded import STEADY, cells_at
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
SOURCE_SHELLS = 64.0, 16.0, 4.0  # radii of a core: the shells on which a quantity's growth toward it is seen
EVERYWHERE = Core((), (), ())  # the points about it are scattered over the whole domain


def spreading_error(
    query: Query, node: Node, inner: Node, variants: Variants, value: float, place: Array | None
) -> float:
    """Return the error that spreading a delta causes in one functional of an `inner` expression.

    `place` is the user's point of a maximum or a minimum.
    """
    setting, total = query.setting, 0.0
    fixed = query.fixed(node) if place is None else dict(enumerate(setting.frame.to_unit(place)))
    if not (inner.degree and np.isfinite(value)):
        return 0.0
    if place is not None and _peaks_at_a_source(query, node, inner, setting.frame.to_unit(place), variants):
        return np.inf
    for core in _cores(setting, in_time=False) + _last_impulse(setting, fixed.get(setting.dim - 1, 1.0)):
        axes, in_time = list(core.axes), is_impulse(core, setting)
        total += abs(value) * (_rounding(core, setting) + _absorbed(core, variants))
        if core.is_release:
            points = _scattered(setting, fixed)
            total += _blur(core, inner, points, variants).mean() * _volume(node, setting)
        elif node.op == "integral" and not in_time:
            total += _in_an_integral(core, node, inner, fixed, variants)
        elif fixed.keys() >= set(axes):
            offsets = (np.array([fixed[axis] for axis in axes]) - core.centre) / core.radii
            if in_time and offsets[0] <= 0 and not _is_at_the_start(core, setting):
                continue
            change = np.ptp(_about(core, inner, fixed, variants)) if len(fixed) == setting.dim else 0.0
            error = _at_a_distance(float(np.linalg.norm(offsets)), change, abs(value), in_time)
            if in_time and offsets[0] < SOON and (node.op == "integral" or len(fixed) == setting.dim):
                error = min(error, _drift(query, node, inner, fixed, variants, core))
            total += error
    return total


def _peaks_at_a_source(query: Query, node: Node, inner: Node, top: Array, variants: Variants) -> bool:
    """Say whether a maximum or a minimum takes in a point source toward which it grows without limit.

    A weak source passes the unit point `top` only far inside its core. But its logarithm or its power shows outside
    that, in the means over three shells, which a smooth part of the solution hardly changes.
    """
    if not (sources := list(_sources(variants, top))):
        return False
    setting, fixed, sign = query.setting, query.fixed(node), 1 if node.value[0] == "maximum" else -1
    is_free, program = ~np.isin(np.arange(setting.dim), list(fixed)), Program.of([inner])
    ways = setting.padded(2 * evenly(SAMPLES, setting.space_dim) - 1) * is_free
    if not ways.any():
        return False
    ways = np.vstack([ways, -ways]) / np.tile(np.linalg.norm(ways, axis=1), 2)[:, None]
    for centre, radius in sources:
        shells = np.where(is_free, centre, top) + np.multiply.outer(radius * np.array(SOURCE_SHELLS), ways)
        shells = shells[:, setting.contains(shells[0]) & setting.contains(shells[-1])]
        if shells.size and np.abs(centre - top)[~is_free].max(initial=0) < REACH * radius:
            means = [variants.evaluate(program, own).mean(axis=1) for own in shells]
            first, second = sign * np.diff(means, axis=0)
            if second[0] > max(STEADY * abs(first[0]), variants.bar(second)):
                return True
    return False


def _sources(variants: Variants, now: Array) -> Iterator[tuple[Array, float]]:
    """Yield unit points on each point or line source, at the time of the point `now`, with the radius of its core.

    A core on a wall does not name the wall's coordinate. But its smallest tile has one end there.
    """
    for core in _cores(variants.setting, in_time=False):
        if core.is_release or (field := cells_at(variants, now[-1])) is None:
            continue
        ends, axes = np.array([field.atlas.lows, field.atlas.highs])[:, field.atlas.tiles], list(core.axes)
        is_near = np.abs(ends[:, :, axes].mean(axis=0) - core.centre).max(axis=1) < REACH * max(core.radii)
        for end in ends[:, np.argmax(is_near / np.ptp(ends, axis=0).prod(axis=1))]:
            centre = np.append(end, now[len(end) :])
            centre[axes] = core.centre
            yield centre, max(core.radii)


def spreading_share(setting: Setting, field: Field) -> float:
    """Return the error that spreading a delta causes in the solution, over its size.

    A release is judged at the last time.
    """
    total, variants = 0.0, Variants(setting, field, None)
    for core in _cores(setting, in_time=False) + _last_impulse(setting, 1.0):
        total += _rounding(core, setting) + _absorbed(core, variants)
        if not core.is_release:
            continue
        for j in range(setting.count):
            unknown = nodes.unknown((), j)
            points = _scattered(setting, {setting.dim - 1: 1.0}, MANY_SAMPLES)
            size = np.linalg.norm(np.nan_to_num(variants.function(unknown)(points)))
            blur = _blur(core, unknown, points, variants)
            total += np.linalg.norm(blur) / (size or 1.0)
    return float(total)


def _cores(setting: Setting, in_time: bool) -> list[Core]:
    """Return the impulses, or else the other cores, in unit coordinates."""
    found = []
    for core in (own for own in cores_of(setting) if is_impulse(own, setting) == in_time):
        origin, scale = setting.frame.origin[list(core.axes)], setting.frame.scale[list(core.axes)]
        found.append(core._replace(centre=(core.centre - origin) / scale, radii=core.radii / scale))
    return found


def _last_impulse(setting: Setting, time: float) -> list[Core]:
    """Return the last impulse before a unit time, or else the first listed. It stands for all of them."""
    impulses = _cores(setting, in_time=True)
    return sorted(impulses, key=lambda own: time - own.centre[0] if own.centre[0] < time else np.inf)[:1]


def past_impulses(setting: Setting, time: float) -> float:
    """Return a unit time, or the end of the impulse that it is within."""
    for core in _last_impulse(setting, time):
        if time > core.centre[0] or _is_at_the_start(core, setting):
            return max(time, float(core.centre[0] + core.radii[0]))
    return time


def are_within_impulses(setting: Setting, times: Array) -> Array:
    """Say for each unit time whether an impulse acts at it, so that a rate has no meaning."""
    found = np.zeros(len(times), bool)
    for core in _cores(setting, in_time=True):
        start = -np.inf if _is_at_the_start(core, setting) else core.centre[0]
        found |= (start < times) & (times < core.centre[0] + core.radii[0])
    return found


def _is_at_the_start(impulse: Core, setting: Setting) -> bool:
    """Say whether it comes at the first time, so that no value is from before it."""
    return bool(impulse.centre[0] < setting.first_time + impulse.radii[0])


def _drift(
    query: Query, node: Node, inner: Node, fixed: dict[int, float], variants: Variants, impulse: Core
) -> float:
    """Return how much a functional changes over the time by which spreading an impulse may shift it.

    That is since the impulse's end. If it is a noticeable share of the functional, and of its usual size,
    the result is infinite.
    """
    setting, (length,) = query.setting, impulse.radii
    time = fixed[setting.dim - 1]
    times = [time, *np.clip(time + length * REACH * np.array([-1, 1, 2]), impulse.centre[0] + length, 1)]
    if node.op == "integral":
        places = (((setting.dim - 1, setting.frame.user_time(own)),) for own in times)
        moved = (nodes.make(node.op, node.args, (node.value[0], own, *node.value[2:])) for own in places)
        found = np.array([integral(query, own, inner, variants)[0][0] for own in moved])
    else:
        found = _values(
            inner, np.array([list((fixed | {setting.dim - 1: own}).values()) for own in times]), variants
        )
    usual = np.abs(_about(EVERYWHERE, inner, {}, variants)).mean() * _volume(node, setting)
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
    for source in _nonlinear_sources(setting):
        volume = np.prod(2 * REACH * np.array(core.radii))
        shells = (core._replace(radii=tuple(reach * own for own in core.radii)) for reach in SHELLS)
        near, far = (np.median(np.abs(_about(own, source, {}, variants))) for own in shells)
        ratio = near / far * (SHELLS[0] / SHELLS[1]) ** len(core.axes) if far else 0.0
        whole = volume * np.abs(_about(core, source, {}, variants)).mean()
        whole += 2 ** len(core.axes) * np.abs(_about(EVERYWHERE, source, {}, variants)).mean()
        inner = near * volume * SHELLS[0] ** len(core.axes) * ratio / max(1 - ratio, LEAST_FALL)
        found += SHELL_SAFETY * inner / (whole or 1.0)
    return float(found)


def _scattered(setting: Setting, fixed: dict[int, float], count: int = SAMPLES) -> Array:
    points = setting.scatter(count)
    points[:, list(fixed)] = list(fixed.values())
    return points[:1] if len(fixed) == setting.dim else points


def _volume(node: Node, setting: Setting) -> float:
    """The most that a functional multiplies a mean by."""
    if node.op != "integral" or node.value[0] == "mean":
        return 1.0
    sides = 2 * setting.frame.scale[: setting.space_dim]
    if node.value[0] == "boundary_integral":
        return float(2 * (sides.prod() / sides).sum())  # the area of the box's faces
    return float(sides.prod())


def _blur(core: Core, inner: Node, points: Array, variants: Variants) -> Array:
    """At each point, what the kernel of a release does to a quantity: a 32nd of its fourth differences."""
    found, setting = np.zeros(len(points)), variants.setting
    for axis, width in zip(core.axes, core.radii, strict=True):
        around = points + np.multiply.outer(np.arange(-2, 3), width * np.eye(setting.dim)[axis])[:, None]
        is_whole = setting.contains(around.reshape(-1, setting.dim)).reshape(5, -1).all(axis=0)
        if is_whole.any():
            values = _values(inner, around[:, is_whole].reshape(-1, setting.dim), variants).reshape(5, -1)
            found[is_whole] += np.abs(np.nan_to_num(np.diff(values, 4, axis=0)[0]))
    return BLUR_SAFETY * len(core.axes) / 32 * found


def _values(inner: Node, points: Array, variants: Variants) -> Array:
    normals = np.ones((len(points), variants.setting.space_dim)) if "normal" in inner.ops else None
    return variants.evaluate(Program.of([inner]), points, normals, alone=True)[0]


def _at_a_distance(radii: float, change: float, size: float, in_time: bool) -> float:
    """`change` is the quantity's across the core. A kernel errs by its third moment, or in time its second."""
    if radii > REACH:
        return (change + size) / radii ** (2 if in_time else 3)
    return change if 0 < change < NOTICEABLE * size else np.inf


def _in_an_integral(
    core: Core, node: Node, inner: Node, fixed: dict[int, float], variants: Variants
) -> float:
    """All that the core adds to one over a volume. A surface that passes through it has only its own bar."""
    if node.value[0] == "boundary_integral":
        return 0.0
    setting = variants.setting
    share = float(np.prod(REACH * np.array(core.radii)))
    near = share * np.abs(_about(core, inner, fixed, variants)).max()
    typical = np.abs(_about(EVERYWHERE, inner, fixed, variants)).mean()
    if near > NOTICEABLE * typical > 0:
        return np.inf
    return near * _volume(node, setting)


def _about(core: Core, inner: Node, fixed: dict[int, float], variants: Variants) -> Array:
    """The finite values at points about a core in unit coordinates, whose other coordinates are fixed or scattered."""
    setting = variants.setting
    points = np.resize(_scattered(setting, fixed), (SAMPLES, setting.dim))
    if core.axes:
        offsets = 2 * evenly(len(points), len(core.axes)) - 1
        points[:, list(core.axes)] = core.centre + REACH * np.array(core.radii) * offsets
    points = points[setting.contains(points)]
    found = _values(inner, points, variants) if len(points) else np.zeros(1)
    finite = found[np.isfinite(found)]
    return finite if len(finite) else np.zeros(1)
