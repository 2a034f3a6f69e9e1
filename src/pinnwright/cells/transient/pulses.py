"""The guard against a pulse in the data, which long steps would hide from the solution and its companions alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.transient.radau import polynomials
from pinnwright.language import nodes
from pinnwright.language.comparisons import levels_of, outside_tests
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import ONE, ZERO, Node
from pinnwright.problem.features import Feature
from pinnwright.problem.interval_search import (
    MISSED,
    MOST_BOXES,
    OPAQUE,
    POINTS,
    halved_box,
    is_integrable_pole,
    outliers,
    resolving_boxes,
    seen_in,
    sharp_data,
)
from pinnwright.problem.problem import Problem
from pinnwright.problem.regions import switches
from pinnwright.problem.setting import Setting
from pinnwright.tables import Table

SCANNED_TIMES, SCANNED_PLACES = 4001, 20  # at which a function with no formula is read
STANDS_OUT = 3.0  # times the change before or after: one between two such times may be a jump
BISECTIONS = 44  # which narrow the time of a jump down to rounding
MOMENTS = (0.1, 0.5, 0.9)  # of a box's span, at each of which its points must see the pulse too
MOST_NARROWINGS = 6  # of a box for that. Its points have met the pulse already, so a few are enough
SLACK = 2.0  # times a box's width: a step or a cell that sees the pulse in it


class Pulses(NamedTuple):
    """Boxes in space and time, in unit coordinates, on each of which a few points see the data that change in time."""

    lows: Array
    highs: Array
    is_used: Array  # (boxes, d): whether the function changes along each axis
    unfollowed: tuple[str, ...]  # the texts of formulas that need too many boxes
    jumps: Array  # the times at which a function with no formula jumps

    @staticmethod
    def of(problem: Problem, tol: float) -> Pulses:
        """Find the pulses in the formulas of a problem's equations and conditions."""
        setting, statement, formulas = problem.setting, problem.statement, list(problem.evolution.formulas)
        formulas += [(own.text, own.form.smooth) for own in statement.boundary.conditions]
        formulas += [(own.text, node) for own in statement.contacts for node in own.expressions]
        # Only Python functions need a scan for their narrow peaks, since formulas have ranges.
        has_functions = any(map(callable, problem.spec.let.values())) and not setting.is_ordinary
        features = problem.features if has_functions else []
        time, none = setting.dim - 1, np.zeros((0, setting.dim))
        parts, unfollowed, jumps = [(none, none, none > 0)], [], list[float]()
        for text, root in formulas:
            moving = (test for test in switches([root]) if _moves(test, time))
            functions = sharp_data([root]) + list(filter(is_integrable_pole, outside_tests([root])))
            functions += [nodes.choose("where", test, ONE, ZERO) for test in moving]
            for function in (own for own in dict.fromkeys(functions) if own.depends_on(time)):
                is_used = np.array([function.depends_on(axis) for axis in range(setting.dim)])
                lows, highs, is_complete = resolving_boxes(function, setting.frame, setting.unit_box, tol)
                if statement.structure.space_orders.max() > 2:
                    lows, highs = _narrowed(function, lows, highs, setting, tol)
                parts.append((lows, highs, np.broadcast_to(is_used, lows.shape)))
                unfollowed += [text] * (not is_complete)
            for call in nodes.occurrences("call", [root]):
                if call.depends_on(time) and not call.degree and "normal" not in call.ops:
                    parts += _scanned(call, features, setting)
                    jumps += [] if isinstance(call.value[0], Table) else _jumps(call, setting)
        lows, highs, is_used = map(np.concatenate, zip(*parts, strict=True))
        return Pulses(lows, highs, is_used, tuple(dict.fromkeys(unfollowed)), np.unique(jumps))

    def latest_end(self, start: float) -> float:
        """Return the latest end of a step that is short enough for each box that it enters."""
        firsts, lasts = self.lows[:, -1], self.highs[:, -1]
        return float(np.maximum(firsts, start + SLACK * (lasts - firsts))[lasts > start].min(initial=np.inf))

    def too_wide(self, start: float, end: float, lows: Array, highs: Array) -> Array:
        """(tiles, d): the axes along which some tiles are too wide for a box that they meet during a step."""
        own = (self.lows[:, -1] < end) & (self.highs[:, -1] > start) & self.is_used[:, :-1].any(axis=1)
        firsts, lasts = self.lows[own, :-1], self.highs[own, :-1]
        most = np.where(self.is_used[own, :-1], SLACK * (lasts - firsts), np.inf)
        found = np.zeros(lows.shape, bool)
        for some in np.array_split(np.arange(len(most)), 1 + len(most) * len(lows) // 1_000_000):
            meets = ((lows[:, None] < lasts[some]) & (firsts[some] < highs[:, None])).all(axis=2)
            found |= (meets[..., None] & ((highs - lows)[:, None] > most[some])).any(axis=1)
        return found


def _narrowed(function: Node, lows: Array, highs: Array, setting: Setting, tol: float) -> tuple[Array, Array]:
    """Halve boxes in space until a few points also see a function at single moments.

    A source that moves is smeared over a box's span, and so looks far wider than it ever is. Above order two, as in
    a beam, the solution is too smooth to show what the cells' rule then misses.
    """
    is_used = np.array([function.depends_on(axis) for axis in range(setting.dim - 1)] + [False])
    done, largest = list[tuple[Array, Array]](), 0.0
    while is_used.any() and 0 < len(lows) < MOST_BOXES and len(done) < MOST_NARROWINGS:
        is_missed = np.zeros(len(lows), bool)
        for share in MOMENTS:
            starts, ends = lows.copy(), highs.copy()
            starts[:, -1] = ends[:, -1] = lows[:, -1] + share * (highs - lows)[:, -1]
            starts, ends = setting.frame.to_user(starts), setting.frame.to_user(ends)
            seen, _, change = seen_in(function, starts, ends, is_used, POINTS)
            largest = max(largest, np.abs(seen).max())
            is_missed |= change > tol * largest
        done.append((lows[~is_missed], highs[~is_missed]))
        lows, highs = lows[is_missed], highs[is_missed]
        axes = ((highs - lows) * is_used * np.abs(setting.frame.scale)).argmax(axis=1)[:, None]
        lower_highs, upper_lows = halved_box(lows, highs, axes)
        lows, highs = np.vstack([lows, upper_lows]), np.vstack([lower_highs, highs])
    firsts, lasts = map(np.concatenate, zip(*done, (lows, highs), strict=True))
    return firsts, lasts


def _moves(test: Node, time: int) -> bool:
    """Whether a test on the coordinates has a surface that moves, and a range that can be bounded."""
    is_mixed = any(level.depends_on(time) and level.sole_axis is None for level in levels_of([test]))
    return is_mixed and test.ops.isdisjoint(OPAQUE - {"where", "floor"})


def _sampled(call: Node, times: Array, setting: Setting) -> Array:
    """Return a function's (times, places) values, at the same few places each time."""
    places = setting.scatter(SCANNED_PLACES)
    points = np.column_stack([np.tile(places[:, :-1], (len(times), 1)), times.repeat(len(places))])
    return np.nan_to_num(values(call, setting.frame.to_user(points))).reshape(len(times), len(places))


def _jumps(call: Node, setting: Setting) -> list[float]:
    """Return the times at which a Python function jumps, by bisection.

    A step across one would err by as much as its companions do, and so hide that error.
    """

    def changes(firsts: Array, lasts: Array) -> Array:
        return np.abs(_sampled(call, lasts, setting) - _sampled(call, firsts, setting))

    times = np.linspace(setting.first_time, 1, SCANNED_TIMES)
    first = np.abs(np.diff(_sampled(call, times, setting), axis=0))
    beside = np.pad(first, ((1, 1), (0, 0)), mode="reflect")
    is_sudden = first > STANDS_OUT * np.maximum(beside[:-2], beside[2:])
    found = np.flatnonzero(is_sudden.any(axis=1))
    if not len(found):
        return []
    lows, highs = times[found], times[found + 1]
    for _ in range(BISECTIONS):
        middles = (lows + highs) / 2
        is_early = changes(lows, middles).max(axis=1) > changes(middles, highs).max(axis=1)
        lows, highs = np.where(is_early, lows, middles), np.where(is_early, middles, highs)
    persists = changes(lows, highs).max(axis=1) > first[found].max(axis=1) / STANDS_OUT
    return highs[persists & (lows > times[0]) & (highs < 1)].tolist()


def _scanned(
    call: Node, features: Sequence[Feature], setting: Setting
) -> Iterator[tuple[Array, Array, Array]]:
    """A Python function or a scattered table has no ranges. Spans are halved until a few points follow its samples."""
    source, (low, high) = call.value[0], setting.unit_box
    is_on_a_grid = isinstance(source, Table) and not source.is_scattered
    if is_on_a_grid and all(own.sole_axis is not None for own in call.args):
        return  # Steps end at its rows.
    for peak in features:
        if peak.text == getattr(source, "name", None) and not peak.is_pulse:
            yield peak.points - peak.width, peak.points + peak.width, np.ones(peak.points.shape, bool)
    rows = [own.points[:, -1] for own in outliers(call, setting.frame)]
    times = np.unique(np.concatenate([np.linspace(low[-1], 1, SCANNED_TIMES), *rows]).clip(low[-1], 1))
    samples, spans = _sampled(call, times, setting), [(0, len(times) - 1)]
    for first, last in spans:  # which grows, as a queue
        table = polynomials((times[first : last + 1] - times[first]) / (times[last] - times[first]), POINTS)
        own = samples[first : last + 1]
        if np.abs(own - table @ np.linalg.lstsq(table, own)[0]).max() > MISSED * np.ptp(samples):
            spans += [(first, (first + last) // 2), ((first + last) // 2, last)]
        elif len(spans) > 1:
            corners = np.append(low[:-1], times[first]), np.append(high[:-1], times[last])
            yield corners[0][None], corners[1][None], np.arange(setting.dim)[None] == setting.dim - 1
