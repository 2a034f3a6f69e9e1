"""The guards against what long steps hide from every solution alike: a pulse in the data, a spike in the range of an
unknown, and a mode that grows, which an implicit step damps.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.lines import Lines
from pinnwright.cells.radau import polynomials
from pinnwright.cells.steps import Step
from pinnwright.cells.unseen import (
    MISSED,
    NEGLIGIBLE,
    halved_box,
    halved_segment,
    hidden_in,
    may_spike,
    seen_in,
    sharp_data,
)
from pinnwright.geometry.gauss import cube_rule
from pinnwright.language import nodes
from pinnwright.language.calculus import derivative
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import ONE, ZERO, Node
from pinnwright.language.ranges import range_of
from pinnwright.language.tests import levels_of, outside_tests
from pinnwright.problem.evolution import Evolution
from pinnwright.problem.features import Feature
from pinnwright.problem.regions import switches
from pinnwright.problem.setting import Setting
from pinnwright.problem.witnesses import OPAQUE, outliers
from pinnwright.tables import Table

POINTS = 6  # along each axis of a box, with which a pulse must be seen: as few as the stages of three solutions have
MOST_BOXES, MOST_ROUNDS = 20_000, 80  # of the search for pulses
SCANNED_TIMES, SCANNED_PLACES = 4001, 20  # at which a function with no formula is read
POLE_SHARE = (
    0.3  # of the tolerance: the share of its integral that a function may have in the box at its pole
)
SLACK = 2.0  # times a box's width: a step or a cell that sees the pulse in it
HARMLESS = 1.5  # e-foldings in the whole span
TURN = 0.5  # radians or e-foldings of a growing mode that a step may span, for each stage
WAVENUMBERS = np.geomspace(1e-3, 1e5, 17)  # in unit coordinates
REAL_SHARE = 1e-6  # of an exponent: a smaller real part is rounding
RESCALED = 1e-9  # of the largest: a smaller eigenvalue of (K + γM)⁻¹M is that of a constraint


class Pulses(NamedTuple):
    """Boxes in space and time, in unit coordinates, on each of which a few points see the data that change in time."""

    lows: Array
    highs: Array
    is_used: Array  # (boxes, d): whether the function changes along each axis
    unfollowed: tuple[str, ...]  # the texts of formulas that need too many boxes

    @staticmethod
    def of(
        formulas: Sequence[tuple[str, Node]], features: Sequence[Feature], setting: Setting, tol: float
    ) -> Pulses:
        """Each formula comes after its text. `features` are the peaks that a scan found in Python functions."""
        time, none = setting.dim - 1, np.zeros((0, setting.dim))
        parts, unfollowed = [(none, none, none > 0)], []
        for text, root in formulas:
            moving = (test for test in switches([root]) if _moves(test, time))
            functions = sharp_data([root]) + list(filter(_is_integrable_pole, outside_tests([root])))
            functions += [nodes.choose("where", test, ONE, ZERO) for test in moving]
            for function in (own for own in dict.fromkeys(functions) if own.depends_on(time)):
                is_used = np.array([function.depends_on(axis) for axis in range(setting.dim)])
                lows, highs, is_complete = _boxes(function, is_used, setting, tol)
                parts.append((lows, highs, np.broadcast_to(is_used, lows.shape)))
                unfollowed += [text] * (not is_complete)
            for call in nodes.occurrences("call", [root]):
                if call.depends_on(time) and not call.degree and "normal" not in call.ops:
                    parts += _scanned(call, features, setting)
        lows, highs, is_used = map(np.concatenate, zip(*parts, strict=True))
        return Pulses(lows, highs, is_used, tuple(dict.fromkeys(unfollowed)))

    def latest_end(self, start: float) -> float:
        """Of a step: it is short enough for each box that it enters."""
        firsts, lasts = self.lows[:, -1], self.highs[:, -1]
        return float(np.maximum(firsts, start + SLACK * (lasts - firsts))[lasts > start].min(initial=np.inf))

    def widths(self, start: float, end: float) -> tuple[Array, Array, Array]:
        """The corners in space of the boxes that a step enters, and the most width of a cell there."""
        own = (self.lows[:, -1] < end) & (self.highs[:, -1] > start) & self.is_used[:, :-1].any(axis=1)
        lows, highs, is_used = self.lows[own, :-1], self.highs[own, :-1], self.is_used[own, :-1]
        return lows, highs, np.where(is_used, SLACK * (highs - lows), np.inf)

    def too_wide(self, start: float, end: float, lows: Array, highs: Array) -> Array:
        """(tiles, d): the axes along which some tiles are too wide for a box that they meet during a step."""
        firsts, lasts, most = self.widths(start, end)
        found = np.zeros(lows.shape, bool)
        for some in np.array_split(np.arange(len(most)), 1 + len(most) * len(lows) // 1_000_000):
            meets = ((lows[:, None] < lasts[some]) & (firsts[some] < highs[:, None])).all(axis=2)
            found |= (meets[..., None] & ((highs - lows)[:, None] > most[some])).any(axis=1)
        return found


def _moves(test: Node, time: int) -> bool:
    """Whether a test on the coordinates has a surface that moves, and a range that can be bounded."""
    is_mixed = any(level.depends_on(time) and level.sole_axis is None for level in levels_of([test]))
    return is_mixed and test.ops.isdisjoint(OPAQUE - {"where", "floor"})


def _is_integrable_pole(node: Node) -> bool:
    is_power = node.op == "^" and node.args[1].is_number and node.ops.isdisjoint(OPAQUE)
    return is_power and -1 < node.args[1].value < 0


def _boxes(function: Node, is_used: Array, setting: Setting, tol: float) -> tuple[Array, Array, bool]:
    """Boxes are halved along the axis on which the function's argument changes most, until they are seen."""
    frame, (low, high) = setting.frame, setting.unit_box
    lows, highs, done = low[None], high[None], []
    argument = {"*": function, "where": nodes.add(levels_of([function.args[0]])[:1])}.get(
        function.op, function.args[0]
    )
    slopes = [derivative(argument, axis) for axis in range(len(low))]
    grid, largest, total = cube_rule(tuple(is_used.tolist()), 3).points, 0.0, 0.0
    for _ in range(MOST_ROUNDS):
        starts, ends = frame.to_user(lows), frame.to_user(highs)
        seen, change = seen_in(function, starts, ends, is_used, POINTS)
        largest = max(largest, float(np.nan_to_num(np.abs(seen), posinf=0).max()))
        is_hidden = hidden_in(function, starts, ends, seen, NEGLIGIBLE * tol, halved_box)[0] | (
            change > tol * largest
        )
        bounds = np.abs(range_of(function, np.minimum(starts, ends), np.maximum(starts, ends))).max(axis=0)
        if _is_integrable_pole(function):
            masses = np.nan_to_num(np.abs(seen).mean(axis=0), posinf=0) * (highs - lows)[:, is_used].prod(
                axis=1
            )
            total = max(total, masses.sum())
            is_hidden |= ~(bounds < np.inf) & (
                masses > POLE_SHARE * tol * (1 + function.args[1].value) * total
            )
        is_hidden &= ~(bounds < NEGLIGIBLE * tol * largest) & ((highs - lows)[:, is_used].min(axis=1) > 1e-12)
        matters = (
            ~is_hidden & ~(bounds < NEGLIGIBLE * tol * largest) & ((highs - lows) < (high - low)).any(axis=1)
        )
        done.append((lows[matters], highs[matters]))
        lows, highs, starts, ends = (own[is_hidden] for own in (lows, highs, starts, ends))
        if not 0 < len(lows) <= MOST_BOXES:
            break
        points = (starts[:, None] + (ends - starts)[:, None] * grid).reshape(-1, len(low))
        steepest = [
            np.nan_to_num(np.abs(values(own, points))).reshape(len(lows), -1).max(axis=1) for own in slopes
        ]
        changes = (np.transpose(steepest) + 1e-300) * np.abs(ends - starts) * is_used
        is_cut, middles = np.arange(len(low)) == changes.argmax(axis=1)[:, None], (lows + highs) / 2
        lows, highs = (
            np.vstack([lows, np.where(is_cut, middles, lows)]),
            np.vstack([np.where(is_cut, middles, highs), highs]),
        )
    firsts, lasts = map(np.concatenate, zip(*done, strict=True))
    return firsts, lasts, not len(lows)


