"""The search for narrow features of the data, which every method's audit uses.

Interval arithmetic bounds a function over a box. Where that bound passes what some Gauss points have seen, the box is
halved until a sample confirms it or the bound gives way. A scattered table has no bound, and its own rows say where it
stands out.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.gauss import cube_rule
from pinnwright.language import nodes
from pinnwright.language.calculus import derivative
from pinnwright.language.comparisons import levels_of, outside_tests
from pinnwright.language.evaluation import Program, values
from pinnwright.language.nodes import Node, occurrences
from pinnwright.language.ranges import STEEP, has_bounds, range_of
from pinnwright.language.sources import PythonFunction
from pinnwright.problem.setting import Frame, Setting
from pinnwright.tables import Table

MOST_AXES = 4  # of one function; in more, `verification/data_audit.py` climbs to its peaks
# Operations whose range is not known, or whose jumps seams follow already.
OPAQUE = frozenset({"u", "normal", "call", "level", "where", "floor"})
LEVELS_OFF = STEEP - {"exp", "cosh"}
STEPS = LEVELS_OFF | {"join"}
MANY_FACTORS = 4  # a product of fewer, each of which is explained, hides nothing
HIGH_POWER = 20  # of a coordinate: a lower one is wide enough for any rule to see
OVERESTIMATE = 2.0  # of the samples' spread, by which a range may pass them: it counts each occurrence apart
LOCAL_SHARE = 0.5  # of their size, the same for a function that does not level off
TOWERING = 1e3  # at that cap, a range so far past every sample of the function may be a peak, and not an overestimate
MOST_SAMPLES = 5_000_000  # in one round of halving
WITNESS_TOL = 1e-8  # leaves out only the tails that no network's residual could show
MOST_WITNESSES = 400  # of one table; a formula has ten times as many
NEIGHBOURS = 6  # of a table's row, from whose mean it stands out
NEGLIGIBLE = 1e-4  # times the tolerance and a function's largest value: a tail that may stay unseen
# The loosest tolerance to which data are followed. One point on a peak's flank passes any test that is much looser, and
# a problem may amplify what is then left out.
LOOSEST = 1e-3
MISSED = 0.02  # of its mean deviation in a box: two rules that differ by more have not followed a function
GRAZED = 0.5  # of its mean in a box: two rules that differ by more have only grazed a peak
VANISHING = 1e-13  # of its usual size: a divisor that falls so low is zero, as the cosine of a rounded π/2 is
HALVINGS = 34  # of each axis of a box, which reach the narrowest tile
MOST_BOXES = 20_000  # that are undecided at once
Halve = Callable[[Array, Array, int], tuple[Array, Array]]
POINTS = 6  # along each axis of a box, with which a pulse must be seen: as few as the stages of three solutions have
MOST_ROUNDS = 80  # of halving, which reach the rounding of two coordinates
# The share of its integral that a function may have in the box at its pole, over the tolerance.
POLE_SHARE = 0.3


class Witnesses(NamedTuple):
    points: Array  # (n, d) in unit coordinates, with NaN along the axes that make no difference
    is_complete: bool = True


def witnesses_of(roots: Sequence[Node], setting: Setting, last_time: float) -> Iterator[Witnesses]:
    """Points in the narrow features of some expressions, during the unit times from 0 to `last_time`."""
    low, high = box = setting.unit_box
    high[setting.space_dim :] = last_time
    for node in outside_tests(list(roots)):
        is_used = np.array([node.depends_on(axis) for axis in range(setting.dim)]) & (high > low)
        if node.op == "call":
            yield from outliers(node, setting.frame)
        elif may_be_sharp(node) and 0 < is_used.sum() <= MOST_AXES:
            lows, highs, is_complete = resolving_boxes(node, setting.frame, box, WITNESS_TOL)
            some = slice(None, None, 1 + len(lows) // (5 * MOST_WITNESSES))
            points = _middles_and_tops(node, setting.frame, lows[some], highs[some])
            yield Witnesses(np.where(is_used, points, np.nan), is_complete)


def _middles_and_tops(function: Node, frame: Frame, lows: Array, highs: Array) -> Array:
    """Return the middle of each unit box, and the corner or the middle of a side at which the function is largest."""
    dim = lows.shape[1]
    shares = itertools.product(*([0, 0.5, 1] if function.depends_on(axis) else [0.5] for axis in range(dim)))
    points = lows[:, None] + (highs - lows)[:, None] * np.array(list(shares))
    heights = np.abs(values(function, frame.to_user(points.reshape(-1, dim)))).reshape(points.shape[:2])
    tops = np.nan_to_num(heights, posinf=0).argmax(axis=1)
    return np.vstack([(lows + highs) / 2, points[np.arange(len(lows)), tops]])


def may_be_sharp(node: Node) -> bool:
    if not node.free or not node.ops.isdisjoint(OPAQUE):
        return False
    if node.op == "*":
        return sum(bool(factor.free) and factor.op != "coordinate" for factor in node.args) >= MANY_FACTORS
    if node.op == "^":
        return node.exponent > HIGH_POWER or (node.args[0].op != "coordinate" and node.exponent != 2)
    return node.op in STEEP


def outliers(call: Node, frame: Frame) -> Iterator[Witnesses]:
    """Yield the rows that stand out in a scattered table, each of whose arguments runs evenly with one coordinate."""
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


def halved_box(starts: Array, ends: Array, axis: int | Array) -> tuple[Array, Array]:
    here, middles = np.arange(starts.shape[1]) == axis, (starts + ends) / 2
    return np.where(here, middles, ends), np.where(here, middles, starts)


def halved_segment(starts: Array, ends: Array, _: int) -> tuple[Array, Array]:
    return ((starts + ends) / 2,) * 2


def hidden_in(
    function: Node, starts: Array, ends: Array, seen: tuple[Array, Array], negligible: float, halve: Halve
) -> tuple[Array, bool]:
    """Which boxes hold a value far outside the range that was seen there; and whether the search hit its limit.

    A box with a pole is left out, since the pole's flanks show.
    """
    least, most = seen
    size = np.nan_to_num(np.fmax(most, -least), posinf=0)
    allowed = OVERESTIMATE * (most - least) + (0.0 if function.op in (*STEPS, "call") else LOCAL_SHARE) * size
    axes = [axis for axis in range(starts.shape[1]) if function.depends_on(axis)]
    program, owners, largest = Program.of([function]), np.arange(len(starts)), size.max(initial=0.0)
    is_quotient = function.exponent < 0 and function.ops.isdisjoint(STEEP)
    excess = np.zeros(len(starts))
    ceilings = size * VANISHING**function.exponent if is_quotient else size + np.inf
    for axis in axes * HALVINGS:
        low, high = range_of(function, np.minimum(starts, ends), np.maximum(starts, ends))
        room = np.maximum(high - most[owners], least[owners] - low) - allowed[owners]
        room[np.maximum(high, -low) > ceilings[owners]] = np.inf
        is_open = (room > negligible * largest) & ((excess[owners] <= negligible * largest) | np.isinf(room))
        starts, ends, owners, room = (own[is_open] for own in (starts, ends, owners, room))
        if not 0 < len(owners) <= MOST_BOXES:
            break
        sample = np.nan_to_num(program((starts + ends) / 2)[0], nan=np.nan, posinf=np.nan, neginf=np.nan)
        beyond = np.maximum(sample - most[owners], least[owners] - sample)
        np.fmax.at(excess, owners, beyond - allowed[owners])
        largest = np.fmax.reduce(np.abs(sample[np.isfinite(room)]), initial=largest)
        lower_ends, upper_starts = halve(starts, ends, axis)
        is_halved = (upper_starts != starts).any(axis=1)
        starts, ends = np.vstack([starts, upper_starts[is_halved]]), np.vstack([lower_ends, ends[is_halved]])
        owners, room = np.append(owners, owners[is_halved]), np.append(room, room[is_halved])
    poles = owners[np.isinf(room)]
    excess[poles] = 0
    is_capped = len(owners) > MOST_BOXES and (room[~np.isin(owners, poles)] > TOWERING * largest).any()
    return excess > negligible * largest, bool(is_capped)


def sampled_in(function: Node, starts: Array, ends: Array, is_used: Array, count: int) -> tuple[Array, Array]:
    """Return a function's (boxes, points) values at a Gauss rule along the axes that it uses, and the weights."""
    grid, weights = cube_rule(tuple(is_used.tolist()), count)
    points = starts[:, None] + (ends - starts)[:, None] * grid
    return values(function, points.reshape(-1, len(is_used))).reshape(len(starts), len(grid)), weights


