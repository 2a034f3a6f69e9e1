"""Points at which the data take values that no even sample would show.

Boxes are halved until their samples explain the interval range of every function in the data, whatever its
formula is. A scattered table's own rows say where it stands out.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.surfaces import grid
from pinnwright.language.calculus import derivative
from pinnwright.language.evaluation import Program, values
from pinnwright.language.nodes import Node, occurrences
from pinnwright.language.ranges import STEEP, ranges_of
from pinnwright.language.tests import outside_tests
from pinnwright.problem.setting import Frame, Setting
from pinnwright.tables import Table

MOST_AXES = 4  # of one function; in more, `verification/extremes.py` climbs to its peaks
# Operations whose range is not known, or whose jumps seams follow already.
OPAQUE = frozenset({"u", "normal", "call", "level", "where", "floor"})
LEVELS_OFF = STEEP - {"exp", "cosh"}
MANY_FACTORS = 4  # a product of fewer, each of which is explained, hides nothing
HIGH_POWER = 20  # of a coordinate: a lower one is wide enough for any rule to see
FIRST_BOXES = {1: 16, 2: 4, 3: 2, 4: 2}  # along each axis
SHARP = 0.9  # of a function's largest value: a first box in which it varies by more has met a peak by chance
OVERESTIMATE = 2.0  # of the samples' spread, by which a range may pass them: it counts each occurrence apart
LOCAL_SHARE = 0.5  # of their size, the same for a function that does not level off
NEGLIGIBLE = 1e-12  # of a function's largest value
NARROWEST = 1e-9  # of a box, in unit coordinates
MOST_BOXES = 3000  # that are unexplained at once
TOWERING = 1e3  # at that cap, a range so far past every sample of the function may be a peak, and not an overestimate
MOST_WITNESSES = 400  # of one group of functions, or one table
NEIGHBOURS = 6  # of a table's row, from whose mean it stands out


class Witnesses(NamedTuple):
    points: Array  # (n, d) in unit coordinates, with NaN along the axes that make no difference
    is_complete: bool = True


def witnesses_of(roots: Sequence[Node], setting: Setting, last_time: float) -> Iterator[Witnesses]:
    """For expressions during the unit times from 0 to `last_time`."""
    low, high = setting.unit_box
    high[setting.space_dim :] = last_time
    groups = defaultdict(list)
    for node in outside_tests(list(roots)):
        if node.op == "call":
            yield from outliers(node, setting.frame)
        elif may_be_sharp(node):
            groups[node.free].append(node)
    for own in groups.values():
        is_used = np.array([own[0].depends_on(axis) for axis in range(setting.dim)]) & (high > low)
        if 0 < is_used.sum() <= MOST_AXES:
            points, is_complete = _bisected(own, setting.frame, low * is_used, high * is_used)
            yield Witnesses(np.where(is_used, points, np.nan), is_complete)


def may_be_sharp(node: Node) -> bool:
    if not node.free or not node.ops.isdisjoint(OPAQUE):
        return False
    if node.op == "*":
        return sum(bool(factor.free) and factor.op != "coordinate" for factor in node.args) >= MANY_FACTORS
    if node.op == "^":
        base, exponent = node.args
        is_square = exponent.is_number and exponent.value == 2
        is_high = exponent.is_number and exponent.value > HIGH_POWER
        return is_high or (base.op != "coordinate" and not is_square)
    return node.op in STEEP


def _bisected(functions: list[Node], frame: Frame, low: Array, high: Array) -> Witnesses:
    """The samples that first came up to a range which a larger box had left unexplained."""
    axes = np.flatnonzero(high > low)
    count, stencil = FIRST_BOXES[len(axes)], grid(0 * low, 1.0 * (high > low), 3)
    width = (high - low) / count
    lows = grid(low, high - width, count)
    program, largest, found = Program.of(functions), np.zeros((len(functions), 1)), list[Array]()
    local_share = np.array([[0.0 if node.op in LEVELS_OFF else LOCAL_SHARE] for node in functions])
    is_wanted = np.full((len(functions), len(lows)), True)
    for depth in range(int(len(axes) * np.log2(1 / NARROWEST))):
        points = lows[:, None] + width * stencil
        samples = np.array(np.broadcast_arrays(*program(frame.to_user(points.reshape(-1, len(low))))))
        samples = samples.reshape(len(functions), len(lows), -1)
        least, most = np.fmin.reduce(samples, axis=2), np.fmax.reduce(samples, axis=2)
        size = np.nan_to_num(np.fmax(most, -least), posinf=0)
        largest = np.maximum(largest, size.max(axis=1, keepdims=True))
        ends = frame.to_user(lows), frame.to_user(lows + width)
        ranges = ranges_of(functions, np.minimum(*ends), np.maximum(*ends))
        with np.errstate(invalid="ignore", over="ignore"):
            excess = np.maximum(ranges.high - most, least - ranges.low)
            allowed = OVERESTIMATE * (most - least) + local_share * size + NEGLIGIBLE * largest
            is_known = np.isfinite(excess) | np.isfinite(most - least)
            is_unexplained = is_wanted & is_known & (excess > allowed)
            is_sharp = size > NEGLIGIBLE * largest if depth else most - least > SHARP * largest
        function, box = np.nonzero(is_wanted & ~is_unexplained & is_sharp)
        own = np.nan_to_num(samples[function, box], posinf=0, neginf=0)
        found.append(points[box, np.abs(own - np.median(own, axis=1, keepdims=True)).argmax(axis=1)])
        kept = is_unexplained.any(axis=0)
        if not 0 < kept.sum() <= MOST_BOXES:
            is_open = is_unexplained & np.isfinite(excess) & (excess > TOWERING * largest)
            return Witnesses(_thinned(found), not is_open.any())
        axis = axes[depth % len(axes)]
        width = np.where(np.arange(len(low)) == axis, width / 2, width)
        lows = np.concatenate([lows[kept], lows[kept] + width * np.eye(len(low))[axis]])
        is_wanted = np.tile(is_unexplained[:, kept], 2)
    return Witnesses(_thinned(found))  # what is left is a pole, whose tails the residual shows


def _thinned(found: list[Array]) -> Array:
    points = np.unique(np.concatenate(found), axis=0)
    return points[:: 1 + len(points) // (10 * MOST_WITNESSES)]


def outliers(call: Node, frame: Frame) -> Iterator[Witnesses]:
    """Of a scattered table, each of whose arguments runs evenly with one coordinate."""
    table, dim = call.value[0], len(frame.origin)
    axes = [argument.sole_axis for argument in call.args if argument.sole_axis is not None]
    if not (isinstance(table, Table) and table.is_scattered) or "normal" in call.ops:
        return
    if len(axes) < len(call.args):
        return
    rates = list(map(derivative, call.args, axes))
    if not all(rate.is_number for rate in rates) or occurrences("call", call.args):
        return
    from scipy.spatial import KDTree  # slow to import, and seldom needed

    rows, points = table.sheet.values, np.full((len(table.sheet.values), dim), np.nan)
    for argument, rate, axis, column in zip(call.args, rates, axes, rows.T, strict=False):
        points[:, axis] = (column - values(argument, frame.origin[None])) / (rate.value * frame.scale[axis])
    nearest = KDTree(points[:, axes]).query(points[:, axes], min(NEIGHBOURS, len(rows)))[1]
    prominence = np.abs(rows[:, -1] - rows[nearest, -1].mean(axis=1))
    yield Witnesses(points[np.argsort(-prominence)[:MOST_WITNESSES]])