def _scanned(
    call: Node, features: Sequence[Feature], setting: Setting
) -> Iterator[tuple[Array, Array, Array]]:
    """A Python function or a scattered table has no ranges. Spans are halved until a few points follow its samples."""
    source, (low, high) = call.value[0], setting.unit_box
    if (
        isinstance(source, Table)
        and not source.is_scattered
        and all(own.sole_axis is not None for own in call.args)
    ):
        return  # Steps end at its rows.
    for feature in (
        own for own in features if own.text == getattr(source, "name", None) and not own.is_pulse
    ):
        yield (
            feature.points - feature.width,
            feature.points + feature.width,
            np.ones(feature.points.shape, bool),
        )
    rows = [own.points[:, -1] for own in outliers(call, setting.frame)]
    times = np.unique(np.concatenate([np.linspace(low[-1], 1, SCANNED_TIMES), *rows]).clip(low[-1], 1))
    places = setting.scatter(SCANNED_PLACES)
    points = np.column_stack([np.tile(places[:, :-1], (len(times), 1)), times.repeat(len(places))])
    samples = np.nan_to_num(values(call, setting.frame.to_user(points))).reshape(len(times), -1)
    spans = [(0, len(times) - 1)]
    for first, last in spans:  # which grows, as a queue
        table = polynomials((times[first : last + 1] - times[first]) / (times[last] - times[first]), POINTS)
        own = samples[first : last + 1]
        if np.abs(own - table @ np.linalg.lstsq(table, own)[0]).max() > MISSED * np.ptp(samples):
            spans += [(first, (first + last) // 2), ((first + last) // 2, last)]
        elif len(spans) > 1:
            corners = np.append(low[:-1], times[first]), np.append(high[:-1], times[last])
            yield corners[0][None], corners[1][None], np.arange(setting.dim)[None] == setting.dim - 1


def spiking(lines: Lines, evolution: Evolution) -> list[Node]:
    """The terms of the equations that may have a spike. A velocity is read from its own unknown."""
    velocities = {rate: nodes.unknown((), evolution.count + i) for i, rate in enumerate(evolution.velocities)}
    return list(filter(may_spike, outside_tests([nodes.substitute(own, velocities) for own in lines.roots])))


def passes_a_spike(functions: Sequence[Node], lines: Lines, step: Step, tol: float) -> bool:
    """Whether at some point an unknown passes through a spike of those terms between the stages."""
    if not functions:
        return False
    places, unknowns = lines.samples(np.vstack([step.start, step.start + step.increments]))
    return any(_spikes(functions, places, unknowns, tol))


def _spikes(functions: Sequence[Node], places: Array, unknowns: Array, tol: float) -> Iterator[bool]:
    (count, points, _), dim = unknowns.shape, places.shape[1]
    for function in functions:
        leaves = nodes.occurrences("u", [function])
        own = nodes.substitute(function, {leaf: nodes.coordinate(dim + i) for i, leaf in enumerate(leaves)})
        moving = unknowns[..., [leaf.value.unknown for leaf in leaves]]
        path = np.concatenate([np.broadcast_to(places, (count, points, dim)), moving], axis=2)
        samples = values(own, path.reshape(count * points, -1)).reshape(count, points)
        seen = np.fmin.reduce(samples), np.fmax.reduce(samples)
        for unknown in np.moveaxis(moving, 2, 0):
            first, last = (
                path[pick, np.arange(points)] for pick in (unknown.argmin(axis=0), unknown.argmax(axis=0))
            )
            yield bool(hidden_in(own, first, last, seen, NEGLIGIBLE * tol, halved_segment)[0].any())


def _exponents(stiffness: Array, mass: Array, shift: float) -> Array:
    """Those of the modes of M u' + K u = 0, from the eigenvalues of (K + γM)⁻¹M. A constraint's is NaN."""
    matrices = stiffness + shift * mass
    if matrices.shape[-1] == 1:
        ratios = (mass / matrices)[..., 0]
    else:
        sizes = np.abs(matrices).max(axis=-1, keepdims=True) + 1e-300
        regular = matrices / sizes + 1e-16 * np.eye(matrices.shape[-1])
        try:
            ratios = np.linalg.eigvals(np.nan_to_num(np.linalg.solve(regular, mass / sizes)))
        except np.linalg.LinAlgError:
            ratios = np.zeros(matrices.shape[:-1])
    return np.where(np.abs(ratios) * shift > RESCALED, shift - 1 / ratios, np.nan)


class Growth(NamedTuple):
    """What the modes that grow need, from the symbol of the whole linearised system."""

    rate: float  # the largest size of such a mode's exponent, in unit time
    wavenumbers: Array  # (cells, d): the largest at which one grows faster than the shortest waves do

    @staticmethod
    def of(lines: Lines, scale: Array, shift: float) -> Growth:
        """`scale` is that of the unit coordinates of space."""
        dim, count, fed = len(scale), len(scale) * len(WAVENUMBERS), lines.fed()
        waves = (
            (np.eye(dim)[:, None] * WAVENUMBERS[:, None] / scale).reshape(count, dim)
            if dim
            else np.zeros((1, 0))
        )
        if (
            steepness := fed.max()
        ):  # Such a mode is a wave with an imaginary wavenumber, which the domain confines.
            waves = np.vstack(
                [waves, 1j * np.eye(dim) * np.sqrt(steepness * (steepness + np.sum(1 / scale)))]
            )
        stiffness, mass = lines.symbols(waves)
        exponents = _exponents(stiffness, mass, shift)
        rounding = REAL_SHARE * np.abs(exponents) + 1e-3 * RESCALED * shift
        grows = exponents.real > HARMLESS + rounding
        grows[fed == 0, count or 1 :] = False
        capacities = mass.diagonal(axis1=2, axis2=3).real  # An unknown's own drift only moves a wave.
        drifts = 1j * stiffness.diagonal(axis1=2, axis2=3).imag / np.where(capacities, capacities, np.inf)
        sizes = np.where(grows, np.abs(exponents[..., None] + drifts[:, :, None]).min(axis=3), 0).max(axis=2)
        if not dim:
            return Growth(float(sizes.max()), np.zeros((1, 0)))
        is_known = (np.abs(exponents.real) > rounding) | (rounding < HARMLESS)
        rates = np.fmax.reduce(np.where(is_known, exponents.real, np.nan)[:, :count], axis=2).reshape(
            len(fed), dim, -1
        )
        shortest = len(WAVENUMBERS) - 1 - np.isfinite(rates)[..., ::-1].argmax(axis=2, keepdims=True)
        is_fed = rates > np.take_along_axis(rates, shortest, 2).clip(0) + HARMLESS
        # A wave that grows no faster than the shortest ones do is carried through the domain, and feels its mean.
        counts = (
            is_fed
            | (np.tensordot(lines.shares, np.nan_to_num(rates), 1) > HARMLESS)
            | (WAVENUMBERS[0] == WAVENUMBERS)
        )
        sizes[:, :count] *= counts.reshape(len(fed), count)
        at_walls = (fed * sizes[:, count:].any(axis=1))[:, None] * scale
        return Growth(float(sizes.max()), np.maximum((is_fed * WAVENUMBERS).max(axis=2), at_walls))

    def longest_step(self, stages: int) -> float:
        return TURN * stages / self.rate if self.rate else np.inf