def seen_in(
    function: Node, starts: Array, ends: Array, is_used: Array, count: int
) -> tuple[tuple[Array, Array], Array, Array]:
    """Return the range that two Gauss rules both see in each box, the mean, and its error where that is large.

    Two such rules may agree by chance, and solutions of two degrees would then too. So a finer rule checks the mean
    of a steep function, or of a bounded quotient.
    """
    sampled = functools.partial(sampled_in, function, starts, ends, is_used)
    (coarse, coarse_weights), (samples, weights) = sampled(count - 1), sampled(count)
    least = np.fmax(*(np.fmin.reduce(own, axis=1) for own in (coarse, samples)))
    most = np.fmin(*(np.fmax.reduce(own, axis=1) for own in (coarse, samples)))
    means, change = samples @ weights, np.zeros(len(starts))
    is_chance = np.full(len(starts), False)
    if function.ops & STEEP:
        change, left = (np.abs(means - own) for own in (coarse @ coarse_weights, np.dot(*sampled(count + 3))))
        change, is_chance = np.maximum(change, left), left > change
    elif function.exponent < 0:
        low, high = range_of(function, np.minimum(starts, ends), np.maximum(starts, ends))
        is_bounded = np.maximum(high, -low) < TOWERING * np.abs(means)
        change = np.where(is_bounded, np.abs(means - np.dot(*sampled(2 * count))), 0.0)
    is_missed = is_chance | (change > MISSED * np.abs(samples - means[:, None]) @ weights)
    return (np.fmin(least, most), np.fmax(least, most)), means, np.where(is_missed, change, 0.0)


