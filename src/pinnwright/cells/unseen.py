"""The guard against what no Gauss point saw: a narrow feature in the data, or in the range of an unknown.

Interval arithmetic bounds each sharp function over a box. Where that bound passes what the points have seen, the box is
halved until a sample confirms it or the bound gives way. A table or a Python function has no bound, and is probed where
its rows or a dense scan stand out.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.mesh import Mesh
from pinnwright.cells.system import Equations, System
from pinnwright.geometry.gauss import cube_rule, interval_rule
from pinnwright.language import nodes
from pinnwright.language.evaluation import Program, values
from pinnwright.language.nodes import Node
from pinnwright.language.ranges import STEEP, range_of
from pinnwright.language.tests import outside_tests
from pinnwright.problem.features import Feature
from pinnwright.problem.setting import Frame
from pinnwright.problem.witnesses import (
    LEVELS_OFF,
    LOCAL_SHARE,
    OVERESTIMATE,
    TOWERING,
    may_be_sharp,
    outliers,
)

NEGLIGIBLE = 1e-4  # times the tolerance and a function's largest value: a tail that may stay unseen
MISSED = 0.02  # of its mean deviation in a box: two rules that differ by more have not followed a function
VANISHING = 1e-13  # of its usual size: a divisor that falls so low is zero, as the cosine of a rounded π/2 is
HALVINGS = 34  # of each axis of a box, which reach the narrowest tile
MOST_BOXES = 20_000  # that are undecided at once
BEYOND = 0.1  # of an unknown's range at a cell's points: it may go this much further at the cell's sides
FINER = 4  # times as many points as a cell has along a line, for the check of a term in the unknowns
RING = (1.5, 3.0)  # widths from a scanned peak, at which its flanks are probed

Halve = Callable[[Array, Array, int], tuple[Array, Array]]


class Unseen(NamedTuple):
    axes: Array  # (cells, d): along which each cell must be halved
    text: str = ""  # a formula in which something is unseen
    is_capped: bool = False  # whether the search stopped at its limit, with room left for a peak

    @property
    def doubted(self) -> str:
        """That formula, if the search has not cleared it."""
        return self.text if self.axes.any() or self.is_capped else ""


def halved_box(starts: Array, ends: Array, axis: int) -> tuple[Array, Array]:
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
    allowed = OVERESTIMATE * (most - least) + (0.0 if function.op in LEVELS_OFF else LOCAL_SHARE) * size
    axes = [axis for axis in range(starts.shape[1]) if function.depends_on(axis)]
    program, owners, largest = Program.of([function]), np.arange(len(starts)), size.max(initial=0.0)
    is_plain_power = function.op == "^" and function.args[1].is_number and function.ops.isdisjoint(STEEP)
    power = function.args[1].value if is_plain_power else 0.0
    excess, ceilings = np.zeros(len(starts)), size * VANISHING**power if power < 0 else size + np.inf
    for axis in axes * HALVINGS:
        low, high = range_of(function, np.minimum(starts, ends), np.maximum(starts, ends))
        room = np.maximum(high - most[owners], least[owners] - low) - allowed[owners]
        room[np.maximum(high, -low) > ceilings[owners]] = np.inf
        is_open = (room > negligible * largest) & ((excess[owners] <= negligible * largest) | np.isinf(room))
        starts, ends, owners, room = (own[is_open] for own in (starts, ends, owners, room))
        if not 0 < len(owners) <= MOST_BOXES:
            break
        sample = np.nan_to_num(program((starts + ends) / 2)[0], nan=np.nan, posinf=np.nan, neginf=np.nan)
        np.fmax.at(
            excess, owners, np.maximum(sample - most[owners], least[owners] - sample) - allowed[owners]
        )
        largest = np.fmax.reduce(np.abs(sample[np.isfinite(room)]), initial=largest)
        lower_ends, upper_starts = halve(starts, ends, axis)
        is_halved = (upper_starts != starts).any(axis=1)
        starts, ends = np.vstack([starts, upper_starts[is_halved]]), np.vstack([lower_ends, ends[is_halved]])
        owners, room = np.append(owners, owners[is_halved]), np.append(room, room[is_halved])
    poles = owners[np.isinf(room)]
    excess[poles] = 0
    is_capped = len(owners) > MOST_BOXES and (room[~np.isin(owners, poles)] > TOWERING * largest).any()
    return excess > negligible * largest, bool(is_capped)


def seen_in(
    function: Node, starts: Array, ends: Array, is_used: Array, count: int
) -> tuple[tuple[Array, Array], Array]:
    """The range that two Gauss rules both see in each box; and the difference of their means, where it is large.

    Near a pole two such rules may agree by chance, so the mean of a bounded quotient is checked by a finer one.
    """

    def sampled(count: int) -> tuple[Array, Array]:
        grid, weights = cube_rule(tuple(is_used.tolist()), count)
        points = starts[:, None] + (ends - starts)[:, None] * grid
        return values(function, points.reshape(-1, len(is_used))).reshape(len(starts), -1), weights

    (coarse, coarse_weights), (samples, weights) = sampled(count - 1), sampled(count)
    least = np.fmax(*(np.fmin.reduce(own, axis=1) for own in (coarse, samples)))
    most = np.fmin(*(np.fmax.reduce(own, axis=1) for own in (coarse, samples)))
    means, change = samples @ weights, np.zeros(len(starts))
    if function.ops & STEEP:
        change = np.abs(means - coarse @ coarse_weights)
    elif _is_quotient(function):
        low, high = range_of(function, np.minimum(starts, ends), np.maximum(starts, ends))
        is_bounded = np.maximum(high, -low) < TOWERING * np.abs(means)
        change = np.where(is_bounded, np.abs(means - np.dot(*sampled(2 * count))), 0.0)
    is_missed = change > MISSED * np.abs(samples - means[:, None]) @ weights
    return (np.fmin(least, most), np.fmax(least, most)), np.where(is_missed, change, 0.0)


def _is_quotient(node: Node) -> bool:
    return node.op == "^" and node.args[1].is_number and node.args[1].value < 0


class DataAudit:
    """Of the formulas in a problem's laws and conditions. `features` gives the peaks of its Python functions."""

    def __init__(self, equations: Equations, tol: float, features: Callable[[], Sequence[Feature]]):
        self.frame, self.negligible = equations.laws.setting.frame, NEGLIGIBLE * tol
        self.boundary, laws = equations.border.boundary, equations.laws
        inside = [
            (law.text, [law.source, *law.flux, *(own.strength for own in law.sheets)]) for law in laws.laws
        ]
        for contact in laws.problem.contacts:
            inside.append(
                (
                    contact.text,
                    [own for own in contact.expressions if own.degree or not own.free >> laws.setting.dim],
                )
            )
        terms = [leaf.value for leaf in equations.nonlocal_terms]
        inside.append(
            ("a nonlocal term", [term.integrand for term in terms if term.kind in ("integral", "mean")])
        )
        self._inside = {node: text for text, roots in inside for node in sharp_data(roots)}
        along = [term.integrand for term in terms if term.kind == "boundary_integral"]
        self._on_walls = [sharp_data([own.node, *along]) for own in self.boundary.conditions]
        calls = [
            node
            for _, roots in inside
            for node in outside_tests(roots)
            if node.op == "call" and not node.degree and "parameter" not in node.ops
        ]
        self._probes = {call: _probes(call, self.frame, features) for call in dict.fromkeys(calls)}

    def with_initial(self, roots: Sequence[Node]) -> DataAudit:
        """The audit of some initial data too."""
        found = copy.copy(self)
        found._inside = self._inside | dict.fromkeys(sharp_data(roots), "the initial data")
        calls = (node for node in outside_tests(list(roots)) if node.op == "call" and not node.degree)
        found._probes = self._probes | {call: _probes(call, self.frame, list) for call in calls}
        return found

    def unseen(self, mesh: Mesh) -> Unseen:
        axes, text, is_capped = np.zeros((len(mesh.tiles), mesh.dim), bool), "", False
        for own_text, function, cells, lows, highs in self._boxes(mesh):
            is_used = np.array([function.depends_on(axis) for axis in range(mesh.dim)])
            starts, ends = self.frame.to_user(lows), self.frame.to_user(highs)
            seen, change = seen_in(function, starts, ends, is_used, mesh.count)
            is_hidden, has_hit_limit = hidden_in(function, starts, ends, seen, self.negligible, halved_box)
            heights = np.nan_to_num(np.abs(seen), posinf=0).max(axis=0)
            # A quotient's tail counts as much as its peak, since a numerator may grow as fast as it falls.
            scales = heights.max() if function.ops & STEEP else heights
            is_hidden |= change > self.negligible / NEGLIGIBLE * scales
            widths = ((ends - starts) * is_used)[is_hidden]
            np.logical_or.at(
                axes, cells[is_hidden], widths > widths.max(axis=1, keepdims=True, initial=0) / 2.1
            )
            if has_hit_limit or is_hidden.any():
                text, is_capped = own_text, is_capped or has_hit_limit
        for call, points in self._probes.items():
            if len(points) and len(cells := self._missing(call, points, mesh)):
                axes[cells] |= [call.depends_on(axis) for axis in range(mesh.dim)]
                text = text or "a table or a function"
        return Unseen(axes, text, is_capped)

    def _boxes(self, mesh: Mesh) -> Iterator[tuple[str, Node, Array, Array, Array]]:
        """Each sharp function, after its formula's text; the cells in which it counts; and a box for each."""
        cells, lows, highs = (
            np.arange(len(mesh.tiles)),
            mesh.tree.lows[mesh.tiles],
            mesh.tree.highs[mesh.tiles],
        )
        yield from ((text, function, cells, lows, highs) for function, text in self._inside.items())
        if not any(self._on_walls):
            return
        walls = mesh.walls
        turns = np.diff(walls.normals, axis=0, prepend=np.inf).any(axis=1) & (walls.owners < mesh.boxes)
        is_first = turns | (np.diff(walls.owners, prepend=-1) > 0)
        covered = np.logical_or.reduceat(
            self.boundary.cover(walls.points, walls.normals), np.flatnonzero(is_first), 1
        )
        cells, points = walls.owners[is_first], walls.points[is_first]
        is_flat = (cells < mesh.boxes)[:, None] & (walls.normals[is_first] != 0)
        lows, highs = (np.where(is_flat, points, ends[cells]) for ends in (lows, highs))
        for condition, functions, own in zip(self.boundary.conditions, self._on_walls, covered, strict=True):
            yield from (
                (condition.text, f, cells[own], lows[own], highs[own]) for f in functions if own.any()
            )

    def _missing(self, call: Node, probes: Array, mesh: Mesh) -> Array:
        """The cells in which a function is, at some probe, far outside what their points have seen."""
        probes = np.where(np.isnan(probes), mesh.witnesses[np.arange(len(probes)) % len(mesh.tiles)], probes)
        probes = probes[(np.abs(probes) <= 1).all(axis=1)]
        cells = mesh.atlas.locate(probes)[0]
        there = values(call, self.frame.to_user(probes[cells >= 0]))
        cells, samples = cells[cells >= 0], values(call, self.frame.to_user(mesh.inside.points))
        least, most = (own.reduceat(samples, mesh.inside.starts)[cells] for own in (np.fmin, np.fmax))
        allowed = OVERESTIMATE * (most - least) + self.negligible * np.abs(there).max(initial=0)
        return cells[np.maximum(there - most, least - there) > allowed]