def sharp_data(roots: Sequence[Node]) -> list[Node]:
    return [node for node in outside_tests(list(roots)) if "parameter" not in node.ops and may_be_sharp(node)]


def is_of_unknowns(node: Node, order: int = 0) -> bool:
    """Whether it is a formula in the unknowns and their slopes up to that order, with no rate or parameter."""
    has_rates = any(leaf.value.unknown < 0 for leaf in nodes.occurrences("u", [node]))
    is_formula = node.ops.isdisjoint({"level", "normal", "parameter"})
    is_formula &= all(map(has_bounds, occurrences("call", [node])))
    return bool(node.degree) and is_formula and not has_rates and nodes.order_of([node]) <= order


def may_spike(node: Node, order: int = 0) -> bool:
    """Whether it is such a formula, and may be sharp."""
    is_sharp = node.exponent < 0 or node.op in STEEP or (node.op == "where" and bool(node.args[0].degree))
    return (is_sharp or may_be_bump(node)) and is_of_unknowns(node, order)


def may_be_bump(node: Node) -> bool:
    """Say whether steps or ramps in the unknowns may join to a narrow bump, as a table's rows or 1 - tanh(u)^2 do."""
    if node.op == "join":
        return not _is_monotone(node.args[0].args[0])
    steps = [own for own in node.args if own.degree and not own.ops.isdisjoint(STEPS) and _is_monotone(own)]
    if node.op == "^":
        return bool(steps) and node.args[0].op in LEVELS_OFF
    return has_bounds(node) or (node.op in ("+", "*") and len(steps) > 1)


def _is_monotone(node: Node) -> bool:
    """Say whether a node is plainly monotone: a chain of steps, ramps and linear maps."""
    varying = [own for own in (node.args[1:] if node.op == "join" else node.args) if own.degree]
    is_link = len(varying) == 1 and node.op in (*STEPS, "+", "*")
    return node.degree <= 1 or (is_link and _is_monotone(varying[0]))


def _scanned(call: Node) -> Node:
    """Return a call that has bounds from a scan, if it is of a Python function of one quantity in the unknowns."""
    source, derivative = call.value
    is_scanned = type(source) is PythonFunction and call.degree and len(call.args) == 1
    return nodes.make("call", call.args, (source.scanned, derivative)) if is_scanned else call


def _within_tables(factor: Node) -> Node:
    """Return a factor without the straight lines that continue its tables past their ends, which have no bounds."""
    tables = (own for own in occurrences("call", [factor]) if isinstance(own.value[0], Table))
    slopes = (own for own in tables if own.value[1])
    found = nodes.substitute(factor, dict.fromkeys(slopes, nodes.ZERO))
    return factor if found is nodes.ZERO else found