def sharp_data(roots: Sequence[Node]) -> list[Node]:
    return [node for node in outside_tests(list(roots)) if "parameter" not in node.ops and may_be_sharp(node)]


def _probes(call: Node, frame: Frame, features: Callable[[], Sequence[Feature]]) -> Array:
    dim = len(frame.origin)
    found = [np.zeros((0, dim)), *(own.points for own in outliers(call, frame))]
    steps = np.multiply.outer([0.0, *RING], np.vstack([np.eye(dim), -np.eye(dim)])).reshape(-1, dim)
    for feature in features():
        if feature.text == getattr(call.value[0], "name", None):
            found.append(feature.points[0] + feature.width * steps)
    return np.concatenate(found)


def unseen_in_unknowns(system: System, state: Array, tol: float) -> Unseen:
    """The cells across which an unknown passes a spike in some term, that neither they nor their neighbours see."""
    space, equations = system.space, system.equations
    axes, text = np.zeros((len(space.volumes), space.dim), bool), ""
    inside = [(law.text, [law.source, *law.flux], False) for law in equations.laws.laws]
    for own_text, roots, is_on_wall in inside + [
        (c.text, [c.node], True) for c in equations.border.boundary.conditions
    ]:
        for function in filter(may_spike, outside_tests(roots)):
            if len(cells := _spiked(system, state, function, is_on_wall, NEGLIGIBLE * tol)):
                axes[cells], text = True, own_text
    return Unseen(axes, text)


def may_spike(node: Node) -> bool:
    if (
        not node.degree
        or nodes.order_of([node])
        or any(leaf.value.unknown < 0 for leaf in nodes.occurrences("u", [node]))
        or not node.ops.isdisjoint({"call", "level", "normal", "parameter"})
    ):
        return False
    return _is_quotient(node) or node.op in STEEP or (node.op == "where" and bool(node.args[0].degree))


def _spiked(system: System, state: Array, function: Node, is_on_wall: bool, negligible: float) -> Array:
    """The search runs along the segment between the least and the most of each unknown in each cell."""
    space, leaves = system.space, nodes.occurrences("u", [function])
    function = nodes.substitute(
        function, {leaf: nodes.coordinate(space.dim + i) for i, leaf in enumerate(leaves)}
    )
    own = system.parts(state)[0][:, [leaf.value.unknown for leaf in leaves]]
    cells, ends, (least, most) = [], [], np.full((2, len(space.volumes)), np.nan)
    for batch in space.batches:
        if not (where := batch.wall if is_on_wall else batch):
            continue
        some = batch.cells[batch.wall.rows] if is_on_wall and batch.wall else batch.cells
        places = np.concatenate(
            [space.frame.to_user(where.points), where.values @ own[some].swapaxes(1, 2)], axis=2
        )
        samples = values(function, places.reshape(-1, places.shape[2])).reshape(places.shape[:2])
        least[some], most[some] = np.fmin.reduce(samples, axis=1), np.fmax.reduce(samples, axis=1)
        for unknown in np.moveaxis(places[..., space.dim :], 2, 0):
            rows = np.arange(len(some))
            ends.append(
                np.stack([places[rows, unknown.argmin(axis=1)], places[rows, unknown.argmax(axis=1)]])
            )
            cells.append(some)
    if not cells:
        return np.zeros(0, int)
    every, (first, last), sides = np.concatenate(cells), np.concatenate(ends, axis=1), space.mesh.sides
    np.fmin.at(least, sides, least[sides[:, ::-1]])
    np.fmax.at(most, sides, most[sides[:, ::-1]])
    reach, seen = BEYOND * (last - first), (least[every], most[every])
    is_hidden = hidden_in(function, first - reach, last + reach, seen, negligible, halved_segment)[0]
    if function.op != "where":
        sizes = space.volumes[every] ** (1 - is_on_wall / space.dim)
        is_hidden |= _is_hurried(function, first, last, space.mesh.count, sizes, negligible / NEGLIGIBLE)
    return every[is_hidden]


def _is_hurried(function: Node, first: Array, last: Array, count: int, sizes: Array, tol: float) -> Array:
    """Whether a finer rule along each segment finds another mean. A point on a spike's flank can hold a false fit."""
    found = []
    for own in (count, FINER * count):
        steps, weights = interval_rule(own, False)
        points = first[:, None] + (last - first)[:, None] * steps[:, None]
        samples = values(function, points.reshape(-1, first.shape[1])).reshape(len(first), -1)
        found.append(np.nan_to_num(samples, posinf=0, neginf=0) @ weights)
    return sizes * np.abs(found[1] - found[0]) > tol * sizes @ np.abs(found[1])