def spikes_in(roots: Sequence[Node], order: int = 0) -> list[Node]:
    """Return the parts of some expressions that may spike.

    A quotient comes with its numerator, since v/(1 - exp(-v)) is smooth where its divisor vanishes.
    """
    terms, found = outside_tests([nodes.rewritten(root, "call", _scanned) for root in roots]), list[Node]()
    for term in (own for own in terms if may_spike(own, order)):
        leaves = set(occurrences("u", [term]))
        products = [own.args for own in terms if own.op == "*" and term in own.args and term.exponent < 0]
        for factors in products or [(term,)]:
            formulas = (own for own in map(_within_tables, factors) if is_of_unknowns(own, order))
            alike = (own for own in formulas if leaves.issuperset(occurrences("u", [own])))
            found.append(nodes.multiply(own for own in alike if own is term or not own.exponent < 0))
    return list(dict.fromkeys(found))


def is_integrable_pole(node: Node) -> bool:
    return -1 < node.exponent < 0 and node.ops.isdisjoint(OPAQUE)


def resolving_boxes(function: Node, frame: Frame, box: Array, tol: float) -> tuple[Array, Array, bool]:
    """The corners of parts of a unit box, in each of which a few points see a function; and whether they are all.

    Boxes are halved along the axis on which the function's argument changes most. Those in which it is negligible are
    left out, and so is the whole box if it needs no halving.
    """
    low, high = box
    is_used = np.array([function.depends_on(axis) for axis in range(len(low))]) & (high > low)
    most_boxes = min(MOST_BOXES, MOST_SAMPLES // POINTS ** is_used.sum())
    lows, highs, done = low[None], high[None], []
    argument = function if function.op == "*" else function.args[0]
    if function.op in nodes.CHOICES:
        argument = nodes.add(levels_of([argument])[:1])
    slopes = Program.of(derivative(argument, axis) for axis in range(len(low)))
    grid, largest, total = cube_rule(tuple(is_used.tolist()), 3).points, 0.0, 0.0
    for _ in range(MOST_ROUNDS):
        starts, ends = frame.to_user(lows), frame.to_user(highs)
        seen, means, change = seen_in(function, starts, ends, is_used, POINTS)
        largest = max(largest, float(np.nan_to_num(np.abs(seen), posinf=0).max()))
        is_hidden = hidden_in(function, starts, ends, seen, NEGLIGIBLE * tol, halved_box)[0]
        is_grazed = change > GRAZED * np.abs(means)
        is_hidden |= change > np.where(is_grazed, min(tol, LOOSEST), tol) * largest
        bounds = np.abs(range_of(function, np.minimum(starts, ends), np.maximum(starts, ends))).max(axis=0)
        if is_integrable_pole(function):
            volumes = (highs - lows)[:, is_used].prod(axis=1)
            masses = np.nan_to_num(np.abs(seen).mean(axis=0), posinf=0) * volumes
            total = max(total, masses.sum())
            is_hidden |= ~(bounds < np.inf) & (masses > POLE_SHARE * tol * (1 + function.exponent) * total)
        counts = ~(bounds < NEGLIGIBLE * tol * largest)
        is_hidden &= counts & ((highs - lows)[:, is_used].min(axis=1) > 1e-12)
        matters = counts & ~is_hidden & ((highs - lows) < (high - low)).any(axis=1)
        done.append((lows[matters], highs[matters]))
        lows, highs, starts, ends = (own[is_hidden] for own in (lows, highs, starts, ends))
        if not 0 < len(lows) <= most_boxes:
            break
        points = (starts[:, None] + (ends - starts)[:, None] * grid).reshape(-1, len(low))
        steepest = np.nan_to_num(np.abs(slopes.table(points))).reshape(len(low), len(lows), -1).max(axis=2)
        changes = (steepest.T + 1e-300) * np.abs(ends - starts) * is_used
        lower_highs, upper_lows = halved_box(lows, highs, changes.argmax(axis=1)[:, None])
        lows, highs = np.vstack([lows, upper_lows]), np.vstack([lower_highs, highs])
    firsts, lasts = map(np.concatenate, zip(*done, strict=True))
    return firsts, lasts, not len(lows)
